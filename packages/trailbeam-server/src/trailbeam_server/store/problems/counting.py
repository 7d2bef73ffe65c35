"""Counts the messages of each problem.

SQL counts most of them by filter key and work status. A message is read only if its problem or its
status depends on more than that: a late cause, a task's retry, a redrive, or a FIFO group that it may block.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, case, func, literal, or_, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.tally import Alike, Left, Tally, recent_starts
from trailbeam_server.timeline.findings import (
    MAX_FAILURES_IN_KEY,
    Cause,
    Message,
    blocked_group,
    cause_by_status,
    is_celery_retry,
    left_to_last_retry,
    membership_of,
    trouble_without_cause,
    when_to_examine,
)
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, SECOND
from trailbeam_server.timeline.rules.conditions import Range
from trailbeam_server.timeline.rules.links import fifo_group
from trailbeam_server.timeline.rules.retries import is_dead_letter_copy, retries_of
from trailbeam_server.timeline.rules.work import WorkRule, WorkStatus, work_rules

from ..database import AnySelect
from ..queries.children import with_children
from ..queries.snapshot import Snapshot
from ..queries.stuck_sql import first_holding, has_filter_key, meets
from ..schema import messages
from .redrives import Redriven, read_redrives

# Only this many messages are read, the latest first. The others go by their key, and the answer says so.
MAX_EXAMINED = 10_000
# Retried tasks and redrives pile up while they are stored. Past this many, those that are over are read once.
MAX_REREAD = 500
# A task's last retry may look lost for a moment, if the record of the next one is on its way.
_ENDED_AFTER = 3600 * SECOND
_ROWS_AT_ONCE = 5000

# `if_retried` examines a failed task if any message was sent while it was handled, and otherwise counts it.
Action = Literal["skip", "count", "if_retried", "examine"]


class Endings(NamedTuple):
    """What became of work that went on under another ID and is over, by its first message's ID."""

    tasks: dict[str, WorkStatus]
    redrives: dict[str, Redriven]


class _Plan(NamedTuple):
    """Work rules, and what to do with a message for which each is the first that holds."""

    rules: tuple[WorkRule, ...]
    actions: tuple[Action, ...]


class _Row(NamedTuple):
    last_seen: int
    message_id: str
    key_id: int
    rule: WorkRule
    periods: tuple[int, int]
    failures: int
    first_failed: int
    last_failed: int
    first_seen: int


