"""Derives everything again from the stored records, after a migration or a change of rules.

Each record is deleted and stored again, so that the result is exactly what ingest would produce today.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import Column, Table, delete, select, update

from trailbeam_server.timeline.model.arrival import arrived_statuses, arrived_steps
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import SECOND

from .. import schema
from ..database import AnyRow, Rows, Transaction
from ..messages.counters import Counters, decode_queue
from ..messages.recording import Recording
from ..packing import encode, unpack_steps
from ..publishes.erasing import rebuild_publish_links
from ..queries.snapshot import decode_status
from ..receipts.rows import link_rows
from ..traces.erasing import rebuild_traces
from ..traces.redacting import redact_traces
from .erasing import MAX_ROWS, rows_for_one_transaction, steps_in


class Rebuilt(NamedTuple):
    messages: int
    spans: int


class _Replay:
    """A transaction that keeps what cannot be derived again.

    That is the time at which each row arrived, and the old queue counts, which include erased messages.
    """

    def __init__(self, tx: Transaction, horizon_s: int) -> None:
        self._tx, self._horizon_s = tx, horizon_s
        self._arrivals: dict[str | bytes, int | None] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tx, name)

    def record(self, rows: Sequence[AnyRow], steps: Sequence[Step], statuses: Sequence[Status]) -> None:
        """Stores the records of these deleted rows of `messages` or `status_records` again."""
        self._arrivals = {row[1]: row.arrived_s for row in rows}
        Recording(cast(Transaction, self), rows[0].team, replaying=True).record(steps, statuses)

    def insert(self, table: Table, rows: Rows) -> None:
        self._tx.insert(table, self._as_before(table, rows))

    def try_insert(self, table: Table, rows: Rows) -> Rows:
        return self._tx.try_insert(table, self._as_before(table, rows))

    def upsert(self, table: Table, rows: Rows) -> None:
        self._tx.upsert(table, self._as_before(table, rows))

    def _as_before(self, table: Table, rows: Rows) -> Rows:
        if table is schema.buckets:
            start = table.c.keys().index("start_s")
            return [row for row in rows if row[start] > self._horizon_s]
        if "arrived_s" in table.c:
            at = table.c.keys().index("arrived_s")
            return [(*row[:at], self._arrivals.get(row[1], row[at]), *row[at + 1 :]) for row in rows]
        return rows


def rebuild(tx: Transaction) -> Rebuilt:
    """Rebuilds in the caller's transaction, so readers see the old rows until the new ones are complete."""
    tx.exclude_others()
    connection, messages, spans = tx.connection, 0, 0
    horizons = {
        row.team: min(row.time, time.time_ns()) for row in connection.execute(select(schema.horizons))
    }
    # A record that is dated in the future, and has no time of arrival, is shown as having arrived now.
    now = time.time_ns()
    teams = connection.scalars(select(schema.totals.c.team)).all()
    # With no horizon, no step is taken for a late span of an erased message.
    for table in (schema.horizons, schema.totals, schema.links, schema.filter_keys):
        connection.execute(delete(table))
    for team in teams:
        horizon_s = horizons.get(team, -SECOND) // SECOND
        recounted = schema.buckets.c.team == team, schema.buckets.c.start_s > horizon_s
        # They are emptied and not deleted, to keep their times of arrival.
        connection.execute(update(schema.buckets).where(*recounted).values(body=encode({})))
        replay = _Replay(tx, horizon_s)
        _recount_waiting(tx, team)
        _replay_statuses(tx, replay, team, now)
        redact_traces(tx, team)
        rebuild_traces(tx, team)
        rebuild_publish_links(tx, team)
        _relink_receipts(tx, team)
        for some, their_spans in _replay_messages(tx, replay, team, now):
            messages, spans = messages + some, spans + their_spans
        connection.execute(delete(schema.buckets).where(*recounted, schema.buckets.c.body == encode({})))
    tx.insert(schema.horizons, list(horizons.items()))
    return Rebuilt(messages, spans)


def _page(tx: Transaction, key: Column[Any], team: str, after: Any, *where: Any) -> Sequence[AnyRow]:
    query = select(key.table).where(key.table.c.team == team, key > after, *where)
    return tx.connection.execute(query.order_by(key).limit(MAX_ROWS)).all()


def _replay_messages(tx: Transaction, replay: _Replay, team: str, now: int) -> Iterator[Rebuilt]:
    after = ""
    while rows := list(rows_for_one_transaction(_page(tx, schema.messages.c.message_id, team, after))):
        steps = [step for row in rows for step in steps_in(tx.connection, row)]
        first, after = rows[0].message_id, rows[-1].message_id
        for table in (schema.messages, schema.long_steps, schema.long_deliveries):
            tx.connection.execute(
                delete(table).where(table.c.team == team, table.c.message_id.between(first, after))
            )
        replay.record(rows, arrived_steps(steps, now), [])
        yield Rebuilt(len(rows), len(steps))


def _replay_statuses(tx: Transaction, replay: _Replay, team: str, now: int) -> None:
    for row in tx.connection.execute(select(schema.queues).where(schema.queues.c.team == team)).all():
        queue, facts = decode_queue(row.body)
        facts.purges, facts.redrives = [], []
        # Clients outlast the records that showed them, so they are corrected and not derived again.
        for client in facts.clients:
            client.first_seen, client.last_seen = min(client.first_seen, now), min(client.last_seen, now)
        tx.upsert(schema.queues, [(team, row.queue_id, encode((queue, facts)), now)])
    after = b""
    while rows := _page(tx, schema.status_records.c.span, team, after):
        records, after = [decode_status(row.body) for row in rows], rows[-1].span
        tx.delete(schema.status_records, [(team, row.span) for row in rows])
        replay.record(rows, [], arrived_statuses(records, now))


def _relink_receipts(tx: Transaction, team: str) -> None:
    tx.connection.execute(delete(schema.receipt_links).where(schema.receipt_links.c.team == team))
    after = b""
    while rows := _page(tx, schema.receipts.c.packed_id, team, after):
        tx.insert(schema.receipt_links, link_rows(rows))
        after = rows[-1].packed_id


def _recount_waiting(tx: Transaction, team: str) -> None:
    counters, after = Counters(team), b""
    while rows := _page(
        tx, schema.handles.c.handle, team, after, schema.handles.c.waiting_since.is_not(None)
    ):
        kinds, after = [step.kind for row in rows for step in unpack_steps(row.waiting)], rows[-1].handle
        counters.totals.update(kinds)
        counters.totals["unjoined_settles"] += len(kinds)
    counters.write(tx)
