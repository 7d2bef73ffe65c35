"""Finding the slow query or the slow downstream request among many fast ones."""

from array import array

import pytest

from tests.support.commands import run
from tests.support.traces import ask, every_page, listed, moment, post_spans, span, span_id, trace_id
from trailbeam_server.store.traces import scan
from trailbeam_server.traces import tally
from trailbeam_server.traces.conventions import MAX_LABEL
from trailbeam_server.traces.statements import MAX_QUERY, statement_of


@pytest.mark.parametrize(
    ("system", "query", "statement"),
    [
        (
            "sqlite",
            "SELECT *\n  FROM t2 WHERE a=-1.5e3 AND b = 'it''s';",
            "SELECT * FROM t2 WHERE a=? AND b = ?",
        ),
        (
            "postgresql",
            "SELECT \"c 1\"::int, x-1 FROM t WHERE p = 'C:\\' OR q = E'\\''",
            'SELECT "c 1"::int, x-? FROM t WHERE p = ? OR q = ?',
        ),
        ("postgresql", "SELECT $a$ it's $a$, $$x$$ /* traceparent='00-1' */ -- why", "SELECT ?, ?"),
        (
            "postgresql",
            "DELETE FROM t WHERE id IN ($1, $2,$3) AND ok = TRUE",
            "DELETE FROM t WHERE id IN (?) AND ok = ?",
        ),
        (
            "postgresql",
            "SELECT 1 WHERE id IN (%(id_1)s, %s, :id_2) AND n = :name",
            "SELECT ? WHERE id IN (?) AND n = :name",
        ),
        ("postgresql", "INSERT INTO t VALUES (1, NULL), (2, 'b'), (3, 'cut sho", "INSERT INTO t VALUES (?)"),
        ("postgresql", "INSERT INTO t VALUES (1, now()), (2, now())", "INSERT INTO t VALUES (?, now())"),
        ("postgresql", 'RELEASE SAVEPOINT "s1402_x7"', "RELEASE SAVEPOINT ?"),
        (
            "mysql",
            "UPDATE `t 1` SET a = \"Ann\", b = 'o\\'k', c = 0xFF",
            "UPDATE `t 1` SET a = ?, b = ?, c = ?",
        ),
        ("mysql", "SELECT a # Ann's\nFROM t WHERE b = 'Ann'", "SELECT a FROM t WHERE b = ?"),
        ("oracle", "SELECT q'[it's Ann]', Q'!a' b!', 1.5f FROM t", "SELECT ?, ?, ? FROM t"),
        (
            "mssql",
            "SELECT [o'k 1] FROM t WHERE a IN (@a1,@a2) OR b = N'Ann'",
            "SELECT [o'k 1] FROM t WHERE a IN (?) OR b = ?",
        ),
        (
            "clickhouse",
            "SELECT \"c\" FROM t WHERE a = '5\\' Ann' AND b",
            'SELECT "c" FROM t WHERE a = ? AND b',
        ),
        ("gcp.spanner", 'SELECT a FROM t WHERE b = "Ann"', "SELECT a FROM t WHERE b = ?"),
        ("other_sql", "SELECT a FROM t WHERE b = 'O\\'Hara' AND c = 'Ann'", "SELECT a FROM t WHERE b = ?"),
        (
            "sqlite",
            'INSERT INTO "t" ("a") VALUES ("Ann", 1), (NULL, "Bo")',
            'INSERT INTO "t" ("a") VALUES (?)',
        ),
        (
            "sqlite",
            'SELECT "a" FROM t WHERE a = "Ann" AND b = "u"."b"',
            'SELECT "a" FROM t WHERE a = ? AND b = "u"."b"',
        ),
        (
            "postgresql",
            "SELECT a WHERE b IN ('x'::uuid, 'y'::uuid) OR c = 4111_1111",
            "SELECT a WHERE b IN (?::uuid) OR c = ?",
        ),
        ("cassandra", "SELECT a FROM t WHERE d = 1h30m // Ann", "SELECT a FROM t WHERE d = ?"),
        ("neo4j", "MATCH (a:User)-->(b {name: 'Ann'}) RETURN b", "MATCH (a:User)-->(b {name: ?}) RETURN b"),
        ("etcd", "put /users/ann hello", "PUT ?"),
        ("elasticsearch", "GET /users/_doc/ann?routing=ann", "GET /users/_doc/?"),
        ("elasticsearch", "GET /users/_search?q=name:ann", "GET /users/_search?"),
        ("mongodb", 'find {name: /^Ann/i, "ann@example.com": 1}', 'find {name: ?, "?": ?}'),
        ("redis", "hset user:ann name Ann", "HSET ?"),
        (
            "mongodb",
            "find {'name': 'Ann', \"n\": {\"$in\": [1, 2]}}",
            'find {\'name\': ?, "n": {"$in": [?]}}',
        ),
    ],
)
def test_a_statement_has_no_values(system, query, statement):
    assert statement_of(system, query) == statement


