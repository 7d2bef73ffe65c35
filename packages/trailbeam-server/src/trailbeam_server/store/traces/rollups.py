"""Counts a statistic from the roll-ups that are up to date, and from the traces of the other minutes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from msgspec import msgpack
from sqlalchemy import Connection, func, select

from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.traces.rollups import Rollup, Statistic, condensed
from trailbeam_server.traces.search import Search
from trailbeam_server.traces.tally import BUCKET, Tallies

from ..schema import trace_rollups, traces
from . import scan
from .rollup_changes import MINUTE_S, WIDTHS_S
from .rows import unpacked
from .scan import Scan, listing, newest

_PERIOD_WORK = 50

_decode = msgpack.Decoder(Rollup).decode


def decode_rollup(body: bytes) -> Rollup:
    return _decode(unpacked(body))


def has_too_many(connection: Connection, teams: Sequence[str], period: range) -> bool:
    """Whether more traces began in a period than a statistic reads."""
    c, left = traces.c, scan.MAX_TRACES + 1
    for team in teams:
        query = select(c.first_seen).where(
            c.team == team, c.first_seen.between(period.start, period.stop - 1)
        )
        left -= connection.scalar(select(func.count()).select_from(query.limit(left).subquery())) or 0
    return not left


class RolledUp(NamedTuple):
    tallies: Tallies
    uncounted: int  # at most this many spans or traces are in no tally, because there were too many names
    complete_from: int | None  # set if earlier traces were left out, because too many were not rolled up


def read_rollups(
    connection: Connection, teams: Sequence[str], statistic: Statistic, search: Search, now: int
) -> RolledUp:
    """Counts a statistic for a search whose `since` and `until` are whole minutes."""
    assert search.since is not None
    assert search.until is not None
    extra: scan.Extra = "flows" if statistic.is_map else None
    changed = _ChangedMinutes(connection, teams, search, now, extra, statistic.reads_samples).thorough()
    total = condensed(statistic.tally(changed, search))
    since_s, until_s = (changed.complete_from or search.since) // SECOND, search.until // SECOND
    for team in teams:
        for body in _bodies(connection, team, statistic, WIDTHS_S, since_s, until_s):
            total.add(statistic, decode_rollup(body).narrowed(statistic, search))
    tallies = {key: tally for (_, key), tally in total.tallies.items()}
    return RolledUp(tallies, total.uncounted, changed.complete_from)


def _bodies(
    connection: Connection,
    team: str,
    statistic: Statistic,
    widths_s: Sequence[int],
    since_s: int,
    until_s: int,
) -> Iterator[bytes]:
    """Yields the widest roll-ups that are up to date and together cover a period."""
    if not widths_s or since_s >= until_s:
        return
    *narrower, width_s = widths_s
    first_s = min(until_s, -(-since_s // width_s) * width_s)
    end_s = max(first_s, until_s // width_s * width_s)
    c, gaps = trace_rollups.c, [(since_s, first_s), (end_s, until_s)]
    within = c.team == team, c.width_s == width_s, c.start_s >= first_s, c.start_s < end_s
    for start_s, body in connection.execute(select(c.start_s, c[statistic.name]).where(*within)):
        if body is None:
            gaps.append((start_s, start_s + width_s))
        else:
            yield body
    for gap in gaps:
        yield from _bodies(connection, team, statistic, narrower, *gap)


class _ChangedMinutes(Scan):
    """Scans only the minutes whose roll-ups are out of date, and stops only between two minutes."""

    _grain = BUCKET

    def thorough(self) -> Self:
        self.unlimited().allowed = scan.MAX_THOROUGH_WORK
        return self

    def _rows(self, team: str) -> Iterator[tuple[Any, ...]]:
        c = traces.c
        for period in self._periods(team):
            self._work += _PERIOD_WORK
            query = listing(*self._columns).where(c.team == team, c.first_seen >= period.start)
            yield from newest(self._connection, query, period.stop, c.first_seen, c.trace_id)

    def _periods(self, team: str) -> list[range]:
        """Returns the runs of such minutes, newest first."""
        c, periods = trace_rollups.c, list[range]()
        query = select(c.start_s).where(c.team == team, c.width_s == MINUTE_S, c.changed.is_not(None))
        query = query.where(c.start_s >= self._since // SECOND, c.start_s < self._until // SECOND)
        for start_s in self._connection.scalars(query.order_by(c.start_s.desc())):
            start, end = start_s * SECOND, start_s * SECOND + BUCKET
            periods.append(range(start, periods.pop().stop if periods and periods[-1].start == end else end))
        return periods
