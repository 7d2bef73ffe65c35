"""The message has been visible for a while, and no receive is recorded."""

from collections.abc import Iterator

from ...model.times import iso
from ...rules.retries import is_dead_letter_copy
from ...rules.stuck import POLL_SILENCE, visible_from
from ..definition import Definition, Explanation, FindingInput
from ..groups import overdue_for_receive, passed_over_by
from ..phrases import elapsed, listed
from ..whereabouts import (
    Reason,
    consumer_died_on_arrival,
    failing_polls,
    found_empty_at,
    how_it_left,
    known_losses,
    nobody_polls,
    purge_before_send,
)
from .blocked_in_group import blocked_by

# Lambda stops invoking a function after about 16 hops of one chain of events.
LOOP_DETECTION_HOPS = 15


def _lambda_hops(message: FindingInput) -> int:
    """Counts the unbroken chain of Lambda invocations that led to this message, each sending the next."""
    digest, hops = message.digest, 0
    while hops < LOOP_DETECTION_HOPS and digest.sends and (parent := digest.sends[0].parent_message_id):
        found = message.context.lookup.digests([parent]).get(parent)
        if found is None or found.latest is None or not found.latest.receive.via_lambda:
            break
        digest, hops = found, hops + 1
    return hops


def _about_this_message(message: FindingInput) -> Iterator[Reason]:
    queue, sent = message.queue.name, message.digest.first_seen
    if (start := purge_before_send(message)) is not None:
        yield Reason(
            "a purge just before its send may have deleted it",
            f"{queue} was purged at {iso(start)}, {elapsed(start, sent)} before the send, "
            "and a purge can delete what is sent in the next 60 s.",
            "Send it again if it still matters, and wait 60 s after a purge before sending.",
        )
    if _lambda_hops(message) >= LOOP_DETECTION_HOPS:
        yield Reason(
            "Lambda's loop detection may have stopped it",
            f"It ends a chain of at least {LOOP_DETECTION_HOPS} messages that Lambda invocations each sent "
            "to the next, and Lambda's recursive loop detection stops such a chain at about 16.",
            "Look at the function's RecursiveInvocationsDropped metric and the dead-letter queue. "
            "If the chain is intended, set the function's RecursiveLoop to Allow.",
        )
    silent = message.stuck is not None and message.stuck.silent
    if blocker := blocked_by(message):
        yield Reason("", "It seems to wait behind its FIFO group.", f"Open {blocker.message_id}.")
    elif silent or consumer_died_on_arrival(message):
        yield Reason(
            "" if silent else "a consumer that stopped reporting may have taken it",
            f"A consumer of {queue} stopped reporting without a clean exit. "
            "It may have received and deleted the message, and lost those records.",
            "Check whether its work was done before you send it again.",
        )
    elif passed_over_by(message):
        yield Reason(
            "",
            "A later message of its FIFO group was received, so it may have been dropped as a duplicate.",
            "Check its MessageDeduplicationId.",
        )


def _about_its_consumers(message: FindingInput) -> Iterator[Reason]:
    """Yields causes on the consumers' side. Mappings come first, since they explain an idle function."""
    mappings = message.facts.settings.mappings or ()
    if mappings and not any(mapping.enabled for mapping in mappings):
        functions = listed([mapping.function for mapping in mappings])
        yield Reason(
            "its Lambda mapping is disabled",
            f"The mapping to {functions} is disabled.",
            f"Enable the event source mapping of {functions}.",
        )
    if filtered := [mapping.function for mapping in mappings if mapping.enabled and mapping.filtered]:
        yield Reason(
            "",
            f"The mapping to {listed(filtered)} has a filter, and Lambda deletes a message that matches no "
            "event filter without invoking the function.",
            f"Compare the message with the FilterCriteria of the mapping to {listed(filtered)}.",
        )
    if reason := nobody_polls(message):
        # The answer gives this as the message's whereabouts.
        yield reason._replace(clause="")


def _by_default(message: FindingInput) -> Reason:
    queue, facts, now = message.queue.name, message.facts, message.context.now
    others = "a consumer without the SDK took it"
    if facts.settings.mappings is None:
        others += ", or a Lambda event filter discarded it"
    if queue.endswith(".fifo"):
        others += ", or SQS dropped it as a duplicate"
    if stock := sorted({each.service_name or "" for each in facts.observed_consumers}):
        return Reason(
            "",
            f"{queue} is consumed by {listed(stock)}, seen only through stock OpenTelemetry spans, and none "
            "names this message. Either it still waits, or its span was not sampled or has no message ID.",
            f"Check the sampler of {listed(stock)}, and whether the work was done.",
        )
    if facts.last_polled is None:
        return Reason(
            "",
            f"No recorded consumer has ever polled {queue}. Either the message had no consumer, or {others}.",
            f"Check that a consumer of {queue} runs in this region and account, with Trailbeam's SDK.",
        )
    if message.stuck_reason == "gone":
        return Reason(
            "", f"Either the message waited in a backlog, or {others}.", how_it_left(message).next_step
        )
    if (empty_at := found_empty_at(message)) is not None:
        return Reason(
            "",
            f"A long poll found {queue} empty at {iso(empty_at)}, so the message is not in a backlog. "
            f"Probably {others}.",
            f"Look for a consumer of {queue} without the SDK, and check whether the work was done.",
        )
    waits = "in a backlog or behind its FIFO group" if queue.endswith(".fifo") else "in a backlog"
    active = {
        client.service_name or "unnamed"
        for client in facts.clients
        if client.role == "consumer" and client.last_seen + POLL_SILENCE >= now
    }
    return Reason(
        "",
        f"A recorded consumer ({listed(sorted(active) or ['unnamed'])}) is polling {queue}. "
        f"Either the message waits {waits}, or {others}.",
        f"Compare the backlog of {queue} with its consumers' pace, and look for consumers without the SDK.",
    )


def _explain(message: FindingInput) -> Explanation:
    digest, now, queue = message.digest, message.context.now, message.queue.name
    likeliest, *others = [*_about_this_message(message), *_about_its_consumers(message)] or [
        _by_default(message)
    ]
    due = visible_from(digest, message.context)
    delay = f" with a delay of {elapsed(digest.first_seen, due)}" if due > digest.first_seen else ""
    sentences = [
        likeliest.text,
        f"It was sent to {queue} {elapsed(digest.first_seen, now)} ago{delay}, and no receive is recorded.",
        *(reason.text for reason in others),
    ]
    if message.facts.failing_consumers and nobody_polls(message) is None:
        sentences.append(failing_polls(message).text)
    if not all(gap.outcomes_only for gap in message.context.gaps_over(message.queue, digest.first_seen, now)):
        sentences.append(known_losses(message, queue, digest.first_seen, now))
    return Explanation(
        False, " ".join(sentences), message.history.sends, likeliest.next_step, likeliest.clause
    )


FINDING = Definition(
    code="never_received",
    title="Never received",
    rank=120,
    revision=2,
    effect="impact",
    problem=None,
    applies_to="unreceived",
    could_have=lambda digest: digest.only_sent and not digest.unsent and not is_dead_letter_copy(digest),
    has=overdue_for_receive,
    only_after_wait=True,
    explain=_explain,
)
