"""The store's answers about queues and about itself."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from trailbeam_server.timeline.model.queue_facts import QueueSettings
from trailbeam_server.timeline.response.aws_report import AwsReport
from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.queue_display import QueueDisplay, QueueHealth
from trailbeam_server.timeline.rules.stuck import StuckReason

# The most queues in one answer, or in one scrape of /metrics.
MAX_QUEUES = 20_000

QueueSort = Literal["name", "trouble", "traffic"]
QueueSubset = Literal["needs_sdk", "less_urgent"]
# Urgency, negated figures, the team and the queue's three parts, and the queue's ID.
QueuePosition = tuple[int, tuple[int, ...], tuple[str, str, str, str], int]


class QueueFilter(NamedTuple):
    name: str | None = None
    region: str | None = None
    account: str | None = None
    name_contains: str | None = None
    dead_letters_from: str | None = None  # a source queue's name


class QueuePaging(NamedTuple):
    sort: QueueSort = "name"
    subset: QueueSubset | None = None
    limit: int = MAX_QUEUES
    cursor: QueuePosition | None = None


class Figures(Struct):
    """A message counts once in each figure. `counted=` on a list gives the messages behind a figure."""

    sent: int = 0
    received: int = 0
    deleted: int = 0
    redelivered: int = 0
    succeeded_twice: int = 0
    possibly_processed_twice: int = 0
    dead_lettered: int = 0  # moved out of this queue: seen in the DLQ, or with its receive limit used up
    probably_dead_lettered: int = 0  # those of them that were not seen in the DLQ
    failed_sends: int = 0
    polls: int = 0
    empty_polls: int = 0
    failed_polls: int = 0
    lost_spans: int = 0
    failed: int = 0  # deliveries, not messages, with a recorded failure
    lost: int = 0  # messages sent to this queue whose work is lost, by when they were last seen


class Point(Figures, kw_only=True):
    time: str  # the start of the bucket


class Percentiles(Struct):
    count: int
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None


class ClientReport(Struct):
    service_name: str | None
    service_version: str | None
    last_seen: str  # a producer's last send, a consumer's last poll, or else its last stock span
    observed: bool  # only stock OpenTelemetry spans show it


class ConsumerReport(ClientReport):
    first_seen: str
    deliveries: int  # in the range, as is `failed`
    failed: int
    process_spans: int  # stock spans that processed a message, where no SDK recorded the delivery
    failed_process_spans: int
    last_error: str | None  # of a poll, at any time
    last_error_at: str | None


class FailingConsumer(Struct):
    """A consumer whose polls fail, and have not succeeded since."""

    service_name: str | None
    service_version: str | None
    error_type: str | None
    last_failed: str


class Oldest(Struct):
    message_id: str
    age_s: float
    age_across_clocks: bool


class BlockedGroup(Struct):
    group_id: str
    blocker: str  # a message ID
    held_by: str | None
    since: str
    waiting: int
    waiting_exact: bool  # false if counting stopped at its limit


class DeadLetters(Struct):
    source_queue: str
    cause: str
    messages: int
    probable: bool  # the receive limit is used up, but no consumer has seen them in the DLQ


class StuckCounts(Struct):
    """The queue's stuck messages now, whatever range was asked for.

    Dead letters count at any age. A probable one counts for its source and for its dead-letter queue.
    """

    total: int = 0
    by_reason: dict[StuckReason, int] = {}
    held_overdue: int = 0
    exact: bool = True  # false if counting stopped at its limit, so that these are lower bounds


class QueueReport(Figures, kw_only=True):
    name: str
    region: str | None
    account: str | None
    team: str
    has_namesake: (
        bool  # another report may be of this queue, with more or less of its region and account known
    )
    fifo: bool
    is_dead_letter_queue: bool
    health: QueueHealth
    health_reason: str
    lost_exact: bool  # false if there were too many failed tasks to examine, so that `lost` is a lower bound
    settings: QueueSettings
    stuck: int
    stuck_counts: StuckCounts
    # Those of them that also count for a source queue, by its name and then by reason.
    stuck_from_sources: dict[str, dict[StuckReason, int]]
    # Publishes to its topics that are probably waiting in it, up to 10,000 each. Null without `queue`.
    waiting_publishes: int | None = None
    oldest: Oldest | None  # the oldest message that is probably still on it
    wait: Percentiles  # send to first receive, by SQS's clock
    handling: Percentiles  # of each message's latest delivery
    series: list[Point]
    producers: list[ClientReport]
    consumers: list[ConsumerReport]
    failing_consumers: list[FailingConsumer]
    last_polled: str | None
    last_purged: str | None
    blocked_groups: list[BlockedGroup]
    blocked_groups_exact: bool  # false if there were too many groups to examine, so that there may be more
    dead_letters: list[DeadLetters]  # as of now
    aws: AwsReport | None  # null unless `trailbeam sync` has seen the queue
    # Nothing is recorded on it or its sources, so its figures say nothing and `series` is empty.
    aws_only: bool
    needs_sdk: bool  # it should have a recorded consumer, and has none
    display: QueueDisplay


class QueuesReport(Struct):
    """The report on each queue. Its range is the one asked for, widened to whole buckets."""

    from_: str = field(name="from")
    to: str
    bucket_s: int
    queues: list[QueueReport]
    caveats: list[Caveat]
    next_cursor: str | None
    total: int | None  # on all pages. Null if there are several, and neither `sort` nor `show` counted them
    notice: str | None  # says so if the series are coarser than usual


class QueueShare(Struct):
    name: str
    region: str | None
    account: str | None
    team: str
    messages: int


class QueueShares(Struct):
    """Some messages, and the ten queues that have most of them."""

    messages: int
    queues: int  # that have any
    largest: list[QueueShare]


class QueueSums(Struct, kw_only=True):
    queues: int  # this and the next three count queues
    synced: int
    needs_sdk: int
    polls_failing: int
    stuck_counts: StuckCounts  # here a probable dead letter counts once
    needs_attention: int  # those of them that are failing, overdue or dead-lettered
    less_urgent: int  # the rest, apart from those that are gone
    failing_or_overdue: QueueShares
    succeeded_twice: QueueShares  # in the range
    dead_letters: QueueShares  # by their source queue


class QueueTotals(QueueSums, kw_only=True):
    """The sums over the queues' reports."""

    from_: str = field(name="from")
    to: str
    as_of: str
    caveats: list[Caveat]


class Totals(Struct):
    spans: dict[str, int]
    messages: int
    unjoined_settles: int


class Loss(Struct):
    """The records that the SDKs of one service reported dropping."""

    service_name: str | None
    spans: int
    calls: int
    values: int
    publishes: int
    last_at: str


class Outage(Struct):
    """A period in which no server was accepting spans."""

    from_: str = field(name="from")
    to: str
