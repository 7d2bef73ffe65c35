/** Chooses each node's column. Only a link that is part of a cycle ever runs from right to left. */

/**
 * @typedef {{source: string, target: string}} Link
 * @typedef {(id: string) => string[]} Neighbours
 */

/**
 * Returns each node's column, and the graph's connected components, largest first.
 * @param {string[]} ids @param {Link[]} links
 * @param {number} columns a wider graph has its cycles folded to come nearer to this
 */
export function ranked(ids, links, columns) {
  const outgoing = Map.groupBy(links, (link) => link.source);
  const incoming = Map.groupBy(links, (link) => link.target);
  const targets = (/** @type {string} */ id) => outgoing.get(id)?.map((link) => link.target) ?? [];
  const sources = (/** @type {string} */ id) => incoming.get(id)?.map((link) => link.source) ?? [];
  const neighbours = (/** @type {string} */ id) => [...targets(id), ...sources(id)];

  /** @type {Map<string, number>} */
  const ranks = new Map();
  const rank = (/** @type {string} */ id) => ranks.get(id) ?? -1;
  const components = stronglyConnected(flowOrder(ids, sources, targets), sources, targets);
  const order = [...components.keys()];
  for (const id of order) ranks.set(id, Math.max(-1, ...neighbours(id).map(rank)) + 1);
  // Moves a node to the right if most of its links go that way, which shortens them.
  for (const id of order.toReversed()) {
    const onward = neighbours(id).filter((each) => rank(each) > rank(id));
    if (onward.length > neighbours(id).length / 2) ranks.set(id, Math.min(...onward.map(rank)) - 1);
  }
  if (Math.max(...ranks.values()) >= columns) {
    const linked = order.filter((id) => neighbours(id).length).sort((a, b) => rank(a) - rank(b));
    for (const [id, column] of folded(linked, columns, components, sources, targets)) ranks.set(id, column);
  }

  const [parts, left] = [/** @type {string[][]} */ ([]), new Set(ids)];
  for (const id of left) {
    const part = new Set([id]);
    for (const member of part) {
      left.delete(member);
      for (const each of neighbours(member)) part.add(each);
    }
    parts.push([...part]);
  }
  return { rank, parts: parts.sort((a, b) => b.length - a.length) };
}

/**
 * Spreads the nodes over `columns`, or more if a path of links outside cycles is longer than that.
 * @param {string[]} ids from left to right @param {number} columns @param {Map<string, number>} components
 * @param {Neighbours} sources @param {Neighbours} targets
 */
function folded(ids, columns, components, sources, targets) {
  /** @type {Map<string, number>[]} a limit is the last column that leaves room for the nodes that must follow */
  const [ranks, limits] = [new Map(), new Map()];
  const rank = (/** @type {string} */ id) => ranks.get(id) ?? -1;
  const limit = (/** @type {string} */ id) => limits.get(id) ?? 0;
  const component = (/** @type {string} */ id) => components.get(id) ?? 0;
  /** @param {Neighbours} ends @param {string} id */
  const outsideCycles = (ends, id) => ends(id).filter((each) => component(each) !== component(id));

  for (const id of ids.toReversed())
    limits.set(id, Math.min(columns, ...outsideCycles(targets, id).map(limit)) - 1);
  // Within a cycle, the nodes with the least room choose first.
  const turns = [...ids.entries()].sort(([, a], [, b]) => component(a) - component(b) || limit(a) - limit(b));
  for (const [place, id] of turns) {
    const first = Math.max(-1, ...outsideCycles(sources, id).map(rank)) + 1;
    const wanted = Math.floor((place * columns) / ids.length);
    ranks.set(id, freeColumn(first, limit(id), wanted, [...sources(id), ...targets(id)].map(rank)));
  }
  return ranks;
}

/**
 * Returns the free column nearest to `wanted`: from `first` to `last` if there is one, or else after them.
 * @param {number} first @param {number} last @param {number} wanted @param {number[]} taken
 */
function freeColumn(first, last, wanted, taken) {
  const free = [];
  for (let column = first; column <= last || !free.length; column++)
    if (!taken.includes(column)) free.push(column);
  return free.sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted) || b - a)[0];
}

/**
 * Maps each node to a rising number that it shares with those on a cycle with it (Kosaraju's algorithm). In the
 * map's order, links between cycles point forward, and the nodes of a cycle are as in `order`.
 * @param {string[]} order @param {Neighbours} sources @param {Neighbours} targets
 */
function stronglyConnected(order, sources, targets) {
  const [seen, finished] = [new Set(), /** @type {string[]} */ ([])];
  /** @param {string} id */
  function visit(id) {
    if (seen.has(id)) return;
    seen.add(id);
    targets(id).forEach(visit);
    finished.push(id);
  }
  order.toReversed().forEach(visit);

  const places = new Map(order.map((id, place) => [id, place]));
  /** @type {Map<string, number>} */
  const components = new Map();
  for (const [number, id] of finished.reverse().entries()) {
    if (components.has(id)) continue;
    const members = new Set([id]);
    for (const member of members)
      for (const each of sources(member)) if (!components.has(each)) members.add(each);
    for (const member of [...members].sort((a, b) => (places.get(a) ?? 0) - (places.get(b) ?? 0)))
      components.set(member, number);
  }
  return components;
}

/**
 * Orders the nodes so that few links point backward: sources first, sinks last, and a cycle entered at the
 * node with the largest surplus of outgoing links.
 * @param {string[]} ids @param {Neighbours} sources @param {Neighbours} targets
 */
function flowOrder(ids, sources, targets) {
  // The IDs of services sort after those of queues, and a cycle reads better from a service.
  const left = new Map(
    ids.toReversed().map((id) => [id, { id, incoming: sources(id).length, outgoing: targets(id).length }]),
  );
  const [first, last] = /** @type {string[][]} */ ([[], []]);
  while (left.size) {
    const nodes = [...left.values()];
    const end = nodes.find(({ outgoing }) => !outgoing);
    const { id } =
      end ??
      nodes.find(({ incoming }) => !incoming) ??
      nodes.reduce((best, each) =>
        each.outgoing - each.incoming > best.outgoing - best.incoming ? each : best,
      );
    (end ? last : first).push(id);
    left.delete(id);
    for (const node of sources(id).flatMap((each) => left.get(each) ?? [])) node.outgoing--;
    for (const node of targets(id).flatMap((each) => left.get(each) ?? [])) node.incoming--;
  }
  return [...first, ...last.reverse()];
}
