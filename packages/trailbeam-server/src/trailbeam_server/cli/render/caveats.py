"""Caveats: the server's reasons to doubt that an answer is complete."""

from collections.abc import Collection

from ..client import Json
from .text import Console, remark

MAX_SHOWN = 5

_IN_CSV = {
    "records_lost": "SDKs lost records in this range",
    "server_down": "the server was down in this range",
    "not_recorded": "no SDK records these queues",
    "unknown_queue": "nothing is recorded for that queue",
    "not_all_examined": "no message has that tag, or a value is on too many to check",
    "list_changed": "the list changed too much while it was read",
}
# The commands for traces explain these in the server's own words.
_OF_TRACES = {"approximate", "partial"}


def print_caveats(console: Console, caveats: list[Json]) -> None:
    for caveat in caveats[:MAX_SHOWN]:
        console.paragraph(caveat["message"], lead=[("Caveat: ", "finding")], hang="  ")
    if more := len(caveats[MAX_SHOWN:]):
        console.paragraph(f"And {more:,} earlier; --json lists them all.", "dim")


def remark_on_csv(codes: Collection[str]) -> None:
    """CSV has no room for caveats, so the server names only their codes."""
    if codes := set(codes) - _OF_TRACES:
        reasons = "; ".join(_IN_CSV.get(code, code) for code in sorted(codes))
        remark(f"Rows may be missing: {reasons}. Run it without --csv for the details.")
