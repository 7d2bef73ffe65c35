"""Finds the traces that may hold a tagged record's data, and gives them its tags when the record is erased.

A trace's values and logs can hold a message's body, while only the message has the tag to forget.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, delete, select

from trailbeam_server.timeline.model.hashed_tags import is_hashed
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.business_tags import business_tags, tags_agree
from trailbeam_server.timeline.rules.links import body_link, envelope_link
from trailbeam_server.traces.links import delivery_link, message_link

from ..database import KEYS, Transaction, rows_for
from ..messages.long_messages import read_steps
from ..packing import encode, id_of
from ..queries.rare_links import rarely_linked
from ..schema import links, messages, trace_links, trace_logs, trace_tags, traces
from .rows import TEAM

Record = Step | Publish | Receipt


class KeptTag(NamedTuple):
    key: str
    value: str
    key_id: str | None  # if the value is hashed


decode_kept_tag = msgpack.Decoder(KeptTag).decode

_HOLDERS = traces, trace_logs
_ANY = [select(table.c.trace_id).where(table.c.team == TEAM).limit(1) for table in _HOLDERS]
_STORED = [
    select(table.c.trace_id).where(table.c.team == TEAM, table.c.trace_id.in_(KEYS)).distinct()
    for table in _HOLDERS
]
_LINKED = select(trace_links.c.link_id, trace_links.c.trace_id).where(
    trace_links.c.team == TEAM, trace_links.c.link_id.in_(KEYS)
)
_MESSAGES = select(messages).where(messages.c.team == bindparam("team"), messages.c.message_id.in_(KEYS))


def has_traces(connection: Connection, team: str) -> bool:
    return any(connection.scalar(query, {"team": team}) for query in _ANY)


def _stored(connection: Connection, team: str, trace_ids: Collection[bytes]) -> set[bytes]:
    """Returns those of the IDs that have a trace or a log."""
    return {id_ for query in _STORED for (id_,) in rows_for(connection, query, sorted(trace_ids), team=team)}


def with_copies(connection: Connection, team: str, groups: Sequence[Sequence[Record]]) -> list[list[Record]]:
    """Returns the records of each message or publish, alone and then with those of each copy or original.

    Either of the two may be the only one to have a tag.
    """
    wanted = [set(_copy_links(group)) for group in groups]
    found = rarely_linked(connection, links, team, set[str]().union(*wanted))
    copy_ids = [{id_ for link in its for _, id_ in found[link]} for its in wanted]
    copy_ids = [
        ids - {each.message_id for each in group} for ids, group in zip(copy_ids, groups, strict=True)
    ]
    rows = rows_for(connection, _MESSAGES, sorted(set[str]().union(*copy_ids)), team=team)
    steps = {row.message_id: read_steps(connection, row) for row in rows}
    whole = []
    for group, ids in zip(groups, copy_ids, strict=True):
        tags, records = business_tags(tag for each in group for tag in each.tags), list(group)
        records += [copy for each in group if isinstance(each, Publish) for copy in each.erased_copies]
        whole.append(records)
        for id_ in ids & steps.keys():
            if tags_agree(tags, business_tags(tag for step in steps[id_] for tag in step.tags)):
                whole.append([*group, *steps[id_]])
    return whole


def _copy_links(group: Iterable[Record]) -> Iterator[str]:
    for each in group:
        if isinstance(each, Publish):
            yield envelope_link(each.id)
        if not isinstance(each, Receipt) and each.body_fingerprint:
            yield body_link(each.body_fingerprint)


def traces_touching(
    connection: Connection, team: str, groups: Sequence[Sequence[Record]]
) -> list[set[bytes]]:
    """Returns, for each group of records, the stored traces and logs that contain or handled one of them."""
    containing = [{id_ for each in group if (id_ := _trace_of(each))} for group in groups]
    handling = [set(map(id_of, set(_trace_links(group)))) for group in groups]
    stored, linked = _stored(connection, team, set[bytes]().union(*containing)), defaultdict(set)
    for link_id, trace_id in rows_for(connection, _LINKED, sorted(set[int]().union(*handling)), team=team):
        linked[link_id].add(trace_id)
    return [
        (ids & stored).union(*(linked[link_id] for link_id in link_ids))
        for ids, link_ids in zip(containing, handling, strict=True)
    ]


def _trace_of(record: Record) -> bytes | None:
    if isinstance(record, Receipt):
        return None
    return (
        record.trace_id if (record.in_trace if isinstance(record, Step) else record.parent_span_id) else None
    )


def _trace_links(group: Iterable[Record]) -> Iterator[str]:
    for each in group:
        if each.message_id and not isinstance(each, Publish):
            yield message_link(each.message_id)
        if isinstance(each, Step) and each.handle:
            yield delivery_link(each.handle)


def tag_rows(
    team: str, trace_id: bytes, tags: Iterable[tuple[str, str]], key_id: str | None = None
) -> set[tuple[Any, ...]]:
    kept = [KeptTag(key, value, key_id if is_hashed(value) else None) for key, value in tags]
    return {(team, trace_id, id_of(each), encode(each)) for each in kept}


def leave_tags(tx: Transaction, team: str, groups: Iterable[Sequence[Record]]) -> None:
    """Gives the tags of each group of erased records to the traces that touched one of them."""
    connection, tagged = tx.connection, [group for group in groups if any(each.tags for each in group)]
    if not tagged or not has_traces(connection, team):
        return
    rows = set()
    for group, trace_ids in zip(tagged, traces_touching(connection, team, tagged), strict=True):
        for tags, key_id in {(each.tags, each.key_id) for each in group} if trace_ids else ():
            for trace_id in trace_ids:
                rows |= tag_rows(team, trace_id, tags, key_id)
    tx.insert_missing(trace_tags, sorted(rows))


def erase_unused_tags(tx: Transaction, team: str, trace_ids: set[bytes]) -> None:
    """Erases the tags of those of the IDs that have neither a trace nor a log left."""
    if unused := sorted(trace_ids - _stored(tx.connection, team, trace_ids)):
        tx.connection.execute(
            delete(trace_tags).where(trace_tags.c.team == team, trace_tags.c.trace_id.in_(unused))
        )
