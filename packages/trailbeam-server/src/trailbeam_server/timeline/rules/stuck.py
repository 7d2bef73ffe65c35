"""Why a message that is not deleted is still there.

`stuck_rules` gives the rules for all messages of one queue and stored status, as `conditions.py` describes.
"""

from typing import Literal, NamedTuple

from ..model.queue_facts import QueueFacts
from ..model.status import Gap
from ..model.step import Queue
from ..model.times import SECOND
from . import emptied
from .conditions import FAILING_FROM, Among, Condition, Range, StoredStatus, StuckColumns, stored_status_of
from .context import DEFAULT_VISIBILITY_S, ReadContext
from .digest import Digest
from .links import lingering_link
from .liveness import lost_with_process
from .redrives import moved_by_task

StuckReason = Literal["failing", "held", "dead_lettered", "waiting", "delayed", "unobserved", "gone"]

# The reasons that `stuck_rules` and `copied_rule` can give for each stored status.
_ALWAYS: frozenset[StuckReason] = frozenset(["unobserved", "gone"])
POSSIBLE_REASONS: dict[StoredStatus, frozenset[StuckReason]] = {
    "closed": frozenset(),
    "unreceived": _ALWAYS | {"waiting", "delayed"},
    "unmatched": _ALWAYS,
    "held": _ALWAYS | {"held", "dead_lettered"},
    "held_by_lambda": _ALWAYS | {"held", "dead_lettered"},
    "failing": _ALWAYS | {"failing", "dead_lettered"},
    "dead_lettered": _ALWAYS | {"dead_lettered"},
}

# Consumers report their polls every 30 s. After this long without a report, none is polling.
POLL_SILENCE = 120 * SECOND
# An SDK keeps its records through an outage this long, unless its process ends meanwhile.
SDK_RETRY_TIME = 300 * SECOND
MAX_GAPS = 20
MAX_BLOCKERS = 200


class Rule(NamedTuple):
    reason: StuckReason
    when: tuple[Condition, ...] = ()  # all of them must hold
    overdue: bool = False  # `held`, and its visibility timeout has ended
    # `emptied`: AWS counts none. `deleted`: the queue itself was deleted.
    gone_by: Literal["purged", "expired", "redriven", "emptied", "deleted"] | None = None
    silent: bool = False  # `unobserved`, because a consumer went silent and has probably deleted it
    moved: bool = False  # it used up its receive limit, so SQS has probably moved it to a dead-letter queue

    @property
    def has_left(self) -> bool:
        """Whether a message to which this rule applies is probably no longer on its queue."""
        return self.moved or self.reason == "gone" or self.silent


def copied_rule(stored_status: StoredStatus, when: tuple[Condition, ...] = ()) -> Rule:
    """Returns the rule for a dead letter whose copy shows that a move task has taken it."""
    return Rule("gone", when, gone_by="redriven", moved=stored_status != "dead_lettered")


def left_dead_letter_queue(rule: Rule, stored_status: StoredStatus) -> bool:
    return rule.reason == "gone" and (rule.moved or stored_status == "dead_lettered")


class Evaluation(NamedTuple):
    """One message's stored values, and the stuck rule that holds for them."""

    digest: Digest  # keeps it alive, since the cache goes by its `id()`
    stored_status: StoredStatus
    columns: StuckColumns
    queue: Queue
    rule: Rule | None


def evaluate(digest: Digest, context: ReadContext) -> Evaluation:
    """Applies the stuck rules to a message. A summary needs this several times, so it is cached."""
    found: Evaluation | None = context.cache.get(id(digest))
    if found is None:
        stored_status, columns = stored_status_of(digest)
        queue = digest.queue(digest.current_queue)
        rule = (
            None
            if stored_status == "closed"
            else first_rule(stuck_rules(stored_status, queue, context), columns)
        )
        if rule and not left_dead_letter_queue(rule, stored_status) and moved_by_task(digest, context):
            rule = copied_rule(stored_status)
        found = context.cache[id(digest)] = Evaluation(digest, stored_status, columns, queue, rule)
    return found


