/** Which spans the waterfall's filters let through. */

/** @import {TraceSpan} from "#api" */
/** @import {Branch} from "./tree.js" */

/** The micro sign and the Greek letter look the same. */
const NANOSECONDS = new Map(
  Object.entries({
    ns: 1,
    us: 1e3,
    µs: 1e3,
    μs: 1e3,
    "": 1e6,
    ms: 1e6,
    s: 1e9,
    sec: 1e9,
    m: 60e9,
    min: 60e9,
  }),
);
/** A shorter word would be found by chance in the digits of IDs and times. */
const MIN_ID_PART = 6;
const HEX_ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{16,}/g;

/**
 * @typedef {object} SpanText what is searched in a span, in lower case
 * @property {string} all
 * @property {string} own what describes this span alone, without IDs and times
 * @property {string} shared what it has in common with its process, without IDs
 */

/** @type {WeakMap<TraceSpan, SpanText>} */
const texts = new WeakMap();

/**
 * Parses a typed duration. A bare number is milliseconds, as in the API.
 * @param {string} typed @returns {number} NaN if it is no duration
 */
export function nanosecondsOf(typed) {
  const [, amount, unit] = /^(\d+\.?\d*|\.\d+)\s*(\p{L}*)$/u.exec(typed.trim().toLowerCase()) ?? [];
  return Math.round(Number(amount) * (NANOSECONDS.get(unit) ?? NaN));
}

/** @param {unknown} value @returns {string} */
export function plainText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Attributes read `key=value`, so that either or both can be found. @param {TraceSpan["attributes"]} attributes */
function pairs(attributes) {
  return Object.entries(attributes).map(([key, value]) => `${key}=${plainText(value)}`);
}

/** @param {TraceSpan} span */
function textOf(span) {
  let text = texts.get(span);
  if (text === undefined) {
    const [own, shared, ids] = [
      [
        [span.name, span.service, span.kind, span.in_flight ? "open" : span.status, span.status_message],
        span.events.map(({ name }) => name),
        [span, ...span.events, ...span.links].flatMap(({ attributes }) => pairs(attributes)),
      ],
      [span.scope.name, span.scope.version, pairs(span.resource)],
      [
        [span.span_id, span.parent_span_id, span.step_path, span.start, span.end, span.trace_state],
        span.links.flatMap(({ trace_id, span_id }) => [trace_id, span_id]),
      ],
    ].map((fields) => fields.flat().join("\n").toLowerCase());
    const all = [own, shared, ids].join("\n");
    texts.set(span, (text = { all, own: own.replace(HEX_ID, "\n"), shared: shared.replace(HEX_ID, "\n") }));
  }
  return text;
}

/**
 * Returns the test for one typed word. A short number must be whole, so that 42 does not find 420.
 * @param {string} word @returns {(text: SpanText) => boolean}
 */
function finderOf(word) {
  if (word.length >= MIN_ID_PART) return ({ all }) => all.includes(word);
  if (/\D/.test(word)) return ({ own, shared }) => own.includes(word) || shared.includes(word);
  const whole = new RegExp(`(?<!\\d)0*${word}(?!\\d)`);
  return ({ own }) => whole.test(own);
}

/**
 * @param {Branch[]} branches @param {Record<string, string>} params
 * @returns {Set<Branch> | null} null while no filter is in use
 */
export function matching(branches, { q = "", errors, min_duration: least = "" }) {
  const finders = q.toLowerCase().split(/\s+/).filter(Boolean).map(finderOf);
  const shortest = nanosecondsOf(least) || 0;
  if (!finders.length && !errors && !shortest) return null;
  return new Set(
    branches.filter(
      ({ span, from, to }) =>
        (!errors || span.status === "error") &&
        // An open call may still reach the minimum duration.
        (to - from >= shortest || span.in_flight) &&
        finders.every((finds) => finds(textOf(span))),
    ),
  );
}

/**
 * Returns the rows to draw: the matches and their ancestors, without what is folded away.
 * @param {Branch[]} branches @param {Set<Branch> | null} matches @param {Set<string>} folded
 */
export function rowsOf(branches, matches, folded) {
  const kept = new Set(matches);
  for (const { parent } of kept) if (parent) kept.add(parent);
  const rows = [];
  for (let index = 0; index < branches.length; index++) {
    const branch = branches[index];
    if (!matches || kept.has(branch)) rows.push(branch);
    if (folded.has(branch.span.span_id)) index += branch.size;
  }
  return rows;
}
