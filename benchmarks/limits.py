"""What one caller can do to a server. Run with `python -m benchmarks.limits [SCENARIO...]`, on Linux.

Each scenario gets a new server with 1,024 file descriptors and a memory cap, and fails if its peak resident
memory passes `MAX_PEAK_MB`. To add one, write a function that takes a `Trial`, and list it in
`SCENARIOS`.
"""

import json
import random
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, starmap
from pathlib import Path

import httpx

from tests.support.processes import eventually, free_port, running
from trailbeam_server.store import MAX_READ_STEPS, open_store
from trailbeam_server.store.tokens import create_token

from .servers import Server, Verdicts, seconds
from .traffic import MS, Process, Traffic, attribute, field, start_for

MAX_PEAK_MB = 400
# The cap counts memory that is reserved and never used, such as threads' stacks, so it is above the target.
MEMORY_CAP = 768 * 2**20
DESCRIPTORS = 1024
LONGEST = MAX_READ_STEPS // 3  # the most deliveries of three spans that a timeline orders
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@dataclass
class Trial:
    server: Server
    db: Path
    log: Path
    verdicts: Verdicts

    def connect(self, sent: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.server.port), timeout=120)
        connection.sendall(sent)
        return connection

    def cpu_s(self) -> float:
        return sum(self.server.process.cpu_times()[:2])


@contextmanager
def capped_server(verdicts: Verdicts) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as errors:
        port, db = free_port(), Path(folder, "store.db")
        limits = f'ulimit -n {DESCRIPTORS} && ulimit -d {MEMORY_CAP // 1024} && exec "$@"'
        serve = sys.executable, "-m", "trailbeam_server", "serve", "--port", port, "--db", db, "--keep-traces"
        command = "sh", "-c", limits, "sh", *serve
        with running(command, port, stdout=subprocess.DEVNULL, stderr=errors) as process:
            yield Trial(Server(port, process.pid), db, log, verdicts)


def usual_traffic(requests: int) -> list[bytes]:
    return Traffic(1, start_for(512 * requests, time.time_ns())).requests(requests)


def get_request(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def get_when_free(server: Server, path: str) -> bytes:
    """Repeats a read while the server answers 503, for up to two minutes."""
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=120, trust_env=False) as api:
        answer = eventually(lambda: (got := api.get(path)).status_code != 503 and got, timeout=120)
    return answer.raise_for_status().content


def stalled_upload(headers: str = "") -> bytes:
    """Returns the first 24 MiB of a request of 30 MiB."""
    head = f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Type: application/json\r\n"
    return f"{head}Content-Length: {30 * 2**20}\r\n\r\n".encode() + b" " * (24 * 2**20)


def idle_connections(trial: Trial) -> None:
    """1,100 connections send nothing."""
    requests = usual_traffic(4)
    with ExitStack() as stack:
        idle = [stack.enter_context(trial.connect()) for _ in range(1100)]
        trial.verdicts.at_most("  seconds to ingest meanwhile", seconds(trial.server.ingest, requests), 5)
        waited = seconds(lambda: [connection.recv(1) for connection in idle])
    trial.verdicts.at_most("  seconds until all are closed", waited, 13)
    trial.verdicts.at_most("  log, KB", trial.log.stat().st_size / 1000, 1)


def stalled_uploads(trial: Trial) -> None:
    """Two uploads of one team stall at 24 MiB."""
    with open_store(str(trial.db)) as store:
        shop, bank = (create_token(store, "ingest", [team]) for team in ("shop", "bank"))
        reader = create_token(store, "read", ["bank"])
    stalled, requests = stalled_upload(f"Authorization: Bearer {shop}\r\n"), usual_traffic(70)
    with httpx.Client(base_url=f"http://127.0.0.1:{trial.server.port}", timeout=120, trust_env=False) as api:
        eventually(lambda: api.get("/api/messages").status_code == 401)
        with trial.connect(stalled), trial.connect(stalled):
            headers = PROTOBUF | {"Authorization": f"Bearer {bank}"}
            # Protobuf requests can be joined, which makes the last of these about 20 MiB.
            bodies = [*requests[:20], b"".join(requests[20:])]
            refused = sum(api.post("/v1/traces", content=each, headers=headers).is_error for each in bodies)
        time.sleep(6)  # an outage is recorded within 5 s
        outages = api.get("/api/health", headers={"Authorization": f"Bearer {reader}"}).json()["outages"]
    trial.verdicts.at_most("  another team's refused requests", refused, 0)
    trial.verdicts.at_most("  another team's outages", len(outages), 0)


