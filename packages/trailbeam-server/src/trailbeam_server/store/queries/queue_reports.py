"""Builds the report on each queue: its counts over a range, what is stuck on it now, and its health."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from trailbeam_server.journeys.by_queue import waiting_in
from trailbeam_server.journeys.linking import Linker
from trailbeam_server.problems.answers import Problem
from trailbeam_server.problems.health import Evidence, health_of
from trailbeam_server.problems.query import Problems
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.response.aws_report import aws_report
from trailbeam_server.timeline.response.caveats import Caveat, each_outage_once
from trailbeam_server.timeline.response.queue_display import queue_display
from trailbeam_server.timeline.rules.coverage import needs_sdk, only_aws_knows, source_queues

from ..messages.counters import BUCKET_WIDTHS_S
from ..messages.version_counts import by_version
from ..publishes.journeys import records_of
from ..reports import (
    FailingConsumer,
    Figures,
    Point,
    QueueReport,
    QueuesReport,
)
from .bucket_counts import Series, added, percentiles, read_buckets
from .caveats import find_caveats
from .lost_work import count_lost
from .queue_clients import consumers_of, producers_of
from .snapshot import Snapshot
from .undeleted import Undeleted

MAX_POINTS = 180

_FIGURES = frozenset(Figures.__struct_fields__)


def report_queues(
    snapshot: Snapshot,
    problems: Problems,
    since: int,
    until: int,
    name: str | None,
    region: str | None,
    account: str | None,
    series: bool,
) -> QueuesReport:
    width = next(
        (each for each in BUCKET_WIDTHS_S if until - since <= MAX_POINTS * each * SECOND),
        BUCKET_WIDTHS_S[-1],
    )
    starts = range(since // (width * SECOND) * width, -(-until // (width * SECOND)) * width, width)
    since, until = starts.start * SECOND, starts.stop * SECOND
    caveats = find_caveats(snapshot, [name] if name else [], region, account, since, until)
    # Each row says this itself.
    caveats = [each for each in caveats if each.code != "not_recorded"]
    reports = []
    for team in snapshot.teams:
        chosen = [queue for queue in snapshot.context(team).known_queues if queue.fits(name, region, account)]
        of_team = _TeamReports(snapshot, team, chosen, starts, problems, caveats)
        reports += [of_team.report(queue, series) for queue in chosen if not of_team.is_leftover(queue)]
    for report in reports if name else ():
        _count_waiting_publishes(snapshot, report)
    return QueuesReport(iso(since), iso(until), width, reports, each_outage_once(caveats))


def _count_waiting_publishes(snapshot: Snapshot, report: QueueReport) -> None:
    """Adds them to one report. That takes dozens of queries, which a list of every queue cannot afford."""
    queue = Queue(report.name, report.region or "", report.account or "")
    waiting = list(waiting_in(queue, Linker(records_of(snapshot, report.team))))
    report.waiting_publishes = sum(each.publishes for each in waiting)
    report.display = replace(report.display, waiting_publishes=[each.describe() for each in waiting])


class _TeamReports:
    """Reads at once what the reports on some of a team's queues need."""

    def __init__(
        self,
        snapshot: Snapshot,
        team: str,
        queues: list[Queue],
        starts: range,
        problems: Problems,
        caveats: Sequence[Caveat],
    ) -> None:
        self._team, self._context, self._starts = team, snapshot.context(team), starts
        self._periods = range(starts.start * SECOND, starts.stop * SECOND, starts.step * SECOND)
        self._buckets = read_buckets(snapshot, team, [*queues, *self._context.aliases], starts)
        for alias, queue in self._context.aliases.items():
            for start, figures in self._buckets[alias].items():
                self._buckets[queue][start] = added([figures, self._buckets[queue].get(start, {})])
        self._undeleted = Undeleted(snapshot, team, queues)
        self._lost = count_lost(snapshot, team, set(queues), self._undeleted.keys_with_gone, self._periods)
        self._problems: defaultdict[str, list[Problem]] = defaultdict(list)
        self._unexamined, self._unread_topics = problems.unexamined, problems.unread_topics
        for problem in problems.problems:
            for name in {problem.queue, *problem.dead_letter_queues} if problem.team == team else ():
                self._problems[name].append(problem)
        self._caveats: defaultdict[str | None, list[Caveat]] = defaultdict(list)
        for caveat in caveats:
            if caveat.team in (None, team):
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
        later = (
            ("dead_lettered", moves),
            ("probably_dead_lettered", moves),
            ("lost", self._lost.counts[queue]),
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

    def report(self, queue: Queue, with_series: bool) -> QueueReport:
        facts, undeleted, series = self._context.facts(queue), self._undeleted, self._series(queue)
        whole, stuck, oldest = added(series.values()), undeleted.stuck_counts(queue), undeleted.oldest(queue)
        dead_letters = undeleted.dead_letters(queue)
        blocked_groups, all_blocked_groups = undeleted.blocked_groups(queue)
        caveats = [each for each in self._caveats[queue.name] if _queue_of(queue.name, each).may_be(queue)]
        evidence = Evidence(
            [each for each in self._problems[queue.name] if self._names(each, queue)],
            caveats + self._caveats[None],
            holds_messages=oldest is not None,
            active=bool(whole),
            lost=whole["lost"],
            all_examined=(self._team, queue) not in self._unexamined,
            unread_topics=self._unread_topics.get((self._team, queue), ()),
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
            fifo=queue.name.endswith(".fifo"),
            is_dead_letter_queue=bool(source_queues(queue, self._context)),
            health=health,
            health_reason=reason,
            lost_exact=queue not in self._lost.inexact,
            settings=facts.settings,
            stuck=stuck.total,
            stuck_counts=stuck,
            oldest=oldest,
            wait=percentiles(whole, "wait "),
            handling=percentiles(whole, "handling "),
            series=[
                Point(**_figures(series.get(start, {})), time=iso(start * SECOND))
                for start in (self._starts if with_series and not aws_only else ())
            ],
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
        source = _queue_of(problem.queue, problem)
        source = self._context.aliases.get(source, source)
        return source._replace(name=queue.name) == queue or (
            problem.queue != queue.name and self._context.dead_letter_queue(source) == queue
        )


def _queue_of(name: str, located: Caveat | Problem) -> Queue:
    return Queue(name, located.region or "", located.account or "")


def _figures(counts: Mapping[str, int]) -> dict[str, int]:
    figures = {name: counts[name] for name in _FIGURES & counts.keys()}
    return figures | {"failed": by_version(counts, "failed").total()}
