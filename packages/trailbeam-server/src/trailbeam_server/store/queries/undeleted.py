"""What is on each queue now: its stuck messages, its oldest one, its dead letters and its blocked groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, func, or_, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import blocked_group
from trailbeam_server.timeline.findings.groups import MAX_WAITING
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso
from trailbeam_server.timeline.rules.conditions import RECEIVED_ON_SOURCE
from trailbeam_server.timeline.rules.links import fifo_group
from trailbeam_server.timeline.rules.stuck import Rule, StuckReason

from ..database import rows_for
from ..packing import unpack_digest
from ..reports import BlockedGroup, DeadLetters, Oldest, StuckCounts
from ..schema import messages
from .few_messages import Judged, judge, read_few
from .many_keys import MessageRow
from .redriven import rule_groups_with_copies
from .snapshot import MESSAGES_BY_ID, Snapshot
from .stuck_sql import (
    HAS_FILTER_KEY,
    MAX_COUNTED,
    UNDELETED,
    RuleCount,
    RuleGroup,
    count_by_rule,
    count_moves,
    first_holding,
    has_filter_key,
)

# Each takes a few look-ups.
MAX_GROUPS_EXAMINED = 1000

_UNDELETED = select(messages).where(HAS_FILTER_KEY, UNDELETED)
_FIRST_SEEN_AT = (
    _UNDELETED.where(messages.c.first_seen == bindparam("time")).order_by(messages.c.message_id).limit(1)
)
_OLDEST = _UNDELETED.order_by(messages.c.first_seen, messages.c.message_id).limit(1)


class _Counted(NamedTuple):
    group: RuleGroup
    counts: list[RuleCount]
    judged: list[Judged] | None  # all its messages, if they are so few that they were read
    exact: bool  # false if counting stopped at its limit


class Undeleted:
    """Counts the undeleted messages on some of a team's queues, by stuck rule.

    A probable dead letter counts for the queue that it left and for the one that it is probably in.
    """

    def __init__(
        self, snapshot: Snapshot, team: str, queues: Collection[Queue], keys: Mapping[int, FilterKey]
    ) -> None:
        """`keys` must include those of the queues, and of the queues that send them dead letters."""
        self._snapshot, self._team, self._context = snapshot, team, snapshot.context(team)
        chosen, dlq_of = set(queues), self._context.dead_letter_queue
        filter_keys = {
            id_: key
            for id_, key in keys.items()
            if key.stored_status != "closed"
            and (
                key.current in chosen
                or (key.stored_status in RECEIVED_ON_SOURCE and dlq_of(key.current) in chosen)
                or key.source in chosen
            )
        }
        few = read_few(snapshot, team, list(filter_keys))
        filter_keys = {id_: key for id_, key in filter_keys.items() if few.get(id_) != []}
        self._own: defaultdict[Queue, list[_Counted]] = defaultdict(list)
        self._on_sources: defaultdict[Queue, list[_Counted]] = defaultdict(list)
        self._dead: defaultdict[Queue, Counter[tuple[str, str, bool]]] = defaultdict(Counter)
        self.keys_with_gone: set[int] = set()
        first_seen_by = snapshot.now - int(snapshot.settings.stuck_after_s * SECOND)
        for group in rule_groups_with_copies(snapshot, filter_keys):
            counts, judged = judge(group, few, first_seen_by) or (
                count_by_rule(snapshot, group, first_seen_by),
                None,
            )
            if not counts:
                continue
            exact = judged is not None or sum(count.messages for count in counts) < MAX_COUNTED
            counted, dlq = _Counted(group, counts, judged, exact), dlq_of(group.queue)
            self._own[group.queue].append(counted)
            if dlq and (not counted.exact or any(count.rule.moved for count in counts)):
                self._on_sources[dlq].append(counted)
            for id_, rule, number, *_ in counts:
                if rule.reason == "gone" or not counted.exact:
                    self.keys_with_gone.add(id_)
                if rule.reason == "dead_lettered":
                    key, holder = filter_keys[id_], (rule.moved and dlq) or group.queue
                    self._dead[holder][key.source.name, key.cause or "unrecorded", rule.moved] += number

    def unseen_moves(self, queue: Queue, periods: range) -> Counter[int]:
        """Counts the queue's probable dead letters, by the start of the period in which each was last seen.

        Few people poll a dead-letter queue, so most moves are never recorded.
        """
        moves: Counter[int] = Counter()
        for counted in self._own[queue]:
            if counted.exact and not any(count.rule.moved for count in counted.counts):
                continue
            if counted.judged is not None:
                times = (row.last_seen for row, rule in counted.judged if rule.moved)
                moves.update(
                    time - time % periods.step for time in times if periods.start <= time < periods.stop
                )
            else:
                moves.update(count_moves(self._snapshot, counted.group, periods))
        return moves

    def dead_letters(self, queue: Queue) -> list[DeadLetters]:
        found = sorted(self._dead.get(queue, {}).items(), key=lambda item: (-item[1], item[0]))
        return [DeadLetters(source, cause, number, probable) for (source, cause, probable), number in found]

    def stuck_counts(self, queue: Queue) -> StuckCounts:
        own, on_sources = self._own[queue], self._on_sources[queue]
        if not (own or on_sources):
            return StuckCounts()
        counts = [count for each in own for count in each.counts]
        counts += [count for each in on_sources for count in each.counts if count.rule.moved]
        stuck = StuckCounts(exact=all(each.exact and each.group.exact for each in own + on_sources))
        for count in counts:
            if number := _stuck_in(count):
                rule = count.rule
                stuck.total += number
                stuck.by_reason[rule.reason] = stuck.by_reason.get(rule.reason, 0) + number
                stuck.held_overdue += number * rule.overdue
        stuck.by_reason = dict(sorted(stuck.by_reason.items()))
        return stuck

    def stuck_from_sources(self, queue: Queue) -> dict[str, dict[StuckReason, int]]:
        if not self._on_sources.get(queue):
            return {}
        found: defaultdict[str, Counter[StuckReason]] = defaultdict(Counter)
        for each in self._on_sources[queue]:
            for count in each.counts:
                if count.rule.moved and (number := _stuck_in(count)):
                    found[each.group.queue.name][count.rule.reason] += number
        return {name: dict(sorted(found[name].items())) for name in sorted(found)}

    def oldest(self, queue: Queue) -> Oldest | None:
        if not (self._own[queue] or self._on_sources[queue]):
            return None
        found = [
            *self._oldest_rows(self._own[queue], lambda rule: not rule.has_left),
            *self._oldest_rows(self._on_sources[queue], lambda rule: rule.moved and rule.reason != "gone"),
        ]
        if not found:
            return None
        row = min(found, key=lambda row: (row.first_seen, row.message_id))
        age_s = max(0, self._snapshot.now - row.first_seen) / SECOND
        return Oldest(row.message_id, age_s, unpack_digest(row.step_count, row.body).first_seen_by_sqs)

    def _oldest_rows(self, groups: list[_Counted], is_here: Callable[[Rule], bool]) -> Iterator[MessageRow]:
        for counted in groups:
            if counted.judged is not None:
                yield from (row for row, rule in counted.judged if is_here(rule))
                continue
            group, times = counted.group, [count.earliest for count in counted.counts if is_here(count.rule)]
            if counted.exact and not times:
                continue
            query = _FIRST_SEEN_AT if counted.exact else _OLDEST
            if not counted.exact or len(times) < len(counted.counts):
                query = query.where(_with_rule(group, is_here))
            values = {"ids": group.key_ids, "time": min(times, default=0)}
            yield from self._snapshot.connection.execute(query, values).all()

    def blocked_groups(self, queue: Queue) -> tuple[list[BlockedGroup], bool]:
        """Returns the FIFO groups that wait behind a message, and whether they are all of them."""
        members = self._one_of_each_blocked_group(queue) if queue.name.endswith(".fifo") else []
        groups = []
        for row in rows_for(
            self._snapshot.connection, MESSAGES_BY_ID, members[:MAX_GROUPS_EXAMINED], team=self._team
        ):
            group = fifo_group(unpack_digest(row.step_count, row.body))
            if group and (blocked := blocked_group(group, self._context)):
                groups.append(
                    BlockedGroup(
                        blocked.group_id,
                        blocked.blocker,
                        blocked.last_receive.client_id or blocked.last_receive.service_name,
                        iso(blocked.since),
                        blocked.waiting,
                        blocked.waiting < MAX_WAITING,
                    )
                )
        groups.sort(key=lambda each: (-each.waiting, each.blocker))
        return groups, len(members) <= MAX_GROUPS_EXAMINED

    def _one_of_each_blocked_group(self, queue: Queue) -> list[str]:
        """Returns a message ID for each group with both a received and an unreceived message on the queue.

        Those whose received message is the oldest come first.
        """
        groups = [each.group for each in self._own[queue]]
        unreceived = [id_ for group in groups if group.stored_status == "unreceived" for id_ in group.key_ids]
        received = [
            and_(has_filter_key(group.key_ids), _with_rule(group, lambda rule: not rule.has_left))
            for group in groups
            if group.stored_status in ("held", "held_by_lambda", "failing")
        ]
        if not unreceived or not received:
            return []
        connection, fifo = self._snapshot.connection, messages.c.fifo_group
        waiting = set(
            connection.scalars(select(fifo).where(has_filter_key(unreceived), UNDELETED).distinct())
        )
        held = select(fifo, func.min(messages.c.first_seen), func.min(messages.c.message_id))
        rows = connection.execute(held.where(UNDELETED, or_(*received)).group_by(fifo)).all()
        return [id_ for _, id_ in sorted((since, id_) for group, since, id_ in rows if group in waiting)]


def _stuck_in(count: RuleCount) -> int:
    _, rule, every, old_enough, _ = count
    return every if rule.reason == "dead_lettered" else old_enough


def _with_rule(group: RuleGroup, is_wanted: Callable[[Rule], bool]) -> ColumnElement[bool]:
    return first_holding(group.rules, [int(is_wanted(rule)) for rule in group.rules]) == 1
