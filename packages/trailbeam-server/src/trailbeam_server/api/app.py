"""The web application: ingest and the API on one port."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache, partial

import msgspec
from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trailbeam_server.ingest.limits import MalformedError, TooLargeError
from trailbeam_server.store import UnavailableError

from . import screen
from .access import Authorizer
from .endpoint import Endpoint
from .endpoints import ENDPOINTS
from .errors import JSON_TYPE, LOGS_PATH, METRICS_PATH, TRACES_PATH, ApiError, error_response, json_response
from .ingest_routes import IngestRoutes
from .openapi import document
from .parameters import check_names
from .problems import IGNORE_PATH, ignoring
from .reads import Reads
from .service import Service
from .session import session

log = logging.getLogger("trailbeam.server")

_STATUSES = {MalformedError: 400, TooLargeError: 413, UnavailableError: 503}
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
}


class _AnyText(PathConvertor):
    """Matches any path, because a message ID may contain a slash, and a pasted one a line break."""

    regex = "(?s:.+)"


register_url_convertor("any_text", _AnyText())


def create_app(service: Service) -> Starlette:
    """Builds the application. The caller must still close the store."""
    authorizer = Authorizer(service)
    ingest_routes = IngestRoutes(service, authorizer)
    reads = Reads(service.timeouts)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(authorizer), closing(ingest_routes), closing(reads):
            yield

    async def openapi(request: Request) -> Response:
        # The document is the same for every team, but clients send `team` with every request.
        check_names((name for name, value in request.query_params.items() if value.strip()), ["team"])
        return Response(await asyncio.to_thread(_openapi_json), media_type=JSON_TYPE)

    app = Starlette(
        routes=[
            Route(TRACES_PATH, ingest_routes.traces, methods=["POST"]),
            Route(LOGS_PATH, ingest_routes.logs, methods=["POST"]),
            Route(METRICS_PATH, ingest_routes.metrics, methods=["POST"]),
            Route("/v1/queues", ingest_routes.queues, methods=["POST"]),
            Route("/v1/sync", ingest_routes.sync, methods=["POST"]),
            Route("/session", partial(session, authorizer), methods=["POST", "DELETE"]),
            Route(IGNORE_PATH, partial(ignoring, authorizer, reads.searches), methods=["POST", "DELETE"]),
            Route("/api/openapi.json", openapi),
            *(_route(endpoint, authorizer, reads) for endpoint in ENDPOINTS),
            *screen.routes(),
        ],
        middleware=[Middleware(_Guard, authorizer)],
        exception_handlers={HTTPException: _no_route},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.timeouts = service.timeouts
    return app


@cache
def _openapi_json() -> bytes:
    """Builds the document once, because anyone may ask for it, without a token."""
    return msgspec.json.encode(document(ENDPOINTS))


def _route(endpoint: Endpoint, authorizer: Authorizer, reads: Reads) -> Route:
    async def respond(request: Request) -> ASGIApp:
        try:
            caller = await authorizer.caller(request, *endpoint.roles)
        except ApiError as error:
            if endpoint.public is None or error.status not in (401, 403):
                raise
            return json_response(endpoint.public())

        # A parameter of the path is never taken from the query.
        query = [pair for pair in request.query_params.multi_items() if pair[0] not in request.path_params]
        work = partial(endpoint.respond, pairs=[*query, *request.path_params.items()])
        return await reads.answer(request, caller, work, endpoint.lookup)

    return Route(endpoint.path.replace("{id}", "{id:any_text}"), respond, name=endpoint.name)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path = request.scope["path"]
    messages = {404: f"no such path: {path}", 405: f"{path} does not take {request.method}"}
    message = messages.get(error.status_code, error.detail)
    return error_response(request, ApiError(error.status_code, message, error.headers))


class _Guard:
    """Middleware for every route: checks the origin, adds security headers and turns errors into answers."""

    def __init__(self, app: ASGIApp, authorizer: Authorizer) -> None:
        self._app, self._authorizer = app, authorizer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            await self._authorizer.check_site(request)
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            await error_response(request, _as_api_error(request, error))(scope, receive, send_with_headers)


def _as_api_error(request: Request, error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return ApiError(status, str(error))
    # The query stays out of the log, as it may hold a customer's tag.
    log.error("%s %r failed", request.method, request.scope["path"], exc_info=error)
    return ApiError(500, "internal error")