def stuck_rule(digest: Digest, context: ReadContext) -> Rule | None:
    """Returns the rule that holds for a message, however young it is, or None if it is deleted."""
    return evaluate(digest, context).rule


def first_rule(rules: list[Rule], columns: StuckColumns) -> Rule:
    for rule in rules:
        if columns.meets(rule.when):
            break
    return rule


def stuck_rules(stored_status: StoredStatus, queue: Queue, context: ReadContext) -> list[Rule]:
    """Returns rules in order. The first that holds gives the reason. The last one always holds.

    They leave out `copied_rule`, which depends on other messages.
    """
    key = "stuck", stored_status, queue
    if key not in context.cache:
        rules = _rules(stored_status, queue, context)
        needs_groups = queue.name.endswith(".fifo") and any(rule.silent for rule in rules)
        if needs_groups and (blocked := _blocked_groups(queue, context)):
            # A poll does not return a message that waits behind another of its group.
            not_blocked = Among("fifo_group", blocked, wanted=False)
            rules = [rule._replace(when=(*rule.when, not_blocked)) if rule.silent else rule for rule in rules]
        context.cache[key] = rules
    cached: list[Rule] = context.cache[key]
    return cached


def _rules(stored_status: StoredStatus, queue: Queue, context: ReadContext) -> list[Rule]:
    rules = _probably_moved(stored_status, queue, context) + _gone(stored_status, queue, context)
    rules += [
        Rule("unobserved", when, silent=True) for when in lost_with_process(stored_status, queue, context)
    ]
    match stored_status:
        case "dead_lettered" | "failing":
            return [*rules, Rule(stored_status)]
        case "unmatched":
            return [*rules, Rule("unobserved")]
        case "unreceived":
            return rules + _while_unreceived(queue, context)
        case _:
            return rules + _while_held(stored_status, queue, context)


def _blocked_groups(queue: Queue, context: ReadContext) -> frozenset[int]:
    """Returns the FIFO groups that a retried or extended message still blocks."""
    ids = [id_ for _, id_ in context.lookup.linked(lingering_link(queue), MAX_BLOCKERS)]
    rules: dict[StoredStatus, list[Rule]] = {}
    groups = set()
    for digest in context.lookup.digests(ids).values():
        stored_status, columns = stored_status_of(digest)
        if stored_status == "closed":
            continue
        if stored_status not in rules:
            rules[stored_status] = _rules(stored_status, queue, context)
        if first_rule(rules[stored_status], columns).reason in ("held", "failing"):
            groups.add(columns.fifo_group)
    return frozenset(groups)


def visible_from(digest: Digest, context: ReadContext) -> int:
    """Returns when the delay of a message that was only sent ends."""
    columns = evaluate(digest, context).columns
    return columns.due + columns.uses_queue_default * context.delay(digest.queue(digest.source_queue))


def probably_dead_lettered(digest: Digest, context: ReadContext) -> bool:
    """Whether SQS has probably moved it, unseen. This stays true after it has left the dead-letter queue."""
    rule = stuck_rule(digest, context)
    return rule is not None and rule.moved


def may_be_dead_lettered(digest: Digest, context: ReadContext) -> bool:
    """Whether it failed and stopped coming back, on a queue whose receive limit is unknown."""
    _, _, columns, queue, rule = evaluate(digest, context)
    if rule is None or rule.reason != "failing" or context.receive_limit(queue) or digest.latest is None:
        return False
    visible = columns.due + columns.uses_queue_default * context.visibility_timeout(queue)
    if context.now < max(visible, columns.last_seen + _stuck_after(context)):
        return False
    # SQS moves a message only when it would be received again. Lambda's empty polls are not recorded.
    return digest.latest.receive.via_lambda or (context.facts(queue).last_polled or 0) > visible


