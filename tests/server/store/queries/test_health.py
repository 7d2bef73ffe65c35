"""A queue's health, its dead letters, and the caveats on what is said about it."""

from dataclasses import replace

import pytest

from tests.support.problems import message, with_dlq
from tests.support.steps import at, delete, handling, outcome, receive, send
from tests.support.stores import listed, listed_ids, put, query, status, timeline_in, uneventful
from trailbeam_server.store.problems import counting
from trailbeam_server.store.queries.snapshot import MAX_LOSSES
from trailbeam_server.store.reports import DeadLetters
from trailbeam_server.store.schema import uptime
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.rules.context import Settings

POISON = "KeyError", "KeyError", "KeyError"  # its last receive is at 61 s


def rows(store, now=1000, since=0, **settings):
    with store.read(["default"], Settings(**settings), at(now)) as reader:
        return {queue.name: queue for queue in reader.queues(at(since), at(now)).queues}


def caveats(store, *names, since=None, until=None, team="default", **place):
    with store.read([team], now=at(9000)) as reader:
        return reader.caveats(names, since=since and at(since), until=until and at(until), **place)


def in_dlq(store, now, **settings):
    """Returns the dead letters in orders-dlq, once its row and each list filtered to it have agreed."""
    with store.read(["default"], Settings(**settings), at(now)) as reader:
        ids = listed_ids(reader, queue="orders-dlq")
        assert listed_ids(reader, current_queue="orders-dlq") == ids
        stuck = replace(query(queue="orders-dlq", older_than=300 * SECOND), young_dead_letters=True)
        assert {each.summary.message_id for each in reader.messages(stuck, 100).messages} == set(ids)
        [row] = reader.queues(at(0), at(now), "orders-dlq").queues
        assert row.stuck == sum(each.messages for each in row.dead_letters) == len(ids)
        assert (row.health, row.oldest is None) == (("trouble", False) if ids else ("ok", True))
    return sorted(ids)


def test_a_dead_letter_queue_that_nobody_polls_shows_its_messages_as_their_last_timeout_ends(store):
    with_dlq(store)
    put(store, *message("a", 0, *POISON), *message("retrying", 0, "KeyError"), *message("fine", 0, None))
    assert (in_dlq(store, 90), in_dlq(store, 92)) == ([], ["a"])
    source, dlq = rows(store, 92).values()
    assert (source.dead_lettered, source.health, dlq.is_dead_letter_queue) == (1, "trouble", True)
    assert dlq.dead_letters == [DeadLetters("orders", "KeyError", 1, probable=True)]
    assert dlq.health_reason.startswith("From orders: KeyError: 1 message probably dead-lettered")
    assert timeline_in(store, "a", at(92)).probable_dead_letter_queue == "orders-dlq"


def test_a_dead_letter_waits_for_stuck_after_if_the_timeout_is_unknown(store):
    with_dlq(store, visibility_timeout_s=None)
    put(store, *message("unknown", 0, *POISON), *message("asked", 0, *POISON, visibility_timeout_s=30))
    assert (in_dlq(store, 360), in_dlq(store, 362)) == (["asked"], ["asked", "unknown"])


def test_a_dead_letter_waits_for_stuck_after_if_its_handler_is_still_running(store):
    with_dlq(store, limit=1)
    put(store, send(0), receive(1, "a", 1), handling(2, "a"))
    assert (in_dlq(store, 300), in_dlq(store, 303)) == ([], ["m-1"])


def test_with_only_a_flag_the_dead_letter_queue_is_the_one_that_a_message_was_seen_in(store):
    put(store, *message("seen", 0, *POISON), receive(99, "x", 4, message_id="seen", queue="orders-dlq"))
    put(store, *message("unseen", 0, *POISON))
    assert in_dlq(store, 500, max_receive_counts={"orders": 3}) == ["seen", "unseen"]


