"""What readings of a queue's depth show about when its messages had left it.

Readings are compared with steps, so each bound here is on the clocks that dated the steps.
"""

from msgspec import Struct

from .times import SECOND

# SQS's counts settle about this long after a change.
DEPTH_LAG = 60 * SECOND
MAX_CHECKPOINTS = 16
MAX_HELD_PERIODS = 4
MAX_BACKLOGS = 4


class Checkpoint(Struct, array_like=True):
    """What was known about a queue when its depth was read."""

    time: int
    recorded_before: int  # a step dated before this happened before the reading
    # A message at its receive limit whose timeout ended before this had moved to the dead-letter queue.
    moved_before: int


class Departures(Struct, omit_defaults=True):
    """The evidence that a queue's messages have left it. Its size is bounded."""

    checkpoints: list[Checkpoint] = []  # the latest few, oldest first
    # The queue has read empty twice since any step dated before this.
    emptied_before: int = 0
    # The dead-letter queue has read empty twice since it got any message whose timeout ended before this.
    dead_letters_emptied_before: int = 0
    # The latest (start, end) periods between empty ones in which messages may have expired or been purged.
    held_periods: list[tuple[int, int]] = []
    # The (start, end) periods in which messages at their receive limit may have waited behind a backlog.
    backlogs: list[tuple[int, int]] = []

    def at(self, time: int) -> Checkpoint:
        """Returns the latest checkpoint that is no later than this time, or one that proves nothing."""
        return next((each for each in self.checkpoints[::-1] if each.time <= time), Checkpoint(0, 0, 0))

    def note_reading(self, checkpoint: Checkpoint) -> None:
        points = self.checkpoints
        if points and checkpoint.time <= points[-1].time:
            return
        if points:
            checkpoint.moved_before = max(checkpoint.moved_before, points[-1].moved_before)
            if points[-1].moved_before < points[-1].time - 2 * DEPTH_LAG:
                self._note_backlog(points[-1].moved_before, checkpoint.time)
        oldest = self.at(checkpoint.time - 2 * DEPTH_LAG).time
        points[:] = [*(each for each in points if each.time >= oldest), checkpoint]
        if len(points) > MAX_CHECKPOINTS:
            del points[min(range(1, len(points) - 1), key=lambda n: points[n + 1].time - points[n - 1].time)]

    def _note_backlog(self, start: int, end: int) -> None:
        earlier = [period for period in self.backlogs if period[1] < start]
        start = min([start, *(period[0] for period in self.backlogs[len(earlier) :])])
        self.backlogs = [*earlier, (start, end)]
        # The oldest two are joined, since dropping one would say that its messages had moved.
        if len(self.backlogs) > MAX_BACKLOGS:
            self.backlogs[:2] = [(self.backlogs[0][0], self.backlogs[1][1])]

    def note_emptied(self, time: int, retention: int, purges: list[tuple[int, int]]) -> None:
        """Notes that the queue read empty twice, first at `time`."""
        start, end = self.emptied_before, self.at(time).recorded_before
        if end > start:
            self.emptied_before = end
            if end - start > retention // 2 or any(start <= purge < end for purge, _ in purges):
                self.held_periods = [*self.held_periods, (start, end)][-MAX_HELD_PERIODS:]

    def note_step(self, time: int) -> None:
        """Notes the time of a send or receive that has just arrived.

        If that is before readings that are already stored, the record was delayed or its host's clock is
        slow. Those readings may then be older than the step, so they say nothing from its date on.
        """
        self.emptied_before = min(self.emptied_before, time)
        self.dead_letters_emptied_before = min(self.dead_letters_emptied_before, time)
        for each in self.checkpoints:
            each.recorded_before = min(each.recorded_before, time)
            each.moved_before = min(each.moved_before, time)
