"use strict";
// Records one Lambda invocation: a receive for each SQS record on arrival, and an outcome for each at the end.

const { NO_PROGRESS_TIMEOUT_MS } = require("../export/exporter.js");
const { classOf } = require("../guard.js");
const { currentParent } = require("../recording/otel-context.js");
const { arrival, instant, renewIfSnapshot } = require("../recording/process.js");
const { parseJson } = require("../recording/text.js");
const { locationOf } = require("../recording/work.js");
const { lambdaContextOf, readEvent } = require("./events.js");
const { readReply } = require("./replies.js");

/** @import { Entry, SpanAttributes } from "../recording/records.js" */
/** @import { Delivery } from "../sqs/handle-cache.js" */
/** @import { Queue } from "../sqs/queues.js" */
/** @import { ReplyResult } from "./replies.js" */

/** @typedef {{ reply: any } | { error: any }} Ending */
/** @typedef {{ delivery: Delivery, entry: Entry }} Received */

// The longest wait for a server that keeps accepting, which a batch of 10,000 needs.
const MAX_FLUSH_MS = 3000;
// Left for the runtime to send the reply.
const REPLY_MARGIN_MS = 250;
// After a flush has timed out, invocations skip theirs for this long, or until the server answers.
const SKIP_FLUSH_MS = 60_000;
// Keeps one record, with the most tags that its entries can have, to a few megabytes.
const MAX_ENTRIES_PER_RECORD = 64;

class Invocation {
  /** @type {string | undefined} */
  messageId;
  /** @type {import("../recording/tags.js").Tags} */
  tags = new Map();
  ended = false;
  /** @type {import("./events.js").SqsEvent["durable"]} */
  durable;
  #recorder;
  #context;
  #batch;
  #parent = currentParent();
  /** @type {Map<string, { queue: Queue | undefined, received: Received[] }>} by ARN, since the handler may change the event */
  #sources = new Map();

  /**
   * @param {import("../recording/recorder.js").Recorder} recorder
   * @param {unknown} context
   * @param {boolean} reportsFailures
   */
  constructor(recorder, context, reportsFailures) {
    renewIfSnapshot();
    this.invocation = { id: requestIdOf(context) };
    this.#recorder = recorder;
    this.#context = context;
    this.#batch = { messageIds: /** @type {Set<string>} */ (new Set()), reportsFailures, fromPipe: false };
  }

