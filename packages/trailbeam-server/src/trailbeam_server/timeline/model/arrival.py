"""What the server adds to records as they arrive."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from .publish import Publish
from .status import Status
from .step import Step
from .times import MAX_CLOCK_SKEW

Call = TypeVar("Call", Step, Publish)


def arrived_steps(steps: Iterable[Call], now: int) -> list[Call]:
    """Returns the steps or publishes, with the arrival time on each one that is dated in the future."""
    latest = now + MAX_CLOCK_SKEW
    return [step if step.end <= latest or step.arrived else replace(step, arrived=now) for step in steps]


def arrived_statuses(statuses: Iterable[Status], now: int) -> list[Status]:
    return [status if status.arrived else replace(status, arrived=now) for status in statuses]


def unsent_id(span_id: bytes) -> str:
    """Returns the ID that a failed send is stored under, since SQS gave it none."""
    return f"unsent-{span_id.hex()}"
