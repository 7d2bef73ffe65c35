"""The API's responses about many traces: the list, facets, statistics and the service map."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct, field

from trailbeam_server.search.answers import Match

from .answers import TraceSummary

# Added to the request's own filters, these make /api/traces list exactly the traces behind a row.
RowFilters = dict[str, str]
Row = TypeVar("Row")


class TraceList(Struct):
    traces: list[TraceSummary]
    total: int  # matching traces from the cursor onwards
    total_exact: bool
    next_cursor: str | None  # a page may be short, or empty, and still have one
    keep_traces: bool
    ignored_spans: int  # since this server started
    match: Match | None  # how `tag_value` was understood
    counted_from: str | None  # if there were too many to sort by duration, only later traces were sorted


class Counted(Struct, kw_only=True):
    """The time range of a statistic.

    `counted_from` is null unless the range held too many traces. The figures then cover only the time since.
    """

    from_: str = field(name="from")
    to: str
    counted_from: str | None
    # Counted from roll-ups: the range is widened to whole minutes, and percentiles are within 1%.
    approximate: bool
    # At most this many spans or traces are in no row, because roll-ups had too many names to keep.
    uncounted: int
    notes: list[str]  # a sentence for each of the last three that applies


class FacetValue(Struct):
    value: str
    count: int


class Facet(Struct):
    values: list[FacetValue]  # most traces first
    truncated: bool


class Facets(Counted):
    trace_count: int
    facets: dict[str, Facet]  # by the name of the filter


class Operation(Struct):
    team: str
    service_name: str
    operation: str
    trace_count: int
    error_count: int  # traces with any failed span
    error_rate: float  # 0 to 1
    p50_ms: float | None  # null while no root has ended
    p95_ms: float | None
    last_seen: str
    sparkline: list[int]  # traces in 60 equal parts of the counted range
    error_sparkline: list[int]
    filters: RowFilters


class Operations(Counted):
    operations: list[Operation]
    operation_count: int
    traces_without_root: int
    high_cardinality_truncated: bool  # there are more operations than `limit`


class Latency(Counted):
    span_count: int
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None


class InsightRow(Struct, kw_only=True):
    team: str
    service_name: str
    count: int  # spans
    trace_count: int
    error_count: int
    error_rate: float
    p50_ms: float
    p95_ms: float
    p99_ms: float
    max_ms: float
    max_trace_start: str  # when the trace with the slowest span began, to find it in a large range
    total_ms: float
    last_seen: str
    high_cardinality: bool  # its service has over 100 such rows, so their names probably contain IDs
    filters: RowFilters


class DatabaseRow(InsightRow, kw_only=True):
    db_system: str
    db_operation: str
    db_statement: str | None = None  # with `group_by=statement`


class HttpRow(InsightRow):
    http_route: str
    http_method: str
    raw_url: bool  # a span had no route, so its URL path is used
    status_counts: dict[str, int]  # by family, such as `5xx`


class QueueRow(InsightRow):
    messaging_system: str
    messaging_destination: str
    messaging_operation: str


class Insight(Counted, Generic[Row]):
    rows: list[Row]
    row_count: int
    high_cardinality_truncated: bool  # there are more rows than `limit`


class MapService(Struct):
    id: str  # `service:NAME`, prefixed with `TEAM/` if the caller may read several teams
    team: str
    name: str
    trace_count: int  # 0 for a service known only from message records
    span_count: int
    error_count: int
    filters: RowFilters
    is_address: bool  # calls to this `address:HOST:PORT` failed, and no one service is known to answer there


class MapQueue(Struct):
    """A queue, an SNS topic or an EventBridge bus."""

    id: str
    team: str
    name: str
    system: str
    region: str | None
    account: str | None
    has_messages: bool  # known from message records, so /api/queues has it
    kind: Literal["queue", "topic", "bus"]


class FailedPublish(Struct):
    id: str  # for /api/journey
    time: str
    error_type: str | None


class MapCall(Struct):
    source: str  # the `id` of a service or queue
    target: str
    kind: Literal["call", "send", "receive", "dead_letter", "subscription"]  # the last: from a topic or bus
    # `bodies`: only equal bodies suggest the link. `aws`: only `trailbeam sync` shows it, so its count is 0.
    evidence: Literal["spans", "messages", "bodies", "aws"]
    count: int
    error_count: int
    count_exact: bool  # if false, the counts are lower bounds
    filters: RowFilters | None  # null unless the evidence is spans: list messages by queue and service
    # The latest 100, on a link to a topic or bus with no `filters`.
    failed_publishes: list[FailedPublish] = []


class ServiceMap(Counted):
    services: list[MapService]
    queues: list[MapQueue]
    calls: list[MapCall]
    services_truncated: bool
    calls_truncated: bool
