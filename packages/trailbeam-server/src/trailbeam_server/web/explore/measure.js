/** Which span the duration filter measures: a trace's root, or a span that matches the other filters. */

import { chosenFilters } from "./selection.js";

export const ROOT = "root";
/** The root, and each `span_type` of the API. @type {Record<string, string>} */
export const MEASURES = {
  [ROOT]: "Root span",
  http: "Matching HTTP span",
  database: "Matching query",
  messaging: "Matching messaging span",
  entry: "Server or consumer span",
};
/** The prefix of each type's filters. The type that is usually deepest in a trace comes first. */
const PREFIXES = { database: "db_", messaging: "messaging_", http: "http_" };

/** Returns the type of span that the filters are about, if there is one. */
export function filteredSpanType() {
  const chosen = chosenFilters();
  const used = (/** @type {string} */ prefix) => Object.keys(chosen).some((name) => name.startsWith(prefix));
  return chosen.span_type ?? Object.entries(PREFIXES).find(([, prefix]) => used(prefix))?.[0];
}

/** Returns the names of the filters for the shortest and the longest duration. @param {string} measure */
export function boundsOf(measure) {
  return measure === ROOT ? ["min_duration", "max_duration"] : ["min_span_duration", "max_span_duration"];
}

/** Returns what the duration in the URL measures or, without one, what a new one would. */
export function chosenMeasure() {
  const chosen = chosenFilters();
  if (chosen.min_span_duration || chosen.max_span_duration) return filteredSpanType() ?? "entry";
  return chosen.min_duration || chosen.max_duration ? ROOT : (filteredSpanType() ?? ROOT);
}

/**
 * Returns the parameters that make the duration filter measure this.
 * @param {string} measure @param {string[]} bounds the shortest and the longest, empty if there is none
 * @returns {Record<string, string>}
 */
export function measuring(measure, bounds) {
  const before = chosenMeasure();
  const setsType = measure === ROOT ? before !== ROOT : measure !== before || bounds.some(Boolean);
  return Object.fromEntries([
    ...boundsOf(before).map((name) => [name, ""]),
    ...boundsOf(measure).map((name, index) => [name, bounds[index]]),
    ...(setsType ? [["span_type", measure === ROOT ? "" : measure]] : []),
  ]);
}
