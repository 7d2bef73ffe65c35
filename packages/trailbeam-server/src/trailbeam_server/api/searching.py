"""What the endpoints that take a pasted value have in common."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import structs

from trailbeam_server.param_types import ParamType
from trailbeam_server.search.answers import Match
from trailbeam_server.search.matching import Question
from trailbeam_server.store import Reader
from trailbeam_server.timeline.findings.phrases import listed
from trailbeam_server.timeline.model.hashed_tags import is_hashed
from trailbeam_server.timeline.response.receipts import erased_message, sentence_about

from .endpoint import Caller

MAX_RECEIPTS = 100
MAX_TAG_HASHES = 200


def _tag_hash(typed: str) -> tuple[str, str]:
    hashed, _, value = typed.partition("=")
    if not (is_hashed(hashed) and value):
        raise ValueError("a hash and its value, as hmac:HEX=VALUE")
    return value, hashed


_TAG_HASH = ParamType(
    _tag_hash,
    {"type": "string", "pattern": "^hmac:[0-9a-f]{32}=.+$"},
    max_values=MAX_TAG_HASHES,
    verbatim=True,
)


TagHashes = Annotated[
    tuple[tuple[str, str], ...],
    _TAG_HASH,
    "Seldom needed: a searched value's hash, under a key that the server lacks. The terminal sends it.",
]


def search(
    caller: Caller,
    reader: Reader,
    hashes: Iterable[tuple[str, str]],
    typed: str,
    tag_key: str | None,
    expects: Literal["tag", "id"] | None,
) -> Match:
    return reader.search(Question(typed, tag_key, expects, caller.service.hash_key, dict(hashes)))


def with_receipts(match: Match, reader: Reader) -> Match:
    """Adds the receipts that match, since a list holds only messages that still have their steps."""
    by_team = {team: reader.receipts(team).matching(match, MAX_RECEIPTS + 1) for team in reader.teams}
    found = [erased_message(each, team) for team, its in by_team.items() for each in its.latest]
    latest = sorted(found, key=lambda each: (each.last_seen, each.message_id), reverse=True)[:MAX_RECEIPTS]
    sentences = [match.message, sentence_about(latest, more=len(found) > MAX_RECEIPTS) if found else None]
    if not all(its.complete for its in by_team.values()):
        sentences.append("Too many erased messages have this value under other keys to search them all.")
    # Of a message that came back after it was erased, only the receipt may have the tag.
    back = sorted({id_ for its in by_team.values() for id_ in its.came_back} - {*match.message_ids})
    if back:
        sentences.append(f"Came back after being erased: {listed(back)}.")
    message = " ".join(filter(None, sentences)) or None
    return structs.replace(match, receipts=latest, message_ids=match.message_ids + back, message=message)
