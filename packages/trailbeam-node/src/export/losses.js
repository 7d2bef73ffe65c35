"use strict";
// Counts of the records that were dropped, which the server is told of as `loss` records.

const { queueKey } = require("../sqs/queues.js");

/** @import { StatusRecord } from "../recording/records.js" */
/** @import { Queue } from "../sqs/queues.js" */

/** @typedef {{ queue: Queue | undefined, startMs: number, endMs: number, spans: number }} SpanCount */
/** @typedef {SpanCount & { cause: string }} Loss */

const MAX_QUEUES = 100;
/** @type {Queue} Publishes are counted under this in place of a queue. No real queue has an empty name. */
const PUBLISHES = { name: "", region: undefined, account: undefined };

/**
 * @template {SpanCount} Count
 * @param {Count} count
 * @param {SpanCount | undefined} other
 * @returns {Count}
 */
function sum(count, other) {
  if (!other) return count;
  const [startMs, endMs] = [Math.min(count.startMs, other.startMs), Math.max(count.endMs, other.endMs)];
  return { ...count, startMs, endMs, spans: count.spans + other.spans };
}

/** The losses that have yet to be reported, summed by queue and cause. */
class Losses {
  /** @type {Map<string, Map<string, Loss>>} */
  #byQueue = new Map();

  get isEmpty() {
    return this.#byQueue.size === 0;
  }

  /** @param {Loss} loss */
  add(loss) {
    const fits = this.#byQueue.size < MAX_QUEUES || this.#byQueue.has(queueKey(loss.queue));
    const queue = fits || isOfPublishes(loss) ? loss.queue : undefined;
    const byCause = this.#byQueue.get(queueKey(queue)) ?? new Map();
    byCause.set(loss.cause, sum({ ...loss, queue }, byCause.get(loss.cause)));
    this.#byQueue.set(queueKey(queue), byCause);
  }

  /** Removes all the losses, and returns them. */
  take() {
    const losses = [...this.#byQueue.values()].flatMap((byCause) => [...byCause.values()]);
    this.#byQueue.clear();
    return losses;
  }
}

/**
 * @param {Loss} loss
 * @returns {StatusRecord}
 */
function lossRecord(loss) {
  const ofPublishes = isOfPublishes(loss);
  const attributes = {
    "trailbeam.lost.spans": ofPublishes ? 0 : loss.spans,
    "trailbeam.lost.publishes": ofPublishes ? loss.spans : undefined,
    "trailbeam.lost.cause": loss.cause,
  };
  return { kind: "loss", queue: ofPublishes ? undefined : loss.queue, interval: loss, attributes };
}

/**
 * Compares by name, since a worker thread's losses arrive as copies.
 * @param {Loss} loss
 */
function isOfPublishes(loss) {
  return loss.queue?.name === PUBLISHES.name;
}

module.exports = { PUBLISHES, Losses, lossRecord, sum };
