import pytest

from tests.support.otlp import post
from tests.support.server import serving
from tests.support.steps import handle_hash, outcome, receive, send
from tests.support.traces import (
    Tree,
    ask,
    every_page,
    key_values,
    listed,
    log,
    nanos,
    post_logs,
    post_spans,
    span,
    span_id,
    trace_id,
)
from trailbeam_server.store.tokens import create_token
from trailbeam_server.traces import span_set

T = trace_id("t")


def inside(trace, parent):
    return {"trace_id": bytes.fromhex(trace_id(trace)), "parent_span_id": bytes.fromhex(span_id(parent))}


def test_missing_parents_and_cycles_lose_no_span(api):
    post_spans(
        api,
        span("t", "root", 0),
        span("t", "child", 1, parent="root"),
        span("t", "orphan", 2, parent="gone"),
        span("t", "tail", 3, parent="b"),
        span("t", "a", 4, parent="b"),
        span("t", "b", 5, parent="a"),
        span("t", "itself", 6, parent="itself"),
    )
    answer = ask(api, f"traces/{T}")
    assert [(each["name"], each["depth"], each.get("detached")) for each in answer["spans"]] == [
        ("root", 0, None),
        ("child", 1, None),
        ("orphan", 0, "missing_parent"),
        ("a", 0, "cycle"),
        ("b", 1, None),
        ("tail", 2, None),
        ("itself", 0, "cycle"),
    ]
    assert answer["coverage"]["missing_parents"] == 1


def test_only_a_span_through_which_work_enters_stands_in_for_a_missing_root(api):
    post_spans(
        api,
        span("proxied", "GET /", parent="load balancer", kind="server"),
        span("early", "SELECT", parent="GET /", kind="client"),
        span("loop", "a", parent="a", error="x"),
    )
    roots = {
        each["name"]: (each.get("root_span"), each["completeness"]) for each in ask(api, "traces")["traces"]
    }
    assert roots == {"GET /": ("GET /", "complete"), "SELECT": (None, "running"), "a": (None, "running")}
    assert ask(api, "traces/operations")["traces_without_root"] == 2
    assert ask(api, f"traces/{trace_id('loop')}/errors")["groups"][0]["origin"] is True


def test_a_full_trace_still_takes_its_root(api, monkeypatch):
    monkeypatch.setattr(span_set, "MAX_SPANS", 100)
    post_spans(api, *(span("t", f"query {n}", parent="root") for n in range(150)), span("t", "root"))
    answer = ask(api, f"traces/{T}")
    assert (answer["span_count"], answer["root_span"], answer["coverage"]["truncated"]) == (101, "root", True)


def test_errors_are_grouped_and_the_one_that_began_it_comes_first(api):
    told = {"exception.type": "Deadlock", "exception.message": "row 4", "exception.stacktrace": "at db"}
    queries = [span("t", "UPDATE", n, id=f"q{n}", parent="pool", error="failed") for n in (2, 3)]
    for query in queries:
        query.wire["events"] = [
            {"name": "exception", "timeUnixNano": nanos(2), "attributes": key_values(told)}
        ]
    served = {"http.method": "GET", "http.status_code": 500}
    post_spans(api, span("t", "GET", error="", attributes=served), span("t", "pool", parent="GET"), *queries)
    answer = ask(api, f"traces/{T}/errors")
    keys = "span_name", "error_type", "message", "count", "origin"
    assert [[group[key] for key in keys] for group in answer["groups"]] == [
        ["UPDATE", "Deadlock", "row 4", 2, True],
        ["GET", "500", None, 1, False],
    ]
    assert (answer["error_count"], answer["groups"][0]["stacktrace"]) == (3, "at db")


def test_logs_may_come_first_and_count_once_but_equal_lines_are_all_kept(api):
    lines = [
        log("t", "again", 2),
        log("t", "again", 2),
        log("t", {"a": 1}, 1, span="root", severityNumber=17),
    ]
    post_logs(api, *lines, log(None, "outside any trace"))
    post_logs(api, *lines)
    post_spans(api, span("t", "root"))
    found = every_page(api, f"traces/{T}/logs", "logs", limit=1)
    assert [(line["body"], line["severity"], line["span_id"]) for line in found] == [
        ('{"a":1}', "ERROR", span_id("root")),
        ("again", "", None),
        ("again", "", None),
    ]
    assert ask(api, f"traces/{T}/logs", limit=0) == {"total": 3, "logs": [], "next_cursor": None}
    assert ask(api, "health")["ingest"]["ignored"] == 1


def test_logs_of_chosen_spans_come_from_either_end_even_if_a_span_was_moved(api):
    tree = Tree("t")
    inside = {"trailbeam.call.inside": f"{T}-{span_id(tree.name_of(1))}"}
    post_spans(api, tree.call(1, "f"), span("t", "own"), span("other", "moved", attributes=inside))
    writers = [("t", "own"), ("other", "moved"), ("t", tree.name_of(1))] * 3
    post_logs(api, *(log(trace, str(n), n, span=name) for n, (trace, name) in enumerate(writers)))

    def bodies(*names, **more):
        found = every_page(api, f"traces/{T}/logs", "logs", span_id=[*map(span_id, names)], limit=2, **more)
        return "".join(line["body"] for line in found)

    assert (bodies("own"), bodies("moved"), bodies("absent")) == ("036", "147", "")
    assert (bodies("own", "moved", sort="newest"), bodies(sort="newest")) == ("764310", "876543210")
    assert ask(api, f"traces/{T}/logs", span_id=span_id("moved").upper(), limit=0)["total"] == 3
    assert "16 hex digits" in api.get(f"/api/traces/{T}/logs?span_id=42").text


