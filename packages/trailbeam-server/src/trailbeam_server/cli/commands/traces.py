"""`trailbeam traces list`, `get` and `operations`."""

import re
from typing import Annotated

import typer
from typer import Option

from trailbeam_server.param_types import unknown_name

from .. import options
from ..catalog import operations_of
from ..client import DEFAULT_ENDPOINT, Client, Json, Refusal
from ..render.formats import check_one_format, print_csv, print_json
from ..render.lists import print_csv_list
from ..render.text import Console
from ..render.traces.detail import print_trace
from ..render.traces.tables import print_operations, print_traces, remark_on_operations, remark_on_order
from ..searching import print_match, tag_hashes
from .trace_fetching import fetch_trace

app = typer.Typer(help="Find traces and call trees, and open one.", no_args_is_help=True)

Service = Annotated[str | None, Option("--service", metavar="NAME", help="With a span of this service.")]
Operation = Annotated[
    str | None, Option("--operation", metavar="NAME", help="The root's name, as `operations` gives it.")
]
Search = Annotated[
    str | None, Option("--search", metavar="TEXT", help="Part of the ID, the root's name or a service.")
]
Errors = Annotated[bool, Option("--errors", help="With a span that failed.")]
MinDuration = Annotated[
    str | None, Option("--min-duration", metavar="DURATION", help="Such as 250ms or 1.5s.")
]
MaxDuration = Annotated[
    str | None, Option("--max-duration", metavar="DURATION", help="Such as 250ms or 1.5s.")
]
HttpStatus = Annotated[str | None, Option("--http-status", metavar="CODE", help="Such as 503 or 5xx.")]
Environment = Annotated[str | None, Option("--environment", metavar="NAME", help="In this environment.")]
Filters = Annotated[
    list[str] | None,
    Option(
        "--filter",
        metavar="NAME=VALUE",
        help="Any filter of the API, such as db_system=sqlite. May be repeated.",
    ),
]


def _with_unit(duration: str | None, flag: str) -> str | None:
    """Refuse a duration without a unit: it would mean seconds elsewhere, but milliseconds here."""
    if duration is not None and not re.search(r"\d\s*[^\W\d]", duration):
        raise typer.BadParameter("give a number and its unit, such as 250ms or 1.5s", param_hint=flag)
    return duration


def _parameters(ctx: typer.Context, client: Client, endpoint: str) -> Json:
    """Turn the filter flags of `list` and `operations` into API parameters."""
    given = ctx.params
    asked: Json = {
        "service_name": given["service"],
        "operation": given["operation"],
        "q": given["search"],
        "has_error": given["errors"] or None,
        "min_duration": _with_unit(given["min_duration"], "--min-duration"),
        "max_duration": _with_unit(given["max_duration"], "--max-duration"),
        "http_status_code": given["http_status"],
        "environment": given["environment"],
        "from": given["since"],
        "to": given["until"],
    }
    known = operations_of(client)[endpoint].parameters if given["filters"] else {}
    for typed in given["filters"] or ():
        key, _, value = typed.partition("=")
        name = key.strip().lower().replace("-", "_")
        choices = [each for each in known if each not in ("limit", "cursor", "sort", "team")]
        if name not in choices:
            raise typer.BadParameter(unknown_name("filter", name, choices), param_hint="--filter")
        if not value.strip():
            raise typer.BadParameter(f"write it as {name}=VALUE", param_hint="--filter")
        if name.endswith("span_duration"):
            _with_unit(value, "--filter")
        if known[name]["schema"].get("type") == "array":
            asked.setdefault(name, []).append(value)
        elif asked.get(name) is None:
            asked[name] = value
        else:
            raise typer.BadParameter(f"{name} is given twice, and takes one value", param_hint="--filter")
    return asked


@app.command("list")
def list_(
    ctx: typer.Context,
    value: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="A tag's value, such as an order ID, or KEY=VALUE."),
    ] = None,
    service: Service = None,
    operation: Operation = None,
    search: Search = None,
    errors: Errors = False,
    min_duration: MinDuration = None,
    max_duration: MaxDuration = None,
    http_status: HttpStatus = None,
    environment: Environment = None,
    filters: Filters = None,
    sort: Annotated[
        str | None, Option("--sort", metavar="ORDER", help="newest, duration or span_duration.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """List traces, latest or slowest first."""
    check_one_format(as_json, as_csv)
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty; leave it out to list every trace", param_hint="VALUE")
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        asked = _parameters(ctx, client, "traces")
        if value and "tag_value" in asked:
            raise typer.BadParameter("tag_value is given twice, and takes one value", param_hint="--filter")
        asked = {"tag_value": value, "sort": sort} | asked | tag_hashes(value or asked.get("tag_value"))
        if as_csv:
            print_csv_list(client.csv_listing("/api/traces", asked, most))
            if sort:
                remark_on_order(client.get("/api/traces", asked | {"limit": 1}))
            return
        answer = client.listing("/api/traces", "traces", asked, most)
    if as_json:
        print_json(answer)
        return
    if answer["traces"]:
        print_match(Console(), answer["match"])
    print_traces(answer, by_tag=bool(value))


@app.command()
def get(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID", help="Or a traceparent or X-Ray header.")],
    match: Annotated[
        str | None,
        Option("--match", metavar="TEXT", help="Only spans with this in a name, error or attribute."),
    ] = None,
    errors: Annotated[bool, Option("--errors", help="Only spans that failed or are open.")] = False,
    full: Annotated[bool, Option("--full", help="Whole values, attributes and stack traces.")] = False,
    everything: Annotated[bool, Option("--all", help="Fold nothing.")] = False,
    as_json: options.AsJson = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Print one trace as a tree, with attempts, errors and values."""
    if not trace_id.strip():
        raise typer.BadParameter("it is empty", param_hint="TRACE_ID")
    with Client(endpoint, token, team) as client:
        try:
            fetched = fetch_trace(client, trace_id, match, errors, full, everything or as_json)
        except Refusal as refusal:
            if refusal.status == 404:
                refusal.message += "; `trailbeam show` takes a message ID, and `traces list` a tag's value"
            raise
    if as_json:
        print_json(fetched.as_json())
    else:
        print_trace(Console(), fetched)


@app.command()
def operations(
    ctx: typer.Context,
    sort: Annotated[
        str, Option("--sort", metavar="ORDER", help="last_seen, count, p95 or error_rate.")
    ] = "count",
    service: Service = None,
    operation: Operation = None,
    search: Search = None,
    errors: Errors = False,
    min_duration: MinDuration = None,
    max_duration: MaxDuration = None,
    http_status: HttpStatus = None,
    environment: Environment = None,
    filters: Filters = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=100, metavar="N", help="The most rows.")] = 100,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Count traces, errors and percentiles for each root operation."""
    check_one_format(as_json, as_csv)
    with Client(endpoint, token, team) as client:
        asked = _parameters(ctx, client, "operations") | {"sort": sort, "limit": limit}
        answer = client.get("/api/traces/operations", asked)
        if as_csv:
            print_csv(client.csv_page("/api/traces/operations", asked)[0])
            remark_on_operations(answer)
            return
    if as_json:
        print_json(answer)
    else:
        print_operations(answer)
