"""The three lists of messages, and the description of their filters."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Struct, defstruct, structs

from trailbeam_server.lists.filters import FILTERS, ListName, filters_of, query_of
from trailbeam_server.lists.query import Cursor, Page
from trailbeam_server.param_types import Kind, cursor_of, cursor_text, integer
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.caveats import LIST_CHANGED, Caveat
from trailbeam_server.timeline.response.summary import DuplicateReason, Summary

from . import csv_tables
from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Format, Parameters, check_range


class Paging(Parameters, kw_only=True, frozen=True):
    limit: Annotated[int, integer(1, 1000), "The most messages on a page."] = 100
    cursor: Annotated[Cursor | None, cursor_of(Cursor), "The next_cursor of the page before."] = None
    format: Format = "json"


def _with_filters(name: ListName) -> type[Paging]:
    """Returns the parameters of one list: those of `Paging`, and a field for each filter."""
    fields = [(each.name, Annotated[Any, each.type, each.description], None) for each in filters_of(name)]
    return defstruct(name, fields, bases=(Paging,), kw_only=True, frozen=True)  # type: ignore[return-value]


if TYPE_CHECKING:
    MessagesParams = Paging
    DuplicatesParams = Paging
    StuckParams = Paging
else:
    MessagesParams, DuplicatesParams, StuckParams = map(_with_filters, ("messages", "duplicates", "stuck"))


class Duplicate(Summary, kw_only=True):
    reasons: list[DuplicateReason]


class Stuck(Summary, kw_only=True):
    age_s: float
    age_across_clocks: bool


class MessageList(Struct):
    messages: list[Summary]
    next_cursor: str | None
    caveats: list[Caveat]


class DuplicateList(Struct):
    messages: list[Duplicate]
    next_cursor: str | None
    caveats: list[Caveat]


class StuckList(Struct):
    older_than_s: float
    messages: list[Stuck]
    next_cursor: str | None
    caveats: list[Caveat]


class FilterChoice(Struct):
    value: str
    label: str


class FilterDescription(Struct):
    name: str
    label: str
    description: str
    type: Kind
    choices: list[FilterChoice]
    repeatable: bool  # takes several values, separated by commas
    lists: tuple[ListName, ...]


class FilterList(Struct):
    filters: list[FilterDescription]


def _page(caller: Caller, params: Paging, **defaults: object) -> tuple[Page, list[Caveat], int]:
    """Returns the page, its caveats, and the time at which it was read."""
    given = {each.name: value for each in FILTERS if (value := getattr(params, each.name, None)) is not None}
    check_range(given.get("from"), given.get("to"))
    try:
        query = query_of(defaults | given, caller.service.hash_key)
    except ValueError as error:
        raise ApiError(400, str(error)) from None
    query = replace(query, young_dead_letters="older_than_s" in defaults.keys() - given.keys())
    names = [value.name for value in given.values() if isinstance(value, Queue)]
    with caller.read(query.get("lambda_timeout_s")) as reader:
        page = reader.messages(query, params.limit, params.cursor)
        if not names and "problem" in given:
            names = [queue.name for queue in reader.queues_of_problem(given["problem"])]
        region, account, since, until = map(query.get, ("region", "account", "from", "to"))
        # An empty list of duplicates is a statement about all that is stored, so old restarts count too.
        caveats = reader.caveats(
            names, region, account, since or (0 if "reason" in defaults else None), until
        )
        return page, caveats if page.whole else [LIST_CHANGED, *caveats], reader.now


def messages(caller: Caller, params: MessagesParams) -> MessageList:
    """Find messages by tag (a business key, such as an order ID), queue, finding or time. Latest first."""
    page, caveats, _ = _page(caller, params)
    return MessageList([listed.summary for listed in page.messages], cursor_text(page.next_cursor), caveats)


def duplicates(caller: Caller, params: DuplicatesParams) -> DuplicateList:
    """Messages that were received, or succeeded, more than once. Latest activity first."""
    page, caveats, _ = _page(caller, params, reason="received_more_than_once")
    rows = [
        Duplicate(*structs.astuple(listed.summary), reasons=listed.duplicate_reasons)
        for listed in page.messages
    ]
    return DuplicateList(rows, cursor_text(page.next_cursor), caveats)


def stuck(caller: Caller, params: StuckParams) -> StuckList:
    """Dead letters, and messages that are old and not deleted, with the reason for each. Oldest first."""
    age_s = structs.asdict(params)["older_than_s"]
    age_s = caller.service.settings.stuck_after_s if age_s is None else age_s
    page, caveats, now = _page(caller, params, older_than_s=age_s)
    rows = [
        Stuck(
            *structs.astuple(listed.summary),
            age_s=round(max(0, now - listed.first_seen) / SECOND, 3),
            age_across_clocks=listed.summary.first_seen_clock == "sqs",
        )
        for listed in page.messages
    ]
    return StuckList(age_s, rows, cursor_text(page.next_cursor), caveats)


def filters(caller: Caller, params: Parameters) -> FilterList:
    """The label, type and choices of each filter, for drawing a form."""
    return FilterList(
        [
            FilterDescription(
                each.name,
                each.label,
                each.description,
                each.type.kind,
                [FilterChoice(*choice) for choice in each.type.choices.items()],
                each.type.comma_separated,
                each.lists,
            )
            for each in FILTERS
        ]
    )


ENDPOINTS = [
    Endpoint("/api/messages", messages, csv=csv_tables.MESSAGES),
    Endpoint("/api/duplicates", duplicates, csv=csv_tables.DUPLICATES),
    Endpoint("/api/stuck", stuck, csv=csv_tables.STUCK),
    Endpoint("/api/filters", filters, lookup=True),
]
