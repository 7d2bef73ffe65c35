/** A timeline as plain text, to paste into a ticket. Times are in UTC, since readers may be anywhere. */

import { server } from "../api.js";
import { printable } from "../parts/share.js";
import { detailLine, numberOf } from "./events.js";
import { boxes, groupNeighbours } from "./rows.js";
import { MAX_EARLIER_STEPS, windowOf } from "./steps.js";

/** @import {Timeline} from "#api" */
/** @import {Row} from "./rows.js" */

/** @param {Row} row */
function linesFor({ events, folded }) {
  const [event] = events;
  const name = numberOf(event.id);
  if (folded) return [`${name}-${numberOf(events[events.length - 1].id)}. Folded: ${folded.join(", ")}`];
  if (event.shape === "inference") {
    return [
      `${name}. ${event.display.basis}: ${event.display.label}`,
      `   ${windowOf(event, String).join("")}. ${event.reason}`,
    ];
  }
  const earlier = event.after
    .slice(0, MAX_EARLIER_STEPS)
    .map(({ event, display }) => `after ${numberOf(event)}: ${display.label}`);
  return [
    `${name}. ${event.end} ${event.display.label}`,
    `   ${[detailLine(event), ...earlier].filter(Boolean).join("; ")}`,
  ];
}

/** @param {string} title @param {string[]} lines */
function block(title, lines) {
  return lines.length ? ["", title, ...lines] : [];
}

/** @param {Timeline} timeline @param {Row[]} rows @param {string} url */
export function timelineText(timeline, rows, url) {
  const { label, meaning } = server.labels.unknown_order;
  const steps = groupNeighbours(rows, boxes(timeline)).flatMap(({ key: box, items }) => {
    const lines = items.flatMap((row) => {
      const run = row.omittedBefore;
      const omitted = run
        ? [`${numberOf(run.from)}-${numberOf(run.to)}. Left out: ${run.contents.join(", ")}`]
        : [];
      return [...omitted, ...linesFor(row)];
    });
    return box === undefined ? lines : [`${label}. ${meaning}`, ...lines.map((line) => `| ${line}`)];
  });
  const lines = [
    `Message ${timeline.message_id} on ${timeline.source_queue}: ${timeline.display.label}`,
    ...(timeline.continued_as ? [`Continued as ${timeline.continued_as}`] : []),
    ...(timeline.origin ? [timeline.origin.text] : []),
    ...timeline.tags.map(({ key, value }) => `${key}=${value}`),
    url,
    "",
    timeline.answer,
    ...block(
      "Findings",
      timeline.findings.flatMap(({ title, certainty, message, next_step }) => [
        `- ${title} (${certainty}): ${message}`,
        `  Next: ${next_step}`,
      ]),
    ),
    ...block(
      "Notices",
      timeline.notices.map(({ message }) => `- ${message}`),
    ),
    ...block("Steps", steps),
    ...block(
      "Related messages",
      timeline.related.map(
        ({ message_id, certainty, detail }) => `- ${message_id} (${certainty}): ${detail}`,
      ),
    ),
  ];
  return `${lines.map(printable).join("\n").replaceAll("\u00a0", " ")}\n`;
}