def test_spans_without_a_region_reach_the_imported_dead_letter_queue(store):
    settings = {"max_receive_count": 3, "dead_letter_queue": "orders-dlq", "visibility_timeout_s": 30}
    store.set_queue_settings(
        "default", {Queue("orders", "eu", "1"): settings, Queue("orders-dlq", "eu", "1"): {}}
    )
    put(store, *message("a", 0, *POISON))
    assert in_dlq(store, 100) == ["a"]


def test_without_a_limit_a_message_that_stopped_coming_back_may_be_a_dead_letter(store):
    put(store, *message("a", 0, *POISON))
    assert "dead-letter" not in timeline_in(store, "a", at(900)).answer, "nobody has polled since"
    put(store, status("polls", 60, 900, polls=40))
    assert "dead-letter" not in timeline_in(store, "a", at(200)).answer
    timeline = timeline_in(store, "a", at(900))
    assert timeline.answer.endswith("it has stopped coming back, so it may be in a dead-letter queue.")
    [notice] = [each for each in timeline.notices if each.code == "may_be_dead_lettered"]
    assert "`trailbeam sync`" in notice.message


def test_rows_count_failed_deliveries_by_version_and_lost_messages(store):
    put(store, *message("old", 0, None, version="1.4"), *message("new", 10, "E", "E", None, version="1.5"))
    put(store, send(0), receive(1, "a", 1), delete(2, "a"), outcome(3, "a", "error"))
    task = {"message_id": "task", "tags": (("celery_task_id", "t"),), "task_name": "pay"}
    put(store, receive(1, "t", 1, **task), delete(2, "t", **task), outcome(3, "t", "error", **task))
    billing = {"service_name": "billing", "service_version": "1.5", "error_type": "Throttled"}
    put(store, status("polls", 100, 130, polls=9, failed_polls=1, **billing))
    row = rows(store)["orders"]
    assert (row.health, row.failed, row.lost, row.lost_exact) == ("trouble", 4, 2, True)
    assert {each.service_version: (each.deliveries, each.failed) for each in row.consumers} == {
        "1.5": (3, 2),
        "1.4": (1, 0),
        None: (2, 2),
    }
    newest = row.consumers[0]
    assert (newest.first_seen, newest.last_error, newest.last_error_at) == (
        iso(at(11.01)),
        "Throttled",
        iso(at(130)),
    )
    with store.read(["default"], now=at(1000)) as reader:
        assert {each.message_id for each in listed(reader, queue="orders", counted="lost")} == {"m-1", "task"}
    assert rows(store, 3 * 86_400)["orders"].health_reason.endswith("2 messages were lost in this range.")


def test_a_queue_that_holds_messages_with_no_recorded_consumer_is_unknown(store):
    put(store, send(0), *uneventful("a", queue="mail"))
    assert {name: row.health for name, row in rows(store).items()} == {"mail": "ok", "orders": "unknown"}


def test_a_queue_with_messages_that_could_not_be_examined_is_unknown(store, monkeypatch):
    put(store, send(0), receive(1, "a", 1, visibility_timeout_s=30), handling(2, "a"))
    put(store, status("polls", 0, 1000, polls=50), *uneventful("b", queue="mail"))
    monkeypatch.setattr(counting, "MAX_EXAMINED", 0)
    assert {name: row.health for name, row in rows(store).items()} == {"mail": "ok", "orders": "unknown"}


def test_a_queue_whose_only_problem_is_ignored_says_so(store):
    put(store, send(0), receive(1, "a", 1), delete(2, "a"), outcome(3, "a", "error"))
    with store.read(["default"], now=at(9)) as reader:
        [problem] = reader.problems().problems
    store.ignore_problem("default", problem.id, None)
    row = rows(store)["orders"]
    assert (row.health, row.health_reason.split(".")[0]) == (
        "ok",
        "It has 1 ignored problem, and no other is open",
    )


