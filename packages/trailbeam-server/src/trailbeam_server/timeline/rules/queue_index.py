"""Finds a few of a team's queues without going through all of them. A team may have tens of thousands."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from ..model.queue_facts import QueueFacts
from ..model.step import Queue

# `has` takes "dead_letter_queue" or "runs". The others take a queue's or a service's name.
Relation = Literal["named", "dead_letters_to", "dead_letters_from", "used_by", "has"]
_NAMING: tuple[Relation, ...] = "named", "dead_letters_to"
_NONE: frozenset[Queue] = frozenset()


class QueueIndex:
    """Queues by name, by dead-letter queue and by service. It never changes, so threads may share it.

    Entries are never removed, so a caller must check the facts of each queue that it finds.
    """

    def __init__(self) -> None:
        self._entries: dict[tuple[Relation, str | None], frozenset[Queue]] = {}
        self.names: list[str] = []  # sorted, with those of dead-letter queues that only settings name

    def find(self, relation: Relation, name: str | None) -> frozenset[Queue]:
        return self._entries.get((relation, name), _NONE)

    def including(self, queues: Mapping[Queue, QueueFacts]) -> "QueueIndex":
        """Returns an index that also has these queues' entries."""
        new = defaultdict(list)
        for queue, facts in queues.items():
            for entry in _entries_of(queue, facts):
                if queue not in self._entries.get(entry, _NONE):
                    new[entry].append(queue)
        if not new:
            return self
        index = QueueIndex()
        index._entries = self._entries | {entry: self.find(*entry).union(new[entry]) for entry in new}
        names = {name for relation, name in new if relation in _NAMING and name}
        unknown = [name for name in names if not any(self.find(each, name) for each in _NAMING)]
        index.names = sorted(self.names + unknown)
        return index


def _entries_of(queue: Queue, facts: QueueFacts) -> Iterator[tuple[Relation, str | None]]:
    yield "named", queue.name
    if facts.runs:
        yield "has", "runs"
    if facts.settings.dead_letter_queue is not None:
        yield "has", "dead_letter_queue"
        yield "dead_letters_to", facts.settings.dead_letter_queue
    for name in facts.dead_letter_sources:
        yield "dead_letters_from", name
    for client in facts.clients:
        yield "used_by", client.service_name