def _limit_used_up(
    stored_status: StoredStatus, queue: Queue, context: ReadContext
) -> list[tuple[Range, ...]]:
    """Returns each set of conditions under which a message's last allowed delivery is over."""
    limit = context.receive_limit(queue)
    if not limit or stored_status in ("unreceived", "unmatched", "dead_lettered"):
        return []
    if stored_status != "failing" and limit >= FAILING_FROM:
        return []
    timeout_s = context.facts(queue).settings.visibility_timeout_s
    over = Range("receive_count", limit), _timeout_over(stored_status, (timeout_s or 0) * SECOND, context)
    # A running handler may yet delete it, and an unknown timeout may not have ended, so those wait longer.
    certain = [Range("handler_running", 0, 1)]
    if timeout_s is None:
        certain.append(Range("uses_queue_default", 0, 1))
    waited, facts = context.now - _stuck_after(context) + 1, context.facts(queue)
    # Once the queue has read empty or been deleted, there is nothing more to wait for.
    quiet = Range("last_seen", high=max(waited, emptied.emptied_before(facts), facts.deleted_at or 0))
    return [(*over, *certain), (*over, quiet)]


def _probably_moved(stored_status: StoredStatus, queue: Queue, context: ReadContext) -> list[Rule]:
    """Returns the rules for a message that has used up its queue's receive limit."""
    used_up = _limit_used_up(stored_status, queue, context)
    if not used_up:
        return []
    source, dlq = context.facts(queue), context.dead_letter_facts(queue)
    timeout = context.visibility_timeout(queue)

    def moved_before(time: int) -> Range:
        return Range("due", high=time, queue_default=timeout)

    # SQS moves a message only once its last visibility timeout has ended. The source can remove it first.
    purged_first = [
        Rule(
            "gone",
            (Range("last_received", high=start), Range("due", start, queue_default=timeout)),
            gone_by="purged",
        )
        for start, _ in source.purges
    ]
    rules = [
        Rule("gone", (Range("age_when_due", source.retention, queue_default=timeout),), gone_by="expired")
    ]
    # After the move, the dead-letter queue's purges and retention apply.
    is_fifo = queue.name.endswith(".fifo")
    # Retention counts from the first send on a standard queue, and starts again at the move on a FIFO queue.
    arrived = Range("due", queue_default=timeout)
    kept_from = arrived if is_fifo else Range("first_seen")
    if dlq.aws:
        columns = _Columns(arrived, arrived, kept_from)
        by_aws = _taken_by_tasks(dlq, columns, source)
        by_aws += _read_empty(dlq, columns, emptied.dead_letters_emptied_before(source, dlq, is_fifo))
        rules += [rule._replace(moved=True) for rule in by_aws]
    if dlq.purges:
        rules.append(Rule("gone", (moved_before(dlq.purges[-1][0]),), gone_by="purged", moved=True))
    if redriven := _redriven_at(dlq, queue):
        rules.append(Rule("gone", (moved_before(redriven),), gone_by="redriven", moved=True))
    expired = kept_from._replace(high=(dlq.deleted_at or context.now) - dlq.retention)
    rules.append(Rule("gone", (expired,), gone_by="expired", moved=True))
    if dlq.deleted_at:
        in_a_deleted_queue = moved_before(emptied.arrived_before(source, dlq.deleted_at))
        if source.deleted_at:
            in_a_deleted_queue = Range("last_received", high=max(source.deleted_at, dlq.deleted_at))
        rules.append(Rule("gone", (in_a_deleted_queue,), gone_by="deleted", moved=True))
    rules.append(Rule("dead_lettered", moved=True))
    rules = purged_first + [rule._replace(when=(*when, *rule.when)) for rule in rules for when in used_up]
    # A message that has not been quiet for long had still moved before the source could remove it.
    at_limit = used_up[0][0]
    if source.purges:
        rules.append(Rule("dead_lettered", (at_limit, moved_before(source.purges[-1][0])), moved=True))
    past_retention = Range("first_seen", high=context.now - source.retention)
    outlived = Range("age_when_due", high=source.retention, queue_default=timeout)
    return [*rules, Rule("dead_lettered", (at_limit, past_retention, outlived), moved=True)]


