import csv
import io
import re
import uuid

import msgspec
import pytest

from tests.support.server import serving
from tests.support.steps import handle_hash, outcome, receive, send
from tests.support.traces import Tree, log, post_logs, post_spans, request_of, span, trace_id
from trailbeam_server.cli.render.traces.detail import describe_recording
from trailbeam_server.traces.display import Root, describe_gaps, trace_display

HOSTILE = "=cmd()\x1b[2J\u202e"


@pytest.fixture
def service():
    """The server is shared, so each test has a service of its own, and names its traces after it."""
    return f"shop-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def requests(api, service):
    """Three requests: quick, slow with a query, and failed. Gives their names by trace ID."""

    def request(name, start, took, code, **more):
        attributes = {"http.request.method": "GET", "http.response.status_code": code}
        root = {"kind": "server", "service": service, "attributes": attributes, "id": "root"}
        return span(service + name, f"GET /orders/{start}", start, start + took, **root, **more)

    query = {"parent": "root", "kind": "client", "service": service, "attributes": {"db.system": "sqlite"}}
    post_spans(
        api,
        request("quick", 1, 0.02, 200),
        request("slow", 2, 1.5, 200),
        span(service + "slow", "SELECT", 2, 3, **query),
        request("failed", 3, 0.3, 503, error="no bank"),
    )
    return {trace_id(service + name): name for name in ("quick", "slow", "failed")}


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["failed", "slow", "quick"]),
        (["--errors"], ["failed"]),
        (["--min-duration", "250 ms"], ["failed", "slow"]),
        (["--min-duration", "20000µs", "--max-duration", "1S"], ["failed", "quick"]),
        (["--http-status", "5XX"], ["failed"]),
        (["--search", "orders/2"], ["slow"]),
        (["--operation", "GET /orders/{n}", "--filter", "DB-system=sqlite"], ["slow"]),
        (["--since", "5m"], []),
        (["--until", "5m", "--limit", "2"], ["failed", "slow"]),
        (["--environment", "staging"], []),
    ],
)
def test_flags_choose_traces(trailbeam, service, requests, flags, names):
    traces = trailbeam("traces", "list", "--service", service, "--json", *flags).json["traces"]
    assert [requests[trace["trace_id"]] for trace in traces] == names


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["list", "--min-duration", "5"], "give a number and its unit"),
        (["list", "--max-duration", "5kg"], "--max-duration must be"),
        (["list", "--http-status", "bad"], "--http-status must be"),
        (["list", "--filter", "db_sytem=sqlite"], "did you mean db_system?"),
        (["list", "--filter", "db_system"], "db_system=VALUE"),
        (["list", "--service", "a", "--filter", "service_name=b"], "given twice"),
        (["operations", "--sort", "speed"], "--sort must be one of"),
        (["get", "facets"], "no spans for trace ID 'facets'"),
        (["get", "0" * 31 + "1"], "`trailbeam show` takes a message ID"),
    ],
)
def test_a_mistake_gets_one_line(trailbeam, arguments, cause):
    assert cause in trailbeam("traces", *arguments).failure


def test_lists_fit_80_columns_and_say_when_there_is_more(trailbeam, service, requests):
    run = trailbeam("traces", "list", "--service", service, "--limit", "2")
    assert f"{trace_id(service + 'failed')} Failed 300 ms" in run.prose
    assert f"GET /orders/3 in {service}; HTTP 503; 1 span, 1 failed" in run.prose
    assert "--all" in run.err
    operations = trailbeam("traces", "operations", "--service", service)
    assert re.search(rf"3 1 \(33%\) 300 ms 1.5 s \S+ min GET /orders/{{n}} \({service}\)", operations.prose)
    assert max(map(len, (run.out + operations.out).splitlines())) <= 80


def test_a_whole_value_wins_over_key_and_value_and_a_looser_match_says_so(trailbeam, api, service):
    tags = {"a": {"order": service}, "b": {"note": f"order={service}"}}
    tags["c"] = tags["a"] | tags["b"]
    trees = {name: Tree(service + name, start) for start, name in enumerate(tags)}
    post_spans(api, *(tree.call(1, "job", tags=tags[name]) for name, tree in trees.items()))
    answer = trailbeam("traces", "list", f"order={service}", "--json").json
    assert [trace["trace_id"] for trace in answer["traces"]] == [trees[name].id for name in "cb"]
    assert (answer["total"], answer["more"]) == (2, False)
    looser = trailbeam("traces", "list", f"ORDER: {service}").prose
    assert (f"looser match: order={service}." in looser, trees["a"].id in looser) == (True, True)


