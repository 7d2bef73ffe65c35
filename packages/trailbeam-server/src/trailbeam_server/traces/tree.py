"""Builds the responses about one trace: its summary, span tree, errors, messages and log lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import MILLISECOND, iso
from trailbeam_server.timeline.response.summary import Tag

from .answers import (
    Coverage,
    ErrorGroup,
    ErrorGroups,
    LogLine,
    MessageSpan,
    ObservedSpan,
    SpanEvent,
    SpanLink,
    SpanScope,
    TouchedMessage,
    TraceSpan,
    TraceSummary,
)
from .conventions import first, with_current_names, without_ids
from .display import Root, describe_gaps, trace_display
from .outline import Head, by_start, completeness_of
from .search import TraceRow
from .span import Detail, Log, Span, unpack_attributes, unpack_detail
from .steps import CallTree

MAX_ERROR_GROUPS = 200
_SPAN_IDS_PER_GROUP = 20

_Detached = Literal["missing_parent", "cycle"]


def summary_of(trace: TraceRow, end: int, head: Head, service_loss: int, now: int) -> TraceSummary:
    shape = trace.shape
    completeness = completeness_of(shape, trace.silent_at, now)
    lost = head.lost + (0 if completeness == "running" else head.unaccounted)
    http_status = head.http.status_code if head.http else None
    root = Root(trace.root_name is not None, shape.root_status, trace.duration, http_status)
    gaps = tuple(describe_gaps(lost, head.shed, head.truncated, head.missing_parents))
    return TraceSummary(
        trace_id=trace.trace_id.hex(),
        team=trace.team,
        name=head.name,
        service=shape.service,
        instance_id=head.instance_id,
        environment=head.environment,
        sdk_version=head.sdk_version,
        format_version=head.format_version,
        root_span=trace.root_name,
        operation=shape.operation,
        root_status=shape.root_status,
        duration_ms=None if trace.duration is None else trace.duration / MILLISECOND,
        http_method=head.http.method if head.http else None,
        http_status_code=http_status,
        start=iso(trace.start),
        end=iso(end),
        start_unix_nano=str(trace.start),
        end_unix_nano=str(end),
        status="error" if shape.failed else "ok",
        services=list(shape.services),
        tags=[Tag(*tag) for tag in head.tags],
        span_count=head.span_count,
        error_count=head.error_count,
        step_count=head.step_count,
        completeness=completeness,
        coverage=Coverage(lost, head.shed, head.truncated, service_loss, head.missing_parents),
        display=trace_display(root, head.error_count, completeness, gaps),
    )


def depth_first(by_id: Mapping[bytes, Span]) -> Iterator[tuple[Span, int, _Detached | None]]:
    """Yields every span once, with its depth and why it is detached. A cycle starts at its earliest span."""
    spans = sorted(by_id.values(), key=by_start)
    children: dict[bytes | None, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span)
    seen: set[bytes] = set()

    def subtree(top: Span, detached: _Detached | None) -> Iterator[tuple[Span, int, _Detached | None]]:
        stack = [(top, 0)]
        while stack:
            span, depth = stack.pop()
            seen.add(span.span_id)
            yield span, depth, None if depth else detached
            stack += [(child, depth + 1) for child in reversed(children[span.span_id]) if child is not top]

    for span in children[None]:
        yield from subtree(span, None)
    for span in spans:
        if span.parent_id is not None and span.parent_id not in by_id:
            yield from subtree(span, "missing_parent")
    for span in spans:
        if span.span_id not in seen:
            yield from subtree(min(_cycle_above(span, by_id), key=by_start), "cycle")


def _cycle_above(span: Span, by_id: Mapping[bytes, Span]) -> list[Span]:
    visited: dict[bytes, int] = {}
    while span.span_id not in visited:
        visited[span.span_id] = len(visited)
        span = by_id[span.parent_id or b""]
    return [by_id[span_id] for span_id in list(visited)[visited[span.span_id] :]]


def spans_of(by_id: Mapping[bytes, Span]) -> Iterator[TraceSpan]:
    """Yields the spans depth first. Each link's `stored` is false until the caller sets it."""
    resource_of = lru_cache(16)(lambda packed: with_current_names(unpack_attributes(packed)))
    tree = CallTree(by_id)
    for span, depth, detached in depth_first(by_id):
        detail, origin, call = unpack_detail(span.detail), span.origin, span.call
        yield (
            TraceSpan(
                span_id=span.span_id.hex(),
                parent_span_id=span.parent_id.hex() if span.parent_id else None,
                depth=depth,
                detached=detached,
                service=origin.service,
                name=span.name,
                kind=span.kind,
                status=span.status,
                status_message=detail.status_message or None,
                start=iso(span.start),
                end=iso(span.end),
                start_unix_nano=str(span.start),
                end_unix_nano=str(span.end),
                duration_ns=span.end - span.start,
                in_flight=span.open,
                step_path=call.path if call else None,
                attempt=call.attempt if call else None,
                attempt_grouping=tree.grouping(call.path) if call else "single",
                block=call.kind if call else "step",
                scope=SpanScope(origin.scope, origin.scope_version),
                attributes=with_current_names(detail.attributes),
                resource=resource_of(origin.resource),
                events=[SpanEvent(name, iso(time), str(time), own) for time, name, own in detail.events],
                links=[SpanLink(a.hex(), b.hex(), state, own, False) for a, b, state, own in detail.links],
                trace_state=detail.trace_state or None,
            )
        )


