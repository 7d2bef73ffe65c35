"""The endpoints for the trace list, and for the statistics that take the same filters."""

from array import array
from heapq import heappush, heappushpop
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from trailbeam_server.param_types import cursor_text
from trailbeam_server.store import MAX_SHORT_DURATION, Extra, Reader, Scan
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.traces import statistics
from trailbeam_server.traces.answers import TraceSummary
from trailbeam_server.traces.facets import facets_of
from trailbeam_server.traces.search import Search, TraceRow
from trailbeam_server.traces.service_map import MapBuilder
from trailbeam_server.traces.span_durations import SpanDurations
from trailbeam_server.traces.span_links import span_links, tally_flows
from trailbeam_server.traces.stats_models import (
    DatabaseRow,
    Facets,
    HttpRow,
    Insight,
    Latency,
    Operations,
    QueueRow,
    ServiceMap,
    TraceList,
)
from trailbeam_server.traces.tally import Tally

from .. import csv_tables
from ..endpoint import Caller, Endpoint
from ..errors import ApiError
from ..parameters import check_range
from .parameters import (
    DatabaseParams,
    FacetsParams,
    InsightParams,
    LatencyParams,
    ListParams,
    MapParams,
    OperationsParams,
    Position,
)

DAY = 86_400 * SECOND
MAX_LATENCY_DAYS = 31
# After its page is full, a list keeps counting matches for `total` until it has done this much work.
# A count without `from` would seldom finish anyway, so it gets less.
COUNTING_WORK = 50_000
COUNTING_WORK_WITHOUT_FROM = 2_000


class _RangeScan:
    """Scans the traces for a statistic, and reports which part of the requested range was counted."""

    def __init__(
        self, reader: Reader, search: Search, extra: Extra = None, samples: bool = False, lead: int = 0
    ) -> None:
        """The scan starts `lead` earlier than the range, to find traces with later spans inside it."""
        # Rounded to microseconds, because each row's filters repeat the range as ISO 8601 text.
        self.until = (
            (max(reader.now, search.since or 0) if search.until is None else search.until) // 1000 * 1000
        )
        self.asked_since = (max(0, self.until - DAY) if search.since is None else search.since) // 1000 * 1000
        self.search = replace(search, since=max(0, self.asked_since - lead), until=self.until)
        self.scan = reader.scan_traces(self.search, extra, samples)
        self._lead = lead

    @property
    def since(self) -> int:
        complete_from = self.scan.complete_from
        return self.asked_since if complete_from is None else min(complete_from + self._lead, self.until)

    def counted(self) -> dict[str, Any]:
        cut = iso(self.since) if self.since > self.asked_since else None
        return {"from_": iso(self.asked_since), "to": iso(self.until), "counted_from": cut}


def traces(caller: Caller, params: ListParams) -> TraceList:
    """Find traces and call trees by service, operation, duration, error, tag or time, newest or slowest."""
    with caller.read() as reader:
        search, match = params.search(caller, reader)
        limit = max(params.limit, len(search.trace_id) * len(caller.teams))
        if params.sort == "newest":
            page = _newest(reader, search, params.cursor, limit)
        else:
            page = _slowest(reader, search, params.cursor, limit, params.sort == "span_duration")
        rows = _summaries(reader, search, page)
    return TraceList(
        traces=rows,
        total=page.total,
        total_exact=page.scan.stopped_at is None,
        next_cursor=cursor_text(page.last),
        keep_traces=caller.service.keep_traces,
        ignored_spans=caller.service.ingest.counts(caller.teams).ignored,
        match=match,
        counted_from=None if page.counted_from is None else iso(page.counted_from),
    )


class _Page(NamedTuple):
    traces: list[TraceRow]
    total: int
    last: Position | None  # where the next page begins, if there is one
    scan: Scan
    counted_from: int | None = None


def _newest(reader: Reader, search: Search, after: Position | None, limit: int) -> _Page:
    scan, page, total = reader.scan_traces(search, after=after), [], 0
    for total, trace in enumerate(scan, 1):
        if total <= limit:
            page.append(trace)
        else:
            scan.allowed = COUNTING_WORK_WITHOUT_FROM if search.since is None else COUNTING_WORK
    return _Page(page, total, page[-1][:3] if total > limit else scan.stopped_at, scan)


def _slowest(reader: Reader, search: Search, after: Position | None, limit: int, by_span: bool) -> _Page:
    """Reads as many traces as a statistic would. Those whose root has not ended come last."""
    scan, total = reader.scan_traces(search, samples=by_span).thorough(), 0
    measure = SpanDurations(search).longest if by_span else _root_duration
    slowest: list[tuple[Position, TraceRow]] = []
    for trace in scan:
        place = measure(trace), trace.trace_id, trace.team
        if after is None or place < after:
            total += 1
            (heappush if total <= limit else heappushpop)(slowest, (place, trace))
    slowest.sort(reverse=True)
    last = slowest[-1][0] if total > limit else None
    return _Page([trace for _, trace in slowest], total, last, scan, scan.complete_from)


def _root_duration(trace: TraceRow) -> int:
    return -1 if trace.duration is None else trace.duration


def _summaries(reader: Reader, search: Search, page: _Page) -> list[TraceSummary]:
    summaries = {
        (trace_id, team): summary
        for team in reader.teams
        for trace_id, summary in reader.traces(team)
        .summaries(trace.trace_id for trace in page.traces if trace.team == team)
        .items()
    }
    if search.span_type and page.traces:
        listed = replace(search, trace_id=tuple(each.trace_id for each in page.traces), tag_values=(), q=None)
        durations = SpanDurations(search)
        for trace in reader.scan_traces(listed, "head", samples=True).thorough():
            if summary := summaries.get(trace[1:3]):
                summary.matched_span = durations.matched_span(trace)
    for key, summary in summaries.items():
        summary.matched_tag_keys = None if search.tag_key else page.scan.tag_keys.get(key)
    return [summaries[trace[1:3]] for trace in page.traces if trace[1:3] in summaries]


