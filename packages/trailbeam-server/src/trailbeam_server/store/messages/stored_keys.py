"""Writes and loads a team's filter keys."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import Literal

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, select

from trailbeam_server.lists.query import FilterKey

from ..database import KEYS, Transaction, rows_for
from ..packing import encode
from ..revisions import load
from ..schema import filter_keys

MAX_REMEMBERED_SUBSETS = 32

Name = tuple[Literal["queue", "service"], str]

_decode = msgpack.Decoder(FilterKey).decode
_key, _of_team = filter_keys.c, filter_keys.c.team == bindparam("team")
_ADDED = select(_key.filter_key_id, _key.body).where(_of_team, _key.added > bindparam("after"))
_STORED = select(_key.filter_key_id, _key.body, _key.added, _key.earliest, _key.latest).where(
    _of_team, _key.filter_key_id.in_(KEYS)
)


class KeyUse:
    """A key that a transaction gives to messages, with their earliest and latest times."""

    __slots__ = "earliest", "key", "latest"

    def __init__(self, key: FilterKey, earliest: int, latest: int) -> None:
        self.key, self.earliest, self.latest = key, earliest, latest


def write_filter_keys(tx: Transaction, team: str, used: Mapping[int, KeyUse], revision: int) -> None:
    """The caller must hold the lock on the team's totals, so that no key is erased as it comes into use."""
    stored = {row[0]: row[1:] for row in rows_for(tx.connection, _STORED, sorted(used), team=team)}
    rows = []
    for id_, use in sorted(used.items()):
        body, added, earliest, latest = stored.get(id_) or (encode(use.key), revision, use.earliest, 0)
        rows.append((team, id_, body, added, revision, min(earliest, use.earliest), max(latest, use.latest)))
    tx.upsert(filter_keys, rows)


class StoredKeys:
    """A team's filter keys. Reads share it, so they must not change what it returns."""

    def __init__(self) -> None:
        self.by_id: dict[int, FilterKey] = {}
        self.tag_keys: frozenset[str] = frozenset()
        self._by_name: dict[Name, tuple[int, ...]] = {}
        # For each test: how many keys it has seen, in the order of `by_id`, and those that passed.
        self._subsets: dict[Hashable, tuple[int, dict[int, FilterKey]]] = {}

    def updated(self, connection: Connection, team: str, after: int) -> "StoredKeys":
        rows = connection.execute(_ADDED, {"team": team, "after": after}).all()
        if not rows:
            return self
        # Equal parts of different keys share their memory.
        parts: dict[object, object] = {}
        new = {id_: FilterKey._make(_shared(_decode(body), parts)) for id_, body in rows}
        named = defaultdict(list)
        for id_, key in new.items():
            for name in _names_in(key):
                named[name].append(id_)
        keys = StoredKeys()
        keys.by_id, keys._subsets = self.by_id | new, self._subsets.copy()
        keys.tag_keys = self.tag_keys.union(*{key.tag_keys for key in new.values()})
        keys._by_name = self._by_name | {
            name: (*self._by_name.get(name, ()), *ids) for name, ids in named.items()
        }
        return keys

    def naming(self, names: Iterable[Name]) -> dict[int, FilterKey]:
        """Returns the keys that name any of these queues or services."""
        return {id_: self.by_id[id_] for name in names for id_ in self._by_name.get(name, ())}

    def passing(self, name: Hashable, test: Callable[[FilterKey], object]) -> dict[int, FilterKey]:
        """Returns the keys that pass a test. A later call with the same `name` tests only new keys."""
        seen, passed = self._subsets.get(name) or (0, {})
        if seen < len(self.by_id):
            passed = passed | {id_: key for id_, key in islice(self.by_id.items(), seen, None) if test(key)}
            if len(self._subsets) >= MAX_REMEMBERED_SUBSETS and not seen:
                self._subsets.clear()
            self._subsets[name] = len(self.by_id), passed
        return passed


def _shared(key: FilterKey, parts: dict[object, object]) -> list[object]:
    # Only within one field, since 0 equals False, and a `Queue` equals any tuple of the same three names.
    return [parts.setdefault((field, part), part) for field, part in enumerate(key)]


def _names_in(key: FilterKey) -> set[Name]:
    queues = {key.source.name, key.current.name, *[queue.name for queue in key.queues]}
    names: set[Name] = {("queue", name) for name in queues.union([name for name, _ in key.counted])}
    return names.union([("service", name) for name in key.services])


def load_filter_keys(connection: Connection, team: str) -> Mapping[int, FilterKey]:
    return load(StoredKeys, connection, team).by_id
