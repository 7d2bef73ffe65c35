"""The span attributes of docs/spans.md, each with the field that it fills and the check of its value."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from trailbeam_server.timeline.model.publish import Publish, System
from trailbeam_server.timeline.model.receipt import OriginLink
from trailbeam_server.timeline.model.status import ConsumerState, StatusKind
from trailbeam_server.timeline.model.step import HandlingState, Kind, Operation, Outcome, Result
from trailbeam_server.timeline.model.times import LATEST, MILLISECOND

from .limits import MAX_COUNT, MAX_NAME, MAX_SECONDS, MAX_TAG_KEY, MAX_TEXT, RejectedError

TAG_PREFIX = "trailbeam.tag."
# A field and its value. Unknown and empty attributes all go to the field UNUSED, which is then dropped.
Reading = tuple[str, Any]
UNUSED = ""
SKIPPED: Reading = (UNUSED, None)


class Attribute(NamedTuple):
    field: str
    check: Callable[[Any], Any]  # returns the field's value, or raises ValueError with what it must be


def text(max_length: int) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if type(value) is not str or len(value) > max_length or "\0" in value:
            raise ValueError(f"a string of at most {max_length} characters, valid Unicode without NUL")
        return value

    return check


def integer(low: int, high: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"an integer from {low} to {high}")
        return value

    return check


def one_of(*choices: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"one of: {', '.join(choices)}")
        return choices[choices.index(value)]

    return check


def flag(value: Any) -> bool:
    if type(value) is not bool:
        raise ValueError("a boolean")
    return value


def keyed_hash(value: Any) -> bytes:
    try:
        if len(value) == 32 and len(digest := bytes.fromhex(value)) == 16:
            return digest
    except (TypeError, ValueError):
        pass
    raise ValueError("32 hex digits")


def _digits(value: Any) -> str:
    if type(value) is not str or not re.fullmatch("[0-9]{0,64}", value):
        raise ValueError("a string of at most 64 digits")
    return value


_name, _text, _via = text(MAX_NAME), text(MAX_TEXT), one_of("lambda")
tag_value = _text
_count, _tick, _sqs_time = integer(0, MAX_COUNT), integer(0, 2**63 - 1), integer(0, LATEST // MILLISECOND)
# Negative values are allowed here, because a call that SQS refused may have asked for one.
_requested_seconds = integer(-MAX_SECONDS, MAX_SECONDS)
_clock_offset = integer(-LATEST // MILLISECOND, LATEST // MILLISECOND)

RESOURCE = {
    "service.name": Attribute("service_name", _name),
    "service.version": Attribute("service_version", _name),
}

_SHARED = {
    "trailbeam.schema_version": Attribute("schema_version", integer(2, 3)),
    "messaging.destination.name": Attribute("queue", _name),
    "cloud.region": Attribute("region", _name),
    "cloud.account.id": Attribute("account", _name),
    "messaging.client.id": Attribute("client_id", _name),
    "trailbeam.key_id": Attribute("key_id", _name),
    "error.type": Attribute("error_type", _text),
    "trailbeam.clock_offset.min_ms": Attribute("clock_offset_min_ms", _clock_offset),
    "trailbeam.clock_offset.max_ms": Attribute("clock_offset_max_ms", _clock_offset),
}

MESSAGE = {
    "trailbeam.kind": Attribute("kind", one_of(*get_args(Kind))),
    **_SHARED,
    "messaging.message.id": Attribute("message_id", _name),
    "trailbeam.handle_hash": Attribute("handle", keyed_hash),
    "trailbeam.body_fingerprint": Attribute("body_fingerprint", keyed_hash),
    "trailbeam.order.scope": Attribute("scope", _name),
    "trailbeam.order.issued": Attribute("issued", _tick),
    "trailbeam.order.returned": Attribute("returned", _tick),
    "trailbeam.result": Attribute("result", one_of(*get_args(Result))),
    "trailbeam.attempts": Attribute("attempts", _count),
    "trailbeam.batch_size": Attribute("batch_size", _count),
    "trailbeam.group_id": Attribute("group_id", _name),
    "trailbeam.sequence_number": Attribute("sequence_number", _digits),
    "trailbeam.delay_s": Attribute("delay_s", _requested_seconds),
    "trailbeam.parent_message_id": Attribute("parent_message_id", _name),
    "trailbeam.receive_count": Attribute("receive_count", integer(1, MAX_COUNT)),
    "trailbeam.sent_timestamp_ms": Attribute("sent_timestamp_ms", _sqs_time),
    "trailbeam.first_receive_timestamp_ms": Attribute("first_receive_timestamp_ms", _sqs_time),
    "trailbeam.dlq_source_queue": Attribute("dlq_source_queue", _name),
    "trailbeam.visibility_timeout_s": Attribute("visibility_timeout_s", _requested_seconds),
    "trailbeam.expects_outcome": Attribute("expects_outcome", flag),
    "trailbeam.via": Attribute("via_lambda", lambda value: bool(_via(value))),
    "trailbeam.time_left_ms": Attribute("time_left_ms", integer(0, MAX_SECONDS * 1000)),
    "faas.invocation_id": Attribute("invocation_id", _name),
    "trailbeam.outcome": Attribute("outcome", one_of(*get_args(Outcome))),
    "trailbeam.error.location": Attribute("error_location", _text),
    "trailbeam.response_fault": Attribute("response_fault", _text),
    "trailbeam.response_fault_code": Attribute("response_fault_code", _name),
    "trailbeam.handling_state": Attribute("handling_state", one_of(*get_args(HandlingState))),
    "trailbeam.follows_failure": Attribute("follows_failure", flag),
    "trailbeam.has_failure_list": Attribute("has_failure_list", flag),
    "trailbeam.batch_index": Attribute("batch_index", _count),
    "trailbeam.handling_started_unix_nano": Attribute("handling_started", integer(0, LATEST)),
    "trailbeam.task_name": Attribute("task_name", _name),
    "trailbeam.countdown_s": Attribute("countdown_s", integer(0, MAX_SECONDS)),
    "trailbeam.operation": Attribute("operation", one_of(*get_args(Operation))),
    "trailbeam.erased": Attribute("erased", one_of("deleted", "not_deleted")),
    "trailbeam.envelope.sns_message_id": Attribute("sns_message_id", _name),
    "trailbeam.envelope.topic_arn": Attribute("topic_arn", _text),
    "trailbeam.envelope.event_id": Attribute("event_id", _name),
}

PUBLISH = {
    "trailbeam.kind": Attribute("kind", one_of("publish")),
    "messaging.system": Attribute("system", one_of(*get_args(System))),
    "messaging.destination.name": Attribute("destination", _name),
    **{key: attribute for key, attribute in MESSAGE.items() if attribute.field in Publish.__struct_fields__},
}

# Only an export holds these.
RECEIPT = {
    "trailbeam.kind": Attribute("kind", one_of("receipt")),
    **{
        key: attribute
        for key, attribute in MESSAGE.items()
        if attribute.field
        in ("schema_version", "message_id", "queue", "region", "account", "via_lambda", "key_id")
    },
    "trailbeam.receipt.received_unix_nano": Attribute("received", integer(1, LATEST)),
    "trailbeam.receipt.send_observed": Attribute("send_observed", flag),
    "trailbeam.receipt.done": Attribute("done", flag),
    "trailbeam.receipt.children": Attribute("children", _count),
    "trailbeam.receipt.origin_id": Attribute("origin_id", _name),
    "trailbeam.receipt.origin_link": Attribute("origin_link", one_of(*get_args(OriginLink))),
}

STATUS = {
    "trailbeam.kind": Attribute("kind", one_of(*get_args(StatusKind))),
    **_SHARED,
    "trailbeam.polls": Attribute("polls", _count),
    "trailbeam.empty_polls": Attribute("empty_polls", _count),
    "trailbeam.failed_polls": Attribute("failed_polls", _count),
    "trailbeam.consumer_state": Attribute("consumer_state", one_of(*get_args(ConsumerState))),
    "trailbeam.last_empty_long_poll_unix_nano": Attribute("last_empty_long_poll", integer(1, LATEST)),
    "trailbeam.lost.spans": Attribute("lost_spans", _count),
    "trailbeam.lost.calls": Attribute("lost_calls", _count),
    "trailbeam.lost.values": Attribute("lost_values", _count),
    "trailbeam.lost.publishes": Attribute("lost_publishes", _count),
    "trailbeam.lost.cause": Attribute("cause", _name),
}


def read(table: Mapping[str, Attribute], key: str, value: Callable[[], Any]) -> Reading:
    """Returns the field and checked value for one attribute, or raises RejectedError.

    `value` is called only for a known key, so an unreadable value in an unknown attribute does not reject
    the span.
    """
    try:
        if attribute := table.get(key):
            checked = attribute.check(value())
            return SKIPPED if checked == "" else (attribute.field, checked)
        if (table is MESSAGE or table is PUBLISH or table is RECEIPT) and key.startswith(TAG_PREFIX):
            return "tags", tag_pairs(key.removeprefix(TAG_PREFIX), value())
    except ValueError as error:
        raise RejectedError(f"{key if key in table else 'a tag'} must be {error}") from None
    return SKIPPED


def tag_pairs(key: str, values: Any) -> tuple[tuple[str, str], ...]:
    if not 0 < len(key) <= MAX_TAG_KEY or "\0" in key:
        raise ValueError(f"under a key of 1 to {MAX_TAG_KEY} characters, valid Unicode without NUL")
    return tuple((key, tag_value(value)) for value in (values if type(values) is list else [values]))
