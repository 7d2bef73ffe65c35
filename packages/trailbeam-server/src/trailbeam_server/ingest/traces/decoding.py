"""Turns the spans and logs of one OTLP request into the records that the store takes."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.traces.conventions import UNKNOWN, database_of, first, http_of, label
from trailbeam_server.traces.messaging import messaging_of
from trailbeam_server.traces.outline import MAX_TAGS
from trailbeam_server.traces.span import (
    NO_SERVICE,
    Detail,
    IncomingSpan,
    Log,
    Origin,
    Span,
    SpanKind,
    SpanStatus,
    Tags,
    pack,
)

from ..attributes import TAG_PREFIX, tag_pairs
from ..batch import Batch
from ..decoder import Encoded, MessageDecoder, ScopeSpans
from ..limits import MAX_SPAN_BYTES, RejectedError, TooLargeError
from ..protobuf import PROTOBUF
from ..records import check_identity
from . import json, protobuf
from .calls import CALLS_SCOPE, take_call, take_inside
from .credentials import redact_attributes, redact_log, redact_span
from .observed import observed_steps
from .plain import Attributes

MAX_LOG_BYTES = 256 * 2**10
# Each span is stored with a copy of its resource, so a small request could expand enormously.
MAX_EXPANDED_BYTES = 256 * 2**20

_KINDS: dict[int, SpanKind] = {2: "server", 3: "client", 4: "producer", 5: "consumer"}
_STATUSES: dict[int, SpanStatus] = {1: "ok", 2: "error"}
_SEVERITIES = "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"


class TraceBatchBuilder:
    """Adds one request's spans and logs to a batch, and counts those that it rejects."""

    def __init__(self, batch: Batch, encoding: MessageDecoder) -> None:
        self._batch = batch
        self.decoder = protobuf.DECODER if encoding is PROTOBUF else json.DECODER
        self._resources: dict[Encoded, Origin | RejectedError] = {}
        self._expanded_bytes = 0
        self._logs: Counter[Log] = Counter()

    def add_spans(self, scoped: ScopeSpans) -> None:
        self._add(scoped, self._add_span)

    def add_logs(self, scoped: ScopeSpans) -> None:
        self._add(scoped, self._add_log)

    def _add(self, scoped: ScopeSpans, add: Callable[[Encoded, Origin], None]) -> None:
        if scoped.resource not in self._resources:
            try:
                self._resources[scoped.resource] = self._origin(scoped.resource)
            except RejectedError as error:
                self._resources[scoped.resource] = RejectedError(*error.args)
        if isinstance(origin := self._resources[scoped.resource], RejectedError):
            self._batch.reject(len(scoped.spans), origin)
            return
        origin = replace(origin, scope=label(scoped.scope), scope_version=label(scoped.version))
        for encoded in scoped.spans:
            try:
                add(encoded, origin)
            except RejectedError as error:
                self._batch.reject(1, error)

    def _origin(self, encoded: Encoded) -> Origin:
        if len(encoded) > MAX_SPAN_BYTES:
            raise RejectedError("the resource is over 1 MiB")
        attributes = redact_attributes(self.decoder.resource(encoded))
        return Origin(
            service=first(attributes, "service.name") or NO_SERVICE,
            environment=first(attributes, "deployment.environment.name", "deployment.environment"),
            namespace=first(attributes, "k8s.namespace.name"),
            instance_id=first(attributes, "service.instance.id"),
            resource=pack(attributes),
        )

    def _add_span(self, encoded: Encoded, origin: Origin) -> None:
        if len(encoded) > MAX_SPAN_BYTES:
            raise RejectedError("the span is over 1 MiB")
        plain = redact_span(self.decoder.span(encoded))
        check_identity(plain.trace_id, plain.span_id, plain.start, plain.end)
        if len(plain.parent_id) not in (0, 8):
            raise RejectedError("the parent span ID must be 8 bytes")
        if not all(0 <= time <= LATEST for time, _, _ in plain.events):
            raise RejectedError("the time of an event must lie between 1970 and 2200")
        attributes, name = plain.attributes, label(plain.name) or UNKNOWN
        kind, status = _KINDS.get(plain.kind, "internal"), _STATUSES.get(plain.status, "unset")
        call = final_span_id = values = sent_in = None
        if origin.scope == CALLS_SCOPE:
            call, final_span_id, values = take_call(attributes, status == "error")
            kind, status = "internal", "unset" if call.open else "error" if status == "error" else "ok"
        elif inside := take_inside(attributes):
            trace_id, parent_id = inside
            if trace_id != plain.trace_id:
                sent_in = plain.trace_id
                plain.links.append((sent_in, plain.span_id, "", {}))
            plain = plain._replace(trace_id=trace_id, parent_id=parent_id)
        start = plain.start or plain.end
        span = Span(
            span_id=final_span_id or plain.span_id,
            parent_id=plain.parent_id if any(plain.parent_id) else None,
            name=name,
            kind=kind,
            status=status,
            start=start,
            # A clock that was set back leaves the duration unknown, but the span is still worth having.
            end=max(start, plain.end),
            origin=origin,
            detail=pack(
                Detail(attributes, plain.events, plain.links, plain.status_message, plain.trace_state)
            ),
            http=http_of(attributes, kind),
            database=database_of(attributes, name),
            messaging=None if call else messaging_of(attributes, name, kind),
            tags=_tags(attributes),
            call=call,
            sent_in=sent_in,
        )
        self._expanded_bytes += len(span.detail) + len(origin.resource)
        if self._expanded_bytes > MAX_EXPANDED_BYTES:
            raise TooLargeError("the spans, each with its resource, are over 256 MiB; send smaller batches")
        self._batch.arrivals.append(IncomingSpan(plain.trace_id, span, values or None))
        if call is None:
            self._batch.observed += observed_steps(plain, span)

    def _add_log(self, encoded: Encoded, origin: Origin) -> None:
        if len(encoded) > MAX_LOG_BYTES:
            raise RejectedError("the log record is over 256 KiB")
        plain = redact_log(self.decoder.log(encoded))
        if not any(plain.trace_id):
            # Logs can only be read by trace ID, so nobody could ever see this one.
            self._batch.ignored += 1
            return
        if len(plain.trace_id) != 16 or len(plain.span_id) not in (0, 8):
            raise RejectedError("the trace ID must be 16 bytes, and the span ID 8")
        if not 0 < (time := plain.time or plain.observed) <= LATEST:
            raise RejectedError("a log record needs a time between 1970 and 2200")
        level = plain.severity_number if 1 <= plain.severity_number <= 24 else 0
        log = Log(
            trace_id=plain.trace_id,
            span_id=plain.span_id if any(plain.span_id) else None,
            time=time,
            observed=plain.observed,
            service=origin.service,
            scope=origin.scope,
            severity=label(plain.severity) or (_SEVERITIES[(level - 1) // 4] if level else ""),
            severity_number=level,
            body="" if plain.body is None else _as_text(plain.body),
            attributes=pack(plain.attributes),
        )
        self._batch.logs.append(replace(log, occurrence=self._logs[log]))
        self._logs[log] += 1


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _tags(attributes: Attributes) -> Tags:
    """Returns a span's tags. An attribute that breaks a tag's limits is not a tag, but stays an attribute."""
    tags: set[tuple[str, str]] = set()
    for key, value in attributes.items():
        if key.startswith(TAG_PREFIX):
            with suppress(ValueError):
                values = value if type(value) is list else [value]
                tags.update(tag_pairs(key.removeprefix(TAG_PREFIX), list(map(_as_text, values))))
    if len(tags) > MAX_TAGS:
        raise RejectedError(f"a span of a trace may have at most {MAX_TAGS} tag values")
    return tuple(sorted(tags))
