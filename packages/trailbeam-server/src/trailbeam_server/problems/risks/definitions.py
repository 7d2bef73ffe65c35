"""Every risk. Each function runs for every queue, so it checks the settings before it reads any records."""

from collections import Counter
from math import ceil

from trailbeam_server.timeline.findings.phrases import TIMEOUT_MARGIN, counted, listed, seconds
from trailbeam_server.timeline.model.aws_facts import AwsFacts
from trailbeam_server.timeline.model.queue_facts import MAX_RETENTION_S
from trailbeam_server.timeline.model.times import MILLISECOND, duration, iso
from trailbeam_server.timeline.response import queue_counts
from trailbeam_server.timeline.response.version_figures import is_figure
from trailbeam_server.timeline.rules.stuck import POLL_SILENCE
from trailbeam_server.timeline.rules.timeouts import MAX_VISIBILITY_S

from ..answers import Fix
from .evidence import Definition, Expiring, Figure, Risk, Subject

NEAR_TIMEOUT = 0.8
# The p99 is taken from only the latest hours that hold this many messages, so that a fix soon shows.
ENOUGH_MESSAGES = 1000
# AWS advises both of these, the first so that Lambda can retry an invocation that was throttled.
FUNCTION_TIMEOUTS_PER_VISIBILITY = 6
ADVISED_RECEIVE_LIMIT = 5


def _messages_expiring(subject: Subject) -> Risk | None:
    groups = sorted(each for each in subject.records.expiring(subject.queue) if _may_be_there(each, subject))
    if not groups:
        return None
    first, total = groups[0], sum(each.messages for each in groups)
    retentions = {each.holder.name: each.retention_s for each in groups}
    fixes = [
        Fix(name, "MessageRetentionPeriod", MAX_RETENTION_S)
        for name, retention_s in retentions.items()
        if retention_s < MAX_RETENTION_S
    ]
    actions = [
        "get a consumer to finish them"
        if each.what == "waiting"
        else f"fix their cause and redrive {each.holder.name}"
        for each in groups
    ]
    next_step = f"Before the deadline, {listed(list(dict.fromkeys(actions)))}. "
    if fixes:
        names = listed([each.queue for each in fixes])
        next_step += f"To gain time, set MessageRetentionPeriod on {names} to {MAX_RETENTION_S} (14 days)."
    else:
        next_step += "SQS cannot keep them longer than the 14 days that are set."
    deadline = f"{iso(first.deadline)[:16].replace('T', ' ')} UTC"
    # A message with neither a recorded send nor a SentTimestamp is at least as old as its first record.
    when = f"may expire as early as {deadline}" if first.earliest_possible else f"expires by {deadline}"
    return Risk(
        f"{listed([_describe(each) for each in groups])}; {'it' if total == 1 else 'the first'} {when}",
        next_step,
        {
            "messages": Figure("Messages about to expire", total),
            "retention_s": Figure(f"Retention of {first.holder.name}", first.retention_s),
        },
        fixes,
        [name for name in retentions if name != subject.queue.name],
        first.deadline,
    )


def _may_be_there(group: Expiring, subject: Subject) -> bool:
    facts = subject.context.facts(group.holder)
    depth = facts.fresh_depth(subject.context.now)
    return not facts.deleted_at and (not depth or depth.total > 0)


def _describe(group: Expiring) -> str:
    if group.what == "waiting":
        return counted(group.messages, "waiting message")
    probably = "probably " if group.what == "probable_dead_letters" else ""
    return f"{counted(group.messages, 'dead letter')} {probably}in {group.holder.name}"


def _mapping_ignores_failures(subject: Subject) -> Risk | None:
    mappings = [each for each in subject.settings.mappings or () if each.enabled]
    # No record says which mapping a reply went to, so all may have gone to one that does read it.
    if not mappings or any(each.reports_item_failures for each in mappings):
        return None
    figure = queue_counts.REPLY_WITH_FAILURE_LIST
    hours = subject.records.hourly_counts(subject.queue, lambda name: name == figure)
    messages = sum(hour[figure] for hour in hours)
    if messages <= 0:
        return None
    functions = sorted({each.function for each in mappings})
    return Risk(
        f"the handler returns batchItemFailures ({counted(messages, 'message')} handled in the last day), "
        f"but the mapping to {listed(functions)} lacks ReportBatchItemFailures",
        f'Set FunctionResponseTypes to ["ReportBatchItemFailures"] on the mapping to {listed(functions)}.',
        {"messages": Figure("Messages handled with such a reply in the last day", messages)},
        [
            Fix(subject.queue.name, "FunctionResponseTypes", ["ReportBatchItemFailures"], function)
            for function in functions
        ],
    )


