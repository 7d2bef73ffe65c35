"""Everything besides a message's own steps that its timeline depends on."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct, structs

from ..model.queue_facts import QueueClient, QueueFacts
from ..model.status import Gap
from ..model.step import Queue
from ..model.times import SECOND
from .digest import Digest
from .queue_index import QueueIndex

DEFAULT_LAMBDA_TIMEOUT_S = 900
DEFAULT_VISIBILITY_S = 30


class Settings(Struct, frozen=True):
    """The server's flags. A request may override `lambda_timeout_s`."""

    stuck_after_s: float = 300
    lambda_timeout_s: float | None = None  # None unless the user set it
    max_receive_counts: Mapping[str, int] = {}


class MessageLookup(Protocol):
    """Finds the team's other messages, by the links that `links.py` gives each one."""

    def linked(self, link: str, limit: int, until: int | None = None) -> list[tuple[int, str]]:
        """Returns (time, message ID) of the messages with this link, latest first, up to `until`."""

    def count_linked(self, link: str, since: int, limit: int) -> int:
        """Counts the messages with this link, from the time `since`, up to `limit`."""

    def unreceived(self, queue: Queue, until: int, limit: int) -> list[str]:
        """Returns the IDs of this queue's messages that were only sent, latest first, up to `until`."""

    def count_done(self, queue: Queue, since: int, until: int, limit: int) -> int:
        """Counts this queue's messages whose work was done and that ended in this period, up to `limit`."""

    def erased_until(self) -> int:
        """Returns the time of the latest message that retention has erased, or 0."""

    def digests(self, message_ids: Sequence[str]) -> dict[str, Digest]:
        """Returns the digest of each message by its ID. Unknown IDs are left out."""


