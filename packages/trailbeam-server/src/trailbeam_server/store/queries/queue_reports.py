"""Builds the report on each queue: its counts over a range, what is stuck on it now, and its health."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from trailbeam_server.journeys.by_queue import waiting_in
from trailbeam_server.journeys.linking import Linker
from trailbeam_server.problems.answers import Problem
from trailbeam_server.problems.health import Evidence, health_of
from trailbeam_server.problems.query import Problems
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.response.aws_report import aws_report
from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.queue_display import queue_display
from trailbeam_server.timeline.response.version_figures import total_of
from trailbeam_server.timeline.rules.coverage import needs_sdk, only_aws_knows, source_queues

from ..publishes.journeys import records_of
from ..reports import FailingConsumer, Figures, Point, QueueReport
from .bucket_counts import Series, added, percentiles, read_buckets
from .caveats import caveats_on
from .lost_work import count_lost
from .queue_clients import consumers_of, producers_of
from .snapshot import Snapshot
from .undeleted import Undeleted

# Queues are read a batch at a time, which bounds the memory that their counts take.
MAX_BATCH = 500
_MAX_BUCKETS_PER_BATCH = 15_000

_FIGURES = frozenset(Figures.__struct_fields__)


def reports_of(
    snapshot: Snapshot,
    team: str,
    queues: Sequence[Queue],
    starts: range,
    problems: Problems,
    buckets_per_point: int | None,
) -> Iterator[QueueReport]:
    """Yields the reports on these queues, apart from leftovers. No `buckets_per_point` gives no series."""
    size = min(MAX_BATCH, _MAX_BUCKETS_PER_BATCH // max(1, len(starts)))
    points = starts[::buckets_per_point] if buckets_per_point else range(0)
    # Most points of most queues are empty, and they all share these.
    empty = [Point(time=iso(start * SECOND)) for start in points]
    for first in range(0, len(queues), size):
        some = queues[first : first + size]
        if first:
            # Frees the stuck rules that were cached for the previous batch.
            snapshot.context(team).cache.clear()
        batch = _Batch(snapshot, team, some, starts, problems)
        yield from (batch.report(queue, points, empty) for queue in some if not batch.is_leftover(queue))


def add_waiting_publishes(snapshot: Snapshot, report: QueueReport) -> None:
    """Adds the publishes that probably wait in one queue. That takes too many queries for a whole list."""
    queue = Queue.of(report.name, report.region, report.account)
    waiting = list(waiting_in(queue, Linker(records_of(snapshot, report.team))))
    report.waiting_publishes = sum(each.publishes for each in waiting)
    report.display = replace(report.display, waiting_publishes=[each.describe() for each in waiting])


class _Batch:
    """Reads at once what the reports on some of a team's queues need."""

    def __init__(
        self, snapshot: Snapshot, team: str, queues: Sequence[Queue], starts: range, problems: Problems
    ) -> None:
        self._team, self._context = team, snapshot.context(team)
        self._periods = range(starts.start * SECOND, starts.stop * SECOND, starts.step * SECOND)
        aliases = {alias: queue for queue in queues for alias in self._context.aliases_of(queue)}
        self._buckets = read_buckets(snapshot, team, [*queues, *aliases], starts)
        for alias, queue in aliases.items():
            for start, figures in self._buckets[alias].items():
                self._buckets[queue][start] = added([figures, self._buckets[queue].get(start, {})])
        names = {queue.name for queue in queues}
        keys = snapshot.keys_around(team, names)
        self._undeleted = Undeleted(snapshot, team, queues, keys)
        chosen = set(queues)
        sent_here = {id_: key for id_, key in keys.items() if key.source in chosen}
        self._lost = count_lost(snapshot, team, sent_here, self._undeleted.keys_with_gone, self._periods)
        self._problems = problems
        self._caveats: defaultdict[str | None, list[Caveat]] = defaultdict(list)
        for caveat in caveats_on(snapshot, team, names, self._periods.start, self._periods.stop):
            self._note_caveat(caveat)

    def _note_caveat(self, caveat: Caveat) -> None:
        if caveat.queue:
            self._caveats[caveat.queue].append(caveat)
            if dlq := self._context.dead_letter_queue(_queue_of(caveat.queue, caveat)):
                self._caveats[dlq.name].append(caveat)
        elif caveat.service_name is None:
            self._caveats[None].append(caveat)

    def _series(self, queue: Queue) -> Series:
        """Returns the stored counts, with those added that depend on the time."""
        series, moves = self._buckets[queue], self._undeleted.unseen_moves(queue, self._periods)
        later: tuple[tuple[str, Mapping[int, int]], ...] = (
            ("dead_lettered", moves),
            ("probably_dead_lettered", moves),
            ("lost", self._lost.counts.get(queue, {})),
        )
        for name, counts in later:
            for start, number in counts.items():
                figures = series.setdefault(start // SECOND, {})
                figures[name] = figures.get(name, 0) + number
        return series

    def is_leftover(self, queue: Queue) -> bool:
        """Whether stock spans named the queue only in part, and none of their messages is on it in the range.

        Such a span may arrive before the record that gives its message's region and account.
        """
        is_partial = not all(queue) and self._context.facts(queue).only_observed
        return is_partial and not any(self._buckets[queue].values())

    def report(self, queue: Queue, points: range, empty: list[Point]) -> QueueReport:
        facts, undeleted, series = self._context.facts(queue), self._undeleted, self._series(queue)
        whole, stuck, oldest = added(series.values()), undeleted.stuck_counts(queue), undeleted.oldest(queue)
        dead_letters = undeleted.dead_letters(queue)
        blocked_groups, all_blocked_groups = undeleted.blocked_groups(queue)
        caveats = [each for each in self._caveats[queue.name] if _queue_of(queue.name, each).may_be(queue)]
        evidence = Evidence(
            [each for each in self._problems.naming(self._team, queue.name) if self._names(each, queue)],
            caveats + self._caveats[None],
            holds_messages=oldest is not None,
            active=bool(whole),
            lost=whole["lost"],
            all_examined=(self._team, queue) not in self._problems.unexamined,
            unread_topics=self._problems.unread_topics.get((self._team, queue), ()),
        )
        health, reason = health_of(queue, evidence, self._context)
        now, aws_only = self._context.now, not whole and only_aws_knows(queue, self._context)
        causes = [each.cause for each in dead_letters]
        observed = self._context.observed_clients(queue)
        return QueueReport(
            **_figures(whole),
            name=queue.name,
            region=queue.region or None,
            account=queue.account or None,
            team=self._team,
            has_namesake=any(
                each != queue and each.may_be(queue) for each in self._context.known_by_name(queue.name)
            ),
            fifo=queue.name.endswith(".fifo"),
            is_dead_letter_queue=bool(source_queues(queue, self._context)),
            health=health,
            health_reason=reason,
            lost_exact=queue not in self._lost.inexact,
            settings=facts.settings,
            stuck=stuck.total,
            stuck_counts=stuck,
            stuck_from_sources=undeleted.stuck_from_sources(queue),
            oldest=oldest,
            wait=percentiles(whole, "wait "),
            handling=percentiles(whole, "handling "),
            series=[] if aws_only else _points(series, points, empty),
            producers=producers_of(facts, observed, whole),
            consumers=consumers_of(facts, observed, whole),
            failing_consumers=[
                FailingConsumer(
                    each.service_name, each.service_version, each.last_error, iso(each.last_active)
                )
                for each in facts.failing_consumers
            ],
            last_polled=None if facts.last_polled is None else iso(facts.last_polled),
            last_purged=iso(facts.purges[-1][1]) if facts.purges else None,
            blocked_groups=blocked_groups,
            blocked_groups_exact=all_blocked_groups,
            dead_letters=dead_letters,
            aws=aws_report(facts.aws, now) if facts.aws else None,
            aws_only=aws_only,
            needs_sdk=needs_sdk(queue, self._context),
            display=queue_display(health, stuck.by_reason, stuck.held_overdue, facts, causes, now),
        )

    def _names(self, problem: Problem, queue: Queue) -> bool:
        if (problem.region, problem.account) == (queue.region, queue.account):
            return True
        source = _queue_of(problem.queue, problem)
        source = self._context.alias_for(source) or source
        return source._replace(name=queue.name) == queue or (
            problem.queue != queue.name and self._context.dead_letter_queue(source) == queue
        )


def _queue_of(name: str, located: Caveat | Problem) -> Queue:
    return Queue.of(name, located.region, located.account)


def _points(series: Series, starts: range, empty: list[Point]) -> list[Point]:
    if not empty:
        return []
    points = empty.copy()
    by_point = defaultdict(list)
    for start, counts in series.items():
        by_point[(start - starts.start) // starts.step].append(counts)
    for index, some in by_point.items():
        points[index] = Point(**_figures(some[0] if len(some) == 1 else added(some)), time=empty[index].time)
    return points


def _figures(counts: Mapping[str, int]) -> dict[str, int]:
    figures = {name: counts[name] for name in _FIGURES & counts.keys()}
    figures["failed"] = total_of(counts, "failed")
    return figures