def _mapping_disabled(subject: Subject) -> Risk | None:
    mappings, now = subject.settings.mappings, subject.context.now
    if not mappings or any(each.enabled for each in mappings):
        return None
    # Another consumer may have taken over, or the mapping was enabled after its settings were read.
    observed = [each.last_seen for each in subject.facts.observed_consumers]
    if max([subject.facts.last_polled or 0, *observed]) + POLL_SILENCE > now:
        return None
    aws = subject.facts.aws or AwsFacts()
    is_stale = "mappings" in aws.read_at and not aws.is_fresh("mappings", now)
    if is_stale or any(pipe.running for pipe in aws.pipes):
        return None
    depth = aws.fresh_depth(now)
    messages = depth.visible if depth else subject.records.undeleted(subject.queue)
    if not messages:
        return None
    functions = sorted({each.function for each in mappings})
    held = (
        f"AWS counts {counted(messages, 'message')}"
        if depth
        else f"{counted(messages, 'message has', 'messages have')} no recorded delete"
    )
    which = "its only mapping" if len(mappings) == 1 else "each of its mappings"
    return Risk(
        f"{held}, and {which}, to {listed(functions)}, is disabled",
        f"Set Enabled to true on the mapping to {listed(functions)}, unless the pause is meant.",
        {"aws_messages" if depth else "messages": Figure("Messages on the queue", messages)},
        [Fix(subject.queue.name, "Enabled", True, function) for function in functions],
    )


def _function_timeout_exceeds_visibility(subject: Subject) -> Risk | None:
    timeout_s = subject.settings.visibility_timeout_s
    if timeout_s is None or not subject.settings.mappings:
        return None
    slow = [
        (each.function_timeout_s, each.batching_window_s or 0, each.function)
        for each in subject.settings.mappings
        if each.enabled and each.function_timeout_s and each.function_timeout_s > timeout_s
    ]
    if not slow:
        return None
    function_s, window_s, function = max(slow)
    advised = min(MAX_VISIBILITY_S, FUNCTION_TIMEOUTS_PER_VISIBILITY * function_s + window_s)
    return Risk(
        f"{function} may run for {seconds(function_s)}, and the visibility timeout is {seconds(timeout_s)}",
        f"Set VisibilityTimeout on {subject.queue.name} to {advised}. AWS advises six times the function's "
        "timeout, plus any batching window.",
        {
            "function_timeout_s": Figure(f"Timeout of {function}", function_s),
            "visibility_timeout_s": Figure("Visibility timeout", timeout_s),
        },
        [Fix(subject.queue.name, "VisibilityTimeout", advised)],
    )


def _timeout_near_handling_time(subject: Subject) -> Risk | None:
    default_s = subject.settings.visibility_timeout_s

    def share_of_timeout(figure: str) -> float:
        held = queue_counts.held_in(figure)
        timeout_s = held and (held.timeout_s or default_s)
        return held.ms / 1000 / timeout_s if held and timeout_s else 0

    counts: Counter[str] = Counter()
    total = 0
    for hour in subject.records.hourly_counts(
        subject.queue, lambda name: share_of_timeout(name) > NEAR_TIMEOUT
    ):
        counts.update(hour)
        if (total := queue_counts.finished_in(counts)) >= ENOUGH_MESSAGES:
            break
    # A consumer that extends timeouts may wait until one has almost ended.
    limit = 1 if counts[queue_counts.EXTENDED] > 0 else NEAR_TIMEOUT
    # Counts down the slowest 1%. The bin in which they run out holds the p99.
    slower = total - ceil(0.99 * total)
    for share, figure in sorted(((share_of_timeout(name), name) for name in +counts), reverse=True):
        held = queue_counts.held_in(figure)
        if held is None or share <= limit:
            break
        if (slower := slower - counts[figure]) < 0:
            return _near_timeout(subject.queue.name, held, held.timeout_s or default_s or 0, total)
    return None


def _near_timeout(queue: str, p99: queue_counts.Held, timeout_s: int, messages: int) -> Risk:
    p99_s = round(p99.ms / 1000, 2)
    advised = min(MAX_VISIBILITY_S, ceil(p99_s * TIMEOUT_MARGIN))
    if p99_s > NEAR_TIMEOUT * MAX_VISIBILITY_S:
        next_step = "No visibility timeout can exceed 12 h, so split the work or take it out of the handler."
        fixes = []
    else:
        where = f"in the consumer's ReceiveMessage calls on {queue}" if p99.timeout_s else f"on {queue}"
        next_step = f"Set VisibilityTimeout {where} to {advised}, or extend it while the work runs."
        setting = "ReceiveMessage.VisibilityTimeout" if p99.timeout_s else "VisibilityTimeout"
        fixes = [Fix(queue, setting, advised)]
    return Risk(
        f"the p99 from receive to finish is {duration(int(p99.ms * MILLISECOND))} over "
        f"{counted(messages, 'message')}, and the visibility timeout is {seconds(timeout_s)}",
        next_step,
        {
            "p99_s": Figure("p99 from receive to finish", p99_s),
            "visibility_timeout_s": Figure("Visibility timeout", timeout_s),
            "messages": Figure("Messages measured", messages),
        },
        fixes,
    )


