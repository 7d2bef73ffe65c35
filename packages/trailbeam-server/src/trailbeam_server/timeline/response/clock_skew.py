"""The text of the `clock_skew` notice."""

from collections.abc import Iterator

from ..model.step import Step
from ..model.times import MILLISECOND, duration
from ..ordering.clocks import ClockOffset
from ..ordering.history import OrderedHistory
from ..rules.delivery_checks import began

# A `Date` header has whole seconds, so a smaller offset from SQS's clock is not worth a notice by itself.
MIN_NOTICED_OFFSET_MS = 1000


def describe_skew(history: OrderedHistory) -> str:
    """Returns what shows that a clock is wrong, or an empty string if nothing does."""
    return " ".join([*_measured_skew(history), *_effect_before_cause(history)])


def _measured_skew(history: OrderedHistory) -> Iterator[str]:
    """Names the two clocks that are furthest apart or, if all agree, the one furthest from SQS's."""
    order = history.order
    clocks = [(step, offset) for at, step in enumerate(order.steps) if (offset := order.clock_offset(at))]
    if not clocks:
        return
    slowest = min(clocks, key=lambda clock: clock[1].max_ms)
    fastest = max(clocks, key=lambda clock: clock[1].min_ms)
    furthest, other = sorted((slowest, fastest), key=lambda clock: -_least_error_ms(clock[1]))
    if slowest[1].is_behind(fastest[1]):
        yield (
            f"Measured against SQS's clock, {_clock(history, *furthest)}, and {_clock(history, *other)}. "
            "Times are shown as recorded, but no order is taken from a gap that this skew could explain."
        )
    elif _least_error_ms(furthest[1]) >= MIN_NOTICED_OFFSET_MS:
        yield f"Measured against SQS's clock, {_clock(history, *furthest)}. Times are shown as recorded."


def _least_error_ms(offset: ClockOffset) -> int:
    return max(0, offset.min_ms, -offset.max_ms)


def _clock(history: OrderedHistory, step: Step, offset: ClockOffset) -> str:
    low, high = (duration(abs(bound) * MILLISECOND) for bound in offset)
    if offset.min_ms > 0:
        error = f"{low} ahead" if low == high else f"{low} to {high} ahead"
    elif offset.max_ms < 0:
        error = f"{low} behind" if low == high else f"{high} to {low} behind"
    else:
        error = f"right to within {low if -offset.min_ms > offset.max_ms else high}"
    return f"{_process_name(step)} was {error} at {history.step_name(step)}"


def _effect_before_cause(history: OrderedHistory) -> Iterator[str]:
    """Finds skew without a measurement: a step that ended before the step that it depends on began."""
    inverted = [
        (cause.start - effect.end, effect, cause)
        for effect, cause in _effects_and_causes(history)
        if cause.start is not None and effect.end < cause.start
    ]
    if not inverted:
        return
    skew, effect, cause = max(inverted, key=lambda found: found[0])
    behind, ahead = _process_name(effect), _process_name(cause)
    yield (
        f"By the clocks, the {effect.kind.replace('change_visibility', 'visibility change')} "
        f"({history.step_name(effect)}) ended before the {cause.kind} that it depends on "
        f"({history.step_name(cause)}) began."
    )
    if effect.client_id and behind == ahead:
        yield f"The clock of {behind} went back by at least {duration(skew)}."
    else:
        yield f"The clock of {behind} is at least {duration(skew)} behind that of {ahead}."


def _effects_and_causes(history: OrderedHistory) -> Iterator[tuple[Step, Step]]:
    """Yields pairs of a step and another that must have begun before it ended."""
    # The recorded send to a FIFO queue may be a deduplicated repeat, which can follow a receive.
    first_send = min((it for it in history.sends if not it.queue.endswith(".fifo")), key=began, default=None)
    for delivery in history.deliveries:
        first_receive = min(delivery.receives, key=began)
        for call in delivery.deletes + delivery.changes:
            yield call, first_receive
        if first_send is not None:
            for receive in delivery.receives:
                yield receive, first_send


def _process_name(step: Step) -> str:
    if step.service_name and step.client_id:
        return f"{step.service_name} ({step.client_id})"
    return step.service_name or step.client_id or "an unnamed process"
