"""Encodes records as an OTLP export request. docs/spans.md describes the spans."""

import functools
import itertools
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from trailbeam._export import protobuf
from trailbeam._export.protobuf import bytes_field, header, int_attribute, int_field, string_attribute
from trailbeam._model.hashing import Hasher
from trailbeam._model.process import Interval, Process
from trailbeam._model.records import MessageRecord, SpanAttributes, StatusRecord
from trailbeam._sqs.aws_envelopes import envelope_attributes
from trailbeam._sqs.queues import Queue, parse_queue

SCHEMA_VERSION = 3

# The fields of OTLP's Span, and the values of its SpanKind.
TRACE_ID, SPAN_ID, PARENT_SPAN_ID, _NAME, _KIND, _STATUS = 1, 2, 4, 5, 6, 15
INTERNAL, _CLIENT, _PRODUCER, _CONSUMER = 1, 3, 4, 5
TRACE_ID_HEADER = header(TRACE_ID, 16)
SPAN_ID_HEADER = header(SPAN_ID, 8)
PARENT_SPAN_ID_HEADER = header(PARENT_SPAN_ID, 8)
# The tags of Span's fields 7 and 8, which are fixed64.
_START_TIME, _END_TIME = 7 << 3 | 1, 8 << 3 | 1
_pack_times = struct.Struct("<BQBQ").pack
# A Status whose `code`, field 3, is STATUS_CODE_ERROR.
_ERROR_STATUS = bytes_field(_STATUS, int_field(3, 2))

_GZIP = 31
# For each kind of record, OpenTelemetry's `messaging.operation.type` and span kind.
_CONVENTIONS = {
    "send": ("send", _PRODUCER),
    "publish": ("send", _PRODUCER),
    "receive": ("receive", _CLIENT),
    "delete": ("settle", _CLIENT),
    "change_visibility": ("settle", _CLIENT),
    "handling": ("process", _CONSUMER),
    "outcome": ("process", _CONSUMER),
}
# `messaging.system`, for the operations that are not SQS's.
_SYSTEMS = {"Publish": "aws.sns", "PublishBatch": "aws.sns", "PutEvents": "aws.eventbridge"}


class _Template:
    """The encoded fields that the spans of one operation on one queue share.

    It also keeps the last record's attributes, because the next record's are usually the same.
    """

    def __init__(self, constants: bytes) -> None:
        self._constants = self.encoded = constants
        self.attributes: SpanAttributes = {}

    def fill(self, attributes: SpanAttributes) -> bytes:
        encoded = self._constants + encode_attributes(attributes)
        # Large tags are not kept, since nothing counts a template's memory.
        if len(encoded) < 2000:
            self.attributes, self.encoded = attributes.copy(), encoded
        return encoded


