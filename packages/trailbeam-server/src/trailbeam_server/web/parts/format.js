/** Formats numbers, durations and codes for people. */

const NUMBER = new Intl.NumberFormat("en-US");
/** Each unit's name, its size in seconds, and the smallest amount that it is used for. */
const UNITS = /** @type {const} */ ([
  ["d", 86_400, 2],
  ["h", 3600, 2],
  ["min", 60, 2],
  ["s", 1, 1],
  ["ms", 1e-3, 1],
  ["µs", 1e-6, 1],
]);

/** @param {number} value */
export function number(value) {
  return NUMBER.format(value);
}

/** @param {number} value @param {string} one @param {string} [many] */
export function count(value, one, many = `${one}s`) {
  return `${number(value)} ${value === 1 ? one : many}`;
}

/** @param {number} seconds @param {number} [decimals] the most */
export function duration(seconds, decimals = 1) {
  const [unit, size] = UNITS.find(([, size, least]) => Math.abs(seconds) >= size * least) ?? ["s", 1];
  return `${number(Number((seconds / size).toFixed(decimals)))}\u00a0${unit}`;
}

/** Turns a code such as `stale_handle` into `Stale handle`. @param {string} code */
export function label(code) {
  return capitalized(code.replaceAll("_", " "));
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Turns an API error into a sentence. A parameter's name at its start keeps its lower case.
 * @param {string} text
 */
export function errorSentence(text) {
  return `${/^\w+ must /.test(text) ? text : capitalized(text)}.`;
}

/** @template T @param {T[]} items @param {(item: T) => number} valueOf */
export function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
