"""Builds the OpenAPI document from the list of endpoints."""

from collections.abc import Sequence
from typing import Any

from trailbeam_server.ingest.export import Export
from trailbeam_server.problems.answers import Problem
from trailbeam_server.timeline.model.aws_readings import SyncReport

from .csv_tables import CSV_TYPE
from .endpoint import Endpoint
from .errors import JSON_TYPE, LOGS_PATH, METRICS_PATH, PROTOBUF_TYPE, TRACES_PATH, Error
from .health import VERSION
from .parameters import Parameter, parameters_in
from .problems import IGNORE_PATH, Ignore, OneProblem
from .queues import QueueChanges, Synced, Updated
from .schemas import schemas_of
from .session import SignedIn, SignIn

Json = dict[str, Any]

_FAILURES = {
    "400": "A bad parameter or body.",
    "401": "A token is needed.",
    "403": "The token's role, the Host or the origin is not allowed.",
    "404": "No such message, problem, trace, team or path.",
    "503": "Try again after Retry-After.",
}
_BODY_FAILURES = {
    "408": "The body came too slowly.",
    "413": "The body is past a limit.",
    "415": "The content type or encoding is not supported.",
}


def document(endpoints: Sequence[Endpoint]) -> Json:
    bodies = [Error, Export, QueueChanges, Updated, SignIn, SignedIn, Ignore, SyncReport, Synced]
    schemas, components = schemas_of(bodies, [Problem, *(row.answer for row in endpoints)])
    error, export, changes, updated, sign_in, signed_in, ignore, report, synced, problem, *answers = schemas
    paths: Json = {}
    for row, answer in zip(endpoints, answers, strict=True):
        content = _content(answer, row.media_type) | (
            _content({"type": "string"}, CSV_TYPE) if row.csv else {}
        )
        operation = _operation(row.name, row.summary, content, _content(error))
        operation["parameters"] = [_parameter(each, row.path) for each in parameters_in(row.parameters)]
        paths[row.path] = {"get": operation}
    otlp: Json = _content({"type": "object"}) | {PROTOBUF_TYPE: {}}
    spans: Json = _content(export) | {PROTOBUF_TYPE: {}}
    paths[TRACES_PATH] = {"post": _operation("ingest", "Store spans sent as OTLP/HTTP.", otlp, otlp, spans)}
    paths[LOGS_PATH] = {"post": _operation("ingest_logs", "Store the logs of traces.", otlp, otlp, otlp)}
    paths[METRICS_PATH] = {"post": _operation("discard_metrics", "Discard OTLP metrics.", otlp, otlp, otlp)}
    paths["/v1/queues"] = {
        "post": _operation(
            "set_queues", "Record the settings of queues.", *map(_content, (updated, error, changes))
        )
    }
    paths["/v1/sync"] = {
        "post": _operation(
            "sync", "Record what `trailbeam sync` read from AWS.", *map(_content, (synced, error, report))
        )
    }
    one_problem = {"parameters": [_parameter(each, IGNORE_PATH) for each in parameters_in(OneProblem)]}
    paths[IGNORE_PATH] = {
        "post": one_problem
        | _operation(
            "ignore_problem",
            "Ignore a problem. Needs the role triage.",
            *map(_content, (problem, error, ignore)),
        ),
        "delete": one_problem
        | _operation("stop_ignoring", "Stop ignoring a problem.", _content(problem), _content(error)),
    }
    paths["/session"] = {
        "post": _operation(
            "sign_in", "Trade a read token for a cookie.", *map(_content, (signed_in, error, sign_in))
        ),
        "delete": _operation("sign_out", "Drop the cookie.", _content(signed_in), _content(error)),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Trailbeam", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _content(schema: Json, media_type: str = JSON_TYPE) -> Json:
    return {media_type: {"schema": schema}}


def _operation(name: str, summary: str, answer: Json, error: Json, body: Json | None = None) -> Json:
    failures = _FAILURES | (_BODY_FAILURES if body else {})
    responses: Json = {
        status: {"description": meaning, "content": error} for status, meaning in failures.items()
    }
    # An overlong URL is refused by the HTTP parser, in its own words.
    responses["400"]["content"] = error | {"text/plain": {}}
    operation: Json = {
        "operationId": name,
        "summary": summary,
        "responses": {"200": {"description": "The answer.", "content": answer}, **responses},
    }
    if body:
        operation["requestBody"] = {"required": True, "content": body}
    return operation


def _parameter(parameter: Parameter, path: str) -> Json:
    schema: Json = dict(parameter.param_type.schema)
    if parameter.param_type.max_values > 1:
        schema = {"type": "array", "items": schema, "maxItems": parameter.param_type.max_values}
    elif parameter.default:
        schema["default"] = parameter.default
    return {
        "name": parameter.name,
        "in": "path" if f"{{{parameter.name}}}" in path else "query",
        "required": parameter.required,
        "description": parameter.description,
        "schema": schema,
    }
