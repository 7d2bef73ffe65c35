"""The endpoints for problems, and who may use them."""

import csv
import time

import pytest

from tests.support.otlp import post
from tests.support.problems import message, with_dlq
from tests.support.processes import eventually
from tests.support.server import serving
from tests.support.steps import T0, handle_hash
from tests.support.stores import put
from tests.support.traces import Tree, ask, every_page, post_spans
from trailbeam_server.store import back_up, copy_store, open_store
from trailbeam_server.store.problems import evaluation
from trailbeam_server.store.tokens import create_token


def ago(seconds):
    return time.time() - T0 / 10**9 - seconds


@pytest.fixture
def api(store):
    """Has a critical problem, an open minor one on another queue, and one that is resolved."""
    with_dlq(store, limit=1)
    with serving(store) as client:
        post(client.url, message("dead", ago(900), "KeyError", where="pay:charge:4", version="2.0"))
        mail = message("failing", ago(20), "=cmd()", queue="mail", region="eu-west-1", account="1")
        post(client.url, mail + message("cured", ago(7200), "OSError", None, queue="sms"))
        yield client


def errors(api, **filters):
    return [
        each["error_type"] for each in every_page(api, "problems", "problems", kind="incident", **filters)
    ]


def test_filters_and_paging(api):
    everything = {"status": "open,resolved"}
    cases = [
        ({}, ["KeyError", "=cmd()"]),
        ({**everything, "limit": 1}, ["KeyError", "=cmd()", "OSError"]),
        ({"queue": "orders-dlq"}, ["KeyError"]),
        ({"queue": "arn:aws:sqs:eu-west-1:1:mail"}, ["=cmd()"]),
        ({"queue": "mail", "region": "us-east-1"}, []),
        ({"account": "1"}, ["=cmd()"]),
        ({"service_name": "billing", "service_version": "2.0"}, ["KeyError"]),
        ({"service_name": "shop"}, []),
        ({"severity": "critical,warning"}, ["KeyError"]),
        ({**everything, "from": "5m"}, ["KeyError", "=cmd()"]),
        ({**everything, "to": "1h"}, ["OSError"]),
    ]
    assert [(filters, errors(api, **filters)) for filters, _ in cases] == cases


def test_no_problem_is_told_from_no_records(api):
    sound = {"queue": "sms"}, {"service_name": "shop"}
    unknown = {"queue": "smss"}, {"service_version": "9"}, {"queue": "sms", "from": "1h"}
    answers = [ask(api, "problems", **filters) for filters in (*sound, *unknown)]
    assert [each["problems"] for each in answers] == [[]] * 5
    assert [each["records_match"] for each in answers] == [True, True, False, False, False]


def test_a_problem_its_messages_and_its_call_tree_link_to_each_other(api):
    tree = Tree("t")
    post_spans(api, tree.call(1, "pay.charge", error="KeyError", handles={"dead": handle_hash("dead/1")}))
    [listed] = ask(api, "problems", queue="orders", code="handler_failed")["problems"]
    problem = ask(api, f"problems/{listed['id'].upper()}")
    assert (problem["title"], problem["error_location"]) == (listed["title"], "pay:charge:4")
    assert (problem["failed_call_tree"]["trace_id"], problem["can_ignore"]) == (tree.id, True)
    assert problem["examples"] == ask(api, "messages", problem=problem["id"])["messages"]
    assert [each["trace_id"] for each in ask(api, "traces", q="dead")["traces"]] == [tree.id]
    timeline = ask(api, "messages/dead")
    assert timeline["problem_id"] == problem["id"]
    [raised] = [each for each in timeline["events"] if "error_location" in each]
    assert (raised["error_location"], raised["display"]["details"][0]) == ("pay:charge:4", "at pay:charge:4")
    assert [api.get(f"/api/problems/{id_}").status_code for id_ in ("0" * 16, "orders")] == [404, 400]


def test_csv_keeps_recorded_text_as_text(api):
    rows = list(csv.DictReader(api.get("/api/problems?format=csv").text.splitlines()))
    assert [(row["error_type"], row["dead_lettered"], row["versions"]) for row in rows] == [
        ("KeyError", "1", "billing 2.0 (1 of 1)"),
        ("'=cmd()", "0", "billing 1.0 (1 of 1)"),
        ("", "0", "billing 2.0 (0 of 0)"),
    ]
    assert rows[-1]["kind"] == "risk"


def ignore_path(api):
    return f"/api/problems/{ask(api, 'problems')['problems'][0]['id']}/ignore"


