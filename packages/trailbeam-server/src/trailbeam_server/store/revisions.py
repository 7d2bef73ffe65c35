"""Keeps what every read needs in memory, and brings it up to date with only the rows that have changed.

Each write gives its team a higher revision, which it stamps on the filter keys and queues that it changes.
Erasing one of those starts a new epoch instead, after which they are all read again. A read gets exactly
what its own snapshot holds, whichever server wrote it.
"""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from sqlalchemy import Connection, bindparam, select

from .schema import totals

# A read whose snapshot is a little older than another's starts from one of the earlier results.
_MAX_EARLIER = 8
_EARLIER_KEPT_S = 5

_REVISION = select(totals.c.epoch, totals.c.revision).where(totals.c.team == bindparam("team"))


class Revision(NamedTuple):
    epoch: int
    number: int  # also the time of the write, unless a clock has gone back

    def next(self) -> "Revision":
        return Revision(self.epoch, max(self.number + 1, time.time_ns()))

    def in_new_epoch(self) -> "Revision":
        return Revision(secrets.randbits(63), self.number)


NO_REVISION = Revision(0, -1)


class Loaded(Protocol):
    """Some of a team's rows, in memory. A new one is empty, and none ever changes."""

    def updated(self, connection: Connection, team: str, after: int) -> Self:
        """Returns these rows, with those added that changed after this revision."""


T = TypeVar("T", bound=Loaded)


class _Entry(NamedTuple):
    revision: Revision
    loaded: Any
    made: float


class RevisionCache:
    """Serves the read-only connections of one database, as their execution option `revision_cache`."""

    def __init__(self) -> None:
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)
        self._entries: dict[object, list[_Entry]] = {}  # latest first

    def get(self, kind: Callable[[], T], connection: Connection, team: str, revision: Revision) -> T:
        with self._locks[kind, team]:
            entries = [
                each for each in self._entries.get((kind, team), ()) if each.revision.epoch == revision.epoch
            ]
            base = next((each for each in entries if each.revision.number <= revision.number), None)
            loaded: T = base.loaded if base else kind()
            if base and base.revision == revision:
                return loaded
            if not base:
                # This frees the earlier epoch's rows before the new ones take their memory.
                self._entries[kind, team] = entries
            loaded = loaded.updated(connection, team, (base.revision if base else NO_REVISION).number)
            now = time.monotonic()
            recent = [each for each in entries[:_MAX_EARLIER] if each.made > now - _EARLIER_KEPT_S]
            kept = [_Entry(revision, loaded, now), *entries[: len(recent) + 1]]
            self._entries[kind, team] = sorted(kept, key=lambda each: each.revision, reverse=True)
            return loaded


def revision_of(connection: Connection, team: str) -> Revision:
    return Revision(*(connection.execute(_REVISION, {"team": team}).first() or NO_REVISION))


def load(kind: Callable[[], T], connection: Connection, team: str, revision: Revision | None = None) -> T:
    """Returns a team's rows as this connection sees them. A writer reads them all, as it may roll back."""
    cache: RevisionCache | None = connection.get_execution_options().get("revision_cache")
    if cache is None:
        return kind().updated(connection, team, NO_REVISION.number)
    return cache.get(kind, connection, team, revision or revision_of(connection, team))
