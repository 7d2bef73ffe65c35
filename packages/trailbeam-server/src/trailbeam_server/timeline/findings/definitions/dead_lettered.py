"""The message used up its receives, and SQS moved it to a dead-letter queue."""

from collections import Counter

from ...model.times import SECOND, iso
from ...rules import delivery_checks
from ...rules.delivery import Delivery
from ...rules.digest import Digest
from ...rules.observed import processing_in_dead_letter_queue
from ...rules.redrives import move_periods
from ...rules.state import recorded_state
from ...rules.stuck import probably_dead_lettered
from ...rules.symptoms import real_successes
from ...rules.timeouts import time_taken
from ..definition import Definition, Explanation, FindingInput, Message
from ..observed import explain_move
from ..phrases import counted, elapsed, failed_how, listed, times, who
from ..whereabouts import FOLLOW_COPY, how_it_left, last_queue, redrive_evidence


def _was_seen_there(digest: Digest) -> bool:
    return digest.in_dead_letter_queue or processing_in_dead_letter_queue(digest) is not None


def _could_be_moved(digest: Digest) -> bool:
    if not digest.by_queue:
        return False
    if recorded_state(digest) in ("processing", "not_deleted"):
        return True
    latest = digest.by_queue[digest.current_queue].last
    return (
        (latest.receive.receive_count or 0) > 1
        and latest.accepted_delete is not None
        and time_taken(latest) > SECOND
    )


def _probably_moved(message: Message) -> bool:
    if message.stuck is not None:
        return probably_dead_lettered(message.digest, message.context)
    # SQS can move the message as soon as its last timeout ends, and still accepts a later delete.
    latest, limit = message.latest, message.context.receive_limit(message.queue)
    delete, ends = latest.accepted_delete, message.timeout_ends(latest)
    if not limit or delete is None or ends is None or (latest.receive.receive_count or 0) < limit:
        return False
    return latest.receive.end < ends < delivery_checks.began(delete)


def _ending(delivery: Delivery) -> str:
    if failure := delivery_checks.failure(delivery):
        return f"the handler {failed_how(failure)}"
    if delivery_checks.skipped_task(delivery):
        return "the task was skipped"
    if delivery.failed:
        return "its invocation failed"
    if delivery.accepted_delete:
        return "a delete was accepted but did not remove it"
    if delete := delivery_checks.failed_delete(delivery):
        return f"the delete failed with {delete.error_type or 'no error code'}"
    if delivery_checks.released(delivery):
        return "the consumer handed it back"
    if delivery_checks.awaits_outcome(delivery):
        return "no outcome was recorded"
    return "the handler succeeded but the message stayed" if delivery.succeeded else "no delete was recorded"


def _next_step(message: FindingInput) -> str:
    if redrive := message.work.redrive:
        if message.stuck_reason == "dead_lettered":
            return f"Delete it there, or the next redrive repeats the work of message {redrive.copy_id}."
        return FOLLOW_COPY
    if successes := real_successes(message.digest):
        return (
            f"Do not redrive or resend it: its work has already succeeded {times(successes)}, "
            "and would run again. "
            "Fix what kept it from being deleted in time."
        )
    if message.stuck is None and message.digest.in_dead_letter_queue:
        return f"Check that {who(message.latest.receive)} kept or replayed it, and fix what made it fail."
    if message.stuck_reason == "gone":
        return f"Fix what made it fail. {how_it_left(message).next_step}"
    return "Fix what made it fail, then redrive it from the dead-letter queue before its retention ends."


def _since_then(message: FindingInput) -> str:
    if redrive := message.work.redrive:
        left = " No delete is recorded there." if message.stuck_reason == "dead_lettered" else ""
        return f" It was probably redriven as message {redrive.copy_id}. {redrive_evidence(redrive)}{left}"
    if message.stuck is None:
        return " It was then deleted there, which does not mean that its work was done."
    if message.stuck_reason == "gone":
        return f" {how_it_left(message).text}"
    tasks = move_periods(last_queue(message)[1])
    starts = [task.start for task in tasks if task.start > message.digest.last_seen]
    if starts:
        return (
            f" A move task was started at {iso(max(starts))}, but nothing shows that it moved this message."
        )
    return " No delete is recorded there." if message.digest.in_dead_letter_queue else ""


def _explain(message: FindingInput) -> Explanation:
    if step := processing_in_dead_letter_queue(message.digest):
        return explain_move(step, message.digest)
    digest, source, latest = message.digest, message.digest.source_queue, message.pairs[-1].delivery
    tries = [delivery for delivery in message.history.deliveries if delivery.receive.queue == source]
    endings = [f"{ending} ({count:,}×)" for ending, count in Counter(map(_ending, tries)).most_common()]
    after = f"{counted(len(tries), 'recorded delivery', 'recorded deliveries')} on {source}"
    copies = [message.work.redrive.copy_id] if message.work.redrive else []
    if endings:
        after += f": {listed(endings)}"
    if not digest.in_dead_letter_queue and message.stuck is None:
        text = (
            "Its last allowed delivery was deleted only after its visibility timeout had ended, "
            f"so SQS may have moved it to the dead-letter queue first. It had {after}."
        )
        return Explanation(False, text, [latest.receive, latest.accepted_delete], _next_step(message))
    if not digest.in_dead_letter_queue:
        text = (
            f"Its receive count has reached the limit of {message.context.receive_limit(message.queue)}, "
            f"after {after}. Nothing has happened for {elapsed(digest.last_seen, message.context.now)}, "
            f"so SQS probably moved it to {last_queue(message)[0]}, "
            f"where no receive is recorded.{_since_then(message)}"
        )
        return Explanation(
            False, text, [latest.receive, *latest.outcomes], _next_step(message), others=copies
        )
    text = f"It reached the dead-letter queue {digest.current_queue} after {after}.{_since_then(message)}"
    arrival = digest.by_queue[digest.current_queue].first.receive
    # Without the send or DeadLetterQueueSourceArn, only the receive counts say which queue came first.
    counts = [delivery.receive.receive_count for delivery in tries]
    by_count = bool(counts) and all(count and count < (arrival.receive_count or 0) for count in counts)
    proven = bool(digest.sends) or digest.current_queue in digest.dlq_sources or by_count
    evidence = [tries[-1].receive if tries else None, arrival, latest.accepted_delete]
    moves = message.inferred("moved_to_dead_letter_queue")
    return Explanation(proven, text, [*evidence, *moves], _next_step(message), others=copies)


FINDING = Definition(
    code="dead_lettered",
    title="Dead-lettered",
    rank=30,
    revision=2,
    effect="impact",
    problem="dead_lettered",
    advice="No record says why they failed. Run the source queue's consumer with the SDK, and wrap its "
    "work in trailbeam.handling to record its errors.",
    in_digest=_was_seen_there,
    could_have=_could_be_moved,
    has=_probably_moved,
    stuck_reasons=("dead_lettered", "gone"),
    applies_to="any",
    even_if_in_flight=True,
    explain=_explain,
)
