"""A publish: one entry that a program gave to an SNS topic or an EventBridge bus."""

from typing import Literal, NamedTuple

from msgspec import Struct

from .receipt import Receipt
from .step import Queue, Result
from .times import SECOND, without_skew

System = Literal["aws.sns", "aws.eventbridge"]

# A message with no envelope is taken for a copy of a publish only if SQS accepted it within this period.
MAX_COPY_LEAD = 60 * SECOND  # before the publish, which allows for the publisher's clock
MAX_COPY_DELAY = 300 * SECOND


def publish_period(sent: int) -> tuple[int, int]:
    """Returns the earliest and latest time of a publish whose copy SQS accepted at the time `sent`."""
    return sent - MAX_COPY_DELAY, sent + MAX_COPY_LEAD


def is_in_time_for_copy(published: int, sent: int) -> bool:
    since, until = publish_period(sent)
    return since <= published <= until


class Topic(NamedTuple):
    """An SNS topic or an EventBridge bus. An unknown part is empty."""

    system: System
    name: str
    region: str = ""
    account: str = ""

    @property
    def kind(self) -> Literal["topic", "bus"]:
        return "topic" if self.system == "aws.sns" else "bus"

    def may_be(self, other: "Topic") -> bool:
        return self.system == other.system and Queue(*self[1:]).may_be(Queue(*other[1:]))


def topic_of_arn(arn: str) -> Topic:
    """Returns the topic that an ARN names. The ARN is from a body, so it may be any text."""
    parts = arn.split(":")
    return Topic("aws.sns", parts[5], parts[3], parts[4]) if len(parts) == 6 else Topic("aws.sns", arn)


class Publish(Struct, frozen=True, array_like=True, gc=False):
    """One span of the `trailbeam.publish` scope. Stores keep the fields by position, as they do a Step's."""

    system: System
    destination: str
    trace_id: bytes
    span_id: bytes
    end: int
    start: int | None = None
    message_id: str | None = None  # SNS's MessageId or EventBridge's EventId; a failed publish has none
    result: Result = "ok"
    error_type: str | None = None
    region: str = ""
    account: str = ""
    service_name: str | None = None
    service_version: str | None = None
    client_id: str | None = None
    key_id: str | None = None
    scope: str | None = None
    issued: int | None = None
    returned: int | None = None
    attempts: int | None = None
    batch_size: int | None = None
    tags: tuple[tuple[str, str], ...] = ()
    body_fingerprint: bytes | None = None
    parent_message_id: str | None = None
    parent_span_id: bytes | None = None
    group_id: str | None = None
    invocation_id: str | None = None
    clock_offset_min_ms: int | None = None
    clock_offset_max_ms: int | None = None
    schema_version: int = 3
    # Set by the store: when it arrived, if it is dated well after that, and where a copy has been erased.
    arrived: int | None = None
    erased_on: tuple[Queue, ...] = ()
    erased_copies: tuple[Receipt, ...] = ()  # those that were healthy, without their tags

    @property
    def id(self) -> str:
        """The ID that it is stored under. A FIFO topic gives a repeated publish the ID of the first."""
        return self.message_id or f"unpublished-{self.span_id.hex()}"

    @property
    def topic(self) -> Topic:
        return Topic(self.system, self.destination, self.region, self.account)

    @property
    def time(self) -> int:
        """When the call ended, corrected as `Step.time` is."""
        time, low, high = self.end, self.clock_offset_min_ms, self.clock_offset_max_ms
        if low is not None and high is not None:
            time = without_skew(time, low, high)
        return time if self.arrived is None else min(time, self.arrived)

    @property
    def began(self) -> int:
        """When the call began, on the clock of `time`."""
        return self.time - (self.end - (self.start or self.end))
