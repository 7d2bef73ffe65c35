"use strict";
// Patches the AWS SDK's clients for SQS, SNS and EventBridge. They share no middleware stack, so a patched
// `send` adds our middleware to each client on its next call. That also reaches clients that already exist,
// and the aggregated classes such as SQS.

const { KINDS, beginSqsCall } = require("../sqs/call.js");
const { guarded, warnOnce } = require("../guard.js");
const { isSuppressed } = require("../recording/otel-context.js");
const { beginPublish } = require("../recording/publish-call.js");

/** @typedef {() => import("../recording/recorder.js").Recorder | undefined} GetRecorder */
/** @typedef {(args: any) => Promise<any>} Next */
/** @typedef {{ count: number }} Untracked a client's requests that belonged to no known call */

// The call is passed down in the arguments because, with `cacheMiddleware`, concurrent calls share one context.
const CALL = Symbol("trailbeam.call");
/** What is recorded, by service ID. Other services reuse the names Publish and PutEvents. */
const SERVICES = new Map([
  ["SQS", { operations: [...KINDS.keys()], begin: beginSqsCall }],
  ["SNS", { operations: ["Publish", "PublishBatch"], begin: beginPublish }],
  ["EventBridge", { operations: ["PutEvents"], begin: beginPublish }],
]);

/** @type {Map<object, () => void>} the patched prototypes, and how to restore each */
const patched = new Map();
const clientsWithMiddleware = new WeakSet();

/**
 * Replaces `send` on one service's client class in one copy of the AWS SDK.
 * @param {any} copy a class such as SQSClient, a subclass, or a client
 * @param {GetRecorder} getRecorder
 * @param {{ allServices?: boolean }} [options] whether to patch the base class of all services instead
 */
function patch(copy, getRecorder, { allServices } = {}) {
  let prototype = typeof copy === "function" ? copy.prototype : copy && Object.getPrototypeOf(copy);
  // Bundlers rename classes. SQSClient is the direct subclass of the base class of all services.
  const inheritsSend = (/** @type {object} */ below) => Object.getPrototypeOf(below)?.send;
  if (!prototype || !inheritsSend(prototype)) {
    return warnOnce(
      "the setting `clients` takes classes such as SQSClient, or their clients; one is left out",
    );
  }
  while (inheritsSend(Object.getPrototypeOf(prototype))) prototype = Object.getPrototypeOf(prototype);
  if (allServices) prototype = Object.getPrototypeOf(prototype);
  if (patched.has(prototype)) return;
  const own = Object.getOwnPropertyDescriptor(prototype, "send");

  /**
   * @this {any}
   * @param {unknown[]} args
   */
  function send(...args) {
    if (getRecorder() && !clientsWithMiddleware.has(this)) guarded(() => addMiddleware(this, getRecorder));
    // Looked up each time, since tracers patch the base class, perhaps later.
    return (own?.value ?? inheritsSend(prototype)).apply(this, args);
  }

  Object.defineProperty(prototype, "send", { value: send, writable: true, configurable: true });
  patched.set(prototype, () => {
    // If another library has since put its own on top, ours stays in place and records nothing.
    if (prototype.send !== send) return;
    if (own) Object.defineProperty(prototype, "send", own);
    else delete prototype.send;
  });
}

function unpatchAll() {
  for (const restore of patched.values()) restore();
  patched.clear();
}

/**
 * @param {any} client
 * @param {GetRecorder} getRecorder
 */
function addMiddleware(client, getRecorder) {
  clientsWithMiddleware.add(client);
  if (!SERVICES.has(client.config?.serviceId)) return;
  // Innermost of its step, so the caller's own middleware sees the caller's input and output.
  const options = { priority: "low", override: true };
  const untracked = { count: 0 };
  client.middlewareStack.add(callMiddleware(client, getRecorder, untracked), {
    ...options,
    step: "initialize",
    name: "trailbeam",
  });
  client.middlewareStack.add(attemptMiddleware(untracked), {
    ...options,
    step: "deserialize",
    name: "trailbeamAttempt",
  });
  // The handlers that `cacheMiddleware` kept from earlier calls lack our middleware.
  delete client.handlers;
}

/**
 * @param {any} client
 * @param {GetRecorder} getRecorder
 * @param {Untracked} untracked
 */
function callMiddleware(client, getRecorder, untracked) {
  return (/** @type {Next} */ next, /** @type {{ commandName?: string }} */ context) => {
    const operation = String(context.commandName).replace(/Command$/, "");
    const service = SERVICES.get(client.config.serviceId);
    if (!service?.operations.includes(operation)) return next;
    return async (/** @type {any} */ args) => {
      if (!getRecorder()) return next(args);
      let /** @type {string | undefined} */ region;
      try {
        region = await client.config.region();
      } catch {
        // The call itself is about to fail in the same way.
      }
      const recorder = getRecorder();
      const call = guarded(() =>
        recorder && args.input && !isSuppressed()
          ? service.begin(recorder, operation, args.input, region)
          : undefined,
      );
      if (!call) return next(args);
      const untrackedBefore = untracked.count;
      let result;
      try {
        result = await next({ ...args, input: call.input, [CALL]: call.awsCall });
      } catch (error) {
        guarded(() => call.failed(error, untracked.count > untrackedBefore));
        throw error;
      }
      guarded(() => call.succeeded(result.output));
      return result;
    };
  };
}

/** @param {Untracked} untracked */
function attemptMiddleware(untracked) {
  return (/** @type {Next} */ next) => async (/** @type {any} */ args) => {
    if (!args[CALL]) untracked.count += 1;
    let result;
    try {
      return (result = await next(args));
    } finally {
      args[CALL]?.attempted(result?.response);
    }
  };
}

module.exports = { patch, unpatchAll };
