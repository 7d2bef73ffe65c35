"""The endpoints for one trace, and for example calls of one function."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import asdict

from trailbeam_server.param_types import cursor_text
from trailbeam_server.search.pasted import trace_id_of
from trailbeam_server.store import Reader, TeamTraces
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.response.delivery_details import CallTreeLink
from trailbeam_server.timeline.response.events import StepEvent
from trailbeam_server.timeline.response.summary import Tag
from trailbeam_server.timeline.response.view import Timeline
from trailbeam_server.timeline.rules.links import tag_link
from trailbeam_server.traces.answers import (
    EndStatus,
    ErrorGroups,
    Example,
    Examples,
    LogPage,
    RelatedTrace,
    RelatedTraces,
    StepPage,
    Trace,
    TraceSpan,
    TraceSummary,
    Values,
)
from trailbeam_server.traces.links import function_link
from trailbeam_server.traces.span import Span
from trailbeam_server.traces.steps import MAX_ATTEMPTS_WITH_VALUES, CallTree, values_of
from trailbeam_server.traces.tree import errors_of, line_of, spans_of

from ..endpoint import Caller, Endpoint
from ..errors import ApiError, NoSpansError
from .parameters import (
    MAX_PATHS,
    ExamplesParams,
    LogsParams,
    OneTrace,
    RelatedParams,
    StepsParams,
    TraceParams,
    ValuesParams,
)

MAX_WINDOW_S = 7 * 86_400
# An answer ends with the span, or the log record, that takes it past these.
MAX_SPANS_BYTES = 64 * 2**20
MAX_LOGS_BYTES = 4 * 2**20
_BYTES_PER_ENCODING = 256 * 1024
_PLACEHOLDER = b"\0"  # JSON has this byte only in escaped form


class _OpenTrace(NamedTuple):
    store: TeamTraces
    trace_id: bytes
    summary: TraceSummary


@contextmanager
def _open_trace(caller: Caller, params: OneTrace) -> Iterator[_OpenTrace]:
    """Opens a read of the requested trace. Raises 404 if it is missing, and 400 if several teams have it."""
    missing = f"no spans for trace ID '{params.id}'"
    try:
        trace_id = trace_id_of(params.id)
    except ValueError as error:
        raise ApiError(404, f"{missing}, which is not {error}") from None
    with caller.read() as reader:
        stores = [reader.traces(team) for team in reader.teams]
        found = [(store, each) for store in stores for each in store.summaries([trace_id]).values()]
        if len(found) > 1:
            teams = ", ".join(store.team for store, _ in found)
            raise ApiError(400, f"trace ID '{trace_id.hex()}' is in teams {teams}; pass team")
        if not found:
            raise NoSpansError(missing, reader.erased("traces"))
        yield _OpenTrace(found[0][0], trace_id, found[0][1])


def trace(caller: Caller, params: TraceParams) -> Trace:
    """One trace: every span with its attributes, as a tree, and the messages that it touched."""
    with _open_trace(caller, params) as (store, trace_id, summary):
        by_id = store.spans(trace_id)
        messages, more = store.messages(trace_id, by_id.values())
        logs = store.logs(trace_id, by_id.values()).count()
        spans, count = _encoded_spans(caller, store, by_id, params.offset)
    end = params.offset + count
    around = Trace(
        **asdict(summary),
        spans=cast(Any, msgspec.Raw(_PLACEHOLDER)),
        next_offset=end if end < len(by_id) else None,
        messages=messages,
        messages_truncated=more,
        log_count=logs,
    )
    # The rest is written around the spans, because encoding them into it would copy up to 64 MiB.
    before, after = msgspec.json.encode(around).split(_PLACEHOLDER)
    spans[:0] = before
    spans += after
    return cast(Trace, msgspec.Raw(spans))


def _encoded_spans(
    caller: Caller, store: TeamTraces, by_id: Mapping[bytes, Span], offset: int
) -> tuple[bytearray, int]:
    """Returns the spans that fit in one answer, and their number.

    They are encoded a few at a time, because as objects they take several times the memory of their JSON.
    """
    encoded, count = bytearray(b"["), 0
    for some in _batches(islice(spans_of(by_id), offset, None), by_id):
        caller.control.check()
        links = [link for span in some for link in span.links]
        stored = store.stored(bytes.fromhex(link.trace_id) for link in links)
        for link in links:
            link.stored = bytes.fromhex(link.trace_id) in stored
        encoded += (b"," if count else b"") + msgspec.json.encode(some)[1:-1]
        count += len(some)
        if len(encoded) > MAX_SPANS_BYTES:
            break
    encoded += b"]"
    return encoded, count


def _batches(spans: Iterator[TraceSpan], by_id: Mapping[bytes, Span]) -> Iterator[list[TraceSpan]]:
    batch, size = [], 0
    for span in spans:
        batch.append(span)
        size += by_id[bytes.fromhex(span.span_id)].size
        if size >= _BYTES_PER_ENCODING:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def trace_steps(caller: Caller, params: StepsParams) -> StepPage:
    """The function calls of a trace, with their attempts and previews of captured values."""
    by_duration = params.steps_sort == "duration_desc"
    if params.cursor and params.cursor[1] != params.steps_sort.encode():
        raise ApiError(400, "cursor must be the next_cursor of an earlier answer with the same steps_sort")
    with _open_trace(caller, params) as (store, trace_id, summary):
        tree = CallTree(store.spans(trace_id))
        paths, last = tree.page(
            by_duration, params.cursor and (params.cursor[0], params.cursor[2]), params.limit
        )
        listed = [tree.listed(path) for path in paths]
        previews = store.previews(trace_id, chain(*listed))
    cursor = cursor_text(last and (last[0], params.steps_sort.encode(), last[1]))
    return StepPage(
        **asdict(summary), steps=[tree.step(runs, previews) for runs in listed], next_cursor=cursor
    )


def trace_values(caller: Caller, params: ValuesParams) -> Values:
    """The captured arguments, results, errors and log lines of chosen steps."""
    if len(paths := dict.fromkeys(params.path)) > MAX_PATHS:
        raise ApiError(400, f"path may have at most {MAX_PATHS} distinct values")
    with _open_trace(caller, params) as (store, trace_id, _):
        tree = CallTree(store.spans(trace_id))
        runs, omitted = [], 0
        for path in paths:
            own = [run for run in tree.runs.get(path, ()) if params.attempt in (None, run.call.attempt)]
            runs += own[-MAX_ATTEMPTS_WITH_VALUES:]
            omitted += len(own[:-MAX_ATTEMPTS_WITH_VALUES])
        values = values_of(runs, store.values(trace_id, runs), params.slot)
    return Values(values, [path for path in paths if path not in tree.runs], omitted)


def related_traces(caller: Caller, params: RelatedParams) -> RelatedTraces:
    """The traces nearest in time that share a tag with this one. That does not mean one called the other."""
    window_s = min(params.window, MAX_WINDOW_S)
    with _open_trace(caller, params) as (store, trace_id, summary):
        shared: dict[tuple[int, bytes], list[Tag]] = defaultdict(list)
        began = int(summary.start_unix_nano)
        since = max(0, began - int(window_s * SECOND))
        for tag in summary.tags:
            for other in store.linked_around(tag_link(tag.value), tag.key, since, began, params.limit + 2):
                if other[1] != trace_id:
                    shared[other].append(tag)
        nearest = sorted(shared, key=lambda other: (abs(other[0] - began), other))[: params.limit]
        summaries = store.summaries(id_ for _, id_ in nearest)
    items = [
        RelatedTrace(**asdict(summaries[id_]), relation="shares_tag", shared_tags=shared[start, id_])
        for start, id_ in nearest
        if id_ in summaries
    ]
    return RelatedTraces(
        items, sorted({tag.key for tag in summary.tags}), window_s, len(shared) > params.limit
    )


def trace_errors(caller: Caller, params: OneTrace) -> ErrorGroups:
    """The failed spans of a trace, grouped. Groups where a failure originated come first."""
    with _open_trace(caller, params) as (store, trace_id, _):
        return errors_of(store.spans(trace_id))


def trace_logs(caller: Caller, params: LogsParams) -> LogPage:
    """The OpenTelemetry log records of a trace, or of some of its spans."""
    after = params.cursor and (params.cursor[0], int.from_bytes(params.cursor[1][:8], signed=True))
    with _open_trace(caller, params) as (store, trace_id, _):
        found = store.logs(trace_id, store.spans(trace_id).values(), params.span_id)
        total, logs = found.count(), found.page(after, params.limit + 1, params.sort == "newest")
    sizes = accumulate(len(log.body) + len(log.attributes) for _, log in logs)
    page, cursor = logs[: min(params.limit, 1 + sum(size <= MAX_LOGS_BYTES for size in sizes))], None
    if page and len(logs) > len(page):
        cursor = cursor_text((page[-1][1].time, page[-1][0].to_bytes(8, signed=True), ""))
    return LogPage(total, [line_of(log) for _, log in page], cursor)


def function_examples(caller: Caller, params: ExamplesParams) -> Examples:
    """Recent failed and successful calls of one function, at most one of each from a trace."""
    statuses: list[EndStatus] = [params.status] if params.status else ["error", "ok"]
    examples = []
    with caller.read() as reader:
        stores = {team: reader.traces(team) for team in reader.teams}
        for status in statuses:
            link = function_link(params.name, status)
            found = [(*each, team) for team in stores for each in stores[team].linked(link, params.limit)]
            for _, trace_id, team in sorted(found, reverse=True)[: params.limit]:
                if example := _example(stores[team], trace_id, status, params):
                    examples.append(example)
    return Examples(params.name, sorted(examples, key=lambda example: example.time, reverse=True))


def _example(store: TeamTraces, trace_id: bytes, status: EndStatus, params: ExamplesParams) -> Example | None:
    tree = CallTree(store.spans(trace_id))
    runs = [
        run for run in tree.runs_of(tree.runs) if (run.span.name, run.span.status) == (params.name, status)
    ]
    if not runs:
        return None
    run = max(reversed(runs), key=lambda run: run.span.start)
    listed = tree.listed(run.call.path, run)
    return Example(
        trace_id=trace_id.hex(),
        team=store.team,
        status=status,
        attempt=run.call.attempt,
        time=iso(run.span.start),
        step=tree.step(listed, store.previews(trace_id, listed)),
        values=values_of([run], store.values(trace_id, [run])) if params.include else None,
    )


def link_traces(timeline: Timeline, steps: list[Step], reader: Reader, team: str) -> None:
    """Marks which of a timeline's spans have a stored trace, and adds each delivery's call trees."""
    store = reader.traces(team)
    spans = {event.id: event.span for event in timeline.events if isinstance(event, StepEvent)}
    if timeline.omitted_events:
        given = {span.span_id for span in spans.values()}
        steps = [step for step in steps if step.span_id.hex() in given]
    stored = {id_.hex() for id_ in store.stored(step.trace_id for step in steps if step.in_trace)}
    handles = {
        (step.trace_id.hex(), step.span_id.hex()): step.handle for step in steps if step.kind == "receive"
    }
    trees = store.call_trees(filter(None, handles.values()))
    if not (stored or trees):
        return
    for span in spans.values():
        span.trace_stored = span.trace_id in stored
    for delivery in timeline.delivery_details:
        span = spans[delivery.event]
        found = trees.get(handles[span.trace_id, span.span_id] or b"", ())
        delivery.call_trees = [CallTreeLink(trace_id.hex(), path) for trace_id, path in found]


ENDPOINTS = [
    Endpoint("/api/traces/{id}/steps", trace_steps),
    Endpoint("/api/traces/{id}/values", trace_values),
    Endpoint("/api/traces/{id}/related", related_traces),
    Endpoint("/api/traces/{id}/errors", trace_errors),
    Endpoint("/api/traces/{id}/logs", trace_logs),
    # After the routes above, because `{id}` also matches slashes.
    Endpoint("/api/traces/{id}", trace, lookup=True),
    Endpoint("/api/functions/examples", function_examples),
]
