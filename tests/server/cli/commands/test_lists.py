import csv
import hmac
import io

import pytest

from tests.support import otlp
from tests.support.steps import delete, outcome, receive, send
from trailbeam_server.api.csv_tables import cell


def rows(run):
    return list(csv.DictReader(io.StringIO(run.out)))


def test_find_takes_a_value_a_pasted_tag_or_a_key(trailbeam, record, queue):
    order = record(send(0), tags=(("order_id", f"{queue}=1"),))
    refund = record(send(1), tags=(("refund_id", f"{queue}=1"),))
    assert trailbeam("find", f" {queue}=1 ", "--json").ids == [refund, order]
    assert trailbeam("find", f"order_id={queue}=1", "--json").ids == [order]
    assert trailbeam("find", f"{queue}=1", "--key", "refund_id", "--json").ids == [refund]
    looser = trailbeam("find", f'"ORDER_ID": "{queue}=1",').prose
    assert f"This is a looser match: order_id={queue}=1. MESSAGE ID QUEUE LAST SEEN {order}" in looser
    assert trailbeam("find", f"MessageId: {refund}", "--json").ids == [refund]
    miss = trailbeam("find", f"{queue}=2").prose
    assert f"matches “{queue}=2”" in miss
    assert "Give a tag's whole value" in miss
    assert "it is empty" in trailbeam("find", " ").failure


def test_find_also_looks_for_the_value_under_the_hash_key(trailbeam, record, queue, monkeypatch):
    digest = hmac.digest(b"s3cret", queue.encode(), "sha256")[:16].hex()
    plain = record(send(0), tags=(("email", queue),))
    hashed = record(send(1), tags=(("email", f"hmac:{digest}"),))
    assert trailbeam("find", queue, "--json").ids == [plain]
    monkeypatch.setenv("TRAILBEAM_HASH_KEY", "s3cret\n")
    assert trailbeam("find", queue, "--json").ids == [hashed, plain]
    latest = trailbeam("find", queue, "--json", "--limit", 1)
    assert (latest.ids, latest.json["more"]) == ([hashed], True)


@pytest.mark.parametrize(
    "spelling",
    [" {} ", "https://sqs.eu-west-1.amazonaws.com/123456789012/{}", "arn:aws:sqs:eu-west-1:123456789012:{}"],
)
def test_a_queue_is_a_name_a_url_or_an_arn(trailbeam, record, queue, spelling):
    message = record(send(0), receive(1, "a", 1), receive(2, "b", 2))
    for command in ("find", "stuck", "duplicates"):
        assert trailbeam(command, "--queue", spelling.format(queue), "--json").ids == [message]


def test_find_filters_by_time_state_service_and_finding(trailbeam, record, queue):
    failed = record(receive(1, "a", 1), outcome(2, "a", "error"), service_name="billing")
    recent = record(receive(1500, "a", 1), delete(1501, "a"))
    for flags, found in [
        (["--since", "10m"], recent),
        (["--until", "10m"], failed),
        (["--state", "Deleted"], recent),
        (["--service", "billing"], failed),
        (["--finding", "handler_failed"], failed),
    ]:
        assert trailbeam("find", "-q", queue, *flags, "--json").ids == [found]


def test_lists_follow_cursors_and_say_when_they_stop_short(trailbeam, record, queue, server_url):
    ids = [f"{queue}-{n}" for n in range(1100)]
    otlp.post(server_url, [record.moved(send(n), message_id) for n, message_id in enumerate(ids)])
    everything = trailbeam("find", "-q", queue, "--all", "--csv")
    assert ([row["message_id"] for row in rows(everything)], everything.err) == (ids[::-1], "")
    some = trailbeam("find", "-q", queue, "--limit", 1050, "--csv")
    assert len(rows(some)) == 1050
    assert "raise --limit" in some.err


def test_stuck_leads_with_trouble_and_gives_a_backlog_one_line(trailbeam, record, queue):
    backlog = [record(send(n)) for n in range(5)]
    held = record(receive(10, "a", 1, visibility_timeout_s=40_000))
    overdue = record(receive(11, "a", 1, visibility_timeout_s=30))
    dead = record(receive(12, "a", 1), receive(50, "b", 2, queue="orders-dlq"))
    failing = record(receive(13, "a", 1), outcome(14, "a", "error"))
    for flags in ([], ["--older-than", "90s"]):
        shown = trailbeam("stuck", "-q", queue, *flags).prose
        parts = [
            "Failing: 1",
            failing,
            "Dead-lettered: 1",
            dead,
            "Held, overdue: 1",
            overdue,
            f"{queue} 5 waiting, 1 held",
        ]
        places = [shown.index(part) for part in parts]
        assert places == sorted(places)
        assert not any(message in shown for message in [*backlog, held])
    assert all(message in trailbeam("stuck", "-q", queue, "--reason", "waiting").out for message in backlog)
    assert trailbeam("stuck", "-q", queue, "--json").ids == [*backlog, held, overdue, dead, failing]
    assert trailbeam("stuck", "-q", queue, "--reason", "failing", "--reason", "held", "--json").ids == [
        held,
        overdue,
        failing,
    ]


