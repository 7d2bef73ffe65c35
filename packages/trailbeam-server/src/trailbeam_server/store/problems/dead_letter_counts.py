"""Counts the recorded dead letters in each dead-letter queue in which AWS counts any."""

from collections import defaultdict

from sqlalchemy import func, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.aws_counts import DeadLetterCount
from trailbeam_server.timeline.model.aws_facts import AwsFacts
from trailbeam_server.timeline.model.departures import DEPTH_LAG
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.conditions import RECEIVED_ON_SOURCE
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.coverage import source_queues
from trailbeam_server.timeline.rules.emptied import may_still_hold
from trailbeam_server.timeline.rules.redrives import move_periods
from trailbeam_server.timeline.rules.stuck import left_dead_letter_queue

from ..queries.redriven import rule_groups_with_copies
from ..queries.snapshot import Snapshot
from ..queries.stuck_sql import MAX_COUNTED, count_by_rule, has_filter_key
from ..schema import messages


def dead_letter_counts(snapshot: Snapshot, team: str) -> list[DeadLetterCount]:
    context = snapshot.context(team)
    holding = {
        queue: facts.aws
        for queue, facts in context.queues.items()
        if facts.aws and may_still_hold(facts, context.now)
    }
    if not holding:
        return []
    keys: defaultdict[str, dict[int, FilterKey]] = defaultdict(dict)
    for id_, key in snapshot.filter_keys.items():
        if key.team == team and (dlq := _dead_letter_queue(key, context)):
            keys[dlq.name][id_] = key
    of_subscriptions = {
        queue._replace(name=seen.value.dead_letter_queue)
        for queue, facts in context.queues.items()
        for seen in (facts.aws.subscriptions if facts.aws else ())
        if seen.value.dead_letter_queue and seen.ended is None
    }
    return [
        _count(
            snapshot, context, dlq, aws, {id_: key for id_, key in keys[dlq.name].items() if _is_in(key, dlq)}
        )
        for dlq, aws in sorted(holding.items())
        if source_queues(dlq, context) or dlq in of_subscriptions
    ]


def _dead_letter_queue(key: FilterKey, context: ReadContext) -> Queue | None:
    if key.current != key.source:
        return key.current
    return context.dead_letter_queue(key.source) if key.stored_status in RECEIVED_ON_SOURCE else None


def _is_in(key: FilterKey, dlq: Queue) -> bool:
    return dlq.may_be(key.current._replace(name=dlq.name))


def _count(
    snapshot: Snapshot, context: ReadContext, dlq: Queue, aws: AwsFacts, keys: dict[int, FilterKey]
) -> DeadLetterCount:
    facts, counted = context.facts(dlq), aws.depth.total if aws.depth else 0
    lagging_since = aws.last_held - DEPTH_LAG
    # A purge takes up to a minute. Neither it nor a move task says when each message left.
    ends = [end + DEPTH_LAG for _, end in facts.purges] + [task.end for task in move_periods(facts)]
    being_emptied = max(ends, default=0) > lagging_since
    named = just_left = 0
    for group in rule_groups_with_copies(snapshot, keys):
        found = count_by_rule(snapshot, group, context.now, only="dead_lettered")
        number = sum(each.messages for each in found)
        # Counting stops at a limit, past which nothing shows that AWS counts more.
        named += number if number < MAX_COUNTED else max(number, counted)
        for each in count_by_rule(snapshot, group, context.now, only="gone") if being_emptied else ():
            if left_dead_letter_queue(each.rule, group.stored_status) and each.rule.gone_by != "expired":
                just_left += each.messages
    if deleted := [id_ for id_, key in keys.items() if key.stored_status == "closed"]:
        lately = select(func.count()).where(has_filter_key(deleted), messages.c.last_seen > lagging_since)
        just_left += snapshot.connection.scalar(lately) or 0
    return DeadLetterCount(
        dlq,
        sorted(source_queues(dlq, context)),
        counted,
        named,
        just_left,
        aws.is_fresh("attributes", context.now),
        aws.last_held,
        aws.held_since or aws.last_held,
        aws.last_grew,
    )
