"""A SQLite server against Jaeger with its Badger store. Run with `make bench BENCH=jaeger`, which builds it.

Jaeger runs twice: syncing before it acknowledges, as Trailbeam does, and with its default of not syncing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from tests.support.processes import free_port, running

from .server import READS, ROUNDS
from .servers import Server, Verdicts, p95, seconds, serving
from .traffic import SPANS_PER_REQUEST, Traffic, start_for

PROGRAM = Path(__file__).parents[1] / ".tools/jaeger/jaeger"


@dataclass
class Contender:
    folder: Path
    ingest: Server
    query: Server
    ingest_s: float = 0.0
    cpu_s: float = 0.0
    find_s: list[float] = field(default_factory=list)

    def take(self, requests: list[bytes]) -> None:
        """Ingests the requests. It stays suspended afterwards, so that compaction slows nobody else."""
        process = self.ingest.process
        before = sum(process.cpu_times()[:2])
        process.resume()
        self.ingest_s += seconds(self.ingest.ingest, requests)
        process.suspend()
        self.cpu_s += sum(process.cpu_times()[:2]) - before

    def costs(self, spans: int) -> dict[str, float]:
        """Returns the four costs. Call it once the server has stopped and put its files in order."""
        # Badger's files are sparse, so their length says little.
        disk = sum(path.stat().st_blocks * 512 for path in self.folder.iterdir())
        return {
            "ingest until queryable, µs a span": self.ingest_s / spans * 1e6,
            "CPU, µs a span": self.cpu_s / spans * 1e6,
            "disk, bytes a span": disk / spans,
            "finding a message, p95 in ms": p95(self.find_s) * 1e3,
        }


@contextmanager
def jaeger(folder: Path, durable: bool) -> Iterator[Contender]:
    ports = {name: free_port() for name in ("INGEST_PORT", "QUERY_PORT", "GRPC_PORT")}
    settings = {
        "FOLDER": folder,
        "DURABLE": json.dumps(durable),
        "OTEL_TRACES_SAMPLER": "always_off",
        **ports,
    }
    env = os.environ | {name: str(value) for name, value in settings.items()}
    command = [PROGRAM, "--config", Path(__file__).with_suffix(".yaml")]
    # Badger logs its levels there, whatever the log level.
    with running(command, ports["INGEST_PORT"], env=env, stderr=subprocess.DEVNULL) as process:
        yield Contender(folder, *(Server(ports[name], process.pid) for name in ("INGEST_PORT", "QUERY_PORT")))


def find_in_jaeger(server: Server, message_id: str, services: set[str], since: int) -> set[str]:
    """Returns the IDs of a message's spans. Jaeger searches one service at a time, so it is told which."""
    search = {"tags": json.dumps({"messaging.message.id": message_id}), "start": since // 1000}
    paths = [f"/api/traces?{urlencode(search | {'service': service})}" for service in services]
    return {
        span["spanID"] for path in paths for trace in server.json(path)["data"] for span in trace["spans"]
    }


def time_finding(ours: Contender, peers: list[Contender], traffic: Traffic) -> None:
    # The latest sampled messages are not stored, because senders wait for a full request.
    for message_id in traffic.sample[: len(traffic.sample) * 3 // 4][:READS]:
        began = time.perf_counter()
        events = ours.query.json(f"/api/messages/{message_id}")["events"]
        ours.find_s.append(time.perf_counter() - began)
        events = [event for event in events if "span" in event]  # the others are inferred
        services = {(event.get("producer") or event["consumer"])["service_name"] for event in events}
        for peer in peers:
            began = time.perf_counter()
            found = find_in_jaeger(peer.query, message_id, services, traffic.start - 10**9)
            peer.find_s.append(time.perf_counter() - began)
            if found != {event["span"]["span_id"] for event in events}:
                raise RuntimeError(f"Jaeger and Trailbeam found different spans of {message_id}")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000)
    per_round = parser.parse_args().spans // SPANS_PER_REQUEST // ROUNDS
    spans, verdicts = per_round * ROUNDS * SPANS_PER_REQUEST, Verdicts()
    traffic = Traffic(spans, start_for(spans, time.time_ns() - 60 * 10**9))
    with tempfile.TemporaryDirectory() as name:
        with ExitStack() as stack:
            (folder := Path(name, "trailbeam")).mkdir()
            server = stack.enter_context(serving(folder / "store.db"))
            ours = Contender(folder, server, server)
            durable = stack.enter_context(jaeger(Path(name, "durable"), durable=True))
            default = stack.enter_context(jaeger(Path(name, "default"), durable=False))
            for _ in range(ROUNDS):
                requests = traffic.requests(per_round)
                for each in (ours, durable, default):
                    each.take(requests)
            for each in (ours, durable, default):
                each.ingest.process.resume()
            time_finding(ours, [durable, default], traffic)
        for cost, own in ours.costs(spans).items():
            theirs, unsynced = durable.costs(spans)[cost], default.costs(spans)[cost]
            detail = f"{own:,.1f} against {theirs:,.1f}; {unsynced:,.1f} if Jaeger does not sync"
            verdicts.at_most(f"{cost} / Jaeger", own / theirs, 1, detail)
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
