"""API errors, and how they are written in a response."""

from collections.abc import Mapping

import msgspec
from google.rpc.status_pb2 import Status
from starlette.requests import Request
from starlette.responses import Response

JSON_TYPE = "application/json"
PROTOBUF_TYPE = "application/x-protobuf"
TRACES_PATH = "/v1/traces"
LOGS_PATH = "/v1/logs"
METRICS_PATH = "/v1/metrics"
RETRY_AFTER_S = 1


class Error(msgspec.Struct, omit_defaults=True):
    error: str
    erased: str | None = None  # with a 404: what retention has erased, which `error` says too


class ApiError(Exception):
    """An error response. The caller sees the message, so it must contain no secret."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})
        if status == 401:
            self.headers["WWW-Authenticate"] = 'Bearer realm="trailbeam"'
        elif status == 503:
            self.headers["Retry-After"] = str(RETRY_AFTER_S)


class NoSpansError(ApiError):
    """A message or trace that is not stored. It may be among those that were erased."""

    def __init__(self, message: str, erased: str | None) -> None:
        super().__init__(404, f"{message}. {erased.removesuffix('.')}" if erased else message)
        self.erased = erased


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def json_response(answer: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = memoryview(answer) if isinstance(answer, msgspec.Raw) else msgspec.json.encode(answer)
    return Response(body, status, headers, JSON_TYPE)


def error_response(request: Request, error: ApiError) -> Response:
    if request.scope["path"] not in (TRACES_PATH, LOGS_PATH, METRICS_PATH):
        erased = error.erased if isinstance(error, NoSpansError) else None
        return json_response(Error(str(error), erased), error.status, error.headers)
    # OTLP wants a google.rpc.Status, in the encoding of the request.
    if media_type(request) == PROTOBUF_TYPE:
        body = Status(message=str(error)).SerializeToString()
        return Response(body, error.status, error.headers, PROTOBUF_TYPE)
    return json_response({"message": str(error)}, error.status, error.headers)
