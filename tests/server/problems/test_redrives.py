"""A dead letter is followed through a redrive, if one message alone can be its copy."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.support.aws import PLACE, synced
from tests.support.problems import delivery, message, problems_at
from tests.support.steps import at, body, delete, receive, send
from tests.support.stores import listed, listed_ids, put, status, timeline_in
from trailbeam_server.store.problems import counting
from trailbeam_server.store.queries import redriven
from trailbeam_server.store.reports import QueueFilter
from trailbeam_server.timeline.model.aws_facts import MoveTask
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.response.summary import Summary
from trailbeam_server.timeline.response.view import timeline_of
from trailbeam_server.timeline.rules.work import WORST_FIRST

DLQ = Queue("orders-dlq", **PLACE)
SCRIPT = {"service_name": "redrive", "client_id": "redrive-1"}
THRICE = ("KeyError",) * 3


@pytest.fixture(autouse=True)
def queues(store):
    settings = {"max_receive_count": 3, "dead_letter_queue": DLQ.name, "visibility_timeout_s": 30}
    store.set_queue_settings("default", {Queue("orders", **PLACE): settings})


def dead(id_, time=0, **fields):
    return message(id_, time, *THRICE, **PLACE, **fields)


def moved(id_, time, *errors, tags=(), **fields):
    """A message that SQS itself sent, so that only its receives are recorded."""
    steps = message(id_, time, *errors, **PLACE, **fields)[1:]
    return [replace(step, sent_timestamp_ms=at(time) // 10**6, tags=tags) for step in steps]


def drained(id_, time, deleted=True, **fields):
    fields |= {"message_id": id_, "queue": DLQ.name} | SCRIPT | PLACE
    return [receive(time, id_, 4, **fields), *([delete(time + 0.2, id_, **fields)] if deleted else [])]


def resent(id_, time, *errors, **fields):
    first, *others = message(id_, time, *errors, **PLACE, **fields)
    return [replace(first, **SCRIPT), *others]


def move_task(time):
    return replace(status("redrive", time), queue=DLQ)


def summaries_at(store, now):
    """Returns each message's summary, once timelines, lists, queue counts and problems have agreed."""
    problems_at(store, now)
    with store.read(["default"], now=at(now)) as reader:
        found, context = {each.message_id: each for each in listed(reader)}, reader.context("default")
        for id_, summary in found.items():
            timeline = timeline_of(id_, reader.steps("default", id_), context)
            assert summary == Summary(*(getattr(timeline, name) for name in Summary.__struct_fields__))
        for work in WORST_FIRST:
            wanted = [id_ for id_ in found if found[id_].work_status == work]
            assert listed_ids(reader, work_status=(work,)) == wanted
        for reason in ("gone", "dead_lettered"):
            wanted = [id_ for id_ in found if found[id_].stuck_reason == reason]
            assert listed_ids(reader, stuck_reasons=(reason,)) == wanted
        reports = {each.name: each for each in reader.queues(at(-100), at(now)).queues}
        held = sum(each.messages for each in reports[DLQ.name].dead_letters)
        assert held == sum(each.stuck_reason == "dead_lettered" for each in found.values())
        totals = reader.queue_totals(QueueFilter(), at(-100), at(now)).stuck_counts.by_reason
        for reason in ("gone", "dead_lettered"):
            assert totals.get(reason, 0) == sum(each.stuck_reason == reason for each in found.values())
        assert reports["orders"].lost == len(listed(reader, queue="orders", counted="lost"))
        named = Counter(each.problem_id for each in found.values() if each.problem_id)
        assert named == {each.id: each.messages for each in reader.problems().problems if each.messages}
        return found


def fate(store, id_="dead", now=2000):
    summary = summaries_at(store, now)[id_]
    return summary.work_status, summary.continued_as, summary.stuck_reason


STILL_DEAD = "dead_lettered", None, "dead_lettered"


