"""The list of problems, one problem, and ignoring one."""

from typing import Annotated, get_args

from msgspec import Meta, Struct, field, structs
from starlette.requests import Request
from starlette.responses import Response

from trailbeam_server import param_types as types
from trailbeam_server.problems.answers import Problem, ProblemDetail, ProblemList, Severity, Status
from trailbeam_server.problems.query import Position, ProblemQuery, position_of
from trailbeam_server.store import Reader
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso

from . import csv_tables
from .access import Authorizer
from .bodies import read_json
from .endpoint import Caller, Endpoint
from .errors import ApiError, json_response
from .executor import BoundedExecutor
from .parameters import Format, Parameters, check_range, parse

IGNORE_PATH = "/api/problems/{id}/ignore"
MAX_IGNORE_S = 3650 * 86_400
MAX_BODY_BYTES = 1024


class ProblemFilters(Parameters, kw_only=True, frozen=True):
    queue: Annotated[
        Queue | None, types.QUEUE, "A queue's name, URL or ARN: the source, or its dead-letter queue."
    ] = None
    region: Annotated[str | None, types.TEXT, "The queue's region."] = None
    account: Annotated[str | None, types.TEXT, "The queue's AWS account."] = None
    service_name: Annotated[str | None, types.TEXT, "This service had failures."] = None
    service_version: Annotated[str | None, types.TEXT, "This release had failures."] = None
    severity: Annotated[
        tuple[Severity, ...], types.several(*get_args(Severity)), "Any of these, separated by commas."
    ] = ()
    status: Annotated[
        tuple[Status, ...],
        types.several(*get_args(Status)),
        "Any of these, separated by commas. By default, open.",
    ] = ()
    since: Annotated[
        int | None, types.TIMESTAMP, "Is open, or last happened at or after this time, such as 2h (ago)."
    ] = field(default=None, name="from")
    until: Annotated[int | None, types.TIMESTAMP, "Began before this time."] = field(default=None, name="to")
    fresh: Annotated[
        bool, types.FLAG, "Count afresh. Otherwise a large store's answer may be up to 30 s old."
    ] = False
    limit: Annotated[int, types.integer(1, 1000), "The most problems on a page."] = 100
    cursor: Annotated[Position | None, types.cursor_of(Position), "The next_cursor of the page before."] = (
        None
    )
    format: Format = "json"


class OneProblem(Parameters, kw_only=True, frozen=True):
    id: Annotated[str, types.PROBLEM_ID, "The problem's ID."]


class Ignore(Struct, forbid_unknown_fields=True):
    """Without `for_s`, the problem is ignored for good."""

    for_s: Annotated[float, Meta(gt=0, le=MAX_IGNORE_S)] | None = None


def _query_of(params: ProblemFilters) -> ProblemQuery:
    check_range(params.since, params.until)
    try:
        region, account = types.region_and_account(
            params.region, params.account, filter(None, [params.queue])
        )
    except ValueError as error:
        raise ApiError(400, str(error)) from None
    return ProblemQuery(
        queue=params.queue.name if params.queue else None,
        region=region,
        account=account,
        service_name=params.service_name,
        service_version=params.service_version,
        severities=params.severity,
        statuses=params.status or ("open",),
        since=params.since,
        until=params.until,
    )


def problems(caller: Caller, params: ProblemFilters) -> ProblemList:
    """What is wrong on a queue, by cause: since when, on which release, and what became of the work.

    Start here from an alarm about a queue or its dead-letter queue. Worst first.
    """
    query = _query_of(params)
    with caller.read() as reader:
        found = reader.problems(params.fresh)
        matching = [each for each in found.problems if query.matches(each)]
        rest = [each for each in matching if params.cursor is None or position_of(each) > params.cursor]
        page = rest[: params.limit]
        return ProblemList(
            problems=page,
            next_cursor=types.cursor_text(position_of(page[-1])) if len(rest) > len(page) else None,
            records_match=bool(matching) or reader.has_records(query),
            exact=found.exact,
            as_of=iso(found.as_of),
            caveats=reader.caveats(
                [query.queue] if query.queue else [],
                query.region,
                query.account,
                query.since,
                query.until,
                (query.service_name, query.service_version),
            ),
        )


def problem(caller: Caller, params: OneProblem) -> ProblemDetail:
    """One problem, with its time series, example messages, a failed call tree and common tag values."""
    with caller.read() as reader:
        found = _find(reader, params.id)
        since = types.TIMESTAMP.parse(found.first_seen)
        caveats = reader.caveats([found.queue], found.region, found.account, since)
        return structs.replace(
            reader.problem_detail(found),
            can_ignore=caller.may_triage,
            caveats=[each for each in caveats if each.team in (None, found.team)],
        )


def _find(reader: Reader, problem_id: str) -> Problem:
    # A message may link to a problem that began after the latest evaluation.
    for fresh in (False, True):
        found = reader.problems(fresh)
        for each in found.problems:
            if each.id == problem_id:
                return each
        if found.as_of == reader.now:
            break
    raise ApiError(
        404,
        f"no problem with ID '{problem_id}'; it may be over, or its messages erased",
    )


async def ignoring(authorizer: Authorizer, executor: BoundedExecutor, request: Request) -> Response:
    """Ignores a problem on POST, and stops ignoring it on DELETE."""
    caller = await authorizer.caller(request, "triage")
    params = parse(OneProblem, [*request.query_params.multi_items(), *request.path_params.items()])
    body = await read_json(request, Ignore, MAX_BODY_BYTES) if request.method == "POST" else None
    return json_response(
        await executor.run(lambda: _set_ignored(caller.for_team(params.team), params.id, body), caller.teams)
    )


def _set_ignored(caller: Caller, problem_id: str, body: Ignore | None) -> Problem:
    with caller.read() as reader:
        team, now = _find(reader, problem_id).team, reader.now
    if body is None:
        caller.service.store.stop_ignoring(team, problem_id)
    else:
        until = None if body.for_s is None else now + int(body.for_s * SECOND)
        caller.service.store.ignore_problem(team, problem_id, until)
    with caller.for_team(team).read() as reader:
        return _find(reader, problem_id)


ENDPOINTS = [
    Endpoint("/api/problems", problems, csv=csv_tables.PROBLEMS),
    Endpoint("/api/problems/{id}", problem),
]
