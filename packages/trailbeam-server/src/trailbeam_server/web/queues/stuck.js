/** The sections of a queue's page on what is there now: stuck messages, blocked groups and dead letters. */

import { reasonIcon } from "../lists/status.js";
import { messageLink } from "../lists/summary.js";
import { warning } from "../parts/caveats.js";
import { h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { badge, section, TONE_ICONS } from "../parts/layout.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { capitalized, count, number } from "../parts/format.js";
import { href } from "../router.js";
import { placeOf, queueUrl, stuckGroups, stuckNumber, stuckUrl } from "./links.js";
import { oldestLink } from "./list.js";

/** @import {DeadLetters, QueueReport} from "#api" */

const MAY_BE_MISSING = "None found, but some may be missing from the records";

/** @param {QueueReport} queue @param {number} probable dead letters @param {boolean} doubted */
export function stuckNow(queue, probable, doubted) {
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
export function blockedGroups(queue, doubted) {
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
export function deadLettersOf(queue, queues) {
  return queues
    .filter(
      ({ team, region, account }) =>
        team === queue.team && region === queue.region && account === queue.account,
    )
    .flatMap((home) => home.dead_letters.map((letters) => ({ ...letters, home })))
    .filter(({ home, source_queue: source }) => home.name === queue.name || source === queue.name);
}

/** @param {QueueReport} queue @param {ReturnType<typeof deadLettersOf>} rows @param {boolean} doubted */
export function deadLetters(queue, rows, doubted) {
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
