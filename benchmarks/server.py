"""Ingest, reads, disk and memory of a SQLite server. Run with `python -m benchmarks.server`."""

import argparse
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from trailbeam_server.timeline.model.times import SECOND, iso

from .bare import BareLoop
from .journeys import compare_journeys
from .servers import Server, Verdicts, p95, seconds, serving
from .traffic import SPANS_PER_REQUEST, Traffic, poison, start_for

ROUNDS = 8
READS = 100
REQUESTS_PER_FILL = 200


@dataclass
class Loaded:
    """A server, and the traffic generator that filled it."""

    server: Server
    traffic: Traffic

    def reads(self, number: int) -> dict[str, str]:
        now, sample = self.traffic.now, self.traffic.sample
        hour = f"from={iso(now - 3600 * SECOND)}&to={iso(now)}"
        early = iso(now - (now - self.traffic.start) * 3 // 4)
        return {
            "timeline": f"/api/messages/{sample[number * 7919 % (len(sample) * 9 // 10)]}",
            "messages": "/api/messages",
            "messages of a queue": "/api/messages?queue=mail",
            "messages with a finding": "/api/messages?finding=handler_failed",
            "messages of a service, by state": "/api/messages?service_name=mail-worker&state=not_deleted",
            "messages before an early time": f"/api/messages?to={early}",
            "duplicates": "/api/duplicates",
            "stuck": "/api/stuck",
            "stuck and failing": "/api/stuck?stuck_reason=failing,dead_lettered,held",
            "queues": f"/api/queues?{hour}",
            "health": "/api/health",
            "metrics": "/metrics",
        }


def fill(loaded: Loaded, spans: int, bare: BareLoop | None = None) -> None:
    left = spans // SPANS_PER_REQUEST
    while left > 0:
        requests = loaded.traffic.requests(min(left, REQUESTS_PER_FILL))
        left -= len(requests)
        loaded.server.ingest(requests)
        if bare:
            bare.fill(requests)


def compare_ingest(
    verdicts: Verdicts, name: str, loaded: Loaded, bare: BareLoop, spans: int, target: float
) -> None:
    ours = theirs = sent = 0.0
    for _ in range(ROUNDS):
        with loaded.server.paused():
            requests = loaded.traffic.requests(max(1, spans // SPANS_PER_REQUEST // ROUNDS))
            theirs += seconds(bare.ingest, requests)
        ours += seconds(loaded.server.ingest, requests)
        sent += len(requests) * SPANS_PER_REQUEST
    verdicts.at_least(name, theirs / ours, target, f"{sent / ours:,.0f} against {sent / theirs:,.0f} spans/s")


def compare_reads(verdicts: Verdicts, small: Loaded, large: Loaded) -> None:
    for name in small.reads(0):
        pairs = [
            [seconds(each.server.get, each.reads(n)[name]) for each in (small, large)] for n in range(READS)
        ]
        few, many = (p95(times) for times in zip(*pairs, strict=True))
        verdicts.at_most(
            f"{name}, large store / small", many / few, 2, f"p95 {few * 1e3:.1f} and {many * 1e3:.1f} ms"
        )


def read_during_ingest(verdicts: Verdicts, loaded: Loaded, spans: int) -> None:
    paths = [loaded.reads(number) for number in range(10_000)]
    load = threading.Thread(
        target=loaded.server.ingest, args=(loaded.traffic.requests(spans // SPANS_PER_REQUEST),)
    )
    load.start()
    times: dict[str, list[float]] = {}
    for reads in paths:
        for name, path in reads.items():
            times.setdefault(name, []).append(seconds(loaded.server.get, path))
        if not load.is_alive():
            break
    load.join()
    slowest = max(times, key=lambda name: p95(times[name]))
    detail = ", ".join(
        f"{name} {p95(times[name]) * 1e3:.0f} ms" for name in ("timeline", "messages", slowest)
    )
    verdicts.at_most("slowest read at full ingest, p95 in s", p95(times[slowest]), 1, detail)


def compare_long_messages(verdicts: Verdicts, server: Server) -> None:
    """Compares one message of 12,000 steps with ten of 1,200, ingested in alternating rounds."""
    start = time.time_ns() - 12_000 * SECOND
    long_id, long = poison(0, start, 12_000)
    few = many = 0.0
    for turn in range(10):
        short_id, short = poison(turn + 1, start, 1_200)
        few += seconds(server.ingest, short, 1) / 10
        many += seconds(server.ingest, long[turn * 1_200 :][:1_200], 1)
    verdicts.at_most(
        "12,000 steps / 1,200: ingest, one a request", many / few, 20, f"{few:.1f} and {many:.1f} s"
    )
    pairs = [[seconds(server.get, f"/api/messages/{id_}") for id_ in (short_id, long_id)] for _ in range(5)]
    few, many = map(median, zip(*pairs, strict=True))
    verdicts.at_most("12,000 steps / 1,200: timeline", many / few, 20, f"{few:.2f} and {many:.2f} s")


def compare_retention(verdicts: Verdicts, db: Path, loaded: Loaded, bare: BareLoop, spans: int) -> None:
    """Measures ingest while retention erases. The store has enough to erase for the whole measurement."""
    with serving(db, "--retain-healthy", "1s") as server:
        before, inserted = server.spans(), server.json("/api/health")["ingest"]["inserted"]
        compare_ingest(
            verdicts,
            "ingest with retention running / bare loop",
            Loaded(server, loaded.traffic),
            bare,
            spans,
            0.8,
        )
        inserted = server.json("/api/health")["ingest"]["inserted"] - inserted
        verdicts.at_least(
            "spans erased meanwhile / spans ingested", (before + inserted - server.spans()) / inserted, 1
        )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=3_000_000, help="the large store; the small has a tenth")
    sizes = [(spans := parser.parse_args().spans) // 10, spans]
    measured = spans // 20
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, stores = Path(name), []
        for size in sizes:
            server = stack.enter_context(serving(folder / f"{size}.db"))
            stores.append(Loaded(server, Traffic(size, start_for(size + measured // 2, time.time_ns()))))
            bare = stack.enter_context(closing(BareLoop(folder / f"bare-{size}.db")))
            fill(stores[-1], size - measured // 2, bare)
            compare_ingest(verdicts, f"ingest at {size:,} spans / bare loop", stores[-1], bare, measured, 1)
        small, large = stores
        compare_reads(verdicts, small, large)
        read_during_ingest(verdicts, large, measured)
        publishes = compare_journeys(verdicts, [(each.server, each.traffic) for each in stores])
        compare_long_messages(verdicts, small.server)
        verdicts.at_most("server memory at its peak, MB", max(each.server.peak_mb() for each in stores), 300)
        held = large.server.spans() + publishes
        large.server.process.terminate()
        large.server.process.wait()
        verdicts.at_most("disk per span, bytes", (folder / f"{spans}.db").stat().st_size / held, 400)
        compare_retention(verdicts, folder / f"{spans}.db", large, bare, measured)
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
