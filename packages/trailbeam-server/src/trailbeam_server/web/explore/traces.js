/** The list of traces. */

import { get, server } from "../api.js";
import { looserNote } from "../message/unknown.js";
import { h, joined, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { paged } from "../parts/pager.js";
import { serviceName, traceBadge, traceHref, withMethod } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { count, number } from "../parts/format.js";
import { hrefWith } from "../router.js";
import { anyTrace, ignoredNote, nothingFound } from "./empty.js";
import { choices, clickableTable, took, warning } from "./columns.js";
import { explorer } from "./frame.js";
import { boundsOf, chosenMeasure, filteredSpanType, measuring, ROOT } from "./measure.js";
import { apiFilters, chosenFilters } from "./selection.js";

/** @import {PageRequest} from "../router.js" */
/** @import {TraceSummary, TraceList} from "#api" */

const MAX_TAGS = 2;
const NEWEST = "newest";

/** @param {PageRequest} visit */
export function tracesPage({ params: { cursor, sort = NEWEST }, signal }) {
  async function load() {
    /** @type {TraceList} */
    const list = await get("/api/traces", { ...apiFilters(), sort, cursor }, signal);
    return { list, stored: list.traces.length ? list : await anyTrace(signal) };
  }

  /** @param {{list: TraceList, stored: TraceList}} data */
  function draw({ list, stored }) {
    const rows = () => [
      looserNote(list.match),
      ignoredNote(list),
      list.counted_from &&
        warning("This range holds too many traces to sort. These are from ", time(list.counted_from), " on."),
      measureNote(list.traces),
      h(
        "div.results-head",
        h("h2", totalOf(list), cursor && " from this page on"),
        !list.total_exact && h("span.footnote", "Counting stopped early"),
        choices("Order", "sort", sortsFor(sort), sort, NEWEST),
      ),
      traceTable("Traces", list.traces),
    ];
    return paged("trace", list.traces.length, list.next_cursor, rows, nothingFound(stored, "traces"));
  }

  const lead = "Requests, queries and function calls, with the messages that they sent and handled.";
  return explorer({ title: "Traces", lead }, signal, load, draw);
}

/** @param {string} sort @returns {Record<string, string>} */
function sortsFor(sort) {
  const bySpan = sort === "span_duration" || filteredSpanType() || chosenFilters().service_name;
  return bySpan
    ? { [NEWEST]: "Newest", span_duration: "Slowest span", duration: "Slowest root" }
    : { [NEWEST]: "Newest", duration: "Slowest" };
}

/**
 * Offers the matching span's duration, if the root's is filtered by while the other filters choose a span.
 * @param {TraceSummary[]} traces
 */
function measureNote(traces) {
  const chosen = chosenFilters();
  const downstream = chosen.service_name && traces.some(({ service }) => service !== chosen.service_name);
  const type = filteredSpanType() ?? (downstream && "entry");
  const bounds = boundsOf(ROOT).map((name) => chosen[name] ?? "");
  if (!type || chosenMeasure() !== ROOT || !bounds.some(Boolean)) return null;
  const instead = link(hrefWith(measuring(type, bounds)), "Measure the matching span instead");
  return h(
    "p.callout.info",
    icon("info"),
    h("span", "The duration is that of each trace's root. ", instead, "."),
  );
}

/** @param {TraceList} list */
export function totalOf({ total, total_exact: exact }) {
  return `${exact ? "" : "At least "}${count(total, "trace")}`;
}

/** @param {string} name @param {TraceSummary[]} traces */
export function traceTable(name, traces) {
  const bySpan = traces.some((trace) => trace.matched_span);
  const longest = Math.max(...traces.map((trace) => measured(trace) ?? 0)) || 1;
  const card = clickableTable(
    name,
    [
      { title: "Trace", kind: "wide", cell: nameCell },
      { title: "Service", width: "17%", onPhone: "evident", cell: servicesCell },
      { title: "Status", width: "9.5rem", onPhone: "evident", cell: statusCell },
      {
        title: bySpan ? "Span duration" : "Duration",
        hint: `The ${bySpan ? "slowest matching" : "root"} span's duration. The bar compares it with the longest on this page`,
        width: "14%",
        kind: "number",
        onPhone: "evident",
        cell: (trace) => durationCell(trace, longest),
      },
      {
        title: "Spans",
        width: "4.5rem",
        kind: "number",
        onPhone: "brief",
        cell: (each) => number(each.span_count),
      },
      {
        title: "Started",
        width: "8rem",
        kind: "number",
        onPhone: "evident",
        cell: ({ start }) => [time(start, "ago"), h("div.under", time(start, "clock"))],
      },
    ],
    traces,
  );
  card.classList.add("traces");
  return card;
}

/** @param {TraceSummary} trace */
function measured(trace) {
  return trace.matched_span?.duration_ms ?? trace.duration_ms;
}

/** @param {TraceSummary} trace @param {number} longest */
function durationCell(trace, longest) {
  const ms = measured(trace);
  return [
    h("div.timed", ms !== undefined && h("span.meter", { "--share": ms / longest }), h("span", took(ms))),
    trace.matched_span && h("div.under", "root ", took(trace.duration_ms)),
  ];
}

/** @param {TraceSummary} trace */
function nameCell(trace) {
  const { trace_id: id, team, name, http_method: method, tags, matched_tag_keys: matched = [] } = trace;
  const span = trace.matched_span;
  const ordered = tags.toSorted((a, b) => Number(matched.includes(b.key)) - Number(matched.includes(a.key)));
  return [
    h(
      "a.name",
      { href: traceHref(id, team, { span: span?.span_id }), title: name },
      withMethod(name, method),
    ),
    span &&
      h(
        "div.under",
        { title: span.name },
        span.count > 1 && `Slowest of ${number(span.count)}: `,
        `${span.service} · ${span.name}`,
      ),
    h(
      "div.under",
      joined([
        h("code", { title: id }, id.slice(0, 8)),
        server.teams.length > 1 && team,
        ...ordered.slice(0, MAX_TAGS).map(({ key, value }) => `${key}=${value}`),
        tags.length > MAX_TAGS && `+${tags.length - MAX_TAGS} more`,
      ]),
    ),
  ];
}

/** @param {TraceSummary} trace */
function servicesCell({ service, services }) {
  const others = services.filter((each) => each !== service);
  return [
    h("div.clipped", { title: service }, serviceName(service)),
    others.length > 0 &&
      h(
        "div.under",
        { title: others.join(", ") },
        others.length > 1 ? `and ${others.length} others` : `and ${others[0]}`,
      ),
  ];
}

/** @param {TraceSummary} trace */
function statusCell(trace) {
  const [verdict, code] = [traceBadge(trace), trace.http_status_code];
  const notes = [
    trace.error_count > 0 && count(trace.error_count, "failed span"),
    trace.root_status === "error" && trace.completeness !== "complete" && trace.completeness,
    trace.display.gaps && "spans missing",
  ];
  return [
    h("div.verdict", verdict, code && !verdict.textContent?.includes(String(code)) && h("code.quiet", code)),
    notes.filter(Boolean).map((note) => h("div.under", note)),
  ];
}
