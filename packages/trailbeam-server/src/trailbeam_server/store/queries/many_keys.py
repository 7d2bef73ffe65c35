"""Reads a page from thousands of filter keys, scanning only those that can have a message on that page.

Each key's row bounds the times of its messages. So keys are taken in the list's order, a batch at a time,
until the next one can only have messages beyond the page.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from sqlalchemy import ColumnElement, or_, select

from trailbeam_server.lists.query import FilterKey, Position

from ..database import AnyRow
from ..schema import filter_keys
from .snapshot import Snapshot

# Up to this many keys are simply scanned together.
MAX_KEYS_AT_ONCE = 300
_MAX_BATCH = 5000

MessageRow = AnyRow
# Returns the next rows after a position, in the list's order: as many as asked, or all that are left.
Source = Callable[[Position | None, int], list[MessageRow]]


def in_key_order(
    snapshot: Snapshot,
    keys: Mapping[int, FilterKey],
    scans: Callable[[Mapping[int, FilterKey]], list[Source]],
    oldest_first: bool,
    last_seen_from: int,
    first_seen_by: int,
) -> list[Source]:
    """Returns sources with the same rows as `scans(keys)`, which must all be within the two times."""
    if len(keys) <= MAX_KEYS_AT_ONCE:
        return scans(keys)
    key = filter_keys.c

    def position(row: MessageRow) -> Position:
        return row.first_seen if oldest_first else row.last_seen, row.message_id, row.team

    def source(team: str, after: Position | None, size: int) -> list[MessageRow]:
        where = [key.team == team, key.latest >= last_seen_from, key.earliest <= first_seen_by]
        if after:
            where.append(key.latest >= after[0] if oldest_first else key.earliest <= after[0])
        rows: list[MessageRow] = []
        for ids, next_time in _batches(snapshot, where, oldest_first, 2 * size):
            if some := {id_: keys[id_] for id_ in ids if id_ in keys}:
                rows += [row for scan in scans(some) for row in scan(after, size)]
                rows = sorted(rows, key=position, reverse=not oldest_first)[:size]
            if len(rows) == size and next_time is not None:
                edge = position(rows[-1])[0]
                if next_time > edge if oldest_first else next_time < edge:
                    break
        return rows

    return [partial(source, team) for team in snapshot.teams]


def keys_seen_since(snapshot: Snapshot, since: int) -> dict[int, FilterKey]:
    """Returns the keys that may have a message that was last seen at or after this time."""
    key = filter_keys.c
    query = select(key.filter_key_id).where(key.team.in_(snapshot.teams), key.latest >= since)
    return {id_: snapshot.filter_keys[id_] for id_ in snapshot.connection.scalars(query)}


def _batches(
    snapshot: Snapshot, where: list[ColumnElement[bool]], oldest_first: bool, size: int
) -> Iterator[tuple[list[int], int | None]]:
    """Yields ever larger batches of key IDs, each with a bound on the times of all later keys, if any."""
    id_, time = filter_keys.c.filter_key_id, filter_keys.c.earliest if oldest_first else filter_keys.c.latest
    order = (time, id_) if oldest_first else (time.desc(), id_.desc())
    after: list[ColumnElement[bool]] = []
    while True:
        query = select(id_, time).where(*after, *where).order_by(*order).limit(size)
        rows = snapshot.connection.execute(query).all()
        yield [row[0] for row in rows], rows[-1][1] if len(rows) == size else None
        if len(rows) < size:
            return
        (last_id, last), size = rows[-1], min(4 * size, _MAX_BATCH)
        if oldest_first:
            after = [time >= last, or_(time > last, id_ > last_id)]
        else:
            after = [time <= last, or_(time < last, id_ < last_id)]