def errors_of(by_id: Mapping[bytes, Span]) -> ErrorGroups:
    """Groups the failed spans by service, name, error type and message."""
    above_failure: set[bytes | None] = set()
    for span, depth, _ in reversed(list(depth_first(by_id))):
        if depth and (span.status == "error" or span.span_id in above_failure):
            above_failure.add(span.parent_id)
    failed = sorted((span for span in by_id.values() if span.status == "error"), key=by_start)
    groups: dict[tuple[str | None, ...], ErrorGroup] = {}
    for span in failed:
        error_type, message, stacktrace = _error(span, unpack_detail(span.detail))
        key = span.origin.service, without_ids(span.name), error_type, message and without_ids(message)
        if (group := groups.get(key)) is None:
            group = groups[key] = ErrorGroup(
                service=span.origin.service,
                span_name=span.name,
                error_type=error_type,
                message=message,
                count=0,
                first_seen=iso(span.end),
                last_seen=iso(span.end),
                span_ids=[],
                origin=False,
                stacktrace=stacktrace,
                step_path=span.call.path if span.call else None,
            )
        group.count += 1
        group.first_seen, _, group.last_seen = sorted((group.first_seen, iso(span.end), group.last_seen))
        group.origin |= span.span_id not in above_failure
        if group.count <= _SPAN_IDS_PER_GROUP:
            group.span_ids.append(span.span_id.hex())
    ordered = sorted(groups.values(), key=lambda group: (not group.origin, group.first_seen))
    return ErrorGroups(len(failed), ordered[:MAX_ERROR_GROUPS], len(ordered) > MAX_ERROR_GROUPS)


def _error(span: Span, detail: Detail) -> tuple[str | None, str | None, str | None]:
    """Returns a failed span's error type, message and stack trace."""
    exceptions = [attributes for _, name, attributes in detail.events if name == "exception"]
    fields: dict[str, Any] = detail.attributes | (exceptions[-1] if exceptions else {})
    status = span.http.status_code if span.http else None
    error_type = first(fields, "exception.type", "error.type") or (str(status) if status else None)
    message, stacktrace = (
        fields.get("exception.message") or detail.status_message,
        fields.get("exception.stacktrace"),
    )
    return error_type, str(message) if message else None, str(stacktrace) if stacktrace else None


def messages_of(
    spans: Iterable[Span], message_ids: Iterable[str], steps: Mapping[str, Sequence[Step]]
) -> list[TouchedMessage]:
    """Returns the messages that a trace sent, received or handled.

    `steps` has an entry for each message that is stored: its steps that were recorded inside this trace.
    """
    touched = {id_: TouchedMessage(id_, None, id_ in steps, [], [], []) for id_ in message_ids}
    for span in sorted(spans, key=by_start):
        for id_, _ in span.call.deliveries if span.call else ():
            if span.call and (message := touched.get(id_)) and span.call.path not in message.step_paths[-1:]:
                message.step_paths.append(span.call.path)
                message.queue = message.queue or span.call.queue
    for id_, message in touched.items():
        for step in sorted(steps.get(id_, ()), key=lambda step: step.end):
            message.queue = message.queue or step.queue
            if step.kind == "observed":
                message.observed.append(ObservedSpan(step.span_id.hex(), step.operation or "other"))
            elif step.kind != "handling" and step.parent_span_id:
                start = None if step.start is None else str(step.start)
                failed = step.result != "ok" or step.outcome not in (None, "success")
                ids = step.span_id.hex(), step.parent_span_id.hex()
                message.spans.append(
                    MessageSpan(step.kind, *ids, step.service_name, start, str(step.end), failed)
                )
    return list(touched.values())


def line_of(log: Log) -> LogLine:
    return LogLine(
        time=iso(log.time),
        time_unix_nano=str(log.time),
        span_id=log.span_id.hex() if log.span_id else None,
        service=log.service,
        severity=log.severity,
        severity_number=log.severity_number,
        body=log.body,
        attributes=unpack_attributes(log.attributes),
        scope=log.scope,
    )
