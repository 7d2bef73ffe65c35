"""The message expired, or its queue was emptied, with nothing to show that it was deleted."""

from ...rules.digest import Digest
from ...rules.observed import is_left_to_stock_spans
from ...rules.state import recorded_state
from ..definition import Definition, Explanation, FindingInput
from ..whereabouts import how_it_left


def _could_go(digest: Digest) -> bool:
    if is_left_to_stock_spans(digest):
        return False
    if not digest.by_queue:
        return not digest.unsent
    return recorded_state(digest) in ("processing", "not_deleted")


def _explain(message: FindingInput) -> Explanation:
    reason = how_it_left(message)
    next_step = reason.next_step
    if message.work.status == "done":
        next_step = "Nothing needs to be sent again: its work had succeeded."
    return Explanation(
        False, f"{reason.text} Nothing shows that it was deleted.", message.history.steps[-1:], next_step
    )


FINDING = Definition(
    code="gone_without_delete",
    title="Gone without a delete",
    rank=40,
    revision=2,
    effect="impact",
    problem="gone_without_delete",
    advice="They expired or were purged with their work not done. Check that the queue's consumers keep "
    "up, and who may purge it.",
    applies_to="any",
    could_have=_could_go,
    has=lambda message: message.stuck_reason == "gone" and not message.work.redrive,
    stuck_reasons=("gone",),
    even_if_in_flight=True,
    explain=_explain,
)
