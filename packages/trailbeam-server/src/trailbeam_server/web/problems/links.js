/** Links to a problem, to its queues and to its messages. */

import { ofTeam, server } from "../api.js";
import { h, joined, link } from "../parts/dom.js";
import { queueUrl } from "../queues/links.js";
import { placeIfShared } from "../queues/namesakes.js";
import { href } from "../router.js";

/** @import {Params} from "../router.js" */
/** @import {Problem} from "#api" */

/** @param {string} id @param {string} team */
export function problemUrl(id, team) {
  return href(`/problems/${encodeURIComponent(id)}`, ofTeam(team));
}

/** @param {Problem} problem @param {Params} [params] @param {string} [list] */
export function messagesUrl({ id, team }, params = {}, list = "/messages") {
  return href(list, { problem: id, ...ofTeam(team), ...params });
}

/** Draws the line that says where a problem is. @param {Problem} problem @param {Problem[]} among */
export function whereLine(problem, among) {
  const alike = among
    .filter(({ queue }) => queue === problem.queue)
    .map((each) => ({ ...each, name: each.queue }));
  const place = placeIfShared(alike)({ ...problem, name: problem.queue }) || problem.region;
  return h(
    "div.under.subdued.whole",
    joined([queueLinks(problem), place, server.teams.length > 1 && problem.team]),
  );
}

/** Returns links to the problem's queue and to the dead-letter queues that its messages went to. @param {Problem} problem */
export function queueLinks(problem) {
  /** @param {string} name */
  const named = (name) => link(queueUrl({ ...problem, name }), name);
  const dead = (problem.dead_letter_queues ?? []).filter((name) => name !== problem.queue);
  return [named(problem.queue), dead.length > 0 && [" → ", joined(dead.map(named), ", ")]];
}
