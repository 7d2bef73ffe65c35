/** One queue: its health and problems, what is stuck on it now, then its traffic, then who uses it. */

import { anyStatus, get, server } from "../api.js";
import { reasonIcon } from "../lists/status.js";
import { messageLink } from "../lists/summary.js";
import { unknownQueue, warning } from "../parts/caveats.js";
import { timeAxis } from "../parts/chart.js";
import { h, joined, link } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { badge, facts, pageHead, section, TONE_ICONS } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { capitalized, count, duration, number } from "../parts/format.js";
import { href } from "../router.js";
import { awsSection, sdkAdvice } from "./aws.js";
import { consumers, failingPolls, producers } from "./clients.js";
import { healthAndProblems } from "./health.js";
import {
  countedUrl,
  figure,
  figureChart,
  figureTerm,
  placeOf,
  probableCount,
  queueUrl,
  stuckGroups,
  stuckNumber,
  stuckUrl,
} from "./links.js";
import { oldestLink, queueTable } from "./list.js";
import { placeText } from "./namesakes.js";

/** @import {Params, PageRequest} from "../router.js" */
/** @import {Child} from "../parts/dom.js" */
/** @import {Counted} from "./links.js" */
/** @import {DeadLetters, Percentiles, ProblemList, QueueReport, QueuesReport} from "#api" */

const DEFAULT_FROM = "1h";
const MAX_PROBLEMS = 10;
const MAY_BE_MISSING = "None found, but some may be missing from the records";

/** @param {PageRequest} visit */
export function queuePage({ name, params, signal }) {
  const { from, to, region, account } = params;
  // The causes of this queue's dead letters are in the report of whichever queue took them.
  /** @returns {Promise<[QueuesReport, QueuesReport, ProblemList]>} */
  const load = () =>
    Promise.all([
      get("/api/queues", { queue: name, from, to, region, account }, signal),
      get("/api/queues", { dead_letters_from: name, from: "now", series: false, region, account }, signal),
      // Without `to`, since health is as of now, and so must be the problems that explain it.
      get(
        "/api/problems",
        {
          queue: name,
          region,
          account,
          status: anyStatus(),
          from: from ?? DEFAULT_FROM,
          limit: MAX_PROBLEMS,
        },
        signal,
      ),
    ]);

  /** @param {[QueuesReport, QueuesReport, ProblemList]} reports */
  function draw([report, holders, problems]) {
    const isExact = params.exact_queue || (region && account);
    const meant = report.queues.filter(
      (each) => isExact && (each.region ?? "") === (region ?? "") && (each.account ?? "") === (account ?? ""),
    );
    const [queue, another] = meant.length ? meant : report.queues;
    if (!queue) return unknownQueue(report.caveats);
    if (another)
      return section(
        "Several queues have this name",
        null,
        queueTable(report.queues, report, { from, to }, problems.exact),
      );
    const others = report.queues.filter((each) => each !== queue && each.team === queue.team);
    const head = [
      namesakes(others, { from, to }),
      healthAndProblems(queue, report.caveats, problems),
      awsSection(queue),
    ];
    if (queue.aws_only) return [head, settings(queue), sdkAdvice(queue)];
    const doubted = report.caveats.length > 0 || queue.health === "unknown";
    const dead = deadLettersOf(queue, [queue, ...holders.queues.filter((each) => each.name !== queue.name)]);
    const figures = /** @type {Counted[]} */ ([...Object.keys(server.labels.figures), "failed"]);
    return [
      head,
      failingPolls(queue),
      stuckNow(queue, probableCount(dead), doubted),
      blockedGroups(queue, doubted),
      deadLetters(queue, dead, doubted),
      consumers(queue),
      section(
        "Traffic",
        [
          time(report.from),
          " to ",
          time(report.to),
          `; a bar is ${duration(report.bucket_s)}`,
          [...queue.consumers, ...queue.producers].some(({ observed }) => observed) &&
            "; stock spans are not counted",
        ],
        h(
          "div.panels",
          figures.map((counted) => panel(queue, counted, report)),
        ),
      ),
      h("div.pair", producers(queue), timing(queue, report), polls(queue, report), settings(queue)),
    ];
  }

  return [
    pageHead(
      name,
      joined([region, account, link(href("/queues", { from, to }), "All queues")]),
      filters([rangeField(DEFAULT_FROM)]),
    ),
    live(signal, load, draw),
  ];
}

/** Links to the queues that may be this one under another name. @param {QueueReport[]} others @param {Params} range */
function namesakes(others, range) {
  return (
    others.length > 0 &&
    warning([
      "Some programs give only a queue's name, and others its URL. More of this queue's messages may be under ",
      joined(
        others.map((each) => link(queueUrl(each, range), `${each.name} (${placeText(each)})`)),
        " or ",
      ),
      ".",
    ])
  );
}

