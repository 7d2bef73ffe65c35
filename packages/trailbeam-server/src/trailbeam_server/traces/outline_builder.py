"""Builds a trace's outline incrementally, so that adding a span costs the same however long the trace is."""

from bisect import insort
from collections import defaultdict
from collections.abc import Collection
from heapq import heappop, heappush
from operator import add, sub

from .client_spans import query_in
from .conventions import without_ids
from .flows import FlowCounter
from .messaging import usual_spelling
from .outline import MAX_TAGS, Head, Outline, Shape, Signature, by_start
from .span import Call, Span, Totals, pack
from .span_set import Attempts, is_entry


def continues(known: Span, later: Span) -> bool:
    """Whether `later` only adds to `known`, as an attempt's later report does.

    If not, the outline must be built again from all spans.
    """
    before, after = known.call, later.call
    return known == later or (
        before is not None
        and after is not None
        and (known.parent_id, known.start, known.origin) == (later.parent_id, later.start, later.origin)
        and (before.path, before.parent, before.depth) == (after.path, after.parent, after.depth)
        and not (known.http or known.database or later.http or later.database)
    )


class _Parents:
    """Tracks each span's parent, and from that the root and the service map's links.

    A parent may arrive after its children, which are then attached again.
    """

    def __init__(self, spans: dict[bytes, Span]) -> None:
        self._spans, self._attempts = spans, Attempts()
        self.flows = FlowCounter()
        self._counted: dict[bytes, tuple[Span, Span | None]] = {}
        # Spans whose parent has not arrived: by the parent's span ID, and by the parent call's number.
        self._orphans: dict[bytes, list[bytes]] = defaultdict(list)
        self._orphaned_calls: dict[tuple[str, int], set[bytes]] = defaultdict(set)
        self._parentless: set[bytes] = set()
        self._root_candidates: list[
            tuple[int, tuple[int, int, bytes]]
        ] = []  # a heap, with the likeliest root first
        self.missing_parents = 0

    def update(self, changed: Collection[Span]) -> None:
        moved, called = {span.span_id for span in changed}, set()
        for span in changed:
            if span.span_id not in self._counted:
                self._attempts.add(span)
                moved.update(self._orphans.pop(span.span_id, ()))
                if span.call:
                    called.add((span.call.tree, span.call.number))
                if span.parent_id and span.parent_id not in self._spans:
                    self._orphans[span.parent_id].append(span.span_id)
        for call in called:
            moved.update(self._orphaned_calls.pop(call, ()))
        for span_id in moved:
            self._attach(self._spans[span_id])

    def _attach(self, span: Span) -> None:
        span_id, parent = span.span_id, self._spans.get(span.parent_id or b"")
        if parent is None and span.call and span.call.parent:
            self._orphaned_calls[span.call.tree, span.call.parent].add(span_id)
            parent = self._spans.get(self._attempts.caller_of(span) or b"")
        if parent is None and span_id not in self._parentless:
            self._parentless.add(span_id)
            heappush(self._root_candidates, (_root_rank(span), by_start(span)))
            self.missing_parents += _misses_parent(span)
        elif parent is not None and span_id in self._parentless:
            self._parentless.remove(span_id)
            self.missing_parents -= _misses_parent(span)
        if counted := self._counted.get(span_id):
            self.flows.count(*counted, -1)
        self._counted[span_id] = counted = span, parent
        self.flows.count(*counted, 1)

    def top(self) -> Span | None:
        """Returns the parentless span that is most likely the root."""
        while self._root_candidates and self._root_candidates[0][1][2] not in self._parentless:
            heappop(self._root_candidates)
        return self._spans[self._root_candidates[0][1][2]] if self._root_candidates else None

    def last_attempt(self, root: Span) -> Span:
        """Returns the root's last attempt if it was retried, or else the root itself."""
        if root.call is None:
            return root
        tops = (self._spans[id_] for id_ in self._attempts.of(root.call) if id_ in self._parentless)
        attempts = {
            span.call.attempt: span for span in tops if span.call and _root_rank(span) == _root_rank(root)
        }
        return attempts[max(attempts)]


_NOT_A_ROOT = 2


def _root_rank(top: Span) -> int:
    """Returns how well a parentless span qualifies as the root: lower is better."""
    return 0 if top.parent_id is None else 1 if is_entry(top) else _NOT_A_ROOT


def _misses_parent(top: Span) -> bool:
    return top.parent_id is not None and not (top.call and top.call.number == 1)


class _Coverage:
    """Compares the calls that have arrived with the totals that the SDKs reported for each call tree."""

    def __init__(self) -> None:
        self._trees: dict[str, tuple[Totals, set[int]]] = {}
        self.totals, self.steps, self.unaccounted = Totals(), 0, 0

    def add(self, call: Call) -> None:
        before, numbers = self._trees.get(call.tree) or (Totals(), set())
        after = Totals(*map(max, before, call.totals, (call.number, 0, 0, 0)))
        self.unaccounted -= _unaccounted(before, numbers)
        self.steps += call.number not in numbers
        numbers.add(call.number)
        self.unaccounted += _unaccounted(after, numbers)
        self._trees[call.tree] = after, numbers
        if after[1:] != before[1:]:
            self.totals = Totals(*map(add, self.totals, map(sub, after, before)))._replace(calls=0)


def _unaccounted(totals: Totals, numbers: set[int]) -> int:
    return max(0, totals.calls - len(numbers) - totals.shed - totals.lost)


