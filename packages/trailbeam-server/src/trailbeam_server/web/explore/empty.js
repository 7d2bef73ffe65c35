/** Explains why a view is empty: there are no traces, the server keeps none, or none match. */

import { get } from "../api.js";
import { h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { state } from "../parts/placeholders.js";
import { count } from "../parts/format.js";
import { ALL_TIME } from "../parts/range.js";
import { hrefWith, href } from "../router.js";
import { apiFilters, chosenFilters } from "./selection.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {TraceList} from "#api" */

/**
 * Fetches the newest trace, ignoring the filters.
 * @param {AbortSignal} signal @returns {Promise<TraceList>}
 */
export function anyTrace(signal) {
  return get("/api/traces", { limit: 1 }, signal);
}

/** @param {TraceList} list */
function ignored({ ignored_spans: spans }) {
  return [
    spans
      ? `This server has ignored ${count(spans, "OpenTelemetry span")} since it started. `
      : "This server ignores OpenTelemetry spans, and has been sent none since it started. ",
    "To store them, start it with ",
    h("code.flag", "--keep-traces"),
    ".",
  ];
}

/**
 * Draws a note if the server has ignored spans, since the view then shows only part of what was sent.
 * @param {TraceList} list
 */
export function ignoredNote(list) {
  return (
    !list.keep_traces && list.ignored_spans > 0 && h("p.callout.info", icon("info"), h("span", ignored(list)))
  );
}

/**
 * @param {TraceList} stored @param {string} rows such as `database queries`
 * @param {Child} [source] says where such rows come from
 */
export function nothingFound(stored, rows, source = null) {
  return stored.traces.length ? noMatch(stored, rows, source) : noTraces(stored);
}

/** @param {TraceList} stored @param {string} rows @param {Child} source */
export function noMatch(stored, rows, source) {
  const narrowed = Object.keys(chosenFilters()).some((name) => name !== "from" && name !== "to");
  const ways = [
    narrowed && link(href(location.pathname), "Clear the filters"),
    apiFilters().from !== ALL_TIME && link(hrefWith({ from: ALL_TIME, to: null }), "Search all time"),
  ];
  return [
    ignoredNote(stored),
    state(
      "search",
      narrowed ? `No ${rows} match` : `No ${rows} in this time range`,
      [source, source && " ", !apiFilters().to && "New ones appear here by themselves."],
      h("div.ways", ways),
    ),
  ];
}

/** @param {TraceList} list */
function noTraces(list) {
  return state(
    "info",
    list.keep_traces ? "No traces yet" : "Traces are not being kept",
    list.keep_traces ? "The first one appears here by itself." : ignored(list),
    h(
      "ul",
      h(
        "li",
        "For requests and queries, run any OpenTelemetry SDK with ",
        h("code", `OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`),
        " and its HTTP exporter.",
      ),
      h(
        "li",
        "For function calls, mark them with ",
        h("code", "@trailbeam.step"),
        ". These are always kept.",
      ),
    ),
  );
}
