"""Links: the index entries that find a trace by tag value, message, delivery or function name."""

from collections.abc import Iterable

from trailbeam_server.timeline.rules.links import tag_link

from .span import Span

# The text that is looked up, and a detail: a tag's key, a call's path, or nothing.
Link = tuple[str, str]


def delivery_link(handle: bytes) -> str:
    return f"delivery {handle.hex()}"


def message_link(message_id: str) -> str:
    return f"message {message_id}"


def function_link(name: str, status: str) -> str:
    return f"function {status} {name}"


class Links:
    """The links of one trace, kept up to date as spans are added."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.all: set[Link] = set()
        # The most specific call for each delivery. A Lambda invocation names every delivery of its batch,
        # so a `handling` block inside it, which names only one, takes over that delivery's link.
        self._best_calls: dict[tuple[bytes, str], tuple[int, int, str]] = {}
        self.add(spans)

    def add(self, spans: Iterable[Span]) -> tuple[set[Link], set[Link]]:
        """Adds these spans, and returns the links that were removed and those that were added."""
        links, superseded = set(), set()
        for span in spans:
            for key, value in span.tags:
                links.add((tag_link(value), key))
            if call := span.call:
                if not call.open:
                    links.add((function_link(span.name, span.status), ""))
                for message_id, handle in call.deliveries:
                    links.add((message_link(message_id), ""))
                    if handle:
                        rank = len(call.deliveries), -call.depth, call.path
                        best, other = sorted((rank, self._best_calls.get((handle, call.tree), rank)))
                        self._best_calls[handle, call.tree] = best
                        links.add((delivery_link(handle), best[2]))
                        if other[2] != best[2]:
                            superseded.add((delivery_link(handle), other[2]))
                            superseded.discard((delivery_link(handle), best[2]))
        removed, new = superseded & self.all, links - superseded - self.all
        self.all -= removed
        self.all |= new
        return removed, new
