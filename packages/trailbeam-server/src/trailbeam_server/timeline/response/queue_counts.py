"""What one message adds to the figures of its queues."""

from collections.abc import Mapping
from functools import lru_cache
from math import log
from typing import Literal, NamedTuple

from ..findings import candidate_codes
from ..model.step import Operation
from ..model.times import LATEST, MILLISECOND
from ..rules.delivery import Delivery
from ..rules.delivery_checks import accepted_changes, last_step_time, released
from ..rules.digest import Digest
from ..rules.observed import observed_alone, processing_in_dead_letter_queue, queue_of
from ..rules.state import recorded_state
from ..rules.symptoms import dominant_error
from ..rules.timeouts import time_taken
from .version_figures import VersionFigure, figure_name

Counted = Literal[
    "sent",
    "received",
    "deleted",
    "redelivered",
    "succeeded_twice",
    "possibly_processed_twice",
    "dead_lettered",
    "failed_sends",
    "lost",
]

MAX_OBSERVED_COUNTED = 100  # of one message's spans that are alike
_OBSERVED_FIGURES: dict[Operation, VersionFigure] = {
    "send": "observed_send",
    "receive": "observed_receive",
    "process": "observed_process",
    "other": "observed_other",
}
# Figures that only risks read.
EXTENDED = "timeout extended"
REPLY_WITH_FAILURE_LIST = "reply with batchItemFailures"
# The shortest visibility timeout is a second, so quicker deliveries come near none.
_MIN_HELD = 750 * MILLISECOND

# Durations are counted in bins that each grow by 4%, so a percentile is within 2% of the true value.
BIN_GROWTH = 1.04
_BINS_PER_LOG = 1 / log(BIN_GROWTH)


def duration_bin(nanoseconds: int) -> int:
    """Returns the bin of a duration. Bin 0 has everything under 0.1 ms."""
    return int(log(nanoseconds / 100_000) * _BINS_PER_LOG) + 1 if nanoseconds >= 100_000 else 0


_WAIT_BINS, _HANDLING_BINS = (
    [f"{name} {index}" for index in range(duration_bin(LATEST) + 1)] for name in ("wait", "handling")
)


def bin_ms(index: int) -> float:
    return 0.1 * float(BIN_GROWTH ** (index - 0.5)) if index else 0.0


class Held(NamedTuple):
    """A time from receive to finish, during which the visibility timeout was not extended."""

    ms: float
    timeout_s: int | None  # if the receive asked for one


@lru_cache(maxsize=4096)
def held_in(figure: str) -> Held | None:
    match figure.split(" "):
        case ["held", index, timeout_s]:
            return Held(bin_ms(int(index)), int(timeout_s) or None)
    return None


def finished_in(counts: Mapping[str, int]) -> int:
    """Counts the messages whose latest delivery has finished."""
    return sum(number for figure, number in counts.items() if figure.startswith("handling "))


def _held_figure(delivery: Delivery) -> str | None:
    taken, receive = time_taken(delivery), delivery.receive
    # A countdown is not work, and `VisibilityTimeout=0` only peeks.
    if taken < _MIN_HELD or receive.countdown_s or receive.visibility_timeout_s == 0 or released(delivery):
        return None
    # A change after the work has ended only sets the wait before a retry.
    if any(change.end <= receive.end + taken for change in accepted_changes(delivery)):
        return EXTENDED
    return f"held {duration_bin(taken)} {receive.visibility_timeout_s or 0}"


def counts_of(digest: Digest) -> list[tuple[str, str, int]]:
    """Returns a (queue, figure, time) for each figure that the message adds 1 to.

    A message counts once in each figure of a queue, however often it came back. A figure is one of
    `Counted`, a duration's bin such as `wait 17` or `handling 40`, one that only risks read, or one of
    `_observed_counts`.
    """
    counts = _recorded_counts(digest)
    if digest.observed:
        counts += _observed_counts(digest)
    if digest.latest_end > digest.last_seen:
        return [(queue, figure, min(time, digest.last_seen)) for queue, figure, time in counts]
    return counts


