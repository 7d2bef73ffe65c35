"""Compares trace queries on a store and on one ten times the size.

In `history`, the large store has nine more days. In `rollups`, it has ten times the traces in the same day.
"""

import argparse
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from statistics import median

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from trailbeam_server.store import open_store
from trailbeam_server.store.traces.rollup_changes import mark_all_changed
from trailbeam_server.store.traces.scan import MAX_TRACES

from .servers import Server, Verdicts, seconds, serving

DAY = 86_400 * 10**9
SPANS_PER_TRACE = 8
TRACES_PER_REQUEST = 64
PATHS_WITH_TARGETS = "/api/traces", "/api/insights/databases", "/api/insights/http", "/api/insights/queues"
OTHER_PATHS = (
    "/api/traces?tag_value=order-77",
    "/api/traces?has_error=true&min_duration=300",
    "/api/traces?service_name=nobody",
    "/api/traces/facets",
    "/api/traces/operations",
    "/api/traces/latency",
    "/api/service-map",
    "/api/insights/databases?from=30d",
)
# Each statistic, the field that holds its rows, and the fields that name a row.
STATISTICS = {
    "/api/traces/operations?limit=100": ("operations", "service_name", "operation"),
    "/api/insights/databases": ("rows", "service_name", "db_operation"),
    "/api/insights/databases?group_by=statement&limit=1000": ("rows", "service_name", "db_statement"),
    "/api/insights/http": ("rows", "service_name", "http_route"),
    "/api/insights/http?service_name=web1&environment=prod": ("rows", "http_route"),
    "/api/insights/queues": ("rows", "service_name", "messaging_destination"),
    "/api/service-map": ("calls", "source", "target"),
}


def attributes(values: dict[str, str | int]) -> list[KeyValue]:
    return [
        KeyValue(
            key=key, value=AnyValue(string_value=each) if isinstance(each, str) else AnyValue(int_value=each)
        )
        for key, each in values.items()
    ]


def trace_of(rng: random.Random, number: int, start: int) -> Iterator[tuple[str, Span]]:
    """Yields one request's spans: a route, its queries, a message and its worker. One span in 50 fails."""
    trace_id, route, ids = rng.randbytes(16), rng.randrange(40), [b""]

    def new_span(parent: int, name: str, kind: Span.SpanKind.ValueType, values: dict[str, str | int]) -> Span:
        ids.append(rng.randbytes(8))
        began = start + len(ids) * 10**6
        span = Span(trace_id=trace_id, span_id=ids[-1], parent_span_id=ids[parent], name=name, kind=kind)
        span.start_time_unix_nano, span.end_time_unix_nano = began, began + int(rng.lognormvariate(17, 1))
        span.attributes.extend(attributes(values))
        if rng.random() < 0.02:
            span.status.code = Status.STATUS_CODE_ERROR
        return span

    def query(parent: int, table: int) -> Span:
        operation = rng.choice(["SELECT", "SELECT", "SELECT", "UPDATE"])
        text = f"{operation} id, name, price FROM table_{table} WHERE id = $1"
        values = {"db.system.name": "postgresql", "db.operation.name": operation, "db.query.text": text}
        return new_span(parent, f"{operation} table_{table}", Span.SPAN_KIND_CLIENT, {**values})

    served: dict[str, str | int] = {
        "http.request.method": "POST",
        "http.route": f"/things{route}/{{id}}",
        "url.path": f"/things{route}/{number}",
        "http.response.status_code": rng.choices([200, 404, 500], [95, 3, 2])[0],
        "trailbeam.tag.order": f"order-{number}",
    }
    queue: dict[str, str | int] = {
        "messaging.system": "kafka",
        "messaging.destination.name": f"jobs{route % 5}",
    }
    web, worker = f"web{route % 4}", f"worker{route % 5}"
    yield web, new_span(0, f"POST /things{route}/{{id}}", Span.SPAN_KIND_SERVER, served)
    yield from ((web, query(1, route + table)) for table in range(3))
    yield web, new_span(1, "render", Span.SPAN_KIND_INTERNAL, {})
    yield web, new_span(1, "publish", Span.SPAN_KIND_PRODUCER, queue)
    yield worker, new_span(6, "process", Span.SPAN_KIND_CONSUMER, queue)
    yield worker, query(7, route)


