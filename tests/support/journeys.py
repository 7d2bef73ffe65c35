"""Builders of publishes and their copies, and a way to read a journey at a chosen time."""

from msgspec.structs import replace

from tests.support.aws import PLACE, synced, topic_arn
from tests.support.problems import delivery
from tests.support.steps import at, publish
from tests.support.stores import status
from trailbeam_server.journeys.walk import Start
from trailbeam_server.timeline.model.aws_facts import Subscription
from trailbeam_server.timeline.model.step import Queue

TOPIC = "order-events"


def order(number, **more):
    return {"tags": tuple(sorted({"order_id": f"o-{number}", **more}.items()))}


def published(time, id_, destination=TOPIC, **fields):
    return publish(time, id_, destination, **PLACE | fields)


def copy(id_, time, queue, error=None, **on_receive):
    """A message that SQS accepted at `time` with no recorded send, and that is handled a second later."""
    receive, *rest = delivery(id_, time + 1, 1, error, queue=queue, **PLACE)
    return [replace(receive, sent_timestamp_ms=at(time) // 10**6, **on_receive), *rest]


def enveloped(publish_id, time, queue, **fields):
    envelope = {"sns_message_id": publish_id, "topic_arn": topic_arn(TOPIC)}
    return copy(f"{publish_id}@{queue}", time, queue, **envelope | fields)


def polled(time, queue, long=True):
    """A record of one poll that found the queue empty."""
    fields = {"polls": 1, "empty_polls": 1, "last_empty_long_poll": at(time) if long else None}
    record = status("polls", time, time + 1, service_name="billing", **fields)
    return replace(record, queue=Queue(queue, **PLACE))


def subscribed(store, time, queue, depth=0, **fields):
    synced(store, time, queue, depth, subscriptions=[Subscription(topic_arn(TOPIC), **fields)])


def journey_in(store, id_=None, now=1000, teams=("default",), **tag):
    """Returns the journey of an ID, or of a tag that is given as a keyword."""
    start = Start([id_]) if id_ else Start((), *tag, tag.values())
    with store.read(teams, now=at(now)) as reader:
        return reader.journey(start)


def shape(journey):
    """Returns each node's depth, destination, link or reason for being missing, and work status."""
    return [
        (node.depth, node.destination, node.link or node.reason_code, node.work_status)
        for node in journey.nodes
    ]
