"""What became of a message's work, as opposed to whether SQS deleted the message.

`recorded_work` reduces a digest to a few values, which the store keeps in the message's filter key.
`work_rules` adds the time and the queue, as comparisons that Python evaluates for one message and
SQL for many. Only a retried task or a redrive needs other messages, and `work_of` looks those up.
"""

from typing import Literal, NamedTuple

from ..model.step import Queue
from ..model.times import SECOND
from . import delivery_checks
from .conditions import Condition, Range, StoredStatus
from .context import ReadContext
from .delivery import Delivery
from .digest import Digest
from .observed import is_left_to_stock_spans, last_processing, processing_in_dead_letter_queue
from .redrives import Redrive, copy_of
from .replies import garbled_report, unclear_reply
from .retries import is_dead_letter_copy, retries_of, task_id
from .state import recorded_state
from .stuck import SDK_RETRY_TIME, Rule, evaluate, left_dead_letter_queue, stuck_rules
from .symptoms import (
    DOUBTFUL_SUCCESS,
    EMPTY_SUCCESS,
    OPEN_ENDED,
    RETURNED_AFTER_REPORT,
    UNCOUNTED_SUCCESS,
    UNCOUNTED_WORK,
)
from .timeouts import MAX_VISIBILITY_S

WorkStatus = Literal["lost", "dead_lettered", "failing", "unknown", "pending", "discarded", "done"]
WORST_FIRST: tuple[WorkStatus, ...] = (
    "lost",
    "dead_lettered",
    "failing",
    "unknown",
    "pending",
    "discarded",
    "done",
)
# `outcome_due` means that a consumer may still be at work. `discarded` occurs only once it is deleted.
WorkResult = Literal["done", "maybe_done", "not_done", "discarded", "outcome_due", "dead_letter_copy"]


class RecordedWork(NamedTuple):
    """What a message's own steps say about its work."""

    result: WorkResult
    retrying: bool = False  # not deleted, after it failed or came back
    listed_as_failed: bool = False  # in the latest Lambda reply, which counts only if the mapping reads it
    may_continue: bool = False  # a task that failed, so a retry under another ID may decide its status
    # If its work failed and a redelivery was slow to be deleted: the receive count, and the wait in seconds.
    slow_delete: tuple[int, int] | None = None


class WorkRule(NamedTuple):
    status: WorkStatus
    when: tuple[Condition, ...] = ()  # all of them must hold
    was_dead_letter: bool = False  # it has left the dead-letter queue, unseen or by a move task

    @property
    def problem_status(self) -> WorkStatus:
        """The status that decides its problem. A dead letter keeps its cause after it has left."""
        return "dead_lettered" if self.was_dead_letter else self.status


class Work(NamedTuple):
    status: WorkStatus
    continued_as: str | None = None  # the message that carries on the work
    redrive: Redrive | None = None  # set if that message is this dead letter's copy

    @property
    def retried_as(self) -> str | None:
        return None if self.redrive else self.continued_as


_DONE = RecordedWork("done")
_IN_FLIGHT = RecordedWork("outcome_due")
_NOT_BEGUN = RecordedWork("not_done")
_MAYBE_DONE = RecordedWork("maybe_done")
# A producer whose send failed knows it, and may well have sent the work again.
_UNSENT = RecordedWork("maybe_done")


def recorded_work(digest: Digest) -> RecordedWork:
    """Sums up what the steps say about the work. This runs on every ingest."""
    if digest.observed and is_left_to_stock_spans(digest):
        return _observed_work(digest)
    if not digest.by_queue:
        if digest.unsent:
            return _UNSENT
        if digest.observed and not digest.only_sent:
            return _MAYBE_DONE
        return RecordedWork("dead_letter_copy") if digest.tags and is_dead_letter_copy(digest) else _NOT_BEGUN
    on_source = digest.by_queue.get(digest.source_queue) if len(digest.by_queue) == 1 else None
    if on_source and on_source.successes == on_source.deliveries == 1 and not on_source.symptoms:
        return _DONE
    if on_source and on_source.deliveries == 1 and _only_received(on_source.last):
        return _IN_FLIGHT
    latest = digest.by_queue[digest.current_queue].last
    may_continue = _may_continue(digest, latest)
    if recorded_state(digest) in ("deleted", "deleted_inferred"):
        result = _result_once_deleted(digest, latest)
        slow_delete = _slow_delete(latest) if result == "not_done" else None
        return RecordedWork(result, may_continue=may_continue, slow_delete=slow_delete)
    came_back = max(digest.deliveries, latest.receive.receive_count or 0) > 1
    # After a first success the delete is normally on its way.
    finishing = latest.succeeded and digest.successful_deliveries == 1 and not latest.deletes
    reply = latest.lambda_outcome
    listed = reply is not None and reply.outcome == "item_failure"
    result = _result_so_far(digest)
    if result == "not_done" and (not latest.outcomes or digest.count_of(OPEN_ENDED)):
        result = "outcome_due"
    return RecordedWork(
        result,
        retrying=(latest.failed or came_back) and not finishing,
        listed_as_failed=listed and not digest.count_of(RETURNED_AFTER_REPORT),
        may_continue=may_continue,
    )


