/** The list of traces. */

import { get, server } from "../api.js";
import { looserNote } from "../message/unknown.js";
import { h, joined } from "../parts/dom.js";
import { paged } from "../parts/pager.js";
import { serviceName, traceBadge, traceHref, withMethod } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { count, number } from "../parts/format.js";
import { anyTrace, ignoredNote, nothingFound } from "./empty.js";
import { clickableTable, took } from "./columns.js";
import { explorer } from "./frame.js";
import { apiFilters } from "./selection.js";

/** @import {PageRequest} from "../router.js" */
/** @import {TraceSummary, TraceList} from "#api" */

const MAX_TAGS = 2;

/** @param {PageRequest} visit */
export function tracesPage({ params: { cursor }, signal }) {
  async function load() {
    /** @type {TraceList} */
    const list = await get("/api/traces", { ...apiFilters(), cursor }, signal);
    return { list, stored: list.traces.length ? list : await anyTrace(signal) };
  }

  /** @param {{list: TraceList, stored: TraceList}} data */
  function draw({ list, stored }) {
    const rows = () => [
      looserNote(list.match),
      ignoredNote(list),
      h(
        "div.results-head",
        h("h2", totalOf(list), cursor && " from this page on"),
        h("span.footnote", list.total_exact ? "Newest first" : "Counting stopped early. Newest first"),
      ),
      traceTable("Traces", list.traces),
    ];
    return paged("trace", list.traces.length, list.next_cursor, rows, nothingFound(stored, "traces"));
  }

  const lead = "Requests, queries and function calls, with the messages that they sent and handled.";
  return explorer({ title: "Traces", lead }, signal, load, draw);
}

/** @param {TraceList} list */
export function totalOf({ total, total_exact: exact }) {
  return `${exact ? "" : "At least "}${count(total, "trace")}`;
}

/** @param {string} name @param {TraceSummary[]} traces */
export function traceTable(name, traces) {
  const longest = Math.max(...traces.map((trace) => trace.duration_ms ?? 0)) || 1;
  const card = clickableTable(
    name,
    [
      { title: "Trace", kind: "wide", cell: nameCell },
      { title: "Service", width: "17%", onPhone: "evident", cell: servicesCell },
      { title: "Status", width: "9.5rem", onPhone: "evident", cell: statusCell },
      {
        title: "Duration",
        hint: "The root span's duration. The bar compares it with the longest on this page",
        width: "14%",
        kind: "number",
        onPhone: "evident",
        cell: ({ duration_ms: ms }) =>
          h(
            "div.timed",
            ms !== undefined && h("span.meter", { "--share": ms / longest }),
            h("span", took(ms)),
          ),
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
function nameCell({ trace_id: id, team, name, http_method: method, tags, matched_tag_keys: matched = [] }) {
  const ordered = tags.toSorted((a, b) => Number(matched.includes(b.key)) - Number(matched.includes(a.key)));
  return [
    h("a.name", { href: traceHref(id, team), title: name }, withMethod(name, method)),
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
