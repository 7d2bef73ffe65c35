"use strict";
// Works out what Lambda does with each message of a batch, given the handler's reply.

/**
 * @typedef {object} ReplyResult
 * @property {string} outcome of the messages that the reply does not list as failed
 * @property {Fault | undefined} [fault]
 * @property {string} [errorType]
 * @property {Set<string> | undefined} [listed] the IDs that it lists as failed, if it has that list
 * @property {string} [listedOutcome]
 */
/** @typedef {{ code: string, text: string }} Fault its text never quotes a value, which is the user's data */

const KEY = "batchItemFailures";
const MISSPELT_KEY = /^(\s?(batch[-_ ]?)?items?[-_ ]?failures?\s?|batch[-_ ]?failures?)$/i;
const FAULTS = {
  not_serializable: "the reply cannot be written as JSON",
  failures_in_string: `the reply has ${KEY} inside a string; return the object itself`,
  reply_is_string: `the reply is a string, not an object with ${KEY}`,
  reply_is_list: `the reply is a list, not an object with ${KEY}`,
  reply_is_value: `the reply is a value, not an object with ${KEY}`,
  failures_not_a_list: `${KEY} is not a list`,
  identifier_missing: `an entry of ${KEY} has no itemIdentifier`,
  identifier_empty: "an itemIdentifier is empty",
  identifier_unknown: "an itemIdentifier is not a message ID of this batch",
  identifier_repeated: "an itemIdentifier is repeated",
};

/** @param {keyof typeof FAULTS} code */
function fault(code) {
  return { code, text: FAULTS[code] };
}

/**
 * @param {unknown} reply
 * @param {{ messageIds: Set<string>, reportsFailures: boolean, fromPipe: boolean }} batch
 * @returns {ReplyResult}
 */
function readReply(reply, { messageIds, reportsFailures, fromPipe }) {
  let written;
  try {
    // Lambda reads the JSON, in which a Set is {}, and a key whose value is undefined is absent.
    written = JSON.parse(JSON.stringify(reply) ?? "null");
  } catch {
    // The runtime finds this after the wrapper has returned, and fails the whole invocation.
    return {
      outcome: "invalid_response",
      fault: fault("not_serializable"),
      errorType: "Runtime.MarshalError",
    };
  }
  // A pipe's enrichment replies with the list of what to pass on.
  if (fromPipe && Array.isArray(written)) return { outcome: "success" };
  const result = readJson(written, messageIds);
  if (reportsFailures) return result;
  return {
    outcome: "success",
    fault: result.fault,
    listed: result.listed,
    listedOutcome: "item_failure_ignored",
  };
}

/**
 * @param {any} reply
 * @param {Set<string>} messageIds
 * @returns {ReplyResult}
 */
function readJson(reply, messageIds) {
  const outcome = "success";
  if (reply === null) return { outcome };
  if (typeof reply === "string") {
    return { outcome, fault: fault(reply.includes(KEY) ? "failures_in_string" : "reply_is_string") };
  }
  if (Array.isArray(reply)) return { outcome, fault: fault("reply_is_list") };
  if (typeof reply !== "object") return { outcome, fault: fault("reply_is_value") };
  if (!(KEY in reply)) {
    const key = Object.keys(reply).find((key) => MISSPELT_KEY.test(key));
    if (!key) return { outcome };
    return { outcome, fault: { code: "misspelt_key", text: `the reply has the key ${key}, not ${KEY}` } };
  }
  if (reply[KEY] === null) return { outcome };
  // AWS does not document this case. Reading it as a failure avoids claiming that the messages are gone.
  if (!Array.isArray(reply[KEY])) return { outcome: "invalid_response", fault: fault("failures_not_a_list") };
  return readFailures(reply[KEY], messageIds);
}

/**
 * @param {any[]} entries
 * @param {Set<string>} messageIds
 * @returns {ReplyResult}
 */
function readFailures(entries, messageIds) {
  const listed = new Set();
  let found;
  for (const entry of entries) {
    const identifier = entry?.itemIdentifier;
    if (identifier === undefined) found ??= fault("identifier_missing");
    else if (identifier === null || identifier === "") found ??= fault("identifier_empty");
    else if (!messageIds.has(identifier)) found ??= fault("identifier_unknown");
    else listed.add(identifier);
  }
  if (found) return { outcome: "invalid_response", fault: found, listed, listedOutcome: "invalid_response" };
  if (listed.size < entries.length) found = fault("identifier_repeated");
  return { outcome: "success", fault: found, listed, listedOutcome: "item_failure" };
}

module.exports = { readReply };
