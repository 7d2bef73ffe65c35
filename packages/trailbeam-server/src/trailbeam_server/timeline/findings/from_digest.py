"""Words the findings of a message whose steps are too many to read. It uses the digest, as lists do."""

from ..ordering.history import OrderedHistory
from .definition import Definition, Finding, Message
from .definitions import handler_failed
from .detect import causes_of, finding_codes
from .explain import Explained
from .phrases import capitalized, counted, failure_phrase
from .registry import DEFINITIONS

_NO_ADVICE = "Look at the other messages of its queue."


def findings_from_digest(history: OrderedHistory) -> Explained:
    """Returns every finding. None is called proven, because proof may rest on any step."""
    message = Message(history.message_id, history.digest, history.context)
    codes = finding_codes(message)
    findings, phrases = [], {}
    for code in codes:
        definition, text, evidence = DEFINITIONS[code], "The summary of its steps shows this.", []
        is_impact = definition.effect == "impact"
        phrases[code] = "" if is_impact else f"its main finding is “{definition.title}”"
        if showing := message.digest.count_of(code):
            text = f"It shows in {counted(showing, 'delivery', 'deliveries')}."
        failed_step = definition.failed_step if code == handler_failed.CODE else None
        if failed_step and (failure := next(filter(None, map(failed_step, history.deliveries[::-1])), None)):
            phrases[code] = f"most recently {failure_phrase(failure)}"
            text += f" {capitalized(phrases[code])}."
            evidence = [] if failure.kind == "handling" else [history.event_id(failure)]
        advice = _NO_ADVICE if definition.advice == Definition.advice else definition.advice
        # The advice for an impact is written for messages that have no known cause.
        if is_impact and any(DEFINITIONS[other].effect not in ("impact", "incidental") for other in codes):
            advice = "Fix the cause that its other findings name."
        findings.append(Finding(code, definition.title, "possible", text, evidence, advice, []))
    return Explained(findings, next((phrases[code] for code in causes_of(message, codes)), ""))
