"""Decides which problem a message is in. Each is in one at most.

A message's summary and the store's counting both use `cause_by_status` and `when_to_examine`,
so a problem's counts equal the list of its messages.
"""

from collections.abc import Collection
from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from msgspec import json

from ..model.queue_facts import short_id
from ..model.step import Queue
from ..model.times import SECOND
from ..rules.conditions import StoredStatus
from ..rules.liveness import silent_processes
from ..rules.stuck import evaluate
from ..rules.work import RecordedWork, WorkStatus, own_rule, recorded_work
from .definition import Message
from .detect import candidate_codes, causes_of, finding_codes
from .registry import DEFINITIONS
from .trouble import Cause, Failures, Trouble, feeds_problem, recorded_trouble, trouble_from

DEAD_LETTERED, GONE = Cause("dead_lettered"), Cause("gone_without_delete")

_MAX_TASK_TIME = 12 * 3600 * SECOND
# The causes that can appear with no new step, as time passes or settings are imported.
_LATE_CAUSES = frozenset(
    code
    for code, each in DEFINITIONS.items()
    if each.has and each.problem and each.effect not in ("impact", "incidental")
)


class Membership(NamedTuple):
    cause: Cause
    recorded: tuple[Trouble, Failures] | None
    late: bool = False  # its cause was inferred from what did not follow


@lru_cache(maxsize=4096)
def problem_id(team: str, queue: Queue, cause: Cause) -> str:
    """Returns a problem's ID. Users keep these in links and ignore lists, so it must never change."""
    return blake2b(json.encode([team, *queue, *cause]), digest_size=8).hexdigest()


def cause_by_status(trouble: Trouble | None, work: RecordedWork, status: WorkStatus) -> Cause | None:
    """Returns the problem of a message that has no late cause. `status` leaves its retries aside."""
    if trouble and trouble.cause:
        return trouble.cause
    # The message that it is a copy of is in a problem, with the real cause.
    if work.result == "dead_letter_copy":
        return None
    fallback = Cause(trouble.fallback) if trouble and trouble.fallback else None
    if status == "dead_lettered" or fallback == DEAD_LETTERED:
        return DEAD_LETTERED
    return GONE if status == "lost" else fallback


def late_causes(trouble: Trouble | None, candidates: Collection[str]) -> list[str]:
    """Returns those of a message's candidate findings that would decide its problem if it had them."""
    codes = [code for code in candidates if code in _LATE_CAUSES]
    if trouble is None or trouble.cause is None:
        return codes
    if trouble.cause.error_type:
        return []
    return [
        code
        for code in codes
        if DEFINITIONS[code].effect == "loses_work" and DEFINITIONS[code].problem != trouble.cause.code
    ]


def when_to_examine(
    trouble: Trouble | None, candidates: Collection[str], stored_status: StoredStatus, status: WorkStatus
) -> Literal["never", "once_quiet", "always"]:
    """Says when a message can have a late cause. Only then does counting have to read it."""
    if stored_status in ("unreceived", "unmatched") or not late_causes(trouble, candidates):
        return "never"
    if trouble and trouble.cause:
        return "always" if status == "lost" else "never"
    if stored_status == "closed":
        return "never" if status == "pending" or (status == "done" and trouble is None) else "always"
    if status == "unknown":
        return "never"
    return "always" if status in ("dead_lettered", "lost") else "once_quiet"


def is_celery_retry(trouble: Trouble | None) -> bool:
    """Whether the task ended by asking for a retry, which hides the error that it met."""
    return trouble is not None and trouble.cause is not None and trouble.cause.error_type == "Retry"


def left_to_last_retry(trouble: Trouble | None, status: WorkStatus) -> bool:
    """Whether a retried task is in no problem, because its last retry is in one with the real error."""
    return is_celery_retry(trouble) and status in ("lost", "dead_lettered")


