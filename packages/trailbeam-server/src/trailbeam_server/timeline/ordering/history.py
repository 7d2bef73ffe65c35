"""One message's ordered steps, its deliveries, and the events inferred between them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from ..model.event_ids import event_id_of, event_number
from ..model.step import Step, by_end
from ..rules.context import ReadContext
from ..rules.delivery import Delivery
from ..rules.delivery_checks import began, same_process
from ..rules.digest import Digest, numbered_deliveries
from ..rules.observed import is_duplicate
from ..rules.state import state_of, time_is_up
from .order import order_of
from .sources import Source

InferenceType = Literal[
    "visibility_timeout_expired",
    "redelivered_after_delete",
    "unrecorded_deliveries",
    "moved_to_dead_letter_queue",
    "deleted_by_lambda",
    "outcome_missing",
]
DeleteStatus = Literal["failed", "unknown", "unmatched", "superseded", "final"]


class Inference(Struct, gc=False):
    """An event that no span records."""

    type: InferenceType
    after_delivery: int | None
    before_delivery: int | None
    since: int | None  # the start of its window; wrong clocks may put it after `until`
    until: int | None
    count: int | None = None  # of unrecorded deliveries
    # For a redelivery, the accepted delete before it. For an expiry, an accepted delete that raced it.
    delete: Step | None = None
    across_clocks: bool = False  # only two processes' clocks put the delete before the redelivery
    id: str = ""


class OrderedHistory:
    """What findings and responses are built from. `records` holds each of the message's records once.

    It may leave out the first deliveries, if `skipped` counts them. `checkpoint` is as for `order_of`.
    """

    def __init__(
        self,
        message_id: str,
        records: Sequence[Step],
        digest: Digest,
        context: ReadContext,
        skipped: int = 0,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.skipped = skipped
        self.message_id = message_id
        self.records = records
        self.context = context
        self.digest = digest
        self.state = state_of(self.digest, context)
        self.order = order_of(records, checkpoint)
        self.steps = self.order.steps  # in display order, without `handling` records
        self.sends = [step for step in self.steps if step.kind == "send"]
        self.deliveries = numbered_deliveries(records, self.digest)
        self._positions = {(step.trace_id, step.span_id): place for place, step in enumerate(self.steps)}
        self._numbers: dict[bytes | None, int] = {
            delivery.handle: number for number, delivery in enumerate(self.deliveries, skipped + 1)
        }
        self.inferences = list(self._infer())
        observed = (step for step in records if step.kind == "observed") if digest.observed else ()
        self.observed = sorted(
            (step for step in observed if not is_duplicate(step, digest)), key=_sends_first
        )
        # In display order. An observed step is given as itself, and any other by its position.
        self.events: list[int | Inference | Step] = []
        self._observed_ids: dict[tuple[bytes, bytes], str] = {}
        self.step_ids: list[str] = []  # by position
        self._number_events()

    def position(self, step: Step) -> int:
        return self._positions[step.trace_id, step.span_id]

    def step_name(self, step: Step) -> str:
        """Returns what sentences call a step, such as "step 3" for the event `e3`."""
        return f"step {event_number(self.event_id(step)):,}"

    def event_id(self, step: Step) -> str:
        if step.kind == "observed":
            return self._observed_ids[step.trace_id, step.span_id]
        return self.step_ids[self.position(step)]

    def proven_before(self, a: Step, b: Step) -> bool:
        """Whether a chain of edges leads from `a` to `b`. It may compare two processes' clocks."""
        return self.order.proven_before(self.position(a), self.position(b))

    def sources(self, a: Step, b: Step) -> list[Source]:
        """Returns the sources of the direct edge from `a` to `b`. A conflict has none."""
        return self.order.sources(self.position(a), self.position(b)) if self.proven_before(a, b) else []

    def delivery(self, number: int) -> Delivery:
        return self.deliveries[number - self.skipped - 1]

    def delivery_number(self, step: Step) -> int | None:
        return None if step.kind == "send" else self._numbers.get(step.handle)

    def pairs(self) -> Iterator[tuple[int, Delivery, Delivery | None]]:
        """Yields each delivery's number, the delivery, and the next one."""
        for index, (delivery, following) in enumerate(zip_longest(self.deliveries, self.deliveries[1:])):
            yield self.skipped + index + 1, delivery, following

    def delete_status(self, delete: Step) -> DeleteStatus:
        if delete.result != "ok":
            return "failed" if delete.result == "error" else "unknown"
        number = self.delivery_number(delete)
        if number is None:
            return "unmatched"
        return "superseded" if number < self.skipped + len(self.deliveries) else "final"

    def last_change(self, delivery: Delivery, following: Delivery | None) -> Step | None:
        """Returns the last accepted visibility change, ignoring any that came after the next receive."""
        return max(self._in_time(delivery.changes, following), key=self.position, default=None)

    def release(self, delivery: Delivery, following: Delivery | None) -> Step | None:
        """Returns the visibility change to 0 with which the consumer handed the message back, if any."""
        change = self.last_change(delivery, following)
        return change if change is not None and change.visibility_timeout_s == 0 else None

    def delete_before(self, delivery: Delivery, following: Delivery | None) -> Step | None:
        """Returns the first accepted delete that came before the next receive, if any."""
        for delete in delivery.deletes:
            if delete.result == "ok" and (following is None or self.proven_before(delete, following.receive)):
                return delete
        return None

    def _in_time(self, calls: list[Step], following: Delivery | None) -> list[Step]:
        """Returns the accepted calls that are not known to have come after the next receive."""
        return [
            call
            for call in calls
            if call.result == "ok" and not (following and self.proven_before(following.receive, call))
        ]

    def _infer(self) -> Iterator[Inference]:
        previous, counted = None, 0
        queue = self.digest.source_queue
        since = min(map(began, self.sends), default=None)
        if self.skipped:
            # Nothing can be said about the time before the first delivery that is given.
            first = self.deliveries[0].receive
            queue, counted = first.queue, first.receive_count or self.skipped
        for number, delivery in enumerate(self.deliveries, self.skipped + 1):
            receive = delivery.receive
            between = number - 1 or None, number, since, receive.end
            if previous is not None:
                yield from self._redelivery(number - 1, previous, delivery)
            counts = [step.receive_count for step in delivery.receives if step.receive_count is not None]
            if counts and counts[0] > counted + 1 and (previous or not receive.erased):
                yield Inference("unrecorded_deliveries", *between, count=counts[0] - counted - 1)
            if receive.queue != queue:
                yield Inference("moved_to_dead_letter_queue", *between)
            previous, queue, since = delivery, receive.queue, began(receive)
            counted = counts[-1] if counts else counted + 1
        if previous is None:
            return
        last, outcome = self.skipped + len(self.deliveries), previous.lambda_outcome
        if outcome is not None and self.state == "deleted_inferred":
            yield Inference("deleted_by_lambda", last, None, outcome.end, None)
        elif outcome is None and previous.receive.via_lambda and time_is_up(previous.receive, self.context):
            yield Inference("outcome_missing", last, None, previous.receive.end, None)

    def _redelivery(self, number: int, delivery: Delivery, following: Delivery) -> Iterator[Inference]:
        first, second = delivery.receive, following.receive
        if first.via_lambda and delivery.lambda_outcome is None:
            yield Inference("outcome_missing", number, number + 1, first.end, second.end)
        if delete := self.delete_before(delivery, following):
            between = number, number + 1, began(delete), second.end
            across = not same_process(delete, second)
            yield Inference("redelivered_after_delete", *between, delete=delete, across_clocks=across)
        elif first.queue == second.queue and not self.release(delivery, following):
            racing = next(iter(self._in_time(delivery.deletes, following)), None)
            yield Inference(
                "visibility_timeout_expired", number, number + 1, began(first), second.end, delete=racing
            )

    def _number_events(self) -> None:
        """Puts each inference before the receive that it leads to, or last, and gives every event its ID."""
        by_next_delivery: dict[int | None, list[Inference]] = {}
        for inference in self.inferences:
            by_next_delivery.setdefault(inference.before_delivery, []).append(inference)
        # Only clocks place the observed steps, which is no claim about order.
        observed = self.observed[::-1]
        for position, step in enumerate(self.steps):
            while observed and _sends_first(observed[-1]) < _sends_first(step):
                self.events.append(observed.pop())
            if step.kind == "receive" and step.handle in self._numbers:
                self.events += by_next_delivery.pop(self._numbers[step.handle], ())
            self.events.append(position)
        self.events += by_next_delivery.pop(None, ())
        self.events += reversed(observed)
        for number, event in enumerate(self.events, 1):
            if isinstance(event, Inference):
                event.id = event_id_of(number)
            elif isinstance(event, Step):
                self._observed_ids[event.trace_id, event.span_id] = event_id_of(number)
            else:
                self.step_ids.append(event_id_of(number))


def _sends_first(step: Step) -> tuple[bool, tuple[int, int, bytes, bytes]]:
    return "send" not in (step.kind, step.operation), by_end(step)