class ReadContext(Struct, frozen=True, dict=True):
    """The time, the settings, and what is known of one team's queues and of lost records."""

    now: int
    lookup: MessageLookup
    team: str = "default"
    settings: Settings = Settings()
    queues: Mapping[Queue, QueueFacts] = {}
    gaps: Sequence[Gap] = ()
    queue_index: QueueIndex | None = None  # of `queues`, if the caller has one

    def facts(self, queue: Queue) -> QueueFacts:
        facts: QueueFacts | None = self.cache.get(queue)
        if facts is None:
            facts = self.cache[queue] = self.queues.get(queue) or QueueFacts()
        return facts

    def dead_letter_facts(self, source: Queue) -> QueueFacts:
        dlq = self.dead_letter_queue(source)
        return self.facts(dlq) if dlq else QueueFacts()

    def dead_letter_queue(self, source: Queue) -> Queue | None:
        """Returns the one in the settings or, given a receive limit, the one that messages moved to."""
        name = self.facts(source).settings.dead_letter_queue
        if name is None:
            found = self.seen_dead_letter_queues(source) if self.receive_limit(source) else []
            return found[0] if len(found) == 1 else None
        dlq = Queue(name, source.region, source.account)
        if not all(dlq) and dlq not in self.queues:
            # The source's spans name no region or account, so its settings came from a queue that does.
            found = [each for each in self._named(name) if each.may_be(dlq)]
            dlq = found[0] if len(found) == 1 else dlq
        return None if dlq == source else dlq

    def seen_dead_letter_queues(self, source: Queue) -> list[Queue]:
        """Returns the queues that its messages were seen to move to."""
        found = self._index.find("dead_letters_from", source.name)
        return [dlq for dlq in found if dlq.location == source.location and dlq in self.queues]

    def sources_by_name(self, name: str) -> dict[Queue, Queue]:
        """Maps each queue whose `dead_letter_queue` has this name to that dead-letter queue."""
        if (key := ("sources", name)) not in self.cache:
            self.cache[key] = self._find_sources(name)
        found: dict[Queue, Queue] = self.cache[key]
        return found

    def _find_sources(self, name: str) -> dict[Queue, Queue]:
        sources = set(self._index.find("dead_letters_to", name))
        for dlq in self._named(name):
            for source in self.queues[dlq].dead_letter_sources:
                sources.add(dlq._replace(name=source))
        return {each: to for each in sources if (to := self.dead_letter_queue(each)) and to.name == name}

    @property
    def queue_names(self) -> Sequence[str]:
        """The names of `known_queues`, sorted, and perhaps a few that no queue has any longer."""
        return self._index.names

    @property
    def known_queues(self) -> Iterator[Queue]:
        """Every queue, sorted, including dead-letter queues that only a source's settings name."""
        return (queue for name in self.queue_names for queue in self.known_by_name(name))

    def known_by_name(self, name: str) -> list[Queue]:
        """Returns those of `known_queues` that have this name."""
        found = {each for each in self._named(name) if not self.alias_for(each)}
        if self._index.find("dead_letters_to", name):
            for source, dlq in self.sources_by_name(name).items():
                if dlq not in found and not self.alias_for(source):
                    found.add(dlq)
        return sorted(found)

    def used_by(self, service_name: str) -> Iterator[Queue]:
        """Returns the queues on which an SDK has recorded this service."""
        return (
            queue
            for queue in self._index.find("used_by", service_name)
            if service_name in [client.service_name for client in self.facts(queue).clients]
        )

    @property
    def with_runs(self) -> frozenset[Queue]:
        """Includes each queue whose consumers have said for how long they were running."""
        return self._index.find("has", "runs")

    @cached_property
    def dead_letter_queues(self) -> set[Queue]:
        """The queues that settings name as dead-letter queues, or that messages were seen to move to."""
        seen = {queue for queue, facts in self.queues.items() if facts.dead_letter_sources}
        return seen.union(
            filter(None, map(self.dead_letter_queue, self._index.find("has", "dead_letter_queue")))
        )

    def alias_for(self, queue: Queue) -> Queue | None:
        """Returns the only queue that this can be, if stock spans name it without its region or account."""
        if all(queue) or not self.facts(queue).only_observed:
            return None
        fuller = [each for each in self._named(queue.name) if each.completes(queue)]
        fullest = [each for each in fuller if not any(other.completes(each) for other in fuller)]
        return fullest[0] if len(fullest) == 1 else None

    def aliases_of(self, queue: Queue) -> list[Queue]:
        others = self._index.find("named", queue.name)
        return sorted(each for each in others if self.alias_for(each) == queue) if len(others) > 1 else []

    def observed_clients(self, queue: Queue) -> list[QueueClient]:
        """Returns the clients that stock spans show on the queue, under any of its aliases."""
        found: dict[object, QueueClient] = {}
        for name in (queue, *self.aliases_of(queue)):
            for each in self.facts(name).observed_clients:
                known = found.setdefault((each.role, each.release), structs.replace(each))
                known.first_seen = min(known.first_seen, each.first_seen)
                known.last_seen = max(known.last_seen, each.last_seen)
        return list(found.values())

    def _named(self, name: str) -> list[Queue]:
        return [each for each in self._index.find("named", name) if each in self.queues]

    @cached_property
    def _index(self) -> QueueIndex:
        return self.queue_index or QueueIndex().including(self.queues)

    def visibility_timeout(self, queue: Queue) -> int:
        """Returns the queue's visibility timeout in nanoseconds, or SQS's default if it is unknown."""
        timeout_s = self.facts(queue).settings.visibility_timeout_s
        return (DEFAULT_VISIBILITY_S if timeout_s is None else timeout_s) * SECOND

    def delay(self, queue: Queue) -> int:
        """Returns the queue's delivery delay in nanoseconds, or 0 if it is unknown."""
        return (self.facts(queue).settings.delay_s or 0) * SECOND

    def receive_limit(self, queue: Queue) -> int | None:
        flag = self.settings.max_receive_counts.get(queue.name)
        return flag or self.facts(queue).settings.max_receive_count

    def gaps_on(self, queue: Queue) -> list[Gap]:
        """Returns the periods in which a span on this queue may have been lost."""
        if not self.gaps:
            return []
        services = {None, *(client.service_name for client in self.facts(queue).clients)}
        by_name = self._gaps_by_name
        return [
            gap
            for _, gap in sorted(by_name.get(queue.name, []) + by_name.get(None, []))
            if (gap.queue.may_be(queue) if gap.queue else gap.service_name in services)
        ]

    @cached_property
    def _gaps_by_name(self) -> dict[str | None, list[tuple[int, Gap]]]:
        found: dict[str | None, list[tuple[int, Gap]]] = {}
        for number, gap in enumerate(self.gaps):
            found.setdefault(gap.queue.name if gap.queue else None, []).append((number, gap))
        return found

    def gaps_over(self, queue: Queue, start: int, end: int) -> list[Gap]:
        """Returns those of `gaps_on` that overlap this period."""
        return [gap for gap in self.gaps_on(queue) if gap.start <= end and start <= gap.end]

    @cached_property
    def cache(self) -> dict[object, Any]:
        """What has been loaded or worked out for this context. The messages of a page need much the same."""
        return {}
