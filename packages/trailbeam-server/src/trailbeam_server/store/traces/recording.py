"""Stores a team's new spans and logs, with all rows derived from them, in one transaction."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, select

from trailbeam_server.timeline.model.arrival import arrival_s
from trailbeam_server.traces.span import IncomingSpan, Log, Span
from trailbeam_server.traces.steps import preview_of

from ..database import KEYS, Transaction, rows_for
from ..packing import encode, id_of
from ..schema import trace_links, trace_logs, trace_parts, trace_tags, trace_values, traces
from .growing import MAX_CACHE_BYTES, MIN_CACHED_SPANS, GrowingTrace, TraceCache
from .kept_tags import tag_rows
from .rollup_changes import mark_changed
from .rows import LOCKING, TEAM, LinkRow, link_rows, packed, trace_row

_LOGS = select(trace_logs.c.log_id).where(
    trace_logs.c.team == TEAM,
    trace_logs.c.trace_id.in_(KEYS),
    trace_logs.c.time.between(bindparam("since"), bindparam("until")),
)


class _Changes(Struct, gc=False):
    """The row changes that one trace's new spans cause."""

    row: tuple[Any, ...] | None = None
    part: tuple[Any, ...] | None = None
    values: list[tuple[Any, ...]] = []
    replaced_parts: range = range(0)  # the parts that the new one replaces
    old_links: set[LinkRow] = set()
    new_links: set[LinkRow] = set()
    repeats: list[IncomingSpan] = []
    dropped_tags: set[tuple[Any, ...]] = set()  # of spans for which it has no room


class TraceRecording:
    """Stores spans and logs. To avoid deadlocks, run it after locking messages and before the counters."""

    def __init__(self, tx: Transaction, team: str, now: int, long_traces: TraceCache) -> None:
        self._tx, self._team, self._now, self._long_traces = tx, team, now, long_traces
        self.long: dict[tuple[str, bytes], GrowingTrace] = {}  # to be cached after the commit
        self._cache_room = MAX_CACHE_BYTES
        self.repeats: list[IncomingSpan | Log] = []
        self._changed_starts: set[int] = set()

    def store(self, arrivals: Sequence[IncomingSpan], logs: Sequence[Log]) -> None:
        by_trace = defaultdict(list)
        for arrival in arrivals:
            by_trace[arrival.trace_id].append(arrival)
        waiting = sorted(by_trace)
        while waiting:
            waiting = self._store_spans({trace_id: by_trace[trace_id] for trace_id in waiting})
        if logs:
            self._store_logs(logs)
        mark_changed(self._tx, self._team, self._changed_starts)

    def _store_spans(self, by_trace: dict[bytes, list[IncomingSpan]]) -> list[bytes]:
        """Stores the spans. Returns the IDs of new traces that another server inserted first, to retry."""
        tx, team = self._tx, self._team
        stored = {row[0]: row for row in rows_for(tx.connection, LOCKING, list(by_trace), team=team)}
        known = self._long_traces.take(tx.connection, team, list(stored))
        changes_by_trace: dict[bytes, _Changes] = {}
        unknown = ((trace_id, GrowingTrace()) for trace_id in by_trace if trace_id not in changes_by_trace)
        for trace_id, trace in chain(known, unknown):
            _, start, _, _, cut = stored.get(trace_id, (None, None, None, None, 0))
            changes_by_trace[trace_id] = self._changes_for(
                trace_id, start, bool(cut), trace, by_trace[trace_id]
            )
            # Most traces arrive in one request, so caching a new one would waste memory.
            is_long = trace_id in stored and len(trace.span_set.spans) >= MIN_CACHED_SPANS
            if is_long and trace.size <= self._cache_room:
                self.long[team, trace_id] = trace
                self._cache_room -= trace.size
            del trace  # before the next is read
        new = [each.row for trace_id, each in changes_by_trace.items() if each.row and trace_id not in stored]
        conflicted = sorted(row[1] for row in tx.try_insert(traces, new))
        for trace_id in conflicted:
            del changes_by_trace[trace_id]
        tx.upsert(
            traces,
            [each.row for trace_id, each in changes_by_trace.items() if each.row and trace_id in stored],
        )
        tx.delete(
            trace_parts,
            [(team, id_, part) for id_, each in changes_by_trace.items() for part in each.replaced_parts],
        )
        all_changes = changes_by_trace.values()
        tx.insert(trace_parts, [each.part for each in all_changes if each.part])
        tx.insert(trace_values, [row for each in all_changes for row in each.values])
        tx.delete(trace_links, sorted(row for each in all_changes for row in each.old_links - each.new_links))
        tx.insert_missing(
            trace_links, sorted(row for each in all_changes for row in each.new_links - each.old_links)
        )
        tx.insert_missing(trace_tags, sorted(row for each in all_changes for row in each.dropped_tags))
        self.repeats += [arrival for each in all_changes for arrival in each.repeats]
        return conflicted

    def _changes_for(
        self, trace_id: bytes, start: int | None, cut: bool, trace: GrowingTrace, arrivals: list[IncomingSpan]
    ) -> _Changes:
        team, span_set, changes = self._team, trace.span_set, _Changes()
        span_set.cut = cut
        before: dict[bytes, Span | None] = {}
        for arrival in arrivals:
            known = span_set.spans.get(arrival.span.span_id)
            if (span := span_set.add(arrival.span)) is None:
                if known:
                    changes.repeats.append(arrival)
                else:
                    changes.dropped_tags |= tag_rows(team, trace_id, arrival.span.tags)
                continue
            before.setdefault(span.span_id, known)
            if arrival.values and (known is None or known.open):
                previews = encode({slot: preview_of(value) for slot, value in arrival.values.items()})
                body = packed(arrival.values)
                changes.values.append((team, trace_id, span.span_id, self._now, previews, body))
        if not before and span_set.cut == cut:
            return changes
        removed, new = trace.apply_changes(before)
        outline = trace.outline()
        self._changed_starts |= {outline.start, outline.start if start is None else start}
        changes.row = trace_row(team, trace_id, outline, self._now, span_set.cut, arrival_s(self._now))
        if before:
            count = len(trace.written)
            number, body = trace.new_part(before, self._now)
            changes.part, changes.replaced_parts = (
                (team, trace_id, number, self._now, body),
                range(number, count),
            )
        if outline.start != start:
            removed, new = trace.links.all - new | removed, trace.links.all
        changes.old_links = link_rows(team, trace_id, start or 0, removed)
        changes.new_links = link_rows(team, trace_id, outline.start, new)
        return changes

    def _store_logs(self, logs: Sequence[Log]) -> None:
        period = {"since": min(log.time for log in logs), "until": max(log.time for log in logs)}
        trace_ids = sorted({log.trace_id for log in logs})
        known = {row[0] for row in rows_for(self._tx.connection, _LOGS, trace_ids, team=self._team, **period)}
        rows, arrived_s = [], arrival_s(self._now)
        for log in logs:
            if (log_id := id_of(log)) in known:
                self.repeats.append(log)
            else:
                known.add(log_id)
                rows.append((self._team, log.trace_id, log.time, log_id, log.span_id, encode(log), arrived_s))
        self._tx.insert(trace_logs, sorted(rows))
