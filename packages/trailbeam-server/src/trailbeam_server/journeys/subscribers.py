"""The queues that should get a copy of a publish: those that sync shows, and those that got earlier ones."""

from collections import defaultdict

from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, SECOND
from trailbeam_server.timeline.rules.links import topic_link

from .linking import Linker
from .reading import ids_in
from .records import PublishRecord
from .subscriptions import Subscriber, may_feed, synced_subscribers

# A queue that has shown no copy for this long is no longer taken for a subscriber.
LOOK_BACK = 7 * DAY
# A sample has this many of a topic's latest publishes, and of its earliest.
_LATEST, _EARLIEST = 25, 5
# Publishes to one topic that are this close together share a sample.
_SAMPLE_SHARED_WITHIN = 600 * SECOND
_MAX_SAMPLES = 20


class Subscribers:
    def __init__(self, linker: Linker) -> None:
        self._linker, self._records = linker, linker.records
        self._sampled: defaultdict[Topic, list[int]] = defaultdict(list)
        self._noted: set[PublishRecord] = set()
        # For each topic and queue: when a publish reached it, and whether the copy had no envelope.
        self._reached: defaultdict[Topic, dict[Queue, list[tuple[int, bool]]]] = defaultdict(dict)

    def without_copy(self, publish: PublishRecord) -> list[Subscriber]:
        """Returns the subscribers that show no copy of this publish, by name."""
        if publish.failed or not publish.destination.name:
            return []
        found = list(synced_subscribers(publish, self._records.context))
        found += [
            each for each in self._learned(publish) if not any(each.queue.may_be(o.queue) for o in found)
        ]
        reached = {copy.destination for copy in self._linker.copies_of(publish)}
        missing = [each for each in found if not any(each.queue.may_be(queue) for queue in reached)]
        return sorted(missing, key=lambda each: each.queue)

    def _learned(self, publish: PublishRecord) -> list[Subscriber]:
        """Returns the queues that got a copy of one of the topic's recent publishes."""
        topic, time = publish.destination, publish.time
        sampled = self._sampled[topic]
        if (
            not any(abs(time - each) <= _SAMPLE_SHARED_WITHIN for each in sampled)
            and len(sampled) < _MAX_SAMPLES
        ):
            sampled.append(time)
            for earlier in self._sample(topic, time):
                self._note(earlier)
        self._note(publish)
        found = []
        for queue, copies in self._reached[topic].items():
            latest = max((each for each in copies if time - LOOK_BACK <= each[0] <= time), default=None)
            if latest and may_feed(publish, queue, self._records.context):
                found.append(Subscriber(queue, without_envelope=latest[1]))
        return found

    def _note(self, publish: PublishRecord) -> None:
        if publish in self._noted:
            return
        self._noted.add(publish)
        reached = self._reached[publish.destination]
        for copy in self._linker.copies_of(publish):
            enveloped = any(each.id == publish.id for each in copy.envelopes)
            enveloped |= copy.receipt is not None and copy.receipt.origin_link == "envelope"
            reached.setdefault(copy.destination, []).append((publish.time, not enveloped))
        for queue in publish.call.erased_on if publish.call else ():
            reached.setdefault(queue, []).append((publish.time, False))

    def _sample(self, topic: Topic, until: int) -> list[PublishRecord]:
        """Returns the topic's latest publishes up to this time, and older ones at doubling distances.

        The latest alone would not show a queue whose consumer has been down for a while.
        """
        link, linked, since = topic_link(topic), self._records.lookup.linked, until - LOOK_BACK
        found = linked(link, _LATEST, since, until)
        if len(found) == _LATEST:
            while older := linked(link, 1, since, until - 2 * max(until - found[-1][0], 1)):
                found += older
            found += linked(link, _EARLIEST, since, until, oldest_first=True)
        return self._records.publishes(ids_in(found))
