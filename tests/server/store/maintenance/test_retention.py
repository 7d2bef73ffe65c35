import random
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from msgspec import structs

from tests.support.histories import history
from tests.support.processes import eventually
from tests.support.steps import at, delete, receive, send
from tests.support.stores import (
    backdate,
    listed,
    listed_ids,
    put,
    rows_of,
    status,
    swept,
    timeline_in,
    uneventful,
)
from trailbeam_server.cli.admin.periods import periods_of, unambiguous_periods_of
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store import open_store, schema
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.store.maintenance.retention import Retention, retaining
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND

HOUR, DAY = 3600, 86_400


def sweep(store, now, retain="", healthy=""):
    return swept(store, Policy(periods_of(retain), periods_of(healthy)), at(now))


def reading(store, now=2 * HOUR):
    return store.read(["default"], now=at(now))


def kept(store):
    with reading(store) as reader:
        return sorted(listed_ids(reader))


def figures(store, *names, queue="orders"):
    with reading(store) as reader:
        [report] = reader.queues(at(-DAY), at(DAY), queue).queues
    return [getattr(report, name) for name in names]


def codes(store, message_id, now=2 * HOUR):
    return [finding.code for finding in timeline_in(store, message_id, at(now)).findings]


def test_nothing_is_erased_unless_asked_for(store):
    put(store, *uneventful("m-1"), status("polls", 0, polls=1))
    before = rows_of(store)
    assert sweep(store, 9999 * DAY) == 0
    assert rows_of(store) == before


def test_a_message_goes_whole_and_only_once_its_last_step_is_old(store):
    put(store, *uneventful("old"), send(0, message_id="slow"), receive(DAY, "h", 1, message_id="slow"))
    assert sweep(store, DAY + HOUR, retain="1d") == 3
    assert kept(store) == ["slow"]
    assert len(timeline_in(store, "slow", at(DAY + HOUR)).events) == 2


@pytest.mark.parametrize("seed", range(3))
def test_retain_leaves_what_a_store_that_never_had_those_messages_would_hold(new_location, seed):
    rng, made = random.Random(seed), {}
    for number in range(80):
        steps = history(seed * 1000 + number, f"m-{number}", 70 if number < 2 else None)
        made[number] = [structs.replace(step, tags=(("order", str(number % 7)),)) for step in steps]
    ends = {number: max(step.end for step in steps) for number, steps in made.items() if steps}
    for cutoff in (rng.choice(sorted(ends.values())), max(ends.values()) + 1):
        with open_store(new_location()) as erased, open_store(new_location()) as fresh:
            put(erased, *(step for steps in made.values() for step in steps))
            swept(erased, Policy(Periods(SECOND)), cutoff + SECOND)
            with erased.read(["default"]) as reader:
                left = set(listed_ids(reader))
            young = {f"m-{number}" for number, end in ends.items() if end >= cutoff}
            assert young <= left
            assert bool(left) == bool(young)
            put(fresh, *(step for number in ends if f"m-{number}" in left for step in made[number]))
            tables = schema.messages, schema.long_steps, schema.long_deliveries, schema.handles, schema.links
            assert rows_of(erased, *tables) == rows_of(fresh, *tables)
            with erased.read(["default"]) as one, fresh.read(["default"]) as other:
                assert one.totals() == other.totals()


def test_retain_healthy_keeps_the_counts_and_every_message_with_a_finding(store):
    ids = [f"m-{number}" for number in range(300)]
    put(store, *(step for number, id_ in enumerate(ids) for step in history(number, id_)))
    put(store, *uneventful("fine"))
    late = 30 * DAY

    def answers():
        with reading(store, late) as reader:
            present = listed_ids(reader)
            report = reader.queues(at(-DAY), at(DAY))
        return report, {id_: found for id_ in present if (found := codes(store, id_, late))}

    before = answers()
    sweep(store, late, healthy="1h")
    assert "fine" not in kept(store)
    assert len(before[1]) > 100
    assert answers() == before


