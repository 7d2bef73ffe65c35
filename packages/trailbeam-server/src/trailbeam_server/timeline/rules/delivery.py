"""A delivery: the steps that share one receipt handle."""

from collections.abc import Iterable

from msgspec import Struct

from ..model.step import Step, by_end
from ..model.times import SECOND

KEPT_AT_EACH_END = 3

# Lambda deletes the message after these, and retries it after any other outcome.
DELETED_BY_LAMBDA = frozenset({"success", "item_failure_ignored"})


class Delivery(Struct, array_like=True, gc=False):
    """The steps of one delivery. Receives are sorted by `receive_rank`, and the other lists by `by_end`.

    Until its receive is recorded, it only holds the steps that wait for one.
    """

    handle: bytes
    receives: list[Step]
    deletes: list[Step]
    changes: list[Step]
    outcomes: list[Step]
    handlings: list[Step]
    call_count: int = 0  # how many deletes and visibility changes there are, even once condensed

    @property
    def receive(self) -> Step:
        return self.receives[0]

    @property
    def steps(self) -> list[Step]:
        return [*self.receives, *self.deletes, *self.changes, *self.outcomes, *self.handlings]

    @property
    def accepted_delete(self) -> Step | None:
        for delete in self.deletes:
            if delete.result == "ok":
                return delete
        return None

    @property
    def lambda_outcome(self) -> Step | None:
        """The outcome that the Lambda wrapper recorded. Only that says what Lambda did with the message."""
        if not self.receives[0].via_lambda:
            return None
        found = None
        for step in reversed(self.outcomes):
            if step.via_lambda:
                return step
            # An outcome with a start time is a `handling` block's, which says nothing about the invocation.
            if found is None and step.handling_started is None:
                found = step
        return found

    @property
    def outcome_due(self) -> bool:
        """Whether Lambda, a task framework or a `handling` block will report how the work ended."""
        # This runs on every ingest, where a loop is several times faster than `any`.
        for step in self.receives + self.deletes:
            if step.via_lambda or step.expects_outcome:
                return True
        return bool(self.handlings)

    @property
    def failed(self) -> bool:
        return bool(self.outcomes) and any(step.outcome != "success" for step in self.outcomes)

    @property
    def succeeded(self) -> bool:
        """Whether it counts as successful, provided that it is not from a dead-letter queue."""
        if self.outcomes:
            return not self.failed
        return bool(self.deletes) and self.accepted_delete is not None and not self.outcome_due

    def visibility_ends(self) -> int | None:
        """Returns when the visibility timeout that the consumer last asked for ends; None if it set none."""
        for step in reversed(self.receives + self.changes):
            if step.result == "ok" and step.visibility_timeout_s is not None:
                return step.end + step.visibility_timeout_s * SECOND
        return None

    def add(self, step: Step) -> None:
        kind = step.kind
        if kind == "receive":
            self.receives.append(step)
        elif kind == "delete":
            self.deletes.append(step)
            self.call_count += 1
        elif kind == "change_visibility":
            self.changes.append(step)
            self.call_count += 1
        elif kind == "outcome":
            # An outcome span with no value shows neither success nor failure.
            if step.outcome is not None:
                self.outcomes.append(step)
        else:
            self.handlings.append(step)

    def sort(self) -> None:
        if len(self.receives) > 1:
            self.receives.sort(key=receive_rank)
        if self.call_count > 1 or len(self.outcomes) > 1 or len(self.handlings) > 1:
            for steps in (self.deletes, self.changes, self.outcomes, self.handlings):
                steps.sort(key=by_end)

    def condensed(self) -> "Delivery":
        """Returns a copy that keeps only the first and last few steps of each kind, to bound its size."""
        if (
            len(self.receives) + self.call_count + len(self.outcomes) + len(self.handlings)
            <= 2 * KEPT_AT_EACH_END
        ):
            return self
        lists = self.receives, self.deletes, self.changes, self.outcomes, self.handlings
        receives, deletes, changes, outcomes, handlings = map(ends, lists)
        return Delivery(self.handle, receives, deletes, changes, outcomes, handlings, self.call_count)

    def joined_by(self, steps: Iterable[Step]) -> "Delivery":
        lists = self.receives, self.deletes, self.changes, self.outcomes, self.handlings
        receives, deletes, changes, outcomes, handlings = map(list, lists)
        grown = Delivery(self.handle, receives, deletes, changes, outcomes, handlings, self.call_count)
        for step in steps:
            grown.add(step)
        grown.sort()
        return grown


def empty_delivery(handle: bytes) -> Delivery:
    return Delivery(handle, [], [], [], [], [])


def receive_rank(receive: Step) -> tuple[int, int, bytes]:
    """Sorts a queue's deliveries. The receive count comes first, so a wrong clock cannot reorder them."""
    return receive.receive_count or 0, receive.end, (receive.handle or b"") + receive.span_id


def delivery_rank(delivery: Delivery) -> tuple[int, int, bytes]:
    return receive_rank(delivery.receives[0])


def ends(steps: list[Step]) -> list[Step]:
    """Keeps the first and last few steps with each result, from a sorted list.

    The result is the same whether this runs once on all the steps, or again as each arrives.
    """
    if len(steps) <= 2 * KEPT_AT_EACH_END:
        return steps
    by_result: dict[object, list[int]] = {}
    for index, step in enumerate(steps):
        result = step.result, step.outcome, step.via_lambda, step.expects_outcome, (step.attempts or 1) > 1
        by_result.setdefault(result, []).append(index)
    kept = {
        index
        for alike in by_result.values()
        for index in alike[:KEPT_AT_EACH_END] + alike[-KEPT_AT_EACH_END:]
    }
    return [steps[index] for index in sorted(kept)]


def failed_handles(steps: Iterable[Step]) -> set[bytes | None]:
    """Returns the handles of the deliveries that have an outcome other than success."""
    return {step.handle for step in steps if step.outcome not in (None, "success")}


def steps_by_handle(steps: Iterable[Step]) -> dict[bytes, list[Step]]:
    handled: dict[bytes, list[Step]] = {}
    for step in steps:
        if step.kind != "send" and step.handle is not None:
            handled.setdefault(step.handle, []).append(step)
    return handled


def by_handle(steps: Iterable[Step]) -> dict[bytes, Delivery]:
    """Groups every step but the sends by its receipt handle."""
    deliveries: dict[bytes, Delivery] = {}
    for step in steps:
        if step.kind != "send" and step.handle is not None:
            delivery = deliveries.get(step.handle)
            if delivery is None:
                delivery = deliveries[step.handle] = Delivery(step.handle, [], [], [], [], [])
            delivery.add(step)
    for delivery in deliveries.values():
        delivery.sort()
    return deliveries
