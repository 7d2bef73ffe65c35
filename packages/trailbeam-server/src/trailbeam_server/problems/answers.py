"""The answers about problems, as the API gives them."""

from typing import Literal

from msgspec import Struct

from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.labels import Display
from trailbeam_server.timeline.response.summary import Summary
from trailbeam_server.timeline.rules.work import WorkStatus

Kind = Literal["incident", "risk"]
Severity = Literal["critical", "warning", "info"]  # worst first
Status = Literal["open", "ignored", "resolved"]


class Version(Struct, frozen=True):
    """One release of a service that used the queue during the problem."""

    service_name: str | None
    service_version: str | None
    deliveries: int  # for `sends_failing`, its sends
    failed: int  # those that failed in this way
    implicated: bool = False  # it consumes a queue that has a risk, or whose polls fail, stop or fall behind


class WorkCount(Display, frozen=True):
    work_status: WorkStatus
    messages: int


class Fix(Struct, frozen=True):
    """A value to set in AWS, to remove a risk."""

    queue: str
    setting: str  # as AWS names it, such as `VisibilityTimeout` or `RedrivePolicy.maxReceiveCount`
    value: int | bool | list[str]
    function: str | None = None  # if the setting belongs to the queue's mapping to this function


class FigureDisplay(Struct, frozen=True):
    label: str
    value: str


class ProblemDisplay(Struct, frozen=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    cause: str  # the start of the title, such as "KeyError in billing.charge"
    severity: Display
    status: Display
    reason: str  # a sentence on why it has this severity and status
    work: list[WorkCount]  # `by_work_status`, worst first
    figures: list[FigureDisplay] = []
    redriven: str = ""  # such as "270 redriven: 264 done, 6 dead again"
    aws: str = ""  # how `aws_messages` compares with the dead letters that are recorded


class Problem(Struct, frozen=True, kw_only=True):
    id: str
    team: str
    kind: Kind = "incident"
    code: str
    error_type: str | None = None
    error_location: str | None = None  # module:function:line, with the line of its latest failure
    queue: str
    region: str | None
    account: str | None
    dead_letter_queues: list[str] = []  # where its messages are, or probably are
    title: str
    next_step: str
    severity: Severity
    status: Status
    ignored_until: str | None = None  # null if it is ignored for good, or not at all
    messages: int = 0
    by_work_status: dict[WorkStatus, int] = {}
    succeeded_twice: int = 0  # how many of its messages did
    possible: int = 0  # how many of its messages failed only in stock spans, which prove no delivery
    last_seen_failing: int = 0  # those of them of which nothing later is recorded
    succeeded_dead_letters: int = 0  # their work is done, so a redrive would run it twice
    redriven: int = 0  # its dead letters whose copy is recorded
    redriven_by_work_status: dict[WorkStatus, int] = {}  # what became of those copies
    aws_messages: int | None = None  # AWS's count of its dead-letter queue. One problem has it for each queue
    blocked: int = 0  # other messages, which wait behind its own in their FIFO groups
    exact: bool = True  # false if some messages could not be examined, so that the counts may be off
    figures: dict[str, float] = {}  # what a risk rests on. A name that ends in `_s` is in seconds
    fixes: list[Fix] = []
    deadline: str | None = None  # of `messages_expiring`
    as_of: str
    first_seen: str
    last_seen: str
    versions: list[Version] = []  # most failures first
    display: ProblemDisplay


class ProblemList(Struct):
    problems: list[Problem]
    next_cursor: str | None
    total: int  # on all pages
    # False if no recorded queue, service or version fits the filters. An incident may then be missing.
    records_match: bool
    exact: bool  # false if some messages could not be examined, so that a problem may be missing
    as_of: str
    risk_counts: dict[str, int] = {}  # how many risks match, on all pages, by code
    caveats: list[Caveat] = []


class ProblemPoint(Struct, frozen=True):
    time: str  # the start of the bucket
    messages: int  # each counts once, at its latest failure


class TagCount(Struct, frozen=True):
    key: str
    value: str
    messages: int  # among the sampled messages of the problem
    share: float  # of those, from 0 to 1
    queue_share: float | None  # of the queue's other messages at the time; null if it had none
    over_represented: bool  # far more common in the problem than on its queue


class FailedCallTree(Struct, frozen=True):
    message_id: str
    trace_id: str
    path: str  # the call that handled the message


class ProblemDetail(Problem, frozen=True, kw_only=True):
    bucket_s: int
    series: list[ProblemPoint]
    examples: list[Summary]  # the latest with each work status first
    succeeded_examples: list[Summary]  # the latest of `succeeded_dead_letters`
    failed_call_tree: FailedCallTree | None
    tags: list[TagCount]  # over-represented values first, then the most common
    tags_sampled: int  # how many of its latest messages the tags were counted in
    can_ignore: bool = False  # whether the caller may
    caveats: list[Caveat] = []
