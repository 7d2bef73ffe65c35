/** Arranges a journey's nodes for drawing, so that 500 of them cannot hide the one that needs attention. */

/** @import {Node as JourneyNode} from "#api" */
/**
 * @typedef {object} Branch
 * @property {JourneyNode} node
 * @property {Branch[]} children
 * @property {JourneyNode} [after] its parent, if it is too deep to be drawn beneath that
 * @property {number} urgency the highest among its nodes
 */

/** Deeper nodes are not indented further, since a task that retries itself can be hundreds deep. */
const MAX_DEPTH = 4;
const MAX_UNFOLDED = 8;
const MAX_URGENT = 20;
const MAX_NOT_URGENT = 3;
const URGENCY = { lost: 6, dead_lettered: 5, failing: 4, unknown: 2, pending: 0, discarded: 0, done: 0 };

/** Returns 0 for a node that needs no attention, and more for one that does. @param {JourneyNode} node */
function urgencyOf(node) {
  return Math.max(URGENCY[node.work_status], Number(node.type === "missing") * 3);
}

/** @param {JourneyNode[]} nodes depth first @param {boolean} markMatched @returns {Branch[]} the roots */
export function branchesOf(nodes, markMatched) {
  /** @type {Branch[]} */
  const roots = [];
  /** @type {Branch[]} */
  const path = [];
  for (const node of nodes) {
    const urgency = Math.max(urgencyOf(node), markMatched && node.matched ? 7 : 0);
    const after = node.depth > MAX_DEPTH ? path[node.depth - 1].node : undefined;
    const branch = { node, children: [], after, urgency };
    const above = path.slice(0, Math.min(node.depth, MAX_DEPTH));
    (above.at(-1)?.children ?? roots).push(branch);
    for (const each of above) each.urgency = Math.max(each.urgency, urgency);
    path.splice(node.depth, Infinity, branch);
  }
  return roots;
}

/**
 * Splits siblings into those to show and those to fold. The most urgent are shown, in their own order.
 * @param {Branch[]} branches
 */
export function folded(branches) {
  if (branches.length <= MAX_UNFOLDED) return { shown: branches, rest: [] };
  const urgent = branches.filter(({ urgency }) => urgency).sort((a, b) => b.urgency - a.urgency);
  const others = branches.filter(({ urgency }) => !urgency);
  const kept = new Set([...urgent.slice(0, MAX_URGENT), ...others.slice(0, MAX_NOT_URGENT)]);
  return {
    shown: branches.filter((each) => kept.has(each)),
    rest: branches.filter((each) => !kept.has(each)),
  };
}
