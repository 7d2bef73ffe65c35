"""Adds up the messages of one problem."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import DEFINITIONS, Cause, Release, Trouble
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import LATEST, SECOND
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.work import WorkStatus

MINUTE = 60 * SECOND
# The periods that count as recent: a short one for a busy queue, and longer ones for a quiet queue.
RECENT = 5 * MINUTE, 15 * MINUTE, 60 * MINUTE

# How a dead letter left: with its copy recorded, by a recorded delete, or with no record of its own.
Left = Literal["copied", "deleted", "unseen"]


def recent_starts(now: int) -> list[int]:
    """Returns when each recent period began. Deliveries are counted by the minute, so these are too."""
    return [(now - length) // MINUTE * MINUTE for length in RECENT]


class Alike(NamedTuple):
    """Messages with the same filter key and work status, which failed in the same period."""

    messages: int
    failures: int
    first_failed: int
    last_failed: int
    latest_sent: int
    last_seen: int
    repeating_since: int | None  # the first failure among those that failed more than once


@dataclass
class Tally:
    queue: Queue
    cause: Cause
    context: ReadContext
    by_work_status: Counter[WorkStatus] = field(default_factory=Counter)
    first_failed: int = LATEST
    last_failed: int = 0
    last_noticed: int = 0  # later than `last_failed` for a cause that shows only after a wait
    last_lost: int = 0
    last_repeated: int = 0  # of work that succeeded twice
    last_refused: int = 0  # of a send
    failing_since: int = LATEST  # of a message that has failed twice and is still failing
    error_location: str | None = None
    findings: Counter[str] = field(default_factory=Counter)
    losing_findings: set[str] = field(default_factory=set)
    failed_on: Counter[Release] = field(default_factory=Counter)
    recent_failures: Counter[tuple[int, Release]] = field(default_factory=Counter)  # by the period's start
    by_last_failure: Counter[int] = field(default_factory=Counter)
    dead_letter_queues: set[str] = field(default_factory=set)
    probable_dead_letters: int = 0
    succeeded_dead_letters: int = 0
    redriven: Counter[WorkStatus] = field(default_factory=Counter)  # by what became of the copy
    left_unseen: int = 0  # dead letters that left with no delete and no known copy
    lacks_fingerprints: bool = False  # some that left have no fingerprint to find their copy by
    succeeded_twice: int = 0
    only_deleted: bool = False  # some that count as done have no recorded outcome
    possible: int = 0
    last_seen_failing: int = 0
    blocked: int = 0
    blocked_since: int = LATEST
    exact: bool = True

    def add(
        self,
        key: FilterKey,
        trouble: Trouble | None,
        status: WorkStatus,
        alike: Alike,
        late: bool = False,
        left: Left | None = None,
    ) -> None:
        trouble, number = trouble or Trouble(), alike.messages
        self.by_work_status[status] += number
        self.by_last_failure[alike.last_failed] += number
        if (alike.last_failed, trouble.error_location or "") >= (self.last_failed, self.error_location or ""):
            self.last_failed, self.error_location = alike.last_failed, trouble.error_location
        self.first_failed = min(self.first_failed, alike.first_failed)
        wait = max(self.stuck_after, self.context.visibility_timeout(self.queue)) if late else 0
        self.last_noticed = max(self.last_noticed, alike.last_failed + wait)
        if trouble.finding and DEFINITIONS[trouble.finding].problem == self.cause.code:
            self.findings[trouble.finding] += number
        if trouble.succeeded_twice:
            self.succeeded_twice += number
            self.last_repeated = max(self.last_repeated, alike.last_failed)
        if trouble.observed:
            self.possible += number
            self.last_seen_failing += number * (key.stored_status == "closed" and key.work.retrying)
        if trouble.send_refused:
            self.last_refused = max(self.last_refused, alike.last_failed)
        if key.current != key.source:
            self.dead_letter_queues.add(key.current.name)
        elif left:
            self.dead_letter_queues |= _dead_letter_queues(key.source, self.context)
        self.left_unseen += number * (left == "unseen" and status == "unknown")
        self.lacks_fingerprints |= (
            left in ("deleted", "unseen") and status != "done" and not key.fingerprinted
        )
        self._add_status(key, trouble, status, alike)
        # A task that is still running leaves the same records as one whose worker was killed.
        self._add_failures(trouble, status, alike, certain=not (late and status == "unknown"))

    def add_earlier_failures(self, trouble: Trouble, alike: Alike) -> None:
        """Adds the failures of a dead letter whose copy is in this problem in its place."""
        self.first_failed = min(self.first_failed, alike.first_failed)
        self._add_failures(trouble, "dead_lettered", alike, certain=True)

    @property
    def is_only_possible(self) -> bool:
        """Whether stock spans alone show all of its failures."""
        return 0 < self.possible == self.by_work_status.total()

    @property
    def stuck_after(self) -> int:
        return int(self.context.settings.stuck_after_s * SECOND)

    def _add_status(self, key: FilterKey, trouble: Trouble, status: WorkStatus, alike: Alike) -> None:
        if status == "lost":
            self.last_lost = max(self.last_lost, _lost_at(key, alike, self.context))
            self.losing_findings |= {
                code for code in key.candidates if DEFINITIONS[code].effect == "loses_work"
            }
        elif status == "dead_lettered":
            self.succeeded_dead_letters += alike.messages * (key.work.result == "done")
            if key.stored_status not in ("dead_lettered", "closed"):
                self.probable_dead_letters += alike.messages
                self.dead_letter_queues |= _dead_letter_queues(key.source, self.context)
        elif status == "failing" and alike.repeating_since is not None:
            self.failing_since = min(self.failing_since, alike.repeating_since)
        elif status == "done":
            self.only_deleted |= trouble.only_deleted

    def _add_failures(self, trouble: Trouble, status: WorkStatus, alike: Alike, certain: bool) -> None:
        failed: Counter[Release] = Counter()
        for release, count in trouble.failed_on:
            failed[release] += count * alike.messages or alike.failures
        if trouble.unfinished_on and status in ("lost", "dead_lettered", "discarded"):
            failed[trouble.unfinished_on] += alike.messages
        self.failed_on.update(failed)
        for start in recent_starts(self.context.now) if certain else ():
            if alike.last_failed >= start:
                for release, count in failed.items():
                    # Of a message that began to fail before the period, one failure is certainly in it.
                    within = count if alike.first_failed >= start else min(count, alike.messages)
                    self.recent_failures[start, release] += within


def _dead_letter_queues(source: Queue, context: ReadContext) -> set[str]:
    """Returns the queue's imported dead-letter queue, or else those that its messages were seen to reach."""
    if name := context.facts(source).settings.dead_letter_queue:
        return {name}
    return {queue.name for queue in context.seen_dead_letter_queues(source)}


def _lost_at(key: FilterKey, alike: Alike, context: ReadContext) -> int:
    """Returns when the last of these messages was lost. A purge or expiry leaves no step on a message."""
    if key.stored_status == "closed":
        return alike.last_seen
    times = [alike.last_seen]
    for facts in (context.facts(key.current), context.dead_letter_facts(key.current)):
        retention = facts.retention
        purges = [start for start, _ in facts.purges if start > alike.last_seen]
        ends = [alike.latest_sent + retention, *purges]
        # A FIFO message's retention starts again in the dead-letter queue.
        if key.current.name.endswith(".fifo") and alike.last_seen + retention <= context.now and not purges:
            ends = [alike.last_seen + retention]
        times += [min(ends)] if min(ends) <= context.now else []
    return max(times)
