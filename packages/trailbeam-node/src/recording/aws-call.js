"use strict";
// What the recording of every AWS call shares: its times and ticks, its attempts, and whether AWS acted.

const { classOf } = require("../guard.js");
const { currentParent } = require("./otel-context.js");
const { beginCall } = require("./process.js");
const { currentWork } = require("./work.js");

/** @import { Shape } from "../sqs/attributes.js" */
/** @import { Interval } from "./process.js" */
/** @import { Entry, MessageRecord, SpanAttributes } from "./records.js" */

/**
 * What became of one entry of a call.
 * @typedef {{ result: "ok" | "error" | "unknown", errorType?: string | undefined, response?: Shape }} Answer
 */

/** `SqsCall` and `PublishCall` each have one, and give it their entries to record. */
class AwsCall {
  /** @type {(number | undefined)[]} the status of each HTTP attempt, or undefined if it got no response */
  #statuses = [];
  /** @type {unknown} */
  #dateHeader;
  #recorder;
  #operation;
  #isPoll;
  #parent = currentParent();
  #stopTimer;

  /**
   * @param {import("./recorder.js").Recorder} recorder
   * @param {string} operation
   * @param {string} kind
   */
  constructor(recorder, operation, kind) {
    const work = currentWork();
    this.#recorder = recorder;
    this.#operation = operation;
    this.#isPoll = kind === "receive";
    /** @type {SpanAttributes} those that all of its spans have */
    this.attributes = {
      "faas.invocation_id": work?.invocation?.id,
      "trailbeam.parent_message_id": kind === "send" || kind === "publish" ? work?.messageId : undefined,
    };
    this.#stopTimer = beginCall();
    if (!this.#isPoll) recorder.callsUnderWay += 1;
  }

  /**
   * Notes one HTTP attempt.
   * @param {{ statusCode?: number, headers?: Record<string, string> } | undefined} response
   */
  attempted(response) {
    this.#statuses.push(response?.statusCode);
    this.#dateHeader = response?.headers?.date ?? this.#dateHeader;
  }

  /** Ends the call, and returns its interval. */
  end() {
    if (!this.#isPoll) this.#recorder.callsUnderWay -= 1;
    const interval = this.#stopTimer();
    this.#recorder.clockOffset.measure(interval, this.#dateHeader);
    if (this.#statuses.length > 1) this.attributes["trailbeam.attempts"] = this.#statuses.length;
    return interval;
  }

  /**
   * Returns the answer for a call that threw: refused or, if AWS may have acted on any attempt, unknown.
   * @param {any} error
   * @param {boolean} sawUntracked whether the client has meanwhile made a request that belongs to no known call
   * @returns {Answer & { errorType: string }}
   */
  answerFromError(error, sawUntracked) {
    // `Code` is the name that other AWS SDKs report, and `code` is the system's, such as ECONNRESET.
    const codes = [error?.Code, error?.Error?.Code, error?.syscall && error.code];
    const errorType = codes.find((text) => text && typeof text === "string") ?? classOf(error);
    // The caller's middleware can hide attempts from us. The AWS SDK's count alone is no proof of that:
    // older clients also count an attempt that was never sent, for lack of credentials.
    const unseen = sawUntracked && error?.$metadata?.attempts > this.#statuses.length;
    return { result: !unseen && this.#statuses.every(isRefusal) ? "error" : "unknown", errorType };
  }

  /**
   * Returns one entry's answer, from the `Successful` and `Failed` of an SQS or SNS batch.
   * @param {Shape} request
   * @param {Shape} output
   * @returns {Answer}
   */
  answerFromBatch(request, output) {
    const isFor = (/** @type {Shape} */ { Id }) => Id === String(request.Id);
    const response = output.Successful?.find(isFor);
    if (response) return { result: "ok", response };
    const failure = output.Failed?.find(isFor);
    return this.failedEntry(failure?.Code, failure?.SenderFault === true);
  }

  /**
   * Returns the answer for an entry that failed in a call that succeeded.
   * @param {string | undefined} errorType
   * @param {boolean} isSendersFault a failure that is AWS's own fault is no proof that nothing happened
   * @returns {Answer}
   */
  failedEntry(errorType, isSendersFault) {
    const isRefused = isSendersFault && this.#statuses.slice(0, -1).every(isRefusal);
    return { result: isRefused ? "error" : "unknown", errorType };
  }

  /**
   * @param {MessageRecord["kind"]} kind
   * @param {MessageRecord["queue"]} queue
   * @param {Interval} interval
   * @param {Entry[]} entries
   */
  record(kind, queue, interval, entries) {
    if (entries.length === 0) return;
    const [operation, parent, attributes] = [this.#operation, this.#parent, this.attributes];
    this.#recorder.add({ kind, operation, queue, interval, parent, attributes, entries });
  }
}

/**
 * Returns copies of a call's entries, since a caller may reuse its objects while the call is under way.
 * @param {unknown} entries
 * @returns {Shape[]}
 */
function copyEntries(entries) {
  return Array.isArray(entries) ? entries.filter(Boolean).map((entry) => ({ ...entry })) : [];
}

/**
 * Whether an HTTP status shows that AWS did nothing. After a timeout, a 5xx or a broken response, it may have acted.
 * @param {number | undefined} status
 */
function isRefusal(status) {
  return status !== undefined && status >= 300 && status < 500 && status !== 408;
}

module.exports = { AwsCall, copyEntries };
