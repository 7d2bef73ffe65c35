"""The events of a timeline. A field that does not apply is left out of the JSON."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from ..model.step import BY_HANDLE_KINDS, HandlingState, Operation, Outcome, Result, Step
from ..model.times import iso
from ..ordering.history import DeleteStatus, Inference, InferenceType, OrderedHistory
from ..ordering.sources import Source, across_clocks, why
from ..rules.observed import queue_of
from ..rules.work import WorkStatus
from .event_display import (
    AfterDisplay,
    EventWording,
    InferenceDisplay,
    StepDisplay,
    after_display,
    observed_display,
)
from .summary import Move, Process, Tag, moves_of

StepType = Literal["sent", "received", "deleted", "visibility_changed", "outcome", "observed"]
SpanStatus = Literal["unset", "ok", "error"]
STEP_TYPES: dict[str, StepType] = {
    "send": "sent",
    "receive": "received",
    "delete": "deleted",
    "change_visibility": "visibility_changed",
    "outcome": "outcome",
}
_SPAN_STATUSES: dict[Result, SpanStatus] = {"unknown": "unset", "ok": "ok", "error": "error"}


class Span(Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    trace_stored: bool = False


class ProcessOrder(Struct, gc=False):
    scope: str
    issued: int | None
    returned: int | None


class ClockOffset(Struct, gc=False):
    """Bounds on the host's clock minus SQS's, from all that the step's process measured."""

    min_ms: int
    max_ms: int


class After(Struct, gc=False):
    """An earlier event, and the facts that place it earlier. `why` explains the first of them."""

    event: str
    sources: list[Source]
    source: Source
    why: str
    across_clocks: bool  # only the clocks of two processes give this order, which is not proof
    display: AfterDisplay


class StepEvent(Struct, tag_field="shape", tag="step", omit_defaults=True, gc=False):
    """A recorded span. One of type `observed` is a stock span, and has no group, order or delivery."""

    id: str
    type: StepType
    inferred: bool
    group: int | None
    time: str
    start: str | None
    end: str
    start_unix_nano: str | None
    end_unix_nano: str
    start_observed: bool
    queue: str
    span: Span
    process_order: ProcessOrder | None
    after: list[After]
    display: StepDisplay
    after_omitted: int = 0
    clock_offset: ClockOffset | None = None
    producer: Process | None = None
    consumer: Process | None = None
    service_version: str | None = None
    delivery: int | None = None
    receive_count: int | None = None
    sent_timestamp_ms: int | None = None
    first_receive_timestamp_ms: int | None = None
    result: Result | None = None
    status: DeleteStatus | SpanStatus | None = None  # of a delete, or of an observed span
    operation: Operation | None = None  # of an observed span, as is `service_name`
    service_name: str | None = None
    outcome: Outcome | None = None
    error_type: str | None = None
    error_location: str | None = None
    attempts: int | None = None
    visibility_timeout_s: int | None = None
    via: Literal["lambda"] | None = None
    invocation_id: str | None = None
    time_left_ms: int | None = None
    batch_size: int | None = None
    response_fault: str | None = None
    response_fault_code: str | None = None
    handling_state: HandlingState | None = None
    follows_failure: bool = False
    batch_index: int | None = None
    task_name: str | None = None
    delay_s: int | None = None
    countdown_s: int | None = None
    handling_started: str | None = None
    group_id: str | None = None
    sequence_number: str | None = None
    parent_message_id: str | None = None
    dlq_source_queue: str | None = None
    key_id: str | None = None
    tags: list[Tag] | None = None


class Window(Struct, gc=False):
    from_: str | None = field(name="from")
    to: str | None


