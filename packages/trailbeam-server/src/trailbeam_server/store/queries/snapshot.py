"""The state that every read needs: filter keys, queue facts, losses and outages. Each is loaded once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, func, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.model.status import Gap, Status, gap_of
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.context import ReadContext, Settings
from trailbeam_server.timeline.rules.digest import Digest

from ..database import KEYS, rows_for
from ..messages.counters import UNPLACED_LOSSES, decode_counts
from ..messages.stored_keys import StoredKeys
from ..packing import id_of, unpack_digest
from ..revisions import load, revision_of
from ..schema import links, messages, status_records, totals
from ..uptime import outages
from .erasures import MESSAGES_ERASED_UNTIL
from .stored_queues import StoredQueues

MAX_LOSSES = 1000

decode_status = msgpack.Decoder(Status).decode

_has_link = links.c.team == bindparam("team"), links.c.link_id == bindparam("link_id")
_LINKED = (
    select(links.c.time, links.c.message_id)
    .where(*_has_link, links.c.time <= bindparam("until"))
    .order_by(links.c.time.desc(), links.c.message_id.desc())
    .limit(bindparam("limit"))
)
_COUNT_LINKED = select(func.count()).select_from(
    select(links.c.time)
    .where(*_has_link, links.c.time >= bindparam("since"))
    .limit(bindparam("limit"))
    .subquery()
)
MESSAGES_BY_ID = select(messages).where(messages.c.team == bindparam("team"), messages.c.message_id.in_(KEYS))
LOSSES = (
    select(status_records.c.body)
    .where(
        status_records.c.team == bindparam("team"),
        status_records.c.kind == "loss",
        status_records.c.time >= bindparam("since"),
    )
    .order_by(status_records.c.time.desc(), status_records.c.span)
)
_LATEST_LOSSES = LOSSES.limit(MAX_LOSSES)


class StoredMessageLookup:
    def __init__(self, connection: Connection, team: str) -> None:
        self._connection, self._team = connection, team
        self._digests: dict[str, Digest] = {}

    @cached_property
    def _keys(self) -> StoredKeys:
        return load(StoredKeys, self._connection, self._team)

    def linked(self, link: str, limit: int, until: int | None = None) -> list[tuple[int, str]]:
        values = {"team": self._team, "link_id": id_of(link), "limit": limit}
        rows = self._connection.execute(_LINKED, {**values, "until": 2**63 - 1 if until is None else until})
        return [(time, message_id) for time, message_id in rows.all()]

    def count_linked(self, link: str, since: int, limit: int) -> int:
        values = {"team": self._team, "link_id": id_of(link), "since": since, "limit": limit}
        return self._connection.scalar(_COUNT_LINKED, values) or 0

    def unreceived(self, queue: Queue, until: int, limit: int) -> list[str]:
        keys = self._keys.naming([("queue", queue.name)]).items()
        ids = [id_ for id_, key in keys if key.current == queue and key.stored_status == "unreceived"]
        query = select(messages.c.message_id).where(
            messages.c.filter_key_id.in_(ids), messages.c.due.is_not(None), messages.c.first_seen <= until
        )
        return list(self._connection.scalars(query.order_by(messages.c.first_seen.desc()).limit(limit)))

    def count_done(self, queue: Queue, since: int, until: int, limit: int) -> int:
        keys = self._keys.naming([("queue", queue.name)]).items()
        ids = [id_ for id_, key in keys if key.source == queue and key.work.result == "done"]
        done = select(messages.c.last_seen).where(
            messages.c.filter_key_id.in_(ids), messages.c.last_seen.between(since, until)
        )
        return self._connection.scalar(select(func.count()).select_from(done.limit(limit).subquery())) or 0

    def erased_until(self) -> int:
        return self._connection.scalar(MESSAGES_ERASED_UNTIL, {"team": self._team}) or 0

    def digests(self, message_ids: Sequence[str]) -> dict[str, Digest]:
        missing = [message_id for message_id in message_ids if message_id not in self._digests]
        for row in rows_for(self._connection, MESSAGES_BY_ID, missing, team=self._team):
            self._digests[row.message_id] = unpack_digest(row.step_count, row.body)
        return {each: self._digests[each] for each in message_ids if each in self._digests}


def merged(parts: Sequence[Mapping[int, FilterKey]]) -> Mapping[int, FilterKey]:
    """Returns the keys of all the parts, without copying a single part."""
    if len(parts) == 1:
        return parts[0]
    whole: dict[int, FilterKey] = {}
    for part in parts:
        whole.update(part)
    return whole


class Snapshot:
    def __init__(self, connection: Connection, teams: list[str], settings: Settings, now: int) -> None:
        self.connection, self.teams, self.settings, self.now = connection, teams, settings, now
        self._contexts: dict[str, ReadContext] = {}
        self._keys: dict[str, StoredKeys] = {}
        self._revision = cache(partial(revision_of, connection))

    def keys(self, team: str) -> StoredKeys:
        if team not in self._keys:
            self._keys[team] = load(StoredKeys, self.connection, team, self._revision(team))
        return self._keys[team]

    @cached_property
    def filter_keys(self) -> Mapping[int, FilterKey]:
        """Every team's keys. There may be 100,000, so a list or a page of queues must not go through them."""
        return merged([self.keys(team).by_id for team in self.teams])

    def keys_passing(self, name: Hashable, test: Callable[[FilterKey], object]) -> Mapping[int, FilterKey]:
        """Returns the keys that pass a test. Later reads reuse the result if they give the same `name`."""
        return merged([self.keys(team).passing(name, test) for team in self.teams])

    def keys_around(self, team: str, names: Iterable[str]) -> dict[int, FilterKey]:
        """Returns the keys that name these queues, or a queue that sends them its dead letters."""
        context, names = self.context(team), set(names)
        names.update([source.name for name in names for source in context.sources_by_name(name)])
        return self.keys(team).naming([("queue", name) for name in names])

    @cached_property
    def downtime(self) -> list[tuple[int, int]]:
        return outages(self.connection, self.now, self.teams)

    def context(self, team: str) -> ReadContext:
        if team not in self._contexts:
            lookup = StoredMessageLookup(self.connection, team)
            known = load(StoredQueues, self.connection, team, self._revision(team))
            gaps = self._gaps(team, known)
            found = ReadContext(self.now, lookup, team, self.settings, known.facts, gaps, known.index)
            self._contexts[team] = found
        return self._contexts[team]

    def _gaps(self, team: str, known: StoredQueues) -> list[Gap]:
        bodies = self.connection.scalars(_LATEST_LOSSES, {"team": team, "since": 0}).all()
        losses = [decode_status(body) for body in bodies]
        gaps = [gap_of(loss) for loss in losses if loss.lost_spans]
        if len(losses) == MAX_LOSSES:
            gaps += self._older_losses(team, known, gaps, until=losses[-1].period[1])
        down = self.downtime if self.teams == [team] else outages(self.connection, self.now, [team])
        return gaps + [Gap(start, end, "server_down") for start, end in down]

    def _older_losses(self, team: str, known: StoredQueues, read: list[Gap], until: int) -> list[Gap]:
        """Returns one gap, with no count, for each queue or service whose older reports were not read."""
        gaps = [
            Gap(facts.first_loss, until, "records_lost", queue)
            for queue, facts in known.facts.items()
            if facts.first_loss is not None and facts.first_loss <= until
        ]
        body = self.connection.scalar(select(totals.c.body).where(totals.c.team == team))
        seen = Counter(gap.service_name or "" for gap in read if not (gap.queue or gap.outcomes_only))
        for name, reports in decode_counts(body).items() if body else ():
            service = name.removeprefix(UNPLACED_LOSSES)
            if service != name and reports > seen[service]:
                gaps.append(Gap(0, until, "records_lost", service_name=service or None))
        return gaps
