"""Decodes complete spans and log records from OTLP protobuf."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from typing import Any, TypeVar

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from ..decoder import MAX_REMEMBERED, MAX_REMEMBERED_BYTES, Encoded
from ..limits import RejectedError
from ..protobuf import SPAN_FIELDS, message_class, scopes_in
from .plain import Attributes, PlainLog, PlainSpan, TraceDecoder, deeper, flat, number

T = TypeVar("T")

# Leaves attributes encoded. Most repeat from span to span, so a cache can decode each one once.
_parse_span = message_class(
    "WholeSpan",
    *SPAN_FIELDS,
    ("trace_state", 3, Field.TYPE_BYTES),
    ("name", 5, Field.TYPE_BYTES),
    ("kind", 6, Field.TYPE_INT32),
    ("events", 11, Field.TYPE_BYTES),
    ("links", 13, Field.TYPE_BYTES),
    ("status", 15, Field.TYPE_BYTES),
).FromString


def _value(value: AnyValue, depth: int = 0) -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value":
            return getattr(value, kind)
        case "double_value":
            return number(value.double_value)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case "array_value":
            return [_value(item, deeper(depth)) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _value(pair.value, deeper(depth)) for pair in value.kvlist_value.values}
    return None


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return flat((pair.key, _value(pair.value)) for pair in pairs)


def _pair(encoded: bytes) -> tuple[str, Any]:
    pair = KeyValue.FromString(encoded)
    return pair.key, _value(pair.value)


_cached_pair = lru_cache(MAX_REMEMBERED)(_pair)


def _rejecting(what: str) -> Callable[[Callable[[Encoded], T]], Callable[[Encoded], T]]:
    def decorate(read: Callable[[Encoded], T]) -> Callable[[Encoded], T]:
        @wraps(read)
        def checked(encoded: Encoded) -> T:
            try:
                return read(encoded)
            except DecodeError:
                raise RejectedError(f"the {what} is not valid protobuf with text in UTF-8") from None

        return checked

    return decorate


@_rejecting("resource")
def _resource(encoded: Encoded) -> Attributes:
    return _attributes(Resource.FromString(bytes(encoded)).attributes)


@_rejecting("span")
def _span(encoded: Encoded) -> PlainSpan:
    span = _parse_span(encoded)
    status = Status.FromString(span.status)
    pairs = [
        (_pair if len(each) > MAX_REMEMBERED_BYTES else _cached_pair)(each) for each in span.attributes[:]
    ]
    events, links = map(Span.Event.FromString, span.events[:]), map(Span.Link.FromString, span.links[:])
    return PlainSpan(
        span.trace_id,
        span.span_id,
        span.parent_span_id,
        span.name.decode(errors="replace"),
        span.kind,
        span.start,
        span.end,
        status.code,
        status.message,
        span.trace_state.decode(errors="replace"),
        flat(pairs),
        [(event.time_unix_nano, event.name, _attributes(event.attributes)) for event in events],
        [(link.trace_id, link.span_id, link.trace_state, _attributes(link.attributes)) for link in links],
    )


@_rejecting("log record")
def _log(encoded: Encoded) -> PlainLog:
    log = LogRecord.FromString(bytes(encoded))
    times = log.time_unix_nano, log.observed_time_unix_nano
    severity = log.severity_number, log.severity_text
    return PlainLog(
        log.trace_id, log.span_id, *times, *severity, _value(log.body), _attributes(log.attributes)
    )


DECODER = TraceDecoder(scopes_in, _resource, _span, _log)
