"""Counts the messages whose work was lost, by the queue that each was sent to and when it was last seen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, func, literal, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.work import WorkRule, work_of, work_rules

from ..database import AnySelect
from ..schema import messages
from .children import with_children
from .redriven import may_have_copies, suspects, with_copies
from .snapshot import Snapshot
from .stuck_sql import first_holding, has_filter_key

# A failed task may have been retried under another ID. Only this many are checked for a message that they
# sent, and only this many of those that did are followed to their last retry.
MAX_TASKS_CHECKED = 50_000
MAX_TASKS_FOLLOWED = 2000


class LostWork(NamedTuple):
    counts: defaultdict[Queue, Counter[int]]  # by the start of the period
    inexact: set[Queue]  # their counts are lower bounds


def count_lost(
    snapshot: Snapshot, team: str, keys: Mapping[int, FilterKey], with_gone: Collection[int], periods: range
) -> LostWork:
    """Counts lost work. Of undeleted messages, it needs to query only the keys in `with_gone`."""
    context, lost = snapshot.context(team), LostWork(defaultdict(Counter), set())
    # The keys whose messages share their rules, apart from tasks that may have a retry.
    plain: defaultdict[tuple[WorkRule, ...], list[int]] = defaultdict(list)
    tasks: defaultdict[tuple[WorkRule, ...], list[int]] = defaultdict(list)
    for id_, key in keys.items():
        may_have_left = key.stored_status == "closed" or key.work.listed_as_failed or id_ in with_gone
        if may_have_left and key.work.result != "done":
            rules = tuple(work_rules(key.work, key.stored_status, key.current, context))
        else:
            rules = (WorkRule("unknown"),)
        if key.work.may_continue:
            tasks[rules].append(id_)
        elif any(rule.status == "lost" for rule in rules):
            plain[rules].append(id_)
    # A dead letter that was redriven is not lost. If its copy is, that counts.
    redriven: list[str] = []
    for rules, ids in (*plain.items(), *tasks.items()):
        searched = {id_: keys[id_] for id_ in ids if may_have_copies(keys[id_], context)}
        if searched and any(rule.status == "lost" for rule in rules):
            found, unsearched = suspects(snapshot, team, searched, [_is_lost(rules) == 1])
            redriven += [each.message_id for each in with_copies(snapshot, team, found)]
            lost.inexact.update(keys[id_].source for id_ in unsearched)
    for rules, ids in plain.items():
        period = (messages.c.last_seen // literal(periods.step, BigInteger)).label("period")
        some = _select(ids, periods, redriven).add_columns(period).where(_is_lost(rules) == 1).subquery()
        by = some.c.filter_key_id, some.c.period
        for id_, index, number in snapshot.connection.execute(select(*by, func.count()).group_by(*by)):
            lost.counts[keys[id_].source][index * periods.step] += number
    for id_, last_seen, is_lost in _failed_tasks(snapshot, team, tasks, periods, redriven):
        if is_lost is None:
            lost.inexact.add(keys[id_].source)
        elif is_lost:
            lost.counts[keys[id_].source][last_seen - last_seen % periods.step] += 1
    return lost


def _select(ids: Collection[int], periods: range, besides: Sequence[str] = ()) -> AnySelect:
    in_range = messages.c.last_seen >= periods.start, messages.c.last_seen < periods.stop
    query = select(messages.c.filter_key_id).where(has_filter_key(ids), *in_range)
    return query.where(messages.c.message_id.not_in(besides)) if besides else query


def _is_lost(rules: Sequence[WorkRule]) -> ColumnElement[int]:
    return first_holding(rules, [int(rule.status == "lost") for rule in rules])


def _failed_tasks(
    snapshot: Snapshot,
    team: str,
    tasks: Mapping[tuple[WorkRule, ...], list[int]],
    periods: range,
    redriven: Sequence[str],
) -> Iterator[tuple[int, int, bool | None]]:
    """Yields each task's key, its last step's time, and whether it is lost, or None if not examined."""
    connection, context = snapshot.connection, snapshot.context(team)
    to_check, to_follow = MAX_TASKS_CHECKED, MAX_TASKS_FOLLOWED
    for rules, ids in tasks.items():
        query = _select(ids, periods, redriven).add_columns(
            messages.c.last_seen, messages.c.message_id, _is_lost(rules)
        )
        rows = connection.execute(query.limit(to_check + 1)).all()
        if len(rows) > to_check:
            yield from ((id_, 0, None) for id_ in connection.scalars(_select(ids, periods).distinct()))
        to_check = max(0, to_check - len(rows))
        parents = with_children(connection, team, [row.message_id for row in rows])
        followed = context.lookup.digests(sorted(parents)[:to_follow])
        to_follow -= len(followed)
        for id_, last_seen, message_id, is_lost in rows:
            if message_id not in parents:
                yield id_, last_seen, bool(is_lost)
            elif digest := followed.get(message_id):
                work = work_of(message_id, digest, context)
                yield id_, last_seen, work.status == "lost" and not work.redrive
            else:
                yield id_, last_seen, None
