"""Finds the dead letters and waiting messages that are near the end of a known retention."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, func, literal, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.risks import Expiring, Whereabouts, warning_period
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import MILLISECOND, SECOND
from trailbeam_server.timeline.rules.conditions import Range
from trailbeam_server.timeline.rules.consumers import pace_of, waiting_rules
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.delivery_checks import last_step_time
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.stuck import Rule
from trailbeam_server.timeline.rules.work import ignores_failures

from ..packing import unpack_digest
from ..queries.redriven import rule_groups_with_copies
from ..queries.snapshot import Snapshot
from ..queries.stuck_sql import UNDELETED, first_holding, has_filter_key
from ..schema import messages

# Of the dead letters that were received on a FIFO queue, only this many are read, the oldest first.
MAX_READ = 10_000


class _Group(NamedTuple):
    """Undeleted messages to which the same rules apply."""

    source: Queue
    current: Queue
    ids: list[int]
    key: FilterKey  # any one of them


def expiring_by_source(
    snapshot: Snapshot, team: str, keys: Mapping[Queue, Mapping[int, FilterKey]]
) -> dict[Queue, list[Expiring]]:
    """Returns the expiring messages by their source queue. `keys` are by the queue that they were last on."""
    context = snapshot.context(team)
    merged: defaultdict[Queue, dict[tuple[Queue, Whereabouts], Expiring]] = defaultdict(dict)
    for group in _groups_with_old_messages(snapshot, context, keys):
        for found in _expiring_in(snapshot, context, group):
            same = merged[group.source].get((found.holder, found.what))
            if same:
                found = min(found, same)._replace(messages=found.messages + same.messages)
            merged[group.source][found.holder, found.what] = found
    return {source: list(groups.values()) for source, groups in merged.items()}


def _period(holder: Queue | None, context: ReadContext) -> range | None:
    """Returns the times at which the retention of a message that now counts as expiring can have begun."""
    retention_s = holder and context.facts(holder).settings.retention_s
    if not retention_s:
        return None
    expired = context.now - retention_s * SECOND
    return range(expired, expired + warning_period(retention_s * SECOND))


def _groups_with_old_messages(
    snapshot: Snapshot, context: ReadContext, keys: Mapping[Queue, Mapping[int, FilterKey]]
) -> list[_Group]:
    """Returns the groups that have a message old enough to be expiring.

    It takes one query for each retention that is in use, however many queues there are.
    """
    by_period: defaultdict[range, dict[int, FilterKey]] = defaultdict(dict)
    for queue, its_keys in keys.items():
        for holder in (queue, context.dead_letter_queue(queue)):
            if period := _period(holder, context):
                # A FIFO dead letter can have been sent long before its retention began.
                is_fifo = queue.name.endswith(".fifo")
                by_period[range(period.stop) if is_fifo else period].update(its_keys)
    old: dict[int, FilterKey] = {}
    for period, some in by_period.items():
        query = select(messages.c.filter_key_id).where(
            has_filter_key(some), UNDELETED, _within(messages.c.first_seen, period)
        )
        old |= {id_: some[id_] for id_ in snapshot.connection.scalars(query.distinct())}
    groups: dict[object, _Group] = {}
    for id_, key in old.items():
        # Lambda has deleted the messages that a reply listed as failed.
        if not (key.work.listed_as_failed and ignores_failures(key.current, context)):
            alike = key.source, key.current, key.stored_status, key.work.result == "dead_letter_copy"
            groups.setdefault(alike, _Group(key.source, key.current, [], key)).ids.append(id_)
    return list(groups.values())


def _within(time: ColumnElement[int], period: range) -> ColumnElement[bool]:
    return time.between(period.start, period.stop - 1)


def _expiring_in(snapshot: Snapshot, context: ReadContext, group: _Group) -> Iterator[Expiring]:
    queue, stored_status = group.current, group.key.stored_status
    [with_rules] = rule_groups_with_copies(snapshot, {id_: snapshot.filter_keys[id_] for id_ in group.ids})
    rules, is_fifo = with_rules.rules, queue.name.endswith(".fifo")

    def count(
        what: Whereabouts,
        holder: Queue | None,
        which: ColumnElement[bool],
        start: ColumnElement[int] | None = None,
    ) -> Iterator[Expiring]:
        """`start` is the earliest that retention can have begun, if it did not begin with the send."""
        if holder and (period := _period(holder, context)):
            began = messages.c.first_seen if start is None else start
            query = select(func.count(), func.min(began)).where(
                has_filter_key(group.ids), UNDELETED, which, _within(began, period)
            )
            number, first = snapshot.connection.execute(query).one()
            if number:
                yield _expiring(what, holder, number, first, start is not None, context)

    still_here = _holds(rules, [not rule.has_left for rule in rules])
    if stored_status == "dead_lettered" and is_fifo:
        yield from _seen_on_fifo(snapshot, context, group, still_here)
    elif stored_status == "dead_lettered" or group.key.work.result == "dead_letter_copy":
        yield from count("dead_letters", queue, still_here)
    else:
        moved = [rule.moved and rule.reason == "dead_lettered" for rule in rules]
        if any(moved):
            # SQS moves a message at the first poll after its last visibility timeout, or later.
            timeout = literal(context.visibility_timeout(queue), BigInteger)
            due = messages.c.due + messages.c.uses_queue_default * timeout
            dlq = context.dead_letter_queue(queue)
            yield from count("probable_dead_letters", dlq, _holds(rules, moved), due if is_fifo else None)
        if context.facts(queue).last_polled is not None:
            waiting = _known_to_wait(group, rules, context)
            yield from count(
                "waiting", queue, _holds(waiting, [rule.reason == "waiting" for rule in waiting])
            )


def _known_to_wait(group: _Group, stuck: Sequence[Rule], context: ReadContext) -> list[Rule]:
    queue, stored_status = group.current, group.key.stored_status
    period = pace_of(queue, context).period
    rules = waiting_rules(stored_status, queue, context, context.now, period, frozenset())
    if stored_status != "failing":
        return rules
    # A message that keeps coming back is seldom visible, but each receive shows that it is still there.
    lately = Range("due", context.now - period, queue_default=context.visibility_timeout(queue))
    return [*(rule for rule in stuck if rule.has_left), Rule("waiting", (lately,)), *rules]


def _holds(rules: Sequence[Rule], wanted: Sequence[bool]) -> ColumnElement[bool]:
    return first_holding(rules, [int(each) for each in wanted]) == 1


def _seen_on_fifo(
    snapshot: Snapshot, context: ReadContext, group: _Group, still_here: ColumnElement[bool]
) -> Iterator[Expiring]:
    if (period := _period(group.current, context)) is None:
        return
    query = select(messages.c.step_count, messages.c.body).where(
        has_filter_key(group.ids), UNDELETED, still_here, messages.c.first_seen < period.stop
    )
    rows = snapshot.connection.execute(query.order_by(messages.c.first_seen).limit(MAX_READ))
    moves = [time for row in rows if (time := _earliest_move(unpack_digest(*row))) in period]
    if moves:
        yield _expiring("dead_letters", group.current, len(moves), min(moves), True, context)


def _earliest_move(digest: Digest) -> int:
    """Returns a time before which the message had not reached its dead-letter queue."""
    times = [digest.first_seen]
    for name, on_queue in digest.by_queue.items():
        if name != digest.current_queue:
            times.append(last_step_time(on_queue.last))
        elif sent_ms := on_queue.first.receive.sent_timestamp_ms:
            times.append(sent_ms * MILLISECOND)
    return max(times)


def _expiring(
    what: Whereabouts, holder: Queue, number: int, began: int, earliest_possible: bool, context: ReadContext
) -> Expiring:
    retention_s = context.facts(holder).settings.retention_s or 0
    return Expiring(int(began) + retention_s * SECOND, holder, what, number, retention_s, earliest_possible)
