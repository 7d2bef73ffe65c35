"""Converts receipts to rows and back. Without tags, one must fit in 150 bytes with its index entry."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args
from uuid import UUID

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.model.arrival import arrival_s
from trailbeam_server.timeline.model.receipt import OriginLink, Receipt
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.links import tag_link

from ..database import KEYS, AnyRow, Transaction, rows_for
from ..packing import encode, id_of
from ..schema import receipt_links, receipt_queues, receipts

# Stored by position, so add new ones last.
_LINKS: tuple[OriginLink | None, ...] = None, *get_args(OriginLink)
_is_uuid = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch


class StoredReceipt(NamedTuple):
    queue_id: int
    first_seen: int
    until_received: int
    until_last_seen: int
    send_observed: bool
    via_lambda: bool
    done: bool
    children: int
    origin_id: bytes | None
    origin_link: int
    tags: tuple[tuple[str, str], ...]
    key_id: str | None

    @property
    def last_seen(self) -> int:
        return self.first_seen + self.until_last_seen


decode_receipt = msgpack.Decoder(StoredReceipt).decode
_decode_queue = msgpack.Decoder(Queue).decode
_BY_ID = select(receipts).where(receipts.c.team == bindparam("team"), receipts.c.packed_id.in_(KEYS))
_QUEUES = select(receipt_queues.c.queue_id, receipt_queues.c.body).where(
    receipt_queues.c.team == bindparam("team"), receipt_queues.c.queue_id.in_(KEYS)
)


def packed_id(id_: str) -> bytes:
    """Returns 16 bytes for a UUID, which is what AWS gives. Any other ID has some other length."""
    if _is_uuid(id_):
        return bytes.fromhex(id_.replace("-", ""))
    text = id_.encode(errors="replace")
    return text + b"\0" if len(text) == 16 else text


def unpacked_id(packed: bytes) -> str:
    return str(UUID(bytes=packed)) if len(packed) == 16 else packed.decode().removesuffix("\0")


def store_receipts(tx: Transaction, team: str, kept_from: Mapping[Receipt, int], now: int) -> list[Receipt]:
    """Stores receipts, given when each one's period began. Returns those whose message already had one."""
    new = {packed_id(each.message_id): each for each in kept_from}
    repeats = [new.pop(row.packed_id) for row in receipt_rows(tx.connection, team, new)]
    queue_ids = {queue: id_of(queue) for queue in {each.queue for each in new.values()}}
    rows, links = [], list[tuple[str, int, int, bytes]]()
    for key, each in sorted(new.items()):
        stored = StoredReceipt(
            queue_ids[each.queue],
            each.first_seen,
            each.received - each.first_seen,
            each.last_seen - each.first_seen,
            each.send_observed,
            each.via_lambda,
            each.done,
            each.children,
            packed_id(each.origin_id) if each.origin_id else None,
            _LINKS.index(each.origin_link),
            each.tags,
            each.key_id,
        )
        rows.append((team, key, arrival_s(kept_from[each]), encode(stored)))
        links += _link_rows(team, key, stored)
    tx.insert_missing(receipts, rows)
    tx.insert_missing(receipt_links, sorted(links))
    names = [(team, id_, arrival_s(now), encode(queue)) for queue, id_ in queue_ids.items()]
    tx.upsert(receipt_queues, sorted(names))
    return repeats


def _link_rows(team: str, key: bytes, stored: StoredReceipt) -> set[tuple[str, int, int, bytes]]:
    return {(team, id_of(tag_link(value)), stored.last_seen, key) for _, value in stored.tags}


def link_rows(rows: Iterable[AnyRow]) -> list[tuple[str, int, int, bytes]]:
    return sorted(
        link for row in rows for link in _link_rows(row.team, row.packed_id, decode_receipt(row.body))
    )


def erase_receipts(tx: Transaction, rows: Sequence[AnyRow]) -> None:
    tx.delete(receipts, sorted((row.team, row.packed_id) for row in rows))
    tx.delete(receipt_links, link_rows(rows))


def receipt_rows(connection: Connection, team: str, keys: Iterable[bytes]) -> list[AnyRow]:
    return list(rows_for(connection, _BY_ID, sorted(set(keys)), team=team))


def read_receipts(connection: Connection, team: str, keys: Iterable[bytes]) -> list[Receipt]:
    """Returns the receipts with these packed IDs, latest first."""
    rows = receipt_rows(connection, team, keys)
    found = {unpacked_id(row.packed_id): decode_receipt(row.body) for row in rows}
    named = rows_for(connection, _QUEUES, sorted({each.queue_id for each in found.values()}), team=team)
    queues = {queue_id: _decode_queue(body) for queue_id, body in named}
    read = [
        Receipt(
            message_id,
            queues[each.queue_id],
            each.first_seen,
            each.first_seen + each.until_received,
            each.last_seen,
            each.send_observed,
            each.via_lambda,
            each.done,
            each.children,
            unpacked_id(each.origin_id) if each.origin_id else None,
            _LINKS[each.origin_link],
            each.tags,
            each.key_id,
        )
        for message_id, each in found.items()
        # On Citus, both may have expired between the two queries.
        if each.queue_id in queues
    ]
    return sorted(read, key=lambda each: (-each.last_seen, each.message_id))
