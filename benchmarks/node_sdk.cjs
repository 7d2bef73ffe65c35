// The Node.js SDK's cost: `node benchmarks/node_sdk.cjs [--only calls|publishes|tags] [--rounds N]`, after `make node-env`.
//
// Calls are compared with OpenTelemetry's aws-sdk instrumentation, its batch processor and its OTLP exporter.
// HTTP to SQS is stubbed. Each variant has a process of its own and really exports, to a sink in this process.
// Times are the CPU of all threads, and the variants take turns. Each figure is the mean of the best third of
// the rounds, since other load on the machine only adds time. Calls come back to back, so this is the cost in
// a busy process. A quiet one shares each export among fewer messages.

const { fork } = require("node:child_process");
const { createHash, randomBytes, randomInt, randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { createRequire } = require("node:module");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { parseArgs } = require("node:util");

const load = createRequire(require.resolve("../packages/trailbeam-node/package.json"));

// One full batch of OpenTelemetry's exporter.
const CALLS = 512;
// V8 goes on optimizing the AWS SDK for thousands of calls.
const WARM_UP_ROUNDS = 8;
const MESSAGES_PER_CALL = { send: 1, "receive 10": 10, "delete 10": 10 };
const QueueUrl = "http://127.0.0.1/123456789012/orders";
const Body = '{"order":"o-1"}';
const MD5 = createHash("md5").update(Body).digest("hex");
const CLIENT_CONFIG = {
  endpoint: "http://127.0.0.1",
  region: "us-east-1",
  credentials: { accessKeyId: "test", secretAccessKey: "test" },
};

/** Each turns its recording on, and returns the function that flushes it. */
const VARIANTS = {
  bare: () => async () => {},
  opentelemetry(endpoint) {
    const { BatchSpanProcessor, NodeTracerProvider } = load("@opentelemetry/sdk-trace-node");
    const { OTLPTraceExporter } = load("@opentelemetry/exporter-trace-otlp-proto");
    const { AwsInstrumentation } = load("@opentelemetry/instrumentation-aws-sdk");
    const exporter = new OTLPTraceExporter({ url: `${endpoint}/opentelemetry` });
    const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
    provider.register();
    new AwsInstrumentation().setTracerProvider(provider);
    return () => provider.forceFlush().then(() => exporter.forceFlush());
  },
  trailbeam(endpoint) {
    const trailbeam = load("trailbeam");
    trailbeam.instrument({ endpoint: `${endpoint}/trailbeam` });
    return async () => {
      if (!(await trailbeam.flush(60_000))) throw new Error("records were lost");
    };
  },
};

/** Returns an operation's calls, each with its reply. Only Trailbeam asks for attributes, so only it parses them. */
function stubbedCalls(sqs, operation, withAttributes) {
  return Array.from({ length: CALLS }, () => {
    const now = String(Date.now());
    const Attributes = withAttributes
      ? {
          ApproximateReceiveCount: "1",
          SentTimestamp: now,
          ApproximateFirstReceiveTimestamp: now,
          SenderId: "AIDA",
        }
      : undefined;
    const Messages = Array.from({ length: 10 }, () => {
      const ReceiptHandle = randomBytes(309).toString("base64");
      return { MessageId: randomUUID(), ReceiptHandle, Body, MD5OfBody: MD5, Attributes };
    });
    const Entries = Messages.map(({ ReceiptHandle }, n) => ({ Id: `e${n}`, ReceiptHandle }));
    const [call, reply] = {
      send: [
        () => sqs.sendMessage({ QueueUrl, MessageBody: Body }),
        { MessageId: randomUUID(), MD5OfMessageBody: MD5 },
      ],
      "receive 10": [() => sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10 }), { Messages }],
      "delete 10": [
        () => sqs.deleteMessageBatch({ QueueUrl, Entries }),
        { Successful: Entries.map(({ Id }) => ({ Id })) },
      ],
    }[operation];
    return { call, reply: Buffer.from(JSON.stringify(reply)) };
  });
}

