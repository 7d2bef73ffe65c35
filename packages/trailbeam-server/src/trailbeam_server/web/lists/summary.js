/** The table of messages that every list uses, and links to a message or its queue. */

import { ofTeam, server } from "../api.js";
import { h, joined, link } from "../parts/dom.js";
import { table } from "../parts/table.js";
import { age, time } from "../parts/time.js";
import { label, number } from "../parts/format.js";
import { queueUrl } from "../queues/links.js";
import { placeIfShared } from "../queues/namesakes.js";
import { href } from "../router.js";
import { statusBadge } from "./status.js";

/** @import {Column} from "../parts/table.js" */
/** @import {StatusDisplay, Stuck, Summary} from "#api" */
/** @typedef {Summary & Partial<Stuck>} Listed */

const MAX_TAGS = 3;
const MAX_FINDINGS = 2;

/** @param {string} id @param {string} team */
export function messageUrl(id, team) {
  return href(`/messages/${encodeURIComponent(id)}`, ofTeam(team));
}

/** @param {string} id @param {string} team */
export function messageLink(id, team) {
  return h("a.id", { href: messageUrl(id, team), title: id }, id);
}

/** @param {Summary} message @param {string} name */
export function queueLink(message, name) {
  return link(queueUrl({ ...message, name }), name);
}

/** @param {{display: StatusDisplay, team: string, stuck_reason?: string | null, continued_as?: string | null}} message */
export function statusCell(message) {
  const { display, continued_as: next, team } = message;
  const under = next ? ["as ", link(messageUrl(next, team), next)] : display.detail;
  return [statusBadge(message), under && h("div.under", { title: next ?? display.detail }, under)];
}

/** @param {number} hidden */
function andMore(hidden) {
  return hidden > 0 && h("span.quiet", `+${hidden} more`);
}

/** @param {Summary} message */
function currentQueue({ current_queue: name, region, account }) {
  return { name, region, account };
}

/** @param {ReturnType<typeof placeIfShared>} placeNote @returns {Column<Listed>[]} */
const columns = (placeNote) => [
  {
    title: "Message",
    width: "var(--id-width)",
    kind: "wide",
    cell: ({ message_id: id, team, tags }) => [
      messageLink(id, team),
      h(
        "div.under",
        joined([
          server.teams.length > 1 && team,
          ...tags.slice(0, MAX_TAGS).map(({ key, value }) => `${key}=${value}`),
          andMore(tags.length - MAX_TAGS),
        ]),
      ),
    ],
  },
  {
    title: "Queue",
    width: "17%",
    onPhone: "evident",
    cell: (message) => [
      h("div.whole.subdued", queueLink(message, message.current_queue)),
      h(
        "div.under.whole",
        joined([
          message.source_queue !== message.current_queue && `from ${message.source_queue}`,
          message.stuck_reason === "dead_lettered" &&
            message.probable_dead_letter_queue &&
            `→ ${message.probable_dead_letter_queue}`,
          placeNote(currentQueue(message)),
        ]),
      ),
    ],
  },
  {
    title: "Status",
    width: "13.5rem",
    onPhone: "evident",
    cell: statusCell,
  },
  {
    title: "Findings",
    onPhone: "evident",
    kind: "wide",
    cell: ({ finding_codes: codes }) => {
      const [first, ...rest] = codes.map((code) => server.findingTitles[code] ?? label(code));
      return (
        first && [
          h("div", first),
          h(
            "div.under",
            { title: rest.join(", ") },
            joined([...rest.slice(0, MAX_FINDINGS - 1), andMore(codes.length - MAX_FINDINGS)]),
          ),
        ]
      );
    },
  },
  {
    title: "Deliveries",
    onPhone: "brief",
    width: "8.5rem",
    kind: "number",
    cell: ({ deliveries, successful_deliveries: successes }) => [
      number(deliveries),
      successes > 1 &&
        h("div.under.warn", successes === 2 ? "succeeded twice" : `${number(successes)} succeeded`),
    ],
  },
];

/**
 * Draws a table of messages. Its last column is the age for stuck messages, else the last activity.
 * @param {string} name @param {Listed[]} messages
 */
export function messageTable(name, messages) {
  const aged = messages[0].age_s !== undefined;
  /** @type {Column<Listed>} */
  const when = {
    title: aged ? "Age" : "Last seen",
    width: "8rem",
    onPhone: "brief",
    kind: "number",
    cell: (each) => (aged ? age(each.age_s ?? 0, each.age_across_clocks) : time(each.last_seen, "ago")),
  };
  return [
    table(name, [...columns(placeIfShared(messages.map(currentQueue))), when], messages),
    messages.some((each) => each.age_across_clocks) &&
      h(
        "p.footnote",
        "≈ The send was not recorded, so the age runs from SQS's clock to this server's and is off by their difference.",
      ),
  ];
}
