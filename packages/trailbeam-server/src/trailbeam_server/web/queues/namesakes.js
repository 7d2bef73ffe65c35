/** Tells apart queues that have one name, in different regions or accounts. */

/** @typedef {{name: string, region?: string | null, account?: string | null}} Placed */

/** @param {Placed} queue */
export function placeText({ region, account }) {
  return [region, account].filter(Boolean).join(", ") || "region and account unknown";
}

/**
 * Returns a function that gives a queue's region and account, if another of these queues has its name.
 * @param {Placed[]} queues @returns {(queue: Placed) => string | false}
 */
export function placeIfShared(queues) {
  const places = new Map(queues.map((queue) => [queue.name, placeText(queue)]));
  const shared = new Set(
    queues.filter((queue) => placeText(queue) !== places.get(queue.name)).map(({ name }) => name),
  );
  return (queue) => shared.has(queue.name) && placeText(queue);
}
