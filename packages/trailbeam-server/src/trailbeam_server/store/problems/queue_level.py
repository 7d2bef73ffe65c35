"""Finds the problems that belong to a queue, and not to any of its messages.

A queue whose consumers keep up is ruled out by its facts and two queries for the whole team.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import func, select

from trailbeam_server.journeys.by_queue import (
    MAX_WAITING_COUNTED,
    may_hold_publishes_of,
    undelivered,
    waiting_in,
)
from trailbeam_server.journeys.linking import Linker
from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems import consumers
from trailbeam_server.problems.answers import Problem
from trailbeam_server.problems.consumers import Backlog
from trailbeam_server.problems.publishes import publish_problems
from trailbeam_server.timeline.findings.whereabouts import polls_all_fail
from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.queue_facts import QueueFacts
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.rules import consumers as rules
from trailbeam_server.timeline.rules.conditions import Range
from trailbeam_server.timeline.rules.stuck import POLL_SILENCE
from trailbeam_server.timeline.rules.work import ignores_failures

from ..publishes.journeys import records_of
from ..queries.snapshot import Snapshot
from ..queries.stuck_sql import (
    MAX_COUNTED,
    UNDELETED,
    RuleGroup,
    count_by_rule,
    has_filter_key,
    meets,
    rule_groups,
)
from ..schema import messages
from .growth import growing_backlogs

# Each takes several queries, and abandoned temporary queues can be thousands.
MAX_QUIET_EXAMINED = 1000

_RECEIVED = "held", "held_by_lambda", "failing"


def queue_problems(snapshot: Snapshot, team: str) -> tuple[list[Problem], list[Queue]]:
    """Returns one team's queue-level problems, and the quiet queues that were too many to examine."""
    context, now = snapshot.context(team), snapshot.now
    stuck_after = int(snapshot.settings.stuck_after_s * SECOND)
    keys: defaultdict[Queue, dict[int, FilterKey]] = defaultdict(dict)
    for id_, key in snapshot.filter_keys.items():
        if key.team == team:
            keys[key.current][id_] = key
    problems: list[Problem] = []
    quiet, polled = [], []
    for queue, facts in context.queues.items():
        if facts.failing_consumers:
            problems += _Queue(snapshot, team, queue, keys[queue]).polls_failing(stuck_after)
        if facts.last_polled is not None:
            polled.append(queue)
            if facts.last_polled + stuck_after <= now:
                quiet.append(queue)
    explained = [problem for problem in problems if problem.severity == "critical"]
    stalled = {Queue.of(each.queue, each.region, each.account) for each in explained}
    holding = _count_old_messages(snapshot, [keys[each] for each in quiet], now - stuck_after)
    holding.update(each for each in quiet if _may_hold_publishes(context.facts(each), now))
    fullest = sorted(holding.keys() - stalled, key=lambda each: (-holding[each], each))
    for queue in fullest[:MAX_QUIET_EXAMINED]:
        if stopped := _Queue(snapshot, team, queue, keys[queue]).consumer_stopped():
            problems.append(stopped)
            stalled.add(queue)
    problems += publish_problems(undelivered(Linker(records_of(snapshot, team))), context)
    problems += growing_backlogs(snapshot, team, [each for each in polled if each not in stalled])
    return problems, fullest[MAX_QUIET_EXAMINED:]


def unread_topics(snapshot: Snapshot, team: str) -> dict[tuple[str, Queue], list[Topic]]:
    """Returns the topics and buses whose publishes may wait in each queue that is no longer polled.

    It leaves out the queues whose messages AWS counts. Without that count, a filter may have dropped
    every one of the publishes, so this is no problem, but the queue is not known to be well either.
    """
    context, now, linker = snapshot.context(team), snapshot.now, Linker(records_of(snapshot, team))
    found = {}
    for queue, facts in context.queues.items() if linker.records.lookup.exist else ():
        polled = facts.last_polled
        if polled is None or polled + POLL_SILENCE >= now or facts.fresh_depth(now):
            continue
        began = now - rules.pace_of(queue, context).period
        if polled <= began and (topics := may_hold_publishes_of(queue, began - context.delay(queue), linker)):
            found[team, queue] = topics
    return found


def _may_wait(key: FilterKey) -> bool:
    return key.stored_status in ("unreceived", "held", "failing") and key.work.result != "dead_letter_copy"


def _may_hold_publishes(facts: QueueFacts, now: int) -> bool:
    """Whether AWS counts visible messages on a queue that a topic feeds. Such messages have no send."""
    depth = facts.aws.fresh_depth(now) if facts.aws and facts.aws.subscriptions else None
    return bool(depth and depth.visible)


def _count_old_messages(
    snapshot: Snapshot, keys: Sequence[dict[int, FilterKey]], due_by: int
) -> Counter[Queue]:
    queues = {id_: key.current for some in keys for id_, key in some.items() if _may_wait(key)}
    old = select(messages.c.filter_key_id).where(has_filter_key(queues), UNDELETED, messages.c.due <= due_by)
    by_key, counts = old.add_columns(func.count()).group_by(messages.c.filter_key_id), Counter[Queue]()
    for id_, number in snapshot.connection.execute(by_key) if queues else ():
        counts[queues[id_]] += number
    return counts


