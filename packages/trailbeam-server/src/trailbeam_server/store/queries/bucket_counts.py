"""Reads the counts that `counters.py` keeps for each queue over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil

from sqlalchemy import BigInteger, bindparam, select

from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.response.queue_counts import bin_ms

from ..messages.counters import decode_counts
from ..packing import id_of
from ..reports import Percentiles
from ..schema import buckets
from .snapshot import Snapshot

# Each figure's count, by the start of its bucket in seconds.
Series = dict[int, dict[str, int]]

_OF_WIDTH = select(buckets.c.queue_id, buckets.c.start_s, buckets.c.body).where(
    buckets.c.team == bindparam("team"), buckets.c.width_s == bindparam("width")
)
_IN_RANGE = _OF_WIDTH.where(buckets.c.start_s >= bindparam("start"), buckets.c.start_s < bindparam("stop"))
# Naming each bucket spares a scan past those of every other queue.
_NAMED = _OF_WIDTH.where(
    buckets.c.start_s.in_(bindparam("starts", None, BigInteger, expanding=True, literal_execute=True)),
    buckets.c.queue_id.in_(bindparam("ids", None, BigInteger, expanding=True, literal_execute=True)),
)


def read_buckets(
    snapshot: Snapshot, team: str, queues: Sequence[Queue], starts: range
) -> defaultdict[Queue, Series]:
    """Returns the buckets of these queues. `starts` is in seconds, and its step is the bucket width."""
    by_id = {id_of(queue): queue for queue in queues}
    values: dict[str, object] = {"team": team, "width": starts.step}
    if 2 * len(queues) > len(snapshot.context(team).queues):
        query, values = _IN_RANGE, values | {"start": starts.start, "stop": starts.stop}
    else:
        query, values = _NAMED, values | {"starts": list(starts), "ids": list(by_id)}
    found: defaultdict[Queue, Series] = defaultdict(dict)
    for queue_id, start, body in (
        snapshot.connection.execute(query, values).all() if queues and starts else ()
    ):
        if queue_id in by_id:
            found[by_id[queue_id]][start] = decode_counts(body)
    return found


def added(some: Iterable[Mapping[str, int]]) -> Counter[str]:
    whole: dict[str, int] = {}
    for figures in some:
        for name, number in figures.items():
            whole[name] = whole.get(name, 0) + number
    return Counter(whole)


def percentiles(counts: Mapping[str, int], prefix: str) -> Percentiles:
    """Returns the percentiles of the durations whose bins are named with this prefix."""
    bins = sorted(
        (int(name.removeprefix(prefix)), number) for name, number in counts.items() if name.startswith(prefix)
    )
    if not bins:
        return Percentiles(0, None, None, None)
    total = sum(number for _, number in bins)

    def at(share: float) -> float | None:
        left = ceil(share * total)
        for index, number in bins:
            if (left := left - number) <= 0:
                return round(bin_ms(index), 2)
        return None

    return Percentiles(total, at(0.5), at(0.95), at(0.99))
