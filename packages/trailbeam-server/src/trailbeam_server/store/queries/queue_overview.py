"""A few figures of every queue, to rank the queues and to add them up.

That takes every queue's report, so with many queues it is reused for a while, as problems are.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.stuck import StuckReason

from ..problems.evaluation import MAX_REUSE_S, REUSE_FACTOR
from ..reports import (
    DeadLetters,
    QueuePosition,
    QueueReport,
    QueueShare,
    QueueShares,
    QueueSort,
    QueueSubset,
    QueueSums,
    StuckCounts,
)
from .queue_order import Place, position_of

MAX_SHARES = 10
_MAX_KEPT = 6
_WORST_FIRST = "trouble", "unknown", "ok"


class QueueRow(NamedTuple):
    place: Place
    urgency: int
    lost: int
    failing_consumers: int
    needs_attention: int
    less_urgent: int
    succeeded_twice: int
    redelivered: int
    in_sqs: int | None  # None unless `trailbeam sync` has seen the queue
    traffic: int
    needs_sdk: bool
    stuck: StuckCounts
    stuck_from_sources: dict[str, dict[StuckReason, int]]
    dead_letters: list[DeadLetters]

    def position(self, sort: QueueSort) -> QueuePosition:
        if sort == "trouble":
            worst = self.lost, self.failing_consumers, self.needs_attention, self.succeeded_twice
            return position_of(self.place, self.urgency, (*worst, self.redelivered, self.in_sqs or 0))
        return position_of(self.place, 0, (self.traffic,) if sort == "traffic" else ())

    def source(self, name: str) -> Place:
        return self.place._replace(queue=self.place.queue._replace(name=name))

    def is_in(self, subset: QueueSubset | None) -> bool:
        if subset == "less_urgent":
            return self.less_urgent > 0
        return subset is None or self.needs_sdk


def row_of(report: QueueReport) -> QueueRow:
    aws = report.aws
    # A queue that merely lacks the SDK comes last, or it would bury the others.
    lacks_sdk = report.aws_only and report.health == "unknown"
    return QueueRow(
        Place(report.team, Queue.of(report.name, report.region, report.account)),
        len(_WORST_FIRST) if lacks_sdk else _WORST_FIRST.index(report.health),
        report.lost,
        len(report.failing_consumers),
        sum([each.messages for each in report.display.stuck if each.needs_attention]),
        sum([each.messages for each in report.display.stuck if not each.needs_attention]),
        report.succeeded_twice,
        report.redelivered,
        (aws.visible or 0) + (aws.in_flight or 0) + (aws.delayed or 0) if aws else None,
        max(report.sent, report.received),
        report.needs_sdk,
        report.stuck_counts,
        report.stuck_from_sources,
        report.dead_letters,
    )


class Overview:
    """A row for each queue, with their rankings and sums. It never changes, so threads may share it."""

    def __init__(self, reports: Iterable[QueueReport], as_of: int) -> None:
        self._rows, self.as_of = [row_of(report) for report in reports], as_of
        self._rankings: dict[tuple[QueueSort, QueueSubset | None], list[QueueRow]] = {}

    def ranked(self, sort: QueueSort, subset: QueueSubset | None) -> list[QueueRow]:
        if (sort, subset) not in self._rankings:
            rows = [row for row in self._rows if row.is_in(subset)]
            self._rankings[sort, subset] = sorted(rows, key=lambda row: row.position(sort))
        return self._rankings[sort, subset]

    @cached_property
    def sums(self) -> QueueSums:
        rows, places = self._rows, {row.place for row in self._rows}
        by_reason: Counter[StuckReason] = Counter()
        dead_letters: Counter[Place] = Counter()
        counted_twice: Counter[StuckReason] = Counter()
        for row in rows:
            by_reason.update(row.stuck.by_reason)
            for each in row.dead_letters:
                dead_letters[row.source(each.source_queue)] += each.messages
            # A probable dead letter counts for its source and its dead-letter queue, even when gone.
            for name, counts in row.stuck_from_sources.items():
                if row.source(name) in places:
                    counted_twice.update(counts)
        by_reason.subtract(counted_twice)
        return QueueSums(
            queues=len(rows),
            synced=sum(row.in_sqs is not None for row in rows),
            needs_sdk=sum(row.needs_sdk for row in rows),
            polls_failing=sum(row.failing_consumers > 0 for row in rows),
            stuck_counts=StuckCounts(
                by_reason.total(),
                dict(sorted((+by_reason).items())),
                sum(row.stuck.held_overdue for row in rows),
                all(row.stuck.exact for row in rows),
            ),
            needs_attention=sum(row.needs_attention for row in rows) - counted_twice["dead_lettered"],
            less_urgent=sum(row.less_urgent for row in rows),
            failing_or_overdue=_shares(
                Counter(
                    {
                        row.place: row.stuck.by_reason.get("failing", 0) + row.stuck.held_overdue
                        for row in rows
                    }
                )
            ),
            succeeded_twice=_shares(Counter({row.place: row.succeeded_twice for row in rows})),
            dead_letters=_shares(dead_letters),
        )


def _shares(counts: Counter[Place]) -> QueueShares:
    counts = +counts
    largest = [
        QueueShare(queue.name, queue.region or None, queue.account or None, team, messages)
        for (team, queue), messages in counts.most_common(MAX_SHARES)
    ]
    return QueueShares(counts.total(), len(counts), largest)


class _Kept:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.overview: Overview | None = None
        self.until = 0.0


class RecentOverviews:
    """The latest few overviews. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Hashable, _Kept] = {}  # the one that was asked for longest ago comes first

    def get(self, question: Hashable, make: Callable[[], Overview]) -> Overview:
        with self._lock:
            kept = self._kept[question] = self._kept.pop(question, _Kept())
            if len(self._kept) > _MAX_KEPT:
                del self._kept[next(iter(self._kept))]
        # Readers that arrive together wait while the first makes it.
        with kept.lock:
            if kept.overview is None or kept.until <= time.monotonic():
                began, kept.overview = time.monotonic(), None
                kept.overview = make()
                ended = time.monotonic()
                kept.until = ended + min(REUSE_FACTOR * (ended - began), MAX_REUSE_S)
            return kept.overview
