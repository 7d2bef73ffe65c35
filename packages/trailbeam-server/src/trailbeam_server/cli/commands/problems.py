"""`trailbeam problems` and `trailbeam check`."""

from datetime import datetime, timedelta
from typing import Annotated

import typer
from typer import Option

from trailbeam_server.param_types import seconds
from trailbeam_server.problems.filters import FILTERS
from trailbeam_server.problems.risks import RISKS

from .. import options
from ..client import DEFAULT_ENDPOINT, Client, Json, path_segment
from ..filter_options import with_filters
from ..render.caveats import print_caveats
from ..render.formats import check_one_format, print_json
from ..render.lists import MORE, print_csv_list
from ..render.problems import print_problem, print_problems, print_risks
from ..render.text import Console, count, remark

INCIDENT_OPEN, CANNOT_TELL = 1, 3
# Lost work keeps a problem open for this long, so a gap in the records can hide one for as long.
CAVEATS_MATTER_FOR = timedelta(hours=24)
_IGNORE_PERIOD = seconds(1, 3650 * 86_400)
# One setting can be wrong on thousands of queues.
RISKS_PER_CODE = 5


def _refuse_empty(filters: Json) -> None:
    for name, value in filters.items():
        # The server would take it for no filter, as when a script's variable is not set.
        if not value.strip():
            raise typer.BadParameter("it is empty", param_hint=f"--{name.replace('_', '-')}")


def _relevant_caveats(answer: Json, filters: Json) -> list[Json]:
    if filters.keys() & {"from", "to"}:
        return list(answer["caveats"])
    since = datetime.fromisoformat(answer["as_of"]) - CAVEATS_MATTER_FOR
    return [
        each for each in answer["caveats"] if not each["to"] or datetime.fromisoformat(each["to"]) > since
    ]


def _why_unsure(answer: Json, caveats: list[Json]) -> str | None:
    """Returns why an empty list would not mean that all is well, if there is a reason."""
    if not answer["records_match"]:
        return "no record matches the filters. `trailbeam queues` lists what is recorded."
    if not answer["exact"]:
        return "the server could not examine every message."
    if caveats:
        return "records may be missing. To judge only the time since then, pass --since."
    return None


def _of_kind(kind: str, problems: list[Json]) -> list[Json]:
    return [each for each in problems if each["kind"] == kind]


def _print_list(answer: Json, filters: Json) -> None:
    console, caveats = Console(), _relevant_caveats(answer, filters)
    incidents, risks = _of_kind("incident", answer["problems"]), _of_kind("risk", answer["problems"])
    unsure = _why_unsure(answer, caveats)
    print_problems(console, incidents)
    if not (incidents or risks):
        if unsure:
            console.paragraph(f"Cannot tell whether there is a problem: {unsure}", "doubt")
        else:
            console.paragraph("No problem matches." if filters else "No problem is open.")
    elif not incidents and unsure and not filters.keys() & {"kind", "code"}:
        console.paragraph(f"Cannot tell whether there is an incident: {unsure}", "doubt")
        console.line()
    elif incidents and risks:
        console.line()
    print_risks(console, risks, {} if answer["more"] else answer["risk_counts"])
    if incidents or risks:
        console.line()
        console.paragraph("For the cause and the next step: trailbeam problems ID", "dim")
    if incidents and not answer["exact"]:
        console.paragraph("The server could not examine every message, so there may be more.", "doubt")
    print_caveats(console, caveats)
    if answer["more"]:
        remark(MORE)


def _ignore_body(period: str) -> Json:
    if period.strip().lower() == "forever":
        return {}
    try:
        return {"for_s": _IGNORE_PERIOD.parse(period.strip())}
    except ValueError:
        raise typer.BadParameter(
            "it must be a period such as 2h, or forever", param_hint="--ignore"
        ) from None


