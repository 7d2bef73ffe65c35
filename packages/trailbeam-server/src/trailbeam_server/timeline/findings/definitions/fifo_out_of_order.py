"""A consumer finished this FIFO message before an earlier one of the same group.

SQS gives out no more of a group while some of it is in flight. So this happens only within one batch,
or where a task framework deletes messages before it runs them.
"""

from typing import NamedTuple

from ...model.step import Step
from ...model.times import MILLISECOND
from ...rules import delivery_checks
from ...rules.delivery import Delivery
from ...rules.digest import Digest, QueueDeliveries
from ...rules.links import fifo_group, first_received, taken_link
from ..definition import Definition, Explanation, FindingInput, Message
from ..groups import LARGEST_RECEIVE, members, place_in_group, same_call
from ..phrases import listed, who

CODE = "fifo_out_of_order"
# How long after SQS stamps a receive its response may reach the consumer.
RESPONSE_TIME = 50 * MILLISECOND
# Every row of a list makes this comparison, so in a large Lambda batch only the nearest messages take part.
MAX_COMPARED = 50


class Moment(NamedTuple):
    step: Step
    delivery: Delivery | None  # None for one in the middle, which the digest does not keep
    host: Step  # its receive, if that is kept. A task can run in a child of the receiving process


def _completion(digest: Digest) -> Moment | None:
    """Returns the step that first ended its work on the source queue."""
    on_source, success = digest.by_queue[digest.source_queue], digest.first_fifo_success
    ends = on_source.first, on_source.last
    if success and success.queue == digest.source_queue:
        kept = next((each for each in ends if each.handle == success.handle), None)
        receives = [kept.receive] if kept else digest.recent_receives
        return Moment(
            success, kept, next((each for each in receives if each.handle == success.handle), success)
        )
    for delivery in ends:
        if delivery.succeeded and not delivery_checks.empty_success(delivery):
            step = delivery.accepted_delete or delivery.lambda_outcome
            return Moment(step, delivery, delivery.receive) if step else None
    return None


def could_overtake(digest: Digest) -> bool:
    source = digest.source_queue
    if not source.endswith(".fifo") or source not in digest.by_queue or digest.unjoined_settles:
        return False
    done = _completion(digest)
    if done is None or fifo_group(digest) is None:
        return False
    if done.delivery is None:
        return digest.deliveries > 2
    # A Lambda reply finishes every record at once, and itself says if an earlier one failed.
    overlaps = delivery_checks.in_batch(done.delivery) or done.delivery.receive.expects_outcome
    return overlaps and done.step is not done.delivery.lambda_outcome


def _by_sqs_clock(moment: Moment) -> tuple[int, int] | None:
    """Returns bounds on when the step ended by SQS's clock."""
    host, end = moment.host, moment.step.end
    if host.receive_count == 1 and host.first_receive_timestamp_ms and not host.via_lambda:
        earliest = first_received(host) + end - host.end
        return earliest, earliest + RESPONSE_TIME
    for step in (moment.step, host):
        if step.clock_offset_min_ms is not None and step.clock_offset_max_ms is not None:
            return end - step.clock_offset_max_ms * MILLISECOND, end - step.clock_offset_min_ms * MILLISECOND
    return None


def _precedes(ours: Moment, theirs: Moment) -> bool | None:
    """Whether ours ended before theirs, or None if their clocks cannot be compared."""
    if delivery_checks.same_process(ours.host, theirs.host):
        return ours.step.end < theirs.step.end
    first, second = _by_sqs_clock(ours), _by_sqs_clock(theirs)
    if first is None or second is None or (second[0] <= first[1] and first[0] <= second[1]):
        return None
    return first < second


