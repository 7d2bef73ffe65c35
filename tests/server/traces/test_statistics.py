"""Checks every statistic against a direct count over seeded traffic."""

import math
import random
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from tests.support.traces import ask, listed, moment, post_spans, span, trace_id
from trailbeam_server.api.traces import search
from trailbeam_server.store.traces import scan

SERVICES = "web", "cart", "billing"
RANGE = {"from": moment(10), "to": moment(290)}
INSIGHTS = {
    "databases": ("db", ("db_system", "db_operation")),
    "http": ("served", ("http_route", "http_method")),
    "queues": ("messaging", ("messaging_system", "messaging_destination", "messaging_operation")),
}


def made_span(chance, trace, number, start):
    """A span's expected facts, together with its record under current or old attribute names."""
    pick = chance.choice
    made = SimpleNamespace(trace=trace_id(trace), service=pick(SERVICES), start=start, db=None, served=None)
    made.messaging = made.code = made.operation = None
    made.ms, made.failed = chance.randrange(1, 900), chance.random() < 0.15
    sort = (
        pick(["served", "db", "db", "messaging", "plain"]) if number else pick(["served", "served", "plain"])
    )
    name, kind, attributes = "work", "internal", {}
    if sort == "served":
        method, thing, made.code = (
            pick(["GET", "POST"]),
            pick(["carts", "orders"]),
            pick([200, 404, 500, 503]),
        )
        made.served, kind = (f"/{thing}/{{n}}", method), "server"
        name, made.operation = f"{method} /{thing}/{chance.randrange(99)}", f"{method} /{thing}/{{n}}"
        attributes = pick(
            [
                {
                    "http.request.method": method,
                    "http.route": made.served[0],
                    "http.response.status_code": made.code,
                },
                {"http.method": method, "http.target": f"/{thing}/7?a=1", "http.status_code": str(made.code)},
            ]
        )
    elif sort == "db":
        made.db, kind = (pick(["mysql", "redis"]), pick(["SELECT", "SET"])), "client"
        key = pick(["db.operation.name", "db.operation", "db.query.summary", None])
        name = name if key else made.db[1]
        attributes = {pick(["db.system.name", "db.system"]): made.db[0], key or "other": made.db[1]}
    elif sort == "messaging":
        kind, key = pick(["producer", "consumer"]), pick([".type", ".name", "", None])
        made.messaging = "kafka", pick(["jobs", "mail"]), kind if key is None else pick(["create", "settle"])
        place = pick(["messaging.destination.name", "messaging.destination", "messaging.kafka.topic"])
        attributes = {"messaging.system": "kafka", place: made.messaging[1]}
        attributes |= {} if key is None else {f"messaging.operation{key}": made.messaging[2]}
    made.operation, made.entry = made.operation or name, kind in ("server", "consumer")
    made.record = span(
        *(trace, name, start, start + made.ms / 1000),
        id=str(number),
        parent=str(chance.randrange(number)) if number else None,
        kind=kind,
        error="no" if made.failed else None,
        attributes=attributes,
        service=made.service,
        resource={
            "deployment.environment": "prod" if trace % 3 else "test",
            "k8s.namespace.name": made.service,
        },
    )
    return made


def traffic(api, seed=1):
    """Posts 150 traces in shuffled pieces, some minutes long, and returns those that begin in RANGE."""
    chance, traces = random.Random(seed), []
    for trace in range(150):
        start, gap = trace * 2, chance.choice([0.01, 0.01, 40])
        spans = [
            made_span(chance, trace, number, start + gap * number) for number in range(chance.randint(1, 7))
        ]
        traces.append(SimpleNamespace(id=trace_id(trace), root=spans[0], spans=spans, prod=trace % 3 > 0))
    records = [each.record for trace in traces for each in trace.spans]
    chance.shuffle(records)
    for piece in range(3):
        post_spans(api, *records[piece::3])
    return traces


