/**
 * Draws the lanes: one for each process, with its SQS calls and the times that it had the message in flight.
 */

import { h, joined } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { secondsOf, time } from "../parts/time.js";
import { count, duration, number } from "../parts/format.js";
import { keepLabelsApart } from "./labels.js";
import { scaleOf } from "./scale.js";
import { lanesOf, linesOf, overlapsOf } from "./tracks.js";
import { iconOf, numberOf } from "./events.js";

/** @import {Attributes, Child} from "../parts/dom.js" */
/** @import {StepEvent, Timeline} from "#api" */
/** @import {Evidence} from "./evidence.js" */
/** @import {Row} from "./rows.js" */
/** @import {Period} from "./scale.js" */
/** @import {Lane, Track} from "./tracks.js" */
/** @typedef {(moment: number) => number} At */

/** The percentage of the width that is reserved for deliveries with no known end. */
const TAIL = 14;
const LABEL_WIDTH = 17;
const MAX_FOLDED_MARKS = 60;
/** @type {Record<string, string>} */
const ENDINGS = {
  deleted: "ended by its delete",
  released: "ended by its release",
  deleted_by_lambda: "ended by Lambda's delete, which is inferred",
  visibility_timeout: "ended by the visibility timeout, no later than this",
};

/** @param {StepEvent} step @returns {Period} */
function callOf({ start, end }) {
  return [secondsOf(start ?? end), secondsOf(end)];
}

/** @param {Row} row @returns {Period} */
function extentOf({ events }) {
  const ends = events.flatMap((event) => (event.shape === "step" ? [secondsOf(event.end)] : []));
  return [ends.reduce((a, b) => Math.min(a, b)), ends.reduce((a, b) => Math.max(a, b))];
}

/** @param {number} left @param {number} right @returns {Attributes} */
function between(left, right) {
  return { "--left": `${left}%`, "--width": `${Math.max(0, right - left)}%` };
}

/** @param {Timeline} timeline @param {Row[]} listRows @param {Evidence} evidence */
export function lanesPicture(timeline, listRows, evidence) {
  const { lanes, skipped } = lanesOf(timeline, listRows);
  const tracks = lanes.flatMap((lane) => lane.tracks);
  const steps = tracks.flatMap((track) => track.steps);
  const deliveries = tracks.filter(({ delivery }) => delivery);
  // A receive spends most of its time long polling, so it counts as waiting and not as work.
  const work = [
    ...steps.filter(({ type }) => type !== "received").map(callOf),
    ...deliveries.map(({ from, to }) => /** @type {Period} */ ([from, to])),
  ];
  const moments = [
    ...steps.flatMap(callOf),
    ...tracks.flatMap(({ from, to, flightEnd }) => [from, to, flightEnd ?? to]),
  ];
  const open = deliveries.some(({ flightEnd }) => flightEnd === null);
  const room = steps.length === 1 && !open ? LABEL_WIDTH : open ? 100 - TAIL : 100;
  const pins = steps.map(({ end }) => secondsOf(end));
  const { at, times, waits } = scaleOf(pins, moments, work, room);
  const overlaps = overlapsOf(lanes);

  const bands = [
    waits.map(({ from, to, left, width }) =>
      h(
        "div.wait",
        between(left, left + width),
        h("span", duration(to - from, to - from >= 1 && to - from < 10 ? 1 : 0)),
      ),
    ),
    overlaps.map(({ from, to, twoProcesses }) =>
      h(
        `div.overlap.${at(from) + at(to) > 100 ? "late" : ""}`,
        between(at(from), at(to)),
        h(
          "span",
          icon("alert"),
          `${twoProcesses ? "Consumers" : "Deliveries"} overlap for ${twoProcesses ? "≈ " : ""}${duration(to - from)}`,
        ),
      ),
    ),
  ];
  const rows = lanes.map((lane) =>
    laneRow(
      lane,
      timeline,
      linesOf(lane.tracks).map((line) =>
        h(
          `div.line.${line.some(({ delivery }) => delivery) ? "" : "bare"}`,
          line.map((track) => drawTrack(track, at, evidence)),
        ),
      ),
    ),
  );
  const rest =
    skipped.length > 0 &&
    h(
      "div.lane",
      h("div.lane-name", h("strong", "Folded"), h("span", "Open them in the list")),
      h(
        "div.lines",
        h(
          "div.line.bare",
          skipped.map((row) => {
            const [from, to] = extentOf(row);
            const place = between(at(from), at(to));
            return evidence.watch(
              h(`div.skipped.${at(from) > 70 ? "late" : ""}`, place, h("span", row.folded?.[0])),
              row.events,
            );
          }),
        ),
      ),
    );

  const description = `${count(lanes.length, "lane")} for ${count(timeline.deliveries, "delivery", "deliveries")}${overlaps.length ? ", which overlap" : ""}. The list of steps says the same in words.`;
  const first = steps.find((step) => callOf(step)[0] === times[0]);
  return h(
    "figure.card.lanes",
    keepLabelsApart(
      h(
        "div.plot",
        { role: "img", "aria-label": description },
        h("div.bands", bands),
        rows,
        rest,
        h("div.axis", axisLabels([times[0], ...pins], times[0], at)),
      ),
    ),
    h(
      "figcaption",
      h(
        "ul.legend",
        steps.some(({ type }) => type !== "observed") && key("call", "Call to SQS"),
        steps.some(({ type }) => type === "observed") && key("observed", "Stock span"),
        deliveries.length > 0 && key("in-flight", "In flight"),
        deliveries.some(({ delivery }) => delivery?.handling_started) && key("handler", "Handler running"),
        deliveries.some(overran) && key("overrun", "Past its visibility timeout"),
        tracks.some(({ folded }) => folded.length) && key("folded-mark", "Folded step"),
        waits.length > 0 && key("wait", "Time shortened"),
      ),
      h(
        "p",
        first && [
          "0 is ",
          time(first.start ?? first.end, "clock", [timeline.first_seen, timeline.last_seen]),
          ". ",
        ],
        "Drawn by each host's clock, which may be wrong, with close steps spread apart. The list says what each order rests on.",
      ),
    ),
  );
}

