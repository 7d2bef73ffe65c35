"""The endpoint that follows one piece of work across topics and queues."""

from collections import Counter
from typing import Annotated, Literal

from trailbeam_server.journeys.answers import Journey
from trailbeam_server.journeys.walk import Start
from trailbeam_server.param_types import TEXT, VERBATIM
from trailbeam_server.store import Reader

from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Parameters
from .searching import TagHashes, search


class OneJourney(Parameters, kw_only=True, frozen=True):
    q: Annotated[str | None, VERBATIM, "Anything as pasted: a tag's value, key=value, any ID, or a URL."] = (
        None
    )
    id: Annotated[str | None, VERBATIM, "An SQS or SNS MessageId, or an EventBridge EventId."] = None
    tag_value: Annotated[str | None, VERBATIM, "A tag's value, recorded plain or hashed."] = None
    tag_key: Annotated[str | None, TEXT, "The key of that tag. Without it, any key."] = None
    tag_hash: TagHashes = ()


def journey(caller: Caller, params: OneJourney) -> Journey:
    """What became of one order or event, from its publish to the last handler, with any missing copy."""
    if [params.q, params.id, params.tag_value].count(None) != 2 or (params.id and params.tag_key):
        raise ApiError(400, "pass either id, or q or tag_value with an optional tag_key")
    with caller.read() as reader:
        found = _find(caller, reader, params)
    for id_, number in Counter(node.id for node in found.nodes).items():
        if number > 1:
            teams = sorted({node.team for node in found.nodes if node.id == id_})
            raise ApiError(400, f"ID {id_!r} is in teams {', '.join(teams)}; pass team")
    return found


def _find(caller: Caller, reader: Reader, params: OneJourney) -> Journey:
    typed = params.q or params.id or params.tag_value or ""
    expects: Literal["id", "tag"] | None = None if params.q else "id" if params.id else "tag"
    match = search(caller, reader, params.tag_hash, typed, params.tag_key, expects)
    if not match.found:
        raise ApiError(404, " ".join([match.message or "", *match.advice]))
    # The walk finds a publish's copies by itself, and they are not what was asked for.
    ids = match.publish_ids + match.message_ids if match.trace_id else match.publish_ids or match.message_ids
    found = reader.journey(Start(ids, match.tag_key, match.tag_values))
    if found is None:
        raise ApiError(404, f"no recorded message or publish has {typed.strip()!r}; a trace may have it")
    found.match = match
    return found


ENDPOINTS = [Endpoint("/api/journey", journey)]
