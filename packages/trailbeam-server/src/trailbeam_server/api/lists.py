"""The three lists of messages, and the description of their filters."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Struct, defstruct, structs

from trailbeam_server.lists.filters import FILTERS, ListName, filters_of, query_of
from trailbeam_server.lists.query import Cursor, MessageQuery, Page, Total
from trailbeam_server.lists.repeated_work import RepeatedWork, answer_about, unknown_key_answer
from trailbeam_server.param_types import FLAG, TEXT, Kind, cursor_of, cursor_text, integer
from trailbeam_server.search.answers import Match
from trailbeam_server.search.pasted import folded_key
from trailbeam_server.store import Reader
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.caveats import LIST_CHANGED, Caveat
from trailbeam_server.timeline.response.summary import DuplicateReason, Summary

from . import csv_tables
from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Format, Parameters, check_range
from .searching import TagHashes, search, with_receipts


class Paging(Parameters, kw_only=True, frozen=True):
    limit: Annotated[int, integer(1, 1000), "The most messages on a page."] = 100
    cursor: Annotated[Cursor | None, cursor_of(Cursor), "The next_cursor of the page before."] = None
    total: Annotated[bool, FLAG, "Also count the messages on all pages, up to a limit."] = False
    format: Format = "json"
    tag_hash: TagHashes = ()


class DuplicatePaging(Paging, kw_only=True, frozen=True):
    by: Annotated[
        str | None,
        TEXT,
        "A tag's key, such as order_id. Lists its `values` whose work succeeded in several messages on one "
        "queue, instead of `messages`.",
    ] = None


def _with_filters(name: ListName, base: type[Paging] = Paging) -> type[Paging]:
    """Returns the parameters of one list: those of `base`, and a field for each filter."""
    fields = [(each.name, Annotated[Any, each.type, each.description], None) for each in filters_of(name)]
    return defstruct(name, fields, bases=(base,), kw_only=True, frozen=True)  # type: ignore[return-value]


if TYPE_CHECKING:
    MessagesParams = Paging
    DuplicatesParams = DuplicatePaging
    StuckParams = Paging
else:
    MessagesParams, StuckParams = map(_with_filters, ("messages", "stuck"))
    DuplicatesParams = _with_filters("duplicates", DuplicatePaging)


class Duplicate(Summary, kw_only=True):
    reasons: list[DuplicateReason]


class Stuck(Summary, kw_only=True):
    age_s: float
    age_across_clocks: bool


class MessageList(Struct):
    messages: list[Summary]
    next_cursor: str | None
    caveats: list[Caveat]
    match: Match | None  # how `q` or `tag_value` was understood
    total: Total | None = None  # only if asked for


class DuplicateList(Struct):
    messages: list[Duplicate]
    next_cursor: str | None
    caveats: list[Caveat]
    match: Match | None  # how `q` or `tag_value` was understood
    tag_keys: list[str]  # the choices for `by`
    total: Total | None = None  # only if asked for, and not with `by`
    # With `by`: the key as it is recorded, its values, and a sentence about them and how far the page looked.
    by: str | None = None
    values: list[RepeatedWork] = []
    examined: int = 0
    undecided: int = 0  # values that are on too many messages to check them all
    exact: bool = True  # false if there are any, or the key is unknown
    answer: str | None = None


class StuckList(Struct):
    older_than_s: float
    messages: list[Stuck]
    next_cursor: str | None
    caveats: list[Caveat]
    match: Match | None  # how `q` or `tag_value` was understood
    total: Total | None = None  # only if asked for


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


def _query(
    caller: Caller, reader: Reader, params: Paging, **defaults: object
) -> tuple[MessageQuery, Match | None]:
    """Returns the filters as the store takes them, and what the search among them found."""
    given = {each.name: value for each in FILTERS if (value := getattr(params, each.name, None)) is not None}
    check_range(given.get("from"), given.get("to"))
    match = None
    if typed := given.get("q") or given.get("tag_value"):
        key = given.get("tag_key")
        match = search(caller, reader, params.tag_hash, typed, key, None if "q" in given else "tag")
        match = with_receipts(match, reader)
    try:
        query = query_of(defaults | given, match)
    except ValueError as error:
        raise ApiError(400, str(error)) from None
    return replace(query, young_dead_letters="older_than_s" in defaults.keys() - given.keys()), match


def _caveats(reader: Reader, query: MessageQuery, of_all_time: bool) -> list[Caveat]:
    names = [value.name for value in query.values.values() if isinstance(value, Queue)]
    if not names and query.get("problem"):
        names = [queue.name for queue in reader.queues_of_problem(query.get("problem"))]
    region, account, since, until = map(query.get, ("region", "account", "from", "to"))
    return reader.caveats(names, region, account, since or (0 if of_all_time else None), until)


def _read(caller: Caller, params: Paging) -> AbstractContextManager[Reader]:
    return caller.read(structs.asdict(params)["lambda_timeout_s"])


def _page(
    caller: Caller, reader: Reader, params: Paging, **defaults: object
) -> tuple[Page, list[Caveat], Match | None]:
    query, match = _query(caller, reader, params, **defaults)
    page = reader.messages(replace(query, with_total=params.total), params.limit, params.cursor)
    # An empty list of duplicates is a statement about all that is stored, so old restarts count too.
    caveats = _caveats(reader, query, of_all_time="reason" in defaults)
    return page, caveats if page.whole else [LIST_CHANGED, *caveats], match


def _repeated_work(caller: Caller, reader: Reader, params: Paging, typed: str) -> DuplicateList:
    if structs.asdict(params)["reason"]:
        raise ApiError(400, "reason cannot be combined with by, which compares different messages")
    query, match = _query(caller, reader, params)
    known, caveats = reader.tag_keys(), _caveats(reader, query, of_all_time=True)
    alike = [typed] if typed in known else [each for each in known if folded_key(each) == folded_key(typed)]
    found = DuplicateList([], None, caveats, match, known)
    if not alike:
        return structs.replace(found, by=typed, exact=False, answer=unknown_key_answer(typed, known))
    page = reader.repeated_work(alike[0], query, params.limit, params.cursor)
    values = len({each.value for each in page.values})
    reached = page.next_cursor[0] if page.next_cursor else None
    return structs.replace(
        found,
        next_cursor=cursor_text(page.next_cursor),
        by=alike[0],
        values=page.values,
        examined=page.examined,
        exact=not page.undecided,
        undecided=page.undecided,
        answer=answer_about(alike[0], values, page.examined, page.undecided, reached),
    )


def messages(caller: Caller, params: MessagesParams) -> MessageList:
    """Find messages by any pasted ID or tag (a business key, such as an order ID), queue, finding or time.

    Latest first.
    """
    with _read(caller, params) as reader:
        page, caveats, match = _page(caller, reader, params)
    return MessageList(
        [listed.summary for listed in page.messages],
        cursor_text(page.next_cursor),
        caveats,
        match,
        page.total,
    )


def duplicates(caller: Caller, params: DuplicatesParams) -> DuplicateList:
    """Messages that were received, or succeeded, more than once. Latest activity first.

    With `by`, the orders or other tag values whose work was done twice, in different messages.
    """
    with _read(caller, params) as reader:
        if params.by:
            return _repeated_work(caller, reader, params, params.by)
        page, caveats, match = _page(caller, reader, params, reason="received_more_than_once")
        tag_keys = reader.tag_keys()
    rows = [
        Duplicate(*structs.astuple(listed.summary), reasons=listed.duplicate_reasons)
        for listed in page.messages
    ]
    return DuplicateList(rows, cursor_text(page.next_cursor), caveats, match, tag_keys, page.total)


def stuck(caller: Caller, params: StuckParams) -> StuckList:
    """Dead letters, and messages that are old and not deleted, with the reason for each. Oldest first."""
    age_s = structs.asdict(params)["older_than_s"]
    age_s = caller.service.settings.stuck_after_s if age_s is None else age_s
    with _read(caller, params) as reader:
        page, caveats, match = _page(caller, reader, params, older_than_s=age_s)
    rows = [
        Stuck(
            *structs.astuple(listed.summary),
            age_s=round(max(0, reader.now - listed.first_seen) / SECOND, 3),
            age_across_clocks=listed.summary.first_seen_clock == "sqs",
        )
        for listed in page.messages
    ]
    return StuckList(age_s, rows, cursor_text(page.next_cursor), caveats, match, page.total)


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
