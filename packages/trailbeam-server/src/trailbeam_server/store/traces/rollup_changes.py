"""Marks roll-ups as out of date.

Nothing is ever added to or taken from a stored roll-up. A transaction that changes or erases a trace empties
those of its minute, hour and day. Until `maintenance/rolling_up.py` has made them again, readers count that
minute's traces. So a late or repeated span never counts twice, and an erased trace leaves no name behind.
"""

import time
from collections.abc import Iterable

from sqlalchemy import delete, select

from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.traces.rollups import STATISTICS
from trailbeam_server.traces.tally import BUCKET

from ..database import Transaction
from ..schema import trace_rollups, traces

MINUTE_S = BUCKET // SECOND
WIDTHS_S = MINUTE_S, 3_600, 86_400


def mark_changed(tx: Transaction, team: str, starts: Iterable[int]) -> None:
    """Empties the roll-ups of the traces that begin, or began, at these times. Lock those traces first."""
    minutes_s = {start // BUCKET * MINUTE_S for start in starts}
    buckets = {(width_s, start_s - start_s % width_s) for start_s in minutes_s for width_s in WIDTHS_S}
    emptied = time.time_ns(), *[None] * len(STATISTICS)
    tx.upsert(trace_rollups, [(team, *bucket, *emptied) for bucket in sorted(buckets)])


def mark_all_changed(tx: Transaction, team: str) -> None:
    tx.connection.execute(delete(trace_rollups).where(trace_rollups.c.team == team))
    minutes = select((traces.c.first_seen // BUCKET).label("minute")).where(traces.c.team == team).distinct()
    mark_changed(tx, team, [minute * BUCKET for minute in tx.connection.scalars(minutes)])
