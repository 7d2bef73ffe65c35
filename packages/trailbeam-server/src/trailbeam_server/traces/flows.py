"""The services and links that one trace contributes to the service map."""

from collections import Counter
from typing import NamedTuple

from .client_spans import address_in
from .conventions import UNKNOWN
from .messaging import SNS, SQS, operation_of, usual_spelling
from .span import Span


class _Use(NamedTuple):
    """A span's send to a queue or topic, or its receive from one."""

    system: str
    node: str
    sends: bool


class Flows(NamedTuple):
    services: tuple[tuple[str, int, int], ...]  # name, spans, errors
    links: tuple[tuple[str, str, int, int], ...]  # source node, target node, spans, errors
    answers: tuple[tuple[str, str, str], ...]  # nodes: a caller, the address it called, and who answered


def service_node(name: str) -> str:
    return f"service:{name}"


def address_node(address: str) -> str:
    """Returns the target of a call that has no span at its other end, such as a refused one."""
    return f"address:{address}"


def queue_node(system: str, name: str) -> str:
    return f"queue:{system}:{name}"


class FlowCounter:
    """Counts a trace's spans and errors for each service, and for each link between services and queues."""

    def __init__(self) -> None:
        self._services: dict[str, list[int]] = {}
        self._links: dict[tuple[str, str], list[int]] = {}
        self._answers: Counter[tuple[str, str, str]] = Counter()
        # By span ID: each client span's link to its address, and whether it failed.
        self._calls: dict[bytes, tuple[tuple[str, str], bool]] = {}
        # By span ID: how many of its children record the same call. If any does, its link is not counted.
        self._recording_children: dict[bytes, int] = {}

    def count(self, span: Span, parent: Span | None, times: int) -> None:
        """Adds a span to the counts, or removes it if `times` is -1."""
        service, failed = span.origin.service, span.status == "error"
        caller, links = parent.origin.service if parent else None, []
        use = _use_of(span)
        above = _use_of(parent) if use and parent else None
        # Python's two instrumentations both record a call, one inside the other.
        if use and not (span.kind == "client" and use == above and caller == service):
            links.append(
                (service_node(service), use.node) if use.sends else (use.node, service_node(service))
            )
        if use and above and (above.system, above.sends, use.system, use.sends) == (SNS, True, SQS, False):
            links.append((above.node, use.node))
        _add(self._services.setdefault(service, [0, 0]), failed, times)
        for link in links:
            self._count_link(link, failed, times)
        if parent and caller != service and (use is None or use.sends):
            # A callee that is too slow often succeeds, after its caller has given up.
            gave_up = parent.kind == "client" and parent.status == "error"
            ends = service_node(parent.origin.service), service_node(service)
            self._count_link(ends, failed or gave_up, times)
            if address := address_in(parent):
                self._answers[ends[0], address_node(address), ends[1]] += times
        self._count_unanswered(span, parent, times)

    def _count_unanswered(self, span: Span, parent: Span | None, times: int) -> None:
        """Links a client span to its address, unless the callee or an inner span has recorded the call."""
        # An HTTP request inside a query or a send is a part of that.
        if (address := address_in(span)) and not (parent and (parent.database or parent.messaging)):
            call = (service_node(span.origin.service), address_node(address)), span.status == "error"
            if times > 0:
                self._calls[span.span_id] = call
            else:
                del self._calls[span.span_id]
            if not self._recording_children.get(span.span_id):
                self._count_link(*call, times)
        if parent and parent.kind == "client" and _records_same_call(span, parent):
            before = self._recording_children.get(parent.span_id, 0)
            self._recording_children[parent.span_id] = after = before + times
            if not (before and after) and parent.span_id in self._calls:
                self._count_link(*self._calls[parent.span_id], -times)

    def _count_link(self, link: tuple[str, str], failed: bool, times: int) -> None:
        _add(self._links.setdefault(link, [0, 0]), failed, times)

    def flows(self) -> Flows:
        return Flows(
            tuple((name, spans, errors) for name, (spans, errors) in sorted(self._services.items())),
            tuple((*ends, spans, errors) for ends, (spans, errors) in sorted(self._links.items()) if spans),
            tuple(sorted(answer for answer, count in self._answers.items() if count)),
        )


def _add(counts: list[int], failed: bool, times: int) -> None:
    counts[0] += times
    counts[1] += times * failed


def _records_same_call(child: Span, call: Span) -> bool:
    """Whether a child of a client span records that same call: as its callee, or in an inner library."""
    # A client span without a request of its own, such as a DNS look-up, is only a step of the call.
    inner_call = child.kind == "client" and (child.http is not None or call.http is None)
    return inner_call or child.kind == "server" or child.origin.service != call.origin.service


def _use_of(span: Span) -> _Use | None:
    """Returns the queue or topic that a span sends to or takes from."""
    if span.messaging is None or span.messaging.destination == UNKNOWN:
        return None
    system, name, operation = usual_spelling(span.messaging.system), *span.messaging[1:]
    if system in (SQS, SNS):
        # Instrumentations give a name, a URL or an ARN, and some give the operation only in the span's name.
        name = name.replace(":", "/").rpartition("/")[2] or name
        operation = operation_of({}, span.name, span.kind) if operation == "client" else operation
    node = queue_node(system.replace(":", "_"), name)
    if span.kind == "producer" or operation in ("send", "publish"):
        return _Use(system, node, sends=True)
    if span.kind == "consumer" or operation in ("receive", "process", "deliver"):
        return _Use(system, node, sends=False)
    return None