def test_stuck_says_which_age_it_found_nothing_for(trailbeam, record, queue):
    record(send(0))
    assert (
        trailbeam("stuck", "-q", queue, "--older-than", "2h").prose == "No message older than 2 h is stuck."
    )


def test_stuck_counts_a_queue_that_has_been_silent_for_days(trailbeam, record, queue):
    record(send(-3 * 86_400))
    assert f"{queue} 1 unobserved" in trailbeam("stuck").prose


def test_a_mistyped_queue_is_not_reported_as_healthy(trailbeam):
    assert "nothing is recorded for the queue 'ordres'" in trailbeam("stuck", "-q", "ordres").failure


def test_duplicates_tell_delivered_twice_from_done_twice(trailbeam, record, queue):
    again = record(receive(1, "a", 1), receive(40, "b", 2), delete(41, "b"))
    twice = record(receive(2, "a", 1), outcome(3, "a"), receive(50, "b", 2), outcome(51, "b"))
    record(receive(3, "a", 1), delete(4, "a"))
    assert trailbeam("duplicates", "-q", queue, "--json").ids == [twice, again]
    [row] = rows(trailbeam("duplicates", "-q", queue, "--reason", "succeeded_more_than_once", "--csv"))
    assert (row["message_id"], row["reasons"]) == (twice, "received_more_than_once succeeded_more_than_once")
    assert "2 deliveries, 2 successful" in trailbeam("duplicates", "-q", queue).out


def test_csv_holds_no_formula(trailbeam, record, queue):
    record(receive(1, "a", 1), message_id=f"=cmd|'/c calc'!{queue}", service_name='@SUM(1,"2")')
    [row] = rows(trailbeam("stuck", "-q", queue, "--csv"))
    assert (row["message_id"], row["consumers"]) == (f"'=cmd|'/c calc'!{queue}", '\'@SUM(1,"2")')
    assert float(row["age_s"]) > 1700


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("  =1", "'  =1"),
        ("\t=1", r"\t=1"),
        ("a;=1", "a;'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("o-1", "o-1"),
        (-1.5, "-1.5"),
        (True, "true"),
        (None, ""),
    ],
)
def test_a_cell_is_guarded_only_where_it_could_run(value, written):
    assert cell(value) == written


def test_an_empty_list_is_still_csv_with_a_heading(trailbeam, queue):
    [heading] = trailbeam("duplicates", "-q", queue, "--csv").out.splitlines()
    assert heading.startswith("message_id,")


def test_every_list_takes_every_filter(trailbeam, record, queue):
    dead = record(receive(1, "a", 1), receive(50, "b", 2, queue="orders-dlq"))
    again = record(receive(1400, "a", 1), receive(1450, "b", 2))
    for command in ("find", "stuck", "duplicates"):
        for flags, found in [
            (["--since", "10m"], again),
            (["--in-dead-letter-queue"], dead),
            (["--no-in-dead-letter-queue"], again),
            (["--stuck-reason", "dead_lettered", "--stuck-reason", "gone"], dead),
            (["--current-queue", f"{queue}-dlq"], dead),
        ]:
            assert trailbeam(command, "--source-queue", queue, *flags, "--json").ids == [found]


def test_an_error_names_the_option_and_not_the_parameter(trailbeam):
    assert trailbeam("stuck", "--reason", "x").failure.startswith("--reason must be one of")
    assert trailbeam("find", "--stuck-reason", "x").failure.startswith("--stuck-reason must be one of")


def test_csv_of_a_looser_match_says_so_on_standard_error(trailbeam, record, queue):
    message_id = record(send(0), tags=(("note", queue),))
    run = trailbeam("find", queue.upper(), "--csv")
    assert [row["message_id"] for row in rows(run)] == [message_id]
    assert "No exact match" in run.err


def test_duplicates_by_a_tag_lists_work_that_was_done_twice(trailbeam, record, queue):
    done = send(0), receive(1, "a", 1), delete(2, "a")
    ids = [record(*done, tags=(("order_id", value),)) for value in ("o-1", "o-1", "o-2")]
    prose = trailbeam("duplicates", "--by", "order_id", "-q", queue).prose
    assert prose.startswith("1 value of order_id succeeded in several messages on one queue, among the 3")
    assert (f"o-1 {queue} 2" in prose, [each in prose for each in ids]) == (True, [True, True, False])
    [row] = rows(trailbeam("duplicates", "--by", "order_id", "-q", queue, "--all", "--csv"))
    assert (row["value"], row["messages"]) == ("o-1", "2")


def test_lost_work_is_named_in_a_list_and_when_nothing_is_stuck(trailbeam, record, queue):
    record(receive(1, "a", 1), outcome(2, "a", "error"), delete(3, "a"))
    assert "Work lost, deleted; 1 delivery" in trailbeam("find", "-q", queue).prose
    assert trailbeam("stuck", "-q", queue).prose.startswith("Work lost: 1 message in the last 24 hours")
    assert rows(trailbeam("find", "-q", queue, "--csv"))[0]["work_status"] == "lost"
