"""Notices: reasons to doubt that a timeline is complete, or that its clocks are right."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from ..model.queue_facts import MAX_RETENTION_S, short_id
from ..model.status import Gap
from ..model.step import Step
from ..model.times import SECOND, duration, iso
from ..ordering.history import OrderedHistory
from ..ordering.order import MAX_REDUCED_EDGES, NEAREST
from ..rules.liveness import silent_processes
from ..rules.replies import plain_reply
from ..rules.stuck import may_be_dead_lettered, stuck_rule
from .clock_skew import describe_skew

NoticeCode = Literal[
    "default_key",
    "key_mismatch",
    "unmatched_handle",
    "send_not_observed",
    "steps_erased",
    "dlq_move_not_seen",
    "may_be_dead_lettered",
    "plain_reply",
    "order_conflict",
    "clock_skew",
    "order_abridged",
    "events_omitted",
    "latest_steps_only",
    "records_lost",
    "server_down",
    "consumer_went_silent",
    "stock_spans",
]


class Notice(Struct, frozen=True):
    code: NoticeCode
    message: str


def notices_of(history: OrderedHistory) -> list[Notice]:
    checks = _keys, _missing_steps, _unseen_move, _plain_reply, _order, _skew, _gaps, _silent_consumer, _stock
    return [notice for check in checks for notice in check(history)]


def _keys(history: OrderedHistory) -> Iterator[Notice]:
    if any(step.key_id == "default" and step.handle for step in history.records):
        yield Notice(
            "default_key",
            "Receipt handles were hashed with the built-in key, which is public. "
            "Set TRAILBEAM_HASH_KEY to one secret in every process.",
        )
    keys = sorted({step.key_id for step in history.records if step.key_id})
    if len(keys) > 1:
        yield Notice(
            "key_mismatch",
            f"Its receipt handles were hashed with different keys ({', '.join(keys)}), so a delete may "
            "not be matched to its receive. Give every process the same TRAILBEAM_HASH_KEY.",
        )


def _unmatched(history: OrderedHistory) -> list[Step]:
    """Returns the steps whose receipt handle no recorded receive has."""
    return [step for step in history.steps if step.kind != "send" and history.delivery_number(step) is None]


def _missing_steps(history: OrderedHistory) -> Iterator[Notice]:
    if unmatched := _unmatched(history):
        more = f" and {len(unmatched) - 1} more" if len(unmatched) > 1 else ""
        yield Notice(
            "unmatched_handle",
            f"No recorded receive has the receipt handle of {history.step_name(unmatched[0])}{more}. "
            "The receive may be on its way, lost, or hashed with another key.",
        )
    if erased := next((step.erased for step in history.steps if step.erased), None):
        ending = "had been deleted, yet it came back" if erased == "deleted" else "had not been deleted"
        yield Notice(
            "steps_erased",
            f"Its earlier steps were erased by retention or `trailbeam forget`. By then it {ending}.",
        )
    elif not history.sends and any(step.operation == "send" for step in history.observed):
        yield Notice("send_not_observed", "Only a stock span shows its send, so nothing is ordered after it.")
    elif not history.sends:
        yield Notice(
            "send_not_observed",
            "No send was recorded. The producer may be an AWS service or a program without Trailbeam.",
        )


def _unseen_move(history: OrderedHistory) -> Iterator[Notice]:
    digest, context = history.digest, history.context
    if may_be_dead_lettered(digest, context):
        yield Notice(
            "may_be_dead_lettered",
            f"It has not come back for {duration(context.now - digest.last_seen)}, so it may be in a "
            f"dead-letter queue. The receive limit of {digest.current_queue} would tell: read it with "
            "`trailbeam sync`, or look for this ID in the queue that its RedrivePolicy names.",
        )
    rule = stuck_rule(digest, context)
    if rule is None or rule.reason != "dead_lettered" or digest.in_dead_letter_queue:
        return
    limit = context.receive_limit(digest.queue(digest.current_queue))
    count = history.deliveries[-1].receives[-1].receive_count or 0
    yield Notice(
        "dlq_move_not_seen",
        f"Its receive count is {count}, {digest.current_queue} allows {limit}, and nothing has happened "
        f"for {duration(context.now - digest.last_seen)}. SQS has probably moved it to the dead-letter "
        "queue, but only a receive there would prove it.",
    )


def _silent_consumer(history: OrderedHistory) -> Iterator[Notice]:
    digest, context = history.digest, history.context
    rule = stuck_rule(digest, context)
    if rule is None or not rule.silent:
        return
    queue = digest.queue(digest.current_queue)
    receive = digest.latest.receive if digest.latest else None
    silent = silent_processes(context.facts(queue), context)
    if receive and (last_report := silent.get(short_id(receive.client_id))):
        who = f"Its consumer, {receive.client_id}, stopped reporting after {iso(last_report)}"
        lost = "a retry and a delete" if digest.latest and digest.latest.failed else "the delete"
    else:
        who, lost = f"A consumer of {queue.name} stopped reporting", "a receive and a delete of this message"
    or_moved = (
        "" if context.receive_limit(queue) or not receive else " SQS may instead have dead-lettered it."
    )
    yield Notice(
        "consumer_went_silent",
        f"{who} without a clean exit, so its last records may be lost, including {lost}. "
        f"Other consumers have polled since, and none got this message.{or_moved}",
    )


def _stock(history: OrderedHistory) -> Iterator[Notice]:
    if history.observed:
        yield Notice(
            "stock_spans",
            "Observed events are stock OpenTelemetry spans, placed by their hosts' clocks. They may be "
            "sampled and have no receipt handle, so they prove no order, delivery or delete.",
        )


def _plain_reply(history: OrderedHistory) -> Iterator[Notice]:
    if any(map(plain_reply, history.steps)):
        yield Notice(
            "plain_reply",
            "The handler returned a plain value, which is taken as success. If it is JSON text that lists "
            "batchItemFailures, return the object itself, or Lambda may delete the messages that failed.",
        )


def _order(history: OrderedHistory) -> Iterator[Notice]:
    if history.order.conflicts:
        yield Notice(
            "order_conflict",
            "Some facts about the order contradict each other, most often because a host's clock is wrong. "
            "They were set aside, and the steps concerned are shown in one group.",
        )
    if omitted := sum(history.order.after_omitted):
        yield Notice(
            "order_abridged",
            f"The full order has more than {MAX_REDUCED_EDGES:,} edges, so each step lists only the nearest "
            f"{NEAREST} steps before it. {omitted:,} edges are left out; groups and counts are exact.",
        )


def _skew(history: OrderedHistory) -> Iterator[Notice]:
    if message := describe_skew(history):
        yield Notice("clock_skew", message)


def _open_periods(history: OrderedHistory) -> Iterator[tuple[str, int, int]]:
    """Yields (queue, start, end) for each period in which a step of this message could be missing."""
    digest, now = history.digest, history.context.now
    earliest = min(digest.first_seen, digest.earliest[0])
    if not history.sends:
        unknown = 0 if digest.first_seen_by_sqs else MAX_RETENTION_S * SECOND
        yield digest.source_queue, earliest - unknown, digest.first_seen
    for step in _unmatched(history):
        yield step.queue, earliest, step.end
    queues = {digest.source_queue, *digest.route}
    for inference in history.inferences:
        if inference.type == "unrecorded_deliveries" and inference.until is not None:
            for queue in queues:
                yield queue, inference.since or earliest, inference.until
    for _, delivery, following in history.pairs():
        closed = delivery.accepted_delete or delivery.lambda_outcome or delivery.failed
        if not (closed or history.release(delivery, following)) or (
            delivery.outcome_due and not delivery.outcomes
        ):
            yield delivery.receive.queue, delivery.receive.end, following.receive.end if following else now
    if history.state not in ("deleted", "deleted_inferred") and not digest.unsent:
        yield digest.current_queue, digest.last_seen, now


def _relevant_gaps(history: OrderedHistory) -> set[Gap]:
    """Returns the losses and outages that overlap a period in which a step could be missing."""
    merged: list[tuple[str, int, int]] = []
    for queue, start, end in sorted((queue, min(ends), max(ends)) for queue, *ends in _open_periods(history)):
        if merged and merged[-1][0] == queue and start <= merged[-1][2]:
            merged[-1] = queue, merged[-1][1], max(end, merged[-1][2])
        else:
            merged.append((queue, start, end))
    digest = history.digest
    gaps = {gap for name, *period in merged for gap in history.context.gaps_over(digest.queue(name), *period)}
    return {gap for gap in gaps if history.deliveries or not gap.outcomes_only}


def _gaps(history: OrderedHistory) -> Iterator[Notice]:
    gaps = _relevant_gaps(history) if history.context.gaps else set()
    if lost := [gap for gap in gaps if gap.cause == "records_lost"]:
        services = ", ".join(sorted({gap.service_name for gap in lost if gap.service_name})) or "an SDK"
        yield Notice(
            "records_lost",
            f"Records were dropped by {services} {_period(lost)}. Steps of this message may be among them.",
        )
    if down := [gap for gap in gaps if gap.cause == "server_down"]:
        yield Notice(
            "server_down",
            f"The Trailbeam server was not accepting records {_period(down)}. "
            "Steps of this message may be missing.",
        )


def _period(gaps: list[Gap]) -> str:
    times = "" if len(gaps) == 1 else f"in {len(gaps)} periods "
    return f"{times}between {iso(min(gap.start for gap in gaps))} and {iso(max(gap.end for gap in gaps))}"
