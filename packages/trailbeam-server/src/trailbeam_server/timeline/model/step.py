"""A step: one recorded span of one message."""

from typing import Literal, NamedTuple

from msgspec import Struct

from .times import without_skew

Kind = Literal["send", "receive", "delete", "change_visibility", "outcome", "handling", "observed"]
Operation = Literal["send", "receive", "process", "other"]
Result = Literal["ok", "error", "unknown"]
Outcome = Literal["success", "error", "item_failure", "item_failure_ignored", "invalid_response", "timeout"]
HandlingState = Literal["skipped", "open"]

# These calls name a receipt handle, and need not know the message ID.
BY_HANDLE_KINDS = frozenset({"delete", "change_visibility"})


class Queue(NamedTuple):
    """A queue. Its name is unique only within a region and an account. An unknown part is empty."""

    name: str
    region: str = ""
    account: str = ""

    @classmethod
    def of(cls, name: str, region: str | None, account: str | None) -> "Queue":
        """Builds a queue from the API's form, in which an unknown part is None."""
        return cls(name, region or "", account or "")

    @property
    def location(self) -> tuple[str, str]:
        return self.region, self.account

    def may_be(self, other: "Queue") -> bool:
        """Whether the two may be one queue: they have the same name, and no known part differs."""
        return all(not own or not its or own == its for own, its in zip(self, other, strict=True))

    def completes(self, other: "Queue") -> bool:
        """Whether this is the other with more of its region and account known."""
        return self != other and all(its in ("", own) for own, its in zip(self, other, strict=True))

    def fits(self, name: str | None, region: str | None, account: str | None) -> bool:
        """Whether this queue matches a filter, in which None matches anything.

        If the filter has a name, a queue whose spans gave no region or account matches any.
        """
        places = (region, self.region), (account, self.account)
        return name in (None, self.name) and all(
            asked in (None, own) or (name and not own) for asked, own in places
        )


class Step(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One span of one message. Stores keep the fields by position, so add new ones last, with a default.

    Times are nanoseconds on the recording host's clock, except those named `_timestamp_ms`, which are
    SQS's. A `handling` span is a Step too, but it only describes its delivery and is not shown as an event.
    """

    kind: Kind
    queue: str
    trace_id: bytes
    span_id: bytes
    end: int
    start: int | None = None  # None for a Lambda receive, and for a span that gave none
    message_id: str | None = None  # as recorded: a failed send has none, and a delete may have none
    handle: bytes | None = None
    key_id: str | None = None
    service_name: str | None = None
    service_version: str | None = None
    client_id: str | None = None
    region: str = ""
    account: str = ""
    scope: str | None = None
    issued: int | None = None
    returned: int | None = None
    result: Result = "ok"
    batch_size: int | None = None
    receive_count: int | None = None
    sent_timestamp_ms: int | None = None
    first_receive_timestamp_ms: int | None = None
    visibility_timeout_s: int | None = None
    tags: tuple[tuple[str, str], ...] = ()  # sorted (key, value) pairs; a key may repeat
    parent_span_id: bytes | None = None
    outcome: Outcome | None = None
    handling_started: int | None = None
    expects_outcome: bool = False
    error_type: str | None = None
    via_lambda: bool = False
    invocation_id: str | None = None
    time_left_ms: int | None = None
    group_id: str | None = None
    sequence_number: str | None = None
    attempts: int | None = None
    delay_s: int | None = None
    parent_message_id: str | None = None
    dlq_source_queue: str | None = None
    response_fault: str | None = None
    task_name: str | None = None
    countdown_s: int | None = None
    schema_version: int = 3
    # Set by the store, on a receive whose earlier deliveries it had erased: the state that they ended in.
    erased: Literal["deleted", "not_deleted"] | None = None
    # Bounds on this host's clock minus SQS's clock. Both are set, or neither.
    clock_offset_min_ms: int | None = None
    clock_offset_max_ms: int | None = None
    response_fault_code: str | None = None  # older SDKs send only the sentence
    handling_state: HandlingState | None = None
    follows_failure: bool = False
    batch_index: int | None = None
    arrived: int | None = None  # set by the store, only if the step is dated well after it arrived
    error_location: str | None = None  # on a failed outcome: module:function:line
    body_fingerprint: bytes | None = None  # on a send or receive: a keyed hash of the body's MD5
    # On a receive, from the body's SNS or EventBridge envelope.
    sns_message_id: str | None = None
    topic_arn: str | None = None
    event_id: str | None = None
    operation: Operation | None = None  # of an `observed` step: see `observed.py`
    has_failure_list: bool = False  # on a Lambda outcome: the reply has batchItemFailures, even if empty

    @property
    def in_trace(self) -> bool:
        """Whether it belongs to one of the application's traces."""
        return self.parent_span_id is not None or self.kind == "observed"

    @property
    def time(self) -> int:
        """When the step ended, for comparing with the server's clock and with other hosts' records.

        This is `end`, less the skew that the SDK measured for certain, and no later than it arrived.
        """
        time, low, high = self.end, self.clock_offset_min_ms, self.clock_offset_max_ms
        if low is not None and high is not None and (low > 0 or high < 0):
            time = without_skew(time, low, high)
        return time if self.arrived is None else min(time, self.arrived)


def by_end(step: Step) -> tuple[int, int, bytes, bytes]:
    """A sort key for steps whose order is not proven. It makes answers repeatable, and claims no order."""
    return step.end, step.end if step.start is None else step.start, step.trace_id, step.span_id
