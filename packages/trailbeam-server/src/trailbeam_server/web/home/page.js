/** Home: the search box, the open problems, what else needs attention, and what happened last. */

import { anyStatus, get, server } from "../api.js";
import { loadPage } from "../lists/paging.js";
import { messageTable } from "../lists/summary.js";
import { caveatNotes } from "../parts/caveats.js";
import { h, link, setTitle } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { count, duration, number, sum } from "../parts/format.js";
import { riskSection } from "../problems/risks.js";
import { inexactNote, isConclusive, problemTable } from "../problems/table.js";
import { countedUrl, placeOf, stuckNumber, stuckUrl } from "../queues/links.js";
import { placeIfShared } from "../queues/namesakes.js";
import { href } from "../router.js";
import { searchBox } from "./search.js";
import { welcome } from "./welcome.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Icon} from "../parts/icons.js" */
/** @import {Tone} from "../parts/layout.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {FullHealth} from "../api.js" */
/** @import {MessageList, ProblemList, QueueShare, QueueShares, QueueTotals} from "#api" */
/** @typedef {{total: number, parts: number, largest: {name: string, value: number, url: string}[]}} Shares */

const RECENT = 15;
const MAX_TILE_ROWS = 3;
const STUCK = { stuck_reason: "failing,held", visibility_expired: true };
// `from` limits the caveats and the ignored problems. An open problem matches however old it is.
const PROBLEMS = { kind: "incident", status: "open,ignored", from: "24h", limit: 8 };
// One setting can be wrong on thousands of queues.
const RISKS = { kind: "risk", risks_per_code: 2 };
const DEAD = { stuck_reason: "dead_lettered", older_than_s: 0 };

/** @param {PageRequest} visit */
export function homePage({ signal }) {
  setTitle("Home");
  /** @returns {Promise<[FullHealth, QueueTotals, MessageList, ProblemList, ProblemList]>} */
  const load = () =>
    Promise.all([
      get("/api/health", {}, signal),
      get("/api/queue-totals", { from: "24h" }, signal),
      loadPage("/api/messages", {}, signal, RECENT),
      get("/api/problems", PROBLEMS, signal),
      get("/api/problems", RISKS, signal),
    ]);
  return [
    h("div.hero", h("h1", "What happened to this message?"), searchBox({ large: true })),
    live(signal, load, ([health, totals, { messages }, problems, risks]) => [
      health.write_failure &&
        h("p.callout.warn", { role: "alert" }, icon("alert"), health.write_failure.message),
      messages.length
        ? [
            openProblems(problems),
            attention(health, totals),
            openRisks(risks),
            section(
              "Recent messages",
              link(href("/messages"), "All messages"),
              messageTable("Recent messages", messages),
            ),
          ]
        : // Polls and sends can fail, and AWS can describe queues, before any message is recorded.
          [
            (problems.problems.length > 0 || totals.queues > 0) && openProblems(problems),
            openRisks(risks),
            welcome(health, totals),
          ],
    ]),
  ];
}

/** @param {ProblemList} list */
function openProblems(list) {
  const open = list.problems.filter(({ status }) => status === "open");
  const anyIgnored = open.length < list.problems.length;
  const none = isConclusive(list)
    ? `No problem is open in what was recorded${anyIgnored ? ", apart from those that are ignored" : ""}.`
    : "None found, but Trailbeam cannot tell that there is none: its records of messages are missing, not whole, or not recent.";
  return section(
    "Open problems",
    list.next_cursor && !anyIgnored
      ? link(href("/problems"), `These are the worst ${open.length}: see them all`)
      : link(href("/problems", { status: anyStatus() }), "All problems, with ignored and resolved"),
    h(
      "div.notes",
      caveatNotes(list.caveats ?? []),
      inexactNote(list),
      open.length ? problemTable("Open problems", open) : h("p.card.note", none),
    ),
  );
}

