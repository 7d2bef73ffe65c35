/** Places a directed graph in columns from left to right, and routes its links around the nodes. */

import { ranked } from "./ranks.js";

/** @import {Link} from "./ranks.js" */

export const NODE = { width: 172, height: 52 };
const LABEL = { width: 64, height: 24 };
const MARGIN = 20;
const BETWEEN_NODES = 18;
const BARE_LANE = 7;
const MAX_DENSE_COLUMNS = 7;
const SWEEPS = 12;

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {object} Slot a place in a column, for a node or for a link that passes
 * @property {number} column
 * @property {number} height with the room around it
 * @property {number} y of its middle
 * @property {Slot[]} left
 * @property {Slot[]} right
 * @typedef {{points: Point[], label: Point | null}} Route from its source to its target
 */

/**
 * @param {string[]} ids @param {Link[]} links
 * @param {boolean} labelled keeps a column between nodes in which each link has room for its label
 * @param {number} room the width to spread over, if the graph is narrower
 * @returns {{width: number, height: number, places: Map<string, Point>, routes: Map<Link, Route>}}
 */
export function layOut(ids, links, labelled, room) {
  // Sorted by name, so that changing counts do not rearrange the map.
  const sorted = links.toSorted(
    (a, b) => a.source.localeCompare(b.source) || a.target.localeCompare(b.target),
  );
  const { rank, parts } = ranked(ids.toSorted(), sorted, labelled ? Infinity : MAX_DENSE_COLUMNS);
  const step = labelled ? 2 : 1;
  const nodes = new Map(ids.map((id) => [id, slot(rank(id) * step, NODE.height + BETWEEN_NODES)]));
  const node = (/** @type {string} */ id) => /** @type {Slot} */ (nodes.get(id));
  const chains = new Map(sorted.map((link) => [link, chain(node(link.source), node(link.target), labelled)]));

  const last = Math.max(0, ...ids.map(rank));
  const least = labelled ? LABEL.width + 56 : 80;
  const gap = Math.max(least, Math.min(220, (room - 2 * MARGIN - NODE.width) / (last || 1) - NODE.width));
  const xOf = (/** @type {Slot} */ { column }) =>
    MARGIN + NODE.width / 2 + (column / step) * (NODE.width + gap);

  let top = MARGIN - BETWEEN_NODES / 2;
  for (const part of parts.filter((each) => each.length > 1)) {
    const members = new Set(part);
    const lanes = sorted.flatMap((link) =>
      members.has(link.source) ? (chains.get(link)?.slice(1, -1) ?? []) : [],
    );
    top = arrange([...part.map(node), ...lanes], top) + BETWEEN_NODES;
  }
  const places = new Map([...nodes].map(([id, each]) => [id, { x: xOf(each), y: each.y }]));
  const pitch = { x: NODE.width + BETWEEN_NODES, y: NODE.height + BETWEEN_NODES };
  const alone = parts.filter((each) => each.length === 1).flat();
  const linkedWidth = last * (NODE.width + gap) + pitch.x;
  const inRow = Math.max(1, Math.floor(Math.max(linkedWidth, room - 2 * MARGIN) / pitch.x));
  for (const [index, id] of alone.entries()) {
    const x = MARGIN + NODE.width / 2 + (index % inRow) * pitch.x;
    places.set(id, { x, y: top + (Math.floor(index / inRow) + 0.5) * pitch.y });
  }
  const bottom = alone.length ? top + Math.ceil(alone.length / inRow) * pitch.y : top - BETWEEN_NODES;

  const widthOf = (/** @type {Slot} */ { column }) => (column % step ? LABEL.width : NODE.width);
  return {
    width: Math.max(...[...places.values()].map(({ x }) => x)) + NODE.width / 2 + MARGIN,
    height: bottom + MARGIN - BETWEEN_NODES / 2,
    places,
    routes: routesOf(chains, xOf, widthOf, labelled),
  };
}

/** @param {number} column @param {number} height @returns {Slot} */
function slot(column, height) {
  return { column, height, y: 0, left: [], right: [] };
}

/**
 * Returns the slots that a link passes through. One in each column keeps it from crossing a node.
 * @param {Slot} source @param {Slot} target @param {boolean} labelled
 */
