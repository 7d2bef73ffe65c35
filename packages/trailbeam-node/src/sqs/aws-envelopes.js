"use strict";
// Reads the IDs in the envelope that SNS or EventBridge puts around a message, from a bounded part of it.
//
// SNS writes Type, MessageId and TopicArn before Message, and EventBridge starts with version, id and
// detail-type. So the start of a body is enough, unless its keys were sorted, as moto does: then Message comes
// first and the IDs last.

const { parseJson } = require("../recording/text.js");

// Room for the longest topic ARN and subject, and then the start of an event in the message.
const HEAD_CHARS = 768;
// Room for the fields that follow the message when the keys are sorted.
const TAIL_CHARS = 2048;

const FIRST_KEY = /^\{\s{0,16}"(?:Type|version|Message)"/;
const UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const MESSAGE_ID = new RegExp(`^${UUID}$`);
const TOPIC_ARN = /^arn:[\w-]{1,32}:sns:[\w-]{1,32}:\d{12}:[\w.-]{1,256}$/;
const MESSAGE_START = /"Message"\s*:\s*"/;
const EVENT_START = new RegExp(
  String.raw`^\{\s*"version"\s*:\s*"0"\s*,\s*"id"\s*:\s*("${UUID}")\s*,\s*"detail-type"\s*:\s*"`,
);

/**
 * Adds the IDs in a body's envelope to a receive's `attributes`. A body without one adds none.
 * @param {import("../recording/records.js").SpanAttributes} attributes
 * @param {unknown} body
 */
function addEnvelopeIds(attributes, body) {
  if (typeof body !== "string" || !FIRST_KEY.test(body)) return;
  const head = body.slice(0, HEAD_CHARS);
  if (addEventId(attributes, head)) return;
  const message = MESSAGE_START.exec(head);
  if (!message) return;
  // Each piece is a whole JSON object only if it was cut at the top level, so no nested field is read.
  let fields = parseJson(`${head.slice(0, message.index)}"Message":0}`);
  if (fields && Object.keys(fields).length === 1) {
    const tail = body.slice(-TAIL_CHARS);
    fields = parseJson(`{${tail.slice(tail.lastIndexOf('"MessageId"'))}`);
  }
  const { Type, MessageId, TopicArn } = fields ?? {};
  if (Type !== "Notification" || !fits(MESSAGE_ID, MessageId) || !fits(TOPIC_ARN, TopicArn)) return;
  attributes["trailbeam.envelope.sns_message_id"] = MessageId;
  attributes["trailbeam.envelope.topic_arn"] = TopicArn;
  addEventId(attributes, head.slice(message.index + message[0].length).replaceAll('\\"', '"'));
}

/**
 * Adds the ID of the event that `text` starts with, and returns whether there is one.
 * @param {import("../recording/records.js").SpanAttributes} attributes
 * @param {string} text
 */
function addEventId(attributes, text) {
  const quotedId = EVENT_START.exec(text)?.[1];
  // Parsing makes a copy. V8 keeps a whole body in memory for as long as a slice of it lives.
  if (quotedId) attributes["trailbeam.envelope.event_id"] = JSON.parse(quotedId);
  return quotedId !== undefined;
}

/**
 * @param {RegExp} pattern
 * @param {unknown} value
 */
function fits(pattern, value) {
  return typeof value === "string" && pattern.test(value);
}

module.exports = { addEnvelopeIds };
