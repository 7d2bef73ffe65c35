"""The few numbers that the store keeps for each message, and conditions on them.

Stuck reasons and work statuses depend on the time and on the queue, so they cannot be stored. Their rules
are written as these conditions, which Python evaluates for one message and SQL for many.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..model.queue_facts import short_id
from ..model.times import MILLISECOND, SECOND
from .delivery import Delivery
from .delivery_checks import awaits_outcome
from .digest import Digest
from .links import fifo_group
from .observed import is_left_to_stock_spans
from .state import lambda_deadline, recorded_state

# Where a message stands by its own records alone.
# `closed`: no delete is expected, as it is deleted, was never sent, or is left to stock spans.
# `unmatched`: a later step shows that a consumer had it, but no receive is recorded.
StoredStatus = Literal[
    "closed", "unreceived", "unmatched", "held", "held_by_lambda", "failing", "dead_lettered"
]

RECEIVED_ON_SOURCE: tuple[StoredStatus, ...] = "held", "held_by_lambda", "failing"

# From its third receive, a message counts as failing even if no failure is recorded.
FAILING_FROM = 3


class StuckColumns(NamedTuple):
    first_seen: int
    last_seen: int
    due: int  # when its delay or its visibility timeout ends
    receive_count: int = 0
    # 1 if the call gave no delay or timeout. `due` is then the time of the call, and the queue's applies.
    uses_queue_default: int = 0
    last_received: int = 0  # or, if it has no recorded receive, last seen
    # The `short_id` of the process that last received it, negated if the handler then failed. 0 on Lambda.
    holder: int = 0
    fifo_group: int = 0  # the `short_id` of its group
    handler_running: int = 0  # 1 if its last delivery should have an outcome, and has none yet

    @property
    def age_when_due(self) -> int:
        return self.due - self.first_seen

    def meets(self, conditions: Iterable["Condition"]) -> bool:
        for condition in conditions:
            value = getattr(self, condition.column)
            if isinstance(condition, Among):
                if (value in condition.values) != condition.wanted:
                    return False
            elif (
                not condition.low
                <= value + self.uses_queue_default * condition.queue_default
                < condition.high
            ):
                return False
        return True


class Range(NamedTuple):
    """Holds if `low <= column < high`."""

    column: Literal[
        "first_seen",
        "last_seen",
        "due",
        "age_when_due",
        "receive_count",
        "last_received",
        "holder",
        "uses_queue_default",
        "handler_running",
    ]
    low: int = -1
    high: int = 2**63 - 1
    queue_default: int = 0  # the queue's delay or timeout, added to `due` if the message uses it


class Among(NamedTuple):
    """Holds if the column has one of these values, or with `wanted=False` if it has none of them."""

    column: Literal["holder", "fifo_group", "first_seen", "message_id"]  # only SQL has `message_id`
    values: frozenset[int] | frozenset[str]
    wanted: bool = True


Condition = Range | Among


def stored_status_of(digest: Digest) -> tuple[StoredStatus, StuckColumns]:
    """Returns what the store keeps of a message, to decide its stuck reason at any later time."""
    latest = digest.latest
    first_seen, last_seen = digest.first_seen, digest.last_seen
    if digest.observed and is_left_to_stock_spans(digest):
        return "closed", StuckColumns(first_seen, last_seen, last_seen)
    if latest is None:
        if not digest.only_sent:
            return "unmatched", StuckColumns(first_seen, last_seen, first_seen, last_received=last_seen)
        send = digest.sends[0]
        # A FIFO queue accepts only DelaySeconds=0, and then applies its own delay.
        uses_default = send.delay_s is None or send.queue.endswith(".fifo")
        due = first_seen if uses_default else first_seen + (send.delay_s or 0) * SECOND
        columns = StuckColumns(
            first_seen, last_seen, due, 0, int(uses_default), last_seen, 0, _group_id(digest)
        )
        return "closed" if digest.unsent else "unreceived", columns
    receive = latest.receive
    count = receive.receive_count or 0
    state = recorded_state(digest)
    if state in ("deleted", "deleted_inferred"):
        return "closed", StuckColumns(first_seen, last_seen, last_seen, count)
    due, uses_default = _timeout_end(latest)
    stored_status: StoredStatus = "held"
    if digest.in_dead_letter_queue:
        stored_status = "dead_lettered"
    elif latest.failed or max(count, digest.deliveries) >= FAILING_FROM:
        stored_status = "failing"
        if receive.time_left_ms is not None and uses_default and not latest.failed:
            due, uses_default = due + receive.time_left_ms * MILLISECOND, False
    elif state == "processing":
        stored_status, due, uses_default = "held_by_lambda", lambda_deadline(receive, None), False
    holder = 0 if receive.via_lambda else short_id(receive.client_id) * (-1 if latest.failed else 1)
    running = int(awaits_outcome(latest))
    return stored_status, StuckColumns(
        first_seen, last_seen, due, count, int(uses_default), receive.time, holder, _group_id(digest), running
    )


def _group_id(digest: Digest) -> int:
    return short_id(group[1]) if (group := fifo_group(digest)) else 0


def _timeout_end(delivery: Delivery) -> tuple[int, bool]:
    """Returns when the requested visibility timeout ends and False, or else the receive's time and True."""
    for step in reversed(delivery.receives + delivery.changes):
        if step.result == "ok" and step.visibility_timeout_s is not None:
            return step.time + step.visibility_timeout_s * SECOND, False
    return delivery.receive.time, True
