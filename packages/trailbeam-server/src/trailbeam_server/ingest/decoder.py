"""The interface that the decoders of OTLP's two encodings share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .attributes import MESSAGE, PUBLISH, RECEIPT, RESOURCE, STATUS, Attribute, Reading

MAX_REMEMBERED = 20_000
MAX_REMEMBERED_BYTES = 200

Encoded = bytes | memoryview
# Trace ID, span ID, parent span ID, start, end, and each attribute still encoded.
SpanParts = tuple[bytes, bytes, bytes, int, int, Sequence[bytes]]


class ScopeSpans(NamedTuple):
    """The spans of one scope. Each is still encoded, so that an invalid one does not affect the others."""

    resource: Encoded
    scope: str
    spans: Sequence[Encoded]
    version: str


class Readings(dict[bytes, Reading]):
    """A cache from an attribute's bytes to its checked value. Most attributes repeat from span to span."""

    def __init__(self, table: Mapping[str, Attribute]) -> None:
        self.table = table

    def read(self, encoded: bytes) -> Reading:
        raise NotImplementedError

    def __missing__(self, encoded: bytes) -> Reading:
        reading = self.read(encoded)
        if len(encoded) <= MAX_REMEMBERED_BYTES:
            if len(self) >= MAX_REMEMBERED:
                self.clear()
            self[encoded] = reading
        return reading


class MessageDecoder:
    """The functions that take a request apart, for one encoding."""

    def __init__(
        self,
        scopes: Callable[[bytes], Iterator[ScopeSpans]],
        resource_attributes: Callable[[Encoded], Sequence[bytes]],
        span: Callable[[Encoded], SpanParts],
        readings: type[Readings],
    ) -> None:
        self.scopes, self.resource_attributes, self.span = scopes, resource_attributes, span
        self.resource, self.message, self.status = readings(RESOURCE), readings(MESSAGE), readings(STATUS)
        self.publish, self.receipt = readings(PUBLISH), readings(RECEIPT)
