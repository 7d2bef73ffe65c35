/** The page of all queues, with those in trouble first. */

import { get } from "../api.js";
import { messageUrl } from "../lists/summary.js";
import { caveatNotes } from "../parts/caveats.js";
import { h, link } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { pageHead } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { state } from "../parts/placeholders.js";
import { table } from "../parts/table.js";
import { age, time } from "../parts/time.js";
import { count, duration, number, sum } from "../parts/format.js";
import { sentence } from "../parts/sentences.js";
import { inexactNote } from "../problems/table.js";
import { href } from "../router.js";
import { AWS_COLUMNS, AWS_TOTAL_COLUMN } from "./aws.js";
import { hasFailures, healthBadge } from "./health.js";
import {
  figure,
  figureChart,
  figureTerm,
  probableCount,
  queueName,
  stuckNumber,
  stuckUrl,
  attentionCount,
} from "./links.js";

/** @import {Column} from "../parts/table.js" */
/** @import {Params, PageRequest} from "../router.js" */
/** @import {Counted} from "./links.js" */
/** @import {ProblemList, QueueReport, QueuesReport} from "#api" */

// An account can have thousands of queues, which would take seconds to draw at each refresh.
const MAX_ROWS = 200;
const SORTS = ["trouble", "traffic", "name"];

/** @param {PageRequest} visit */
export function queuesPage({ params, signal }) {
  const { from, to, region, account, name: wanted } = params;
  const sort = SORTS.includes(params.sort) ? params.sort : SORTS[0];
  const show = params.show === "needs_sdk" ? params.show : null;
  const asked = { from, to, region, account, name_contains: wanted, sort, show, limit: MAX_ROWS };

  // Health rests on the problems, and only their list says whether every message was examined.
  /** @returns {Promise<[QueuesReport, ProblemList]>} */
  const load = () =>
    Promise.all([get("/api/queues", asked, signal), get("/api/problems", { from: "now", limit: 1 }, signal)]);

  /** @param {[QueuesReport, ProblemList]} loaded */
  function draw([report, problems]) {
    const { queues, total, next_cursor: more } = report;
    if (!queues.length) {
      return wanted || region || account || show
        ? state("search", "No queue matches", "Check the spelling, or clear the filters.")
        : state("info", "No queues yet", [
            "A queue appears once you run ",
            h("code", "trailbeam sync"),
            ", or a recorded program uses it. ",
            link(href("/"), "See how"),
            ".",
          ]);
    }
    return [
      caveatNotes(report.caveats, { region, account }),
      inexactNote(problems),
      queueTable(queues, report, { from, to }, problems.exact),
      h(
        "p.footnote",
        more && (total ? `The first ${queues.length} of ` : "The first "),
        count(total ?? queues.length, "queue"),
        queues.every((queue) => queue.aws_only)
          ? ". No SDK records them, so these are AWS's approximate counts."
          : [
              [", from ", time(report.from), " to ", time(report.to)],
              `. A bar is ${duration(report.bucket_s)}, and each chart has its own scale. Stuck and oldest are as of now.`,
            ],
        more && " Type part of a name to find the others.",
        queues.some(({ aws }) => aws?.as_of && aws.stale) && " Nothing is concluded from a count marked old.",
        queues.some((queue) => !queue.lost_exact || !queue.stuck_counts.exact) &&
          " + marks a count that stopped at its limit.",
        queues.some((queue) => queue.dead_letters.some(({ probable }) => probable)) &&
          " A probable dead letter is stuck on both its queue and its dead-letter queue.",
        queues.some(({ oldest }) => oldest?.age_across_clocks) &&
          " ≈ marks an age measured across two clocks.",
      ),
    ];
  }

  return [
    pageHead(
      "Queues",
      "Each recorded number and bar opens its messages. Failed deliveries open their problems.",
    ),
    filters(
      [
        { name: "name", title: "Queue", example: "Part of a name" },
        rangeField("1h"),
        {
          name: "show",
          title: "Show",
          options: [
            ["", "All queues"],
            ["needs_sdk", "Need the SDK"],
          ],
        },
        {
          name: "sort",
          title: "Order",
          options: [
            ["", "Trouble first"],
            ["traffic", "Busiest first"],
            ["name", "By name"],
          ],
        },
      ],
      { region: "Region", account: "Account" },
    ),
    live(signal, load, draw),
  ];
}