class _Queue:
    """Examines one queue that may have a problem."""

    def __init__(self, snapshot: Snapshot, team: str, queue: Queue, keys: dict[int, FilterKey]) -> None:
        self._snapshot, self._queue, self._keys = snapshot, queue, keys
        self._context = snapshot.context(team)
        self._facts, self._now = self._context.facts(queue), snapshot.now

    def polls_failing(self, stuck_after: int) -> Iterator[Problem]:
        failing = rules.lasting_poll_failures(self._facts)
        backlog = self._backlog(self._now) if failing and polls_all_fail(self._facts) else None
        # A consumer that failed and then exited is still the cause, for as long as messages wait.
        latest = max(each.last_active for each in self._facts.consumers) if backlog else self._now
        by_error = defaultdict(list)
        for client in failing:
            if client.last_active + max(stuck_after, POLL_SILENCE) >= latest:
                by_error[client.last_error].append(client)
        for clients in by_error.values():
            yield consumers.polls_failing(self._queue, clients, backlog, self._context)

    def consumer_stopped(self) -> Problem | None:
        pace = rules.pace_of(self._queue, self._context)
        began, quiet_since = (
            self._now - pace.period,
            rules.quiet_since(self._queue, pace.period, self._context),
        )
        if quiet_since > began or rules.may_have_unreported_polls(self._facts, quiet_since, self._now):
            return None
        if not self._backlog(began, pace.period) or self._worked_since(began):
            return None
        backlog = self._backlog(self._now, pace.period)
        return backlog and consumers.consumer_stopped(self._queue, backlog, pace, self._context)

    def _groups(self, *statuses: str) -> list[RuleGroup]:
        return [group for group in rule_groups(self._snapshot, self._keys) if group.stored_status in statuses]

    def _backlog(self, visible_by: int, period: int = 0) -> Backlog | None:
        """Returns the messages that have been visible, and not blocked, since this time."""
        blocked, exact, counts = self._blocked_groups(visible_by), True, []
        waiting = {id_: key for id_, key in self._keys.items() if _may_wait(key)}
        if ignores_failures(self._queue, self._context):
            # Lambda has deleted the messages that a reply listed as failed.
            waiting = {id_: key for id_, key in waiting.items() if not key.work.listed_as_failed}
        for group in rule_groups(self._snapshot, waiting):
            its_rules = rules.waiting_rules(
                group.stored_status, self._queue, self._context, visible_by, period, blocked
            )
            # Counting stops at a limit, which messages that are long gone must not use up.
            found = count_by_rule(self._snapshot, group._replace(rules=its_rules), self._now, only="waiting")
            exact &= sum(count.messages for count in found) < MAX_COUNTED
            counts += found
        if not counts:
            return None if blocked else self._waiting_publishes(visible_by)
        return Backlog(sum(each.messages for each in counts), exact, min(each.earliest for each in counts))

    def _waiting_publishes(self, visible_by: int) -> Backlog | None:
        """Returns the publishes that wait in the queue, if one has been visible since this time."""
        if not _may_hold_publishes(self._facts, self._now):
            return None
        waiting = list(waiting_in(self._queue, Linker(records_of(self._snapshot, self._context.team))))
        earliest = min((each.earliest for each in waiting), default=None)
        if earliest is None or earliest + self._context.delay(self._queue) > visible_by:
            return None
        exact = all(each.publishes < MAX_WAITING_COUNTED for each in waiting)
        return Backlog(sum(each.publishes for each in waiting), exact, earliest)

    def _blocked_groups(self, since: int) -> frozenset[int]:
        """Returns the FIFO groups that had a message in flight after this time."""
        ids = [id_ for group in self._groups(*_RECEIVED) for id_ in group.key_ids]
        if not ids or not self._queue.name.endswith(".fifo"):
            return frozenset()
        in_flight = meets([Range("due", since, queue_default=self._context.visibility_timeout(self._queue))])
        groups = select(messages.c.fifo_group).where(has_filter_key(ids), UNDELETED, in_flight).distinct()
        return frozenset(self._snapshot.connection.scalars(groups))

    def _worked_since(self, since: int) -> bool:
        if any(each.last_seen > since for each in self._facts.observed_consumers):
            return True
        received = {
            id_: key for id_, key in self._keys.items() if (key.current.name, "received") in key.counted
        }
        if self._any_seen(list(received), since):
            return True
        # A task framework may delete a message first, and then run its task for a long time.
        running = [
            id_
            for id_, key in received.items()
            if key.stored_status == "closed" and key.work.result == "outcome_due"
        ]
        began = since - self._context.visibility_timeout(self._queue)
        if rules.live_processes(self._facts, self._context):
            began = min(began, rules.long_job_began(self._facts, self._now))
        if self._any_seen(running, began):
            return True
        for group in self._groups(*_RECEIVED):
            its_rules = rules.working_rules(group.stored_status, self._queue, self._context, since)
            if count_by_rule(self._snapshot, group._replace(rules=its_rules), self._now, only="held"):
                return True
        return False

    def _any_seen(self, ids: list[int], after: int) -> bool:
        query = select(messages.c.last_seen).where(has_filter_key(ids), messages.c.last_seen > after).limit(1)
        return bool(ids) and self._snapshot.connection.scalar(query) is not None
