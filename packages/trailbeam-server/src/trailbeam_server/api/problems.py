"""The list of problems, one problem, and ignoring one."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, defstruct, structs
from starlette.requests import Request
from starlette.responses import Response

from trailbeam_server import param_types as types
from trailbeam_server.problems.answers import Problem, ProblemDetail, ProblemList, Status
from trailbeam_server.problems.filters import FILTERS
from trailbeam_server.problems.query import Position, ProblemQuery, position_of
from trailbeam_server.store import Reader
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
_BY_DEFAULT: tuple[Status, ...] = ("open",)


class Listing(Parameters, kw_only=True, frozen=True):
    fresh: Annotated[
        bool, types.FLAG, "Count afresh. Otherwise a large store's answer may be up to 30 s old."
    ] = False
    risks_per_code: Annotated[
        int | None, types.integer(1, 1000), "List only this many risks of each code. risk_counts counts all."
    ] = None
    limit: Annotated[int, types.integer(1, 1000), "The most problems on a page."] = 100
    cursor: Annotated[Position | None, types.cursor_of(Position), "The next_cursor of the page before."] = (
        None
    )
    format: Format = "json"


if TYPE_CHECKING:
    ProblemFilters = Listing
else:
    _FIELDS = [(each.name, Annotated[Any, each.type, each.description], None) for each in FILTERS]
    ProblemFilters = defstruct("ProblemFilters", _FIELDS, bases=(Listing,), kw_only=True, frozen=True)


class OneProblem(Parameters, kw_only=True, frozen=True):
    id: Annotated[str, types.PROBLEM_ID, "The problem's ID."]


class Ignore(Struct, forbid_unknown_fields=True):
    """Without `for_s`, the problem is ignored for good."""

    for_s: Annotated[float, Meta(gt=0, le=MAX_IGNORE_S)] | None = None


def _query_of(params: ProblemFilters) -> ProblemQuery:
    given = {each.name: getattr(params, each.name) for each in FILTERS}
    queue = given["queue"]
    check_range(given["from"], given["to"])
    try:
        region, account = types.region_and_account(given["region"], given["account"], filter(None, [queue]))
    except ValueError as error:
        raise ApiError(400, str(error)) from None
    return ProblemQuery(
        queue=queue.name if queue else None,
        region=region,
        account=account,
        service_name=given["service_name"],
        service_version=given["service_version"],
        kind=given["kind"],
        code=given["code"],
        severities=given["severity"] or (),
        statuses=given["status"] or _BY_DEFAULT,
        since=given["from"],
        until=given["to"],
    )


def _with_few_risks(matching: list[Problem], per_code: int | None) -> tuple[list[Problem], Counter[str]]:
    """Returns the problems without the risks past the limit, and the number of all risks by code."""
    if per_code is None:
        return matching, Counter([each.code for each in matching if each.kind == "risk"])
    kept, counts = [], Counter[str]()
    for each in matching:
        if each.kind == "risk":
            counts[each.code] += 1
        if each.kind == "incident" or counts[each.code] <= per_code:
            kept.append(each)
    return kept, counts


def problems(caller: Caller, params: ProblemFilters) -> ProblemList:
    """What is wrong on a queue, by cause: since when, on which release, and what became of the work.

    Start here from an alarm about a queue or its dead-letter queue. Worst first. After the incidents come
    the risks: settings that may cause one, each with its figures and the value to set.
    """
    query = _query_of(params)
    with caller.read() as reader:
        found = reader.problems(params.fresh)
        matching = [each for each in found.problems if query.matches(each)]
        listed, risk_counts = _with_few_risks(matching, params.risks_per_code)
        rest = [each for each in listed if params.cursor is None or position_of(each) > params.cursor]
        page = rest[: params.limit]
        return ProblemList(
            problems=page,
            next_cursor=types.cursor_text(position_of(page[-1])) if len(rest) > len(page) else None,
            total=len(listed),
            # A risk can come from settings alone, which say nothing about incidents.
            records_match=len(matching) > risk_counts.total() or reader.has_records(query),
            exact=found.exact,
            as_of=iso(found.as_of),
            risk_counts=risk_counts,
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
