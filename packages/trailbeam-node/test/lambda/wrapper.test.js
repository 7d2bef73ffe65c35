"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { lambdaEvent, setUp, sharedCases } = require("../support/setup.js");
const { eventually } = require("../support/servers.js");
const { handling, tag, uninstrument, wrapHandler } = require("trailbeam");

const context = (timeLeft = 60_000) => ({ awsRequestId: "r-1", getRemainingTimeInMillis: () => timeLeft });
const failures = (...ids) => ({ batchItemFailures: ids.map((itemIdentifier) => ({ itemIdentifier })) });
const [OK, LISTED, INVALID] = ["success", "item_failure", "invalid_response"];

// Replies that only JavaScript can give. Lambda reads their JSON.
const JAVASCRIPT_REPLIES = [
  ["undefined", undefined, [OK, OK], [OK, OK]],
  ["an undefined list", { batchItemFailures: undefined }, [OK, OK], [OK, OK]],
  ["toJSON", { toJSON: () => failures("a") }, [LISTED, OK], ["item_failure_ignored", OK]],
  [
    "an undefined ID",
    failures(undefined),
    [INVALID, INVALID],
    [OK, OK],
    "identifier_missing",
    "an entry of batchItemFailures has no itemIdentifier",
  ],
  [
    "a Set",
    { batchItemFailures: new Set(["a"]) },
    [INVALID, INVALID],
    [OK, OK],
    "failures_not_a_list",
    "batchItemFailures is not a list",
  ],
  [
    "a BigInt",
    { count: 1n },
    [INVALID, INVALID],
    [INVALID, INVALID],
    "not_serializable",
    "the reply cannot be written as JSON",
  ],
].map(([name, reply, outcomes, outcomes_without_setting, fault_code = null, fault = null]) => ({
  name,
  reply,
  outcomes,
  outcomes_without_setting,
  fault_code,
  fault,
}));

test("each reply is read as Lambda would read it, and reaches Lambda unchanged", async (t) => {
  const { collector, delivered } = await setUp(t);
  for (const { name, source, reply, ...expected } of [
    ...sharedCases("lambda_replies").cases,
    ...JAVASCRIPT_REPLIES,
  ]) {
    await t.test(name, async () => {
      collector.accepted = [];
      const event = source === "pipe" ? lambdaEvent("a", "b").Records : lambdaEvent("a", "b");
      for (const options of [undefined, { reportBatchItemFailures: false }]) {
        assert.equal(await wrapHandler(async () => reply, options)(event, context()), reply);
      }
      await delivered();
      assert.deepEqual(collector.values("outcome", "trailbeam.outcome"), [
        ...expected.outcomes,
        ...expected.outcomes_without_setting,
      ]);
      for (const span of collector.spans("outcome")) {
        assert.equal(span["trailbeam.response_fault_code"] ?? null, expected.fault_code);
        assert.equal(span["trailbeam.response_fault"] ?? null, expected.fault);
        const hasList = Array.isArray(reply?.batchItemFailures);
        if (source) assert.equal(span["trailbeam.has_failure_list"], hasList || undefined);
      }
    });
  }
});

/** Returns the handling_state and follows_failure that each of the wrapper's outcomes has. */
async function statesAfter(t, event, handler) {
  const { collector, delivered } = await setUp(t);
  await wrapHandler(handler)(event, context());
  await delivered();
  const outcomes = collector.spans("outcome").filter((span) => span["trailbeam.via"]);
  return outcomes.map((span) =>
    [span["trailbeam.handling_state"], span["trailbeam.follows_failure"]].filter(Boolean),
  );
}

test("a handler that stops at a failure leaves the later records skipped", async (t) => {
  const states = await statesAfter(
    t,
    lambdaEvent("a", "b", "c", "d", "e"),
    async ({ Records: [, b, c, d] }) => {
      for (const record of [b, c, d]) handling(record, () => {});
      return failures("c");
    },
  );
  assert.deepEqual(states, [["skipped"], [], [], [], ["skipped", true]]);
});

test("work that the handler did not await is still open at its reply", async (t) => {
  const states = await statesAfter(t, lambdaEvent("a", "b"), async ({ Records: [a, b] }) => {
    await handling(a, async () => {});
    void handling(b, () => new Promise(() => {}));
  });
  assert.deepEqual(states, [[], ["open"]]);
});

for (const [suffix, last] of [
  [".fifo", [true]],
  ["", []],
]) {
  test(`on orders${suffix}, a record of a failed one's group ${suffix ? "follows" : "does not follow"} the failure`, async (t) => {
    const event = lambdaEvent("a", "b", "c", "d");
    for (const record of event.Records) {
      record.eventSourceARN += suffix;
      record.attributes = { MessageGroupId: record.messageId === "c" ? "other" : "same" };
    }
    assert.deepEqual(await statesAfter(t, event, async () => failures("b")), [[], [], [], last]);
  });
}

