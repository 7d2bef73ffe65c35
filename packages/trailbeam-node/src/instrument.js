"use strict";
// Turns recording on and off, and delivers what is pending when the thread exits.

const { performance } = require("node:perf_hooks");
const { isDeepStrictEqual } = require("node:util");
const { NO_PROGRESS_TIMEOUT_MS, openExporters } = require("./export/exporter.js");
const { forgetWarnings, guarded, warnOnce } = require("./guard.js");
const awsSdk = require("./integrations/aws-sdk.js");
const { cancelImportHook, whenClientsLoad } = require("./integrations/import-hook.js");
const { Recorder } = require("./recording/recorder.js");
const { SettingError, isDisabled, readSettings } = require("./settings.js");
const { awaitWorkers, watchWorkers } = require("./export/worker-threads.js");
const { onSigterm } = require("./sigterm.js");

/** @import { Options } from "./index.d.ts" */

const DEFAULT_FLUSH_MS = 5000;
// Leaves time to end within a second of the signal.
const SIGTERM_TIMEOUT_MS = 850;

/** @type {Recorder | undefined} */
let active;
/** @type {Recorder | undefined} it outlives `active`, so that flush() can report what it failed to deliver */
let latest;
/** @type {Options} all that `instrument` has been given */
let givenOptions = {};
/** @type {unknown[]} the `clients` among them */
let givenClients = [];

function activeRecorder() {
  return active;
}

/** @param {Options} [options] */
function instrument(options) {
  if (turnOn(options) === false && givenClients.length === 0) {
    warnOnce(
      "@aws-sdk/client-sqs is not where Trailbeam can load it; name your clients, as in instrument({ clients: [SQSClient, SNSClient] })",
    );
  }
}

/**
 * Applies the options and patches the AWS SDK. Returns false if recording is on but that SDK is not installed.
 * @param {Options} [options]
 */
function turnOn(options) {
  return guarded(() => {
    if (options != null && typeof options !== "object") {
      return warnOnce("instrument() takes an object, such as { endpoint }; nothing has changed");
    }
    const { clients = [], ...settings } = options ?? {};
    if (!active || Object.keys(settings).length > 0) apply((givenOptions = { ...givenOptions, ...settings }));
    givenClients = [...new Set([...givenClients, clients].flat())].filter(Boolean);
    if (!active) return undefined;
    /** @type {Parameters<typeof whenClientsLoad>[0]} */
    const patch = (client, scope) => guarded(() => awsSdk.patch(client, activeRecorder, scope));
    for (const client of givenClients) patch(client);
    return whenClientsLoad(patch);
  });
}

/** @param {Options} options */
function apply(options) {
  const settings = isDisabled(options) ? undefined : usableSettings(options);
  if (!settings) return void turnOff();
  if (isDeepStrictEqual(active?.settings, settings)) return;
  settings.warnings.forEach(warnOnce);
  if (!latest) {
    // "exit" also comes with process.exit() and on an uncaught error, which "beforeExit" does not.
    process.on("exit", () => guarded(closeAll));
    watchWorkers((loss) => guarded(() => countWorkerLoss(loss)));
  }
  const previous = active;
  active = latest = new Recorder(settings, previous);
  if (previous?.settings.endpoint === settings.endpoint) active.exporter.takeOverPolls(previous.exporter);
  void previous?.exporter.close();
  onSigterm(settings.flushOnSigterm ? deliverOnSigterm : undefined);
}

/** @param {Options} options */
function usableSettings(options) {
  try {
    return readSettings(options);
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    return void warnOnce(`not recording: ${error.message}`);
  }
}

function turnOff() {
  const previous = active;
  active = undefined;
  guarded(awsSdk.unpatchAll);
  cancelImportHook();
  onSigterm(undefined);
  return previous?.exporter.close();
}

async function uninstrument() {
  [givenOptions, givenClients] = [{}, []];
  await turnOff();
  forgetWarnings();
}

async function flush(timeoutMs = DEFAULT_FLUSH_MS) {
  const options = {
    timeoutMs: typeof timeoutMs === "number" && !Number.isNaN(timeoutMs) ? timeoutMs : DEFAULT_FLUSH_MS,
  };
  const open = [...openExporters];
  const abandoned = latest && !open.includes(latest.exporter) && latest.exporter.buffer.pendingSpans > 0;
  const delivered = await Promise.all(open.map((exporter) => exporter.flush(options)));
  return !abandoned && delivered.every(Boolean);
}

/** @param {import("./export/losses.js").Loss} loss */
function countWorkerLoss(loss) {
  warnOnce("a worker thread ended with records that the server had not accepted; await flush() in it first");
  latest?.countLoss(loss);
}

function closeAll() {
  awaitWorkers(NO_PROGRESS_TIMEOUT_MS).forEach(countWorkerLoss);
  for (const exporter of [...openExporters]) exporter.closeBlocking();
}

/** @param {boolean} endsNow false if the program has a listener of its own, and so may run on */
function deliverOnSigterm(endsNow) {
  const deadline = performance.now() + SIGTERM_TIMEOUT_MS;
  if (endsNow) awaitWorkers(SIGTERM_TIMEOUT_MS / 2).forEach(countWorkerLoss);
  for (const exporter of [...openExporters]) {
    const timeoutMs = deadline - performance.now();
    if (endsNow) exporter.closeBlocking(timeoutMs);
    else exporter.flushBlocking({ timeoutMs });
  }
}

module.exports = { activeRecorder, instrument, turnOn, uninstrument, flush };
