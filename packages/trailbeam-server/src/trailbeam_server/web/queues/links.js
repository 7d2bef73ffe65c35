/** A queue's numbers, each as a link to the messages behind it. */

import { anyStatus, ofTeam, server } from "../api.js";
import { barChart } from "../parts/chart.js";
import { h, joined } from "../parts/dom.js";
import { number, sum } from "../parts/format.js";
import { href } from "../router.js";
import { placeIfShared } from "./namesakes.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Params} from "../router.js" */
/** @import {DeadLetters, Point, QueueReport, QueuesReport} from "#api" */
/** @typedef {Exclude<keyof Point, "time">} Counted a figure of a queue */
/** @typedef {Pick<QueueReport, "name" | "region" | "account" | "team"> & {has_namesake?: boolean}} QueueName */

/**
 * Returns the parameters that select a queue. Without `exact_queue`, an unknown region or account stands for any.
 * @param {QueueName} queue
 */
export function placeOf({ region, account, team, has_namesake: hasNamesake }) {
  return { region, account, exact_queue: hasNamesake || null, ...ofTeam(team) };
}

/** @param {QueueName} queue @param {Params} [params] */
export function queueUrl(queue, params = {}) {
  return href(`/queues/${encodeURIComponent(queue.name)}`, { ...placeOf(queue), ...params });
}

/** Returns a figure's label, tone and meaning. @param {Counted} counted */
export function figureTerm(counted) {
  return counted === "failed" ? server.labels.failed_deliveries : server.labels.figures[counted];
}

/**
 * Returns the URL of the messages behind a figure. Failed deliveries have no list, and open their problems.
 * @param {QueueName} queue @param {Counted} counted @param {{from: string, to: string}} range
 */
export function countedUrl(queue, counted, { from, to }) {
  if (counted === "failed")
    return href("/problems", { queue: queue.name, ...placeOf(queue), status: anyStatus(), from, to });
  return href("/messages", { queue: queue.name, ...placeOf(queue), counted, from, to });
}

/** @param {QueueName} queue @param {Params} [params] */
export function stuckUrl(queue, params = {}) {
  return href("/stuck", { current_queue: queue.name, ...placeOf(queue), ...params });
}

/** @param {Pick<QueueReport, "stuck_counts">} queue @param {string} reason */
export function stuckCount(queue, reason) {
  return queue.stuck_counts.by_reason[reason] ?? 0;
}

/** Counts the dead letters that nobody has seen in a dead-letter queue. @param {DeadLetters[]} groups */
export function probableCount(groups) {
  return sum(groups, ({ probable, messages }) => (probable ? messages : 0));
}

/** Counts the queue's stuck messages that need attention. @param {QueueReport} queue */
export function attentionCount(queue) {
  return sum(queue.display.stuck, (group) => (group.needs_attention ? group.messages : 0));
}

/**
 * Returns the queue's groups of stuck messages, each with its count as text and a link.
 * @param {QueueReport} queue
 */
export function stuckGroups(queue) {
  return queue.display.stuck.map((group) => ({
    ...group,
    amount: stuckNumber(group.messages, [queue]),
    url: stuckUrl(queue, group.filters),
  }));
}

/**
 * Formats a count of stuck messages, adding `+` if the server stopped counting a large backlog.
 * @param {number} messages @param {Pick<QueueReport, "stuck_counts">[]} queues
 */
export function stuckNumber(messages, queues) {
  return number(messages) + (messages && queues.some((queue) => !queue.stuck_counts.exact) ? "+" : "");
}

/**
 * Draws a queue's name as a link, with its region and account if another queue has the same name.
 * @param {QueueReport} queue @param {QueueReport[]} among @param {Params} [params] @param {Child} [badge]
 */
export function queueName(queue, among, params = {}, badge = null) {
  const place = placeIfShared(among.filter(({ name }) => name === queue.name))(queue);
  const notes = [
    queue.failing_consumers.length > 0 && h("span.figure.bad", "polls failing"),
    queue.is_dead_letter_queue && "dead-letter queue",
    queue.needs_sdk && queue.aws && "needs the SDK",
    queue.aws?.deleted_at && "deleted",
    server.teams.length > 1 && queue.team,
    place,
  ];
  return [
    h("div.queue-name", h("a.name.whole", { href: queueUrl(queue, params) }, queue.name), badge),
    h("div.under.whole", joined(notes)),
  ];
}

/** @param {QueueReport} queue @param {Counted} counted @param {QueuesReport} report */
export function figure(queue, counted, report) {
  const atLeast = counted === "lost" && !queue.lost_exact;
  const text = number(queue[counted]) + (atLeast ? "+" : "");
  if (text === "0") return h("span.zero", text);
  const { tone, label } = figureTerm(counted);
  return h(
    `a.figure.${tone}`,
    {
      href: countedUrl(queue, counted, report),
      title: atLeast && "At least this many: there were too many to examine",
      "aria-label": `${text} ${label.toLowerCase()} on ${queue.name}`,
    },
    text,
  );
}

/** @param {QueueReport} queue @param {Counted} counted @param {QueuesReport} report */
export function figureChart(queue, counted, report) {
  const bars = queue.series.map((point, index) => ({
    time: point.time,
    value: point[counted],
    url: point[counted]
      ? countedUrl(queue, counted, { from: point.time, to: queue.series[index + 1]?.time ?? report.to })
      : "",
  }));
  const { label, tone } = figureTerm(counted);
  return barChart(label, bars, tone);
}