/** @param {QueueReport} queue @param {number} probable dead letters @param {boolean} doubted */
function stuckNow(queue, probable, doubted) {
  const counts = stuckGroups(queue).map(({ label, tone, meaning, amount, url, filters }) =>
    h(
      `a.status-count.${tone}`,
      { href: url, title: meaning },
      icon(reasonIcon(filters.stuck_reason) ?? TONE_ICONS[tone]),
      h("strong", amount),
      label.toLowerCase(),
      filters.stuck_reason === "dead_lettered" && probable > 0 && ` (${number(probable)} probable)`,
    ),
  );
  return section(
    "Stuck now",
    queue.oldest && ["Oldest undeleted message: ", oldestLink(queue)],
    h(
      "div.status-counts",
      counts,
      queue.display.waiting_publishes?.map((text) =>
        h("p.status-count.info", icon("info"), capitalized(text)),
      ),
      !counts.length &&
        !queue.waiting_publishes &&
        h(
          "p.status-count.plain",
          icon("info"),
          doubted ? MAY_BE_MISSING : "No recorded message is stuck on this queue",
        ),
    ),
  );
}

/** @param {QueueReport} queue @param {boolean} doubted */
function blockedGroups(queue, doubted) {
  if (!queue.fifo) return null;
  const { blocked_groups: groups, blocked_groups_exact: exact } = queue;
  if (!exact && !groups.length)
    return section(
      "Blocked FIFO groups",
      null,
      warning("None found, but there were too many groups to examine."),
    );
  return section(
    "Blocked FIFO groups",
    [
      groups.length > 0 && `${exact ? "" : "At least "}${count(groups.length, "group")}. `,
      "SQS delivers nothing more from a group while one of its messages is in flight",
    ],
    groups.length
      ? table(
          "Blocked FIFO groups",
          [
            {
              title: "Blocking message",
              width: "30%",
              kind: "wide",
              cell: (group) => messageLink(group.blocker, queue.team),
            },
            {
              title: "Group (hashed)",
              cell: (group) => h("span.id", { title: group.group_id }, group.group_id),
            },
            { title: "Held by", cell: (group) => group.held_by ?? "unknown" },
            { title: "Since", width: "8rem", kind: "number", cell: (group) => time(group.since, "ago") },
            {
              title: "Waiting",
              width: "7rem",
              kind: "number",
              cell: (group) =>
                h(
                  "a.figure.warn",
                  {
                    href: stuckUrl(queue, {
                      group_id: group.group_id,
                      stuck_reason: "waiting,delayed,unobserved",
                      older_than_s: 0,
                    }),
                  },
                  number(group.waiting) + (group.waiting_exact ? "" : "+"),
                ),
            },
          ],
          groups,
        )
      : h("p.card.note", doubted ? `${MAY_BE_MISSING}.` : "No recorded message is waiting behind another."),
  );
}

/**
 * Returns the dead letters that are in this queue or came from it, each with the queue that has them.
 * @param {QueueReport} queue @param {QueueReport[]} queues
 */
function deadLettersOf(queue, queues) {
  return queues
    .filter(
      ({ team, region, account }) =>
        team === queue.team && region === queue.region && account === queue.account,
    )
    .flatMap((home) => home.dead_letters.map((letters) => ({ ...letters, home })))
    .filter(({ home, source_queue: source }) => home.name === queue.name || source === queue.name);
}

/** @param {QueueReport} queue @param {ReturnType<typeof deadLettersOf>} rows @param {boolean} doubted */
function deadLetters(queue, rows, doubted) {
  if (!rows.length)
    return (
      queue.is_dead_letter_queue &&
      section(
        "Dead letters by cause",
        null,
        h(
          "p.card.note",
          doubted
            ? `${MAY_BE_MISSING}.`
            : "No recorded message is in this queue. One that no SDK saw may be.",
        ),
      )
    );
  /** @param {DeadLetters & {home: QueueReport}} row */
  const url = ({ source_queue, cause, probable, home }) =>
    href("/stuck", {
      stuck_reason: "dead_lettered",
      source_queue,
      cause,
      ...placeOf(queue),
      older_than_s: 0,
      in_dead_letter_queue: !probable,
      current_queue: home.name,
    });
  /** @param {string} name */
  const named = (name) => h("div.subdued.whole", link(queueUrl({ ...queue, name }), name));
  return section(
    "Dead letters by cause",
    "What went wrong on the source queue",
    table(
      "Dead letters by cause",
      [
        {
          title: "Cause",
          width: "30%",
          kind: "wide",
          cell: ({ cause, home }) => home.display.causes[cause],
        },
        { title: "From", cell: (row) => named(row.source_queue) },
        {
          title: "Now in",
          cell: ({ probable, home, source_queue: source }) => [
            home.name !== source && named(home.name),
            probable && [badge("plain", "question", "Probable"), h("div.under", "Used up its receives")],
          ],
        },
        {
          title: "Messages",
          width: "7rem",
          kind: "number",
          cell: (row) => h("a.figure.bad", { href: url(row) }, stuckNumber(row.messages, [row.home])),
        },
      ],
      rows,
    ),
  );
}

/** @param {QueueReport} queue @param {Counted} counted @param {QueuesReport} report */
function panel(queue, counted, report) {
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
function polls(queue, { from, to }) {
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
function timing(queue, report) {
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

/** @param {QueueReport} queue */
function settings(queue) {
  /** @type {[string, Child][]} */
  const described = queue.display.settings.map(({ name, value, is_queue: isQueue }) => [
    name,
    isQueue ? link(queueUrl({ ...queue, name: value }), value) : value,
  ]);
  const known = facts([...described, ["Last purged", queue.last_purged && time(queue.last_purged)]]);
  return section(
    "Settings",
    null,
    known.childElementCount
      ? h("div.card.padded", known)
      : h("p.card.note", "Unknown. Findings are more exact once you run ", h("code", "trailbeam sync"), "."),
  );
}
