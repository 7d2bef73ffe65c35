"""Erases publishes, notes on a publish that a copy of it was erased, and derives the links again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, select, tuple_

from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.publish import MAX_COPY_DELAY, MAX_COPY_LEAD, Publish
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.envelopes import envelopes_of
from trailbeam_server.timeline.rules.links import body_link

from ..database import Transaction, locking, rows_for
from ..messages.tombstones import KEPT_IF_DELETED_S, Tombstone
from ..packing import encode, id_of
from ..schema import publish_links, publishes, tombstones
from .recording import decode_publish, link_rows, publish_row, tombstone_key

PUBLISHES_PER_COMMIT = 2000

_LOCKING = locking(
    publishes.c.publish_id, publishes.c.span, publishes.c.body, publishes.c.time, publishes.c.arrived_s
)
_OF_TEAM = publishes.c.team == bindparam("team")
_ANY = select(publishes.c.time).where(_OF_TEAM).limit(1)
_LINKED = select(publish_links.c.link_id, publish_links.c.time, publish_links.c.publish_id).where(
    publish_links.c.team == bindparam("team"),
    publish_links.c.link_id.in_(bindparam("keys", expanding=True)),
    publish_links.c.time.between(bindparam("since"), bindparam("until")),
)


def page_of_publishes(connection: Connection, team: str, after: Publish | None) -> list[Publish]:
    """Returns the team's next publishes, in the order of their keys."""
    key = publishes.c.publish_id, publishes.c.span
    query = select(publishes.c.body).where(publishes.c.team == team).order_by(*key)
    if after:
        query = query.where(tuple_(*key) > (after.id, after.trace_id + after.span_id))
    return list(map(decode_publish, connection.scalars(query.limit(PUBLISHES_PER_COMMIT))))


def erase_publishes(tx: Transaction, team: str, ids: Collection[str]) -> list[Publish]:
    """Erases every span with one of these IDs, and returns them."""
    rows = list(rows_for(tx.connection, _LOCKING, sorted(ids), team=team))
    erased = [decode_publish(row.body) for row in rows]
    tx.delete(publishes, [(team, row.publish_id, row.span) for row in rows])
    tx.delete(publish_links, link_rows(team, erased))
    return erased


def expire_publishes(tx: Transaction, team: str, ids: Collection[str], cutoff: int) -> list[Publish]:
    """Erases these publishes, except any that a FIFO topic's repeat has renewed since the cutoff."""
    rows = rows_for(tx.connection, _LOCKING, sorted(ids), team=team)
    renewed = {row.publish_id for row in rows if kept_from(row.time, row.arrived_s) >= cutoff}
    return erase_publishes(tx, team, {*ids} - renewed)


def forget_publishes(tx: Transaction, team: str, ids: Collection[str], now: int) -> None:
    """Erases publishes, and leaves tombstones so that an exporter's retry does not store them again."""
    erase_publishes(tx, team, ids)
    until_s, body = now // SECOND + KEPT_IF_DELETED_S, encode(Tombstone(True, True, []))
    tx.upsert(tombstones, sorted((team, tombstone_key(id_), until_s, body) for id_ in ids))


def note_erased_copies(tx: Transaction, team: str, erased: Iterable[Digest]) -> None:
    """Notes each message's queue on its publish, whose copy would otherwise seem never to have arrived."""
    unsent = [digest for digest in erased if not digest.sends]
    if not unsent or tx.connection.scalar(_ANY, {"team": team}) is None:
        return
    queues: defaultdict[str, set[Queue]] = defaultdict(set)
    raw = []
    for digest in unsent:
        envelopes = envelopes_of(digest)
        for envelope in envelopes:
            queues[envelope.id].add(digest.queue(digest.source_queue))
        if digest.fingerprints and not (envelopes and envelopes[0].topic.kind == "topic"):
            raw.append(digest)
    for publish_id, its_queues in _with_equal_body(tx.connection, team, raw):
        queues[publish_id] |= its_queues
    noted = []
    for row in rows_for(tx.connection, _LOCKING, sorted(queues), team=team):
        publish = decode_publish(row.body)
        erased_on = tuple(sorted({*publish.erased_on, *queues[publish.id]}))
        noted.append(publish_row(team, replace(publish, erased_on=erased_on), row.arrived_s))
    tx.upsert(publishes, noted)


def _with_equal_body(
    connection: Connection, team: str, raw: list[Digest]
) -> Iterator[tuple[str, set[Queue]]]:
    """Yields each publish that one of these messages may be a raw copy of, with the messages' queues."""
    queues: defaultdict[int, set[Queue]] = defaultdict(set)
    periods: dict[int, tuple[int, int]] = {}
    for digest in raw:
        since, until = digest.first_seen - MAX_COPY_DELAY, digest.first_seen + MAX_COPY_LEAD
        for link_id in (id_of(body_link(each)) for each in digest.fingerprints):
            queues[link_id].add(digest.queue(digest.source_queue))
            known = periods.get(link_id, (since, until))
            periods[link_id] = min(since, known[0]), max(until, known[1])
    if periods:
        since, until = min(each[0] for each in periods.values()), max(each[1] for each in periods.values())
        rows = rows_for(connection, _LINKED, sorted(periods), team=team, since=since, until=until)
        for link_id, time, publish_id in rows:
            if periods[link_id][0] <= time <= periods[link_id][1]:
                yield publish_id, queues[link_id]


def rebuild_publish_links(tx: Transaction, team: str) -> None:
    tx.connection.execute(delete(publish_links).where(publish_links.c.team == team))
    last = None
    while page := page_of_publishes(tx.connection, team, last):
        tx.insert_missing(publish_links, link_rows(team, page))
        last = page[-1]
