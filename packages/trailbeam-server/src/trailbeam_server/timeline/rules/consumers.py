"""Rules about a queue's consumers as a whole: whether they have stopped, or are falling behind.

A consumer may poll once an hour, scale to zero or run one long job. So these rules measure time in
periods that fit the queue, and count only messages that the records show to be waiting.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ..model.activity import KEPT_MINUTES, MINUTE
from ..model.queue_facts import QueueClient, QueueFacts
from ..model.status import Gap
from ..model.step import Queue
from ..model.times import DAY, SECOND
from .conditions import Among, Condition, Range, StoredStatus
from .context import ReadContext
from .liveness import silent_processes
from .stuck import MAX_GAPS, POLL_SILENCE, Rule, stuck_rules
from .timeouts import MAX_VISIBILITY_S

# Polls are reported every 30 s, and one can last 20 s.
POLL_REPORT_DELAY = 60 * SECOND
MIN_HISTORY = DAY
GROWTH = 1.5
GROWING_PERIODS = 3
# A wait that has fallen below this share of an earlier one is not growing. Smaller dips are noise.
_DIP = 0.8
# These errors do not pass by themselves, so one failed poll is enough.
_LASTING_ERRORS = ("accessdenied", "nonexistentqueue", "queuedoesnotexist", "kms", "invalidclienttoken")


class Pace(NamedTuple):
    """How a queue's consumers have behaved so far."""

    period: int
    longest_pause: int
    short_history: bool  # under a day, so a longer pause may yet prove normal


def pace_of(queue: Queue, context: ReadContext) -> Pace:
    """Returns the pace of a queue that has a recorded consumer."""
    facts = context.facts(queue)
    # A loss with no count stands for many older ones, and may span real pauses.
    gaps = [gap for gap in _consumer_gaps(queue, context) if gap.cause == "server_down" or gap.lost_spans]
    # Lambda polls all the time, unrecorded, so it has paused only while a message waited.
    waits = facts.lambda_waits if only_lambda_consumes(facts) else None
    pause = facts.activity.longest_pause(((gap.start, gap.end) for gap in gaps), during=waits)
    window_s = max((each.batching_window_s or 0 for each in facts.settings.mappings or ()), default=0)
    period = max(int(context.settings.stuck_after_s * SECOND), window_s * SECOND, 2 * pause)
    return Pace(period, pause, context.now - min(each.first_seen for each in facts.consumers) < MIN_HISTORY)


def only_lambda_consumes(facts: QueueFacts) -> bool:
    """Whether a queue's consumers in its last 7 days of activity were all Lambda event source mappings."""
    since = (facts.last_polled or 0) - KEPT_MINUTES * MINUTE
    return all(each.via_lambda for each in facts.consumers if each.last_seen > since)


def lasting_poll_failures(facts: QueueFacts) -> list[QueueClient]:
    """Returns the consumers whose polls fail, leaving out what may be a brief network fault."""
    return [
        client
        for client in facts.failing_consumers
        if client.last_active - client.failing_since >= POLL_REPORT_DELAY
        or any(name in (client.last_error or "").lower() for name in _LASTING_ERRORS)
    ]


def _consumer_gaps(queue: Queue, context: ReadContext) -> list[Gap]:
    """Returns the gaps that may hide a poll or a receive, oldest first."""
    clients = context.facts(queue).clients
    producers_only = {each.service_name for each in clients if each.role == "producer"} - {
        each.service_name for each in clients if each.role == "consumer"
    }
    gaps = [
        gap
        for gap in context.gaps_on(queue)
        if not gap.outcomes_only and (gap.service_name is None or gap.service_name not in producers_only)
    ]
    return sorted(gaps, key=lambda gap: gap.start)


def quiet_since(queue: Queue, period: int, context: ReadContext) -> int:
    """Returns the time since which the queue is known to have had no poll."""
    since = context.facts(queue).last_polled or 0
    for gap in _consumer_gaps(queue, context):
        # A gap that began after a whole period of silence does not explain that silence.
        if gap.start < since + period:
            since = max(since, gap.end)
    return since


def may_have_unreported_polls(facts: QueueFacts, since: int, now: int) -> bool:
    said_goodbye = bool(facts.processes) and all(each.stopped for each in facts.processes.values())
    return now - since < POLL_REPORT_DELAY and not said_goodbye


def waiting_rules(
    stored_status: StoredStatus,
    queue: Queue,
    context: ReadContext,
    visible_by: int,
    period: int,
    blocked_groups: frozenset[int],
) -> list[Rule]:
    """Returns rules that give `waiting` only to a message that has been visible since `visible_by`."""
    facts = context.facts(queue)
    earliest = facts.last_empty_poll.time if facts.last_empty_poll else -1
    cases: list[tuple[Condition, ...]] = [()]
    if stored_status == "unreceived" and not any(each.filtered for each in facts.settings.mappings or ()):
        default = context.delay(queue)
        if facts.newest_receive and facts.newest_receive.sent_before:
            # One that much later messages overtook was probably received without a record.
            overtaken = facts.newest_receive.sent_before - int(context.settings.stuck_after_s * SECOND)
            earliest = max(earliest, overtaken)
    elif stored_status in ("held", "failing"):
        default, cases = context.visibility_timeout(queue), _back_on_queue(stored_status, queue, context)
    else:
        return [Rule("unobserved")]
    rules = [rule for rule in stuck_rules(stored_status, queue, context) if rule.has_left]
    since, gaps = quiet_since(queue, period, context), _consumer_gaps(queue, context)
    earliest = max([earliest, *(gap.end for gap in gaps if gap.end <= since)])
    later = [gap for gap in gaps if gap.end > since]
    periods = [(gap.start, gap.end) for gap in later[-MAX_GAPS:]]
    if older := later[:-MAX_GAPS]:
        periods.append((older[0].start, max(gap.end for gap in older)))
    rules += [Rule("unobserved", (Range("due", start - period, end + 1, default),)) for start, end in periods]
    visible: list[Condition] = [Range("due", earliest, visible_by + 1, default)]
    if blocked_groups:
        visible.append(Among("fifo_group", blocked_groups, wanted=False))
    return [*rules, *(Rule("waiting", (*visible, *case)) for case in cases), Rule("unobserved")]


