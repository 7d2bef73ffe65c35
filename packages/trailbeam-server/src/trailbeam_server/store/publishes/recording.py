"""Stores a team's new publishes, and the links by which they are found."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import bindparam, select

from trailbeam_server.timeline.model.arrival import arrival_s
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.rules.links import publish_links

from .. import schema
from ..database import KEYS, Transaction, locking, rows_for
from ..packing import encode, id_of
from ..schema import publishes, tombstones

decode_publish = msgpack.Decoder(Publish).decode

PUBLISHES_BY_ID = select(publishes).where(
    publishes.c.team == bindparam("team"), publishes.c.publish_id.in_(KEYS)
)
ANY_PUBLISH = select(publishes.c.time).where(publishes.c.team == bindparam("team")).limit(1)
LOCK_PUBLISHES = locking(*publishes.c["publish_id", "span", "body", "time", "arrived_s"])
_ERASED = select(tombstones.c.message_key).where(
    tombstones.c.team == bindparam("team"), tombstones.c.message_key.in_(KEYS)
)


def record_publishes(tx: Transaction, team: str, arrived: Sequence[Publish]) -> list[Publish]:
    """Stores the publishes. Returns those that were stored already, or that `forget` has erased."""
    if not arrived:
        return []
    ids = sorted({publish.id for publish in arrived})
    known = {(row.publish_id, row.span) for row in rows_for(tx.connection, PUBLISHES_BY_ID, ids, team=team)}
    keys = {tombstone_key(id_): id_ for id_ in ids}
    erased = {keys[key] for (key,) in rows_for(tx.connection, _ERASED, sorted(keys), team=team)}
    new, repeats = [], []
    for publish in arrived:
        key = publish.id, publish.trace_id + publish.span_id
        if key in known or publish.id in erased:
            repeats.append(publish)
        else:
            known.add(key)
            new.append(publish)
    arrived_s = arrival_s(time.time_ns())
    tx.insert(publishes, sorted(publish_row(team, publish, arrived_s) for publish in new))
    tx.insert_missing(schema.publish_links, link_rows(team, new))
    return repeats


def publish_row(team: str, publish: Publish, arrived_s: int | None) -> tuple[Any, ...]:
    return team, publish.id, publish.trace_id + publish.span_id, publish.time, encode(publish), arrived_s


def link_rows(team: str, some: Iterable[Publish]) -> list[tuple[str, int, int, str]]:
    return sorted({(team, id_of(link), each.time, each.id) for each in some for link in publish_links(each)})


def tombstone_key(publish_id: str) -> int:
    return id_of(("publish", publish_id))