def test_a_queue_has_its_own_period_and_a_message_on_two_keeps_the_longer(store):
    for queue in ("orders", "audit", "mail"):
        put(store, *uneventful(queue, queue=queue), send(0, message_id=None, result="error", queue=queue))
    put(store, send(0, message_id="moved"), receive(9, "h", 4, message_id="moved", queue="audit"))
    flags = "1d audit=forever mail=3d"
    sweep(store, 2 * DAY, retain=flags)
    assert kept(store) == ["audit", "mail", "moved"]
    assert [figures(store, "sent", queue=queue) for queue in ("orders", "mail")] == [[0], [1]]
    sweep(store, 400 * DAY, retain=flags)
    assert kept(store) == ["audit", "moved"]
    with store.read(["default"]) as reader:
        assert [each.source_queue for each in listed(reader, finding="send_refused")] == ["audit"]


def test_counts_statuses_unjoined_deletes_and_uptime_go_too(store):
    put(store, *uneventful("m-1", tags=(("order", "1"),)), delete(5, "unknown", message_id=None))
    put(store, send(0, message_id=None, result="error"), status("polls", 0, polls=2), status("probe", 0))
    put(store, status("loss", 0, lost_spans=1), status("purge", 0))
    with store.database.writing() as tx:
        tx.insert(schema.uptime, [(1, at(0), at(10)), (2, at(20), at(30)), (3, at(40), at(99 * DAY))])
    sweep(store, 3 * DAY, retain="1d")
    with reading(store) as reader:
        assert structs.astuple(reader.totals()) == ({}, 0, 0)
        assert reader.losses(0), "a loss explains messages that were on their queue for days after"
    sweep(store, 20 * DAY, retain="1d")
    left = {name for name, rows in rows_of(store).items() if rows}
    assert left <= {"queues", "filter_keys", "totals", "horizons", "erasures", "uptime"}
    with reading(store) as reader:
        assert reader.downtime == [(at(30), at(40))]


@pytest.mark.sqlite
def test_the_file_shrinks(new_location):
    path = Path(new_location())
    with open_store(str(path)) as store:
        put(store, *(step for number in range(5000) for step in uneventful(f"m-{number}")))
    full = path.stat().st_size
    with open_store(str(path)) as store:
        backdate(store)
        with retaining(store, Policy(Periods(HOUR * SECOND))):
            eventually(lambda: path.stat().st_size < full / 3)
        assert kept(store) == []


@pytest.mark.sqlite
def test_erasing_waits_for_ingest_that_is_under_way_and_for_nothing_else(store):
    store.yield_to_ingest(1000, HOUR)
    with ThreadPoolExecutor(1) as pool:
        with store.database.writing():
            stored = store.submit("default", Batch([send(0)]))
            waited = pool.submit(lambda: (store.yield_to_ingest(1000, HOUR), stored.done()))
            assert not wait([waited], 0.2).done
        assert waited.result() == (None, True)


def test_transactions_are_of_one_size_whatever_the_backlog_and_the_number_of_queues(store):
    made = [uneventful(f"m-{number}", queue=f"queue-{number % 50}") for number in range(5000)]
    put(store, *(step for steps in made for step in steps))
    backdate(store)
    erased = list(Retention(store.database, Policy(healthy=Periods(SECOND))).steps(at(HOUR)))
    assert [spans for spans in erased if spans] == [12_000, 3000]


@pytest.mark.parametrize("again", [slice(0, 1), slice(1, 2), slice(2, 3), slice(0, 3)])
def test_a_repeated_span_of_an_erased_message_changes_nothing(store, again):
    steps = uneventful("m-1")
    put(store, *steps)
    sweep(store, 2 * HOUR, healthy="1h")
    before = rows_of(store)
    assert put(store, *steps[again]) == (0, len(steps[again]))
    assert rows_of(store) == before


