"""Answers that would be too large come in parts, and say so. Lower limits keep these tests quick."""

import json
import threading

import pytest

from tests.support.otlp import spans_in
from tests.support.server import serving
from tests.support.steps import change_visibility, handle_hash, lambda_receive, outcome, receive, send
from tests.support.stores import put
from tests.support.traces import Tree, ask, every_page, log, post_logs, post_spans, span, trace_id
from trailbeam_server.api import messages, reads
from trailbeam_server.api.endpoint import Caller, Endpoint
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.api.parameters import Parameters
from trailbeam_server.api.service import Service
from trailbeam_server.api.traces import detail
from trailbeam_server.cli import main
from trailbeam_server.cli.client import Client
from trailbeam_server.cli.mcp.tools import Tools
from trailbeam_server.store import UnavailableError
from trailbeam_server.timeline.ordering import order
from trailbeam_server.timeline.response import paging
from trailbeam_server.timeline.response.summary import Summary
from trailbeam_server.traces import span_set
from trailbeam_server.traces import steps as calls

PATH = "/api/messages/m-1"
PAGED = {
    "events",
    "groups",
    "folds",
    "delivery_details",
    "order",
    "notices",
    "omitted_events",
    "next_from_event",
}


@pytest.fixture
def api(store):
    with serving(store, keep_traces=True) as client:
        yield client


@pytest.fixture
def poison(store):
    """Stores a message with 100 failed deliveries, of which the 50th has 30 concurrent steps."""
    steps = [send(0), *(change_visibility(500.2, "h50", 30, 500.3) for _ in range(30))]
    for n in range(1, 101):
        steps += [receive(10 * n, f"h{n}", n), outcome(10 * n + 1, f"h{n}", "error")]
    put(store, *steps)
    return steps


def lower_the_timeline_limits(monkeypatch):
    monkeypatch.setattr(paging, "MAX_WHOLE_SIZE", 500)
    monkeypatch.setattr(paging, "MAX_PAGE_SIZE", 200)
    monkeypatch.setattr(order, "MAX_KEPT_INTERVALS", 10)


def run(api, capsys, *words):
    try:
        main([*words, "--endpoint", api.url])
    except SystemExit as exit_:
        if exit_.code:
            raise
    return capsys.readouterr().out


def number(event_id):
    return int(event_id[1:])


@pytest.mark.sqlite
def test_long_timeline_gives_its_ends_and_evidence_and_the_same_conclusions(api, poison, monkeypatch):
    whole = api.get(PATH).json()
    assert (whole["omitted_events"], whole["next_from_event"]) == ([], None)
    lower_the_timeline_limits(monkeypatch)
    short = api.get(PATH).json()

    assert {key: short[key] for key in short.keys() - PAGED} == {
        key: whole[key] for key in whole.keys() - PAGED
    }
    assert short["order"]["edges_by_source"] == whole["order"]["edges_by_source"]
    assert short["notices"][-1]["code"] == "events_omitted"
    given = [event["id"] for event in short["events"]]
    assert len(given) < 100
    assert short["events"] == [event for event in whole["events"] if event["id"] in given]
    assert {id_ for finding in short["findings"] for id_ in finding["events"]} <= set(given)
    left_out = [
        n for run in short["omitted_events"] for n in range(number(run["from"]), number(run["to"]) + 1)
    ]
    assert sorted([*map(number, given), *left_out]) == [number(event["id"]) for event in whole["events"]]
    for fold in short["folds"]:
        assert not any(number(fold["from"]) <= n <= number(fold["to"]) for n in left_out)
    beyond = api.get(PATH, params={"from_event": 9999}).json()
    assert (beyond["events"], beyond["next_from_event"]) == ([], None)


@pytest.mark.sqlite
def test_terminal_and_mcp_reach_every_event_of_a_long_timeline(api, poison, monkeypatch, capsys):
    whole = api.get(PATH).json()
    lower_the_timeline_limits(monkeypatch)
    joined = json.loads(run(api, capsys, "show", "m-1", "--all", "--json"))
    assert joined | {"folds": []} == whole | {"folds": []}

    [omitted, *_] = api.get(PATH).json()["omitted_events"]
    shown = " ".join(run(api, capsys, "show", "m-1").split())
    assert f" {number(omitted['from'])} to {number(omitted['to'])} folded: {omitted['contents'][0]}" in shown
    assert "events are given here" in shown

    with Client(api.url, None, None) as client:
        tools = Tools(client, None)
        first = tools.execute("timeline", {"id": "m-1"}, "", 0, {})["result"]
        assert (first["next_from_event"], first["notices"][-1]["code"]) == (1, "events_omitted")
        page = tools.execute("timeline", {"id": "m-1", "from_event": 150}, "/events", 0, {})
        assert page["result"][0]["id"] == "e150"


