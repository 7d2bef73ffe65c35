"""The state that all requests to one server share."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store import READ_DEADLINE_S, Store
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.rules.context import Settings

MAX_REJECTIONS = 10


class Rejection(Struct, frozen=True):
    cause: str
    last_at: str


class IngestCounts(Struct):
    """Counts since this server started. `requests` and `refused` count requests, and the others spans."""

    requests: int = 0
    inserted: int = 0
    duplicates: int = 0
    ignored: int = 0
    rejected: int = 0
    refused: int = 0
    recent_rejections: list[Rejection] = []


class IngestLog:
    """Counts ingest requests, and keeps the latest causes of rejections for `/api/health`.

    Exporters rarely show an OTLP response to anyone, so this is where users find those causes.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[str, Counter[str]] = {}
        self._causes: dict[str, dict[str, int]] = {}

    def accepted(self, team: str, batch: Batch, inserted: int, duplicates: int) -> None:
        counts = {"ignored": batch.ignored, "rejected": batch.rejected}
        self._note(team, batch.causes, inserted=inserted, duplicates=duplicates, **counts)

    def refused(self, team: str, cause: str) -> None:
        self._note(team, [cause], refused=1)

    def _note(self, team: str, causes: list[str], **counts: int) -> None:
        with self._lock:
            self._counts.setdefault(team, Counter()).update(requests=1, **counts)
            recent = self._causes.setdefault(team, {})
            for cause in causes:
                recent[cause] = time.time_ns()
                if len(recent) > MAX_REJECTIONS:
                    del recent[min(recent, key=recent.__getitem__)]

    def counts(self, teams: Sequence[str]) -> IngestCounts:
        with self._lock:
            counts = sum((self._counts.get(team, Counter()) for team in teams), Counter[str]())
            causes = [(at, cause) for team in teams for cause, at in self._causes.get(team, {}).items()]
        recent = [Rejection(cause, iso(at)) for at, cause in sorted(causes, reverse=True)]
        return IngestCounts(**counts, recent_rejections=recent[:MAX_REJECTIONS])


@dataclass(frozen=True)
class Timeouts:
    """How long the server waits for a client, and how long it works for one."""

    idle_s: float = 10  # for a request's headers, and for the next bytes of its body
    transfer_s: float = 60  # for a whole body, and for a client to take more of its answer
    # Longer than the idle timeout of common load balancers, which otherwise reuse a closing connection.
    keep_alive_s: int = 75
    slow_transfer_s: float = 2  # a transfer that takes longer is dropped if its memory is needed
    read_s: float = READ_DEADLINE_S
    large_read_s: float = 60


@dataclass(frozen=True)
class Service:
    store: Store
    settings: Settings = field(default_factory=Settings)
    hash_key: str | None = field(default=None, repr=False)
    exposed: bool = False  # listens beyond loopback
    trace_url: str | None = None
    keep_traces: bool = False
    ingest: IngestLog = field(default_factory=IngestLog)
    timeouts: Timeouts = Timeouts()
