import pytest

from tests.support.steps import at, delete, outcome, receive, send
from tests.support.stores import listed, put, status
from trailbeam_server.lists.query import MessageQuery
from trailbeam_server.store import open_store
from trailbeam_server.store.queries.lists import MAX_BRANCHES, MAX_EXAMINED
from trailbeam_server.store.reports import DeadLetters
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso


def report(store, now=1000):
    with store.read(["default"], now=at(now)) as reader:
        return {(queue.name, queue.region): queue for queue in reader.queues(at(0), at(now)).queues}


def reasons(store, now=1000):
    with store.read(["default"], now=None if now is None else at(now)) as reader:
        return {summary.message_id: summary.stuck_reason for summary in listed(reader)}


def poison(message_id, error, count=2):
    for n in range(1, count + 1):
        yield receive(n * 30, f"{message_id}{n}", n, message_id=message_id)
        yield outcome(n * 30 + 1, f"{message_id}{n}", "error", message_id=message_id, error_type=error)


def test_one_name_in_two_regions_is_two_queues(store):
    put(store, send(1, region="eu-west-1"), *(send(1, message_id=id_, region="us-east-1") for id_ in "ab"))
    assert {key: queue.sent for key, queue in report(store).items()} == {
        ("orders", "eu-west-1"): 1,
        ("orders", "us-east-1"): 2,
    }


def test_a_pasted_address_finds_a_queue_whose_spans_name_no_region(store):
    put(store, send(1), send(1, message_id="elsewhere", region="us-east-1"))
    place = {"region": "eu-west-1", "account": "1"}
    with store.read(["default"], now=at(9)) as reader:
        assert [it.message_id for it in listed(reader, queue="orders", **place)] == ["m-1"]
        assert [it.region for it in reader.queues(at(0), at(9), "orders", **place).queues] == [None]


