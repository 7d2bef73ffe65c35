"""Reads a trace's logs: those with its trace ID, and those of spans that were moved into it."""

import operator
from collections.abc import Collection, Iterable

from msgspec import msgpack
from sqlalchemy import Connection, Executable, asc, bindparam, desc, func, literal, select, tuple_

from trailbeam_server.traces.span import Log, Span

from ..database import KEYS, rows_for
from ..read_control import reserve_memory
from ..schema import trace_logs
from .rows import TEAM

MovedSpans = set[tuple[bytes, bytes]]  # the original trace ID and the span ID of each

_c = trace_logs.c
_OF_TRACES = _c.team == TEAM, _c.trace_id.in_(KEYS)
_KEYS = select(_c.time, _c.log_id, _c.trace_id, _c.span_id).where(*_OF_TRACES)
_MOVED = select(_c.log_id, _c.body).where(
    *_OF_TRACES,
    _c.time.between(bindparam("since"), bindparam("until")),
    _c.log_id.in_(bindparam("log_ids", expanding=True)),
)
decode_log = msgpack.Decoder(Log).decode


def moved_spans(spans: Iterable[Span]) -> MovedSpans:
    return {(span.sent_in, span.span_id) for span in spans if span.sent_in}


def moved_logs(connection: Connection, team: str, moved: MovedSpans) -> list[tuple[int, int, bytes]]:
    """Returns the time, ID and original trace ID of each log of a moved span, oldest first.

    Logs keep their original trace ID in the store, because they may arrive before their span.
    """
    rows = rows_for(connection, _KEYS, sorted({trace_id for trace_id, _ in moved}), team=team)
    return sorted(
        (time, log_id, original) for time, log_id, original, span_id in rows if (original, span_id) in moved
    )


class TraceLogs:
    """The logs of a trace or, if there are `span_ids`, of only those spans."""

    def __init__(
        self,
        connection: Connection,
        team: str,
        trace_id: bytes,
        spans: Iterable[Span],
        span_ids: Collection[bytes],
    ) -> None:
        self._connection, self._team = connection, team
        self._own = [_c.team == team, _c.trace_id == trace_id]
        if span_ids:
            self._own.append(_c.span_id.in_(span_ids))
            spans = (span for span in spans if span.span_id in span_ids)
        self._moved = moved_logs(connection, team, moved_spans(spans))

    def count(self) -> int:
        return (self._connection.scalar(select(func.count()).where(*self._own)) or 0) + len(self._moved)

    def page(self, after: tuple[int, int] | None, limit: int, newest_first: bool) -> list[tuple[int, Log]]:
        """Returns a page of logs, each with the ID that breaks ties in time."""
        follows, direction = (operator.lt, desc) if newest_first else (operator.gt, asc)
        query = select(_c.log_id, _c.body).where(*self._own)
        if after:
            last = tuple_(*(literal(each, _c.time.type) for each in after))
            query = query.where(follows(tuple_(_c.time, _c.log_id), last))
        logs = self._read(query.order_by(direction(_c.time), direction(_c.log_id)).limit(limit))
        left = (each for each in self._moved if not after or follows(each[:2], after))
        if moved := sorted(left, reverse=newest_first)[:limit]:
            times, log_ids, originals = zip(*moved, strict=True)
            period = {"since": min(times), "until": max(times)}
            logs += self._read(_MOVED, team=self._team, keys=sorted({*originals}), log_ids=log_ids, **period)
        return sorted(logs, key=lambda each: (each[1].time, each[0]), reverse=newest_first)[:limit]

    def _read(self, query: Executable, **values: object) -> list[tuple[int, Log]]:
        logs = []
        with self._connection.execute(query, values) as found:
            for log_id, body in found:
                reserve_memory(self._connection, 2 * len(body))
                logs.append((log_id, decode_log(body)))
        return logs
