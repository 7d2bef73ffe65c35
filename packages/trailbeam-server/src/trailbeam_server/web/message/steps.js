/** The list of steps in order, each with the fact that places it after earlier ones. */

import { server } from "../api.js";
import { append, button, fill, h, joined, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { facts } from "../parts/layout.js";
import { withTimes, secondsBetween, time } from "../parts/time.js";
import { count, duration, number } from "../parts/format.js";
import { hrefWith } from "../router.js";
import { boxes, groupNeighbours } from "./rows.js";
import { apmUrl } from "./trace-links.js";
import { detailLine, iconOf, numberOf, sourceNames } from "./events.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {InferredEvent, StepEvent, Timeline} from "#api" */
/** @import {Evidence} from "./evidence.js" */
/** @import {Row, TimelineEvent} from "./rows.js" */
/** @import {TraceLinks} from "./trace-links.js" */

export const MAX_EARLIER_STEPS = 3;
const ROWS_PER_CLICK = 100;

/**
 * @param {Timeline} timeline @param {Row[]} allRows @param {Evidence} evidence @param {TraceLinks} traceLinks
 */
export function stepList(timeline, allRows, evidence, traceLinks) {
  const boxOf = boxes(timeline);
  const among = [timeline.first_seen, timeline.last_seen];

  /**
   * @param {Row[]} rows @param {number | undefined} within the box already drawn around them @returns {Child}
   */
  function drawRows(rows, within) {
    return groupNeighbours(rows, boxOf).map(({ key: box, items }) => {
      const drawn = items.map((row) => [
        row.omittedBefore && omittedRow(row.omittedBefore),
        evidence.watch(row.folded ? foldRow(row, box) : eventRow(row), row.events),
      ]);
      if (box === undefined || box === within) return drawn;
      const { label, meaning } = server.labels.unknown_order;
      return h("li.concurrent", h("p", h("strong", label), " ", meaning), h("ol.steps", drawn));
    });
  }

  /** @param {Row} row */
  function eventRow({ events: [event] }) {
    const drawn = event.shape === "step" ? stepRow(event, among) : inferenceRow(event, among);
    append(drawn, traceLinks.ofEvent(event));
    return drawn;
  }

  /** @param {Row} row @param {number | undefined} box */
  function foldRow({ events: run, folded = [] }, box) {
    const [list, foot] = [h("ol.steps"), h("div.fold-foot")];
    let shown = 0;
    const showMore = () => {
      append(
        list,
        drawRows(
          run.slice(shown, (shown += ROWS_PER_CLICK)).map((event) => ({ events: [event] })),
          box,
        ),
      );
      const left = run.length - shown;
      fill(
        foot,
        left > 0 && [
          button(`Show ${Math.min(left, ROWS_PER_CLICK)} more`, showMoreAndFocus),
          h("span.quiet", `${number(left)} left`),
        ],
      );
    };
    const showMoreAndFocus = () => {
      const firstNew = list.childElementCount;
      showMore();
      list.children[firstNew].querySelector("summary")?.focus();
    };
    const keys = run.map(keyOf);
    /** @param {CustomEvent<string>} event */
    const reveal = ({ detail: key, target }) => {
      while (shown <= keys.indexOf(key)) showMore();
      /** @type {HTMLDetailsElement} */ (target).open = true;
    };
    const [title, ...rest] = folded;
    return h(
      "li.fold",
      h(
        "details",
        {
          "data-key": `fold:${keys[0]}`,
          "data-holds": keys.join(" "),
          ontoggle: () => shown || showMore(),
          onreveal: reveal,
        },
        h(
          "summary.step-head",
          h("span.pin.plain", icon("more")),
          h(
            "span.step-title",
            h("span.step-number", `${numberOf(run[0].id)}–${numberOf(run[run.length - 1].id)}`),
            title,
            h("span.evidence-mark"),
          ),
          h("span.step-time", count(run.length, "step"), icon("open")),
          h("span.step-by", joined(rest)),
        ),
        list,
        foot,
      ),
    );
  }

  const rest = timeline.omitted_events.find(
    ({ from }) => from === `e${timeline.next_from_event}` && from !== "e1",
  );
  return h(
    "ol.steps",
    { "aria-label": "Steps in order" },
    drawRows(allRows, undefined),
    rest && omittedRow(rest),
  );
}

/**
 * Draws a run of events that the answer leaves out, with a link to the page that starts there.
 * @param {Timeline["omitted_events"][number]} run
 */
function omittedRow({ from, to, contents: [title, ...rest] }) {
  return h(
    "li.fold",
    h(
      "div.step-head",
      h("span.pin.plain", icon("more")),
      h("span.step-title", h("span.step-number", `${numberOf(from)}–${numberOf(to)}`), title),
      h("span.step-time", link(hrefWith({ from_event: from.slice(1) }), "Open these steps")),
      h("span.step-by", joined([...rest, "not on this page"])),
    ),
  );
}

/** Returns what tells an event from the others even after a late step has renumbered them. @param {TimelineEvent} event */
function keyOf(event) {
  return event.shape === "step"
    ? `${event.type}:${event.span.span_id}`
    : `${event.type}:${event.after_delivery ?? ""}`;
}

/** @param {StepEvent} step @param {string[]} among the timeline's first and last times */
function stepRow(step, among) {
  const { label: title, tone } = step.display;
  const unlisted = Math.max(0, step.after.length - MAX_EARLIER_STEPS) + (step.after_omitted ?? 0);
  const earlier = step.after
    .slice(0, MAX_EARLIER_STEPS)
    .map(({ event, display, across_clocks: unproven }) =>
      h(
        `p.reason.${unproven ? "unproven" : ""}`,
        h("strong", `After ${numberOf(event)}:`),
        ` ${display.label}.`,
      ),
    );
  const observed = step.type === "observed";
  const url = apmUrl(step.span.trace_id, step.span.span_id);
  return h(
    "li.step",
    { id: step.id },
    h(
      "details",
      { "data-key": keyOf(step) },
      h(
        "summary.step-head",
        h(`span.pin.${tone}`, icon(iconOf(step))),
        h("span.step-title", h("span.step-number", numberOf(step.id)), title, h("span.evidence-mark")),
        h("span.step-time", time(step.end, "clock", among), icon("open")),
        h("span.step-by", detailLine(step)),
      ),
      recordedFacts(step, among),
    ),
    earlier,
    unlisted > 0 && h("p.reason", `And after ${count(unlisted, "more step")}.`),
    !earlier.length && step.id !== "e1" && !observed && h("p.reason", "No step is known to be earlier."),
    url &&
      h(
        "a.trace-link",
        {
          href: url,
          target: "_blank",
          rel: "noreferrer",
          "aria-label": `Open the trace of step ${numberOf(step.id)} in your APM`,
        },
        "APM",
        icon("send"),
      ),
  );
}

/** @param {StepEvent} step @param {string[]} among */
function recordedFacts(step, among) {
  const { start, end, process_order: ticks, time_left_ms: left, visibility_timeout_s: timeout } = step;
  const offset = step.clock_offset;
  /** @param {number} ms */
  const signed = (ms) => (ms > 0 ? "+" : "") + duration(ms / 1000, 2);
  /** @param {string | undefined} text */
  const code = (text) => text && h("code", text);
  return facts([
    ["Ended", time(end)],
    [
      "Took",
      start
        ? start !== end && duration(secondsBetween(start, end))
        : step.via
          ? "Unknown: Lambda made this call"
          : "Unknown",
    ],
    [
      "After",
      step.after.length > 0 &&
        step.after.map(({ event, sources, why }) =>
          h("div", `Step ${numberOf(event)}, by ${sourceNames(sources)}. `, withTimes(why, "clock", among)),
        ),
    ],
    ["Queue", step.queue],
    ["Clock against SQS's", offset && `${signed(offset.min_ms)} to ${signed(offset.max_ms)}`],
    ["Version", step.service_version],
    ["Span status", step.type === "observed" && step.status],
    ["Error", step.error_type],
    ["Receive count", step.receive_count],
    ["Batch size", step.batch_size],
    ["Visibility timeout", timeout !== undefined && duration(timeout)],
    ["Countdown", step.countdown_s !== undefined && duration(step.countdown_s)],
    ["Time left", left !== undefined && duration(left / 1000)],
    ["Invocation", code(step.invocation_id)],
    ["DLQ source", step.dlq_source_queue],
    ["Group (hashed)", code(step.group_id)],
    ["Sequence number", code(step.sequence_number)],
    [
      "Ticks",
      ticks &&
        joined(
          [ticks.issued && `issued ${ticks.issued}`, ticks.returned && `returned ${ticks.returned}`],
          ", ",
        ),
    ],
    // Outside a trace the SDK makes up an ID, which leads nowhere.
    [
      "Trace ID",
      step.span.parent_span_id || step.type === "observed"
        ? code(step.span.trace_id)
        : "None: not made inside a trace",
    ],
    ["Span ID", code(step.span.span_id)],
  ]);
}

/** @template T @param {InferredEvent} event @param {(iso: string) => T} written @returns {(string | T)[]} */
export function windowOf({ window: { from, to } }, written) {
  if (from && to) return ["Between ", written(from), " and ", written(to)];
  if (from) return ["Some time after ", written(from)];
  return to ? ["Some time before ", written(to)] : ["At an unknown time"];
}

/** @param {InferredEvent} event @param {string[]} among */
function inferenceRow(event, among) {
  const { label: title, tone, basis } = event.display;
  return h(
    `li.step.${event.inferred ? "inferred" : "attested"}`,
    { id: event.id, "data-key": keyOf(event) },
    h(
      "div.step-head",
      h(`span.pin.${tone}`, icon(iconOf(event))),
      h("span.step-title", h("span.step-number", numberOf(event.id)), title, h("span.evidence-mark")),
      h("span.step-time", h("span.inferred-mark", basis)),
      h(
        "span.step-by",
        windowOf(event, (iso) => time(iso, "clock", among)),
      ),
    ),
    h("p.reason", event.reason),
  );
}
