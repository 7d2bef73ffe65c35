/** The parts of a queue's page that cover its time range: the charts, the polls and the timings. */

import { timeAxis } from "../parts/chart.js";
import { h, link } from "../parts/dom.js";
import { facts, section } from "../parts/layout.js";
import { table } from "../parts/table.js";
import { count, duration, number } from "../parts/format.js";
import { href } from "../router.js";
import { countedUrl, figure, figureChart, figureTerm, placeOf } from "./links.js";

/** @import {Counted} from "./links.js" */
/** @import {Percentiles, QueueReport, QueuesReport} from "#api" */

/** @param {QueueReport} queue @param {Counted} counted @param {QueuesReport} report */
export function panel(queue, counted, report) {
  const { label: title, meaning } = figureTerm(counted);
  const peak = Math.max(0, ...queue.series.map((point) => point[counted]));
  return h(
    "div.card.panel",
    h("h3", { title: meaning }, title),
    h(
      "div.panel-figures",
      h("span.big", figure(queue, counted, report)),
      peak > 0 && h("span.quiet", `tallest bar ${number(peak)}`),
    ),
    figureChart(queue, counted, report),
    timeAxis(report.from, report.to),
  );
}

/** Draws the counts of polls and lost records. @param {QueueReport} queue @param {QueuesReport} report */
export function polls(queue, { from, to }) {
  const records = href("/records", { queue: queue.name, ...placeOf(queue), from, to });
  return section(
    "Polls",
    null,
    h(
      "div.card.padded",
      facts([
        ["Polls", number(queue.polls)],
        ["Empty polls", number(queue.empty_polls)],
        ["Failed polls", number(queue.failed_polls)],
        ["Lost records", queue.lost_spans ? link(records, number(queue.lost_spans)) : "None reported"],
      ]),
    ),
  );
}

/** @param {QueueReport} queue @param {QueuesReport} report */
export function timing(queue, report) {
  /** @type {(Percentiles & {title: string, counted: Counted})[]} */
  const rows = [
    { ...queue.wait, title: "Wait for the first receive", counted: "received" },
    { ...queue.handling, title: "Handling", counted: "deleted" },
  ];
  const shares = /** @type {const} */ (["p50_ms", "p95_ms", "p99_ms"]).map((share) => ({
    title: share.slice(0, 3),
    kind: /** @type {const} */ ("number"),
    /** @param {(typeof rows)[number]} row */
    cell: (row) =>
      row[share] === null
        ? h("span.zero", "–")
        : h(
            "a.figure.info",
            {
              href: countedUrl(queue, row.counted, report),
              title: `Open the messages ${row.counted} in this range`,
            },
            duration(row[share] / 1000, row[share] >= 10 && row[share] < 1000 ? 0 : 1),
          ),
  }));
  return section(
    "Timing",
    null,
    table(
      "Timing",
      [
        {
          title: "Measure",
          width: "45%",
          kind: "wide",
          cell: (row) => [row.title, h("div.under", count(row.count, "message"))],
        },
        ...shares,
      ],
      rows,
    ),
  );
}