def abandoned_reads(trial: Trial) -> None:
    """Eight slow reads run, and their clients hang up."""
    server, slow = trial.server, "/api/service-map"
    server.ingest(usual_traffic(120))
    timeline = "/api/messages/" + server.json("/api/messages?limit=1")["messages"][0]["message_id"]
    before = trial.cpu_s()
    one_s = seconds(server.get, slow)
    one_cpu_s = trial.cpu_s() - before
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(trial.connect(get_request(slow)))
        waited = max(seconds(server.get, path) for path in (timeline, "/api/health"))
    before = trial.cpu_s()
    eventually(lambda: server.process.cpu_percent(0.5) < 5)
    trial.verdicts.at_most(
        "  a timeline or health meanwhile, in slow reads", waited / one_s, 1, f"{waited:.2f} s"
    )
    trial.verdicts.at_most("  CPU after the hang-up, in slow reads", (trial.cpu_s() - before) / one_cpu_s, 1)


def poison(deliveries: int, kinds: tuple[str, ...], via_lambda: bool = False) -> list[bytes]:
    """Returns the requests of the message `poison`, whose every delivery has steps of these kinds."""
    rng = random.Random(1)
    consumer, spans, start = Process(rng, "poisoned"), [], time.time_ns() - deliveries * 1000 * MS
    for number in range(deliveries):
        shared = attribute("messaging.message.id", "poison")
        shared += attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
        if via_lambda:
            shared += attribute("trailbeam.via", "lambda")
            consumer.scope = f"{number:08}{consumer.scope[8:]}"
        own = {
            "receive": attribute("trailbeam.receive_count", number + 1),
            "outcome": attribute("trailbeam.outcome", "error"),
            "change_visibility": attribute("trailbeam.visibility_timeout_s", 0),
        }
        for place, kind in enumerate(kinds):
            spans += consumer.call(
                kind, "mail", start + (1000 * number + 50 * place) * MS, [shared + own[kind]]
            )
    return [consumer.request(spans[at : at + 512]) for at in range(0, len(spans), 512)]


def long_message(deliveries: int, *kinds: str, via_lambda: bool = False) -> Callable[[Trial], None]:
    def scenario(trial: Trial) -> None:
        server = trial.server
        server.ingest(poison(deliveries, kinds, via_lambda))
        with ThreadPoolExecutor(2) as pool:
            body, _ = pool.map(server.get, ["/api/messages/poison"] * 2)
        timeline = json.loads(body)
        page = server.get(f"/api/messages/poison?from_event={deliveries}")
        server.get("/api/export?message_id=poison&offset=0")
        events = len(timeline["events"])
        sizes = f"{len(body) / 1e6:.2f} MB with {events:,} events; a page {len(page) / 1e6:.0f} MB"
        trial.verdicts.at_least("  deliveries counted, of all", timeline["deliveries"] / deliveries, 1, sizes)

    through = " through Lambda" if via_lambda else ""
    scenario.__doc__ = (
        f"A message has {deliveries:,} deliveries{through}, in {deliveries * len(kinds):,} spans."
    )
    return scenario


