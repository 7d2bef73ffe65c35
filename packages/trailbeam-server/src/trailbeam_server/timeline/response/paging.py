"""Chooses the events that one answer holds, when a timeline has too many for one."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..findings import Finding
from ..model.event_ids import event_number
from ..ordering.history import OrderedHistory
from .notices import Notice

# An answer's size counts each event twice and each edge in `after` once; a unit is about 400 bytes of JSON.
# A whole answer fits 12,000 deliveries of three events each.
MAX_WHOLE_SIZE = 120_000
MAX_PAGE_SIZE = 30_000
EVENTS_AT_EACH_END = 12
MIN_OMITTED = 50  # a shorter run of events is folded instead


def chosen_events(
    history: OrderedHistory, findings: Sequence[Finding], from_event: int | None
) -> Sequence[int]:
    """Returns the indexes in `history.events` of the events to give.

    That is a page if `from_event` is set. Otherwise it is all of them or, if they are too many, the first,
    the last, the moves between queues and the findings' evidence.
    """
    events, after = history.events, history.order.after
    sizes = [2 + len(after[event]) if isinstance(event, int) else 2 for event in events]
    if from_event is not None:
        first = from_event - 1
        fitting = bisect_right(list(accumulate(sizes[first:])), MAX_PAGE_SIZE)
        return range(len(events))[first : first + max(1, fitting)]
    every = range(len(events))
    if sum(sizes) <= MAX_WHOLE_SIZE:
        return every
    evidence = (event_number(id_) - 1 for finding in findings for id_ in finding.events)
    moves = (
        event_number(each.id) - 1 for each in history.inferences if each.type == "moved_to_dead_letter_queue"
    )
    kept = sorted({*every[:EVENTS_AT_EACH_END], *every[-EVENTS_AT_EACH_END:], *evidence, *moves})
    between = (index for a, b in pairwise(kept) if b - a <= MIN_OMITTED for index in range(a, b))
    return sorted({*kept, *between})


def runs_between(chosen: Sequence[int], total: int) -> list[range]:
    """Returns the ranges of the indexes below `total` that are not chosen."""
    return [range(a + 1, b) for a, b in pairwise([-1, *chosen, total]) if b - a > 1]


def excerpt_notice(spans: int) -> Notice:
    return Notice(
        "latest_steps_only",
        f"Its {spans:,} spans are too many to order, so the timeline gives only a few of them. "
        "Its status, findings and counts rest on all of them, and `trailbeam export` gives them all.",
    )


def omission_notice(given: int, total: int) -> Notice:
    return Notice(
        "events_omitted",
        f"Only {given:,} of its {total:,} events are given here. Its status, findings and counts "
        "rest on all of them. For the others, pass from_event to the API, or --all to `trailbeam show`.",
    )
