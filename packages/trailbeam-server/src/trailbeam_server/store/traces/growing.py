"""Traces that are still receiving spans. The writer caches the long ones, to avoid reading them again.

A trace's spans are stored in numbered parts. Each commit adds one, and merges small parts into it.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence

from sqlalchemy import Connection, select

from trailbeam_server.traces.links import Link, Links
from trailbeam_server.traces.outline import Outline
from trailbeam_server.traces.outline_builder import OutlineBuilder, continues
from trailbeam_server.traces.span import Span
from trailbeam_server.traces.span_set import SpanSet

from ..database import rows_for
from ..schema import trace_parts
from .rows import OF_TRACES, Part, each_trace, packed, parts_of

# The first parts are never merged. Most traces have no more than these, and the time of the very first
# tells a cached trace from a new one that has the same ID after the old one was erased.
UNMERGED_PARTS = 3
# A part is encoded and compressed whole, so merging stops at this many spans.
MAX_MERGED_SPANS = 4096
# Reading a shorter trace again takes about as long as a commit.
MIN_CACHED_SPANS = 64
MAX_CACHE_BYTES = 96 * 2**20
_MEMORY_PER_SPAN = 2000
# Long enough for three reports of an attempt that hangs.
_CACHE_TTL = 60 * 10**9

_WRITTEN = select(trace_parts.c.trace_id, trace_parts.c.part, trace_parts.c.written).where(*OF_TRACES)

_Key = tuple[str, bytes]


class GrowingTrace:
    """One trace in memory, with the state needed to update its outline, links and parts incrementally."""

    def __init__(self) -> None:
        self.span_set, self.links = SpanSet(), Links()
        self.written: list[int] = []  # when each part was written
        self._parts: list[set[bytes]] = []
        self._outline_builder = OutlineBuilder()
        self._pending: dict[bytes, Span] = {}

    @property
    def size(self) -> int:
        return self.span_set.size + len(self.span_set.spans) * _MEMORY_PER_SPAN

    def restore(self, first: int, parts: Iterable[Part]) -> None:
        """Loads stored parts, replacing those from number `first` onwards."""
        del self.written[first:], self._parts[first:]
        before: dict[bytes, Span | None] = {}
        for part in parts:
            spans = part.spans()
            for span in spans:
                before.setdefault(span.span_id, self.span_set.spans.get(span.span_id))
                self.span_set.restore(span)
            self.written.append(part.written)
            self._parts.append({span.span_id for span in spans})
        self.apply_changes(before)

    def apply_changes(self, before: dict[bytes, Span | None]) -> tuple[set[Link], set[Link]]:
        """Updates the links and outline for changed spans. Returns the removed and the added links.

        `before` maps each changed span's ID to its previous version, or to None if it is new.
        """
        spans = self.span_set.spans
        if all(known is None or continues(known, spans[id_]) for id_, known in before.items()):
            changed = {id_: spans[id_] for id_ in before}
            self._pending |= changed
            return self.links.add(changed.values())
        old, self.links = self.links.all, Links(spans.values())
        self._outline_builder, self._pending = OutlineBuilder(), dict(spans)
        return old - self.links.all, self.links.all - old

    def outline(self) -> Outline:
        self._outline_builder.update(self._pending.values())
        self._pending = {}
        return self._outline_builder.outline(self.span_set.cut)

    def new_part(self, span_ids: Collection[bytes], now: int) -> tuple[int, bytes]:
        """Returns the number and body of a part for these spans. It replaces all parts from that number on.

        Parts are merged so that each is at most half as long as the one before, or full. They stay few, and a
        span is seldom rewritten.
        """
        merged = set(span_ids)
        while len(self._parts) > UNMERGED_PARTS and len(self._parts[-1]) < min(
            2 * len(merged), MAX_MERGED_SPANS - len(merged)
        ):
            merged |= self._parts.pop()
        number = len(self._parts)
        self._parts.append(merged)
        self.written[number:] = [now]
        return number, packed([self.span_set.spans[id_] for id_ in sorted(merged)])


class TraceCache:
    """The writer's cache of long traces.

    It holds only committed state, and checks that against the store, since other servers write and erase too.
    """

    def __init__(self) -> None:
        self._cached: OrderedDict[_Key, tuple[GrowingTrace, int]] = OrderedDict()
        self._size = 0

    def take(
        self, connection: Connection, team: str, trace_ids: Sequence[bytes]
    ) -> Iterator[tuple[bytes, GrowingTrace]]:
        """Yields these stored traces and removes them from the cache. The caller must have locked them.

        Each is read only when its turn comes, because together they may not fit in memory.
        """
        cached = {id_: self._evict((team, id_)) for id_ in trace_ids if (team, id_) in self._cached}
        written: dict[bytes, list[int]] = {id_: [] for id_ in cached}
        for trace_id, _, time in sorted(map(tuple, rows_for(connection, _WRITTEN, list(cached), team=team))):
            written[trace_id].append(time)
        found = {id_: trace for id_, trace in cached.items() if trace.written[:1] == written[id_][:1]}
        unread = [id_ for id_ in trace_ids if id_ not in found]
        for trace_id, trace in found.items():
            if trace.written != written[trace_id]:
                same = sum(a == b for a, b in zip(trace.written, written[trace_id], strict=False))
                trace.restore(same, parts_of(connection, team, [trace_id], same)[trace_id])
            yield trace_id, trace
        for trace_id, parts in each_trace(connection, team, unread):
            trace = GrowingTrace()
            trace.restore(0, parts)
            yield trace_id, trace

    def put(self, committed: dict[_Key, GrowingTrace], now: int) -> None:
        """Caches committed traces, and evicts the oldest while the cache is too large or they are stale."""
        for key, trace in committed.items():
            if key in self._cached:
                self._evict(key)
            self._cached[key] = trace, now
            self._size += trace.size
        while self._cached:
            oldest, (_, since) = next(iter(self._cached.items()))
            if self._size <= MAX_CACHE_BYTES and now - since <= _CACHE_TTL:
                break
            self._evict(oldest)

    def _evict(self, key: _Key) -> GrowingTrace:
        trace, _ = self._cached.pop(key)
        self._size -= trace.size
        return trace
