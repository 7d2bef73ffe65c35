"""A message is gone once AWS has twice counted none, and never while it is still in a queue."""

import random
from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from tests.support.aws import ACCOUNT, PLACE, REGION, reading, synced
from tests.support.problems import message, problems_at
from tests.support.steps import at, offset, receive, send
from tests.support.stores import listed, put, status, timeline_in
from trailbeam_server.store.messages import counters
from trailbeam_server.timeline.model.aws_facts import Depth, MoveTask
from trailbeam_server.timeline.model.aws_readings import Listing, SyncReport
from trailbeam_server.timeline.model.step import Queue

REDRIVE = {"dead_letter_queue": "dlq", "max_receive_count": 3}
DAY = 86_400


def sync(store, *times, source=0, dlq=0):
    for time in times:
        synced(store, time, "orders", source, **REDRIVE)
        synced(store, time, "dlq", dlq)


@pytest.fixture
def arrive(store, monkeypatch):
    """Stores records at a chosen time on the server's clock."""

    def at_time(time, *records):
        monkeypatch.setattr(counters, "time_ns", lambda: at(time))
        put(store, *records)

    return at_time


def dead_letter(time=0):
    """Its last visibility timeout ends 91 s after `time`."""
    return message("m-1", time, *["KeyError"] * 3, **PLACE)


def on(queue, record):
    return replace(record, queue=Queue(queue, **PLACE))


def work_at(store, now):
    return timeline_in(store, "m-1", at(now)).work_status


def test_a_message_is_gone_once_its_queue_has_read_empty_twice_over_a_minute_apart(store, reasons):
    put(store, send(0, **PLACE))
    sync(store, 10, 70)
    assert reasons() == {"m-1": "unobserved"}
    sync(store, 71)
    assert reasons() == {"m-1": "gone"}
    timeline = timeline_in(store, "m-1", at(1000))
    assert (timeline.work_status, timeline.problem_id) == ("unknown", None)
    assert "in orders at 2025-11-13T02:13:30.000000Z and at 2025-11-13T02:14:31.000000Z" in str(
        timeline.findings
    )


@pytest.mark.parametrize("between", [Depth(1), Depth(0, in_flight=1), Depth(0, delayed=1)])
def test_a_message_in_flight_or_delayed_is_still_counted(store, reasons, between):
    put(store, send(0, **PLACE))
    sync(store, 10)
    sync(store, 50, source=between)
    sync(store, 90)
    assert reasons() == {"m-1": "unobserved"}


def test_readings_from_before_its_last_step_say_nothing(store, reasons):
    put(store, send(0, **PLACE), receive(20, "h", 1, **PLACE))
    sync(store, 10, 75)
    assert reasons() == {"m-1": "held"}


def test_a_record_that_arrives_after_the_readings_needs_two_more(store, reasons):
    sync(store, 100, 200)
    put(store, send(0, **PLACE))
    assert reasons() == {"m-1": "unobserved"}
    sync(store, 300, 400)
    assert reasons() == {"m-1": "gone"}


def test_a_purge_in_the_console_ends_the_problem_and_new_dead_letters_do_not_bring_it_back(store, reasons):
    put(store, *dead_letter())
    sync(store, 200, dlq=1)
    sync(store, 400, 461, source=Depth(0, in_flight=5))
    sync(store, *range(500, 1000, 20), dlq=7)
    assert reasons() == {"m-1": "gone"}
    [problem] = problems_at(store, 1000)
    assert (problem.status, problem.by_work_status) == ("resolved", {"unknown": 1})
    assert problem.dead_letter_queues == ["dlq"]


def test_an_empty_dead_letter_queue_says_nothing_of_a_message_that_has_yet_to_be_moved(store, reasons):
    put(store, *dead_letter())
    sync(store, 200, 300, 400, source=1)
    assert reasons() == {"m-1": "dead_lettered"}
    # It moves, and both counts are read before the dead-letter queue's has caught up.
    sync(store, 420)
    sync(store, 500, 600, dlq=1)
    assert reasons() == {"m-1": "dead_lettered"}


