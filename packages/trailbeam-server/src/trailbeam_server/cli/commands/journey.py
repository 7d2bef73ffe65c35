"""`trailbeam journey`: the answer, then the tree from each publish or send to its last handler."""

from typing import Annotated

import typer

from .. import options
from ..client import DEFAULT_ENDPOINT, Client
from ..render.formats import print_json
from ..render.journeys import print_journey
from ..render.text import Console
from ..searching import print_match, tag_hashes


def journey(
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="A tag's value, KEY=VALUE, any ID, or a page's URL.")
    ],
    key: Annotated[
        str | None, typer.Option("--key", "--tag-key", metavar="KEY", help="Only a tag with this key.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Fold nothing.")] = False,
    as_json: options.AsJson = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Follow an order from its publish to every queue and handler."""
    if not value.strip():
        raise typer.BadParameter("it is empty", param_hint="VALUE")
    with Client(endpoint, token, team) as client:
        answer = client.get("/api/journey", {"q": value, "tag_key": key} | tag_hashes(value))
    if as_json:
        print_json(answer)
        return
    console = Console()
    print_match(console, answer["match"])
    print_journey(console, answer, everything)
