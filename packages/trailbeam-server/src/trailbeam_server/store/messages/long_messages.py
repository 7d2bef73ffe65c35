"""Stores a message that has too many steps for one row, at a cost per step that does not grow."""

from collections.abc import Sequence

from msgspec import msgpack, structs
from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.findings import digest_of, insert_delivery, remove_delivery
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.delivery import (
    Delivery,
    by_handle,
    delivery_rank,
    empty_delivery,
    steps_by_handle,
)
from trailbeam_server.timeline.rules.delivery_checks import succeeded_at
from trailbeam_server.timeline.rules.digest import Digest

from ..database import KEYS, AnyRow, Transaction, rows_for
from ..packing import MAX_INLINE_STEPS, decode_step, encode, unpack_steps
from ..read_control import reserve_memory
from ..schema import long_deliveries, long_steps

# Updating the digest for one delivery takes about as long as reading this many steps again.
_STEPS_PER_UPDATE = 40
# A read takes no more of one message's steps, which keeps a busy server under 400 MB.
MAX_READ_STEPS = 100_000
LATEST_DELIVERIES = 5
_MEMORY_PER_STEP = 4096  # with its part of an answer
# A message's steps repeat these, and sharing them saves a third of the memory.
_MIN_STEPS_TO_SHARE = 1000
_REPEATED_FIELDS = (
    *("queue", "message_id", "key_id", "service_name", "service_version", "client_id", "region", "account"),
    *("scope", "tags", "error_type", "error_location", "group_id", "task_name", "trace_id", "handle"),
)

_delivery = msgpack.Decoder(Delivery).decode

_steps, _deliveries = long_steps.c, long_deliveries.c
_its_steps = _steps.team == bindparam("team"), _steps.message_id == bindparam("message_id")
_STEPS = select(_steps.body).where(*_its_steps)
_KNOWN = select(_steps.span).where(*_its_steps, _steps.span.in_(KEYS))
_its_deliveries = select(_deliveries.body).where(
    _deliveries.team == bindparam("team"), _deliveries.message_id == bindparam("message_id")
)
_DELIVERY = _its_deliveries.where(_deliveries.handle == bindparam("handle"))
_DELIVERIES = _its_deliveries.where(_deliveries.handle.in_(KEYS))
_one_other = _its_deliveries.where(
    _deliveries.queue == bindparam("queue"), _deliveries.handle != bindparam("handle")
).limit(1)
_PREVIOUS = _one_other.where(_deliveries.rank < bindparam("rank")).order_by(_deliveries.rank.desc())
_FOLLOWING = _one_other.where(_deliveries.rank > bindparam("rank")).order_by(_deliveries.rank)
_LATEST = _its_deliveries.where(_deliveries.queue == bindparam("queue")).order_by(_deliveries.rank.desc())


def long_steps_of(
    connection: Connection, team: str, message_id: str, part: range | None = None
) -> list[Step]:
    """Returns a message's steps, or those at these places in the order of their IDs."""
    query = _STEPS
    if part is not None:
        reserve_memory(connection, len(part) * _MEMORY_PER_STEP)
        query = query.order_by(_steps.span).slice(part.start, part.stop)
    steps = []
    shared: dict[object, object] = {}
    for body in connection.scalars(query, {"team": team, "message_id": message_id}):
        steps.append(step := decode_step(body))
        for name in _REPEATED_FIELDS if len(steps) > _MIN_STEPS_TO_SHARE else ():
            if value := getattr(step, name):
                structs.force_setattr(step, name, shared.setdefault(value, value))
    return steps


def read_steps(connection: Connection, row: AnyRow, part: range = range(MAX_READ_STEPS)) -> list[Step]:
    """Returns the steps of a row of `messages` for an answer: those in `part`, in an order that is stable."""
    if row.step_count <= MAX_INLINE_STEPS:
        return unpack_steps(row.body)[part.start : part.stop]
    return long_steps_of(connection, row.team, row.message_id, range(row.step_count)[part.start : part.stop])