def test_a_problem_says_how_a_script_s_redrive_went(store):
    for n in range(9):
        put(store, *dead(f"m-{n}", n, **body(f"order {n}")))
    [before] = problems_at(store, 500)
    for n in range(9):
        errors = THRICE if n < 2 else (None,)
        put(
            store, *drained(f"m-{n}", 600 + n), *resent(f"copy-{n}", 600.1 + n, *errors, **body(f"order {n}"))
        )
    [after] = problems_at(store, 1000)
    assert (after.id, after.first_seen, after.status) == (before.id, before.first_seen, "open")
    assert after.title.endswith("; 9 redriven: 7 done, 2 dead again")
    assert after.by_work_status == after.redriven_by_work_status == {"done": 7, "dead_lettered": 2}
    assert after.versions[0].failed == 33
    for n in range(2):
        put(store, *drained(f"copy-{n}", 1100), *resent(f"third-{n}", 1100.1, None, **body(f"order {n}")))
    [last] = problems_at(store, 2000)
    assert (last.status, last.messages, last.display.redriven) == ("resolved", 9, "9 redriven: 9 done")
    assert fate(store, "m-0") == ("done", "copy-0", None)


def test_an_original_and_its_copy_link_to_each_other(store):
    put(store, *dead("dead", **body("a")), move_task(600), *moved("copy", 605, None, **body("a")))
    original, copy = (timeline_in(store, id_, at(700)) for id_ in ("dead", "copy"))
    assert [(each.message_id, each.reason, each.certainty) for each in original.related + copy.related] == [
        ("copy", "redriven_as", "possible"),
        ("dead", "redriven_from", "possible"),
    ]
    assert original.answer.endswith("probably redriven as message copy, and its work is done.")
    assert original.display.label == "Redriven: done"
    assert not any("redrive it" in each.next_step for each in original.findings)


def test_starting_a_move_task_moves_nothing_until_a_copy_is_seen(store):
    put(store, *dead("dead", **body("a")), *dead("it's 100%(s)s", **body("b")), move_task(600))
    assert fate(store) == STILL_DEAD
    put(store, *moved("copy", 605, None, **body("b")))
    assert (fate(store), fate(store, "it's 100%(s)s")) == (STILL_DEAD, ("done", "copy", "gone"))


@pytest.mark.parametrize(("state", "reason"), [("RUNNING", None), ("CANCELLED", None), ("COMPLETED", "gone")])
def test_only_a_completed_move_task_has_moved_them_all(store, state, reason):
    put(store, *dead("dead"), *dead("later", 590), *dead("seen"), *drained("seen", 200, deleted=False))
    synced(store, 700, DLQ.name, depth=1, move_tasks=[MoveTask(state, at(600), moved=2)])
    found = summaries_at(store, 710)
    assert [found[id_].stuck_reason for id_ in ("dead", "seen", "later")] == [
        *[reason or "dead_lettered"] * 2,
        "dead_lettered",
    ]


def test_after_a_redrive_in_the_console_an_unpolled_queue_stops_alerting_and_says_what_to_turn_on(store):
    put(store, *dead("dead"), *moved("copy", 605, None))
    synced(store, 700, DLQ.name, move_tasks=[MoveTask("COMPLETED", at(600), moved=1)])
    [problem] = problems_at(store, 710)
    assert (problem.status, problem.by_work_status) == ("resolved", {"unknown": 1})
    assert "1 message has left orders-dlq" in problem.next_step
    assert "TRAILBEAM_HASH_KEY" in problem.next_step
    # It was not there to expire, or to be purged.
    put(store, replace(status("purge", 900), queue=DLQ))
    assert fate(store, now=30 * 86_400) == ("unknown", None, "gone")


