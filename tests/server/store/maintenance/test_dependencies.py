"""Retention keeps whatever the status of a kept message rests on."""

import random

import pytest
from msgspec.structs import replace

from tests.support.aws import PLACE
from tests.support.journeys import copy, enveloped, journey_in, order, polled, published, subscribed
from tests.support.problems import delivery, message, task
from tests.support.steps import at, body, delete, lambda_receive, outcome, receive, send
from tests.support.stores import put, rows_of, status, swept, timeline_in, uneventful
from trailbeam_server.cli.admin.periods import periods_of
from trailbeam_server.store import Policy, schema
from trailbeam_server.store.maintenance import expiring
from trailbeam_server.timeline.model.step import Queue

NOW = 5000
SCRIPT = {"service_name": "redrive", "client_id": "redrive-1"}
HEALTHY = Policy(healthy=periods_of("1s"))


@pytest.fixture(autouse=True)
def queues(store):
    for name, limit in (("orders", 3), ("once", 1)):
        settings = {
            "max_receive_count": limit,
            "dead_letter_queue": f"{name}-dlq",
            "visibility_timeout_s": 30,
        }
        store.set_queue_settings("default", {Queue(name, **PLACE): settings})
    for queue in ("billing", "mail"):
        put(store, polled(4000, queue))
        for time in (-10, 4100):
            subscribed(store, time, queue, raw=queue == "mail")


def dead(id_, time, **fields):
    return message(id_, time, *["KeyError"] * 3, **PLACE, **fields)


def move_task(time, queue="orders"):
    return replace(status("redrive", time), queue=Queue(f"{queue}-dlq", **PLACE))


