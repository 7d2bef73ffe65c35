"""Reads what is connected to a region's queues: Lambda mappings, pipes, SNS subscriptions and rules.

Only the fields named here leave this module. A function's or a pipe's configuration can hold secrets.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import structs

from trailbeam_server.timeline.model.aws_facts import (
    MAX_PER_QUEUE,
    MAX_TEXT,
    Fact,
    Pipe,
    Rule,
    Subscription,
    Unread,
)
from trailbeam_server.timeline.model.step import Queue

from ..aws_answers import mapping_of, queue_of, redrive_policy_of
from ..client import Json
from .aws import Aws, CallError, in_parallel
from .policy import Action

_RESHAPING = ("Input", "InputPath", "InputTransformer")


class Found:
    """One kind of connection, by queue, and what could not be read of it."""

    def __init__(self, fact: Fact, listing: Action) -> None:
        self.fact, self.listing = fact, listing
        self.items: defaultdict[Queue, list[Any]] = defaultdict(list)
        self.incomplete: Unread | None = None  # any queue may have more
        self._unread: defaultdict[Queue, dict[Fact, Unread]] = defaultdict(dict)

    def note_unread(self, queue: Queue, error: CallError, fact: Fact | None = None) -> None:
        self._unread[queue][fact or self.fact] = error.unread

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Marks the result as incomplete if a call fails within the block."""
        try:
            yield
        except CallError as error:
            self.incomplete = self.incomplete if error.missing else error.unread

    def of(self, queue: Queue) -> tuple[tuple[Any, ...] | None, dict[Fact, Unread]]:
        """Returns a queue's connections, or None to keep the known ones, and what is unread."""
        items, unread = self.items.get(queue, []), dict(self._unread.get(queue, {}))
        if len(items) > MAX_PER_QUEUE:
            unread[self.fact] = Unread(self.listing, "too_many")
        if self.incomplete:
            unread[self.fact] = self.incomplete
            # The server merges a partial list of subscriptions or rules, but replaces the others.
            if self.fact in ("mappings", "pipes"):
                return None, unread
        return tuple(items[:MAX_PER_QUEUE]), unread


