/** The panel with the details of the selected span. */

import { get, ofTeam } from "../api.js";
import { button, fill, h, joined, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { facts } from "../parts/layout.js";
import { elapsed, serviceName, traceHref, withMethod } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { count, errorSentence, label, number } from "../parts/format.js";
import { href } from "../router.js";
import { spanLogs } from "./logs.js";
import { touchedMessageLink } from "./sections.js";
import { plainText } from "./span-filter.js";
import { errorOf, isFunction, methodOf } from "./tree.js";
import { lines, textBlock, valueList } from "./values.js";
import { actionsOf, errorName, shortName, spanBadge, took } from "./wording.js";

/** @import {Child, Children} from "../parts/dom.js" */
/** @import {LogPage, TraceSpan, Value} from "#api" */
/** @typedef {TraceSpan["attributes"]} Attributes */
/** @import {Branch, Tree} from "./tree.js" */

/**
 * @typedef {object} TraceView a trace as it is on the page
 * @property {Tree} tree
 * @property {LogPage} logs as far as they are loaded
 * @property {(branch: Branch) => void} choose
 * @property {Set<string>} opened the titles of the parts that the user has opened
 * @property {AbortSignal} signal
 */

const MAX_ATTEMPTS = 7;
const MAX_MESSAGES = 10;
/** @type {Record<string, string | undefined>} */
const GROUPINGS = {
  declared: "Declared as retries by the step.",
  observed_retry: "Treated as retries: it failed, and was called again at once with the same arguments.",
};
const DETACHED = {
  missing_parent: "Its parent is not stored: that may be unfinished, sampled out, sent elsewhere or lost.",
  cycle: "Its parent is one of the spans beneath it, so the tree is drawn from here.",
};
/** @type {WeakMap<TraceSpan, Value[]>} */
const loadedValues = new WeakMap();

/** @param {Branch} branch @param {TraceView} view @returns {Children} */
export function spanDetail(branch, view) {
  const { span } = branch;
  const { team } = view.tree.trace;
  return [
    h(
      "header",
      h("div.detail-title", h("h3", withMethod(shortName(span), methodOf(span))), spanBadge(span)),
      h(
        "p.quiet",
        joined([
          serviceName(span.service),
          took(span),
          branch.from > 0 && `began at +${elapsed(branch.from)}`,
        ]),
      ),
      isFunction(span) &&
        h(
          "p.detail-function",
          h("code", span.name),
          link(href(`/functions/${encodeURIComponent(span.name)}`, ofTeam(team)), "Example calls"),
        ),
    ),
    span.detached && h("p.callout.warn", icon("alert"), DETACHED[span.detached]),
    attemptList(branch, view),
    span.in_flight ? openNote(span) : span.step_path ? capturedValues(span, view) : failure(span),
    messages(branch, team),
    spanLogs(span, view),
    part("Attributes", attributeList(span.attributes)),
    part("Events", eventList(branch, view.tree)),
    part("Links", linkList(span, team)),
    part("Identity", identity(branch, view)),
    closedPart("Resource", view, () => attributeList(span.resource)),
    closedPart("Raw data", view, () => textBlock("Raw data", JSON.stringify(span, null, 2))),
  ];
}

/** @param {string} title @param {Child} content */
function part(title, content) {
  return content && h("div.detail-part", h("h3", title), content);
}

/** @param {string} title @param {TraceView} view @param {() => Child} content */
function closedPart(title, { opened }, content) {
  const body = h("div");
  const ontoggle = () => {
    if (details.hasAttribute("open")) opened.add(title);
    else opened.delete(title);
    fill(body, opened.has(title) && content());
  };
  const summary = h("summary", icon("open"), title);
  const details = h("details.detail-part", { open: opened.has(title), ontoggle }, summary, body);
  return details;
}

/** @param {TraceSpan} span */
function openNote(span) {
  return h(
    "p.callout.warn",
    icon("clock"),
    h(
      "span",
      "This call had not ended when it was last reported, at ",
      time(span.end, "clock"),
      ". It is still running, its process was killed, or its end was lost. Values are sent only when a call ends.",
    ),
  );
}

/** @param {TraceSpan} span */
function failure(span) {
  if (span.status !== "error") return null;
  const { type, message, stack } = errorOf(span);
  return part(span.step_path ? "Raised" : "Error", [
    textBlock(
      "Error",
      lines(joined([errorName(type), message], ": ").join("") || "No reason was recorded."),
      "bad",
    ),
    stack && textBlock("Stack trace", lines(stack)),
  ]);
}

/** @param {Branch} branch @param {TraceView} view */
function attemptList(branch, { choose }) {
  const { attempts } = branch;
  const highest = attempts.at(-1)?.span.attempt ?? 1;
  if (highest < 2) return null;
  const middle = attempts.indexOf(branch) - Math.floor(MAX_ATTEMPTS / 2);
  const first = Math.max(0, Math.min(middle, attempts.length - MAX_ATTEMPTS));
  const shown = attempts.slice(first, first + MAX_ATTEMPTS);
  const grouping = attempts.find(({ span }) => span.attempt_grouping)?.span.attempt_grouping;
  const rows = shown.map((each, index) => {
    const { span } = each;
    const before = attempts[first + index - 1];
    const wait = before?.span.attempt === (span.attempt ?? 0) - 1 ? each.from - before.to : -1;
    const [tone, picture, ending] = /** @type {[string, "clock" | "cross" | "check", string]} */ (
      span.in_flight
        ? ["warn", "clock", "open"]
        : span.status === "error"
          ? ["bad", "cross", errorOf(span).type || "failed"]
          : ["good", "check", "succeeded"]
    );
    return h(
      "button.attempt",
      {
        id: `attempt-${span.span_id}`,
        type: "button",
        "aria-pressed": String(each === branch),
        onclick: () => choose(each),
      },
      h("span", `Attempt ${span.attempt}`),
      h(`span.figure.clipped.${tone}`, icon(picture), ending),
      h("span.quiet", wait >= 0 && `${elapsed(wait)} later`),
      h("span", took(span)),
    );
  });
  const notes = [
    grouping && GROUPINGS[grouping],
    attempts.length < highest &&
      `${count(highest - attempts.length, "attempt is", "attempts are")} not stored.`,
    shown.length < attempts.length && `These are ${shown.length} of them; the waterfall has all.`,
  ];
  return part(`${number(highest)} attempts`, [h("div.attempts", rows), h("p.footnote", joined(notes, " "))]);
}

/** @param {TraceSpan} span @param {TraceView} view */
function capturedValues(span, { tree: { trace }, signal }) {
  const region = h("div.values");
  /** @param {Value[]} values */
  function show(values) {
    loadedValues.set(span, values);
    const hasError = values.some(({ slot, state }) => slot === "error" && state === "stored");
    fill(region, !hasError && failure(span), valueList(values));
  }
  function load() {
    const params = { path: span.step_path, attempt: span.attempt, ...ofTeam(trace.team) };
    fill(region, h("div.loading", { role: "status" }, h("p", "Loading its values…"), h("div"), h("div")));
    get(`/api/traces/${trace.trace_id}/values`, params, signal).then(
      ({ values }) => show(values),
      (error) =>
        fill(
          region,
          h("p.value-absent", errorSentence(`no values: ${error.message}`), " ", button("Try again", load)),
        ),
    );
  }
  const known = loadedValues.get(span);
  if (known) show(known);
  else load();
  return region;
}

/** @param {Branch} branch @param {string} team */
function messages(branch, team) {
  const all = [...branch.messages];
  const items = all
    .slice(0, MAX_MESSAGES)
    .map((message) =>
      h(
        "li",
        touchedMessageLink(message, team),
        h("p.footnote", joined([...actionsOf(message, branch), message.queue])),
      ),
    );
  const more = all.length - items.length;
  return part(
    "Messages",
    items.length > 0 && h("ul.detail-list", items, more > 0 && h("li.footnote", `And ${number(more)} more.`)),
  );
}

/** @param {Attributes} attributes */
function attributeList(attributes) {
  const pairs = Object.entries(attributes).sort(([one], [other]) => one.localeCompare(other));
  return (
    pairs.length > 0 &&
    h(
      "dl.attributes",
      pairs.map(([key, value]) =>
        h(
          "div",
          h(
            "dt",
            key.split(/(?<=\.)/).map((word) => [word, h("wbr")]),
          ),
          h("dd", plainText(value) || '""'),
        ),
      ),
    )
  );
}

/**
 * Draws a span's events, except a failed span's last exception, which is shown as its error.
 * @param {Branch} branch @param {Tree} tree
 */
function eventList({ span }, tree) {
  const shown = span.status === "error" && span.events.findLast(({ name }) => name === "exception");
  const items = span.events
    .filter((event) => event !== shown)
    .map(({ name, time_unix_nano: when, attributes }) =>
      h("li", h("p", name, h("span.quiet", ` at +${elapsed(tree.offset(when))}`)), attributeList(attributes)),
    );
  return items.length > 0 && h("ul.detail-list", items);
}

/** @param {TraceSpan} span @param {string} team */
function linkList({ links }, team) {
  const items = links.map(({ trace_id: id, span_id, stored, attributes }) =>
    h(
      "li",
      stored
        ? h("a.id", { href: traceHref(id, team, { span: span_id }) }, id)
        : [h("code", id), h("span.quiet", " is not stored here")],
      attributeList(attributes),
    ),
  );
  return items.length > 0 && h("ul.detail-list", items);
}

/** @param {Branch} branch @param {TraceView} view */
function identity({ span }, { tree, choose }) {
  const parentId = span.parent_span_id;
  const parent = tree.byId.get(parentId ?? "");
  return facts([
    ["Span ID", h("code", span.span_id)],
    [
      "Parent",
      parent
        ? h("button.text-button.id", { type: "button", onclick: () => choose(parent) }, parentId)
        : parentId && h("code", parentId),
    ],
    ["Began", time(span.start, "clock")],
    [span.in_flight ? "Last report" : "Ended", time(span.end, "clock")],
    ["Duration", `${span.in_flight ? "at least " : ""}${number(span.duration_ns)} ns`],
    ["Kind", label(span.block ?? (span.step_path ? "function call" : span.kind))],
    ["Status message", span.status_message],
    ["Recorded by", `${span.scope.name} ${span.scope.version}`.trim()],
    ["Trace state", span.trace_state && h("code", span.trace_state)],
  ]);
}