test("a receive has its place in a batch of more than one, and promises no further reports", async (t) => {
  const { collector } = await setUp(t);
  for (const ids of [["a", "b"], ["c"]]) await wrapHandler(async () => {})(lambdaEvent(...ids), context());
  await uninstrument();
  assert.deepEqual(collector.values("receive", "trailbeam.batch_index"), [0, 1, undefined]);
  assert.deepEqual(collector.values("polls", "trailbeam.consumer_state"), [undefined, undefined]);
});

test("receives leave while the handler runs, and outcomes before it is seen to fail", async (t) => {
  const { collector, send } = await setUp(t);
  const error = new RangeError("private");
  const handler = wrapHandler(
    wrapHandler(async () => {
      await eventually(() => collector.spans("receive").length > 0);
      tag({ order: "o-1" });
      await send();
      throw error;
    }),
  );
  await assert.rejects(handler(lambdaEvent("a"), context()), (thrown) => thrown === error);
  const [[receive, ...others], [sent], [outcome]] = ["receive", "send", "outcome"].map((kind) =>
    collector.spans(kind),
  );
  assert.deepEqual(others, []);
  assert.deepEqual(
    [
      receive["trailbeam.via"],
      receive["trailbeam.time_left_ms"],
      receive["trailbeam.order.issued"],
      receive.start,
    ],
    ["lambda", 60_000, undefined, receive.end],
  );
  assert.deepEqual([sent["trailbeam.parent_message_id"], sent["faas.invocation_id"]], ["a", "r-1"]);
  assert.deepEqual([outcome["error.type"], outcome["trailbeam.tag.order"]], ["RangeError", "o-1"]);
  assert.match(outcome["trailbeam.error.location"], /^test\/lambda\/wrapper\.test\.js:[^:]+:\d+$/);
});

test("a reply with no time left is a timeout, and waits for nothing", async (t) => {
  const { collector, delivered } = await setUp(t);
  await wrapHandler(async () => {})(lambdaEvent("a"), context(0));
  assert.deepEqual(collector.accepted, []);
  await delivered();
  assert.deepEqual(collector.values("outcome", "trailbeam.outcome"), ["timeout"]);
});

test("a silent server delays one invocation, and not the next", async (t) => {
  const { collector } = await setUp(t);
  collector.always = "hang";
  const handler = wrapHandler(async () => "reply");
  assert.equal(await handler(lambdaEvent("a"), context()), "reply");
  const nextTurn = new Promise((done) => setImmediate(done, "waited"));
  assert.equal(await Promise.race([handler(lambdaEvent("b"), context()), nextTurn]), "reply");
  collector.stop();
  collector.always = undefined;
  await collector.start();
});

test("the largest batch is recorded whole, with each record's own outcome", async (t) => {
  const { collector, delivered } = await setUp(t);
  const event = lambdaEvent(...Array.from({ length: 10_000 }, (_, n) => `m-${n}`));
  await wrapHandler(async ({ Records }) => handling(Records.splice(0)[0], () => {}))(event, context());
  await delivered();
  assert.deepEqual([collector.spans("receive").length, collector.spans("outcome").length], [10_000, 10_001]);
});

test("other events and stand-in contexts pass, and the handler keeps its shape", async (t) => {
  const { collector, delivered } = await setUp(t);
  const mark = Symbol("mark");
  const handler = wrapHandler(Object.assign(async (event, extra) => [event, extra], { [mark]: 1 }));
  for (const event of [undefined, "text", { Records: [null, { eventSource: "aws:s3" }] }]) {
    assert.deepEqual(await handler(event, 5), [event, 5]);
  }
  await delivered();
  assert.deepEqual([handler.length, handler[mark], collector.requests], [2, 1, []]);
});

// The process is killed where Lambda would freeze it, so that no exit hook can deliver the records.
for (const [shape, call, outcome] of [
  ["a callback", "wrap((e, c, done) => void setTimeout(done, 1, new Error()))(event, {}, freeze)", "error"],
  ["a plain return", `freeze(wrap(() => (${JSON.stringify(failures("a"))}))(event, {}))`, LISTED],
  ["a plain throw", "try { wrap(() => null.x)(event, {}, () => {}) } catch { freeze() }", "error"],
  ["running out of work", "process.on('beforeExit', freeze); wrap(() => {})(event, {}, () => {})", OK],
]) {
  test(`a handler that ends by ${shape} has its outcome delivered first`, async (t) => {
    const { run, collector } = await setUp(t);
    const { status } = await run(`
      const [wrap, event] = [trailbeam.wrapHandler, ${JSON.stringify(lambdaEvent("a"))}];
      const freeze = () => process.kill(process.pid, "SIGKILL");
      ${call}`);
    assert.equal(status, "SIGKILL");
    assert.deepEqual(collector.values("outcome", "trailbeam.outcome"), [outcome]);
  });
}
