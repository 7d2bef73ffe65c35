"use strict";
// Holds everything that waits to be sent, under one memory limit, and counts what does not fit.

const { guarded, warnOnce } = require("../guard.js");
const { queueKey } = require("../sqs/queues.js");
const { PUBLISHES, Losses, lossRecord, sum } = require("./losses.js");
const { ExportRequest } = require("./otlp.js");
const { PollReports } = require("./polls.js");
const { countPendingSpans } = require("./worker-threads.js");

/** @import { MessageRecord, StatusRecord } from "../recording/records.js" */
/** @import { Loss, SpanCount } from "./losses.js" */

/**
 * The compressed body of one request. A retry sends the same bytes, so its spans keep their IDs.
 * @typedef {object} ExportBatch
 * @property {Uint8Array} body
 * @property {SpanCount[]} contents its message spans, by queue
 * @property {Loss[]} reports the losses that it reports, which must be reported again if it is refused
 */

const SPANS_PER_BATCH = 1024;
const MAX_REQUEST_BYTES = 1_000_000;
// Estimates of the memory that each of these takes, besides the text of tags and the body of a batch.
const ENTRY_BYTES = 900;
const TAG_VALUE_BYTES = 100;
const BATCH_BYTES = 500;

class ExportBuffer {
  polls = new PollReports();
  losses = new Losses();
  /** @type {ExportBatch[]} */
  batches = [];
  /** The message spans that the server has neither accepted nor refused. */
  pendingSpans = 0;
  lostSpans = 0;
  /** @type {(MessageRecord | StatusRecord)[]} */
  #records = [];
  #recordBytes = 0;
  #batchBytes = 0;
  #settings;

  /** @param {import("../settings.js").Settings} settings */
  constructor(settings) {
    this.#settings = settings;
  }

  get hasRecords() {
    return this.#records.length > 0;
  }

  get hasFullBatch() {
    return this.#recordBytes >= Math.min(SPANS_PER_BATCH * ENTRY_BYTES, this.#settings.bufferBytes / 4);
  }

  /** @param {MessageRecord | StatusRecord} record */
  add(record) {
    if (this.#recordBytes + this.#batchBytes >= this.#settings.bufferBytes) {
      this.countLoss({ ...spanCountOf(record), cause: "buffer_full" });
      return warnOnce("the buffer is full, so new records are dropped and counted; see TRAILBEAM_BUFFER_MB");
    }
    this.#records.push(record);
    this.#recordBytes += bytesOf(record);
    if ("entries" in record) this.#countPending(countedQueue(record), record.entries.length);
  }

  /**
   * Drops a record that a later one replaces, unless it is already in a batch.
   * @param {MessageRecord} record
   */
  withdraw(record) {
    if (this.#records.lastIndexOf(record) < 0) return;
    record.withdrawn = true;
    this.#countPending(countedQueue(record), -record.entries.length);
  }

  /** @param {Loss} loss */
  countLoss(loss) {
    this.lostSpans += loss.spans;
    this.losses.add(loss);
  }

  /**
   * Encodes the waiting records as batches, which usually take a tenth of the memory.
   * @param {{ withLosses: boolean, final?: boolean, goodbye?: boolean }} options
   */
  encode({ withLosses, final = false, goodbye = false }) {
    const polls = goodbye ? this.polls.takeGoodbyes() : this.polls.take(final);
    // The server must hear `running` no later than a receive, and `stopped` after everything else.
    const isGoodbye = (/** @type {StatusRecord} */ { attributes }) =>
      attributes["trailbeam.consumer_state"] === "stopped";
    const records = [...polls.filter((record) => !isGoodbye(record)), ...this.#records.splice(0)];
    this.#recordBytes = 0;
    let request = new ExportRequest();
    /** @type {Map<string, SpanCount>} */
    let contents = new Map();
    for (const record of records) {
      if (request.spanCount >= SPANS_PER_BATCH || request.size >= MAX_REQUEST_BYTES) {
        this.#addBatch(request, contents, []);
        [request, contents] = [new ExportRequest(), new Map()];
      }
      if (!("entries" in record)) request.addStatus(record);
      else if (!record.withdrawn && this.#addMessages(record, request)) {
        const key = queueKey(countedQueue(record));
        contents.set(key, sum(spanCountOf(record), contents.get(key)));
      }
    }
    const reports = withLosses ? this.losses.take() : [];
    for (const record of [...reports.map(lossRecord), ...polls.filter(isGoodbye)]) request.addStatus(record);
    this.#addBatch(request, contents, reports);
  }

  removeFirstBatch() {
    const batch = /** @type {ExportBatch} */ (this.batches.shift());
    this.#batchBytes -= bytesOfBatch(batch);
    for (const { queue, spans } of batch.contents) this.#countPending(queue, -spans);
    return batch;
  }

  /**
   * Adds a record's spans to a request, and returns whether they could be encoded.
   * @param {MessageRecord} record
   * @param {ExportRequest} request
   */
  #addMessages(record, request) {
    const before = request.spanCount;
    guarded(() => request.addMessages(record));
    if (request.spanCount > before) return true;
    this.#countPending(countedQueue(record), -record.entries.length);
    this.countLoss({ ...spanCountOf(record), cause: "not_encodable" });
    return false;
  }

  /**
   * @param {ExportRequest} request
   * @param {Map<string, SpanCount>} contents
   * @param {Loss[]} reports
   */
  #addBatch(request, contents, reports) {
    if (request.spanCount === 0) return;
    const batch = { body: request.body(this.#settings), contents: [...contents.values()], reports };
    this.batches.push(batch);
    this.#batchBytes += bytesOfBatch(batch);
  }

  /**
   * @param {SpanCount["queue"]} queue
   * @param {number} change
   */
  #countPending(queue, change) {
    this.pendingSpans += change;
    countPendingSpans(queue, change);
  }
}

/**
 * Returns the queue under which a record is counted as pending or lost.
 * @param {MessageRecord | StatusRecord} record
 */
function countedQueue(record) {
  return record.kind === "publish" ? PUBLISHES : record.queue;
}

/**
 * @param {MessageRecord | StatusRecord} record
 * @returns {SpanCount}
 */
function spanCountOf(record) {
  const [queue, interval] = [countedQueue(record), record.interval];
  const spans = "entries" in record ? record.entries.length : 1;
  return { queue, startMs: interval.startMs, endMs: interval.endMs, spans };
}

/** @param {MessageRecord | StatusRecord} record */
function bytesOf(record) {
  if (!("entries" in record)) return ENTRY_BYTES;
  let bytes = ENTRY_BYTES * record.entries.length;
  for (const { tags } of record.entries) {
    if (!tags) continue;
    for (const [key, values] of tags) {
      for (const { length } of values) bytes += TAG_VALUE_BYTES + 2 * (key.length + length);
    }
  }
  return bytes;
}

/** @param {ExportBatch} batch */
function bytesOfBatch({ body, contents, reports }) {
  return body.length + BATCH_BYTES * Math.max(1, contents.length + reports.length);
}

module.exports = { ExportBuffer };