def test_a_move_task_that_failed_before_it_moved_anything_made_no_copy(store):
    put(store, *dead("dead", **ORDER), move_task(600), *moved("next", 605, None, **ORDER))
    synced(store, 700, DLQ.name, depth=1, move_tasks=[MoveTask("FAILED", at(600))])
    assert fate(store) == STILL_DEAD


def test_stuck_counts_are_inexact_while_there_are_too_many_dead_letters_to_compare(store, monkeypatch):
    put(store, *dead("dead", **body("a")), *dead("other", **body("b")), move_task(600))
    for limit, exact in (1, False), (2, True):
        monkeypatch.setattr(redriven, "MAX_COMPARED", limit)
        with store.read(["default"], now=at(700)) as reader:
            assert [each.stuck_counts.exact for each in reader.queues(at(0), at(700)).queues] == [exact] * 2


def test_a_copy_goes_to_the_task_s_destination(store):
    put(store, *dead("dead", **body("a")), *moved("copy", 605, None, queue="replay", **body("a")))
    synced(store, 610, DLQ.name, depth=1, move_tasks=[MoveTask("RUNNING", at(600), destination="replay")])
    assert fate(store) == ("done", "copy", "gone")


def test_a_dead_letter_that_was_sent_again_and_not_deleted_is_still_there(store):
    put(store, *dead("dead", **body("a")), *drained("dead", 600, deleted=False))
    put(store, *resent("copy", 600.1, None, **body("a")))
    assert fate(store) == ("done", "copy", "dead_lettered")
    synced(store, 700, DLQ.name, depth=1)
    with store.read(["default"], now=at(710)) as reader:
        [left] = [each for each in reader.problems().problems if each.status == "open"]
    assert (left.code, left.severity, left.aws_messages) == ("dead_lettered", "info", 1)
    assert left.next_step == "Delete them from orders-dlq, or the next redrive repeats their work."
    put(store, replace(status("purge", 900), queue=DLQ))
    assert fate(store) == ("done", "copy", "gone")


def test_a_rare_tag_finds_the_copy_when_no_body_is_fingerprinted(store):
    def tags(order):
        return {"tags": (("order", order), ("tenant", "acme"))}

    put(store, *dead("by script", **tags("1")), *dead("by task", **tags("2")), *dead("dead", **tags("3")))
    put(store, *drained("by script", 500), *resent("copy-1", 500.1, None, **tags("1")))
    put(
        store,
        move_task(600),
        *moved("copy-2", 605, None, **tags("2")),
        *moved("other", 606, None, **tags("4")),
    )
    found = summaries_at(store, 2000)
    assert [found[id_].continued_as for id_ in ("by script", "by task", "dead")] == ["copy-1", "copy-2", None]


A, ORDER = body("a"), {"tags": (("order", "1"),)}
NO_COPY = {
    "nothing redrove it": [*dead("dead", **A), *moved("next", 605, None, **A)],
    "two dead letters have the body": [
        *dead("dead", **A), *dead("twin", 1, **A), move_task(600), *moved("next", 605, None, **A),
    ],
    "two messages could be the copy": [
        *dead("dead", **A), move_task(600), *moved("next", 605, None, **A), *moved("twin", 606, None, **A),
    ],
    "the body recurs": [
        *moved("earlier", -60, None, **A), *dead("dead", **A), move_task(600), *moved("next", 605, None, **A),
    ],
    "it was sent before the task": [*dead("dead", **A), *moved("next", 500, None, **A), move_task(600)],
    "a producer sent it": [*dead("dead", **A), move_task(600), *message("next", 605, None, **A, **PLACE)],
    "it is on another queue": [
        *dead("dead", **A), move_task(600), *moved("next", 605, None, queue="mail", **A),
    ],
    "the bodies differ": [
        *dead("dead", **A, **ORDER), move_task(600), *moved("next", 605, None, **body("b"), **ORDER),
    ],
    "it is the order's next message": [
        *dead("dead", **ORDER), *drained("dead", 600, deleted=False), *resent("unrelated", 1, None),
        *message("next", 605, None, **ORDER, **PLACE),
    ],
    "it came long after a peek": [
        *dead("dead", -9000, **A), *drained("dead", -8000, deleted=False), *moved("next", 605, None, **A),
    ],
}  # fmt: skip


