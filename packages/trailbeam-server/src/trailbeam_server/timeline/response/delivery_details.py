"""Each delivery's consumer, and the period in which the message was in flight with it."""

from collections.abc import Container
from typing import Literal

from msgspec import Struct, field

from ..model.times import SECOND, iso
from ..ordering.history import OrderedHistory
from ..rules.delivery import Delivery
from .events import process_of
from .summary import Process

Ending = Literal["deleted", "released", "deleted_by_lambda", "visibility_timeout"]
Bound = Literal["exact", "at_latest", "at_earliest"]


class InFlight(Struct, gc=False):
    """The period in which a delivery was in flight.

    `ended_by` is null if no end is recorded. `until` is null then, or if wrong clocks put it too early.
    """

    from_: str = field(name="from")
    until: str | None
    ended_by: Ending | None
    bound: Bound | None  # how `until` relates to the true end


class CallTreeLink(Struct, gc=False):
    trace_id: str
    path: str  # of the block that handled the delivery


class DeliveryDetail(Struct, gc=False):
    number: int
    event: str  # its receive
    queue: str
    consumer: Process
    receive_count: int | None
    successful: bool
    handling_started: str | None
    hold: InFlight
    call_trees: list[CallTreeLink] = []


def delivery_details(history: OrderedHistory, event_ids: Container[str]) -> list[DeliveryDetail]:
    """Returns the details of the deliveries whose receives are among these events."""
    source_queue = history.digest.source_queue
    details = []
    for number, delivery, following in history.pairs():
        receive = delivery.receive
        if history.event_id(receive) not in event_ids:
            continue
        starts = [step.end for step in delivery.handlings]
        starts += [step.handling_started for step in delivery.outcomes if step.handling_started is not None]
        flight = InFlight(iso(receive.end), None, None, None)
        if end := _end_of_flight(history, delivery, following):
            flight.ended_by, until, bound = end
            if until >= receive.end:
                flight.until, flight.bound = iso(until), bound
        details.append(
            DeliveryDetail(
                number=number,
                event=history.event_id(receive),
                queue=receive.queue,
                consumer=process_of(receive),
                receive_count=receive.receive_count,
                successful=delivery.succeeded and receive.queue == source_queue,
                handling_started=iso(min(starts)) if starts else None,
                hold=flight,
            )
        )
    return details


def _end_of_flight(
    history: OrderedHistory, delivery: Delivery, following: Delivery | None
) -> tuple[Ending, int, Bound] | None:
    delete, release = history.delete_before(delivery, following), history.release(delivery, following)
    if release and not (delete and history.position(delete) < history.position(release)):
        return "released", release.end, "exact"
    if delete:
        return "deleted", delete.end, "exact"
    if following is None and history.state == "deleted_inferred" and (outcome := delivery.lambda_outcome):
        return "deleted_by_lambda", outcome.end, "at_earliest"
    limits = [] if following is None else [following.receive.end]
    timed_by = history.last_change(delivery, following) or delivery.receives[-1]
    if timed_by.visibility_timeout_s is not None:
        runs_out = timed_by.end + timed_by.visibility_timeout_s * SECOND
        if following is not None or runs_out <= history.context.now:
            limits.append(runs_out)
    return ("visibility_timeout", min(limits), "at_latest") if limits else None