def within(traces, since=10):
    return [trace for trace in reversed(traces) if since <= trace.root.start < 290]


def rank(durations, percent):
    return sorted(durations)[math.ceil(len(durations) * percent / 100) - 1]


def failed(trace):
    return any(each.failed for each in trace.spans)


def has(trace, test):
    return any(test(each) for each in trace.spans)


FILTERS = [
    ({}, lambda trace: True),
    ({"environment": "prod", "has_error": "true"}, lambda trace: trace.prod and failed(trace)),
    (
        {"namespace": "cart", "status": "ok"},
        lambda t: has(t, lambda s: s.service == "cart") and not failed(t),
    ),
    ({"operation": "GET /carts/5"}, lambda trace: trace.root.operation == "GET /carts/{n}"),
    ({"min_duration": "200", "max_duration": "0.6s"}, lambda trace: 200 <= trace.root.ms <= 600),
    (
        {"q": "BILL", "root_status": "error"},
        lambda t: has(t, lambda s: s.service == "billing") and t.root.failed,
    ),
    (
        {"http_method": "post", "http_status_code": "5XX"},
        lambda t: has(t, lambda s: s.served and s.served[1] == "POST" and s.code >= 500),
    ),
    (
        {"service_name": "web", "db_system": "redis"},
        lambda t: has(t, lambda s: s.service == "web" and s.db and s.db[0] == "redis"),
    ),
]


def test_the_list_and_its_total_match_a_count_under_every_filter(api):
    traces = within(traffic(api))
    for filters, fits in FILTERS:
        expected = [trace.id for trace in traces if fits(trace)]
        assert expected
        assert listed(api, limit=40, **filters | RANGE) == expected, filters
        answer = ask(api, "traces", limit=3, **filters | RANGE)
        assert (answer["total"], answer["total_exact"]) == (len(expected), True)
    some = [trace.id for trace in traces[:99]]
    assert [
        each["trace_id"] for each in ask(api, "traces", trace_id=[*some, "f" * 32], limit=1)["traces"]
    ] == some


@pytest.mark.parametrize("insight", INSIGHTS)
def test_insight_rows_match_a_count_and_open_exactly_their_traces(api, insight):
    (sort, keys), traces = INSIGHTS[insight], within(traffic(api))
    for filters, fits in (FILTERS[0], FILTERS[3], FILTERS[6], FILTERS[7]):
        expected = defaultdict(list)
        for each in (each for trace in traces if fits(trace) for each in trace.spans):
            unasked = (
                filters.get("service_name", each.service) != each.service
                or (sort == "db" and each.db and "db_system" in filters and each.db[0] != "redis")
                or (
                    sort == "served"
                    and each.code
                    and "http_method" in filters
                    and (each.served[1] != "POST" or each.code < 500)
                )
            )
            if getattr(each, sort) and not unasked:
                expected[each.service, *getattr(each, sort)].append(each)
        rows = ask(api, f"insights/{insight}", **filters | RANGE)["rows"]
        assert [row["count"] for row in rows] == sorted(map(len, expected.values()), reverse=True)
        for row in rows:
            spans = expected[row["service_name"], *(row[key] for key in keys)]
            durations, behind = [each.ms for each in spans], list(dict.fromkeys(each.trace for each in spans))
            assert (row["count"], row["error_count"]) == (len(spans), sum(each.failed for each in spans))
            assert [row[f"p{n}_ms"] for n in (50, 95, 99)] == [rank(durations, n) for n in (50, 95, 99)]
            assert (row["last_seen"], row["trace_count"]) == (
                moment(max(s.start for s in spans)),
                len(behind),
            )
            assert listed(api, **filters | row["filters"]) == behind
            only_failed = {f"{keys[0].partition('_')[0]}_failed": "true"}
            failing = list(dict.fromkeys(each.trace for each in spans if each.failed))
            assert listed(api, **filters | row["filters"] | only_failed) == failing


