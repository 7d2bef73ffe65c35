"""What a message's own steps say about its problem.

The store keeps this in the message's filter key and row, so that it can count a problem's messages
without reading them. `membership.py` adds what depends on the time and on the queue.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..model.step import Queue, Step
from ..rules import delivery_checks
from ..rules.conditions import FAILING_FROM
from ..rules.context import ReadContext
from ..rules.delivery import Delivery
from ..rules.digest import Digest, QueueDeliveries
from ..rules.links import first_received
from ..rules.observed import observed_failures
from ..rules.symptoms import real_successes
from .definition import Message
from .detect import causes_of, recorded_codes, symptoms
from .failed_deliveries import REDELIVERED, FailedDelivery, as_symptom, failed_deliveries
from .registry import DEFINITIONS

HANDLER_FAILED = "handler_failed"
# A filter key counts a release's failures up to here, so that a poison message does not keep adding keys.
MAX_FAILURES_IN_KEY = 10

Release = tuple[str | None, str | None]  # service name and version


class Cause(NamedTuple):
    """What identifies a problem on its queue."""

    code: str
    error_type: str | None = None
    function: str | None = None  # `module:function`. The line is left out, as it moves between releases


class Trouble(NamedTuple):
    cause: Cause | None = None
    # The problem that it is in if no cause is found: an impact, or an incidental finding's.
    fallback: str | None = None
    finding: str | None = None  # the one whose advice applies
    error_location: str | None = None
    # How often it failed on each release. In a filter key, the count of a sole release is 0.
    failed_on: tuple[tuple[Release, int], ...] = ()
    unfinished_on: Release | None = None  # has its last delivery, which neither succeeded nor is counted
    succeeded_twice: bool = False
    only_deleted: bool = False  # its consumer reports no outcomes
    send_refused: bool = False
    observed: bool = False  # only stock spans show its failures

    def for_key(self) -> "Trouble":
        limit = MAX_FAILURES_IN_KEY if len(self.failed_on) > 1 else 0
        return self._replace(failed_on=tuple((each, min(count, limit)) for each, count in self.failed_on))


class Failures(NamedTuple):
    """When a message first and last failed, and how often. What happens in a DLQ changes none of these."""

    first: int
    last: int
    times: int


class _NoOtherMessages:
    def linked(self, link: str, limit: int, until: int | None = None) -> list[tuple[int, str]]:
        return []

    def count_linked(self, link: str, since: int, limit: int) -> int:
        return 0

    def unreceived(self, queue: Queue, until: int, limit: int) -> list[str]:
        return []

    def count_done(self, queue: Queue, since: int, until: int, limit: int) -> int:
        return 0

    def erased_until(self) -> int:
        return 0

    def digests(self, message_ids: Sequence[str]) -> dict[str, Digest]:
        return {}


def recorded_trouble(digest: Digest, candidates: Collection[str]) -> tuple[Trouble, Failures] | None:
    """Returns None for a message to which nothing has happened so far. This runs on every ingest."""
    codes = recorded_codes(digest, candidates) if candidates else ()
    if not codes and digest.deliveries < 2:
        return None
    message = Message("", digest, ReadContext(digest.last_seen, _NoOtherMessages()))
    ranked = [code for code in causes_of(message, codes) if feeds_problem(code, digest)]
    causes = [code for code in ranked if DEFINITIONS[code].effect not in ("impact", "incidental")]
    if HANDLER_FAILED in causes and _raised_for_the_last_time(digest):
        return trouble_from(digest, HANDLER_FAILED)
    if causes:
        return trouble_from(digest, causes[0])
    return trouble_without_cause(digest, ranked)


def _raised_for_the_last_time(digest: Digest) -> bool:
    """Whether its latest delivery raised, and may not be retried.

    That exception is then the bug to fix, whatever else went wrong or lost the work.
    """
    on_source = digest.by_queue.get(digest.source_queue)
    failure = delivery_checks.failure(on_source.last) if on_source else None
    if on_source is None or failure is None or not failure.error_type:
        return False
    reply = on_source.last.lambda_outcome
    return on_source.last.accepted_delete is not None or (reply is not None and reply.outcome != "error")


def feeds_problem(code: str, digest: Digest) -> bool:
    definition = DEFINITIONS[code]
    return definition.problem is not None and (not definition.feeds_if or bool(definition.feeds_if(digest)))


def trouble_from(digest: Digest, finding: str) -> tuple[Trouble, Failures]:
    """Describes a message whose leading cause is this finding."""
    definition, on_source = DEFINITIONS[finding], digest.by_queue.get(digest.source_queue)
    code = definition.problem or finding
    if finding == HANDLER_FAILED and not digest.count_of(finding) and observed_failures(digest):
        return _observed_trouble(digest)
    if on_source is None:
        send = digest.sends[0] if digest.unsent else None
        trouble, failures = _undelivered(digest)
        refused = send is not None and send.result == "error"
        cause = Cause(code, send.error_type if send else None)
        return trouble._replace(cause=cause, finding=finding, send_refused=refused), failures
    failed = failed_deliveries(on_source)
    latest = set(symptoms(on_source.last, None))
    by_cause: Counter[Cause] = Counter()
    for each, count in failed.items():
        if each.code == code:
            by_cause[_cause_of(each)] += count
    recent = {_cause_of(each) for each in failed if as_symptom(each) in latest}
    cause = max(by_cause, key=lambda each: (by_cause[each], each in recent), default=Cause(code))
    alike = {each: count for each, count in failed.items() if _cause_of(each) == cause}
    example = max(alike, key=lambda each: (as_symptom(each) in latest, alike[each]), default=None)
    trouble, failures = _delivered(digest, on_source, alike, counts_last=cause in recent or not alike)
    if code == HANDLER_FAILED:
        trouble = trouble._replace(unfinished_on=None)
        if times := digest.failure_times.get((digest.source_queue, cause.error_type or "")):
            failures = Failures(*times, failures.times)
    location = example.error_location if example else None
    return trouble._replace(cause=cause, finding=finding, error_location=location), failures


def _observed_trouble(digest: Digest) -> tuple[Trouble, Failures]:
    """Describes a message by the error of its latest failed stock span."""
    failures = observed_failures(digest)
    cause = Cause(HANDLER_FAILED, failures[-1].last.error_type)
    alike = [each for each in failures if each.last.error_type == cause.error_type]
    failed_on: Counter[Release] = Counter()
    for each in alike:
        failed_on[_release_of(each.last)] += each.spans
    releases = tuple(sorted(failed_on.items(), key=repr))
    trouble = Trouble(cause, finding=HANDLER_FAILED, failed_on=releases, observed=True)
    return trouble, Failures(min(each.first.time for each in alike), alike[-1].last.time, failed_on.total())


def trouble_without_cause(digest: Digest, findings: Sequence[str] = ()) -> tuple[Trouble, Failures]:
    """Describes a message with no known cause, given its impacts and incidental findings."""
    on_source = digest.by_queue.get(digest.source_queue)
    finding = min(
        findings,
        key=lambda code: (DEFINITIONS[code].effect != "impact", DEFINITIONS[code].rank),
        default=None,
    )
    fallback = DEFINITIONS[finding].problem if finding else None
    is_impact = finding is not None and DEFINITIONS[finding].effect == "impact"
    # One unexplained return is what a deploy does to the messages that a worker had fetched.
    if on_source and not is_impact and (on_source.deliveries >= FAILING_FROM or real_successes(digest) > 1):
        finding, fallback = None, REDELIVERED
    if on_source is None:
        trouble, failures = _undelivered(digest, by_producer=finding is not None and not is_impact)
    elif finding and not is_impact and on_source.deliveries == 1:
        trouble, failures = _undelivered(digest)
        trouble = trouble._replace(only_deleted=not on_source.last.outcomes)
    else:
        trouble, failures = _delivered(digest, on_source, failed_deliveries(on_source), counts_last=False)
    return trouble._replace(fallback=fallback, finding=finding), failures


def _cause_of(failure: FailedDelivery) -> Cause:
    function, _, line = (failure.error_location or "").rpartition(":")
    return Cause(failure.code, failure.error_type, function if line.isdecimal() else failure.error_location)


def _release_of(step: Step) -> Release:
    return step.service_name, step.service_version


def _undelivered(digest: Digest, by_producer: bool = True) -> tuple[Trouble, Failures]:
    """Describes a message without the help of any delivery on its source queue."""
    time = digest.sends[0].time if digest.sends else digest.last_seen
    if digest.in_dead_letter_queue:
        time = min(first_received(each.first.receive) for each in digest.by_queue.values())
    failed_on = ((_release_of(digest.sends[0]), 1),) if digest.sends and by_producer else ()
    return Trouble(failed_on=failed_on), Failures(time, time, len(failed_on))


def _delivered(
    digest: Digest, on_source: QueueDeliveries, failed: dict[FailedDelivery, int], counts_last: bool
) -> tuple[Trouble, Failures]:
    first, last = on_source.first, on_source.last
    failed_on: Counter[Release] = Counter()
    for each, count in failed.items():
        failed_on[each.service_name, each.service_version] += count
    if counts_last and not failed:
        failed_on[_release_of(last.receive)] = 1
    trouble = Trouble(
        failed_on=tuple(sorted(failed_on.items(), key=repr)),
        unfinished_on=None if counts_last or last.succeeded else _release_of(last.receive),
        succeeded_twice=real_successes(digest) > 1,
        only_deleted=not last.outcomes,
    )
    # If the last delivery went well, the latest sign of trouble is that the message came back for it.
    times = _ended(first), last.receive.time if last.succeeded and not counts_last else _ended(last)
    return trouble, Failures(min(times), max(times), failed_on.total())


def _ended(delivery: Delivery) -> int:
    steps = delivery.receives + delivery.deletes + delivery.changes + delivery.outcomes + delivery.handlings
    return max(step.time for step in steps)
