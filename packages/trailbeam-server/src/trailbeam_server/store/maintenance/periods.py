"""How long records are kept. A period is in nanoseconds, and None means for ever."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import DEFINITIONS, suggests_trouble
from trailbeam_server.timeline.model.erasure import Erased, Erasure
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.timeouts import may_outlast_timeout


class Periods(Struct, frozen=True):
    """The periods of one retention flag: a default, and some for named queues."""

    default: int | None = None
    queues: Mapping[Queue, int | None] = {}

    def of(self, queue: Queue | None) -> int | None:
        """Returns the queue's period.

        An unknown region or account matches any, and the longest match wins.
        """
        if queue is None:
            return self.default
        placed = [
            named
            for named in self.queues
            if all(not a or not b or a == b for a, b in zip(named[1:], queue[1:], strict=True))
        ]
        fitting = [named for named in placed if named.name == queue.name] or [
            named for named in placed if named.name.lower() == queue.name.lower()
        ]
        return longest(self.queues[named] for named in fitting) if fitting else self.default

    @property
    def finite(self) -> set[int]:
        return {period for period in (self.default, *self.queues.values()) if period is not None}

    @property
    def longest(self) -> int | None:
        return longest([self.default, *self.queues.values()])


class Policy(Struct, frozen=True):
    everything: Periods = Periods()
    healthy: Periods = Periods()
    values: int | None = None  # captured in call trees
    receipts: int | None = None  # None makes none. LATEST keeps them for ever

    def of(self, key: FilterKey, has_finding: bool = False) -> Erasure | None:
        """Returns the period for messages with this key. One that was on two queues has the longer period."""
        flags: list[tuple[Erased, Periods]] = [("messages", self.everything)]
        if is_healthy(key) and not has_finding:
            flags.append(("healthy messages", self.healthy))
        found = [
            Erasure(what, period, "" if period == periods.default else key.source.name, until=0)
            for what, periods in flags
            if (period := longest(map(periods.of, key.queues)))
        ]
        return min(found, key=lambda each: each.period, default=None)


def longest(periods: Iterable[int | None]) -> int | None:
    given = list(periods)
    return None if None in given else max(period or 0 for period in given)


def is_healthy(key: FilterKey) -> bool:
    """Whether its messages were delivered once and deleted, with no failure. Some may have a finding."""
    came_back = any(figure == "redelivered" for _, figure in key.counted)
    troubled = suggests_trouble(key.candidates) or key.duplicate_reasons or came_back
    return key.state in ("deleted", "deleted_inferred") and not troubled


def may_have_finding(key: FilterKey, context: ReadContext) -> bool:
    """Whether a healthy key's messages must be looked at one by one, as for an overrun or their order."""
    return any(
        not DEFINITIONS[code].needs_short_timeout
        or may_outlast_timeout(key.timeout_needed_s, key.current, context)
        for code in key.candidates
    )
