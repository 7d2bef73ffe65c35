"""Makes roll-ups in the background: a minute's from its traces, and wider ones from narrower."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, and_, delete, or_, select, update

from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.traces.rollups import STATISTICS, Rollup, roll_up
from trailbeam_server.traces.search import Search

from ..database import Database, Transaction
from ..errors import UnavailableError
from ..read_control import ReadControl
from ..schema import trace_rollups
from ..store import Store
from ..traces.rollup_changes import MINUTE_S, WIDTHS_S
from ..traces.rollups import decode_rollup
from ..traces.rows import packed
from ..traces.scan import Scan
from ..writer import MAX_WAITING, transact

POLL_EVERY_S = 5
# A bucket of each width is rolled up once it has ended, and has not changed for this long. On Citus that also
# lets the workers finish the commit that changed it.
_QUIET_S = dict(zip(WIDTHS_S, (5, 10, 20), strict=True))
_BUCKETS_PER_POLL = 500
# Beside a busy writer, it waits this many times as long as it has worked.
_MAX_WAIT = 9
# A long trace keeps changing its minute. So a roll-up is remade only after this many times its last cost.
_REPEAT_WAIT = 200
_RETRY_S = 300

log = logging.getLogger(__name__)


class _Bucket(NamedTuple):
    team: str
    width_s: int
    start_s: int


@contextmanager
def rolling_up(store: Store, every_s: float = POLL_EVERY_S) -> Iterator[None]:
    """Makes roll-ups in the background until the block ends."""
    maker, stop = RollupMaker(store.database), threading.Event()

    def run() -> None:
        while not stop.wait(every_s):
            try:
                for took_s in maker.steps(time.time_ns):
                    store.yield_to_ingest(MAX_WAITING, min(_MAX_WAIT * took_s, every_s))
                    if stop.is_set():
                        return
            except UnavailableError as error:
                if not stop.is_set():
                    log.warning("roll-ups have to wait: %s", error)
            except Exception:
                log.exception("making roll-ups failed, and will be tried again")

    thread = threading.Thread(target=run, name="trailbeam-rollups", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        maker.control.cancel()
        thread.join()


class RollupMaker:
    """Makes the roll-ups that are due. Several servers may do so at once, while others write."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.control = ReadControl()  # without a deadline, since a minute may hold any number of traces
        self._not_before: dict[_Bucket, float] = {}

    def steps(self, clock: Callable[[], int]) -> Iterator[float]:
        """Makes one roll-up at a time, newest first, and yields the seconds that each took."""
        made = True
        while made:
            made = False
            for bucket, changed in self._due(clock()):
                began = time.monotonic()
                made |= self._make(bucket, changed)
                yield time.monotonic() - began

    def _due(self, now: int) -> list[tuple[_Bucket, int]]:
        """Returns buckets, each after the narrower ones in it, and when they last changed."""
        self._not_before = {key: at for key, at in self._not_before.items() if at > time.monotonic()}
        c = trace_rollups.c
        quiet = [
            # A time of change that lies in the future comes from a wrong clock.
            and_(c.width_s == width_s, ~c.changed.between(now - quiet_s * SECOND, now + quiet_s * SECOND))
            for width_s, quiet_s in _QUIET_S.items()
        ]
        query = select(c.team, c.width_s, c.start_s, c.changed)
        query = query.where(c.changed.is_not(None), c.start_s + c.width_s <= now // SECOND, or_(*quiet))
        query = query.order_by(c.start_s.desc(), c.width_s).limit(_BUCKETS_PER_POLL + len(self._not_before))
        with self._database.reading(self.control) as connection:
            found = [(_Bucket(*key), changed) for *key, changed in connection.execute(query)]
        return [each for each in found if each[0] not in self._not_before]

    def _make(self, bucket: _Bucket, changed: int) -> bool:
        began = time.thread_time()
        # If this fails, the older buckets get their turn.
        self._not_before[bucket] = time.monotonic() + _RETRY_S
        with self._database.reading(self.control) as connection:
            rollups = (_from_traces if bucket.width_s == MINUTE_S else _from_narrower)(connection, bucket)
        if rollups is None:
            del self._not_before[bucket]
            return False
        bodies = {each.name: packed(rollup) for each, rollup in zip(STATISTICS, rollups, strict=True)}
        empty = not any(rollup.tallies for rollup in rollups)
        self._not_before[bucket] = time.monotonic() + _REPEAT_WAIT * (time.thread_time() - began)
        transact(
            self._database, partial(_save, bucket=bucket, changed=changed, bodies={} if empty else bodies)
        )
        return True


def _from_traces(connection: Connection, bucket: _Bucket) -> list[Rollup]:
    search = Search(since=bucket.start_s * SECOND, until=(bucket.start_s + bucket.width_s) * SECOND)
    return roll_up(Scan(connection, [bucket.team], search, 0, "flows", samples=True).unlimited())


def _from_narrower(connection: Connection, bucket: _Bucket) -> list[Rollup] | None:
    """Returns None if one of the narrower roll-ups is out of date."""
    c, rollups = trace_rollups.c, []
    inside = (
        c.team == bucket.team,
        c.width_s == WIDTHS_S[WIDTHS_S.index(bucket.width_s) - 1],
        c.start_s.between(bucket.start_s, bucket.start_s + bucket.width_s - 1),
    )
    if connection.execute(select(c.start_s).where(*inside, c.changed.is_not(None)).limit(1)).first():
        return None
    for statistic in STATISTICS:
        rollups.append(rollup := Rollup())
        for body in connection.scalars(select(c[statistic.name]).where(*inside).order_by(c.start_s)):
            rollup.add(statistic, decode_rollup(body))
        rollup.trim(statistic)
    return rollups


def _save(tx: Transaction, bucket: _Bucket, changed: int, bodies: dict[str, bytes]) -> None:
    """Stores a bucket's roll-ups, or deletes it if it has none, unless it has changed again."""
    c = trace_rollups.c
    statement = update(trace_rollups).values(changed=None, **bodies) if bodies else delete(trace_rollups)
    same = (
        c.team == bucket.team,
        c.width_s == bucket.width_s,
        c.start_s == bucket.start_s,
        c.changed == changed,
    )
    tx.connection.execute(statement.where(*same))
