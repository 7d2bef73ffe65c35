"""The message was deleted before its handler failed, so SQS will not retry it."""

from ...model.step import Step
from ...rules import delivery_checks
from ...rules.digest import Digest
from ...rules.retries import framework_of
from ..definition import Definition, Explanation, FindingInput
from ..phrases import SEND_AGAIN, failed_how, failure_phrase, task_or_handler, was_killed, was_rejected, who

_REMEDIES = {
    "Celery": "In Celery, have the task retry (autoretry_for), "
    "or set acks_late with acks_on_failure_or_timeout off.",
    "Dramatiq": (
        "In Dramatiq, check the actor's max_retries and throws, and give the queue a dead-letter queue."
    ),
    None: "Have the task framework retry the task, or keep the message when the task fails.",
}


def failure_after_delete(digest: Digest) -> Step | None:
    """Returns the latest delivery's failure, if the message was deleted without waiting for it."""
    latest = digest.latest
    if latest is None or not latest.outcomes or (delete := latest.accepted_delete) is None:
        return None
    failure = delivery_checks.failure(latest)
    # Celery raises Retry after it has sent the task again as a new message.
    if failure is None or failure.error_type == "Retry":
        return None
    if not failure.via_lambda and delivery_checks.own_success(latest):
        return None
    # A task framework deletes the message whatever the task does, so the order does not matter.
    if latest.receive.expects_outcome or delivery_checks.ticks_before(delete, failure):
        return failure
    failed_first = delivery_checks.end_by_clock_of(delete, failure) < delete.end
    return None if failed_first or delivery_checks.ticks_before(failure, delete) else failure


def _task_remedy(failure: Step, framework: str | None) -> str:
    """Advises how to keep such a task. One that never started, or was killed, cannot retry itself."""
    if was_rejected(failure):
        return "Deploy workers that know this task and accept its format before any producer sends it."
    if was_killed(failure) and framework == "Celery":
        if failure.error_type == "WorkerLostError":
            return "In Celery, set acks_late and reject_on_worker_lost."
        return "In Celery, set acks_late with acks_on_failure_or_timeout off."
    return _REMEDIES[framework]


def _explain(message: FindingInput) -> Explanation:
    number, delivery, _ = message.pairs[-1]
    delete = delivery.accepted_delete or delivery.receive
    failure = failure_after_delete(message.digest) or delete
    is_task, framework = delivery.receive.expects_outcome, framework_of(message.digest)
    text = (
        f"On delivery {number}, {who(delete)} deleted the message, and {'' if is_task else 'then '}the "
        f"{task_or_handler(delivery)} {failed_how(failure)}. SQS does not retry a deleted message"
        f"{', and no retry of the task is recorded' if is_task else ', so nothing will retry it'}."
    )
    if failure.via_lambda and failure.outcome == "error" and delivery_checks.in_batch(delivery):
        text += " The exception may have come from another message of the batch, after this one was done."
    advice = _task_remedy(failure, framework) if is_task else "Delete only after the work has succeeded."
    if message.work.status != "done":
        advice = f"{SEND_AGAIN} {advice}"
    # After the timeout the handle may have been stale, and the record of the next receive may be missing.
    ends = message.timeout_ends(delivery)
    late = ends is not None and delete.end > ends
    # Dramatiq shows a retry only by its send, whose record may be missing.
    certain = framework != "Dramatiq" if is_task else delivery_checks.ticks_before(delete, failure)
    return Explanation(certain and not late, text, [delete, failure], advice, failure_phrase(failure))


FINDING = Definition(
    code="deleted_then_failed",
    title="Deleted, then failed",
    rank=20,
    revision=2,
    effect="loses_work",
    problem="handler_failed",
    advice="Messages were deleted although their work failed. Delete only after the work has succeeded, or "
    "have the task framework retry it.",
    could_have=failure_after_delete,
    has=lambda message: message.work.retried_as is None,
    explain=_explain,
)
