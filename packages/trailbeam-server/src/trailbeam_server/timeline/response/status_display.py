"""A message's status in words: first what became of its work, then where the message is."""

from ..rules.digest import Digest
from ..rules.observed import is_left_to_stock_spans, last_processing, processing_in_dead_letter_queue
from ..rules.state import State
from ..rules.stuck import Rule
from ..rules.symptoms import real_successes
from ..rules.work import Work
from .labels import STATES, STUCK_GROUPS, WORK_STATUSES, Display

_GONE_BY = {
    "purged": "its queue was purged",
    "expired": "past retention",
    "redriven": "its queue was redriven",
    "emptied": "AWS found its queue empty",
    "deleted": "its queue was deleted",
}


class StatusDisplay(Display, frozen=True, omit_defaults=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    detail: str = ""  # where the message is, if the label does not say


NOT_RECORDED = StatusDisplay("Not recorded", "plain")


def needs_attention(stuck: Rule | None, work: Work) -> bool:
    return work.status == "lost" or bool(stuck and STUCK_GROUPS[stuck.reason, stuck.overdue].needs_attention)


def status_display(digest: Digest, state: State, stuck: Rule | None, work: Work) -> StatusDisplay:
    if digest.certainly_unsent:
        return StatusDisplay("Not sent", "bad")
    if digest.unsent:
        return StatusDisplay("Send unconfirmed", "warn")
    if digest.observed and is_left_to_stock_spans(digest):
        return _observed(digest, work)
    location = _location(digest, state, stuck)
    result = _work(digest, stuck, work)
    if result and work.redrive and (stuck is None or stuck.reason == "gone"):
        return StatusDisplay(result.label, result.tone)
    if result is None or result.label == location.label:
        return location
    if result.label == "Done" and stuck is None and location.tone == "good":
        return StatusDisplay(result.label, result.tone)
    if result.label == "Done, not deleted":
        return StatusDisplay(result.label, result.tone)
    if work.status == "lost" and stuck and stuck.reason != "gone" and not work.continued_as:
        return StatusDisplay(result.label, result.tone, "probably deleted by Lambda")
    where = location.label[0].lower() + location.label[1:]
    return StatusDisplay(
        result.label, result.tone, f"{where}: {location.detail}" if location.detail else where
    )


def _observed(digest: Digest, work: Work) -> StatusDisplay:
    step = last_processing(digest)
    if step is None:
        return StatusDisplay("Observed", "plain", "only in stock spans")
    if processing_in_dead_letter_queue(digest):
        return StatusDisplay("Probably dead-lettered", "warn", f"a stock span processed it on {step.queue}")
    if step.result == "error":
        failing = work.status == "failing"
        return StatusDisplay(
            "Possibly failing" if failing else "Last seen failing", "warn", "in a stock span"
        )
    return StatusDisplay("Processed", "plain", "in a stock span")


def _location(digest: Digest, state: State, stuck: Rule | None) -> StatusDisplay:
    if stuck is None and digest.in_dead_letter_queue:
        return StatusDisplay("Deleted from DLQ", "warn")
    if stuck is None or (stuck.reason == "held" and state == "processing" and not stuck.overdue):
        return StatusDisplay(STATES[state].label, STATES[state].tone)
    if stuck.reason == "dead_lettered" and not digest.in_dead_letter_queue:
        return StatusDisplay("Probably in DLQ", "bad")
    group = STUCK_GROUPS[stuck.reason, stuck.overdue]
    detail = "its consumer stopped reporting" if stuck.silent else _GONE_BY.get(stuck.gone_by or "", "")
    return StatusDisplay(group.label, group.tone, detail)


def _work(digest: Digest, stuck: Rule | None, work: Work) -> Display | None:
    """Returns the label for the message's work, or None if where the message is says as much."""
    own = WORK_STATUSES[work.status]
    if work.continued_as:
        return Display(f"{'Redriven' if work.redrive else 'Continued'}: {own.label.lower()}", own.tone)
    match work.status:
        case "lost":
            return Display("Work lost", own.tone)
        case "discarded" | "failing":
            return own
        # Dramatiq's own copy of a dead letter was sent, not moved, so its stuck reason does not say.
        case "dead_lettered" if stuck and stuck.reason != "dead_lettered":
            return own
        # Without an outcome the records show only that the consumer deleted it.
        case "done" if reports_outcomes(digest):
            if (times := real_successes(digest)) > 1:
                return Display("Done repeatedly" if times > 2 else "Done twice", "warn")
            return Display("Done, not deleted", "warn") if stuck and stuck.overdue else own
        case "unknown" if stuck is None:
            return Display("Outcome unknown", own.tone)
        case "pending" if stuck is None:
            return Display("No outcome yet", own.tone)
    return None


def reports_outcomes(digest: Digest) -> bool:
    on_source = digest.by_queue.get(digest.source_queue)
    return on_source is not None and bool(on_source.first.outcomes or on_source.last.outcomes)