def _each(ask: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Yields each item with its answer, or with the `CallError` that asking raised."""

    def attempt(item: Any) -> Any:
        try:
            return ask(item)
        except CallError as error:
            return error

    return zip(items, in_parallel(attempt, items), strict=True)


def _cut(text: str | None) -> str | None:
    return text if text is None or len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"


def read_mappings(aws: Aws, region: str, queues: Collection[Queue]) -> Found:
    found, listed = Found("mappings", "lambda:ListEventSourceMappings"), []
    with found.reading():
        for described in aws.items(region, found.listing, "EventSourceMappings", "Marker", MaxItems=100):
            try:
                if queue_of(described.get("EventSourceArn")) in queues and (read := mapping_of(described)):
                    listed.append((described["FunctionArn"], *read))
            except ValueError as error:
                raise aws.noted(region, CallError(found.listing, "failed", str(error))) from None

    def timeout_of(function: str) -> Any:
        return aws.call(region, "lambda:GetFunctionConfiguration", FunctionName=function).get("Timeout")

    timeouts = dict(_each(timeout_of, sorted({function for function, _, _ in listed})))
    for function, queue, mapping in listed:
        if not isinstance(timeout := timeouts[function], CallError):
            mapping = structs.replace(mapping, function_timeout_s=timeout)
        elif not timeout.missing:
            found.note_unread(queue, timeout, "function_timeouts")
        found.items[queue].append(mapping)
    return found


def read_pipes(aws: Aws, region: str, queues: Collection[Queue]) -> Found:
    found, listed = Found("pipes", "pipes:ListPipes"), []
    with found.reading():
        for pipe in aws.items(region, found.listing, "Pipes", Limit=100):
            if (queue := queue_of(pipe.get("Source"))) and queue in queues:
                listed.append((queue, pipe))

    def is_filtered(entry: tuple[Queue, Json]) -> bool:
        described = aws.call(region, "pipes:DescribePipe", Name=entry[1]["Name"])
        return bool(described.get("SourceParameters", {}).get("FilterCriteria", {}).get("Filters"))

    for (queue, pipe), filtered in _each(is_filtered, listed):
        if isinstance(filtered, CallError):
            if filtered.missing:
                continue
            found.note_unread(queue, filtered)
            filtered = None
        running = pipe.get("CurrentState") in ("RUNNING", "STARTING", "UPDATING", "CREATING")
        found.items[queue].append(Pipe(pipe["Name"], running, filtered))
    return found


def read_subscriptions(aws: Aws, regions: Sequence[str], queues: Collection[Queue]) -> Found:
    """Reads several regions at once, since a subscription is listed in its topic's, not in its queue's."""
    found, listed = Found("subscriptions", "sns:ListSubscriptions"), []
    for region in regions:
        with found.reading():
            for each in aws.items(region, found.listing, "Subscriptions"):
                # One that is not confirmed has no ARN, and gets no messages.
                confirmed = each.get("SubscriptionArn", "").startswith("arn:")
                if confirmed and (queue := queue_of(each.get("Endpoint"))) and queue in queues:
                    listed.append((region, queue, each))

    def describe(entry: tuple[str, Queue, Json]) -> Subscription:
        region, _, listed = entry
        answer = aws.call(region, "sns:GetSubscriptionAttributes", SubscriptionArn=listed["SubscriptionArn"])
        return _subscription(listed["TopicArn"], answer.get("Attributes", {}))

    for (_, queue, each), subscription in _each(describe, listed):
        if isinstance(subscription, CallError):
            if subscription.missing:
                continue
            found.note_unread(queue, subscription)
            subscription = Subscription(each["TopicArn"], raw=None)
        found.items[queue].append(subscription)
    return found


def _subscription(topic_arn: str, attributes: Json) -> Subscription:
    # A policy is removed by setting it to an empty one.
    policy = attributes.get("FilterPolicy") or ""
    filtered, dead_letter_queue = "".join(policy.split()) not in ("", "{}"), None
    with suppress(ValueError):
        dead_letter_queue = redrive_policy_of(attributes.get("RedrivePolicy")).dead_letter_queue
    return Subscription(
        topic_arn,
        raw=str(attributes.get("RawMessageDelivery")).lower() == "true",
        filter_policy=_cut(policy) if filtered else None,
        filters_body=filtered and attributes.get("FilterPolicyScope") == "MessageBody",
        dead_letter_queue=dead_letter_queue,
    )


def read_rules(aws: Aws, region: str, queues: Collection[Queue]) -> Found:
    found = Found("rules", "events:ListTargetsByRule")
    listed: list[tuple[str, Json]] = []
    with found.reading():
        for bus in aws.items(region, "events:ListEventBuses", "EventBuses", Limit=100):
            with found.reading():
                rules = aws.items(region, "events:ListRules", "Rules", EventBusName=bus["Name"], Limit=100)
                listed += ((bus["Name"], rule) for rule in rules)

    def targets_of(entry: tuple[str, Json]) -> list[Json]:
        return list(aws.items(region, found.listing, "Targets", EventBusName=entry[0], Rule=entry[1]["Name"]))

    for (bus, rule), targets in _each(targets_of, listed):
        with found.reading():
            if isinstance(targets, CallError):
                raise targets
            pattern, enabled = _cut(rule.get("EventPattern")), rule.get("State") != "DISABLED"
            for target in targets:
                if (queue := queue_of(target.get("Arn"))) and queue in queues:
                    reshaped = any(target.get(name) not in (None, "", "$") for name in _RESHAPING)
                    found.items[queue].append(Rule(bus, rule["Name"], pattern, enabled, reshaped))
    return found
