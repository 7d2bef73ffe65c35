"""The thread that stores ingest requests. Requests that are waiting at the same time share one commit."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.timeline.model.arrival import arrived_statuses, arrived_steps
from trailbeam_server.timeline.model.step import Step

from .database import ConflictError, Database, Transaction
from .errors import UnavailableError
from .messages.recording import Recording
from .publishes.recording import record_publishes
from .receipts.recording import record_receipts
from .traces.growing import GrowingTrace, TraceCache
from .traces.kept_tags import leave_tags
from .traces.recording import TraceRecording

# More waiting records than this are refused, so that overload slows the senders and memory stays flat.
MAX_WAITING = 50_000
# A team may always have this many waiting, so that another team's overload does not refuse its spans.
MIN_WAITING_PER_TEAM = 5_000
MAX_PER_COMMIT = 8_192
# A commit waits this long at most for requests that are still being read or decoded.
MAX_LINGER_S = 0.02
_PAUSE_S = 0.02
_TRIES = 12

T = TypeVar("T")


class Stored(NamedTuple):
    inserted: int
    duplicates: int


class Availability(Protocol):
    """What the writer tells of each commit, failure and refusal, so that outages are recorded."""

    def wrote(self) -> None: ...

    def failed(self, cause: str) -> None: ...

    def refused(self, team: str) -> None: ...


class _Request(NamedTuple):
    team: str
    batch: Batch
    size: int
    answer: Future[Stored]


def transact(database: Database, work: Callable[[Transaction], T]) -> T:
    """Runs `work` in a transaction, and again if it conflicts with another server."""
    for attempt in range(_TRIES):
        try:
            with database.writing() as tx:
                return work(tx)
        except ConflictError:
            time.sleep(random.uniform(0, 0.01 * attempt))
    raise UnavailableError("other servers kept writing the same records")


class Writer:
    def __init__(self, database: Database, availability: Availability) -> None:
        self._database, self._availability = database, availability
        self._requests: deque[_Request] = deque()
        self._long_traces = TraceCache()
        self._waiting: Counter[str] = Counter()  # records, by team
        self._accepted = self._answered = 0  # records, since the start
        self._expected: dict[object, float] = {}  # the deadline of each expected request, the latest last
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="trailbeam-writer", daemon=True)
        self._thread.start()

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Makes the next commit wait briefly for a request that this block is about to submit.

        Fewer commits write fewer pages, and a message whose steps share a commit is worked out only once.
        """
        request = object()
        with self._changed:
            self._expected[request] = time.monotonic() + MAX_LINGER_S
        try:
            yield
        finally:
            with self._changed:
                del self._expected[request]
                self._changed.notify()

    def submit(self, team: str, batch: Batch) -> Future[Stored]:
        now = time.time_ns()
        batch = replace(
            batch,
            steps=arrived_steps(batch.steps, now),
            statuses=arrived_statuses(batch.statuses, now),
            publishes=arrived_steps(batch.publishes, now),
        )
        batch.observed = arrived_steps(batch.observed, now)
        request = _Request(team, batch, sum(map(len, batch.kept)), Future())
        # A sender that hangs up cannot cancel: its records share a transaction with others.
        request.answer.set_running_or_notify_cancel()
        if not request.size:
            request.answer.set_result(Stored(0, 0))
            return request.answer
        with self._changed:
            if self._closing or not self._has_room(request):
                self._availability.refused(team)
                raise UnavailableError(
                    "the server is stopping" if self._closing else "the server is overloaded"
                )
            self._requests.append(request)
            self._waiting[team] += request.size
            self._accepted += request.size
            self._changed.notify()
        return request.answer

    def _has_room(self, request: _Request) -> bool:
        own = self._waiting[request.team]
        return (
            not own
            or own + request.size <= MIN_WAITING_PER_TEAM
            or self._waiting.total() + request.size <= MAX_WAITING
        )

    def yield_to_ingest(self, records: int, max_wait_s: float) -> None:
        """Returns once this many more records are stored, or ingest pauses, or the time is up."""
        enough, deadline = self._answered + records, time.monotonic() + max_wait_s
        while (answered := self._answered) < enough and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
            if answered == self._accepted:
                return

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while requests := self._next_requests():
            self._answer(requests)
            self._answered += sum(request.size for request in requests)
            # Otherwise the last records would stay in memory until the next arrive.
            del requests

    def _next_requests(self) -> list[_Request]:
        with self._changed:
            self._changed.wait_for(lambda: self._requests or self._closing)
            self._linger()
            taken, size = [], 0
            while self._requests and size < MAX_PER_COMMIT:
                taken.append(self._requests.popleft())
                size += taken[-1].size
                self._waiting[taken[-1].team] -= taken[-1].size
            return taken

    def _linger(self) -> None:
        deadline = time.monotonic() + MAX_LINGER_S
        while self._expected and self._waiting.total() < MAX_PER_COMMIT:
            left = min(deadline, next(reversed(self._expected.values()))) - time.monotonic()
            if left <= 0:
                return
            self._changed.wait(left)

    def _answer(self, requests: list[_Request]) -> None:
        try:
            repeats, long = transact(self._database, lambda tx: _record(tx, requests, self._long_traces))
        except Exception as error:
            if isinstance(error, UnavailableError):
                self._availability.failed(str(error))
            elif len(requests) > 1:
                # A fault in one request must not fail the others.
                for request in requests:
                    self._answer([request])
                return
            for request in requests:
                request.answer.set_exception(error)
            return
        self._availability.wrote()
        self._long_traces.put(long, time.monotonic_ns())
        for _, batch, size, answer in reversed(requests):
            duplicates = 0
            if repeats:
                own = repeats & Counter(map(id, chain(*batch.kept)))
                repeats -= own
                duplicates = own.total()
            answer.set_result(Stored(size - duplicates, duplicates))


def _record(
    tx: Transaction, requests: list[_Request], long_traces: TraceCache
) -> tuple[Counter[int], dict[tuple[str, bytes], GrowingTrace]]:
    """Stores the requests. Returns the `id()` of each duplicate record, and the long traces that grew."""
    repeats: Counter[int] = Counter()
    recordings, long = [], {}
    for team in sorted({request.team for request in requests}):
        batches = [request.batch for request in requests if request.team == team]
        recording = Recording(tx, team)
        recording.store(
            [step for batch in batches for step in chain(batch.steps, batch.observed)],
            [status for batch in batches for status in batch.statuses],
        )
        republished = record_publishes(tx, team, [each for batch in batches for each in batch.publishes])
        traces = TraceRecording(tx, team, time.time_ns(), long_traces)
        traces.store(
            [arrival for batch in batches for arrival in batch.arrivals],
            [log for batch in batches for log in batch.logs],
        )
        imported = record_receipts(tx, team, [each for batch in batches for each in batch.receipts])
        # Among these are the late steps of erased messages, which may be the only ones to have a tag.
        leave_tags(tx, team, [[each] for each in recording.repeats if isinstance(each, Step)])
        repeats.update(map(id, chain(recording.repeats, republished, imported, traces.repeats)))
        recordings.append(recording)
        long.update(traces.long)
    for recording in recordings:
        recording.count()
    return repeats, long
