/** The filters of the message lists. All of them come from /api/filters, so a new one needs no edit here. */

import { server } from "../api.js";
import { filters, rangeField } from "../parts/filters.js";

/** @import {FilterDescription} from "#api" */
/** @import {Field} from "../parts/filters.js" */
/** @typedef {FilterDescription["lists"][number]} ListName */

/** @type {Record<string, string | undefined>} */
const EXAMPLES = { queue: "Name, URL or ARN", time: "2h, or a date", duration: "90s, 15m, 2h" };
const YES_OR_NO = [
  { value: "true", label: "Yes" },
  { value: "false", label: "No" },
];

/** @param {ListName} list */
function filtersOf(list) {
  return server.filters.filter(({ lists }) => lists.includes(list));
}

/**
 * Returns the URL's parameters that this list takes. The API refuses any other, such as `utm_source`.
 * @param {ListName} list @param {Record<string, string>} params
 */
export function listParams(list, params) {
  const known = ["cursor", ...filtersOf(list).map(({ name }) => name)];
  return Object.fromEntries(Object.entries(params).filter(([name]) => known.includes(name)));
}

/** @param {FilterDescription} filter @returns {Field} */
function fieldOf({ name, label: title, description: hint, type, choices }) {
  if (name === "from") return rangeField();
  const offered = type === "boolean" ? YES_OR_NO : choices;
  if (!offered.length) return { name, title, hint, example: EXAMPLES[type] ?? "Any" };
  /** @type {[string, string][]} */
  const options = offered.map(({ value, label }) => [value, label]);
  return { name, title, hint, options: [["", "Any"], ...options] };
}

/**
 * Draws a list's filter form.
 * @param {ListName} list
 * @param {string[]} first the filters that are always in view; the others are under "More filters"
 * @param {string} [inTabs] a filter that the page offers as tabs
 */
export function listFilters(list, first, inTabs) {
  const all = filtersOf(list).filter(({ name }) => name !== inTabs && name !== "to");
  return filters(
    first.flatMap((name) => all.filter((filter) => filter.name === name)).map(fieldOf),
    Object.fromEntries(all.map(({ name, label }) => [name, label])),
    all.filter(({ name }) => !first.includes(name)).map(fieldOf),
  );
}
