/** Sorts a timeline's steps into lanes and tracks. lanes.js then gives them positions and draws them. */

import { secondsOf } from "../parts/time.js";
import { processOf } from "./events.js";

/** @import {DeliveryDetail, StepEvent, Timeline} from "#api" */
/** @import {Row} from "./rows.js" */
/**
 * @typedef {object} Track one delivery, or a process's steps that belong to none
 * @property {DeliveryDetail | undefined} delivery
 * @property {StepEvent[]} steps
 * @property {StepEvent[]} folded steps that the list folds, such as heartbeats
 * @property {number} from when the process had the message
 * @property {number} to when it was last seen to act on it
 * @property {number | null} flightEnd null if no end is known
 * @typedef {{role: string, service: string | null, client: string | null, queue: string, tracks: Track[]}} Lane
 */

/** Shorter overlaps are ignored, because even synchronised clocks can differ by this much. */
const MIN_OVERLAP_S = 0.02;

/** @param {Timeline} timeline @param {Row[]} rows @returns {{lanes: Lane[], skipped: Row[]}} */
export function lanesOf(timeline, rows) {
  const shown = new Set(rows.flatMap(({ events, folded }) => (folded ? [] : events)));
  const steps = timeline.events.filter((event) => event.shape === "step");
  const drawn = new Set(steps.filter((step) => shown.has(step)).map(({ delivery }) => delivery));
  const details = new Map(timeline.delivery_details.map((detail) => [detail.number, detail]));
  const laneKey = (/** @type {StepEvent} */ step) =>
    JSON.stringify([Boolean(step.producer), processOf(step), step.queue]);

  const lanes = [
    ...Map.groupBy(
      steps.filter((step) => drawn.has(step.delivery)),
      laneKey,
    ).values(),
  ]
    .filter((own) => own.some((step) => shown.has(step)))
    .map((own) => ({
      role: own[0].producer ? "Producer" : own[0].via ? "Lambda" : "Consumer",
      service: processOf(own[0]).service_name,
      client: processOf(own[0]).client_id,
      queue: own[0].queue,
      tracks: [...Map.groupBy(own, ({ delivery }) => delivery)].map(([number, all]) => {
        const detail = number === undefined ? undefined : details.get(number);
        // A process that uses another's receipt handle acts on that delivery, but did not receive it.
        const delivery = all.some(({ id }) => id === detail?.event) ? detail : undefined;
        const ends = all.map(({ end }) => secondsOf(end));
        const from = delivery ? secondsOf(delivery.hold.from) : ends.reduce((a, b) => Math.min(a, b));
        const until = delivery?.hold.until;
        return {
          delivery,
          steps: all.filter((step) => shown.has(step)),
          folded: all.filter((step) => !shown.has(step)),
          from,
          to: ends.reduce((a, b) => Math.max(a, b), from),
          flightEnd: until ? secondsOf(until) : !delivery || delivery.hold.ended_by ? from : null,
        };
      }),
    }));
  lanes.sort((a, b) => Number(b.role === "Producer") - Number(a.role === "Producer"));
  const skipped = rows
    .map(({ events, folded }) => ({
      events: events.filter((event) => event.shape === "step" && !drawn.has(event.delivery)),
      folded,
    }))
    .filter(({ events }) => events.length);
  return { lanes, skipped };
}

/**
 * Returns the least that the first track's clock was measured to be ahead of the second's, in seconds.
 * That much of an overlap between them comes from the clocks alone.
 * @param {Track} first @param {Track} second
 */
function measuredSkew(first, second) {
  const [one, other] = [first, second].map(({ steps }) => steps[0]?.clock_offset);
  return one && other ? Math.max(0, one.min_ms - other.max_ms) / 1000 : 0;
}

/**
 * Whether the delivery that SQS made first was still acted on after the other began.
 * @param {Track} earlier @param {Track} later by their hosts' clocks
 */
function overlap(earlier, later) {
  // If the clocks put the deliveries in the wrong order, they are too far off to show an overlap.
  const inOrder = (earlier.delivery?.number ?? 0) < (later.delivery?.number ?? 0);
  return inOrder && actsAfter(earlier, later.from + measuredSkew(earlier, later));
}

/**
 * Whether the track has a step that began after the moment. A release does not count, because the next
 * receive can return before the release's own call does.
 * @param {Track} track @param {number} moment
 */
function actsAfter({ steps }, moment) {
  return steps.some(
    ({ type, visibility_timeout_s: timeout, start, end }) =>
      !(type === "visibility_changed" && timeout === 0) && secondsOf(start ?? end) - moment >= MIN_OVERLAP_S,
  );
}

/**
 * Returns the periods in which one delivery was still being worked on while a later one was in flight.
 * @param {Lane[]} lanes
 */
export function overlapsOf(lanes) {
  const inFlight = lanes
    .flatMap((lane) => lane.tracks.filter(({ delivery }) => delivery).map((track) => ({ ...track, lane })))
    .sort((a, b) => a.from - b.from);
  const periods = inFlight
    .flatMap((later, index) =>
      inFlight
        .slice(0, index)
        .filter((earlier) => overlap(earlier, later))
        .map((earlier) => ({
          from: later.from,
          to: Math.min(earlier.to, Math.max(later.to, later.flightEnd ?? Infinity)),
          twoProcesses:
            earlier.lane.client !== later.lane.client || earlier.lane.service !== later.lane.service,
        })),
    )
    .filter(({ from, to }) => to > from);
  /** @type {typeof periods} */
  const merged = [];
  for (const period of periods) {
    const last = merged.at(-1);
    if (last && period.from <= last.to) {
      last.to = Math.max(last.to, period.to);
      last.twoProcesses ||= period.twoProcesses;
    } else merged.push(period);
  }
  return merged;
}

/** Packs tracks into as few lines as possible without overlapping. @param {Track[]} tracks */
export function linesOf(tracks) {
  /** @type {Track[][]} */
  const lines = [];
  for (const track of tracks.toSorted((a, b) => a.from - b.from)) {
    const free = lines.find((line) =>
      line.every(({ to, flightEnd }) => Math.max(to, flightEnd ?? Infinity) <= track.from),
    );
    if (free) free.push(track);
    else lines.push([track]);
  }
  return lines;
}
