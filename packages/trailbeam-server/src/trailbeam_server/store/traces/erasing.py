"""Erases traces, and rebuilds their derived rows."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from sqlalchemy import Connection, delete, select

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.links import tag_link
from trailbeam_server.traces.links import Links, delivery_link
from trailbeam_server.traces.outline_builder import OutlineBuilder

from ..database import Database, Transaction, rows_for
from ..packing import id_of
from ..schema import trace_links, trace_logs, trace_parts, trace_values, traces
from ..writer import transact
from .logs import moved_logs
from .reader import LINKS, STORED
from .rows import LOCKING, link_rows, parts_of, spans_in, trace_row

# A transaction of this size delays ingest by about the length of one ingest commit.
TRACES_PER_COMMIT = 200


def erase_traces(
    tx: Transaction, team: str, trace_ids: Sequence[bytes], ended_before: int | None = None
) -> int:
    """Erases these traces with their values and logs, and returns how many spans they had.

    With `ended_before`, it keeps any trace that has gained a later span since the caller chose it.
    """
    rows = rows_for(tx.connection, LOCKING, sorted(trace_ids), team=team)
    starts = {
        row.trace_id: row.first_seen for row in rows if not ended_before or row.last_seen < ended_before
    }
    count, links, moved = 0, set(), []
    for trace_id, parts in parts_of(tx.connection, team, list(starts)).items():
        spans = spans_in(parts).values()
        count += len(spans)
        links |= link_rows(team, trace_id, starts[trace_id], Links(spans).all)
        moved += [span for span in spans if span.sent_in]
    logs = moved_logs(tx.connection, team, moved)
    tx.delete(trace_logs, sorted((team, log_trace_id, time, log_id) for time, log_id, log_trace_id in logs))
    tx.delete(trace_links, sorted(links))
    for table in (traces, trace_parts, trace_values, trace_logs) if starts else ():
        tx.connection.execute(delete(table).where(table.c.trace_id.in_(list(starts)), table.c.team == team))
    return count


def expire_traces(database: Database, team: str, cutoff: int) -> Iterator[int]:
    """Erases the traces that ended before `cutoff`. Yields the number of spans after each transaction."""
    old = traces.c.team == team, traces.c.first_seen < cutoff, traces.c.last_seen < cutoff
    query = select(traces.c.trace_id).where(*old).order_by(traces.c.first_seen).limit(TRACES_PER_COMMIT)
    while True:
        with database.reading() as connection:
            trace_ids = connection.scalars(query).all()
        if not trace_ids:
            return
        yield transact(database, partial(erase_traces, team=team, trace_ids=trace_ids, ended_before=cutoff))


def tag_keys_with(connection: Connection, team: str, values: Collection[str]) -> list[tuple[bytes, str]]:
    """Returns the trace ID and tag key of every trace that has one of these tag values."""
    link_ids = [id_of(tag_link(value)) for value in values]
    return [(row.trace_id, row.detail) for row in rows_for(connection, LINKS, link_ids, team=team)]


def traces_touching(connection: Connection, team: str, steps: Collection[Step | Publish]) -> set[bytes]:
    """Returns the stored traces that contain these steps or that handled their deliveries."""
    link_ids = list(
        {id_of(delivery_link(step.handle)) for step in steps if isinstance(step, Step) and step.handle}
    )
    containing = list(
        {
            step.trace_id
            for step in steps
            if (step.in_trace if isinstance(step, Step) else step.parent_span_id)
        }
    )
    rows = [
        *rows_for(connection, LINKS, link_ids, team=team),
        *rows_for(connection, STORED, containing, team=team),
    ]
    return {row.trace_id for row in rows}


def rebuild_traces(tx: Transaction, team: str) -> None:
    """Computes every outline and link of a team again from the stored spans."""
    tx.connection.execute(delete(trace_links).where(trace_links.c.team == team))
    query = page = select(traces.c.trace_id).where(traces.c.team == team).order_by(traces.c.trace_id)
    while trace_ids := tx.connection.scalars(page.limit(TRACES_PER_COMMIT)).all():
        parts, rows, links = parts_of(tx.connection, team, trace_ids), [], set()
        for trace_id, _, _, heard, cut in list(rows_for(tx.connection, LOCKING, trace_ids, team=team)):
            spans = spans_in(parts[trace_id]).values()
            outline = OutlineBuilder(spans).outline(bool(cut))
            rows.append(trace_row(team, trace_id, outline, heard, bool(cut)))
            links |= link_rows(team, trace_id, outline.start, Links(spans).all)
        tx.upsert(traces, rows)
        tx.insert(trace_links, sorted(links))
        page = query.where(traces.c.trace_id > trace_ids[-1])
