"""The function calls of one trace, with their attempts and values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from .answers import Attempt, CallStep, SlotPreview, Value
from .span import Call, Grouping, Slot, SlotName, Span, path_of

PREVIEW_CHARACTERS = 120
MAX_ATTEMPTS_WITH_VALUES = 100
MAX_MESSAGE_IDS = 100
# A step lists no more attempts than this, and a page ends with the step that takes it past as many.
MAX_ATTEMPTS = 5_000
MAX_ATTEMPTS_IN_EXAMPLE = 100

# Captured values, or their previews, by span ID. A stored value that is missing here has expired.
SlotTexts = Mapping[bytes, Mapping[SlotName, str]]


class AttemptSpan(NamedTuple):
    """One attempt of a call: its span, and that span's `call`."""

    span: Span
    call: Call


def preview_of(value: str) -> str:
    return value if len(value) <= PREVIEW_CHARACTERS else value[: PREVIEW_CHARACTERS - 1] + "…"


class CallTree:
    """The calls of a trace, each identified by its path."""

    def __init__(self, by_id: Mapping[bytes, Span]) -> None:
        self._by_id = by_id
        self.runs: dict[str, list[AttemptSpan]] = {}  # by path, in the order of the attempts
        self._groupings: dict[str, Grouping] = {}
        runs = (AttemptSpan(span, span.call) for span in by_id.values() if span.call)
        for run in sorted(runs, key=lambda run: (run.call.attempt, run.span.span_id)):
            self.runs.setdefault(run.call.path, []).append(run)
            if run.call.grouping != "single":
                self._groupings.setdefault(run.call.path, run.call.grouping)

    def grouping(self, path: str) -> Grouping:
        """Returns how a call's attempts were grouped. Only a later attempt may know of the retry."""
        return self._groupings.get(path, "single")

    def duration_us(self, path: str) -> int | None:
        finished = [_duration_us(span) for span, call in self.runs[path] if not call.open]
        return sum(finished) if finished else None

    def page(
        self, by_duration: bool, after: tuple[int, str] | None, limit: int
    ) -> tuple[list[str], tuple[int, str] | None]:
        """Returns one page of paths, and the sort key that the next page starts after."""

        def sort_key(path: str) -> tuple[int, str]:
            if not by_duration:
                return 0, path
            return 1 if (took := self.duration_us(path)) is None else -min(took, 2**62), path

        keys = sorted(each for each in map(sort_key, self.runs) if after is None or each > after)
        attempts = accumulate(len(self.runs[path]) for _, path in keys)
        limit = min(limit, 1 + sum(count <= MAX_ATTEMPTS for count in attempts))
        return [path for _, path in keys[:limit]], keys[limit - 1] if len(keys) > limit else None

    def runs_of(self, paths: Iterable[str]) -> list[AttemptSpan]:
        return [run for path in paths for run in self.runs[path]]

    def listed(self, path: str, example: AttemptSpan | None = None) -> list[AttemptSpan]:
        """Returns the attempts that an answer lists: the first, the latest ones, and any `example`."""
        runs = self.runs[path]
        latest = len(runs) - (MAX_ATTEMPTS_IN_EXAMPLE if example else MAX_ATTEMPTS)
        return [run for place, run in enumerate(runs) if place == 0 or place > latest or run is example]

    def step(self, runs: Sequence[AttemptSpan], previews: SlotTexts) -> CallStep:
        """Describes the call whose `listed` attempts these are."""
        span, call = runs[0]
        path = call.path
        parent_path = None if call.parent is None else path_of(call.tree, call.parent)
        callers = self.runs.get(parent_path or "", [])
        return CallStep(
            path=path,
            parent_path=parent_path,
            depth=call.depth,
            name=span.name,
            parent_name=call.parent_name or (callers[0].span.name if callers else None),
            service=span.origin.service,
            kind=call.kind,
            attempt_grouping=self.grouping(path),
            attempts=[_attempt(run, previews.get(run.span.span_id, {})) for run in runs],
            attempts_omitted=len(self.runs[path]) - len(runs),
            duration_us=self.duration_us(path),
            parent_attempt=self._calling_attempt(span, parent_path),
            message_ids=[id_ for id_, _ in call.deliveries[:MAX_MESSAGE_IDS]] or None,
        )

    def _calling_attempt(self, span: Span, parent_path: str | None) -> int | None:
        """Returns the number of the parent call's attempt that made this call.

        Spans of other instrumentation may lie between the two and may form a cycle, so the walk is bounded.
        """
        for _ in range(100):
            if span.parent_id is None or span.parent_id not in self._by_id:
                break
            span = self._by_id[span.parent_id]
            if span.call:
                return span.call.attempt if span.call.path == parent_path else None
        return None


def with_values(runs: Iterable[AttemptSpan]) -> list[bytes]:
    """Returns the span IDs of the attempts that have stored values."""
    return [
        span.span_id for span, call in runs if any(slot.state == "stored" for slot in call.slots.values())
    ]


def values_of(runs: Collection[AttemptSpan], texts: SlotTexts, only: SlotName | None = None) -> list[Value]:
    values = []
    for span, call in runs:
        for name, slot in call.slots.items():
            if only in (None, name):
                text = texts.get(span.span_id, {}).get(name)
                state, encoding, size, truncated = _current_slot(slot, text)
                values.append(
                    Value(
                        path=call.path,
                        slot=name,
                        attempt=call.attempt,
                        state=state,
                        encoding=encoding,
                        value=text,
                        bytes_count=size,
                        truncated=truncated,
                    )
                )
    return values


def _current_slot(slot: Slot, text: str | None) -> Slot:
    """Returns the slot, or an expired one if retention has erased its value."""
    return Slot("expired") if slot.state == "stored" and text is None else slot


def _duration_us(span: Span) -> int:
    return (span.end - span.start) // 1000


def _attempt(run: AttemptSpan, previews: Mapping[SlotName, str]) -> Attempt:
    span, call = run
    attempt = Attempt(
        attempt=call.attempt, span_id=span.span_id.hex(), started_us=span.start // 1000, status="in_flight"
    )
    if call.open:
        attempt.last_reported_us = span.end // 1000
        return attempt
    attempt.status = "error" if span.status == "error" else "ok"
    attempt.duration_us, attempt.error_class, attempt.slots = _duration_us(span), call.error_class, {}
    for name, slot in call.slots.items():
        state, encoding, size, truncated = _current_slot(slot, previews.get(name))
        attempt.slots[name] = SlotPreview(
            state=state, preview=previews.get(name), encoding=encoding, bytes_count=size, truncated=truncated
        )
    return attempt
