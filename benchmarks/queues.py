"""10,000 queues against 1,000. Run with `python -m benchmarks.queues [QUEUES]`, on Linux.

Each queue has one message and a service of its own. Half of the messages are never received, and
`trailbeam sync` has read half of the queues. Then one queue has 20,000 services against 2,000.
Each server runs under the memory cap of `limits.py`.
"""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import msgspec

from trailbeam_server.timeline.model.aws_facts import Depth
from trailbeam_server.timeline.model.aws_readings import Attributes, Reading, SyncReport

from .limits import MAX_PEAK_MB, Trial, capped_server
from .servers import Server, Verdicts, seconds
from .traffic import MS, Process, attribute

ROUNDS = 9
BATCH = 250
PAGES = {
    "a page of queues, by name": "/api/queues?limit=200",
    "a page of queues, worst first": "/api/queues?limit=200&sort=trouble",
    "the totals of all queues": "/api/queue-totals?from=24h",
    "one queue": "/api/queues?queue=reply-00007",
    "problems": "/api/problems",
}
LISTS = {
    "messages": "/api/messages",
    "messages of a queue": "/api/messages?queue=reply-00007",
    "messages of a service": "/api/messages?service_name=caller-7",
    "stuck": "/api/stuck",
    "stuck and failing": "/api/stuck?stuck_reason=failing,dead_lettered,held",
    "duplicates": "/api/duplicates",
}
WHOLE = "/api/queues", "/api/queues?from=180d", "/api/queues?format=csv", "/metrics"


def name_of(number: int) -> str:
    return f"reply-{number:05}"


def fill(server: Server, queues: int) -> None:
    rng, start, requests = random.Random(queues), time.time_ns() - 1_200_000 * MS, []
    for number in range(queues):
        caller, queue = Process(rng, f"caller-{number}"), name_of(number)
        at, id_ = start + number * 600_000 * MS // queues, attribute("messaging.message.id", f"m-{number}")
        spans = caller.call("send", queue, at, [id_])
        if number % 2:
            delivery = id_ + attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
            spans += caller.call(
                "receive", queue, at + 50 * MS, [delivery + attribute("trailbeam.receive_count", 1)]
            )
            spans += caller.call("delete", queue, at + 90 * MS, [delivery])
        requests.append(caller.request(spans))
    # Protobuf requests can be joined.
    server.ingest([b"".join(requests[at : at + BATCH]) for at in range(0, queues, BATCH)], senders=1)
    # These settings give each queue a risk.
    attributes = Attributes(Depth(0), 30, 345_600, 0, max_receive_count=1, dead_letter_queue="dead")
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=120, trust_env=False) as api:
        for first in range(0, queues // 2, BATCH):
            readings = tuple(
                Reading(name_of(n), "eu-west-1", "123456789012", time.time_ns(), attributes=attributes)
                for n in range(first, min(first + BATCH, queues // 2))
            )
            api.post("/v1/sync", json=msgspec.to_builtins(SyncReport(readings))).raise_for_status()


def fill_one_queue(server: Server, services: int) -> None:
    rng, start, requests = random.Random(services), time.time_ns() - 1_200_000 * MS, []
    for number in range(services):
        caller, id_ = Process(rng, f"caller-{number}"), attribute("messaging.message.id", f"m-{number}")
        requests.append(caller.request(caller.call("send", name_of(7), start + number * MS, [id_])))
    server.ingest([b"".join(requests[at : at + BATCH]) for at in range(0, services, BATCH)], senders=1)


def compare_pages(verdicts: Verdicts, small: Server, large: Server, pages: dict[str, str]) -> None:
    """The first read is given apart, since it may rank every queue or count every problem for later ones."""
    for name, path in pages.items():
        times = [(seconds(small.get, path), seconds(large.get, path)) for _ in range(ROUNDS + 1)]
        few, many = (median(each) for each in zip(*times[1:], strict=True))
        detail = f"{many * 1000:.0f} against {few * 1000:.0f} ms; the first took {times[0][1] * 1000:.0f} ms"
        verdicts.at_most(name, many / few, 2, detail)


def compare_scrapes(verdicts: Verdicts, small: Server, large: Server, queues: int) -> None:
    times = [(seconds(small.get, "/metrics"), seconds(large.get, "/metrics")) for _ in range(3)]
    few, many = (median(each) for each in zip(*times, strict=True))
    verdicts.at_most("a scrape, for each queue", many / few / 10, 2)
    verdicts.at_most("a scrape, ms a queue", many * 1000 / queues, 0.2, f"{many:.1f} s")


def read_everything(trial: Trial, queues: int) -> None:
    server = trial.server
    with ThreadPoolExecutor(len(WHOLE)) as pool:
        sizes = [len(body) / 1e6 for body in pool.map(server.get, WHOLE)]
    given = len(server.json("/api/queues?series=false")["queues"])
    trial.verdicts.at_least("queues given to a script, of all", given / queues, 1)
    for command in ("queues", "stuck", "problems"):
        words = (
            sys.executable,
            "-m",
            "trailbeam_server",
            command,
            "--endpoint",
            f"http://127.0.0.1:{server.port}",
        )
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
    detail = f"answers of {', '.join(f'{size:.0f}' for size in sizes)} MB at once"
    trial.verdicts.at_most("peak memory, MB", server.peak_mb(), MAX_PEAK_MB, detail)


def main(queues: int = 10_000) -> bool:
    verdicts = Verdicts()
    print(f"{queues:,} queues against {queues // 10:,}", flush=True)
    with capped_server(verdicts) as small, capped_server(verdicts) as large:
        fill(small.server, queues // 10)
        fill(large.server, queues)
        compare_pages(verdicts, small.server, large.server, PAGES | LISTS)
        compare_scrapes(verdicts, small.server, large.server, queues)
        read_everything(large, queues)
    print(f"{2 * queues:,} services on one queue against {queues // 5:,}", flush=True)
    with capped_server(verdicts) as small, capped_server(verdicts) as large:
        fill_one_queue(small.server, queues // 5)
        fill_one_queue(large.server, 2 * queues)
        compare_pages(verdicts, small.server, large.server, LISTS)
        few, many = (
            min(seconds(each.server.get, "/api/queues") for _ in range(3)) for each in (small, large)
        )
        verdicts.at_most("its report, for each service", many / few / 10, 2, f"{many * 1000:.0f} ms")
        verdicts.at_most("peak memory, MB", large.server.peak_mb(), MAX_PEAK_MB)
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
