import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import run
from tests.support.problems import SETTINGS, delivery, lost, message, with_dlq
from tests.support.processes import eventually
from tests.support.steps import at, send
from tests.support.stores import put, status, uneventful
from tests.support.webhooks import SECRET, Webhook
from trailbeam_server.notifications.notifier import Notifier
from trailbeam_server.notifications.receivers import parse_receivers
from trailbeam_server.store import open_store
from trailbeam_server.store.problems import counting
from trailbeam_server.timeline.model.step import Queue

HOUR = 3600

# Apprise imports imghdr.
pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def check(store, webhook):
    """Checks at each of these times, with a new notifier as after a restart. Returns the new events."""

    def check(*times, url=webhook.url, store=store):
        before = len(webhook.accepted)
        for time in times:
            [receiver] = parse_receivers(url)
            Notifier(store, SETTINGS, receiver, "https://trailbeam.test", lambda now=time: at(now)).check()
        return webhook.events[before:]

    return check


def done_twice(id_, time):
    return message(id_, time, None, None)


def test_a_problem_is_announced_once_as_it_opens_worsens_and_is_resolved(store, webhook, check):
    put(store, *uneventful("fine"), *message("m-1", 0, "KeyError", "KeyError", where="pay:charge:4"))
    assert check(40) == []
    assert check(400, 410) == ["opened"]
    with_dlq(store, limit=2)
    assert check(420, 430) == ["worsened"]
    with_dlq(store, limit=9)
    put(store, *delivery("m-1", 440, 3))
    assert check(800, 900) == ["resolved"]

    opened, worsened, resolved = webhook.accepted
    assert [each["problem"]["severity"] for each in (opened, worsened)] == ["warning", "critical"]
    assert opened["text"].startswith("Opened (warning) on orders: KeyError in pay.charge: 1 message failing")
    assert opened["text"].endswith(f" https://trailbeam.test/problems/{opened['problem']['id']}")
    assert resolved["problem"]["status"] == "resolved"


def test_several_servers_announce_a_change_once(store, location, webhook, check):
    put(store, *lost("m-1", 0))
    together = threading.Barrier(4)
    with open_store(location) as other, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: (together.wait(), check(10, 11, store=each)), [store, other] * 2))
    assert webhook.events == ["opened"]
    assert check(-10, 60) == []


def test_a_hung_receiver_holds_up_neither_ingest_nor_another_server(store, webhook, check):
    put(store, *lost("m-1", 0))
    webhook.may_answer.clear()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(check, 10)
        eventually(lambda: webhook.requests)
        put(store, *lost("m-2", 1, "OSError"))
        assert (check(12), sending.done()) == ([], False)
        webhook.may_answer.set()
    assert [each["problem"]["error_type"] for each in webhook.accepted] == ["KeyError", "OSError"]


@pytest.mark.sqlite
@pytest.mark.parametrize("failure", [503, 404, 307])
def test_a_failure_is_retried_with_pauses_and_the_url_is_not_logged(store, webhook, check, caplog, failure):
    caplog.set_level(logging.DEBUG)
    put(store, *lost("m-1", 0))
    webhook.status = failure
    assert (check(10, 11), len(webhook.requests)) == ([], 1)
    assert check(*range(100, 1000, 100)) == []
    webhook.status = 200
    assert check(1100, 1200) == ["opened"]
    [(path, _)] = set(webhook.requests)
    assert path.endswith(SECRET)
    assert (f"HTTP {failure}" in caplog.text, SECRET in caplog.text) == (True, False)


@pytest.mark.sqlite
def test_a_notification_that_is_refused_as_invalid_does_not_block_the_next(store, webhook, check, caplog):
    put(store, *lost("m-1", 0))
    webhook.status = 400
    check(*range(100, 600, 100))
    webhook.status = 200
    put(store, *lost("m-2", 600, "OSError"))
    assert (check(700), "it is dropped" in caplog.text) == (["opened"], True)


@pytest.mark.sqlite
def test_a_burst_becomes_one_summary(store, webhook, check):
    put(store, *(step for n in range(120) for step in lost(f"m-{n}", 0, f"Error{n}")))
    assert check(10, 60) == ["summary"]
    [summary] = webhook.accepted
    lines = summary["text"].splitlines()
    assert (len(summary["problems"]), lines[0]) == (100, "Problems: 100 opened, 20 more changes.")
    assert lines[11:] == ["And 110 more: https://trailbeam.test/"]


@pytest.mark.sqlite
def test_a_stream_of_new_problems_is_gathered_into_summaries(store, webhook, check):
    for n in range(10):
        put(store, *lost(f"m-{n}", 0, f"Error{n}"))
        check(10 + n)
    check(26)
    assert (webhook.events, len(webhook.accepted[-1]["problems"])) == (["opened"] * 3 + ["summary"], 7)


@pytest.mark.sqlite
def test_a_problem_that_flaps_is_resolved_again_only_once_it_stays_away(store, webhook, check):
    for time in range(0, 2 * HOUR, 900):
        put(store, *done_twice(f"m-{time}", time))
        check(time + 60, time + 800)
    assert webhook.events == ["opened", "resolved", "opened"]
    assert check(3 * HOUR + 60) == ["resolved"]


@pytest.mark.sqlite
def test_a_problem_that_came_and_went_in_an_outage_is_announced_but_history_is_not(store, check):
    put(store, *message("old", -2000, None, None, queue="mail"))
    assert check(0) == []
    put(store, *done_twice("m-1", 10))
    assert check(2000, 2100) == ["opened", "resolved"]


