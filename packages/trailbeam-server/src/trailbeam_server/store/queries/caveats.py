"""Finds the lost records and outages that touch some queues and a range of time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

from msgspec.structs import replace
from sqlalchemy import select

from trailbeam_server.timeline.findings import Release
from trailbeam_server.timeline.model.status import Gap, gap_of
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, LATEST
from trailbeam_server.timeline.response.caveats import (
    MAX_SEPARATE_CAVEATS,
    Caveat,
    caveats_of,
    not_recorded,
    unknown_queue,
)
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import only_aws_knows
from trailbeam_server.timeline.rules.harmless_gaps import (
    MAX_RESTART,
    any_rode_out,
    gaps_that_touch_release,
    rode_out,
)

from ..schema import status_records
from ..uptime import outages
from .snapshot import Snapshot, decode_status

MAX_LOSSES_IN_RANGE = 5000
# An outage or a loss that touches more queues than this gets one caveat, which names none.
MAX_QUEUES_NAMED = 100
# On a list with no range. Otherwise every list would have a caveat, and people would learn to skip them.
RESTART_SHOWN_FOR = DAY


def find_caveats(
    snapshot: Snapshot,
    names: Collection[str],
    region: str | None,
    account: str | None,
    since: int | None,
    until: int | None,
    release: Release = (None, None),
) -> list[Caveat]:
    """Returns the caveats on the named queues, or with no names on every queue of the region and account.

    With a service or version in `release`, it leaves out those that cannot hide that release's trouble.
    """
    restarts_since = snapshot.now - RESTART_SHOWN_FOR if (since, until) == (None, None) else 0
    period = since or 0, LATEST if until is None else until
    gaps: list[tuple[str | None, Gap]] = []
    for team in snapshot.teams:
        if found := _gaps(snapshot, team, *period, restarts_since):
            scope = _Scope(snapshot.context(team), names, region, account, release)
            gaps += [(team, gap) for gap in scope.touching(found)]
    unknown = [_if_unknown(snapshot, name, region, account) for name in sorted(set(names))]
    # A filter key shows that some queue has records, without going through every queue.
    if not (names or any(snapshot.keys(team).by_id for team in snapshot.teams)):
        unknown.append(_if_not_recorded(snapshot, None, region, account))
    return [*filter(None, unknown), *caveats_of(_shared_outages_once(gaps, snapshot.teams))]


def caveats_on(snapshot: Snapshot, team: str, names: Collection[str], since: int, until: int) -> list[Caveat]:
    """Returns the losses and outages that touch these known queues of one team."""
    if not (found := _gaps(snapshot, team, since, until, 0)):
        return []
    scope = _Scope(snapshot.context(team), names, None, None, (None, None))
    return caveats_of((team, gap) for gap in scope.touching(found))


def _gaps(snapshot: Snapshot, team: str, since: int, until: int, restarts_since: int) -> list[Gap]:
    down = [
        Gap(start, end, "server_down")
        for start, end in outages(snapshot.connection, snapshot.now, [team], max_runs=None)
        if since <= end and start < until and (end - start > MAX_RESTART or end >= restarts_since)
    ]
    return down + _losses(snapshot, team, since, until)


class _Scope:
    """The queues and the release that an answer is about."""

    def __init__(
        self,
        context: ReadContext,
        names: Collection[str],
        region: str | None,
        account: str | None,
        release: Release,
    ) -> None:
        self._context, self._names, self._place = context, set(names), (region or "", account or "")
        self._touches_release: Callable[[Gap], bool] = gaps_that_touch_release(*release, context)

    @cached_property
    def _near(self) -> set[Queue]:
        """The named queues and their sources, since a gap on a queue also hides its probable dead letters."""
        context = self._context
        return {
            queue
            for name in self._names
            for queue in (*context.known_by_name(name), *context.sources_by_name(name))
            if not context.alias_for(queue)
        }

    def touching(self, gaps: Iterable[Gap]) -> Iterator[Gap]:
        """Yields the gaps that matter. One that names no queue is repeated for each that it touches."""
        by_service = defaultdict(list)
        for gap in gaps:
            if gap.cause == "server_down" and any_rode_out(gap, self._context):
                queues = self._near if self._names else self._context.known_queues
                yield from self._spread(
                    gap, (each for each in queues if not rode_out(gap, each, self._context))
                )
            elif gap.service_name is not None and not gap.queue:
                by_service[gap.service_name].append(gap)
            elif self._touches(gap):
                yield gap
        for service, losses in by_service.items():
            yield from self._of_service(service, losses)

    def _of_service(self, service: str, losses: list[Gap]) -> Iterator[Gap]:
        context = self._context
        if self._names:
            used = [
                queue
                for queue in self._near
                if any(client.service_name == service for client in context.facts(queue).clients)
            ]
        else:
            used = list(islice(filter(self._is_in_place, context.used_by(service)), MAX_QUEUES_NAMED + 1))
            if len(used) > MAX_QUEUES_NAMED or not any(context.used_by(service)):
                yield from filter(self._touches, losses)
                return
        for gap in _joined(losses) if len(used) > MAX_SEPARATE_CAVEATS else losses:
            yield from filter(self._touches, (replace(gap, queue=each, queue_inferred=True) for each in used))

    def _spread(self, outage: Gap, queues: Iterable[Queue]) -> list[Gap]:
        touching = filter(self._touches, (replace(outage, queue=queue) for queue in queues))
        found = list(islice(touching, None if self._names else MAX_QUEUES_NAMED + 1))
        return found if self._names or len(found) <= MAX_QUEUES_NAMED else [outage]

    def _is_in_place(self, queue: Queue) -> bool:
        return queue.may_be(Queue(queue.name, *self._place))

    def _touches(self, gap: Gap) -> bool:
        if (queue := gap.queue) and self._names and queue.name not in self._names:
            dlq = self._context.dead_letter_queue(queue)
            if dlq is None or dlq.name not in self._names:
                return False
        return (queue is None or self._is_in_place(queue)) and self._touches_release(gap)


def _joined(losses: list[Gap]) -> list[Gap]:
    """Makes one gap of each version's losses, as their caveats would be for so many queues anyway."""
    joined: dict[tuple[str | None, bool], Gap] = {}
    for gap in losses:
        if other := joined.get(kind := (gap.service_version, bool(gap.lost_spans))):
            start, end = min(gap.start, other.start), max(gap.end, other.end)
            gap = replace(gap, start=start, end=end, lost_spans=gap.lost_spans + other.lost_spans)
        joined[kind] = gap
    return list(joined.values())


