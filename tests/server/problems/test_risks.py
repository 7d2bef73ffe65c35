"""Each risk, with a case that raises it and near misses that do not."""

import pytest

from tests.support.aws import PLACE, synced
from tests.support.problems import SETTINGS, message, with_dlq
from tests.support.steps import at, change_visibility, delete, lambda_receive, outcome, receive, send
from tests.support.stores import put, status, uneventful
from trailbeam_server.problems.answers import Fix
from trailbeam_server.timeline.model.aws_facts import Pipe
from trailbeam_server.timeline.model.aws_readings import Listing, SyncReport
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso

HOUR, DAY = 3600, 86_400


def configure(store, **queues):
    """Takes each queue's settings under its name, with `_` for `-`."""
    store.set_queue_settings(
        "default", {Queue(name.replace("_", "-")): each for name, each in queues.items()}
    )


def risks(store, code, seconds=600):
    """Returns the risks with this code by their queue."""
    with store.read(["default"], SETTINGS, at(seconds)) as reader:
        found = [each for each in reader.problems().problems if each.code == code]
    assert all(each.kind == "risk" for each in found)
    assert len({each.queue for each in found}) == len(found)
    return {each.queue: each for each in found}


def handled(queue, taken, number=1, time=0, extended_at=None, **receiving):
    """Messages that are deleted `taken` seconds after their receive. Only the last 0.1 s is handling."""
    steps = []
    for n in range(number):
        id_ = f"{queue}/{taken}/{time}/{n}"
        names = {"message_id": id_, "queue": queue}
        steps += [
            receive(time, id_, 1, time, **names, **receiving),
            outcome(time + taken, id_, handling_started=at(time + taken - 0.1), **names),
            delete(time + taken, id_, **names),
        ]
        if extended_at:
            steps.append(change_visibility(time + extended_at, id_, 60, **names))
    return steps


def test_a_p99_of_4_6_s_beside_a_5_s_timeout(store):
    names = "near", "under", "rare", "extends", "late", "asks", "roomy"
    configure(store, **{name: {"visibility_timeout_s": 5} for name in names})
    put(
        store,
        *handled("near", 0.2, 98) + handled("near", 4.6, 2),
        *handled("under", 3.9, 5),
        *handled("rare", 0.2, 99) + handled("rare", 4.6),
        *handled("extends", 9, extended_at=4.5) + handled("extends", 4.3, 3),
        *handled("late", 9, extended_at=4.5) + handled("late", 6),
        *handled("asks", 1.8, visibility_timeout_s=2),
        *handled("roomy", 4.6, visibility_timeout_s=60),
        *handled("unknown", 29),
    )
    code = "timeout_near_handling_time"
    found = risks(store, code)
    assert found.keys() == {"near", "late", "asks"}
    near = found["near"]
    assert near.figures == {"p99_s": pytest.approx(4.6, 0.02), "visibility_timeout_s": 5, "messages": 100}
    assert near.title.endswith("is 4.6 s over 100 messages, and the visibility timeout is 5 s")
    assert near.fixes == [Fix("near", "VisibilityTimeout", 7)]
    assert "on near to 7," in near.next_step
    assert found["asks"].fixes == [Fix("asks", "ReceiveMessage.VisibilityTimeout", 3)]

    assert not risks(store, code, DAY + HOUR)
    configure(store, near={"visibility_timeout_s": near.fixes[0].value})
    assert "near" not in risks(store, code)


def test_a_timeout_is_never_advised_above_the_12_hours_that_sqs_accepts(store):
    configure(store, long={"visibility_timeout_s": 10 * HOUR}, longer={"visibility_timeout_s": 12 * HOUR})
    put(store, *handled("long", 9 * HOUR), *handled("longer", 11 * HOUR))
    found = risks(store, "timeout_near_handling_time", 12 * HOUR)
    assert (found["long"].fixes[0].value, found["longer"].fixes) == (43_200, [])


def test_a_dlq_that_keeps_messages_for_less_time_than_its_source(store):
    for name, kept in {"short": 4 * DAY, "equal": 7 * DAY, "unknown": None, "a.fifo": DAY}.items():
        with_dlq(store, name, retention_s=7 * DAY)
        configure(store, **{f"{name}-dlq": {"retention_s": kept}})
    [risk] = risks(store, "dlq_retention_too_short").values()
    assert risk.title.endswith("short-dlq keeps messages for 4 d, and its source short for 7 d")
    assert (risk.queue, risk.dead_letter_queues) == ("short", ["short-dlq"])
    assert risk.figures == {"dlq_retention_s": 4 * DAY, "source_retention_s": 7 * DAY}
    assert risk.fixes == [Fix("short-dlq", "MessageRetentionPeriod", 1_209_600)]