def test_a_loss_touches_only_its_queue_its_dead_letter_queue_its_team_and_its_time(store):
    with_dlq(store)
    put(store, *uneventful("a"), *uneventful("b", queue="mail"))
    put(store, *uneventful("c"), team="other")
    put(store, *(status("loss", n, n + 30, lost_spans=2, service_name="worker") for n in (100, 130)))
    [caveat] = caveats(store)
    assert (caveat.code, caveat.queue, caveat.service_name) == ("records_lost", "orders", "worker")
    assert (caveat.from_, caveat.to) == (iso(at(100)), iso(at(160)))
    assert caveat.message == (
        "worker lost 4 records from 2025-11-13 02:15:00 to 02:16:00 UTC. "
        "Some of what happened on orders then is missing."
    )
    assert caveats(store, "orders") == caveats(store, "orders-dlq") == [caveat]
    assert caveats(store, "mail") == caveats(store, team="other") == []
    assert caveats(store, since=161) == caveats(store, until=100) == []
    assert [row.health for row in rows(store).values()] == ["ok", "unknown", "unknown"]
    assert [row.health for row in rows(store, since=600).values()] == ["ok"] * 3


def test_a_loss_that_names_no_queue_touches_those_that_its_service_uses_in_their_region(store):
    put(store, *uneventful("a", region="eu"), *uneventful("b", region="us", service_name="other"))
    put(store, status("loss", 100, 130, None, lost_spans=2, service_name="worker"))
    assert [(each.queue, each.region) for each in caveats(store)] == [("orders", "eu")]
    assert caveats(store, "orders", region="us") == []


def test_an_outage_touches_every_queue(store):
    put(store, *uneventful("a"))
    runs = [
        {"run_id": 1, "started": 0, "until": at(100)},
        {"run_id": 2, "started": at(700), "until": at(9000)},
    ]
    store.write(lambda connection: connection.execute(uptime.insert(), runs))
    [caveat] = caveats(store, "orders")
    assert (caveat.code, caveat.queue, caveat.from_, caveat.to) == (
        "server_down",
        None,
        iso(at(100)),
        iso(at(700)),
    )
    assert (rows(store)["orders"].health, rows(store)["orders"].health_reason) == ("unknown", caveat.message)
    assert caveats(store, since=701) == []


def test_an_old_range_has_its_own_caveats_behind_many_later_losses(store):
    put(store, *uneventful("a", queue="mail"), status("loss", 10, 20, "mail", lost_spans=1))
    put(store, *(status("loss", 1000 + n, lost_spans=1) for n in range(MAX_LOSSES + 5)))
    assert [each.queue for each in caveats(store, since=1, until=500)] == ["mail"]
    assert caveats(store, since=100, until=500) == []
    assert {each.queue for each in caveats(store)} == {"orders", "mail"}


@pytest.mark.parametrize(("typed", "nearest"), [("ordres", "orders"), ("ORDERS", "orders"), ("zzz", None)])
def test_a_name_that_was_never_seen_has_a_caveat_with_the_nearest_one(store, typed, nearest):
    put(store, *uneventful("a"))
    put(store, *uneventful("b", queue=f"{typed}2"), team="other")
    [caveat] = caveats(store, typed)
    assert (caveat.code, caveat.queue, caveat.nearest) == ("unknown_queue", typed, nearest)


def test_the_larger_of_two_problems_leads_the_list_and_the_reason(store):
    with_dlq(store, limit=1)
    for time, error, number in (0, "Most", 12), (10, "Many", 10), (20, "Rare", 1):
        put(store, *(step for n in range(number) for step in message(f"{error}{n}", time, error)))
    with store.read(["default"], now=at(1000)) as reader:
        assert [each.error_type for each in reader.problems().problems if each.messages] == [
            "Many",
            "Most",
            "Rare",
        ]
    assert rows(store)["orders"].health_reason.startswith("Most: 12 messages")
