"""Finds the lost records and outages that touch some queues and a range of time."""

from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace
from sqlalchemy import select

from trailbeam_server.timeline.findings import Release
from trailbeam_server.timeline.model.status import Gap, gap_of
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import LATEST, SECOND
from trailbeam_server.timeline.response.caveats import Caveat, caveats_of, not_recorded, unknown_queue
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import only_aws_knows
from trailbeam_server.timeline.rules.harmless_gaps import (
    MAX_RESTART,
    gaps_that_touch_release,
    queues_that_rode_out,
)

from ..schema import status_records
from ..uptime import outages
from .snapshot import Snapshot, decode_status

MAX_LOSSES_IN_RANGE = 5000
# On a list with no range. Otherwise every list would have a caveat, and people would learn to skip them.
RESTART_SHOWN_FOR = 86_400 * SECOND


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
    since, until = since or 0, LATEST if until is None else until
    gaps: list[tuple[str | None, Gap]] = []
    for team in snapshot.teams:
        context = snapshot.context(team)
        down = [
            Gap(start, end, "server_down")
            for start, end in outages(snapshot.connection, snapshot.now, [team], max_runs=None)
            if since <= end and start < until and (end - start > MAX_RESTART or end >= restarts_since)
        ]
        found = [
            *_outages_by_queue(down, context),
            *_by_queue(_losses(snapshot, team, since, until), context),
        ]
        for gap in filter(gaps_that_touch_release(*release, context), found) if found else ():
            if gap.queue:
                touches = _touches(gap.queue, names, region, account, context)
            else:
                # A service that is recorded on no queue is not a client of the ones asked about.
                touches = gap.service_name is None or not names
            if touches:
                gaps.append((team, gap))
    unknown = [_if_unknown(snapshot, name, region, account) for name in sorted(set(names))]
    # A filter key shows that some queue has records, without loading every queue.
    if not (names or snapshot.filter_keys):
        unknown.append(_if_not_recorded(snapshot, None, region, account))
    return [*filter(None, unknown), *caveats_of(_shared_outages_once(gaps, snapshot.teams))]


def _outages_by_queue(down: list[Gap], context: ReadContext) -> Iterator[Gap]:
    """Repeats an outage that some queues rode out for each of the other queues."""
    for outage in down:
        if whole := queues_that_rode_out(outage, context):
            yield from (replace(outage, queue=queue) for queue in context.known_queues if queue not in whole)
        else:
            yield outage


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


def _by_queue(losses: list[Gap], context: ReadContext) -> Iterator[Gap]:
    """Repeats a loss that names no queue for each queue that its service uses, if any is known."""
    used: dict[str, list[Queue]] = {}
    for gap in losses:
        service = gap.service_name
        if gap.queue or service is None:
            yield gap
            continue
        if service not in used:
            used[service] = [
                queue
                for queue, facts in context.queues.items()
                if any(client.service_name == service for client in facts.clients)
            ]
        for queue in used[service]:
            yield replace(gap, queue=queue, queue_inferred=True)
        if not used[service]:
            yield gap


def _touches(
    queue: Queue, names: Collection[str], region: str | None, account: str | None, context: ReadContext
) -> bool:
    """Whether a loss on this queue matters to the filter. It also hides the queue's probable dead letters."""
    if not queue.may_be(Queue(queue.name, region or "", account or "")):
        return False
    if not names or queue.name in names:
        return True
    dlq = context.dead_letter_queue(queue)
    return dlq is not None and dlq.name in names


def _if_unknown(snapshot: Snapshot, name: str, region: str | None, account: str | None) -> Caveat | None:
    known = [queue for team in snapshot.teams for queue in snapshot.context(team).known_queues]
    if any(queue.fits(name, region, account) for queue in known):
        return _if_not_recorded(snapshot, name, region, account)
    return unknown_queue(Queue(name, region or "", account or ""), known)


def _if_not_recorded(
    snapshot: Snapshot, name: str | None, region: str | None, account: str | None
) -> Caveat | None:
    """Returns a caveat if the filter matches queues, and nothing is recorded on them."""
    caveat = None
    for context in map(snapshot.context, snapshot.teams):
        for queue in context.known_queues:
            if queue.fits(name, region, account):
                if not only_aws_knows(queue, context):
                    return None
                caveat = caveat or not_recorded(name, region, account)
    return caveat
