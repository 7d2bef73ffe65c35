"""`trailbeam find`."""

import shlex
from typing import Annotated

import typer

from .. import options
from ..client import DEFAULT_ENDPOINT, Client, Json, Refusal
from ..filter_options import with_filters
from ..render.formats import check_one_format
from ..render.journeys import print_journey
from ..render.lists import print_csv_list, print_list
from ..render.text import Console
from ..searching import print_match, tag_hashes


@with_filters("messages")
def find(
    value: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="A tag's value, KEY=VALUE, any ID, or a page's URL."),
    ] = None,
    *,
    filters: Json,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Find messages by tag, queue or finding, latest first."""
    check_one_format(as_json, as_csv)
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty; leave it out to list every message", param_hint="VALUE")
    for option in ("tag_value", "q"):
        if value and option in filters:
            raise typer.BadParameter(f"pass it or --{option.replace('_', '-')}, not both", param_hint="VALUE")
    asked = {"q": value} | filters | tag_hashes(value or filters.get("tag_value") or filters.get("q"))
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv:
            print_csv_list(client.csv_listing("/api/messages", asked, most))
            return
        answer = client.messages("/api/messages", asked, most)
        if value and not as_json and answer["match"]["found"] and filters.keys() <= {"tag_key"}:
            _print_found(client, answer, asked)
        else:
            print_list(answer, as_json, "No message matches.")


def _print_found(client: Client, answer: Json, asked: Json) -> None:
    """Prints a search's messages, and what their list cannot show: a publish, or a copy that is missing."""
    try:
        journey = None if answer["more"] else client.get("/api/journey", asked)
    except Refusal as refusal:
        if refusal.status not in (400, 404):
            raise
        journey = None
    console, match, typed = Console(), answer["match"], shlex.quote(asked["q"].strip())
    if journey and not answer["messages"]:
        print_match(console, match)
        print_journey(console, journey, everything=False)
        return
    traces = f"get {match['trace_id']}" if match["trace_stored"] else f"list {typed}"
    print_list(answer, False, f"No message has it. For its traces: trailbeam traces {traces}")
    if journey and any(node["type"] in ("publish", "missing") for node in journey["nodes"]):
        console.line()
        console.paragraph(journey["answer"], "bold")
        console.paragraph(f"For the whole tree: trailbeam journey {typed}", "dim")
