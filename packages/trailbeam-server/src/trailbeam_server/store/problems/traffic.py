"""Reads how many deliveries or sends each release had on a queue, in any range."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import BigInteger, Connection, bindparam, select

from trailbeam_server.timeline.findings import Release
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.version_figures import VersionFigure, by_version, of_releases

from ..messages.counters import BUCKET_WIDTHS_S, decode_counts
from ..packing import id_of
from ..queries.bucket_counts import added
from ..schema import buckets

# Naming each bucket spares a scan past those of every other queue.
_BUCKETS = select(buckets.c.body).where(
    buckets.c.team == bindparam("team"),
    buckets.c.width_s == bindparam("width"),
    buckets.c.start_s.in_(bindparam("starts", None, BigInteger, expanding=True, literal_execute=True)),
    buckets.c.queue_id == bindparam("queue_id"),
)


class TrafficReader:
    """Remembers what it has read, since the problems of one queue mostly ask for the same ranges."""

    def __init__(self, connection: Connection, team: str) -> None:
        self._connection, self._team = connection, team
        self._read: dict[tuple[Queue, int, int, int], Counter[str]] = {}

    def between(self, queue: Queue, figure: VersionFigure, since: int, until: int) -> Counter[Release]:
        """Counts from the start of the first time's minute to the end of the second's."""
        start, end = since // SECOND // 60 * 60, until // SECOND // 60 * 60 + 60
        counts = added(self._run(queue, *run) for run in _fewest_buckets(start, end, BUCKET_WIDTHS_S))
        total = by_version(counts, figure)
        if figure == "deliveries":
            total.update(by_version(counts, "observed_process"))
        return total

    def _run(self, queue: Queue, width: int, start: int, end: int) -> Counter[str]:
        if (key := (queue, width, start, end)) not in self._read:
            values = {"team": self._team, "queue_id": id_of(queue), "width": width}
            bodies = self._connection.scalars(
                _BUCKETS, values | {"starts": list(range(start, end, width))}
            ).all()
            self._read[key] = added(of_releases(decode_counts(body)) for body in bodies)
        return self._read[key]


def _fewest_buckets(start: int, end: int, widths: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
    """Covers a range with runs of buckets, as (width, start, end), the widest in the middle."""
    if start >= end:
        return
    width = widths[-1]
    first, last = -(-start // width) * width, end // width * width
    if first >= last:
        yield from _fewest_buckets(start, end, widths[:-1])
        return
    yield width, first, last
    yield from _fewest_buckets(start, first, widths[:-1])
    yield from _fewest_buckets(last, end, widths[:-1])