def moved(id_, time, tags=(), **fields):
    steps = message(id_, time, None, **PLACE, **fields)[1:]
    return [replace(step, sent_timestamp_ms=at(time) // 10**6, tags=tags) for step in steps]


def redriven_by_task(n, time):
    alike = body(n)
    return [*dead(n, time, **alike), move_task(time + 100), *moved(f"{n} copy", time + 105, **alike)]


def redriven_by_tag(n, time):
    alike = order(n, customer="ada")
    return [*dead(n, time, **alike), move_task(time + 100), *moved(f"{n} copy", time + 105, **alike)]


def redriven_after_one_receive(n, time):
    alike = body(n) | {"queue": "once"}
    original = uneventful(n, time, **alike, **PLACE)[:2]
    return [*original, move_task(time + 100, "once"), *moved(f"{n} copy", time + 105, **alike)]


def redriven_by_script(n, time):
    in_dlq = {"message_id": n, "queue": "orders-dlq"} | SCRIPT | PLACE | body(n)
    sent, *handled = message(f"{n} copy", time + 100.1, None, **PLACE, **body(n))
    drained = receive(time + 100, n, 4, **in_dlq), delete(time + 100.2, n, **in_dlq)
    return [*dead(n, time, **body(n)), *drained, replace(sent, **SCRIPT), *handled]


def body_that_recurs(n, time):
    """The earlier message shows that the later one need not be a copy."""
    return [*message(f"{n} earlier", time - 50, None, **PLACE, **body(n)), *redriven_by_task(n, time)]


def retried_task(n, time):
    second = task(f"{n} second", time + 10, "Retry", task_id=n, parent=n)
    return [*task(n, time, "Retry"), *second, *task(f"{n} third", time + 90, task_id=n, parent=f"{n} second")]


def refused_send(n, time):
    refused = send(time, message_id=None, result="error", span_id=n.encode().ljust(8), **order(n))
    return [refused, *uneventful(f"{n} again", time + 20, **order(n))]


def refused_publish(n, time):
    refused = published(time, None, result="error", **order(n))
    return [refused, *enveloped(f"{n} unrecorded", time + 20, "billing", **order(n))]


def fifo_that_moved_on(n, time):
    group = {"queue": "jobs.fifo", "group_id": n}
    later = [step for k in range(12) for step in uneventful(f"{n} {k}", time + 40 + 5 * k, **group)]
    return [*uneventful(n, time, **group)[:2], send(time + 1, message_id=f"{n} passed", **group), *later]


def fifo_out_of_order(n, time):
    """The second finishes first."""
    steps = []
    for index, (id_, done) in enumerate([(f"{n} first", 5), (n, 3)]):
        fields = {"message_id": id_, "queue": "jobs.fifo", "group_id": n}
        steps += [
            send(time + index / 10, **fields),
            receive(time + 1, id_, 1, batch_size=2, batch_index=index, **fields),
            outcome(time + done, id_, handling_started=at(time + 2), **fields),
            delete(time + 6, id_, **fields),
        ]
    return steps


def lambda_batch_that_raised(n, time):
    steps = [lambda_receive(time + 3000, "later", 2, message_id=n, queue="lambda")]
    for id_ in (n, f"{n} mate"):
        fields = {"message_id": id_, "queue": "lambda", "invocation_id": n}
        steps += [
            lambda_receive(time, id_, 1, **fields),
            outcome(time + 1, id_, "error", via_lambda=True, **fields),
        ]
    return steps


def publish_with_raw_copy(n, time):
    publish = published(time, n, **order(n), **body(n))
    return [publish, *enveloped(n, time, "billing"), *copy(f"{n} raw", time, "mail", **body(n))]


def publish_with_tagged_copy(n, time):
    failing = enveloped(n, time, "billing", error="KeyError")
    return [published(time, n, **order(n)), *failing, *copy(f"{n} raw", time, "mail", **order(n))]


STORIES = [
    *(redriven_by_task, redriven_by_tag, redriven_after_one_receive, redriven_by_script, body_that_recurs),
    *(retried_task, refused_send, refused_publish, fifo_that_moved_on, fifo_out_of_order),
    *(lambda_batch_that_raised, publish_with_raw_copy, publish_with_tagged_copy),
]


def stored_ids(store):
    return {row.message_id for row in rows_of(store, schema.messages)["messages"]}


def verdicts(store):
    """Returns what is said of each stored message, and of each failed send's and publish's journey."""
    found = {}
    for id_ in stored_ids(store):
        timeline = timeline_in(store, id_, at(NOW))
        findings = [(each.code, each.certainty) for each in timeline.findings]
        found[id_] = timeline.work_status, timeline.continued_as, timeline.stuck_reason, findings
    publishes = {row.publish_id for row in rows_of(store, schema.publishes)["publishes"]}
    for id_ in publishes | {id_ for id_ in found if id_.startswith("unsent-")}:
        journey = journey_in(store, id_, now=NOW)
        missing = sorted(node.destination for node in journey.nodes if node.type == "missing")
        found["journey", id_] = journey.work_status, missing
    return found


@pytest.mark.parametrize("seed", range(2))
def test_retention_changes_no_kept_messages_status_or_findings(store, seed, monkeypatch):
    rng = random.Random(seed)
    # Small transactions put a message and what it rests on in different ones.
    monkeypatch.setattr(expiring, "MAX_STEPS", [12_000, 25][seed])
    put(store, *(each for n, story in enumerate(STORIES) for each in story(f"m{n}", rng.uniform(60, 300))))
    put(store, *uneventful("unrelated", 10, **order("other", customer="ada")))
    before = verdicts(store)
    said = str(list(before.values()))
    assert all(code in said for code in ("fifo_out_of_order", "failed_with_batch"))
    assert [before[f"m{n}"][:2] for n in range(4)] == [("done", f"m{n} copy") for n in range(4)]
    policies = [
        Policy(healthy=periods_of(f"{NOW - rng.randrange(100, 400)}s")),
        Policy(periods_of(f"lambda={NOW - 1000}s"), periods_of("1s"), receipts=seed and 10**15),
    ]
    for policy in policies:
        swept(store, policy, at(NOW))
        after = verdicts(store)
        assert after == {key: before[key] for key in after}
    assert not {"unrelated", "m8 0", "m11 raw", "m11@billing", "m12 raw"} & after.keys()
    # Nothing holds on to anything else for ever.
    for _ in range(4):
        swept(store, Policy(periods_of("1s")), at(NOW))
    assert not any(rows_of(store, schema.messages, schema.links, schema.publish_links).values())


@pytest.mark.parametrize("steps_per_commit", [12_000, 1])
def test_a_message_that_was_delivered_once_but_has_a_finding_is_not_healthy(
    store, monkeypatch, steps_per_commit
):
    monkeypatch.setattr(expiring, "MAX_STEPS", steps_per_commit)
    put(store, *fifo_out_of_order("overtook", 0))
    for id_, took, asked in (("overran", 40, None), ("overran its own", 9, 5), ("in time", 20, None)):
        fields = {"message_id": id_} | PLACE
        put(store, receive(0, id_, 1, visibility_timeout_s=asked, **fields), delete(took, id_, **fields))
    before = verdicts(store)
    policy = Policy(periods_of("1d"), periods_of("1s"), receipts=10**16)
    swept(store, policy, at(NOW))
    assert verdicts(store) == {id_: each for id_, each in before.items() if id_ != "in time"}
    swept(store, policy, at(2 * 86_400))
    with_receipt = {row.packed_id for row in rows_of(store, schema.receipts)["receipts"]}
    assert (stored_ids(store), with_receipt & {b"in time", b"overran"}) == (set(), {b"in time"})


def test_a_copy_outlasts_its_own_period_while_the_dead_letter_has_a_longer_one(store):
    put(store, *redriven_by_script("dead", 0))
    swept(store, Policy(periods_of("1s orders-dlq=1d")), at(NOW))
    assert timeline_in(store, "dead", at(NOW)).display.label == "Redriven: done"
    swept(store, Policy(periods_of("1s orders-dlq=1d")), at(2 * 86_400))
    assert stored_ids(store) == set()


def test_the_copy_of_an_unrecorded_publish_may_have_been_erased_so_its_journey_is_not_done(store):
    put(store, *enveloped("p", 100, "billing"), *uneventful("older", 100, queue="mail"))
    swept(store, Policy(healthy=periods_of("mail=1s")), at(NOW))
    journey = journey_in(store, "p@billing", now=NOW)
    assert (journey.work_status, "has erased messages" in journey.nodes[-1].reason) == ("unknown", True)


def test_a_common_body_stays_too_common_to_make_a_copy_of_the_last_message_that_has_it(store):
    beats = [step for n in range(80) for step in message(f"beat {n}", n, None, **PLACE, **body("dead"))]
    put(store, *beats, *redriven_by_task("dead", 100))
    swept(store, HEALTHY, at(NOW))
    assert (len(stored_ids(store)), timeline_in(store, "dead", at(NOW)).continued_as) == (51, None)


def test_erasing_the_successes_does_not_make_a_few_failures_look_like_an_outage(store):
    put(store, *(step for n in range(3) for step in message(f"bad {n}", 5 * n, "KeyError", "KeyError")))
    put(store, *(step for n in range(20) for step in delivery(f"good {n}", 2 * n, 1)))
    swept(store, HEALTHY, at(NOW))
    advice = timeline_in(store, "bad 1", at(NOW)).findings[0].next_step
    assert (advice.startswith("Read the log"), "outage" in advice) == (True, False)
