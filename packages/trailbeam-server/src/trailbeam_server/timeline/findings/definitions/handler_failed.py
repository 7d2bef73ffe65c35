"""The handler raised, or listed the message as failed."""

from ...model.step import Step
from ...model.times import SECOND, iso
from ...rules import delivery_checks
from ...rules.delivery import Delivery
from ...rules.links import failure_link
from ...rules.observed import observed_failures
from ...rules.retries import task_id
from ...rules.symptoms import dominant_error
from ..definition import Definition, DeliveryPair, Explanation, FindingInput
from ..observed import explain_failures
from ..phrases import (
    SEND_AGAIN,
    capitalized,
    counted,
    deliveries,
    failed_how,
    failure_phrase,
    listed,
    task_or_handler,
    who,
)
from ..whereabouts import continuation
from .deleted_then_failed import failure_after_delete

CODE = "handler_failed"
# Other messages count as failing or succeeding "at the time" if they did so within this of its failures.
NEARBY = 60 * SECOND
MAX_COMPARED = 1000
# It looks like an outage when this many others failed alike, and this many times more failed than succeeded.
MIN_OTHER_FAILURES = 2
OUTAGE_RATIO = 4


def _ways_of_failing(failures: list[tuple[DeliveryPair, Step]]) -> dict[str, list[int]]:
    ways: dict[str, list[int]] = {}
    for pair, failure in failures:
        ways.setdefault(failed_how(failure), []).append(pair.number)
    return ways


def _in_words(ways: dict[str, list[int]]) -> str:
    commonest_first = sorted(ways.items(), key=lambda way: -len(way[1]))
    return listed([f"{how} on {deliveries(numbers)}" for how, numbers in commonest_first])


def _compared_with_others(message: FindingInput, failures: list[Step], repeats: bool) -> str:
    """Says whether the rest of the queue points to an outage, or to this message."""
    lookup, queue = message.context.lookup, message.digest.queue(failures[0].queue)
    first, last = min(step.time for step in failures), max(step.time for step in failures)
    linked = lookup.linked(failure_link(queue), MAX_COMPARED, last + NEARBY)
    others = {id_: time for time, id_ in linked if time >= first - NEARBY and id_ != message.message_id}
    digests, task = lookup.digests(list(others)), task_id(message.digest)
    # A task's retries have other message IDs, but the same content.
    others = {id_: others[id_] for id_, other in digests.items() if task is None or task_id(other) != task}
    error = queue.name, failures[0].error_type or ""
    alike = {task_id(digests[id_]) or id_ for id_ in others if error in digests[id_].failure_times}
    if len(alike) >= MIN_OTHER_FAILURES:
        start, end = min(first, *others.values()), max(last, *others.values())
        if lookup.count_done(queue, start, end, MAX_COMPARED) * OUTAGE_RATIO <= len(others):
            # Those that succeeded are the first to be erased.
            if start <= lookup.erased_until():
                return ""
            return (
                f" At least {counted(len(alike), 'other message')} on {queue.name} failed like this at the "
                "time, and few or none succeeded. That looks like an outage or a bad release, "
                "not a fault in this message."
            )
    if not repeats:
        return ""
    if lookup.count_done(queue, first - NEARBY, last + NEARBY, MAX_COMPARED) > len(others):
        return (
            " Other messages succeeded at the time, which points to this message's content or a bug; "
            "more retries are unlikely to help."
        )
    if first - NEARBY <= lookup.erased_until():
        return ""
    return " Too few other messages ran at the time to tell a fault in this one's content from an outage."


def _what_followed(message: FindingInput, last: DeliveryPair) -> str:
    later = [pair for pair in message.pairs[last.number :] if _did_the_work(message, pair.delivery)]
    if later:
        return f" Delivery {later[0].number} then succeeded."
    if delivery_checks.own_success(last.delivery) and message.work.status == "done":
        return " A later try within that delivery succeeded."
    if message.work.retried_as:
        return f" {capitalized(continuation(message))}."
    if _deleted_anyway(message, last):
        return " The message was deleted all the same, and no retry is recorded."
    return ""


def _deleted_anyway(message: FindingInput, last: DeliveryPair) -> bool:
    deleted = last.following is None and last.delivery.accepted_delete is not None
    return deleted and message.work.status == "lost" and not message.work.continued_as


def _did_the_work(message: FindingInput, delivery: Delivery) -> bool:
    on_source = delivery.receive.queue == message.digest.source_queue
    return on_source and delivery.succeeded and not delivery_checks.empty_success(delivery)


def _explain(message: FindingInput) -> Explanation:
    if not message.showing(CODE):
        return explain_failures(message)
    source = message.digest.source_queue
    every = [
        (pair, step) for pair in message.showing(CODE) if (step := delivery_checks.failure(pair.delivery))
    ]
    # Errors in a dead-letter queue's consumer are not why the message got there.
    failures = [each for each in every if each[0].delivery.receive.queue == source] or every
    ways, error_type = _ways_of_failing(failures), dominant_error(message.digest)[0]
    pair, failure = max(reversed(failures), key=lambda each: each[1].error_type == error_type)
    text = f"The {task_or_handler(pair.delivery)} {_in_words(ways)}."
    if len(ways) > 1:
        text += " The failure is not always the same."
    elif len(failures) > 1:
        text += " It fails in the same way each time."
    text += _what_followed(message, failures[-1][0])
    if in_dlq := every[len(failures) :]:
        text += f" The consumer of {in_dlq[-1][1].queue} then {_in_words(_ways_of_failing(in_dlq))}."
    advice = f"Read the log of {who(failure)} around {iso(failure.end)}."
    if failure.outcome == "error" and failure.via_lambda and delivery_checks.in_batch(pair.delivery):
        text += " The exception ended the whole invocation, and may have come from another message."
    elif failure.outcome == "item_failure" and not failure.error_type and failure.queue.endswith(".fifo"):
        text += " On a FIFO queue a handler also lists the messages that it skipped after a failure."
    elif failure.error_type == "Retry" and pair.delivery.receive.expects_outcome:
        advice = "Celery sends a retry as a new message: follow it among the related messages."
    else:
        alike = [step for _, step in failures if step.error_type == failure.error_type]
        advice += _compared_with_others(message, alike, len(alike) > 1 and message.work.status != "done")
    # `deleted_then_failed` gives this advice when the delete came first.
    if _deleted_anyway(message, failures[-1][0]) and not failure_after_delete(message.digest):
        advice += f" {SEND_AGAIN} To have SQS retry a failure, leave its message undeleted."
    retries = [message.work.retried_as] if message.work.retried_as else []
    # When the last failure lost the work, that is the one that matters.
    blamed = (
        failures[-1][1]
        if message.work.status == "lost" and not retries and message.stuck is None
        else failure
    )
    return Explanation(True, text, [step for _, step in every], advice, failure_phrase(blamed), retries)


FINDING = Definition(
    code=CODE,
    title="Handler failed",
    rank=100,
    revision=2,
    effect="delays_work",
    problem=CODE,
    advice="Read the handler's log around these times, and fix what makes it fail.",
    failed_step=delivery_checks.failure,
    in_delivery=lambda delivery, _: delivery_checks.failure(delivery),
    in_digest=observed_failures,
    applies_to="any",
    explain=_explain,
)
