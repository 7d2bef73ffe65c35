"""The answer: one sentence on what happened to a message, why, and where it is now."""

from ..ordering.history import OrderedHistory
from ..rules import delivery_checks
from ..rules.observed import is_left_to_stock_spans
from ..rules.state import reply_is_rejected
from ..rules.stuck import may_be_dead_lettered
from ..rules.symptoms import real_successes
from . import observed
from .definition import Message
from .definitions.redelivered_after_delete import keeps_returning
from .explain import Explained
from .groups import overdue_for_receive, passed_over_by
from .phrases import WORK_STATUS, elapsed, times, who
from .whereabouts import (
    consumer_died_on_arrival,
    continuation,
    found_empty_at,
    how_it_left,
    nobody_polls,
    polls_all_fail,
    purge_before_send,
)


def answer_of(history: OrderedHistory, explained: Explained) -> str:
    message = Message(history.message_id, history.digest, history.context)
    if message.digest.unsent:
        what = "Not sent to" if message.digest.certainly_unsent else "Not known to have reached"
        return f"{what} {message.queue.name}; {explained.cause}."
    clauses = [_deliveries(message), explained.cause, _where_now(message, history)]
    return "; ".join(clause for clause in clauses if clause) + "."


def _deliveries(message: Message) -> str:
    digest = message.digest
    source = digest.source_queue
    if on_source := digest.by_queue.get(source):
        delivered, successes = f"Delivered {times(on_source.deliveries)} on {source}", real_successes(digest)
        return delivered + (f" and succeeded {times(successes)}" if successes > 1 else "")
    if digest.only_sent:
        age = elapsed(digest.first_seen, message.context.now)
        return f"Sent to {source} {age} ago, with no recorded receive"
    return observed.what_was_observed(digest) or f"No receive is recorded on {source}"


def _where_now(message: Message, history: OrderedHistory) -> str:
    digest, work = message.digest, message.work
    if work.continued_as:
        return continuation(message)
    if is_left_to_stock_spans(digest):
        return observed.whereabouts(digest)
    if message.stuck is None:
        return _once_deleted(message)
    if message.stuck_reason == "gone":
        return how_it_left(message).clause
    if message.stuck_reason == "dead_lettered":
        if digest.in_dead_letter_queue:
            return f"it is now in the dead-letter queue {digest.current_queue}"
        return "it is probably in the dead-letter queue now"
    if work.status == "dead_lettered":
        return "a Dramatiq worker gave up on its task, and put it in this dead-letter queue"
    if message.stuck.silent:
        return "a consumer stopped reporting and later polls did not return it, so it was probably deleted"
    if digest.only_sent:
        return _before_any_receive(message)
    if digest.observed and digest.spans.keys() == {"send"}:
        return observed.whereabouts(digest)
    if not digest.by_queue:
        return "a consumer had it, but the record of that receive is missing"
    if message.stuck_reason == "unobserved":
        return "Trailbeam would not have seen what became of it"
    if may_be_dead_lettered(digest, message.context):
        return "it has stopped coming back, so it may be in a dead-letter queue"
    return _after_a_receive(message, history)


def _once_deleted(message: Message) -> str:
    digest, latest = message.digest, message.latest
    delete = latest.accepted_delete
    deleted = f"it was deleted by {who(delete)}" if delete else "it was left for Lambda to delete"
    if digest.in_dead_letter_queue:
        return f"it reached the dead-letter queue {digest.current_queue}, where {deleted}"
    if latest.failed and not (delivery_checks.own_success(latest) or delivery_checks.skipped_task(latest)):
        if message.work.status == "done":
            return f"{deleted} on a delivery that failed, but an earlier one had done the work"
        return f"{deleted} although that delivery failed"
    if not latest.outcomes and not latest.succeeded:
        if message.work.status == "pending":
            return f"{deleted}, and its work may still be running"
        return f"{deleted}, but the outcome of the work is not recorded"
    if message.work.status == "lost":
        return f"{deleted}, so {WORK_STATUS['lost']}"
    if keeps_returning(digest):
        return f"{deleted} once more, and may come back again"
    return f"in the end {deleted}" if digest.deliveries > 1 else deleted


def _before_any_receive(message: Message) -> str:
    if message.stuck_reason == "delayed":
        return "its delay has not ended"
    # A send that SQS dropped as a duplicate left nothing to wait.
    if passed_over_by(message):
        return ""
    facts = message.facts
    if any(each.enabled and each.filtered for each in facts.settings.mappings or ()) and not polls_all_fail(
        facts
    ):
        if message.stuck_reason == "unobserved":
            return "a Lambda event filter may have discarded it"
        return "unless a Lambda event filter discarded it, it is waiting"
    if reason := nobody_polls(message):
        return reason.clause
    if message.stuck_reason == "unobserved":
        return "Trailbeam would not have seen what became of it"
    if overdue_for_receive(message):
        if purge_before_send(message) is not None:
            return "unless the purge deleted it, it is waiting"
        if consumer_died_on_arrival(message):
            return "it may still be waiting"
        if found_empty_at(message) is not None:
            return "a long poll has since found the queue empty, so it may have been taken without a record"
    return "it appears to be waiting"


def _after_a_receive(message: Message, history: OrderedHistory) -> str:
    latest = message.latest
    consumer, reply = who(latest.receive), latest.lambda_outcome
    if history.state == "processing":
        return f"{consumer} is working on it"
    if reply and reply_is_rejected(reply, message.digest):
        return "it keeps coming back, so Lambda is not deleting it"
    if message.work.status == "lost":
        return f"Lambda has probably deleted it, so {WORK_STATUS['lost']}"
    if delivery_checks.released(latest):
        return f"{consumer} handed it back to the queue{_why_not_retried(message)}"
    # SQS may honour a delete with an older handle.
    may_be_deleted = latest.deletes or any(delivery.accepted_delete for delivery in history.deliveries)
    within_timeout = message.within_timeout(latest)
    not_overdue = message.stuck is not None and message.stuck.reason == "held" and not message.stuck.overdue
    if (not_overdue or (within_timeout and not latest.outcomes)) and not (may_be_deleted or reply):
        return f"{consumer} holds it now"
    return f"it was last received by {consumer} and is not known to be deleted{_why_not_retried(message)}"


def _why_not_retried(message: Message) -> str:
    """Returns a clause on why nobody receives the message again, or nothing if a consumer polls."""
    if message.latest.receive.via_lambda or message.within_timeout(message.latest):
        return ""
    reason = nobody_polls(message)
    return f"; {reason.clause}" if reason else ""