def test_a_send_that_arrives_after_its_message_was_erased_is_counted_once_and_is_not_stuck(store):
    sent, *consumed = uneventful("m-1")
    put(store, *consumed)
    sweep(store, 2 * HOUR, healthy="1h")
    put(store, sent)
    put(store, sent)
    assert figures(store, "sent", "received", "deleted", "stuck") == [1, 1, 1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_exact_however_spans_repeats_and_sweeps_are_mixed(store, seed):
    rng = random.Random(seed)
    steps = [step for number in range(100) for step in uneventful(f"m-{number}", number)] * 2
    rng.shuffle(steps)
    for start in range(0, len(steps), 20):
        put(store, *steps[start : start + 20])
        sweep(store, 2 * HOUR, healthy="1h")
    assert figures(store, "sent", "received", "deleted", "redelivered", "stuck") == [100, 100, 100, 0, 0]
    assert kept(store) == []


def test_a_second_delete_of_an_erased_delivery_is_not_a_stuck_message(store):
    put(store, *uneventful("m-1"))
    sweep(store, 2 * HOUR, healthy="1h")
    put(store, delete(2 * HOUR, "m-1"))
    assert kept(store) == []


def test_an_old_message_that_was_never_erased_is_stored(store):
    put(store, *uneventful("m-1", 100))
    sweep(store, 2 * HOUR, healthy="1h")
    put(store, send(0, message_id="late"))
    assert "never_received" in codes(store, "late")


def test_an_erased_message_that_comes_back_says_so_and_blames_nobody(store):
    put(store, *uneventful("m-1"))
    sweep(store, 2 * HOUR, healthy="1h")
    put(store, receive(2 * HOUR, "second", 2), delete(2 * HOUR + 1, "second"))
    timeline = timeline_in(store, "m-1", at(3 * HOUR))
    assert (timeline.findings, [notice.code for notice in timeline.notices]) == ([], ["steps_erased"])
    assert len(timeline.events) == 2
    assert figures(store, "sent", "received", "redelivered", "deleted") == [1, 1, 1, 1]
    sweep(store, DAY, healthy="1h")
    assert kept(store) == ["m-1"]


def test_a_fifo_group_that_moved_on_does_not_look_blocked(store):
    def member(id_, time):
        return uneventful(id_, time, queue="jobs.fifo", group_id="g", sequence_number=str(time))

    put(store, *member("delete unrecorded", 10)[:2], member("passed over", 20)[0], member("next", 9000)[0])
    for number in range(15):
        put(store, *member(f"healthy {number:02}", 30 + number * 5))
    put(store, *uneventful("other group", queue="jobs.fifo", group_id="h"))
    before = {id_: codes(store, id_, 4 * HOUR) for id_ in ("delete unrecorded", "passed over", "next")}
    assert "send_deduplicated" in before["passed over"]
    sweep(store, 4 * HOUR, healthy="1h")
    assert {id_: codes(store, id_, 4 * HOUR) for id_ in before} == before
    assert figures(store, "blocked_groups", queue="jobs.fifo") == [[]]
    with reading(store) as reader:
        assert [each.message_id for each in listed(reader, state="deleted")] == [
            f"healthy {number:02}" for number in range(14, 4, -1)
        ]


@pytest.mark.parametrize(
    ("typed", "default", "queues"),
    [
        ("", None, {}),
        ("30d", 30 * DAY, {}),
        ("30 Days", 30 * DAY, {}),
        ("1h30min", 5400, {}),
        ("orders = 7d, 30d; audit=FOREVER", 30 * DAY, {Queue("orders"): 7 * DAY, Queue("audit"): None}),
        ("30d 2fa=1d", 30 * DAY, {Queue("2fa"): DAY}),
        (
            "https://sqs.eu-west-1.amazonaws.com/12/orders=1w",
            None,
            {Queue("orders", "eu-west-1", "12"): 7 * DAY},
        ),
    ],
)
def test_periods_are_read_as_people_type_them(typed, default, queues):
    wanted = {queue: period and period * SECOND for queue, period in queues.items()}
    assert unambiguous_periods_of(typed) == Periods(default and default * SECOND, wanted)


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("30", "with its unit"),
        ("0d", "with its unit"),
        ("-1d", "with its unit"),
        ("3 months", "with its unit"),
        ("orders", "with its unit"),
        ("orders=", "with its unit"),
        ("6m", "minutes or months"),
        ("orders=6M", "minutes or months"),
        ("30d 7d", "one period for all queues"),
    ],
)
def test_a_period_that_could_be_misread_is_refused(typed, complaint):
    with pytest.raises(ValueError, match=complaint):
        unambiguous_periods_of(typed)


def test_a_queue_is_found_whatever_its_letter_case_but_only_in_its_region():
    periods = periods_of("1s Orders=2s arn:aws:sqs:eu-west-1:12:mail=3s")
    queues = Queue("orders"), Queue("mail", "eu-west-1", "12"), Queue("mail", "us-east-1", "12")
    assert [periods.of(queue) // SECOND for queue in queues] == [2, 3, 1]
