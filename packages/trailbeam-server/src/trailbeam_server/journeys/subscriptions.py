"""The queues that `trailbeam sync` has shown a topic or bus to feed, at the time of one publish."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from trailbeam_server.timeline.model.aws_facts import AwsFacts, Rule, Seen, Subscription
from trailbeam_server.timeline.model.publish import Topic, topic_of_arn
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules.context import ReadContext

from .records import PublishRecord

T = TypeVar("T")

# Readings this close together may be from one run of sync.
_ONE_RUN = 60 * SECOND


class Subscriber(NamedTuple):
    """A queue that should get a copy of a publish, unless a filter drops it."""

    queue: Queue
    subscription: Subscription | None = None
    rules: tuple[Rule, ...] = ()
    seen_before: bool = False  # sync saw the subscription in this version before the publish
    seen_after: bool = False
    without_envelope: bool = False  # its copies are raw or reshaped


def synced_topics(context: ReadContext) -> dict[Topic, dict[Queue, AwsFacts]]:
    """Returns each topic and bus that sync knows, with the queues that it feeds or once fed."""
    if "topics" not in context.cache:
        found: defaultdict[Topic, dict[Queue, AwsFacts]] = defaultdict(dict)
        for queue, facts in context.queues.items():
            if aws := facts.aws:
                for topic in topics_feeding(queue, aws):
                    found[topic][queue] = aws
        context.cache["topics"] = dict(found)
    topics: dict[Topic, dict[Queue, AwsFacts]] = context.cache["topics"]
    return topics


def topics_feeding(queue: Queue, aws: AwsFacts) -> set[Topic]:
    buses = {Topic("aws.eventbridge", each.value.bus, queue.region, queue.account) for each in aws.rules}
    return buses | {topic_of_arn(each.value.topic_arn) for each in aws.subscriptions}


def synced_subscribers(publish: PublishRecord, context: ReadContext) -> Iterator[Subscriber]:
    for topic, queues in _topics_like(publish.destination, context):
        for queue, aws in queues.items():
            if topic.kind == "bus":
                rules = [
                    each.value
                    for each in _rules_at(publish, aws)
                    if each.value.enabled and each.value.pattern
                ]
                if rules:
                    reshaped = any(rule.loses_envelope for rule in rules)
                    yield Subscriber(queue, rules=tuple(rules), without_envelope=reshaped)
            elif versions := _in_force_at(publish, _versions(topic, aws)):
                # If it changed around the publish, either version may have applied.
                seen = max(versions, key=lambda each: (bool(each.value.filter_policy), each.first_seen))
                if not _subscribed_later(publish, topic, aws, queues):
                    before, after = seen.first_seen <= publish.began, seen.last_seen >= publish.time
                    yield Subscriber(queue, seen.value, (), before, after, bool(seen.value.raw))


def may_feed(publish: PublishRecord, queue: Queue, context: ReadContext) -> bool:
    """Whether the publish can have reached this queue. It can, unless sync shows otherwise."""
    aws, topic = context.facts(queue).aws, publish.destination
    # An event also reaches queues through a topic or another bus, which no rule of theirs shows.
    if aws is None or topic.kind == "bus":
        return True
    if versions := _versions(topic, aws):
        return bool(_in_force_at(publish, versions))
    # Sync lists the topics of a queue's own region and account.
    is_elsewhere = (topic.region, topic.account) != queue.location
    return is_elsewhere or aws.read_at.get("subscriptions", 0) < publish.time


def _topics_like(topic: Topic, context: ReadContext) -> list[tuple[Topic, dict[Queue, AwsFacts]]]:
    key = "topics like", topic
    if key not in context.cache:
        context.cache[key] = [each for each in synced_topics(context).items() if each[0].may_be(topic)]
    found: list[tuple[Topic, dict[Queue, AwsFacts]]] = context.cache[key]
    return found


def _versions(topic: Topic, aws: AwsFacts) -> list[Seen[Subscription]]:
    """Returns each version of the queue's subscription to this topic, past ones included."""
    return [each for each in aws.subscriptions if topic_of_arn(each.value.topic_arn).may_be(topic)]


def _rules_at(publish: PublishRecord, aws: AwsFacts) -> list[Seen[Rule]]:
    on_bus = [each for each in aws.rules if each.value.bus == publish.destination.name]
    names = sorted({each.value.name for each in on_bus})
    return [
        version
        for name in names
        for version in _in_force_at(publish, [each for each in on_bus if each.value.name == name])
    ]


def _in_force_at(publish: PublishRecord, versions: Sequence[Seen[T]]) -> list[Seen[T]]:
    """Returns the versions of one subscription or rule that may have been in force at the publish."""
    versions = sorted(versions, key=lambda each: each.first_seen)
    return [
        each
        for each, previous in zip(versions, [None, *versions], strict=False)
        if (each.ended is None or each.ended > publish.began)
        and (previous is None or previous.last_seen < publish.time)
    ]


def _subscribed_later(
    publish: PublishRecord, topic: Topic, aws: AwsFacts, queues: dict[Queue, AwsFacts]
) -> bool:
    """Whether sync read the topic after the publish, and this queue was not yet among its subscribers."""
    appeared = min(each.first_seen for each in _versions(topic, aws))
    if appeared <= publish.time:
        return False
    watched_since = min(each.first_seen for other in queues.values() for each in _versions(topic, other))
    last_without = appeared - 2 * aws.interval_s * SECOND - _ONE_RUN if aws.interval_s else 0
    return watched_since < appeared - _ONE_RUN and publish.time < max(watched_since, last_without)
