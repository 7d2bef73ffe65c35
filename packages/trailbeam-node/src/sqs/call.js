"use strict";
// Turns one SQS call, with its input and its response or error, into a record.

const { removeAddedAttributes, addRequiredAttributes } = require("./attributes.js");
const { AwsCall, copyEntries } = require("../recording/aws-call.js");

/** @import { Shape } from "./attributes.js" */
/** @import { Interval } from "../recording/process.js" */
/** @import { Answer } from "../recording/aws-call.js" */
/** @import { Recorder } from "../recording/recorder.js" */
/** @import { Entry } from "../recording/records.js" */

/** @typedef {"send" | "receive" | "delete" | "change_visibility" | "purge" | "redrive"} Kind */

/** @type {Map<string, Kind>} */
const KINDS = new Map([
  ["SendMessage", "send"],
  ["SendMessageBatch", "send"],
  ["ReceiveMessage", "receive"],
  ["DeleteMessage", "delete"],
  ["DeleteMessageBatch", "delete"],
  ["ChangeMessageVisibility", "change_visibility"],
  ["ChangeMessageVisibilityBatch", "change_visibility"],
  ["PurgeQueue", "purge"],
  ["StartMessageMoveTask", "redrive"],
]);
const MAX_SECONDS = 10 ** 9;

/**
 * Starts recording a call. Returns undefined if it is not to be recorded.
 * @param {Recorder} recorder
 * @param {string} operation one of KINDS
 * @param {Shape} input
 * @param {string | undefined} region
 */
function beginSqsCall(recorder, operation, input, region) {
  const address = input.QueueUrl ?? input.SourceArn;
  const queue = typeof address === "string" && recorder.queue(address, region);
  return queue ? new SqsCall(recorder, operation, queue, input) : undefined;
}

class SqsCall {
  #recorder;
  #operation;
  #kind;
  #queue;
  #callerInput;
  #requests;

  /**
   * @param {Recorder} recorder
   * @param {string} operation
   * @param {import("./queues.js").Queue} queue
   * @param {Shape} input
   */
  constructor(recorder, operation, queue, input) {
    this.#recorder = recorder;
    this.#operation = operation;
    this.#kind = /** @type {Kind} */ (KINDS.get(operation));
    this.#queue = queue;
    // A copy, since a caller may reuse its objects while the call is under way.
    this.#callerInput = { ...input };
    this.#requests = operation.endsWith("Batch") ? copyEntries(input.Entries) : [this.#callerInput];
    this.input =
      this.#kind === "receive" ? addRequiredAttributes(input, recorder.tagger.attributeNames) : input;
    this.awsCall = new AwsCall(recorder, operation, this.#kind);
  }

  /**
   * Records the call, and removes from `output` what only Trailbeam asked for.
   * @param {Shape} output
   */
  succeeded(output) {
    const interval = this.awsCall.end();
    if (this.#kind === "receive") {
      const messages = output.Messages ?? [];
      try {
        this.#recordReceive(interval, messages);
      } finally {
        removeAddedAttributes(messages, this.#callerInput, this.input);
      }
    } else if (this.#kind === "purge" || this.#kind === "redrive") {
      this.#recorder.add({ kind: this.#kind, queue: this.#queue, interval, attributes: {} });
    } else if (this.#operation.endsWith("Batch")) {
      const entryOf = (/** @type {Shape} */ request) =>
        this.#entry(request, this.awsCall.answerFromBatch(request, output));
      this.#record(interval, this.#requests.map(entryOf));
    } else {
      this.#record(interval, [this.#entry(this.#callerInput, { result: "ok", response: output })]);
    }
  }

  /**
   * Records a call that threw.
   * @param {unknown} error
   * @param {boolean} sawUntracked
   */
  failed(error, sawUntracked) {
    const interval = this.awsCall.end();
    const answer = this.awsCall.answerFromError(error, sawUntracked);
    if (this.#kind === "receive") {
      this.#recorder.countPoll(this.#queue, interval, { errorType: answer.errorType });
    } else {
      this.#record(
        interval,
        this.#requests.map((request) => this.#entry(request, answer)),
      );
    }
  }

  /**
   * @param {Interval} interval
   * @param {Shape[]} messages
   */
  #recordReceive(interval, messages) {
    const { VisibilityTimeout, WaitTimeSeconds } = this.#callerInput;
    // Without WaitTimeSeconds the queue's own setting applies, which shows only in how long the call took.
    const isLong = WaitTimeSeconds == null ? interval.endMs - interval.startMs >= 1000 : WaitTimeSeconds > 0;
    this.#recorder.countPoll(this.#queue, interval, { messages: messages.length, isLong });
    this.awsCall.attributes["trailbeam.visibility_timeout_s"] = seconds(VisibilityTimeout);
    const entries = messages
      .filter((message) => message.MessageId && message.ReceiptHandle)
      .map((message) => ({
        messageId: message.MessageId,
        receiptHandle: message.ReceiptHandle,
        attributes: message.Attributes,
        body: message.Body,
        md5OfBody: message.MD5OfBody,
        messageAttributes: message.MessageAttributes,
      }))
      .map((message) => this.#recorder.addDelivery(this.#queue, message).entry);
    this.#record(interval, entries);
  }

  /**
   * @param {Interval} interval
   * @param {(Entry | undefined)[]} found
   */
  #record(interval, found) {
    const [kind, entries] = [this.#kind, found.filter((entry) => entry !== undefined)];
    if (kind === "purge" || kind === "redrive") return;
    if (entries.length > 1 && kind !== "send")
      this.awsCall.attributes["trailbeam.batch_size"] = entries.length;
    this.awsCall.record(kind, this.#queue, interval, entries);
  }

  /**
   * Returns one message's part of a send, delete or visibility change.
   * @param {Shape} request
   * @param {Answer} answer
   * @returns {Entry | undefined}
   */
  #entry(request, { result, errorType, response }) {
    const recorder = this.#recorder;
    if (this.#kind === "send") {
      const attributes = {
        "trailbeam.result": result,
        "error.type": errorType,
        "messaging.message.id": response?.MessageId,
        "trailbeam.body_fingerprint": recorder.hasher.fingerprint(response?.MD5OfMessageBody),
        "trailbeam.delay_s": seconds(request.DelaySeconds),
      };
      recorder.addGroup(attributes, request.MessageGroupId, response?.SequenceNumber);
      return { attributes, tags: recorder.tagger.read(request.MessageBody, request.MessageAttributes) };
    }
    if (!request.ReceiptHandle || typeof request.ReceiptHandle !== "string") return undefined;
    const handleHash = recorder.hashHandle(request.ReceiptHandle);
    const delivery = recorder.deliveries.get(handleHash);
    const deletes = this.#kind === "delete";
    const isSkipped = deletes && delivery && !delivery.handled && recorder.blocks.areUsedOn(delivery.queue);
    const attributes = {
      "trailbeam.result": result,
      "error.type": errorType,
      "messaging.message.id": delivery?.messageId,
      "trailbeam.handle_hash": handleHash,
      "trailbeam.visibility_timeout_s": deletes ? undefined : seconds(request.VisibilityTimeout),
      "trailbeam.expects_outcome": (deletes && recorder.blocks.isOpen(handleHash)) || undefined,
      "trailbeam.handling_state": isSkipped ? "skipped" : undefined,
    };
    return { attributes, tags: undefined };
  }
}

/** @param {any} value */
function seconds(value) {
  return Number.isInteger(value) && value >= 0 && value <= MAX_SECONDS ? Number(value) : undefined;
}

module.exports = { KINDS, beginSqsCall };
