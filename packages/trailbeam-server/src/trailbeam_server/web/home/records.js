/** The page of lost records: which queues and periods to doubt, and why. */

import { get, server } from "../api.js";
import { unknownQueue } from "../parts/caveats.js";
import { h, joined, link } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { facts, pageHead, section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { secondsBetween, time } from "../parts/time.js";
import { duration, number, sum } from "../parts/format.js";
import { queueUrl } from "../queues/links.js";
import { href } from "../router.js";

/** @import {Column} from "../parts/table.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {FullHealth} from "../api.js" */
/** @import {Caveat, CaveatList} from "#api" */

const DEFAULT_FROM = "24h";

/**
 * @template T @param {string} title @param {string} period @param {string} advice
 * @param {Column<T>[]} columns @param {T[]} rows
 */
function listing(title, period, advice, columns, rows) {
  return section(
    title,
    period,
    rows.length ? [table(title, columns, rows), h("p.footnote", advice)] : h("p.card.note", "None reported."),
  );
}

/** @param {Caveat} caveat */
function doubtedQueue({ queue: name, region = null, account = null, team, from, to }) {
  if (!name || !team) return "Any queue";
  return [
    h(
      "a.name",
      { href: queueUrl({ name, region, account, team }, { from, to: to === from ? null : to }), title: name },
      name,
    ),
    h("div.under", joined([region, account, server.teams.length > 1 && team])),
  ];
}

/** @param {Caveat[]} caveats @param {string} period */
function gaps(caveats, period) {
  return listing(
    "Queues and periods to doubt",
    period,
    "Counts for these may be too low, and a problem may be missing. An SDK keeps its records through a short outage, unless its program ends first.",
    [
      { title: "Queue", width: "20%", kind: "wide", cell: doubtedQueue },
      { title: "From", width: "13.5rem", kind: "wide", cell: ({ from }) => from && time(from) },
      {
        title: "Until",
        width: "13.5rem",
        kind: "wide",
        cell: ({ from, to }) =>
          from && to && [time(to), h("div.under", `${duration(secondsBetween(from, to))} later`)],
      },
      { title: "Why", kind: "wide", cell: ({ message }) => message },
    ],
    caveats,
  );
}

/** Draws what is known of the whole server, whatever the filters are. @param {FullHealth} health */
function serverWide({ losses, ingest, store, version }) {
  return [
    listing(
      "Dropped by an SDK",
      "On any queue, in the last 24 hours",
      "An SDK drops records rather than slow your program. Check that it can reach this server, or give it a larger buffer.",
      [
        {
          title: "Service",
          kind: "wide",
          cell: ({ service_name: name }) =>
            name ? link(href("/messages", { service_name: name }), name) : "unnamed",
        },
        { title: "Message spans", kind: "number", cell: (loss) => number(loss.spans) },
        { title: "Publishes", kind: "number", cell: (loss) => number(loss.publishes) },
        { title: "Function calls", kind: "number", cell: (loss) => number(loss.calls) },
        { title: "Values", kind: "number", cell: (loss) => number(loss.values) },
        { title: "Last", kind: "number", cell: (loss) => time(loss.last_at, "ago") },
      ],
      losses,
    ),
    listing(
      "Not accepted by this server",
      "Since it started",
      "Sending these again will not help: fix the sender.",
      [
        { title: "Cause", kind: "wide", cell: ({ cause }) => cause },
        { title: "Last", width: "8rem", kind: "number", cell: ({ last_at: last }) => time(last, "ago") },
      ],
      ingest.recent_rejections,
    ),
    section(
      "Stored",
      null,
      h(
        "div.card.padded",
        facts([
          ["Messages", link(href("/messages"), number(store.messages))],
          ["Spans", number(sum(Object.values(store.spans), Number))],
          ["Calls with unmatched handles", number(store.unjoined_settles)],
          ["Server version", version],
        ]),
      ),
    ),
  ];
}

/** @param {PageRequest} visit */
export function recordsPage({ params, signal }) {
  const { queue, region, account, to, from = to ? null : DEFAULT_FROM } = params;
  const period = params.from || to ? "In the chosen range, latest first" : "In the last 24 hours";
  /** @returns {Promise<[CaveatList, FullHealth]>} */
  const load = () =>
    Promise.all([
      get("/api/caveats", { queue, region, account, from, to }, signal),
      get("/api/health", {}, signal),
    ]);
  return [
    pageHead(
      "Lost records",
      "What Trailbeam may have missed. A timeline that a known loss could affect has a notice.",
    ),
    filters([{ name: "queue", title: "Queue", example: "Name, URL or ARN" }, rangeField(DEFAULT_FROM)], {
      region: "Region",
      account: "Account",
    }),
    live(
      signal,
      load,
      ([{ caveats }, health]) => unknownQueue(caveats) ?? [gaps(caveats, period), serverWide(health)],
    ),
  ];
}
