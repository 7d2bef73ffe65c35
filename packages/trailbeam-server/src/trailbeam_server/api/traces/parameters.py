"""The parameters of the trace endpoints."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, get_args

from msgspec import structs

from trailbeam_server.param_types import (
    AGE,
    FLAG,
    SPAN_DURATION,
    SPAN_ID,
    TEXT,
    TIMESTAMP,
    VERBATIM,
    ParamType,
    choice,
    cursor_of,
    integer,
    several,
    text,
)
from trailbeam_server.search.answers import Match
from trailbeam_server.search.pasted import trace_id_of
from trailbeam_server.store import Reader
from trailbeam_server.traces.answers import Completeness, EndStatus
from trailbeam_server.traces.messaging import usual_spelling
from trailbeam_server.traces.search import FACETS, Search, SpanType
from trailbeam_server.traces.span import SlotName
from trailbeam_server.traces.span_links import MAX_ADDRESSES

from ..endpoint import Caller
from ..errors import ApiError
from ..parameters import Format, Parameters, check_range
from ..searching import TagHashes, search

MAX_PATHS = 8

# Where a page ended: the sort value, and two tie-breakers.
Position = tuple[int, bytes, str]


def _status_codes(typed: str) -> range:
    if not re.fullmatch("[1-9](xx|[0-9]{2})", typed.lower()):
        raise ValueError("a status code such as 503, or a family such as 5xx")
    low = int(typed.lower().replace("x", "0"))
    return range(low, low + (1 if typed.isdigit() else 100))


def _addresses(typed: str) -> tuple[str, ...]:
    found = tuple(text(address) for each in typed.lower().split(",") if (address := each.strip()))
    if len(found) > MAX_ADDRESSES:
        raise ValueError(f"at most {MAX_ADDRESSES} addresses")
    return found


_ADDRESSES = ParamType(_addresses, {"type": "string"})


_TRACE_ID = ParamType(trace_id_of, {"type": "string", "pattern": "^[0-9a-fA-F]{32}$"})
_STATUS_CODES = ParamType(_status_codes, {"type": "string", "pattern": "^[1-9](xx|[0-9]{2})$"})
_METHOD = ParamType(lambda typed: text(typed).upper(), TEXT.schema)
_END_STATUS = choice(*get_args(EndStatus))

Cursor = Annotated[Position | None, cursor_of(Position), "The next_cursor of the page before."]


class OneTrace(Parameters, kw_only=True, frozen=True):
    id: Annotated[str, TEXT, "The trace ID."]


class TraceParams(OneTrace, kw_only=True, frozen=True):
    offset: Annotated[
        int, integer(0, 10**9), "Skip this many spans: the next_offset of the answer before."
    ] = 0


class StepsParams(OneTrace, kw_only=True, frozen=True):
    limit: Annotated[int, integer(1, 1000), "The most steps on a page."] = 200
    cursor: Cursor = None
    steps_sort: Annotated[
        Literal["path", "duration_desc"], choice("path", "duration_desc"), "By path, parents come first."
    ] = "path"


class ValuesParams(OneTrace, kw_only=True, frozen=True):
    path: Annotated[tuple[str, ...], replace(TEXT, max_values=1000), "A step's path. Up to 8 distinct ones."]
    slot: Annotated[SlotName | None, choice(*get_args(SlotName)), "Only this slot."] = None
    attempt: Annotated[int | None, integer(1, 10**9), "Only this attempt."] = None


class RelatedParams(OneTrace, kw_only=True, frozen=True):
    window: Annotated[float, AGE, "How far back from this trace, in seconds or like 12h; at most 7 days."] = (
        86_400
    )
    limit: Annotated[int, integer(1, 200), "The most traces."] = 50


class LogsParams(OneTrace, kw_only=True, frozen=True):
    limit: Annotated[int, integer(0, 200), "The most records on a page; 0 only counts."] = 100
    span_id: Annotated[
        tuple[bytes, ...],
        replace(SPAN_ID, max_values=100),
        "Only this span's records. Repeat it for several.",
    ] = ()
    sort: Annotated[Literal["oldest", "newest"], choice("oldest", "newest"), "Which come first."] = "oldest"
    cursor: Cursor = None


class ExamplesParams(Parameters, kw_only=True, frozen=True):
    name: Annotated[str, TEXT, "The function, as module.qualname."]
    limit: Annotated[int, integer(1, 50), "The most failed calls, and the most successful ones."] = 5
    status: Annotated[EndStatus | None, _END_STATUS, "Only calls that ended with this status."] = None
    include: Annotated[Literal["values"] | None, choice("values"), "Adds the captured values."] = None


class InRange(Parameters, kw_only=True, frozen=True, rename={"since": "from", "until": "to"}):
    since: Annotated[int | None, TIMESTAMP, "Began at or after. Statistics default to 24 h before `to`."] = (
        None
    )
    until: Annotated[int | None, TIMESTAMP, "Began before."] = None
    environment: Annotated[str | None, TEXT, "The resource attribute deployment.environment.name."] = None


class LatencyParams(InRange, kw_only=True, frozen=True):
    service_name: Annotated[str | None, TEXT, "The service of the spans."] = None
    span_name: Annotated[str | None, TEXT, "Their name; IDs in it count as {n} and {uuid}."] = None
    http_route: Annotated[str | None, TEXT, "Their route."] = None


class TraceFilters(InRange, kw_only=True, frozen=True):
    namespace: Annotated[str | None, TEXT, "k8s.namespace.name of any span."] = None
    service_name: Annotated[
        str | None, TEXT, "The service of any span; with operation or an insight's keys, of that span."
    ] = None
    root_span: Annotated[str | None, TEXT, "The root's name."] = None
    operation: Annotated[str | None, TEXT, "The root's name, with {n} and {uuid} for IDs."] = None
    root_service: Annotated[str | None, TEXT, "The root's service."] = None
    min_duration: Annotated[int | None, SPAN_DURATION, "The root took at least this, in ms by default."] = (
        None
    )
    max_duration: Annotated[int | None, SPAN_DURATION, "The root took at most this."] = None
    min_span_duration: Annotated[int | None, SPAN_DURATION, "A span of span_type took at least this."] = None
    max_span_duration: Annotated[int | None, SPAN_DURATION, "That span took at most this."] = None
    span_type: Annotated[
        SpanType | None,
        choice(*get_args(SpanType)),
        "Which span is measured; `entry` is a server or consumer span. By default, the one filtered by.",
    ] = None
    status: Annotated[EndStatus | None, _END_STATUS, "`error` if any span failed."] = None
    has_error: Annotated[bool | None, FLAG, "Whether any span failed."] = None
    root_status: Annotated[EndStatus | None, _END_STATUS, "How the root ended."] = None
    completeness: Annotated[
        Completeness | None, choice(*get_args(Completeness)), "Whether all of its spans have arrived."
    ] = None
    tag_key: Annotated[str | None, TEXT, "The key of a tag."] = None
    tag_value: Annotated[str | None, VERBATIM, "The value of a tag, recorded plain or hashed."] = None
    trace_id: Annotated[
        tuple[bytes, ...], replace(_TRACE_ID, max_values=100), "A trace ID. Repeat it for several."
    ] = ()
    q: Annotated[
        str | None,
        TEXT,
        "A message's ID, or part of the trace ID, the root's name or a service, in any case.",
    ] = None
    http_method: Annotated[str | None, _METHOD, "The method of an HTTP span."] = None
    http_status_code: Annotated[range | None, _STATUS_CODES, "Its status: 503, or a family, 5xx."] = None
    http_route: Annotated[str | None, TEXT, "The route that it served."] = None
    http_service: Annotated[str | None, TEXT, "The service that served it."] = None
    http_failed: Annotated[bool | None, FLAG, "Whether an HTTP span failed."] = None
    db_system: Annotated[str | None, TEXT, "The system of a database span."] = None
    db_operation: Annotated[str | None, TEXT, "The operation of a database span."] = None
    db_statement: Annotated[str | None, TEXT, "Its statement, as group_by=statement gives it."] = None
    db_service: Annotated[str | None, TEXT, "The service of a database span."] = None
    db_failed: Annotated[bool | None, FLAG, "Whether a database span failed."] = None
    messaging_system: Annotated[str | None, TEXT, "The system of a messaging span."] = None
    messaging_destination: Annotated[str | None, TEXT, "The destination of a messaging span."] = None
    messaging_operation: Annotated[str | None, TEXT, "The operation of a messaging span."] = None
    messaging_service: Annotated[str | None, TEXT, "The service of a messaging span."] = None
    messaging_failed: Annotated[bool | None, FLAG, "Whether a messaging span failed."] = None
    caller: Annotated[str | None, TEXT, "With callee: a link of the service map, by its source's id."] = None
    callee: Annotated[str | None, TEXT, "That link's target."] = None
    callee_address: Annotated[
        tuple[str, ...], _ADDRESSES, "Also unanswered calls to these, as HOST:PORT, separated by commas."
    ] = ()
    link_failed: Annotated[bool | None, FLAG, "Whether a call on that link failed."] = None
    tag_hash: TagHashes = ()

    def search(self, caller: Caller, reader: Reader) -> tuple[Search, Match | None]:
        """Returns the filters as the store takes them, and how `tag_value` was understood."""
        found, match = self._search(caller, reader)
        if self._measures_spans() and not found.span_type:
            found = structs.replace(found, span_type=found.likeliest_span_type())
        return found, match

    def _measures_spans(self) -> bool:
        return self.min_span_duration is not None or self.max_span_duration is not None

    def _search(self, caller: Caller, reader: Reader) -> tuple[Search, Match | None]:
        check_range(self.since, self.until)
        for name in ("duration", "span_duration"):
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if high is not None and (low or 0) > high:
                raise ApiError(400, f"min_{name} must not be above max_{name}")
        same = {name: getattr(self, name) for name in Search.__struct_fields__ if hasattr(self, name)}
        with suppress(ValueError):
            same["q_id"] = trace_id_of(self.q or "")
        same["messaging_system"] = self.messaging_system and usual_spelling(self.messaging_system)
        if not self.tag_value:
            return Search(**same), None
        match = search(caller, reader, self.tag_hash, self.tag_value, self.tag_key, "tag")
        same["tag_key"] = match.tag_key or self.tag_key
        if match.trace_id and not self.trace_id:
            same["trace_id"] = (bytes.fromhex(match.trace_id),)
            return Search(**same), match
        return Search(**same, tag_values=tuple(match.tag_values or [self.tag_value])), match


class ListParams(TraceFilters, kw_only=True, frozen=True):
    limit: Annotated[int, integer(1, 1000), "The most traces on a page."] = 50
    sort: Annotated[
        str,
        choice("newest", "duration", "span_duration"),
        "Slowest first, by the root or by the matching span.",
    ] = "newest"
    format: Format = "json"
    cursor: Cursor = None

    def _measures_spans(self) -> bool:
        return self.sort == "span_duration" or super()._measures_spans()


class FacetsParams(TraceFilters, kw_only=True, frozen=True):
    facet: Annotated[tuple[str, ...], several(*FACETS), "Only these facets, separated by commas."] = ()
    facet_search: Annotated[str | None, TEXT, "Only values that contain this, in any case."] = None
    limit: Annotated[int, integer(1, 1000), "The most values of each facet."] = 20


_SORTS = "last_seen", "count", "p95", "error_rate"


class OperationsParams(TraceFilters, kw_only=True, frozen=True):
    sort: Annotated[str, choice(*_SORTS), "Highest first."] = "last_seen"
    limit: Annotated[int, integer(1, 100), "The most rows."] = 50
    format: Format = "json"


class InsightParams(TraceFilters, kw_only=True, frozen=True):
    sort: Annotated[str, choice(*_SORTS, "max", "total"), "Highest first."] = "count"
    limit: Annotated[int, integer(1, 1000), "The most rows."] = 100


class DatabaseParams(InsightParams, kw_only=True, frozen=True):
    group_by: Annotated[
        str, choice("operation", "statement"), "A statement is a query's text with its literals removed."
    ] = "operation"


class MapParams(TraceFilters, kw_only=True, frozen=True):
    sort: Annotated[str, choice("count", "errors"), "Which links and services come first."] = "count"
    service_limit: Annotated[int, integer(1, 500), "The most services; the first stay."] = 50
    call_limit: Annotated[int, integer(1, 2000), "The most links; the first stay."] = 200
