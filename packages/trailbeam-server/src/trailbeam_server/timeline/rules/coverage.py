"""Which queues the SDKs record, and which only AWS knows."""

from collections.abc import Iterator

from ..model.queue_facts import QueueFacts
from ..model.step import Queue
from .context import ReadContext


def source_queues(queue: Queue, context: ReadContext) -> set[Queue]:
    """Returns the queues that send their dead letters to this one, as far as is known."""
    facts = context.facts(queue)
    names = {*facts.dead_letter_sources, *(facts.aws.dead_letter_sources if facts.aws else ())}
    sending = [source for source, dlq in context.sources_by_name(queue.name).items() if dlq == queue]
    return {*sending, *(queue._replace(name=name) for name in names)}


def _recorded_as(queue: Queue, context: ReadContext) -> Iterator[QueueFacts]:
    """Yields the facts that have records of this queue. Spans may lack its region or account."""
    name, region, account = queue
    for place in dict.fromkeys([(region, account), (region, ""), ("", account), ("", "")]):
        if (facts := context.queues.get(Queue(name, *place))) and facts.has_records:
            yield facts


def only_aws_knows(queue: Queue, context: ReadContext) -> bool:
    """Whether nothing is recorded on a known queue or on a source of it.

    It is then known from `trailbeam sync`, from imported settings, or from another queue's redrive policy.
    """
    if any(_recorded_as(queue, context)):
        return False
    return not any(any(_recorded_as(each, context)) for each in source_queues(queue, context))


def needs_sdk(queue: Queue, context: ReadContext) -> bool:
    """Whether the queue should have a recorded consumer, and has none.

    A dead-letter queue usually has no consumer, and a pipe cannot run the SDK.
    """
    facts = context.facts(queue)
    if facts.aws and (facts.aws.deleted_at or (facts.aws.pipes and not facts.settings.mappings)):
        return False
    return not (source_queues(queue, context) or any(each.consumers for each in _recorded_as(queue, context)))
