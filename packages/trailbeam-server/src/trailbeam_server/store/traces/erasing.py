"""Erases traces, and rebuilds their derived rows."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, select

from trailbeam_server.timeline.model.arrival import arrival_s, kept_from
from trailbeam_server.timeline.rules.links import tag_link
from trailbeam_server.traces.links import Links
from trailbeam_server.traces.outline_builder import OutlineBuilder

from ..database import KEYS, Rows, Transaction, locking, rows_for
from ..packing import id_of
from ..schema import trace_links, trace_logs, trace_parts, trace_tags, trace_values, traces
from .kept_tags import erase_unused_tags
from .logs import MovedSpans, moved_logs, moved_spans
from .rollup_changes import mark_all_changed, mark_changed
from .rows import LINKS, LOCKING, TEAM, each_trace, link_rows, spans_in, trace_row

# A transaction of this size delays ingest by about the length of one ingest commit.
TRACES_PER_COMMIT = 200


_ARRIVALS = locking(traces.c.trace_id, traces.c.last_seen, traces.c.arrived_s)
_ROWS = locking(traces.c.trace_id, traces.c.heard, traces.c.cut, traces.c.arrived_s)
_NEW_LOGS = select(trace_logs.c.trace_id).where(
    trace_logs.c.team == TEAM, trace_logs.c.trace_id.in_(KEYS), trace_logs.c.arrived_s >= bindparam("since_s")
)


def erase_traces(
    tx: Transaction, team: str, trace_ids: Sequence[bytes], cutoff: int | None = None
) -> dict[bytes, int]:
    """Erases these traces with their values and logs, and returns how many spans each had.

    With `cutoff`, it keeps any trace that has gained a span or a log since then.
    """
    connection, trace_ids = tx.connection, sorted(trace_ids)
    starts = {row.trace_id: row.first_seen for row in rows_for(connection, LOCKING, trace_ids, team=team)}
    counts, links_of, moved = {}, {}, {}
    for id_, parts in each_trace(connection, team, list(starts)):
        spans = spans_in(parts).values()
        counts[id_], links_of[id_] = len(spans), link_rows(team, id_, starts[id_], Links(spans).all)
        moved[id_] = moved_spans(spans)
        del spans  # before the next trace is read
    if cutoff is not None:
        renewed = _renewed(connection, team, moved, cutoff)
        trace_ids = [id_ for id_ in starts if id_ not in renewed]
        counts = {id_: counts[id_] for id_ in counts.keys() - renewed}
    links = {row for id_ in counts for row in links_of[id_]}
    logs = moved_logs(connection, team, {each for id_ in counts for each in moved[id_]})
    erase_logs(tx, sorted((team, log_trace_id, time, log_id) for time, log_id, log_trace_id in logs))
    tx.delete(trace_links, sorted(links))
    for table in (traces, trace_parts, trace_values, trace_logs, trace_tags) if trace_ids else ():
        connection.execute(delete(table).where(table.c.trace_id.in_(trace_ids), table.c.team == team))
    mark_changed(tx, team, (starts[id_] for id_ in trace_ids if id_ in starts))
    return counts


def erase_logs(tx: Transaction, keys: Rows) -> None:
    tx.delete(trace_logs, keys)
    for team in sorted({key[0] for key in keys}):
        erase_unused_tags(tx, team, {key[1] for key in keys if key[0] == team})


def _renewed(connection: Connection, team: str, moved: Mapping[bytes, MovedSpans], cutoff: int) -> set[bytes]:
    rows = rows_for(connection, _ARRIVALS, sorted(moved), team=team)
    renewed = {id_ for id_, last_seen, arrived_s in rows if kept_from(last_seen, arrived_s) >= cutoff}
    logged_under = {id_: {id_, *(sent_in for sent_in, _ in moved[id_])} for id_ in moved}
    ids = sorted(set[bytes]().union(*logged_under.values()))
    logged = {id_ for (id_,) in rows_for(connection, _NEW_LOGS, ids, team=team, since_s=arrival_s(cutoff))}
    return renewed | {id_ for id_, originals in logged_under.items() if originals & logged}


def tag_keys_with(connection: Connection, team: str, values: Collection[str]) -> list[tuple[bytes, str]]:
    """Returns the trace ID and tag key of every trace that has one of these tag values."""
    link_ids = [id_of(tag_link(value)) for value in values]
    return [(row.trace_id, row.detail) for row in rows_for(connection, LINKS, link_ids, team=team)]


def rebuild_traces(tx: Transaction, team: str) -> None:
    """Computes every outline and link of a team again from the stored spans."""
    tx.connection.execute(delete(trace_links).where(trace_links.c.team == team))
    query = page = select(traces.c.trace_id).where(traces.c.team == team).order_by(traces.c.trace_id)
    while trace_ids := tx.connection.scalars(page.limit(TRACES_PER_COMMIT)).all():
        rows, links = [], set()
        kept = {trace_id: rest for trace_id, *rest in rows_for(tx.connection, _ROWS, trace_ids, team=team)}
        for trace_id, parts in each_trace(tx.connection, team, trace_ids):
            (heard, cut, arrived_s), spans = kept[trace_id], spans_in(parts).values()
            outline = OutlineBuilder(spans).outline(bool(cut))
            rows.append(trace_row(team, trace_id, outline, heard, bool(cut), arrived_s))
            links |= link_rows(team, trace_id, outline.start, Links(spans).all)
        tx.upsert(traces, rows)
        tx.insert(trace_links, sorted(links))
        page = query.where(traces.c.trace_id > trace_ids[-1])
    mark_all_changed(tx, team)
