"use strict";
// Finds the AWS SDK's clients for SQS, SNS and EventBridge without loading them ahead of the program.
//
// Tracers such as OpenTelemetry's patch the AWS SDK while it loads. If Trailbeam loaded it before they
// were set up, the program would lose its AWS spans.

const Module = require("node:module");
const { clearInterval, setInterval } = require("node:timers");
const { warnOnce } = require("../guard.js");

/** @typedef {{ name: string, className: string }} ClientPackage */

const CHECK_EVERY_MS = 500;
/** @type {ClientPackage[]} */
const PACKAGES = [
  { name: "@aws-sdk/client-sqs", className: "SQSClient" },
  { name: "@aws-sdk/client-sns", className: "SNSClient" },
  { name: "@aws-sdk/client-eventbridge", className: "EventBridgeClient" },
];

/** @type {(() => void) | undefined} */
let removeHook;

/**
 * Calls `onLoaded` with each client class, now or when the program loads it. Returns whether any is installed.
 * @param {(client: unknown, options?: { allServices: boolean }) => void} onLoaded
 */
function whenClientsLoad(onLoaded) {
  cancelImportHook();
  // Bundles, test runners and Yarn's Plug'n'Play load files in their own ways, which cannot be hooked.
  if (!(module instanceof Module) || process.versions.pnp) {
    try {
      // A literal name lets bundlers put in their copy. Naming the other two packages would load them in
      // programs that never publish, so their clients are reached through the base class that all share.
      onLoaded(require("@aws-sdk/client-sqs").SQSClient, { allServices: true });
      return true;
    } catch {
      return false;
    }
  }
  const installed = installedPackages();
  const anyInstalled = installed.size > 0;
  takeLoaded(installed, onLoaded);
  if (installed.size > 0) addHook(installed, onLoaded);
  return anyInstalled;
}

/** Returns the packages that are installed, by the path of their main file. */
function installedPackages() {
  /** @type {Map<string, ClientPackage>} */
  const installed = new Map();
  for (const each of PACKAGES) {
    try {
      installed.set(Module.createRequire(__filename).resolve(each.name), each);
    } catch {
      // All three are optional.
    }
  }
  return installed;
}

/**
 * Passes on the class of each package that has been loaded, removes it from `awaited`, and returns their names.
 * @param {Map<string, ClientPackage>} awaited
 * @param {(client: unknown) => void} onLoaded
 */
function takeLoaded(awaited, onLoaded) {
  return [...awaited].flatMap(([path, { name, className }]) => {
    const client = Module.createRequire(path).cache[path]?.exports?.[className];
    if (!client) return [];
    awaited.delete(path);
    onLoaded(client);
    return name;
  });
}

/**
 * Calls `onLoaded` whenever Node.js has run one of the awaited CommonJS files, for a `require` or an `import`.
 * @param {Map<string, ClientPackage>} awaited
 * @param {(client: unknown) => void} onLoaded
 */
function addHook(awaited, onLoaded) {
  const prototype = /** @type {any} */ (Module.prototype);
  const original = prototype.load;
  /**
   * @this {NodeJS.Module}
   * @param {unknown[]} args
   */
  function load(...args) {
    const result = original.apply(this, args);
    const loaded = awaited.get(this.filename);
    if (loaded) {
      awaited.delete(this.filename);
      if (awaited.size === 0) cancelImportHook();
      onLoaded(this.exports[loaded.className]);
    }
    return result;
  }
  prototype.load = load;
  // An ES module loader that supplies the source of CommonJS files runs them without `load`.
  const timer = setInterval(() => {
    for (const name of takeLoaded(awaited, onLoaded)) {
      warnOnce(
        `a custom loader ran ${name}, so its first calls may be missing; call instrument() after importing it`,
      );
    }
    if (awaited.size === 0) cancelImportHook();
  }, CHECK_EVERY_MS).unref();
  removeHook = () => {
    clearInterval(timer);
    awaited.clear();
    if (prototype.load === load) prototype.load = original;
  };
}

function cancelImportHook() {
  removeHook?.();
  removeHook = undefined;
}

module.exports = { whenClientsLoad, cancelImportHook };
