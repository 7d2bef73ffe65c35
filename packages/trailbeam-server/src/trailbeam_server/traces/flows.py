"""The services and links that one trace contributes to the service map."""

from typing import NamedTuple

from .conventions import UNKNOWN
from .messaging import SNS, SQS, operation_of, usual_spelling
from .span import Span


class _Use(NamedTuple):
    system: str
    node: str
    sends: bool


class Flows(NamedTuple):
    services: tuple[tuple[str, int, int], ...]  # name, spans, errors
    links: tuple[tuple[str, str, int, int], ...]  # source node, target node, spans, errors


def service_node(name: str) -> str:
    return f"service:{name}"


def queue_node(system: str, name: str) -> str:
    return f"queue:{system}:{name}"


class FlowCounter:
    """Counts a trace's spans and errors for each service, and for each link between services and queues."""

    def __init__(self) -> None:
        self._services: dict[str, list[int]] = {}
        self._links: dict[tuple[str, str], list[int]] = {}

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
        if caller and caller != service and (use is None or use.sends):
            links.append((service_node(caller), service_node(service)))
        counts = [self._links.setdefault(link, [0, 0]) for link in links]
        for count in (self._services.setdefault(service, [0, 0]), *counts):
            count[0] += times
            count[1] += times * failed

    def flows(self) -> Flows:
        return Flows(
            tuple((name, spans, errors) for name, (spans, errors) in sorted(self._services.items())),
            tuple((*ends, spans, errors) for ends, (spans, errors) in sorted(self._links.items()) if spans),
        )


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
