"""The endpoint that follows one piece of work across topics and queues."""

from collections import Counter
from typing import Annotated

from trailbeam_server.journeys.answers import Journey
from trailbeam_server.journeys.walk import Start
from trailbeam_server.param_types import TEXT, VERBATIM
from trailbeam_server.store import Reader
from trailbeam_server.timeline.model.hashed_tags import tag_variants

from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Parameters


class OneJourney(Parameters, kw_only=True, frozen=True):
    id: Annotated[str | None, VERBATIM, "An SQS or SNS MessageId, or an EventBridge EventId."] = None
    tag_value: Annotated[str | None, VERBATIM, "A tag's value, recorded plain or hashed."] = None
    tag_key: Annotated[str | None, TEXT, "The key of that tag. Without it, any key."] = None


def journey(caller: Caller, params: OneJourney) -> Journey:
    """What became of one order or event, from its publish to the last handler, with any missing copy."""
    if (params.id is None) == (params.tag_value is None) or (params.id and params.tag_key):
        raise ApiError(400, "pass either id, or tag_value with an optional tag_key")
    with caller.read() as reader:
        found = _find(reader, params, caller.service.hash_key)
    for id_, number in Counter(node.id for node in found.nodes).items():
        if number > 1:
            teams = sorted({node.team for node in found.nodes if node.id == id_})
            raise ApiError(400, f"ID {id_!r} is in teams {', '.join(teams)}; pass team")
    return found


def _find(reader: Reader, params: OneJourney, hash_key: str | None) -> Journey:
    if params.id is not None:
        start, wanted = Start(ids=[params.id.strip()]), f"the ID '{params.id.strip()}'"
    else:
        value = params.tag_value or ""
        start = Start(tag_key=params.tag_key, tag_values=tag_variants(value, hash_key))
        wanted = (
            f"the tag '{params.tag_key}={value}'" if params.tag_key else f"a tag with the value '{value}'"
        )
    if found := reader.journey(start):
        return found
    raise ApiError(404, f"no recorded message or publish has {wanted}")


ENDPOINTS = [Endpoint("/api/journey", journey)]