def test_a_problem_is_ignored_for_a_time_or_for_good(api, store):
    def status_in(seconds):
        with store.read(["default"], now=time.time_ns() + seconds * 10**9) as reader:
            return next(each.status for each in reader.problems().problems if each.id in path)

    path = ignore_path(api)
    assert api.post(path, json={"for_s": 3600}).json()["ignored_until"]
    assert (errors(api), errors(api, status="ignored")) == (["=cmd()"], ["KeyError"])
    assert (status_in(3500), status_in(3700)) == ("ignored", "open")
    assert api.post(path, json={}).json()["ignored_until"] is None
    store.rebuild()
    assert status_in(86_400) == "ignored"
    assert api.delete(path).json()["status"] == "open"
    assert [api.post(path, json=body).status_code for body in ({"for_s": -1}, {"for": 60})] == [400, 400]


def test_only_triage_may_ignore_and_only_in_its_team_from_our_own_pages(api, store):
    path = ignore_path(api)
    put(store, *message("dead", ago(900), "KeyError", where="pay:charge:4"), team="other")
    grants = ("read", "default"), ("ingest", "default"), ("triage", "other"), ("triage", "default")
    tokens = [create_token(store, role, [team]) for role, team in grants]
    eventually(lambda: api.get("/api/problems").status_code == 401)
    headers = [{"Authorization": f"Bearer {token}"} for token in tokens]
    assert [api.post(path, json={}, headers=each).status_code for each in headers] == [403, 403, 404, 200]
    assert [each["team"] for each in api.get("/api/problems", headers=headers[2]).json()["problems"]] == [
        "other"
    ]
    assert not api.get(path.removesuffix("/ignore"), headers=headers[0]).json()["can_ignore"]
    assert api.post("/v1/queues", json={"queues": []}, headers=headers[3]).status_code == 403

    api.post("/session", json={"token": tokens[3]})
    assert api.delete(path, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert api.post(path, json={}, headers={"Origin": "http://other.example"}).status_code == 403
    assert api.post(path, content="{}", headers={"Content-Type": "text/plain"}).status_code == 415
    assert api.delete(path, headers={"Sec-Fetch-Site": "same-origin"}).json()["status"] == "open"


@pytest.mark.postgres
def test_what_is_ignored_survives_a_backup_and_a_copy(location, tmp_path):
    first, backup = tmp_path / "first.db", tmp_path / "backup.db"
    with open_store(str(first)) as store:
        put(store, *message("m", ago(9), "KeyError"))
        with store.read(["default"]) as reader:
            [problem] = reader.problems().problems
        store.ignore_problem("default", problem.id, None)
    back_up(first, backup)
    copy_store(str(backup), location, lambda done, total: None)
    with open_store(location) as store, store.read(["default"]) as reader:
        assert [(each.id, each.status) for each in reader.problems().problems] == [(problem.id, "ignored")]


def test_only_a_large_store_reuses_an_evaluation_and_never_when_asked_afresh(api, monkeypatch):
    def fail(error):
        post(api.url, message(error, ago(5), error, queue="new"))

    monkeypatch.setattr(evaluation, "REUSE_FACTOR", 10**6)
    errors(api)
    fail("First")
    assert errors(api, queue="new") == ["First"]
    monkeypatch.setattr(evaluation, "MIN_WORK_TO_REUSE", 0)
    errors(api)
    fail("Second")
    assert errors(api, queue="new") == ["First"]
    assert sorted(errors(api, queue="new", fresh="true")) == ["First", "Second"]
    fail("Third")
    assert ask(api, f"problems/{ask(api, 'messages/Third')['problem_id']}")["error_type"] == "Third"


def test_risks_follow_the_incidents_by_queue_across_pages_and_are_in_the_metrics(api, store):
    for name in ("c", "a", "b"):
        with_dlq(store, name, limit=1)
    listed = [(each["kind"], each["queue"]) for each in every_page(api, "problems", "problems", limit=2)]
    assert listed == [
        *(("incident", name) for name in ("orders", "mail")),
        *(("risk", name) for name in ("a", "b", "c", "orders")),
    ]
    few = ask(api, "problems", kind="risk", risks_per_code=1)
    assert (len(few["problems"]), few["risk_counts"]) == (1, {"receive_limit_too_low": 4})
    risk = api.get(f"/api/problems/{few['problems'][0]['id']}").json()
    assert risk["fixes"] == [
        {"queue": "a", "setting": "RedrivePolicy.maxReceiveCount", "value": 5, "function": None}
    ]
    series = 'trailbeam_queue_open_risks{account="",code="receive_limit_too_low",queue="a",'
    assert series in api.get("/metrics").text
