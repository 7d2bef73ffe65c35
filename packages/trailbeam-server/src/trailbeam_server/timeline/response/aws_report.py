"""A queue's `aws` field, which holds what `trailbeam sync` has read, and its wording."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from ..model.aws_facts import (
    MAX_PER_QUEUE,
    AwsFacts,
    Fact,
    Pipe,
    Rule,
    Seen,
    Subscription,
    Unread,
    UnreadCause,
)
from ..model.times import duration, iso

T = TypeVar("T")

_FACTS: dict[Fact, str] = {
    "attributes": "settings and counts",
    "dead_letter_sources": "source queues",
    "move_tasks": "redrives",
    "mappings": "Lambda mappings",
    "function_timeouts": "functions' timeouts",
    "pipes": "pipes",
    "subscriptions": "SNS subscriptions",
    "rules": "EventBridge rules",
}
_CAUSES: dict[UnreadCause, str] = {
    "denied": "is denied",
    "throttled": "was throttled",
    "unsupported": "is not supported",
    "failed": "failed",
    "too_many": f"gave more than the {MAX_PER_QUEUE} that are kept",
}


class UnreadFact(Struct, frozen=True):
    fact: Fact
    action: str
    cause: UnreadCause


class MoveTaskReport(Struct, frozen=True):
    status: str
    started: str
    moved: int
    to_move: int | None
    destination: str | None  # null sends each message back to its source
    failure_reason: str | None


class AwsReport(Struct, frozen=True):
    """What `trailbeam sync` last read. The counts are SQS's own, which are approximate."""

    visible: int | None
    in_flight: int | None
    delayed: int | None
    as_of: str | None
    stale: bool  # the counts are too old to conclude from, or there are none
    deleted_at: str | None
    unread: list[UnreadFact]
    move_tasks: list[MoveTaskReport]  # latest first
    pipes: list[Pipe]
    subscriptions: list[Subscription]
    rules: list[Rule]


def aws_report(aws: AwsFacts, now: int) -> AwsReport:
    depth, tasks = aws.depth, [each.value for each in reversed(aws.move_tasks)]
    return AwsReport(
        visible=depth.visible if depth else None,
        in_flight=depth.in_flight if depth else None,
        delayed=depth.delayed if depth else None,
        as_of=iso(aws.as_of) if depth and aws.as_of else None,
        stale=aws.fresh_depth(now) is None,
        deleted_at=iso(aws.deleted_at) if aws.deleted_at else None,
        unread=[UnreadFact(fact, why.action, why.cause) for fact, why in sorted(aws.unread.items())],
        move_tasks=[
            MoveTaskReport(
                task.status,
                iso(task.started),
                task.moved,
                task.to_move,
                task.destination,
                task.failure_reason,
            )
            for task in tasks
        ],
        pipes=list(aws.pipes),
        subscriptions=_current(aws.subscriptions),
        rules=_current(aws.rules),
    )


def _current(history: list[Seen[T]]) -> list[T]:
    return [each.value for each in history if each.ended is None]


def aws_notes(aws: AwsFacts, now: int) -> Iterator[str]:
    """Yields a sentence for each reason to doubt what was read."""
    if aws.deleted_at:
        yield f"The queue has been deleted: AWS stopped listing it {duration(now - aws.deleted_at)} ago."
    elif aws.as_of and not aws.is_fresh("attributes", now):
        advice = "" if "attributes" in aws.unread else " Keep `trailbeam sync --every 60s` running."
        yield f"AWS's figures are {duration(now - aws.as_of)} old, so nothing is concluded from them.{advice}"
    by_cause: defaultdict[Unread, list[str]] = defaultdict(list)
    for fact, why in sorted(aws.unread.items()):
        by_cause[why].append(_FACTS[fact])
    for why, facts in by_cause.items():
        yield f"Its {' and '.join(facts)} may be missing or old: {why.action} {_CAUSES[why.cause]}."


def describe_connections(aws: AwsFacts) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for each pipe, subscription and rule."""
    for pipe in aws.pipes:
        filtered = "its filter is unknown" if pipe.filtered is None else pipe.filtered and "has a filter"
        yield "Pipe", _with_traits(pipe.name, filtered, not pipe.running and "not running")
    for each in _current(aws.subscriptions):
        part = "body" if each.filters_body else "attributes"
        yield (
            "SNS topic",
            _with_traits(
                each.topic,
                "its settings are unknown" if each.raw is None else each.raw and "raw delivery",
                each.filter_policy and f"filters the {part} by {each.filter_policy}",
                each.dead_letter_queue and f"undeliverable messages go to {each.dead_letter_queue}",
            ),
        )
    for rule in _current(aws.rules):
        yield (
            "EventBridge rule",
            _with_traits(
                f"{rule.name} on the bus {rule.bus}",
                f"matches {rule.pattern}" if rule.pattern else "on a schedule",
                rule.loses_envelope and "reshapes the event",
                not rule.enabled and "disabled",
            ),
        )


def _with_traits(name: str, *traits: str | bool | None) -> str:
    shown = [trait for trait in traits if trait and isinstance(trait, str)]
    return f"{name} ({'; '.join(shown)})" if shown else name


def describe_last_redrive(aws: AwsFacts, now: int) -> str | None:
    if not aws.move_tasks:
        return None
    task = aws.move_tasks[-1].value
    moved = f"{task.moved:,}" + ("" if task.to_move in (None, task.moved) else f" of {task.to_move:,}")
    reason = f" ({task.failure_reason})" if task.failure_reason else ""
    return (
        f"{task.status.capitalize()}{reason}: {moved} moved to {task.destination or 'their source'}, "
        f"started {duration(max(0, now - task.started))} ago"
    )
