"""Decides which findings a message has. It uses only the digest, so lists and timelines always agree."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

from ..rules.delivery import Delivery
from ..rules.digest import Digest
from ..rules.observed import observed_failures, processing_in_dead_letter_queue
from ..rules.state import recorded_state
from ..rules.symptoms import UNCOUNTED_WORK, is_clean, real_successes, shared_symptoms
from .definition import Definition, Message
from .failed_deliveries import as_symptom, failures_of
from .registry import DEFINITIONS

_ALL = DEFINITIONS.values()
_IN_DELIVERY = [(each.code, each.in_delivery) for each in _ALL if each.in_delivery]
_IN_CLEAN_DELIVERY = [(code, check) for code, check in _IN_DELIVERY if DEFINITIONS[code].even_if_healthy]
_IN_REDELIVERY = [(each.code, each.in_redelivery) for each in _ALL if each.in_redelivery]


def _for(*stages: str) -> list[Definition]:
    return [
        each for each in _ALL if each.applies_to in (*stages, "any") and (each.in_digest or each.could_have)
    ]


_FOR_UNRECEIVED, _FOR_UNDELETED, _FOR_DELETED = (
    _for("unreceived"),
    _for("received", "undeleted"),
    _for("received"),
)
_FOR_HEALTHY = [each for each in _FOR_DELETED if each.even_if_healthy]
_FOR_IN_FLIGHT = [each for each in _FOR_UNDELETED if each.even_if_healthy or each.even_if_in_flight]
_NONE: frozenset[str] = frozenset()
_ONLY_WHEN_READ = frozenset(
    each.code for each in _ALL if not (each.in_delivery or each.in_redelivery or each.in_digest)
)


def symptoms(delivery: Delivery, following: Delivery | None) -> Sequence[str]:
    """Returns the symptoms of one delivery, given the next. Both must be condensed."""
    clean = is_clean(delivery)
    if clean and following is None and not _IN_CLEAN_DELIVERY:
        return ()
    found = [] if clean and following is None else shared_symptoms(delivery, following)
    found += [
        code for code, check in (_IN_CLEAN_DELIVERY if clean else _IN_DELIVERY) if check(delivery, following)
    ]
    if following is not None:
        found += [code for code, check in _IN_REDELIVERY if code not in found and check(delivery, following)]
    return found + [as_symptom(each) for each in failures_of(delivery, found, following is not None)]


def uneventful_stage(digest: Digest) -> Literal["in_flight", "healthy"] | None:
    """Says how far a message has got that was sent and delivered once, with nothing failing.

    It is `in_flight` until its consumer records anything but a `handling` block, and `healthy`
    once it has succeeded and been deleted. Any other message gives None.
    """
    sends = digest.sends
    if len(digest.by_queue) != 1 or digest.dlq_sources or digest.refused or len(sends) > 1:
        return None
    if digest.observed and (observed_failures(digest) or processing_in_dead_letter_queue(digest)):
        return None
    ((queue, on_queue),) = digest.by_queue.items()
    only = on_queue.last
    receive = only.receives[0]
    if on_queue.symptoms or on_queue.deliveries != 1 or receive.receive_count != 1:
        return None
    if sends and (sends[0].attempts or sends[0].queue != queue):
        return None
    if not on_queue.successes:
        return None if only.call_count or only.outcomes or receive.countdown_s else "in_flight"
    return "healthy" if (only.lambda_outcome if receive.via_lambda else only.deletes) else None


def _definitions_for(digest: Digest) -> list[Definition]:
    if not digest.by_queue:
        return _FOR_UNRECEIVED
    if stage := uneventful_stage(digest):
        return _FOR_HEALTHY if stage == "healthy" else _FOR_IN_FLIGHT
    return _FOR_DELETED if recorded_state(digest) in ("deleted", "deleted_inferred") else _FOR_UNDELETED


def _shown_by_deliveries(digest: Digest) -> list[str]:
    shown: list[str] = []
    for on_queue in digest.by_queue.values():
        shown += on_queue.symptoms
    # The digest pairs deliveries only within a queue, which leaves out each move to a dead-letter queue.
    if len(digest.by_queue) > 1:
        for earlier, later in pairwise(digest.route):
            shown += symptoms(digest.by_queue[earlier].last, digest.by_queue[later].first)
    return [symptom for symptom in shown if symptom in DEFINITIONS] if shown else shown


def candidate_codes(digest: Digest) -> frozenset[str]:
    """Returns every code that `finding_codes` could give at any time. The store indexes these."""
    definitions = _definitions_for(digest)
    codes = [] if definitions is _FOR_HEALTHY else _shown_by_deliveries(digest)
    for each in definitions:
        if (each.in_digest and each.in_digest(digest)) or (each.could_have and each.could_have(digest)):
            codes.append(each.code)
    return frozenset(codes) if codes else _NONE


def recorded_codes(digest: Digest, candidates: Collection[str]) -> list[str]:
    """Returns those of its candidate codes that its own steps show, whatever the time. Most serious first."""
    if _ONLY_WHEN_READ.issuperset(candidates):
        return []
    shown, codes = _shown_by_deliveries(digest), []
    for code in candidates:
        if code in shown or ((check := DEFINITIONS[code].in_digest) and check(digest)):
            codes.append(code)
    return sorted(codes, key=lambda code: (DEFINITIONS[code].rank, code)) if codes else codes


def finding_codes(message: Message) -> list[str]:
    """Returns the codes of the message's findings, most serious first."""
    digest = message.digest
    found = set(_shown_by_deliveries(digest))
    for each in _definitions_for(digest):
        if each.code not in found and (
            (each.in_digest and each.in_digest(digest))
            or (each.could_have and each.has and each.could_have(digest) and each.has(message))
        ):
            found.add(each.code)
    return sorted(found, key=lambda code: (_is_minor(code, message), DEFINITIONS[code].rank, code))


