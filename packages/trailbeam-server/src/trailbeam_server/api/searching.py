"""What the endpoints that take a pasted value have in common."""

from collections.abc import Iterable
from typing import Annotated, Literal

from trailbeam_server.param_types import ParamType
from trailbeam_server.search.answers import Match
from trailbeam_server.search.matching import Question
from trailbeam_server.store import Reader

from .endpoint import Caller

MAX_TAG_HASHES = 200


def _tag_hash(typed: str) -> tuple[str, str]:
    hashed, _, value = typed.partition("=")
    if not (hashed.startswith("hmac:") and value):
        raise ValueError("a hash and the value that it is of, as hmac:HEX=VALUE")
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