def _was_unfinished(other: Digest, ours: Moment) -> bool:
    """Whether the earlier message's work had still to be done when ours was finished."""
    earlier, theirs = other.by_queue[other.source_queue], _completion(other)
    first, last = earlier.first, earlier.last
    has_blocks = ours.step.handling_started is not None
    comparable = theirs is not None and has_blocks and theirs.step.handling_started is not None
    if theirs and comparable and (precedes := _precedes(ours, theirs)) is not None:
        return precedes
    if (
        first is not last
        and same_call(first.receive, ours.host)
        and not (theirs and theirs.delivery is first)
    ):
        return all(delivery_checks.ticks_before(ours.step, delete) for delete in first.deletes)
    if earlier.successes > (theirs is not None):
        return False  # a delivery in the middle may have done the work
    # Deletes are often sent in another order than the work was done in, so only a later receive counts.
    pending = theirs.delivery if theirs else last
    if pending and not same_call(pending.receive, ours.host):
        return bool(_precedes(ours, Moment(pending.receive, pending, pending.receive)))
    # A message that failed and was deleted is finished, as far as order goes.
    return theirs is None and not last.accepted_delete and delivery_checks.failure(last) is not None


def _is_proven(message: Message, earlier: QueueDeliveries, ours: Moment) -> bool:
    first, done = earlier.first, ours.step
    if first.receive.receive_count != 1 or ours.delivery is None or not same_call(first.receive, ours.host):
        return False
    own = [step for step in first.outcomes if step.handling_started is not None]
    if done.handling_started is None or not own:
        return False
    success = delivery_checks.own_success(first)
    if success and not all(delivery_checks.ticks_before(done, step) for step in own):
        return False
    # A message that failed and was deleted is finished. Unless it came back, that delete may be lost.
    retried = earlier.deliveries > 1 or first.lambda_outcome is not None
    if not success and (first.accepted_delete or not retried):
        return False
    # While ours was in flight the group was locked, so no other consumer can have done the earlier one.
    delete = ours.delivery.accepted_delete
    if delete:
        return delivery_checks.ticks_before(done, delete)
    return done.end + RESPONSE_TIME < (message.timeout_ends(ours.delivery) or 0)


def overtaken_by(message: Message) -> dict[str, bool]:
    """Maps each earlier message that this one finished ahead of to whether that is proven."""
    digest, group, context = message.digest, fifo_group(message.digest), message.context
    on_source = digest.by_queue[digest.source_queue]
    ours = _completion(digest)
    if group is None or ours is None:
        return {}
    queue, until = group[0], first_received(on_source.first.receive) + RESPONSE_TIME
    limit = min(MAX_COMPARED, (ours.host.batch_size or 1) + 2 * LARGEST_RECEIVE)
    place = place_in_group(digest, queue.name)
    return {
        id_: _is_proven(message, other.by_queue[queue.name], ours)
        for id_, other in sorted(members(taken_link(*group), queue, context, limit, until))
        if other.source_queue == queue.name
        and place_in_group(other, queue.name) < place
        and _was_unfinished(other, ours)
    }


def _explain(message: FindingInput) -> Explanation:
    overtaken, ours = overtaken_by(message), _completion(message.digest)
    assert ours is not None
    number = message.history.delivery_number(ours.step)
    proven = any(overtaken.values())
    ids = [id_ for id_, is_proven in overtaken.items() if is_proven == proven]
    text = (
        f"On {f'delivery {number}' if number else 'one delivery'}, {who(ours.step)} "
        f"{'finished' if proven else 'seems to have finished'} this message before {listed(ids)}, "
        "which came earlier in the same FIFO group."
    )
    advice = (
        "Handle the messages of one group one at a time, in the order received, and delete each only when it "
        "is done. After a failure, leave the rest of that group for SQS to deliver again."
    )
    verb = "was" if proven else "seems to have been"
    phrase = f"it {verb} finished ahead of an earlier message of its FIFO group"
    return Explanation(proven, text, [ours.host, ours.step], advice, phrase, ids)


FINDING = Definition(
    code=CODE,
    title="Finished out of FIFO order",
    rank=185,
    revision=2,
    effect="incidental",
    problem=None,  # counting these would mean reading every healthy message of a FIFO batch
    could_have=could_overtake,
    has=overtaken_by,
    even_if_healthy=True,
    explain=_explain,
)
