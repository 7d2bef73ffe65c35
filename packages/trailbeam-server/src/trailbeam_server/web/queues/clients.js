/** The services that use a queue: its consumers and its producers. */

import { h, link } from "../parts/dom.js";
import { number } from "../parts/format.js";
import { badge, section } from "../parts/layout.js";
import { rate, releaseName } from "../parts/rates.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { href } from "../router.js";
import { placeOf } from "./links.js";

/** @import {Column} from "../parts/table.js" */
/** @import {ClientReport, ConsumerReport, QueueReport} from "#api" */

/** @param {QueueReport} queue @returns {Column<ClientReport>[]} */
function serviceColumns(queue) {
  /** @param {string} name */
  const url = (name) => href("/messages", { queue: queue.name, ...placeOf(queue), service_name: name });
  return [
    {
      title: "Service",
      kind: "wide",
      cell: ({ service_name: name, observed }) => [
        name ? link(url(name), name) : "unnamed",
        observed && h("div.under", "From stock spans"),
      ],
    },
    { title: "Version", cell: (client) => client.service_version },
  ];
}

/** @param {QueueReport} queue */
export function failingPolls({ failing_consumers: failing }) {
  return (
    failing.length > 0 &&
    section(
      "Failing polls",
      "The latest recorded polls of these consumers failed",
      table(
        "Failing polls",
        [
          { title: "Service", kind: "wide", cell: releaseName },
          { title: "Error", cell: (each) => badge("bad", "cross", each.error_type ?? "Unknown") },
          { title: "Last failed", kind: "number", cell: (each) => time(each.last_failed, "ago") },
        ],
        failing,
      ),
    )
  );
}

/** @param {ConsumerReport} consumer */
const attempts = (consumer) => (consumer.observed ? consumer.process_spans : consumer.deliveries);
/** @param {ConsumerReport} consumer */
const failures = (consumer) => (consumer.observed ? consumer.failed_process_spans : consumer.failed);

/** @param {QueueReport} queue */
export function consumers(queue) {
  if (!queue.consumers.length) {
    const none = queue.failing_consumers.length
      ? "No recorded consumer has polled this queue successfully."
      : "No consumer of this queue is recorded. If one exists, add the SDK to it.";
    return section("Consumers", null, h("p.card.note", none));
  }
  return section(
    "Consumers",
    "Deliveries and failures are within the chosen range",
    table(
      "Consumers",
      [
        ...serviceColumns(queue),
        {
          title: "Deliveries",
          width: "6rem",
          kind: "number",
          cell: (each) => [number(attempts(each)), each.observed && h("div.under", "spans")],
        },
        { title: "Failed", width: "5rem", kind: "number", cell: (each) => number(failures(each)) },
        { title: "Failure rate", width: "15%", cell: (each) => rate(failures(each), attempts(each)) },
        {
          title: "Last polling error",
          cell: ({ last_error: error, last_error_at: at }) =>
            at && [error ?? "Unknown", h("div.under", time(at, "ago"))],
        },
        { title: "First seen", width: "7rem", kind: "number", cell: (each) => time(each.first_seen, "ago") },
        {
          title: "Last poll",
          width: "7rem",
          kind: "number",
          cell: (each) => [time(each.last_seen, "ago"), each.observed && h("div.under", "last span")],
        },
      ],
      queue.consumers,
    ),
  );
}

/** @param {QueueReport} queue */
export function producers(queue) {
  return section(
    "Producers",
    null,
    queue.producers.length
      ? table(
          "Producers",
          [
            ...serviceColumns(queue),
            { title: "Last send", kind: "number", cell: (each) => time(each.last_seen, "ago") },
          ],
          queue.producers,
        )
      : h("p.card.note", "No recorded program has sent to this queue."),
  );
}
