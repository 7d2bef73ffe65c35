"""Finds the tag values whose work succeeded in several messages on one queue.

It reads successful messages, latest first, and looks each value up in the links. So a value's earlier
messages are found however old they are, and a page stops after a fixed amount of reading.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from trailbeam_server.lists.filters import Matcher
from trailbeam_server.lists.query import Candidate, Cursor, MessageQuery, Position
from trailbeam_server.lists.repeated_work import RepeatedWork, RepeatedWorkPage
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.rules.links import tag_link

from ..database import rows_for
from ..messages.long_messages import read_steps
from ..packing import id_of, unpack_digest
from ..schema import links
from .lists import sources_among
from .many_keys import MessageRow
from .snapshot import MESSAGES_BY_ID, Snapshot

MAX_READ = 10_000  # messages and links, for one page
MAX_PER_VALUE = 100
_BATCH = 250
_LINKS_PER_VALUE = 8  # in a batch's one query. Past that, each of its values gets a query of its own


class _Message(NamedTuple):
    position: Position
    candidate: Candidate
    values: frozenset[str]


def repeated_work(
    snapshot: Snapshot, key: str, query: MessageQuery, limit: int, cursor: Cursor | None
) -> RepeatedWorkPage:
    return _Finder(snapshot, key, query).page(limit, cursor[:3] if cursor else None)


class _Finder:
    def __init__(self, snapshot: Snapshot, key: str, query: MessageQuery) -> None:
        self._snapshot, self._key, self._query, self._matcher = snapshot, key, query, Matcher(query)
        self._successful = snapshot.keys_passing(
            ("done with tag", key), lambda each: key in each.tag_keys and each.work.result == "done"
        )
        self._messages: dict[tuple[str, str], _Message | None] = {}  # None unless its work succeeded
        self._linked: dict[tuple[str, str], list[str]] = {}  # by team and value
        self._decided: set[tuple[str, str, Queue]] = set()
        self._undecided: set[str] = set()
        self._work = 0

    def page(self, limit: int, at: Position | None) -> RepeatedWorkPage:
        keys = {id_: key for id_, key in self._successful.items() if self._matcher.key(key)}
        sources = sources_among(self._snapshot, self._query, self._matcher, keys)
        found: list[RepeatedWork] = []
        examined = 0
        while True:
            rows = {_position(row): row for source in sources for row in source(at, _BATCH)}
            batch = {each: self._read(rows[each]) for each in sorted(rows, reverse=True)[:_BATCH]}
            self._work += len(batch)
            self._load_links(filter(None, batch.values()))
            for position, message in batch.items():
                if at and examined and len(found) >= limit:
                    return RepeatedWorkPage(found, (*at, ()), examined, len(self._undecided))
                at = position
                if message and self._fits(message):
                    examined += 1
                    found += filter(None, (self._repeats(message, each) for each in sorted(message.values)))
                    if self._work > 2 * MAX_READ:
                        break
            is_last = len(rows) < _BATCH and at == min(rows, default=at)
            if is_last or self._work >= MAX_READ:
                cursor = None if is_last or at is None else (*at, ())
                return RepeatedWorkPage(found, cursor, examined, len(self._undecided))

    def _fits(self, message: _Message) -> bool:
        return self._matcher.key(message.candidate.key) and self._matcher.message(message.candidate)

    def _read(self, row: MessageRow) -> _Message | None:
        name = row.team, row.message_id
        if name not in self._messages:
            self._messages[name] = None
            if key := self._successful.get(row.filter_key_id):
                digest = unpack_digest(row.step_count, row.body)
                steps = partial(read_steps, self._snapshot.connection, row)
                candidate = Candidate(row.message_id, digest, self._snapshot.context(row.team), key, steps)
                values = frozenset(value for tag_key, value in digest.tags if tag_key == self._key)
                self._messages[name] = _Message(_position(row), candidate, values)
        return self._messages[name]

    def _load_links(self, messages: Iterable[_Message]) -> None:
        """Looks up a batch's values in one query, which is enough unless some are on many messages."""
        by_team: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for (_, _, team), _, values in messages:
            by_team[team] |= {
                id_of(tag_link(each)): each for each in values if (team, each) not in self._linked
            }
        for team, by_id in by_team.items():
            ids = sorted(by_id)[: 4 * _BATCH]
            query = select(links.c.link_id, links.c.message_id).where(
                links.c.team == team, links.c.link_id.in_(ids)
            )
            rows = self._snapshot.connection.execute(query.limit(len(ids) * _LINKS_PER_VALUE)).all()
            if len(rows) < len(ids) * _LINKS_PER_VALUE:
                for link_id, message_id in rows:
                    self._linked.setdefault((team, by_id[link_id]), []).append(message_id)

    def _sharing(self, message: _Message, value: str) -> tuple[Sequence[str], bool]:
        """Returns the IDs of the messages with this value, and whether those are all of them."""
        time, message_id, team = message.position
        if (team, value) in self._linked:
            return self._linked[team, value], True
        lookup, link = message.candidate.context.lookup, tag_link(value)
        ids = [id_ for _, id_ in lookup.linked(link, MAX_PER_VALUE + 1)]
        self._work += 1
        if len(ids) <= MAX_PER_VALUE:
            self._linked[team, value] = ids
            return ids, True
        nearby = [id_ for _, id_ in lookup.linked(link, MAX_PER_VALUE, until=time)]
        return list({message_id, *ids, *nearby}), False

    def _repeats(self, message: _Message, value: str) -> RepeatedWork | None:
        team, queue = message.position[2], message.candidate.key.source
        if (team, value, queue) in self._decided:
            return None
        self._decided.add((team, value, queue))
        ids, exact = self._sharing(message, value)
        if unread := [id_ for id_ in ids if (team, id_) not in self._messages]:
            self._work += len(unread)
            for row in rows_for(self._snapshot.connection, MESSAGES_BY_ID, unread, team=team):
                self._read(row)
        same = [
            other
            for id_ in ids
            if (other := self._messages.get((team, id_)))
            and value in other.values
            and other.candidate.key.source.may_be(queue)
        ]
        same.sort(key=lambda other: other.position, reverse=True)
        if len(same) < 2:
            self._undecided |= set() if exact else {value}
            return None
        if any(other.position > message.position and self._fits(other) for other in same):
            return None  # it is listed at that later message
        return RepeatedWork(
            key=self._key,
            value=value,
            team=team,
            queue=queue.name,
            region=queue.region or None,
            account=queue.account or None,
            messages=len(same),
            exact=exact,
            message_ids=[other.candidate.message_id for other in same[:MAX_PER_VALUE]],
            first_seen=iso(min(other.candidate.digest.first_seen for other in same)),
            last_seen=iso(same[0].position[0]),
        )


def _position(row: MessageRow) -> Position:
    return row.last_seen, row.message_id, row.team
