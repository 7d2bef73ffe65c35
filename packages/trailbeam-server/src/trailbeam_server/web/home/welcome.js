/** What an empty store shows: how to read the queues from AWS, and record a first message. */

import { server } from "../api.js";
import { h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { iconButton } from "../parts/layout.js";
import { copy } from "../parts/share.js";
import { count } from "../parts/format.js";
import { href } from "../router.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {FullHealth} from "../api.js" */
/** @import {QueueTotals} from "#api" */

/** @param {string} title @param {Child} note @param {string[]} lines */
function step(title, note, lines) {
  const code = lines.join("\n");
  const copying = iconButton("twice", `Copy the code: ${title}`, () => copy("code", code));
  return h("li", h("h3", title), h("p.quiet", note), h("div.snippet", h("pre", code), copying));
}

/** Returns the commands that point a program at this server. */
function exports() {
  const token = server.signedIn ? ["export TRAILBEAM_TOKEN=an-ingest-token"] : [];
  return [`export TRAILBEAM_ENDPOINT=${location.origin}`, ...token];
}

function syncStep() {
  return step(
    "Read your queues from AWS",
    [
      "This shows every queue, its dead letters and its risks, with no change to your programs. ",
      "It uses your usual AWS credentials, and makes only the read-only calls that ",
      h("code", "trailbeam sync --print-policy"),
      " lists.",
    ],
    [...exports(), "trailbeam sync --every 60s"],
  );
}

export function sdkSteps() {
  const settings = [...exports(), "export OTEL_SERVICE_NAME=my-service"];
  return [
    step(
      "Install the SDK",
      "In each program that sends or receives, from a copy of Trailbeam's repository.",
      ["pip install ./packages/trailbeam-instrument"],
    ),
    step(
      "Turn it on",
      [
        "It records every boto3 SQS call. A tag lets you search by a field of the body, so name your own. ",
        "On Lambda, install ",
        h("code", "trailbeam-lambda"),
        " too and use ",
        h("code", "trailbeam.aws_lambda.wrap(handler)"),
        ".",
      ],
      ["import trailbeam", 'trailbeam.instrument(tags={"order_id": "body.order_id"})'],
    ),
    step(
      "Point it here, and run your program",
      ["If nothing arrives, ", h("code", "python -m trailbeam doctor"), " says why."],
      settings,
    ),
  ];
}

/** @param {FullHealth} health @param {QueueTotals} totals */
export function welcome(health, { queues, synced, needs_sdk: needing }) {
  const rejected = health.ingest.rejected + health.ingest.refused > 0;
  return h(
    "section.card.welcome",
    h("h2", synced ? "Record your first message" : "Get started"),
    h(
      "p.listening",
      { role: "status" },
      h("span.pulse"),
      h(
        "span",
        queues
          ? [
              "Trailbeam knows of ",
              link(href("/queues"), count(queues, "queue")),
              ", but of no message yet. ",
            ]
          : "Waiting for the first queue or span. ",
        needing > 0 && [
          link(
            href("/queues", { show: "needs_sdk" }),
            count(needing, "still needs", "still need"),
            " the SDK",
          ),
          ". ",
        ],
        `This page changes as soon as ${queues ? "a message" : "one"} arrives.`,
      ),
    ),
    rejected &&
      h(
        "p.callout.warn",
        icon("alert"),
        h("span", "Spans have arrived, but were not accepted. ", link(href("/records"), "See why"), "."),
      ),
    h("ol", !synced && syncStep(), sdkSteps()),
  );
}
