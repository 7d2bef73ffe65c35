"""The look-ups behind a search. See `search.matching.Index` for what each returns."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import Table, func, select

from trailbeam_server.search.matching import Named
from trailbeam_server.timeline.model.folding import folded
from trailbeam_server.timeline.rules.links import envelope_link, tag_link, trace_link

from ..database import rows_for
from ..packing import MAX_INLINE_STEPS, id_of, spelling_ids, unpack_steps
from ..publishes.recording import PUBLISHES_BY_ID, decode_publish
from ..receipts.lookup import StoredReceipts
from ..receipts.rows import read_receipts
from ..schema import links, long_steps, publish_links, receipt_links, trace_links
from ..traces.reader import MAX_MESSAGES, TeamTraces
from .erasures import describe_erasures
from .lists import latest_rows
from .many_keys import MessageRow
from .snapshot import Snapshot, StoredMessageLookup

MAX_SPELLINGS = 20
MAX_READ_FOR_KEYS = 20
MAX_SCANNED = 2000

_LINK_TABLES = links, publish_links, trace_links, receipt_links


class SearchIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._connection = snapshot, snapshot.connection
        self._lookups = {team: StoredMessageLookup(snapshot.connection, team) for team in snapshot.teams}

    def tag_keys(self) -> set[str]:
        return {name for team in self._snapshot.teams for name in self._snapshot.keys(team).tag_keys}

    def recorded(self, values: Collection[str]) -> list[str]:
        by_id = {id_of(tag_link(value)): value for value in values}
        found: set[int] = set()
        for table in _LINK_TABLES:
            # One row at a time, since a tenant's tag may have millions.
            while left := by_id.keys() - found:
                some = table.c.team.in_(self._snapshot.teams), table.c.link_id.in_(sorted(left))
                link_id = self._connection.scalar(select(table.c.link_id).where(*some).limit(1))
                if link_id is None:
                    break
                found.add(link_id)
        return [by_id[link_id] for link_id in found]

    def spellings(self, value: str) -> set[str]:
        wanted, ids = folded(value), spelling_ids(value)
        return {
            spelling
            for team in self._snapshot.teams
            for table in _LINK_TABLES
            for link_id in islice(self._link_ids(table, team, ids), MAX_SPELLINGS)
            for _, spelling in self._tags(table, team, self._linked(table, team, link_id, 1))
            if folded(spelling) == wanted
        }

    def keys_of(self, values: Collection[str]) -> tuple[set[str], bool]:
        keys, complete = set(), True
        for team in self._snapshot.teams:
            for table in _LINK_TABLES:
                for value in values:
                    ids = self._linked(table, team, id_of(tag_link(value)), MAX_READ_FOR_KEYS)
                    keys |= {key for key, own in self._tags(table, team, ids) if own == value}
                    complete &= len(ids) < MAX_READ_FOR_KEYS
        return keys, complete

    def erased(self) -> str | None:
        return describe_erasures(self._connection, self._snapshot.teams)

    def named(self, id_: str) -> Named | None:
        if any(lookup.digests([id_]) for lookup in self._lookups.values()):
            return Named([id_], [])
        if any(StoredReceipts(self._connection, team).by_id([id_]) for team in self._snapshot.teams):
            return Named([id_], [])
        link = envelope_link(id_)
        copies = [each for lookup in self._lookups.values() for _, each in lookup.linked(link, MAX_MESSAGES)]
        is_stored = any(
            list(rows_for(self._connection, PUBLISHES_BY_ID, [id_], team=team))
            for team in self._snapshot.teams
        )
        return Named(copies, [id_]) if copies or is_stored else None

    def in_trace(self, trace_id: bytes) -> Named | None:
        message_ids, publish_ids, is_stored = [], [], False
        for team in self._snapshot.teams:
            traces = TeamTraces(self._snapshot, team)
            is_stored |= bool(traces.stored([trace_id]))
            message_ids += traces.message_ids(trace_id, traces.spans(trace_id).values())[:MAX_MESSAGES]
            publish_ids += self._linked(publish_links, team, id_of(trace_link(trace_id)), MAX_MESSAGES)
        return Named(message_ids, publish_ids, is_stored) if message_ids or publish_ids or is_stored else None

    def with_own_trace_id(self, trace_id: bytes) -> Named | None:
        """Reads the latest messages. An index of these IDs would take one more row for each span."""
        rows = latest_rows(self._snapshot, MAX_SCANNED)
        ids = [row.message_id for row in rows if self._has_step_in(row, trace_id)]
        return Named(ids, []) if ids else None

    def _has_step_in(self, row: MessageRow, trace_id: bytes) -> bool:
        if row.step_count <= MAX_INLINE_STEPS:
            return any(step.trace_id == trace_id for step in unpack_steps(row.body))
        step = long_steps.c
        in_trace = step.span.between(trace_id + bytes(8), trace_id + b"\xff" * 8)
        query = select(step.span).where(step.team == row.team, step.message_id == row.message_id, in_trace)
        return self._connection.scalar(query.limit(1)) is not None

    def _link_ids(self, table: Table, team: str, ids: range) -> Iterator[int]:
        """Yields the distinct link IDs in a range, with one seek for each."""
        link_id, first = table.c.link_id, ids.start
        while first in ids:
            within = table.c.team == team, link_id.between(first, ids[-1])
            found = self._connection.scalar(select(func.min(link_id)).where(*within))
            if found is None:
                return
            yield found
            first = found + 1

    def _linked(self, table: Table, team: str, link_id: int, limit: int) -> list[Any]:
        """Returns the IDs of the latest messages, publishes or traces that have a link."""
        _, _, time, record_id, *_ = table.c
        query = select(record_id).where(table.c.team == team, table.c.link_id == link_id)
        return list(self._connection.scalars(query.order_by(time.desc()).limit(limit)))

    def _tags(self, table: Table, team: str, ids: list[Any]) -> list[tuple[str, str]]:
        if not ids:
            return []
        if table is links:
            return [tag for digest in self._lookups[team].digests(ids).values() for tag in digest.tags]
        if table is receipt_links:
            return [tag for each in read_receipts(self._connection, team, ids) for tag in each.tags]
        if table is publish_links:
            rows = rows_for(self._connection, PUBLISHES_BY_ID, ids, team=team)
            return [tag for row in rows for tag in decode_publish(row.body).tags]
        summaries = TeamTraces(self._snapshot, team).summaries(ids).values()
        return [(tag.key, tag.value) for summary in summaries for tag in summary.tags]