/** Plays one round of an operation each time that the parent names one, and answers with the µs of a call. */
function serveRounds(variant, endpoint) {
  const flush = VARIANTS[variant](endpoint);
  const { SQS } = load("@aws-sdk/client-sqs");
  const response = { statusCode: 200, headers: {}, body: undefined };
  const sqs = new SQS({
    ...CLIENT_CONFIG,
    requestHandler: { handle: () => nextTurn({ response: { ...response } }) },
  });
  const calls = {};
  process.on("message", async (operation) => {
    calls[operation] ??= stubbedCalls(sqs, operation, variant === "trailbeam");
    response.headers = { date: new Date().toUTCString() };
    const before = process.cpuUsage();
    for (const { call, reply } of calls[operation]) {
      response.body = reply;
      await call();
    }
    await flush();
    process.send(cpuSince(before) / CALLS);
  });
}

function cpuSince(before) {
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

/** Returns the mean of the lowest third of each column. */
function best(rows) {
  return rows[0].map((_, column) => {
    const lowest = rows
      .map((row) => row[column])
      .sort((a, b) => a - b)
      .slice(0, Math.ceil(rows.length / 3));
    return lowest.reduce((a, b) => a + b) / lowest.length;
  });
}

function report(what, ours, theirs, target) {
  const figures = `${ours.toFixed(1).padStart(7)} µs against ${theirs.toFixed(1).padStart(7)} µs`;
  const verdict = target
    ? `  target ${target.toFixed(2)}  ${ours / theirs <= target ? "met" : "MISSED"}`
    : "";
  console.log(`${what.padEnd(42)}${figures}  ratio ${(ours / theirs).toFixed(2)}${verdict}`);
}

async function reportCalls(rounds) {
  const exported = new Set();
  const sink = createServer((request, response) => {
    exported.add(request.url.split("/")[1]);
    request.resume().on("end", () => response.end());
  });
  sink.keepAliveTimeout = 0;
  await once(sink.listen(0, "127.0.0.1").unref(), "listening");
  const endpoint = `http://127.0.0.1:${sink.address().port}`;
  const children = Object.keys(VARIANTS).map((variant) => fork(__filename, [variant, endpoint]));
  for (const child of children) child.on("exit", (code) => code && process.exit(code));
  let [ours, theirs] = [0, 0];
  for (const [operation, messages] of Object.entries(MESSAGES_PER_CALL)) {
    const turns = [];
    // An error in the cost of one message weighs ten times as much as one in the cost of ten.
    for (let round = -WARM_UP_ROUNDS; round < rounds * (messages === 1 ? 4 : 1); round++) {
      const costs = [];
      for (const child of children) {
        child.send(operation);
        const [cost] = await once(child, "message");
        costs.push(cost);
      }
      if (round >= 0) turns.push(costs);
    }
    const [bare, opentelemetry, trailbeam] = best(turns);
    const added = [trailbeam - bare, opentelemetry - bare];
    report(`CPU added to ${operation}`, ...added);
    ours += added[0] / messages;
    theirs += added[1] / messages;
  }
  for (const child of children) child.disconnect();
  if (exported.size !== 2) throw new Error(`only ${[...exported]} exported anything`);
  report("all CPU added per message", ours, theirs, 0.5);
}

/**
 * Compares the time that recording adds to a publish and to a send, until the caller has its answer.
 * The calls take turns one by one, and their medians leave out collections, exports and other load.
 */
async function reportPublishes(rounds) {
  const sink = createServer((request, response) => request.resume().on("end", () => response.end()));
  await once(sink.listen(0, "127.0.0.1").unref(), "listening");
  const trailbeam = load("trailbeam");
  const stubbed = (Client, reply, isRecorded) => {
    const response = { statusCode: 200, headers: {}, body: Buffer.from(reply) };
    const client = new Client({
      ...CLIENT_CONFIG,
      requestHandler: { handle: async () => ({ response: { ...response } }) },
    });
    // Its own `send` hides the one that Trailbeam patches.
    if (!isRecorded) client.send = Object.getPrototypeOf(Object.getPrototypeOf(Client)).prototype.send;
    return client;
  };
  const calls = [false, true].flatMap((isRecorded) => {
    const id = randomUUID();
    const sqs = stubbed(
      load("@aws-sdk/client-sqs").SQS,
      JSON.stringify({ MessageId: id, MD5OfMessageBody: MD5 }),
      isRecorded,
    );
    const sns = stubbed(
      load("@aws-sdk/client-sns").SNS,
      `<PublishResponse><PublishResult><MessageId>${id}</MessageId></PublishResult></PublishResponse>`,
      isRecorded,
    );
    const events = stubbed(
      load("@aws-sdk/client-eventbridge").EventBridge,
      JSON.stringify({ Entries: [{ EventId: id }] }),
      isRecorded,
    );
    return [
      () => sqs.sendMessage({ QueueUrl, MessageBody: Body }),
      () => sns.publish({ TopicArn: "arn:aws:sns:us-east-1:123456789012:orders", Message: Body }),
      () => events.putEvents({ Entries: [{ Source: "shop", DetailType: "paid", Detail: Body }] }),
    ];
  });
  for (const [note, settings] of [
    ["", {}],
    [", with a key and a tag", { hashKey: "k", tags: "id=body.order" }],
  ]) {
    trailbeam.instrument({ endpoint: `http://127.0.0.1:${sink.address().port}`, ...settings });
    const times = calls.map(() => []);
    for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
      for (let n = 0; n < CALLS * calls.length; n++) {
        const index = randomInt(calls.length);
        const began = performance.now();
        await calls[index]();
        if (round >= 0) times[index].push(1000 * (performance.now() - began));
      }
      if (!(await trailbeam.flush(60_000))) throw new Error("records were lost");
    }
    const medians = times.map((each) => each.sort((a, b) => a - b)[each.length >> 1]);
    const [send, publish, putEvents] = medians.slice(3).map((recorded, index) => recorded - medians[index]);
    report(`Publish to send${note}`, publish, send, 1.5);
    report(`PutEvents to send${note}`, putEvents, send, 1.5);
  }
  await trailbeam.uninstrument();
}