def requests_for(day: int, spans: int, now: int) -> Iterator[bytes]:
    """Yields the traffic of the 23 hours that ended `day` days ago, in separate requests for each service."""
    rng, count = random.Random(day), spans // SPANS_PER_TRACE
    for first in range(0, count, TRACES_PER_REQUEST * 4):
        by_service: dict[str, list[Span]] = {}
        for number in range(first, min(count, first + TRACES_PER_REQUEST * 4)):
            start = now - day * DAY - (count - number) * (DAY * 23 // 24 // count)
            for service, span in trace_of(rng, day * count + number, start):
                by_service.setdefault(service, []).append(span)
        for service, own in by_service.items():
            request = ExportTraceServiceRequest()
            resource_spans = request.resource_spans.add()
            resource = {"service.name": service, "deployment.environment.name": "prod", "host.name": "h-1"}
            resource_spans.resource.attributes.extend(attributes({**resource}))
            resource_spans.scope_spans.add().spans.extend(own)
            yield request.SerializeToString()


def fill(server: Server, days: int, daily: int, now: int) -> None:
    took = 0.0
    for day in reversed(range(days)):
        requests = requests_for(day, daily, now)
        while some := list(islice(requests, 200)):
            took += seconds(server.ingest, some)
    print(f"{days * daily:,} spans stored at {days * daily / took:,.0f} a second", flush=True)


def times_ms(small: Server, large: Server, path: str, rounds: int) -> tuple[float, float]:
    pairs = [[seconds(server.get, path) for server in (small, large)] for _ in range(rounds)]
    few, many = (median(each) * 1000 for each in zip(*pairs, strict=True))
    return few, many


def append_span_ms(server: Server, spans: int, now: int) -> float:
    """Returns the time that it takes to add one span to a trace that already has this many."""
    rng = random.Random(spans)
    trace_id, requests = rng.randbytes(16), []
    for count in (spans, *[1] * 200):
        request = ExportTraceServiceRequest()
        own = request.resource_spans.add().scope_spans.add().spans
        for _ in range(count):
            now += 1000
            span = own.add(trace_id=trace_id, span_id=rng.randbytes(8), parent_span_id=b"the root")
            span.name, span.start_time_unix_nano, span.end_time_unix_nano = "work", now, now + 500
        requests.append(request.SerializeToString())
    server.ingest(requests[:1])
    return median(seconds(server.ingest, [request], 1) for request in requests[1:]) * 1000


def history(verdicts: Verdicts, daily: int) -> None:
    now = time.time_ns()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        small, large = (
            stack.enter_context(serving(Path(name) / db, "--keep-traces")) for db in ("a.db", "b.db")
        )
        fill(small, 1, daily, now)
        fill(large, 10, daily, now)
        for path in PATHS_WITH_TARGETS:
            if "insights" in path:
                rows = [[row["count"] for row in server.json(path)["rows"]] for server in (small, large)]
                if not rows[0] or rows[0] != rows[1] or large.json(path)["counted_from"]:
                    raise RuntimeError(f"{path} did not count the same whole day in both stores")
            few, many = times_ms(small, large, path, rounds=7)
            verdicts.at_most(f"{path}: large / small", many / few, 2, f"{few:.0f} and {many:.0f} ms")
        for path in OTHER_PATHS:
            few, many = times_ms(small, large, path, rounds=3)
            print(f"{path:52} {few:.0f} and {many:.0f} ms", flush=True)
        size = sum(file.stat().st_size for file in Path(name).glob("b.db*"))
        print(f"{size / daily / 10:.0f} bytes a span on disk, and at most {large.peak_mb():.0f} MB of memory")
        few, many = (append_span_ms(small, spans, now) for spans in (100, 10_000))
        verdicts.at_most(
            "one more span: 10,000 / 100 before it", many / few, 2, f"{few:.1f} and {many:.1f} ms"
        )


def copy_tenfold(small: Path, large: Path, now: int) -> None:
    """Copies a store, and adds nine copies of each trace at other times of the same 23 hours.

    Statistics read only the table `traces`, so the spans are not copied.
    """
    period = DAY * 23 // 24
    with closing(sqlite3.connect(small)) as source, closing(sqlite3.connect(large)) as target:
        source.backup(target)
        moved = f"{now - period} + (first_seen - {now - period} + copy * {period // 10 + 7}) % {period}"
        changed = {
            "trace_id": "randomblob(16)",
            "first_seen": moved,
            "last_seen": f"{moved} + last_seen - first_seen",
        }
        names = [changed.get(row[1], row[1]) for row in target.execute("PRAGMA table_info(traces)")]
        target.executescript(
            "PRAGMA synchronous = OFF; PRAGMA cache_size = -200000;"
            "CREATE TEMP TABLE originals AS SELECT * FROM traces;"
            "WITH RECURSIVE copies(copy) AS (SELECT 1 UNION SELECT copy + 1 FROM copies WHERE copy < 9)"
            f" INSERT INTO traces SELECT {', '.join(names)} FROM copies CROSS JOIN originals;"
        )
    with open_store(str(large)) as store, store.database.writing() as tx:
        mark_all_changed(tx, "default")


def wait_for_rollups(store: Path, now: int) -> None:
    """Waits until the store's server has rolled up every minute, hour and day that had ended by `now`."""
    due = (
        f"SELECT count(*) FROM trace_rollups WHERE changed IS NOT NULL AND start_s + width_s < {now // 10**9}"
    )
    with closing(sqlite3.connect(store)) as connection:
        while connection.execute(due).fetchall() != [(0,)]:
            time.sleep(1)


def worst_percentile_error(small: Server, large: Server, path: str) -> float:
    """Checks that the large store counts ten times as much, and returns how far off its percentiles are."""
    exact, rolled = small.json(path), large.json(path)
    if exact["approximate"] or exact["counted_from"] or not rolled["approximate"] or rolled["counted_from"]:
        raise RuntimeError(f"{path} was not counted exactly in one store, and from roll-ups in the other")
    field, *names = STATISTICS[path]
    few, many = ({tuple(map(row.get, names)): row for row in each[field]} for each in (exact, rolled))
    counts = "count", "trace_count", "error_count"
    if not few or any(many[key].get(n, 0) != 10 * few[key].get(n, 0) for key in few | many for n in counts):
        raise RuntimeError(f"{path} did not count ten times as much in the large store")
    ranks = [rank for rank in ("p50_ms", "p95_ms", "p99_ms") if rank in exact[field][0]]
    return max((abs(many[key][rank] / few[key][rank] - 1) for key in few for rank in ranks), default=0)


def rollups(verdicts: Verdicts, traces: int) -> None:
    now = time.time_ns()
    with tempfile.TemporaryDirectory() as name:
        few_path, many_path = Path(name) / "a.db", Path(name) / "b.db"
        with serving(few_path, "--keep-traces") as small:
            fill(small, 1, traces // 10 * SPANS_PER_TRACE, now)
            copy_tenfold(few_path, many_path, now)
            with serving(many_path, "--keep-traces") as large:
                idle_s = sum(large.process.cpu_times()[:2])
                for path in (few_path, many_path):
                    wait_for_rollups(path, now)
                busy_s = sum(large.process.cpu_times()[:2]) - idle_s
                print(
                    f"{traces:,} traces rolled up with {busy_s / traces * 1e6:.0f} µs of CPU each", flush=True
                )
                error = max(worst_percentile_error(small, large, each) for each in STATISTICS)
                verdicts.at_most("the largest error of a percentile, in percent", error * 100, 1)
                for each in (*STATISTICS, "/api/traces/latency"):
                    few, many = times_ms(small, large, each, rounds=3)
                    verdicts.at_most(f"{each}: large / small", many / few, 2, f"{few:.0f} and {many:.0f} ms")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["history", "rollups"])
    parser.add_argument("--spans", type=int, default=3_000_000, help="the large store of `history`")
    parser.add_argument("--traces", type=int, default=1_000_000, help="the large store of `rollups`")
    arguments, verdicts = parser.parse_args(), Verdicts()
    if not MAX_TRACES < arguments.traces // 10 * 10 <= 10 * MAX_TRACES:
        parser.error(f"--traces must be above {MAX_TRACES:,}, and at most ten times that")
    if arguments.only != "rollups":
        history(verdicts, arguments.spans // 10)
    if arguments.only != "history":
        rollups(verdicts, arguments.traces)
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
