"""Erases what is past its retention period, in transactions so small that ingest hardly waits."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, func, or_, select

from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules.context import MAX_RETENTION_S

from ..database import Database, Transaction
from ..errors import UnavailableError
from ..messages.counters import BUCKET_WIDTHS_S, decode_queue
from ..messages.reorderings import KEPT_FOR, erase_reorderings
from ..packing import id_of, unpack_steps
from ..publishes.erasing import erase_publishes, expired_publishes
from ..queries.snapshot import decode_status
from ..schema import (
    buckets,
    handles,
    queues,
    reorderings,
    status_records,
    team_outages,
    tombstones,
    totals,
    trace_logs,
    trace_values,
    uptime,
)
from ..store import Store
from ..traces.erasing import expire_traces
from ..writer import transact
from .erasing import MAX_ROWS, AnyRow, erase_statuses, erase_waiting
from .expiring import expire_messages
from .periods import Policy, longest

SWEEP_EVERY_S = 5
_PAUSE_S = 0.002
# Beside a busy writer, it erases this many spans for each that arrives, and otherwise waits.
_ERASE_RATIO = 1.2
_MAX_WAIT = 4  # times the length of its last transaction
# Losses, purges and outages are kept longer, since they explain messages that ended up to 14 days later.
_LONG_LIVED = "loss", "purge", "redrive"
_EXTRA_LIFE = MAX_RETENTION_S * SECOND
_ROUTINE = "polls", "probe"

log = logging.getLogger(__name__)

# Erases one kind of data. It does at most one transaction before each yield, and yields the spans erased.
Sweep = Iterator[int]


@contextmanager
def retaining(store: Store, policy: Policy, every_s: float = SWEEP_EVERY_S) -> Iterator[None]:
    """Sweeps in the background until the block ends."""
    retention, stop = Retention(store.database, policy), threading.Event()

    def run() -> None:
        while True:
            try:
                began = time.monotonic()
                for spans in retention.steps(time.time_ns()):
                    store.yield_to_ingest(int(spans / _ERASE_RATIO), _MAX_WAIT * (time.monotonic() - began))
                    if stop.wait(_PAUSE_S):
                        return
                    began = time.monotonic()
            except UnavailableError as error:
                log.warning("retention has to wait: %s", error)
            except Exception:
                log.exception("retention failed, and will try again")
            if stop.wait(every_s):
                return

    thread = threading.Thread(target=run, name="trailbeam-retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Retention:
    """Sweeps a store. Several servers may sweep the same one at once."""

    def __init__(self, database: Database, policy: Policy) -> None:
        self._database, self._policy = database, policy
        self._statuses_checked_until: dict[tuple[str, str, int], int] = {}

    def sweep(self, now: int) -> int:
        """Erases all that is due, and returns the number of spans erased."""
        return sum(self.steps(now))

    def steps(self, now: int) -> Sweep:
        """Sweeps one transaction at a time.

        The kinds of data take turns, so that none holds up the others.
        """
        erases = self._policy != Policy()
        # `forget` leaves tombstones too, whatever the policy.
        kinds = deque(
            [self._tombstones(now), self._uptime(now), self._unjoined_steps(now), self._reorderings(now)]
        )
        for (team,) in self._read(select(totals.c.team)) if erases else ():
            kinds += [
                expire_messages(self._database, self._policy, team, now),
                self._publishes(team, now),
                self._statuses(team, now),
                self._buckets(team, now),
            ]
        kinds += self._traces(now)
        while kinds:
            kind = kinds.popleft()
            if (spans := next(kind, None)) is not None:
                kinds.append(kind)
                yield spans
        while erases and self._database.shrink():
            yield 0

    def _read(self, query: Select[*tuple[Any, ...]]) -> list[AnyRow]:
        with self._database.reading() as connection:
            return list(connection.execute(query))

    def _unjoined_steps(self, now: int) -> Sweep:
        periods = self._policy.everything
        if not periods.finite:
            return
        since, handle = handles.c.waiting_since, handles.c.handle
        query = due = select(handles).where(since < now - min(periods.finite)).order_by(since, handle)
        while rows := self._read(query.limit(MAX_ROWS)):
            expired: dict[str, dict[bytes, bytes]] = {}
            for row in rows:
                period = longest(
                    periods.of(Queue(step.queue, step.region, step.account))
                    for step in unpack_steps(row.waiting)
                )
                if period and row.waiting_since < now - period:
                    expired.setdefault(row.team, {})[row.handle] = row.waiting
            for team, chosen in expired.items():
                yield transact(self._database, partial(erase_waiting, team=team, chosen=chosen))
            last = rows[-1]
            query = due.where(
                since >= last.waiting_since, or_(since > last.waiting_since, handle > last.handle)
            )

    def _publishes(self, team: str, now: int) -> Sweep:
        """Erases publishes. One belongs to no one queue, so it has the default period."""
        while period := self._policy.everything.default:
            with self._database.reading() as connection:
                ids = expired_publishes(connection, team, now - period)
            if not ids:
                return
            yield transact(self._database, partial(erase_publishes, team=team, ids=ids))

    def _statuses(self, team: str, now: int) -> Sweep:
        periods = self._policy.everything
        for kind in _ROUTINE:
            for period in periods.finite:
                yield from self._statuses_of_kind(team, kind, period, now - period)
        if periods.longest:
            for kind in _LONG_LIVED:
                yield from self._statuses_of_kind(
                    team, kind, periods.longest, now - periods.longest - _EXTRA_LIFE
                )

    def _statuses_of_kind(self, team: str, kind: str, period: int, cutoff: int) -> Sweep:
        """Erases status records.

        Their queue is only in their body, so it remembers how far it has already checked.
        """
        periods, record = self._policy.everything, status_records.c
        checked = (
            0 if period == periods.longest else self._statuses_checked_until.get((team, kind, period), 0)
        )
        of_kind = select(status_records).where(record.team == team, record.kind == kind, record.time < cutoff)
        due = of_kind.order_by(record.time, record.span).limit(MAX_ROWS)
        query = due.where(record.time >= checked)
        while rows := self._read(query):
            kept_for = {row.span: periods.of(decode_status(row.body).queue) for row in rows}
            if spans := [span for span, own in kept_for.items() if own and own <= period]:
                yield transact(self._database, partial(erase_statuses, team=team, spans=spans))
            last = rows[-1]
            query = due.where(record.time >= last.time, or_(record.time > last.time, record.span > last.span))
        self._statuses_checked_until[team, kind, period] = cutoff

    def _buckets(self, team: str, now: int) -> Sweep:
        periods = self._policy.everything
        if not periods.finite:
            return
        known = [
            decode_queue(body)[0]
            for (body,) in self._read(select(queues.c.body).where(queues.c.team == team))
        ]
        for period in periods.finite:
            ids = [id_of(queue) for queue in known if periods.of(queue) == period]
            for width in BUCKET_WIDTHS_S:
                ended = buckets.c.start_s <= (now - period) // SECOND - width
                of_width = buckets.c.team == team, buckets.c.width_s == width
                yield from self._rows(buckets, *of_width, ended, buckets.c.queue_id.in_(ids))

    def _traces(self, now: int) -> Iterator[Sweep]:
        """Returns the sweeps for traces. A trace belongs to no one queue, so it has the default period."""
        if period := self._policy.everything.default:
            for (team,) in self._read(select(totals.c.team)):
                yield expire_traces(self._database, team, now - period)
            # These would stay if their trace never arrived.
            yield self._rows(trace_logs, trace_logs.c.time < now - period)
        # A trace that never ends would keep them for ever.
        if period := min(filter(None, (self._policy.values, period)), default=None):
            yield self._rows(trace_values, trace_values.c.time < now - period)

    def _tombstones(self, now: int) -> Sweep:
        return self._rows(tombstones, tombstones.c.until_s < now // SECOND)

    def _reorderings(self, now: int) -> Sweep:
        cutoff = now - KEPT_FOR
        for (team,) in self._read(
            select(reorderings.c.team).where(reorderings.c.written < cutoff).distinct()
        ):
            transact(self._database, partial(erase_reorderings, team=team, written_before=cutoff))
            yield 0

    def _uptime(self, now: int) -> Sweep:
        if period := self._policy.everything.longest:
            ended = uptime.c.until < now - period - _EXTRA_LIFE
            # The last of them stays, as it marks where the next outage began.
            [(last,)] = self._read(select(func.max(uptime.c.until)).where(ended))
            yield from self._rows(uptime, uptime.c.until < (last or 0))
            yield from self._rows(team_outages, team_outages.c.until < now - period - _EXTRA_LIFE)

    def _rows(self, table: Table, *expired: ColumnElement[bool]) -> Sweep:
        """Erases rows from which nothing is derived."""

        def erase(tx: Transaction) -> None:
            tx.delete(table, keys)

        while keys := sorted(
            map(tuple, self._read(select(*table.primary_key).where(*expired).limit(MAX_ROWS)))
        ):
            transact(self._database, erase)
            yield 0