def _is_minor(code: str, message: Message) -> bool:
    is_minor = DEFINITIONS[code].is_minor
    return bool(is_minor and is_minor(message))


def _counts_on_source(digest: Digest) -> Counter[str]:
    """Counts the symptoms on the source queue, with those that only the move to a dead-letter queue shows."""
    on_source = digest.by_queue.get(digest.source_queue)
    if on_source is None:
        return Counter()
    counts = Counter(on_source.symptoms)
    if len(digest.by_queue) > 1:
        moved = symptoms(on_source.last, digest.by_queue[digest.route[1]].first)
        counts.update(set(moved).difference(symptoms(on_source.last, None)))
    return counts


def causes_of(message: Message, codes: Sequence[str]) -> list[str]:
    """Orders a message's finding codes so that the first is the cause of its worst effect.

    Among causes of that effect, the one on the most deliveries from the source queue leads.
    Minor findings are left out, and so is whatever happened only in a dead-letter queue.
    """
    digest = message.digest
    counts = _counts_on_source(digest)
    keeps_failing = digest.in_dead_letter_queue or message.work.status in ("dead_lettered", "failing")
    if keeps_failing:
        worst = None  # every kind of cause uses up receives
    elif message.work.status in ("lost", "discarded", "unknown"):
        worst = "loses_work"
    else:
        worst = "repeats_work" if real_successes(digest) + counts.get(UNCOUNTED_WORK, 0) > 1 else None

    def is_cause(code: str) -> bool:
        away_from_source = code not in counts and (
            digest.count_of(code) or DEFINITIONS[code].effect == "loses_work"
        )
        if digest.in_dead_letter_queue and away_from_source:
            return False
        incidental = keeps_failing and DEFINITIONS[code].effect == "incidental"
        return not incidental and not _is_minor(code, message)

    def importance(code: str) -> tuple[bool, bool, int]:
        effect = DEFINITIONS[code].effect
        return effect == "impact", effect != worst, -counts.get(code, 1)

    return sorted(filter(is_cause, codes), key=importance)


def suggests_trouble(candidates: Collection[str]) -> bool:
    """Whether any of these candidate codes is one that a healthy message never has."""
    return any(not DEFINITIONS[code].even_if_healthy for code in candidates)
