"""Wording for what stock OpenTelemetry spans show of a message. All of it is only possible."""

from ..model.step import Step
from ..rules.digest import Digest
from ..rules.observed import (
    last_processing,
    observed_alone,
    observed_failures,
    processing_in_dead_letter_queue,
    queue_of,
)
from .definition import Explanation, FindingInput
from .phrases import counted, listed, times, who


def _error(step: Step) -> str:
    return f" with {step.error_type}" if step.error_type else ""


def explain_failures(message: FindingInput) -> Explanation:
    """Explains `handler_failed` for a message whose only failures are observed ones."""
    failures = observed_failures(message.digest)
    latest = failures[-1].last
    errors = listed(list(dict.fromkeys(each.last.error_type or "an error" for each in failures)))
    spans = sum(each.spans for each in failures)
    text = (
        f"{counted(spans, 'stock span')} that processed it ended with {errors}. "
        "Such a span may cover a whole batch, and does not say what became of the message."
    )
    evidence = [
        step for step in message.history.observed if (step.operation, step.result) == ("process", "error")
    ]
    advice = f"Open the trace of the failed span, or read the log of {who(latest)}."
    return Explanation(False, text, evidence, advice, f"its handler seems to have failed{_error(latest)}")


def explain_move(step: Step, digest: Digest) -> Explanation:
    """Explains `dead_lettered` for a message that only a stock span shows on another queue."""
    text = (
        f"A stock span processed it on {step.queue}, so SQS probably moved it there from "
        f"{digest.source_queue}. Such a span does not say whether its work was done, or it was deleted."
    )
    advice = f"Check that {who(step)} kept or replayed it, and fix what made it fail."
    return Explanation(False, text, [step], advice)


def what_was_observed(digest: Digest) -> str:
    """Opens the answer about a message with no recorded receive. Empty if no stock span adds anything."""
    alone = observed_alone(digest)
    for operation, verb in (("process", "Processed"), ("receive", "Received"), ("send", "Sent")):
        if not (found := [each for each in alone if each.last.operation == operation]):
            continue
        queues = listed(list(dict.fromkeys(queue_of(each.last, digest) for each in found)))
        services = listed(list(dict.fromkeys(each.last.service_name or "" for each in found)))
        spans = sum(each.spans for each in found)
        repeats = f" {times(spans)}" if operation == "process" and spans > 1 else ""
        where = "to" if operation == "send" else "on"
        return f"{verb}{repeats} {where} {queues} by {services}, according to stock OpenTelemetry spans"
    return f"Named by a stock OpenTelemetry span on {digest.source_queue}" if alone else ""


def whereabouts(digest: Digest) -> str:
    """Ends the answer about a message whose last sign of life is a stock span."""
    step = last_processing(digest)
    if step is None:
        return "nothing shows that it was processed"
    result = "failed" if step.result == "error" else "shows no error"
    if processing_in_dead_letter_queue(digest):
        return f"it had moved from {digest.source_queue}, so {step.queue} is probably a dead-letter queue"
    if digest.by_queue:
        return f"{who(step)} then processed it in a stock span that {result}, and no delete can be seen"
    return f"the last span {result}, and such spans cannot show a delete"
