"""Folds: the runs of a long timeline that can be shown as one line without hiding what matters."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct, field

from ..findings import Finding
from .events import InferredEvent, StepEvent

DELIVERIES_AT_EACH_END = 2
MAX_ALIKE = 4
MAX_EVIDENCE = 6
MIN_FOLD = 3
MAX_ERROR_TYPES = 3
_NOUNS = {
    "received": ("delivery", "deliveries"),
    "visibility_changed": ("visibility change", "visibility changes"),
    "outcome": ("outcome", "outcomes"),
    "deleted": ("delete", "deletes"),
    "sent": ("send", "sends"),
    "observed": ("observed span", "observed spans"),
    "inference": ("inferred event", "inferred events"),
}

Event = StepEvent | InferredEvent


class Fold(Struct, gc=False):
    """Consecutive events that a reader can skip, from the first ID to the last."""

    from_: str = field(name="from")
    to: str
    contents: list[str]  # what it holds, in words for people


def folds_of(events: Sequence[Event], findings: Sequence[Finding]) -> list[Fold]:
    if len(events) <= MAX_ALIKE:
        return []
    shown = _shown(events, findings)
    runs = (list(run) for is_shown, run in groupby(events, lambda event: event.id in shown) if not is_shown)
    return [Fold(run[0].id, run[-1].id, _contents(run)) for run in runs if len(run) >= MIN_FOLD]


def _shown(events: Sequence[Event], findings: Sequence[Finding]) -> set[str]:
    """Returns the IDs of the events that keep a line of their own."""
    deliveries = _shown_deliveries(events)
    alike: dict[object, list[str]] = defaultdict(list)
    for event in events:
        if isinstance(event, StepEvent):
            delivery, releases = event.delivery, event.visibility_timeout_s == 0
        else:
            delivery, releases = event.before_delivery or event.after_delivery, False
        if delivery is None or delivery in deliveries:
            alike[event.type, delivery, event.display.tone, releases].append(event.id)
    shown: set[str] = set()
    for ids in alike.values():
        shown.update(ids if len(ids) <= MAX_ALIKE else (ids[0], ids[-1]))
    for finding in findings:
        if len(finding.events) <= MAX_EVIDENCE:
            shown.update(finding.events)
    return shown


def _shown_deliveries(events: Sequence[Event]) -> set[int]:
    """Returns the numbers of the first and last few deliveries on each queue."""
    by_queue: dict[str, set[int]] = defaultdict(set)
    for event in events:
        if isinstance(event, StepEvent) and event.type == "received" and event.delivery:
            by_queue[event.queue].add(event.delivery)
    shown: set[int] = set()
    ends = DELIVERIES_AT_EACH_END
    for numbers in map(sorted, by_queue.values()):
        shown.update(numbers if len(numbers) <= 3 * ends else numbers[:ends] + numbers[-ends:])
    return shown


def _contents(run: list[Event]) -> list[str]:
    steps = [event for event in run if isinstance(event, StepEvent)]
    kinds: Counter[str] = Counter(step.type for step in steps)
    kinds["inference"] = len(run) - len(steps)
    contents = [f"{kinds[kind]:,} {nouns[kinds[kind] > 1]}" for kind, nouns in _NOUNS.items() if kinds[kind]]
    if failed := [step for step in steps if step.display.tone == "bad"]:
        errors = Counter(step.error_type for step in failed if step.error_type)
        named = ", ".join(f"{number:,} {error}" for error, number in errors.most_common(MAX_ERROR_TYPES))
        contents.append(f"{len(failed):,} failed" + (f" ({named})" if named else ""))
    return contents
