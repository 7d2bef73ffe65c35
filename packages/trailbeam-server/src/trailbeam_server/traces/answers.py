"""The API's responses about one trace. A field that equals its default is omitted from the JSON."""

from typing import Any, Literal

from msgspec import Struct

from trailbeam_server.timeline.model.step import Kind, Operation
from trailbeam_server.timeline.response.summary import Tag

from .display import TraceDisplay
from .span import CallKind, Encoding, Grouping, SlotName, SlotState, SpanKind, SpanStatus

Completeness = Literal["running", "complete", "abandoned"]
EndStatus = Literal["ok", "error"]
Attributes = dict[str, Any]


class Answer(Struct, omit_defaults=True, kw_only=True):
    pass


class Coverage(Answer):
    records_lost: int
    records_shed: int
    truncated: bool
    service_loss_24h: int
    missing_parents: int  # spans, other than the root, whose parent is not stored


class MatchedSpan(Answer):
    """The slowest of a trace's spans that match a search."""

    span_id: str
    service: str
    name: str  # its statement, its method and route, or the like
    duration_ms: float
    count: int  # how many of the trace's spans match


class TraceSummary(Answer, kw_only=True):
    trace_id: str
    team: str
    # The next four describe the root span or, until it arrives, the topmost span.
    name: str
    service: str
    instance_id: str | None = None
    environment: str | None = None
    sdk_version: str | None = None  # this and the next come from the trace's first call span
    format_version: int | None = None
    root_span: str | None = None
    operation: str | None = None
    root_status: EndStatus | None = None
    duration_ms: float | None = None  # of the root, once it has ended
    http_method: str | None = None  # of the root
    http_status_code: int | None = None
    start: str  # of the earliest span
    end: str  # of the latest span
    start_unix_nano: str
    end_unix_nano: str
    status: EndStatus  # `error` if any span failed
    services: list[str]
    tags: list[Tag]
    span_count: int  # includes call attempts
    error_count: int
    step_count: int
    completeness: Completeness
    coverage: Coverage
    display: TraceDisplay
    matched_tag_keys: list[str] | None = None
    matched_span: MatchedSpan | None = None  # in a list that is filtered or sorted by a span's duration


class SlotPreview(Answer, kw_only=True):
    state: SlotState
    preview: str | None = None
    encoding: Encoding | None = None
    bytes_count: int | None = None
    truncated: bool | None = None  # whether the stored value was cut, not the preview


class Attempt(Answer, kw_only=True):
    attempt: int
    span_id: str
    started_us: int  # Unix time
    status: Literal["ok", "error", "in_flight"]
    duration_us: int | None = None
    last_reported_us: int | None = None  # while in flight: when it was last known to be running
    slots: dict[SlotName, SlotPreview] | None = None
    error_class: str | None = None


class CallStep(Answer, kw_only=True):
    path: str
    parent_path: str | None
    depth: int
    name: str
    parent_name: str | None
    service: str
    kind: CallKind
    attempt_grouping: Grouping
    attempts: list[Attempt]
    attempts_omitted: int = 0  # those between the first and the latest ones
    duration_us: int | None = None
    parent_attempt: int | None = None  # which attempt of its parent made the call, if that is stored
    message_ids: list[str] | None = None  # the messages that a handling block, task or invocation handled


class StepPage(TraceSummary, kw_only=True):
    steps: list[CallStep]
    next_cursor: str | None


class Value(Answer, kw_only=True):
    path: str
    slot: SlotName
    attempt: int
    state: SlotState
    encoding: Encoding | None = None
    value: str | None = None
    bytes_count: int | None = None
    truncated: bool | None = None


class Values(Answer):
    values: list[Value]
    unknown_paths: list[str]
    attempts_omitted: int  # those before a step's latest 100; request one with `attempt`


class RelatedTrace(TraceSummary, kw_only=True):
    relation: Literal["shares_tag"]
    shared_tags: list[Tag]


class RelatedTraces(Answer):
    items: list[RelatedTrace]  # nearest in time first
    searched_tag_keys: list[str]
    window_s: float
    truncated: bool


class Example(Answer, kw_only=True):
    trace_id: str
    team: str
    status: EndStatus
    attempt: int  # the attempt that ended with this status
    time: str
    step: CallStep
    values: list[Value] | None = None  # of that attempt


class Examples(Answer):
    name: str
    examples: list[Example]  # newest first


class SpanEvent(Answer):
    name: str
    time: str
    time_unix_nano: str
    attributes: Attributes


class SpanLink(Answer):
    trace_id: str
    span_id: str
    trace_state: str
    attributes: Attributes
    stored: bool  # whether that trace can be opened here


class SpanScope(Answer):
    name: str
    version: str


class TraceSpan(Answer, kw_only=True):
    span_id: str
    parent_span_id: str | None  # as recorded
    depth: int
    detached: Literal["missing_parent", "cycle"] | None = None  # why it has depth 0 despite a parent ID
    service: str
    name: str
    kind: SpanKind
    status: SpanStatus
    status_message: str | None = None
    start: str
    end: str
    start_unix_nano: str
    end_unix_nano: str
    duration_ns: int
    in_flight: bool = False  # an unfinished attempt, whose `end` is the time of its latest report
    step_path: str | None = None
    attempt: int | None = None
    attempt_grouping: Grouping = "single"  # of its step
    block: CallKind = "step"
    scope: SpanScope
    attributes: Attributes
    resource: Attributes
    events: list[SpanEvent]
    links: list[SpanLink]
    trace_state: str | None = None


class MessageSpan(Answer):
    kind: Kind
    span_id: str
    parent_span_id: str
    service: str | None
    start_unix_nano: str | None
    end_unix_nano: str
    failed: bool


class ObservedSpan(Answer):
    span_id: str
    operation: Operation


class TouchedMessage(Answer):
    message_id: str
    queue: str | None
    stored: bool  # whether its timeline can be opened
    step_paths: list[str]  # the handling blocks, tasks or invocations that handled it
    spans: list[MessageSpan]  # its SQS calls and outcomes inside this trace
    observed: list[ObservedSpan]  # the stock spans of this trace that name it


class Trace(TraceSummary, kw_only=True):
    spans: list[TraceSpan]  # depth first, siblings by start
    next_offset: int | None  # set if the spans were too large for one answer
    messages: list[TouchedMessage]
    messages_truncated: bool
    log_count: int


class ErrorGroup(Answer, kw_only=True):
    service: str
    span_name: str
    error_type: str | None
    message: str | None
    count: int
    first_seen: str
    last_seen: str
    span_ids: list[str]  # the first 20
    origin: bool  # one of these spans has no failed span beneath it
    stacktrace: str | None = None
    step_path: str | None = None


class ErrorGroups(Answer):
    error_count: int
    groups: list[ErrorGroup]  # origins first; at most 200
    truncated: bool


class LogLine(Answer):
    time: str
    time_unix_nano: str
    span_id: str | None
    service: str
    severity: str
    severity_number: int
    body: str
    attributes: Attributes
    scope: str


class LogPage(Answer):
    total: int
    logs: list[LogLine]
    next_cursor: str | None
