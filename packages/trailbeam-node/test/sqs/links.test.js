"use strict";
// What links a message to its origin: the IDs in its envelope, and the fingerprint of its body.

const assert = require("node:assert/strict");
const { createHmac } = require("node:crypto");
const { test } = require("node:test");
const { lambdaEvent, setUp, sharedCases } = require("../support/setup.js");
const { md5 } = require("../support/servers.js");
const { wrapHandler } = require("trailbeam");

const ENVELOPE = "trailbeam.envelope.";

function invoke(...fields) {
  const Records = fields.map((own) => ({ ...lambdaEvent("m").Records[0], ...own }));
  return wrapHandler(async () => {})({ Records }, {});
}

test("receives carry the IDs of a real envelope, and of nothing else", async (t) => {
  const { collector, sqs, receive, delivered } = await setUp(t);
  const { cases } = sharedCases("envelopes");
  const Messages = cases.map(({ name, body }) => ({
    MessageId: name,
    ReceiptHandle: "h",
    Body: body,
    MD5OfBody: md5(body),
  }));
  sqs.script = [[200, { Messages }]];
  await receive();
  await invoke(...cases.map(({ name, body }) => ({ messageId: name, body })));
  await delivered();
  const found = collector.spans("receive").map((span) => {
    const keys = Object.keys(span).filter((key) => key.startsWith(ENVELOPE));
    const ids = keys.map((key) => [key.slice(ENVELOPE.length), span[key]]);
    return [span["messaging.message.id"], Object.fromEntries(ids)];
  });
  assert.deepEqual(
    found,
    [...cases, ...cases].map(({ name, ids }) => [name, ids]),
  );
});

for (const hashKey of [undefined, "secret"]) {
  test(`bodies ${hashKey ? "are fingerprinted under the user's own" : "are not fingerprinted under the built-in"} key`, async (t) => {
    const { collector, client, QueueUrl, send, receive, delivered } = await setUp(t, { hashKey });
    await send({ MessageBody: "" });
    await client.sendMessageBatch({ QueueUrl, Entries: [{ Id: "0", MessageBody: "" }] });
    await receive();
    await invoke({ md5OfBody: md5("") }, { md5OfBody: "{{{md5_of_body}}}" });
    await delivered();
    const expected = hashKey && createHmac("sha256", hashKey).update(md5("")).digest("hex").slice(0, 32);
    assert.deepEqual(
      ["send", "receive"].flatMap((kind) => collector.values(kind, "trailbeam.body_fingerprint")),
      [expected, expected, expected, expected, undefined],
    );
  });
}
