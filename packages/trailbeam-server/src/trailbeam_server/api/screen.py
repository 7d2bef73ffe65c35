"""Serves the screen: one page and its static files, which ask the API for everything they show."""

import re
import time
from pathlib import Path
from typing import Annotated

from msgspec import Struct, field
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from trailbeam_server.param_types import TIMESTAMP
from trailbeam_server.problems.answers import Severity, Status
from trailbeam_server.problems.wording import SEVERITIES, STATUSES
from trailbeam_server.timeline.findings import CODES
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.ordering.sources import Source
from trailbeam_server.timeline.response import labels
from trailbeam_server.timeline.response.event_display import SOURCE_NAMES
from trailbeam_server.traces.display import ABSENT_VALUES

from .endpoint import Caller, Endpoint
from .parameters import Parameters, check_range

FOLDER = Path(__file__).parent.parent / "web"
# Each needs an entry in web/main.js.
PAGES = (
    "/",
    "/search",
    "/journey",
    "/problems",
    "/problems/{id:any_text}",
    "/messages",
    "/messages/{id:any_text}",
    "/stuck",
    "/duplicates",
    "/queues",
    "/queues/{name:any_text}",
    "/records",
    "/traces",
    "/operations",
    "/insights/http",
    "/insights/databases",
    "/insights/queues",
    "/map",
    "/traces/{id:any_text}",
    "/functions/{name:any_text}",
)
# With no trusted types, the browser refuses every way of turning a string into markup or code.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class Labels(Struct):
    """The wording of codes, for people. It may change in any release."""

    stuck_reasons: dict[str, labels.Term]
    needs_attention: dict[str, str]  # the filters of /api/stuck that select such messages
    less_urgent: dict[str, str]  # and those that select the other stuck ones
    figures: dict[str, labels.Term]
    failed_deliveries: labels.Term
    severities: dict[Severity, labels.Display]
    problem_statuses: dict[Status, labels.Display]
    order_sources: dict[Source, str]
    unknown_order: labels.Term
    absent_values: dict[str, labels.Term]


LABELS = Labels(
    stuck_reasons=labels.STUCK_REASONS,
    needs_attention=labels.stuck_filters(needs_attention=True),
    less_urgent=labels.stuck_filters(needs_attention=False),
    figures=labels.FIGURES,
    failed_deliveries=labels.Term("Failed deliveries", "bad", "Deliveries with a recorded failure"),
    severities=SEVERITIES,
    problem_statuses=STATUSES,
    order_sources=SOURCE_NAMES,
    unknown_order=labels.UNKNOWN_ORDER,
    absent_values=ABSENT_VALUES,
)


class Screen(Struct):
    trace_url: str | None
    finding_titles: dict[str, str]
    labels: Labels


class RangeParams(Parameters, kw_only=True, frozen=True):
    since: Annotated[int | None, TIMESTAMP, "The start, such as 2h (ago)."] = field(default=None, name="from")
    to: Annotated[int | None, TIMESTAMP, "The end. Without it, now."] = None


class FixedRange(Struct):
    since: str | None = field(name="from")
    to: str


def trace_url(typed: str) -> str:
    """Checks the template of --trace-url."""
    if not re.match(r"https?://[^/\s]", typed, re.IGNORECASE):
        raise ValueError("an http or https URL, such as https://apm.example.com/trace/{trace_id}")
    names = set(re.findall(r"\{(\w+)\}", typed))
    if not names or names - {"trace_id", "span_id", "xray_trace_id"}:
        raise ValueError("a URL that holds {trace_id}, {span_id} or {xray_trace_id}, and no other name")
    return typed


def screen(caller: Caller, params: Parameters) -> Screen:
    """What the web screen needs: the template of --trace-url, finding titles and other labels."""
    return Screen(caller.service.trace_url, CODES, LABELS)


def fixed_range(caller: Caller, params: RangeParams) -> FixedRange:
    """A range as two moments by the server's clock, for a link that means the same whenever it is opened."""
    until = time.time_ns() if params.to is None else params.to
    check_range(params.since, until)
    return FixedRange(None if params.since is None else iso(params.since), iso(until))


async def _page(_: Request) -> Response:
    return FileResponse(FOLDER / "index.html", headers={"content-security-policy": POLICY})


class _Files(StaticFiles):
    """The page and the icon can be opened from here too, so they need the policy here too."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update({"content-security-policy": POLICY, "cache-control": "no-cache"})
        return response


def routes() -> list[BaseRoute]:
    return [*(Route(path, _page) for path in PAGES), Mount("/static", _Files(directory=FOLDER))]


ENDPOINTS = [
    Endpoint("/api/screen", screen, lookup=True),
    Endpoint("/api/screen/range", fixed_range, lookup=True),
]
