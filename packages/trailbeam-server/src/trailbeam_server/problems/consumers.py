"""The severity and wording of problems with a queue's consumers. `rules/consumers.py` has the rules."""

from collections.abc import Sequence
from typing import NamedTuple

from trailbeam_server.timeline.findings import Cause, problem_id
from trailbeam_server.timeline.findings.phrases import counted, elapsed, listed
from trailbeam_server.timeline.findings.whereabouts import polling_advice, polls_all_fail
from trailbeam_server.timeline.model.queue_facts import QueueClient
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import duration, iso
from trailbeam_server.timeline.rules.consumers import Pace, live_processes, only_lambda_consumes
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.stuck import POLL_SILENCE

from .answers import Problem, Severity, Version
from .wording import clock, display_of, release_name

_SHORT_HISTORY = "Its consumers have been recorded for less than a day, so this may yet prove normal."


class Backlog(NamedTuple):
    """The messages that the records show to be visible on a queue."""

    messages: int
    exact: bool
    earliest: int  # when the oldest was sent

    def describe(self, now: int) -> str:
        amount = ("" if self.exact else "at least ") + counted(
            self.messages, "message waits", "messages wait"
        )
        return f"{amount}, {'the oldest ' if self.messages > 1 else ''}sent {elapsed(self.earliest, now)} ago"


class Growth(NamedTuple):
    began: int
    wait_before: int
    wait_now: int


def polls_failing(
    queue: Queue, clients: Sequence[QueueClient], backlog: Backlog | None, context: ReadContext
) -> Problem:
    """Returns the problem of these consumers, whose polls fail with one error."""
    error, since = clients[0].last_error, min(each.failing_since for each in clients)
    cause, names = f"Polls fail with {error or 'no error code'}", _names(clients)
    title = f"{cause}: every poll by {names} since {clock(since, context.now)} UTC"
    if backlog:
        title += f"; {backlog.describe(context.now)}"
        reason = "No consumer can receive from the queue, so its work is stalled."
    elif polls_all_fail(context.facts(queue)):
        reason = "No consumer can receive from the queue, but no message is known to be waiting."
    else:
        reason = "Other consumers still receive from the queue."
    return _problem(
        Cause("polls_failing", error),
        queue,
        clients,
        context,
        severity="critical" if backlog else "warning",
        period=(since, max(each.last_active for each in clients)),
        wording=_Wording(cause, title, reason, polling_advice(queue.name, names, error or "the error")),
    )


def consumer_stopped(queue: Queue, backlog: Backlog, pace: Pace, context: ReadContext) -> Problem:
    facts, now = context.facts(queue), context.now
    clients, polled = latest_consumers(queue, context), facts.last_polled or 0
    names, mappings = _names(clients), facts.settings.mappings or ()
    if mappings and not any(each.enabled for each in mappings):
        next_step = f"Enable the Lambda event source mapping of {queue.name}, which was imported as disabled."
    elif live_processes(facts, context):
        next_step = (
            f"A process of {names} still reports but does not poll. Look for a hung handler, or restart it."
        )
    elif only_lambda_consumes(facts):
        next_step = (
            f"Check that the event source mapping of {names} is enabled, and the function not throttled."
        )
        if facts.settings.mappings is None:
            next_step += " If the mapping filters these messages out, `trailbeam sync` will show that."
    elif mappings or not facts.processes:
        next_step = (
            f"Check that {names} is running or, on Lambda, that its mapping is enabled and not throttled."
        )
    else:
        next_step = f"No process of {names} reports any more. Start it again."
    # Lambda's own polls are not recorded.
    last = "was last invoked" if only_lambda_consumes(facts) else "last polled"
    title = f"Consumer stopped: {names} {last} at {clock(polled, now)} UTC; {backlog.describe(now)}"
    reason = (
        f"A visible message has waited over {duration(pace.period)} with no poll, invocation or open work."
    )
    return _problem(
        Cause("consumer_stopped"),
        queue,
        clients,
        context,
        severity="warning" if pace.short_history else "critical",
        period=(min(max(polled, backlog.earliest), now), now),
        wording=_Wording("Consumer stopped", title, _with_history(reason, pace), next_step),
    )


def backlog_growing(queue: Queue, growth: Growth, pace: Pace, context: ReadContext) -> Problem:
    clients = latest_consumers(queue, context)
    title = (
        f"Backlog growing: the wait rose from {duration(growth.wait_before)} to {duration(growth.wait_now)} "
        f"since {clock(growth.began, context.now)} UTC, while {_names(clients)} kept polling"
    )
    reason = f"The wait has more than tripled over three or more periods of {duration(pace.period)}."
    next_step = (
        "Add consumers, or compare the queue's sends and handling time with those from before it began."
    )
    return _problem(
        Cause("backlog_growing"),
        queue,
        clients,
        context,
        severity="warning" if pace.short_history else "critical",
        period=(growth.began, context.now),
        wording=_Wording("Backlog growing", title, _with_history(reason, pace), next_step),
    )


def _with_history(reason: str, pace: Pace) -> str:
    return f"{reason} {_SHORT_HISTORY}" if pace.short_history else reason


def latest_consumers(queue: Queue, context: ReadContext) -> list[QueueClient]:
    facts = context.facts(queue)
    return [each for each in facts.consumers if each.last_seen + POLL_SILENCE >= (facts.last_polled or 0)]


def _names(clients: Sequence[QueueClient]) -> str:
    return listed(sorted(release_name((each.service_name, each.service_version)) for each in clients))


class _Wording(NamedTuple):
    cause: str
    title: str
    reason: str
    next_step: str


def _problem(
    cause: Cause,
    queue: Queue,
    clients: Sequence[QueueClient],
    context: ReadContext,
    *,
    severity: Severity,
    period: tuple[int, int],
    wording: _Wording,
) -> Problem:
    return Problem(
        id=problem_id(context.team, queue, cause),
        team=context.team,
        code=cause.code,
        error_type=cause.error_type,
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        title=wording.title,
        next_step=wording.next_step,
        severity=severity,
        status="open",
        as_of=iso(context.now),
        first_seen=iso(period[0]),
        last_seen=iso(period[1]),
        versions=[
            Version(each.service_name, each.service_version, 0, 0, implicated=True) for each in clients
        ],
        display=display_of(wording.cause, severity, "open", wording.reason, {}),
    )