/** @param {string} kind @param {string} meaning */
function key(kind, meaning) {
  return h("li", h(`span.key.key-${kind}`), meaning);
}

/** @param {Track} track */
function overran({ delivery, flightEnd, to }) {
  return delivery?.hold.ended_by === "visibility_timeout" && flightEnd !== null && to > flightEnd;
}

/** @param {Lane} lane @param {Timeline} timeline @param {Child} lines */
function laneRow({ role, service, client, queue }, timeline, lines) {
  const name = service ?? "unnamed";
  return h(
    "div.lane",
    h(
      "div.lane-name",
      h("strong", { title: name }, name),
      h("span.role", role),
      queue !== timeline.source_queue && h("span", { title: queue }, `on ${queue}`),
      client && h("span.client", { title: client }, client),
    ),
    h("div.lines", lines),
  );
}

/** @param {Track} track @param {At} at @param {Evidence} evidence */
function drawTrack(track, at, evidence) {
  const { delivery, steps, folded, from, to, flightEnd } = track;
  const began = delivery?.handling_started;
  const finished = steps.findLast(({ type }) => type === "outcome");
  const foldedMarks = folded.filter((_, index) => index % Math.ceil(folded.length / MAX_FOLDED_MARKS) === 0);
  return [
    drawInFlight(track, at),
    overran(track) &&
      h(
        "div.overrun",
        {
          ...between(at(flightEnd ?? from), at(to)),
          title: "Still working on the message after its visibility timeout had expired",
        },
        h("span", "Past its timeout"),
      ),
    began &&
      h(`div.handler.${finished ? "" : "unfinished"}`, {
        ...between(
          at(secondsOf(began)),
          finished
            ? at(secondsOf(finished.end))
            : Math.min(100, Math.max(at(to), at(secondsOf(began)) + TAIL / 2)),
        ),
        title: "Handler running",
      }),
    foldedMarks.map((step) =>
      h("div.folded-mark", { "--left": `${at(secondsOf(step.end))}%`, title: step.display.label }),
    ),
    steps.map((step) => {
      const [start, end] = callOf(step);
      const [tag, noun] = step.type === "observed" ? ["div.call.observed", "span"] : ["div.call", "call"];
      return (
        start < end &&
        h(tag, { ...between(at(start), at(end)), title: `This ${noun} took ${duration(end - start)}` })
      );
    }),
    steps.map((step) => evidence.watch(pin(step, at), [step])),
  ];
}

/** @param {Track} track @param {At} at */
function drawInFlight({ delivery, from, flightEnd }, at) {
  if (!delivery) return null;
  const { ended_by: ending, bound } = delivery.hold;
  const name = `Delivery ${number(delivery.number)}`;
  const prefix = { exact: "", at_latest: "≤ ", at_earliest: "≥ " }[bound ?? "exact"];
  const length = flightEnd === null ? "no end recorded" : bound && prefix + duration(flightEnd - from);
  const title = joined([name, length, ending && ENDINGS[ending]], ", ").join("");
  return h(
    `div.in-flight.${flightEnd === null ? "endless" : bound === "exact" ? "" : "inexact"}`,
    { ...between(at(from), flightEnd === null ? 100 : at(flightEnd)), title },
    h(
      "span",
      h(
        "strong",
        h(`span.word.${delivery.number > 9 ? "cramped" : ""}`, "Delivery "),
        number(delivery.number),
      ),
      length && h("span.length", ` · ${length}`),
    ),
  );
}

/** @param {StepEvent} step @param {At} at */
function pin(step, at) {
  const { label: title, tone } = step.display;
  /** @param {boolean} on */
  const point = (on) => () => document.getElementById(step.id)?.classList.toggle("pointed", on);
  const reveal = () => document.getElementById(step.id)?.querySelector("summary")?.focus();
  return h(
    `span.pin.${tone}`,
    {
      "--left": `${at(secondsOf(step.end))}%`,
      title: `${numberOf(step.id)}. ${title}`,
      onpointerenter: point(true),
      onpointerleave: point(false),
      onclick: reveal,
    },
    icon(iconOf(step)),
    h("span.pin-number", numberOf(step.id)),
  );
}

/**
 * Returns as many axis labels as fit without touching.
 * @param {number[]} moments @param {number} origin @param {At} at
 */
function axisLabels(moments, origin, at) {
  let [taken, last] = [-Infinity, ""];
  return moments
    .toSorted((a, b) => a - b)
    .map((moment) => {
      const text = moment === origin ? "0" : `+${duration(moment - origin, moment - origin < 1 ? 0 : 1)}`;
      if (at(moment) - taken < LABEL_WIDTH || text === last) return null;
      [taken, last] = [at(moment), text];
      return h("span", { "--share": taken / 100 }, text);
    });
}
