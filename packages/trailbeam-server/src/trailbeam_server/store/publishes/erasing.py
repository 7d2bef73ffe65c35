"""Erases publishes, and derives their links again."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select, tuple_

from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.times import SECOND

from ..database import Transaction, rows_for
from ..messages.tombstones import KEPT_IF_DELETED_S, Tombstone
from ..packing import encode
from ..schema import publish_links, publishes, tombstones
from .recording import LOCK_PUBLISHES, decode_publish, link_rows, tombstone_key

PUBLISHES_PER_COMMIT = 2000


def page_of_publishes(connection: Connection, team: str, after: Publish | None) -> list[Publish]:
    """Returns the team's next publishes, in the order of their keys."""
    key = publishes.c.publish_id, publishes.c.span
    query = select(publishes.c.body).where(publishes.c.team == team).order_by(*key)
    if after:
        query = query.where(tuple_(*key) > (after.id, after.trace_id + after.span_id))
    return list(map(decode_publish, connection.scalars(query.limit(PUBLISHES_PER_COMMIT))))


def erase_publishes(tx: Transaction, team: str, ids: Collection[str]) -> list[Publish]:
    """Erases every span with one of these IDs, and returns them."""
    rows = list(rows_for(tx.connection, LOCK_PUBLISHES, sorted(ids), team=team))
    erased = [decode_publish(row.body) for row in rows]
    tx.delete(publishes, [(team, row.publish_id, row.span) for row in rows])
    tx.delete(publish_links, link_rows(team, erased))
    return erased


def expire_publishes(tx: Transaction, team: str, ids: Collection[str], cutoff: int) -> list[Publish]:
    """Erases these publishes, except any that a FIFO topic's repeat has renewed since the cutoff."""
    rows = rows_for(tx.connection, LOCK_PUBLISHES, sorted(ids), team=team)
    renewed = {row.publish_id for row in rows if kept_from(row.time, row.arrived_s) >= cutoff}
    return erase_publishes(tx, team, {*ids} - renewed)


def forget_publishes(tx: Transaction, team: str, ids: Collection[str], now: int) -> None:
    """Erases publishes, and leaves tombstones so that an exporter's retry does not store them again."""
    erase_publishes(tx, team, ids)
    until_s, body = now // SECOND + KEPT_IF_DELETED_S, encode(Tombstone(True, True, []))
    tx.upsert(tombstones, sorted((team, tombstone_key(id_), until_s, body) for id_ in ids))


def rebuild_publish_links(tx: Transaction, team: str) -> None:
    tx.connection.execute(delete(publish_links).where(publish_links.c.team == team))
    last = None
    while page := page_of_publishes(tx.connection, team, last):
        tx.insert_missing(publish_links, link_rows(team, page))
        last = page[-1]
