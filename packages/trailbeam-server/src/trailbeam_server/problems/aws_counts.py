"""Compares AWS's count of a dead-letter queue with the dead letters that Trailbeam can name.

One problem for each dead-letter queue has `aws_messages`. If AWS counts more than are recorded, that is a
`dead_lettered` problem. Otherwise each dead letter is already in a problem, and the largest gets the count.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trailbeam_server.timeline.findings import Cause, problem_id
from trailbeam_server.timeline.findings.phrases import counted, elapsed, listed
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import needs_sdk

from .answers import Problem, Severity
from .wording import display_of

_CAUSE = Cause("dead_lettered")


class DeadLetterCount(NamedTuple):
    dlq: Queue
    sources: list[Queue]
    counted: int  # by AWS
    named: int  # recorded, so that Trailbeam can give their IDs
    just_left: int  # dead letters that left so recently that AWS's count may include them
    is_fresh: bool
    as_of: int
    held_since: int
    last_grew: int

    @property
    def comparison(self) -> str:
        return f"AWS counts {self.counted:,}; Trailbeam can name {self.named:,}"


def with_aws_counts(
    problems: Sequence[Problem], counts: Sequence[DeadLetterCount], context: ReadContext
) -> list[Problem]:
    """Returns the problems of messages, with AWS's counts added and any problem that those show."""
    by_id = {each.id: each for each in problems}
    for count in counts:
        holders = [each for each in by_id.values() if _is_in(each, count.dlq)]
        if count.counted > count.named or not holders:
            found = _unnamed(count, context)
            by_id[found.id] = _merged(by_id[found.id], found, count) if found.id in by_id else found
        elif count.is_fresh:
            largest = max(holders, key=lambda each: (each.by_work_status["dead_lettered"], each.id))
            by_id[largest.id] = _with_count(largest, count)
    return list(by_id.values())


def _is_in(problem: Problem, dlq: Queue) -> bool:
    return "dead_lettered" in problem.by_work_status and any(
        dlq.may_be(Queue.of(name, problem.region, problem.account)) for name in problem.dead_letter_queues
    )


def _with_count(problem: Problem, count: DeadLetterCount) -> Problem:
    # A queue that has had two dead-letter queues can have dead letters in both.
    sentence = f"{problem.display.aws} In {count.dlq.name}, {count.comparison}.".strip()
    total = (problem.aws_messages or 0) + count.counted
    return replace(problem, aws_messages=total, display=replace(problem.display, aws=sentence))


def _unnamed(count: DeadLetterCount, context: ReadContext) -> Problem:
    """Returns the problem of the dead letters that only AWS counts. With one source, it is that queue's."""
    dlq, queue = count.dlq, count.sources[0] if len(count.sources) == 1 else count.dlq
    cause, unnamed = f"Dead letters in {dlq.name}", count.counted - count.named
    severity: Severity = "info"
    if not count.is_fresh:
        figures = f"AWS counted {counted(count.counted, 'message')} {elapsed(count.as_of, context.now)} ago"
        reason = "That count is too old to say whether they are still there."
        next_step = "Run `trailbeam sync --every 60s`, to keep the count current."
    elif unnamed <= 0:
        figures, reason = count.comparison, "Each has been sent again, and no delete of it is recorded."
        next_step = f"Delete them from {dlq.name}, or the next redrive repeats their work."
    elif unnamed <= count.just_left:
        figures = count.comparison
        reason = "The others have just left, and AWS's count lags by about a minute."
        next_step = "Wait for the next reading."
    else:
        figures, severity, next_step = count.comparison, "critical", _advice(count, unnamed, context)
        reason = "Work is in a dead-letter queue. It stays open while AWS counts more than are recorded."
    problem = Problem(
        id=problem_id(context.team, queue, _CAUSE),
        team=context.team,
        code=_CAUSE.code,
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        dead_letter_queues=[dlq.name],
        title=f"{cause}: {figures}",
        next_step=next_step,
        severity=severity,
        status="open",
        as_of=iso(context.now),
        first_seen=iso(count.held_since),
        last_seen=iso(max(count.held_since, count.last_grew)),
        display=display_of(cause, severity, "open", reason, {}),
    )
    return _with_count(problem, count) if count.is_fresh else problem


def _advice(count: DeadLetterCount, unnamed: int, context: ReadContext) -> str:
    advice = f"No record says why {counted(unnamed, 'message')} reached {count.dlq.name}. "
    if unrecorded := [each.name for each in count.sources if needs_sdk(each, context)]:
        advice += f"Add the SDK to the consumers of {listed(unrecorded)}, to record why the next ones fail. "
    elif count.sources:
        advice += "They may be older than the records, or have failed in a consumer without the SDK. "
    else:
        advice += "SNS could not deliver them: check the subscribed queue's policy and KMS key. "
    return f"{advice}Read the dead letters in the console, then redrive or delete them."


def _merged(recorded: Problem, unnamed: Problem, count: DeadLetterCount) -> Problem:
    """Joins the queue's recorded dead letters that have no known cause with those that only AWS knows."""
    if recorded.status == "open" and (recorded.severity == "critical" or unnamed.severity == "info"):
        if not count.is_fresh:
            return recorded
        return replace(_with_count(recorded, count), title=f"{recorded.title}; {count.comparison}")
    display = replace(unnamed.display, work=recorded.display.work, redriven=recorded.display.redriven)
    return replace(
        recorded,
        title="; ".join(filter(None, [unnamed.title, display.redriven])),
        next_step=unnamed.next_step,
        severity=unnamed.severity,
        status="open",
        dead_letter_queues=sorted({*recorded.dead_letter_queues, count.dlq.name}),
        aws_messages=unnamed.aws_messages,
        last_seen=max(recorded.last_seen, unnamed.last_seen),
        display=display,
    )
