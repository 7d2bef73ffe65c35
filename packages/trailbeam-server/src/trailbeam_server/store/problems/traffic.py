"""Reads how many deliveries or sends each release had on a queue, in any range."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.findings import Release
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND

from ..messages.counters import BUCKET_WIDTHS_S, decode_counts
from ..messages.version_counts import VersionFigure, by_version
from ..packing import id_of
from ..schema import buckets

_BUCKETS = select(buckets.c.body).where(
    buckets.c.team == bindparam("team"),
    buckets.c.width_s == bindparam("width"),
    buckets.c.start_s >= bindparam("start"),
    buckets.c.start_s < bindparam("end"),
    buckets.c.queue_id == bindparam("queue_id"),
)


class TrafficReader:
    """Remembers what it has read, since the problems of one queue mostly ask for the same ranges."""

    def __init__(self, connection: Connection, team: str) -> None:
        self._connection, self._team = connection, team
        self._read: dict[tuple[Queue, VersionFigure, int, int, int], Counter[Release]] = {}

    def between(self, queue: Queue, figure: VersionFigure, since: int, until: int) -> Counter[Release]:
        """Counts from the start of the first time's minute to the end of the second's."""
        total: Counter[Release] = Counter()
        start, end = since // SECOND // 60 * 60, until // SECOND // 60 * 60 + 60
        for run in _fewest_buckets(start, end, BUCKET_WIDTHS_S):
            key = queue, figure, *run
            if key not in self._read:
                values = dict(zip(("width", "start", "end"), run, strict=True))
                self._read[key] = Counter()
                for body in self._connection.scalars(
                    _BUCKETS, {"team": self._team, "queue_id": id_of(queue), **values}
                ).all():
                    self._read[key].update(by_version(decode_counts(body), figure))
                    if figure == "deliveries":
                        self._read[key].update(by_version(decode_counts(body), "observed_process"))
            total.update(self._read[key])
        return total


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
