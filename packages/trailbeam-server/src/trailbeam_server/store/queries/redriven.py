"""Finds, for many dead letters at once, those that have a copy. `rules/redrives.py` has the rules.

A queue with no move task, and no receive in its dead-letter queue, needs no query.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES
from trailbeam_server.timeline.rules.conditions import RECEIVED_ON_SOURCE, Among
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.redrives import Redrive, consumer_also_sends, copy_of, move_periods
from trailbeam_server.timeline.rules.stuck import copied_rule, left_dead_letter_queue

from ..database import KEYS, rows_for
from ..messages.copy_clues import CopyClues, decode_clues
from ..schema import links, messages
from .snapshot import Snapshot
from .stuck_sql import RuleGroup, first_holding, has_filter_key, rule_groups

# Only this many dead letters are compared with other messages in one search, the latest first.
MAX_COMPARED = 5000

_DEAD_LETTERS = select(
    messages.c.last_seen,
    messages.c.message_id,
    messages.c.filter_key_id,
    messages.c.first_seen,
    messages.c.copy_clues,
)
_has_link = links.c.team == bindparam("team"), links.c.link_id.in_(KEYS)
_LINKED = select(links.c.link_id, links.c.time, links.c.message_id).where(*_has_link)
_SHARED_BY_FEW = (
    select(links.c.link_id)
    .where(*_has_link)
    .group_by(links.c.link_id)
    .having(func.count().between(2, MAX_EQUAL_BODIES))
)


class DeadLetter(NamedTuple):
    last_seen: int
    message_id: str
    key_id: int
    first_seen: int


class Suspects(NamedTuple):
    """Dead letters that may have a copy."""

    found: list[DeadLetter]
    unsearched: set[int]  # the filter keys that may have more


class _Search(NamedTuple):
    """How to look for the copies of the messages with some filter key."""

    by_tag: bool
    # Set for probable dead letters, whose rows have no clues: the receive limit, and the latest task's start.
    probable: tuple[int, int] | None = None


def _search_for(key: FilterKey, context: ReadContext) -> _Search | None:
    if not (key.fingerprinted or key.tag_keys):
        return None
    if key.current != key.source:
        moved = key.stored_status != "closed" and bool(move_periods(context.facts(key.current)))
        by_tag = bool(key.tag_keys) and (moved or consumer_also_sends(key.current, key.source, context))
        return _Search(by_tag) if by_tag or key.fingerprinted else None
    limit = context.receive_limit(key.source) if key.stored_status in RECEIVED_ON_SOURCE else None
    if limit and (tasks := move_periods(context.dead_letter_facts(key.source))):
        return _Search(True, (limit, max(task.start for task in tasks)))
    return None


def may_have_copies(key: FilterKey, context: ReadContext) -> bool:
    return _search_for(key, context) is not None


def suspects(
    snapshot: Snapshot,
    team: str,
    keys: Mapping[int, FilterKey],
    where: Sequence[ColumnElement[bool]] = (),
    known: Container[str] = (),
) -> Suspects:
    """Returns each dead letter with these keys that has a copy, and some others. It reads no message.

    Those whose IDs are `known` are returned unchecked, and do not count toward the limit.
    """
    searches = defaultdict(list)
    for id_, key in keys.items():
        if search := _search_for(key, snapshot.context(team)):
            searches[search].append(id_)
    found, new = list[DeadLetter](), list[DeadLetter]()
    for (by_tag, probable), ids in searches.items():
        query = _DEAD_LETTERS.where(has_filter_key(ids), *where)
        if probable:
            query = query.where(
                messages.c.receive_count >= probable[0], messages.c.last_received < probable[1]
            )
        rows = snapshot.connection.execute(query).all()
        found += [DeadLetter(*row[:4]) for row in rows if row[1] in known]
        rows = [row for row in rows if row[1] not in known]
        if not probable:
            later = _sharing_a_later_link(
                snapshot, team, {row[1]: decode_clues(row[4]) for row in rows}, by_tag
            )
            rows = [row for row in rows if row[1] in later]
        new += [DeadLetter(*row[:4]) for row in rows]
    new.sort(reverse=True)
    return Suspects(found + new[:MAX_COMPARED], {each.key_id for each in new[MAX_COMPARED:]})


def _sharing_a_later_link(
    snapshot: Snapshot, team: str, clues: Mapping[str, CopyClues], by_tag: bool
) -> set[str]:
    """Returns the dead letters that share a rare link with some later message."""
    owners = defaultdict(list)
    for message_id, (_, bodies, tags) in clues.items():
        for link_id in bodies + tags if by_tag else bodies:
            owners[link_id].append(message_id)
    rare = sorted(link_id for link_id, ids in owners.items() if len(ids) <= MAX_EQUAL_BODIES)
    shared = [link_id for (link_id,) in rows_for(snapshot.connection, _SHARED_BY_FEW, rare, team=team)]
    return {
        owner
        for link_id, time, other in rows_for(snapshot.connection, _LINKED, sorted(shared), team=team)
        for owner in owners[link_id]
        if other != owner and time > clues[owner].after
    }


def with_copies(snapshot: Snapshot, team: str, found: Sequence[DeadLetter]) -> dict[DeadLetter, Redrive]:
    """Returns those of the suspects that do have a copy."""
    context = snapshot.context(team)
    digests = context.lookup.digests([each.message_id for each in found])
    return {
        each: redrive
        for each in found
        # On Citus, a message may have been erased between the two queries.
        if each.message_id in digests
        and (redrive := copy_of(each.message_id, digests[each.message_id], context))
    }


def rule_groups_with_copies(snapshot: Snapshot, keys: Mapping[int, FilterKey]) -> Iterator[RuleGroup]:
    """Returns `rule_groups`, with a first rule for the dead letters whose copy shows that they have left."""
    for group in rule_groups(snapshot, keys):
        context, status = snapshot.context(group.team), group.stored_status
        dlq = (
            context.facts(group.queue)
            if status == "dead_lettered"
            else context.dead_letter_facts(group.queue)
        )
        if not move_periods(dlq):
            yield group
            continue
        has_left = first_holding(
            group.rules, [int(left_dead_letter_queue(rule, status)) for rule in group.rules]
        )
        its_keys = {id_: keys[id_] for id_ in group.key_ids}
        found, unsearched = suspects(snapshot, group.team, its_keys, [has_left == 0])
        copies = with_copies(snapshot, group.team, found)
        moved = frozenset(each.original_id for each in copies.values() if each.task_started is not None)
        first = [copied_rule(status, (Among("message_id", moved),))] if moved else []
        yield group._replace(rules=[*first, *group.rules], exact=not unsearched)
