"""Keeps each message where it was at a list's first page, so that paging meets it exactly once."""

from bisect import bisect_left, bisect_right
from collections.abc import Container

from trailbeam_server.lists.query import Cursor, Position

from ..database import AnyRow, rows_for
from ..messages.reorderings import last_number, reordered_since
from .snapshot import MESSAGES_BY_ID, Snapshot

# The numbers of more teams might not fit in a request's parameter.
MAX_TEAMS = 100


class FirstPagePlaces:
    """The messages that have changed places since the first page of a list, and where they were."""

    def __init__(
        self, snapshot: Snapshot, cursor: Cursor | None, filter_keys: Container[int], oldest_first: bool
    ) -> None:
        self._snapshot, self._oldest_first = snapshot, oldest_first
        self._numbers = cursor[3] if cursor else None
        self._moved: set[tuple[str, str]] = set()
        self._positions: list[Position] = []
        self.whole = self._numbers is None or len(self._numbers) == len(snapshot.teams)
        for team, number in zip(snapshot.teams, self._numbers or (), strict=False):
            reordered, whole = reordered_since(snapshot.connection, team, number)
            self.whole &= whole
            for message_id, filter_key_id, first_seen, last_seen in reordered.values():
                self._moved.add((team, message_id))
                # Its old key may have been erased since, and then its present one decides.
                if filter_key_id in filter_keys or filter_key_id not in snapshot.filter_keys:
                    self._positions.append((first_seen if oldest_first else last_seen, message_id, team))
        self._positions.sort()

    def has_moved(self, team: str, message_id: str) -> bool:
        return (team, message_id) in self._moved

    def moved_rows(self, after: Position | None, size: int) -> dict[Position, AnyRow | None]:
        """Returns the next messages that have moved, by where they were. An erased one has no row."""
        if after is None:
            return {}
        if self._oldest_first:
            start = bisect_right(self._positions, after)
            some = self._positions[start : start + size]
        else:
            end = bisect_left(self._positions, after)
            some = self._positions[max(0, end - size) : end]
        rows = {
            (row.message_id, team): row
            for team in {position[2] for position in some}
            for row in rows_for(
                self._snapshot.connection,
                MESSAGES_BY_ID,
                [message_id for _, message_id, its_team in some if its_team == team],
                team=team,
            )
        }
        return {position: rows.get(position[1:]) for position in some}

    def cursor(self, position: Position | None) -> Cursor | None:
        numbers, snapshot = self._numbers, self._snapshot
        if numbers is None:
            numbers = tuple(last_number(snapshot.connection, team) for team in snapshot.teams[:MAX_TEAMS])
        return None if position is None else (*position, numbers)
