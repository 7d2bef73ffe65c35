"""Reads which queue or topic a span is about, and what it did there. Each language says so differently."""

import re
from collections.abc import Mapping
from typing import Any

from trailbeam_server.timeline.model.step import Operation, Queue

from .conventions import UNKNOWN, first
from .span import Messaging, SpanKind

SQS, SNS, EVENTBRIDGE = "aws_sqs", "aws.sns", "aws.eventbridge"
_SYSTEMS = {
    **dict.fromkeys((SQS, "aws.sqs", "amazonsqs", "sqs"), SQS),
    **dict.fromkeys((SNS, "aws_sns", "amazonsns", "sns"), SNS),
}
_SYSTEM_KEYS = "messaging.system.name", "messaging.system"
_DESTINATIONS = "messaging.destination.name", "messaging.destination", "messaging.source.name"
# Go puts the whole URL in `server.address`. Other languages put the endpoint there and in `url.full`.
_QUEUE_URLS = (
    "aws.sqs.queue.url",
    "aws.queue_url",
    "aws.queue.url",
    "messaging.url",
    "url.full",
    "server.address",
)
_QUEUE_URL = re.compile(r"[a-z]+://(?P<host>[^/]+)/(?:[^?#]*/)?(?P<account>[0-9]+)/(?P<name>[\w.-]+)/?")
_REGION_IN_HOST = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-[0-9]+)\.")
_ARN = re.compile("arn:[^:]+:(?:sqs|sns):(?P<region>[^:]*):(?P<account>[^:]*):(?P<name>[^:/]+)")
_OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(("send", "publish", "create", "sendmessage", "sendmessagebatch", "publishbatch"), "send"),
    **dict.fromkeys(("receive", "receivemessage"), "receive"),
    **dict.fromkeys(("process", "deliver"), "process"),
}


def messaging_of(attributes: Mapping[str, Any], name: str, kind: SpanKind) -> Messaging | None:
    """Returns what the messaging statistics group a span by, or None if it is not a messaging span."""
    system, stated = system_of(attributes), first(attributes, *_SYSTEM_KEYS)
    if system is None or not (stated or operation_of(attributes, name, kind) != "other"):
        return None
    destination = first(attributes, *_DESTINATIONS, "messaging.kafka.topic", "aws.sns.topic.arn")
    if destination is None and system == SQS and (queue := sqs_queue_of(attributes)):
        destination = queue.name
    operations = "messaging.operation.type", "messaging.operation.name", "messaging.operation"
    return Messaging(system, destination or UNKNOWN, first(attributes, *operations) or kind)


def usual_spelling(system: str) -> str:
    """Returns one spelling for SQS and one for SNS, and any other system as it is."""
    return _SYSTEMS.get(system.lower(), system)


def system_of(attributes: Mapping[str, Any]) -> str | None:
    if system := first(attributes, *_SYSTEM_KEYS):
        return usual_spelling(system)
    # Some calls to AWS name only the service.
    return _SYSTEMS.get((first(attributes, "rpc.service") or "").lower())


def sqs_queue_of(attributes: Mapping[str, Any]) -> Queue | None:
    """Returns the queue, with as much of its region and account as the attributes give."""
    name, region = first(attributes, *_DESTINATIONS), first(attributes, "cloud.region") or ""
    for text in filter(None, (name, *(first(attributes, key) for key in _QUEUE_URLS))):
        if arn := _ARN.fullmatch(text):
            return Queue(arn["name"], arn["region"], arn["account"])
        if url := _QUEUE_URL.fullmatch(text):
            in_host = _REGION_IN_HOST.search(url["host"])
            return Queue(url["name"], in_host[1] if in_host else region, url["account"])
    # Java calls a Lambda batch from several queues by its event source.
    if name is None or name in ("aws:sqs", "multiple_sources", "unknown"):
        return None
    return Queue(name.rstrip("/").rpartition("/")[2] or name, region)


def operation_of(attributes: Mapping[str, Any], name: str, kind: SpanKind) -> Operation:
    if stated := first(
        attributes, "messaging.operation.type", "messaging.operation", "messaging.operation.name"
    ):
        return _OPERATIONS.get(stated.lower(), "other")
    words = re.split("[ .]", name.lower())
    # The name comes before the method, which on Java's process spans is ReceiveMessage.
    for word in (words[-1], words[0], (first(attributes, "rpc.method") or "").rpartition("/")[2].lower()):
        if word in _OPERATIONS:
            return _OPERATIONS[word]
    return "send" if kind == "producer" else "process" if kind == "consumer" else "other"