@pytest.mark.parametrize("case", NO_COPY)
def test_a_doubtful_match_changes_no_work_status(store, case):
    put(store, *NO_COPY[case])
    timeline = timeline_in(store, "dead", at(2000))
    assert (timeline.work_status, timeline.continued_as, timeline.stuck_reason) == STILL_DEAD


def test_a_dead_letter_with_no_known_cause_stays_in_its_problem_after_it_has_left(store):
    for id_, fields in ("dead", {}), ("copied", A):
        put(store, send(0, message_id=id_, **fields, **PLACE))
        put(store, *(receive(30 * n, f"{id_}{n}", n, message_id=id_, **PLACE) for n in (1, 2, 3)))
    [before] = problems_at(store, 500)
    synced(store, 700, DLQ.name, move_tasks=[MoveTask("COMPLETED", at(600), moved=2)])
    put(store, *moved("copy", 605, None, **A))
    [after] = problems_at(store, 710)
    assert (after.id, after.by_work_status) == (before.id, {"unknown": 1, "done": 1})


def test_before_a_redrive_the_problem_names_the_dead_letters_that_would_run_twice(store):
    put(store, *dead("dead"), *dead("ran")[:1])
    put(store, *delivery("ran", 1, 1, **PLACE)[:2])
    put(store, *(step for n in (2, 3) for step in delivery("ran", 30 * n, n, "KeyError", **PLACE)))
    [problem] = problems_at(store, 500)
    with store.read(["default"], now=at(500)) as reader:
        detail = reader.problem_detail(problem)
    assert (detail.succeeded_dead_letters, [each.message_id for each in detail.succeeded_examples]) == (
        1,
        ["ran"],
    )


def test_more_redrives_than_one_count_can_compare_are_whole_after_a_few(store, monkeypatch):
    for n in range(3):
        put(store, *dead(f"m-{n}", **body(str(n))), *drained(f"m-{n}", 600))
        put(store, *resent(f"copy-{n}", 600.1, None, **body(str(n))))
    monkeypatch.setattr(redriven, "MAX_COMPARED", 2)
    monkeypatch.setattr(counting, "MAX_REREAD", 0)
    for exact, followed in (False, 2), (True, 3):
        with store.read(["default"]) as reader:
            [problem] = [each for each in reader.problems().problems if each.messages]
            assert (problem.exact, problem.messages, problem.redriven) == (exact, 3, followed)
            assert len(listed(reader, work_status=("done",))) == 6


def test_every_view_agrees_however_dead_letters_are_redriven(store):
    rng, records = random.Random(1), [move_task(600), move_task(1200)]
    for n in range(25):
        fields = rng.choice([body(str(n % 22)), {"tags": (("order", str(n % 22)),)}, {}])
        endings = [(None,), THRICE, THRICE, ("OSError",) * 3, ("KeyError",), ()]
        records += dead(f"m-{n}-0", n, **fields)
        for turn, time in enumerate((605 + n, 1205 + n)[: rng.randrange(3)]):
            by_script, id_ = rng.random() < 0.5, f"m-{n}-{turn + 1}"
            records += drained(f"m-{n}-{turn}", time - 1, rng.random() < 0.7) if by_script else []
            records += (resent if by_script else moved)(id_, time, *rng.choice(endings), **fields)
    rng.shuffle(records)
    put(store, *records)
    assert sum(bool(each.continued_as) for each in summaries_at(store, 1250).values()) > 5
    synced(store, 1300, DLQ.name, move_tasks=[MoveTask("COMPLETED", at(600))])
    summaries_at(store, 15 * 86_400)