@with_filters(FILTERS)
def problems(
    problem_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this problem.")] = None,
    *,
    filters: Json,
    ignore: Annotated[
        str | None, Option("--ignore", metavar="PERIOD", help="Ignore the problem ID: 2h, or forever.")
    ] = None,
    unignore: Annotated[bool, Option("--unignore", help="Stop ignoring the problem ID.")] = False,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """List what is wrong, worst first, and then the risks. Or show one problem."""
    check_one_format(as_json, as_csv)
    _refuse_empty(filters)
    if (ignore is not None) + unignore > (problem_id is not None):
        raise typer.BadParameter("pass a problem's ID and one of them", param_hint=["--ignore", "--unignore"])
    if problem_id is not None and (filters or as_csv or not problem_id.strip()):
        raise typer.BadParameter("pass one ID, without filters or --csv", param_hint="ID")
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv:
            print_csv_list(client.csv_listing("/api/problems", filters, most))
            return
        if problem_id is None:
            few = {} if as_json or no_limit or "code" in filters else {"risks_per_code": RISKS_PER_CODE}
            answer = client.listing("/api/problems", "problems", filters | few, most)
        else:
            path = f"/api/problems/{path_segment(problem_id.strip())}"
            if ignore is not None:
                client.change("POST", f"{path}/ignore", _ignore_body(ignore))
            elif unignore:
                client.change("DELETE", f"{path}/ignore")
            answer = client.get(path)
    if as_json:
        print_json(answer)
    elif problem_id is None:
        _print_list(answer, filters)
    else:
        print_problem(Console(), answer)


def _check_filters(filters: Json, risks: bool) -> Json:
    """Returns the filters to ask with. Refuses those that leave out all that the check looks for."""
    if "open" not in filters.get("status", "open").lower():
        raise typer.BadParameter("it must include open", param_hint="--status")
    if not risks and (filters.get("kind", "").strip().lower() == "risk" or filters.get("code") in RISKS):
        raise typer.BadParameter("a check for risks needs --risks", param_hint=["--kind", "--code"])
    severities = filters.get("severity", "critical").lower()
    if "warning" in severities and "critical" not in severities:
        # Otherwise a check would pass once its warning had become critical.
        return filters | {"severity": f"{severities},critical"}
    if not (risks or "critical" in severities):
        raise typer.BadParameter("it must include critical or warning", param_hint="--severity")
    return filters


def _unobserved_queues(client: Client, filters: Json) -> tuple[list[Json], int]:
    """Returns the reports of the matching queues whose health is unknown now, and how many it passed over.

    Dead letters that nobody polls do not count, because each is in a problem.
    """
    if "queue" not in filters and filters.keys() & {"service_name", "service_version"}:
        return [], 0
    # A longer range would add only its caveats, and those that matter came with the problems.
    asked = {name: filters.get(name) for name in ("queue", "region", "account")}
    reports = client.queues(asked | {"from": "1s", "series": "false"})["queues"]
    unknown = [each for each in reports if each["health"] == "unknown" and not _holds_only_dead_letters(each)]
    if "queue" in filters or not any(each["aws_only"] for each in unknown):
        return unknown, 0
    # `sync` sees every queue of an account, and a plain check would never pass if each needed the SDK.
    # A queue that held dead letters still counts: a stale count raises no alarm, but they may still be there.
    dead = client.listing(
        "/api/problems", "problems", asked | {"code": "dead_lettered", "status": "open"}, None
    )
    holding = {name for each in dead["problems"] for name in each["dead_letter_queues"]}
    judged = [each for each in unknown if not each["aws_only"] or each["name"] in holding]
    return judged, len(unknown) - len(judged)


def _holds_only_dead_letters(report: Json) -> bool:
    dead_letters = sum(group["messages"] for group in report["dead_letters"])
    return bool(dead_letters and dead_letters >= report["stuck"])


@with_filters(FILTERS)
def check(
    *,
    filters: Json,
    risks: Annotated[bool, Option("--risks", help="Also fail for an open risk.")] = False,
    as_json: options.AsJson = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Exit with 1 while an incident of warning or worse is open, and with 3 if that cannot be told."""
    _refuse_empty(filters)
    filters = _check_filters(filters, risks)
    with Client(endpoint, token, team) as client:
        try:
            asked = filters | {"fresh": "true"} | ({} if risks else {"kind": "incident"})
            answer = client.listing("/api/problems", "problems", asked, None)
            failing = [
                each
                for each in answer["problems"]
                if each["status"] == "open"
                and (risks if each["kind"] == "risk" else each["severity"] != "info")
            ]
            caveats = _relevant_caveats(answer, filters)
            unsure = _why_unsure(answer, caveats)
            unobserved, passed_over = ([], 0) if failing or unsure else _unobserved_queues(client, filters)
        except typer.TyperException as error:
            error.exit_code = CANNOT_TELL
            raise
    if unobserved:
        first, others = unobserved[0], len(unobserved) - 1
        also = f" (and {count(others, 'other queue')})" if others else ""
        unsure = f"the health of {first['name']}{also} is unknown. {first['health_reason']}"
    if failing:
        exit_code, verdict = INCIDENT_OPEN, f"{count(len(failing), 'problem is', 'problems are')} open."
    elif unsure:
        exit_code, verdict = CANNOT_TELL, f"Cannot tell: {unsure}"
    else:
        scope, also = " that matches" if filters else "", ", nor any risk" if risks else ""
        exit_code, verdict = 0, f"No incident of warning or worse{scope} is open{also}."
        if passed_over:
            verdict += f" This leaves out {count(passed_over, 'queue')} on which nothing is recorded."
    if as_json:
        print_json(answer | {"problems": failing, "caveats": caveats, "verdict": verdict})
    else:
        console = Console()
        console.paragraph(verdict, {INCIDENT_OPEN: "bad", CANNOT_TELL: "doubt"}.get(exit_code, "good"))
        print_problems(console, _of_kind("incident", failing))
        print_risks(console, _of_kind("risk", failing), answer["risk_counts"], RISKS_PER_CODE)
        print_caveats(console, caveats)
    raise typer.Exit(exit_code)
