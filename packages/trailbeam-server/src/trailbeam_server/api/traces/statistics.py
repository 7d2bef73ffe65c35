"""The endpoints for operations, latency, insights and the service map."""

from array import array
from itertools import compress
from typing import Any

from msgspec.structs import replace

from trailbeam_server.store import MAX_SHORT_DURATION, Reader
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.times import DAY, SECOND
from trailbeam_server.traces import rollups, statistics
from trailbeam_server.traces.search import Search
from trailbeam_server.traces.service_map import MapBuilder
from trailbeam_server.traces.span_links import SpanLinks, span_links
from trailbeam_server.traces.stats_models import (
    DatabaseRow,
    HttpRow,
    Insight,
    Latency,
    Operations,
    QueueRow,
    ServiceMap,
)
from trailbeam_server.traces.tally import Tally

from .. import csv_tables
from ..endpoint import Caller, Endpoint
from ..errors import ApiError
from ..parameters import check_range
from .counting import CountedRange
from .parameters import DatabaseParams, InsightParams, LatencyParams, MapParams, OperationsParams

MAX_LATENCY_DAYS = 31
_SOME_MESSAGES = "Links to and from SQS count only some of the messages, and a quiet one may be missing."


def operations(caller: Caller, params: OperationsParams) -> Operations:
    """Count, errors and percentiles for each service and root operation."""
    with caller.read() as reader:
        counted = CountedRange(reader, params.search(caller, reader)[0])
        tallies = counted.tally(rollups.OPERATIONS)
    stats = statistics.OperationStats(tallies, counted.search, counted.approximate)
    rows = stats.rows(counted.since, counted.until, params.sort, params.limit)
    return Operations(
        rows, len(stats), stats.without_root, len(stats) > len(rows), **counted.fields("traces")
    )


def latency(caller: Caller, params: LatencyParams) -> Latency:
    """Percentiles over all server and consumer spans of a service, environment, span name or route."""
    check_range(params.since, params.until)
    chosen = statistics.EntrySpans(
        params.service_name, params.environment, params.span_name, params.http_route
    )
    search = Search(
        since=params.since, until=params.until, service_name=chosen.service, environment=chosen.environment
    )
    with caller.read() as reader:
        counted = CountedRange(reader, search)
        # The slack lets `from=31d` pass, although it is parsed a moment before "now" is read.
        if counted.until - counted.since > MAX_LATENCY_DAYS * DAY + (0 if params.until else 60 * SECOND):
            raise ApiError(400, f"from and to must be at most {MAX_LATENCY_DAYS} days apart")
        broad = chosen.name is None and chosen.route is None
        tally = None if broad and counted.has_too_many() else _exact_latency(reader, counted, chosen, broad)
        if tally is None:
            tally = Tally()
            for (_, _, environment), part in counted.rolled_up(rollups.ENTRIES).items():
                if chosen.environment in (None, environment):
                    tally.merge(part)
    p50, p95, p99 = tally.percentiles_ms(50, 95, 99)
    return Latency(tally.count, p50, p95, p99, **counted.fields("spans"))


def _exact_latency(
    reader: Reader, counted: CountedRange, chosen: statistics.EntrySpans, broad: bool
) -> Tally | None:
    """Counts the spans that began in the range, even in traces that began before it.

    Returns None if the range's own traces are too much to read, and `broad` says that roll-ups can answer.
    """
    scan = counted.scan(samples=True, lead=MAX_SHORT_DURATION).thorough()
    starts, durations = array("q"), array("q")
    chosen.add_times(scan, starts, durations)
    if broad and scan.stopped_at:
        return None
    scanned_from = scan.complete_from or max(0, counted.since - MAX_SHORT_DURATION)
    counted.cut_to(scan.complete_from, MAX_SHORT_DURATION)
    older = reader.long_traces(scanned_from, counted.since)
    chosen.add_times(older, starts, durations)
    counted.cut_to(older.complete_from)
    period = range(counted.since, counted.until)
    durations = array("q", compress(durations, map(period.__contains__, starts)))
    tally = Tally(len(durations))
    tally.add_durations(durations)
    return tally


