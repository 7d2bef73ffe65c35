"""Reads the IDs in the envelope that SNS or EventBridge puts around a message, from a bounded excerpt.

SNS writes Type, MessageId and TopicArn before Message, and EventBridge starts with version, id and
detail-type. So the start of a body is enough, unless its keys were sorted, as moto does: then Message comes
first and the IDs last. The caller's thread only cuts the excerpts, and the exporter's reads them.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

# Room for the longest topic ARN and subject, and then the start of an event in the message.
HEAD_CHARS = 768
# Room for the fields that follow the message when the keys are sorted.
TAIL_CHARS = 2048

# How SNS and EventBridge themselves start an envelope. Testing for these takes half the time of a regex.
_USUAL_STARTS = ('{\n  "Type"', '{"version"')
_match_first_key = re.compile(r'\{\s{0,16}"(?:Type|version|(Message))"').match
# The third character of any body that the regex matches. It rules out most bodies faster than the regex.
_THIRD_CHARACTERS = frozenset('TvM" \t\r\n')
# These are compiled on first use, which spares the cold start of a function that never sees an envelope.
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TOPIC_ARN = r"(?a)arn:[\w-]{1,32}:sns:[\w-]{1,32}:\d{12}:[\w.-]{1,256}"
_MESSAGE_START = r'"Message"\s*:\s*"'
_EVENT_START = rf'\{{\s*"version"\s*:\s*"0"\s*,\s*"id"\s*:\s*"({_UUID})"\s*,\s*"detail-type"\s*:\s*"'


def cut_excerpts(messages: Sequence[Mapping[str, Any]], body_key: str) -> list[str | None] | None:
    """Returns an excerpt of each body that starts like an envelope. It may return None if no body does."""
    excerpts: list[str | None] | None = None
    for index, message in enumerate(messages):
        body = message.get(body_key)
        if type(body) is str and body[2:3] in _THIRD_CHARACTERS:
            excerpts = excerpts or [None] * len(messages)
            excerpts[index] = body[:HEAD_CHARS] if body.startswith(_USUAL_STARTS) else _cut_unusual(body)
    return excerpts


def _cut_unusual(body: str) -> str | None:
    """Returns an excerpt of an envelope with other spacing or with sorted keys. Any other body gives None."""
    first_key = _match_first_key(body)
    if first_key is None:
        return None
    if not first_key.lastindex:
        return body[:HEAD_CHARS]
    # JSON allows a NUL nowhere, so nothing can be parsed across the gap.
    return body if len(body) <= HEAD_CHARS + TAIL_CHARS else f"{body[:HEAD_CHARS]}\0{body[-TAIL_CHARS:]}"


def envelope_attributes(excerpt: str) -> dict[str, str]:
    """Returns the span attributes for the IDs in an excerpt. A body without an envelope gives none."""
    if event := re.match(_EVENT_START, excerpt):
        return {"trailbeam.envelope.event_id": event[1]}
    message = re.search(_MESSAGE_START, excerpt)
    if message is None:
        return {}
    # Each piece is a whole JSON object only if it was cut at the top level, so no nested field is read.
    fields = _parse_object(excerpt[: message.start()] + '"Message":0}')
    if len(fields) == 1:
        fields = _parse_object("{" + excerpt[excerpt.rfind('"MessageId"') :])
    message_id, topic = fields.get("MessageId"), fields.get("TopicArn")
    if fields.get("Type") != "Notification" or not (_fits(_UUID, message_id) and _fits(_TOPIC_ARN, topic)):
        return {}
    attributes = {
        "trailbeam.envelope.sns_message_id": str(message_id),
        "trailbeam.envelope.topic_arn": str(topic),
    }
    if event := re.match(_EVENT_START, excerpt[message.end() :].replace('\\"', '"')):
        attributes["trailbeam.envelope.event_id"] = event[1]
    return attributes


def _parse_object(text: str) -> dict[str, object]:
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _fits(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None
