"""Roll-ups: the tallies of all traces that began in one minute, hour or day.

They answer a statistic that has too many traces to read, if only a service and an environment narrow it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from . import statistics
from .search import Search, TraceRow
from .span_links import tally_flows
from .statistics import ANY_SERVICE
from .tally import Key, Tallies, Tally, merge_into

# A roll-up keeps this many rows of one statistic. Those of the map are far smaller.
MAX_KEYS = 2_000
MAX_MAP_KEYS = 20_000
# While roll-ups are added up, they may grow to this many times their limit.
_HEADROOM = 10
_BYTES_PER_BATCH = 4 * 2**20
_BYTES_PER_TRACE = 200

# The environments of a trace, and a key. Each trace is under one set, so sums count none twice.
_Scoped = tuple[tuple[str, ...], Key]


class Statistic(NamedTuple):
    name: str  # of its column in the store
    tally: Callable[[Iterable[TraceRow], Search], Tallies]
    reads_samples: bool = True

    @property
    def is_map(self) -> bool:
        return self.name == "map"


OPERATIONS = Statistic("operations", statistics.tally_operations, reads_samples=False)
MAP = Statistic("map", lambda traces, _: tally_flows(traces), reads_samples=False)
ENTRIES = Statistic("entries", statistics.ENTRIES.tally)
INSIGHTS = {
    view: Statistic(name, view.tally)
    for name, view in (
        ("http", statistics.HTTP),
        ("queues", statistics.QUEUES),
        ("databases", statistics.DATABASES),
        ("statements", statistics.STATEMENTS),
    )
}
STATISTICS = OPERATIONS, MAP, ENTRIES, *INSIGHTS.values()


class Rollup(Struct, array_like=True):
    """One statistic's condensed tallies. When there are too many, it keeps only how much the rest counted."""

    tallies: dict[_Scoped, Tally] = {}
    left_out: dict[str, int] = {}  # by service
    left_out_elsewhere: int = 0  # of services that have no tally left

    def add(self, statistic: Statistic, other: "Rollup") -> None:
        """Adds another roll-up, which must not be used afterwards."""
        merge_into(self.tallies, other.tallies.items())
        for service, count in other.left_out.items():
            self.left_out[service] = self.left_out.get(service, 0) + count
        self.left_out_elsewhere += other.left_out_elsewhere
        if len(self.tallies) > 2 * _HEADROOM * _max_keys(statistic):
            self.trim(statistic, _HEADROOM)

    def trim(self, statistic: Statistic, headroom: int = 1) -> None:
        """Keeps the tallies that lead their service by count, by time or by errors.

        So neither a rare slow query nor a quiet service is lost among the names of a noisy one.
        """
        if len(self.tallies) <= (limit := headroom * _max_keys(statistic)):
            return
        ranks, left_out = _ranks(self.tallies), Counter(self.left_out)
        for scoped in sorted(ranks, key=lambda each: (ranks[each], -self.tallies[each].count, each))[limit:]:
            left_out[_service_of(scoped)] += self.tallies.pop(scoped).count
        kept = set(map(_service_of, self.tallies))
        self.left_out = {service: count for service, count in left_out.items() if service in kept}
        self.left_out_elsewhere += left_out.total() - sum(self.left_out.values())

    def narrowed(self, statistic: Statistic, search: Search) -> "Rollup":
        """Returns the part that a search's service and environment match. It takes this one's tallies."""
        # The map has each trace once under no service, and again under each of its own.
        service = search.service_name or (ANY_SERVICE if statistic.is_map else None)
        left_out = {name: count for name, count in self.left_out.items() if service in (None, name)}
        found = Rollup({}, left_out, self.left_out_elsewhere)
        matching: Iterator[tuple[_Scoped, Tally]] = (
            (((), key), tally)
            for (environments, key), tally in self.tallies.items()
            if service in (None, key[1]) and search.environment in (None, *environments)
        )
        merge_into(found.tallies, matching)
        return found

    @property
    def uncounted(self) -> int:
        return sum(self.left_out.values()) + self.left_out_elsewhere


def condensed(tallies: Tallies, environments: tuple[str, ...] = ()) -> Rollup:
    for tally in tallies.values():
        tally.condense()
    return Rollup({(environments, key): tally for key, tally in tallies.items()})


def can_answer(search: Search) -> bool:
    """Whether a search has no filter that roll-ups lack."""
    kept = "since", "until", "service_name", "environment"
    return search == Search(**{name: getattr(search, name) for name in kept})


def roll_up(traces: Iterable[TraceRow]) -> list[Rollup]:
    """Returns a roll-up for each of `STATISTICS`. The traces must have samples, and flows in `extra`."""
    rollups = [Rollup() for _ in STATISTICS]
    for environments, batch in _batches(traces):
        for statistic, rollup in zip(STATISTICS, rollups, strict=True):
            tallies = (
                tally_flows(batch, by_service=True) if statistic.is_map else statistic.tally(batch, Search())
            )
            rollup.add(statistic, condensed(tallies, environments))
    for statistic, rollup in zip(STATISTICS, rollups, strict=True):
        rollup.trim(statistic)
    return rollups


def _batches(traces: Iterable[TraceRow]) -> Iterator[tuple[tuple[str, ...], list[TraceRow]]]:
    """Groups traces by their environments, holding only a few megabytes of them at once."""
    batches: dict[tuple[str, ...], list[TraceRow]] = defaultdict(list)
    size = 0
    for trace in traces:
        batches[trace.shape.environments].append(trace)
        size += _BYTES_PER_TRACE + len(trace.samples) + len(trace.extra)
        if size > _BYTES_PER_BATCH:
            yield from batches.items()
            batches, size = defaultdict(list), 0
    yield from batches.items()


def _max_keys(statistic: Statistic) -> int:
    return MAX_MAP_KEYS if statistic.is_map else MAX_KEYS


def _service_of(scoped: _Scoped) -> str:
    return scoped[1][1]


def _ranks(tallies: dict[_Scoped, Tally]) -> dict[_Scoped, int]:
    """Returns each tally's best place among those of its service."""
    ranks = dict.fromkeys(tallies, len(tallies))
    for measure in ("count", "total", "errors"):
        places: Counter[str] = Counter()
        for value, scoped in sorted((-getattr(tally, measure), scoped) for scoped, tally in tallies.items()):
            if value:
                places[service := _service_of(scoped)] += 1
                ranks[scoped] = min(ranks[scoped], places[service])
    return ranks
