"""Reasons, from what `trailbeam sync` has read, why a queue's health is unknown."""

from trailbeam_server.timeline.findings.phrases import counted, elapsed
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.consumers import POLL_REPORT_DELAY, pace_of
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import needs_sdk, source_queues
from trailbeam_server.timeline.rules.emptied import may_still_hold


def why_unrecorded(queue: Queue, context: ReadContext) -> str:
    """Returns the reason for a queue that only AWS knows. Even an empty one may be losing its work."""
    if needs_sdk(queue, context):
        return "Nothing is recorded on it. Add the SDK to its consumers."
    if source_queues(queue, context):
        unrecorded = "Nothing is recorded on it, or on the queues that send it their dead letters."
        return why_unaccounted(queue, context) or unrecorded
    return "Nothing is recorded on it, and a pipe consumes it, which cannot run the SDK."


def why_unaccounted(queue: Queue, context: ReadContext) -> str | None:
    """Returns a reason if AWS counts messages that no recorded consumer is working through."""
    facts = context.facts(queue)
    aws = facts.aws
    if not (aws and aws.depth and aws.as_of and aws.held_since and may_still_hold(facts, context.now)):
        return None
    held = counted(aws.depth.total, "message")
    if facts.last_polled is None:
        if aws.fresh_depth(context.now) is None:
            ago = elapsed(aws.as_of, context.now)
            return f"AWS counted {held} {ago} ago, and nothing shows what has become of them."
        if any(each.role == "consumer" for each in context.observed_clients(queue)):
            return f"AWS counts {held}, and the stock spans of its consumers cannot show a poll or a delete."
        return f"AWS counts {held}, and it has no recorded consumer, so nothing shows what becomes of them."
    unpolled_for = aws.as_of - max(facts.last_polled, aws.held_since)
    waiting = aws.depth.visible and aws.is_fresh("attributes", context.now)
    if waiting and unpolled_for > pace_of(queue, context).period + POLL_REPORT_DELAY:
        ago = elapsed(facts.last_polled, context.now)
        return f"AWS counts {held}, and its recorded consumers last polled {ago} ago."
    return None