class InferredEvent(Struct, tag_field="shape", tag="inference", omit_defaults=True, gc=False):
    """An event that no span records, so it has no time. `inferred` is false if SQS itself reported it."""

    id: str
    type: InferenceType
    inferred: bool
    group: None
    time: None
    window: Window
    reason: str
    display: InferenceDisplay
    after_delivery: int | None = None
    before_delivery: int | None = None
    count: int | None = None
    across_clocks: bool = False  # the event rests on the clocks of two processes
    source: Literal["sqs_dlq_source", "queue_changed"] | None = None
    from_: str | None = field(default=None, name="from")
    to: str | None = None


def events_of(
    history: OrderedHistory, work_status: WorkStatus, indexes: Iterable[int]
) -> list[StepEvent | InferredEvent]:
    """Returns the events at these indexes of `history.events`."""
    wording = EventWording(history, work_status)
    groups = [number for number, group in enumerate(history.order.groups) for _ in group]
    moves = {move.to: move for move in moves_of(history.digest)}
    return [
        _inferred_event(history, wording, event, moves)
        if isinstance(event, Inference)
        else _observed_event(history, event)
        if isinstance(event, Step)
        else _step_event(history, wording, event, groups[event])
        for event in map(history.events.__getitem__, indexes)
    ]


def process_of(step: Step) -> Process:
    return Process(step.client_id, step.service_name)


def _step_event(history: OrderedHistory, wording: EventWording, position: int, group: int) -> StepEvent:
    order = history.order
    step = order.steps[position]
    after = []
    for earlier in order.after[position]:
        sources = order.sources(earlier, position)
        edge = order.steps[earlier], step, sources
        display = after_display(sources, order.steps[earlier], step)
        after.append(
            After(history.step_ids[earlier], sources, sources[0], why(*edge), across_clocks(*edge), display)
        )
    delivery = history.delivery_number(step)
    end, is_send, parent = iso(step.end), step.kind == "send", step.parent_span_id
    return StepEvent(
        id=history.step_ids[position],
        type=STEP_TYPES[step.kind],
        inferred=False,
        group=group,
        time=end,
        start=None if step.start is None else iso(step.start),
        end=end,
        start_unix_nano=None if step.start is None else str(step.start),
        end_unix_nano=str(step.end),
        start_observed=step.start is not None,
        queue=step.queue,
        span=Span(step.trace_id.hex(), step.span_id.hex(), parent.hex() if parent else None),
        process_order=None if step.scope is None else ProcessOrder(step.scope, step.issued, step.returned),
        after=after,
        display=wording.of_step(step, delivery),
        after_omitted=order.after_omitted[position],
        clock_offset=ClockOffset(*offset) if (offset := order.clock_offset(position)) else None,
        producer=process_of(step) if is_send else None,
        consumer=None if is_send else process_of(step),
        service_version=step.service_version,
        delivery=delivery,
        receive_count=step.receive_count,
        sent_timestamp_ms=step.sent_timestamp_ms,
        first_receive_timestamp_ms=step.first_receive_timestamp_ms,
        result=step.result if is_send or step.kind in BY_HANDLE_KINDS else None,
        status=history.delete_status(step) if step.kind == "delete" else None,
        outcome=step.outcome,
        error_type=step.error_type,
        error_location=step.error_location,
        attempts=step.attempts,
        visibility_timeout_s=step.visibility_timeout_s,
        via="lambda" if step.via_lambda else None,
        invocation_id=step.invocation_id,
        time_left_ms=step.time_left_ms,
        batch_size=step.batch_size,
        response_fault=step.response_fault,
        response_fault_code=step.response_fault_code,
        handling_state=step.handling_state,
        follows_failure=step.follows_failure,
        batch_index=step.batch_index,
        task_name=step.task_name,
        delay_s=step.delay_s,
        countdown_s=step.countdown_s,
        handling_started=None if step.handling_started is None else iso(step.handling_started),
        group_id=step.group_id,
        sequence_number=step.sequence_number,
        parent_message_id=step.parent_message_id,
        dlq_source_queue=step.dlq_source_queue,
        key_id=step.key_id,
        tags=[Tag(*pair) for pair in step.tags] or None,
    )


