"""The handler succeeded and nobody deleted the message, so its work runs again."""

from ...rules import delivery_checks
from ...rules.delivery import Delivery
from ...rules.digest import Digest
from ...rules.observed import is_left_to_stock_spans
from ..definition import Definition, Explanation, FindingInput, Message
from ..phrases import deliveries, who
from .stale_handle import kept_handles

CODE = "never_deleted"


def _left_undeleted(delivery: Delivery | None) -> bool:
    if delivery is None or delivery.deletes or not delivery.outcomes or delivery.receive.via_lambda:
        return False
    return delivery.succeeded and not delivery_checks.released(delivery)


def _only_success_undeleted(digest: Digest) -> bool:
    # A dead-letter queue's consumer may only be looking.
    if not _left_undeleted(digest.latest) or digest.in_dead_letter_queue or is_left_to_stock_spans(digest):
        return False
    return not _deleted_with_another_handle(digest)


def _deleted_with_another_handle(digest: Digest) -> bool:
    return bool(digest.count_of("stale_handle") or kept_handles(digest))


def _delete_overdue(message: Message) -> bool:
    return message.waited_since(message.digest.last_seen) and message.stuck_reason != "unobserved"


def _explain(message: FindingInput) -> Explanation:
    pairs = [pair for pair in message.pairs if _left_undeleted(pair.delivery)]
    outcomes = [pair.delivery.outcomes[-1] for pair in pairs]
    text = (
        f"The handler succeeded on {deliveries([pair.number for pair in pairs])}, and no delete with "
        f"{'that handle' if len(pairs) == 1 else 'those handles'} is recorded. "
        "SQS delivers a message again until it is deleted, so the work runs again."
    )
    advice = f"Make sure that {who(outcomes[-1])} calls DeleteMessage after the work succeeds."
    if len(pairs) == 1:
        advice += " If it does, it was stopped before it could, or that record was lost."
    phrase = "its handler succeeded but does not seem to have deleted it"
    return Explanation(False, text, outcomes, advice, phrase)


FINDING = Definition(
    code=CODE,
    title="Succeeded, but not deleted",
    rank=155,
    revision=2,
    effect="repeats_work",
    problem=CODE,
    advice="Make sure that the consumer calls DeleteMessage after the work succeeds.",
    in_redelivery=lambda delivery, _: _left_undeleted(delivery),
    applies_to="undeleted",
    could_have=_only_success_undeleted,
    has=_delete_overdue,
    is_minor=lambda message: _deleted_with_another_handle(message.digest),
    explain=_explain,
)