def _observed_work(digest: Digest) -> RecordedWork:
    """Returns what stock spans show of the work.

    A process span without an error does not prove success, since most handlers catch their errors inside it.
    """
    last = None if processing_in_dead_letter_queue(digest) else last_processing(digest)
    result: WorkResult = "done" if _result_so_far(digest) == "done" else "maybe_done"
    return RecordedWork(result, retrying=last is not None and last.result == "error")


def _slow_delete(delivery: Delivery) -> tuple[int, int] | None:
    receive, delete = delivery.receive, delivery.accepted_delete
    if delete is None or (receive.receive_count or 0) < 2:
        return None
    ends = delivery.visibility_ends()
    if ends is None:
        wait_s = -((receive.end - delete.end) // SECOND)
    else:
        # The consumer chose its own timeout, so the queue's does not matter.
        wait_s = MAX_VISIBILITY_S + 1 if delete.end > ends else 0
    return (receive.receive_count or 0, wait_s) if wait_s > 1 else None


def _may_have_moved(recorded: RecordedWork, queue: Queue, context: ReadContext) -> bool:
    """Whether its last allowed timeout may have ended before the delete, so that SQS dead-lettered it."""
    limit = context.receive_limit(queue)
    if recorded.slow_delete is None or not limit:
        return False
    count, wait_s = recorded.slow_delete
    return count >= limit and wait_s > (context.facts(queue).settings.visibility_timeout_s or 0)


def _only_received(delivery: Delivery) -> bool:
    receive = delivery.receives[0]
    return receive.receive_count == 1 and not (
        delivery.call_count or delivery.outcomes or receive.countdown_s
    )


def _may_continue(digest: Digest, latest: Delivery) -> bool:
    if not digest.tags:
        return False
    failed = digest.count_of("handler_failed") or digest.count_of("task_skipped")
    return bool(failed or delivery_checks.postponed(latest)) and task_id(digest) is not None


def _result_so_far(digest: Digest) -> WorkResult:
    on_source = digest.by_queue.get(digest.source_queue)
    if on_source is None:
        return "not_done"
    counts = on_source.symptoms
    unproven = counts.get(EMPTY_SUCCESS, 0) + counts.get(DOUBTFUL_SUCCESS, 0)
    if on_source.successes > unproven or UNCOUNTED_SUCCESS in counts:
        return "done"
    return "maybe_done" if UNCOUNTED_WORK in counts or DOUBTFUL_SUCCESS in counts else "not_done"


def _result_once_deleted(digest: Digest, latest: Delivery) -> WorkResult:
    result = _result_so_far(digest)
    if result == "done":
        return result
    if digest.in_dead_letter_queue or delivery_checks.skipped_task(latest):
        return "discarded"
    skip = delivery_checks.skipped_handling(latest)
    reply = None if latest.accepted_delete else latest.lambda_outcome
    # Lambda may have kept the message, or the handler may have meant to list it.
    if reply and unclear_reply(reply) and (skip or not garbled_report(reply)):
        return "maybe_done"
    if skip and not skip.follows_failure:
        return "discarded"
    if (not latest.outcomes and not latest.succeeded) or digest.count_of(OPEN_ENDED):
        return "outcome_due"
    failure = delivery_checks.failure(latest)
    # Celery raises Retry once it has sent the retry, whose records may be missing.
    if failure and failure.error_type == "Retry":
        return "maybe_done"
    # The wrapper was told that Lambda ignores failure reports, but one has already brought this message back.
    if latest.failed and latest.accepted_delete is None and digest.count_of(RETURNED_AFTER_REPORT):
        return "maybe_done"
    return result


def work_rules(
    recorded: RecordedWork, stored_status: StoredStatus, queue: Queue, context: ReadContext
) -> list[WorkRule]:
    """Returns rules of which the first that holds gives the status. The last one always holds.

    `queue` is the message's current queue. Rules for a deleted message use only `last_seen`.
    """
    if stored_status == "closed":
        if _may_have_moved(recorded, queue, context):
            return [WorkRule("unknown")]
        if recorded.retrying:
            # Its last stock span failed. The retry may not be sampled, so `failing` holds only for a while.
            failing = WorkRule("failing", (_still_working(queue, context),))
            return [failing, *_once_deleted(recorded.result, queue, context)]
        return _once_deleted(recorded.result, queue, context)
    if recorded.listed_as_failed and stored_status != "dead_lettered" and ignores_failures(queue, context):
        return _once_deleted(recorded.result, queue, context)
    rules = []
    for rule in stuck_rules(stored_status, queue, context):
        if rule.reason == "gone":
            rules += _once_gone(rule, recorded.result, stored_status, queue, context)
        else:
            rules.append(WorkRule(_while_queued(rule, recorded), rule.when))
    return rules


def ignores_failures(queue: Queue, context: ReadContext) -> bool:
    """Whether the queue has imported Lambda mappings, and all of them lack ReportBatchItemFailures."""
    mappings = context.facts(queue).settings.mappings or ()
    return bool(mappings) and not any(mapping.reports_item_failures for mapping in mappings)


def _still_working(queue: Queue, context: ReadContext) -> Range:
    """Holds while a consumer's last step is recent enough for its work to be under way."""
    timeout_s = context.facts(queue).settings.visibility_timeout_s or 0
    return Range("last_seen", context.now - int(max(timeout_s, context.settings.stuck_after_s) * SECOND))


def _once_deleted(result: WorkResult, queue: Queue, context: ReadContext) -> list[WorkRule]:
    match result:
        case "done" | "discarded":
            return [WorkRule(result)]
        case "outcome_due":
            # A task that is still running and one whose worker was killed leave the same records.
            return [WorkRule("pending", (_still_working(queue, context),)), WorkRule("unknown")]
        case "maybe_done":
            return [WorkRule("unknown")]
        case "not_done" | "dead_letter_copy":
            return [WorkRule("lost")]


def _while_queued(rule: Rule, recorded: RecordedWork) -> WorkStatus:
    if rule.reason == "dead_lettered" or recorded.result == "dead_letter_copy":
        return "dead_lettered"
    if recorded.retrying and rule.reason != "unobserved":
        return "failing"
    if recorded.result == "done":
        return "done"
    return "unknown" if rule.reason == "unobserved" else "pending"


def _once_gone(
    rule: Rule, result: WorkResult, stored_status: StoredStatus, queue: Queue, context: ReadContext
) -> list[WorkRule]:
    """Work that expired or was purged is lost, provided that Trailbeam would have seen it being done."""
    if rule.gone_by in ("redriven", "emptied", "deleted"):
        was_dead_letter = left_dead_letter_queue(rule, stored_status)
        return [WorkRule("done" if result == "done" else "unknown", rule.when, was_dead_letter)]
    if result == "done":
        return [WorkRule("done", rule.when)]
    facts = context.facts(queue)
    unwatched = facts.last_polled is None or any(each.filtered for each in facts.settings.mappings or ())
    if (
        result == "maybe_done"
        or stored_status == "unmatched"
        or (stored_status == "unreceived" and unwatched)
    ):
        return [WorkRule("unknown", rule.when)]
    rules = []
    if result == "outcome_due":
        # A purge does not stop a consumer that already has the message.
        for working in (
            _still_working(queue, context),
            Range("due", context.now, queue_default=context.visibility_timeout(queue)),
        ):
            rules.append(WorkRule("pending", (*rule.when, working)))
    gap_ends = [
        gap.end
        for gap in context.gaps_on(queue)
        if not gap.outcomes_only and (gap.cause != "server_down" or gap.end - gap.start >= SDK_RETRY_TIME)
    ]
    if gap_ends:
        rules.append(WorkRule("unknown", (*rule.when, Range("last_seen", high=max(gap_ends) + 1))))
    return [*rules, WorkRule("lost", rule.when)]


def own_rule(digest: Digest, recorded: RecordedWork, context: ReadContext) -> WorkRule:
    """Returns the rule that holds for this message alone, whatever became of its retries or its copy."""
    _, stored_status, columns, queue, _ = evaluate(digest, context)
    key = "work", recorded, stored_status, queue
    if key not in context.cache:
        context.cache[key] = work_rules(recorded, stored_status, queue, context)
    rules: list[WorkRule] = context.cache[key]
    return next(rule for rule in rules if columns.meets(rule.when))


def work_of(message_id: str, digest: Digest, context: ReadContext) -> Work:
    """Returns the work status. A retried task takes its last retry's, and a dead letter its copy's."""
    recorded = recorded_work(digest)
    retries = retries_of(message_id, digest, context) if recorded.may_continue else {}
    if message_id not in retries:
        return _without_retries(message_id, digest, recorded, context)
    # A message that was delivered twice can have two retries. The work is as far as the best of them got.
    statuses: list[WorkStatus] = []
    waiting = [(message_id, digest)]
    while waiting:
        id_, attempt = waiting.pop()
        waiting += retries.get(id_, ())
        recorded = recorded_work(attempt)
        if id_ not in retries or recorded.result in ("done", "outcome_due"):
            statuses.append(_without_retries(id_, attempt, recorded, context).status)
    return Work(max(statuses, key=WORST_FIRST.index), retries[message_id][0][0])


def _without_retries(message_id: str, digest: Digest, recorded: RecordedWork, context: ReadContext) -> Work:
    if redrive := copy_of(message_id, digest, context):
        return Work(work_of(redrive.copy_id, redrive.copy, context).status, redrive.copy_id, redrive)
    return Work(own_rule(digest, recorded, context).status)
