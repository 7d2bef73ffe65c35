"""Folds: the runs of a long timeline that can be shown as one line without hiding what matters."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct, field

from ..findings import Finding
from ..model.event_ids import event_id_of, event_number
from ..ordering.history import Inference, OrderedHistory
from .events import STEP_TYPES, InferredEvent, StepEvent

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
    """Returns the folds among the events of an answer. None reaches across events that were omitted."""
    if len(events) <= MAX_ALIKE:
        return []
    shown = _shown(events, findings)

    def run_key(pair: tuple[int, Event]) -> int | None:
        index, event = pair
        return None if event.id in shown else event_number(event.id) - index

    runs = (
        [event for _, event in run] for key, run in groupby(enumerate(events), run_key) if key is not None
    )
    return [Fold(run[0].id, run[-1].id, _contents(run)) for run in runs if len(run) >= MIN_FOLD]


def omitted_run(history: OrderedHistory, indexes: range) -> Fold:
    """Describes consecutive events that an answer leaves out."""
    kinds: Counter[str] = Counter()
    for event in history.events[indexes.start : indexes.stop]:
        if isinstance(event, int):
            kinds[STEP_TYPES[history.steps[event].kind]] += 1
        else:
            kinds["inference" if isinstance(event, Inference) else "observed"] += 1
    return Fold(event_id_of(indexes.start + 1), event_id_of(indexes.stop), _counted(kinds))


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


def _counted(kinds: Counter[str]) -> list[str]:
    return [f"{kinds[kind]:,} {nouns[kinds[kind] > 1]}" for kind, nouns in _NOUNS.items() if kinds[kind]]


def _contents(run: list[Event]) -> list[str]:
    steps = [event for event in run if isinstance(event, StepEvent)]
    kinds: Counter[str] = Counter(step.type for step in steps)
    kinds["inference"] = len(run) - len(steps)
    contents = _counted(kinds)
    if failed := [step for step in steps if step.display.tone == "bad"]:
        errors = Counter(step.error_type for step in failed if step.error_type)
        named = ", ".join(f"{number:,} {error}" for error, number in errors.most_common(MAX_ERROR_TYPES))
        contents.append(f"{len(failed):,} failed" + (f" ({named})" if named else ""))
    return contents
