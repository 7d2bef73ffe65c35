/** Draws a journey as nested lists, joined by lines: solid where a link is proven, dashed where it is not. */

import { messageUrl } from "../lists/summary.js";
import { h, joined, link } from "../parts/dom.js";
import { count, number } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { displayBadge } from "../parts/layout.js";
import { sentence } from "../parts/sentences.js";
import { time } from "../parts/time.js";
import { problemUrl } from "../problems/links.js";
import { queueUrl } from "../queues/links.js";
import { branchesOf, folded } from "./branches.js";

/** @import {Node as JourneyNode} from "#api" */
/** @import {Branch} from "./branches.js" */
/** @import {Child} from "../parts/dom.js" */
/** @import {Icon} from "../parts/icons.js" */

/** @type {Record<JourneyNode["type"], Icon>} */
const ICONS = { publish: "send", message: "message", refused_send: "cross", missing: "question" };
const MAX_TAGS = 4;

/** @param {JourneyNode[]} nodes @param {boolean} markMatched marks the node whose ID was searched for */
export function journeyTree(nodes, markMatched) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const hasTeams = nodes.some(({ team }) => team !== nodes[0].team);

  /** @param {Branch[]} branches @returns {Child} */
  function items(branches) {
    const { shown, rest } = folded(branches);
    return [
      shown.map(item),
      rest.length > 0 &&
        h(
          "li.rest",
          h(
            "details",
            { "data-key": `rest:${rest[0].node.parent}` },
            h("summary", restLabel(rest)),
            h("ol", rest.map(item)),
          ),
        ),
    ];
  }

  /** @param {Branch} branch */
  function item({ node, children, after }) {
    const line = node.type === "missing" ? "absent" : (node.certainty ?? "");
    return h(
      `li.${line}`,
      hasTeams && !node.parent && h("p.footnote", `Team ${node.team}`),
      nodeCard(node, byId.get(node.parent ?? ""), after, markMatched && Boolean(node.matched)),
      children.length > 0 && h("ol.branches", items(children)),
    );
  }

  return h("ol.journey", { "aria-label": "Journey" }, items(branchesOf(nodes, markMatched)));
}

/** Says how many branches are folded, and what became of them. @param {Branch[]} rest */
function restLabel(rest) {
  const groups = [...Map.groupBy(rest, ({ node }) => node.display.label)];
  const tally = groups.map(([label, some]) => `${label}: ${number(some.length)}`);
  const urgent = rest.filter(({ urgency }) => urgency).length;
  return [
    icon("open"),
    h("strong", `${number(rest.length)} more`),
    h("span.quiet", joined([...tally, urgent > 0 && `${count(urgent, "needs", "need")} a look`])),
  ];
}

/**
 * @param {JourneyNode} node @param {JourneyNode | undefined} parent
 * @param {JourneyNode | undefined} after @param {boolean} marked
 */
function nodeCard(node, parent, after, marked) {
  const { type, id, team, display, reason } = node;
  const isDone = type === "message" && node.work_status === "done";
  return h(
    `div.card.stop.${type}.${display.tone}.${marked ? "searched" : ""}`,
    h("span.pin", icon(ICONS[type])),
    h(
      "div.stop-head",
      h("h3", node.has_timeline ? link(messageUrl(id, team), display.title) : display.title),
      !display.title.startsWith(display.label) && displayBadge(display),
      display.detail && h("span.quiet", display.detail),
      marked && h("span.badge.searched-mark", "You searched for this"),
    ),
    h("span.stop-time.quiet", node.time && time(node.time)),
    reason && !isDone && h("p.stop-reason", sentence(reason)),
    node.filter_policy && policy(node, parent),
    h(
      "p.stop-facts",
      display.link &&
        h(`span.tie.${node.certainty === "possible" ? "warn" : ""}`, icon("link"), display.link),
      type !== "missing" && h("code", id),
      after && h("span", "Follows ", h("code", after.id)),
      node.service_name && h("span", `By ${node.service_name}`),
      type !== "missing" && newTags(node, parent),
      type === "missing" &&
        node.destination_type === "queue" &&
        link(queueUrl({ ...node, name: node.destination }), "See the queue"),
      node.problem_id && link(problemUrl(node.problem_id, team), "See its problem"),
    ),
  );
}

/** @param {JourneyNode | undefined} node */
function tagsOf(node) {
  return (node?.tags ?? []).map(({ key, value }) => `${key}=${value}`);
}

/**
 * Draws the tags that the parent lacks, apart from the one that holds the parent's ID.
 * @param {JourneyNode} node @param {JourneyNode | undefined} parent
 */
function newTags(node, parent) {
  const inherited = new Set(tagsOf(parent));
  const tags = tagsOf(node).filter((tag) => !inherited.has(tag) && !tag.endsWith(`=${parent?.id}`));
  const more = tags.length > MAX_TAGS && `+${tags.length - MAX_TAGS} more`;
  return tags.length > 0 && h("span", joined([...tags.slice(0, MAX_TAGS), more]));
}

/** @param {JourneyNode} node @param {JourneyNode | undefined} publish */
function policy(node, publish) {
  const tags = tagsOf(node);
  return h(
    "dl.policy",
    h(
      "div",
      h("dt", publish?.destination_type === "bus" ? "The rule's event pattern" : "The filter policy"),
      h("dd", h("pre", node.filter_policy)),
    ),
    h(
      "div",
      h("dt", "The publish's tags"),
      h(
        "dd",
        h("pre", tags.join("\n") || "None. Tag the fields that are filtered on, to compare them here."),
      ),
    ),
  );
}
