"""Each problem's counts equal the list behind it, however the spans arrived."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.support.histories import history
from tests.support.problems import delivery, message, problems_at, task, with_dlq
from tests.support.steps import at
from tests.support.stores import listed, listed_ids, put, rows_of, status
from trailbeam_server.store import schema
from trailbeam_server.store.messages.counters import decode_counts
from trailbeam_server.store.problems import counting
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.response.version_figures import by_version
from trailbeam_server.timeline.rules.context import Settings

SETTINGS = Settings(stuck_after_s=20, max_receive_counts={"orders": 3, "mail.fifo": 1})


def messy_steps(seed):
    """Messages with errors, releases and FIFO groups. Some are tasks, which retry each other."""
    rng, steps = random.Random(seed), []
    for number in range(120):
        task = (("celery_task_id", str(number // 4)),) if number % 8 < 4 else ()
        for step in history(seed * 1000 + number, f"m-{number}", 70 if number < 2 else None):
            fields = {"tags": task, "service_version": rng.choice("112"), "group_id": f"g{number % 5}"}
            if step.outcome not in (None, "success") and rng.random() < 0.7:
                fields["error_type"] = rng.choice(["KeyError", "KeyError", "OSError", "Retry"])
                fields["error_location"] = rng.choice([None, "pay:charge:1", "pay:charge:2", "pay:refund:3"])
            if step.kind == "send" and task and number % 4:
                fields["parent_message_id"] = f"m-{number - 1}"
            steps.append(replace(step, **fields))
    return steps


def fill(store, seed):
    put(store, status("polls", 0, 3000, polls=9), status("loss", 900, 950, lost_spans=1))
    put(store, status("purge", 1400), status("polls", 0, 3000, "mail", polls=9))
    store.set_queue_settings("default", {Queue("mail"): {"visibility_timeout_s": 5, "retention_s": 7200}})
    rng, steps = random.Random(seed), messy_steps(seed)
    rng.shuffle(steps)
    while steps:
        size = rng.choice([1, 5, 200])
        put(store, *steps[:size])
        del steps[:size]


@pytest.mark.parametrize("seed", range(3))
def test_every_problem_counts_exactly_the_messages_that_name_it(store, seed):
    fill(store, seed)
    for now in (1800, 3700, 20_000, 15 * 86_400):
        with store.read(["default"], SETTINGS, at(now)) as reader:
            found, summaries = reader.problems(), listed(reader)
            named = Counter((each.problem_id, each.work_status) for each in summaries if each.problem_id)
            counted = {(one.id, key): n for one in found.problems for key, n in one.by_work_status.items()}
            assert found.exact
            assert counted == named
            assert len({problem.code for problem in found.problems}) > 5
            for each in summaries:
                is_bad = each.work_status in ("lost", "dead_lettered") and not each.continued_as
                assert each.problem_id or not is_bad
            for problem in found.problems:
                own = [each.message_id for each in summaries if each.problem_id == problem.id]
                assert listed_ids(reader, problem=problem.id, page_size=7) == own
            for problem in random.Random(now).sample([each for each in found.problems if each.messages], 3):
                series = reader.problem_detail(problem).series
                assert sum(point.messages for point in series) == problem.messages


def test_a_rebuild_changes_neither_problems_nor_counts_by_version(store):
    def answers():
        with store.read(["default"], SETTINGS, at(3700)) as reader:
            found = reader.problems()
        rows = rows_of(store, schema.buckets)["buckets"]
        return found, {row[:4]: counts for row in rows if (counts := decode_counts(row.body))}

    fill(store, 9)
    before = answers()
    store.rebuild()
    assert answers() == before


def test_a_delivery_counts_as_failed_once_however_many_outcomes_say_so(store):
    steps = [step for count in range(1, 41) for step in delivery("poison", count, count, "KeyError")]
    again = [replace(step, span_id=step.span_id[::-1]) for step in steps if step.kind == "outcome"]
    for step in steps + again:
        put(store, step)
    [day] = [decode_counts(row.body) for row in rows_of(store, schema.buckets)["buckets"] if row[1] == 86_400]
    assert by_version(day, "deliveries") == by_version(day, "failed") == {("billing", "1.0"): 40}
    assert problems_at(store, 50)[0].versions[0].failed == 40


def test_counts_say_when_they_are_not_whole(store, monkeypatch):
    with_dlq(store, limit=1)
    put(store, *(step for n in range(5) for step in message(f"m-{n}", n, "Lost")[:2]))
    monkeypatch.setattr(counting, "MAX_EXAMINED", 3)
    with store.read(["default"], now=at(600)) as reader:
        found = reader.problems()
    [problem] = [each for each in found.problems if each.kind == "incident"]
    assert (found.exact, problem.exact, problem.messages) == (False, False, 5)
    assert "about 5 messages" in problem.title


def test_more_retried_tasks_than_one_count_can_read_are_whole_after_a_few(store, monkeypatch):
    for n in range(5):
        put(
            store,
            *task(f"m-{n}", n, "OSError"),
            *task(f"retry-{n}", n + 5, task_id=f"m-{n}", parent=f"m-{n}"),
        )
    monkeypatch.setattr(counting, "MAX_EXAMINED", 3)
    monkeypatch.setattr(counting, "MAX_REREAD", 0)
    answers = []
    for _ in range(3):
        with store.read(["default"]) as reader:
            [problem] = reader.problems().problems
        answers.append((problem.exact, problem.by_work_status))
    assert answers == [(False, {"unknown": 2, "done": 3}), (True, {"done": 5}), (True, {"done": 5})]