class Encoder:
    """Collects spans until `take_body` turns them into one request. A record is added whole or not at all."""

    def __init__(self, process: Process, hasher: Hasher) -> None:
        self.span_count = 0
        self.byte_count = 0
        self._process = process
        self._hasher = hasher
        self._ids = _random_ids()
        self._spans_by_scope: dict[bytes, list[bytes]] = {}
        self._template = functools.lru_cache(maxsize=256)(self._new_template)

    def take_body(self, resource: Mapping[str, str]) -> bytes:
        """Returns the gzipped ExportTraceServiceRequest of the spans so far, and starts a new one."""
        scopes, self._spans_by_scope = self._spans_by_scope, {}
        self.span_count = self.byte_count = 0
        # ResourceSpans has its Resource in field 1 and its ScopeSpans in field 2.
        parts = [_encode_resource(tuple(resource.items()))]
        for scope, spans in scopes.items():
            parts += header(2, len(scope) + sum(map(len, spans))), scope, *spans
        return zlib.compress(b"".join([header(1, sum(map(len, parts))), *parts]), level=1, wbits=_GZIP)

    def add_messages(self, record: MessageRecord, clock_offset_ms: tuple[int, int] | None) -> None:
        """Adds a span for each message of the record."""
        interval, ids = record.interval, self._ids
        start, end = interval.start_ns, interval.end_ns
        template = self._template(record.kind, record.operation, record.queue, clock_offset_ms)
        fields = [
            template.encoded
            if record.attributes == template.attributes
            else template.fill(record.attributes),
            int_attribute("trailbeam.order.issued", interval.issued) if interval.issued else b"",
            int_attribute("trailbeam.order.returned", interval.returned) if interval.returned else b"",
            _pack_times(_START_TIME, start, _END_TIME, end) if start <= end else _encode_interval(interval),
            TRACE_ID_HEADER,
        ]
        if parent := record.parent:
            fields += parent.trace_id.to_bytes(16), PARENT_SPAN_ID_HEADER, parent.span_id.to_bytes(8)
        else:
            fields += next(ids), next(ids)
        fields.append(SPAN_ID_HEADER)
        shared, spans = b"".join(fields), []
        handles, system, own = record.handles, record.system_attributes, record.own_attributes
        md5s, envelopes = record.body_md5s, record.envelopes
        for index, message_id in enumerate(record.message_ids):
            fields = [shared, next(ids)]
            if message_id:
                fields.append(string_attribute("messaging.message.id", message_id))
            if handles:
                fields += _HANDLE_HASH_HEADER, self._hasher.hash(handles[index]).encode()
            if system and (from_sqs := system[index]):
                self._add_system_attributes(fields, from_sqs)
            if own and (attributes := own[index]):
                fields.append(encode_attributes(attributes))
            if md5s and (fingerprint := self._hasher.fingerprint(md5s[index])):
                fields.append(string_attribute("trailbeam.body_fingerprint", fingerprint))
            if envelopes and (excerpt := envelopes[index]):
                fields.append(protobuf.span_attributes(envelope_attributes(excerpt)))
            spans.append(b"".join(fields))
        self._add_spans(_PUBLISH_SCOPE if record.kind == "publish" else _MESSAGE_SCOPE, spans)

    def add_status(self, record: StatusRecord) -> str:
        """Adds the record's span, and returns its ID."""
        span_id = next(self._ids)
        fields = [
            encode_name_and_kind(record.kind, INTERNAL),
            protobuf.span_attributes(self._identity(record.kind, record.queue) | record.attributes),
            _encode_interval(record.interval),
            bytes_field(TRACE_ID, next(self._ids) + next(self._ids)),
            bytes_field(SPAN_ID, span_id),
        ]
        self._add_spans(_STATUS_SCOPE, [b"".join(fields)])
        return span_id.hex()

    def _add_spans(self, scope: bytes, spans: list[bytes]) -> None:
        encoded = self._spans_by_scope.setdefault(scope, [])
        for span in spans:
            # ScopeSpans has its spans in field 2.
            encoded += header(2, size := len(span)), span
            self.byte_count += size
        self.span_count += len(spans)

    def _add_system_attributes(self, fields: list[bytes], system: Mapping[str, Any]) -> None:
        fields += (
            _encode_digits("trailbeam.receive_count", system.get("ApproximateReceiveCount")),
            _encode_digits("trailbeam.sent_timestamp_ms", system.get("SentTimestamp")),
            _encode_digits(
                "trailbeam.first_receive_timestamp_ms", system.get("ApproximateFirstReceiveTimestamp")
            ),
        )
        if group := system.get("MessageGroupId"):
            fields.append(string_attribute("trailbeam.group_id", self._hasher.hash(str(group))))
        if sequence_number := system.get("SequenceNumber"):
            fields.append(string_attribute("trailbeam.sequence_number", str(sequence_number)))
        if source := system.get("DeadLetterQueueSourceArn"):
            fields.append(string_attribute("trailbeam.dlq_source_queue", parse_queue(source).name))

    def _identity(self, kind: str, queue: Queue | None) -> SpanAttributes:
        return {
            "trailbeam.schema_version": SCHEMA_VERSION,
            "trailbeam.kind": kind,
            "messaging.client.id": self._process.client_id,
            "messaging.destination.name": queue.name if queue else None,
            "cloud.region": queue.region if queue else None,
            "cloud.account.id": queue.account if queue else None,
        }

    def _new_template(
        self, kind: str, operation: str, queue: Queue, clock_offset_ms: tuple[int, int] | None
    ) -> _Template:
        operation_type, span_kind = _CONVENTIONS[kind]
        attributes = self._identity(kind, queue) | {
            "trailbeam.order.scope": self._process.scope,
            "trailbeam.key_id": self._hasher.key_id,
            "messaging.system": _SYSTEMS.get(operation, "aws_sqs"),
            "messaging.operation.type": operation_type,
            "messaging.operation.name": operation,
            **offset_attributes(clock_offset_ms),
        }
        name = f"{operation} {queue.name}"
        return _Template(encode_name_and_kind(name, span_kind) + protobuf.span_attributes(attributes))


def encode_scope(name: str, version: str = "") -> bytes:
    """Encodes the `scope` field of a ScopeSpans."""
    return bytes_field(1, bytes_field(1, name.encode()) + bytes_field(2, version.encode()))


def encode_name_and_kind(name: str, kind: int) -> bytes:
    return bytes_field(_NAME, name.encode()) + int_field(_KIND, kind)


def encode_times(start_ns: int, end_ns: int) -> bytes:
    return _pack_times(_START_TIME, start_ns, _END_TIME, end_ns)


def encode_attributes(attributes: SpanAttributes) -> bytes:
    """Encodes a span's attributes, and an error status if they have an `error.type`."""
    encoded = protobuf.span_attributes(attributes)
    return encoded + _ERROR_STATUS if attributes.get("error.type") else encoded


# The messages of one receive mostly share their receive count and the time of their first receive.
@functools.lru_cache(maxsize=64)
def _encode_digits(key: str, digits: object) -> bytes:
    """Encodes a number that SQS gave as text. A missing, malformed or zero one is left out."""
    text = str(digits)
    return int_attribute(key, number) if text.isdecimal() and (number := int(text)) else b""


def _encode_interval(interval: Interval) -> bytes:
    start, end = interval.start_ns, interval.end_ns
    # If the clock was set back during the call, the two readings still bound it.
    return encode_times(min(start, end), max(start, end))


@functools.lru_cache(maxsize=4)
def _encode_resource(attributes: tuple[tuple[str, str], ...]) -> bytes:
    return bytes_field(1, protobuf.resource_attributes(dict(attributes)))


def _random_ids() -> Iterator[bytes]:
    """Yields 8 random bytes at a time.

    They come from the system because programs seed `random`, and in bulk because each read frees the GIL.
    """
    return itertools.chain.from_iterable(map(_IDS.unpack, map(os.urandom, itertools.repeat(_IDS.size))))


_IDS = struct.Struct("8s" * 2048)
_HANDLE_HASH_HEADER = string_attribute("trailbeam.handle_hash", "0" * 32)[:-32]
_MESSAGE_SCOPE = encode_scope("trailbeam")
_PUBLISH_SCOPE = encode_scope("trailbeam.publish")
_STATUS_SCOPE = encode_scope("trailbeam.status")


def offset_attributes(bounds_ms: tuple[int, int] | None) -> SpanAttributes:
    least, most = bounds_ms or (None, None)
    return {"trailbeam.clock_offset.min_ms": least, "trailbeam.clock_offset.max_ms": most}
