"""Scans the traces of a time range, newest first, and stops after a fixed amount of work."""

import heapq
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Literal, Self

from msgspec import msgpack
from msgspec.structs import replace
from sqlalchemy import Column, Connection, Select, literal, null, select, tuple_

from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.timeline.rules.links import tag_link
from trailbeam_server.traces.links import delivery_link
from trailbeam_server.traces.outline import Shape
from trailbeam_server.traces.search import Search, TraceRow
from trailbeam_server.traces.span_durations import SpanDurations

from ..database import KEYS, rows_for
from ..messages.long_messages import read_steps
from ..packing import id_of
from ..queries.snapshot import MESSAGES_BY_ID
from ..schema import trace_links, traces
from .rows import LINKS, TEAM

# One unit of work is one trace. Decoding a new shape or a large trace counts as several.
MAX_WORK = 200_000
# A statistic reads this many traces, unless they are so large or varied that they take this much work.
MAX_TRACES = 200_000
MAX_THOROUGH_WORK = 1_000_000
_SHAPE_WORK = 10
BYTES_PER_WORK = 128
_MAX_SHAPES = 20_000
_PAGE_SIZES = 256, 4096  # rows in the first page, and in the largest
_BYTES_PER_PAGE = 8 * 2**20

Extra = Literal["flows", "head"] | None
Place = tuple[int, bytes, str]  # a trace's start, ID and team, the sort key of every list
_Row = tuple[Any, ...]

decode_shape = msgpack.Decoder(Shape).decode
_SHAPES = select(traces.c.shape_id, traces.c.shape).where(traces.c.team == TEAM, traces.c.trace_id.in_(KEYS))


@cache
def listing(extra: Extra, samples: bool = False) -> Select[*_Row]:
    """Returns a query for every field of `TraceRow` except the shape."""
    c = traces.c
    columns = c.first_seen, c.trace_id, c.team, c.shape_id, c.duration, c.root_name, c.silent_at
    return select(*columns, c[extra] if extra else null(), c.samples if samples else null())


@cache
def _by_id(extra: Extra, samples: bool) -> Select[*_Row]:
    return listing(extra, samples).where(traces.c.team == TEAM, traces.c.trace_id.in_(KEYS))


