"""A queue's health, and the sentence that gives the reason."""

from collections.abc import Sequence
from typing import NamedTuple

from trailbeam_server.timeline.findings.phrases import counted, elapsed, listed
from trailbeam_server.timeline.findings.whereabouts import polls_all_fail
from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.queue_facts import QueueFacts
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, duration, iso
from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.queue_display import QueueHealth
from trailbeam_server.timeline.rules.consumers import pace_of
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import only_aws_knows
from trailbeam_server.timeline.rules.stuck import POLL_SILENCE

from .answers import Problem
from .aws_health import why_unaccounted, why_unrecorded


class Evidence(NamedTuple):
    """What is known about one queue."""

    problems: Sequence[Problem]  # those that name it, worst first
    caveats: Sequence[Caveat]  # those that touch it in the range
    holds_messages: bool
    active: bool  # whether anything is recorded on it in the range
    lost: int  # messages, in the range
    all_examined: bool  # false if a problem may be missing
    unread_topics: Sequence[Topic]  # their publishes may be waiting in it


def health_of(queue: Queue, evidence: Evidence, context: ReadContext) -> tuple[QueueHealth, str]:
    serious = [each for each in evidence.problems if each.kind == "incident" and each.severity != "info"]
    if open_ := [each for each in serious if each.status == "open"]:
        worst = max(open_, key=lambda each: (each.severity == "critical", each.messages))
        source = "" if worst.queue == queue.name else f"From {worst.queue}: "
        more = f" It has {counted(len(open_) - 1, 'more open problem')}." if open_[1:] else ""
        return "trouble", f"{source}{worst.title.removesuffix('.')}.{more}"
    facts = context.facts(queue)
    if only_aws_knows(queue, context):
        return "unknown", why_unrecorded(queue, context)
    if evidence.caveats:
        others = len(evidence.caveats) - 1
        more = f" Its records have {counted(others, 'more gap')} in this range." if others else ""
        return "unknown", evidence.caveats[0].message + more
    if polls_all_fail(facts):
        latest = max(facts.failing_consumers, key=lambda each: each.last_active)
        return (
            "unknown",
            f"Its latest polls failed with {latest.last_error or 'no error code'}, "
            f"{elapsed(latest.last_active, context.now)} ago, and none has succeeded since.",
        )
    observed = context.observed_clients(queue)
    stock = sorted({each.service_name or "" for each in observed if each.role == "consumer"})
    if evidence.holds_messages and facts.last_polled is None and stock:
        return (
            "unknown",
            f"No stock span of {listed(stock)} shows some of its messages being processed. "
            "They may be waiting, or their spans were not sampled.",
        )
    if evidence.holds_messages and facts.last_polled is None:
        return (
            "unknown",
            "It holds messages and has no recorded consumer, so nothing shows what becomes of them.",
        )
    if reason := why_unaccounted(queue, context):
        return "unknown", reason
    if evidence.unread_topics and facts.last_polled is not None:
        topics = listed([f"{each.kind} {each.name}" for each in evidence.unread_topics])
        return (
            "unknown",
            f"Its consumers were last seen {elapsed(facts.last_polled, context.now)} ago, and publishes to "
            f"{topics} may be waiting in it. `trailbeam sync` shows whether they are, or were filtered out.",
        )
    if not evidence.all_examined:
        return (
            "unknown",
            "There are too many troubled messages or queues to examine, so a problem may be missing.",
        )
    if untraced := _untraced(evidence.problems, context.now):
        return (
            "unknown",
            f"{counted(untraced, 'message')} kept coming back, and what happened next is not recorded. "
            "Look in the dead-letter queue, if there is one.",
        )
    if failing := _last_seen_failing(evidence.problems, context.now):
        return (
            "unknown",
            f"The last stock span of {counted(failing, 'message')} failed, and what happened next is not "
            "recorded. Look in the dead-letter queue, if there is one.",
        )
    if facts.last_polled is None and observed and not stock:
        return "unknown", "It has no recorded consumer, so nothing shows what becomes of its messages."
    ignored = sum(each.status == "ignored" for each in serious)
    risks = sum((each.kind, each.status) == ("risk", "open") for each in evidence.problems)
    sentences = [
        f"It has {counted(ignored, 'ignored problem')}, and no other is open."
        if ignored
        else _no_problem(evidence),
        f"{counted(evidence.lost, 'message was', 'messages were')} lost in this range."
        if evidence.lost
        else "",
        _pause(queue, facts, context) if evidence.holds_messages else "",
        f"Only stock spans show {listed(stock)}, and they cannot show a delete."
        if stock and facts.last_polled is None
        else "",
        f"It has {counted(risks, 'risk')}." if risks else "",
    ]
    return "ok", " ".join(filter(None, sentences))


def _untraced(problems: Sequence[Problem], now: int) -> int:
    """Counts the messages that kept failing in the last day, and may now be deleted or dead-lettered."""
    return sum(
        each.by_work_status.get("unknown", 0)
        for each in problems
        if each.code == "redelivered" and each.status != "ignored" and each.last_seen > iso(now - DAY)
    )


def _last_seen_failing(problems: Sequence[Problem], now: int) -> int:
    recent = (each for each in problems if each.status != "ignored" and each.last_seen > iso(now - DAY))
    return sum(each.last_seen_failing for each in recent)


def _no_problem(evidence: Evidence) -> str:
    if any((each.kind, each.status) == ("incident", "open") for each in evidence.problems):
        return "Only minor problems are open."
    if not evidence.active:
        return "No problem is open, and no activity is recorded in this range."
    return "No problem is open, and its records have no known gap in this range."


def _pause(queue: Queue, facts: QueueFacts, context: ReadContext) -> str:
    """Mentions a pause in polling that is too short, for this queue, to be a problem."""
    polled = facts.last_polled
    if polled is None or polled + POLL_SILENCE >= context.now:
        return ""
    before = pace_of(queue, context).longest_pause
    usual = f"; its consumers have paused for up to {duration(before)} before" if before else ""
    return f"It holds messages, and was last polled {elapsed(polled, context.now)} ago{usual}."
