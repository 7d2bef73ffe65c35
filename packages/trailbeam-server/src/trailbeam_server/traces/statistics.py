"""Operations, insights and latency. Traces are counted into tallies, and each tally becomes a row."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from trailbeam_server.timeline.model.times import MILLISECOND, iso

from .conventions import without_ids
from .outline import Signature, decode_samples
from .search import Search, SpanType, TraceRow
from .stats_models import DatabaseRow, HttpRow, InsightRow, Operation, QueueRow
from .tally import BUCKET, Key, Tallies, Tally

SPARKLINE_BUCKETS = 60
HIGH_CARDINALITY_ABOVE = 100
# In a key, these stand for every service, and for the operation of a trace whose root has not arrived.
ANY_SERVICE = NO_ROOT = ""
_RAW_URL = "raw_url"

_SORT_VALUES: dict[str, Callable[[Tally], float]] = {
    "last_seen": lambda tally: tally.last_seen,
    "count": lambda tally: tally.count,
    "p95": lambda tally: -1 if (p95 := tally.percentiles_ms(95)[0]) is None else p95,
    "error_rate": lambda tally: tally.errors / tally.count,
    "max": lambda tally: tally.longest,
    "total": lambda tally: tally.total,
}


def _ranked(tallies: Tallies, sort: str) -> list[Key]:
    return sorted(tallies, key=lambda key: (-_SORT_VALUES[sort](tallies[key]), -tallies[key].count, key))


def row_filters(team: str, since: int, until: int, **keys: str) -> dict[str, str]:
    """Returns the `/api/traces` parameters that list the traces behind one row."""
    return {"team": team, "from": iso(since), "to": iso(until), **keys}


def _until_last_seen(tally: Tally, until: int) -> int:
    """Returns the end of the range for an approximate row's filters.

    A list reads only so many traces, newest first. It might not reach a row whose traces are all old.
    """
    return min(until, tally.last_seen // BUCKET * BUCKET + BUCKET)


def tally_operations(traces: Iterable[TraceRow], search: Search) -> Tallies:
    """Counts traces by root service and operation. One without a root counts for each of its services."""
    tallies: Tallies = defaultdict(Tally)
    durations: dict[Key, array[int]] = defaultdict(lambda: array("q"))
    for trace in traces:
        shape, start = trace.shape, trace.start
        if shape.operation is None:
            for service in (ANY_SERVICE, *shape.services):
                tallies[trace.team, service, NO_ROOT].count += 1
        elif search.service_name in (None, shape.service):
            tally = tallies[key := (trace.team, shape.service, shape.operation)]
            tally.count += 1
            tally.last_seen = max(tally.last_seen, start)
            tally.starts[start] = tally.starts.get(start, 0) + 1
            if shape.failed:
                tally.errors += 1
                tally.failed_starts[start] = tally.failed_starts.get(start, 0) + 1
            if trace.duration is not None:
                durations[key].append(trace.duration)
    for row, own in durations.items():
        tallies[row].add_durations(own)
    return dict(tallies)


class OperationStats:
    def __init__(self, tallies: Tallies, search: Search, approximate: bool) -> None:
        rootless = search.service_name or ANY_SERVICE, NO_ROOT
        self.without_root = sum(tally.count for key, tally in tallies.items() if key[1:] == rootless)
        self._tallies = {key: tally for key, tally in tallies.items() if key[2] != NO_ROOT}
        self._approximate = approximate

    def __len__(self) -> int:
        return len(self._tallies)

    def rows(self, since: int, until: int, sort: str, limit: int) -> list[Operation]:
        return [self._row(key, since, until) for key in _ranked(self._tallies, sort)[:limit]]

    def _row(self, key: Key, since: int, until: int) -> Operation:
        (team, service, operation), tally = key, self._tallies[key]
        p50, p95 = tally.percentiles_ms(50, 95)
        width, listed_until = (BUCKET, _until_last_seen(tally, until)) if self._approximate else (1, until)
        return Operation(
            team=team,
            service_name=service,
            operation=operation,
            trace_count=tally.count,
            error_count=tally.errors,
            error_rate=tally.errors / tally.count,
            p50_ms=p50,
            p95_ms=p95,
            last_seen=iso(tally.last_seen),
            sparkline=_sparkline(tally.starts, width, since, until),
            error_sparkline=_sparkline(tally.failed_starts, width, since, until),
            filters=row_filters(team, since, listed_until, root_service=service, operation=operation),
        )


def _sparkline(starts: Mapping[int, int], width: int, since: int, until: int) -> list[int]:
    """Counts traces in equal parts of a range. Those of one time are spread evenly over `width`."""
    bars, length = [0] * SPARKLINE_BUCKETS, until - since
    for start, count in starts.items():
        offset, placed = start - since, 0
        bar = offset * SPARKLINE_BUCKETS // length
        while (end := -(-(bar + 1) * length // SPARKLINE_BUCKETS)) < offset + width:
            by_end = (count * (end - offset) + width // 2) // width
            bars[bar] += by_end - placed
            bar, placed = bar + 1, by_end
        bars[bar] += count - placed
    return bars


class _Part:
    """The spans of one row that share a signature."""

    __slots__ = "durations", "last_seen", "longest"

    def __init__(self) -> None:
        self.durations, self.last_seen = array("q"), 0
        self.longest = 0, 0  # a duration, and the start of its trace


class View(NamedTuple):
    """Groups spans of one type into rows. Each of `keys` names both a row's field and its filter."""

    span_type: SpanType
    row: type[InsightRow]
    service_filter: str
    keys: tuple[str, ...]
    values: Callable[[Signature], Key | None]

    def tally(self, traces: Iterable[TraceRow], search: Search) -> Tallies:
        """Counts the matching spans of these traces, which must have been read with their samples."""
        parts: dict[tuple[Key, Signature], _Part] = defaultdict(_Part)
        plans: dict[tuple[str, int], tuple[set[Key], list[tuple[int, _Part]]]] = {}
        shapes: dict[tuple[str, int], int] = defaultdict(int)
        narrowed = search.has_span_duration and search.span_type == self.span_type
        for trace in traces:
            shape_key = trace.team, trace.shape_id
            if shape_key not in plans:
                plans[shape_key] = self._plan(trace, search, parts)
            if plan := plans[shape_key][1]:
                shapes[shape_key] += 1
                samples = decode_samples(trace.samples)
                for index, part in plan:
                    starts, durations = _within(*samples[index], search) if narrowed else samples[index]
                    part.durations.fromlist(durations)
                    if (longest := max(durations)) >= part.longest[0]:
                        part.longest = max(part.longest, (longest, trace.start))
                    if trace.start + starts[-1] > part.last_seen:
                        part.last_seen = trace.start + starts[-1]
        tallies: Tallies = defaultdict(Tally)
        for (key, span), part in parts.items():
            self._add_part(tallies[key], span, part)
        for shape_key, count in shapes.items():
            for key in plans[shape_key][0]:
                tallies[key].traces += count
        return dict(tallies)

    def _plan(
        self, trace: TraceRow, search: Search, parts: dict[tuple[Key, Signature], _Part]
    ) -> tuple[set[Key], list[tuple[int, _Part]]]:
        """Returns the rows that a shape adds to, and which part each of its signatures goes into."""
        keys, plan = set(), []
        for index, span in enumerate(trace.shape.signatures):
            if (values := self.values(span)) and search.matches_span(self.span_type, span):
                keys.add(key := (trace.team, span.service, *values))
                plan.append((index, parts[key, span]))
        return keys, plan

    def _add_part(self, tally: Tally, span: Signature, part: _Part) -> None:
        count = len(part.durations)
        tally.count += count
        tally.errors += count * span.failed
        tally.last_seen = max(tally.last_seen, part.last_seen)
        tally.longest, tally.longest_in = max((tally.longest, tally.longest_in), part.longest)
        tally.add_durations(part.durations)
        if self.span_type == "http" and (http := span.http):
            family = f"{http.status_code // 100}xx" if http.status_code else "unknown"
            for name in (family, _RAW_URL) if http.raw_url else (family,):
                tally.labels[name] = tally.labels.get(name, 0) + count

    def rows(
        self, tallies: Tallies, since: int, until: int, sort: str, limit: int, approximate: bool
    ) -> list[Any]:
        names = Counter(key[:2] for key in tallies)
        return [
            self._row(
                key,
                tallies[key],
                since,
                _until_last_seen(tallies[key], until) if approximate else until,
                names[key[:2]] > HIGH_CARDINALITY_ABOVE,
            )
            for key in _ranked(tallies, sort)[:limit]
        ]

    def _row(self, key: Key, tally: Tally, since: int, until: int, high_cardinality: bool) -> InsightRow:
        team, service, *values = key
        keys: dict[str, Any] = dict(zip(self.keys, values, strict=True))
        fields: dict[str, Any] = dict(
            zip(("p50_ms", "p95_ms", "p99_ms"), tally.percentiles_ms(50, 95, 99), strict=True)
        )
        if self.span_type == "http":
            fields["raw_url"] = _RAW_URL in tally.labels
            fields["status_counts"] = {
                name: n for name, n in sorted(tally.labels.items()) if name != _RAW_URL
            }
        return self.row(
            **fields | keys,
            team=team,
            service_name=service,
            count=tally.count,
            trace_count=tally.traces,
            error_count=tally.errors,
            error_rate=tally.errors / tally.count,
            max_ms=tally.longest / MILLISECOND,
            max_trace_start=iso(tally.longest_in),
            total_ms=tally.total / MILLISECOND,
            last_seen=iso(tally.last_seen),
            high_cardinality=high_cardinality,
            filters=row_filters(team, since, until, **keys, **{self.service_filter: service}),
        )