@pytest.mark.sqlite
def test_ordering_stops_when_its_client_hangs_up(store, poison, monkeypatch):
    caller, walked, walk = Caller(Service(store), ("default",)), [], order._walk

    def walk_until_the_hang_up(*arguments):
        for step in walk(*arguments):
            walked.append(step)
            if len(walked) == 10:
                caller.control.cancel()
            yield step

    monkeypatch.setattr(order, "_walk", walk_until_the_hang_up)
    with pytest.raises(UnavailableError, match="cancelled"):
        messages.timeline(caller, messages.OneMessage(id="m-1"))
    assert len(walked) == 10


def test_compressed_bit_sets_give_the_same_order(monkeypatch):
    steps = []
    for n in range(20):
        steps += [lambda_receive(n, str(n), n + 1), outcome(n + 0.5, str(n), "error", via_lambda=True)]

    def proven():
        found = order.order_of(steps)
        pairs = [(a, b) for a in range(40) for b in range(40) if found.proven_before(a, b)]
        return pairs, any(isinstance(bits, bytes) for _, bits in found.earlier)

    plain, _ = proven()
    monkeypatch.setattr(order, "MAX_PLAIN_BITS", 0)
    assert proven() == (plain, True)


def test_message_too_long_to_order_is_summarised_and_can_be_exported(api, poison, monkeypatch, capsys):
    whole = api.get(PATH).json()
    monkeypatch.setattr(messages, "MAX_READ_STEPS", 200)
    monkeypatch.setattr(messages, "MAX_EXPORTED_STEPS_OF_ONE", 200)
    monkeypatch.setattr(messages, "MAX_EXPORTED_STEPS", 100)
    short = api.get(PATH).json()
    assert {key: short[key] for key in Summary.__struct_fields__} == {
        key: whole[key] for key in Summary.__struct_fields__
    }
    assert short["answer"].startswith("Delivered 100 times on orders; most recently its handler")
    assert [each["code"] for each in short["findings"]] == [each["code"] for each in whole["findings"]]
    assert short["notices"][0]["code"] == "latest_steps_only"
    assert short["notices"][1:] == whole["notices"]
    assert [each["number"] for each in short["delivery_details"]] == list(range(96, 101))
    # The send, 5 receives, their outcomes, and the 4 expiries between them.
    told = [[(event["type"], event["display"]) for event in each["events"]] for each in (short, whole)]
    assert told[0] == told[1][:1] + told[1][-14:]
    assert "Its 231 spans are too many to order" in " ".join(run(api, capsys, "show", "m-1").split())
    assert "with offset" in api.get("/api/export", params={"message_id": "m-1"}).json()["error"]
    exported = spans_in(json.loads(run(api, capsys, "export", "m-1")))
    assert sorted(each["spanId"] for each in exported) == sorted(step.span_id.hex() for step in poison)


@pytest.mark.sqlite
def test_message_too_long_to_order_says_nothing_that_its_other_steps_refute(api, store, poison, monkeypatch):
    put(store, receive(2000, "dead", 101, queue="orders-dlq"))
    put(store, *(change_visibility(n, "unmatched", 30, message_id="m-2") for n in range(70)))
    monkeypatch.setattr(messages, "MAX_READ_STEPS", 64)
    advice = {each["code"]: each["next_step"] for each in api.get(PATH).json()["findings"]}
    assert advice["dead_lettered"] == "Fix the cause that its other findings name."
    assert len(api.get("/api/messages/m-2").json()["events"]) == 10


