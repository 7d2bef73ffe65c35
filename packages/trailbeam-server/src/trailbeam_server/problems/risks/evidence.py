"""What a risk's definition is given, and what it returns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from trailbeam_server.timeline.model.queue_facts import QueueFacts, QueueSettings
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY
from trailbeam_server.timeline.rules.context import ReadContext

from ..answers import Fix, Severity

# Where expiring messages are: on their own queue, or certainly or probably in a dead-letter queue.
Whereabouts = Literal["waiting", "dead_letters", "probable_dead_letters"]


def warning_period(retention: int) -> int:
    """Returns how long before the end of its retention a message counts as expiring."""
    return min(DAY, retention // 4)


class Expiring(NamedTuple):
    """Messages of one queue that are within the `warning_period` of the queue that holds them."""

    deadline: int  # of the first to expire
    holder: Queue
    what: Whereabouts
    messages: int
    retention_s: int
    earliest_possible: bool  # they may last longer, since a move to a FIFO queue is not recorded


class QueueRecords(Protocol):
    """Reads what is recorded of a team's queues. Each method is cheap for a queue with nothing to report."""

    def hourly_counts(self, queue: Queue, needed: Callable[[str], bool]) -> list[Counter[str]]:
        """Returns the last 24 hours' counts, latest first. It may return none if no figure is `needed`."""

    def expiring(self, source: Queue) -> Sequence[Expiring]:
        """Returns this queue's messages that will soon expire, on it or on a dead-letter queue."""

    def undeleted(self, queue: Queue) -> int:
        """Counts the recorded messages that are not known to have left the queue."""

    def failing(self, queue: Queue) -> int:
        """Counts the messages that failed or came back, and that SQS will deliver again."""


class Subject(NamedTuple):
    """The queue to judge."""

    queue: Queue
    facts: QueueFacts
    settings: QueueSettings
    context: ReadContext
    records: QueueRecords


class Figure(NamedTuple):
    label: str
    value: float  # in seconds if the figure's name ends in `_s`


class Risk(NamedTuple):
    text: str  # follows the definition's title, and gives the figures
    next_step: str  # gives the values to set
    figures: Mapping[str, Figure]
    fixes: Sequence[Fix] = ()
    dead_letter_queues: Sequence[str] = ()
    deadline: int | None = None


class Definition(NamedTuple):
    code: str
    title: str
    reason: str  # a sentence on what may happen
    find: Callable[[Subject], Risk | None]
    severity: Severity = "info"  # a risk of `warning` is announced
