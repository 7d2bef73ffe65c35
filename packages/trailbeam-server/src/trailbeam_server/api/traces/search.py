"""The endpoints for the trace list and its facets."""

from heapq import heappush, heappushpop
from typing import NamedTuple

from msgspec.structs import replace

from trailbeam_server.param_types import cursor_text
from trailbeam_server.store import Reader, Scan
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.traces.answers import TraceSummary
from trailbeam_server.traces.facets import facets_of
from trailbeam_server.traces.search import Search, TraceRow
from trailbeam_server.traces.span_durations import SpanDurations
from trailbeam_server.traces.stats_models import Facets, TraceList

from .. import csv_tables
from ..endpoint import Caller, Endpoint
from .counting import CountedRange
from .parameters import FacetsParams, ListParams, Position

# After its page is full, a list keeps counting matches for `total` until it has done this much work.
# A count without `from` would seldom finish anyway, so it gets less.
COUNTING_WORK = 50_000
COUNTING_WORK_WITHOUT_FROM = 2_000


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
        counted = CountedRange(reader, search)
        scan = counted.scan("head" if search.tag_key else None)
        every, part = scan.traces(filtered=False), params.facet_search or ""
        total, facets = facets_of(every, search, reader.now, scan.tag_keys, params.facet, part, params.limit)
        counted.cut_to(scan.complete_from)
    return Facets(total, facets, **counted.fields(None))


ENDPOINTS = [
    Endpoint("/api/traces", traces, csv=csv_tables.TRACES),
    Endpoint("/api/traces/facets", trace_facets),
]