def _shared_outages_once(
    gaps: list[tuple[str | None, Gap]], teams: Collection[str]
) -> list[tuple[str | None, Gap]]:
    """Gives an outage that touches every queue of every team once, with no team."""
    touched = Counter(gap for _, gap in gaps if gap.cause == "server_down" and gap.queue is None)
    shared = {gap for gap, number in touched.items() if number == len(teams)}
    return [*((None, gap) for gap in shared), *(pair for pair in gaps if pair[1] not in shared)]


def _losses(snapshot: Snapshot, team: str, since: int, until: int) -> list[Gap]:
    losses = [gap for gap in snapshot.context(team).gaps if gap.cause == "records_lost"]
    # Gaps with no count stand for the reports that are too old to be in the context. They end together.
    unread = [gap for gap in losses if not gap.lost_spans]
    if unread and since and since <= unread[0].end:
        record, unread_until = status_records.c, unread[0].end
        older = select(record.body).where(
            record.team == team, record.kind == "loss", record.time.between(since, unread_until)
        )
        bodies = snapshot.connection.scalars(older.order_by(record.time).limit(MAX_LOSSES_IN_RANGE)).all()
        reports = [decode_status(body) for body in bodies]
        losses = [gap for gap in losses if gap.end > unread_until]
        losses += [gap_of(report) for report in reports if report.lost_spans]
        if len(reports) == MAX_LOSSES_IN_RANGE:
            losses += [replace(gap, start=max(gap.start, reports[-1].period[0])) for gap in unread]
    return [gap for gap in losses if since <= gap.end and gap.start < until]


def _if_unknown(snapshot: Snapshot, name: str, region: str | None, account: str | None) -> Caveat | None:
    contexts = [snapshot.context(team) for team in snapshot.teams]
    known = [queue for context in contexts for queue in context.known_by_name(name)]
    if any(queue.fits(name, region, account) for queue in known):
        return _if_not_recorded(snapshot, name, region, account)
    known = known or [queue for context in contexts for queue in context.known_queues]
    return unknown_queue(Queue.of(name, region, account), known)


def _if_not_recorded(
    snapshot: Snapshot, name: str | None, region: str | None, account: str | None
) -> Caveat | None:
    """Returns a caveat if the filter matches queues, and nothing is recorded on them."""
    caveat = None
    for context in map(snapshot.context, snapshot.teams):
        for queue in context.known_by_name(name) if name else context.known_queues:
            if queue.fits(name, region, account):
                if not only_aws_knows(queue, context):
                    return None
                caveat = caveat or not_recorded(name, region, account)
    return caveat