@pytest.mark.sqlite
def test_large_trace_and_its_logs_come_in_parts(api, monkeypatch):
    post_spans(api, *(span("t", f"s{n}", n, attributes={"text": "x" * 500}) for n in range(9)))
    post_logs(api, *(log("t", "x" * 500, n) for n in range(9)))
    path = f"/api/traces/{trace_id('t')}"
    whole, logs = api.get(path).json(), api.get(f"{path}/logs").json()
    for name in ("MAX_SPANS_BYTES", "MAX_LOGS_BYTES", "_BYTES_PER_ENCODING"):
        monkeypatch.setattr(detail, name, 1200)

    first = api.get(path).json()
    assert len(first["spans"]) == first["next_offset"] == 2
    with Client(api.url, None, None) as client:
        assert client.trace(trace_id("t")) == whole
        assert len(client.get(f"{path}/logs")["logs"]) == 3
        assert client.listing(f"{path}/logs", "logs", {}, None, 100)["logs"] == logs["logs"]


@pytest.mark.sqlite
def test_step_with_very_many_attempts_lists_its_first_and_latest(api, monkeypatch, capsys):
    tree = Tree("t")
    tries = [tree.call(2, "poll", n, attempt=n, error="Busy" if n < 4 else None) for n in range(1, 10)]
    post_spans(api, tree.call(1, "main"), *tries, tree.call(3, "finish"))
    monkeypatch.setattr(calls, "MAX_ATTEMPTS", 4)
    monkeypatch.setattr(calls, "MAX_ATTEMPTS_IN_EXAMPLE", 2)

    def attempts(step):
        return [each["attempt"] for each in step["attempts"]], step.get("attempts_omitted", 0)

    assert len(ask(api, f"traces/{tree.id}/steps")["steps"]) == 2
    steps = every_page(api, f"traces/{tree.id}/steps", "steps")
    assert list(map(attempts, steps)) == [([1], 0), ([1, 7, 8, 9], 5), ([1], 0)]
    [example] = ask(api, "functions/examples", name="poll", status="error")["examples"]
    assert (example["attempt"], attempts(example["step"])) == (3, ([1, 3, 9], 6))
    shown = " ".join(run(api, capsys, "traces", "get", tree.id).split())
    assert "(attempt 4 of 9)" in shown
    assert "values of 5 earlier attempts are left out" in shown


@pytest.mark.sqlite
def test_message_ids_and_final_spans_count_towards_a_traces_size(api, monkeypatch):
    monkeypatch.setattr(span_set, "MAX_BYTES", 5000)
    batches, reports = Tree("batches"), Tree("reports")
    handles = {f"m-{n}": handle_hash(str(n)) for n in range(30)}
    post_spans(api, *(batches.call(n, "handle", handles=handles) for n in (1, 2)))
    post_spans(api, *(reports.open(n, "work") for n in (1, 2)))
    post_spans(api, *(reports.call(n, "work", attributes={"text": "x" * 3000}) for n in (1, 2)))
    traces = [ask(api, f"traces/{tree.id}") for tree in (batches, reports)]
    assert [each["coverage"]["truncated"] for each in traces] == [True, True]
    assert [sum("in_flight" not in span for span in each["spans"]) for each in traces] == [1, 1]


@pytest.mark.sqlite
def test_page_of_a_list_ends_early_when_its_messages_have_many_consumers(api, store, monkeypatch):
    monkeypatch.setattr("trailbeam_server.store.queries.lists.MAX_LISTED_ITEMS", 5)
    put(
        store, *(receive(n, str(n), 1 + n // 5, message_id=f"m-{n % 5}", client_id=str(n)) for n in range(15))
    )
    assert len(api.get("/api/messages").json()["messages"]) == 2
    with Client(api.url, None, None) as client:
        assert len(client.messages("/api/messages", {}, None)["messages"]) == 5


@pytest.mark.sqlite
def test_only_a_large_read_runs_in_the_thread_for_large_reads(store, poison, monkeypatch):
    def thread(caller, params: Parameters) -> str:
        with caller.read() as reader:
            reader.steps("default", "m-1")
        return threading.current_thread().name

    monkeypatch.setattr("trailbeam_server.api.app.ENDPOINTS", [*ENDPOINTS, Endpoint("/thread", thread)])
    with serving(store) as api:
        assert "search" in api.get("/thread").text
        monkeypatch.setattr(reads, "MAX_SMALL_READ_BYTES", 100_000)
        assert "large" in api.get("/thread").text
