"""The order of a message's steps. A step is identified by its position in display order."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import pairwise

from msgspec import Struct

from ..model.step import Step, by_end
from .clocks import ClockOffset
from .edge_sets import edge_sets_of, intervals_of
from .graph import Graph, acyclic_graph
from .sources import Intervals, Source, sources_between

# Above this many steps, only the transitive reduction and this many conflicts are listed.
MAX_LISTED = 200
# Two large groups of concurrent steps, one after the other, need an edge for every pair. Past this
# many edges in all, each step keeps only those from the `NEAREST` steps above it in display order.
MAX_REDUCED_EDGES = 250_000
NEAREST = 5
# A longer bit set is compressed. Lambda's receives follow one another but no outcome, so n of them have sets
# of n bits each, in a regular pattern.
MAX_PLAIN_BITS = 8192
# The intervals of more steps than this are worked out again when they are needed, to save memory.
MAX_KEPT_INTERVALS = 20_000


class Order(Struct):
    steps: list[Step]  # in display order
    intervals: Callable[[int], Intervals]
    # For each step, (floor, bits): it follows every position below `floor`, and `floor + n` for each bit n.
    earlier: list[tuple[int, int | bytes]]
    after: list[list[int]]  # for each step, the edges into it that no longer chain implies
    after_omitted: list[int]
    groups: list[range]
    conflicts: list[tuple[int, int]]
    edges_by_source: dict[Source, int]

    @property
    def edges_complete(self) -> bool:
        return len(self.steps) <= MAX_LISTED

    def proven_before(self, a: int, b: int) -> bool:
        """Whether a chain of edges leads from `a` to `b`. It may compare two processes' clocks."""
        floor, above = self.earlier[b]
        if a < floor:
            return True
        if isinstance(above, int):
            return bool(above >> (a - floor) & 1)
        byte, bit = divmod(a - floor, 8)
        return bool(int.from_bytes(zlib.decompress(above)[byte : byte + 1]) >> bit & 1)

    def sources(self, a: int, b: int) -> list[Source]:
        """Returns the sources of the direct edge from `a` to `b`, even if it is a conflict."""
        return [] if a == b else sources_between(self.intervals(a), self.intervals(b))

    def clock_offset(self, position: int) -> ClockOffset | None:
        """Returns the offset by which this step's `clock` edges were judged."""
        return self.intervals(position)["clock"].offset

    def edges(self) -> list[tuple[int, int]]:
        if not self.edges_complete:
            return sorted((a, b) for b, direct in enumerate(self.after) for a in direct)
        pairs = ((a, b) for a in range(len(self.steps)) for b in range(a + 1, len(self.steps)))
        return [(a, b) for a, b in pairs if self.proven_before(a, b) and self.sources(a, b)]


def order_of(records: Iterable[Step], checkpoint: Callable[[], None] = lambda: None) -> Order:
    """Orders the steps of one message. `handling` records and observed steps are left out.

    `checkpoint` is called again and again, and may raise to stop the work.
    """
    steps = sorted((step for step in records if step.kind not in ("handling", "observed")), key=by_end)
    intervals = intervals_of(steps)
    if len(steps) <= MAX_KEPT_INTERVALS:
        intervals = list(map(intervals, range(len(steps)))).__getitem__
    edge_sets = edge_sets_of(map(intervals, range(len(steps))))
    checkpoint()
    graph, edges_by_source, removed = acyclic_graph(len(steps), edge_sets)
    del edge_sets
    shown, earlier, after, sizes = [], [], [], []
    total = 0
    for index, proven, nearest in _walk(graph, len(steps)):
        checkpoint()
        shown.append(index)
        floor = (proven ^ (proven + 1)).bit_length() - 1
        earlier.append((floor, _compact(proven >> floor)))
        sizes.append(nearest.bit_count())
        total += sizes[-1]
        after.append(_highest_bits(nearest, sizes[-1] if total <= MAX_REDUCED_EDGES else NEAREST))
    del graph
    if total > MAX_REDUCED_EDGES:
        after = [direct[-NEAREST:] for direct in after]
    return Order(
        steps=[steps[index] for index in shown],
        intervals=lambda position: intervals(shown[position]),
        earlier=earlier,
        after=after,
        after_omitted=[size - len(direct) for size, direct in zip(sizes, after, strict=True)],
        groups=_groups([floor for floor, _ in earlier]),
        conflicts=_conflicts(shown, removed),
        edges_by_source=edges_by_source,
    )


def _walk(graph: Graph, steps: int) -> Iterator[tuple[int, int, int]]:
    """Yields each step in display order, with bit sets of the positions before it and directly before it."""
    waiting = [0] * len(graph)
    for successors in graph:
        for successor in successors:
            waiting[successor] += 1
    # For each vertex: the positions that reach it, and those that reach it through another step.
    arrived: dict[int, tuple[int, int]] = {}
    ready = [step for step in range(steps) if not waiting[step]]
    for position in range(steps):
        step = heappop(ready)
        proven, indirect = arrived.pop(step, (0, 0))
        yield step, proven, proven ^ indirect
        passing = [(step, (proven | 1 << position, proven))]
        while passing:
            vertex, sets = passing.pop()
            for successor in graph[vertex]:
                known = arrived.get(successor)
                arrived[successor] = sets if known is None else (known[0] | sets[0], known[1] | sets[1])
                waiting[successor] -= 1
                if waiting[successor]:
                    continue
                if successor < steps:
                    heappush(ready, successor)
                else:
                    passing.append((successor, arrived.pop(successor)))


def _compact(bits: int) -> int | bytes:
    if (length := bits.bit_length()) <= MAX_PLAIN_BITS:
        return bits
    return zlib.compress(bits.to_bytes(length // 8 + 1, "little"), 1)


def _highest_bits(bits: int, limit: int) -> list[int]:
    found: list[int] = []
    while bits and len(found) < limit:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found[::-1]


def _groups(floors: list[int]) -> list[range]:
    """Starts a group wherever that step and all later ones follow all earlier ones."""
    bounds = [len(floors)]
    lowest = len(floors)
    for position in reversed(range(len(floors))):
        lowest = min(lowest, floors[position])
        if lowest == position:
            bounds.append(position)
    return [range(start, stop) for start, stop in pairwise(reversed(bounds))]


def _conflicts(shown: list[int], removed: dict[int, list[tuple[list[int], int]]]) -> list[tuple[int, int]]:
    position = {step: place for place, step in enumerate(shown)}
    found: list[tuple[int, int]] = []
    for later, step in enumerate(shown):
        # A span whose clock was set back while it ran ends before it starts. That is not a conflict.
        others = {other for steps, count in removed.get(step, ()) for other in steps[:count]} - {step}
        found += sorted((position[other], later) for other in others)
        if len(shown) > MAX_LISTED and len(found) >= MAX_LISTED:
            return sorted(found[:MAX_LISTED])
    return sorted(found)