def test_recorded_text_stays_text(trailbeam, api, service):
    tree = Tree(service, service=service)
    slots = {"input": f"{HOSTILE}\n{HOSTILE}", "input.encoding": "text"}
    post_spans(api, tree.call(1, HOSTILE, error=HOSTILE, tags={"note": HOSTILE}, slots=slots))
    post_logs(api, log(service, HOSTILE))
    lists = [[command, "--service", service] for command in ("list", "operations")]
    for arguments in [*lists, ["get", tree.id], ["get", tree.id, "--full"]]:
        out = trailbeam("traces", *arguments).out
        assert r"\x1b[2J\u202e" in out
        assert out.replace("\n", "").isprintable()
    for arguments in lists:
        [row] = csv.DictReader(io.StringIO(trailbeam("traces", *arguments, "--csv").out))
        assert row["operation"].startswith("'=cmd()")
        assert row["error_count"] == "1"


@pytest.mark.sqlite
def test_an_empty_list_names_the_flag_that_keeps_traces(trailbeam, store):
    with serving(store) as api:
        api.post("/v1/traces", json=request_of([span("ignored", "GET /")]))
        said = trailbeam("traces", "list", "--endpoint", api.url).prose
    assert "has ignored 1 other span. `trailbeam serve --keep-traces`" in said


def test_a_tree_shows_attempts_errors_and_values(trailbeam, api, service):
    tree, long = Tree(service), '"' + "x" * 500 + 'end"'
    first = {"input": long, "error": "Timeout: no bank\n  in charge", "error.encoding": "text"}
    post_spans(
        api,
        tree.call(1, "shop.pay", 0, 3, slots={"input.state": "redacted", "output": ""}),
        tree.call(2, "shop.charge", 0, 1, error="Timeout", slots=first),
        tree.call(2, "shop.charge", 1, 3, attempt=2, slots={"output": "[1, 2", "output.truncated": True}),
    )
    post_logs(api, log(service, "charged", 2, severityText="INFO"))
    run = trailbeam("traces", "get", f" 00-{tree.id.upper()}-{'1' * 16}-01\n")
    for said in (
        "shop.pay in worker succeeded in 3 s, though 1 span in the trace failed.",
        "Recording Complete. Everything recorded has ended, and no loss is known.",
        "FAILED shop.charge in worker: Timeout",
        "0 s 3 s shop.pay input: (redacted) output: (empty)",
        "0 s 1 s shop.charge (attempt 1 of 2) FAILED",
        "error: Timeout: no bank...",
        "1 s 2 s shop.charge (attempt 2 of 2) output: [1, 2 (cut when captured)",
        "2 s INFO shop: charged",
    ):
        assert said in run.prose
    assert long not in run.out
    whole = trailbeam("traces", "get", tree.id, "--full")
    assert long in whole.out
    assert "|   in charge" in whole.out
    assert long in [
        each.get("value") for each in trailbeam("traces", "get", tree.id, "--full", "--json").json["values"]
    ]


def test_a_failed_span_keeps_its_logs_however_many_came_before(trailbeam, api, service):
    post_spans(api, span(service, "job", 0, 40), span(service, "save", 35, parent="job", error="full"))
    post_logs(api, *(log(service, f"line-{n}", n, span="save" if n in (3, 35) else "job") for n in range(40)))
    said = trailbeam("traces", "get", trace_id(service)).prose
    assert re.findall(r"line-(\d+)", said) == [*map(str, range(20)), "35"]
    assert "and 19 more" in said


def test_full_gives_the_values_of_early_attempts_too(trailbeam, api, service):
    tree = Tree(service)
    values = {n: f'"{"x" * 200} try {n}"' for n in range(1, 111)}
    post_spans(
        api, *(tree.call(1, "poll", n, attempt=n, slots={"input": text}) for n, text in values.items())
    )
    out = trailbeam("traces", "get", tree.id, "--full", "--all").out
    assert [n for n, text in values.items() if text not in out] == []


