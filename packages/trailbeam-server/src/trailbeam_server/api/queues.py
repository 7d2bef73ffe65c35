"""The report on queues, their caveats, and the request body that imports their settings."""

from typing import Annotated, Any, get_args

from msgspec import UNSET, Meta, Struct, UnsetType, field, structs

from trailbeam_server.ingest.limits import MAX_COUNT, MAX_NAME, MAX_SECONDS
from trailbeam_server.param_types import (
    FLAG,
    QUEUE,
    TEXT,
    TIMESTAMP,
    choice,
    cursor_of,
    integer,
    region_and_account,
)
from trailbeam_server.store.reports import (
    MAX_QUEUES,
    QueueFilter,
    QueuePaging,
    QueuePosition,
    QueueSort,
    QueuesReport,
    QueueSubset,
    QueueTotals,
)
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, SECOND
from trailbeam_server.timeline.response.caveats import Caveat

from . import csv_tables
from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Format, Parameters, check_range

DEFAULT_RANGE = 3_600 * SECOND
MAX_RANGE_DAYS = 400


class QueuesAndRange(Parameters, kw_only=True, frozen=True):
    queue: Annotated[Queue | None, QUEUE, "A queue's name, URL or ARN."] = None
    region: Annotated[str | None, TEXT, "The queue's region."] = None
    account: Annotated[str | None, TEXT, "The queue's AWS account."] = None
    since: Annotated[int | None, TIMESTAMP, "The start of the range: a date, a Unix time or an age."] = field(
        default=None, name="from"
    )
    until: Annotated[int | None, TIMESTAMP, "The end of the range, which is not part of it."] = field(
        default=None, name="to"
    )

    def location(self, *others: Queue | None) -> tuple[str | None, str | None]:
        """Returns the region and account, which a queue's URL or ARN can give too."""
        try:
            return region_and_account(self.region, self.account, filter(None, [self.queue, *others]))
        except ValueError as error:
            raise ApiError(400, str(error)) from None


class QueueSelection(QueuesAndRange, kw_only=True, frozen=True):
    name_contains: Annotated[
        str | None, TEXT, "Part of a name, in any case. A URL or ARN also gives the region and account."
    ] = None
    dead_letters_from: Annotated[
        Queue | None, QUEUE, "Only the queues that may hold dead letters of this one."
    ] = None

    def wanted(self) -> QueueFilter:
        try:
            part = QUEUE.parse(self.name_contains) if self.name_contains else None
        except ValueError:
            part = Queue(self.name_contains or "")
        queues = self.queue, part, self.dead_letters_from
        name, contains, source = (each.name if each else None for each in queues)
        return QueueFilter(name, *self.location(*queues[1:]), contains, source)

    def period(self, now: int) -> tuple[int, int]:
        check_range(self.since, self.until)
        until = max(now, self.since or 0) if self.until is None else self.until
        since = max(0, until - DEFAULT_RANGE) if self.since is None else self.since
        if until - since > MAX_RANGE_DAYS * DAY:
            raise ApiError(400, f"from and to must be at most {MAX_RANGE_DAYS} days apart")
        return since, until


class QueueFigures(QueueSelection, kw_only=True, frozen=True):
    series: Annotated[bool, FLAG, "False leaves each series empty, which is most of the answer."] = True
    sort: Annotated[QueueSort, choice(*get_args(QueueSort)), "By name, the worst first, or the busiest."] = (
        "name"
    )
    show: Annotated[
        QueueSubset | None,
        choice(*get_args(QueueSubset)),
        "Only the queues that need the SDK, or that have stuck messages that need no attention.",
    ] = None
    limit: Annotated[int, integer(1, MAX_QUEUES), "The most queues on a page."] = MAX_QUEUES
    cursor: Annotated[
        QueuePosition | None, cursor_of(QueuePosition), "The next_cursor of the page before."
    ] = None
    format: Format = "json"


def queues(caller: Caller, params: QueueFigures) -> QueuesReport:
    """Each queue's health, traffic, trouble, producers and consumers. By default, over the last hour."""
    paging = QueuePaging(params.sort, params.show, params.limit, params.cursor)
    with caller.read() as reader:
        series = params.series and params.format == "json"
        return reader.queue_page(params.wanted(), *params.period(reader.now), paging, series)


def queue_totals(caller: Caller, params: QueueSelection) -> QueueTotals:
    """Sums over all queues, without a row for each. With over 200 queues, they may be 30 s old."""
    with caller.read() as reader:
        return reader.queue_totals(params.wanted(), *params.period(reader.now))


class CaveatList(Struct):
    caveats: list[Caveat]


def caveats(caller: Caller, params: QueuesAndRange) -> CaveatList:
    """Which queues and periods to doubt, because records were lost or the server was down. Latest first."""
    check_range(params.since, params.until)
    names = [params.queue.name] if params.queue else []
    with caller.read() as reader:
        return CaveatList(reader.caveats(names, *params.location(), params.since, params.until))


_Part = Annotated[str, Meta(max_length=MAX_NAME, pattern=r"^[^\x00]*$")]
_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]
_Seconds = Annotated[int, Meta(ge=0, le=MAX_SECONDS)]
_Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class MappingSetting(Struct, forbid_unknown_fields=True):
    function: _Name
    reports_item_failures: bool
    enabled: bool = True
    filtered: bool = False
    batch_size: _Count | None = None
    batching_window_s: _Seconds | None = None


class SettingsChange(Struct, forbid_unknown_fields=True):
    """A setting that is absent keeps its value. Null makes it unknown."""

    visibility_timeout_s: _Seconds | UnsetType | None = UNSET
    max_receive_count: _Count | UnsetType | None = UNSET
    dead_letter_queue: _Name | UnsetType | None = UNSET
    has_dead_letter_queue: bool | UnsetType | None = UNSET
    retention_s: _Seconds | UnsetType | None = UNSET
    delay_s: _Seconds | UnsetType | None = UNSET
    mappings: Annotated[list[MappingSetting], Meta(max_length=100)] | UnsetType | None = UNSET


class QueueChange(Struct, forbid_unknown_fields=True):
    name: _Name
    settings: SettingsChange
    region: _Part | None = None
    account: _Part | None = None


class QueueChanges(Struct, forbid_unknown_fields=True):
    queues: list[QueueChange]

    def by_queue(self) -> dict[Queue, dict[str, Any]]:
        changes: dict[Queue, dict[str, Any]] = {}
        for change in self.queues:
            given = {
                name: value for name, value in structs.asdict(change.settings).items() if value is not UNSET
            }
            if "dead_letter_queue" in given:
                given.setdefault("has_dead_letter_queue", True if given["dead_letter_queue"] else None)
            if given.get("mappings") is not None:
                given["mappings"] = tuple(
                    EventSourceMapping(**structs.asdict(each)) for each in given["mappings"]
                )
            changes.setdefault(Queue.of(change.name, change.region, change.account), {}).update(given)
        return changes


class Updated(Struct):
    updated: int


class Synced(Struct):
    now: int  # the server's clock, in nanoseconds since 1970


ENDPOINTS = [
    Endpoint("/api/queues", queues, csv=csv_tables.QUEUES),
    Endpoint("/api/queue-totals", queue_totals),
    Endpoint("/api/caveats", caveats),
]