/** Compares reading one tag from a body of about 1 MB with one JSON.parse of that body. */
function reportTags(rounds) {
  const { Tagger, parseTagRule } = load("./src/recording/tags.js");
  const many = (length, item) => Array.from({ length }, (_, n) => item(n));
  const fillers = {
    numbers: many(140_000, (n) => n + 0.5),
    objects: many(22_000, (n) => ({ sku: `sku-${n}`, count: n, note: "gift" })),
    text: "Some words, and a line's end.\n".repeat(33_000),
  };
  const cost = (action) => {
    const before = process.cpuUsage();
    for (let n = 0; n < 5; n++) action();
    return cpuSince(before) / 5;
  };
  const tagger = new Tagger([parseTagRule("order", "body.order.id")]);
  for (const [name, filler] of Object.entries(fillers)) {
    const order = { id: "o-1" };
    for (const [place, document, target] of [
      ["first", { order, filler }, 0.25],
      ["last", { filler, order }, 1.2],
    ]) {
      const body = Buffer.from(JSON.stringify(document)).toString();
      if (tagger.read(body).get("order")?.[0] !== "o-1") throw new Error("the tag was not found");
      const turns = many(rounds, () => [cost(() => tagger.read(body)), cost(() => JSON.parse(body))]);
      const [ours, theirs] = best(turns);
      report(`a tag that is ${place} in 1 MB of ${name}`, ours, theirs, target);
    }
  }
}

async function main() {
  const options = { only: { type: "string" }, rounds: { type: "string", default: "15" } };
  const { only, rounds } = parseArgs({ options }).values;
  for (const name of Object.keys(process.env))
    if (/^(AWS|OTEL|TRAILBEAM)_/.test(name)) delete process.env[name];
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  process.env.NODE_NO_WARNINGS = "1";
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const parts = { calls: reportCalls, publishes: reportPublishes, tags: reportTags };
  for (const name of only ? [only] : Object.keys(parts)) await parts[name](Number(rounds));
}

if (process.send) serveRounds(...process.argv.slice(2));
else main();
