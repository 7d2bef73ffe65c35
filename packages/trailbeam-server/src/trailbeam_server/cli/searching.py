"""The terminal's part in a search. The server decides what a value means."""

import os

from trailbeam_server.search.pasted import spellings
from trailbeam_server.timeline.model.hashed_tags import hashed_tag

from .client import Json
from .render.text import Console


def tag_hashes(typed: str | None) -> Json:
    """Returns the parameter that lets the server find tags under a hash key that only this process has."""
    hash_key = os.environ.get("TRAILBEAM_HASH_KEY", "").strip()
    if not (typed and hash_key):
        return {}
    return {"tag_hash": [f"{hashed_tag(value, hash_key)}={value}" for value in spellings(typed)]}


def print_match(console: Console, match: Json | None) -> None:
    """Says that a match is looser than what was typed, or what was searched in vain and what to try."""
    if not match or not match["message"]:
        return
    console.paragraph(match["message"], "finding" if match["found"] else "")
    for advice in match["advice"]:
        console.paragraph(advice, lead=[("- ", "dim")], hang="  ")
    if match["found"]:
        console.line()
