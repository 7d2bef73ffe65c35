"""Endpoints that look messages up by their IDs."""

from dataclasses import replace
from itertools import chain
from typing import Annotated, Any

import msgspec

from trailbeam_server.ingest.export import Export, export_of
from trailbeam_server.journeys.origin import add_origin, origin_of
from trailbeam_server.param_types import LAMBDA_TIMEOUT, VERBATIM, integer
from trailbeam_server.search.pasted import id_readings
from trailbeam_server.store import MAX_READ_STEPS, Reader
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.response.receipts import timeline_of_receipt
from trailbeam_server.timeline.response.view import Timeline, excerpt_of, timeline_of, timeline_of_excerpt

from .endpoint import Caller, Endpoint
from .errors import ApiError, NoSpansError
from .parameters import Parameters
from .traces.detail import link_traces

MAX_EXPORTED_MESSAGES = 100
MAX_EXPORTED_STEPS = 15_000  # keeps an export of usual spans within the size that ingest takes
MAX_EXPORTED_STEPS_OF_ONE = 50_000
_STEPS_PER_ENCODING = 1000
_UNMATCHED_STEPS = 10  # the excerpt of a message that has neither a send nor a receive

LambdaTimeout = Annotated[
    float | None, LAMBDA_TIMEOUT, "Seconds after which a Lambda delivery without an outcome is over."
]


class OneMessage(Parameters, kw_only=True, frozen=True):
    id: Annotated[str, VERBATIM, "SQS's MessageId."]
    lambda_timeout_s: LambdaTimeout = None
    from_event: Annotated[
        int | None, integer(1, 10**9), "Give one page of events, from this number on: 1 for e1."
    ] = None


class SomeMessages(Parameters, kw_only=True, frozen=True):
    message_id: Annotated[
        tuple[str, ...],
        replace(VERBATIM, max_values=MAX_EXPORTED_MESSAGES),
        "The ID of a message or a publish. Repeat it for several.",
    ]
    offset: Annotated[
        int | None, integer(0, 10**9), "For one message: skip this many spans, and give the next 15,000."
    ] = None


def timeline(caller: Caller, params: OneMessage) -> Timeline:
    """What happened to one message, in proven order, and why."""
    with caller.read(params.lambda_timeout_s) as reader:
        team, message_id = _locate(reader, params.id)
        if receipt := _receipt(reader, team, message_id):
            return timeline_of_receipt(receipt, team)
        context, count = reader.context(team), reader.step_count(team, message_id)
        if count <= MAX_READ_STEPS:
            steps = reader.steps(team, message_id)
            found = timeline_of(message_id, steps, context, params.from_event, caller.control.check)
        else:
            digest = context.lookup.digests([message_id])[message_id]
            steps = excerpt_of(digest, reader.latest_deliveries(team, message_id, digest.route))
            steps = steps or reader.steps(team, message_id, range(_UNMATCHED_STEPS))
            found = timeline_of_excerpt(message_id, steps, digest, context, count)
        link_traces(found, steps, reader, team)
        add_origin(found, reader.records(team))
    return found


def _receipt(reader: Reader, team: str, message_id: str) -> Receipt | None:
    """Returns a message's receipt, if that is all that is left of it."""
    found = reader.receipts(team).by_id([message_id])
    return found[0] if found and not reader.step_count(team, message_id) else None


def export(caller: Caller, params: SomeMessages) -> Export:
    """The spans of chosen messages and their publishes as OTLP JSON, which POST /v1/traces takes back."""
    with caller.read() as reader:
        publishes = {typed: _publish_spans(reader, typed) for typed in params.message_id}
        messages = dict.fromkeys(_locate(reader, typed) for typed, spans in publishes.items() if not spans)
        count = sum(reader.step_count(*message) for message in messages)
        part = range(MAX_EXPORTED_STEPS_OF_ONE)
        if params.offset is not None:
            if len(messages) > 1:
                raise ApiError(400, "offset needs a single message_id")
            part = range(params.offset, params.offset + MAX_EXPORTED_STEPS)
        elif len(messages) > 1 and count > MAX_EXPORTED_STEPS:
            raise ApiError(400, f"these messages have over {MAX_EXPORTED_STEPS:,} spans; export fewer")
        elif count > MAX_EXPORTED_STEPS_OF_ONE:
            raise ApiError(400, f"this message has {count:,} spans; export it in pages, with offset")
        steps: list[Step | Publish | Receipt] = [
            step for message in messages for step in reader.steps(*message, part)
        ]
        # `offset` counts a message's own spans, so its pages hold nothing else.
        if params.offset is None:
            origins = (span for message in messages for span in _origin_spans(reader, *message))
            steps += dict.fromkeys(chain(*publishes.values(), origins))
            steps += filter(None, (_receipt(reader, *message) for message in messages))
    # As dictionaries, spans take five times the memory of their JSON.
    encoded: list[Any] = [
        msgspec.Raw(msgspec.json.encode(resource))
        for start in range(0, len(steps), _STEPS_PER_ENCODING)
        for resource in export_of(steps[start : start + _STEPS_PER_ENCODING]).resource_spans
    ]
    return Export(encoded)


def _publish_spans(reader: Reader, typed: str) -> list[Publish]:
    ids = id_readings(typed)
    return [span for team in reader.teams for span in chain(*reader.publishes(team).by_id(ids).values())]


def _origin_spans(reader: Reader, team: str, message_id: str) -> list[Publish]:
    origin = origin_of(message_id, reader.records(team))
    return reader.publishes(team).by_id([origin.id]).get(origin.id, []) if origin else []


def _locate(reader: Reader, typed: str) -> tuple[str, str]:
    """Returns the team and the stored ID of the message that a pasted ID means."""
    for message_id in id_readings(typed):
        teams = reader.teams_with(message_id) or [
            team for team in reader.teams if reader.receipts(team).by_id([message_id])
        ]
        if len(teams) > 1:
            raise ApiError(
                400, f"message ID {message_id!r} is in teams {', '.join(sorted(teams))}; pass team"
            )
        if teams:
            return teams[0], message_id
    raise NoSpansError(f"no spans for message ID '{typed.strip()}'", reader.erased())


ENDPOINTS = [Endpoint("/api/messages/{id}", timeline, lookup=True), Endpoint("/api/export", export)]
