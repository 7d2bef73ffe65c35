/** The traces that have the tag that a search found. */

import { get } from "../api.js";
import { totalOf, traceTable } from "../explore/traces.js";
import { link } from "../parts/dom.js";
import { section } from "../parts/layout.js";
import { href } from "../router.js";

/** @import {Match, TraceList} from "#api" */

const MAX_TRACES = 10;

/** @param {Match} match */
function filtersOf({ searched, tag_key }) {
  return { tag_value: searched, tag_key };
}

/** @param {Match | null | undefined} match @param {AbortSignal} signal @returns {Promise<TraceList | null>} */
export async function taggedTraces(match, signal) {
  return match?.tag_values?.length
    ? get("/api/traces", { ...filtersOf(match), limit: MAX_TRACES }, signal)
    : null;
}

/** @param {TraceList | null} list @param {Match | null | undefined} match */
export function tracesSection(list, match) {
  if (!list?.traces.length || !match) return null;
  const everyTrace = href("/traces", filtersOf(match));
  return section(
    "Traces with this tag",
    link(everyTrace, list.next_cursor ? `${totalOf(list)}: see them all` : "Filter these traces"),
    traceTable("Traces found", list.traces),
  );
}