def _gone(stored_status: StoredStatus, queue: Queue, context: ReadContext) -> list[Rule]:
    facts, rules = context.facts(queue), []
    # A FIFO message's retention starts again at its move, which was no later than it was last seen.
    restarted = stored_status == "dead_lettered" and queue.name.endswith(".fifo")
    kept_from = Range("last_seen" if restarted else "first_seen")
    if facts.aws:
        columns = _Columns(Range("last_seen"), Range("last_received"), kept_from)
        if stored_status == "dead_lettered":
            # A move task leaves a message that is in flight.
            visible = Range("due", queue_default=context.visibility_timeout(queue))
            rules += _taken_by_tasks(facts, columns._replace(held_at=visible))
        rules += _read_empty(facts, columns, emptied.emptied_before(facts))
    if facts.purges:
        # A purge also removes messages in flight, whose consumers go on recording steps.
        rules.append(Rule("gone", (Range("last_received", high=facts.purges[-1][0]),), gone_by="purged"))
    if (redriven := _redriven_at(facts, queue)) and facts.last_empty_poll:
        queue_default = (
            context.delay(queue) if stored_status == "unreceived" else context.visibility_timeout(queue)
        )
        visible = Range("due", high=facts.last_empty_poll.time, queue_default=queue_default)
        rules.append(Rule("gone", (Range("last_seen", high=redriven), visible), gone_by="redriven"))
    if facts.deleted_at:
        expired_first = kept_from._replace(high=facts.deleted_at - facts.retention)
        rules.append(Rule("gone", (expired_first,), gone_by="expired"))
        rules.append(Rule("gone", (Range("last_received", high=facts.deleted_at),), gone_by="deleted"))
    expired = kept_from._replace(high=context.now - facts.retention)
    return [*rules, Rule("gone", (expired,), gone_by="expired")]


class _Columns(NamedTuple):
    """The columns, as ranges with no bounds yet, that date a message's stay on one queue."""

    held_at: Range  # the latest time at which it is known to have been there
    purged_after: Range  # any later purge removes it
    kept_from: Range  # the queue's retention counts from this


def _taken_by_tasks(dlq: QueueFacts, columns: _Columns, source: QueueFacts | None = None) -> list[Rule]:
    """Returns rules for the messages that completed move tasks took.

    For probable dead letters, `source` is the queue that they had to leave first.
    """
    rules = []
    for start in emptied.completed_move_tasks(dlq):
        when = [columns.held_at._replace(high=emptied.arrived_before(source, start) if source else start)]
        when.append(columns.kept_from._replace(low=start - dlq.retention))
        when += [columns.purged_after._replace(low=purge) for purge, _ in dlq.purges if purge < start][-1:]
        rules.append(Rule("gone", tuple(when), gone_by="redriven"))
    return rules


def _read_empty(facts: QueueFacts, columns: _Columns, before: int) -> list[Rule]:
    """Returns rules for messages that AWS no longer counts.

    A purge or expiry explains only those that the queue still held at the time.
    """
    if facts.aws is None or not before:
        return []
    rules = []
    for start, end in facts.aws.departures.held_periods:
        held = columns.held_at._replace(low=start)
        if purges := [purge for purge, _ in facts.purges if start <= purge < end]:
            rules.append(
                Rule("gone", (held, columns.purged_after._replace(high=purges[-1])), gone_by="purged")
            )
        expired = columns.kept_from._replace(high=end - facts.retention)
        rules.append(Rule("gone", (held, expired), gone_by="expired"))
    return [*rules, Rule("gone", (columns.held_at._replace(high=before),), gone_by="emptied")]


