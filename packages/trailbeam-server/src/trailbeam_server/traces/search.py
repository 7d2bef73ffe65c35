"""The trace filters. The list and the statistics share them, so a row's filters list exactly its traces."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from .answers import Completeness, EndStatus
from .conventions import without_ids
from .flows import address_node
from .outline import Shape, Signature, completeness_of

# A group of filters. All the filters of one group must match the same span.
Aspect = Literal["root", "http", "database", "messaging", "entry"]
# An entry span is a server or consumer span.
SpanType = Literal["http", "database", "messaging", "entry"]

SHAPE_FACETS = (
    *("environment", "namespace", "service_name", "operation", "status", "root_status", "tag_key"),
    *("http_method", "http_status_code", "http_route", "db_system", "db_operation"),
    *("messaging_system", "messaging_destination", "messaging_operation"),
)
FACETS = (*SHAPE_FACETS, "root_span", "completeness", "tag_value")


class TraceRow(NamedTuple):
    """One row of the `traces` table, as a scan reads it."""

    start: int
    trace_id: bytes
    team: str
    shape_id: int
    duration: int | None
    root_name: str | None
    silent_at: int | None
    extra: bytes  # the extra column that the scan was asked for, still packed: flows or head
    samples: bytes  # packed, if the scan was asked for them
    shape: Shape


class Search(Struct, frozen=True, kw_only=True):
    """A set of filters. The store applies the time range, `trace_id` and `tag_values` through its indexes."""

    since: int | None = None
    until: int | None = None
    trace_id: tuple[bytes, ...] = ()
    tag_values: tuple[str, ...] = ()
    tag_key: str | None = None
    environment: str | None = None
    namespace: str | None = None
    service_name: str | None = None
    root_span: str | None = None
    operation: str | None = None
    root_service: str | None = None
    min_duration: int | None = None
    max_duration: int | None = None
    span_type: SpanType | None = None  # which spans the next two measure. The scan applies them
    min_span_duration: int | None = None
    max_span_duration: int | None = None
    status: EndStatus | None = None
    has_error: bool | None = None
    root_status: EndStatus | None = None
    completeness: Completeness | None = None
    q: str | None = None
    q_id: bytes | None = None  # `q` as a trace ID, if it is one, so that the trace is looked up directly
    http_method: str | None = None
    http_status_code: range | None = None
    http_route: str | None = None
    http_service: str | None = None
    http_failed: bool | None = None
    db_system: str | None = None
    db_operation: str | None = None
    db_statement: str | None = None
    db_service: str | None = None
    db_failed: bool | None = None
    messaging_system: str | None = None
    messaging_destination: str | None = None
    messaging_operation: str | None = None
    messaging_service: str | None = None
    messaging_failed: bool | None = None
    caller: str | None = None
    callee: str | None = None
    callee_address: tuple[str, ...] = ()
    link_failed: bool | None = None

    def matches_shape(self, shape: Shape) -> bool:
        """Whether a shape passes all the filters that depend only on the shape."""
        return (
            self.environment in (None, *shape.environments)
            and self.namespace in (None, *shape.namespaces)
            and self.service_name in (None, *shape.services)
            and self.tag_key in (None, *shape.tag_keys)
            and self.status in (None, "error" if shape.failed else "ok")
            and self.has_error in (None, shape.failed)
            and self.root_status in (None, shape.root_status)
            and all(self._matches_aspect(aspect, shape) for aspect in self._filtered_aspects())
            and self._matches_links(shape)
        )

    def _matches_links(self, shape: Shape) -> bool:
        if not (self.caller or self.callee or self.callee_address or self.link_failed is not None):
            return True
        targets = {*map(address_node, self.callee_address), self.callee} - {None}
        return any(
            self.caller in (None, source)
            and (not targets or target in targets)
            and self.link_failed in (None, failed)
            for source, target, failed in shape.links
        )

    @property
    def has_span_duration(self) -> bool:
        return self.min_span_duration is not None or self.max_span_duration is not None

    @property
    def span_durations(self) -> range:
        longest = self.max_span_duration
        return range(self.min_span_duration or 0, 2**63 if longest is None else longest + 1)

    @property
    def filters_spans(self) -> bool:
        """Whether a filter is about one span, which must then be of `service_name`."""
        return any(self._filtered_aspects())

    def likeliest_span_type(self) -> SpanType:
        """Returns the type of span that the filters are about. Of several, the one deepest in a trace."""
        filtered = set(self._filtered_aspects())
        types: tuple[SpanType, ...] = "database", "messaging", "http"
        return next((each for each in types if each in filtered), "entry")

    @property
    def has_row_filters(self) -> bool:
        """Whether any filter needs the trace's own row, so that `matches_row` must be called too."""
        wanted = self.root_span, self.min_duration, self.max_duration, self.completeness, self.q
        return any(each is not None for each in wanted)

    def matches_row(self, trace: TraceRow, now: int) -> bool:
        if self.min_duration is not None and (trace.duration is None or trace.duration < self.min_duration):
            return False
        if self.max_duration is not None and (trace.duration is None or trace.duration > self.max_duration):
            return False
        if self.root_span not in (None, trace.root_name):
            return False
        if self.completeness and self.completeness != completeness_of(trace.shape, trace.silent_at, now):
            return False
        if self.q and trace.trace_id != self.q_id:
            texts = trace.trace_id.hex(), trace.root_name or "", *trace.shape.services
            return self.q.casefold() in "\0".join(texts).casefold()
        return True

    def matches_root(self, shape: Shape) -> bool:
        return (
            shape.operation is not None
            and (self.operation is None or without_ids(self.operation) == shape.operation)
            and self._matches_service(shape.service, self.root_service)
        )

    def matches_span(self, aspect: Aspect, span: Signature) -> bool:
        """Whether spans with this signature pass all the filters of one group."""
        if aspect == "entry":
            return span.entry_name is not None and self.service_name in (None, span.service)
        if aspect == "http":
            return (
                (http := span.http) is not None
                and self._matches_service(span.service, self.http_service)
                and self.http_failed in (None, span.failed)
                and not (self.http_service and http.route is None)
                and self.http_route in (None, http.route)
                and self.http_method in (None, http.method)
                and (self.http_status_code is None or (http.status_code or 0) in self.http_status_code)
            )
        if aspect == "database":
            return (
                (database := span.database) is not None
                and self._matches_service(span.service, self.db_service)
                and self.db_failed in (None, span.failed)
                and self.db_system in (None, database.system)
                and self.db_operation in (None, database.operation)
                and self.db_statement in (None, span.statement)
            )
        return (
            (messaging := span.messaging) is not None
            and self._matches_service(span.service, self.messaging_service)
            and self.messaging_failed in (None, span.failed)
            and self.messaging_system in (None, messaging.system)
            and self.messaging_destination in (None, messaging.destination)
            and self.messaging_operation in (None, messaging.operation)
        )

    def _matches_service(self, service: str, wanted: str | None) -> bool:
        return wanted in (None, service) and self.service_name in (None, service)

    def _matches_aspect(self, aspect: Aspect, shape: Shape) -> bool:
        if aspect == "root":
            return self.matches_root(shape)
        return any(self.matches_span(aspect, signature) for signature in shape.signatures)

    def _filtered_aspects(self) -> Iterator[Aspect]:
        if self.span_type:
            yield self.span_type
        if self.operation or self.root_service:
            yield "root"
        if (
            self.http_method
            or self.http_status_code
            or self.http_route
            or self.http_service
            or self.http_failed is not None
        ):
            yield "http"
        if (
            self.db_system
            or self.db_operation
            or self.db_statement
            or self.db_service
            or self.db_failed is not None
        ):
            yield "database"
        if (
            self.messaging_system
            or self.messaging_destination
            or self.messaging_operation
            or self.messaging_service
            or self.messaging_failed is not None
        ):
            yield "messaging"