def _within(starts: list[int], durations: list[int], search: Search) -> tuple[list[int], list[int]]:
    allowed = search.span_durations
    kept = [index for index, took in enumerate(durations) if took in allowed]
    return [starts[index] for index in kept], [durations[index] for index in kept]


DATABASES = View(
    "database", DatabaseRow, "db_service", ("db_system", "db_operation"), lambda span: span.database
)
STATEMENTS = DATABASES._replace(
    keys=(*DATABASES.keys, "db_statement"),
    values=lambda span: (*span.database, span.statement) if span.database and span.statement else None,
)
HTTP = View(
    "http",
    HttpRow,
    "http_service",
    ("http_route", "http_method"),
    lambda span: (span.http.route, span.http.method) if span.http and span.http.route else None,
)
QUEUES = View(
    "messaging",
    QueueRow,
    "messaging_service",
    ("messaging_system", "messaging_destination", "messaging_operation"),
    lambda span: span.messaging,
)
# Only its tallies are used, for the latency of a range that has too many traces to read.
ENTRIES = View("entry", InsightRow, "service_name", ("environment",), lambda span: (span.environment or "",))


class EntrySpans(NamedTuple):
    """The filters that choose the server and consumer spans for `/api/traces/latency`."""

    service: str | None
    environment: str | None
    name: str | None
    route: str | None

    def add_times(self, traces: Iterable[TraceRow], starts: "array[int]", durations: "array[int]") -> None:
        """Appends the start and duration of each matching span. The traces must have their samples."""
        plans: dict[int, list[int]] = {}
        for trace in traces:
            if trace.shape_id not in plans:
                plans[trace.shape_id] = [
                    index for index, span in enumerate(trace.shape.signatures) if self._matches(span)
                ]
            if plan := plans[trace.shape_id]:
                samples = decode_samples(trace.samples)
                for index in plan:
                    offsets, own = samples[index]
                    starts.fromlist([trace.start + offset for offset in offsets])
                    durations.fromlist(own)

    def _matches(self, span: Signature) -> bool:
        return (
            span.entry_name is not None
            and self.service in (None, span.service)
            and self.environment in (None, span.environment)
            and (self.name is None or without_ids(self.name) == span.entry_name)
            and self.route in (None, span.http and span.http.route)
        )
