/** A trace's spans as a tree. Nothing here recurses, as a trace may be thousands of levels deep. */

/** @import {TraceSpan, TouchedMessage, Trace} from "#api" */

/**
 * @typedef {object} Branch a span in its place
 * @property {TraceSpan} span
 * @property {Branch | null} parent
 * @property {Branch[]} children
 * @property {number} place among its siblings, from 1
 * @property {number} from nanoseconds after the start of the trace
 * @property {number} to
 * @property {number} size the spans beneath it
 * @property {number} failures how many of the spans beneath it failed
 * @property {Branch[]} attempts every attempt of the same call; empty unless it is a call
 * @property {Set<TouchedMessage>} messages that it handled, or called SQS about
 */

/** These are raised in place of a callee's error, by tenacity and by task groups. */
const REPORTING_ERRORS = new Set(["RetryError", "ExceptionGroup", "BaseExceptionGroup"]);

export class Tree {
  /** @type {Branch[]} depth first */
  branches = [];
  /** @type {Branch[]} */
  tops = [];
  /** @type {Map<string, Branch>} */
  byId = new Map();
  /** @type {Map<string, Branch[]>} */
  byPath = new Map();
  deepest = 0;

  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.length = this.offset(trace.end_unix_nano);
    /** @type {Branch[]} */
    const above = [];
    for (const span of trace.spans) above[span.depth] = this.#add(span, above[span.depth - 1] ?? null);
    for (const { parent, size, failures, span } of this.branches.toReversed()) {
      if (!parent) continue;
      parent.size += size + 1;
      parent.failures += failures + Number(span.status === "error");
    }
    for (const attempts of this.byPath.values())
      attempts.sort((one, other) => (one.span.attempt ?? 0) - (other.span.attempt ?? 0));
    for (const message of trace.messages)
      for (const each of this.touching(message)) each.messages.add(message);
    const first = this.tops.find(({ span }) => span.name === trace.name) ?? this.tops[0];
    this.root = first.attempts.at(-1) ?? first;
  }

  /**
   * Returns a time as nanoseconds after the trace's start. Since 1970 it is too large for a number.
   * @param {string} unixNano
   */
  offset(unixNano) {
    return Number(BigInt(unixNano) - BigInt(this.trace.start_unix_nano));
  }

  /** @param {TouchedMessage} message */
  touching({ step_paths: paths, spans, observed }) {
    return [
      ...paths.flatMap((path) => this.byPath.get(path) ?? []),
      ...spans.flatMap(({ parent_span_id: id }) => this.byId.get(id) ?? []),
      ...observed.flatMap(({ span_id: id }) => this.byId.get(id) ?? []),
    ];
  }

  /** @param {TraceSpan} span @param {Branch | null} parent */
  #add(span, parent) {
    const [from, siblings] = [this.offset(span.start_unix_nano), parent?.children ?? this.tops];
    /** @type {Branch} */
    const branch = {
      span,
      parent,
      children: [],
      place: siblings.length + 1,
      from,
      to: from + Math.max(0, span.duration_ns),
      size: 0,
      failures: 0,
      attempts: this.byPath.get(span.step_path ?? "") ?? [],
      messages: new Set(),
    };
    if (span.step_path) {
      branch.attempts.push(branch);
      this.byPath.set(span.step_path, branch.attempts);
    }
    siblings.push(branch);
    this.branches.push(branch);
    this.byId.set(span.span_id, branch);
    this.deepest = Math.max(this.deepest, span.depth);
    return branch;
  }
}

/** Whether the span is a function call, and not a block such as `handling`. @param {TraceSpan} span */
export function isFunction(span) {
  return span.step_path !== undefined && !span.block;
}

