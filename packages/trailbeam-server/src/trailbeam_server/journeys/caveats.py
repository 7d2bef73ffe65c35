"""Which lost records and outages can hide a part of a journey."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trailbeam_server.timeline.findings.phrases import counted
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.response.caveats import Caveat, period_of

from .nodes import Entry
from .records import MessageRecord
from .walk import Walk

# A record that is missing from a journey may be from a little before or after those that are there.
_MARGIN = 60 * SECOND


class Extent(NamedTuple):
    """Where and when a journey took place."""

    queues: set[Queue]
    services: set[str | None]
    since: int
    until: int
    by_tag: bool  # any service can have published the tag, not only those that are in the journey

    def touched_by(self, caveat: Caveat) -> bool:
        if caveat.code == "unknown_queue":
            return False
        if caveat.queue is None:
            return caveat.service_name is None or caveat.service_name in self.services
        queue = Queue.of(caveat.queue, caveat.region, caveat.account)
        # A service of the journey may have sent a message to any of its queues.
        return caveat.service_name in self.services or any(queue.may_be(each) for each in self.queues)


def extent_of(walk: Walk, entries: Sequence[Entry], by_tag: bool) -> Extent:
    records = [branch.record for branch in walk.branches.values()]
    digests = [each.digest for each in records if isinstance(each, MessageRecord)]
    queues = {digest.queue(name) for digest in digests for name in digest.queues}
    queues |= {subscriber.queue for branch in walk.branches.values() for subscriber, _ in branch.missing}
    services: set[str | None] = {each.node.service_name for each in entries}
    services |= {name for digest in digests for name in digest.services}
    # A filtered or unfinished branch may have gone on at any time since.
    finished = all(each.node.work_status in ("done", "discarded") for each in entries)
    last = max([*(each.time for each in records), *(digest.last_seen for digest in digests)])
    until = last if finished else max(last, walk.records.context.now)
    since = max(1, min(each.began for each in records) - _MARGIN)
    return Extent(queues, services - {None}, since, until + _MARGIN, by_tag)


def lost_publishes(losses: Iterable[Status], extent: Extent, team: str) -> Iterator[Caveat]:
    """Yields a caveat for each service that dropped the record of a publish which may be in the journey."""
    by_service: defaultdict[str | None, list[Status]] = defaultdict(list)
    for loss in losses:
        service = loss.service_name
        may_take_part = extent.by_tag or service is None or service in extent.services
        if loss.lost_publishes and loss.period[0] <= extent.until and may_take_part:
            by_service[service].append(loss)
    for service, some in by_service.items():
        start, end = min(each.period[0] for each in some), max(each.period[1] for each in some)
        lost = sum(each.lost_publishes for each in some)
        yield Caveat(
            code="records_lost",
            message=f"{service or 'An unnamed service'} lost the records of "
            f"{counted(lost, 'publish', 'publishes')} {period_of(start, end)}. A branch may be missing.",
            team=team,
            service_name=service,
            from_=iso(start),
            to=iso(end),
            lost_spans=lost,
        )
