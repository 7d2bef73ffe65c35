"""Words a timeline's findings, and lists their evidence."""

from collections.abc import Iterable
from typing import NamedTuple

from ..model.event_ids import event_number
from ..model.step import Step
from ..ordering.history import Inference, OrderedHistory
from .definition import Finding, FindingInput, Message
from .detect import causes_of, finding_codes, symptoms
from .registry import DEFINITIONS

MAX_EVIDENCE = 20


class Explained(NamedTuple):
    findings: list[Finding]  # most serious first
    cause: str  # the leading cause, as a clause for the answer; empty if none is known


def findings_of(history: OrderedHistory) -> Explained:
    codes = finding_codes(Message(history.message_id, history.digest, history.context))
    if not codes:
        return Explained([], "")
    message = FindingInput(history, symptoms)
    explanations = {code: DEFINITIONS[code].explain(message) for code in codes}
    findings = [
        Finding(
            code,
            DEFINITIONS[code].title,
            "proven" if explanation.proven else "possible",
            explanation.text,
            _event_ids(history, explanation.evidence),
            explanation.next_step,
            [*explanation.others],
        )
        for code, explanation in explanations.items()
    ]
    phrases = (explanations[code].phrase for code in causes_of(message, codes))
    return Explained(findings, next(filter(None, phrases), ""))


def _event_ids(history: OrderedHistory, evidence: Iterable[Step | Inference | None]) -> list[str]:
    """Returns the events' IDs in display order. Of a long list, it keeps the first and last few."""
    ids = {
        item.id if isinstance(item, Inference) else history.event_id(item)
        for item in evidence
        if isinstance(item, Inference) or (item is not None and item.kind != "handling")
    }
    ordered = sorted(ids, key=event_number)
    half = MAX_EVIDENCE // 2
    return ordered if len(ordered) <= MAX_EVIDENCE else ordered[:half] + ordered[-half:]