def _insight(view: statistics.View, caller: Caller, params: InsightParams) -> Insight[Any]:
    with caller.read() as reader:
        counted = CountedRange(reader, params.search(caller, reader)[0])
        tallies = counted.tally(rollups.INSIGHTS[view])
    rows = view.rows(tallies, counted.since, counted.until, params.sort, params.limit, counted.approximate)
    return Insight(rows, len(tallies), len(tallies) > len(rows), **counted.fields("spans"))


def database_insights(caller: Caller, params: DatabaseParams) -> Insight[DatabaseRow]:
    """Count, errors and percentiles of database queries, by service and operation or statement."""
    view = statistics.STATEMENTS if params.group_by == "statement" else statistics.DATABASES
    return _insight(view, caller, params)


def http_insights(caller: Caller, params: InsightParams) -> Insight[HttpRow]:
    """Count, errors and percentiles of served HTTP requests, by route, method and service."""
    return _insight(statistics.HTTP, caller, params)


def queue_insights(caller: Caller, params: InsightParams) -> Insight[QueueRow]:
    """Count, errors and percentiles of messaging spans, by system, destination, operation and service."""
    return _insight(statistics.QUEUES, caller, params)


def service_map(caller: Caller, params: MapParams) -> ServiceMap:
    """Which services call each other, and the queues, topics and buses between them."""
    with caller.read() as reader:
        counted = CountedRange(reader, params.search(caller, reader)[0])
        spans = _span_links(reader, counted)
        builder = MapBuilder(len(caller.teams) > 1, spans, spans_exact=not counted.uncounted)
        _add_messages(builder, reader, counted)
    contents = builder.build(
        counted.since, counted.until, params.service_limit, params.call_limit, params.sort == "errors"
    )
    fields = counted.fields("spans")
    if counted.approximate and any(call.filters is None and not call.count_exact for call in contents.calls):
        fields["notes"].append(_SOME_MESSAGES)
    return ServiceMap(*contents, **fields)


def _span_links(reader: Reader, counted: CountedRange) -> SpanLinks:
    """Counts services and links. A service's map also has the calls that never reached it."""
    spans, search = span_links(counted.tally(rollups.MAP)), counted.search
    if search.service_name and not search.filters_spans and spans.is_called(search.service_name):
        whole = CountedRange(reader, replace(search, service_name=None))
        spans.add_unanswered(search.service_name, span_links(whole.tally(rollups.MAP)))
        counted.uncounted = max(counted.uncounted, whole.uncounted)
    return spans


def _add_messages(builder: MapBuilder, reader: Reader, counted: CountedRange) -> None:
    """Adds publishes and messages. With filters other than a service, only the matching traces' count."""
    search, period = counted.search, range(counted.since, counted.until)
    by_service = replace(search, since=None, until=None, service_name=None) == Search()
    published = {team: reader.publishes_within(team, period) for team in reader.teams}
    scan = counted.scan().thorough()
    needs_traces = not by_service and any(publishes for publishes, _ in published.values())
    trace_ids = {trace.trace_id for trace in scan} if needs_traces else set()

    def counts(publish: Publish) -> bool:
        return (
            search.service_name in (None, publish.service_name)
            if by_service
            else publish.trace_id in trace_ids
        )

    for team, (publishes, exact) in published.items():
        builder.add_publishes(team, publishes, counts, exact and not scan.stopped_at)
    scan = counted.scan("head").thorough()
    messages = (
        reader.messages_within(period, search.service_name)
        if by_service
        else reader.messages_touched(iter(scan))
    )
    for team, steps, exact in messages:
        builder.add_message(team, steps, period, exact and not scan.stopped_at)
    for team in reader.teams:
        builder.add_subscriptions(team, reader.context(team).queues)


ENDPOINTS = [
    Endpoint("/api/traces/operations", operations, csv=csv_tables.OPERATIONS),
    Endpoint("/api/traces/latency", latency),
    Endpoint("/api/insights/databases", database_insights),
    Endpoint("/api/insights/http", http_insights),
    Endpoint("/api/insights/queues", queue_insights),
    Endpoint("/api/service-map", service_map),
]
