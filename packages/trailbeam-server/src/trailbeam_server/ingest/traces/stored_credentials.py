"""Redacts a span or log that is already stored, as ingest would redact it today."""

from functools import lru_cache

from msgspec.structs import replace

from trailbeam_server.traces.conventions import database_of, http_of, label
from trailbeam_server.traces.messaging import messaging_of
from trailbeam_server.traces.span import Log, Span, pack, unpack_attributes, unpack_detail

from .credentials import redact_attributes, redact_text


def redacted_span(span: Span) -> Span:
    stored, name = unpack_detail(span.detail), label(redact_text(span.name))
    attributes = redact_attributes(stored.attributes)
    detail = replace(
        stored,
        events=[(time, redact_text(event), redact_attributes(own)) for time, event, own in stored.events],
        links=[(*link[:3], redact_attributes(link[3])) for link in stored.links],
        status_message=redact_text(stored.status_message),
    )
    origin = replace(span.origin, resource=_redacted_resource(span.origin.resource))
    if (redacted := replace(span, name=name, origin=origin, detail=pack(detail))) == span:
        return span
    # These hold copies of its name and attributes.
    return replace(
        redacted,
        http=http_of(attributes, span.kind),
        database=database_of(attributes, name),
        messaging=span.messaging and messaging_of(attributes, name, span.kind),
    )


def redacted_log(log: Log) -> Log:
    return replace(log, body=redact_text(log.body), attributes=_redacted_attributes(log.attributes))


def _redacted_attributes(packed: bytes) -> bytes:
    return pack(redact_attributes(unpack_attributes(packed)))


_redacted_resource = lru_cache(maxsize=64)(_redacted_attributes)
