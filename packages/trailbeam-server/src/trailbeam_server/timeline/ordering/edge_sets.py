"""All the direct edges between a message's steps, without listing them: n steps can have n² / 2."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model.step import Step
from .clocks import offsets_of
from .sources import (
    SOURCES,
    Interval,
    Intervals,
    Source,
    earliest_start,
    first_send_interval,
    latest_end,
    own_intervals,
)

Points = list[tuple[int, int]]  # (a value on one scale, the index of a step)


class EdgeSet(NamedTuple):
    """Edges from one source, in linear space. Steps are given by index."""

    source: Source
    earlier: list[int]  # sorted by their ends
    later: list[tuple[int, int]]  # (count, step), sorted: the step has an edge from all of `earlier[:count]`


def intervals_of(steps: Sequence[Step]) -> Callable[[int], Intervals]:
    """Returns a function that works out where the step at an index lies on each scale."""
    offsets = offsets_of(steps)
    sends = [index for index, step in enumerate(steps) if step.kind == "send"]
    of_sends = {index: own_intervals(steps[index], offsets[index]) for index in sends}
    for place in _before_all_others(list(of_sends.values())):
        index = sends[place]
        of_sends[index]["sqs_timestamps"] = first_send_interval(steps[index], offsets[index])
    return lambda index: of_sends.get(index) or own_intervals(steps[index], offsets[index])


def _before_all_others(sends: list[Intervals]) -> Iterator[int]:
    """Yields each send that has an edge to every other. SentTimestamp describes only the first send."""
    everyone = (1 << len(sends)) - 1
    before = [1 << index for index in range(len(sends))]
    for _, earlier, later in edge_sets_of(sends) if len(sends) > 1 else ():
        followers = 0
        for count in range(len(earlier), 0, -1):
            while later and later[-1][0] >= count:
                followers |= 1 << later.pop()[1]
            before[earlier[count - 1]] |= followers
    return (index for index, others in enumerate(before) if others == everyone)


def edge_sets_of(steps: Iterable[Intervals]) -> list[EdgeSet]:
    """Returns sets that hold each edge of `sources_between` once for each of its sources."""
    ends: dict[Source, dict[str, Points]] = {source: {} for source in SOURCES}
    starts: dict[Source, dict[str, Points]] = {source: {} for source in SOURCES}
    clocks = []
    for index, intervals in enumerate(steps):
        clocks.append(intervals["clock"])
        for source, (scale, start, end, _) in intervals.items():
            if end is not None:
                ends[source].setdefault(scale, []).append((end, index))
            if start is not None:
                starts[source].setdefault(scale, []).append((start, index))
    found = []
    for source in SOURCES:
        # Popped, so that each source's points are freed before the next one's sets are built.
        its_starts = starts.pop(source)
        for scale, points in ends.pop(source).items():
            if source == "clock":
                found += _clock_sets(clocks, points, its_starts.get(scale, []))
            elif scale in its_starts:
                found += _edge_set(source, points, its_starts[scale])
    return found


def _edge_set(source: Source, ends: Points, starts: Points) -> list[EdgeSet]:
    """Returns the set with an edge from each end to each greater start, or nothing if it would be empty."""
    if not ends:
        return []
    ends.sort()
    values = [end for end, _ in ends]
    later = [(bisect_left(values, start), index) for start, index in sorted(starts) if start > values[0]]
    return [EdgeSet(source, [index for _, index in ends[: later[-1][0]]], later)] if later else []


def _clock_sets(clocks: list[Interval], ends: Points, starts: Points) -> list[EdgeSet]:
    """Returns the `clock` edges, which make one set unless some clock is behind another.

    A pair is compared on SQS's clock if the earlier step's greatest offset is below the later step's
    least offset, and otherwise as recorded. So the steps are split at such an offset: the pairs across
    the split are all compared in one way, and each half is split again. With k different skews, a step
    is in about log2(k) sets.
    """
    offsets = {clock.offset for clock in clocks if clock.offset}
    maximums = sorted({offset.max_ms for offset in offsets})
    # For each clock that is ahead of others, the greatest offset of those others.
    limits = sorted({maximums[n - 1] for it in offsets if (n := bisect_left(maximums, it.min_ms))})
    if not limits:
        return _edge_set("clock", ends, starts)
    # The pair (a, b) is skewed if end_rank[a] < start_rank[b]. A step with no offset is in no such pair.
    end_rank = [bisect_left(limits, it.offset.max_ms) if it.offset else len(limits) for it in clocks]
    start_rank = [bisect_left(limits, it.offset.min_ms) if it.offset else 0 for it in clocks]

    def split(ends: Points, starts: Points, low: int, high: int) -> list[EdgeSet]:
        if high - low == 1 or not ends or not starts:
            return _edge_set("clock", ends, starts)
        middle = (low + high) // 2
        low_ends = [point for point in ends if end_rank[point[1]] < middle]
        high_ends = [point for point in ends if end_rank[point[1]] >= middle]
        low_starts = [point for point in starts if start_rank[point[1]] < middle]
        high_starts = [point for point in starts if start_rank[point[1]] >= middle]
        return [
            *_edge_set(
                "clock",
                [(latest_end(clocks[index]), index) for _, index in low_ends],
                [(earliest_start(clocks[index]), index) for _, index in high_starts],
            ),
            *_edge_set("clock", high_ends, low_starts),
            *split(low_ends, low_starts, low, middle),
            *split(high_ends, high_starts, middle, high),
        ]

    return split(ends, starts, 0, len(limits) + 1)
