"""Erases records and the rows derived from them. Queue counts are history, so they stay.

Records are read and decoded before any lock is taken. Locks are then taken in the same order as by ingest.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from sqlalchemy import Connection, delete

from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step

from ..database import AnyRow, Transaction, locking, rows_for
from ..messages.counters import Counters
from ..messages.long_messages import long_steps_of
from ..messages.recording import LOCK_HANDLES
from ..messages.tombstones import raise_horizon, tombstone_row
from ..packing import MAX_INLINE_STEPS, id_of, unpack_steps
from ..publishes.erased_copies import note_erased_copies
from ..schema import handles, links, long_deliveries, long_steps, messages, status_records, tombstones
from ..traces.kept_tags import Record, has_traces, leave_tags, with_copies
from .candidates import EraseCandidate

# Erasing and ingest take turns, so this must exceed ingest's largest commit for erasing to keep up.
# Erasing a span is much cheaper than storing it, so this transaction is still the shorter one.
MAX_STEPS = 12_000
MAX_ROWS = 2000


_VERSIONS = locking(messages.c.message_id, messages.c.step_count, messages.c.last_seen)
_STATUSES = locking(status_records.c.span, status_records.c.time)


def steps_in(connection: Connection, row: AnyRow) -> list[Step]:
    """Returns the steps of a row of `messages`."""
    if row.step_count <= MAX_INLINE_STEPS:
        return unpack_steps(row.body)
    return long_steps_of(connection, row.team, row.message_id)


def rows_for_one_transaction(rows: Iterable[AnyRow], room: int = MAX_STEPS) -> Iterator[AnyRow]:
    """Yields rows of `messages` until their steps fill one transaction. It always yields the first."""
    for row in rows:
        yield row
        if (room := room - row.step_count) <= 0:
            return


def erase_messages(
    tx: Transaction, team: str, chosen: Sequence[EraseCandidate], now: int, receipts: dict[str, Receipt]
) -> list[EraseCandidate]:
    """Erases the messages and returns them, leaving out any that has changed since it was chosen.

    `receipts` holds the healthy ones' receipts. Each is noted on its publish, and updated to name that.
    """
    wanted = sorted({handle for each in chosen for handle in each.handles})
    owners = list(rows_for(tx.connection, LOCK_HANDLES, wanted, team=team))
    ids = sorted(each.message_id for each in chosen)
    versions = {id_: (count, seen) for id_, count, seen in rows_for(tx.connection, _VERSIONS, ids, team=team)}
    same = {
        each.message_id: each
        for each in chosen
        if versions.get(each.message_id) == (len(each.steps), each.last_seen)
    }
    if not same:
        return []
    traced = _to_trace(tx.connection, team, same.values())
    tx.delete(handles, [(team, handle) for handle, owner, _ in owners if owner in same])
    tx.delete(messages, [(team, id_) for id_ in ids if id_ in same])
    counters, linked, left = Counters(team), [], []
    digests = {id_: each.digest for id_, each in same.items() if each.digest is not None}
    counters.totals["messages"] -= len(same) - sum(digest.unsent for digest in digests.values())
    counters.totals.subtract(Counter([step.kind for each in same.values() for step in each.steps]))
    if unjoined := sum(digest.unjoined_settles for digest in digests.values()):
        counters.totals["unjoined_settles"] -= unjoined
    for message_id, each in same.items():
        for link, at in each.links:
            linked.append((team, id_of(link), at, message_id))
        left.append(tombstone_row(team, message_id, each.sent, each.deleted, each.handles, now))
        if len(each.steps) > MAX_INLINE_STEPS:
            for table in (long_steps, long_deliveries):
                tx.connection.execute(
                    delete(table).where(table.c.team == team, table.c.message_id == message_id)
                )
    tx.delete(links, sorted(linked))
    origins = note_erased_copies(tx, team, digests, receipts)
    for id_ in origins.keys() & receipts.keys():
        receipts[id_] = origins[id_].noted_on(receipts[id_])
    if traced:
        for id_, origin in origins.items():
            traced.append([*same[id_].steps, origin.publish])
        leave_tags(tx, team, traced)
    tx.upsert(tombstones, sorted(left))
    counters.write(tx)
    raise_horizon(tx, team, max(each.last_seen for each in same.values()))
    return list(same.values())


def _to_trace(connection: Connection, team: str, erased: Iterable[EraseCandidate]) -> list[Sequence[Record]]:
    """Returns the groups of steps whose tags must pass to their traces. It reads links, so it comes first."""
    if not has_traces(connection, team):
        return []
    plain: list[Sequence[Record]] = []
    maybe_redriven = []
    for each in erased:
        if each.deleted and each.sent and not (each.digest and each.digest.in_dead_letter_queue):
            plain.append(each.steps)
        else:
            maybe_redriven.append(each.steps)
    return [*plain, *with_copies(connection, team, maybe_redriven)]


def erase_waiting(tx: Transaction, team: str, chosen: dict[bytes, bytes]) -> int:
    """Erases the steps that wait for a receive under these handles, unless they have changed.

    Returns how many.
    """
    rows = rows_for(tx.connection, LOCK_HANDLES, sorted(chosen), team=team)
    same = [handle for handle, _, waiting in rows if waiting == chosen[handle]]
    waiting = [unpack_steps(chosen[handle]) for handle in same]
    kinds = [step.kind for steps in waiting for step in steps]
    leave_tags(tx, team, waiting)
    tx.delete(handles, [(team, handle) for handle in same])
    counters = Counters(team)
    counters.totals.subtract(kinds)
    counters.totals["unjoined_settles"] -= len(kinds)
    counters.write(tx)
    return len(kinds)


def erase_statuses(tx: Transaction, team: str, spans: Collection[bytes]) -> int:
    rows = list(rows_for(tx.connection, _STATUSES, sorted(spans), team=team))
    if rows:
        tx.delete(status_records, [(team, row.span) for row in rows])
        raise_horizon(tx, team, max(row.time for row in rows))
    return len(rows)
