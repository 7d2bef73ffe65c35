"use strict";
// Finds the queue that a URL or ARN names, and whether the user wants it recorded.

/** @typedef {{ name: string, region: string | undefined, account: string | undefined }} Queue */

/**
 * Reads an ARN, a URL or a bare name. The client's region wins over a URL's, since requests go to that one.
 * @param {string} address
 * @param {string} [region]
 * @returns {Queue}
 */
function parseQueue(address, region) {
  const text = address.trim();
  const arn = text.split(":");
  if (arn[0] === "arn" && arn.length === 6)
    return { name: arn[5].replace(/^event-bus\//, ""), region: arn[3], account: arn[4] };
  const [name = "", account = ""] = text.split("/").filter(Boolean).reverse();
  return {
    name,
    region: region ?? /\bsqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\./.exec(text)?.[1],
    account: /^\d+$/.test(account) ? account : undefined,
  };
}

/** @param {Queue | undefined} queue */
function queueKey(queue) {
  return queue ? `${queue.region}/${queue.account}/${queue.name}` : "";
}

/**
 * Returns the regular expression for a shell pattern with `*`, `?`, `[abc]` and `[!abc]`.
 * @param {string} pattern
 */
function matcher(pattern) {
  const source = parseQueue(pattern).name.replace(/\*+|\[(!?)([\w.-]+)\]|\W/g, (part, negated, set) => {
    if (set) return `[${negated && "^"}${set}]`;
    return part[0] === "*" ? ".*" : part === "?" ? "." : `\\${part}`;
  });
  return new RegExp(`^${source}$`);
}

/**
 * Returns a function that tells whether a queue's name is to be recorded.
 * @param {string[]} patterns
 */
function queueFilter(patterns) {
  const wanted = patterns.filter((text) => !text.startsWith("!")).map(matcher);
  const unwanted = patterns.filter((text) => text.startsWith("!")).map((text) => matcher(text.slice(1)));
  return (/** @type {string} */ name) =>
    !unwanted.some((pattern) => pattern.test(name)) &&
    (wanted.length === 0 || wanted.some((pattern) => pattern.test(name)));
}

module.exports = { parseQueue, queueKey, queueFilter };
