"""What queue rows, health and lists say once `trailbeam sync` has read a queue."""

import csv
import io
import re

from tests.support.aws import ACCOUNT, PLACE, REGION, post_readings, reading
from tests.support.commands import run
from tests.support.problems import ago, message
from tests.support.steps import send
from tests.support.stores import put
from trailbeam_server.timeline.model.aws_facts import Depth, Unread
from trailbeam_server.timeline.model.step import Queue

WITH_DLQ = {"dead_letter_queue": "orders-dlq", "max_receive_count": 3}


def prose(*arguments):
    return " ".join(run(*arguments).out.split())


def test_a_queue_that_only_aws_knows_is_never_ok_and_gets_no_all_clear(api, rows):
    post_readings(api, reading(ago(5), **WITH_DLQ), reading(ago(5), "orders-dlq"))
    summary = [(row["health"], row["aws_only"], row["needs_sdk"], row["series"]) for row in rows().values()]
    assert summary == [("unknown", True, True, []), ("unknown", True, False, [])]
    assert "orders unknown 0 0 0 needs the SDK" in prose("queues")
    assert "No SDK records the queue orders" in prose("stuck", "-q", "orders")
    assert "that is no all-clear" in prose("stuck")
    assert run("check", "-q", "orders").status == run("check").status == 3
    assert "trailbeam_queue_recent_sent{" not in api.get("/metrics").text


def test_a_queue_whose_settings_were_only_imported_is_never_ok(api, rows):
    api.store.set_queue_settings("default", {Queue("orders", REGION, ACCOUNT): WITH_DLQ})
    assert [(row["health"], row["aws_only"]) for row in rows().values()] == [("unknown", True)] * 2
    assert "orders unknown - - - needs the SDK" in prose("queues")


def test_a_dead_letter_queue_with_several_sources_is_not_shown_as_its_own_source(api):
    post_readings(
        api, *(reading(ago(5), name, **WITH_DLQ) for name in "ab"), reading(ago(5), "orders-dlq", 3)
    )
    assert re.search(rf"[0-9a-f]{{16}} orders-dlq \({REGION}", prose("problems"))


def test_a_recorded_consumer_makes_its_queue_and_the_empty_dead_letter_queue_ok(api, rows):
    post_readings(api, reading(ago(5), **WITH_DLQ), reading(ago(5), "orders-dlq"), reading(ago(5), "mail"))
    put(api.store, *message("m", ago(20), None, **PLACE), send(ago(9), message_id="n", queue="mail", **PLACE))
    summary = {name: (row["health"], row["aws_only"], row["needs_sdk"]) for name, row in rows().items()}
    assert summary == {
        "mail": ("unknown", False, True),
        "orders": ("ok", False, False),
        "orders-dlq": ("ok", False, False),
    }
    assert api.get("/api/stuck?queue=orders-dlq").json()["caveats"] == []
    assert api.get("/api/stuck").json()["caveats"] == []


def test_spans_that_name_no_region_count_as_records_of_the_synced_queue(api):
    post_readings(api, reading(ago(5)))
    put(api.store, *message("m", ago(20), None))
    assert not any(row["needs_sdk"] or row["aws_only"] for row in api.get("/api/queues").json()["queues"])


def test_messages_that_wait_long_after_the_last_recorded_poll_are_not_ok(api, rows):
    put(api.store, *message("m", ago(3000), None, **PLACE))
    post_readings(api, reading(ago(2000), depth=0), reading(ago(100), depth=40))
    assert rows()["orders"]["health"] == "ok"
    put(api.store, *message("n", ago(3000), None, queue="mail", **PLACE))
    post_readings(api, reading(ago(900), "mail", depth=9), reading(ago(5), "mail", depth=40))
    assert rows()["mail"]["health_reason"].startswith(
        "AWS counts 40 messages, and its recorded consumers last"
    )


def test_old_counts_are_marked_everywhere_and_leave_the_metrics(api, rows):
    denied = {"rules": Unread("events:ListRules", "denied")}
    post_readings(
        api, reading(ago(900), "old", Depth(1, 2, 3), unread=denied), reading(ago(5), "new", Depth(4))
    )
    assert [row["aws"]["stale"] for row in rows().values()] == [False, True]
    shown = prose("queues", "-q", "old")
    assert "old unknown 1 (old) 2 (old) 3 (old)" in shown
    assert "AWS's figures are 15 min old" in shown
    assert "Its EventBridge rules may be missing or old: events:ListRules is denied." in shown
    table = csv.DictReader(io.StringIO(run("queues", "--csv").out))
    assert [(row["aws_visible"], row["aws_stale"]) for row in table] == [("4", "false"), ("1", "true")]
    counts = re.findall(r'aws_messages\{.*queue="(\w+)".*state="visible".*\} (\S+)', api.get("/metrics").text)
    assert counts == [("new", "4.0")]
