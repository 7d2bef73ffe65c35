"""The publishes that one queue shows no copy of: those that probably wait there, or that never arrived."""

from collections.abc import Iterator
from typing import NamedTuple

from trailbeam_server.timeline.findings.phrases import counted
from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.links import topic_link

from .answers import MissingReason
from .linking import Linker
from .missing import MissingCopy
from .reading import MAX_ARRIVALS, ids_in
from .records import PublishRecord
from .subscriptions import Subscriber, may_feed, synced_subscribers, synced_topics

MAX_WAITING_COUNTED = 10_000
MAX_UNDELIVERED_EXAMINED = 100
# At each end of a run of publishes, this many are examined one by one.
_EXAMINED = 10


class Waiting(NamedTuple):
    topic: Topic
    publishes: int  # up to `MAX_WAITING_COUNTED`
    earliest: int

    def describe(self) -> str:
        at_least = "at least " if self.publishes == MAX_WAITING_COUNTED else ""
        amount = counted(self.publishes, "publish", "publishes")
        return f"{at_least}{amount} to topic {self.topic.name} probably waiting"


class Undelivered(NamedTuple):
    subscriber: Subscriber
    publishes: list[PublishRecord]  # latest first
    exact: bool  # false if there may be earlier ones


def waiting_in(queue: Queue, linker: Linker) -> Iterator[Waiting]:
    """Yields each topic whose latest publishes are probably waiting in the queue, and how many."""
    records, since = linker.records, _received_up_to(queue, linker) + 1
    if not records.lookup.exist:
        return
    for topic, learned in _topics_of(queue, linker, MAX_ARRIVALS).items():
        if topic.kind == "bus":
            continue
        link = topic_link(topic)
        found = records.publishes(ids_in(records.lookup.linked(link, _EXAMINED, since)))
        found += records.publishes(ids_in(records.lookup.linked(link, _EXAMINED, since, oldest_first=True)))
        waits = {each: _reason(each, queue, linker, learned) == "probably_waiting" for each in found}
        if any(waits.values()):
            count = records.lookup.count_linked(link, since, MAX_WAITING_COUNTED)
            others = sum(not each for each in waits.values()) if count < MAX_WAITING_COUNTED else 0
            yield Waiting(topic, count - others, min(each.time for each in waits if waits[each]))


def may_hold_publishes_of(queue: Queue, until: int, linker: Linker) -> list[Topic]:
    """Returns the topics and buses with a publish up to this time that may still be in the queue.

    Unlike `waiting_in`, this includes publishes that a filter may have dropped.
    """
    records, since, found = linker.records, _received_up_to(queue, linker) + 1, []
    for topic, learned in _topics_of(queue, linker, _EXAMINED).items() if since <= until else ():
        for publish in records.publishes(ids_in(records.lookup.linked(topic_link(topic), 1, since, until))):
            missing = _missing_copy(publish, queue, linker, learned)
            if missing and not publish.erased_on(queue) and missing.why_waiting():
                found.append(topic)
    return found


def _received_up_to(queue: Queue, linker: Linker) -> int:
    """Returns the send time up to which every message has been received, purged or has expired."""
    context = linker.context
    facts = context.facts(queue)
    times = [context.now - facts.retention]
    times += [end for _, end in facts.purges]
    if facts.last_empty_poll:
        times.append(facts.last_empty_poll.time - context.delay(queue))
    if facts.newest_receive:
        times.append(facts.newest_receive.sent_before or 0)
    if facts.aws:
        times.append(facts.aws.emptied_at)
    return max(times)


def _topics_of(queue: Queue, linker: Linker, sample: int) -> dict[Topic, Subscriber | None]:
    """Returns the queue's topics and buses, each with any subscriber that its latest messages show."""
    records = linker.records
    topics: dict[Topic, Subscriber | None] = {
        topic: None for topic, queues in synced_topics(linker.context).items() if queue in queues
    }
    messages = records.messages(records.lookup.arrivals(queue, 0, sample, latest=True))
    records.publishes([each.id for message in messages for each in message.envelopes])  # in one query
    for message in messages:
        origin = linker.origin_of(message)
        if origin and isinstance(origin.record, PublishRecord) and not topics.get(origin.record.destination):
            topics[origin.record.destination] = Subscriber(queue, without_envelope=origin.link != "envelope")
    return dict(sorted(topics.items(), key=lambda item: item[0]))


def _reason(
    publish: PublishRecord, queue: Queue, linker: Linker, learned: Subscriber | None = None
) -> MissingReason | None:
    """Returns why the queue shows no copy of the publish, or None if it has one or should not get one."""
    missing = _missing_copy(publish, queue, linker, learned)
    return missing.verdict().reason if missing else None


def _missing_copy(
    publish: PublishRecord, queue: Queue, linker: Linker, learned: Subscriber | None
) -> MissingCopy | None:
    subscriber = _synced(publish, queue, linker) or (may_feed(publish, queue, linker.context) and learned)
    if not subscriber or _reached(publish, queue, linker):
        return None
    return MissingCopy(publish, subscriber, linker)


def _synced(publish: PublishRecord, queue: Queue, linker: Linker) -> Subscriber | None:
    return next((each for each in synced_subscribers(publish, linker.context) if each.queue == queue), None)


def _reached(publish: PublishRecord, queue: Queue, linker: Linker) -> bool:
    return any(copy.destination.may_be(queue) for copy in linker.copies_of(publish))


def undelivered(linker: Linker) -> Iterator[Undelivered]:
    """Yields the publishes that never arrived, for each subscription that has any."""
    for topic, queues in synced_topics(linker.context).items() if linker.records.lookup.exist else ():
        for queue, aws in queues.items() if topic.kind == "topic" else ():
            poll = linker.context.facts(queue).last_empty_poll
            seen = [
                each.last_seen
                for each in aws.subscriptions
                if each.value.topic == topic.name and not each.value.filter_policy
            ]
            if poll and seen and (found := _undelivered(topic, queue, min(poll.time, max(seen)), linker)):
                yield found


def _undelivered(topic: Topic, queue: Queue, until: int, linker: Linker) -> Undelivered | None:
    """Returns the publishes that never arrived, from the latest before `until` back to one that did."""
    records, lost = linker.records, list[PublishRecord]()
    until -= linker.context.delay(queue)
    ids = ids_in(records.lookup.linked(topic_link(topic), MAX_UNDELIVERED_EXAMINED, until=until))
    examined = 0
    # They are read one by one, since the first has usually arrived.
    for examined, publish in enumerate((each for id_ in ids for each in records.publishes([id_])), 1):
        if (
            _reached(publish, queue, linker)
            or publish.erased_on(queue)
            or (examined > _EXAMINED and not lost)
        ):
            break
        if _reason(publish, queue, linker) == "never_arrived":
            lost.append(publish)
    subscriber = _synced(lost[0], queue, linker) if lost else None
    return subscriber and Undelivered(subscriber, lost, exact=examined < MAX_UNDELIVERED_EXAMINED)
