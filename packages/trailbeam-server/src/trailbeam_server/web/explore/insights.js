/** Spans grouped by what they did: the route served, the query made, the queue used. */

import { get } from "../api.js";
import { h } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { methodBadge } from "../parts/spans.js";
import { number } from "../parts/format.js";
import { anyTrace, nothingFound } from "./empty.js";
import {
  partialRangeWarning,
  choices,
  durationFilter,
  errorsColumn,
  LAST_SEEN,
  clickableTable,
  rangeText,
  rowName,
  rowsHead,
  SORTS_BY_TIME,
  took,
  TRACES,
  DEFAULT_SORT,
  warning,
} from "./columns.js";
import { explorer } from "./frame.js";
import { apiFilters, chosenFilters, tracesUrl } from "./selection.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Column} from "../parts/table.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {DatabaseRow, HttpRow, QueueRow, TraceList} from "#api" */
/** @import {Counted} from "./columns.js" */
/** @typedef {DatabaseRow | HttpRow | QueueRow} InsightRow */

/**
 * @template {InsightRow} T
 * @typedef {object} Insight
 * @property {string} path
 * @property {string} title
 * @property {string} lead
 * @property {string} noun what a row is
 * @property {string} spans what it counts
 * @property {string} attribute that makes a span count
 * @property {string} failed the filter that finds its errors
 * @property {string} spanType
 * @property {Column<T>[]} names the columns before the figures
 * @property {string} [groupBy] for databases, which also show the maximum and the total time
 */

/** @type {Record<string, string>} */
const FAMILY_TONES = { "4xx": "warn", "5xx": "bad" };

/** @type {Insight<HttpRow>} */
const HTTP = {
  path: "/api/insights/http",
  title: "HTTP routes",
  lead: "The requests that each service answered.",
  noun: "route",
  spans: "Requests",
  attribute: "http.request.method",
  failed: "http_failed",
  spanType: "http",
  names: [
    {
      title: "Route",
      kind: "wide",
      cell: (row) =>
        rowName(
          row,
          slowestUrl(row, "http"),
          `${row.http_method} ${row.http_route}`,
          [methodBadge(row.http_method), " ", row.http_route],
          row.raw_url && caution("raw URL", "A span had no http.route, so its URL path is used"),
          manyNames(row),
        ),
    },
    { title: "Responses", width: "var(--detail-width)", kind: "wide", onPhone: "evident", cell: families },
  ],
};

/** @type {Insight<DatabaseRow>} */
const DATABASES = {
  path: "/api/insights/databases",
  title: "Databases",
  lead: "The queries that each service made.",
  noun: "database operation",
  spans: "Queries",
  attribute: "db.system.name",
  failed: "db_failed",
  spanType: "database",
  groupBy: "operation",
  names: [
    {
      title: "Operation",
      kind: "wide",
      cell: (row) =>
        rowName(
          row,
          slowestUrl(row, "database"),
          row.db_operation,
          row.db_operation,
          row.db_system,
          manyNames(row),
        ),
    },
  ],
};

/** @type {Insight<DatabaseRow>} */
const STATEMENTS = {
  ...DATABASES,
  lead: "The queries that each service made, with ? for their values.",
  noun: "statement",
  groupBy: "statement",
  names: [
    {
      title: "Statement",
      kind: "wide",
      cell: (row) => {
        const text = row.db_statement ?? row.db_operation;
        return rowName(row, slowestUrl(row, "database"), text, h("span.statement", text), row.db_system);
      },
    },
  ],
};

const GROUPINGS = { statement: "By statement", operation: "By operation" };

/** @type {Insight<QueueRow>} */
const QUEUES = {
  path: "/api/insights/queues",
  title: "Messaging",
  lead: "What each service did on queues and topics, according to its spans.",
  noun: "messaging operation",
  spans: "Calls",
  attribute: "messaging.system",
  failed: "messaging_failed",
  spanType: "messaging",
  names: [
    {
      title: "Queue or topic",
      kind: "wide",
      cell: (row) =>
        rowName(
          row,
          slowestUrl(row, "messaging"),
          row.messaging_destination,
          row.messaging_destination,
          row.messaging_system,
          manyNames(row),
        ),
    },
    {
      title: "Operation",
      width: "var(--detail-width)",
      kind: "wide",
      onPhone: "brief",
      cell: ({ messaging_operation: name }) => h("span.clipped", { title: name }, name),
    },
  ],
};

/** @type {Column<InsightRow>} */
const TOTAL = {
  title: "Total",
  hint: "Their durations, added up",
  width: "var(--figure-width)",
  kind: "number",
  cell: (row) => took(row.total_ms),
};

export const httpPage = insightPage(HTTP);
/** @param {PageRequest} visit */
export const databasesPage = (visit) =>
  insightPage(visit.params.group_by === "operation" ? DATABASES : STATEMENTS)(visit);
