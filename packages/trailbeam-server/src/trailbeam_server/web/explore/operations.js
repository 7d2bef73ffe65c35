/** The operations page: traces grouped by their root's service and name, below the overall latency. */

import { get } from "../api.js";
import { barChart } from "../parts/chart.js";
import { h } from "../parts/dom.js";
import { withMethod } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { count, duration, number } from "../parts/format.js";
import { anyTrace, nothingFound } from "./empty.js";
import {
  partialRangeWarning,
  durationFilter,
  errorsColumn,
  LAST_SEEN,
  clickableTable,
  rangeText,
  rowName,
  rowsHead,
  took,
  TRACES,
  DEFAULT_SORT,
  warning,
} from "./columns.js";
import { explorer } from "./frame.js";
import { apiFilters, chosenFilters, TITLES, tracesUrl } from "./selection.js";

/** @import {Column} from "../parts/table.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {Latency, Operation, Operations, TraceList} from "#api" */

const MAX_ROWS = 100;
const MINUTE_US = 60_000_000n;
const MAX_LATENCY_MS = 31 * 86_400_000 - 1;
const LATENCY_FILTERS = ["from", "to", "service_name", "environment", "operation", "http_route"];
const METHOD = /^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)(?= )/;

/** @param {PageRequest} visit */
export function operationsPage({ params: { sort = DEFAULT_SORT }, signal }) {
  async function load() {
    /** @type {Operations} */
    const report = await get("/api/traces/operations", { ...apiFilters(), sort, limit: MAX_ROWS }, signal);
    if (!report.operations.length) return { report, stored: await anyTrace(signal) };
    const { service_name, environment, operation: span_name, http_route } = chosenFilters();
    const earliest = Date.parse(report.to) - MAX_LATENCY_MS;
    const from = Date.parse(report.from) < earliest ? new Date(earliest).toISOString() : report.from;
    const spans = { from, to: report.to, service_name, environment, span_name, http_route };
    return { report, latency: await get("/api/traces/latency", spans, signal) };
  }

  /** @param {{report: Operations, stored?: TraceList, latency?: Latency}} data */
  function draw({ report, stored, latency }) {
    const { operations, operation_count: all, traces_without_root: rootless } = report;
    const uncounted = rootless > 0 && `Left out: ${count(rootless, "trace")} whose root has not arrived.`;
    if (stored) return [partialRangeWarning(report), nothingFound(stored, "operations", uncounted || null)];
    const [start, end] = [report.counted_from ?? report.from, report.to].map(microsecondsOf);
    const bar = duration(Number(end - start) / 1e6 / operations[0].sparkline.length);
    return [
      partialRangeWarning(report),
      latency && latency.span_count > 0 && latencyCard(latency, report),
      all > operations.length &&
        warning("There are more operations than fit. If their names contain IDs, name spans by their route."),
      rowsHead(operations.length, all, "operation", sort),
      clickableTable("Operations", columns(start, end, report.approximate), operations),
      h(
        "p.footnote",
        rangeText(report),
        ` A bar is ${bar}, its red part is traces with errors, and each chart has its own scale. `,
        uncounted,
      ),
    ];
  }

  const lead = "Traces grouped by where they began. Every row and every bar opens the traces behind it.";
  return explorer({ title: "Operations", lead }, signal, load, draw);
}

/** @param {Latency} latency @param {Operations} report */
function latencyCard(latency, report) {
  const ignoredFilters = Object.keys(chosenFilters()).filter((name) => !LATENCY_FILTERS.includes(name));
  const since = latency.counted_from ?? latency.from;
  /** @param {string} name @param {Node | string} value */
  const tile = (name, value) => h("div", h("dt", name), h("dd.big", value));
  return h(
    "section.card.latency",
    { "aria-label": "Latency" },
    h(
      "dl",
      tile("p50", took(latency.p50_ms)),
      tile("p95", took(latency.p95_ms)),
      tile("p99", took(latency.p99_ms)),
      tile("Spans", number(latency.span_count)),
    ),
    h(
      "p.footnote",
      "Latency of all server and consumer spans, roots or not",
      Date.parse(since) > Date.parse(report.from) && [", since ", time(since)],
      latency.approximate && ", within 1%",
      ".",
      ignoredFilters.length > 0 &&
        ` It is not narrowed by: ${ignoredFilters.map((name) => TITLES[name]).join(", ")}.`,
    ),
  );
}

/** @param {bigint} start @param {bigint} end @param {boolean} approximate @returns {Column<Operation>[]} */
function columns(start, end, approximate) {
  /** @param {"p50" | "p95"} rank @returns {Column<Operation>} */
  const percentile = (rank) => ({
    title: rank,
    hint: "A percentile of the root span's duration. It opens the traces that took at least this long",
    width: "var(--figure-width)",
    kind: "number",
    cell: (row) => {
      const ms = row[`${rank}_ms`];
      if (ms === null) return took(ms);
      const url = tracesUrl(row.filters, { min_duration: durationFilter(ms, approximate), sort: "duration" });
      return h("a.plain-link", { href: url }, took(ms));
    },
  });
  return [
    {
      title: "Operation",
      kind: "wide",
      cell: (row) =>
        rowName(
          row,
          tracesUrl(row.filters),
          row.operation,
          withMethod(row.operation, METHOD.exec(row.operation)?.[0]),
        ),
    },
    {
      title: "Over time",
      width: "24%",
      kind: "wide",
      onPhone: "evident",
      cell: (row) => sparkline(row, start, end, approximate ? MINUTE_US : 1n),
    },
    TRACES,
    errorsColumn("Traces in which any span failed", { status: "error" }),
    percentile("p50"),
    percentile("p95"),
    LAST_SEEN,
  ];
}

/**
 * @param {Operation} row @param {bigint} start @param {bigint} end
 * @param {bigint} unit how finely its traces' times are known. A bar opens every such unit that it touches
 */
function sparkline({ sparkline: counts, error_sparkline: errors, filters }, start, end, unit) {
  const parts = BigInt(counts.length);
  /** @param {number} index */
  const edge = (index) => start + ((end - start) * BigInt(index) + parts - 1n) / parts;
  /** @param {bigint} microseconds */
  const roundedDown = (microseconds) => isoOf(microseconds - (microseconds % unit));
  const bars = counts.map((value, index) => ({
    time: isoOf(edge(index)),
    value,
    failed: errors[index],
    url: value
      ? tracesUrl(filters, { from: roundedDown(edge(index)), to: roundedDown(edge(index + 1) + unit - 1n) })
      : "",
  }));
  return barChart("Traces", bars, "info");
}

/**
 * Parses a time to the microsecond. `Date` keeps only milliseconds, too coarse for a bar's exact range.
 * @param {string} iso
 */
function microsecondsOf(iso) {
  return BigInt(Date.parse(`${iso.slice(0, 19)}Z`)) * 1000n + BigInt(iso.slice(20, 26));
}

/** @param {bigint} microseconds */
function isoOf(microseconds) {
  const whole = new Date(Number(microseconds / 1000n)).toISOString().slice(0, 19);
  return `${whole}.${String(microseconds % 1_000_000n).padStart(6, "0")}Z`;
}
