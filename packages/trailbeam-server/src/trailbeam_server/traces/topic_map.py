"""Finds the topic or bus that each message came from, for the service map."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.publish import Publish, Topic, is_in_time_for_copy
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.envelopes import EVENT_TAG, SNS_TAG, envelopes_of


class Route(NamedTuple):
    """The way by which one message reached its queue."""

    topics: list[Topic]  # in order: an event may go from a bus through a topic
    queue: Queue
    time: int  # of its first receive
    evidence: Literal["messages", "bodies"]


class Publishes:
    """One team's accepted publishes, by ID and by body."""

    def __init__(self, some: Iterable[Publish] = ()) -> None:
        self._by_id = {each.id: each for each in some if each.result == "ok"}
        self._by_body: defaultdict[bytes | None, list[Publish]] = defaultdict(list)
        for each in self._by_id.values():
            self._by_body[each.body_fingerprint].append(each)

    def route_of(self, steps: Sequence[Step]) -> Route | None:
        """Returns how the message with these steps was published, if the records show it."""
        if any(step.kind == "send" for step in steps) or not any(map(self._may_name_origin, steps)):
            return None
        digest = digest_of(steps)
        if not digest.by_queue:
            return None
        queue, time = digest.queue(digest.source_queue), digest.by_queue[digest.route[0]].first.receive.end
        named = [
            publish.topic if (publish := self._by_id.get(each.id)) else each.topic
            for each in reversed(envelopes_of(digest))
        ]
        if named:
            topics = [each for each in named if each.name]
            return Route(topics, queue, time, "messages") if named[-1].name else None
        publish = self._with_equal_body(digest)
        return Route([publish.topic], queue, time, "bodies") if publish else None

    def _may_name_origin(self, step: Step) -> bool:
        tagged = any(key in (SNS_TAG, EVENT_TAG) for key, _ in step.tags)
        same_body = step.body_fingerprint is not None and step.body_fingerprint in self._by_body
        return bool(step.sns_message_id or step.event_id or tagged or same_body)

    def _with_equal_body(self, digest: Digest) -> Publish | None:
        """Returns the only publish with this message's body, if it was made at about the right time."""
        for fingerprint in digest.fingerprints:
            found = self._by_body.get(fingerprint, [])
            if len(found) == 1 and is_in_time_for_copy(found[0].time, digest.first_seen):
                return found[0]
        return None
