"""Erases the filter keys that no message has, and the queues of which nothing is left.

Every writer of keys and queues first locks the team's totals, and then adds any that it does not find. So
under that lock it is safe to erase one, even while another server is storing a message for it.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from sqlalchemy import Connection, Table, bindparam, delete, select

from trailbeam_server.timeline.model.queue_facts import MAX_RETENTION_S, QueueFacts, QueueSettings
from trailbeam_server.timeline.model.times import LATEST, MILLISECOND, SECOND

from ..aws_readings import DELETED_KEPT
from ..database import KEYS, Database, Transaction, rows_for
from ..messages.counters import Counters
from ..messages.per_key_scans import with_older
from ..messages.stored_keys import StoredKeys
from ..packing import id_of
from ..queries.stored_queues import StoredQueues
from ..revisions import load
from ..schema import buckets, filter_keys, queues, totals
from ..writer import transact
from .erasing import MAX_ROWS
from .periods import Periods

# On Citus, a commit reaches the workers a moment after it has released its locks on the coordinator.
MIN_KEY_AGE = 10 * SECOND
# A sweep checks every key and queue, and reads then load them again. So the more there are, the rarer it is.
_PAUSE_PER_ROW = 2 * MILLISECOND

_REVISIONS = {
    table: select(id_, table.c.revision).where(table.c.team == bindparam("team"), id_.in_(KEYS))
    for table, id_ in ((filter_keys, filter_keys.c.filter_key_id), (queues, queues.c.queue_id))
}


class UnusedNames:
    def __init__(self, database: Database, periods: Periods) -> None:
        self._database, self._periods = database, periods
        self._due: dict[str, int] = {}

    def sweep(self, now: int) -> Iterator[int]:
        """Does at most one transaction before each yield. It erases no spans, and so yields 0."""
        with self._database.reading() as connection:
            teams = connection.scalars(select(totals.c.team)).all()
        for team in teams:
            if self._due.get(team, 0) <= now:
                self._due[team] = now
                yield from self._keys(team, now)
                yield from self._queues(team, now) if self._periods.finite else ()

    def _keys(self, team: str, now: int) -> Iterator[int]:
        with self._database.reading() as connection:
            revisions = self._revisions(connection, filter_keys, team)
            old = [id_ for id_, revision in revisions.items() if revision < now - MIN_KEY_AGE]
            unused = set(old).difference(with_older(connection, team, old, LATEST + 1))
        yield from self._erase(filter_keys, team, [(id_, revisions[id_]) for id_ in sorted(unused)])

    def _queues(self, team: str, now: int) -> Iterator[int]:
        with self._database.reading() as connection:
            revisions = self._revisions(connection, queues, team)
            keys, known = load(StoredKeys, connection, team), load(StoredQueues, connection, team).facts
        chosen = []
        for queue, facts in known.items():
            period, near = self._periods.of(queue), keys.naming([("queue", queue.name)]).values()
            if not period or any(queue in (key.source, *key.queues) for key in near):
                continue
            id_ = id_of(queue)
            # Only a dead-letter queue's facts say that its sources' messages go there.
            has_sources = any(queue._replace(name=name) in known for name in facts.dead_letter_sources)
            if _is_over(facts, revisions[id_], period, now) and not has_sources:
                chosen.append((id_, revisions[id_]))
        yield from self._erase(queues, team, sorted(chosen))

    def _revisions(self, connection: Connection, table: Table, team: str) -> dict[int, int]:
        query = select(*_REVISIONS[table].selected_columns).where(table.c.team == team)
        found: dict[int, int] = {row[0]: row[1] for row in connection.execute(query).all()}
        self._due[team] += len(found) * _PAUSE_PER_ROW
        return found

    def _erase(self, table: Table, team: str, chosen: Sequence[tuple[int, int]]) -> Iterator[int]:
        for start in range(0, len(chosen), MAX_ROWS):
            some = dict(chosen[start : start + MAX_ROWS])
            transact(self._database, partial(_erase_unchanged, table=table, team=team, revisions=some))
            yield 0


def _is_over(facts: QueueFacts, written: int, period: int, now: int) -> bool:
    """Whether all that is recorded on a queue is past its period, and nothing says that it still exists."""
    # A loss is kept longer, since it explains messages that ended up to 14 days later.
    cutoff = now - period - (0 if facts.first_loss is None else MAX_RETENTION_S * SECOND)
    if facts.aws is None:
        return facts.settings == QueueSettings() and written < cutoff
    # `trailbeam sync` writes the row of a deleted queue at every round.
    last_used = max((each.last_active for each in facts.clients + facts.observed_clients), default=0)
    return max(facts.aws.deleted_at or now, last_used) < min(cutoff, now - DELETED_KEPT)


def _erase_unchanged(tx: Transaction, table: Table, team: str, revisions: dict[int, int]) -> None:
    """Erases the rows that still have these revisions. Any message stored since has given it a new one."""
    Counters(team).write(tx, new_epoch=True)
    rows = rows_for(tx.connection, _REVISIONS[table], list(revisions), team=team)
    ids = sorted(id_ for id_, revision in rows if revision == revisions[id_])
    tx.delete(table, [(team, id_) for id_ in ids])
    if table is queues:
        # A bucket can be a day wide, and so outlast all that it counts.
        tx.connection.execute(delete(buckets).where(buckets.c.team == team, buckets.c.queue_id.in_(ids)))