def test_long_statements_show_their_table_and_stay_apart():
    columns = ", ".join(f"orders.column_{n}" for n in range(50))
    by_id, by_day = (
        statement_of("mysql", f"SELECT {columns} FROM orders WHERE {c} = 1") for c in ("id", "day")
    )
    assert "… FROM orders WHERE id = ?" in by_id
    assert "… FROM orders WHERE day = ?" in by_day
    one, other = (statement_of("mysql", f"UPDATE t SET {columns} = {end}") for end in ("a", "b"))
    assert (one != other, len(one)) == (True, MAX_LABEL)
    huge = f"SELECT a FROM t WHERE id IN ({', '.join(map(str, range(2000)))})"
    assert {statement_of("mysql", huge[: MAX_QUERY - n]) for n in range(8)} == {
        "SELECT a FROM t WHERE id IN (?"
    }


def query(trace, id_, text, ms):
    attributes = {"db.system": "sqlite", "db.statement": text}
    return span(trace, "SELECT", 0, ms / 1000, id=id_, parent="job", kind="client", attributes=attributes)


def test_a_rare_slow_query_has_its_own_row_which_opens_its_slowest_spans(api):
    fast = [query(n % 20, f"q{n}", f"SELECT * FROM items WHERE id = {n}", 0.036) for n in range(600)]
    slow = [
        query(n // 2, f"slow{n}", f"SELECT sum(n) FROM sales WHERE day = '{n}'", 900 + n) for n in range(5)
    ]
    post_spans(api, *fast, *slow, *(span(n, "job") for n in range(20)))
    [row] = ask(api, "insights/databases")["rows"]
    assert (row["db_statement"], row["p95_ms"], row["max_ms"]) == (None, 0.036, 904)

    rows = ask(api, "insights/databases", group_by="statement", sort="total")["rows"]
    assert [(row["db_statement"], row["count"], row["max_ms"], row["total_ms"]) for row in rows] == [
        ("SELECT sum(n) FROM sales WHERE day = ?", 5, 904, 4510),
        ("SELECT * FROM items WHERE id = ?", 600, 0.036, 21.6),
    ]
    opened = every_page(api, "traces", "traces", **rows[0]["filters"], sort="span_duration", limit=2)
    assert [(each["matched_span"]["span_id"], each["matched_span"]["count"]) for each in opened] == [
        (span_id("slow4"), 1),
        (span_id("slow3"), 2),
        (span_id("slow1"), 2),
    ]
    assert listed(api, **rows[1]["filters"], min_span_duration=1) == []
    between = {"span_type": "database", "min_span_duration": 901, "max_span_duration": "902ms"}
    opened = ask(api, "traces", **between, sort="span_duration")["traces"]
    assert [each["matched_span"]["duration_ms"] for each in opened] == [902, 901]
    [row] = ask(api, "insights/databases", **between)["rows"]
    assert (row["count"], row["trace_count"], row["max_ms"]) == (2, 2, 902)


def test_spans_that_are_named_by_their_query_share_a_row_without_its_values(api):
    texts = [f"SELECT * FROM users WHERE name = '{name}'" for name in ("Ann", "Bo", "Cy")]
    attributes = [{"db.system": "postgresql", "db.statement": text} for text in (*texts[:2], None)]
    post_spans(api, *(span(n, texts[n], attributes=attributes[n]) for n in range(3)))
    [row] = ask(api, "insights/databases", group_by="statement")["rows"]
    assert row["db_operation"] == row["db_statement"] == "SELECT * FROM users WHERE name = ?"
    assert len(listed(api, **row["filters"])) == 3
    post_spans(
        api, span(3, "--", attributes={"db.system": "sqlite", "db.statement": "-- why\nDELETE FROM t"})
    )
    assert listed(api, db_operation="DELETE") == [trace_id(3)]


def test_percentiles_of_many_durations_are_exact(monkeypatch):
    monkeypatch.setattr(tally, "_RUN", 7)
    counted = tally.Tally()
    counted.add_durations(array("q", (n * 37 % 100 * 10**6 for n in range(100))))
    assert counted.percentiles_ms(1, 50, 95, 100) == [0, 49, 94, 99]


def checkouts(api):
    """Posts 62 slow checkouts. Billing is slow in two of them, and stock in three others."""

    def served(n, service, route, ms):
        attributes = {"http.request.method": "POST", "http.route": route}
        own = {"service": service, "parent": None if service == "shop" else "/checkout"}
        return span(n, route, n, n + ms / 1000, kind="server", attributes=attributes, **own)

    post_spans(
        api,
        *(served(n, "shop", "/checkout", 1000 + n * 7 % 62) for n in range(62)),
        *(served(n, "billing", "/charge", {7: 450, 30: 400}.get(n, 20)) for n in range(62)),
        *(served(n, "stock", "/reserve", 500 if n < 3 else 20) for n in range(62)),
    )


def test_a_downstream_request_is_found_by_its_own_duration(api):
    checkouts(api)
    charge = {"service_name": "billing", "http_route": "/charge"}
    assert len(listed(api, **charge, min_duration=400)) == 62
    assert listed(api, **charge, min_span_duration=400) == [trace_id(30), trace_id(7)]
    assert listed(api, service_name="billing", min_span_duration=401) == [trace_id(7)]
    slowest = ask(api, "traces", **charge, sort="span_duration", limit=1)
    assert (slowest["total"], slowest["traces"][0]["matched_span"]) == (
        62,
        {
            "span_id": span_id("/charge"),
            "service": "billing",
            "name": "POST /charge",
            "duration_ms": 450,
            "count": 1,
        },
    )
    facets = ask(api, "traces/facets", http_route="/charge", min_span_duration=400)
    routes = {each["value"]: each["count"] for each in facets["facets"]["http_route"]["values"]}
    assert (facets["trace_count"], routes) == (2, {"/checkout": 62, "/reserve": 3, "/charge": 2})
    assert (
        ask(api, "traces/operations", **charge | {"service_name": ""}, min_span_duration=400)["operations"][
            0
        ]["trace_count"]
        == 2
    )
    assert api.get("/api/traces?min_span_duration=2&max_span_duration=1").status_code == 400


def test_sorting_by_duration_pages_through_every_trace_and_says_if_it_read_only_the_newest(api, monkeypatch):
    checkouts(api)
    post_spans(api, span("rootless", "part", -1, parent="lost"))
    by_duration = [trace_id(n) for n in sorted(range(62), key=lambda n: -(n * 7 % 62))]
    assert listed(api, sort="duration", limit=25) == [*by_duration, trace_id("rootless")]
    monkeypatch.setattr(scan, "MAX_TRACES", 40)
    answer = ask(api, "traces", sort="duration")
    assert (answer["total"], answer["total_exact"], answer["counted_from"]) == (40, False, moment(22))
    printed = run("traces", "list", "--service", "billing", "--sort", "span_duration", "--endpoint", api.url)
    assert "400 ms for /charge in billing" in printed.out
    assert "these are the slowest since" in printed.err
