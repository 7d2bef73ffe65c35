"""Compares the figures from roll-ups with the exact ones, while traces arrive, change and are erased."""

import json
import random
import time
from itertools import islice
from pathlib import Path

import msgspec
import pytest

from tests.server.traces.test_statistics import made_span
from tests.support.commands import run
from tests.support.processes import eventually
from tests.support.stores import rolled_up, rows_of, swept
from tests.support.traces import BASE, ask, listed, moment, nanos, post_spans, request_of, span
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import Periods, Policy, open_store, rolling_up, schema
from trailbeam_server.store.maintenance import rolling_up as making
from trailbeam_server.store.traces import ranges, scan
from trailbeam_server.store.traces.rows import unpacked
from trailbeam_server.traces import rollups

DAY = 86_400
MIDNIGHT = -(BASE // 10**9 % DAY) - 3 * DAY  # in seconds after BASE
WHOLE = {"from": moment(MIDNIGHT - 600), "to": moment(MIDNIGHT + 2 * DAY + 600)}
STATISTICS = {
    "traces/operations": {"limit": 100},
    "insights/http": {},
    "insights/queues": {},
    "insights/databases": {"sort": "max"},
    "insights/databases/": {"group_by": "statement"},
    "service-map": {},
}


@pytest.fixture
def from_rollups(api, monkeypatch):
    """Like `ask`, as if every range had too many traces."""

    def asked(endpoint, **parameters):
        with monkeypatch.context() as patch:
            patch.setattr(scan, "MAX_TRACES", 0)
            answer = ask(api, endpoint, **parameters)
        assert answer.pop("approximate") is True
        return answer

    return asked


def assert_close(rolled, exact, name=""):
    if name == "filters" and exact:
        # An approximate row's range ends soon after its last trace.
        assert rolled | {"to": exact["to"]} == exact
    elif isinstance(exact, dict):
        assert rolled.keys() == exact.keys()
        for key in exact:
            assert_close(rolled[key], exact[key], key)
    elif name.endswith("sparkline"):
        assert sum(rolled) == sum(exact)
        # A minute's traces may be shared between two bars.
        assert all(sum(rolled[:n]) <= sum(exact[: n + 1]) <= sum(rolled[: n + 2]) for n in range(60))
    elif isinstance(exact, list):
        for pair in zip(rolled, exact, strict=True):
            assert_close(*pair)
    elif name in ("p50_ms", "p95_ms", "p99_ms") and exact is not None:
        assert rolled == pytest.approx(exact, rel=0.01, abs=0)
    else:
        assert rolled == exact, name


def traffic(chance):
    """Builds 120 traces in bursts around the edges of hours and days. Many span two minutes."""
    bursts = [MIDNIGHT + hours * 3600 for hours in (0, 5, 23, 24, 30.5, 48)]
    for trace in range(120):
        start = chance.choice(bursts) + chance.uniform(-150, 150)
        for number in range(chance.randint(1, 5)):
            record = made_span(chance, trace, number, start + 20 * number).record
            record.resource["deployment.environment"] = chance.choice(["prod", "prod", "test", None])
            yield record
        attributes = {"url.full": "http://cart/", "http.request.method": "GET"}
        yield span(trace, "GET", start, start, parent="0", kind="client", error="no", attributes=attributes)
        if trace % 2:
            yield span(trace, "serve", start + 1, parent="GET", kind="server", service="cart")


@pytest.mark.parametrize("seed", [1, 2])
def test_rollups_agree_with_the_exact_figures_whatever_arrives_or_is_erased(
    api, store, location, from_rollups, seed
):
    chance = random.Random(seed)
    records = list(traffic(chance))
    chance.shuffle(records)

    def compare(**filters):
        for endpoint, own in STATISTICS.items():
            exact = ask(api, endpoint.rstrip("/"), **own, **filters)
            rolled = from_rollups(endpoint.rstrip("/"), **own, **filters)
            assert (exact.pop("approximate"), exact.pop("notes"), len(rolled.pop("notes"))) == (False, [], 1)
            assert_close(rolled, exact)

    def some_filters():
        since, until = (MIDNIGHT + chance.choice(hours) * 3600 for hours in ((0, 5), (24, 48)))
        return {
            "from": moment(since + chance.randint(-2, 2) * 60),
            "to": moment(until + chance.randint(-2, 2) * 60),
            "service_name": chance.choice(["", "web", "cart"]),
            "environment": chance.choice(["", "prod", "test"]),
        }

    with open_store(location) as other_server:
        for piece in range(4):
            sent = records[piece::4] + chance.sample(records, 30)
            for team, some in ("default", sent), ("other", sent[:20]):
                batch = batch_of(json.dumps(request_of(some)).encode(), JSON, keep_traces=True)
                chance.choice([store, other_server]).submit(team, batch).result()
            compare(**some_filters())
            steps = making.RollupMaker(other_server.database).steps(lambda: nanos(DAY))
            assert list(islice(steps, chance.choice([20, 1000])))
            compare(**some_filters())
    rolled_up(store)
    assert swept(store, Policy(Periods(DAY * 10**9)), nanos(MIDNIGHT + DAY + 5 * 3600))
    compare(**WHOLE)
    rolled_up(store)
    compare(**WHOLE)
    for filters in WHOLE, WHOLE | {"service_name": "web", "environment": "prod"}:
        exact, rolled = ask(api, "traces/latency", **filters), from_rollups("traces/latency", **filters)
        assert exact["span_count"]
        assert_close(rolled | {"approximate": False, "notes": []}, exact)

    # Roll-ups alone give the answer, and a whole day's comes from one row.
    day = {"from": moment(MIDNIGHT + DAY), "to": moment(MIDNIGHT + 2 * DAY)}
    before = from_rollups("insights/http", **day)
    narrow = schema.trace_rollups.update().where(schema.trace_rollups.c.width_s < DAY)
    store.write(lambda connection: connection.execute(narrow.values(http=b"unreadable")))
    store.write(lambda connection: connection.execute(schema.traces.update().values(shape=b"unreadable")))
    assert from_rollups("insights/http", **day) == before


def query(trace, table, start=0, ms=1, **more):
    attributes = {
        "db.system": "sqlite",
        "db.statement": f"SELECT * FROM {table}",
        **more.pop("attributes", {}),
    }
    return span(
        trace, "SELECT", MIDNIGHT + start, MIDNIGHT + start + ms / 1000, attributes=attributes, **more
    )


def stored_names(store):
    return b"".join(
        unpacked(cell) for row in rows_of(store)["trace_rollups"] for cell in row if type(cell) is bytes
    )


def test_figures_are_exact_up_to_the_limit_and_say_what_they_cover_beyond_it(api, store, monkeypatch):
    monkeypatch.setattr(scan, "MAX_TRACES", 5)
    post_spans(api, *(query(n, "orders", 60 * n + 30, ms=9 - n) for n in range(6)))

    def covered(**filters):
        answer = ask(api, "insights/databases", **{"from": moment(MIDNIGHT + 1)} | filters)
        [row] = answer["rows"]
        assert len(listed(api, **filters | row["filters"])) == row["count"]
        return row["count"], answer["approximate"], answer["counted_from"], " ".join(answer["notes"])

    assert covered(to=moment(MIDNIGHT + 300)) == (5, False, None, "")
    *figures, note = covered()
    assert (figures, "approximate" in note) == ([6, True, None], True)
    *figures, note = covered(db_system="sqlite")
    assert (figures, "only the newest" in note) == ([5, False, moment(MIDNIGHT + 90)], True)
    [early] = ask(api, "insights/databases", group_by="statement", sort="max", from_="5d")["rows"]
    assert (early["filters"]["to"], early["max_trace_start"]) == (
        moment(MIDNIGHT + 360),
        moment(MIDNIGHT + 30),
    )
    printed = run("traces", "operations", "--since", "5d", "--endpoint", api.url)
    assert ("6" in printed.out.split(), "approximate" in printed.err) == (True, True)
    assert api.get("/api/traces/operations?from=5d&format=csv").headers["caveats"] == "approximate"
    printed = run("traces", "operations", "--since", "5d", "--csv", "--endpoint", api.url)
    assert ("approximate" in printed.err, "missing" in printed.err) == (True, False)
    narrow = api.get("/api/traces/operations?from=5d&db_system=sqlite&format=csv")
    assert narrow.headers["caveats"] == "partial"

    monkeypatch.setattr(scan, "MAX_THOROUGH_WORK", 3)
    *figures, note = covered()
    assert (figures, "still summing up" in note) == ([1, True, moment(MIDNIGHT + 300)], True)
    monkeypatch.setattr(making, "_QUIET_S", dict.fromkeys(making.WIDTHS_S, 0))
    with rolling_up(store, every_s=0.01):
        eventually(lambda: ask(api, "insights/databases", from_="5d")["counted_from"] is None)
    # Few traces that take too much work to read are counted from roll-ups too.
    assert covered(to=moment(MIDNIGHT + 300))[:3] == (5, True, None)


def test_latency_says_what_it_covers_when_too_many_long_traces_began_earlier(api, monkeypatch):
    for n in range(4):
        post_spans(api, span(n, "send", n), span(n, "work", 1000 + 10 * n, parent="send", kind="consumer"))
    monkeypatch.setattr(ranges, "MAX_LONG_TRACE_WORK", 2)
    answer = ask(api, "traces/latency", from_=moment(900))
    assert (answer["span_count"], answer["counted_from"]) == (2, moment(1011.000001))
    assert "only the newest" in answer["notes"][0]


@pytest.mark.sqlite
def test_a_minute_that_cannot_be_rolled_up_does_not_hold_up_older_ones(api, store):
    post_spans(api, query("old", "orders"), query("damaged", "items", 60))
    damaged = schema.traces.update().where(schema.traces.c.first_seen > nanos(MIDNIGHT))
    store.write(lambda connection: connection.execute(damaged.values(shape=b"unreadable")))
    maker = making.RollupMaker(store.database)
    with pytest.raises(msgspec.DecodeError):
        list(maker.steps(lambda: nanos(DAY)))
    list(maker.steps(lambda: nanos(DAY)))
    assert b"orders" in stored_names(store)


def test_a_forgotten_trace_leaves_no_name_even_in_a_rollup_that_was_being_made(
    api, store, location, monkeypatch
):
    post_spans(
        api, query("kept", "orders"), query("hers", "of_ada", attributes={"trailbeam.tag.user": "ada"})
    )
    rolled_up(store)
    assert b"of_ada" in stored_names(store)
    assert run("forget", "--tag", "user=ada", "--db", location).status == 0
    assert stored_names(store) == b""
    if Path(location).is_file():
        assert b"of_ada" not in Path(location).read_bytes()

    def forgetting_meanwhile(traces):
        made = rollups.roll_up(traces)
        store.forget("user", ("bob",), [], dry_run=False)
        return made

    post_spans(api, query("his", "of_bob", attributes={"trailbeam.tag.user": "bob"}))
    monkeypatch.setattr(making, "roll_up", forgetting_meanwhile)
    next(making.RollupMaker(store.database).steps(lambda: time.time_ns() + 60 * 10**9))
    assert stored_names(store) == b""
    rolled_up(store)
    before = stored_names(store)
    assert (b"orders" in before, b"of_" in before) == (True, False)
    store.rebuild()
    assert stored_names(store) == b""
    rolled_up(store)
    assert stored_names(store) == before


@pytest.mark.sqlite
def test_too_many_names_push_out_no_busy_slow_or_failing_row_and_no_quiet_service(
    api, store, from_rollups, monkeypatch
):
    monkeypatch.setattr(rollups, "MAX_KEYS", 6)
    post_spans(
        api,
        *(query(n, f"temp_{n}", n) for n in range(200)),
        *(query(f"busy {n}", "busy", n * 10, ms=0.01) for n in range(20)),
        query("slow", "slow", ms=900),
        query("failing", "zz_failing", error="locked"),
        query("quiet", "zz_quiet", ms=0.01, service="billing"),
    )
    rolled_up(store)
    answer = from_rollups("insights/databases", group_by="statement", **WHOLE)
    counts = {row["db_statement"].split()[-1]: row["count"] for row in answer["rows"]}
    assert counts.items() >= {"busy": 20, "slow": 1, "zz_failing": 1, "zz_quiet": 1}.items()
    assert (len(counts), sum(counts.values()) + answer["uncounted"]) == (6, 223)
    assert "up to 198 spans are left out" in answer["notes"][1]
    quiet = from_rollups("insights/databases", group_by="statement", service_name="billing", **WHOLE)
    assert (quiet["row_count"], quiet["uncounted"]) == (1, 0)
