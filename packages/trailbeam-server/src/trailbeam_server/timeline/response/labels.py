"""The labels that people see for states, stuck reasons and queue figures.

The terminal and the screen print these and keep none of their own, so they cannot disagree.
This module imports little, because every terminal command loads it.
"""

from typing import Literal

from msgspec import Struct

# `good` is drawn green, so it is only for work that the records show was done.
Tone = Literal["good", "warn", "bad", "info", "plain"]


class Display(Struct, frozen=True, gc=False):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    label: str
    tone: Tone


class Term(Display, frozen=True):
    """A label, with a sentence that explains it."""

    meaning: str


STATES = {
    "deleted": Display("Deleted", "good"),
    "deleted_inferred": Display("Deleted (inferred)", "good"),
    "processing": Display("Processing", "info"),
    "not_deleted": Display("Not deleted", "plain"),
}
WORK_STATUSES = {
    "lost": Display("Lost", "bad"),
    "dead_lettered": Display("Dead-lettered", "bad"),
    "failing": Display("Failing", "bad"),
    "unknown": Display("Unknown", "plain"),
    "pending": Display("Pending", "info"),
    "discarded": Display("Discarded", "warn"),
    "done": Display("Done", "good"),
}
UNKNOWN_ORDER = Term("Order unknown", "warn", 'Nothing orders these steps, except where one says "after".')

STUCK_REASONS = {
    "failing": Term("Failing", "bad", "Its last delivery failed, or SQS has delivered it again and again."),
    "dead_lettered": Term(
        "Dead-lettered", "bad", "In a dead-letter queue, or probably there because it used up its receives."
    ),
    "held": Term("Held", "info", "A consumer received it, and no delete is recorded."),
    "waiting": Term("Waiting", "plain", "No receive is recorded yet, on a queue with a recorded consumer."),
    "delayed": Term("Delayed", "plain", "Its delay has not ended, so it cannot be received yet."),
    "unobserved": Term(
        "Unobserved",
        "plain",
        "Trailbeam cannot tell where it is: no recorded consumer polls its queue, "
        "its consumer stopped reporting, or records were lost.",
    ),
    "gone": Term(
        "Gone", "plain", "Purged, redriven, expired or no longer counted by AWS, with no delete recorded."
    ),
}
OVERDUE = Term(
    "Held, overdue",
    "warn",
    "No delete is recorded and its visibility timeout has passed. An unknown timeout is taken as 30 s.",
)


class StuckGroup(Term, frozen=True):
    """A stuck reason, with `held` split in two. `filters` select its messages on /api/stuck."""

    needs_attention: bool
    filters: dict[str, str]


def _stuck_group(term: Term, needs_attention: bool, **filters: str) -> StuckGroup:
    return StuckGroup(term.label, term.tone, term.meaning, needs_attention, filters)


# By stuck reason and whether the message is overdue, most urgent first.
STUCK_GROUPS = {
    (reason, overdue): _stuck_group(
        OVERDUE if overdue else term,
        overdue or term.tone == "bad",
        stuck_reason=reason,
        **({"visibility_expired": str(overdue).lower()} if reason == "held" else {}),
    )
    for reason, term in STUCK_REASONS.items()
    for overdue in ((True, False) if reason == "held" else (False,))
}
# A message that is gone has left its queue, so summaries of what is stuck leave it out.
STILL_STUCK = {key: group for key, group in STUCK_GROUPS.items() if key[0] != "gone"}


def stuck_filters(needs_attention: bool) -> dict[str, str]:
    """Returns the filters of /api/stuck that select the messages that need attention, or the less urgent."""
    reasons = [
        reason for (reason, _), group in STILL_STUCK.items() if group.needs_attention == needs_attention
    ]
    return {"stuck_reason": ",".join(reasons), "visibility_expired": str(needs_attention).lower()}


# By the value of the `counted` filter.
FIGURES = {
    "sent": Term("Sent", "info", "Messages with a recorded send"),
    "received": Term("Received", "info", "Messages received, each counted once"),
    "deleted": Term("Deleted", "info", "Messages deleted by a consumer or by Lambda, done or not"),
    "redelivered": Term("Redelivered", "warn", "Messages received more than once"),
    "succeeded_twice": Term("Succeeded twice", "warn", "Messages with more than one successful delivery"),
    "possibly_processed_twice": Term(
        "Possibly processed twice",
        "warn",
        "Messages that succeeded after an earlier delivery that may also have done the work",
    ),
    "dead_lettered": Term(
        "Dead-lettered", "bad", "Messages seen in the dead-letter queue, or probably moved there"
    ),
    "lost": Term("Lost", "bad", "Messages that left SQS without their work being done"),
    "failed_sends": Term("Failed sends", "bad", "Sends that SQS refused or did not answer"),
}