class Counting:
    """Counts one team's messages with these filter keys into `tallies`."""

    def __init__(
        self,
        snapshot: Snapshot,
        team: str,
        keys: Mapping[int, FilterKey],
        known_endings: Endings | None = None,
        width: int | None = None,
    ) -> None:
        """`known_endings` are an earlier count's `endings`.

        With a `width`, it counts only for a chart: `by_last_failure` can be summed into buckets that wide,
        and the work statuses may leave retries aside.
        """
        self._connection, self._context, self._keys = snapshot.connection, snapshot.context(team), keys
        self._width, self._known_endings = width, known_endings or Endings({}, {})
        self._has_retries = any(key.may_be_retry for key in snapshot.filter_keys.values())
        self.endings = Endings({}, {})
        self.tallies: dict[tuple[Queue, Cause], Tally] = {}
        self.unexamined: set[Queue] = set()  # the queues with messages past the limit on reading
        self.counted = self.examined = 0
        self._snapshot = snapshot
        # The IDs of redriven dead letters by filter key. The queries leave them out.
        self._redriven: defaultdict[int, list[str]] = defaultdict(list)

    def run(self) -> "Counting":
        unsearched = self._count_redriven()
        plans = defaultdict(list)
        for id_, key in self._keys.items():
            if plan := self._plan(key):
                plans[plan].append(id_)
        to_examine: list[_Row] = []
        retried: list[_Row] = []
        for plan, ids in plans.items():
            if "count" in plan.actions:
                self._count_in_sql(plan, ids)
            if "examine" in plan.actions:
                to_examine += self._rows(plan, ids, "examine")
            if "if_retried" in plan.actions:
                rows = self._rows(plan, ids, "if_retried")
                while some := list(islice(rows, _ROWS_AT_ONCE)):
                    retried += self._count_unless_retried(some)
        to_examine += self._count_if_ended(retried) if len(retried) > MAX_REREAD else retried
        to_examine.sort(reverse=True)
        self._examine(to_examine[:MAX_EXAMINED])
        self._count_unexamined(to_examine[MAX_EXAMINED:])
        self.unexamined |= unsearched
        for tally in self.tallies.values():
            tally.exact &= not (tally.queue in unsearched and tally.dead_letter_queues)
        return self

    def _count_redriven(self) -> set[Queue]:
        """Counts the dead letters that have a copy. Returns the queues that had too many to compare."""
        redrives = read_redrives(self._snapshot, self._context.team, self._keys, self._known_endings.redrives)
        self.examined += redrives.examined
        self.counted += len(redrives.found)
        copies = {each.copy_id for each in redrives.found if each.left_to_copy}
        for each in redrives.found:
            _, message_id, key_id, _ = each.row
            self._redriven[key_id].append(message_id)
            if each.cause:
                key = self._keys[key_id]
                each.add_to(self._tally(key.source, each.cause), key, is_a_copy=message_id in copies)
        if len(redrives.found) > MAX_REREAD:
            self.endings.redrives.update(redrives.finished())
        return {self._keys[id_].source for id_ in redrives.unsearched}

    def _plan(self, key: FilterKey) -> _Plan | None:
        if key.trouble is None and key.stored_status == "closed" and key.work.result == "done":
            return None
        context = self._context
        quiet = Range("last_seen", high=context.now - int(context.settings.stuck_after_s * SECOND) + 1)
        steps: list[tuple[WorkRule, Action]] = []
        for rule in work_rules(key.work, key.stored_status, key.current, context):
            when = when_to_examine(key.trouble, key.candidates, key.stored_status, rule.problem_status)
            if when == "once_quiet":
                steps.append((rule._replace(when=(*rule.when, quiet)), "examine"))
            action = "examine" if when == "always" else _action(key, rule.problem_status)
            steps.append((rule, action if action != "if_retried" or self._retries_matter(key) else "count"))
        # Leaving out rules that change nothing lets more queues share one query.
        while len(steps) > 1 and steps[-1][1] == steps[-2][1] == "skip":
            del steps[-2]
        if [action for _, action in steps] == ["skip"]:
            return None
        return _Plan(tuple(rule for rule, _ in steps), tuple(action for _, action in steps))

    def _retries_matter(self, key: FilterKey) -> bool:
        return self._has_retries and (not self._width or is_celery_retry(key.trouble))

    def _select(self, plan: _Plan, ids: Sequence[int], action: Action) -> AnySelect:
        """Selects the messages to which this action applies."""
        wanted = [index for index, each in enumerate(plan.actions) if each == action]
        rule = first_holding(plan.rules, range(len(plan.rules)))
        first, last = (
            func.coalesce(column, messages.c.last_seen)
            for column in (messages.c.first_failed, messages.c.last_failed)
        )
        query = select(
            messages.c.filter_key_id,
            rule.label("rule"),
            self._period(first).label("first_period"),
            self._period(last).label("last_period"),
            func.coalesce(messages.c.failures, 0).label("failures"),
            first.label("first_failed"),
            last.label("last_failed"),
            messages.c.first_seen,
            messages.c.last_seen,
        ).where(has_filter_key(ids))
        if redriven := [message_id for id_ in ids for message_id in self._redriven.get(id_, ())]:
            query = query.where(messages.c.message_id.not_in(redriven))
        if all(plan.rules[index].when for index in wanted):
            # This lets an index pass over a backlog in which nothing is wrong.
            query = query.where(or_(*(meets(plan.rules[index].when) for index in wanted)))
            if all(self._keys[id_].stored_status != "closed" for id_ in ids):
                query = query.where(messages.c.due.is_not(None))
        return query if len(wanted) == len(plan.rules) else query.where(rule.in_(wanted))

    def _period(self, time: ColumnElement[int]) -> ColumnElement[int]:
        if self._width:
            return time // literal(self._width, BigInteger)
        now = self._context.now
        starts = sorted([now - DAY, *recent_starts(now)])
        return case(*((time < start, index) for index, start in enumerate(starts)), else_=len(starts))

    def _count_in_sql(self, plan: _Plan, ids: Sequence[int]) -> None:
        some = self._select(plan, ids, "count").subquery().c
        query = select(
            some.filter_key_id,
            some.rule,
            func.count(),
            func.sum(some.failures),
            func.min(some.first_failed),
            func.max(some.last_failed),
            func.max(some.first_seen),
            func.max(some.last_seen),
            func.min(some.first_failed).filter(some.failures > 1),
        ).group_by(some.filter_key_id, some.rule, some.first_period, some.last_period)
        for id_, rule, number, failures, *times in self._connection.execute(query).all():
            self._add(self._keys[id_], plan.rules[rule], Alike(number, int(failures), *times))

    def _rows(self, plan: _Plan, ids: Sequence[int], action: Action) -> Iterator[_Row]:
        query = self._select(plan, ids, action).add_columns(messages.c.message_id)
        for id_, rule, began, ended, *figures, last_seen, message_id in self._connection.execute(query):
            yield _Row(last_seen, message_id, id_, plan.rules[rule], (began, ended), *figures)

    def _count_unless_retried(self, rows: Sequence[_Row]) -> list[_Row]:
        """Counts the tasks that sent no message, and so no retry. Returns the others."""
        parents = with_children(self._connection, self._context.team, [row.message_id for row in rows])
        childless = [row for row in rows if row.message_id not in parents]
        for key, rule, alike in self._grouped(childless):
            self._add(key, rule, alike)
        return [row for row in rows if row.message_id in parents]

    def _count_if_ended(self, rows: Sequence[_Row]) -> list[_Row]:
        """Counts the retried tasks whose ending is already known. Returns the others."""
        known = self._known_endings.tasks
        ended = [
            row._replace(rule=WorkRule(known[row.message_id])) for row in rows if row.message_id in known
        ]
        self.endings.tasks.update((row.message_id, row.rule.status) for row in ended)
        for key, rule, alike in self._grouped(ended):
            if not left_to_last_retry(key.trouble, rule.status):
                self._add(key, rule, alike)
        return [row for row in rows if row.message_id not in known]

    def _count_unexamined(self, rows: Sequence[_Row]) -> None:
        for key, rule, alike in self._grouped(rows):
            self.unexamined.add(key.source)
            if tally := self._add(key, rule, alike, "unknown" if key.work.may_continue else None):
                tally.exact = False
        # Any of them may have had a late cause, and so belong to another problem of its queue.
        doubtful = {
            key.source
            for key, status in {(self._keys[row.key_id], row.rule.problem_status) for row in rows}
            if when_to_examine(key.trouble, key.candidates, key.stored_status, status) != "never"
        }
        for tally in self.tallies.values():
            tally.exact &= tally.queue not in doubtful

    def _grouped(self, rows: Sequence[_Row]) -> Iterator[tuple[FilterKey, WorkRule, Alike]]:
        groups = defaultdict(list)
        for row in rows:
            groups[row.key_id, row.rule.status, row.rule.was_dead_letter, row.periods].append(row)
        for group in groups.values():
            yield self._keys[group[0].key_id], group[0].rule, _alike(group)

    def _add(
        self, key: FilterKey, rule: WorkRule, alike: Alike, status: WorkStatus | None = None
    ) -> Tally | None:
        """Adds messages to their problem, under the rule's status unless another is given."""
        self.counted += alike.messages
        cause = cause_by_status(key.trouble, key.work, rule.problem_status)
        if cause is None:
            return None
        tally = self._tally(key.source, cause)
        tally.add(key, key.trouble, status or rule.status, alike, left=_how_left(key, rule))
        return tally

    def _tally(self, queue: Queue, cause: Cause) -> Tally:
        if (queue, cause) not in self.tallies:
            self.tallies[queue, cause] = Tally(queue, cause, self._context)
        return self.tallies[queue, cause]

    def _examine(self, rows: Sequence[_Row]) -> None:
        context = self._context
        digests = context.lookup.digests([row.message_id for row in rows])
        for row in rows:
            # On Citus, a message may have been erased between the two queries.
            if (digest := digests.get(row.message_id)) is None:
                continue
            self.examined += 1
            key, message = self._keys[row.key_id], Message(row.message_id, digest, context)
            work, is_old = message.work, row.last_seen < context.now - _ENDED_AFTER
            if work.continued_as and (work.status == "done" or (work.status == "lost" and is_old)):
                self.endings.tasks[row.message_id] = work.status
            if (found := membership_of(message)) is None:
                continue
            trouble, failures = found.recorded or trouble_without_cause(digest)
            row = row._replace(
                first_failed=failures.first, last_failed=failures.last, failures=failures.times
            )
            tally = self._tally(key.source, found.cause)
            tally.add(key, trouble, work.status, _alike([row]), found.late, _how_left(key, row.rule))
            if work.continued_as and work.status == "dead_lettered":
                for retries in retries_of(row.message_id, digest, context).values():
                    copies = [each for _, each in retries if is_dead_letter_copy(each)]
                    tally.dead_letter_queues |= {each.source_queue for each in copies}
            fifo = fifo_group(digest) if _may_block(key, row.rule.problem_status) else None
            if fifo and (group := blocked_group(fifo, context)) and group.blocker == row.message_id:
                tally.blocked += group.waiting
                tally.blocked_since = min(tally.blocked_since, group.since)


