"use strict";
// Loopback stubs of SQS and the server. Unlike an emulator they can fail, hang, and answer nonsense.

const assert = require("node:assert/strict");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { buffer } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");
const { gunzipSync } = require("node:zlib");
const { readMessage } = require("../../src/export/protobuf.js");

async function eventually(condition) {
  const deadline = Date.now() + 30_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `${condition} did not come to hold`);
    await sleep(10);
  }
}

/** `script` holds answers for the next requests: `[status, body, headers]`, "hang" or "drop". */
class Stub {
  script = [];
  requests = [];
  #server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const seen = {
      method: request.method,
      path: request.url,
      headers: request.headers,
      body,
      at: Date.now(),
    };
    this.requests.push(seen);
    const answer = this.script.shift() ?? this.always ?? this.answer(seen);
    if (answer === "hang") return;
    if (answer === "drop") return request.socket.destroy();
    const [status, content = {}, headers] = answer;
    response.sendDate = false;
    response
      .writeHead(status, headers)
      .end(typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  });

  async start(port = this.port ?? 0) {
    await once(this.#server.listen(port, "127.0.0.1"), "listening");
    this.port = this.#server.address().port;
    this.url = `http://127.0.0.1:${this.port}`;
    return this;
  }

  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}

// The numbers are OTLP's fields. In tests/node the server checks the same requests with OTLP's own decoder.
function plain(anyValue) {
  const { 1: text, 2: bool, 3: int, 5: array } = readMessage(anyValue);
  if (array) return readMessage(array[0])[1].map(plain);
  if (int) return Number.isSafeInteger(Number(int[0])) ? Number(int[0]) : int[0];
  return bool ? bool[0] === 1n : String(text[0]);
}

function attributesOf(pairs) {
  const found = Object.fromEntries(pairs.map(readMessage).map(([, [key], [value]]) => [key, plain(value)]));
  assert.equal(Object.keys(found).length, pairs.length, "an attribute is repeated");
  return found;
}

function spansIn(body) {
  const [, [resource], scopeSpans] = readMessage(readMessage(gunzipSync(body))[1][0]);
  return scopeSpans
    .map(readMessage)
    .flatMap(([, [scope], spans = []]) => spans.map((span) => [readMessage(scope), readMessage(span)]))
    .map(([scope, span]) => ({
      scope: String(scope[1][0]),
      ...attributesOf(readMessage(resource)[1]),
      ...attributesOf(span[9]),
      traceId: span[1][0].toString("hex"),
      spanId: span[2][0].toString("hex"),
      parentSpanId: span[4]?.[0].toString("hex"),
      start: span[7][0].readBigUInt64LE(),
      end: span[8][0].readBigUInt64LE(),
    }));
}

class Collector extends Stub {
  product = "trailbeam";
  accepted = [];

  answer({ method, body }) {
    if (method === "GET") return [200, { product: this.product }];
    this.accepted.push(...spansIn(body));
    return [200, ""];
  }

  spans(kind) {
    return this.accepted.filter((span) => span["trailbeam.kind"] === kind);
  }

  /** One attribute of each accepted span of a kind. */
  values(kind, key) {
    return this.spans(kind).map((span) => span[key]);
  }
}

const md5 = (text) => createHash("md5").update(text).digest("hex");

/** It accepts everything, and always has a message to give. */
class Sqs extends Stub {
  #messages = 0;

  answer({ headers, body }) {
    const input = JSON.parse(body);
    const sent = ({ Id, MessageBody = "" }) => ({
      Id,
      MessageId: `m-${++this.#messages}`,
      MD5OfMessageBody: md5(MessageBody),
    });
    if (input.Entries) return [200, { Successful: input.Entries.map(sent) }];
    if (!headers["x-amz-target"].endsWith("ReceiveMessage")) return [200, sent(input)];
    const { MessageId, MD5OfMessageBody: MD5OfBody } = sent({});
    const Attributes = { ApproximateReceiveCount: "2", SentTimestamp: "1700000000000" };
    return [
      200,
      { Messages: [{ MessageId, ReceiptHandle: `secret-${MessageId}`, Body: "", MD5OfBody, Attributes }] },
    ];
  }
}

module.exports = { Collector, Sqs, eventually, md5, spansIn };
