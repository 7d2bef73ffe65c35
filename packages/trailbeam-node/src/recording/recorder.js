"use strict";
// The state of recording in this thread. Every record reaches the exporter through it.

const { Exporter } = require("../export/exporter.js");
const { addEnvelopeIds } = require("../sqs/aws-envelopes.js");
const { HandleCache, issuedHandle } = require("../sqs/handle-cache.js");
const { parseQueue, queueFilter } = require("../sqs/queues.js");
const { ClockOffset } = require("./clock-offset.js");
const { Hasher } = require("./hashing.js");
const { Tagger } = require("./tags.js");
const { OpenBlocks } = require("./work.js");

/** @import { Queue } from "../sqs/queues.js" */
/** @import { Entry, MessageRecord, SpanAttributes, StatusRecord } from "./records.js" */

const MAX_CACHED_ADDRESSES = 1024;

class Recorder {
  /** How many sends, deletes and other calls that are not polls await their answer. */
  callsUnderWay = 0;
  #isRecorded;
  /** @type {Map<string, { region: string | undefined, queue: Queue | undefined }>} */
  #queuesByAddress = new Map();

  /**
   * @param {import("../settings.js").Settings} settings
   * @param {Recorder} [previous] the recorder that this one replaces
   */
  constructor(settings, previous) {
    /** @type {import("../settings.js").Settings} */
    this.settings = settings;
    this.hasher = new Hasher(settings.hashKey);
    this.#isRecorded = queueFilter(settings.queues);
    this.tagger = new Tagger(settings.tags, this.hasher.hasOwnKey ? this.hasher : undefined);
    /** @type {HandleCache} */
    this.deliveries = previous?.deliveries ?? new HandleCache();
    /** @type {OpenBlocks} */
    this.blocks = previous?.blocks ?? new OpenBlocks();
    /** @type {ClockOffset} */
    this.clockOffset = previous?.clockOffset ?? new ClockOffset();
    /** @type {Exporter} */
    this.exporter = new Exporter(settings, this);
  }

  /**
   * Returns the queue, topic or bus at a URL or ARN, or undefined if it is not to be recorded.
   * @param {string} address
   * @param {string} [region]
   */
  queue(address, region) {
    const cached = this.#queuesByAddress.get(address);
    if (cached && cached.region === region) return cached.queue;
    const parsed = parseQueue(address, region);
    const queue = parsed.name && this.#isRecorded(parsed.name) ? parsed : undefined;
    if (this.#queuesByAddress.size >= MAX_CACHED_ADDRESSES) this.#queuesByAddress.clear();
    this.#queuesByAddress.set(address, { region, queue });
    return queue;
  }

  /** @param {string} handle */
  hashHandle(handle) {
    return this.hasher.hash(issuedHandle(handle));
  }

  /** @param {MessageRecord | StatusRecord} record */
  add(record) {
    if ("entries" in record) record.attributes["trailbeam.key_id"] = this.hasher.keyId;
    record.attributes["trailbeam.clock_offset.min_ms"] = this.clockOffset.minMs;
    record.attributes["trailbeam.clock_offset.max_ms"] = this.clockOffset.maxMs;
    this.exporter.buffer.add(record);
    this.exporter.wake();
  }

  /** @param {Parameters<import("../export/polls.js").PollReports["count"]>} poll */
  countPoll(...poll) {
    this.exporter.buffer.polls.count(...poll);
    this.exporter.wake();
  }

  /** @param {import("../export/losses.js").Loss} loss */
  countLoss(loss) {
    this.exporter.buffer.countLoss(loss);
    this.exporter.wake();
  }

  /**
   * Remembers a received message, and returns its delivery and its entry in the receive's record.
   * @param {Queue} queue
   * @param {{ messageId: string, receiptHandle: string, attributes?: any, body?: unknown, md5OfBody?: unknown, messageAttributes?: unknown }} message
   */
  addDelivery(queue, { messageId, receiptHandle, attributes: system, body, md5OfBody, messageAttributes }) {
    const handleHash = this.hashHandle(receiptHandle);
    const bodyLength = typeof body === "string" ? body.length : undefined;
    // A FIFO receive that is retried with its ReceiveRequestAttemptId returns the same handles.
    const handled = queue.name.endsWith(".fifo") && this.deliveries.get(handleHash)?.handled === true;
    const delivery = { messageId, handleHash, queue, bodyLength, handled };
    this.deliveries.add(delivery);
    /** @type {SpanAttributes} */
    const attributes = {
      "messaging.message.id": messageId,
      "trailbeam.handle_hash": handleHash,
      "trailbeam.receive_count": positive(system?.ApproximateReceiveCount),
      "trailbeam.sent_timestamp_ms": positive(system?.SentTimestamp),
      "trailbeam.first_receive_timestamp_ms": positive(system?.ApproximateFirstReceiveTimestamp),
      "trailbeam.body_fingerprint": this.hasher.fingerprint(md5OfBody),
    };
    addEnvelopeIds(attributes, body);
    const source = system?.DeadLetterQueueSourceArn;
    if (typeof source === "string") attributes["trailbeam.dlq_source_queue"] = parseQueue(source).name;
    this.addGroup(attributes, system?.MessageGroupId, system?.SequenceNumber);
    /** @type {Entry} */
    const entry = { attributes, tags: this.tagger.read(body, messageAttributes) };
    return { delivery, entry };
  }

  /**
   * Adds a message's hashed group ID and its sequence number to `attributes`, if it has a group.
   * @param {SpanAttributes} attributes
   * @param {unknown} group
   * @param {unknown} sequenceNumber
   */
  addGroup(attributes, group, sequenceNumber) {
    if (!group) return;
    attributes["trailbeam.group_id"] = this.hasher.hash(String(group));
    attributes["trailbeam.sequence_number"] = /^\d+$/.exec(String(sequenceNumber))?.[0];
  }
}

/** @param {unknown} text */
function positive(text) {
  return (/^\d{1,15}$/.test(String(text)) && Number(text)) || undefined;
}

module.exports = { Recorder };
