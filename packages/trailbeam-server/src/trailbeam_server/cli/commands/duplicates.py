"""`trailbeam duplicates`."""

from typing import Annotated

import typer

from trailbeam_server.lists.repeated_work import answer_about

from .. import options
from ..client import DEFAULT_ENDPOINT, MAX_PAGE, Client, Json
from ..filter_options import with_filters
from ..render.caveats import print_caveats
from ..render.formats import check_one_format, print_json
from ..render.lists import print_csv_list, print_list
from ..render.namesakes import distinct_names, placed
from ..render.text import Console, ago, remark
from ..searching import print_match, tag_hashes

MAX_IDS = 4


@with_filters("duplicates")
def duplicates(
    *,
    by: Annotated[
        str | None,
        typer.Option(
            "--by", metavar="KEY", help="List this tag's values that succeeded in several messages."
        ),
    ] = None,
    filters: Json,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """List messages that were delivered more than once, or with --by, work that was done twice."""
    check_one_format(as_json, as_csv)
    if by is not None and not by.strip():
        raise typer.BadParameter("it is empty; give a tag's key, such as order_id", param_hint="--by")
    asked = filters | {"by": by} | tag_hashes(filters.get("tag_value"))
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv and by and most:
            print_csv_list(client.csv_page("/api/duplicates", asked | {"limit": min(most, MAX_PAGE)})[0])
        elif as_csv:
            print_csv_list(client.csv_listing("/api/duplicates", asked, most))
        elif by:
            _print_repeated_work(_repeated_work(client, asked, most), as_json)
        else:
            print_list(client.messages("/api/duplicates", asked, most), as_json, "No duplicates found.")


def _repeated_work(client: Client, asked: Json, limit: int | None) -> Json:
    """Reads one page, or with no limit every page. A page examines a fixed number of messages."""
    asked = asked | {"limit": min(limit or MAX_PAGE, MAX_PAGE)}
    answer = client.get("/api/duplicates", asked)
    while limit is None and answer["next_cursor"]:
        page = client.get("/api/duplicates", asked | {"cursor": answer["next_cursor"]})
        sums = {name: answer[name] + page[name] for name in ("values", "examined", "undecided")}
        answer = page | sums | {"exact": answer["exact"] and page["exact"]}
        found = len({each["value"] for each in answer["values"]})
        answer["answer"] = answer_about(answer["by"], found, answer["examined"], answer["undecided"])
    return answer | {"more": answer["next_cursor"] is not None}


def _print_repeated_work(answer: Json, as_json: bool) -> None:
    if as_json:
        print_json(answer)
        return
    console, values = Console(), answer["values"]
    print_match(console, answer["match"])
    console.paragraph(answer["answer"], "bold")
    if values:
        names = distinct_names(placed(each["queue"], each) for each in values)
        rows = [
            [
                each["value"],
                names[placed(each["queue"], each)],
                f"{each['messages']:,}{'' if each['exact'] else '+'}",
                ago(each["last_seen"]),
            ]
            for each in values
        ]
        notes = [[(" ".join(each["message_ids"][:MAX_IDS]), "dim")] for each in values]
        console.line()
        console.table([["VALUE", "QUEUE", "MESSAGES", "LAST SEEN"], *rows], {2, 3}, notes)
    print_caveats(console, answer["caveats"])
    if answer["more"]:
        remark("Pass --all to examine every message.")