/**
 * @param {QueueReport[]} queues @param {QueuesReport} report @param {Params} range
 * @param {boolean} exact whether every message was examined for problems
 */
export function queueTable(queues, report, range, exact) {
  /** @param {Counted} counted @param {string} width @returns {Column<QueueReport>} */
  const plain = (counted, width) => ({
    title: figureTerm(counted).label,
    hint: figureTerm(counted).meaning,
    width,
    kind: "number",
    cell: (queue) => figure(queue, counted, report),
  });
  /** @param {Counted} counted @returns {Column<QueueReport>} */
  const charted = (counted) => ({
    ...plain(counted, "var(--chart-width)"),
    kind: undefined,
    cell: (queue) => h("div.charted", figureChart(queue, counted, report), figure(queue, counted, report)),
  });
  /** @param {QueueReport} queue */
  const nameAndHealth = (queue) => [
    queueName(queue, report.queues, range, healthBadge(queue, report.caveats.length > 0 || !exact)),
    (queue.aws_only ? queue.health === "trouble" : queue.health !== "ok" || hasFailures(queue)) &&
      h("div.under", { title: queue.health_reason, "data-ages": true }, sentence(queue.health_reason)),
  ];
  /** @type {Column<QueueReport>[]} */
  const recorded = [
    charted("sent"),
    charted("deleted"),
    charted("failed"),
    plain("redelivered", "5.75rem"),
    plain("succeeded_twice", "5.5rem"),
    plain("dead_lettered", "4.5rem"),
    plain("lost", "4.25rem"),
    { title: "Stuck", width: "5.5rem", kind: "number", cell: stuckCell },
    {
      title: "Oldest",
      hint: "The oldest message with no recorded delete",
      width: "5.5rem",
      kind: "number",
      cell: oldestLink,
    },
  ];
  const synced = queues.some((queue) => queue.aws);
  const columns = queues.every((queue) => queue.aws_only)
    ? AWS_COLUMNS
    : [...recorded.map(unlessAwsOnly), ...(synced ? [AWS_TOTAL_COLUMN] : [])];
  return h(
    `div.queue-table.${synced ? "synced" : ""}`,
    table("Queues", [{ title: "Queue and health", kind: "wide", cell: nameAndHealth }, ...columns], queues),
  );
}

/**
 * Returns the column with a blank for each queue that no SDK records, where a zero would be false.
 * @param {Column<QueueReport>} column @returns {Column<QueueReport>}
 */
function unlessAwsOnly(column) {
  return {
    ...column,
    cell: (queue) => !queue.aws_only && column.cell(queue),
  };
}

/** @param {QueueReport} queue */
function stuckCell(queue) {
  const [urgent, all] = [attentionCount(queue), sum(queue.display.stuck, (group) => group.messages)];
  if (!all) return h("span.zero", "0");
  const probable = probableCount(queue.dead_letters);
  const reasons = new Set(queue.display.stuck.map(({ filters }) => filters.stuck_reason));
  const everything = stuckUrl(queue, { stuck_reason: [...reasons].join(",") });
  if (!urgent) return h("a.figure.info", { href: everything }, stuckNumber(all, [queue]));
  return [
    h(
      "a.figure.bad",
      { href: stuckUrl(queue), title: "Failing, dead-lettered or overdue" },
      icon("alert"),
      stuckNumber(urgent, [queue]),
    ),
    probable > 0 &&
      h(
        "div.under",
        { title: "Probable dead letters" },
        probable < all && `${number(probable)} `,
        "probable",
      ),
    all > urgent && h("div.under.subdued", link(everything, `${stuckNumber(all, [queue])} in all`)),
  ];
}

/** @param {QueueReport} queue */
export function oldestLink({ oldest, team }) {
  return (
    oldest &&
    h(
      "a.figure.info",
      { href: messageUrl(oldest.message_id, team) },
      age(oldest.age_s, oldest.age_across_clocks),
    )
  );
}
