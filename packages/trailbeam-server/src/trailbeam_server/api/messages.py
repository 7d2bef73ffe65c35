"""Endpoints that look messages up by their IDs."""

from dataclasses import replace
from typing import Annotated

from trailbeam_server.ingest.export import Export, export_of
from trailbeam_server.param_types import LAMBDA_TIMEOUT, VERBATIM
from trailbeam_server.search.pasted import id_readings
from trailbeam_server.store import Reader
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.response.view import Timeline, timeline_of

from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Parameters
from .traces.detail import link_traces

MAX_EXPORTED_MESSAGES = 100
MAX_EXPORTED_STEPS = 15_000  # keeps an export of usual spans within the size that ingest takes

LambdaTimeout = Annotated[
    float | None, LAMBDA_TIMEOUT, "Seconds after which a Lambda delivery without an outcome is over."
]


class OneMessage(Parameters, kw_only=True, frozen=True):
    id: Annotated[str, VERBATIM, "SQS's MessageId."]
    lambda_timeout_s: LambdaTimeout = None


class SomeMessages(Parameters, kw_only=True, frozen=True):
    message_id: Annotated[
        tuple[str, ...],
        replace(VERBATIM, max_values=MAX_EXPORTED_MESSAGES),
        "A message ID. Repeat it for several.",
    ]


def timeline(caller: Caller, params: OneMessage) -> Timeline:
    """What happened to one message, in proven order, and why."""
    with caller.read(params.lambda_timeout_s) as reader:
        team, message_id = _locate(reader, params.id)
        steps = reader.steps(team, message_id)
        found = timeline_of(message_id, steps, reader.context(team))
        link_traces(found, steps, reader, team)
    return found


def export(caller: Caller, params: SomeMessages) -> Export:
    """The spans of chosen messages as OTLP JSON, which POST /v1/traces takes back."""
    steps: list[Step] = []
    with caller.read() as reader:
        messages = dict.fromkeys(_locate(reader, typed) for typed in params.message_id)
        for team, message_id in messages:
            steps += reader.steps(team, message_id)
            if len(steps) > MAX_EXPORTED_STEPS and len(messages) > 1:
                raise ApiError(400, f"these messages have over {MAX_EXPORTED_STEPS:,} spans; export fewer")
    return export_of(steps)


def _locate(reader: Reader, typed: str) -> tuple[str, str]:
    """Returns the team and the stored ID of the message that a pasted ID means."""
    for message_id in id_readings(typed):
        teams = reader.teams_with(message_id)
        if len(teams) > 1:
            raise ApiError(
                400, f"message ID {message_id!r} is in teams {', '.join(sorted(teams))}; pass team"
            )
        if teams:
            return teams[0], message_id
    raise ApiError(404, f"no spans for message ID '{typed.strip()}'")


ENDPOINTS = [Endpoint("/api/messages/{id}", timeline, lookup=True), Endpoint("/api/export", export)]
