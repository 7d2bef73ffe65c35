"""Keeps the messages that explain others of their FIFO group.

Without the latest, an older message whose delete went unrecorded would seem to block the group. Without one
that was overtaken, nothing would show that another finished out of order.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import Message
from trailbeam_server.timeline.findings.definitions import fifo_out_of_order
from trailbeam_server.timeline.findings.groups import LARGEST_RECEIVE
from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.links import fifo_group, taken_link, waiting_link

from ..database import KEYS, rows_for
from ..packing import id_of
from ..queries.snapshot import StoredMessageLookup
from ..schema import links, messages
from .candidates import EraseCandidate

# Hosts measure their clocks against SQS's to about a second.
_CLOCK_ERROR = SECOND

_LINKED_BY = select(links.c.link_id, links.c.time, links.c.message_id).where(
    links.c.team == bindparam("team"),
    links.c.link_id.in_(KEYS),
    links.c.time <= bindparam("until"),
)
# A query of its own, because Citus keeps a link and its message on different shards.
_MEMBERS = select(*messages.c["message_id", "due", "filter_key_id", "last_seen", "arrived_s"]).where(
    messages.c.team == bindparam("team"), messages.c.message_id.in_(KEYS)
)


def needed_by_group(
    connection: Connection,
    team: str,
    chosen: Sequence[EraseCandidate],
    keys: Mapping[int, FilterKey],
    cutoff_with_finding: Callable[[FilterKey], int],
) -> set[str]:
    """Returns the IDs to keep.

    They are those received last in a group that still has an undeleted message, and those that a message
    which stays has overtaken.
    """
    groups: defaultdict[tuple[Queue, str], dict[str, EraseCandidate]] = defaultdict(dict)
    for each in chosen:
        if each.digest and (group := fifo_group(each.digest)):
            groups[group][each.message_id] = each
    if not groups:
        return set()
    named = {id_of(link(*group)): group for group in groups for link in (taken_link, waiting_link)}
    until = max(each.last_seen for some in groups.values() for each in some.values()) + _CLOCK_ERROR
    others = defaultdict(list)
    for link_id, time, id_ in rows_for(connection, _LINKED_BY, sorted(named), team=team, until=until):
        if id_ not in groups[named[link_id]]:
            others[named[link_id]].append((time, id_))
    ids = sorted(id_ for some in others.values() for _, id_ in some)
    rows = {row.message_id: row for row in rows_for(connection, _MEMBERS, ids, team=team)}
    context, kept = ReadContext(0, StoredMessageLookup(connection, team), team), set()
    for group, some in others.items():
        members, staying = groups[group], [(time, rows[id_]) for time, id_ in some if id_ in rows]
        last = set()
        if any(row.due is not None for _, row in staying):
            latest = context.lookup.linked(taken_link(*group), LARGEST_RECEIVE)
            last = {id_ for _, id_ in latest if id_ in members and members[id_].deleted}
        since = min(each.first_seen for each in members.values()) - _CLOCK_ERROR
        until = max(each.last_seen for each in members.values()) + _CLOCK_ERROR
        may_have_overtaken = [
            row.message_id
            for time, row in staying
            if since <= time <= until
            and (
                (key := keys.get(row.filter_key_id)) is None
                or (
                    fifo_out_of_order.CODE in key.candidates
                    and kept_from(row.last_seen, row.arrived_s) >= cutoff_with_finding(key)
                )
            )
        ]
        kept |= last | _overtaken([*may_have_overtaken, *last], members.keys() - last, context)
    return kept


def _overtaken(by: list[str], among: set[str], context: ReadContext) -> set[str]:
    """Returns those that these messages overtook, and those that they overtook in turn."""
    left = set(among)
    while by and left:
        found = set()
        for id_, digest in context.lookup.digests(by).items():
            if fifo_out_of_order.could_overtake(digest):
                found |= fifo_out_of_order.overtaken_by(Message(id_, digest, context)).keys() & left
        by, left = sorted(found), left - found
    return among - left


def unlink_overtaken(connection: Connection, team: str, erased: Sequence[EraseCandidate]) -> None:
    """Stops earlier messages from counting as blockers, when a later one of their group must be erased."""
    for each in erased:
        if each.digest and (group := fifo_group(each.digest)):
            for link, time in each.links:
                if link == taken_link(*group):
                    earlier = links.c.team == team, links.c.link_id == id_of(link), links.c.time < time
                    connection.execute(delete(links).where(*earlier))
