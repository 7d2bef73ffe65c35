"""Lists agree with timelines, and neither depends on how the spans arrived."""

import random
from collections import Counter
from datetime import datetime
from typing import get_args

import pytest
from msgspec import structs

from tests.support.histories import history
from tests.support.steps import at
from tests.support.stores import listed, listed_ids, put, status, total
from trailbeam_server.lists.query import Total
from trailbeam_server.store import open_store
from trailbeam_server.store.queries import many_keys
from trailbeam_server.timeline.findings import CODES, digest_of
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.queue_counts import Counted
from trailbeam_server.timeline.response.summary import Summary
from trailbeam_server.timeline.response.view import timeline_of
from trailbeam_server.timeline.rules.context import Settings
from trailbeam_server.timeline.rules.state import State
from trailbeam_server.timeline.rules.stuck import StuckReason
from trailbeam_server.timeline.rules.work import WORST_FIRST

SETTINGS = Settings(stuck_after_s=20, max_receive_counts={"orders": 4})


def histories(seed):
    """Two of them are long enough to leave their row."""
    rng = random.Random(seed)
    made = {}
    for number in range(60):
        steps = history(seed * 1000 + number, f"m-{number}", 70 if number < 2 else None)
        tags = (("tenant", rng.choice("ab")), ("order", str(number % 20)))
        if steps:
            made[f"m-{number}"] = [structs.replace(step, tags=tuple(sorted(tags))) for step in steps]
    return made


def fill(store, made, rng):
    records = [step for steps in made.values() for step in steps]
    records += [structs.replace(step) for step in rng.sample(records, len(records) // 5)]
    rng.shuffle(records)
    inserted = 0
    while records:
        size = rng.choice([1, 1, 2, 5, 40])
        inserted += put(store, *records[:size]).inserted
        del records[:size]
    assert inserted == sum(map(len, made.values()))


def statuses():
    return status("polls", 0, 3000, polls=9), status("loss", 900, 950, lost_spans=1), status("purge", 400)


@pytest.mark.parametrize("seed", range(3))
def test_arrival_order_and_repeats_change_nothing(new_location, seed):
    made, extra, answers = histories(seed), statuses(), []
    for shuffled in (False, True):
        with open_store(new_location()) as store:
            put(store, *extra)
            if shuffled:
                fill(store, made, random.Random(seed))
            else:
                put(store, *(step for steps in made.values() for step in steps))
            with store.read(["default"], SETTINGS, at(3000)) as reader:
                context = reader.context("default")
                assert context.lookup.digests(list(made)) == {id_: digest_of(made[id_]) for id_ in made}
                timelines = [timeline_of(id_, reader.steps("default", id_), context) for id_ in made]
                answers.append((timelines, listed(reader), reader.totals(), reader.queues(at(-99), at(9000))))
    assert answers[0] == answers[1]


def nanoseconds(time):
    return round(datetime.fromisoformat(time).timestamp() * 1e6) * 1000


@pytest.mark.parametrize(("seed", "now"), [(10, 1800), (11, 3700), (12, 20_000), (13, 15 * 86_400)])
def test_every_list_is_the_timelines_filtered(store, seed, now, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(many_keys, "MAX_KEYS_AT_ONCE", 2)
    made = histories(seed)
    put(store, *statuses())
    fill(store, made, random.Random(seed))
    digests = {id_: digest_of(steps) for id_, steps in made.items()}
    with store.read(["default"], SETTINGS, at(now)) as reader:
        context = reader.context("default")
        timelines = [timeline_of(id_, reader.steps("default", id_), context) for id_ in made]
        timelines.sort(key=lambda each: (digests[each.message_id].last_seen, each.message_id), reverse=True)
        fields = Summary.__struct_fields__
        assert listed(reader, 7) == [Summary(*(getattr(each, name) for name in fields)) for each in timelines]

        def check(keep, **selection):
            expected = [each.message_id for each in timelines if keep(each)]
            if "older_than" in selection:
                expected.sort(key=lambda id_: (digests[id_].first_seen, id_))
            assert listed_ids(reader, page_size=4, **selection) == expected, selection
            assert total(reader, **selection) == Total(len(expected), exact=True), selection

        def stuck(each, age=20):
            undeleted = each.state in ("not_deleted", "processing")
            return undeleted and digests[each.message_id].first_seen <= at(now - age)

        for code in CODES:
            check(lambda each, code=code: code in [found.code for found in each.findings], finding=code)
        for work in WORST_FIRST:
            check(lambda each, work=work: each.work_status == work, work_status=(work,))
        check(
            lambda each: stuck(each) and each.work_status in ("lost", "pending"),
            older_than=20 * SECOND,
            work_status=("lost", "pending"),
        )
        for state in get_args(State):
            check(lambda each, state=state: each.state == state, state=state)
        for reason in get_args(StuckReason):
            check(
                lambda each, reason=reason: stuck(each) and each.stuck_reason == reason,
                older_than=20 * SECOND,
                stuck_reasons=(reason,),
            )
            check(lambda each, reason=reason: each.stuck_reason == reason, stuck_reasons=(reason,))
        for queue in {step.queue for steps in made.values() for step in steps}:
            check(
                lambda each, queue=queue: (
                    queue
                    in (each.probable_dead_letter_queue, *(step.queue for step in made[each.message_id]))
                ),
                queue=queue,
            )
        for service in {step.service_name for steps in made.values() for step in steps} - {None}:
            check(
                lambda each, name=service: any(s.service_name == name for s in made[each.message_id]),
                service_name=service,
            )
        check(lambda each: stuck(each, 0), older_than=0)
        check(lambda each: each.visibility_expired, stuck_reasons=("held",), visibility_expired=True)
        check(lambda each: each.in_dead_letter_queue, in_dead_letter_queue=True)
        check(lambda each: each.deliveries > 1, duplicate="received_more_than_once")
        check(lambda each: each.successful_deliveries > 1, duplicate="succeeded_more_than_once")
        check(lambda each: each.tags[1].value == "a", tag_values=("a",))
        check(lambda each: each.tags[0].value in ("3", "4"), tag_key="order", tag_values=("3", "4", "a"))
        check(
            lambda each: stuck(each) and each.tags[1].value == "b", older_than=20 * SECOND, tag_values=("b",)
        )
        check(
            lambda each: (
                digests[each.message_id].last_seen >= at(900) and digests[each.message_id].first_seen < at(9)
            ),
            since=at(900),
            until=at(9),
        )

        report = reader.queues(at(600), at(3000))
        period = {"since": nanoseconds(report.from_), "until": nanoseconds(report.to)}
        for queue in report.queues:
            place = {"region": queue.region or "", "account": queue.account or ""}
            for figure in get_args(Counted):
                behind = listed(reader, queue=queue.name, counted=figure, **place, **period)
                assert getattr(queue, figure) == len(behind) == sum(getattr(p, figure) for p in queue.series)
            here = listed(reader, current_queue=queue.name, **place)
            here = [each for each in here if stuck(each) or each.stuck_reason == "dead_lettered"]
            assert queue.stuck_counts.by_reason == Counter(each.stuck_reason for each in here)
        assert sum(queue.received for queue in report.queues) > 20