def test_a_receive_limit_of_one_is_a_risk_once_and_leaves_health_alone(store):
    policy = {"max_receive_count": 1, "dead_letter_queue": "orders-dlq"}
    store.set_queue_settings("default", {Queue("orders", "eu-west-1", "1"): policy})
    with_dlq(store, "twice", limit=2)
    # These spans name no region, so their queue takes the imported one's settings.
    put(store, *uneventful("m-1"))
    [risk] = risks(store, "receive_limit_too_low").values()
    assert (risk.region, risk.fixes) == ("eu-west-1", [Fix("orders", "RedrivePolicy.maxReceiveCount", 5)])
    with store.read(["default"], SETTINGS, at(600)) as reader:
        reports = reader.queues(at(0), at(600)).queues
    assert {each.health for each in reports if each.name.startswith("orders")} == {"ok"}


def mapped(*mappings, **settings):
    defaults = {"function": "charge", "reports_item_failures": False}
    return {"mappings": tuple(EventSourceMapping(**defaults | each) for each in mappings), **settings}


def test_a_function_that_may_outlast_the_visibility_timeout(store):
    configure(
        store,
        slow=mapped({"function_timeout_s": 31, "batching_window_s": 5}, {}, visibility_timeout_s=30),
        equal=mapped({"function_timeout_s": 30}, visibility_timeout_s=30),
        off=mapped({"function_timeout_s": 31, "enabled": False}, visibility_timeout_s=30),
        unknown=mapped({"function_timeout_s": 900}),
    )
    [risk] = risks(store, "function_timeout_exceeds_visibility").values()
    assert risk.figures == {"function_timeout_s": 31, "visibility_timeout_s": 30}
    assert risk.fixes == [Fix("slow", "VisibilityTimeout", 191)]


def invoked(queue, reply="success", **fields):
    names = {"message_id": queue, "queue": queue}
    return lambda_receive(1, queue, 1, **names), outcome(
        1.2, queue, reply, via_lambda=True, **names, **fields
    )


def test_a_reply_with_batch_item_failures_that_its_mapping_ignores(store):
    reading = {"reports_item_failures": True}
    configure(store, empty=mapped({}), listed=mapped({}), plain=mapped({}), reads=mapped(reading))
    put(
        store,
        *invoked("empty", has_failure_list=True),
        *invoked("listed", "item_failure"),
        *invoked("plain"),
        *invoked("reads", "item_failure"),
        *invoked("unknown", "item_failure"),
    )
    found = risks(store, "mapping_ignores_failures")
    assert found.keys() == {"empty", "listed"}
    assert found["empty"].fixes == [
        Fix("empty", "FunctionResponseTypes", ["ReportBatchItemFailures"], "charge")
    ]
    assert not risks(store, "mapping_ignores_failures", 2 * DAY)


def test_recorded_messages_on_a_queue_whose_mappings_are_disabled(store):
    off = {"enabled": False}
    configure(
        store, off=mapped(off), empty=mapped(off), one=mapped(off, {}), polled=mapped(off), none=mapped()
    )
    put(store, *(send(0, queue=name, message_id=name) for name in ("off", "one", "polled", "none")))
    put(store, *uneventful("done", queue="empty"), status("polls", 560, 590, "polled", polls=2))
    [risk] = risks(store, "mapping_disabled").values()
    assert (risk.figures, risk.fixes) == ({"messages": 1}, [Fix("off", "Enabled", True, "charge")])


def test_failures_on_a_queue_that_is_known_to_have_no_dlq(store):
    none = {"has_dead_letter_queue": False}
    configure(store, bare=none, sound=none, returns=none, kept_dlq=none, unknown={"retention_s": DAY})
    with_dlq(store, "kept")
    for name in ("bare", "kept", "kept-dlq", "unknown"):
        put(store, *message(name, 0, "KeyError", None, queue=name))
    put(store, *message("sound", 0, None, queue="sound"))
    put(store, *(receive(500 + 30 * n, f"h{n}", n, queue="returns") for n in (1, 2, 3)))
    found = risks(store, "no_dead_letter_queue")
    assert {name: each.figures for name, each in found.items()} == {
        "bare": {"failed": 1, "failing": 0},
        "returns": {"failed": 0, "failing": 1},
    }
    assert "bare" not in risks(store, "no_dead_letter_queue", 2 * DAY)


def dead_letter(store, queue, dlq, retention_s, moved=0, seen=None):
    """A message that is sent at 0, fails its only delivery at `moved`, and may then be seen in the DLQ."""
    with_dlq(store, queue, limit=1, dead_letter_queue=dlq, retention_s=14 * DAY)
    configure(store, **{dlq: {"retention_s": retention_s}})
    names = {"message_id": queue, "queue": queue}
    put(store, send(0, 0, **names), receive(moved, queue, 1, moved, **names))
    put(store, outcome(moved + 1, queue, "error", error_type="KeyError", **names))
    if seen:
        put(store, receive(seen, f"{queue}/2", 2, **names | {"queue": dlq}))