def _action(key: FilterKey, status: WorkStatus) -> Action:
    """Says how to count messages that can have no late cause."""
    trouble = key.trouble
    if cause_by_status(trouble, key.work, status) is None:
        return "skip"
    # The key then lacks the releases that had the message, or their full counts.
    if trouble is None:
        return "count" if key.stored_status in ("unreceived", "unmatched") else "examine"
    if _may_block(key, status) or any(count == MAX_FAILURES_IN_KEY for _, count in trouble.failed_on):
        return "examine"
    if key.work.may_continue:
        # The copy of a postponed task names no parent, so no link shows it.
        failed = trouble.cause and not {"handler_failed", "task_skipped"}.isdisjoint(key.candidates)
        return "if_retried" if failed else "examine"
    return "count"


def _how_left(key: FilterKey, rule: WorkRule) -> Left | None:
    """Says how dead letters that have no known copy left their dead-letter queue, if they have."""
    if rule.was_dead_letter:
        return "unseen"
    return "deleted" if key.stored_status == "closed" and key.current != key.source else None


def _may_block(key: FilterKey, status: WorkStatus) -> bool:
    held = key.stored_status in ("held", "held_by_lambda", "failing")
    return held and key.source.name.endswith(".fifo") and status in ("failing", "pending", "done")


def _alike(rows: Sequence[_Row]) -> Alike:
    return Alike(
        len(rows),
        sum([row.failures for row in rows]),
        min([row.first_failed for row in rows]),
        max([row.last_failed for row in rows]),
        max([row.first_seen for row in rows]),
        max([row.last_seen for row in rows]),
        min([row.first_failed for row in rows if row.failures > 1], default=None),
    )
