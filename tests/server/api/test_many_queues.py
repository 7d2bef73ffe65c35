"""Answers about many queues come in pages, or folded, and say so. Lower limits keep these tests quick."""

import csv

import pytest

from tests.support.problems import ago, lost, message, with_dlq
from tests.support.steps import send
from tests.support.stores import put, status
from trailbeam_server.api import metrics
from trailbeam_server.cli import main
from trailbeam_server.store.queries import caveats, few_messages, queue_pages, queue_reports

LONG = "x" * 80
NAMES = sorted(
    ["billing", "busy", "mail", "mail-dlq", f"{LONG}a", f"{LONG}b", *(f"tmp-{n}" for n in range(8))]
)


@pytest.fixture
def api(api, store):
    with_dlq(store, "mail", limit=2)
    put(
        store,
        *(send(ago(2000 - 200 * n), message_id=f"t{n}", queue=f"tmp-{n}") for n in range(8)),
        *(send(ago(900), message_id=end, queue=LONG + end) for end in "ab"),
        *(step for n in range(3) for step in message(f"b{n}", ago(3000 - 900 * n), None, queue="busy")),
        *message("dead", ago(900), "KeyError", "KeyError", queue="mail"),
        *lost("lost", ago(600), queue="billing"),
    )
    return api


def names(answer):
    return [each["name"] for each in answer["queues"]]


def paged(api, **params):
    found = []
    while True:
        page = api.get("/api/queues", params={"limit": 3, **params}).json()
        found += names(page)
        if page["next_cursor"] is None:
            return found
        params["cursor"] = page["next_cursor"]


@pytest.mark.parametrize("max_fresh", [200, 2])
def test_pages_give_each_queue_once_in_the_order_of_the_whole(api, monkeypatch, max_fresh):
    monkeypatch.setattr(queue_pages, "MAX_FRESH", max_fresh)
    whole = {sort: api.get(f"/api/queues?sort={sort}").json() for sort in ("name", "trouble", "traffic")}
    for sort, answer in whole.items():
        assert (sorted(names(answer)), answer["next_cursor"], answer["total"]) == (NAMES, None, len(NAMES))
        assert paged(api, sort=sort) == names(answer)
    assert names(whole["name"])[:12] == NAMES[:12]
    assert names(whole["trouble"])[:3] == ["billing", "mail", "mail-dlq"]
    assert names(whole["traffic"])[0] == "busy"
    assert paged(api, name_contains="MAIL") == paged(api, dead_letters_from="mail") == ["mail", "mail-dlq"]
    assert paged(api, show="less_urgent", name_contains="tmp") == [f"tmp-{n}" for n in range(8)]

    totals = api.get("/api/queue-totals").json()
    assert (totals["queues"], totals["needs_attention"], totals["less_urgent"]) == (len(NAMES), 1, 10)
    assert totals["stuck_counts"]["by_reason"] == {"dead_lettered": 1, "unobserved": 10}
    assert [(each["name"], each["messages"]) for each in totals["dead_letters"]["largest"]] == [("mail", 1)]


def test_reports_are_the_same_in_batches_and_whether_python_or_sql_counts(api, store, monkeypatch):
    with store.read(["default"]) as reader:
        period, now = (reader.now - 3600 * 10**9, reader.now), reader.now
    answers = []
    for batch, min_keys in ((500, 1000), (500, 1), (1, 1)):
        monkeypatch.setattr(queue_reports, "MAX_BATCH", batch)
        monkeypatch.setattr(few_messages, "MIN_KEYS", min_keys)
        with store.read(["default"], now=now) as reader:
            answers.append(reader.queues(*period))
    assert answers[0] == answers[1] == answers[2]
    assert sum(each.dead_lettered for each in answers[0].queues) == 1


@pytest.mark.sqlite
def test_too_many_points_are_folded_into_wider_ones_that_add_up_the_same(api, monkeypatch):
    assert api.get("/api/queues").json()["notice"] is None
    monkeypatch.setattr(queue_pages, "MAX_POINTS_IN_ALL", 9 * len(NAMES))
    folded = api.get("/api/queues").json()
    assert (names(folded)[:12], folded["bucket_s"]) == (NAMES[:12], 420)
    assert "each point of a series covers 7 min" in folded["notice"]
    for queue in folded["queues"]:
        assert len(queue["series"]) == 9
        for figure in ("sent", "failed", "lost", "dead_lettered"):
            assert sum(point[figure] for point in queue["series"]) == queue[figure]
    assert api.get("/api/queues?queue=busy").json()["bucket_s"] == 60


@pytest.mark.sqlite
def test_a_scrape_keeps_the_worst_queues_and_counts_the_others(api, monkeypatch):
    monkeypatch.setattr(metrics, "_QUEUES_AT_ONCE", 3)
    text = api.get("/metrics").text
    assert 'trailbeam_omitted_queues{team="default"} 0.0' in text
    assert [text.count(f'health="ok",queue="{name}"') for name in NAMES] == [1] * len(NAMES)
    monkeypatch.setattr(metrics, "MAX_QUEUES", 2)
    text = api.get("/metrics").text
    assert 'trailbeam_omitted_queues{team="default"} 12.0' in text
    assert [name for name in NAMES if f'queue="{name}"' in text] == ["billing", "mail"]


@pytest.mark.sqlite
def test_a_loss_on_many_queues_is_one_caveat_and_still_makes_each_of_them_unknown(api, store, monkeypatch):
    monkeypatch.setattr(caveats, "MAX_QUEUES_NAMED", 5)
    monkeypatch.setattr(caveats, "MAX_SEPARATE_CAVEATS", 5)
    for start in (500, 100):
        put(store, status("loss", ago(start), queue=None, service_name="shop", lost_spans=2))
    answer = api.get("/api/queues").json()
    assert [(each["queue"], each["service_name"]) for each in answer["caveats"]] == [(None, "shop")] * 2
    busy = answer["queues"][1]
    assert (busy["name"], busy["health"]) == ("busy", "unknown")
    assert busy["health_reason"].startswith("shop lost 4 records")


@pytest.mark.sqlite
def test_queues_of_one_name_are_told_apart_in_the_terminal_and_in_csv(api, store, capsys):
    places = [("eu-west-1", "111111111111"), ("eu-west-1", "222222222222"), ("us-east-1", "111111111111")]
    for n, (region, account) in enumerate(places):
        put(store, *message(f"o{n}", ago(900), "KeyError", region=region, account=account))
        put(store, send(ago(900), message_id=f"w{n}", region=region, account=account))
    for path in ("messages", "stuck", "problems", "queues"):
        rows = csv.DictReader(api.get(f"/api/{path}?queue=orders&format=csv").text.splitlines())
        assert sorted({(row["region"], row["account"]) for row in rows}) == places
    for command, times in (("find", 2), ("stuck", 3)):
        with pytest.raises(SystemExit):
            main([command, "--queue", "orders", "--endpoint", api.url])
        printed = capsys.readouterr().out
        assert [printed.count(f"orders ({region}, {account})") for region, account in places] == [times] * 3
