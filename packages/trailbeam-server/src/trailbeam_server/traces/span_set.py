"""Collects the spans of one trace. The result does not depend on their order, or on repeats."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Mapping
from operator import itemgetter

from msgspec.structs import replace

from .span import MAX_CALLS, Call, Span, Totals

MAX_SPANS = 50_000
MAX_BYTES = 64 * 2**20
# A root span ends and arrives last, so it may exceed the limits by this factor.
_ROOT_HEADROOM = 1.02


class Attempts:
    """Indexes attempts by call, to find a parent for a call whose parent span is missing.

    The missing parent may come from other instrumentation, whose spans need not be sent to this server.
    """

    def __init__(self) -> None:
        self._by_call: dict[tuple[str, int], list[tuple[int, bytes]]] = defaultdict(list)

    def add(self, span: Span) -> None:
        if span.call:
            insort(self._by_call[span.call.tree, span.call.number], (span.start, span.span_id))

    def of(self, call: Call) -> list[bytes]:
        """Returns the span IDs of a call's attempts, oldest first."""
        return [span_id for _, span_id in self._by_call[call.tree, call.number]]

    def caller_of(self, span: Span) -> bytes | None:
        """Returns the ID of the parent call's last attempt that began no later than this span."""
        callers = self._by_call.get((span.call.tree, span.call.parent or 0), []) if span.call else []
        begun = bisect(callers, span.start, key=itemgetter(0))
        return callers[begun - 1][1] if begun else None


def attached(spans: Mapping[bytes, Span]) -> Mapping[bytes, Span]:
    """Returns the spans, with each call whose parent span is missing attached to the attempt that made it."""
    orphans = [
        span for span in spans.values() if span.call and span.call.parent and span.parent_id not in spans
    ]
    attempts = Attempts()
    for span in spans.values() if orphans else ():
        attempts.add(span)
    moved = {
        span.span_id: replace(span, parent_id=id_) for span in orphans if (id_ := attempts.caller_of(span))
    }
    return {**spans, **moved}


class SpanSet:
    """The spans of a trace by ID. `cut` becomes true when a limit forces it to drop one."""

    def __init__(self) -> None:
        self.spans: dict[bytes, Span] = {}
        self.cut = False
        self.size = 0
        self._calls: set[tuple[str, int]] = set()

    def add(self, span: Span) -> Span | None:
        """Merges a span in. Returns the version to store, or None if it adds nothing or does not fit."""
        if (known := self.spans.get(span.span_id)) is not None:
            if (span := _merged(known, span)) == known:
                return None
            # An attempt's final span may be far larger than its first report.
            if self.size + span.size - known.size > MAX_BYTES * _ROOT_HEADROOM and span.size > known.size:
                self.cut = True
                return None
        elif not self._has_room(span):
            self.cut = True
            return None
        self.restore(span)
        return span

    def restore(self, span: Span) -> None:
        """Adds a stored span. It replaces an earlier one with its ID, which was already merged into it."""
        known = self.spans.get(span.span_id)
        self.spans[span.span_id] = span
        self.size += span.size - (known.size if known else 0)
        if span.call:
            self._calls.add((span.call.tree, span.call.number))

    def _has_room(self, span: Span) -> bool:
        call = span.call
        if call and len(self._calls) >= MAX_CALLS and (call.tree, call.number) not in self._calls:
            return False
        headroom = _ROOT_HEADROOM if span.parent_id is None or is_entry(span) else 1
        return len(self.spans) < MAX_SPANS * headroom and self.size + span.size <= MAX_BYTES * headroom


def is_entry(span: Span) -> bool:
    """Whether work enters a program at this span, whose parent may then be recorded elsewhere or nowhere."""
    return span.call.number == 1 if span.call else span.kind in ("server", "consumer")


def _merged(known: Span, new: Span) -> Span:
    if not (known.call and new.call):
        return new if known.open else known
    latest = new if known.open and (not new.open or new.end > known.end) else known
    assert latest.call
    totals = Totals(*map(max, known.call.totals, new.call.totals))
    call = replace(latest.call, totals=totals, deliveries=known.call.deliveries or new.call.deliveries)
    return replace(latest, tags=tuple(sorted({*known.tags, *new.tags})), call=call)
