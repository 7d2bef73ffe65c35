"use strict";
// Turns a publish to an SNS topic or an EventBridge bus into records. It never changes a request.

const { AwsCall, copyEntries } = require("./aws-call.js");
const { parseJson } = require("./text.js");

/** @import { Shape } from "../sqs/attributes.js" */
/** @import { Queue } from "../sqs/queues.js" */
/** @import { Answer } from "./aws-call.js" */
/** @import { Recorder } from "./recorder.js" */
/** @import { Entry } from "./records.js" */

/**
 * Starts recording a publish. Returns undefined if it is not to be recorded.
 * @param {Recorder} recorder
 * @param {string} operation
 * @param {Shape} input
 * @param {string | undefined} region
 */
function beginPublish(recorder, operation, input, region) {
  if (operation === "PutEvents") {
    // A global endpoint passes events to either of two regions.
    const busRegion = input.EndpointId ? undefined : region;
    const busOf = (/** @type {Shape} */ { EventBusName: name }) =>
      recorder.queue(name && typeof name === "string" ? name : "default", busRegion);
    return new PublishCall(recorder, operation, input, input.Entries, busOf);
  }
  const address = input.TopicArn || input.TargetArn;
  // A text to a phone number has no ARN, and a mobile endpoint's ARN has a path.
  const topic = typeof address === "string" && !address.includes("/") && recorder.queue(address, region);
  const entries = operation === "Publish" ? [input] : input.PublishBatchRequestEntries;
  return topic ? new PublishCall(recorder, operation, input, entries, () => topic) : undefined;
}

class PublishCall {
  #recorder;
  #operation;
  #requests;
  #destinationOf;

  /**
   * @param {Recorder} recorder
   * @param {string} operation
   * @param {Shape} input
   * @param {unknown} entries
   * @param {(request: Shape) => Queue | undefined} destinationOf
   */
  constructor(recorder, operation, input, entries, destinationOf) {
    this.#recorder = recorder;
    this.#operation = operation;
    this.#requests = copyEntries(entries);
    this.#destinationOf = destinationOf;
    this.input = input;
    this.awsCall = new AwsCall(recorder, operation, "publish");
  }

  /** @param {Shape} output */
  succeeded(output) {
    this.#record((request, index) => {
      if (this.#operation === "Publish") return { result: "ok", response: output };
      if (this.#operation === "PublishBatch") return this.awsCall.answerFromBatch(request, output);
      // Events are matched by position, which says nothing if some answers are missing.
      const response = output.Entries?.length === this.#requests.length ? output.Entries[index] : undefined;
      if (response?.EventId) return { result: "ok", response };
      const code = response?.ErrorCode;
      // After InternalFailure or InternalException, EventBridge may still have acted.
      return this.awsCall.failedEntry(code, typeof code === "string" && !code.startsWith("Internal"));
    });
  }

  /**
   * @param {unknown} error
   * @param {boolean} sawUntracked
   */
  failed(error, sawUntracked) {
    this.#record(() => this.awsCall.answerFromError(error, sawUntracked));
  }

  /**
   * Adds a record for each topic or bus. The entries of one PutEvents may name several.
   * @param {(request: Shape, index: number) => Answer} answerOf
   */
  #record(answerOf) {
    const interval = this.awsCall.end();
    if (this.#requests.length > 1) this.awsCall.attributes["trailbeam.batch_size"] = this.#requests.length;
    /** @type {Map<Queue, Entry[]>} */
    const byDestination = new Map();
    this.#requests.forEach((request, index) => {
      const destination = this.#destinationOf(request);
      if (!destination) return;
      if (!byDestination.has(destination)) byDestination.set(destination, []);
      byDestination.get(destination)?.push(this.#entry(request, answerOf(request, index)));
    });
    byDestination.forEach((entries, to) => this.awsCall.record("publish", to, interval, entries));
  }

  /**
   * @param {Shape} request
   * @param {Answer} answer
   * @returns {Entry}
   */
  #entry(request, { result, errorType, response }) {
    const { tagger, hasher } = this.#recorder;
    /** @type {Entry["attributes"]} */
    const attributes = {
      "trailbeam.result": result,
      "error.type": errorType,
      "messaging.message.id": response?.MessageId ?? response?.EventId,
    };
    this.#recorder.addGroup(attributes, request.MessageGroupId, response?.SequenceNumber);
    if (!tagger.hasRules && !hasher.hasOwnKey) return { attributes };
    if (this.#operation === "PutEvents") {
      return { attributes, tags: tagger.hasRules ? tagger.read(asEvent(request), undefined) : undefined };
    }
    const body = bodyForSqs(request);
    // No queue has a copy of a message that SNS refused.
    if (result !== "error") attributes["trailbeam.body_fingerprint"] = hasher.fingerprintOfPublished(body);
    return { attributes, tags: tagger.read(body, request.MessageAttributes) };
  }
}

/**
 * Returns the message that a subscribed queue gets. With MessageStructure, each protocol has its own.
 * @param {Shape} request
 */
function bodyForSqs({ Message, MessageStructure }) {
  const byProtocol = MessageStructure === "json" ? parseJson(Message) : undefined;
  // SNS ignores a protocol whose message is not a string.
  return typeof byProtocol?.sqs === "string" ? byProtocol.sqs : (byProtocol?.default ?? Message);
}

/**
 * Returns an entry as a queue gets it, so that a tag's path finds the same value at both ends.
 * @param {Shape} request
 */
function asEvent({ DetailType, Source, Detail }) {
  const [type, source, detail] = [DetailType, Source, Detail].map((text) =>
    typeof text === "string" ? text : null,
  );
  return `{"detail-type":${JSON.stringify(type)},"source":${JSON.stringify(source)},"detail":${detail || null}}`;
}

module.exports = { beginPublish };
