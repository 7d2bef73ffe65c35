"""Answers with a page of queue reports, or with the sums over all of them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice

from msgspec import structs

from trailbeam_server.param_types import cursor_text
from trailbeam_server.problems.query import Problems
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, duration, iso
from trailbeam_server.timeline.response.caveats import Caveat, each_outage_once

from ..messages.counters import BUCKET_WIDTHS_S
from ..read_control import reserve_memory
from ..reports import QueueFilter, QueuePaging, QueuePosition, QueueReport, QueuesReport, QueueTotals
from .caveats import find_caveats
from .queue_order import Place, matching, position_of
from .queue_overview import Overview, RecentOverviews
from .queue_reports import add_waiting_publishes, reports_of
from .snapshot import Snapshot

MAX_POINTS = 180
# In one answer, where they take about 35 MB. That is an hour of 2,000 queues.
MAX_POINTS_IN_ALL = 125_000
# Up to this many queues are always ranked and added up afresh.
MAX_FRESH = 200
_BYTES_PER_QUEUE, _BYTES_PER_POINT = 5000, 450


class QueuePages:
    def __init__(
        self,
        snapshot: Snapshot,
        problems: Callable[[], Problems],
        recent: RecentOverviews | None,
        wanted: QueueFilter,
        since: int,
        until: int,
    ) -> None:
        self._snapshot, self._problems, self._recent, self._wanted = snapshot, problems, recent, wanted
        width = next(
            (each for each in BUCKET_WIDTHS_S if until - since <= MAX_POINTS * each * SECOND),
            BUCKET_WIDTHS_S[-1],
        )
        self._starts = range(since // (width * SECOND) * width, -(-until // (width * SECOND)) * width, width)
        self._range = self._starts.start * SECOND, self._starts.stop * SECOND

    def page(self, paging: QueuePaging, series: bool) -> QueuesReport:
        places: Sequence[Place]
        last: QueuePosition | None
        built, total = None, None
        if paging.sort == "name" and paging.subset is None:
            places = list(islice(matching(self._snapshot, self._wanted, paging.cursor), paging.limit + 1))
            last = position_of(places[-2]) if len(places) > paging.limit else None
        else:
            overview, built = self._overview(series)
            rows, start = overview.ranked(paging.sort, paging.subset), 0
            if paging.cursor:
                start = bisect_right(rows, paging.cursor, key=lambda row: row.position(paging.sort))
            total, rows = len(rows), rows[start : start + paging.limit + 1]
            places = [row.place for row in rows]
            last = rows[-2].position(paging.sort) if len(rows) > paging.limit else None
        places, is_whole = places[: paging.limit], not (paging.cursor or last)
        per_point = 1
        if built is None:
            if series:
                per_point = self._buckets_per_point(len(places) if is_whole else paging.limit)
            built = self._by_place(places, per_point if series else None)
        reports = [built[place] for place in places if place in built]
        for report in reports if self._wanted.name else ():
            add_waiting_publishes(self._snapshot, report)
        bucket_s = per_point * self._starts.step
        return QueuesReport(
            iso(self._range[0]),
            iso(self._range[1]),
            bucket_s,
            reports,
            self._caveats(),
            next_cursor=cursor_text(last),
            total=len(reports) if is_whole else total,
            notice=_folded(bucket_s) if per_point > 1 else None,
        )

    def totals(self) -> QueueTotals:
        overview, _ = self._overview(series=False)
        return QueueTotals(
            **structs.asdict(overview.sums),
            from_=iso(self._range[0]),
            to=iso(self._range[1]),
            as_of=iso(overview.as_of),
            caveats=self._caveats(),
        )

    def _buckets_per_point(self, queues: int) -> int:
        points = max(1, MAX_POINTS_IN_ALL // max(1, queues))
        return max(1, -(-len(self._starts) // points))

    def _overview(self, series: bool) -> tuple[Overview, dict[Place, QueueReport] | None]:
        """Returns the overview of the matching queues and, if they are few, their reports."""
        snapshot = self._snapshot
        few = list(islice(matching(snapshot, self._wanted), MAX_FRESH + 1))
        if len(few) <= MAX_FRESH:
            built = self._by_place(few, 1 if series else None)
            return Overview(built.values(), snapshot.now), built

        def make() -> Overview:
            return Overview(self._reports(list(matching(snapshot, self._wanted)), None), snapshot.now)

        question = tuple(snapshot.teams), self._wanted, self._starts, repr(snapshot.settings)
        return self._recent.get(question, make) if self._recent else make(), None

    def _by_place(self, places: Sequence[Place], per_point: int | None) -> dict[Place, QueueReport]:
        points = len(self._starts[::per_point]) if per_point else 0
        reserve_memory(
            self._snapshot.connection, len(places) * (_BYTES_PER_QUEUE + points * _BYTES_PER_POINT)
        )
        return {
            Place(each.team, Queue.of(each.name, each.region, each.account)): each
            for each in self._reports(sorted(places), per_point)
        }

    def _reports(self, places: Sequence[Place], per_point: int | None) -> Iterator[QueueReport]:
        problems = self._problems()
        for team, of_team in groupby(places, key=lambda place: place.team):
            queues = [place.queue for place in of_team]
            yield from reports_of(self._snapshot, team, queues, self._starts, problems, per_point)

    def _caveats(self) -> list[Caveat]:
        name, region, account = self._wanted.name, self._wanted.region, self._wanted.account
        caveats = find_caveats(self._snapshot, [name] if name else [], region, account, *self._range)
        # Each row says this itself.
        return each_outage_once(each for each in caveats if each.code != "not_recorded")


def _folded(bucket_s: int) -> str:
    return (
        f"For this many queues, each point of a series covers {duration(bucket_s * SECOND)}, and the last "
        "may cover less. A lower limit, or one queue, gives finer series."
    )
