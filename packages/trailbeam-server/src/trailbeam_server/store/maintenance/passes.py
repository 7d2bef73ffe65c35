"""Decides which rows a sweep reads, so that those which must stay are not read at every sweep.

Rows are indexed by their own time. Some old ones stay, because they arrived late, have a longer period, or
are needed by another. A quick pass reads only the rows that have come due since the last pass. A full pass
reads them all, and the more rows it leaves, the longer the next one waits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Column, literal, tuple_

from trailbeam_server.timeline.model.times import MILLISECOND, SECOND

from ..database import AnyRow, AnySelect, Database
from .erasing import MAX_ROWS

# A quick pass finds a row that arrived at most this long after its own time.
_MAX_USUAL_DELAY = 60 * SECOND
# Each row that a full pass keeps delays the next by this much: a few hundred times what the row cost.
_WAIT_IF_SKIPPED = 2 * MILLISECOND
_WAIT_IF_EXAMINED = 100 * MILLISECOND


@dataclass
class Pass:
    """One pass over the rows that share a period."""

    cutoff: int
    previous_cutoff: int  # 0 in a full pass
    skipped: int = 0  # rows that are kept, which took no other query to decide
    examined: int = 0  # rows that are kept, which took reading other rows to decide

    @property
    def since(self) -> int:
        """The earliest own time of the rows to read."""
        return self.previous_cutoff - _MAX_USUAL_DELAY

    def takes(self, kept_from: int) -> bool:
        """Whether a row is due, given when its period began, and was not yet due in the previous pass."""
        self.skipped += kept_from >= self.cutoff
        return self.previous_cutoff <= kept_from < self.cutoff

    def pages(
        self,
        database: Database,
        query: AnySelect,
        time: Column[int],
        size: int = MAX_ROWS,
    ) -> Iterator[list[AnyRow]]:
        """Yields the rows to read, oldest first. The query must select `time` and the primary key."""
        order = [time, *(column for column in time.table.primary_key if column is not time)]
        query = query.where(time < self.cutoff).order_by(*order).limit(size)
        page = query.where(time >= self.since)
        while True:
            with database.reading() as connection:
                rows = list(connection.execute(page))
            if rows:
                yield rows
            if len(rows) < size:
                return
            last = [literal(getattr(rows[-1], column.name), column.type) for column in order]
            page = query.where(time >= last[0], tuple_(*order) > tuple_(*last))


class Passes:
    """Remembers the passes of one server. After a restart, each begins with a full one."""

    def __init__(self) -> None:
        self._last_cutoff: dict[object, int] = {}
        self._next_full: dict[object, int] = {}

    def begin(self, name: object, cutoff: int) -> Pass:
        last = self._last_cutoff.get(name, 0)
        # If the server's clock was set back, rows may have arrived before the last cutoff.
        return Pass(cutoff, last if last <= cutoff < self._next_full.get(name, 0) else 0)

    def end(self, name: object, done: Pass) -> None:
        self._last_cutoff[name] = done.cutoff
        if not done.previous_cutoff:
            wait = done.skipped * _WAIT_IF_SKIPPED + done.examined * _WAIT_IF_EXAMINED
            self._next_full[name] = done.cutoff + wait
