"""What `trailbeam sync` posts to the server, and how that changes a queue's facts.

Times are nanoseconds by the server's clock. `sync` takes that clock from the answer to an empty post, so
neither its host's clock nor a post's delay can make a reading look newer than it is.
"""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct, structs

from .aws_facts import (
    MAX_MOVE_TASKS,
    MAX_PER_QUEUE,
    AwsFacts,
    Depth,
    Fact,
    MoveTask,
    Name,
    Pipe,
    Rule,
    Seconds,
    Subscription,
    Time,
    Unread,
)
from .departures import DEPTH_LAG, Checkpoint
from .queue_facts import EventSourceMapping, QueueFacts
from .step import Queue
from .times import MAX_CLOCK_SKEW, SECOND

MAX_READINGS = 1000
MAX_PATTERNS = 1000

_Part = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
_Few = Meta(max_length=MAX_PER_QUEUE)


class Attributes(Struct, frozen=True, omit_defaults=True):
    """What GetQueueAttributes gave."""

    depth: Depth | None = None
    visibility_timeout_s: Seconds | None = None
    retention_s: Seconds | None = None
    delay_s: Seconds | None = None
    max_receive_count: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    dead_letter_queue: _Part | None = None


class Reading(Struct, frozen=True, omit_defaults=True):
    """Some facts about a queue that exists. One that is absent keeps its value.

    Subscriptions or rules that are given, and named in `unread` too, are incomplete and remove no others.
    """

    name: _Part
    region: _Part
    account: _Part
    time: Time
    attributes: Attributes | None = None
    dead_letter_sources: Annotated[tuple[Name, ...], _Few] | None = None
    move_tasks: Annotated[tuple[MoveTask, ...], Meta(max_length=MAX_MOVE_TASKS)] | None = None
    mappings: Annotated[tuple[EventSourceMapping, ...], _Few] | None = None
    pipes: Annotated[tuple[Pipe, ...], _Few] | None = None
    subscriptions: Annotated[tuple[Subscription, ...], _Few] | None = None
    topic_regions: Annotated[tuple[Name, ...], _Few] = ()  # where those were listed, besides its own region
    rules: Annotated[tuple[Rule, ...], _Few] | None = None
    unread: dict[Fact, Unread] = {}

    @property
    def queue(self) -> Queue:
        return Queue(self.name, self.region, self.account)


class Listing(Struct, frozen=True):
    """All the queues of one region and account whose names match a pattern. Any other has been deleted."""

    region: _Part
    account: _Part
    time: Time  # when the listing began
    names: frozenset[Name]
    patterns: Annotated[tuple[Name, ...], Meta(max_length=MAX_PATTERNS)] = ("*",)
    except_patterns: Annotated[tuple[Name, ...], Meta(max_length=MAX_PATTERNS)] = ()

    def lacks(self, queue: Queue) -> bool:
        return (
            (queue.region, queue.account) == (self.region, self.account)
            and queue.name not in self.names
            and any(fnmatchcase(queue.name, pattern) for pattern in self.patterns)
            and not any(fnmatchcase(queue.name, pattern) for pattern in self.except_patterns)
        )


class SyncReport(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    readings: Annotated[tuple[Reading, ...], Meta(max_length=MAX_READINGS)] = ()
    listing: Listing | None = None
    interval_s: Seconds = 0  # until the next reading of these queues; 0 if none is planned


def note_reading(facts: QueueFacts, reading: Reading, interval_s: int, now: int) -> None:
    """Updates the facts with those parts of the reading that are newer."""
    aws = facts.aws = facts.aws or AwsFacts()
    time = min(reading.time, now)
    if aws.deleted_at is not None and time <= aws.deleted_at:
        return
    if time >= aws.listed_at:
        aws.listed_at, aws.deleted_at, aws.interval_s = time, None, interval_s
    if reading.attributes and reading.attributes.depth:
        aws.note_depth(reading.attributes.depth, time)
        aws.departures.note_reading(_checkpoint(facts, reading.name, reading.attributes.depth, time, now))
        aws.departures.note_emptied(
            aws.emptied_at, (reading.attributes.retention_s or 0) * SECOND, facts.purges
        )
    given: dict[Fact, object] = {
        "attributes": reading.attributes,
        "dead_letter_sources": reading.dead_letter_sources,
        "move_tasks": reading.move_tasks,
        "mappings": reading.mappings,
        "function_timeouts": reading.mappings,
        "pipes": reading.pipes,
        "subscriptions": reading.subscriptions,
        "rules": reading.rules,
    }
    for fact, value in given.items():
        unread = reading.unread.get(fact)
        if (value is None and unread is None) or time < aws.read_at.get(fact, 0):
            continue
        if time >= aws.tried_at.get(fact, 0):
            aws.tried_at[fact] = time
            aws.unread.pop(fact, None)
            aws.unread |= {fact: unread} if unread else {}
        if value is not None:
            _note_fact(facts, aws, fact, reading, time)
            aws.read_at |= {} if unread else {fact: time}


def _checkpoint(facts: QueueFacts, name: str, depth: Depth, time: int, now: int) -> Checkpoint:
    """Works out which messages SQS has moved by now. It moves one only when a poll would have returned it."""
    moved_before = [0 if depth.visible else time - DEPTH_LAG]
    # A poll of a FIFO queue skips the groups that have a message in flight.
    if not name.endswith(".fifo"):
        if facts.last_empty_poll:
            moved_before.append(facts.last_empty_poll.time)
        # A standard queue delivers in rough order only, hence the margin.
        if facts.newest_receive and facts.newest_receive.sent_before:
            moved_before.append(facts.newest_receive.sent_before - DEPTH_LAG)
    # A step that arrived while this reading was on its way may have happened after it, whatever its date.
    recorded_before = time - facts.max_clock_lag(now, since=time)
    return Checkpoint(time, recorded_before, max(0, min(max(moved_before), time) - facts.max_clock_lag(now)))


def _note_fact(facts: QueueFacts, aws: AwsFacts, fact: Fact, reading: Reading, time: int) -> None:
    match fact:
        case "attributes" if reading.attributes:
            settings = structs.asdict(reading.attributes)
            aws.depth = settings.pop("depth")
            settings["has_dead_letter_queue"] = reading.attributes.dead_letter_queue is not None
            facts.settings = structs.replace(facts.settings, **settings)
        case "mappings":
            facts.settings = structs.replace(facts.settings, mappings=reading.mappings)
        case "dead_letter_sources":
            aws.dead_letter_sources = reading.dead_letter_sources or ()
        case "move_tasks":
            # A completed task with a date in the future would take every dead letter until then.
            tasks = [each for each in reading.move_tasks or () if each.started <= time + MAX_CLOCK_SKEW]
            aws.note_move_tasks(tasks, time)
        case "pipes":
            aws.pipes = reading.pipes or ()
        case "subscriptions":
            complete_in = () if fact in reading.unread else (reading.region, *reading.topic_regions)
            aws.note_subscriptions(reading.subscriptions or (), time, complete_in)
        case "rules":
            aws.note_rules(reading.rules or (), time, complete=fact not in reading.unread)
