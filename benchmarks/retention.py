"""What retention costs while it has nothing to erase, and the size of a receipt.

Run with `python -m benchmarks.retention`. Ingest during retention is in `benchmarks.server`.
"""

import random
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import Periods, Policy, Store, open_store
from trailbeam_server.store.maintenance.retention import SWEEP_EVERY_S, Retention
from trailbeam_server.timeline.model.times import LATEST, SECOND

from .servers import Verdicts
from .traffic import MS, Process, Traffic, attribute, start_for

GROUPS = 4000
IDLE_S = 1800
REQUESTS = 120
HEALTHY = Periods(SECOND)


def fill(store: Store, requests: Iterable[bytes]) -> None:
    for body in requests:
        store.submit("default", batch_of(body, PROTOBUF)).result()


def blocked_groups(start: int) -> Iterator[bytes]:
    """Yields requests for FIFO groups that each have an undeleted message, and then three healthy ones."""
    rng = random.Random(0)
    process, spans = Process(rng, "jobs"), []
    for group in range(GROUPS):
        for number in range(4):
            own = attribute("messaging.message.id", str(uuid.UUID(bytes=rng.randbytes(16))))
            own += attribute("trailbeam.group_id", str(group))
            delivery = own + attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
            at = start + number * 60 * SECOND
            spans += process.call("send", "jobs.fifo", at, [own])
            first = attribute("trailbeam.receive_count", 1)
            spans += process.call("receive", "jobs.fifo", at + 50 * MS, [delivery + first])
            spans += process.call("delete", "jobs.fifo", at + 99 * MS, [delivery] if number else [])
        if len(spans) > 500 or group == GROUPS - 1:
            yield process.request(spans)
            spans = []


def idle(verdicts: Verdicts, db: Path) -> None:
    """Sweeps as a server would in half an hour, without waiting in between."""
    with open_store(str(db)) as store:
        fill(store, blocked_groups(time.time_ns() - 3600 * SECOND))
        retention, now = Retention(store.database, Policy(healthy=HEALTHY)), time.time_ns() + 5 * SECOND
        began = time.process_time()
        erased = sum(retention.sweep(now + after * SECOND) for after in range(0, IDLE_S, SWEEP_EVERY_S))
        share = (time.process_time() - began) / IDLE_S
    verdicts.at_most(f"{GROUPS:,} blocked FIFO groups, % of a core", 100 * share, 1)
    verdicts.at_most("  spans erased", erased, 0)


def receipt_size(verdicts: Verdicts, db: Path) -> None:
    with open_store(str(db)) as store:
        fill(store, Traffic(1, start_for(512 * REQUESTS, time.time_ns() - 3600 * SECOND)).requests(REQUESTS))
        Retention(store.database, Policy(healthy=HEALTHY, receipts=LATEST)).sweep(time.time_ns() + 5 * SECOND)
        with store.database.reading() as connection:
            pages = "SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%receipt%'"
            size = connection.exec_driver_sql(pages).scalar_one()
            count = connection.exec_driver_sql("SELECT count(*) FROM receipts").scalar_one()
    verdicts.at_most("disk per receipt, bytes", size / count, 150, f"{count:,} receipts")


def main() -> bool:
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as folder:
        idle(verdicts, Path(folder, "idle.db"))
        receipt_size(verdicts, Path(folder, "receipts.db"))
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
