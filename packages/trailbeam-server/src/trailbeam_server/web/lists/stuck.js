/** The page of stuck messages. Those that need attention come first, so that a backlog cannot bury them. */

import { get, server } from "../api.js";
import { h, joined, link } from "../parts/dom.js";
import { pageHead, section, tabs } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { count, duration } from "../parts/format.js";
import { queueName, stuckCount, stuckNumber, stuckGroups } from "../queues/links.js";
import { href, hrefWith } from "../router.js";
import { listFilters, listParams } from "./filters.js";
import { csvButton, drawList, loadPage } from "./paging.js";

/** @import {PageRequest} from "../router.js" */
/** @import {QueueReport, QueuesReport, QueueTotals, StuckList} from "#api" */

const FIRST_FILTERS = ["current_queue", "tag_value", "service_name", "finding", "from", "older_than_s"];
/** The tabs show counts only if the queue reports can apply every filter in use, which means these. */
const COUNTABLE = ["stuck_reason", "cursor", "current_queue", "region", "account"];

const MAX_LESS_URGENT = 50;

/** @param {PageRequest} visit */
export function stuckPage({ params: inUrl, signal }) {
  const params = listParams("stuck", inUrl);
  const chosen = params.stuck_reason;
  const asked = chosen
    ? { ...params, stuck_reason: chosen === "all" ? null : chosen }
    : { ...params, ...server.labels.needs_attention };
  const countable = Object.keys(params).every((name) => COUNTABLE.includes(name));
  const place = { queue: params.current_queue, region: params.region, account: params.account };

  const counted = { ...place, from: "now" };
  const calm = { ...counted, series: false, show: "less_urgent", sort: "trouble", limit: MAX_LESS_URGENT };

  /** @returns {Promise<[StuckList, QueueTotals | null, QueuesReport | null]>} */
  const load = () =>
    Promise.all([
      /** @type {Promise<StuckList>} */ (loadPage("/api/stuck", asked, signal)),
      countable ? get("/api/queue-totals", counted, signal) : null,
      countable && !chosen ? get("/api/queues", calm, signal) : null,
    ]);

  /** @param {[StuckList, QueueTotals | null, QueuesReport | null]} loaded */
  function draw([page, totals, lessUrgent]) {
    const list = chosen
      ? drawList(
          "Stuck messages",
          page,
          "No stuck messages match",
          "Try another reason, a lower age or fewer filters.",
        )
      : drawList("Stuck messages", page, "No recorded message here is failing, dead-lettered or overdue", [
          "Lost work and stopped consumers are under ",
          link(href("/problems", place), "Problems"),
          ". Or ",
          link(hrefWith({ stuck_reason: "all" }), "see all stuck messages"),
          ".",
        ]);
    if (totals?.queues === 0) return list;
    const deadLetters = params.older_than_s ? "" : ", or dead-lettered at any age";
    return [
      reasonTabs(chosen, totals),
      h(
        "p.lead",
        meaningOf(chosen),
        page.older_than_s ? ` First seen at least ${duration(page.older_than_s)} ago${deadLetters}.` : "",
      ),
      list,
      lessUrgent && otherReasons(lessUrgent),
    ];
  }

  return [
    pageHead(
      "Stuck",
      "Old messages with no recorded delete, oldest first.",
      csvButton("/api/stuck", asked, signal),
    ),
    listFilters("stuck", FIRST_FILTERS, "stuck_reason"),
    live(signal, load, draw),
  ];
}

/** @param {string | undefined} chosen */
function meaningOf(chosen) {
  if (!chosen) return "Failing, dead-lettered, or held past the visibility timeout.";
  if (chosen === "all") return "No delete is recorded, for any reason.";
  const terms = Object.entries(server.labels.stuck_reasons)
    .filter(([reason]) => chosen.split(",").includes(reason))
    .map(([, term]) => term);
  return terms.length === 1 ? terms[0].meaning : `${terms.map(({ label }) => label).join(" or ")}.`;
}

/** @param {string | undefined} chosen @param {QueueTotals | null} totals */
function reasonTabs(chosen, totals) {
  /** @param {string} title @param {string | undefined} value @param {(totals: QueueTotals) => number} countOf */
  const tab = (title, value, countOf) => ({
    label: [title, totals && h("span.tally", stuckNumber(countOf(totals), [totals]))],
    url: hrefWith({ stuck_reason: value, visibility_expired: null }),
    current: chosen === value,
  });
  return tabs("Reason", [
    tab("Needs attention", undefined, (all) => all.needs_attention),
    ...Object.entries(server.labels.stuck_reasons).map(([reason, { label }]) =>
      tab(label, reason, (all) => stuckCount(all, reason)),
    ),
    tab("All", "all", (all) => all.stuck_counts.total),
  ]);
}

/** @param {QueuesReport} report */
function otherReasons({ queues, total, next_cursor: more }) {
  /** @param {QueueReport} queue */
  const line = (queue) =>
    joined(
      stuckGroups(queue).map(
        ({ needs_attention: urgent, url, amount, label }) =>
          !urgent && link(url, `${amount} ${label.toLowerCase()}`),
      ),
    );
  return (
    queues.length > 0 &&
    section(
      "Less urgent",
      [
        "Backlogs, and messages that Trailbeam cannot follow",
        more && `. These are ${queues.length} of ${count(total ?? 0, "queue")}`,
      ],
      table(
        "Other stuck messages by queue",
        [
          { title: "Queue", width: "28%", kind: "wide", cell: (queue) => queueName(queue, queues) },
          { title: "Messages", kind: "wide", cell: line },
        ],
        queues,
      ),
    )
  );
}
