"""One definition of a filter gives its parameter, its option and its description."""

import csv
import io

import pytest
from typer.main import get_command

from tests.support.otlp import post
from tests.support.steps import at, outcome, receive, send
from tests.support.stores import put
from tests.support.traces import ask
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.cli import app
from trailbeam_server.lists.filters import FILTERS
from trailbeam_server.timeline.model.times import iso


@pytest.mark.parametrize(("name", "command"), [("messages", "find"), ("stuck",) * 2, ("duplicates",) * 2])
def test_a_list_takes_the_same_filters_in_the_api_and_the_terminal(api, name, command):
    described = {each["name"] for each in api.get("/api/filters").json()["filters"] if name in each["lists"]}
    operation = api.get("/api/openapi.json").json()["paths"][f"/api/{name}"]["get"]
    assert {each["name"] for each in operation["parameters"]} - {"by"} == described | {
        "team",
        "limit",
        "cursor",
        "total",
        "format",
        "tag_hash",
    }
    options = [option for each in get_command(app).get_command(None, command).params for option in each.opts]
    assert {f"--{each.replace('_', '-')}" for each in described} <= set(options)
    assert len(options) == len(set(options))


def test_every_filter_tests_something():
    untested = [each.name for each in FILTERS if not (each.on_key or each.on_message or each.on_stuck_rule)]
    assert untested == ["lambda_timeout_s"]


def test_filters_are_described_before_there_is_any_data(api):
    filters = {each["name"]: each for each in api.get("/api/filters").json()["filters"]}
    reason = filters["stuck_reason"]
    assert (reason["label"], reason["type"], reason["repeatable"]) == ("Stuck reason", "choice", True)
    assert {"value": "dead_lettered", "label": "Dead-lettered"} in reason["choices"]
    assert filters["older_than_s"]["lists"] == ["stuck"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("service", "service_name"), ("since", "from"), ("Queue", "queue"), ("tag-value", "tag_value")],
)
def test_an_unknown_parameter_is_refused_with_the_nearest_name(api, typed, meant):
    answer = api.get("/api/messages", params={typed: "nobody"})
    assert answer.status_code == 400
    assert f"there is no parameter {typed!r} (did you mean {meant}?)" in answer.json()["error"]


def test_every_endpoint_refuses_an_unknown_parameter(api):
    for path in [*(row.path for row in ENDPOINTS), "/api/openapi.json"]:
        answer = api.get(path, params={"colour": "red"})
        assert (answer.status_code, "'colour'" in answer.json()["error"]) == (400, True), path


def test_csv_comes_in_pages_with_the_cursor_in_a_header(api):
    post(api.url, [send(n, message_id=f"=m\n{n}") for n in range(3)])
    first = api.get("/api/messages?format=csv&limit=2")
    last = api.get("/api/messages", params={"format": "csv", "cursor": first.headers["next-cursor"]})
    assert first.headers["content-type"] == "text/csv; charset=utf-8"
    assert "next-cursor" not in last.headers
    ids = [row["message_id"] for page in (first, last) for row in csv.DictReader(io.StringIO(page.text))]
    assert ids == [r"'=m\n2", r"'=m\n1", r"'=m\n0"]


def test_failed_in_names_the_service_queue_and_time_of_one_delivery_however_many_there_were(api, store):
    for number in range(40):
        own = {"service_name": "new" if number in (20, 39) else "old"}
        ending = "error" if number < 39 else "success"
        handle, time = str(number), 100 * number
        put(store, receive(time, handle, number + 1, **own), outcome(time + 1, handle, ending, **own))

    def found(service, **more):
        return len(ask(api, "messages", failed_in=service, **more)["messages"])

    assert (found("old"), found("new"), found("new", queue="orders"), found("other")) == (1, 1, 1, 0)
    before, after = iso(at(1999)), iso(at(2001))
    assert found("new", from_=before, to=after) == 1
    assert (found("old", from_=before, to=after), found("new", from_=after)) == (0, 0)
