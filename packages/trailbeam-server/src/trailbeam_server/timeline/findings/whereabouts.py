"""Wording, shared by the answer and the findings, on why a message is still on its queue or has left it."""

from typing import NamedTuple

from ..model.queue_facts import MAX_RETENTION_S, QueueFacts
from ..model.times import LATEST, SECOND, iso
from ..rules.emptied import completed_move_tasks
from ..rules.liveness import LIFE_AFTER_REPORT, silent_processes
from ..rules.redrives import Redrive
from ..rules.retries import is_dead_letter_copy
from ..rules.stuck import POLL_SILENCE, evaluate, probably_dead_lettered, visible_from
from .definition import Message
from .phrases import WORK_STATUS, capitalized, counted, elapsed, listed, seconds

# PurgeQueue runs for this long, and may also delete what is sent meanwhile.
PURGE_DURATION = 60 * SECOND
MAX_DELAY = 900 * SECOND

FOLLOW_COPY = "Follow its work in the copy, which is among the related messages."
SET_HASH_KEY = (
    "To follow dead letters through a redrive, set TRAILBEAM_HASH_KEY to one secret in every process."
)


class Reason(NamedTuple):
    clause: str  # for the answer
    text: str  # whole sentences, for a finding
    next_step: str


def last_queue(message: Message) -> tuple[str, QueueFacts]:
    """Returns the name and facts of the queue that it ended on, which may be a probable dead-letter queue."""
    if not probably_dead_lettered(message.digest, message.context):
        return message.queue.name, message.facts
    name = message.facts.settings.dead_letter_queue or "the dead-letter queue"
    return name, message.context.dead_letter_facts(message.queue)


def continuation(message: Message) -> str:
    """Says where the work went on, for a message that has a `continued_as`."""
    later_id, status = message.work.continued_as or "", message.work.status
    if message.work.redrive:
        became = "that was dead-lettered again" if status == "dead_lettered" else WORK_STATUS[status]
        return f"it was dead-lettered, then probably redriven as message {later_id}, and {became}"
    later = message.context.lookup.digests([later_id])[later_id]
    if is_dead_letter_copy(later):
        return f"the worker moved it to {later.source_queue} as message {later_id}"
    return f"it was sent again as message {later_id}, and {WORK_STATUS[status]}"


def how_it_left(message: Message) -> Reason:
    """Says how a message whose stuck reason is `gone` left its queue."""
    digest, (queue, facts) = message.digest, last_queue(message)
    gone_by = message.stuck.gone_by if message.stuck else None
    resend = "Send this work again if it was not done and still matters."
    if (redrive := message.work.redrive) and redrive.task_started is not None:
        return Reason(
            f"it is no longer on {queue}, which was redriven", redrive_evidence(redrive), FOLLOW_COPY
        )
    if gone_by in ("emptied", "redriven"):
        return _left_unseen(message, queue, facts)
    if gone_by == "deleted":
        return Reason(
            f"it is no longer on {queue}, which has been deleted",
            f"AWS no longer listed {queue} at {iso(facts.deleted_at or 0)}. Any message that it still "
            "held was deleted with it.",
            resend,
        )
    if gone_by == "expired":
        retention = facts.settings.retention_s
        limit = f"the retention of {queue}" if retention else "the longest retention that SQS allows"
        text = f"It is older than {limit}, {seconds(retention or MAX_RETENTION_S)}, so it has expired."
        if queue != digest.source_queue and not digest.source_queue.endswith(".fifo"):
            text += " In a standard dead-letter queue, retention counts from the first send."
            if retention and retention < MAX_RETENTION_S:
                resend += f" Raise the retention of {queue}, to 14 days if you can."
        return Reason(f"it has expired from {queue}", text, resend)
    since = digest.latest.receive.time if digest.latest else digest.first_seen
    time = min((start for start, _ in facts.purges if start > since), default=facts.purges[-1][0])
    return Reason(
        f"it is no longer on {queue}, which was purged",
        f"{queue} was purged at {iso(time)}, so the message is no longer waiting there.",
        resend,
    )


def _left_unseen(message: Message, queue: str, facts: QueueFacts) -> Reason:
    """Gives the evidence that a move task, or something that is not recorded, took the message."""
    digest, aws = message.digest, facts.aws
    received = digest.latest.receive.time if digest.latest else LATEST
    if message.stuck and message.stuck.gone_by == "redriven":
        clause = f"it is no longer on {queue}, which was redriven"
        if completed := [start for start in completed_move_tasks(facts) if start > received]:
            text = f"A move task that started on {queue} at {iso(completed[0])} has completed"
        else:
            started = max(start for start, _ in facts.redrives) if facts.redrives else digest.last_seen
            text = f"{queue} was redriven at {iso(started)} and a long poll has found it empty"
        return Reason(
            clause, f"{text}, so the message is no longer waiting there.", _finding_the_copy(message)
        )
    evidence = f"AWS has counted no messages in {queue}, twice and over a minute apart"
    if aws and (period := aws.empty_after(digest.last_seen)):
        evidence = f"AWS counted no messages in {queue} at {iso(period.first)} and at {iso(period.second)}"
    if queue != digest.source_queue:
        how, next_step = "redriven, purged or drained", _finding_the_copy(message)
    else:
        how = "taken by a consumer without the SDK, or purged"
        if digest.by_queue and facts.settings.dead_letter_queue:
            how = f"deleted without a record, purged, or moved to {facts.settings.dead_letter_queue}"
        next_step = (
            f"Run every consumer of {queue} with the SDK, and look for a PurgeQueue call in CloudTrail."
        )
    return Reason(
        f"it is no longer on {queue}, which AWS has since found empty",
        f"{evidence}, so the message is no longer there. It may have been {how}.",
        next_step,
    )


