"""The wording of a queue's report: its stuck messages, its settings and why messages were dead-lettered."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct, structs

from ..model.queue_facts import EventSourceMapping, QueueFacts, QueueSettings
from ..model.times import SECOND, duration
from ..rules.stuck import StuckReason
from .aws_report import aws_notes, describe_connections, describe_last_redrive
from .labels import STILL_STUCK, Display, StuckGroup

QueueHealth = Literal["trouble", "unknown", "ok"]
HEALTH = {
    "trouble": Display("Trouble", "bad"),
    "unknown": Display("Unknown", "warn"),
    "ok": Display("OK", "good"),
}

# Any other cause is the class of an exception.
_CAUSES = {
    "unrecorded": "No delivery was recorded",
    "delete_failed": "The delete failed or got no answer",
    "deleted_too_late": "A delete was accepted, but the message stayed",
    "handler_vanished": "The handler's outcome is missing",
    "not_deleted": "Received, with no delete recorded",
    "error": "The handler raised",
    "item_failure": "Reported as failed",
    "item_failure_ignored": "Reported as failed",
    "invalid_response": "The handler's reply was invalid",
    "timeout": "The handler ran out of time",
}


class StuckShare(StuckGroup, frozen=True):
    messages: int


class Setting(Struct, frozen=True, omit_defaults=True):
    name: str
    value: str
    is_queue: bool = False  # the value is the name of another queue


class QueueDisplay(Struct, frozen=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    health: Display
    stuck: list[StuckShare]  # only the groups that have messages, most urgent first, without `gone`
    settings: list[Setting]
    causes: dict[str, str]  # the label of each cause in `dead_letters`
    aws_notes: list[str]  # reasons to doubt `aws`
    waiting_publishes: list[str] = []  # a phrase for each topic


def queue_display(
    health: QueueHealth,
    by_reason: Mapping[StuckReason, int],
    overdue: int,
    facts: QueueFacts,
    causes: Iterable[str],
    now: int,
) -> QueueDisplay:
    counts: dict[tuple[str, bool], int] = {(reason, False): number for reason, number in by_reason.items()}
    counts["held", False] = by_reason.get("held", 0) - overdue
    counts["held", True] = overdue
    stuck = [
        StuckShare(**structs.asdict(group), messages=counts[key])
        for key, group in STILL_STUCK.items()
        if counts.get(key)
    ]
    settings = list(describe_settings(facts.settings))
    if facts.aws:
        settings += [
            Setting("Dead letters from", name, is_queue=True) for name in facts.aws.dead_letter_sources
        ]
        settings += [Setting(*each) for each in describe_connections(facts.aws)]
        if redrive := describe_last_redrive(facts.aws, now):
            settings.append(Setting("Last redrive", redrive))
    return QueueDisplay(
        HEALTH[health],
        stuck,
        settings,
        {cause: _CAUSES.get(cause, cause) for cause in causes},
        list(aws_notes(facts.aws, now)) if facts.aws else [],
    )


def describe_settings(settings: QueueSettings) -> Iterator[Setting]:
    """Yields the settings that are known."""
    for name, seconds in (
        ("Visibility timeout", settings.visibility_timeout_s),
        ("Retention", settings.retention_s),
        ("Delay", settings.delay_s),
    ):
        if seconds is not None:
            yield Setting(name, duration(seconds * SECOND))
    if settings.max_receive_count:
        yield Setting("Maximum receives", f"{settings.max_receive_count:,}")
    if settings.dead_letter_queue:
        yield Setting("Dead-letter queue", settings.dead_letter_queue, is_queue=True)
    elif settings.has_dead_letter_queue is False:
        yield Setting("Dead-letter queue", "none")
    for mapping in settings.mappings or ():
        yield Setting("Lambda", _describe_mapping(mapping))


def _describe_mapping(mapping: EventSourceMapping) -> str:
    traits = [f"{'with' if mapping.reports_item_failures else 'without'} ReportBatchItemFailures"]
    if mapping.function_timeout_s:
        traits.append(f"timeout {duration(mapping.function_timeout_s * SECOND)}")
    if mapping.filtered:
        traits.append("has an event filter")
    if not mapping.enabled:
        traits.append("disabled")
    return f"{mapping.function} ({', '.join(traits)})"