def test_a_standard_dead_letter_expires_by_its_send_and_a_fifo_one_by_its_move(store):
    dead_letter(store, "probable", "p-dlq", 4 * DAY, moved=2 * DAY)
    dead_letter(store, "seen", "s-dlq", 4 * DAY, moved=2 * DAY, seen=2.5 * DAY)
    dead_letter(store, "probable.fifo", "p-dlq.fifo", 4 * DAY, moved=2 * DAY)
    dead_letter(store, "seen.fifo", "s-dlq.fifo", 4 * DAY, moved=2 * DAY, seen=2.5 * DAY)
    dead_letter(store, "unknown", "u-dlq", None)

    def deadlines(days):
        return {name: each.deadline for name, each in risks(store, "messages_expiring", days * DAY).items()}

    assert deadlines(2.99) == deadlines(4.01) == deadlines(6.01) == deadlines(13.5) == {}
    assert deadlines(3.01) == {"probable": iso(at(4 * DAY)), "seen": iso(at(4 * DAY))}
    assert deadlines(5.01) == {"probable.fifo": iso(at(6 * DAY + 30)), "seen.fifo": iso(at(6 * DAY + 1))}
    standard = risks(store, "messages_expiring", 3.5 * DAY)["probable"]
    assert standard.title.endswith("1 dead letter probably in p-dlq; it expires by 2025-11-17 02:13 UTC")
    assert standard.fixes == [Fix("p-dlq", "MessageRetentionPeriod", 1_209_600)]
    assert "may expire as early as" in risks(store, "messages_expiring", 5.5 * DAY)["seen.fifo"].title


def test_a_short_retention_warns_in_its_last_quarter_and_the_longest_has_no_value_to_set(store):
    dead_letter(store, "brief", "b-dlq", 4 * HOUR)
    dead_letter(store, "longest", "l-dlq", 14 * DAY)
    assert not risks(store, "messages_expiring", 2.9 * HOUR)
    assert risks(store, "messages_expiring", 3.1 * HOUR).keys() == {"brief"}
    assert not risks(store, "messages_expiring", 12.9 * DAY)
    assert risks(store, "messages_expiring", 13.1 * DAY)["longest"].fixes == []


def test_only_messages_that_are_known_to_wait_count_as_expiring(store):
    names = "stopped", "unwatched", "drained", "purged", "poison"
    configure(store, **{name: {"retention_s": 4 * HOUR, "visibility_timeout_s": 30} for name in names})
    now = 3.5 * HOUR
    put(store, *(send(100, 100, queue=name, message_id=name) for name in names))
    put(store, *(status("polls", 0, 30, name, polls=2) for name in ("stopped", "purged")))
    put(store, status("polls", 200, 230, "drained", polls=2, empty_polls=2, last_empty_long_poll=at(210)))
    put(store, status("purge", 200, queue="purged"))
    put(store, receive(now - 5, "h", 400, queue="poison", message_id="poison"))
    found = risks(store, "messages_expiring", now)
    assert {name: each.deadline for name, each in found.items()} == dict.fromkeys(
        ("stopped", "poison"), iso(at(4 * HOUR + 100))
    )


def test_aws_depth_shows_messages_behind_a_disabled_mapping_only_while_it_is_fresh(store):
    off = mapped({"enabled": False})
    synced(store, 500, "off", depth=54, **off)
    synced(store, 500, "empty", depth=0, **off)
    synced(store, 500, "piped", depth=54, pipes=[Pipe("drain")], **off)
    put(store, send(0, queue="empty", message_id="m-1", **PLACE))
    [risk] = risks(store, "mapping_disabled").values()
    assert (risk.queue, risk.figures) == ("off", {"aws_messages": 54})
    assert not risks(store, "mapping_disabled", HOUR)


def test_dead_letters_that_only_aws_counts_or_that_it_lacks_have_no_deadline(store):
    now = 3.5 * DAY
    for name, depth in {"named": 1, "emptied": 0, "counted": 54}.items():
        synced(store, 0, name, dead_letter_queue=f"{name}-dlq", max_receive_count=1)
        synced(store, 100, f"{name}-dlq", depth=54)
        synced(store, now, f"{name}-dlq", depth=depth)
    for name in ("named", "emptied"):
        put(store, *message(name, 0, "KeyError", queue=name, **PLACE))
    assert risks(store, "messages_expiring", now).keys() == {"named"}


def test_a_queue_that_aws_no_longer_has_has_no_risk(store):
    synced(store, 0, dead_letter_queue="orders-dlq", max_receive_count=1)
    assert risks(store, "receive_limit_too_low")
    store.record_sync("default", SyncReport(listing=Listing(**PLACE, time=at(9), names=frozenset())), at(9))
    assert not risks(store, "receive_limit_too_low")
