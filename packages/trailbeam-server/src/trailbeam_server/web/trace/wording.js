/** A trace and its spans in words. */

import { h } from "../parts/dom.js";
import { badge } from "../parts/layout.js";
import { elapsed } from "../parts/spans.js";
import { count, number } from "../parts/format.js";
import { culpritOfTrace, errorOf, isFunction } from "./tree.js";

/** @import {Children} from "../parts/dom.js" */
/** @import {TraceSpan, TouchedMessage} from "#api" */
/** @import {Branch, Tree} from "./tree.js" */

/** @type {Record<string, string[]>} what was done, and its failure */
const KIND_LABELS = {
  send: ["Sent", "Send failed"],
  receive: ["Received", "Receive failed"],
  delete: ["Deleted", "Delete failed"],
  change_visibility: ["Changed visibility", "Visibility change failed"],
  outcome: ["Handler succeeded", "Handler failed"],
};

/** Returns a function's name without its module, but with its class. @param {string} name */
export function shortFunction(name) {
  // A block's name, such as `handling orders.fifo`, has no module.
  if (name.includes(" ")) return name;
  const parts = name.split(".");
  return parts.slice(/^_*\p{Lu}/u.test(parts.at(-2) ?? "") ? -2 : -1).join(".") || name;
}

/** @param {TraceSpan} span */
export function shortName(span) {
  return isFunction(span) ? shortFunction(span.name) : span.name;
}

/** @param {TraceSpan} span */
export function took(span) {
  return `${span.in_flight ? "≥\u00a0" : ""}${elapsed(span.duration_ns)}`;
}

/** @param {string} type */
export function errorName(type) {
  return /^[1-5]\d\d$/.test(type) ? `HTTP\u00a0${type}` : type;
}

/** @param {TraceSpan} span */
export function spanBadge(span) {
  if (span.in_flight) return badge("warn", "clock", "Open");
  if (span.status === "error") return badge("bad", "cross", "Failed");
  return span.status === "ok" ? badge("good", "check", "Succeeded") : badge("plain", "check", "No error");
}

/** @param {Branch} branch */
function failure({ span, attempts }) {
  const { type } = errorOf(span);
  const alike = attempts.every((each) => each.span.status === "error" && errorOf(each.span).type === type);
  // "All attempts" needs every attempt to be stored, since nothing is known of a lost one.
  const all = alike && attempts.length === span.attempt;
  const when = all
    ? ` on ${span.attempt === 2 ? "both" : `all ${number(attempts.length)}`} attempts`
    : ` on attempt ${span.attempt}`;
  const what = isFunction(span)
    ? `raised ${type || "an error"}`
    : `failed${type && ` with ${errorName(type)}`}`;
  return what + ((span.attempt ?? 1) > 1 ? when : "");
}

/**
 * Returns a sentence on how the trace ended. It says where a failure was, never that one caused another.
 * @param {Tree} tree @returns {Children}
 */
export function answerOf(tree) {
  const { trace, root } = tree;
  const culprit = culpritOfTrace(tree);
  const [subject, inner] = [root, culprit].map(({ span }) => h("span.named", shortName(span)));
  const elsewhere = culprit.span.service === root.span.service ? "" : ` in ${culprit.span.service}`;
  const length = elapsed((trace.duration_ms ?? 0) * 1e6);
  if (trace.root_status === "error") {
    if (culprit === root) return [subject, ` ${failure(root)} after ${length}.`];
    return [subject, ` ${trace.display.ending}; inside it, `, inner, `${elsewhere} ${failure(culprit)}.`];
  }
  const open = culprit.span.in_flight && [
    "; ",
    culprit === root ? "it" : [inner, elsewhere],
    trace.completeness === "running"
      ? " was still open at the last report"
      : " was still open when the trace's records stopped",
  ];
  return [subject, ` ${trace.display.ending}`, open, "."];
}

/**
 * Returns the server's list of what the trace lacks, and any cycle among its parent IDs.
 * @param {Tree} tree
 */
export function gapsOf({ trace, tops }) {
  const cycles = tops.filter(({ span }) => span.detached === "cycle").length;
  const drawn = cycles ? [`Parent IDs form ${count(cycles, "cycle")}, drawn from the earliest span.`] : [];
  return [...(trace.display.gaps ?? []), ...drawn];
}

const OPERATION_LABELS = { send: "Sent", receive: "Received", process: "Processed", other: "Named" };

/** @param {TouchedMessage} message @param {Branch} [within] only what this span did */
export function actionsOf({ spans, observed, step_paths: paths }, within) {
  const own = spans.filter(({ parent_span_id: id }) => !within || id === within.span.span_id);
  const actions = own.map(({ kind, failed }) => KIND_LABELS[kind]?.[Number(failed)] ?? kind);
  const stock = observed.filter(({ span_id: id }) => !within || id === within.span.span_id);
  // Where the SDK recorded the same calls, its words are the more exact.
  if (!spans.length) actions.push(...stock.map(({ operation }) => OPERATION_LABELS[operation]));
  const handled = within ? paths.includes(within.span.step_path ?? "") : paths.length > 0;
  return [
    ...new Set(
      handled && !own.some(({ kind }) => kind === "outcome") ? ["Handling began", ...actions] : actions,
    ),
  ];
}
