"""Recognizes the gaps in the records that cannot change an answer, and so are no caveats on it."""

from collections import defaultdict
from collections.abc import Callable

from ..model.queue_facts import QueueFacts
from ..model.status import Gap
from ..model.step import Queue
from ..model.times import SECOND
from .context import ReadContext
from .liveness import LIFE_AFTER_REPORT

# In a longer outage, a program is too likely to have started and ended unseen.
MAX_RESTART = 30 * SECOND
# A release that is first seen this soon after a gap may have started during it.
MIN_TIME_BEFORE_RELEASE = 300 * SECOND


def any_rode_out(outage: Gap, context: ReadContext) -> bool:
    is_restart = outage.end - outage.start <= MAX_RESTART
    return is_restart and any(_consumers_outlived(outage, context.facts(each)) for each in context.with_runs)


def rode_out(restart: Gap, queue: Queue, context: ReadContext) -> bool:
    """Whether the queue's consumers kept their records through a restart, and have sent them.

    For a dead-letter queue with no consumer, its source queues' consumers decide.
    """
    if (facts := context.facts(queue)).consumers or facts.runs:
        return _consumers_outlived(restart, facts)
    sources = [source for source, dlq in context.sources_by_name(queue.name).items() if dlq == queue]
    return any(_consumers_outlived(restart, context.facts(source)) for source in sources)


def _consumers_outlived(outage: Gap, facts: QueueFacts) -> bool:
    # Lambda can end an environment that holds unsent records, and nothing reports that.
    if any(each.via_lambda and each.first_seen < outage.end for each in facts.consumers):
        return False
    alive_since = outage.start - LIFE_AFTER_REPORT
    return (
        any(start < outage.start and outage.end < end for start, end in facts.runs)
        and facts.untracked_until < alive_since
        and not any(
            alive_since <= min(each.last_report, each.heard) <= outage.end
            for each in facts.processes.values()
            if not each.stopped
        )
    )


def gaps_that_touch_release(
    service: str | None, version: str | None, context: ReadContext
) -> Callable[[Gap], bool]:
    """Returns a test of whether a gap may hide trouble of this service and version. None stands for any."""
    if (service, version) == (None, None):
        return lambda _: True
    used = context.used_by(service) if service else context.queues
    clients = [(queue, client) for queue in used for client in context.facts(queue).clients]
    matching = [
        (queue, client)
        for queue, client in clients
        if service in (None, client.service_name) and version in (None, client.service_version)
    ]
    if not matching:
        return lambda _: True
    queues, names = defaultdict(set), {client.service_name for _, client in matching}
    for queue, _ in matching:
        queues[queue.name].add(queue)
    first_seen = min(client.first_seen for _, client in matching)
    # If the earlier release was still recorded after a gap, this one would have been too, had it begun.
    earlier_release_until = max(
        (
            each.last_seen
            for _, each in clients
            if each.service_name in names and each.first_seen < first_seen
        ),
        default=0,
    )
    began = max(first_seen - MIN_TIME_BEFORE_RELEASE, min(first_seen, earlier_release_until))

    def touches(gap: Gap) -> bool:
        # A gap with no count stands for older reports, whose versions were not read.
        same_version = version in (None, gap.service_version) or not gap.lost_spans
        if gap.cause == "records_lost" and gap.service_name in names and same_version:
            return True
        return gap.end >= began and (gap.queue is None or any(map(gap.queue.may_be, queues[gap.queue.name])))

    return touches
