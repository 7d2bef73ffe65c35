"""The IDs in a received body's envelope, which name the publish that the message is a copy of."""

from typing import NamedTuple

from ..model.publish import Topic, topic_of_arn
from .digest import Digest

# SDKs that record no envelope attributes give the same IDs as these tags, once any tag is configured.
SNS_TAG = "sns_message_id"
EVENT_TAG = "eventbridge_event_id"


class Envelope(NamedTuple):
    id: str
    topic: Topic  # its name is empty if the envelope does not give it


def envelopes_of(digest: Digest) -> list[Envelope]:
    """Returns the message's envelopes, outermost first. An event that came through SNS has two."""
    receives = [each.receive for queue in digest.by_queue.values() for each in (queue.first, queue.last)]
    tags = dict(sorted(digest.tags))
    sns_id = next((step.sns_message_id for step in receives if step.sns_message_id), tags.get(SNS_TAG))
    event_id = next((step.event_id for step in receives if step.event_id), tags.get(EVENT_TAG))
    arn = next((step.topic_arn for step in receives if step.topic_arn), "")
    found = [Envelope(sns_id, topic_of_arn(arn))] if sns_id else []
    return [*found, Envelope(event_id, Topic("aws.eventbridge", ""))] if event_id else found