def latest_deliveries(
    connection: Connection, team: str, message_id: str, route: Sequence[str]
) -> list[Delivery]:
    """Returns the last few deliveries of a long message on these queues, in order. They are condensed."""
    found: list[Delivery] = []
    for queue in reversed(route):
        values = {"team": team, "message_id": message_id, "queue": queue}
        found += map(_delivery, connection.scalars(_LATEST.limit(LATEST_DELIVERIES - len(found)), values))
    return found[::-1]


class LongMessage:
    """The step and delivery rows of one message. The caller must hold the lock on its row in `messages`."""

    def __init__(self, tx: Transaction, team: str, message_id: str) -> None:
        self._tx, self._team, self._id = tx, team, message_id
        self._key = {"team": team, "message_id": message_id}

    def known_spans(self, steps: Sequence[Step]) -> set[bytes]:
        spans = [step.trace_id + step.span_id for step in steps]
        return {row.span for row in rows_for(self._tx.connection, _KNOWN, spans, **self._key)}

    def deliveries(self, steps: Sequence[Step]) -> dict[bytes, Delivery]:
        """Returns the stored deliveries that these steps belong to, by handle."""
        rows = rows_for(self._tx.connection, _DELIVERIES, sorted(steps_by_handle(steps)), **self._key)
        return {each.handle: each for each in (_delivery(row.body) for row in rows)}

    def add(self, steps: Sequence[Step], digest: Digest | None) -> Digest:
        """Stores new steps and returns the new digest. The old digest, if given, may be changed in place."""
        rows = [(self._team, self._id, step.trace_id + step.span_id, encode(step)) for step in steps]
        self._tx.insert(long_steps, sorted(rows))
        handled = steps_by_handle(steps)
        if digest is None or len(handled) * _STEPS_PER_UPDATE > sum(digest.spans.values()):
            whole = long_steps_of(self._tx.connection, self._team, self._id)
            deliveries = by_handle(whole)
            self._save([deliveries[handle].condensed() for handle in handled])
            return digest_of(whole)
        digest.note(steps)
        changed_successes: set[int | None] = set()
        for handle, new_steps in handled.items():
            stored = self._tx.connection.scalar(_DELIVERY, {**self._key, "handle": handle})
            before = _delivery(stored) if stored else empty_delivery(handle)
            after = before.joined_by(new_steps).condensed()
            remove_delivery(digest, before, *self._neighbours(before))
            insert_delivery(digest, after, *self._neighbours(after))
            self._save([after])
            changed_successes |= {succeeded_at(before)} ^ {succeeded_at(after)}
        earliest = min(filter(None, changed_successes), default=None)
        for on_queue in digest.by_queue.values():
            if on_queue.successes < 2:
                on_queue.second_success = 0
            elif earliest and earliest <= (on_queue.second_success or earliest):
                # Only all the deliveries tell which success is now the second. Later ones never get here.
                return digest_of(long_steps_of(self._tx.connection, self._team, self._id))
        return digest

    def _neighbours(self, delivery: Delivery) -> tuple[Delivery | None, Delivery | None]:
        queue, rank = _sort_key(delivery)
        if rank is None:
            return None, None
        values = {**self._key, "handle": delivery.handle, "queue": queue, "rank": rank}
        bodies = (self._tx.connection.scalar(query, values) for query in (_PREVIOUS, _FOLLOWING))
        previous, following = (_delivery(body) if body else None for body in bodies)
        return previous, following

    def _save(self, deliveries: list[Delivery]) -> None:
        rows = [(self._team, self._id, each.handle, *_sort_key(each), encode(each)) for each in deliveries]
        self._tx.upsert(long_deliveries, rows)


def _sort_key(delivery: Delivery) -> tuple[str | None, bytes | None]:
    """Returns a delivery's queue, and bytes that sort as `delivery_rank` does."""
    if not delivery.receives:
        return None, None
    count, end, tie = delivery_rank(delivery)
    return delivery.receive.queue, count.to_bytes(8) + end.to_bytes(8) + tie