def _back_on_queue(
    stored_status: StoredStatus, queue: Queue, context: ReadContext
) -> list[tuple[Condition, ...]]:
    """Returns each set of conditions under which a received message is visible again, once it is due."""
    facts, limit = context.facts(queue), context.receive_limit(queue)
    within_limit = (Range("receive_count", high=limit),) if limit else ()
    known_timeout = (
        (Range("uses_queue_default", 0, 1),) if facts.settings.visibility_timeout_s is None else ()
    )
    # No poll can then have moved it to a dead-letter queue. This is not known on Lambda, where `holder` is 0.
    not_polled_for = Range("due", facts.last_polled or 0, queue_default=context.visibility_timeout(queue))
    off_lambda = Among("holder", frozenset([0]), wanted=False)
    cases: list[tuple[Condition, ...]] = [(not_polled_for, off_lambda, *known_timeout)]
    # However long an unknown timeout is, the process that had the message will not finish with it.
    if known_timeout and (ended := frozenset(facts.processes) - live_processes(facts, context)):
        cases.append((not_polled_for, Among("holder", ended | {-id_ for id_ in ended})))
    if limit and stored_status == "failing":
        cases.append((Range("handler_running", 0, 1), *known_timeout))
    return [(*case, *within_limit) for case in cases]


def live_processes(facts: QueueFacts, context: ReadContext) -> frozenset[int]:
    silent = silent_processes(facts, context)
    return frozenset(id_ for id_, each in facts.processes.items() if not each.stopped and id_ not in silent)


def long_job_began(facts: QueueFacts, now: int) -> int:
    """Returns the earliest that a job can have begun, if it is what keeps a live consumer from polling."""
    return max((facts.last_polled or 0) - POLL_SILENCE, now - MAX_VISIBILITY_S * SECOND)


def working_rules(stored_status: StoredStatus, queue: Queue, context: ReadContext, since: int) -> list[Rule]:
    """Returns rules that give `held` to a message on which work may have gone on after `since`."""
    facts = context.facts(queue)
    live = live_processes(facts, context)
    rules = []
    if ended := frozenset(facts.processes) - live:
        rules.append(Rule("unobserved", (Among("holder", ended),)))
    within_timeout = Range("due", since, queue_default=context.visibility_timeout(queue))
    if stored_status == "held":
        rules.append(Rule("held", (within_timeout,)))
    else:
        rules.append(Rule("held", (within_timeout, Range("holder", 1))))
        rules.append(Rule("held", (within_timeout, Range("handler_running", 1))))
    if live and facts.settings.visibility_timeout_s is None:
        began = Range("last_received", long_job_began(facts, context.now))
        rules.append(Rule("held", (Range("uses_queue_default", 1), Among("holder", live), began)))
    return [*rules, Rule("unobserved")]


def growth_began(waits: Sequence[float], steps_per_period: int, min_wait: float) -> int | None:
    """Returns the index from which the wait grew by half in each of three periods, and has not fallen since.

    A backlog that grows at a steady rate does so only at first, so this searches all of `waits`, which
    are evenly spaced. Growth to less than a twentieth of `min_wait` is noise.
    """
    if not waits or waits[-1] < max(min_wait, _DIP * max(waits[-GROWING_PERIODS * steps_per_period :])):
        return None
    lowest_from = list(accumulate(reversed(waits), min))[::-1]
    for start in range(len(waits) - GROWING_PERIODS * steps_per_period):
        ends = [start + n * steps_per_period for n in range(1, GROWING_PERIODS + 1)]
        if all(
            waits[end] >= max(GROWTH * waits[end - steps_per_period], min_wait / 20)
            and lowest_from[end] >= _DIP * waits[end]
            for end in ends
        ):
            return start
    return None


def long_growth_began(waits: Sequence[float], steps_per_period: int, period: int) -> int | None:
    """Returns the index from which the wait grew as much as `growth_began` asks, but less evenly.

    Steady growth only just meets that rule, so one uneven period would hide it for good. In return, the
    wait must have been over a fifth of a period for three periods, and risen by half a period in them.
    """
    recent = waits[-1 - GROWING_PERIODS * steps_per_period :]
    if min(recent) < period / 5 or waits[-1] < max(recent[0] + period / 2, _DIP * max(recent)):
        return None
    calm = max(min(waits), period / 20)
    start = max(index for index, wait in enumerate(waits) if wait <= calm)
    return start if waits[-1] >= GROWTH**GROWING_PERIODS * waits[start] else None
