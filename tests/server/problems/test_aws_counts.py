"""AWS's count of a dead-letter queue is compared with the dead letters that are recorded."""

from tests.support.aws import PLACE, synced
from tests.support.problems import message
from tests.support.steps import at, delete, receive
from tests.support.stores import put
from trailbeam_server.notifications.changes import with_changes
from trailbeam_server.problems.outbox import Outbox

REDRIVE = {"dead_letter_queue": "dlq", "max_receive_count": 3}


def sync(store, time, depth, sources=("orders",)):
    for name in sources:
        synced(store, time, name, **REDRIVE)
    synced(store, time, "dlq", depth)


def dead(store, id_, error="KeyError", queue="orders"):
    put(store, *message(id_, 0, *[error] * 3, queue=queue, **PLACE))


def read(store, now):
    """Returns the open incidents, and each queue's health."""
    with store.read(["default"], now=at(now)) as reader:
        found = [
            each for each in reader.problems().problems if (each.kind, each.status) == ("incident", "open")
        ]
        return found, {each.name: each.health for each in reader.queues(at(0), at(now)).queues}


def test_a_dead_letter_queue_that_holds_messages_is_a_problem_with_no_sdk_anywhere(store):
    sync(store, 100, 54)
    synced(store, 100, "backlog", 9000)
    [problem], health = read(store, 110)
    assert (problem.code, problem.severity, problem.queue) == ("dead_lettered", "critical", "orders")
    assert (problem.aws_messages, problem.messages) == (54, 0)
    assert problem.title == "Dead letters in dlq: AWS counts 54; Trailbeam can name 0"
    assert "Add the SDK to the consumers of orders" in problem.next_step
    assert health == {"orders": "trouble", "dlq": "trouble", "backlog": "unknown"}
    sync(store, 160, 0)
    assert read(store, 170)[0] == []


def test_the_count_is_given_once_however_many_causes_and_sources_there_are(store):
    for id_, error, queue in (
        ("a", "KeyError", "orders"),
        ("b", "OSError", "orders"),
        ("c", "OSError", "mail"),
    ):
        dead(store, id_, error, queue)
    sync(store, 200, 3, ("orders", "mail"))
    found, _ = read(store, 210)
    assert sorted((each.code, each.aws_messages or 0) for each in found) == [
        ("handler_failed", count) for count in (0, 0, 3)
    ]
    sync(store, 260, 5, ("orders", "mail"))
    found, _ = read(store, 270)
    assert [(each.code, each.queue, each.aws_messages) for each in found if each.aws_messages] == [
        ("dead_lettered", "dlq", 5)
    ]
    assert len(found) == 4


def test_dead_letters_with_no_known_cause_are_one_problem_whoever_counts_them(store):
    put(store, receive(1, "h", 4, queue="dlq", dlq_source_queue="orders", **PLACE))
    sync(store, 100, 4)
    [problem], _ = read(store, 110)
    assert (problem.code, problem.messages, problem.aws_messages) == ("dead_lettered", 1, 4)
    assert problem.title.endswith("AWS counts 4; Trailbeam can name 1")
    put(store, delete(120, "h", queue="dlq", **PLACE))
    sync(store, 900, 3)
    [same], _ = read(store, 910)
    assert (same.id, same.severity, same.aws_messages) == (problem.id, "critical", 3)


def test_a_count_that_may_lag_behind_a_drain_raises_no_new_alarm(store):
    dead(store, "m-1")
    put(store, receive(900, "h", 4, queue="dlq", **PLACE), delete(901, "h", queue="dlq", **PLACE))
    sync(store, 910, 1)
    assert [each.severity for each in read(store, 920)[0]] == ["info"]
    sync(store, 970, 1)
    assert [each.severity for each in read(store, 980)[0]] == ["critical"]


def test_an_old_count_is_neither_an_alarm_nor_an_all_clear(store):
    sync(store, 100, 54)
    [problem], health = read(store, 3700)
    assert (problem.severity, problem.aws_messages, health["dlq"]) == ("info", None, "unknown")
    assert problem.title == "Dead letters in dlq: AWS counted 54 messages 60 min ago"


def test_it_is_announced_once_and_resolved_only_by_an_empty_reading(store):
    outbox, announced = Outbox(started=at(0)), []
    for now, depth in (100, 54), (160, 60), (1000, None), (1100, 60), (1200, 0):
        if depth is not None:
            sync(store, now, depth)
        with store.read(["default"], now=at(now)) as reader:
            before, outbox = outbox, with_changes(outbox, reader.problems(), lambda _: "")
        announced += [(now, each.event) for each in outbox.waiting[len(before.waiting) :]]
    assert announced == [(100, "opened"), (1200, "resolved")]
