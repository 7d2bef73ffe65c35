"""Records about a queue or a process, as opposed to one message."""

from typing import Literal

from msgspec import Struct

from .step import Queue
from .times import without_skew

StatusKind = Literal["polls", "purge", "redrive", "loss", "probe"]
ConsumerState = Literal["running", "stopped"]


class Status(Struct, frozen=True, omit_defaults=True, gc=False):
    """One record of the `trailbeam.status` scope."""

    kind: StatusKind
    trace_id: bytes
    span_id: bytes
    start: int
    end: int
    queue: Queue | None = None  # always set for polls, purge and redrive
    service_name: str | None = None
    service_version: str | None = None
    client_id: str | None = None
    key_id: str | None = None
    error_type: str | None = None
    polls: int = 0
    empty_polls: int = 0
    failed_polls: int = 0
    lost_spans: int = 0
    lost_calls: int = 0
    lost_values: int = 0
    lost_publishes: int = 0
    cause: str | None = None
    consumer_state: ConsumerState | None = None  # on `polls`; None promises no further record
    last_empty_long_poll: int | None = None  # on `polls`: when the latest one began
    arrived: int | None = None  # set by the store
    # On a purge or redrive: bounds on this host's clock minus SQS's clock.
    clock_offset_min_ms: int | None = None
    clock_offset_max_ms: int | None = None

    @property
    def period(self) -> tuple[int, int]:
        """The start and end, less any skew that was measured, and no later than the record arrived."""
        end = self.end
        if self.clock_offset_min_ms is not None and self.clock_offset_max_ms is not None:
            end = without_skew(end, self.clock_offset_min_ms, self.clock_offset_max_ms)
        end = end if self.arrived is None else min(end, self.arrived)
        return max(0, self.start + end - self.end), end


class Gap(Struct, frozen=True):
    """A period from which message spans are, or may be, missing."""

    start: int
    end: int
    cause: Literal["records_lost", "server_down"]  # a server that refuses requests counts as down
    queue: Queue | None = None  # if None, the queues that the service uses, or any if that is None too
    service_name: str | None = None
    lost_spans: int = 0
    outcomes_only: bool = False  # no receive or delete was lost, so it hides no message's whereabouts
    queue_inferred: bool = False  # the report named no queue, and this is one that its service uses
    service_version: str | None = None


def gap_of(loss: Status) -> Gap:
    outcomes_only = loss.cause == "unknown_queue"
    return Gap(
        *loss.period,
        "records_lost",
        loss.queue,
        loss.service_name,
        loss.lost_spans,
        outcomes_only,
        service_version=loss.service_version,
    )
