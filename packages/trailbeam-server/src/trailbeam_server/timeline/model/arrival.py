"""What the server adds to records as they arrive."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from .publish import Publish
from .status import Status
from .step import Step
from .times import MAX_CLOCK_SKEW, SECOND

Call = TypeVar("Call", Step, Publish)


def arrived_steps(steps: Iterable[Call], now: int) -> list[Call]:
    """Returns the steps or publishes, with the arrival time on each one that is dated in the future."""
    latest = now + MAX_CLOCK_SKEW
    return [step if step.end <= latest or step.arrived else replace(step, arrived=now) for step in steps]


def arrived_statuses(statuses: Iterable[Status], now: int) -> list[Status]:
    return [status if status.arrived else replace(status, arrived=now) for status in statuses]


def arrival_s(now: int) -> int:
    """Returns a time of arrival in whole seconds. It is rounded up, so that nothing expires early."""
    return -(-now // SECOND)


def kept_from(time: int, arrived_s: int | None) -> int:
    """Returns when a record's retention period begins: at its own time or its arrival, whichever is later."""
    return max(time, arrived_s * SECOND) if arrived_s else time


def unsent_id(span_id: bytes) -> str:
    """Returns the ID that a failed send is stored under, since SQS gave it none."""
    return f"unsent-{span_id.hex()}"