/** @param {ProblemList} list */
function openRisks({ problems: risks, risk_counts: counts }) {
  return riskSection(risks, link(href("/problems", { kind: "risk" }), "All risks"), counts);
}

/** @param {QueueShares} shares @param {(queue: QueueShare) => string} urlOf @returns {Shares} */
function byQueue({ messages, queues, largest }, urlOf) {
  const placeNote = placeIfShared(largest);
  return {
    total: messages,
    parts: queues,
    largest: largest.map((queue) => ({
      name: placeNote(queue) ? `${queue.name} (${placeNote(queue)})` : queue.name,
      value: queue.messages,
      url: urlOf(queue),
    })),
  };
}

/** @param {FullHealth} health @param {QueueTotals} totals */
function attention(health, totals) {
  /** @param {number} value */
  const bounded = (value) => stuckNumber(value, [totals]);
  const records = href("/records");
  const lost = [
    ...health.losses.map((loss) => ({ name: loss.service_name ?? "unnamed service", value: loss.spans })),
    { name: "rejected by this server", value: health.ingest.rejected },
  ]
    .filter(({ value }) => value)
    .sort((a, b) => b.value - a.value)
    .map((share) => ({ ...share, url: records }));
  const unpolled = totals.polls_failing;
  const outages = health.outages.length;

  return section(
    "Across all queues",
    totals.less_urgent > 0 &&
      link(
        href("/stuck", server.labels.less_urgent),
        `${bounded(totals.less_urgent)} more stuck, but less urgent`,
      ),
    h(
      "div.tiles",
      tile(
        "Stuck",
        "bad",
        "alert",
        `Failing or overdue, and over ${duration(health.config.stuck_after_s)} old`,
        href("/stuck", STUCK),
        byQueue(totals.failing_or_overdue, (queue) => stuckUrl(queue, STUCK)),
        bounded,
        unpolled > 0 && link(href("/queues"), `Polls are failing on ${count(unpolled, "queue")}`),
      ),
      tile(
        "Succeeded twice",
        "warn",
        "twice",
        "More than one successful delivery, in the last 24 hours",
        href("/duplicates", { reason: "succeeded_more_than_once", from: totals.from }),
        byQueue(totals.succeeded_twice, (queue) => countedUrl(queue, "succeeded_twice", totals)),
        number,
      ),
      tile(
        "Dead-lettered",
        "bad",
        "stop",
        "In a dead-letter queue, or probably there",
        href("/stuck", DEAD),
        byQueue(totals.dead_letters, (queue) =>
          href("/stuck", { ...DEAD, source_queue: queue.name, ...placeOf(queue) }),
        ),
        bounded,
      ),
      tile(
        "Lost records",
        "warn",
        "question",
        "Dropped by an SDK, or rejected here",
        records,
        { total: sum(lost, ({ value }) => value), parts: lost.length, largest: lost },
        number,
        outages > 0 && link(records, `This server had ${count(outages, "outage")} in 24 hours`),
      ),
    ),
  );
}

/**
 * @param {string} title @param {Tone} tone @param {Icon} picture @param {string} meaning @param {string} url
 * @param {Shares} shares @param {(value: number) => string} written
 * @param {Child} [caveat] something that its count leaves out
 */
function tile(title, tone, picture, meaning, url, { total, parts, largest }, written, caveat) {
  const rest = parts - MAX_TILE_ROWS;
  return h(
    `div.card.tile.${total ? tone : "plain"}`,
    h(
      "a.tile-head",
      { href: url },
      h("h3", icon(picture), title),
      h("span.big", written(total)),
      h("span.quiet", meaning),
    ),
    (total > 0 || caveat) &&
      h(
        "ul",
        largest
          .slice(0, MAX_TILE_ROWS)
          .map(({ name, value, url }) =>
            h("li", link(url, h("span.whole", name), h("span", written(value)))),
          ),
        rest > 0 && h("li.quiet", link(url, `and ${number(rest)} more`)),
        caveat && h("li", caveat),
      ),
  );
}
