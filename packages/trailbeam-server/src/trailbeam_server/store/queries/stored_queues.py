"""Loads the facts of a team's queues."""

from collections.abc import Iterator

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.model.queue_facts import QueueFacts, QueueSettings
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.queue_index import QueueIndex

from ..messages.counters import decode_queue
from ..schema import queues

_UNSET = QueueSettings()
_CHANGED = select(queues.c.body).where(
    queues.c.team == bindparam("team"), queues.c.revision > bindparam("after")
)


class StoredQueues:
    """A team's queues. Reads share it, so they must not change any facts."""

    def __init__(self) -> None:
        self.facts: dict[Queue, QueueFacts] = {}
        self.index = QueueIndex()
        # The stored facts of the queues that lack a region or account, and have no settings of their own.
        self._unset: dict[Queue, QueueFacts] = {}

    def updated(self, connection: Connection, team: str, after: int) -> "StoredQueues":
        changed = dict(map(decode_queue, connection.scalars(_CHANGED, {"team": team, "after": after}).all()))
        if not changed:
            return self
        new = StoredQueues()
        new.facts, new.index, new._unset = (
            self.facts | changed,
            self.index.including(changed),
            {**self._unset},
        )
        for queue, facts in changed.items():
            new._unset.pop(queue, None)
            if facts.is_removed:
                del new.facts[queue]
            elif not all(queue) and facts.settings == _UNSET:
                new._unset[queue] = facts
        if new._unset:
            names = {queue.name for queue in changed}
            completed = dict(pair for name in names for pair in new._with_imported_settings(name))
            new.facts |= completed
            new.index = new.index.including(completed)
        return new

    def _with_imported_settings(self, name: str) -> Iterator[tuple[Queue, QueueFacts]]:
        """Spans that name no region or account take the imported settings, if only one queue can be meant."""
        namesakes = self.index.find("named", name)
        for queue in self._unset.keys() & namesakes:
            fitting = [
                facts.settings
                for other in namesakes
                if other.completes(queue) and other not in self._unset
                if (facts := self.facts.get(other)) and facts.settings != _UNSET
            ]
            yield queue, replace(self._unset[queue], settings=fitting[0] if len(fitting) == 1 else _UNSET)
