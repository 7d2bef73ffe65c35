"""Adds up the services and links that spans give the map, and finds the service behind each address."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from .flows import Flows, address_node, service_node
from .search import TraceRow
from .statistics import ANY_SERVICE
from .tally import Tallies, Tally

# A link's filters list its addresses, and must fit in a URL.
MAX_ADDRESSES = 100
_ADDRESS = address_node("")
_LOOPBACK = tuple(map(address_node, ("localhost", "127.", "[::1]")))

_decode_flows = msgpack.Decoder(Flows).decode


def tally_flows(traces: Iterable[TraceRow], by_service: bool = False) -> Tallies:
    """Counts the services, links and answers of these traces. Each `extra` must hold packed `Flows`.

    With `by_service`, a trace also counts under each of its services, for the map filtered by that service.
    """
    tallies: Tallies = defaultdict(Tally)
    for (team, packed), times in Counter((trace.team, trace.extra) for trace in traces).items():
        flows = _decode_flows(packed)
        found: list[tuple[tuple[str, ...], int, int]] = []
        found += [(("service", name), spans, errors) for name, spans, errors in flows.services]
        found += [(("link", source, target), spans, errors) for source, target, spans, errors in flows.links]
        found += [(("answer", *nodes), 1, 0) for nodes in flows.answers]
        for service in (ANY_SERVICE, *(name for name, _, _ in flows.services if by_service)):
            for names, spans, errors in found:
                tally = tallies[team, service, *names]
                tally.count += spans * times
                tally.errors += errors * times
                tally.traces += times
    return dict(tallies)


class Counts(Struct, gc=False):
    count: int = 0
    errors: int = 0
    traces: int = 0
    exact: bool = True
    addresses: tuple[str, ...] = ()  # of a link's calls that have no span at their other end
    in_any_trace: bool = False  # a link that is counted regardless of the filter by service

    def add(self, more: "Counts | Tally") -> None:
        self.count += more.count
        self.errors += more.errors
        self.traces += more.traces


class SpanLinks(NamedTuple):
    services: dict[tuple[str, str], Counts]  # by team and name
    links: dict[tuple[str, str, str], Counts]  # by team, source node and target node

    def is_called(self, service: str) -> bool:
        return any(target == service_node(service) for _, _, target in self.links)

    def add_unanswered(self, service: str, whole: "SpanLinks") -> None:
        """Takes the links with unanswered calls to a service from `whole`, the map of every service."""
        for (team, source, target), counts in whole.links.items():
            if target == service_node(service) and counts.addresses:
                self.links[team, source, target] = replace(counts, in_any_trace=True)
                caller = team, source.removeprefix(service_node(""))
                self.services.setdefault(caller, whole.services[caller])


def span_links(tallies: Tallies) -> SpanLinks:
    """Returns the services and links. An unanswered call counts for the service that answers at its address.

    If that is not known, the address itself is a target, but only if a call to it failed.
    """
    found = SpanLinks(defaultdict(Counts), defaultdict(Counts))
    unanswered: dict[tuple[str, str, str], Counts] = defaultdict(Counts)
    answerers: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for (team, _, kind, *names), tally in tallies.items():
        if kind == "service":
            found.services[team, names[0]].add(tally)
        elif kind == "link":
            (unanswered if is_address(names[1]) else found.links)[team, names[0], names[1]].add(tally)
        else:
            caller, address, callee = names
            answerers[team, caller, address].add(callee)
            # A loopback address means something else to each caller.
            if not address.startswith(_LOOPBACK):
                answerers[team, address].add(callee)
    failing = {(team, address) for (team, _, address), counts in unanswered.items() if counts.errors}
    for key, counts in sorted(unanswered.items(), key=lambda each: (-each[1].errors, each[0])):
        team, caller, address = key
        callees = answerers.get(key) or answerers.get((team, address), set())
        link = (
            found.links[team, caller, min(callees)] if len(callees) == 1 and caller not in callees else None
        )
        if link and len(link.addresses) < MAX_ADDRESSES:
            link.add(counts)
            link.addresses += (address_of(address),)
        elif (team, address) in failing:
            found.links[key] = counts
    return found


def is_address(node: str) -> bool:
    return node.startswith(_ADDRESS)


def address_of(node: str) -> str:
    return node.removeprefix(_ADDRESS)
