"""What is known about one queue: its settings, who uses it, and what has been done to it.

The store keeps one `QueueFacts` for each queue, and updates it with the `note_` methods. Its size is bounded.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from msgspec import Struct, field

from .activity import MINUTE, Activity
from .aws_facts import AwsFacts, Count, Depth, Name, Seconds
from .status import Status
from .step import Step
from .times import MAX_CLOCK_SKEW, MILLISECOND, SECOND

MAX_RETENTION_S = 14 * 86_400  # SQS's limit
MAX_CLIENTS = 200
MAX_PURGES = 20
MAX_PROCESSES = 500
MAX_RUNS = 8
# A long poll lasts up to 20 s, so a failure within this time of a success may be one cancelled poll.
_MIN_FAILING_TIME = 25 * SECOND
# A goodbye is kept this long, in case an earlier `running` record arrives after it.
_GOODBYE_KEPT = 15 * 60 * SECOND
_SILENT_PROCESS_KEPT = 6 * 3600 * SECOND
_HOUR = 3600 * SECOND
# Longer than the longest visibility timeout, since a receive's date also dates the end of its timeout.
_LATENESS_KEPT = 13 * _HOUR

Role = Literal["producer", "consumer"]
ROLES: dict[str, Role] = {"send": "producer", "receive": "consumer"}


class EventSourceMapping(Struct, frozen=True, omit_defaults=True):
    """A Lambda event source mapping."""

    function: Name
    reports_item_failures: bool
    enabled: bool = True
    filtered: bool = False  # it has an event filter, or may have an encrypted one
    batch_size: Count | None = None
    batching_window_s: Seconds | None = None
    function_timeout_s: Seconds | None = None


class QueueSettings(Struct, frozen=True, omit_defaults=True):
    """The settings that `trailbeam sync` or `trailbeam queues import` stored. None means unknown."""

    visibility_timeout_s: int | None = None
    max_receive_count: int | None = None
    dead_letter_queue: str | None = None
    retention_s: int | None = None
    delay_s: int | None = None
    mappings: tuple[EventSourceMapping, ...] | None = None
    has_dead_letter_queue: bool | None = None


class QueueClient(Struct, omit_defaults=True):
    """One version of one service that uses a queue."""

    role: Role
    service_name: str | None
    service_version: str | None
    first_seen: int
    last_seen: int  # for a consumer, its last successful poll or receive; 0 if every poll has failed
    last_error: str | None = None  # of any poll, even if others succeeded
    last_failed_poll: int | None = None  # the end of its last period in which every poll failed
    first_failed_poll: int | None = None  # the start of the run of such periods that ended then
    last_error_at: int | None = None
    via_lambda: bool = False

    @property
    def release(self) -> tuple[str | None, str | None]:
        return self.service_name, self.service_version

    @property
    def failing_since(self) -> int:
        return max(self.last_seen, self.first_failed_poll or self.first_seen)

    @property
    def last_active(self) -> int:
        return max(self.last_seen, self.last_failed_poll or 0)


class ConsumerProcess(Struct, array_like=True, gc=False):
    """A process that promised to keep reporting on the queue until it says goodbye."""

    last_report: int  # the end of its latest `polls` record, by its own clock
    stopped: bool  # whether that record was the goodbye
    heard: int  # when its latest record arrived, by the server's clock


class Poll(NamedTuple):
    """A poll that shows which messages were no longer visible on the queue."""

    sent_before: int | None  # it would have returned any message sent before this; None: any at all
    time: int
    process: int


@lru_cache(maxsize=4096)
def short_id(name: str | None) -> int:
    """Returns a 47-bit hash of a client ID or FIFO group, for an integer column. No name gives 0."""
    return (int.from_bytes(blake2b(name.encode(), digest_size=6).digest()) >> 1 or 1) if name else 0


class QueueFacts(Struct, omit_defaults=True):
    settings: QueueSettings = QueueSettings()
    # Most recently active first. Stores have this field under the name given here.
    clients: list[QueueClient] = field(default_factory=list, name="parties")
    purges: list[tuple[int, int]] = []  # (start, end) of the latest calls, oldest first
    redrives: list[tuple[int, int]] = []  # the same, for StartMessageMoveTask
    dead_letter_sources: set[str] = set()  # queues from which a message was seen to move here
    processes: dict[int, ConsumerProcess] = {}  # by `short_id`
    # The latest report of any process that was dropped from `processes` without having said goodbye.
    untracked_until: int = 0
    # The latest (start, end) periods throughout which some consumer process was running, oldest first.
    runs: list[tuple[int, int]] = []
    last_empty_poll: Poll | None = None  # a long poll; a short one can miss messages
    newest_receive: Poll | None = None  # the receive of the message that was sent last
    activity: Activity = Activity()
    lambda_waits: Activity = Activity()  # the minutes in which a message waited for its first invocation
    first_loss: int | None = None  # the start of the earliest loss of spans that named this queue
    aws: AwsFacts | None = None  # None unless `trailbeam sync` has seen the queue
    # One (latest arrival, longest delay) for each recent hour, of the steps whose clock offset is unknown.
    # A step's delay is its arrival minus its own time.
    lateness: list[tuple[int, int]] = []

    @property
    def has_records(self) -> bool:
        """Whether an SDK has recorded anything on the queue."""
        return bool(self.clients) or self != QueueFacts(self.settings, aws=self.aws)

    @property
    def retention(self) -> int:
        """How long SQS keeps a message, in nanoseconds, or SQS's limit if the setting is unknown."""
        return (self.settings.retention_s or MAX_RETENTION_S) * SECOND

    def fresh_depth(self, now: int) -> Depth | None:
        """Returns SQS's counts, if `trailbeam sync` read them recently enough to conclude from."""
        return self.aws.fresh_depth(now) if self.aws else None

    @property
    def deleted_at(self) -> int | None:
        """When `trailbeam sync` found that AWS no longer lists the queue."""
        return self.aws.deleted_at if self.aws else None

    @property
    def is_removed(self) -> bool:
        """Whether the queue has been deleted, and nothing was ever recorded on it or on a source of it."""
        if self.aws is None or self.aws.deleted_at is None:
            return False
        return not (self.has_records or self.aws.had_recorded_source)

    # Those that stock spans show. They report no polls, so the rules about consumers leave them out.
    observed_clients: list[QueueClient] = []

    @property
    def only_observed(self) -> bool:
        """Whether nothing but stock spans has named the queue."""
        observed = self.observed_clients
        return bool(observed) and self == QueueFacts(self.settings, observed_clients=observed)

    @property
    def observed_consumers(self) -> list[QueueClient]:
        return [each for each in self.observed_clients if each.role == "consumer"]

    @property
    def consumers(self) -> list[QueueClient]:
        return [each for each in self.clients if each.role == "consumer"]

    @property
    def last_polled(self) -> int | None:
        """When a recorded consumer last polled successfully."""
        return max((each.last_seen for each in self.consumers), default=0) or None

    @property
    def failing_consumers(self) -> list[QueueClient]:
        """The consumers whose polls fail, and have not succeeded since."""
        return [
            each for each in self.clients if (each.last_failed_poll or 0) > each.last_seen + _MIN_FAILING_TIME
        ]

    def note_step(self, step: Step) -> None:
        if role := ROLES.get(step.kind):
            _note_client(self.clients, role, step, step.time, step.time).via_lambda |= step.via_lambda
            _sort_clients(self.clients)
        if step.kind == "receive" and step.sent_timestamp_ms is not None:
            # A wrong SentTimestamp in the future would otherwise stay the newest for good.
            sent = min(step.sent_timestamp_ms * MILLISECOND, step.time + MAX_CLOCK_SKEW)
            poll = Poll(sent, step.time, short_id(step.client_id))
            self.newest_receive = max(poll, self.newest_receive or poll)

    def note_arrival(self, steps: Sequence[Step], earliest: int, now: int) -> None:
        """Notes sends or receives that have just arrived, the first of which is dated `earliest`."""
        if self.aws:
            self.aws.departures.note_step(earliest)
        # Lambda's clocks are AWS's own.
        dates = [step.time for step in steps if step.clock_offset_min_ms is None and not step.via_lambda]
        if dates:
            kept = [each for each in self.lateness if each[0] > now - _LATENESS_KEPT]
            so_far = kept.pop()[1] if kept and kept[-1][0] // _HOUR == now // _HOUR else 0
            self.lateness = [*kept, (now, max(so_far, now - min(dates)))]

    def max_clock_lag(self, now: int, since: int = 0) -> int:
        """Returns how slow a clock can have been, for the recent steps that arrived after `since`."""
        # An hour's entry is dated by its latest arrival, which may be after `now`.
        since, until = max(since, now - _LATENESS_KEPT), now + _HOUR
        return max((late_by for arrived, late_by in self.lateness if since < arrived < until), default=0)

    def note_observed(self, step: Step) -> None:
        role: Role = "producer" if step.operation == "send" else "consumer"
        _note_client(self.observed_clients, role, step, step.time, step.time)
        _sort_clients(self.observed_clients)

    def note_lambda_waits(self, receives: Iterable[Step]) -> None:
        waits = {
            (sent // MINUTE * MINUTE, step.time // MINUTE * MINUTE)
            for step in receives
            if step.via_lambda
            and step.receive_count == 1
            and step.sent_timestamp_ms
            and (sent := step.sent_timestamp_ms * MILLISECOND) < step.time - MINUTE
        }
        if waits:
            self.lambda_waits = self.lambda_waits.including(waits)

    def note_status(self, status: Status) -> None:
        start, end = status.period
        if status.kind in ("purge", "redrive"):
            calls = self.purges if status.kind == "purge" else self.redrives
            calls[:] = sorted([*calls, (start, end)])[-MAX_PURGES:]
        if status.kind == "loss" and status.lost_spans:
            self.first_loss = start if self.first_loss is None else min(start, self.first_loss)
        if status.kind != "polls" or (status.consumer_state and not status.polls):
            return
        if 0 < status.polls <= status.failed_polls:
            client = _note_client(self.clients, "consumer", status, start, 0)
            if end > client.last_seen:
                was_failing = (client.last_failed_poll or 0) > client.last_seen
                client.first_failed_poll = (
                    min(start, client.first_failed_poll or start) if was_failing else start
                )
            client.last_failed_poll = max(end, client.last_failed_poll or 0)
        else:
            client = _note_client(self.clients, "consumer", status, start, end)
            # A few polls over a long period, as in a frozen Lambda environment, do not fill it.
            steady = end - start <= max(1, status.polls) * MINUTE
            self.activity = self.activity.including([(start if steady else end, end)])
        latest_error = client.last_error_at or 0, client.last_error or ""
        if status.failed_polls and (end, status.error_type or "") > latest_error:
            client.last_error_at, client.last_error = end, status.error_type
        _sort_clients(self.clients)
        if status.last_empty_long_poll:
            began = min(status.last_empty_long_poll, status.end) - (status.end - end)
            poll = Poll(None, began, short_id(status.client_id))
            if self.last_empty_poll is None or poll[1:] > self.last_empty_poll[1:]:
                self.last_empty_poll = poll

    def note_liveness(self, status: Status) -> None:
        """Takes in a heartbeat or a goodbye. They may arrive in any order, or twice."""
        if not (status.kind == "polls" and status.consumer_state and status.client_id):
            return
        # A record that is much older than its arrival was delayed, and does not show that the process lives.
        heard = min(status.arrived or status.end, status.end + MAX_CLOCK_SKEW)
        report = status.end, status.consumer_state == "stopped"
        process = self.processes.setdefault(short_id(status.client_id), ConsumerProcess(*report, heard))
        self._note_run(min(status.start, process.last_report), max(status.end, process.last_report))
        process.last_report, process.stopped = max(report, (process.last_report, process.stopped))
        process.heard = max(heard, process.heard)
        self._drop_old_processes(heard)

    def _note_run(self, start: int, end: int) -> None:
        joined = [(start, end), *(run for run in self.runs if run[0] <= end and start <= run[1])]
        whole = min(run[0] for run in joined), max(run[1] for run in joined)
        self.runs = sorted([whole, *(run for run in self.runs if run not in joined)])[-MAX_RUNS:]

    def _drop_old_processes(self, now: int) -> None:
        processes = self.processes
        dropped = [
            id_
            for id_, each in processes.items()
            if each.heard < now - (_GOODBYE_KEPT if each.stopped else _SILENT_PROCESS_KEPT)
        ]
        if not dropped and len(processes) > MAX_PROCESSES:
            dropped = [min(processes, key=lambda id_: (not processes[id_].stopped, processes[id_].heard))]
        for process in map(processes.pop, dropped):
            if not process.stopped:
                self.untracked_until = max(self.untracked_until, min(process.last_report, process.heard))


def _note_client(
    clients: list[QueueClient], role: Role, record: Step | Status, first: int, last: int
) -> QueueClient:
    key = role, record.service_name, record.service_version
    for client in clients:
        if (client.role, client.service_name, client.service_version) == key:
            client.first_seen = min(client.first_seen, first)
            client.last_seen = max(client.last_seen, last)
            break
    else:
        client = QueueClient(*key, first, last)
        clients.append(client)
    return client


def _sort_clients(clients: list[QueueClient]) -> None:
    clients.sort(
        key=lambda each: (
            -each.last_active,
            each.service_name or "",
            each.service_version or "",
            each.role,
        )
    )
    del clients[MAX_CLIENTS:]
