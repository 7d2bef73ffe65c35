/** One queue: its health and problems, what is stuck on it now, then its traffic, then who uses it. */

import { anyStatus, get, server } from "../api.js";
import { unknownQueue, warning } from "../parts/caveats.js";
import { h, joined, link } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { facts, pageHead, section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { time } from "../parts/time.js";
import { duration } from "../parts/format.js";
import { href } from "../router.js";
import { awsSection, sdkAdvice } from "./aws.js";
import { consumers, failingPolls, producers } from "./clients.js";
import { healthAndProblems } from "./health.js";
import { probableCount, queueUrl } from "./links.js";
import { queueTable } from "./list.js";
import { placeText } from "./namesakes.js";
import { blockedGroups, deadLetters, deadLettersOf, stuckNow } from "./stuck.js";
import { panel, polls, timing } from "./traffic.js";

/** @import {Params, PageRequest} from "../router.js" */
/** @import {Child} from "../parts/dom.js" */
/** @import {Counted} from "./links.js" */
/** @import {ProblemList, QueueReport, QueuesReport} from "#api" */

const DEFAULT_FROM = "1h";
const MAX_PROBLEMS = 10;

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
