"""Reads traces by ID: summaries, spans, captured values, logs and messages."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from msgspec import msgpack
from sqlalchemy import bindparam, select

from trailbeam_server.timeline.model.times import DAY, LATEST
from trailbeam_server.timeline.rules.links import trace_link
from trailbeam_server.traces.answers import TouchedMessage, TraceSummary
from trailbeam_server.traces.links import delivery_link
from trailbeam_server.traces.outline import decode_head
from trailbeam_server.traces.search import TraceRow
from trailbeam_server.traces.span import SlotName, Span
from trailbeam_server.traces.span_set import attached
from trailbeam_server.traces.steps import AttemptSpan, SlotTexts, with_values
from trailbeam_server.traces.tree import messages_of, summary_of

from ..database import KEYS, rows_for
from ..messages.long_messages import read_steps
from ..packing import id_of
from ..queries.snapshot import LOSSES, MESSAGES_BY_ID, Snapshot, StoredMessageLookup, decode_status
from ..read_control import reserve_memory
from ..schema import trace_links, trace_values, traces
from .logs import TraceLogs
from .rows import LINKS, SIZES, TEAM, draining, parts_of, spans_in, unpacked, unpacked_size
from .scan import decode_shape, linked, listing

MAX_MESSAGES = 500
MAX_MESSAGE_STEPS = 50_000  # that are read for all the messages of one trace
# Stored bytes take about this many times as much memory once they are decoded and written in an answer.
_EXPANSION = 6

_decode_texts = msgpack.Decoder(dict[SlotName, str]).decode

_BY_ID = traces.c.team == TEAM, traces.c.trace_id.in_(KEYS)
STORED = select(traces.c.trace_id).where(*_BY_ID)
_SUMMARIES = listing("head").add_columns(traces.c.shape, traces.c.last_seen).where(*_BY_ID)
_OF_SPANS = (
    trace_values.c.team == TEAM,
    trace_values.c.trace_id == bindparam("trace"),
    trace_values.c.span_id.in_(KEYS),
)
_PREVIEWS = select(trace_values.c.span_id, trace_values.c.previews).where(*_OF_SPANS)
_VALUES = select(trace_values.c.span_id, trace_values.c.body).where(*_OF_SPANS)


class TeamTraces:
    """Reads the traces of one team. Every query is limited to that team."""

    def __init__(self, snapshot: Snapshot, team: str) -> None:
        self._connection, self._now, self.team = snapshot.connection, snapshot.now, team
        self._losses: dict[str | None, int] | None = None

    def _rows(self, query: Any, keys: Iterable[object], **values: object) -> Iterable[Any]:
        return rows_for(self._connection, query, list(keys), team=self.team, **values)

    def stored(self, trace_ids: Iterable[bytes]) -> set[bytes]:
        """Returns those of the IDs that are stored."""
        return {row.trace_id for row in self._rows(STORED, set(trace_ids))}

    def summaries(self, trace_ids: Iterable[bytes]) -> dict[bytes, TraceSummary]:
        found = {}
        for *fields, shape, end in self._rows(_SUMMARIES, trace_ids):
            trace = TraceRow._make((*fields, decode_shape(shape)))
            lost = self._lost_in_last_day(trace.shape.service)
            found[trace.trace_id] = summary_of(trace, end, decode_head(trace.extra), lost, self._now)
        return found

    def _lost_in_last_day(self, service: str) -> int:
        if self._losses is None:
            self._losses = defaultdict(int)
            bodies = self._connection.scalars(LOSSES, {"team": self.team, "since": self._now - DAY})
            for loss in map(decode_status, bodies):
                self._losses[loss.service_name] += loss.lost_spans + loss.lost_calls
        return self._losses[service]

    def spans(self, trace_id: bytes) -> Mapping[bytes, Span]:
        # Its compressed size is known without reading it, and its whole size only afterwards.
        reserve_memory(self._connection, sum(size for _, size in self._rows(SIZES, [trace_id])))
        parts = parts_of(self._connection, self.team, [trace_id])[trace_id]
        reserve_memory(self._connection, _EXPANSION * sum(unpacked_size(part.body) for part in parts))
        return attached(spans_in(draining(parts)))

    def previews(self, trace_id: bytes, runs: Iterable[AttemptSpan]) -> SlotTexts:
        rows = self._rows(_PREVIEWS, with_values(runs), trace=trace_id)
        return {span_id: _decode_texts(body) for span_id, body in rows}

    def values(self, trace_id: bytes, runs: Iterable[AttemptSpan]) -> SlotTexts:
        rows = list(self._rows(_VALUES, with_values(runs), trace=trace_id))
        reserve_memory(self._connection, _EXPANSION * sum(unpacked_size(body) for _, body in rows))
        return {span_id: _decode_texts(unpacked(body)) for span_id, body in rows}

    def linked(self, link: str, limit: int) -> list[tuple[int, bytes]]:
        """Returns the start and ID of the newest traces that have this link."""
        links = linked(self._connection, self.team, link, 0, LATEST + 1, "")
        return [(start, trace_id) for start, trace_id, _ in islice(links, limit)]

    def linked_around(
        self, link: str, detail: str, since: int, time: int, limit: int
    ) -> list[tuple[int, bytes]]:
        """Returns the start and ID of the traces with this link nearest to `time`, `limit` on each side."""
        c = trace_links.c
        query = select(c.time, c.trace_id).where(
            c.team == self.team, c.link_id == id_of(link), c.detail == detail
        )
        sides = (
            query.where(c.time >= since, c.time < time).order_by(c.time.desc(), c.trace_id.desc()),
            query.where(c.time >= time).order_by(c.time, c.trace_id),
        )
        return [(start, id_) for side in sides for start, id_ in self._connection.execute(side.limit(limit))]

    def call_trees(self, handles: Iterable[bytes]) -> dict[bytes, list[tuple[bytes, str]]]:
        """Maps each handle hash to the trace ID and path of each call that handled it, oldest first."""
        by_link = {id_of(delivery_link(handle)): handle for handle in handles}
        found = defaultdict(list)
        for row in sorted(self._rows(LINKS, by_link), key=lambda row: row.detail):
            found[by_link[row.link_id]].append((row.trace_id, row.detail))
        return found

    def message_ids(self, trace_id: bytes, spans: Iterable[Span]) -> list[str]:
        """Returns the IDs of the trace's messages. Past `MAX_MESSAGES`, some may be left out."""
        handled = [id_ for span in spans if span.call for id_, _ in span.call.deliveries]
        lookup = StoredMessageLookup(self._connection, self.team)
        links = lookup.linked(trace_link(trace_id), MAX_MESSAGES + 1)
        return list(dict.fromkeys([*handled, *(id_ for _, id_ in links)]))

    def messages(self, trace_id: bytes, spans: Iterable[Span]) -> tuple[list[TouchedMessage], bool]:
        """Returns the messages that the trace sent, received or handled, and whether there are more."""
        spans = list(spans)
        ids = self.message_ids(trace_id, spans)
        inside, left = {}, MAX_MESSAGE_STEPS
        rows = self._rows(MESSAGES_BY_ID, ids[:MAX_MESSAGES])
        for row in sorted(rows, key=lambda row: (row.step_count, row.message_id)):
            steps = read_steps(self._connection, row, range(left)) if left > 0 else []
            inside[row.message_id] = [step for step in steps if step.trace_id == trace_id]
            left -= row.step_count
        return messages_of(spans, ids[:MAX_MESSAGES], inside), len(ids) > MAX_MESSAGES or left < 0

    def logs(self, trace_id: bytes, spans: Iterable[Span], span_ids: Collection[bytes] = ()) -> TraceLogs:
        return TraceLogs(self._connection, self.team, trace_id, spans, span_ids)