function chain(source, target, labelled) {
  const [first, last] = source.column < target.column ? [source, target] : [target, source];
  const lanes = Array.from({ length: last.column - first.column - 1 }, (_, index) =>
    slot(first.column + 1 + index, labelled ? LABEL.height + 4 : BARE_LANE),
  );
  const slots = [first, ...lanes, last];
  for (const [index, each] of slots.slice(1).entries()) {
    each.left.push(slots[index]);
    slots[index].right.push(each);
  }
  return first === source ? slots : slots.reverse();
}

/**
 * Moves each slot level with its neighbours, which untangles the links.
 * @param {Slot[]} slots @param {number} top @returns {number} the bottom
 */
function arrange(slots, top) {
  const columns = [...Map.groupBy(slots, (each) => each.column)]
    .sort(([a], [b]) => a - b)
    .map(([, each]) => each);
  for (const column of columns) stack(column, () => 0);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const finishing = sweep >= SWEEPS - 3;
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      stack(column, ({ left, right, y }) => {
        const pulling = finishing ? [...left, ...right] : sweep % 2 ? right : left;
        return pulling.length ? pulling.reduce((total, each) => total + each.y, 0) / pulling.length : y;
      });
    }
  }
  const shift = top - slots.reduce((least, { y, height }) => Math.min(least, y - height / 2), Infinity);
  for (const each of slots) each.y += shift;
  return slots.reduce((most, { y, height }) => Math.max(most, y + height / 2), top);
}

/**
 * Stacks a column's slots near their wanted heights. Those that would overlap move as one block.
 * @param {Slot[]} column @param {(slot: Slot) => number} wantedY
 */
function stack(column, wantedY) {
  const wants = column.map((each) => ({ each, wanted: wantedY(each) }));
  wants.sort((a, b) => a.wanted - b.wanted || a.each.y - b.each.y);
  /** @type {{slots: Slot[], top: number, height: number}[]} */
  const blocks = [];
  for (const { each, wanted } of wants) {
    let block = { slots: [each], top: wanted - each.height / 2, height: each.height };
    for (let above; (above = blocks.at(-1)) && above.top + above.height > block.top; blocks.pop()) {
      const [upper, lower] = [above.slots.length, block.slots.length];
      const top = (above.top * upper + (block.top - above.height) * lower) / (upper + lower);
      above.slots.push(...block.slots);
      block = { slots: above.slots, top, height: above.height + block.height };
    }
    blocks.push(block);
  }
  for (const block of blocks) {
    for (const each of block.slots) {
      each.y = block.top + each.height / 2;
      block.top += each.height;
    }
  }
}

/**
 * @param {Map<Link, Slot[]>} chains @param {(slot: Slot) => number} xOf @param {(slot: Slot) => number} widthOf
 * @param {boolean} labelled
 */
function routesOf(chains, xOf, widthOf, labelled) {
  const ends = [...chains].flatMap(([link, slots]) => [
    { link, node: slots[0], toward: slots[1] },
    { link, node: slots[slots.length - 1], toward: slots[slots.length - 2] },
  ]);
  /** @type {Map<Link, Map<Slot, Point>>} */
  const ports = new Map([...chains.keys()].map((link) => [link, new Map()]));
  for (const [node, own] of Map.groupBy(ends, (end) => end.node)) {
    for (const [side, here] of Map.groupBy(own, ({ toward }) => Math.sign(toward.column - node.column))) {
      const apart = Math.min(12, (NODE.height - 16) / here.length);
      for (const [index, { link }] of here.sort((a, b) => a.toward.y - b.toward.y).entries()) {
        const y = node.y + (index - (here.length - 1) / 2) * apart;
        ports.get(link)?.set(node, { x: xOf(node) + (side * NODE.width) / 2, y });
      }
    }
  }
  return new Map(
    [...chains].map(([link, slots]) => {
      const heading = Math.sign(slots[1].column - slots[0].column);
      const across = (/** @type {Slot} */ lane) =>
        [-1, 1].map((side) => ({ x: xOf(lane) + (side * heading * widthOf(lane)) / 2, y: lane.y }));
      const points = slots.flatMap((each) => ports.get(link)?.get(each) ?? across(each));
      const middle = slots[2 * Math.floor((slots.length - 2) / 4) + 1];
      return [link, { points, label: labelled ? { x: xOf(middle), y: middle.y } : null }];
    }),
  );
}
