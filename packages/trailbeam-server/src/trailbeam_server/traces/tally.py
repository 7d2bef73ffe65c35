"""The figures behind one row of a statistic. They can be added up, so roll-ups store them too."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import ceil, log
from typing import TypeVar

from msgspec import Struct

from trailbeam_server.timeline.model.times import MILLISECOND, SECOND

BUCKET = 60 * SECOND  # the shortest period that a roll-up covers
# Each bin of a histogram ends this much higher than it begins. Its middle is within 0.95% of all its values.
_GROWTH = 1.019
_LOG_GROWTH = log(_GROWTH)
_ZERO_BIN = -1
_RUN = 200_000

K = TypeVar("K")
# A team, a service, and the names that make the row.
Key = tuple[str, ...]


class Tally(Struct, array_like=True, gc=False):
    """Exact until it is condensed, which puts its durations into bins and its times into buckets."""

    count: int = 0
    errors: int = 0
    traces: int = 0
    last_seen: int = 0
    longest: int = 0
    longest_in: int = 0  # the start of the trace that has the longest span
    total: float = 0  # of the durations. Their sum may not fit 64 bits
    durations: bytearray = bytearray()  # 64-bit integers, which take a fifth of a list's memory
    bins: dict[int, int] = {}
    labels: dict[str, int] = {}  # how many of the spans have each property, such as `5xx`
    starts: dict[int, int] = {}  # how many traces began at each time
    failed_starts: dict[int, int] = {}

    def add_durations(self, durations: "array[int]") -> None:
        self.durations += durations
        self.longest = max(self.longest, max(durations, default=0))
        self.total += sum(durations)

    def condense(self) -> None:
        if self.durations:
            exact, self.durations = array("q", self.durations), bytearray()
            _add(self.bins, Counter(ceil(log(each) / _LOG_GROWTH) if each else _ZERO_BIN for each in exact))
        if self.starts:
            self.starts, self.failed_starts = _by_bucket(self.starts), _by_bucket(self.failed_starts)

    def merge(self, other: "Tally") -> None:
        """Adds another tally. Both must be condensed."""
        self.count += other.count
        self.errors += other.errors
        self.traces += other.traces
        self.total += other.total
        self.last_seen = max(self.last_seen, other.last_seen)
        self.longest, self.longest_in = max(
            (self.longest, self.longest_in), (other.longest, other.longest_in)
        )
        _add(self.bins, other.bins)
        _add(self.labels, other.labels)
        _add(self.starts, other.starts)
        _add(self.failed_starts, other.failed_starts)

    def percentiles_ms(self, *percents: int) -> list[float | None]:
        """Returns percentiles by nearest rank, or None for each if there are no durations."""
        if self.durations:
            return [each / MILLISECOND for each in _percentiles(self.durations, percents)]
        if not self.bins:
            return [None] * len(percents)
        bins = sorted(self.bins)
        up_to = list(accumulate(self.bins[each] for each in bins))
        found = (bins[bisect_left(up_to, _rank(up_to[-1], each))] for each in percents)
        return [min(_middle(each), self.longest) / MILLISECOND for each in found]


Tallies = dict[Key, Tally]


def merge_into(tallies: dict[K, Tally], more: Iterable[tuple[K, Tally]]) -> None:
    """Adds condensed tallies to those with the same keys. The caller must not use `more` afterwards."""
    for key, tally in more:
        if (known := tallies.setdefault(key, tally)) is not tally:
            known.merge(tally)


def _percentiles(packed: bytearray, percents: Iterable[int]) -> list[int]:
    """Sorts the durations in runs, since a list of them all would take five times their memory."""
    values = memoryview(packed).cast("q")
    runs = [array("q", sorted(values[at : at + _RUN])) for at in range(0, len(values), _RUN)]
    ranks = [_rank(len(values), each) for each in percents]
    if len(runs) == 1:
        return [runs[0][rank - 1] for rank in ranks]

    def up_to(duration: int) -> int:
        return sum(bisect_right(run, duration) for run in runs)

    return [bisect_left(range(max(run[-1] for run in runs)), rank, key=up_to) for rank in ranks]


def _rank(count: int, percent: int) -> int:
    return -(-count * percent // 100)


def _middle(bin_: int) -> int:
    return 0 if bin_ == _ZERO_BIN else round(2 * _GROWTH**bin_ / (_GROWTH + 1))


def _add(counts: dict[K, int], more: Mapping[K, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def _by_bucket(starts: Mapping[int, int]) -> dict[int, int]:
    buckets: dict[int, int] = {}
    for start, count in starts.items():
        start -= start % BUCKET
        buckets[start] = buckets.get(start, 0) + count
    return buckets
