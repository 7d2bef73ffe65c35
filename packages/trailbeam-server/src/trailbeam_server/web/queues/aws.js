/** What `trailbeam sync` has read about a queue: SQS's own counts, and reasons to doubt them. */

import { sdkSteps } from "../home/welcome.js";
import { h } from "../parts/dom.js";
import { number } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { section } from "../parts/layout.js";
import { sentence } from "../parts/sentences.js";
import { time } from "../parts/time.js";

/** @import {Column} from "../parts/table.js" */
/** @import {QueueReport} from "#api" */

const COUNTS = /** @type {const} */ ([
  ["visible", "Visible"],
  ["in_flight", "In flight"],
  ["delayed", "Delayed"],
]);

/** Returns the number of messages that SQS last counted. @param {QueueReport} queue */
function awsTotal({ aws }) {
  return (aws?.visible ?? 0) + (aws?.in_flight ?? 0) + (aws?.delayed ?? 0);
}

/** @param {QueueReport} queue @param {number} value */
function awsFigure({ aws, display }, value) {
  const title = display.aws_notes.join(" ");
  if (!aws?.as_of) return h("span.zero", { title: title || "trailbeam sync has not read this queue" }, "–");
  return [
    h(aws.stale || !value ? "span.zero" : "span", { title }, number(value)),
    aws.stale && h("div.under.warn", { title }, "old"),
  ];
}

/** @type {Column<QueueReport>} */
export const AWS_TOTAL_COLUMN = {
  title: "In SQS",
  hint: "AWS's approximate count of visible, in-flight and delayed messages",
  width: "5.25rem",
  kind: "number",
  cell: (queue) => awsFigure(queue, awsTotal(queue)),
};

/** The columns of a list in which no queue has records. @type {Column<QueueReport>[]} */
export const AWS_COLUMNS = [
  ...COUNTS.map(([field, title]) => ({
    title,
    width: "6.5rem",
    kind: /** @type {const} */ ("number"),
    /** @param {QueueReport} queue */
    cell: (queue) => awsFigure(queue, queue.aws?.[field] ?? 0),
  })),
  { title: "Read", width: "7rem", kind: "number", cell: ({ aws }) => aws?.as_of && time(aws.as_of, "ago") },
];

/** @param {QueueReport} queue */
export function awsSection({ aws, display }) {
  if (!aws) return null;
  const tone = aws.stale ? "plain" : "info";
  return section(
    "In SQS",
    aws.as_of && [
      aws.stale ? "Old figures, read " : "AWS's approximate counts, read ",
      time(aws.as_of, "ago"),
    ],
    h(
      "div.notes",
      aws.as_of &&
        h(
          "div.status-counts",
          COUNTS.map(([field, title]) =>
            h(
              `p.status-count.${aws[field] ? tone : "plain"}`,
              h("strong", number(aws[field] ?? 0)),
              title.toLowerCase(),
            ),
          ),
        ),
      display.aws_notes.map((note) => h("p.callout.warn", icon("alert"), h("span", sentence(note)))),
    ),
  );
}

/** Says what a queue's page lacks while nothing is recorded on it. @param {QueueReport} queue */
export function sdkAdvice(queue) {
  const programs = queue.is_dead_letter_queue
    ? "To see which messages are here and why, add the SDK to the consumers of its source queues."
    : "To see its traffic, its failures and each message's timeline, add the SDK to its producers and consumers.";
  return h(
    "section.card.welcome",
    h("h2", "Record its messages"),
    h("p.quiet", programs),
    h("ol", sdkSteps()),
  );
}