def membership_of(message: Message) -> Membership | None:
    """Returns the message's problem. A dead letter whose copy is in the same one is left out."""
    found = own_membership(message)
    return None if found and left_to_copy(message, found.cause) else found


def left_to_copy(message: Message, cause: Cause) -> bool:
    """Whether the message was redriven and its copy failed in the same way. Their work counts once."""
    redrive, source = message.work.redrive, message.digest.source_queue
    if redrive is None or redrive.copy.source_queue != source:
        return False
    again = own_membership(Message(redrive.copy_id, redrive.copy, message.context))
    return again is not None and again.cause == cause


def own_membership(message: Message) -> Membership | None:
    """Returns the problem that the message's own trouble belongs to."""
    digest = message.digest
    candidates, work = candidate_codes(digest), recorded_work(digest)
    recorded = recorded_trouble(digest, candidates)
    trouble, status = (
        recorded[0] if recorded else None,
        own_rule(digest, work, message.context).problem_status,
    )
    if message.work.redrive:
        status = "dead_lettered"
    if work.may_continue and message.work.retried_as and left_to_last_retry(trouble, message.work.status):
        return None
    when = when_to_examine(trouble, candidates, evaluate(digest, message.context).stored_status, status)
    is_due = when == "always" or (when == "once_quiet" and _is_overdue(message))
    if is_due and not (status == "unknown" and work.result == "outcome_due" and _may_be_running(message)):
        possible = late_causes(trouble, candidates)
        for code in causes_of(message, finding_codes(message)):
            if code in possible and feeds_problem(code, digest):
                return Membership(_late_cause(code), trouble_from(digest, code), late=True)
    cause = cause_by_status(trouble, work, status)
    return Membership(cause, recorded) if cause else None


def _may_be_running(message: Message) -> bool:
    """Whether the process that received a deleted task still reports, so that it may be a long job."""
    receive, context = message.latest.receive, message.context
    holder = short_id(receive.client_id)
    process = message.facts.processes.get(holder)
    if process is None or process.stopped or context.now - receive.time > _MAX_TASK_TIME:
        return False
    return holder not in silent_processes(message.facts, context)


def _late_cause(finding: str) -> Cause:
    """It has no error type, since a list must find it from the filter key alone."""
    return Cause(DEFINITIONS[finding].problem or finding)


def _is_overdue(message: Message) -> bool:
    """Whether a message that is still on its queue has been quiet for longer than its work may take."""
    latest = message.latest
    # Under an unknown timeout it may be a long job. If not, SQS will deliver it again and so show the cause.
    bounded = latest.receive.via_lambda or bool(latest.outcomes) or message.timeout_ends(latest) is not None
    return bounded and message.waited_since(message.digest.last_seen)


def fixed_cause(trouble: Trouble | None, candidates: Collection[str]) -> Cause | None:
    """Returns a message's problem if its filter key decides it, whatever the time and its retries."""
    if trouble is None or is_celery_retry(trouble) or late_causes(trouble, candidates):
        return None
    return trouble.cause


def problem_id_of(message: Message, codes: Collection[str], cause: Cause | None = None) -> str | None:
    """Returns the ID of the message's problem, given its findings' codes and any `fixed_cause`."""
    digest = message.digest
    if not codes and digest.deliveries < 2:
        return None
    if cause is None or message.work.redrive:
        found = membership_of(message)
        cause = found.cause if found else None
    return problem_id(message.context.team, digest.queue(digest.source_queue), cause) if cause else None


def possible_causes(
    trouble: Trouble | None, candidates: Collection[str], stored_status: StoredStatus, work: RecordedWork
) -> set[Cause | None]:
    """Returns every problem that a message with this filter key can be in at some time."""
    if trouble is None and stored_status == "closed" and work.result == "done":
        return set()
    statuses: tuple[WorkStatus, ...] = "lost", "dead_lettered", "done"
    late = {_late_cause(code) for code in late_causes(trouble, candidates)}
    return {*late, *(cause_by_status(trouble, work, status) for status in statuses)}