def _dlq_retention_too_short(subject: Subject) -> Risk | None:
    queue, settings = subject.queue, subject.settings
    # On a FIFO queue, retention starts again at the move.
    if not settings.retention_s or not settings.dead_letter_queue or queue.name.endswith(".fifo"):
        return None
    dlq, dlq_facts = settings.dead_letter_queue, subject.context.dead_letter_facts(queue)
    kept_s = dlq_facts.settings.retention_s
    if not kept_s or kept_s >= settings.retention_s or dlq_facts.deleted_at:
        return None
    kept, source = seconds(kept_s), seconds(settings.retention_s)
    if kept == source:
        kept, source = f"{kept_s} s", f"{settings.retention_s} s"
    return Risk(
        f"{dlq} keeps messages for {kept}, and its source {queue.name} for {source}",
        f"Set MessageRetentionPeriod on {dlq} to {MAX_RETENTION_S} (14 days).",
        {
            "dlq_retention_s": Figure(f"Retention of {dlq}", kept_s),
            "source_retention_s": Figure(f"Retention of {queue.name}", settings.retention_s),
        },
        [Fix(dlq, "MessageRetentionPeriod", MAX_RETENTION_S)],
        [dlq],
    )


def _no_dead_letter_queue(subject: Subject) -> Risk | None:
    queue, context = subject.queue, subject.context
    if subject.settings.has_dead_letter_queue is not False or context.receive_limit(queue):
        return None
    hours = subject.records.hourly_counts(queue, _is_failure)
    failed = sum(number for hour in hours for figure, number in hour.items() if _is_failure(figure))
    failing = subject.records.failing(queue)
    has_sources = subject.facts.aws and subject.facts.aws.dead_letter_sources
    if not (failed > 0 or failing) or has_sources or queue in context.dead_letter_queues:
        return None
    signs = [f"{counted(failed, 'delivery', 'deliveries')} failed in the last day"] if failed > 0 else []
    signs += [f"{counted(failing, 'message is', 'messages are')} failing now"] if failing else []
    kind = "FIFO" if queue.name.endswith(".fifo") else "standard"
    return Risk(
        listed(signs),
        f"Create a {kind} queue that keeps messages for 14 days, and name it in a RedrivePolicy on "
        f"{queue.name}, with a maxReceiveCount of {ADVISED_RECEIVE_LIMIT}.",
        {
            "failed": Figure("Failed deliveries in the last day", max(0, failed)),
            "failing": Figure("Messages failing now", failing),
        },
        [Fix(queue.name, "RedrivePolicy.maxReceiveCount", ADVISED_RECEIVE_LIMIT)],
    )


def _is_failure(figure: str) -> bool:
    return is_figure(figure, "failed")


def _receive_limit_too_low(subject: Subject) -> Risk | None:
    queue, dlq = subject.queue.name, subject.settings.dead_letter_queue
    if subject.context.receive_limit(subject.queue) != 1:
        return None
    return Risk(
        f"maxReceiveCount is 1, so one receive without a delete sends a message to "
        f"{dlq or 'the dead-letter queue'}",
        f"Set maxReceiveCount to {ADVISED_RECEIVE_LIMIT} in the RedrivePolicy of {queue}.",
        {"max_receive_count": Figure("maxReceiveCount", 1)},
        [Fix(queue, "RedrivePolicy.maxReceiveCount", ADVISED_RECEIVE_LIMIT)],
        [dlq] if dlq else [],
    )


# The most pressing first, which is their order in lists.
_DEFINITIONS = [
    Definition(
        "messages_expiring",
        "Messages expiring",
        "SQS deletes a message at the end of its retention. In a standard dead-letter queue that counts "
        "from the original send, and in a FIFO one from the move.",
        _messages_expiring,
        severity="warning",
    ),
    Definition(
        "mapping_ignores_failures",
        "Mapping ignores failures",
        "Lambda deletes the messages that the handler lists as failed, so their work is lost.",
        _mapping_ignores_failures,
    ),
    Definition(
        "mapping_disabled",
        "Mapping disabled",
        "Lambda takes nothing from the queue, so its messages may wait until they expire.",
        _mapping_disabled,
    ),
    Definition(
        "function_timeout_exceeds_visibility",
        "Function may outlast the visibility timeout",
        "SQS can deliver a message again while the function is still working on it.",
        _function_timeout_exceeds_visibility,
    ),
    Definition(
        "timeout_near_handling_time",
        "Handling time near the visibility timeout",
        "SQS delivers a message again when its visibility timeout ends, so slower work may be done twice.",
        _timeout_near_handling_time,
    ),
    Definition(
        "dlq_retention_too_short",
        "Dead-letter queue's retention too short",
        "A standard queue's dead letter keeps its age, so an old one can expire as soon as it is moved.",
        _dlq_retention_too_short,
    ),
    Definition(
        "no_dead_letter_queue",
        "No dead-letter queue",
        "A message that always fails comes back until it expires, and is then lost.",
        _no_dead_letter_queue,
    ),
    Definition(
        "receive_limit_too_low",
        "Receive limit too low",
        "A deploy, a throttled function or a look in the console can dead-letter a sound message.",
        _receive_limit_too_low,
    ),
]
RISKS = {each.code: each for each in _DEFINITIONS}