def test_operations_match_a_count_and_open_exactly_their_traces(api):
    traces = within(traffic(api, seed=2))
    for filters, fits in (FILTERS[0], FILTERS[1], FILTERS[7]):
        expected = defaultdict(list)
        for trace in traces:
            if fits(trace) and filters.get("service_name", trace.root.service) == trace.root.service:
                expected[trace.root.service, trace.root.operation].append(trace)
        rows = ask(api, "traces/operations", sort="p95", **filters | RANGE)["operations"]
        p95s = [rank([trace.root.ms for trace in own], 95) for own in expected.values()]
        assert [row["p95_ms"] for row in rows] == sorted(p95s, reverse=True)
        for row in rows:
            own = expected[row["service_name"], row["operation"]]
            assert (row["trace_count"], row["error_count"]) == (len(own), sum(map(failed, own)))
            assert row["p50_ms"] == rank([trace.root.ms for trace in own], 50)
            buckets = Counter((trace.root.start - 10) * 60 // 280 for trace in own)
            assert row["sparkline"] == [buckets[n] for n in range(60)]
            assert listed(api, **filters | row["filters"]) == [trace.id for trace in own]
    assert ask(api, "traces/operations", limit=2)["high_cardinality_truncated"] is True


def test_every_facet_value_lists_as_many_traces_as_it_says(api):
    traffic(api)
    for filters in (RANGE, RANGE | {"service_name": "web", "http_method": "GET", "min_duration": "300"}):
        answer = ask(api, "traces/facets", limit=3, **filters)
        assert answer["trace_count"] == ask(api, "traces", **filters)["total"]
        assert [name for name, facet in answer["facets"].items() if not facet["values"]] == [
            "tag_key",
            "tag_value",
        ]
        for name, facet in answer["facets"].items():
            for each in facet["values"]:
                assert (
                    ask(api, "traces", limit=1, **filters | {name: each["value"]})["total"] == each["count"]
                ), name
    found = ask(api, "traces/facets", facet="service_name", facet_search="AR")["facets"]
    assert [each["value"] for each in found["service_name"]["values"]] == ["cart"]


def test_a_facet_offers_what_fits_the_other_filters_on_the_same_span(api):
    queries = [("pg", "SELECT", "shop"), ("pg", "UPDATE", "cart"), ("redis", "GET", "shop")]
    post_spans(
        api, *(span("t", name, service=by, attributes={"db.system": system}) for system, name, by in queries)
    )
    for filters, offered in [
        ({"db_system": "pg"}, ["SELECT", "UPDATE"]),
        ({"db_system": "pg", "service_name": "shop", "db_operation": "GET"}, ["SELECT"]),
        ({"db_system": "pg", "has_error": True}, []),
    ]:
        values = ask(api, "traces/facets", **filters)["facets"]["db_operation"]["values"]
        assert [each["value"] for each in values] == offered


def test_latency_counts_spans_by_their_own_start_even_in_a_trace_that_began_long_before(api):
    spans = [each for trace in traffic(api) for each in trace.spans if each.entry and 200 <= each.start < 260]
    period = {"from": moment(200), "to": moment(260)}
    for filters, fits in [
        ({}, lambda each: True),
        ({"service_name": "web"}, lambda each: each.service == "web"),
        ({"span_name": "GET /carts/1"}, lambda each: each.operation == "GET /carts/{n}"),
        ({"http_route": "/orders/{n}"}, lambda each: each.served and each.served[0] == "/orders/{n}"),
    ]:
        answer, durations = ask(api, "traces/latency", **filters | period), [s.ms for s in spans if fits(s)]
        assert [answer[key] for key in ("span_count", "p50_ms", "p99_ms")] == [
            len(durations),
            rank(durations, 50),
            rank(durations, 99),
        ]
    none = ask(api, "traces/latency", environment="moon", from_="31d")
    assert (none["span_count"], none["p95_ms"]) == (0, None)
    assert api.get("/api/traces/latency?from=32d").status_code == 400


def test_a_range_with_too_many_traces_is_counted_exactly_from_a_stated_time(api, monkeypatch):
    traces = traffic(api)
    monkeypatch.setattr(scan, "MAX_TRACES", 60)
    monkeypatch.setattr(scan, "_SHAPE_WORK", 0)
    monkeypatch.setattr(search, "COUNTING_WORK_WITHOUT_FROM", 20)
    answer = ask(api, "insights/databases", completeness="complete", **RANGE)
    counted = [trace for trace in within(traces) if moment(trace.root.start) >= answer["counted_from"]]
    assert len(counted) == 60
    assert sum(row["count"] for row in answer["rows"]) == sum(bool(s.db) for t in counted for s in t.spans)
    assert len(listed(api, **answer["rows"][0]["filters"])) == answer["rows"][0]["trace_count"]

    answer = ask(api, "traces/latency", span_name="work", **RANGE)
    spans = [each for trace in traces for each in trace.spans if each.entry and each.operation == "work"]
    starts = [moment(each.start) for each in spans]
    assert answer["span_count"] == sum(answer["counted_from"] <= start < RANGE["to"] for start in starts) > 0

    page = ask(api, "traces", limit=5)
    assert (page["total"], page["total_exact"]) == (20, False)
    page = ask(api, "traces", q=traces[0].id[:12])
    assert (page["traces"], page["total_exact"]) == ([], False)
    assert listed(api, q=traces[0].id[:12]) == [traces[0].id]


def test_paging_skips_no_trace_that_began_at_the_same_instant(api):
    tagged = {"trailbeam.tag.order": "o-1", "trailbeam.tag.parent": "o-1"}
    post_spans(api, *(span(n, "job", attributes=tagged) for n in range(600)), span("other", "job", -1))
    expected = sorted(map(trace_id, range(600)), reverse=True)
    assert listed(api, limit=280) == [*expected, trace_id("other")]
    assert listed(api, limit=280, tag_value=" o-1 ") == listed(api, limit=1000, tag_key="order") == expected
    found = ask(api, "traces", tag_value="o-1", limit=600)["traces"]
    assert {tuple(each["matched_tag_keys"]) for each in found} == {("order", "parent")}
    assert listed(api, tag_key="other", tag_value="o-1") == []
    values = ask(api, "traces/facets", tag_key="order")["facets"]["tag_value"]["values"]
    assert values == [{"value": "o-1", "count": 600}]


def test_with_a_tag_value_the_key_facet_has_only_the_keys_that_hold_it(api):
    post_spans(api, span("t", "job", attributes={"trailbeam.tag.order": "o-1", "trailbeam.tag.user": "u"}))
    assert ask(api, "traces/facets", tag_value="u")["facets"]["tag_key"]["values"] == [
        {"value": "user", "count": 1}
    ]


def test_paths_that_stand_in_for_routes_are_flagged(api):
    def served(number, path, **more):
        return span(number, "GET", kind="server", attributes={"http.method": "GET", "http.url": path, **more})

    uuid = "123e4567-e89b-12d3-a456-426614174000"
    post_spans(
        api, served("a", f"https://shop/v2/{uuid}/7?token=x"), served("b", "/x", **{"http.route": "/:name"})
    )
    rows = ask(api, "insights/http")["rows"]
    assert [(row["http_route"], row["raw_url"], row["high_cardinality"]) for row in rows] == [
        ("/:name", False, False),
        ("/v2/{uuid}/{n}", True, False),
    ]
    post_spans(api, *(served(n, f"/users/u{n}") for n in range(120)))
    answer = ask(api, "insights/http")
    assert (answer["row_count"], answer["high_cardinality_truncated"]) == (122, True)
    assert answer["rows"][-1]["high_cardinality"] is True
