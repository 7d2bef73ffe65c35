"""The definition of one endpoint. Its route and its part of the OpenAPI document are made from it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from inspect import cleandoc
from typing import Any, get_type_hints

from msgspec import structs
from starlette.responses import Response

from trailbeam_server.store import ReadControl, Reader
from trailbeam_server.store.tokens import Role

from .csv_tables import CsvTable
from .errors import JSON_TYPE, ApiError, json_response
from .parameters import Parameters, parse
from .service import Service


@dataclass(frozen=True)
class Caller:
    """Who made a request. Endpoints read the store only through this, so they see only the caller's teams."""

    service: Service
    teams: tuple[str, ...]
    has_token: bool = False
    may_triage: bool = False
    control: ReadControl = field(default_factory=ReadControl)

    def for_team(self, typed: str | None) -> "Caller":
        """Narrows the caller to the team that a request names, if it names one."""
        if typed is None:
            return self
        if typed.lower() not in self.teams:
            raise ApiError(404, f"no team {typed!r} among yours: {', '.join(self.teams)}")
        return replace(self, teams=(typed.lower(),))

    def read(self, lambda_timeout_s: float | None = None) -> AbstractContextManager[Reader]:
        settings = self.service.settings
        if lambda_timeout_s is not None:
            settings = structs.replace(settings, lambda_timeout_s=lambda_timeout_s)
        return self.service.store.read(self.teams, settings, control=self.control)


@dataclass(frozen=True)
class Endpoint:
    """A GET endpoint.

    `handler(caller, params)` runs in a thread, so it may block. Its name, docstring and annotations become
    the OpenAPI description.
    """

    path: str
    handler: Callable[[Caller, Any], Any]
    roles: tuple[Role, ...] = ("read",)
    media_type: str = JSON_TYPE  # for any other, the answer is text
    public: Callable[[], Any] | None = None  # the answer to a caller without such a token
    csv: CsvTable | None = None  # its parameters must then include `format`
    lookup: bool = False  # it reads one thing by its ID, so it need not wait behind searches

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def summary(self) -> str:
        return cleandoc(self.handler.__doc__ or "")

    @property
    def parameters(self) -> type[Parameters]:
        shape: type[Parameters] = self.handler.__annotations__["params"]
        return shape

    @property
    def answer(self) -> Any:
        return get_type_hints(self.handler)["return"] if self.media_type == JSON_TYPE else str

    def respond(self, caller: Caller, pairs: Iterable[tuple[str, str]]) -> Response:
        params = parse(self.parameters, pairs)
        answer = self.handler(caller.for_team(params.team), params)
        if self.csv and getattr(params, "format", None) == "csv":
            return self.csv.response(answer)
        if self.media_type == JSON_TYPE:
            return json_response(answer)
        return Response(answer, media_type=self.media_type)
