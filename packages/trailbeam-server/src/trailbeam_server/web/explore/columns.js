/** The columns and notes that operations and insights have in common. */

import { server } from "../api.js";
import { h, joined } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { elapsed, serviceName } from "../parts/spans.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { count, number } from "../parts/format.js";
import { hrefWith } from "../router.js";
import { tracesUrl } from "./selection.js";

/** @import {Child, Children} from "../parts/dom.js" */
/** @import {Column} from "../parts/table.js" */
/** @import {Latency, Operation} from "#api" */
/** @import {Filters} from "./selection.js" */
/** @typedef {Pick<Latency, "from" | "to" | "counted_from" | "approximate" | "uncounted" | "notes">} Counted */
/** @typedef {Omit<Operation, "operation" | "sparkline" | "error_sparkline">} Row what all rows of figures have */

const SORTS = { count: "Busiest", p95: "Slowest", error_rate: "Error rate", last_seen: "Latest" };
export const SORTS_BY_TIME = { ...SORTS, max: "Maximum", total: "Total time" };
export const DEFAULT_SORT = "count";

/** @param {number | null | undefined} ms */
export function took(ms) {
  return ms == null ? h("span.zero", "–") : elapsed(ms * 1e6);
}

/**
 * Returns a duration as a filter takes it, to the nanosecond.
 * @param {number} ms @param {boolean} [approximate] lowers it, so that it is not above the true percentile
 */
export function durationFilter(ms, approximate = false) {
  return `${(approximate ? ms * 0.99 : ms).toFixed(6).replace(/\.?0+$/, "")}ms`;
}

/**
 * Formats a rate as a percentage, without rounding a few down to 0% or most up to 100%.
 * @param {number} rate 0 to 1
 */
export function percent(rate) {
  if (rate > 0 && rate < 0.001) return "<0.1%";
  if (rate > 0.999 && rate < 1) return ">99.9%";
  return `${Number((rate * 100).toFixed(1))}%`;
}

/**
 * Draws a table in which a click anywhere in a row follows the row's first link.
 * @template T @param {string} name @param {Column<T>[]} columns @param {T[]} rows
 */
export function clickableTable(name, columns, rows) {
  const card = table(name, columns, rows);
  card.classList.add("clickable");
  card.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element) || target.closest("a") || !getSelection()?.isCollapsed) return;
    target.closest("tr")?.querySelector("a")?.click();
  });
  return card;
}

/**
 * @param {Row} row @param {string} url what it opens
 * @param {string} whole the name as plain text @param {Child} name @param {Children} details
 */
export function rowName(row, url, whole, name, ...details) {
  return [
    h("a.name", { href: url, title: whole }, name),
    h("div.under", joined([serviceName(row.service_name), server.teams.length > 1 && row.team, ...details])),
  ];
}

/** @type {Column<Row>} */
export const TRACES = {
  title: "Traces",
  width: "var(--figure-width)",
  kind: "number",
  cell: (row) => h("a.figure.info", { href: tracesUrl(row.filters) }, number(row.trace_count)),
};

/** @param {string} hint @param {Filters} failing finds what it counts @returns {Column<Row>} */
export function errorsColumn(hint, failing) {
  return {
    title: "Errors",
    hint,
    width: "var(--figure-width)",
    kind: "number",
    cell: ({ error_count: errors, error_rate: rate, filters }) =>
      errors
        ? [
            h("a.figure.bad", { href: tracesUrl(filters, failing) }, icon("alert"), number(errors)),
            h("div.under", percent(rate)),
          ]
        : h("span.zero", "0"),
  };
}

/** @type {Column<Row>} */
export const LAST_SEEN = {
  title: "Last seen",
  width: "6.75rem",
  kind: "number",
  cell: (row) => h("span.quiet", time(row.last_seen, "ago")),
};

/**
 * Draws links that choose the value of one parameter.
 * @param {string} label @param {string} name @param {Record<string, string>} titles by value
 * @param {string} chosen @param {string} usual the value that needs no parameter
 */
export function choices(label, name, titles, chosen, usual) {
  const links = Object.entries(titles).map(([value, title]) =>
    h(
      "a",
      {
        id: `${name}-${value}`,
        href: hrefWith({ [name]: value === usual ? null : value }),
        "aria-current": value === chosen && "true",
      },
      title,
    ),
  );
  return h("nav.switch", { "aria-label": label }, links);
}

/**
 * @param {number} shown @param {number} all @param {string} noun @param {string} sort
 * @param {Record<string, string>} [sorts] @param {Child} [grouping]
 */
export function rowsHead(shown, all, noun, sort, sorts = SORTS, grouping = null) {
  return h(
    "div.results-head",
    h("h2", shown < all && `The top ${number(shown)} of `, count(all, noun)),
    grouping,
    choices("Order", "sort", sorts, sort, DEFAULT_SORT),
  );
}

/** @param {Children} content */
export function warning(...content) {
  return h("p.callout.warn", icon("alert"), h("span", content));
}

/**
 * Says what the figures cover, unless they are exact for the whole range.
 * @param {Counted} counted
 */
export function partialRangeWarning({ counted_from: since, uncounted, notes }) {
  if (!notes.length) return null;
  const text = [notes.join(" "), since && [" The figures cover the time from ", time(since), " on."]];
  return since || uncounted ? warning(text) : h("p.callout.info", icon("info"), h("span", text));
}

/** @param {Counted} counted */
export function rangeText({ from, to, counted_from: since }) {
  const start = since ?? from;
  return Date.parse(start) ? ["From ", time(start), " to ", time(to), "."] : ["Up to ", time(to), "."];
}
