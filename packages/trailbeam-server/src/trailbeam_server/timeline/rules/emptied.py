"""Which messages AWS's own figures show to have left a queue."""

from ..model.departures import DEPTH_LAG
from ..model.queue_facts import QueueFacts
from ..model.times import LATEST

MAX_COMPLETED_TASKS = 3


def emptied_before(facts: QueueFacts) -> int:
    """Returns the time before which a message's last step must lie for it to have left the queue."""
    return facts.aws.departures.emptied_before if facts.aws else 0


def certainly_emptied_before(source: QueueFacts, dlq: QueueFacts) -> int:
    """Returns the time before which a dead letter's last timeout must have ended for it to have left.

    An empty dead-letter queue says nothing about a message that SQS had yet to move there. So this needs
    a checkpoint of the source queue that is older than anything the second empty reading can reflect.
    """
    if source.aws is None:
        return 0
    departures, found = source.aws.departures, 0
    if dlq.aws and dlq.aws.empty_periods:
        first, second = dlq.aws.empty_periods[-1]
        found = min(first, departures.at(second - DEPTH_LAG).moved_before)
    return max(found, departures.dead_letters_emptied_before)


def dead_letters_emptied_before(source: QueueFacts, dlq: QueueFacts, is_fifo: bool) -> int:
    """Adds to `certainly_emptied_before` what recent polls show, which no checkpoint has yet."""
    found = certainly_emptied_before(source, dlq)
    if dlq.aws is None or not dlq.aws.empty_periods:
        return found
    first, second = dlq.aws.empty_periods[-1]
    if source.aws is None:
        poll = None if is_fifo else source.last_empty_poll
        return poll.time if poll and poll.time <= first else 0
    # Both queues have read empty twice since a poll that should have moved it. If that poll missed it and
    # both counts lagged, the dead-letter queue's next reading takes this back.
    if dlq.aws.last_held < second:
        polled = source.aws.departures.at(second - DEPTH_LAG).polled
        return max(found, min(polled, emptied_before(source), first))
    return found


def completed_move_tasks(dlq: QueueFacts) -> list[int]:
    """Returns when the latest completed move tasks started. Each moved all that was visible by then."""
    tasks = dlq.aws.move_tasks if dlq.aws else ()
    return [each.value.started for each in tasks if each.value.status == "COMPLETED"][-MAX_COMPLETED_TASKS:]


def backlog_since(source: QueueFacts) -> int:
    """Returns the time from which messages at their receive limit may still wait on the source queue."""
    aws = source.aws
    if aws is None or aws.depth is None or not aws.depth.visible:
        return LATEST
    return aws.departures.at(aws.listed_at).moved_before
