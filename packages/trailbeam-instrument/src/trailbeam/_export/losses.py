"""Counts of dropped records, which are reported to the server so that it can tell a gap from silence."""

from collections.abc import Iterable
from typing import NamedTuple

from trailbeam._model.process import Interval
from trailbeam._model.records import MessageRecord, SpanAttributes, StatusRecord
from trailbeam._sqs.queues import Queue

MAX_QUEUES = 100


class Loss(NamedTuple):
    """What is missing from one queue over one period. `queue` is None if none can be named."""

    start_ns: int
    end_ns: int
    queue: Queue | None
    spans: int
    calls: int = 0
    values: int = 0
    publishes: int = 0

    def plus(self, other: "Loss | None") -> "Loss":
        if other is None:
            return self
        return Loss(
            min(self.start_ns, other.start_ns),
            max(self.end_ns, other.end_ns),
            self.queue,
            self.spans + other.spans,
            self.calls + other.calls,
            self.values + other.values,
            self.publishes + other.publishes,
        )

    def at_most(self, spans: int) -> "Loss":
        return self._replace(
            spans=min(self.spans, spans),
            calls=min(self.calls, spans),
            values=0,
            publishes=min(self.publishes, spans),
        )

    @property
    def total(self) -> int:
        """The spans of all scopes."""
        return self.spans + self.calls + self.publishes

    def record(self, cause: str) -> StatusRecord:
        attributes: SpanAttributes = {
            "trailbeam.lost.spans": self.spans,
            "trailbeam.lost.cause": cause,
            "trailbeam.lost.calls": self.calls or None,
            "trailbeam.lost.values": self.values or None,
            "trailbeam.lost.publishes": self.publishes or None,
        }
        return StatusRecord("loss", self.queue, Interval(self.start_ns, self.end_ns), attributes)


def losses_of(records: Iterable[MessageRecord]) -> list[Loss]:
    """Returns what each queue would lose if these records were dropped. Publishes count under no queue."""
    by_queue: dict[Queue | None, list[MessageRecord]] = {}
    for record in records:
        by_queue.setdefault(None if record.kind == "publish" else record.queue, []).append(record)
    losses = []
    for queue, group in by_queue.items():
        start_ns = min([record.interval.start_ns for record in group])
        end_ns = max([record.interval.end_ns for record in group])
        count = sum([len(record.message_ids) for record in group])
        losses.append(Loss(start_ns, end_ns, queue, count if queue else 0, publishes=0 if queue else count))
    return losses


class PendingLosses:
    """The losses that are not yet reported, summed by queue and cause."""

    def __init__(self) -> None:
        self._by_queue: dict[Queue | None, dict[str, Loss]] = {None: {}}

    def add(self, cause: str, loss: Loss) -> None:
        if loss.queue not in self._by_queue and len(self._by_queue) > MAX_QUEUES:
            loss = loss._replace(queue=None)
        by_cause = self._by_queue.setdefault(loss.queue, {})
        by_cause[cause] = loss.plus(by_cause.get(cause))

    def take(self) -> list[tuple[str, Loss]]:
        by_queue, self._by_queue = self._by_queue, {None: {}}
        return [each for by_cause in by_queue.values() for each in by_cause.items()]
