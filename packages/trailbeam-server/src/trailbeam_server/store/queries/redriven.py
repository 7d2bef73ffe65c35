"""Finds, for many dead letters at once, those that have a copy. `rules/redrives.py` has the rules.

A queue with no move task, and no receive in its dead-letter queue, needs no query.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, or_, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES
from trailbeam_server.timeline.rules.conditions import RECEIVED_ON_SOURCE, Among
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.redrives import Redrive, consumer_also_sends, copy_of, move_periods
from trailbeam_server.timeline.rules.stuck import copied_rule, left_dead_letter_queue

from ..schema import SEVERAL_BODY_LINKS, links, messages
from .snapshot import Snapshot
from .stuck_sql import RuleGroup, first_holding, has_filter_key, rule_groups

# Only this many dead letters are compared with other messages in one search, the latest first.
MAX_COMPARED = 5000


class DeadLetter(NamedTuple):
    message_id: str
    key_id: int
    first_seen: int
    last_seen: int


class Suspects(NamedTuple):
    """Dead letters that may have a copy."""

    found: list[DeadLetter]
    unsearched: set[int]  # the filter keys that may have more


class _Search(NamedTuple):
    """How to look for the copies of the messages with some filter key."""

    source: Queue
    by_tag: bool  # no index tells which of them share a rare tag, so all are read
    min_receive_count: int = 0
    received_before: int | None = None


def _search_for(key: FilterKey, context: ReadContext) -> _Search | None:
    if not (key.fingerprinted or key.tag_keys):
        return None
    tagged = bool(key.tag_keys)
    if key.current != key.source:
        moved = key.stored_status != "closed" and bool(move_periods(context.facts(key.current)))
        by_tag = tagged and (moved or consumer_also_sends(key.current, key.source, context))
        return _Search(key.source, by_tag) if by_tag or key.fingerprinted else None
    limit = context.receive_limit(key.source) if key.stored_status in RECEIVED_ON_SOURCE else None
    if limit and (tasks := move_periods(context.dead_letter_facts(key.source))):
        return _Search(key.source, tagged, limit, max(task.start for task in tasks))
    return None


def may_have_copies(key: FilterKey, context: ReadContext) -> bool:
    return _search_for(key, context) is not None


def suspects(
    snapshot: Snapshot, team: str, keys: Mapping[int, FilterKey], where: Sequence[ColumnElement[bool]] = ()
) -> Suspects:
    """Returns each dead letter with these keys that has a copy, and some others. It reads no message."""
    searches = defaultdict(list)
    for id_, key in keys.items():
        if search := _search_for(key, snapshot.context(team)):
            searches[search].append(id_)
    found, unsearched = list[DeadLetter](), set[int]()
    for search, ids in searches.items():
        conditions = [has_filter_key(ids), *where]
        if search.received_before is not None:
            conditions.append(messages.c.receive_count >= search.min_receive_count)
            conditions.append(messages.c.last_received < search.received_before)
        if not search.by_tag:
            conditions.append(_shares_its_body(team, conditions))
        columns = messages.c.message_id, messages.c.filter_key_id, messages.c.first_seen, messages.c.last_seen
        query = (
            select(*columns).where(*conditions).order_by(messages.c.last_seen.desc(), messages.c.message_id)
        )
        room = MAX_COMPARED - len(found)
        rows = snapshot.connection.execute(query.limit(room + 1)).all()
        found += [DeadLetter(*row) for row in rows[:room]]
        unsearched.update(ids if len(rows) > room else ())
    return Suspects(found, unsearched)


def _shares_its_body(team: str, conditions: Sequence[ColumnElement[bool]]) -> ColumnElement[bool]:
    """Selects the messages whose body a few others have too."""
    own = select(messages.c.body_link_id).where(*conditions).distinct().correlate(None)
    shared = (
        select(links.c.link_id)
        .where(links.c.team == team, links.c.link_id.in_(own))
        .group_by(links.c.link_id)
        .having(func.count().between(2, MAX_EQUAL_BODIES))
    )
    return or_(messages.c.body_link_id == SEVERAL_BODY_LINKS, messages.c.body_link_id.in_(shared))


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
        found, _ = suspects(snapshot, group.team, {id_: keys[id_] for id_ in group.key_ids}, [has_left == 0])
        copies = with_copies(snapshot, group.team, found)
        moved = frozenset(each.original_id for each in copies.values() if each.task_started is not None)
        first = [copied_rule(status, (Among("message_id", moved),))] if moved else []
        yield group._replace(rules=[*first, *group.rules])
