"""Erases what is past its retention period, in transactions so small that ingest hardly waits."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import ColumnElement, Table, delete, func, select

from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.erasure import Erasure
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.queue_facts import MAX_RETENTION_S
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules.context import Settings

from ..database import AnyRow, AnySelect, Database, Transaction
from ..errors import UnavailableError
from ..messages.counters import BUCKET_WIDTHS_S, decode_queue
from ..messages.reorderings import KEPT_FOR, erase_reorderings
from ..packing import id_of, unpack_steps
from ..publishes.erasing import expire_publishes
from ..queries.erasures import note_erasures
from ..queries.snapshot import decode_status
from ..receipts.rows import decode_receipt, erase_receipts
from ..schema import (
    buckets,
    handles,
    publishes,
    queues,
    receipt_queues,
    receipts,
    reorderings,
    status_records,
    team_outages,
    tombstones,
    totals,
    trace_logs,
    trace_values,
    traces,
    uptime,
)
from ..store import Store
from ..traces.erasing import TRACES_PER_COMMIT, erase_logs, erase_traces
from ..traces.kept_tags import has_traces, leave_tags, with_copies
from ..writer import transact
from .erasing import MAX_ROWS, erase_statuses, erase_waiting
from .expiring import MessageExpiry
from .passes import Pass, Passes
from .periods import Policy, longest
from .unused import UnusedNames

SWEEP_EVERY_S = 5
_PAUSE_S = 0.002
# Beside a busy writer, it erases this many spans for each that arrives, and otherwise waits.
_ERASE_RATIO = 1.1
_MAX_WAIT = 4  # times the length of its last transaction
# Losses, purges and outages are kept longer, since they explain messages that ended up to 14 days later.
_LONG_LIVED = "loss", "purge", "redrive"
_EXTRA_LIFE = MAX_RETENTION_S * SECOND
_ROUTINE = "polls", "probe"

log = logging.getLogger(__name__)

# Erases one kind of data. It does at most one transaction before each yield, and yields the spans erased.
Sweep = Iterator[int]


@contextmanager
def retaining(
    store: Store, policy: Policy, settings: Settings | None = None, every_s: float = SWEEP_EVERY_S
) -> Iterator[None]:
    """Sweeps in the background until the block ends."""
    retention, stop = Retention(store.database, policy, settings), threading.Event()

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

    def __init__(self, database: Database, policy: Policy, settings: Settings | None = None) -> None:
        self._database, self._policy, self._settings = database, policy, settings or Settings()
        self._messages: dict[str, MessageExpiry] = {}
        self._passes = Passes()
        self._unused = UnusedNames(database, policy.everything)
        self._buckets_checked_at: dict[str, int] = {}

    def sweep(self, now: int) -> int:
        """Erases all that is due, and returns the number of spans erased."""
        return sum(self.steps(now))

    def steps(self, now: int) -> Sweep:
        """Sweeps one transaction at a time.

        The kinds of data take turns, so that none holds up the others.
        """
        policy = self._policy
        erases = policy != Policy()
        # `forget` leaves tombstones too, whatever the policy.
        kinds = deque([self._tombstones(now), self._uptime(now), self._reorderings(now)])
        kinds += [self._unjoined_steps(period, now) for period in policy.everything.finite]
        # A publish or a trace belongs to no one queue, so it has the default period.
        default = policy.everything.default
        for (team,) in self._read(select(totals.c.team)) if erases else ():
            if team not in self._messages:
                self._messages[team] = MessageExpiry(self._database, policy, self._settings, team)
            kinds += [
                self._messages[team].sweep(now),
                self._statuses(team, now),
                self._buckets(team, now),
            ]
            if default:
                kinds += [self._publishes(team, default, now), self._traces(team, default, now)]
        if default:
            kinds.append(self._logs(default, now))
        # Without a period of their own, any receipts are imported or from an earlier run.
        if period := policy.receipts or default:
            kinds.append(self._receipts(period, now))
        # A trace that never ends would keep its values for ever.
        if period := min(filter(None, (policy.values, default)), default=None):
            kinds.append(self._rows(trace_values, trace_values.c.time < now - period))
        while kinds:
            kind = kinds.popleft()
            if (spans := next(kind, None)) is not None:
                kinds.append(kind)
                yield spans
        yield from self._unused.sweep(now)
        while erases and self._database.shrink():
            yield 0

    def _read(self, query: AnySelect) -> list[AnyRow]:
        with self._database.reading() as connection:
            return list(connection.execute(query))

    def _pass(self, period: int, now: int, *name: object) -> Iterator[Pass]:
        """Yields one pass, which counts as done once the caller's loop ends."""
        pass_ = self._passes.begin((*name, period), now - period)
        yield pass_
        self._passes.end((*name, period), pass_)

    def _unjoined_steps(self, period: int, now: int) -> Sweep:
        periods = self._policy.everything
        for pass_ in self._pass(period, now, handles):
            for rows in pass_.pages(self._database, select(handles), handles.c.waiting_since):
                expired: dict[str, dict[bytes, bytes]] = {}
                for row in (row for row in rows if pass_.takes(row.waiting_since)):
                    steps = unpack_steps(row.waiting)
                    own = longest(periods.of(Queue(step.queue, step.region, step.account)) for step in steps)
                    if own and own <= period:
                        expired.setdefault(row.team, {})[row.handle] = row.waiting
                    else:
                        pass_.skipped += 1
                for team, chosen in expired.items():
                    yield transact(self._database, partial(erase_waiting, team=team, chosen=chosen))

    def _publishes(self, team: str, period: int, now: int) -> Sweep:
        query = select(*publishes.c["team", "publish_id", "span", "time", "arrived_s"])
        for pass_ in self._pass(period, now, publishes, team):
            for rows in pass_.pages(self._database, query.where(publishes.c.team == team), publishes.c.time):
                ids = {row.publish_id for row in rows if pass_.takes(kept_from(row.time, row.arrived_s))}
                erase = partial(_expire_publishes, team=team, ids=ids, period=period, now=now)
                erased = transact(self._database, erase) if ids else []
                pass_.skipped += len(ids - {each.id for each in erased})
                yield len(erased)

    def _statuses(self, team: str, now: int) -> Sweep:
        periods = self._policy.everything
        for kind in _ROUTINE:
            for period in periods.finite:
                yield from self._statuses_of_kind(team, kind, period, now)
        if periods.longest:
            for kind in _LONG_LIVED:
                yield from self._statuses_of_kind(team, kind, periods.longest + _EXTRA_LIFE, now)

    def _statuses_of_kind(self, team: str, kind: str, period: int, now: int) -> Sweep:
        periods, record = self._policy.everything, status_records.c
        query = select(status_records).where(record.team == team, record.kind == kind)
        for pass_ in self._pass(period, now, status_records, team, kind):
            for rows in pass_.pages(self._database, query, record.time):
                due = [row for row in rows if pass_.takes(kept_from(row.time, row.arrived_s))]
                kept_for = {row.span: periods.of(decode_status(row.body).queue) for row in due}
                spans = [span for span, own in kept_for.items() if own and own <= period]
                pass_.skipped += len(due) - len(spans)
                yield (
                    transact(self._database, partial(erase_statuses, team=team, spans=spans)) if spans else 0
                )

    def _buckets(self, team: str, now: int) -> Sweep:
        periods = self._policy.everything
        # A bucket ends on a whole minute, so there is no need to read every queue more often.
        minute = now // (min(BUCKET_WIDTHS_S) * SECOND)
        if not periods.finite or self._buckets_checked_at.get(team) == minute:
            return
        self._buckets_checked_at[team] = minute
        bodies = self._read(select(queues.c.body).where(queues.c.team == team)) if periods.queues else []
        known = (decode_queue(body)[0] for (body,) in bodies)
        # Only queues with a period of their own are listed. The others may be too many for one statement.
        own = {id_of(queue): its for queue in known if (its := periods.of(queue)) != periods.default}
        bucket = buckets.c
        for period in periods.finite:
            cutoff_s, ids = (now - period) // SECOND, [id_ for id_ in own if own[id_] == period]
            chosen = bucket.queue_id.not_in(own) if period == periods.default else bucket.queue_id.in_(ids)
            due = bucket.team == team, chosen, func.coalesce(bucket.arrived_s, 0) <= cutoff_s
            for width in BUCKET_WIDTHS_S:
                yield from self._rows(
                    buckets, *due, bucket.width_s == width, bucket.start_s <= cutoff_s - width
                )

    def _traces(self, team: str, period: int, now: int) -> Sweep:
        query = select(*traces.c["team", "trace_id", "first_seen", "last_seen", "arrived_s"])
        query = query.where(traces.c.team == team)
        for pass_ in self._pass(period, now, traces, team):
            for rows in pass_.pages(self._database, query, traces.c.first_seen, TRACES_PER_COMMIT):
                due = [row for row in rows if pass_.takes(kept_from(row.last_seen, row.arrived_s))]
                erase = partial(_expire_traces, team=team, rows=due, period=period, now=now)
                erased = transact(self._database, erase) if due else {}
                pass_.examined += len(due) - len(erased)
                yield sum(erased.values())

    def _logs(self, period: int, now: int) -> Sweep:
        """Erases the logs of a trace that continues, or that never arrived."""
        query = select(*trace_logs.primary_key, trace_logs.c.arrived_s)
        for pass_ in self._pass(period, now, trace_logs):
            for rows in pass_.pages(self._database, query, trace_logs.c.time):
                if keys := sorted(
                    row[:-1] for row in rows if pass_.takes(kept_from(row.time, row.arrived_s))
                ):
                    transact(self._database, partial(erase_logs, keys=keys))
                yield 0

    def _receipts(self, period: int, now: int) -> Sweep:
        cutoff_s = (now - period) // SECOND
        expired = select(receipts).where(receipts.c.kept_from_s < cutoff_s).order_by(receipts.c.kept_from_s)
        while rows := self._read(expired.limit(MAX_ROWS)):
            transact(self._database, partial(_expire_receipts, rows=rows, period=period))
            yield 0
        unused = receipt_queues.c.kept_from_s < cutoff_s
        if self._read(select(receipt_queues.c.queue_id).where(unused).limit(1)):
            transact(self._database, lambda tx: tx.connection.execute(delete(receipt_queues).where(unused)))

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


def _expire_publishes(tx: Transaction, team: str, ids: set[str], period: int, now: int) -> list[Publish]:
    erased = expire_publishes(tx, team, ids, now - period)
    if has_traces(tx.connection, team):
        leave_tags(tx, team, with_copies(tx.connection, team, [[each] for each in erased if each.tags]))
    note_erasures(tx, team, [Erasure("publishes", period, "", each.time) for each in erased])
    return erased


def _expire_traces(tx: Transaction, team: str, rows: list[AnyRow], period: int, now: int) -> dict[bytes, int]:
    erased = erase_traces(tx, team, [row.trace_id for row in rows], now - period)
    note_erasures(
        tx, team, [Erasure("traces", period, "", row.last_seen) for row in rows if row.trace_id in erased]
    )
    return erased


def _expire_receipts(tx: Transaction, rows: list[AnyRow], period: int) -> None:
    erase_receipts(tx, rows)
    for team in sorted({row.team for row in rows}):
        until = max(decode_receipt(row.body).last_seen for row in rows if row.team == team)
        note_erasures(tx, team, [Erasure("receipts", period, "", until)])