def _observed_event(history: OrderedHistory, step: Step) -> StepEvent:
    queue, is_send, parent = queue_of(step, history.digest), step.operation == "send", step.parent_span_id
    return StepEvent(
        id=history.event_id(step),
        type="observed",
        inferred=False,
        group=None,
        time=iso(step.end),
        start=None if step.start is None else iso(step.start),
        end=iso(step.end),
        start_unix_nano=None if step.start is None else str(step.start),
        end_unix_nano=str(step.end),
        start_observed=step.start is not None,
        queue=queue,
        span=Span(step.trace_id.hex(), step.span_id.hex(), parent.hex() if parent else None),
        process_order=None,
        after=[],
        display=observed_display(step, queue),
        producer=process_of(step) if is_send else None,
        consumer=None if is_send else process_of(step),
        service_name=step.service_name,
        service_version=step.service_version,
        status=_SPAN_STATUSES[step.result],
        operation=step.operation,
        error_type=step.error_type,
        batch_size=step.batch_size,
        tags=[Tag(*pair) for pair in step.tags] or None,
    )


def _inferred_event(
    history: OrderedHistory, wording: EventWording, inference: Inference, moves: dict[str, Move]
) -> InferredEvent:
    since, until = inference.since, inference.until
    if since is not None and until is not None and since > until:
        since = until = None
    event = InferredEvent(
        id=inference.id,
        type=inference.type,
        inferred=True,
        group=None,
        time=None,
        window=Window(None if since is None else iso(since), None if until is None else iso(until)),
        reason=_reason(inference),
        display=wording.of_inference(inference, inferred=True),
        after_delivery=inference.after_delivery,
        before_delivery=inference.before_delivery,
        count=inference.count,
        across_clocks=inference.across_clocks,
    )
    if inference.type == "moved_to_dead_letter_queue" and inference.before_delivery:
        move = moves[history.delivery(inference.before_delivery).receive.queue]
        event.source, event.from_, event.to = move.source, move.from_, move.to
        event.inferred = move.source == "queue_changed"
        event.display = wording.of_inference(inference, event.inferred)
        event.reason += (
            f" It was on {move.from_} before, though SQS did not name that queue as the source."
            if event.inferred
            else f" SQS named {move.from_} as the queue that it was moved from."
        )
    return event


def _reason(inference: Inference) -> str:
    first, second = inference.after_delivery, inference.before_delivery
    match inference.type:
        case "visibility_timeout_expired" if inference.delete:
            return (
                f"Either the visibility timeout of delivery {first} ran out before its delete, or SQS "
                f"delivered the message again after the delete. Nothing orders that delete against "
                f"delivery {second}."
            )
        case "visibility_timeout_expired":
            return (
                f"No delete or release of delivery {first} is recorded before delivery {second}, "
                "so its visibility timeout is taken to have run out."
            )
        case "redelivered_after_delete" if inference.across_clocks:
            return (
                f"By the clocks of two processes, SQS accepted a delete of delivery {first} before delivery "
                f"{second}. If those clocks differ, the delete may instead have come too late."
            )
        case "redelivered_after_delete":
            return (
                f"SQS accepted a delete of delivery {first} before delivery {second}, yet delivered it again."
            )
        case "unrecorded_deliveries":
            missing = (
                "1 receive that was" if inference.count == 1 else f"{inference.count} receives that were"
            )
            return f"Before delivery {second}, SQS counted {missing} not recorded."
        case "moved_to_dead_letter_queue":
            return f"Delivery {second} came from another queue."
        case "deleted_by_lambda":
            return (
                f"Lambda takes the reply to delivery {first} as a success and deletes the message itself, "
                "with a call that cannot be recorded."
            )
        case "outcome_missing":
            over = "its time is up" if second is None else "the message was delivered again"
            return (
                f"Delivery {first} has no outcome from Lambda and {over}. "
                "The function may have timed out or crashed, or the record was lost."
            )