def test_percentiles_are_within_two_percent(store):
    for n in range(1, 101):
        stamps = {"sent_timestamp_ms": at(0) // 10**6, "first_receive_timestamp_ms": at(0) // 10**6 + n * 10}
        put(
            store,
            receive(1, f"h{n}", 1, 2, message_id=f"m{n}", **stamps),
            delete(2 + n, f"h{n}", message_id=None),
        )
    queue = report(store)["orders", None]
    assert (queue.received, queue.deleted, queue.stuck, queue.oldest) == (100, 100, 0, None)
    assert (queue.wait.p50_ms, queue.wait.p95_ms) == pytest.approx((500, 950), rel=0.02)
    assert (queue.handling.p50_ms, queue.handling.p99_ms) == pytest.approx((50_000, 99_000), rel=0.02)


def test_the_oldest_message_may_be_poison_but_not_purged(store):
    put(
        store,
        send(0, message_id="purged"),
        status("purge", 5),
        send(10, 10, message_id="p"),
        *poison("p", "E", 9),
    )
    oldest = report(store)["orders", None].oldest
    assert (oldest.message_id, oldest.age_s) == ("p", 990)
    assert reasons(store) == {"purged": "gone", "p": "failing"}


def test_dead_letters_are_grouped_by_source_and_cause_whether_seen_or_probable(store):
    settings = {"max_receive_count": 2, "dead_letter_queue": "dead"}
    store.set_queue_settings("default", {Queue("orders"): settings, Queue("dead"): {}})
    for id_, error in (("a", "KeyError"), ("b", "KeyError"), ("c", "OSError")):
        put(store, *poison(id_, error), receive(99, f"{id_}dead", 3, message_id=id_, queue="dead"))
    put(store, *poison("unseen", "OSError"))
    queues = report(store)
    assert (queues["orders", None].dead_lettered, queues["orders", None].probably_dead_lettered) == (4, 1)
    assert sum(point.dead_lettered for point in queues["orders", None].series) == 4
    with store.read(["default"], now=at(1000)) as reader:
        assert len(listed(reader, queue="orders", counted="dead_lettered", since=at(0))) == 4
    assert queues["dead", None].is_dead_letter_queue
    assert queues["dead", None].dead_letters == [
        DeadLetters("orders", "KeyError", 2, False),
        DeadLetters("orders", "OSError", 1, False),
        DeadLetters("orders", "OSError", 1, True),
    ]


def test_consumers_are_listed_by_version_with_their_last_poll(store):
    put(
        store,
        status("polls", 0, 30, polls=5, empty_polls=5, service_name="worker", service_version="1"),
        status("polls", 30, 60, polls=2, empty_polls=1, service_name="worker", service_version="2"),
        status("polls", 0, 90, polls=4, failed_polls=4, service_name="denied", error_type="AccessDenied"),
        send(3, message_id=None, result="error"),
    )
    queue = report(store)["orders", None]
    assert [(each.service_version, each.last_seen) for each in queue.consumers] == [
        ("2", iso(at(60))),
        ("1", iso(at(30))),
    ]
    assert [(each.service_name, each.error_type) for each in queue.failing_consumers] == [
        ("denied", "AccessDenied")
    ]
    assert (queue.polls, queue.empty_polls, queue.failed_polls, queue.failed_sends) == (11, 6, 4, 1)


def test_a_message_is_waiting_only_while_its_end_would_have_been_seen(store):
    put(store, send(10), send(10, message_id="later", delay_s=900))
    assert reasons(store, 500) == {"m-1": "unobserved", "later": "unobserved"}
    put(store, status("polls", 0, 490, polls=1))
    assert reasons(store, 500) == {"m-1": "waiting", "later": "delayed"}
    put(store, status("loss", 100, 110, queue="other", lost_spans=4))
    assert reasons(store, 500)["m-1"] == "waiting"
    put(store, status("loss", 100, 110, queue=None, lost_spans=4))
    assert reasons(store, 500)["m-1"] == "unobserved"


def test_each_of_many_queues_is_judged_by_its_own_polls(store):
    records = []
    for n in range(MAX_BRANCHES + 20):
        place = {"queue": f"q{n}", "region": "eu-west-1", "account": "1"}
        records += [receive(n, f"h{n}", 3, message_id=f"poison-{n}", **place)]
        records += [send(n, message_id=f"early-{n}", **place)] * (n % 3 != 0)
        records += [send(600, message_id=f"late-{n}", **place)] * (n % 3 != 1)
    put(store, *records)
    sent = [record.message_id for record in records]
    for reason, prefix in (("failing", "poison"), ("waiting", "early"), ("unobserved", "late")):
        with store.read(["default"], now=at(1000)) as reader:
            found = {it.message_id: it.stuck_reason for it in listed(reader, stuck_reasons=(reason,))}
        assert found == {id_: reason for id_ in sent if id_.startswith(prefix)}


@pytest.mark.sqlite
def test_a_young_backlog_does_not_keep_a_finding_off_the_first_page(store):
    store.set_queue_settings("default", {Queue("orders"): {"max_receive_count": 2}})
    put(store, send(0, message_id="purged"), status("purge", 1), send(2, message_id="old"), *poison("p", "E"))
    backlog = range(MAX_EXAMINED + 1000)
    put(store, *(send(990, message_id=f"s{n}") for n in backlog))
    put(store, *(receive(990, f"h{n}", 1, message_id=f"r{n}") for n in backlog))
    with store.read(["default"], now=at(1000)) as reader:
        for code, expected in (
            ("dead_lettered", "p"),
            ("gone_without_delete", "purged"),
            ("never_received", "old"),
        ):
            page = reader.messages(MessageQuery({"finding": code}), 10)
            assert [it.summary.message_id for it in page.messages] == [expected]


def test_a_restart_is_kept_as_an_outage(new_location):
    location = new_location()
    for outages in range(3):
        with open_store(location) as store:
            store.keep_uptime()
            with store.read(["default"]) as reader:
                assert len(reader.outages(0)) == outages
                assert [gap.cause for gap in reader.context("default").gaps] == ["server_down"] * outages


def test_a_report_without_series_has_the_same_figures(store):
    put(store, send(0))
    with store.read(["default"], now=at(60)) as reader:
        [charted] = reader.queues(at(0), at(60)).queues
        [plain] = reader.queues(at(0), at(60), series=False).queues
    assert (charted.sent, sum(point.sent for point in charted.series)) == (1, 1)
    assert (plain.sent, plain.series) == (1, [])
