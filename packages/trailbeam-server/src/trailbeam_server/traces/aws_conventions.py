"""Reads which queue or topic a span is about, and what it did there. Each language says so differently."""

import re
from collections.abc import Mapping
from typing import Any

from trailbeam_server.timeline.model.step import Operation, Queue

from .conventions import first
from .span import SpanKind

SQS, SNS, EVENTBRIDGE = "aws_sqs", "aws.sns", "aws.eventbridge"
_SYSTEMS = {
    **dict.fromkeys((SQS, "aws.sqs", "amazonsqs", "sqs"), SQS),
    **dict.fromkeys((SNS, "aws_sns", "amazonsns", "sns"), SNS),
}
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


def system_of(attributes: Mapping[str, Any]) -> str | None:
    """Returns the messaging system, with one spelling for SQS and one for SNS."""
    if system := first(attributes, "messaging.system.name", "messaging.system"):
        return _SYSTEMS.get(system.lower(), system)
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
