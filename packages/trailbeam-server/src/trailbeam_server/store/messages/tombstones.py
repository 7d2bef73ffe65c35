"""Drops late and repeated spans of a message that has been erased.

Otherwise a repeated send would look like a new message that nobody received, and be counted twice.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import msgpack, structs
from sqlalchemy import bindparam, select

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.queue_facts import MAX_RETENTION_S
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.queue_counts import counts_of

from ..database import Transaction, locking, rows_for
from ..packing import encode, id_of
from ..schema import handles, horizons, tombstones
from .counters import Counters

# Exporters give up retrying within minutes. Only a message that was never deleted can come back days later.
KEPT_IF_DELETED_S = 6 * 3600
KEPT_OTHERWISE_S = MAX_RETENTION_S
_CLOCK_SKEW = 60 * SECOND
_HANDLE_BYTES = 4


class Tombstone(NamedTuple):
    sent: bool
    deleted: bool
    handles: list[bytes]  # the first bytes of each delivery's handle


_decode = msgpack.Decoder(Tombstone).decode
_HORIZON = select(horizons.c.time).where(horizons.c.team == bindparam("team"))
_TOMBSTONES = locking(tombstones.c.message_key, tombstones.c.until_s, tombstones.c.body)


def tombstone_row(
    team: str, message_id: str, sent: bool, deleted: bool, delivered: Sequence[bytes], now: int
) -> tuple[Any, ...]:
    body = encode(Tombstone(sent, deleted, [handle[:_HANDLE_BYTES] for handle in delivered]))
    return team, id_of(message_id), now // SECOND + (KEPT_IF_DELETED_S if deleted else KEPT_OTHERWISE_S), body


def raise_horizon(tx: Transaction, team: str, time: int) -> None:
    """Records that the team's records up to this time may have been erased."""
    known = tx.connection.scalar(_HORIZON.with_for_update(), {"team": team})
    if known is None:
        tx.insert(horizons, [(team, time)])
    elif time > known:
        tx.upsert(horizons, [(team, time)])


def drop_erased_spans(
    tx: Transaction, counters: Counters, by_message: dict[str, list[Step]], unknown: Sequence[str]
) -> list[Step]:
    """Removes the steps of erased deliveries from `by_message`, and returns them.

    `unknown` lists the messages that have no row.
    """
    team = counters.team
    horizon = tx.connection.scalar(_HORIZON, {"team": team}) if unknown else None
    if horizon is None:
        return []
    maybe_erased = {
        id_of(id_): id_ for id_ in unknown if not _is_first_step(by_message[id_][0], horizon + _CLOCK_SKEW)
    }
    dropped: list[Step] = []
    for key, until_s, body in rows_for(tx.connection, _TOMBSTONES, sorted(maybe_erased), team=team):
        tombstone, steps = _decode(body), by_message[maybe_erased[key]]
        kept = []
        for step in steps:
            if step.handle is None or step.handle[:_HANDLE_BYTES] in tombstone.handles:
                dropped.append(step)
            elif step.kind == "receive" and tombstone.handles:
                kept.append(structs.replace(step, erased="deleted" if tombstone.deleted else "not_deleted"))
            else:
                kept.append(step)
        by_message[maybe_erased[key]] = kept
        if not tombstone.sent and (send := next((step for step in steps if step.kind == "send"), None)):
            digest = digest_of([send])
            counters.count_message(digest, counts_of(digest), 1)
            tx.upsert(tombstones, [(team, key, until_s, encode(tombstone._replace(sent=True)))])
    tx.delete(handles, [(team, step.handle) for step in dropped if step.kind == "receive"])
    return dropped


def _is_first_step(step: Step, horizon: int) -> bool:
    """Whether the step clearly begins a new message. Nearly all do, and so need no look-up."""
    return step.end > horizon and (step.kind == "send" or step.receive_count == 1)