def test_without_the_flag_only_call_trees_are_kept_and_the_list_says_so(store):
    with serving(store) as api:
        post_spans(api, span("t", "GET /"), Tree("t", inside="GET /").call(1, "view"))
        post_logs(api, log("t", "hello"))
        answer = ask(api, "traces")
        assert (answer["keep_traces"], answer["ignored_spans"]) == (False, 2)
        assert [(each["root_span"], each["completeness"]) for each in answer["traces"]] == [
            ("view", "complete")
        ]
        assert ask(api, f"traces/{T}/logs")["total"] == 0


@pytest.mark.sqlite
def test_a_trace_id_is_found_however_it_was_pasted(api):
    post_spans(api, span("t", "root"))
    for typed in (T.upper(), f' "{T}"\n', f"00-{T}-{span_id('x')}-01", f"Root=1-{T[:8]}-{T[8:]};Sampled=1"):
        assert listed(api, trace_id=typed) == listed(api, q=typed) == [T]
    assert ask(api, f"traces/%20{T.upper()}%0A")["trace_id"] == T
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    post_spans(api, span("named", f"GET /orders/{uuid}"))
    assert listed(api, q=uuid) == [trace_id("named")]
    assert api.get("/api/traces/nope").status_code == 404


def test_a_message_leads_to_its_traces_and_they_lead_back(api):
    killed = Tree("killed")
    post_spans(
        api,
        span("t", "POST /orders"),
        killed.open(
            1, "invocation", kind="invocation", handles={"m-1": handle_hash("b"), "m-2": handle_hash("z")}
        ),
        killed.open(2, "handling", kind="handling", handles={"m-1": handle_hash("b")}),
    )
    post(
        api.url,
        [
            send(0, **inside("t", "POST /orders")),
            receive(1, "a", 1, **inside("never exported", "poll")),
            outcome(2, "a", "error"),
            receive(40, "b", 2),
        ],
    )
    timeline = ask(api, "messages/m-1")
    assert [event["span"].get("trace_stored") for event in timeline["events"] if "span" in event] == [
        True,
        *[None] * 3,
    ]
    trees = [delivery["call_trees"] for delivery in timeline["delivery_details"]]
    assert trees == [[], [{"trace_id": killed.id, "path": killed.path(2)}]]

    [sent] = ask(api, f"traces/{T}")["messages"]
    assert (sent["message_id"], sent["queue"], sent["stored"]) == ("m-1", "orders", True)
    assert [(each["kind"], each["parent_span_id"]) for each in sent["spans"]] == [
        ("send", span_id("POST /orders"))
    ]
    handled = ask(api, f"traces/{killed.id}")["messages"]
    assert [(each["message_id"], each["stored"], len(each["step_paths"])) for each in handled] == [
        ("m-1", True, 2),
        ("m-2", False, 1),
    ]


def test_nothing_about_traces_crosses_teams(store):
    def bearer(role, *teams):
        return {"Authorization": f"Bearer {create_token(store, role, teams)}"}

    senders = {team: bearer("ingest", team) for team in ("red", "blue")}
    red, both = bearer("read", "red"), bearer("read", "red", "blue")
    sends = {"messaging.system": "kafka", "messaging.destination.name": "jobs"}
    with serving(store, keep_traces=True) as api:
        for team, headers in senders.items():
            roots = [Tree(name, service=team).call(1, "f", tags={"k": "v"}) for name in ("t", f"{team}'s")]
            post_spans(
                api,
                *roots,
                span("t", "send", 1, parent="x", kind="producer", attributes=sends),
                headers=headers,
            )
            post_logs(api, log("t", team), headers=headers)
        api.headers.update(red)
        for ending in ("", "/steps", "/values?path=x", "/related", "/errors", "/logs"):
            theirs, nobodys = (
                api.get(f"/api/traces/{trace_id(name)}{ending}") for name in ("blue's", "nobody's")
            )
            assert (theirs.status_code, nobodys.status_code) == (404, 404)
            assert theirs.text.replace(trace_id("blue's"), trace_id("nobody's")) == nobodys.text
        endpoints = "traces", "traces?tag_value=v", "traces/facets", "traces/operations", "insights/queues"
        for endpoint in (
            *endpoints,
            "service-map",
            "functions/examples?name=f",
            f"traces/{T}/related",
            f"traces/{T}/logs",
        ):
            text = api.get(f"/api/{endpoint}").text
            assert ('"red"' in text, "blue" in text) == (True, False), endpoint

        api.headers.update(both)
        assert api.get(f"/api/traces/{T}").status_code == 400
        assert ask(api, f"traces/{T}", team="blue")["service"] == "blue"
        assert len(listed(api, limit=1)) == 4
        assert [(row["team"], row["count"]) for row in ask(api, "insights/queues")["rows"]] == [
            ("blue", 1),
            ("red", 1),
        ]
        assert [queue["id"] for queue in ask(api, "service-map")["queues"]] == [
            "blue/queue:kafka:jobs",
            "red/queue:kafka:jobs",
        ]