def newest(connection: Connection, query: Select[*_Row], until: int, *order: Column[Any]) -> Iterator[_Row]:
    """Yields a query's rows in descending order, a page at a time.

    The query's first columns must be those of `order`, and the first of them a time.
    """
    query = query.order_by(*(column.desc() for column in order))
    page, size = query.where(order[0] < until), _PAGE_SIZES[0]
    while rows := connection.execute(page.limit(size)).all():
        yield from map(tuple, rows)
        if len(rows) < size:
            return
        last = [literal(value, column.type) for column, value in zip(order, rows[-1], strict=False)]
        # One trace's samples can take half a megabyte, so the rows so far decide how many come next.
        some = rows[:: max(1, size // 64)]
        bytes_each = 1 + sum(len(cell) for row in some for cell in row if type(cell) is bytes) // len(some)
        size = max(1, min(size * 4, _PAGE_SIZES[1], _BYTES_PER_PAGE // bytes_each))
        # `until` is left out here, or SQLite might seek to it and step through all earlier pages again.
        page = query.where(tuple_(*order) < tuple_(*last))


def linked(
    connection: Connection, team: str, link: str, since: int, until: int, detail: str | None
) -> Iterator[_Row]:
    """Yields the start, ID and link detail of the traces that have a link, newest first."""
    c = trace_links.c
    query = select(c.time, c.trace_id, c.detail).where(
        c.team == team, c.link_id == id_of(link), c.time >= since
    )
    if detail is not None:
        query = query.where(c.detail == detail)
    return newest(connection, query, until, c.time, c.trace_id, c.detail)


class Scan:
    """Iterates over the traces that match a search, newest first.

    If it runs out of work, `stopped_at` is the last trace that it examined. Otherwise that stays None.
    """

    # A scan stops only at a multiple of this many nanoseconds, since filters cannot go below a microsecond.
    _grain = 1000

    def __init__(
        self,
        connection: Connection,
        teams: Sequence[str],
        search: Search,
        now: int,
        extra: Extra = None,
        samples: bool = False,
        after: Place | None = None,
    ) -> None:
        self._connection, self._teams, self._search, self._now = connection, teams, search, now
        self._columns, self._after = (extra, samples or search.has_span_duration), after
        self._durations = SpanDurations(search) if search.has_span_duration else None
        self._since = search.since or 0
        self._until = min(
            LATEST + 1 if search.until is None else search.until, after[0] + 1 if after else 2**63 - 1
        )
        self._shapes: dict[int, tuple[Shape, bool]] = {}
        self._of_message: set[tuple[bytes, str]] = set()  # the traces that name the message whose ID is `q`
        self._work, self._traces_left = 0, MAX_TRACES
        self.allowed = MAX_WORK
        self.stopped_at: Place | None = None
        self.tag_keys: dict[tuple[bytes, str], list[str]] = {}

    @property
    def complete_from(self) -> int | None:
        """The time from which every trace was examined, or None if the scan finished."""
        return None if self.stopped_at is None else self.stopped_at[0] // self._grain * self._grain

    def thorough(self) -> Self:
        """Allows the work of a statistic, for which there is no next page."""
        self.allowed = MAX_THOROUGH_WORK
        return self

    def unlimited(self) -> Self:
        self.allowed = self._traces_left = sys.maxsize
        return self

    def __iter__(self) -> Iterator[TraceRow]:
        return self.traces(filtered=True)

    def traces(self, filtered: bool) -> Iterator[TraceRow]:
        """Yields the traces of the range. Unless `filtered`, only the store's indexed filters apply."""
        search, now, last = self._search, self._now, None
        has_row_filters = filtered and search.has_row_filters
        without_q = replace(search, q=None)
        rows: Iterator[_Row] = heapq.merge(*map(self._rows, self._teams), reverse=True)
        if after := self._after:
            rows = (row for row in rows if row[:3] < after)
        while page := list(islice(rows, _PAGE_SIZES[0])):
            self._load_shapes(page)
            for row in page:
                spent = self._work >= self.allowed or self._traces_left <= 0
                if spent and last and row[0] // self._grain != last[0] // self._grain:
                    self.stopped_at = last[:3]
                    return
                last = row
                self._traces_left -= 1
                self._work += 1 + (len(row[7] or b"") + len(row[8] or b"")) // BYTES_PER_WORK
                # Citus has no snapshot across workers, so the shape may have changed since the row was read.
                if (known := self._shapes.get(row[3])) and (known[1] or not filtered):
                    trace, matches = TraceRow._make((*row, known[0])), True
                    if self._durations:
                        trace, matches = self._narrowed(trace, self._durations)
                    wanted = without_q if self._of_message and row[1:3] in self._of_message else search
                    if (matches or not filtered) and (not has_row_filters or wanted.matches_row(trace, now)):
                        yield trace

    def _narrowed(self, trace: TraceRow, durations: SpanDurations) -> tuple[TraceRow, bool]:
        """Gives a trace a shape without the spans that are too short or long, and says if that matches."""
        excluded = durations.out_of_range(trace)
        if (shape_id := hash((trace.shape_id, excluded))) not in self._shapes:
            shape = durations.without(trace.shape, excluded)
            self._shapes[shape_id] = shape, self._search.matches_shape(shape)
        shape, matches = self._shapes[shape_id]
        return trace._replace(shape_id=shape_id, shape=shape), matches

    def _load_shapes(self, rows: Iterable[_Row]) -> None:
        if len(self._shapes) > _MAX_SHAPES:
            self._shapes.clear()
        examples = {row[3]: row for row in rows if row[3] not in self._shapes}
        for team in {row[2] for row in examples.values()}:
            trace_ids = [row[1] for row in examples.values() if row[2] == team]
            for shape_id, body in rows_for(self._connection, _SHAPES, trace_ids, team=team):
                shape = decode_shape(body)
                self._shapes[shape_id] = shape, self._search.matches_shape(shape)
                self._work += _SHAPE_WORK

    def _rows(self, team: str) -> Iterable[_Row]:
        search, c = self._search, traces.c
        if search.tag_values:
            return self._tagged(team)
        if search.trace_id:
            return self._with_ids(team, sorted(set(search.trace_id)))
        if search.q_id and (by_id := self._with_ids(team, [search.q_id])):
            return by_id
        if search.q and (trace_ids := self._naming(team, search.q)):
            self._of_message |= {(trace_id, team) for trace_id in trace_ids}
            return self._with_ids(team, trace_ids)
        query = listing(*self._columns).where(c.team == team, c.first_seen >= self._since)
        return newest(self._connection, query, self._until, c.first_seen, c.trace_id)

    def _naming(self, team: str, message_id: str) -> list[bytes]:
        """Returns the IDs of the traces that hold a step of this message, or a call tree that handled it."""
        rows = rows_for(self._connection, MESSAGES_BY_ID, [message_id], team=team)
        steps = [step for row in rows for step in read_steps(self._connection, row)]
        link_ids = sorted({id_of(delivery_link(step.handle)) for step in steps if step.handle})
        handling = {row.trace_id for row in rows_for(self._connection, LINKS, link_ids, team=team)}
        return sorted(handling | {step.trace_id for step in steps if step.in_trace})

    def _with_ids(self, team: str, trace_ids: Sequence[bytes]) -> list[_Row]:
        rows = map(tuple, rows_for(self._connection, _by_id(*self._columns), trace_ids, team=team))
        return sorted((row for row in rows if self._since <= row[0] < self._until), reverse=True)

    def _tagged(self, team: str) -> Iterator[_Row]:
        search = self._search
        names = map(tag_link, search.tag_values)
        each = [
            linked(self._connection, team, name, self._since, self._until, search.tag_key) for name in names
        ]
        links = (
            link
            for link in heapq.merge(*each, reverse=True)
            if not search.trace_id or link[1] in search.trace_id
        )
        found = (
            (trace_id, sorted({link[2] for link in own})) for trace_id, own in groupby(links, itemgetter(1))
        )
        while page := dict(islice(found, _PAGE_SIZES[0])):
            self.tag_keys.update({(trace_id, team): keys for trace_id, keys in page.items()})
            yield from self._with_ids(team, list(page))