export const messagingPage = insightPage(QUEUES);

/** @template {InsightRow} T @param {Insight<T>} insight @returns {(visit: PageRequest) => Child} */
function insightPage({ path, title, lead, noun, spans, attribute, failed, spanType, names, groupBy }) {
  /** @param {"p50" | "p95" | "p99" | "max"} rank @param {boolean} approximate @returns {Column<InsightRow>} */
  const percentile = (rank, approximate) => ({
    title: rank === "max" ? "Max" : rank,
    hint: `It opens the ${spans.toLowerCase()} that took at least this long`,
    width: "var(--figure-width)",
    kind: "number",
    cell: (row) => {
      const ms = row[`${rank}_ms`];
      // A list reads only the newest traces of a range this large, and the slowest may be older.
      const end = approximate && rank === "max" ? justAfter(row.max_trace_start) : row.filters.to;
      const url = slowestUrl(
        { ...row, filters: { ...row.filters, to: end } },
        spanType,
        durationFilter(ms, approximate),
      );
      return h("a.plain-link", { href: url }, took(ms));
    },
  });
  /** @param {boolean} approximate @returns {Column<T>[]} */
  const columns = (approximate) => [
    ...names,
    TRACES,
    { title: spans, width: "var(--figure-width)", kind: "number", cell: (row) => number(row.count) },
    errorsColumn(`${spans} that failed`, { [failed]: "true" }),
    percentile("p50", approximate),
    percentile("p95", approximate),
    percentile("p99", approximate),
    ...(groupBy ? [percentile("max", approximate), TOTAL] : []),
    LAST_SEEN,
  ];

  /**
   * @param {{report: Counted & {rows: T[], row_count: number}, stored: TraceList | null}} data
   * @param {string} sort
   */
  function draw({ report, stored }, sort) {
    const { rows, row_count: all } = report;
    const source = ["They come from spans with the attribute ", h("code", attribute), "."];
    if (stored) return [partialRangeWarning(report), nothingFound(stored, `${noun}s`, source)];
    return [
      partialRangeWarning(report),
      // A large program does have hundreds of statements.
      groupBy !== "statement" &&
        rows.some((row) => row.high_cardinality) &&
        warning(
          `A service has over 100 ${noun}s. Their names probably contain IDs, which splits their figures.`,
        ),
      groupBy
        ? rowsHead(
            rows.length,
            all,
            noun,
            sort,
            SORTS_BY_TIME,
            choices("Grouping", "group_by", GROUPINGS, groupBy, "statement"),
          )
        : rowsHead(rows.length, all, noun, sort),
      clickableTable(title, columns(report.approximate), rows),
      h(
        "p.footnote",
        rangeText(report),
        ` Errors and percentiles are of ${spans.toLowerCase()}, and one trace may have several.`,
      ),
    ];
  }

  return ({ params: { sort = DEFAULT_SORT }, signal }) => {
    async function load() {
      const report = await get(path, { ...apiFilters(), sort, group_by: groupBy }, signal);
      return { report, stored: report.rows.length ? null : await anyTrace(signal) };
    }
    const view = { title, lead: `${lead} Every row opens its slowest ${spans.toLowerCase()}.` };
    return explorer(view, signal, load, (data) => draw(data, sort));
  };
}

/**
 * Returns the address of a row's traces, ordered by their slowest span in that row.
 * @param {InsightRow} row @param {string} spanType @param {string} [atLeast]
 */
function slowestUrl(row, spanType, atLeast) {
  // A duration that was chosen for another type of span would now apply to this one.
  const { span_type: chosen = spanType, min_span_duration: min, max_span_duration: max } = chosenFilters();
  return tracesUrl(row.filters, {
    span_type: spanType,
    sort: "span_duration",
    min_span_duration: atLeast ?? (chosen === spanType ? min : null),
    max_span_duration: chosen === spanType ? max : null,
  });
}

/** @param {string} iso */
function justAfter(iso) {
  return new Date(Date.parse(iso) + 1).toISOString();
}

/** @param {string} text @param {string} meaning */
function caution(text, meaning) {
  return h("span.figure.warn", { title: meaning }, icon("alert"), text);
}

/** @param {InsightRow} row */
function manyNames(row) {
  return row.high_cardinality && caution("many names", "This service has over 100 such names");
}

/** @param {HttpRow} row */
function families({ status_counts: counts, filters }) {
  // A status code that the user chose, such as 503, is narrower than its family, so links keep it.
  const chosen = apiFilters().http_status_code;
  return h(
    "div.families",
    Object.entries(counts).map(([family, requests]) =>
      h(
        `${family === "unknown" ? "span" : "a"}.badge.${FAMILY_TONES[family] ?? "plain"}`,
        { href: family !== "unknown" && tracesUrl(filters, { http_status_code: chosen ?? family }) },
        h("span", family),
        " ",
        h("strong", number(requests)),
      ),
    ),
  );
}
