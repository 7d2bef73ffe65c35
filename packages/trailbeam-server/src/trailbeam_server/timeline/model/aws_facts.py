"""What `trailbeam sync` has read from AWS about one queue, apart from its settings.

Times are by the server's clock, except a move task's start. Readings may arrive in any order, or twice.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, field

from .departures import DEPTH_LAG, Departures
from .times import LATEST, SECOND

MAX_EMPTY_PERIODS = 8
MAX_MOVE_TASKS = 10
MAX_PER_QUEUE = 100  # of mappings, pipes, subscriptions, rules or source queues
MAX_TEXT = 2048
# A fact is stale once its next reading is this late. After a single run, that counts from the run.
STALE_AFTER = 300 * SECOND
MAX_INTERVAL_S = 3600
_MIN_EMPTY_SPACING = 5 * SECOND

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Seconds = Annotated[int, Meta(ge=0, le=10**9)]
Time = Annotated[int, Meta(ge=1, le=LATEST)]

# `attributes` are the settings and the depth, which one call gives.
Fact = Literal[
    "attributes",
    "dead_letter_sources",
    "move_tasks",
    "mappings",
    "function_timeouts",
    "pipes",
    "subscriptions",
    "rules",
]
UnreadCause = Literal["denied", "throttled", "unsupported", "failed", "too_many"]


class Depth(Struct, frozen=True):
    """SQS's approximate counts."""

    visible: Count
    in_flight: Count = 0
    delayed: Count = 0

    @property
    def total(self) -> int:
        return self.visible + self.in_flight + self.delayed


class MoveTask(Struct, frozen=True, omit_defaults=True):
    """A redrive out of this queue."""

    status: Name  # RUNNING, COMPLETED, CANCELLING, CANCELLED or FAILED
    started: Time  # by SQS's clock
    moved: Count = 0
    to_move: Count | None = None
    destination: Name | None = None  # a queue's name; None sends each message back to its source
    failure_reason: Text | None = None

    @property
    def running(self) -> bool:
        return self.status in ("RUNNING", "CANCELLING")


class Pipe(Struct, frozen=True, omit_defaults=True):
    """An EventBridge pipe that consumes this queue."""

    name: Name
    running: bool = True
    filtered: bool | None = False  # None if it could not be described


class Subscription(Struct, frozen=True, omit_defaults=True):
    """This queue's subscription to an SNS topic."""

    topic_arn: Text
    raw: bool | None = False  # None if its attributes could not be read, so its filter is unknown too
    filter_policy: Text | None = None  # JSON; a longer one is cut
    filters_body: bool = False  # the policy's scope is MessageBody
    dead_letter_queue: Name | None = None

    @property
    def topic(self) -> str:
        return self.topic_arn.rpartition(":")[2]

    @property
    def topic_region(self) -> str:
        return "".join(self.topic_arn.split(":")[3:4])


class Rule(Struct, frozen=True, omit_defaults=True):
    """An EventBridge rule that has this queue as a target. Its bus is in the queue's region and account."""

    bus: Name
    name: Name
    pattern: Text | None = None  # JSON; a longer one is cut. A rule that runs on a schedule has none
    enabled: bool = True
    loses_envelope: bool = False  # the target reshapes the input, so the body lacks the event's ID


T = TypeVar("T")


class Seen(Struct, Generic[T], omit_defaults=True):
    """A move task, or one version of a subscription or rule, and when it was seen."""

    value: T
    first_seen: int
    last_seen: int
    ended: int | None = None  # the first reading in which it had finished, changed or gone


class Unread(Struct, frozen=True):
    """Why a fact could not be read, in whole or in part."""

    action: Name  # as in an IAM policy, such as sqs:ListMessageMoveTasks
    cause: UnreadCause


class EmptyPeriod(NamedTuple):
    """Two empty readings, over `DEPTH_LAG` apart and with no other count between them."""

    first: int
    second: int


