"""The wording of a timeline's events: what happened, who did it, and what orders it."""

from msgspec import Struct

from ..model.step import Step
from ..model.times import MILLISECOND, SECOND, duration
from ..ordering.history import Inference, OrderedHistory
from ..ordering.sources import Source, across_clocks
from ..rules.delivery_checks import skipped_handling
from ..rules.work import WorkStatus
from .labels import Display, Tone

SOURCE_NAMES: dict[Source, str] = {
    "clock": "host clocks",
    "process_order": "the order within one process",
    "receive_count": "SQS's receive count",
    "sqs_timestamps": "SQS's timestamps",
}
_CALLS = {"send": "Send", "delete": "Delete", "change_visibility": "Visibility change"}
_OPERATIONS = {
    "send": "sent to",
    "receive": "received from",
    "process": "processed from",
    "other": "a call to",
}
_FAILURES = {
    "error": "raised",
    "item_failure": "reported it as failed",
    "item_failure_ignored": "reported it as failed, which Lambda ignores",
    "invalid_response": "gave an invalid reply",
    "timeout": "ran out of time",
}
_DOUBTFUL_DELETES = {
    "superseded": "Delete accepted, but a later delivery exists",
    "unmatched": "Delete accepted, with a handle that no recorded receive has",
}


class StepDisplay(Display, frozen=True, omit_defaults=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    actor: str = ""  # the service, its version and its process
    details: tuple[str, ...] = ()


class InferenceDisplay(Display, frozen=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    basis: str  # how it is known without a span


class EventWording:
    """Words the events of one message. Its work status decides whether any of them may look like success."""

    def __init__(self, history: OrderedHistory, work_status: WorkStatus) -> None:
        self._history = history
        self._work_undone = work_status in ("lost", "discarded", "unknown")

    def of_step(self, step: Step, delivery: int | None) -> StepDisplay:
        label, tone = self._step_label(step, delivery)
        if step.error_type:
            label = f"{label}: {step.error_type}"
        return StepDisplay(label, self._checked(tone, delivery), _actor(step), _details(step, delivery))

    def of_inference(self, inference: Inference, inferred: bool) -> InferenceDisplay:
        label, tone = _inference_label(self._history, inference)
        basis = "Inferred" if inferred else "Stated by SQS"
        return InferenceDisplay(label, self._checked(tone, inference.after_delivery), basis)

    def _checked(self, tone: Tone, number: int | None) -> Tone:
        """Keeps `good` only for a delivery that did the work. Draining a dead-letter queue does not."""
        if tone != "good":
            return tone
        if number is None or self._work_undone:
            return "plain"
        delivery = self._history.delivery(number)
        on_source = delivery.receive.queue == self._history.digest.source_queue
        return "good" if on_source and delivery.succeeded else "plain"

    def _step_label(self, step: Step, delivery: int | None) -> tuple[str, Tone]:
        if step.kind == "receive":
            return f"Received from {step.queue}{' through Lambda' if step.via_lambda else ''}", "info"
        if step.kind == "outcome":
            return _outcome_label(step)
        if step.result == "error":
            return f"{_CALLS[step.kind]} failed", "bad"
        if step.result == "unknown":
            return f"{_CALLS[step.kind]} got no answer, so SQS may have acted", "warn"
        if step.kind == "send":
            return f"Sent to {step.queue}", "info"
        if step.kind == "delete":
            if doubt := _DOUBTFUL_DELETES.get(self._history.delete_status(step)):
                return doubt, "warn"
            if delivery and skipped_handling(self._history.delivery(delivery)):
                return "Deleted, with no handling block opened for it", "warn"
            return "Deleted", "good"
        if step.visibility_timeout_s is None:
            return "Visibility timeout changed", "plain"
        if step.visibility_timeout_s == 0:
            return "Released: visibility timeout set to 0", "plain"
        return f"Visibility timeout set to {duration(step.visibility_timeout_s * SECOND)}", "plain"


def observed_display(step: Step, queue: str) -> StepDisplay:
    """Words a stock span. It is never green, since it may have caught an error or covered a batch."""
    label = f"Observed: {_OPERATIONS[step.operation or 'other']} {queue}"
    details = ["stock span"]
    if step.operation == "process" and step.start is not None:
        details.append(f"ran for {duration(step.end - step.start)}")
    if step.batch_size:
        details.append(f"one span for {step.batch_size:,} messages")
    if step.result == "error":
        label += f", and failed: {step.error_type}" if step.error_type else ", and failed"
    else:
        details.append("status OK" if step.result == "ok" else "no error")
    return StepDisplay(label, "bad" if step.result == "error" else "plain", _actor(step), tuple(details))


def _outcome_label(step: Step) -> tuple[str, Tone]:
    # A Lambda delivery can have two outcomes: one from its `handling` block and one from the whole function.
    handler = "Lambda handler" if step.via_lambda else "Handler"
    if step.outcome is None:
        return f"{handler} ended, with no outcome recorded", "warn"
    if step.handling_state == "skipped" and not step.via_lambda:
        return "Task skipped", "warn"
    if step.outcome != "success":
        return f"{handler} {_FAILURES[step.outcome]}", "bad"
    if step.handling_state == "open":
        return f"{handler} replied while its handling block was still open", "bad"
    if step.handling_state == "skipped":
        return f"{handler} replied, with no handling block opened for it", "warn"
    if step.response_fault or step.response_fault_code:
        return f"{handler} returned a reply that looks wrong", "warn"
    # All that the wrapper saw is a reply that does not list this record.
    return (f"{handler} reported no failure" if step.via_lambda else f"{handler} succeeded"), "good"


def _actor(step: Step) -> str:
    service = step.service_name or ""
    if step.service_version:
        service = f"{service} {step.service_version}".lstrip()
    return f"{service} ({step.client_id})" if service and step.client_id else service or step.client_id or ""


def _details(step: Step, delivery: int | None) -> tuple[str, ...]:
    details = []
    if step.kind == "receive":
        if step.receive_count not in (None, delivery):
            details.append(f"receive count {step.receive_count:,}")
        if step.batch_size and step.batch_size > 1:
            details.append(f"batch of {step.batch_size:,}")
    if step.error_location:
        details.append(f"at {step.error_location}")
    if step.handling_started is not None and step.handling_started <= step.end:
        details.append(f"ran for {duration(step.end - step.handling_started)}")
    if step.delay_s:
        details.append(f"delayed by {duration(step.delay_s * SECOND)}")
    if step.attempts and step.attempts > 1:
        details.append(f"{step.attempts:,} HTTP attempts")
    if step.task_name:
        details.append(step.task_name)
    if step.follows_failure:
        details.append("an earlier record of its batch failed")
    if step.response_fault:
        details.append(step.response_fault)
    return tuple(details)


def _inference_label(history: OrderedHistory, inference: Inference) -> tuple[str, Tone]:
    match inference.type:
        case "visibility_timeout_expired" if inference.delete:
            return "Visibility timeout expired, or delivered again after a delete", "warn"
        case "visibility_timeout_expired":
            return "Visibility timeout expired", "warn"
        case "redelivered_after_delete" if inference.across_clocks:
            return "Possibly delivered again after a delete", "warn"
        case "redelivered_after_delete":
            return "Delivered again after a delete", "warn"
        case "unrecorded_deliveries":
            noun = "delivery" if inference.count == 1 else "deliveries"
            return f"{inference.count:,} unrecorded {noun}", "warn"
        case "moved_to_dead_letter_queue":
            queue = history.delivery(inference.before_delivery or 0).receive.queue
            return f"Moved to the dead-letter queue {queue}", "bad"
        case "deleted_by_lambda":
            return "Deleted by Lambda", "good"
        case "outcome_missing":
            return "No outcome from Lambda", "bad"


class AfterDisplay(Struct, frozen=True, gc=False):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    label: str


def after_display(sources: list[Source], earlier: Step, later: Step) -> AfterDisplay:
    """Says briefly what orders two steps, preferring a fact that needs no host's clock."""
    if "process_order" in sources:
        return AfterDisplay(f"same process, tick {earlier.returned} then {later.issued}")
    if "receive_count" in sources:
        return AfterDisplay(f"SQS's receive count, {earlier.receive_count:,} then {later.receive_count:,}")
    if "sqs_timestamps" in sources:
        wait_ms = (later.first_receive_timestamp_ms or 0) - (later.sent_timestamp_ms or 0)
        return AfterDisplay(f"SQS's timestamps, {duration(wait_ms * MILLISECOND)} apart")
    gap = duration((later.start or 0) - earlier.end)
    if not across_clocks(earlier, later, sources):
        return AfterDisplay(f"same process, {gap} apart by its clock")
    return AfterDisplay(f"only by two hosts' clocks, {gap} apart, which is not proof")
