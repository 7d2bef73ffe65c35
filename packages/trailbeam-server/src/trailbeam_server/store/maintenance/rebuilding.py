"""Derives everything again from the stored records, after a migration or a change of rules.

Each record is deleted and stored again, so that the result is exactly what ingest would produce today.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import Column, Table, delete, select

from trailbeam_server.timeline.model.arrival import arrived_statuses, arrived_steps
from trailbeam_server.timeline.model.times import SECOND

from .. import schema
from ..database import Rows, Transaction
from ..messages.counters import Counters, decode_queue
from ..messages.recording import Recording
from ..packing import encode, unpack_steps
from ..publishes.erasing import rebuild_publish_links
from ..queries.snapshot import decode_status
from ..traces.erasing import rebuild_traces
from .erasing import MAX_ROWS, AnyRow, rows_for_one_transaction, steps_in


class Rebuilt(NamedTuple):
    messages: int
    spans: int


class _KeepingOldBuckets:
    """A transaction that leaves old queue counts alone.

    They include erased messages, so they cannot be derived again.
    """

    def __init__(self, tx: Transaction, horizon_s: int) -> None:
        self._tx, self._horizon_s = tx, horizon_s

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tx, name)

    def insert(self, table: Table, rows: Rows) -> None:
        self._tx.insert(table, self._later(table, rows))

    def upsert(self, table: Table, rows: Rows) -> None:
        self._tx.upsert(table, self._later(table, rows))

    def _later(self, table: Table, rows: Rows) -> Rows:
        if table is not schema.buckets:
            return rows
        start = table.c.keys().index("start_s")
        return [row for row in rows if row[start] > self._horizon_s]


def rebuild(tx: Transaction) -> Rebuilt:
    """Rebuilds in the caller's transaction, so readers see the old rows until the new ones are complete."""
    tx.exclude_others()
    connection, messages, spans = tx.connection, 0, 0
    horizons = {
        row.team: min(row.time, time.time_ns()) for row in connection.execute(select(schema.horizons))
    }
    # A record that was stored without its time of arrival counts as having arrived now.
    now = time.time_ns()
    teams = connection.scalars(select(schema.totals.c.team)).all()
    # With no horizon, no step is taken for a late span of an erased message.
    for table in (schema.horizons, schema.totals, schema.links, schema.filter_keys):
        connection.execute(delete(table))
    for team in teams:
        horizon_s = horizons.get(team, -SECOND) // SECOND
        counts = schema.buckets.c
        connection.execute(delete(schema.buckets).where(counts.team == team, counts.start_s > horizon_s))
        keeping = cast(Transaction, _KeepingOldBuckets(tx, horizon_s))
        _recount_waiting(keeping, team)
        _replay_statuses(keeping, team, now)
        rebuild_traces(tx, team)
        rebuild_publish_links(tx, team)
        for some, their_spans in _replay_messages(keeping, team, now):
            messages, spans = messages + some, spans + their_spans
    tx.insert(schema.horizons, list(horizons.items()))
    return Rebuilt(messages, spans)


def _page(tx: Transaction, key: Column[Any], team: str, after: Any, *where: Any) -> Sequence[AnyRow]:
    query = select(key.table).where(key.table.c.team == team, key > after, *where)
    return tx.connection.execute(query.order_by(key).limit(MAX_ROWS)).all()


def _replay_messages(tx: Transaction, team: str, now: int) -> Iterator[Rebuilt]:
    after = ""
    while rows := list(rows_for_one_transaction(_page(tx, schema.messages.c.message_id, team, after))):
        steps = [step for row in rows for step in steps_in(tx.connection, row)]
        first, after = rows[0].message_id, rows[-1].message_id
        for table in (schema.messages, schema.long_steps, schema.long_deliveries):
            tx.connection.execute(
                delete(table).where(table.c.team == team, table.c.message_id.between(first, after))
            )
        Recording(tx, team, replaying=True).record(arrived_steps(steps, now), [])
        yield Rebuilt(len(rows), len(steps))


def _replay_statuses(tx: Transaction, team: str, now: int) -> None:
    for row in tx.connection.execute(select(schema.queues).where(schema.queues.c.team == team)).all():
        queue, facts = decode_queue(row.body)
        facts.purges, facts.redrives = [], []
        # Clients outlast the records that showed them, so they are corrected and not derived again.
        for client in facts.clients:
            client.first_seen, client.last_seen = min(client.first_seen, now), min(client.last_seen, now)
        tx.upsert(schema.queues, [(team, row.queue_id, encode((queue, facts)))])
    after = b""
    while rows := _page(tx, schema.status_records.c.span, team, after):
        records, after = [decode_status(row.body) for row in rows], rows[-1].span
        tx.delete(schema.status_records, [(team, row.span) for row in rows])
        Recording(tx, team, replaying=True).record([], arrived_statuses(records, now))


def _recount_waiting(tx: Transaction, team: str) -> None:
    counters, after = Counters(team), b""
    while rows := _page(
        tx, schema.handles.c.handle, team, after, schema.handles.c.waiting_since.is_not(None)
    ):
        kinds, after = [step.kind for row in rows for step in unpack_steps(row.waiting)], rows[-1].handle
        counters.totals.update(kinds)
        counters.totals["unjoined_settles"] += len(kinds)
    counters.write(tx)
