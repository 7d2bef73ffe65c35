"""Holds everything that waits to be sent, under one memory limit, and counts what did not fit."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import NamedTuple, Protocol

from trailbeam._export.losses import Loss, PendingLosses, losses_of
from trailbeam._guard import warn_once
from trailbeam._locks import call_locked, locked
from trailbeam._model.hashing import Hasher
from trailbeam._model.records import MessageRecord, Record, StatusRecord, size_of

# Lost calls get causes of their own, because the server reads any other loss as a gap in timelines.
CALLS_PREFIX = "calls_"
# The exporter returns room to the buffer in steps of this size, to take the lock less often.
_FREE_STEP_BYTES = 64_000
# The most that the batches and the records' peak may take together, as a multiple of the buffer's limit.
_MAX_FOOTPRINT = 4 / 3


class ExportBatch(NamedTuple):
    """The compressed body of one request. A retry sends the same bytes, so its spans keep their IDs."""

    body: bytes
    # What is lost if the server refuses it.
    contents: Sequence[Loss]
    # The losses that it reports, each with its cause. If it is refused, they must be reported again.
    reports: Sequence[tuple[str, Loss]] = ()
    # Set only on a batch of calls: tells their trees that the server refused them.
    on_calls_refused: Callable[[], None] | None = None

    @property
    def size(self) -> int:
        return len(self.body) + 150 * (1 + len(self.contents) + len(self.reports))


class CallBacklog(Protocol):
    """The calls that wait in a buffer. They share its memory limit, and are dropped before any message."""

    # How many calls have left `waiting` so far.
    gone: int

    @property
    def waiting(self) -> Sized: ...
    def make_room(self, size: int) -> None: ...
    def ended(self) -> int: ...


class CallSource(Protocol):
    """What the exporter asks of the call trees, which it never imports."""

    def report_open(self, buffer: "Buffer") -> None: ...
    def pack(self, buffer: "Buffer", resource: Mapping[str, str], hasher: Hasher) -> None: ...


class Buffer:
    """Any thread adds records. The exporter turns them into batches, which are over ten times smaller.

    A full buffer drops captured values and then calls, oldest first. Only then does it drop new records.
    """

    def __init__(self, limit: int, on_activity: Callable[[], None]) -> None:
        self.limit = limit
        self.lock = threading.RLock()
        # Each with the size that it was counted at.
        self.records: deque[tuple[Record, int]] = deque()
        self.batches: deque[ExportBatch] = deque()
        self.record_bytes = 0
        self.spans_lost = 0
        # When the latest message record came, by `time.monotonic`. The exporter clears it as it takes them.
        self.last_message_at: float | None = None
        # Whether any of those records is neither a send nor a publish.
        self.has_consumer_records = False
        # Called when either of those two is first set.
        self._on_activity = on_activity
        # None until a call is recorded.
        self.calls: CallBacklog | None = None
        self._batch_bytes = self._peak_record_bytes = 0
        self._losses = PendingLosses()

    def add(self, record: Record) -> None:
        fits = call_locked(self.lock, self._append, record, size_of(record))
        if not isinstance(record, MessageRecord):
            return
        is_news = self.last_message_at is None
        self.last_message_at = time.monotonic()
        if not self.has_consumer_records and record.kind not in ("send", "publish"):
            is_news = self.has_consumer_records = True
        if is_news:
            self._on_activity()
        if not fits:
            self.count_loss("buffer_full", *losses_of([record]))
            warn_once("the buffer is full, so new records are dropped and counted; see TRAILBEAM_BUFFER_MB")

    def _append(self, record: Record, size: int) -> bool:
        if self.calls:
            self.calls.make_room(size)
        # Purges and redrives are always kept: they are rare, and a count could not replace one.
        if fits := self.record_bytes + self._batch_bytes < self.limit or isinstance(record, StatusRecord):
            self.record_bytes += size
            self.records.append((record, size))
        return fits

    def room(self) -> int:
        """Returns how many bytes the records and batches leave for calls."""
        return self.limit - self.record_bytes - self._batch_bytes

    def has_room_for_batches(self) -> bool:
        """Whether more records may be turned into batches.

        Memory that records once took stays with the program's threads, and the exporter's thread cannot
        reuse it for batches. So the limit counts the records' peak, and not only their present size.
        """
        peak = max(self._peak_record_bytes, self.record_bytes)
        return not self.batches or peak + self._batch_bytes < self.limit * _MAX_FOOTPRINT

    def take_records(self) -> Iterator[tuple[Record, int]]:
        """Removes the records that are here now, and yields each with its size."""
        self._peak_record_bytes = max(self._peak_record_bytes, self.record_bytes)
        freed = 0
        try:
            for _ in range(len(self.records)):
                taken = self.records.popleft()
                freed += taken[1]
                yield taken
                if freed >= _FREE_STEP_BYTES:
                    step, freed = freed, 0
                    self._free(step)
        finally:
            self._free(freed)

    @locked
    def _free(self, size: int) -> None:
        self.record_bytes -= size

    def add_batch(self, batch: ExportBatch) -> None:
        self._batch_bytes += batch.size
        self.batches.append(batch)

    def remove_first_batch(self) -> None:
        self._batch_bytes -= self.batches.popleft().size

    @locked
    def count_loss(self, cause: str, *losses: Loss) -> None:
        for loss in losses:
            self.spans_lost += loss.total
            self._losses.add(cause if loss.spans or loss.publishes else CALLS_PREFIX + cause, loss)

    @locked
    def queue_loss_report(self, cause: str, loss: Loss) -> None:
        """Has a loss reported again, without counting it again."""
        self._losses.add(cause, loss)

    @locked
    def take_losses(self) -> list[tuple[str, Loss]]:
        return self._losses.take()

    def pending_spans(self) -> int:
        """Returns how many message spans, publishes and calls the server has yet to accept."""
        records = [record for record, _ in self.records.copy() if isinstance(record, MessageRecord)]
        in_records = sum(len(record.message_ids) for record in records if not record.withdrawn)
        in_batches = sum(each.total for batch in self.batches.copy() for each in batch.contents)
        return in_records + in_batches + (self.calls.ended() if self.calls else 0)