/** @param {TraceSpan} span @returns {{type: string, message: string, stack: string}} empty where unknown */
export function errorOf(span) {
  const recorded = {
    ...span.attributes,
    ...span.events.findLast(({ name }) => name === "exception")?.attributes,
  };
  const status = recorded["http.response.status_code"];
  return {
    type: String(recorded["exception.type"] ?? recorded["error.type"] ?? status ?? ""),
    message: String(recorded["exception.message"] ?? span.status_message ?? ""),
    stack: String(recorded["exception.stacktrace"] ?? ""),
  };
}

/** @param {TraceSpan} span */
export function methodOf(span) {
  const method = span.attributes["http.request.method"];
  return typeof method === "string" ? method : undefined;
}

/** @param {Branch[]} branches @param {"from" | "to"} end */
function latest(branches, end) {
  return branches.reduce(
    (found, each) => (found && found[end] > each[end] ? found : each),
    /** @type {Branch | undefined} */ (undefined),
  );
}

/** Returns the class of a span's error, without its module. @param {TraceSpan} span */
function errorClass(span) {
  return errorOf(span).type.split(".").at(-1) ?? "";
}

/**
 * Whether a function failed with its callee's error, or with one that only reports it. If not, it caught the
 * error and raised its own.
 * @param {TraceSpan} caller @param {Branch} callee @param {number} lastCall when the caller's last call began
 */
function passedOn(caller, { span, to }, lastCall) {
  const [outer, inner] = [errorClass(caller), errorClass(span)];
  // asyncio cancels a call that has timed out, and the other tasks of a group in which one has failed.
  if (inner === "CancelledError") return outer === inner || outer === "TimeoutError";
  const gaveUp = (span.attempt ?? 1) > 1 && lastCall < to;
  return outer === inner || REPORTING_ERRORS.has(outer) || gaveUp;
}

/** Returns the child whose failure most likely caused this span's. @param {Branch} branch */
function failedBeneath({ span, children }) {
  const lastCall = children.findLast((child) => isFunction(child.span))?.from ?? 0;
  const failed = children.filter(
    (child) =>
      child.span.status === "error" &&
      (child.attempts.at(-1) ?? child) === child &&
      // Web frameworks record the writing of a 5xx response as a failed span of its own.
      !(child.span.kind === "internal" && "http.response.status_code" in child.span.attributes) &&
      (!isFunction(span) || !isFunction(child.span) || passedOn(span, child, lastCall)),
  );
  const alike = failed.filter((child) => errorClass(child.span) === errorClass(span));
  const retried = failed.filter(
    ({ span: { attempt = 1 } }) => attempt > 1 && errorClass(span) === "RetryError",
  );
  const uncancelled = failed.filter((child) => errorClass(child.span) !== "CancelledError");
  return latest([alike, retried, uncancelled].find((some) => some.length) ?? failed, "to");
}

/** @param {Branch} branch */
function openBeneath({ children }) {
  return latest(
    children.filter(({ span }) => span.in_flight),
    "from",
  );
}

/** @param {Branch} top */
function pathDown(top) {
  const [path, next] = [[top], top.span.status === "error" ? failedBeneath : openBeneath];
  for (let found = next(top); found; found = next(found)) path.push(found);
  return path;
}

/**
 * Returns the deepest span of a path in one service, preferring a function, which has arguments to show.
 * @param {Branch[]} path @param {Branch} beside names the service
 */
function innermost(path, beside) {
  const own = path.filter(({ span }) => span.service === beside.span.service);
  return own.findLast(({ span }) => isFunction(span)) ?? own[own.length - 1];
}

/**
 * Returns the span to look at first in a handler: the function that raised, or the innermost open call.
 * @param {Branch} block
 */
export function culpritOf(block) {
  return innermost(pathDown(block), block);
}

/**
 * Returns the span to look at first in a whole trace, following a failure into other services.
 * @param {Tree} tree
 */
export function culpritOfTrace({ root, branches }) {
  // An open call may lie beneath spans that have ended or never arrived.
  const open = root.span.status === "error" ? null : branches.find(({ span }) => span.in_flight);
  const path = pathDown(open ?? root);
  return innermost(path, path[path.length - 1]);
}