def test_a_busy_source_shows_the_move_by_delivering_later_messages(store, reasons):
    put(
        store,
        *dead_letter(),
        receive(300, "h", 1, message_id="new", sent_timestamp_ms=at(299) // 10**6, **PLACE),
    )
    sync(store, 310, 371, source=40)
    assert reasons()["m-1"] == "gone"


def test_a_dead_letter_of_seconds_ago_is_not_gone_while_both_counts_may_lag(store, reasons):
    put(store, *dead_letter(), on("orders", status("polls", 0, 92, polls=9)))
    sync(store, 95, 156)
    assert reasons() == {"m-1": "dead_lettered"}
    sync(store, 217)
    assert reasons() == {"m-1": "gone"}


def test_an_empty_long_poll_shows_at_once_that_a_dead_letter_has_moved(store, reasons):
    put(store, *dead_letter(), on("orders", status("polls", 0, 94, polls=9, last_empty_long_poll=at(92))))
    sync(store, 95, 156)
    assert reasons() == {"m-1": "gone"}


def test_a_slow_clock_does_not_end_a_last_visibility_timeout_early(store, reasons, arrive):
    arrive(0, receive(-800, "h", 3, visibility_timeout_s=600, **PLACE))
    sync(store, 100, 200, 300, source=Depth(0, in_flight=1))
    assert reasons() == {"m-1": "dead_lettered"}
    sync(store, 700, 800)
    assert reasons() == {"m-1": "gone"}


def test_a_slow_clock_still_counts_when_a_record_arrives_during_the_next_reading(store, reasons, arrive):
    arrive(0, receive(-800, "h", 3, visibility_timeout_s=600, **PLACE))
    for time in (100, 200, 300):
        arrive(time + 1, send(time, message_id=f"at-{time}", **PLACE))
        sync(store, time, source=Depth(0, in_flight=1))
    assert reasons()["m-1"] == "dead_lettered"


def test_a_send_that_overtakes_a_reading_is_not_judged_by_it(store, reasons, arrive):
    sync(store, 0)
    arrive(105, send(-800, **PLACE))
    store.record_sync("default", SyncReport((reading(100),)), at(106))
    sync(store, 161)
    assert reasons() == {"m-1": "unobserved"}
    sync(store, 222)
    assert reasons() == {"m-1": "gone"}


def test_a_move_task_does_not_take_a_message_that_waited_behind_a_backlog(store, reasons):
    put(store, *dead_letter(), *message("earlier", -1000, *["KeyError"] * 3, **PLACE))
    sync(store, 50, dlq=1)
    sync(store, 200, 400, source=9, dlq=1)
    synced(store, 410, "dlq", 1, move_tasks=[MoveTask("COMPLETED", at(300), moved=1)])
    sync(store, 600, 700, dlq=1)
    assert reasons() == {"m-1": "dead_lettered", "earlier": "gone"}


def test_a_move_task_that_is_dated_in_the_future_takes_nothing(store, reasons):
    put(store, *dead_letter())
    sync(store, 200, dlq=1)
    synced(store, 210, "dlq", 1, move_tasks=[MoveTask("COMPLETED", at(DAY), moved=1)])
    assert reasons() == {"m-1": "dead_lettered"}


def only_listed(store, time, *names):
    store.record_sync(
        "default", SyncReport(listing=Listing(REGION, ACCOUNT, at(time), frozenset(names))), at(time)
    )


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (["orders"], {"m-1": "gone", "seen": "gone", "sent": "waiting"}),
        (["dlq"], {"m-1": "dead_lettered", "seen": "dead_lettered", "sent": "gone"}),
        ([], {"m-1": "gone", "seen": "gone", "sent": "gone"}),
    ],
)
def test_a_deleted_queue_takes_its_messages_with_it(store, reasons, left, expected):
    seen = receive(150, "s", 4, message_id="seen", queue="dlq", dlq_source_queue="orders", **PLACE)
    put(store, *dead_letter(), seen, send(0, message_id="sent", **PLACE))
    sync(store, 200, source=Depth(0, delayed=1), dlq=2)
    only_listed(store, 300, *left)
    assert reasons() == expected
    assert {each.status for each in problems_at(store, 1000)} == {"open" if "dlq" in left else "resolved"}


def test_a_message_of_a_deleted_queue_says_so_and_is_back_if_the_queue_is(store, reasons):
    put(store, *dead_letter())
    sync(store, 200, dlq=1)
    only_listed(store, 300, "orders")
    assert "AWS no longer listed dlq at" in str(timeline_in(store, "m-1", at(1000)).findings)
    assert work_at(store, 30 * DAY) == "unknown"
    sync(store, 360, dlq=1)
    assert reasons() == {"m-1": "dead_lettered"}


def test_the_last_dead_letters_of_a_deleted_source_leave_with_a_purge(store, reasons):
    put(store, *dead_letter())
    sync(store, 100, dlq=1)
    only_listed(store, 160, "dlq")
    for time in (300, 400):
        synced(store, time, "dlq")
    assert reasons() == {"m-1": "gone"}


