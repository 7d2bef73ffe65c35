"use strict";
// Encodes records as an OTLP request in protobuf, with the attributes of docs/spans.md, and reads the response.

const { gzipSync } = require("node:zlib");
const { guarded } = require("../guard.js");
const { resourceAttribute } = require("../recording/otel-context.js");
const { currentIdentity, randomHex } = require("../recording/process.js");
const { storable, storableName } = require("../recording/text.js");
const { ProtobufWriter, readMessage } = require("./protobuf.js");

/** @import { Identity } from "../recording/process.js" */
/** @import { MessageRecord, SpanAttributes, StatusRecord } from "../recording/records.js" */
/** @import { Settings } from "../settings.js" */

const SCHEMA_VERSION = 3;

// OTLP's field numbers, by message.
const REQUEST = { resourceSpans: 1 };
const RESOURCE_SPANS = { resource: 1, scopeSpans: 2 };
const RESOURCE = { attributes: 1 };
const SCOPE_SPANS = { scope: 1, spans: 2 };
const SCOPE = { name: 1 };
const SPAN = {
  traceId: 1,
  spanId: 2,
  parentSpanId: 4,
  name: 5,
  kind: 6,
  start: 7,
  end: 8,
  attributes: 9,
  status: 15,
};
const STATUS = { code: 3 };
const KEY_VALUE = { key: 1, value: 2 };
const ANY_VALUE = { string: 1, bool: 2, int: 3, array: 5 };
const ARRAY_VALUE = { values: 1 };
const RESPONSE = { partialSuccess: 1 };
const PARTIAL_SUCCESS = { rejectedSpans: 1 };

const STATUS_CODE_ERROR = 2;
const [INTERNAL, CLIENT, PRODUCER, CONSUMER] = [1, 3, 4, 5];
const CONVENTIONS = {
  send: { type: "send", spanKind: PRODUCER },
  publish: { type: "send", spanKind: PRODUCER },
  receive: { type: "receive", spanKind: CLIENT },
  delete: { type: "settle", spanKind: CLIENT },
  change_visibility: { type: "settle", spanKind: CLIENT },
  handling: { type: "process", spanKind: CONSUMER },
  outcome: { type: "process", spanKind: CONSUMER },
};
/** @type {Record<string, string>} `messaging.system`, for the operations that are not SQS's */
const SYSTEMS = { Publish: "aws.sns", PublishBatch: "aws.sns", PutEvents: "aws.eventbridge" };

// Allocating these for each request would cost more than filling them.
const [request, shared] = [new ProtobufWriter(), new ProtobufWriter()];
/** @type {Map<string, Uint8Array>} the encoded `key` field of each of our attributes */
const encodedKeys = new Map();

/** One export request, filled record by record. Only the newest may be used, since all share one writer. */
class ExportRequest {
  spanCount = 0;
  /** @type {StatusRecord[]} */
  #statuses = [];
  /** @type {Map<string, { record: MessageRecord, bytes: Uint8Array }>} by kind */
  #latestHeads = new Map();
  #resourceSpans;
  #scope = "trailbeam";
  #scopeSpans;

  constructor() {
    request.clear();
    this.#resourceSpans = request.begin(REQUEST.resourceSpans);
    this.#scopeSpans = beginScope(this.#scope);
  }

  /** The bytes of its message spans, before compression. */
  get size() {
    return request.length;
  }

  /**
   * Adds all of a record's spans or, if one cannot be encoded, none.
   * @param {MessageRecord} record
   */
  addMessages(record) {
    const { interval, parent, attributes, entries } = record;
    this.#enterScope(record.kind === "publish" ? "trailbeam.publish" : "trailbeam");
    this.#startShared(record);
    writeTimes(shared, interval);
    shared.string(SPAN.traceId, parent?.traceId ?? randomHex(32), "hex");
    if (parent) shared.string(SPAN.parentSpanId, parent.spanId, "hex");
    writeAttribute(shared, "trailbeam.order.issued", interval.issued);
    writeAttribute(shared, "trailbeam.order.returned", interval.returned);
    writeAttributes(shared, attributes);
    const [sharedBytes, before] = [shared.bytes, request.length];
    try {
      for (const entry of entries) {
        const span = request.begin(SCOPE_SPANS.spans);
        request.append(sharedBytes);
        writeAttributes(request, entry.attributes);
        entry.tags?.forEach(writeTag);
        request.string(SPAN.spanId, randomHex(16), "hex");
        if (attributes["error.type"] || entry.attributes["error.type"]) writeErrorStatus();
        request.end(span);
      }
    } catch (error) {
      request.length = before;
      throw error;
    }
    this.spanCount += entries.length;
  }

