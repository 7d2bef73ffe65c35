"""Reads AWS's descriptions of queues and of Lambda event source mappings.

The AWS CLI prints what botocore returns, so `trailbeam queues import` and `trailbeam sync` share these.
Each function raises ValueError for a value that it cannot read.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from trailbeam_server.timeline.model.aws_facts import Depth
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Queue

SECONDS = {
    "VisibilityTimeout": "visibility_timeout_s",
    "MessageRetentionPeriod": "retention_s",
    "DelaySeconds": "delay_s",
}
_COUNTS = [f"ApproximateNumberOfMessages{which}" for which in ("", "NotVisible", "Delayed")]
_ENABLED_STATES = ("", "creating", "enabling", "enabled", "updating")
_DISABLED_STATES = ("disabling", "disabled", "deleting")


class _Redrive(msgspec.Struct, rename="camel"):
    dead_letter_target_arn: str
    max_receive_count: int = 10  # SQS's default


class _Mapping(msgspec.Struct, rename="pascal"):
    function_arn: str
    event_source_arn: str | None = None  # self-managed Kafka has none
    state: str | None = None
    batch_size: int | None = None
    maximum_batching_window_in_seconds: int | None = None
    function_response_types: list[str] | None = None
    filter_criteria: dict[str, list[object]] | None = None
    filter_key: str | None = msgspec.field(default=None, name="KMSKeyArn")


class RedrivePolicy(NamedTuple):
    dead_letter_queue: str
    max_receive_count: int


def queue_of(arn: object) -> Queue | None:
    match str(arn).strip().split(":"):
        case ["arn", _, "sqs", region, account, name] if name:
            return Queue(name, region, account)
    return None


def settings_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of `QueueSettings` that a queue's attributes give."""
    settings: dict[str, Any] = {
        field: _whole_number(attributes, name) for name, field in SECONDS.items() if name in attributes
    }
    if policy := attributes.get("RedrivePolicy"):
        settings |= redrive_policy_of(policy)._asdict() | {"has_dead_letter_queue": True}
    # SQS omits a policy that is not set, so its absence counts only if all attributes were requested.
    elif "RedrivePolicy" in attributes or attributes.keys() >= {"CreatedTimestamp", *SECONDS}:
        settings |= {"max_receive_count": None, "dead_letter_queue": None, "has_dead_letter_queue": False}
    return settings


def depth_of(attributes: Mapping[str, Any]) -> Depth | None:
    """Returns the counts, or None if one is missing, since the queue could then look empty."""
    if not attributes.keys() >= set(_COUNTS):
        return None
    return Depth(*(_whole_number(attributes, name) for name in _COUNTS))


def _whole_number(attributes: Mapping[str, Any], name: str) -> int:
    text = str(attributes[name]).strip()
    if not text.isdecimal():
        raise ValueError(f"{name} must be a whole number, not {attributes[name]!r}")
    return int(text)


def redrive_policy_of(policy: object) -> RedrivePolicy:
    try:
        redrive = msgspec.convert(
            json.loads(policy) if isinstance(policy, str) else policy, _Redrive, strict=False
        )
    except ValueError as error:
        raise ValueError(f"cannot read RedrivePolicy: {error}") from None
    target = queue_of(redrive.dead_letter_target_arn)
    if target is None:
        raise ValueError("RedrivePolicy's deadLetterTargetArn is not the ARN of a queue")
    return RedrivePolicy(target.name, redrive.max_receive_count)


def mapping_of(described: Mapping[str, Any]) -> tuple[Queue, EventSourceMapping] | None:
    """Returns a mapping and its queue, or None if its source is not SQS."""
    mapping = msgspec.convert(described, _Mapping, strict=False)
    queue = queue_of(mapping.event_source_arn)
    if queue is None:
        if not (mapping.event_source_arn or "arn:").strip().startswith("arn:"):
            raise ValueError(f"EventSourceArn is not an ARN: {mapping.event_source_arn!r}")
        return None
    state = (mapping.state or "").strip().lower()
    if state not in _ENABLED_STATES + _DISABLED_STATES:
        raise ValueError(f"{mapping.state!r} is not a State of an event source mapping")
    return queue, EventSourceMapping(
        function=mapping.function_arn.strip().rpartition(":function:")[2],
        reports_item_failures="ReportBatchItemFailures" in (mapping.function_response_types or ()),
        enabled=state in _ENABLED_STATES,
        # A listing leaves out an encrypted filter, and shows only its key.
        filtered=bool((mapping.filter_criteria or {}).get("Filters") or mapping.filter_key),
        batch_size=mapping.batch_size,
        batching_window_s=mapping.maximum_batching_window_in_seconds or None,
    )