def _redriven_at(facts: QueueFacts, queue: Queue) -> int | None:
    """Returns the start of the latest move task after which a long poll found the queue empty.

    A move task alone proves nothing, since it can be cancelled or run for hours. Nor does an empty poll
    of a FIFO queue, where one message in flight hides the rest of its group.
    """
    if facts.last_empty_poll is None or queue.name.endswith(".fifo"):
        return None
    return max((start for start, end in facts.redrives if end < facts.last_empty_poll.time), default=None)


def _stuck_after(context: ReadContext) -> int:
    return int(context.settings.stuck_after_s * SECOND)


def _timeout_over(stored_status: StoredStatus, queue_timeout: int, context: ReadContext) -> Range:
    lambda_timeout_s = context.settings.lambda_timeout_s
    if stored_status == "held_by_lambda" and lambda_timeout_s is not None:
        return Range("last_seen", high=context.now - int(lambda_timeout_s * SECOND))
    return Range("due", high=context.now, queue_default=queue_timeout)


def _gaps(queue: Queue, context: ReadContext) -> tuple[list[Gap], list[Gap]]:
    """Returns the latest server restarts, which lose few records or none, and then all other gaps."""
    restarts: list[Gap] = []
    others: list[Gap] = []
    for gap in sorted(context.gaps_on(queue), key=lambda gap: gap.end):
        if not gap.outcomes_only:
            brief = gap.cause == "server_down" and gap.end - gap.start < SDK_RETRY_TIME
            (restarts if brief else others).append(gap)
    return restarts[-MAX_GAPS:], others


def _while_unreceived(queue: Queue, context: ReadContext) -> list[Rule]:
    now, delay = context.now, context.delay(queue)
    # A consumer whose polls fail is still there, and would have recorded a receive.
    consumers = [client.last_active for client in context.facts(queue).clients if client.role == "consumer"]
    if not consumers:
        return [Rule("unobserved")]
    rules = []
    if (watched_until := max(consumers) + POLL_SILENCE) < now:
        rules.append(Rule("unobserved", (Range("last_seen", watched_until),)))
    # A send that seems to lie ahead comes from a fast clock, which is no delay.
    rules.append(
        Rule("delayed", (Range("due", now + 1, queue_default=delay), Range("first_seen", high=now + 1)))
    )
    restarts, others = _gaps(queue, context)
    if others:
        rules.append(Rule("unobserved", (Range("last_seen", high=others[-1].end + 1),)))
    # A restart explains nothing about a message that was already stuck before it.
    stuck_within = DEFAULT_VISIBILITY_S * SECOND + _stuck_after(context)
    for gap in restarts:
        not_yet_stuck = Range("due", gap.start - stuck_within, queue_default=delay)
        rules.append(Rule("unobserved", (Range("last_seen", high=gap.end + 1), not_yet_stuck)))
    return [*rules, Rule("waiting")]


def _while_held(stored_status: StoredStatus, queue: Queue, context: ReadContext) -> list[Rule]:
    timeout = context.visibility_timeout(queue)
    restarts, others = _gaps(queue, context)
    # For each gap: the earliest last step that it can explain, its start and its end.
    periods = [(gap.start - SDK_RETRY_TIME, gap.start, gap.end) for gap in restarts]
    periods += [(-1, gap.start, gap.end) for gap in others[-MAX_GAPS:]]
    if older := others[:-MAX_GAPS]:
        periods.append((-1, min(gap.start for gap in older), older[-1].end))
    rules = []
    for since, start, end in periods:
        # A gap explains a missing delete only if it began before the message was stuck and overdue.
        not_yet_stuck = Range("due", start - _stuck_after(context), queue_default=timeout)
        rules.append(Rule("unobserved", (Range("last_seen", since, end + 1), not_yet_stuck)))
    return [
        *rules,
        Rule("held", (_timeout_over(stored_status, timeout, context),), overdue=True),
        Rule("held"),
    ]
