/** Links from a message's steps and findings to the traces behind them. */

import { server } from "../api.js";
import { h } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { traceHref } from "../parts/spans.js";

/** @import {Params} from "../router.js" */
/** @import {Finding, StepEvent, Timeline} from "#api" */
/** @import {TimelineEvent} from "./rows.js" */

const MAX_TREES = 3;
const LINK_LABELS = {
  raised: "See what raised",
  failed: "See what the handler did",
  vanished: "See the call that was still open",
  succeeded: "See what the handler did",
};

/**
 * Returns the span's URL in the user's APM, or undefined if --trace-url is not set.
 * @param {string} trace_id @param {string} span_id
 */
export function apmUrl(trace_id, span_id) {
  /** @type {Record<string, string>} */
  const values = { trace_id, span_id, xray_trace_id: `1-${trace_id.slice(0, 8)}-${trace_id.slice(8)}` };
  return server.traceUrl?.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

/** @param {StepEvent[]} outcomes */
function endingOf(outcomes) {
  const endings = outcomes.map(({ outcome }) => outcome);
  if (endings.includes("error")) return "raised";
  if (!endings.length || endings.includes("timeout")) return "vanished";
  return endings.every((each) => each === "success") ? "succeeded" : "failed";
}

export class TraceLinks {
  #timeline;
  #events;
  #deliveries;
  #outcomes;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    const steps = timeline.events.filter((event) => event.shape === "step");
    this.#timeline = timeline;
    this.#events = new Map(steps.map((step) => [step.id, step]));
    this.#deliveries = new Map(timeline.delivery_details.map((delivery) => [delivery.number, delivery]));
    this.#outcomes = Map.groupBy(
      steps.filter(({ type }) => type === "outcome"),
      ({ delivery }) => delivery,
    );
  }

  /**
   * Returns an event's links. A delivery's call tree is linked from its outcome, or from its receive if it
   * has no outcome.
   * @param {TimelineEvent} event
   */
  ofEvent(event) {
    if (event.shape === "inference")
      return this.#line(event.type === "outcome_missing" ? this.#calls(event.after_delivery) : []);
    const { type, delivery, span } = event;
    const ends = type === "outcome" || (type === "received" && !this.#outcomes.has(delivery));
    const calls = ends ? this.#calls(delivery) : [];
    const inside = span.trace_stored && !(type === "outcome" && calls.length);
    const shown = type === "observed" ? span.span_id : span.parent_span_id;
    return this.#line([
      ...calls,
      ...(inside ? [this.#link("See its trace", span.trace_id, { span: shown })] : []),
    ]);
  }

  /**
   * Returns links to the calls of the latest unsuccessful delivery among a finding's evidence.
   * @param {Finding} finding
   */
  ofFinding({ events }) {
    const last = this.#events.get(events.at(-1) ?? "");
    if (last?.type === "observed") return this.ofEvent(last);
    const delivery = events
      .map((id) => this.#events.get(id)?.delivery)
      .findLast((each) => this.#trees(each).length > 0 && this.#ending(each) !== "succeeded");
    return this.#line(this.#calls(delivery, ` in\u00a0delivery\u00a0${delivery}`));
  }

  /** @param {number | undefined} delivery */
  #trees(delivery) {
    return this.#deliveries.get(delivery ?? 0)?.call_trees ?? [];
  }

  /** @param {number | undefined} delivery */
  #ending(delivery) {
    return endingOf(this.#outcomes.get(delivery) ?? []);
  }

  /** @param {number | undefined} delivery @param {string} [where] */
  #calls(delivery, where = "") {
    return this.#trees(delivery)
      .slice(0, MAX_TREES)
      .map(({ trace_id: id, path }, index, all) => {
        const which = all.length > 1 ? ` (${index + 1})` : "";
        return this.#link(LINK_LABELS[this.#ending(delivery)] + where + which, id, { step: path });
      });
  }

  /** @param {string} label @param {string} traceId @param {Params} params */
  #link(label, traceId, params) {
    const { team, message_id: message } = this.#timeline;
    return h("a.arrow-link", { href: traceHref(traceId, team, { ...params, message }) }, label, icon("next"));
  }

  /** @param {HTMLElement[]} links */
  #line(links) {
    return links.length > 0 && h("span.trace-links", links);
  }
}