class OutlineBuilder:
    """Gives the same outline whatever the order and batches in which the spans arrive."""

    def __init__(self, spans: Collection[Span] = ()) -> None:
        self._spans: dict[bytes, Span] = {}
        self._parents, self._coverage = _Parents(self._spans), _Coverage()
        self._earliest: list[tuple[int, int, bytes]] = []
        self._earliest_call: list[tuple[int, int, bytes]] = []
        self._end = 0
        self._open_attempts: dict[bytes, int] = {}  # the time of each open attempt's latest report
        self._environments: set[str | None] = set()
        self._namespaces: set[str | None] = set()
        self._tags: list[tuple[str, str]] = []
        self._tag_keys: set[str] = set()
        self._message_ids: set[str] = set()
        self._signatures: list[Signature] = []
        self._samples: dict[Signature, list[tuple[int, int, bytes]]] = {}
        self.update(spans)

    def update(self, changed: Collection[Span]) -> None:
        """Adds spans. Each must be new, or satisfy `continues` for the known span with its ID."""
        for span in changed:
            self._add_span(span)
        self._parents.update(changed)
        calls = [span for span in changed if span.call]
        self._earliest = sorted([*self._earliest, *map(by_start, changed)])[:1]
        self._earliest_call = sorted([*self._earliest_call, *map(by_start, calls)])[:1]
        tags = {tag for span in changed for tag in span.tags}
        self._tags = sorted(tags.union(self._tags))[:MAX_TAGS]
        self._tag_keys.update(key for key, _ in tags)

    def _add_span(self, span: Span) -> None:
        origin, new = span.origin, span.span_id not in self._spans
        self._spans[span.span_id] = span
        self._environments.add(origin.environment)
        self._namespaces.add(origin.namespace)
        if span.open:
            self._open_attempts[span.span_id] = span.end
        else:
            self._open_attempts.pop(span.span_id, None)
            self._end = max(self._end, span.end)
        if span.call:
            self._coverage.add(span.call)
            self._message_ids.update(id_ for id_, _ in span.call.deliveries)
        entry = span.kind in ("server", "consumer")
        if new and (entry or span.http or span.database or span.messaging):
            # Spans stored in format 1 have the system as their instrumentation spelt it.
            messaging = span.messaging and span.messaging._replace(
                system=usual_spelling(span.messaging.system)
            )
            name, failed = without_ids(span.name) if entry else None, span.status == "error"
            database, statement = query_in(span)
            signature = Signature(
                origin.service, origin.environment, name, failed, span.http, database, messaging, statement
            )
            if signature not in self._samples:
                insort(self._signatures, signature, key=pack)
            insort(self._samples.setdefault(signature, []), (span.start, span.end - span.start, span.span_id))

    def outline(self, cut: bool) -> Outline:
        """Returns the outline. `cut` says that spans were dropped because the trace reached a limit."""
        parents, coverage, earliest = self._parents, self._coverage, self._spans[self._earliest[0][2]]
        top = parents.top()
        root = top if top and _root_rank(top) < _NOT_A_ROOT else None
        top, start = top or earliest, earliest.start
        last = parents.last_attempt(root) if root else None
        ended = last if last and not last.open else None
        unfinished, flows = ended is None or bool(self._open_attempts), parents.flows.flows()
        errors = sum(errors for _, _, errors in flows.services)
        shape = Shape(
            service=top.origin.service,
            operation=without_ids(root.name) if root else None,
            root_status=None if ended is None else "error" if ended.status == "error" else "ok",
            failed=errors > 0,
            ends_as="abandoned" if unfinished else "complete",
            services=tuple(name for name, _, _ in flows.services),
            environments=tuple(sorted(filter(None, self._environments))),
            namespaces=tuple(sorted(filter(None, self._namespaces))),
            tag_keys=tuple(sorted(self._tag_keys)),
            signatures=tuple(self._signatures),
            links=tuple(
                (source, target, failed)
                for source, target, calls, failures in flows.links
                for failed, count in ((False, calls - failures), (True, failures))
                if count
            ),
        )
        first_call = self._spans[self._earliest_call[0][2]] if self._earliest_call else None
        samples = [self._samples[signature] for signature in self._signatures]
        head = Head(
            name=top.name,
            instance_id=top.origin.instance_id,
            environment=top.origin.environment,
            sdk_version=first_call.origin.scope_version or None if first_call else None,
            format_version=first_call.call.format if first_call and first_call.call else None,
            http=top.http,
            tags=tuple(self._tags),
            span_count=len(self._spans),
            error_count=errors,
            step_count=coverage.steps,
            missing_parents=parents.missing_parents - (_misses_parent(root) if root else 0),
            shed=coverage.totals.shed,
            lost=coverage.totals.lost,
            unaccounted=0 if cut else coverage.unaccounted,
            truncated=cut or coverage.totals.truncated > 0,
            message_ids=tuple(sorted(self._message_ids)),
            span_ids=tuple(b"".join([each[2] for each in own]) for own in samples),
        )
        return Outline(
            start=start,
            end=max([self._end, *self._open_attempts.values()]),
            duration=max(0, ended.end - top.start) if ended else None,
            root_name=root.name if root else None,
            awaits_more=unfinished or head.unaccounted > 0,
            shape=shape,
            samples=[([each[0] - start for each in own], [each[1] for each in own]) for own in samples],
            flows=flows,
            head=head,
        )
