"""Converts a trace to table rows, and reads its spans back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import lz4.block
from msgspec import msgpack, structs
from sqlalchemy import Connection, bindparam, func, select

from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.traces.links import Link
from trailbeam_server.traces.outline import ABANDONED_AFTER, Outline
from trailbeam_server.traces.span import Origin, Span

from ..database import KEYS, locking, rows_for
from ..packing import encode, id_of
from ..schema import trace_links, trace_parts, traces

# A longer trace is also indexed by its end, so that a time range finds its later spans.
MAX_SHORT_DURATION = 60 * SECOND
# Traces are fetched in groups of about this many stored bytes.
_BYTES_PER_FETCH = 4 * 2**20
_MIN_SPANS_TO_SHARE = 100

LinkRow = tuple[str, int, int, bytes, str]

TEAM: Any = bindparam("team")
LOCKING = locking(traces.c.trace_id, traces.c.first_seen, traces.c.last_seen, traces.c.heard, traces.c.cut)
LINKS = select(trace_links).where(trace_links.c.team == TEAM, trace_links.c.link_id.in_(KEYS))
OF_TRACES = trace_parts.c.team == TEAM, trace_parts.c.trace_id.in_(KEYS)
_PARTS = select(trace_parts.c.trace_id, trace_parts.c.part, trace_parts.c.written, trace_parts.c.body).where(
    *OF_TRACES, trace_parts.c.part >= bindparam("first")
)
SIZES = (
    select(trace_parts.c.trace_id, func.sum(func.length(trace_parts.c.body)))
    .where(*OF_TRACES)
    .group_by(trace_parts.c.trace_id)
)
_decode_spans = msgpack.Decoder(list[Span]).decode


def packed(value: object) -> bytes:
    body: bytes = lz4.block.compress(encode(value))
    return body


def unpacked(body: bytes) -> bytes:
    plain: bytes = lz4.block.decompress(body)
    return plain


def unpacked_size(body: bytes) -> int:
    return int.from_bytes(body[:4], "little")


class Part(NamedTuple):
    """Spans of one trace that are stored together, compressed."""

    written: int
    body: bytes

    def spans(self) -> list[Span]:
        spans = _decode_spans(unpacked(self.body))
        # Each span was stored with a copy of its resource, which can be most of its size.
        shared: dict[Origin, Origin] = {}
        for span in spans if len(spans) >= _MIN_SPANS_TO_SHARE else ():
            structs.force_setattr(span, "origin", shared.setdefault(span.origin, span.origin))
        return spans


def parts_of(
    connection: Connection, team: str, trace_ids: Sequence[bytes], first: int = 0
) -> dict[bytes, list[Part]]:
    """Returns each trace's parts in order, starting at number `first`."""
    parts, rows = defaultdict(list), rows_for(connection, _PARTS, trace_ids, team=team, first=first)
    for trace_id, _, written, body in sorted(map(tuple, rows)):
        parts[trace_id].append(Part(written, body))
    return parts


def each_trace(
    connection: Connection, team: str, trace_ids: Sequence[bytes]
) -> Iterator[tuple[bytes, Iterator[Part]]]:
    """Yields the ID and parts of each stored trace. It holds few at once, since each may be 64 MiB."""
    groups: list[list[bytes]] = []
    room = 0
    for trace_id, size in sorted(map(tuple, rows_for(connection, SIZES, trace_ids, team=team))):
        if size > room:
            groups.append([])
            room = _BYTES_PER_FETCH
        groups[-1].append(trace_id)
        room -= size
    for group in groups:
        for trace_id, parts in parts_of(connection, team, group).items():
            yield trace_id, draining(parts)


def draining(parts: list[Part]) -> Iterator[Part]:
    """Empties the list as it goes, so that each part is freed once it is decoded."""
    while parts:
        yield parts.pop(0)


def spans_in(parts: Iterable[Part]) -> dict[bytes, Span]:
    return {span.span_id: span for part in parts for span in part.spans()}


def trace_row(
    team: str, trace_id: bytes, outline: Outline, heard: int, cut: bool, arrived_s: int | None
) -> tuple[Any, ...]:
    """Returns a row of the `traces` table. `heard` is when a server last received a record of the trace."""
    start, end = outline.start, outline.end
    return (
        *(team, trace_id, start, end, end if end - start > MAX_SHORT_DURATION else None, heard),
        *(
            heard + ABANDONED_AFTER if outline.awaits_more else None,
            int(cut),
            outline.duration,
            outline.root_name,
        ),
        id_of(outline.shape),
        *map(encode, (outline.samples, outline.flows, outline.head, outline.shape)),
        arrived_s,
    )


def link_rows(team: str, trace_id: bytes, start: int, links: Iterable[Link]) -> set[LinkRow]:
    return {(team, id_of(link), start, trace_id, detail) for link, detail in links}
