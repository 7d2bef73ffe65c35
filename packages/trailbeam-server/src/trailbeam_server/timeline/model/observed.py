"""Observed steps: spans of a stock OpenTelemetry instrumentation that name a message.

They are sampled, and have no receipt handle or receive count, so they prove no order, delivery or delete.
An observed step's `result` is its span's status: `ok`, `error`, or `unknown` if the status is unset.
"""

from typing import NamedTuple

from .step import Step, by_end

# Stands for the queue of a span that names none. No queue's name has a space.
UNKNOWN_QUEUE = "an unknown queue"
MAX_KINDS_OBSERVED = 20


class Observed(NamedTuple):
    """A message's observed steps that have one queue, operation, release and result."""

    first: Step
    last: Step
    spans: int

    @property
    def failed(self) -> bool:
        return self.last.operation == "process" and self.last.result == "error"


def _kind(step: Step) -> tuple[str, ...]:
    parts = step.queue, step.operation, step.service_name, step.service_version, step.result, step.error_type
    return tuple(part or "" for part in parts)


def including(observed: tuple[Observed, ...], step: Step) -> tuple[Observed, ...]:
    """Returns the groups with one more step. The result does not depend on the order of arrival."""
    groups = {_kind(each.last): each for each in observed}
    first, last, spans = groups.get(_kind(step), (step, step, 0))
    groups[_kind(step)] = Observed(min(first, step, key=by_end), max(last, step, key=by_end), spans + 1)
    return tuple(groups[kind] for kind in sorted(groups)[:MAX_KINDS_OBSERVED])