def _observed_counts(digest: Digest) -> list[tuple[str, str, int]]:
    """Counts stock spans by operation and release, such as `observed_process ["billing","1.4"]`.

    They are counted with their message, so that they are taken back if the SDK's record of them follows.
    """
    counts = []
    for each in observed_alone(digest):
        step, queue = each.last, queue_of(each.last, digest)
        times = [each.first.time] + [step.time] * (min(each.spans, MAX_OBSERVED_COUNTED) - 1)
        figures = [_OBSERVED_FIGURES[step.operation or "other"]]
        if each.failed:
            figures.append("observed_failed")
        for figure in figures:
            name = figure_name(figure, step.service_name, step.service_version)
            counts += [(queue, name, time) for time in times]
    if moved := processing_in_dead_letter_queue(digest):
        counts += [
            (digest.source_queue, each, moved.time) for each in ("dead_lettered", "probably_dead_lettered")
        ]
    return counts


def _recorded_counts(digest: Digest) -> list[tuple[str, str, int]]:
    counts = []
    if digest.sends:
        send = digest.sends[0]
        counts.append((send.queue, "sent" if send.message_id else "failed_sends", send.end))
    if not digest.by_queue:
        return counts
    source = previous = digest.source_queue
    for queue in digest.route:
        on_queue = digest.by_queue[queue]
        first, last = on_queue.first.receive, on_queue.last.receive
        if not first.erased:
            counts.append((queue, "received", first.end))
        if on_queue.deliveries > 1 or first.erased:
            counts.append((queue, "redelivered", last.end))
        if queue != source:
            # It may be received here days after the move, so it counts when it was last seen before that.
            left = digest.dlq_sources.get(queue, previous)
            moved = last_step_time(digest.by_queue[left].last) if left in digest.by_queue else first.end
            counts.append((left, "dead_lettered", moved))
        else:
            if on_queue.successes > 1:
                counts.append((queue, "succeeded_twice", on_queue.second_success))
            if on_queue.symptoms and "possibly_processed_twice" in candidate_codes(digest):
                counts.append((queue, "possibly_processed_twice", last.end))
            # Both of these times are SQS's, so no host's clock enters the wait.
            sent_ms, received_ms = first.sent_timestamp_ms, first.first_receive_timestamp_ms
            if sent_ms is not None and received_ms is not None and not first.erased:
                wait = (received_ms - sent_ms) * MILLISECOND
                counts.append((queue, _WAIT_BINS[duration_bin(wait)], first.end))
        previous = queue
    latest = digest.by_queue[previous].last
    if first.erased == "deleted":
        return counts
    delete = latest.accepted_delete
    if finish := (latest.outcomes[0] if latest.outcomes else delete):
        began = finish.handling_started or latest.receive.end
        ended = finish.start or finish.end
        counts.append((previous, _HANDLING_BINS[duration_bin(ended - began)], finish.end))
        if (delete or finish).end - latest.receive.end >= _MIN_HELD and (held := _held_figure(latest)):
            counts.append((previous, held, finish.end))
        reply = latest.lambda_outcome
        if reply and (reply.has_failure_list or reply.outcome in ("item_failure", "item_failure_ignored")):
            counts.append((previous, REPLY_WITH_FAILURE_LIST, reply.end))
    if delete or recorded_state(digest) == "deleted_inferred":
        counts.append((previous, "deleted", (delete or latest.outcomes[-1]).end))
    return counts


def cause_of(digest: Digest) -> str:
    """Returns what went wrong on the source queue, as a code or error class to group dead letters by."""
    on_queue = digest.by_queue.get(digest.source_queue)
    if on_queue is None:
        return "unrecorded"
    last = on_queue.last
    error_type, count = dominant_error(digest)
    if error_type and (last.failed or 2 * count > on_queue.deliveries):
        return error_type
    if failures := [step for step in last.outcomes if step.outcome != "success"]:
        named = next((step.error_type for step in failures if step.error_type), None)
        return named or failures[0].outcome or "error"
    if last.deletes:
        return "delete_failed" if last.accepted_delete is None else "deleted_too_late"
    return "handler_vanished" if last.outcome_due and not last.outcomes else "not_deleted"
