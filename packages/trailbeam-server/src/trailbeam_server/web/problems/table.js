/** The table of problems, for Home, a queue's page and the list of all problems. */

import { warning } from "../parts/caveats.js";
import { h } from "../parts/dom.js";
import { displayBadge } from "../parts/layout.js";
import { rate, releaseName } from "../parts/rates.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { problemUrl, whereLine } from "./links.js";

/** @import {Problem, ProblemList} from "#api" */

const MAX_RELEASES = 2;

/** Draws a problem's severity, and its status unless it is open. @param {Problem} problem */
export function problemBadges({ status, display }) {
  const severity = displayBadge(display.severity, display.severity.tone === "info" ? "info" : "alert");
  return status === "open"
    ? severity
    : [displayBadge(display.status), h("div.under", display.severity.label)];
}

/**
 * Whether a problem is a state that lasts, as a stopped consumer is. "Last seen just now" would suggest
 * that the consumer was.
 * @param {Problem} problem
 */
export function isOngoing({ messages, last_seen: last, as_of: now }) {
  return !messages && last === now;
}

/** Returns a problem's title with its cause in bold. @param {Problem} problem */
export function problemTitle({ title, display: { cause } }) {
  const parts = title.startsWith(cause) ? [h("strong", cause), title.slice(cause.length)] : title;
  return h("span", { "data-ages": true }, parts);
}

/** @param {string} name @param {Problem[]} problems */
export function problemTable(name, problems) {
  return table(
    name,
    [
      { title: "Severity", width: "7.5rem", onPhone: "evident", cell: problemBadges },
      {
        title: "Problem",
        kind: "wide",
        onPhone: "evident",
        cell: (problem) => [
          h("a.problem-title", { href: problemUrl(problem.id, problem.team) }, problemTitle(problem)),
          whereLine(problem, problems),
        ],
      },
      { title: "Failure rate by release", width: "19rem", kind: "wide", onPhone: "evident", cell: releases },
      {
        title: "Last seen",
        width: "7rem",
        kind: "number",
        onPhone: "brief",
        cell: (problem) => (isOngoing(problem) ? "ongoing" : time(problem.last_seen, "ago")),
      },
    ],
    problems,
  );
}

/** @param {Problem} problem */
function releases({ messages, versions = [] }) {
  // A problem of the whole queue, such as a stopped consumer, has no failed deliveries to compare.
  if (!messages) return null;
  const others = versions.length - MAX_RELEASES;
  return [
    versions.slice(0, MAX_RELEASES).map((version) => {
      const name = releaseName(version);
      return h("div.release", { title: name }, name, rate(version.failed, version.deliveries));
    }),
    others > 0 && h("div.under", `+${others} more`),
  ];
}

/** Draws a warning if the server could not examine every message. @param {ProblemList} list */
export function inexactNote({ exact }) {
  return (
    !exact && warning("Some messages were not examined, so a problem may be missing and counts may be off.")
  );
}

/** Whether an empty list shows that there is no problem. @param {ProblemList} list */
export function isConclusive({ records_match: matched, exact, caveats = [] }) {
  return matched && exact && !caveats.length;
}