def trace_facets(caller: Caller, params: FacetsParams) -> Facets:
    """The values that each filter of the trace list can take, with the number of traces for each."""
    with caller.read() as reader:
        search, _ = params.search(caller, reader)
        found = _RangeScan(reader, search, "head" if search.tag_key else None)
        every, part = found.scan.traces(filtered=False), params.facet_search or ""
        total, facets = facets_of(
            every, search, reader.now, found.scan.tag_keys, params.facet, part, params.limit
        )
    return Facets(total, facets, **found.counted())


def operations(caller: Caller, params: OperationsParams) -> Operations:
    """Count, errors and percentiles for each service and root operation."""
    with caller.read() as reader:
        found = _RangeScan(reader, params.search(caller, reader)[0])
        stats = statistics.OperationStats(
            statistics.tally_operations(found.scan.thorough(), found.search), found.search, False
        )
    rows = stats.rows(found.since, found.until, params.sort, params.limit)
    return Operations(rows, len(stats), stats.without_root, len(stats) > len(rows), **found.counted())


def latency(caller: Caller, params: LatencyParams) -> Latency:
    """Percentiles over all server and consumer spans of a service, environment, span name or route."""
    check_range(params.since, params.until)
    chosen = statistics.EntrySpans(
        params.service_name, params.environment, params.span_name, params.http_route
    )
    with caller.read() as reader:
        found = _RangeScan(
            reader, Search(since=params.since, until=params.until), samples=True, lead=MAX_SHORT_DURATION
        )
        # The slack lets `from=31d` pass, although it is parsed a moment before "now" is read.
        if found.until - found.asked_since > MAX_LATENCY_DAYS * DAY + (0 if params.until else 60 * SECOND):
            raise ApiError(400, f"from and to must be at most {MAX_LATENCY_DAYS} days apart")
        timed = chosen.timed(found.scan.thorough())
        scanned_from = found.scan.complete_from or found.search.since or 0
        older = chosen.timed(reader.long_traces(scanned_from, found.since))
    period = range(found.since, found.until)
    durations, tally = array("q", (took for start, took in chain(timed, older) if start in period)), Tally()
    tally.add_durations(durations)
    p50, p95, p99 = tally.percentiles_ms(50, 95, 99)
    return Latency(len(durations), p50, p95, p99, **found.counted())


def _insight(view: statistics.View, caller: Caller, params: InsightParams) -> Insight[Any]:
    with caller.read() as reader:
        found = _RangeScan(reader, params.search(caller, reader)[0], samples=True)
        stats = view.tally(found.scan.thorough(), found.search)
    rows = view.rows(stats, found.since, found.until, params.sort, params.limit)
    return Insight(rows, len(stats), len(stats) > len(rows), **found.counted())


def database_insights(caller: Caller, params: DatabaseParams) -> Insight[DatabaseRow]:
    """Count, errors and percentiles of database queries, by service and operation or statement."""
    return _insight(
        statistics.STATEMENTS if params.group_by == "statement" else statistics.DATABASES, caller, params
    )


def http_insights(caller: Caller, params: InsightParams) -> Insight[HttpRow]:
    """Count, errors and percentiles of served HTTP requests, by route, method and service."""
    return _insight(statistics.HTTP, caller, params)


def queue_insights(caller: Caller, params: InsightParams) -> Insight[QueueRow]:
    """Count, errors and percentiles of messaging spans, by system, destination, operation and service."""
    return _insight(statistics.QUEUES, caller, params)


def service_map(caller: Caller, params: MapParams) -> ServiceMap:
    """Which services call each other, and the queues, topics and buses between them."""
    with caller.read() as reader:
        search, _ = params.search(caller, reader)
        found = _RangeScan(reader, search, "flows")
        stats = MapBuilder(len(caller.teams) > 1, span_links(tally_flows(found.scan.thorough())), True)
        period = range(found.since, found.until)
        by_service = search == Search(
            since=search.since, until=search.until, service_name=search.service_name
        )
        counted = replace(search, since=found.since, until=found.until)
        trace_ids = (
            set() if by_service else {each.trace_id for each in _RangeScan(reader, counted, None).scan}
        )

        def counts(publish: Publish) -> bool:
            return (
                search.service_name in (None, publish.service_name)
                if by_service
                else publish.trace_id in trace_ids
            )

        for team in reader.teams:
            publishes, exact = reader.publishes_within(team, period)
            stats.add_publishes(team, publishes, counts, exact)
        if by_service:
            messages = reader.messages_within(period, search.service_name)
        else:
            messages = reader.messages_touched(iter(_RangeScan(reader, counted, "head").scan))
        for team, steps, exact in messages:
            stats.add_message(team, steps, period, exact)
        for team in reader.teams:
            stats.add_subscriptions(team, reader.context(team).queues)
    contents = stats.build(found.since, found.until, params.service_limit, params.call_limit)
    return ServiceMap(*contents, **found.counted())


ENDPOINTS = [
    Endpoint("/api/traces", traces, csv=csv_tables.TRACES),
    Endpoint("/api/traces/facets", trace_facets),
    Endpoint("/api/traces/operations", operations, csv=csv_tables.OPERATIONS),
    Endpoint("/api/traces/latency", latency),
    Endpoint("/api/insights/databases", database_insights),
    Endpoint("/api/insights/http", http_insights),
    Endpoint("/api/insights/queues", queue_insights),
    Endpoint("/api/service-map", service_map),
]
