"""Turns a stock span that names SQS messages into an observed step for each of them."""

from collections.abc import Iterator

from trailbeam_server.timeline.model.observed import UNKNOWN_QUEUE
from trailbeam_server.timeline.model.step import Queue, Result, Step
from trailbeam_server.traces.conventions import first
from trailbeam_server.traces.messaging import SQS, operation_of, sqs_queue_of, system_of
from trailbeam_server.traces.span import Span, SpanStatus, unpack_attributes

from ..limits import MAX_NAME
from .plain import PlainSpan

_MESSAGE_ID = "messaging.message.id", "messaging.message_id"
_STATUS_ERROR = 2  # OTLP's STATUS_CODE_ERROR
_RESULTS: dict[SpanStatus, Result] = {"ok": "ok", "error": "error", "unset": "unknown"}


def observed_steps(plain: PlainSpan, span: Span) -> Iterator[Step]:
    """Yields a step for each message that the span names, itself or in a link."""
    named = _named_messages(plain)
    if not named:
        return
    resource = unpack_attributes(span.origin.resource)
    host, pid = first(resource, "host.name"), first(resource, "process.pid")
    error_type = _error_type(plain)
    for message_id, queue in named.items():
        yield Step(
            kind="observed",
            operation=operation_of(plain.attributes, span.name, span.kind),
            queue=queue.name,
            region=queue.region,
            account=queue.account,
            trace_id=plain.trace_id,
            span_id=span.span_id,
            parent_span_id=span.parent_id,
            start=span.start,
            end=span.end,
            message_id=message_id,
            service_name=span.origin.service,
            service_version=first(resource, "service.version"),
            client_id=f"{host}-{pid}"[-MAX_NAME:] if host and pid else None,
            # OpenTelemetry's conventions set `error.type` only on a failure.
            result="error" if "error.type" in plain.attributes and error_type else _RESULTS[span.status],
            error_type=error_type,
            batch_size=len(named) if len(named) > 1 else None,
            # A batch's tags do not say which of its messages each belongs to.
            tags=span.tags if len(named) == 1 else (),
        )


def _named_messages(plain: PlainSpan) -> dict[str, Queue]:
    """Returns the queue of each message by its ID. A link's attributes come before the span's."""
    named, own = {}, plain.attributes
    for attributes in (own, *(link[3] for link in plain.links)):
        message_id = attributes.get(_MESSAGE_ID[0]) or attributes.get(_MESSAGE_ID[1])
        if type(message_id) is not str or len(message_id) > MAX_NAME or "\0" in message_id:
            continue
        if message_id.strip() and (system_of(attributes) or system_of(own)) == SQS:
            named[message_id.strip()] = sqs_queue_of(attributes) or sqs_queue_of(own) or Queue(UNKNOWN_QUEUE)
    return named


def _error_type(plain: PlainSpan) -> str | None:
    """Returns the class of a failed span's error, and never its text, which can hold user data."""
    exceptions = (
        first(each, "exception.type") for _, name, each in reversed(plain.events) if name == "exception"
    )
    return first(plain.attributes, "error.type") or (
        next(exceptions, None) if plain.status == _STATUS_ERROR else None
    )