class AwsFacts(Struct, omit_defaults=True):
    """The latest readings of one queue, and a bounded history.

    A fact that cannot be read keeps its last value, which then goes stale.
    """

    listed_at: int = 0  # when AWS last showed that the queue exists
    deleted_at: int | None = None  # the first complete listing that lacked it
    had_recorded_source: bool = False  # when it was deleted, a queue with records sent it its dead letters
    interval_s: int = 0  # between readings; 0 after a single run
    tried_at: dict[Fact, int] = {}
    read_at: dict[Fact, int] = {}  # the latest complete reading
    unread: dict[Fact, Unread] = {}  # the facts whose latest reading failed

    depth: Depth | None = None  # the latest, which may be stale
    held_since: int | None = None  # the first reading with messages since the last without
    last_held: int = 0  # the latest reading with messages
    last_grew: int = 0  # the latest reading with more messages than the one before
    last_empty: int = 0
    recent_empty: list[int] = []  # the latest empty readings since `last_held`, oldest first
    empty_periods: list[EmptyPeriod] = []  # one for each time that it was emptied, oldest first
    departures: Departures = field(default_factory=Departures)

    dead_letter_sources: tuple[str, ...] = ()  # the queues whose redrive policy names this one
    move_tasks: list[Seen[MoveTask]] = []  # oldest first
    pipes: tuple[Pipe, ...] = ()
    subscriptions: list[Seen[Subscription]] = []  # past versions too, which have `ended`
    rules: list[Seen[Rule]] = []  # the same

    @property
    def as_of(self) -> int | None:
        """When `depth` and the settings were read."""
        return self.read_at.get("attributes")

    def is_fresh(self, fact: Fact, now: int) -> bool:
        """Whether this fact was read in full, recently enough to say what is true now."""
        max_age = STALE_AFTER + min(self.interval_s, MAX_INTERVAL_S) * SECOND
        return self.deleted_at is None and fact in self.read_at and now - self.read_at[fact] <= max_age

    def fresh_depth(self, now: int) -> Depth | None:
        return self.depth if self.is_fresh("attributes", now) else None

    @property
    def emptied_at(self) -> int:
        """The time before which every message has left the queue, or 0. It never decreases."""
        return self.empty_periods[-1].first if self.empty_periods else 0

    def empty_after(self, time: int) -> EmptyPeriod | None:
        """Returns the earliest kept evidence that whatever the queue held at this time has left it."""
        return next((period for period in self.empty_periods if period.first > time), None)

    def note_depth(self, depth: Depth, time: int) -> None:
        if time >= (self.as_of or 0):
            if depth.total > (self.depth.total if self.depth else 0):
                self.last_grew = time
            self.depth, self.held_since = depth, (self.held_since or time) if depth.total else None
        if depth.total:
            self.last_held = max(time, self.last_held)
            self.recent_empty = [each for each in self.recent_empty if each > time]
        else:
            self.last_empty = max(time, self.last_empty)
            if time > self.last_held:
                self._note_empty(time)

    def _note_empty(self, time: int) -> None:
        times = sorted([*self.recent_empty, time])
        if settled := [each for each in times if each < times[-1] - DEPTH_LAG]:
            if settled[-1] > self.emptied_at:
                earlier = [period for period in self.empty_periods if period.second < self.last_held]
                self.empty_periods = [*earlier, EmptyPeriod(settled[-1], times[-1])][-MAX_EMPTY_PERIODS:]
            times = times[len(settled) :]
        self.recent_empty = times[:1]
        for each in times:
            if each >= self.recent_empty[-1] + _MIN_EMPTY_SPACING:
                self.recent_empty.append(each)

    def note_move_tasks(self, tasks: Iterable[MoveTask], time: int) -> None:
        by_start = {each.value.started: each for each in self.move_tasks}
        for task in tasks:
            seen = by_start.setdefault(task.started, Seen(task, time, time))
            seen.value, seen.last_seen, seen.ended = task, time, None if task.running else seen.ended or time
        self.move_tasks = [by_start[start] for start in sorted(by_start)[-MAX_MOVE_TASKS:]]

    def note_subscriptions(
        self, subscriptions: Sequence[Subscription], time: int, complete_in: Collection[str]
    ) -> None:
        """Notes a listing, which holds every subscription to a topic in the regions `complete_in`."""
        # One whose attributes could not be read may or may not still have the version that was last seen.
        current = {each.value.topic_arn for each in self.subscriptions if each.ended is None}
        undecided = current & {each.topic_arn for each in subscriptions if each.raw is None}
        read = [each for each in subscriptions if each.topic_arn not in undecided]
        topics = {each.topic_arn for each in read}
        for seen in self.subscriptions:
            topic, complete = seen.value.topic_arn, seen.value.topic_region in complete_in
            if seen.value not in read and topic not in undecided and (complete or topic in topics):
                seen.ended = seen.ended or time
        self.subscriptions = _including(self.subscriptions, read, time)

    def note_rules(self, rules: Sequence[Rule], time: int, complete: bool) -> None:
        names = {(each.bus, each.name) for each in rules}
        for seen in self.rules:
            if seen.value not in rules and (complete or (seen.value.bus, seen.value.name) in names):
                seen.ended = seen.ended or time
        self.rules = _including(self.rules, rules, time)

    def note_deleted(self, time: int) -> None:
        """Notes a complete listing that lacked the queue, unless it has been seen since."""
        if self.deleted_at is None and time > self.listed_at:
            self.deleted_at, self.unread = time, {}
            self.depth, self.held_since, self.recent_empty = None, None, []
            self.dead_letter_sources = self.pipes = ()
            self.note_subscriptions([], time, {each.value.topic_region for each in self.subscriptions})
            self.note_rules([], time, complete=True)


def _including(history: list[Seen[T]], values: Iterable[T], time: int) -> list[Seen[T]]:
    """Returns the history with these values seen at this time. Past the limit, the oldest versions go."""
    current = {each.value: each for each in history if each.ended is None}
    for value in values:
        current.setdefault(value, Seen(value, time, time)).last_seen = time
    past = [each for each in history if each.ended is not None]
    return sorted([*past, *current.values()], key=lambda each: each.last_seen)[-MAX_PER_QUEUE:]
