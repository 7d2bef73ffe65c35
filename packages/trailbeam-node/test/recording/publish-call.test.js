"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { lambdaEvent, setUp, sharedCases, tagsOf, work } = require("../support/setup.js");
const { eventually } = require("../support/servers.js");
const { EventBridge } = require("@aws-sdk/client-eventbridge");
const { SNS } = require("@aws-sdk/client-sns");
const { flush, instrument, uninstrument, wrapHandler } = require("trailbeam");

const { cases, fields } = sharedCases("publishes");
const MESSAGE = { TopicArn: "arn:aws:sns:eu-west-1:123456789012:orders", Message: "x" };
const ACCEPTED = cases[0].replies[0];

function summary(span) {
  const found = Object.entries(fields).map(([name, attribute]) => [name, span[attribute]]);
  if (Object.keys(tagsOf(span)).length > 0) found.push(["tags", tagsOf(span)]);
  return Object.fromEntries(found.filter(([, value]) => value));
}

/** Adds an SNS client, and `publish`, which the stub accepts. */
async function setUpSns(t, options) {
  const tools = await setUp(t, options);
  const sns = new SNS({ endpoint: tools.sqs.url });
  const publish = () => {
    tools.sqs.script.push(ACCEPTED);
    return sns.publish(MESSAGE);
  };
  return { ...tools, sns, publish };
}

test("each entry becomes a span, and the request stays the same", async (t) => {
  const { collector, sqs: aws, delivered } = await setUp(t);
  for (const { name, operation, input, replies, spans, raises, tags, hash_key, queues } of cases) {
    await t.test(name, async () => {
      const Client = operation === "PutEvents" ? EventBridge : SNS;
      const method = operation[0].toLowerCase() + operation.slice(1);
      const call = async (script) => {
        [aws.script, aws.requests] = [[...script], []];
        const client = new Client({ endpoint: aws.url, maxAttempts: script.length });
        const called = client[method](structuredClone(input));
        await (raises ? assert.rejects(called) : called);
        return [String(aws.requests[0].body), Object.keys(aws.requests[0].headers)];
      };
      await uninstrument();
      const plain = await call(replies.slice(-1));
      collector.accepted = [];
      instrument({ endpoint: collector.url, tags, hashKey: hash_key, queues });
      assert.deepEqual(await call(replies), plain);
      await delivered();
      assert.deepEqual(collector.spans("publish").map(summary), spans);
    });
  }
});

test("publishes have their own scope among sends, and name the message being handled", async (t) => {
  const { collector, publish, send, delivered } = await setUpSns(t);
  await work("m", async () => [await send(), await publish(), await send()]);
  await delivered();
  const spans = collector.accepted.filter((span) => span["trailbeam.parent_message_id"] === "m");
  assert.deepEqual(
    spans.map((span) => span.scope),
    ["trailbeam", "trailbeam.publish", "trailbeam"],
  );
  assert.ok(spans[1]["trailbeam.order.returned"] < spans[2]["trailbeam.order.issued"]);
});

test("an aborted publish may have reached SNS, and one without credentials has not", async (t) => {
  const { collector, sqs: aws, sns, delivered } = await setUpSns(t);
  aws.script = ["hang"];
  const controller = new AbortController();
  const aborted = assert.rejects(sns.publish(MESSAGE, { abortSignal: controller.signal }));
  await eventually(() => aws.requests.length > 0);
  controller.abort();
  await aborted;
  const credentials = () => Promise.reject(new RangeError("none"));
  await assert.rejects(new SNS({ endpoint: aws.url, credentials }).publish(MESSAGE), RangeError);
  await delivered();
  assert.deepEqual(collector.values("publish", "trailbeam.result"), ["unknown", "error"]);
});

test("malformed input fails as it would without Trailbeam", async (t) => {
  const { sqs: aws, sns, delivered } = await setUpSns(t, { tags: "order=body.order", hashKey: "secret" });
  aws.always = [400, "{}"];
  const events = new EventBridge({ endpoint: aws.url });
  await assert.rejects(sns.publish({ ...MESSAGE, Message: { order: 1 }, MessageStructure: "json" }));
  await assert.rejects(sns.publishBatch({ TopicArn: MESSAGE.TopicArn }));
  await assert.rejects(events.putEvents({ Entries: [null, { Detail: {}, EventBusName: 1, Source: 1n }] }));
  await delivered();
});

test("a function delivers its publishes before it replies, and none follow uninstrument", async (t) => {
  const { collector, publish } = await setUpSns(t);
  await wrapHandler(async () => void (await publish()))(lambdaEvent("m"), { awsRequestId: "request-1" });
  assert.deepEqual(collector.values("publish", "faas.invocation_id"), ["request-1"]);
  await uninstrument();
  await publish();
  await flush();
  assert.equal(collector.spans("publish").length, 1);
});

test("lost publishes are reported under no queue", async (t) => {
  const { collector, publish } = await setUpSns(t);
  collector.always = [400];
  await Promise.all([publish(), publish()]);
  assert.equal(await flush(30_000), false);
  collector.always = undefined;
  await flush(30_000);
  const names = ["messaging.destination.name", "trailbeam.lost.spans", "trailbeam.lost.publishes"];
  assert.deepEqual(
    names.map((name) => collector.values("loss", name)),
    [[undefined], [0], [2]],
  );
});

test("with no code change, each client is recorded once the program loads it", async (t) => {
  const { run, sqs: aws, collector } = await setUp(t);
  aws.script = [ACCEPTED, [200, { Entries: [{ EventId: "e-1" }] }]];
  const program = `
    const config = { endpoint: "${aws.url}" };
    new (require("@aws-sdk/client-sns").SNS)(config).publish(${JSON.stringify(MESSAGE)})
      .then(() => import("@aws-sdk/client-eventbridge"))
      .then(({ EventBridge }) => new EventBridge(config).putEvents({ Entries: [{}] }));`;
  const { stderr } = await run(program, ["--require", "./src/register.js"]);
  assert.deepEqual([stderr, collector.values("publish", "messaging.message.id")], ["", ["p-1", "e-1"]]);
});
