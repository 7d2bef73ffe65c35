"""Ingest, reads and the cost of a span on PostgreSQL. Run with `python -m benchmarks.postgres`.

It starts a durable PostgreSQL of its own, with the server and the senders on the same machine.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from statistics import median

import psutil
import psycopg
from sqlalchemy import Table

from tests.support.postgres import Cluster, empty_schema, execute
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import open_store
from trailbeam_server.store.backends.postgres.transaction import PostgresTransaction
from trailbeam_server.store.database import Rows
from trailbeam_server.store.messages.recording import Recording
from trailbeam_server.store.writer import MAX_PER_COMMIT

from .bare import COLUMNS, rows_of
from .server import REQUESTS_PER_FILL, ROUNDS, Loaded, compare_reads
from .servers import Verdicts, seconds, serving
from .traffic import SPANS_PER_REQUEST, Traffic, start_for

SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "4GB"}
_NUMBERS = ("issued", "returned", "receive_count", "_ms")


class BareCopy:
    """The baseline: one row for each span, with one binary COPY and commit for each request.

    Its indexes support what the store's do: rejecting a repeated span, finding a receipt handle, and listing
    a queue's latest spans. It does no HTTP, validation, look-ups or counting.
    """

    def __init__(self, url: str) -> None:
        self._db = psycopg.connect(url, autocommit=True)
        self._types = ["bigint" if name.endswith(_NUMBERS) else "text" for name in COLUMNS]
        self._types += ["bytea", "bytea", "bigint", "bigint"]
        names = ["message_id", "handle", "kind", "queue", *(f"c{n}" for n in range(len(COLUMNS) - 4))]
        names += ["trace_id", "span_id", "began", "ended"]
        columns = (
            f"{name} {kind}" + ' COLLATE "C"' * (kind == "text")
            for name, kind in zip(names, self._types, strict=True)
        )
        self._db.execute(f"""
            CREATE TABLE spans ({", ".join(columns)}, PRIMARY KEY (message_id, trace_id, span_id));
            CREATE INDEX ON spans (handle) WHERE handle IS NOT NULL;
            CREATE INDEX ON spans (queue, ended);
        """)

    def copy(self, requests: list[list[tuple[object, ...]]]) -> None:
        for rows in requests:
            with self._db.cursor() as cursor, cursor.copy("COPY spans FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(self._types)
                for row in rows:
                    copy.write_row(row)

    def close(self) -> None:
        self._db.close()


def parsed(requests: list[bytes]) -> list[list[tuple[object, ...]]]:
    return [rows_of(body) for body in requests]


def cpu_s(process: psutil.Process) -> float:
    """Returns the CPU seconds of a process and its children, running or ended."""
    total = 0.0
    for each in process.children():
        try:
            total += sum(each.cpu_times()[:2])
        except psutil.NoSuchProcess:
            continue
    return total + sum(process.cpu_times()[:4])


def usage(cluster: Cluster, loaded: Loaded) -> Counter[str]:
    """Returns the CPU time and WAL bytes used so far."""
    [(wal,)] = execute(cluster.url, "SELECT pg_current_wal_insert_lsn() - '0/0'")
    return Counter(
        {
            "server CPU, µs": cpu_s(loaded.server.process) * 1e6,
            "database CPU, µs": cpu_s(psutil.Process(cluster.process.pid)) * 1e6,
            "WAL, bytes": int(wal),
        }
    )


def fill(cluster: Cluster, loaded: Loaded, spans: int) -> dict[str, float]:
    """Ingests this many spans, and returns the cost of one, including checkpoints and vacuums."""
    left, before = spans // SPANS_PER_REQUEST, usage(cluster, loaded)
    while left > 0:
        requests = loaded.traffic.requests(min(left, REQUESTS_PER_FILL))
        left -= len(requests)
        loaded.server.ingest(requests)
    return {name: cost / spans for name, cost in (usage(cluster, loaded) - before).items()}


def fill_bare(bare: BareCopy, traffic: Traffic, spans: int) -> None:
    for _ in range(spans // SPANS_PER_REQUEST):
        bare.copy(parsed(traffic.requests(1)))


def compare_ingest(verdicts: Verdicts, size: int, loaded: Loaded, bare: BareCopy, spans: int) -> None:
    ours = parsing = copying = sent = 0.0
    for _ in range(ROUNDS):
        requests = loaded.traffic.requests(max(1, spans // SPANS_PER_REQUEST // ROUNDS))
        sent += len(requests) * SPANS_PER_REQUEST
        began = time.perf_counter()
        rows = parsed(requests)
        parsing += time.perf_counter() - began
        copying += seconds(bare.copy, rows)
        ours += seconds(loaded.server.ingest, requests)
    name, theirs = f"ingest at {size:,} spans", parsing + copying
    detail = f"{sent / ours:,.0f} against {sent / theirs:,.0f} spans/s"
    verdicts.at_least(f"{name} / parse and COPY", theirs / ours, 0.7, detail)
    name += " / COPY of parsed rows"
    print(f"{name:52} {copying / ours:7.2f}  no target, against {sent / copying:,.0f} spans/s")


class TimedTransaction(PostgresTransaction):
    def try_insert(self, table: Table, rows: Rows) -> Rows:
        self.inserting_since = time.perf_counter()
        return super().try_insert(table, rows)


def lock_times_s(url: str, traffic: Traffic) -> dict[str, float]:
    """Returns how long one full commit holds the locks that the team's other servers wait for."""
    lock_times = []
    with open_store(url) as store:
        for _ in range(7):
            requests = traffic.requests(MAX_PER_COMMIT // SPANS_PER_REQUEST)
            steps = [step for body in requests for step in batch_of(body, PROTOBUF).steps]
            with store.database.writing() as opened:
                recording = Recording(tx := TimedTransaction(opened.connection), "default")
                recording.store(steps, [])
                counting_since = time.perf_counter()
                recording.count()
            ended = time.perf_counter()
            lock_times.append((ended - counting_since, ended - tx.inserting_since))
    return dict(
        zip(("its counts", "its new messages"), map(median, zip(*lock_times, strict=True)), strict=True)
    )


def disk_bytes(url: str) -> int:
    tables = "pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"
    return int(execute(url, f"SELECT sum(pg_total_relation_size(oid)) FROM {tables}")[0][0])


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=3_000_000, help="the large store; the small has a tenth")
    spans = parser.parse_args().spans
    measured, verdicts, stores = spans // 20, Verdicts(), []
    with Cluster(**SETTINGS) as cluster, ExitStack() as stack:
        for size in (spans // 10, spans):
            url, bare_url = (stack.enter_context(empty_schema(cluster.url)) for _ in range(2))
            start = start_for(size + measured // 2, time.time_ns())
            stores.append(Loaded(stack.enter_context(serving(url)), Traffic(size, start)))
            bare = stack.enter_context(closing(BareCopy(bare_url)))
            costs = fill(cluster, stores[-1], size - measured // 2)
            fill_bare(bare, Traffic(size, start), size - measured // 2)
            # A page's first change after a checkpoint logs the whole page, so both start equally from one.
            execute(cluster.url, "CHECKPOINT")
            compare_ingest(verdicts, size, stores[-1], bare, measured)
            # Some sampled messages are not stored yet, because senders wait for a full request.
            stored = execute(
                url, "SELECT message_id FROM messages WHERE message_id = ANY(%s)", stores[-1].traffic.sample
            )
            stores[-1].traffic.sample = [id_ for (id_,) in stored]
        # Hours of traffic arrived within a minute, too fast for autovacuum to have run as it normally would.
        execute(cluster.url, "VACUUM ANALYZE")
        compare_reads(verdicts, *stores)
        costs["disk, bytes"] = disk_bytes(url) / stores[-1].server.spans()
        for name, cost in costs.items():
            print(f"{f'for each span: {name}':52} {cost:7.1f}")
        for name, lock_time in lock_times_s(url, stores[-1].traffic).items():
            label = f"a commit of {MAX_PER_COMMIT:,} spans holds {name}, ms"
            rate = MAX_PER_COMMIT / lock_time
            print(f"{label:52} {lock_time * 1e3:7.1f}  {rate:,.0f} spans/s if all wait for that")
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