def large_spans(spans: Iterable[tuple[bytes, int]]) -> bytes:
    """Returns a request with a span of 1.2 KB for each trace ID and number."""
    rng, start = random.Random(1), time.time_ns() - 60_000 * MS

    def span(trace_id: bytes, number: int) -> bytes:
        ids = field(1, trace_id) + field(2, (number + 1).to_bytes(8)) + field(4, (number // 10).to_bytes(8))
        times = struct.pack("<BQBQ", 0x39, start + number * MS, 0x41, start + (number + 1) * MS)
        attributes = b"".join(attribute(f"field.{n}", rng.randbytes(20).hex()) for n in range(20))
        return field(2, ids + field(5, b"load row") + times + attributes)

    resource = field(1, attribute("service.name", "import", 1))
    return field(1, resource + field(2, b"".join(starmap(span, spans))))


def many_long_traces(trial: Trial) -> None:
    """One request adds a span to each of 30 traces of 5,000 spans."""
    trace_ids = [bytes([number + 1]) * 16 for number in range(30)]
    for trace_id in trace_ids:
        trial.server.ingest([large_spans((trace_id, number) for number in range(5000))])
    trial.server.ingest([large_spans((trace_id, 5000) for trace_id in trace_ids)])
    counts = [each["span_count"] for each in trial.server.json("/api/traces")["traces"]]
    trial.verdicts.at_least("  spans stored, of all", sum(counts) / (30 * 5001), 1)


def largest_trace(trial: Trial) -> None:
    """A trace of 50,000 spans and 60 MiB is read by three clients at once, of which one takes no answer."""
    trace_id = b"\x01" * 16
    batches = (range(at, at + 500) for at in range(0, 50_000, 500))
    trial.server.ingest([large_spans((trace_id, number) for number in batch) for batch in batches])
    path = f"/api/traces/{trace_id.hex()}"
    stored_mb = trial.server.peak_mb()
    # Until the stalled answer is dropped, the server asks that team's other large reads to try again.
    with trial.connect(get_request(path)), ThreadPoolExecutor(2) as pool:
        body, _ = pool.map(partial(get_when_free, trial.server), [path] * 2)
    first = json.loads(body)
    rest = trial.server.json(f"{path}?offset={first['next_offset']}")["spans"] if first["next_offset"] else []
    detail = f"{len(body) / 1e6:.0f} MB in the first answer; storing it peaked at {stored_mb:.0f} MB"
    trial.verdicts.at_least("  spans given, of all", len(first["spans"] + rest) / 50_000, 1, detail)


def everything_at_once(trial: Trial) -> None:
    """The longest timeline is read during usual ingest, slow reads, stalled uploads and idle connections."""
    server, requests = trial.server, usual_traffic(60)
    server.ingest(requests[:40] + poison(LONGEST, ("receive", "outcome", "change_visibility")))
    with ThreadPoolExecutor(1) as pool:
        timeline = pool.submit(server.json, "/api/messages/poison")
        # The server closes such connections after 10 s, so they are renewed.
        for request in cycle(requests[40:]):
            with ExitStack() as stack:
                for sent in (*[b""] * 800, stalled_upload(), *[get_request("/api/traces/facets")] * 8):
                    stack.enter_context(trial.connect(sent))
                server.ingest([request])
                if wait([timeline], timeout=8).done:
                    break
    trial.verdicts.at_least("  deliveries counted, of all", timeline.result()["deliveries"] / LONGEST, 1)


SCENARIOS: dict[str, Callable[[Trial], None]] = {
    "idle": idle_connections,
    "uploads": stalled_uploads,
    "reads": abandoned_reads,
    "whole": long_message(12_000, "receive", "outcome", "change_visibility"),
    "poison": long_message(40_000, "receive"),
    "lambda": long_message(40_000, "receive", "outcome", via_lambda=True),
    "longest": long_message(LONGEST, "receive", "outcome", "change_visibility"),
    "excerpt": long_message(40_000, "receive", "outcome", "change_visibility"),
    "trace": largest_trace,
    "traces": many_long_traces,
    "together": everything_at_once,
}


def main(names: list[str]) -> bool:
    # This process holds the other end of every connection.
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * DESCRIPTORS, allowed), allowed))
    verdicts = Verdicts()
    for name in names or SCENARIOS:
        print(f"{name}: {SCENARIOS[name].__doc__}", flush=True)
        with capped_server(verdicts) as trial:
            SCENARIOS[name](trial)
            verdicts.at_most("  peak memory, MB", trial.server.peak_mb(), MAX_PEAK_MB)
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