  /** @param {unknown} event */
  receive(event) {
    const [interval, timeLeftMs] = [arrival(), this.#timeLeftMs()];
    const { records, fromPipe, durable } = readEvent(event, this.#context);
    [this.#batch.fromPipe, this.durable] = [fromPipe, durable];
    for (const [index, record] of records.entries()) {
      const arn = record.eventSourceARN;
      const source = this.#sources.get(arn) ?? { queue: this.#recorder.queue(arn), received: [] };
      this.#sources.set(arn, source);
      this.#batch.messageIds.add(record.messageId);
      if (!source.queue) continue;
      const received = this.#recorder.addDelivery(source.queue, record);
      received.delivery.handled = false;
      this.#recorder.blocks.forget(received.delivery.handleHash);
      if (records.length > 1) received.entry.attributes["trailbeam.batch_index"] = index;
      source.received.push(received);
    }
    if (records.length === 1) this.messageId = records[0].messageId;
    const attributes = {
      // A durable function's delivery outlives the invocation.
      "trailbeam.time_left_ms": durable ? undefined : timeLeftMs,
      "trailbeam.batch_size": records.length > 1 ? records.length : undefined,
    };
    for (const { queue, received } of this.#sources.values()) {
      if (!queue) continue;
      this.#recorder.countPoll(queue, interval, { messages: received.length, byLambda: true });
      this.#record(
        "receive",
        queue,
        interval,
        attributes,
        received.map(({ entry }) => entry),
      );
    }
    // A timeout kills the process without notice, so the receives are sent while the handler runs.
    this.#recorder.exporter.sendNow();
  }

  /** @param {Ending} ending */
  end(ending) {
    this.ended = true;
    const result = this.#sources.size > 0 && this.#resultOf(ending);
    if (!result) return;
    const interval = instant();
    const attributes = {
      "trailbeam.response_fault": result.fault?.text,
      "trailbeam.response_fault_code": result.fault?.code,
      "trailbeam.has_failure_list": result.listed && true,
      "error.type": result.errorType,
      "trailbeam.error.location": "error" in ending ? locationOf(ending.error) : undefined,
    };
    for (const { queue, received } of this.#sources.values()) {
      if (queue) this.#record("outcome", queue, interval, attributes, this.#outcomes(received, result));
    }
  }

  /** Waits, within limits, until the records are delivered. Lambda freezes the process once it has the reply. */
  flush() {
    const options = this.#flushOptions();
    return options ? this.#recorder.exporter.flush(options) : this.#recorder.exporter.sendNow();
  }

  flushBlocking() {
    const options = this.#flushOptions();
    return options ? this.#recorder.exporter.flushBlocking(options) : this.#recorder.exporter.sendNow();
  }

  #flushOptions() {
    const timeoutMs = Math.min((this.#timeLeftMs() ?? Infinity) - REPLY_MARGIN_MS, MAX_FLUSH_MS);
    const waits = timeoutMs > 0 && !this.#recorder.exporter.timedOutWithin(SKIP_FLUSH_MS);
    return waits ? { timeoutMs, noProgressTimeoutMs: NO_PROGRESS_TIMEOUT_MS } : undefined;
  }

  /**
   * Returns what becomes of the batch, or undefined if a durable execution goes on in a later invocation.
   * @param {Ending} ending
   * @returns {ReplyResult | undefined}
   */
  #resultOf(ending) {
    const { durable } = this;
    if ("error" in ending) {
      const invokedAgain = durable === "outermost" || (durable && ending.error?.isUnrecoverableInvocation);
      return invokedAgain ? undefined : { outcome: "error", errorType: classOf(ending.error) };
    }
    if (this.#timeLeftMs() === 0) return durable ? undefined : { outcome: "timeout" };
    if (durable !== "outermost") return readReply(ending.reply, this.#batch);
    const { Status, Result = "null", Error } = ending.reply ?? {};
    if (Status === "FAILED") return { outcome: "error", errorType: String(Error?.ErrorType || "Error") };
    // A result that is too large for a reply is checkpointed instead, and so cannot be read here.
    return Status === "SUCCEEDED" && Result ? readReply(parseJson(Result), this.#batch) : undefined;
  }

  /**
   * @param {Received[]} received one queue's records, in the order of the batch
   * @param {ReplyResult} result
   * @returns {Entry[]}
   */
  #outcomes(received, result) {
    // A durable function's replay does not run the blocks again that its finished steps held.
    const showsSkips = !this.durable && received.some(({ delivery }) => delivery.handled);
    const failedGroups = new Set();
    const tags = this.tags.size > 0 ? new Map(this.tags) : undefined;
    return received.map(({ delivery: { messageId, handleHash, queue, handled }, entry }) => {
      const isListed = result.listed?.has(messageId);
      const isSkipped = showsSkips && !handled;
      const isOpen = result.outcome !== "error" && this.#recorder.blocks.isOpen(handleHash);
      // Standard queues have groups too, for fairness, but keep no order in them.
      const group = queue.name.endsWith(".fifo") ? entry.attributes["trailbeam.group_id"] : undefined;
      const followsFailure =
        !isListed && failedGroups.size > 0 && (isSkipped || (group && failedGroups.has(group)));
      if (isListed) failedGroups.add(group);
      const attributes = {
        "messaging.message.id": messageId,
        "trailbeam.handle_hash": handleHash,
        "trailbeam.outcome": isListed ? result.listedOutcome : result.outcome,
        "trailbeam.handling_state": isSkipped ? "skipped" : isOpen ? "open" : undefined,
        "trailbeam.follows_failure": followsFailure ? true : undefined,
      };
      return { attributes, tags };
    });
  }

  /**
   * @param {"receive" | "outcome"} kind
   * @param {Queue} queue
   * @param {import("../recording/process.js").Interval} interval
   * @param {SpanAttributes} own
   * @param {Entry[]} all
   */
  #record(kind, queue, interval, own, all) {
    const attributes = { ...own, "trailbeam.via": "lambda", "faas.invocation_id": this.invocation.id };
    const operation = kind === "receive" ? "receive" : "process";
    for (let start = 0; start < all.length; start += MAX_ENTRIES_PER_RECORD) {
      const entries = all.slice(start, start + MAX_ENTRIES_PER_RECORD);
      this.#recorder.add({ kind, operation, queue, interval, parent: this.#parent, attributes, entries });
    }
  }

  /** Returns undefined under the stand-in contexts that users' own tests pass. */
  #timeLeftMs() {
    const context = lambdaContextOf(this.#context);
    const remaining = context?.getRemainingTimeInMillis;
    const ms = typeof remaining === "function" ? remaining.call(context) : undefined;
    return Number.isFinite(ms) ? Math.max(0, Math.floor(ms)) : undefined;
  }
}

/**
 * @param {unknown} context
 * @returns {string | undefined}
 */
function requestIdOf(context) {
  const id = lambdaContextOf(context)?.awsRequestId;
  return typeof id === "string" ? id : undefined;
}

module.exports = { Invocation, requestIdOf };
