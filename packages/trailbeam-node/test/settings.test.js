"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { ARN, setUp, work } = require("./support/setup.js");
const { readSettings } = require("../src/settings.js");
const { instrument } = require("trailbeam");

test("a further instrument changes only what it names, and loses nothing", async (t) => {
  const { collector, delivered } = await setUp(t, {
    serviceName: "one",
    resourceAttributes: "service.version=1%2C2",
  });
  work("a");
  instrument({ serviceName: "two" });
  work("b");
  await delivered();
  assert.deepEqual(collector.values("outcome", "service.name").sort(), ["one", "two"]);
  assert.deepEqual(collector.values("outcome", "service.version"), ["1,2", "1,2"]);
});

test("queue patterns take names, URLs and ARNs", async (t) => {
  const { sqs, send, collector, delivered } = await setUp(t, { queues: `${ARN}; mail-[a-c]* ! *.fifo` });
  for (const name of ["orders", "orders2", "mail-b1", "mail-d", "mail-a.fifo", "mail-axfifo"]) {
    await send({ QueueUrl: `${sqs.url}/1/${name}` });
  }
  await delivered();
  assert.deepEqual(collector.values("send", "messaging.destination.name"), [
    "orders",
    "mail-b1",
    "mail-axfifo",
  ]);
});

test("an endpoint is read as people type it", () => {
  for (const endpoint of [" localhost:9/ ", "HTTP://LocalHost:9/v1/traces/", new URL("http://localhost:9")]) {
    assert.equal(readSettings({ endpoint }).endpoint, "http://localhost:9");
  }
});

for (const [options, warning] of [
  [{ endpoint: "trailbeam.invalid:4318" }, /not recording: TRAILBEAM_ENDPOINT must be a URL/],
  [{ endpoint: "http://user:secret@127.0.0.1:9" }, /not recording: TRAILBEAM_ENDPOINT takes no user/],
  [{ token: "se cret" }, /not recording: TRAILBEAM_TOKEN/],
  [{ hash_key: "secret" }, /no setting "hash_key"/],
  [{ bufferMb: "lots" }, /TRAILBEAM_BUFFER_MB must be a number/],
  [{ tags: "id=order.id" }, /the tag "id" in TRAILBEAM_TAGS is left out/],
  [{ flushOnSigterm: "maybe" }, /TRAILBEAM_FLUSH_ON_SIGTERM must be true or false/],
  [{ clients: {} }, /takes classes such as SQSClient/],
]) {
  test(`${JSON.stringify(options)} is a warning that names the cause`, async (t) => {
    const { warnings } = await setUp(t, options);
    assert.match(warnings.join(), warning);
    assert.doesNotMatch(warnings.join(), /cret/);
  });
}

test("the buffer's default size is the one that the manual gives for both SDKs", () => {
  const manual = require("node:fs").readFileSync(`${__dirname}/../../../docs/python.md`, "utf8");
  const megabytes = Number(/TRAILBEAM_BUFFER_MB`.*?`(\d+)`/.exec(manual)[1]);
  assert.equal(readSettings({}).bufferBytes, megabytes * 1_000_000);
});

test("a service name or version that is not set comes from the program's OpenTelemetry resource", async (t) => {
  const { run, collector } = await setUp(t);
  const program = `
    trailbeam.instrument();
    const { NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
    const attributes = { "service.name": "shop", "service.version": "1.2", "host.id": "private" };
    new NodeTracerProvider({ resource: require("@opentelemetry/resources").resourceFromAttributes(attributes) }).register();
    work("a");
    trailbeam.flush(30_000).then(() => (trailbeam.instrument({ serviceName: "ours" }), work("b")));`;
  await run(program, [], { AWS_LAMBDA_FUNCTION_NAME: "function" });
  assert.deepEqual(
    collector
      .spans("outcome")
      .map((span) => [span["service.name"], span["service.version"], span["host.id"]]),
    [
      ["shop", "1.2", undefined],
      ["ours", "1.2", undefined],
    ],
  );
});
