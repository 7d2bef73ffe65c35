"""Reads the records that risks rest on.

A few queries for the whole team rule out most queues. Only the others are read one by one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.answers import Problem
from trailbeam_server.problems.risks import Expiring
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND

from ..queries.bucket_counts import Series, read_buckets
from ..queries.snapshot import Snapshot
from ..queries.stuck_sql import count_by_rule, rule_groups
from .expiring import expiring_by_source

_HOUR_S, _DAY_S = 3600, 86_400


class StoredQueueRecords:
    """Implements `QueueRecords` for one team."""

    def __init__(self, snapshot: Snapshot, team: str, incidents: Iterable[Problem]) -> None:
        self._snapshot, self._team = snapshot, team
        self._keys: defaultdict[Queue, dict[int, FilterKey]] = defaultdict(dict)
        for id_, key in snapshot.filter_keys.items():
            if key.team == team and key.stored_status != "closed":
                self._keys[key.current][id_] = key
        self._failing: Counter[Queue] = Counter()
        for each in incidents:
            queue = Queue.of(each.queue, each.region, each.account)
            self._failing[queue] += each.by_work_status.get("failing", 0)
        self._expiring = expiring_by_source(snapshot, team, self._keys)

    def hourly_counts(self, queue: Queue, needed: Callable[[str], bool]) -> list[Counter[str]]:
        if queue not in self._days or not any(any(map(needed, day)) for day in self._days[queue].values()):
            return []
        hours = read_buckets(self._snapshot, self._team, [queue], self._starts(_HOUR_S, 24))[queue]
        return [Counter(hours[start]) for start in sorted(hours, reverse=True)]

    def expiring(self, source: Queue) -> Sequence[Expiring]:
        return self._expiring.get(source, ())

    def undeleted(self, queue: Queue) -> int:
        return sum(
            count.messages
            for group in rule_groups(self._snapshot, self._keys.get(queue, {}))
            for count in count_by_rule(self._snapshot, group, self._snapshot.now)
            if not count.rule.has_left
        )

    def failing(self, queue: Queue) -> int:
        return self._failing[queue]

    @cached_property
    def _days(self) -> dict[Queue, Series]:
        queues = self._snapshot.context(self._team).queues
        used = [queue for queue, facts in queues.items() if facts.last_polled]
        return read_buckets(self._snapshot, self._team, used, self._starts(_DAY_S, 2))

    def _starts(self, width_s: int, number: int) -> range:
        """Returns the starts of the latest buckets, the one that is still filling included."""
        end = (self._snapshot.now // SECOND // width_s + 1) * width_s
        return range(end - number * width_s, end, width_s)
