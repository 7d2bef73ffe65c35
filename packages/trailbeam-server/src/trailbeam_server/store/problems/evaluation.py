"""Works out a team's problems, and reuses the result for a while if that took long."""

import threading
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from trailbeam_server.problems.aws_counts import with_aws_counts
from trailbeam_server.problems.judging import as_ignored, problem_from
from trailbeam_server.problems.query import Problems, position_of
from trailbeam_server.problems.risks import risks_of
from trailbeam_server.problems.wording import is_about_sends
from trailbeam_server.timeline.model.step import Queue

from ..queries.snapshot import Snapshot
from .counting import Counting, Endings
from .dead_letter_counts import dead_letter_counts
from .ignoring import ignored_until
from .queue_level import queue_problems, unread_topics
from .risk_records import StoredQueueRecords
from .traffic import TrafficReader

# An evaluation is reused for this many times what it cost, so that polling takes a small share of one core.
REUSE_FACTOR = 30
MAX_REUSE_S = 25
# A store with less work than this is always evaluated afresh, however busy the machine is. The unit is a
# message that SQL counts. One that is read, a filter key or a queue costs about `_READ_COST` times as much.
MIN_WORK_TO_REUSE = 5000
_READ_COST = 10


class _Evaluation(NamedTuple):
    found: Problems
    work: int
    endings: Endings


class RecentEvaluations:
    """The latest evaluation for each team. Threads may share it."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._kept: dict[str, tuple[Problems, object, float]] = {}
        self._endings: dict[str, Endings] = {}

    def get(self, snapshot: Snapshot, team: str, fresh: bool) -> Problems:
        if not fresh and (found := self._reusable(snapshot, team)):
            return found
        # Readers that arrive together wait for one evaluation.
        with self._locks[team]:
            if not fresh and (found := self._reusable(snapshot, team)):
                return found
            began = time.monotonic()
            found, work, self._endings[team] = _evaluate(snapshot, team, self._endings.get(team))
            life = min(REUSE_FACTOR * (time.monotonic() - began), MAX_REUSE_S)
            self._kept[team] = found, snapshot.settings, began + life if work >= MIN_WORK_TO_REUSE else 0
            return found

    def _reusable(self, snapshot: Snapshot, team: str) -> Problems | None:
        found, settings, until = self._kept.get(team, (None, None, 0))
        return found if settings == snapshot.settings and time.monotonic() < until else None


def read_problems(snapshot: Snapshot, recent: RecentEvaluations | None, fresh: bool) -> Problems:
    """Returns every problem of the snapshot's teams. Ignoring one takes effect at once."""
    problems, as_of, unread = [], snapshot.now, {}
    unexamined = quiet = frozenset[tuple[str, Queue]]()
    for team in snapshot.teams:
        found = recent.get(snapshot, team, fresh) if recent else _evaluate(snapshot, team).found
        ignored = ignored_until(snapshot.connection, team, snapshot.now)
        if len(snapshot.teams) == 1 and not ignored and found.as_of <= as_of:
            return found
        problems += [
            as_ignored(each, ignored[each.id]) if each.id in ignored else each for each in found.problems
        ]
        unexamined, as_of = unexamined | found.unexamined, min(as_of, found.as_of)
        unread.update(found.unread_topics)
        quiet |= found.unexamined_quiet
    return Problems(sorted(problems, key=position_of), unexamined, as_of, unread, quiet)


def _evaluate(snapshot: Snapshot, team: str, known_endings: Endings | None = None) -> _Evaluation:
    keys = snapshot.keys(team).by_id
    counting = Counting(snapshot, team, keys, known_endings).run()
    traffic = TrafficReader(snapshot.connection, team)
    problems = [
        problem_from(
            tally, partial(traffic.between, tally.queue, "sends" if is_about_sends(tally) else "deliveries")
        )
        for tally in counting.tallies.values()
    ]
    problems = with_aws_counts(problems, dead_letter_counts(snapshot, team), snapshot.context(team))
    of_queues, passed_over = queue_problems(snapshot, team)
    problems += of_queues
    context = snapshot.context(team)
    problems += risks_of(context, StoredQueueRecords(snapshot, team, problems))
    work = counting.counted + _READ_COST * (counting.examined + len(keys) + len(context.queues))
    unexamined = frozenset((team, queue) for queue in counting.unexamined)
    problems.sort(key=position_of)
    quiet = frozenset((team, queue) for queue in passed_over)
    found = Problems(problems, unexamined | quiet, snapshot.now, unread_topics(snapshot, team), quiet)
    return _Evaluation(found, work, counting.endings)
