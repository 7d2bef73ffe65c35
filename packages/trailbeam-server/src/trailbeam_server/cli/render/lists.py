"""Prints a list of messages, and says when it is cut short or its emptiness proves nothing."""

from ..client import CsvRows, Json
from ..searching import print_match
from .caveats import print_caveats
from .formats import print_csv, print_json
from .summaries import print_summaries
from .text import Console, remark

NONE_IN_THE_RECORDS = "Found none, but that is no all-clear."
MORE = "There may be more: raise --limit, or pass --all."


def print_list(answer: Json, as_json: bool, nothing: str) -> None:
    if as_json:
        print_json(answer)
        return
    console, match = Console(), answer["match"]
    print_match(console, match)
    if answer["messages"]:
        print_summaries(console, answer["messages"])
    elif not match or match["found"]:
        console.paragraph(NONE_IN_THE_RECORDS if answer["caveats"] else nothing)
    print_caveats(console, answer["caveats"])
    if answer["more"]:
        remark(MORE)


def print_csv_list(table: CsvRows) -> None:
    print_csv(table)
    if table.more:
        remark(MORE)
