/** How an event is named and marked in the list, the lanes and copied text. The server gives its words. */

import { server } from "../api.js";
import { number } from "../parts/format.js";

/** @import {StepEvent} from "#api" */
/** @import {Icon} from "../parts/icons.js" */
/** @import {TimelineEvent} from "./rows.js" */

/** @type {Record<TimelineEvent["type"], Icon>} */
const ICONS = {
  sent: "send",
  received: "receive",
  deleted: "delete",
  outcome: "check",
  visibility_changed: "clock",
  visibility_timeout_expired: "clock",
  redelivered_after_delete: "twice",
  unrecorded_deliveries: "question",
  moved_to_dead_letter_queue: "stop",
  deleted_by_lambda: "delete",
  outcome_missing: "question",
  observed: "eye",
};

/** @param {TimelineEvent} event @returns {Icon} */
export function iconOf(event) {
  if (event.shape === "step") {
    if (event.display.tone === "bad") return "cross";
    if (event.display.tone === "warn") return event.result === "unknown" ? "question" : "alert";
    if (event.type === "visibility_changed" && event.visibility_timeout_s === 0) return "release";
  }
  return ICONS[event.type];
}

/** @param {StepEvent} step */
export function processOf(step) {
  return step.producer ?? step.consumer ?? { service_name: null, client_id: null };
}

/**
 * Returns the line under a step's label: its delivery, who did it, and its details.
 * @param {StepEvent} step
 */
export function detailLine({ delivery, display: { actor, details = [] } }) {
  return [delivery && `Delivery ${number(delivery)}`, actor, ...details].filter(Boolean).join(" · ");
}

/** Returns the number that an event is shown with: 7 for `e7`. @param {string} id */
export function numberOf(id) {
  return number(Number(id.slice(1)));
}

/** @param {string[]} sources */
export function sourceNames(sources) {
  return sources.map((source) => server.labels.order_sources[source]).join(" and ");
}
