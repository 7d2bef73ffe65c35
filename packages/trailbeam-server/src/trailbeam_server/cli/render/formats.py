"""Answers for programs: JSON and CSV."""

import csv
import json
import sys

import typer

from ..client import CsvRows, Json
from .caveats import remark_on_csv
from .text import remark

_MATCHES = {"looser": "No exact match: these rows are a looser one.", "none": "Nothing matches that value."}


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise typer.BadParameter("pass one of them, not both", param_hint=["--json", "--csv"])


def print_json(answer: Json) -> None:
    """All ASCII, so that no recorded character can act on a terminal."""
    print(json.dumps(answer, indent=2).replace("\x7f", "\\u007f"))


def print_csv(table: CsvRows) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows([table.columns, *table.rows])
    remark_on_csv(table.caveat_codes)
    if table.match in _MATCHES:
        remark(f"{_MATCHES[table.match]} Run it without --csv for the details.")