def test_a_message_that_left_unseen_does_not_later_expire_or_get_purged(store):
    put(store, *dead_letter())
    sync(store, 200, 300)
    put(store, on("dlq", status("purge", 400)), on("orders", status("purge", 400)))
    sync(store, 500, 600, 5 * DAY, 5 * DAY + 100)
    assert work_at(store, 5 * DAY + 100) == "unknown"


@pytest.mark.parametrize("seen_there", [False, True])
@pytest.mark.parametrize("purged", [False, True])
def test_work_that_was_purged_or_expired_stays_lost_once_its_queue_reads_empty(store, seen_there, purged):
    put(store, *dead_letter(), *[receive(150, "h", 4, queue="dlq", **PLACE)] * seen_there)
    sync(store, 200, dlq=1)
    left = 300 if purged else 4 * DAY
    put(store, *[on("dlq", status("purge", left))] * purged)
    sync(store, left + 10, left + 100, left + 200, left + 300)
    assert work_at(store, left + 300) == "lost"


@dataclass
class Real:
    """What really becomes of a message. Times are seconds on the server's clock."""

    id: str
    sent: float
    delay: int
    visible: float
    queue: str | None = "orders"
    receives: int = 0
    skew: dict = field(default_factory=dict)


class World:
    """Two queues whose counts lag by up to a minute, with consumers that stop and hosts with wrong clocks."""

    def __init__(self, store, arrive, seed):
        self.arrive = arrive
        self.store, self.rng, self.messages, self.depths = store, random.Random(seed), [], {}

    def record(self, build, now, *args, **fields):
        skew = self.rng.choice([0, -2000, -2000, 200])
        # A host that never measured its clock can still be placed by when its record arrives.
        is_measured = skew > 0 or (build is receive and now < 2000) or self.rng.random() < 0.5
        measured = offset(skew, skew) if is_measured else {}
        self.arrive(now, build(now + skew, *args, **fields, **measured, **PLACE))

    def tick(self, now, polling):
        rng = self.rng
        if rng.random() < 0.04:
            delay = rng.choice([0, 0, 120])
            self.messages.append(Real(f"m-{now}", now, delay, now + delay))
            self.record(send, now, message_id=f"m-{now}", delay_s=delay)
        for each in self.messages:
            if each.queue == "orders" and each.visible <= now and polling:
                if each.receives == 3:
                    each.queue = "dlq"
                elif rng.random() < 0.1:
                    each.queue = None
                else:
                    each.receives, timeout = each.receives + 1, rng.choice([0, 0, 10, 90])
                    each.visible, fields = now + timeout + 1, {"visibility_timeout_s": timeout}
                    self.record(receive, now, f"{each.id}/{now}", each.receives, message_id=each.id, **fields)
        purged = rng.choice(["orders", "dlq", "dlq", "dlq"]) if rng.random() < 0.04 else ""
        for each in self.messages:
            each.queue = None if each.queue == purged else each.queue
        for name in ("orders", "dlq"):
            here = [each for each in self.messages if each.queue == name]
            hidden = [each for each in here if each.visible > now]
            in_flight = sum(each.receives > 0 for each in hidden)
            self.depths[name, now] = Depth(len(here) - len(hidden), in_flight, len(hidden) - in_flight)

    def read(self, name, now):
        depth = self.depths.get((name, now - self.rng.choice([0, 30, 60, 60])), Depth(0))
        synced(self.store, now + 1, name, depth, **(REDRIVE if name == "orders" else {}))


@pytest.mark.parametrize("seed", [2, 3])
def test_a_lagging_or_stale_count_never_makes_a_message_gone_while_a_queue_holds_it(store, arrive, seed):
    world, polling, syncing, ever_gone = World(store, arrive, seed), True, True, set()
    for now in range(0, 3000, 10):
        polling ^= world.rng.random() < 0.1
        syncing ^= world.rng.random() < (0.02 if syncing else 0.1)
        world.tick(now, polling)
        names = [name for name in ("orders", "dlq") if syncing and world.rng.random() < 0.3]
        for name in names:
            world.read(name, now)
        if names:
            with store.read(["default"], now=at(now + 2)) as reader:
                gone = {each.message_id for each in listed(reader) if each.stuck_reason == "gone"}
            assert [each for each in world.messages if each.queue and each.id in gone] == []
            ever_gone |= gone
    assert ever_gone
    sync(store, 6000, 6100)
    with store.read(["default"], now=at(6100)) as reader:
        assert {(each.stuck_reason, each.work_status) for each in listed(reader)} == {("gone", "unknown")}
