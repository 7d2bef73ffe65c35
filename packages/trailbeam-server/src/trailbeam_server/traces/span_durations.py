"""Filters and sorts traces by the duration of a span in them, such as a query or a downstream request."""

from msgspec.structs import replace

from trailbeam_server.timeline.model.times import MILLISECOND

from .answers import MatchedSpan
from .outline import SPAN_ID_BYTES, Shape, Signature, decode_head, decode_samples
from .search import Search, SpanType, TraceRow

_FIELDS = {"http": "http", "database": "database", "messaging": "messaging", "entry": "entry_name"}


class SpanDurations:
    """Measures the spans of a search's `span_type`. Each trace must have been read with its samples."""

    def __init__(self, search: Search) -> None:
        assert search.span_type
        self._search, self._type = search, search.span_type
        self._matching: dict[int, list[int]] = {}

    def out_of_range(self, trace: TraceRow) -> tuple[int, ...]:
        """Returns the indexes of the signatures of this type whose spans are all too short or too long."""
        field, allowed = _FIELDS[self._type], self._search.span_durations
        pairs = zip(trace.shape.signatures, decode_samples(trace.samples), strict=True)
        return tuple(
            index
            for index, (span, (_, durations)) in enumerate(pairs)
            if getattr(span, field) is not None and not any(map(allowed.__contains__, durations))
        )

    def without(self, shape: Shape, indexes: tuple[int, ...]) -> Shape:
        """Returns the shape as if these signatures were not of this type, so that no filter matches them."""
        spans = list(shape.signatures)
        for index in indexes:
            spans[index] = spans[index]._replace(**{_FIELDS[self._type]: None})  # type: ignore[arg-type]
        return replace(shape, signatures=tuple(spans))

    def longest(self, trace: TraceRow) -> int:
        """Returns the duration of the slowest matching span of a trace that matches the search."""
        return max(self._matches(trace))[0]

    def matched_span(self, trace: TraceRow) -> MatchedSpan:
        """Describes that span. The trace's `extra` must hold its packed `Head`."""
        matches = self._matches(trace)
        took, index, place = max(matches)
        span, at = trace.shape.signatures[index], place * SPAN_ID_BYTES
        return MatchedSpan(
            span_id=decode_head(trace.extra).span_ids[index][at : at + SPAN_ID_BYTES].hex(),
            service=span.service,
            name=_name(span, self._type),
            duration_ms=took / MILLISECOND,
            count=len(matches),
        )

    def _matches(self, trace: TraceRow) -> list[tuple[int, int, int]]:
        """Returns each matching span's duration, the index of its signature, and its place in that."""
        if (indexes := self._matching.get(trace.shape_id)) is None:
            spans = enumerate(trace.shape.signatures)
            indexes = [index for index, span in spans if self._search.matches_span(self._type, span)]
            self._matching[trace.shape_id] = indexes
        samples, allowed = decode_samples(trace.samples), self._search.span_durations
        return [
            (took, index, place)
            for index in indexes
            for place, took in enumerate(samples[index][1])
            if took in allowed
        ]


def _name(span: Signature, span_type: SpanType) -> str:
    if span_type == "http" and span.http:
        return f"{span.http.method} {span.http.route or ''}".rstrip()
    if span_type == "messaging" and span.messaging:
        return f"{span.messaging.operation} {span.messaging.destination}"
    return (span.statement if span_type == "database" else span.entry_name) or ""