  /** @param {StatusRecord} record */
  addStatus(record) {
    this.#statuses.push(record);
    this.spanCount += 1;
  }

  /**
   * Ends the request, and returns its body, compressed.
   * @param {Settings} settings
   */
  body(settings) {
    this.#enterScope("trailbeam.status");
    for (const record of this.#statuses) {
      const span = request.begin(SCOPE_SPANS.spans);
      writeHead(request, record, record.kind, INTERNAL, currentIdentity());
      writeTimes(request, record.interval);
      writeAttributes(request, record.attributes);
      request.string(SPAN.traceId, randomHex(32), "hex");
      request.string(SPAN.spanId, randomHex(16), "hex");
      request.end(span);
    }
    request.end(this.#scopeSpans);
    writeResource(settings);
    request.end(this.#resourceSpans);
    // A copy, since zlib's result is a view of a larger block that the buffer's limit would not count.
    const body = new Uint8Array(gzipSync(request.bytes, { level: 2 }));
    request.clear();
    return body;
  }

  /**
   * Writes the following spans under this scope. OTLP allows a scope to recur in a request.
   * @param {string} name
   */
  #enterScope(name) {
    if (name === this.#scope) return;
    request.end(this.#scopeSpans);
    [this.#scope, this.#scopeSpans] = [name, beginScope(name)];
  }

  /**
   * Starts `shared` with the fields that calls of one operation on one queue have in common.
   * @param {MessageRecord} record
   */
  #startShared(record) {
    const { kind, operation, queue, interval } = record;
    const latest = this.#latestHeads.get(kind);
    shared.clear();
    if (
      latest?.record.queue === queue &&
      latest.record.operation === operation &&
      latest.record.interval.identity === interval.identity
    ) {
      return shared.append(latest.bytes);
    }
    const { type, spanKind } = CONVENTIONS[kind];
    writeHead(shared, record, `${operation} ${queue.name}`, spanKind, interval.identity);
    writeAttributes(shared, {
      "trailbeam.order.scope": interval.identity.scope,
      "messaging.system": SYSTEMS[operation] ?? "aws_sqs",
      "messaging.operation.type": type,
      "messaging.operation.name": operation,
    });
    this.#latestHeads.set(kind, { record, bytes: Buffer.from(shared.bytes) });
  }
}

/** @param {string} name */
function beginScope(name) {
  const scopeSpans = request.begin(RESOURCE_SPANS.scopeSpans);
  const scope = request.begin(SCOPE_SPANS.scope);
  request.string(SCOPE.name, name);
  request.end(scope);
  return scopeSpans;
}

/**
 * Writes a span's name and kind, and the attributes that every span has.
 * @param {ProtobufWriter} out
 * @param {MessageRecord | StatusRecord} record
 * @param {string} name
 * @param {number} spanKind
 * @param {Identity} identity
 */
function writeHead(out, { kind, queue }, name, spanKind, identity) {
  out.string(SPAN.name, storableName(name));
  out.integer(SPAN.kind, spanKind);
  writeAttributes(out, {
    "trailbeam.schema_version": SCHEMA_VERSION,
    "trailbeam.kind": kind,
    "messaging.client.id": identity.clientId,
    "messaging.destination.name": queue?.name,
    "cloud.region": queue?.region,
    "cloud.account.id": queue?.account,
  });
}

/**
 * Writes a span's times, from the first nanosecond of its first millisecond to the last of its last.
 * Date.now() truncates, and the clock may step back, so anything narrower could prove a false order.
 * @param {ProtobufWriter} out
 * @param {{ startMs: number, endMs: number, startUnknown?: true }} interval
 */
function writeTimes(out, { startMs, endMs, startUnknown }) {
  const end = BigInt(Math.floor(Math.max(startMs, endMs))) * 1_000_000n + 999_999n;
  out.fixed64(SPAN.start, startUnknown ? end : BigInt(Math.floor(Math.min(startMs, endMs))) * 1_000_000n);
  out.fixed64(SPAN.end, end);
}

function writeErrorStatus() {
  const status = request.begin(SPAN.status);
  request.integer(STATUS.code, STATUS_CODE_ERROR);
  request.end(status);
}

/**
 * Writes the resource. A service name or version that our settings lack comes from the program's
 * OpenTelemetry resource, which may be registered after `instrument()`, or else from Lambda.
 * @param {Settings} settings
 */
function writeResource({ resource, defaultService }) {
  const all = { ...resource };
  for (const [key, fallback] of Object.entries(defaultService)) {
    all[key] ||= guarded(() => resourceAttribute(key)) || fallback;
  }
  const start = request.begin(RESOURCE_SPANS.resource);
  for (const [key, value] of Object.entries(all)) {
    if (value) writeTexts(RESOURCE.attributes, storableName(key), [storableName(value)]);
  }
  request.end(start);
}

/**
 * @param {ProtobufWriter} out
 * @param {SpanAttributes} attributes
 */
function writeAttributes(out, attributes) {
  for (const key of Object.keys(attributes)) writeAttribute(out, key, attributes[key]);
}

/**
 * @param {ProtobufWriter} out
 * @param {string} key one of ours, since its encoding is kept for good
 * @param {SpanAttributes[string]} value
 */
function writeAttribute(out, key, value) {
  if (value === undefined || value === "") return;
  const pair = out.begin(SPAN.attributes);
  const keyStart = out.length;
  const encodedKey = encodedKeys.get(key);
  if (encodedKey) out.append(encodedKey);
  else {
    out.string(KEY_VALUE.key, key);
    encodedKeys.set(key, new Uint8Array(out.bytes.subarray(keyStart)));
  }
  const anyValue = out.begin(KEY_VALUE.value);
  if (typeof value === "string") out.string(ANY_VALUE.string, storableName(value));
  else if (typeof value === "boolean") out.integer(ANY_VALUE.bool, Number(value));
  else out.integer(ANY_VALUE.int, value);
  out.end(anyValue);
  out.end(pair);
}

/**
 * @param {string[]} values
 * @param {string} key
 */
function writeTag(values, key) {
  writeTexts(SPAN.attributes, `trailbeam.tag.${storable(key)}`, values);
}

/**
 * Writes an attribute whose value is one string, or an array of several.
 * @param {number} field
 * @param {string} key
 * @param {string[]} texts
 */
function writeTexts(field, key, texts) {
  const pair = request.begin(field);
  request.string(KEY_VALUE.key, key);
  const anyValue = request.begin(KEY_VALUE.value);
  if (texts.length === 1) request.string(ANY_VALUE.string, texts[0]);
  else {
    const array = request.begin(ANY_VALUE.array);
    for (const text of texts) {
      const item = request.begin(ARRAY_VALUE.values);
      request.string(ANY_VALUE.string, text);
      request.end(item);
    }
    request.end(array);
  }
  request.end(anyValue);
  request.end(pair);
}

/**
 * Returns how many spans a response rejects, or undefined if it is not OTLP.
 * @param {Uint8Array} body
 */
function rejectedSpansIn(body) {
  const response = readMessage(body);
  const nested = response?.[RESPONSE.partialSuccess]?.at(-1) ?? new Uint8Array();
  const partialSuccess = response && nested instanceof Uint8Array ? readMessage(nested) : undefined;
  return partialSuccess && (Number(partialSuccess[PARTIAL_SUCCESS.rejectedSpans]?.at(-1)) || 0);
}

module.exports = { ExportRequest, rejectedSpansIn };