def _finding_the_copy(message: Message) -> str:
    if message.work.redrive:
        return FOLLOW_COPY
    new_id = "A redrive gives the message a new ID"
    if message.digest.fingerprints:
        return f"{new_id}, and no message with an equal body is known to be its copy."
    return f"{new_id}: look for it among the related messages, or by a tag. {SET_HASH_KEY}"


def redrive_evidence(redrive: Redrive) -> str:
    """Says why one message is taken for a dead letter's copy."""
    alike = f"the same {redrive.tag[0]}, {redrive.tag[1]}," if redrive.tag else "an equal body"
    when = "was sent after the dead letter was received in the dead-letter queue"
    if redrive.task_started is not None:
        when = f"reached {redrive.copy.source_queue} after a move task started at {iso(redrive.task_started)}"
    return f"The copy has {alike} and {when}."


def purge_before_send(message: Message) -> int | None:
    """Returns the start of a purge that may still have been running when the message was sent."""
    sent = message.digest.first_seen
    return max(
        (start for start, end in message.facts.purges if start <= sent <= end + PURGE_DURATION), default=None
    )


def found_empty_at(message: Message) -> int | None:
    """Returns when a long poll found the queue empty, if it should have returned this unreceived message."""
    poll, facts = message.facts.last_empty_poll, message.facts
    # An empty FIFO queue may only have its groups blocked.
    if poll is None or message.queue.name.endswith(".fifo"):
        return None
    visible = visible_from(message.digest, message.context)
    if (
        facts.settings.delay_s is None
        and evaluate(message.digest, message.context).columns.uses_queue_default
    ):
        visible += MAX_DELAY
    return poll.time if poll.time > visible else None


def consumer_died_on_arrival(message: Message) -> bool:
    """Whether a consumer went silent as this unreceived FIFO message became visible, and others poll."""
    if not message.queue.name.endswith(".fifo") or nobody_polls(message):
        return False
    visible = visible_from(message.digest, message.context)
    reports = silent_processes(message.facts, message.context).values()
    return any(abs(last_report - visible) <= LIFE_AFTER_REPORT for last_report in reports)


def nobody_polls(message: Message) -> Reason | None:
    """Says why no recorded consumer can receive from its queue now. None if one can, or none is known."""
    queue, facts, now = message.queue.name, message.facts, message.context.now
    polled = facts.last_polled
    if polled is not None and polled + POLL_SILENCE >= now and not polls_all_fail(facts):
        return None
    if polls_all_fail(facts):
        return failing_polls(message)
    if polled is None:
        return None
    # Lambda's own polls are not recorded, so only its invocations can be missed.
    if all(client.via_lambda for client in facts.consumers):
        clause = f"no Lambda invocation from {queue} has been recorded for {elapsed(polled, now)}"
        next_step = (
            f"Check that the event source mapping of {queue} is enabled and has no filter that drops the "
            "message, and that the function is not throttled or failing to start."
        )
    else:
        clause = f"no recorded consumer has polled {queue} for {elapsed(polled, now)}"
        next_step = f"Check that the consumers of {queue} are running."
    return Reason(clause, f"{capitalized(clause)}, since {iso(polled)}.", next_step)


def polls_all_fail(facts: QueueFacts) -> bool:
    """Whether the latest word from the queue's consumers is of polls that fail, with none succeeding."""
    failing = facts.failing_consumers
    if not failing:
        return False
    last_failure = max(client.last_failed_poll or 0 for client in failing)
    return all(
        client in failing or client.last_seen + POLL_SILENCE < last_failure
        for client in facts.clients
        if client.role == "consumer"
    )


def failing_polls(message: Message) -> Reason:
    """Names the consumers whose polls fail, and their errors. There must be at least one."""
    queue, failing = message.queue.name, message.facts.failing_consumers
    names = listed(sorted({client.service_name or "an unnamed consumer" for client in failing}))
    errors = listed(sorted({client.last_error or "no error code" for client in failing}))
    last = max(client.last_failed_poll or 0 for client in failing)
    clause = f"every poll of {queue} by {names} fails with {errors}"
    if last + POLL_SILENCE < message.context.now:
        clause = (
            f"the last polls of {queue}, by {names} {elapsed(last, message.context.now)} ago, "
            f"failed with {errors}"
        )
    return Reason(clause, f"{capitalized(clause)}.", polling_advice(queue, names, errors))


def polling_advice(queue: str, consumers: str, errors: str) -> str:
    if "Kms" in errors or "KMS" in errors:
        return (
            f"Allow kms:Decrypt on the key of {queue} to the role of {consumers}, and check the key's state."
        )
    if "AccessDenied" in errors:
        return f"Allow sqs:ReceiveMessage on {queue} to the role of {consumers}."
    return f"Look up {errors} in the log of {consumers}."


def known_losses(message: Message, queue: str, start: int, end: int) -> str:
    """Says whether Trailbeam itself lost records from this queue between these times."""
    gaps = message.context.gaps_over(message.digest.queue(queue), start, end)
    if lost := sum(gap.lost_spans for gap in gaps):
        return f"Trailbeam's SDK lost {counted(lost, 'record')} in that period, which may explain it."
    if gaps:
        return "This server was down or records were lost in that period, which may explain it."
    return "Trailbeam knows of no records that it lost in that period."
