/**
 * The trace filters in the URL. Every view reads the same ones, so a row opens exactly the traces it counts.
 */

import { ofTeam } from "../api.js";
import { byId } from "../parts/dom.js";
import { ALL_TIME } from "../parts/range.js";
import { currentParams, href, replaceParams } from "../router.js";

/** @import {Params} from "../router.js" */
/** @typedef {Record<string, string>} Filters */

export const DEFAULT_RANGE = "24h";
const DEFAULT_RANGE_MS = 86_400_000;
/** The ID of the one form that has every typed filter, in the toolbar or the sidebar. */
export const FORM_ID = "trace-filters";

/** The title of every filter of /api/traces. @type {Record<string, string>} */
export const TITLES = {
  from: "From",
  to: "Until",
  q: "Search",
  min_duration: "At least",
  max_duration: "At most",
  status: "Status",
  has_error: "Has an error",
  service_name: "Service",
  operation: "Operation",
  http_status_code: "HTTP status",
  http_method: "HTTP method",
  http_route: "HTTP route",
  db_system: "Database",
  db_operation: "Database operation",
  messaging_system: "Messaging system",
  messaging_destination: "Queue or topic",
  messaging_operation: "Messaging operation",
  tag_key: "Tag",
  tag_value: "Tag value",
  environment: "Environment",
  namespace: "Namespace",
  root_span: "Root span",
  root_status: "Root status",
  completeness: "Recording",
  trace_id: "Trace IDs",
  root_service: "Root service",
  http_service: "Served by",
  db_service: "Queried by",
  messaging_service: "Messaging service",
  http_failed: "Request failed",
  db_failed: "Query failed",
  messaging_failed: "Messaging failed",
  caller: "Link from",
  callee: "Link to",
  callee_address: "Or unanswered at",
  link_failed: "Call failed",
  db_statement: "Statement",
  min_span_duration: "Span at least",
  max_span_duration: "Span at most",
  span_type: "Span measured",
};

/**
 * Whether the text has a trace ID: alone, or in a `traceparent` header, an X-Ray ID or a UUID.
 * @param {string} typed
 */
export function containsTraceId(typed) {
  return /[0-9a-f]{32}/i.test(typed.replaceAll("-", ""));
}

/** Joins repeated `trace_id` parameters with commas, because the screen keeps one value for each name. */
export function mergeTraceIdParams() {
  const ids = new URLSearchParams(location.search).getAll("trace_id");
  if (ids.length > 1) replaceParams({ trace_id: ids.join(",") });
}

/** @returns {Filters} */
export function chosenFilters() {
  return Object.fromEntries(Object.entries(currentParams()).filter(([name]) => Object.hasOwn(TITLES, name)));
}

/** Returns what is typed in the filters' fields, applied or not, apart from the range. @returns {Filters} */
export function typedFilters() {
  const typed = [...new FormData(/** @type {HTMLFormElement} */ (byId(FORM_ID)))];
  const others = typed.filter(([name]) => name !== "from" && name !== "to");
  return Object.fromEntries(others.map(([name, value]) => [name, String(value).trim()]));
}

/** Returns the default start of the range: all time if an ID, a tag or an end is given, else the last day. */
export function defaultFrom() {
  const { to, trace_id: ids, tag_value: tag, q = "" } = chosenFilters();
  return to || ids || tag || containsTraceId(q) ? ALL_TIME : DEFAULT_RANGE;
}

/** Returns the `from` that a list needs to include this time, or null if the default does. @param {string} iso */
export function rangeIncluding(iso) {
  return Date.now() - Date.parse(iso) < DEFAULT_RANGE_MS ? null : ALL_TIME;
}

/** Returns the filters as the API takes them. @returns {Params} */
export function apiFilters() {
  const chosen = chosenFilters();
  return { from: defaultFrom(), ...chosen, trace_id: chosen.trace_id?.split(/[\s,]+/) };
}

/** @param {Filters} filters a row's own @param {Params} [more] */
export function tracesUrl({ team, ...filters }, more = {}) {
  return href("/traces", { ...chosenFilters(), ...ofTeam(team), ...filters, ...more });
}
