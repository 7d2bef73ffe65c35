"""Which messages AWS's own figures show to have left a queue."""

from ..model.departures import DEPTH_LAG
from ..model.queue_facts import QueueFacts
from ..model.times import LATEST

MAX_COMPLETED_TASKS = 3


def may_still_hold(facts: QueueFacts, now: int) -> bool:
    """Whether the latest reading counted messages, and they cannot all have expired since."""
    aws = facts.aws
    if not (aws and aws.depth and aws.depth.total):
        return False
    return aws.is_fresh("attributes", now) or now < aws.last_held + facts.retention


def emptied_before(facts: QueueFacts) -> int:
    """Returns the time before which a message's last step must lie for it to have left the queue."""
    return facts.aws.departures.emptied_before if facts.aws else 0


def dead_letters_emptied_before(source: QueueFacts, dlq: QueueFacts, is_fifo: bool) -> int:
    """Returns the time before which a dead letter's last timeout must have ended for it to have left.

    An empty dead-letter queue says nothing about a message that SQS had yet to move there. So this needs
    evidence from the source queue that is older than anything the second empty reading can reflect.
    """
    known = source.aws.departures.dead_letters_emptied_before if source.aws else 0
    if dlq.aws is None or not dlq.aws.empty_periods:
        return known
    first, second = dlq.aws.empty_periods[-1]
    if source.aws is None:
        poll = None if is_fifo else source.last_empty_poll
        return poll.time - source.max_clock_lag(second) if poll and poll.time <= first else 0
    if source.deleted_at and source.deleted_at < second - DEPTH_LAG:
        return max(known, first)
    return max(known, min(first, source.aws.departures.at(second - DEPTH_LAG).moved_before))


def completed_move_tasks(dlq: QueueFacts) -> list[int]:
    """Returns when the latest completed move tasks started. Each moved all that was visible by then."""
    tasks = dlq.aws.move_tasks if dlq.aws else ()
    return [each.value.started for each in tasks if each.value.status == "COMPLETED"][-MAX_COMPLETED_TASKS:]


def arrived_before(source: QueueFacts, time: int) -> int:
    """Returns when a dead letter's last timeout must have ended, for SQS to have moved it by this time.

    Behind a backlog, a message at its receive limit waits on the source queue until a poll reaches it.
    """
    if (aws := source.aws) is None:
        return time
    backlogs = aws.departures.backlogs
    if aws.depth and aws.depth.visible:
        backlogs = [*backlogs, (aws.departures.at(aws.listed_at).moved_before, LATEST)]
    return min([time, *(start for start, end in backlogs if time <= end)])
