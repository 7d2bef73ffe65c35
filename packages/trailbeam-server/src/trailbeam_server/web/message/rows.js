/** Turns a timeline's events and folds into the rows of the step list. */

/** @import {Timeline} from "#api" */
/** @typedef {Timeline["events"][number]} TimelineEvent */
/**
 * @typedef {object} Row one event, or the events of one fold
 * @property {TimelineEvent[]} events
 * @property {string[]} [folded] for a fold, what it holds in words
 * @property {Timeline["omitted_events"][number]} [omittedBefore] the run before it that the answer leaves out
 */

/** @param {Timeline} timeline @returns {Row[]} */
export function rowsOf({ events, folds, omitted_events: omitted }) {
  const foldAt = new Map(folds.map((fold) => [fold.from, fold]));
  const omittedBefore = new Map(omitted.map((run) => [`e${Number(run.to.slice(1)) + 1}`, run]));
  const rows = [];
  for (let index = 0; index < events.length; index++) {
    const [first, fold] = [index, foldAt.get(events[index].id)];
    while (fold && events[index].id !== fold.to) index++;
    rows.push({
      events: events.slice(first, index + 1),
      folded: fold?.contents,
      omittedBefore: omittedBefore.get(events[first].id),
    });
  }
  return rows;
}

/**
 * Groups neighbouring items that have the same key.
 * @template T, K @param {T[]} items @param {(item: T) => K} keyOf
 */
export function groupNeighbours(items, keyOf) {
  /** @type {{key: K, items: T[]}[]} */
  const groups = [];
  for (const item of items) {
    const [key, last] = [keyOf(item), groups.at(-1)];
    if (last && last.key === key) last.items.push(item);
    else groups.push({ key, items: [item] });
  }
  return groups;
}

/**
 * Returns a function that gives the concurrent group that a row lies wholly within, if any.
 * Inferred events between a group's steps count as part of it.
 * @param {Timeline} timeline @returns {(row: Row) => number | undefined}
 */
export function boxes({ events, groups }) {
  const position = new Map(events.map(({ id }, index) => [id, index]));
  /** @type {Map<string, number>} */
  const boxOf = new Map();
  for (const { id, events: ids } of groups.filter(({ concurrent }) => concurrent)) {
    const [first, last] = [ids[0], ids[ids.length - 1]].map((each) => position.get(each) ?? 0);
    for (const event of events.slice(first, last + 1)) boxOf.set(event.id, id);
  }
  return (row) => {
    const box = boxOf.get(row.events[0].id);
    return box === boxOf.get(row.events[row.events.length - 1].id) ? box : undefined;
  };
}
