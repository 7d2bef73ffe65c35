"""Turns one span into a Step, Publish or Status, checking the rules that involve several attributes."""

from typing import Any

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import BY_HANDLE_KINDS, Queue, Step
from trailbeam_server.timeline.model.times import LATEST

from .attributes import MESSAGE, PUBLISH, RECEIPT, UNUSED
from .decoder import Encoded, MessageDecoder, Readings, SpanParts
from .limits import MAX_SPAN_BYTES, MAX_TAG_VALUES, RejectedError

Fields = dict[str, Any]

_KEYS = {attribute.field: key for table in (MESSAGE, PUBLISH, RECEIPT) for key, attribute in table.items()}
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


def resource_of(encoded: Encoded, encoding: MessageDecoder) -> Fields:
    if len(encoded) > MAX_SPAN_BYTES:
        raise RejectedError("the resource is over 1 MiB")
    return {UNUSED: None} | dict(map(encoding.resource.__getitem__, encoding.resource_attributes(encoded)))


def step_of(encoded: Encoded, resource: Fields, encoding: MessageDecoder) -> Step:
    parts, fields = _decode(encoded, resource, encoding, encoding.message)
    kind, start = fields["kind"], parts[3]
    if "queue" not in fields:
        raise _missing("queue")
    accepted = fields.get("result", "ok") == "ok"
    if kind == "send":
        if accepted and "message_id" not in fields:
            raise _missing("message_id", "on a successful send")
        fields.pop("handle", None)
    elif kind == "observed":
        # Only an export holds these.
        if "message_id" not in fields or "operation" not in fields:
            raise RejectedError("an observed span needs messaging.message.id and trailbeam.operation")
        fields.pop("handle", None)
    elif "handle" not in fields:
        raise _missing("handle", "on all but a send")
    elif kind not in BY_HANDLE_KINDS:
        if "message_id" not in fields:
            raise _missing("message_id", f"on a span of kind {kind}")
        if kind == "receive" and "via_lambda" in fields:
            start = 0
    if accepted and (fields.get("visibility_timeout_s", 0) < 0 or fields.get("delay_s", 0) < 0):
        raise RejectedError("a call that SQS accepted cannot have a negative timeout or delay")
    _finish_call(fields, parts, start, encoding.message)
    return Step(**fields)


def publish_of(encoded: Encoded, resource: Fields, encoding: MessageDecoder) -> Publish:
    parts, fields = _decode(encoded, resource, encoding, encoding.publish)
    del fields["kind"]
    for field in ("system", "destination"):
        if field not in fields:
            raise _missing(field, "on a publish")
    if fields.get("result", "ok") != "ok":
        fields.pop("message_id", None)
    elif "message_id" not in fields:
        raise _missing("message_id", "on a successful publish")
    _finish_call(fields, parts, parts[3], encoding.publish)
    return Publish(**fields)


def _finish_call(fields: Fields, parts: SpanParts, start: int, readings: Readings) -> None:
    """Checks the ticks, tags, IDs and times of a step or publish, and puts them in `fields`."""
    fields["trace_id"], fields["span_id"], parent, _, end, attributes = parts
    if "scope" not in fields or fields["schema_version"] == 2:
        fields["scope"] = fields["issued"] = fields["returned"] = None
    elif "returned" in fields and fields.get("issued", 0) > fields["returned"]:
        raise RejectedError("trailbeam.order.issued cannot be above trailbeam.order.returned")
    if "tags" in fields:
        tags = {
            tag for field, pairs in map(readings.__getitem__, attributes) if field == "tags" for tag in pairs
        }
        if len(tags) > MAX_TAG_VALUES:
            raise RejectedError(f"a span may have at most {MAX_TAG_VALUES} tag values")
        fields["tags"] = tuple(sorted(tags))
    if parent and parent != _NO_SPAN:
        if len(parent) != 8:
            raise RejectedError("the parent span ID must be 8 bytes")
        fields["parent_span_id"] = parent
    if end < start:
        # The clock was set back during the call. With no start and the later end, it gives no false order.
        start, end = 0, start
    fields["start"], fields["end"] = start or None, end


def status_of(encoded: Encoded, resource: Fields, encoding: MessageDecoder) -> Status:
    (trace_id, span_id, _, start, end, _), fields = _decode(encoded, resource, encoding, encoding.status)
    del fields["schema_version"]
    queue = Queue(fields.pop("queue", ""), fields.pop("region", ""), fields.pop("account", ""))
    if not queue.name and fields["kind"] not in ("loss", "probe"):
        raise _missing("queue", f"on a record of kind {fields['kind']}")
    start, end = sorted((start or end, end))
    fields["queue"] = queue if queue.name else None
    return Status(trace_id=trace_id, span_id=span_id, start=start, end=end, **fields)


def receipt_of(encoded: Encoded, resource: Fields, encoding: MessageDecoder) -> Receipt:
    (*_, start, end, attributes), fields = _decode(encoded, resource, encoding, encoding.receipt)
    for field in ("message_id", "queue", "received"):
        if field not in fields:
            raise _missing(field, "on a receipt")
    if ("origin_id" in fields) != ("origin_link" in fields):
        raise RejectedError("trailbeam.receipt.origin_id and origin_link need each other")
    readings = map(encoding.receipt.__getitem__, attributes)
    fields["tags"] = tuple(sorted({tag for field, pairs in readings if field == "tags" for tag in pairs}))
    fields["queue"] = Queue(fields["queue"], fields.get("region", ""), fields.get("account", ""))
    own = {name: fields[name] for name in Receipt.__struct_fields__ if name in fields}
    return Receipt(first_seen=start or end, last_seen=end, **own)


def _decode(
    encoded: Encoded, resource: Fields, encoding: MessageDecoder, readings: Readings
) -> tuple[SpanParts, Fields]:
    """Decodes a span and its attributes, and checks what every record must have."""
    if len(encoded) > MAX_SPAN_BYTES:
        raise RejectedError("the span is over 1 MiB")
    trace_id, span_id, _, start, end, attributes = parts = encoding.span(encoded)
    fields = resource.copy()
    # A slice is one call into protobuf, where iterating is one for each attribute.
    fields.update(map(readings.__getitem__, attributes[:]))
    del fields[UNUSED]
    if "schema_version" not in fields:
        raise _missing("schema_version")
    if "kind" not in fields:
        raise _missing("kind")
    low, high = fields.get("clock_offset_min_ms"), fields.get("clock_offset_max_ms")
    if low != high and (low is None or high is None or low > high):
        raise RejectedError("trailbeam.clock_offset needs both min_ms and max_ms, in that order of size")
    check_identity(trace_id, span_id, start, end)
    return parts, fields


def check_identity(trace_id: bytes, span_id: bytes, start: int, end: int) -> None:
    if len(trace_id) != 16 or trace_id == _NO_TRACE:
        raise RejectedError("the trace ID must be 16 bytes, not all zero")
    if len(span_id) != 8 or span_id == _NO_SPAN:
        raise RejectedError("the span ID must be 8 bytes, not all zero")
    if not (0 < end <= LATEST and 0 <= start <= LATEST):
        raise RejectedError("the end time is required, and times must lie between 1970 and 2200")


def _missing(field: str, where: str = "") -> RejectedError:
    return RejectedError(f"{_KEYS[field]} is required {where}".strip())