def test_a_handler_that_hangs_shows_the_call_that_is_open_and_what_was_lost(trailbeam, api, service):
    tree = Tree(service)
    root = tree.open(1, "shop.handle", 0, 5, totals={"shed": 3, "lost": 1, "truncated": True})
    post_spans(api, root, tree.call(2, "shop.load", 0, 1), tree.open(3, "shop.resize", 1, 5))
    said = trailbeam("traces", "get", tree.id).prose
    assert "Still recording. More may arrive." in said
    assert "1 record was lost on the way. The SDK dropped 3 records to make room" in said
    assert "The trace was cut at its size limit" in said
    assert re.findall(r"OPEN (\S+) in worker had run for (.+?) when", said) == [("shop.resize", "4 s")]
    assert "1 s >4 s shop.resize OPEN" in said


@pytest.mark.parametrize(
    ("completeness", "lost", "lost_by_service", "said"),
    [
        ("abandoned", 0, 0, "Abandoned. Its records stopped before it ended"),
        ("complete", 2, 0, "Ended, with gaps. Some of its records are missing. 2 records were lost"),
        ("complete", 0, 9, "In the last day shop reported 9 lost records."),
    ],
)
def test_the_state_of_the_recording_is_put_in_words(completeness, lost, lost_by_service, said):
    display = trace_display(
        Root(True, "ok", 1, None), 0, completeness, tuple(describe_gaps(lost, 0, False, 0))
    )
    trace = {"service": "shop", "coverage": {"service_loss_24h": lost_by_service}}
    assert said in describe_recording(trace | {"display": msgspec.to_builtins(display)})


def test_missing_parents_cycles_and_great_depth_are_shown(trailbeam, api, service):
    chain = [
        span(service, f"level {n}", parent=f"level {n - 1}", error="" if n == 2000 else None)
        for n in range(1, 2001)
    ]
    post_spans(api, *chain, span(service, "hen", 2, parent="egg"), span(service, "egg", 3, parent="hen"))
    run = trailbeam("traces", "get", trace_id(service))
    for said in ("is not stored", "its parents form a cycle", "[depth 1,999] level 2000 FAILED"):
        assert said in run.prose
    assert max(map(len, run.out.splitlines())) <= 80
    assert len(run.out.splitlines()) < 100


def test_a_large_trace_is_folded_around_what_matters_and_accounts_for_every_span(trailbeam, large_trace):
    run = trailbeam("traces", "get", large_trace)
    assert len(run.out.splitlines()) < 100
    assert re.search(
        r'load.row_5000 input: 5000 .{0,20} load.parse FAILED error: ValueError input: "NaN"', run.prose
    )
    assert "900 ms load.row_7000" in run.prose
    folded = [int(number.replace(",", "")) for number in re.findall(r"\.\.\. (\S+) spans? folded", run.out)]
    assert sum(folded) + len(re.findall(r"s    *load\.|s  load\.", run.out)) == 10_000


def test_match_reaches_a_folded_span_and_full_refuses_too_many(trailbeam, large_trace):
    assert (
        "load.row_8123 input: 8123 span:"
        in trailbeam("traces", "get", large_trace, "--match", "ROW_8123", "--full").prose
    )
    assert "at most 200 attempts" in trailbeam("traces", "get", large_trace, "--all", "--full").failure


def test_show_points_from_each_delivery_to_its_call_tree_and_back(trailbeam, api, record, service):
    message = str(uuid.uuid4())
    deliveries = range(1, 13)
    steps = [
        step for n in deliveries for step in (receive(n, f"h{n}", n), outcome(n + 0.5, f"h{n}", "error"))
    ]
    record(send(0), *steps, message_id=message)
    trees = {n: Tree(f"{service} {n}", n) for n in deliveries}
    for n, tree in trees.items():
        handle = uuid.uuid5(uuid.UUID(bytes=handle_hash(f"h{n}")), message).bytes
        post_spans(api, tree.call(1, "handling", kind="handling", handles={message: handle}))
    said = trailbeam("show", message).prose
    assert f"delivery 2 {trees[2].id} call tree" in said
    assert f"4 more (--all lists them) delivery 9 {trees[9].id}" in said
    assert f"delivery 6 {trees[6].id}" in trailbeam("show", message, "--all").prose
    assert message in trailbeam("traces", "get", trees[2].id).out
