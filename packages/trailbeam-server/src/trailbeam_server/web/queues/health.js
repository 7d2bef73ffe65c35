/** A queue's health, and the problems that its page leads with. */

import { anyStatus } from "../api.js";
import { caveatNotes, gapsLink } from "../parts/caveats.js";
import { h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { displayBadge, section, TONE_ICONS } from "../parts/layout.js";
import { sentence } from "../parts/sentences.js";
import { byKind, riskSection } from "../problems/risks.js";
import { inexactNote, problemTable } from "../problems/table.js";
import { href } from "../router.js";
import { attentionCount, placeOf } from "./links.js";

/** @import {Caveat, Display, ProblemList, QueueReport} from "#api" */

/** @param {QueueReport} queue */
export function hasFailures(queue) {
  return queue.lost > 0 || attentionCount(queue) > 0 || queue.failing_consumers.length > 0;
}

/**
 * Returns the label and tone of a queue's health. It is never green on a page that has a caveat, or beside
 * messages that are lost or need attention, as those of a minor or ignored problem may be.
 * @param {QueueReport} queue @param {boolean} doubted @returns {Display}
 */
function healthOf(queue, doubted) {
  const { health } = queue.display;
  return (doubted || hasFailures(queue)) && health.tone === "good" ? { ...health, tone: "plain" } : health;
}

/** @param {QueueReport} queue @param {boolean} doubted */
export function healthBadge(queue, doubted) {
  const health = healthOf(queue, doubted);
  return displayBadge(health, health.tone === "bad" ? "alert" : undefined);
}

/** @param {QueueReport} queue @param {Caveat[]} caveats @param {ProblemList} list */
export function healthAndProblems(queue, caveats, list) {
  const { label, tone } = healthOf(queue, caveats.length > 0 || !list.exact);
  const scope = { queue: queue.name, ...placeOf(queue) };
  const reasonIsCaveat = caveats.some(({ message }) => queue.health_reason.includes(message));
  const [incidents, risks] = byKind(list.problems);
  return [
    h(
      `p.callout.health.${tone}`,
      h("strong", icon(tone === "bad" ? "alert" : TONE_ICONS[tone]), " ", label),
      h(
        "span",
        { "data-ages": true },
        sentence(queue.health_reason),
        reasonIsCaveat && [" ", gapsLink(caveats, scope)],
      ),
    ),
    !reasonIsCaveat && caveatNotes(caveats, scope),
    inexactNote(list),
    incidents.length > 0 &&
      section(
        "Problems",
        link(
          href("/problems", { ...scope, status: anyStatus() }),
          list.next_cursor ? "There are more: see all its problems" : "All its problems",
        ),
        problemTable("Problems", incidents),
      ),
    riskSection(
      risks,
      link(href("/problems", { ...scope, kind: "risk", status: anyStatus() }), "All its risks"),
    ),
  ];
}