@pytest.mark.sqlite
def test_a_resolution_beside_lost_records_or_after_an_erasure_says_so(store, webhook, check):
    put(store, *done_twice("m-1", 0), *lost("m-2", 0, tags=(("customer", "c-1"),)))
    check(60)
    put(store, status("loss", 100, lost_spans=5))
    store.forget("customer", ("c-1",), [], dry_run=False)
    assert check(800) == ["resolved"] * 2
    doubted, erased = webhook.accepted[2:]
    assert ("may not be over" in doubted["text"], "No record shows it" in erased["text"]) == (True, True)
    assert "may not be over" in erased["text"]
    assert erased["problem"]["status"] == "resolved"
    assert erased["text"].startswith("Resolved on orders: KeyError. No record shows it any more.")
    assert erased["problem"]["id"] not in erased["text"], "its page is gone"


@pytest.mark.sqlite
def test_a_consumer_that_polls_again_is_announced_while_other_counts_are_inexact(store, check, monkeypatch):
    monkeypatch.setattr(counting, "MAX_EXAMINED", 0)
    put(store, *message("unexamined", 0, "Lost", queue="mail")[:2])
    put(store, status("polls", -60, 0, polls=3), send(10))
    assert check(600) == ["opened"]
    monkeypatch.setattr("trailbeam_server.store.problems.queue_level.MAX_QUIET_EXAMINED", 0)
    assert check(610) == [], "a queue that was not examined has not recovered"
    put(store, status("polls", 600, 630, polls=3))
    assert check(640) == ["resolved"]


@pytest.mark.sqlite
def test_an_ignored_problem_is_announced_only_when_that_ends(store, check):
    put(store, *lost("m-1", 0))
    with store.read(["default"], now=at(10)) as reader:
        store.ignore_problem("default", reader.problems().problems[0].id, at(100))
    assert (check(10, 90), check(110)) == ([], ["opened"])


def test_a_teams_receiver_hears_of_no_other_team(store, webhook, check):
    put(store, *lost("m-1", 0), team="pay")
    put(store, *lost("m-2", 0), team="mail")
    check(10, url=f"Pay={webhook.url}")
    assert [each["problem"]["team"] for each in webhook.accepted] == ["pay"]
    check(20)
    assert [each["problem"]["team"] for each in webhook.accepted] == ["pay", "mail"]


@pytest.mark.sqlite
def test_no_tag_value_is_sent_and_recorded_text_is_no_markup(store, webhook, check):
    error = "<!channel> @here *b* _i_ `c` ~s~ [a](https://x.test) :fire: &amp;\n# h"
    put(store, *lost("m-1", 0, error, where="pay:charge_card:4", tags=(("customer", "c-secret"),)))
    check(10)
    text = webhook.accepted[0]["text"].rpartition(" ")[0]
    assert not re.search(r"[<>@*`~\[\]&#\n]|_i_|://|:fire:", text)
    assert "pay.charge_card" in text
    assert "c-secret" not in str(webhook.accepted)


@pytest.mark.sqlite
def test_another_scheme_goes_through_apprise(store, webhook, check, caplog):
    caplog.set_level(logging.DEBUG)
    put(store, *lost("m-1", 0))
    [receiver] = parse_receivers(webhook.url.replace("http", "json", 1))
    for webhook.status, time in ((307, 10), (200, 100)):
        Notifier(store, SETTINGS, receiver, clock=lambda now=time: at(now)).check()
    assert [each["message"][:27] for each in webhook.accepted] == ["Opened (critical) on orders"]
    assert ({path for path, _ in webhook.requests}, SECRET in caplog.text) == ({f"/hooks/{SECRET}"}, False)


def test_receivers_may_be_written_as_a_list_in_one_variable():
    found = parse_receivers('pay = http://a.test/x?to=1,2, "https://b.test/y"\nmail=http://a.test/x?to=1,2')
    assert [(each.url, each.teams) for each in found] == [
        ("http://a.test/x?to=1,2", {"pay", "mail"}),
        ("https://b.test/y", None),
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--notify", f"127.0.0.1/{SECRET}"],
        ["--notify", f"nosuchscheme://127.0.0.1/{SECRET}"],
        ["--notify", f"bad team=http://127.0.0.1/{SECRET}"],
        ["--notify", f"http://127.0.0.1:port/{SECRET}"],
        ["--notify", "http://127.0.0.1/a", f"http://127.0.0.1/{SECRET}"],
        ["--public-url", "trailbeam.test"],
    ],
)
def test_a_bad_flag_is_refused_without_quoting_the_url(tmp_path, flags):
    done = run("serve", "--db", tmp_path / "store.db", *flags)
    assert (done.status, SECRET in done.err, list(tmp_path.iterdir())) == (2, False, [])


def test_of_the_risks_only_expiring_messages_are_announced_with_their_deadline(store, webhook, check):
    with_dlq(store, limit=1, retention_s=8 * HOUR)
    store.set_queue_settings("default", {Queue("orders-dlq"): {"retention_s": 4 * HOUR}})
    assert check(0) == []
    put(store, *message("m-1", 0, "KeyError"))
    assert check(HOUR) == ["opened"]
    assert check(3.1 * HOUR, 3.2 * HOUR) == ["opened"]
    assert webhook.accepted[-1]["text"].startswith(
        "Opened (risk) on orders: Messages expiring: 1 dead letter probably in orders-dlq; "
        "it expires by 2025-11-13 06:13 UTC."
    )
    assert check(4.1 * HOUR) == ["resolved"]
    assert "the messages may have expired" in webhook.accepted[-1]["text"]
