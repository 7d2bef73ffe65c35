"""The filters of the problem list, and its order."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import get_args

from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.queue_facts import QueueFacts, QueueSettings
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso

from .answers import Kind, Problem, Severity, Status
from .risks import RISKS

# A rank, then text that orders the problems of equal rank, then the team.
Position = tuple[int, str, str]

MAX_QUEUE_NAME = 80  # SQS's limit. A longer recorded name would make a cursor too long
_STATUSES, _SEVERITIES, _RISK_CODES = get_args(Status), get_args(Severity), list(RISKS)


@dataclass(frozen=True)
class Problems:
    """The problems of some teams, worst first."""

    problems: list[Problem]
    unexamined: frozenset[tuple[str, Queue]]  # each team and queue with messages that could not be examined
    as_of: int
    # By team and queue, the topics and buses whose publishes may be waiting for a consumer that is silent.
    unread_topics: dict[tuple[str, Queue], list[Topic]]
    unexamined_quiet: frozenset[tuple[str, Queue]]  # those of `unexamined` whose consumers may have stopped

    @property
    def exact(self) -> bool:
        return not self.unexamined

    def naming(self, team: str, name: str) -> list[Problem]:
        """Returns those that have a queue of this name as their source or their dead-letter queue."""
        return self._by_name.get((team, name), [])

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Problem]]:
        found: dict[tuple[str, str], list[Problem]] = {}
        for problem in self.problems:
            for name in {problem.queue, *problem.dead_letter_queues}:
                found.setdefault((problem.team, name), []).append(problem)
        return found


@dataclass(frozen=True)
class ProblemQuery:
    """A problem must match every filter that is set."""

    queue: str | None = None  # as the source or as the dead-letter queue
    region: str | None = None
    account: str | None = None
    service_name: str | None = None
    service_version: str | None = None
    kind: Kind | None = None
    code: str | None = None
    severities: Collection[Severity] = ()
    statuses: Collection[Status] = ()
    since: int | None = None
    until: int | None = None

    def matches(self, problem: Problem) -> bool:
        """Tests only the filters that are set, since there may be a risk on each of thousands of queues."""
        return (
            self.kind in (None, problem.kind)
            and self.code in (None, problem.code)
            and (not self.severities or problem.severity in self.severities)
            and (not self.statuses or problem.status in self.statuses)
            and (self.queue in (None, problem.queue) or self.queue in problem.dead_letter_queues)
            and ((self.region is None and self.account is None) or self._is_in_place(problem))
            and ((self.since is None and self.until is None) or self._is_in_range(problem))
            and ((self.service_name is None and self.service_version is None) or self._is_of_release(problem))
        )

    def _is_in_place(self, problem: Problem) -> bool:
        return self._fits(Queue.of(self.queue or problem.queue, problem.region, problem.account))

    def _is_in_range(self, problem: Problem) -> bool:
        since, until = self._range
        # An open problem lasts until now, however long ago its latest failure was.
        ended = problem.as_of if problem.status == "open" else problem.last_seen
        return (since is None or ended >= since) and (until is None or problem.first_seen < until)

    @cached_property
    def _range(self) -> list[str | None]:
        return [None if time is None else iso(time) for time in (self.since, self.until)]

    def _is_of_release(self, problem: Problem) -> bool:
        failing = [each for each in problem.versions if each.failed or each.implicated]
        return self._fits_a_service((each.service_name, each.service_version) for each in failing)

    def matches_records(self, queues: Mapping[Queue, QueueFacts]) -> bool:
        """Whether a recorded service fits the filters, which tells "no problem" from "nothing known"."""
        for queue, facts in queues.items():
            dlq = queue._replace(name=facts.settings.dead_letter_queue or queue.name)
            if self._fits(queue) or self._fits(dlq):
                # Settings alone show most risks.
                asks_for_risks = self.kind == "risk" or self.code in RISKS
                if asks_for_risks and facts.settings != QueueSettings() and self._fits_a_service([]):
                    return True
                active = [
                    (client.service_name, client.service_version)
                    for client in (*facts.clients, *facts.observed_clients)
                    if (self.since is None or client.last_active >= self.since)
                    and (self.until is None or client.first_seen < self.until)
                ]
                if active and self._fits_a_service(active):
                    return True
        return False

    def _fits(self, queue: Queue) -> bool:
        return queue.fits(self.queue, self.region, self.account)

    def _fits_a_service(self, services: Iterable[tuple[str | None, str | None]]) -> bool:
        return (self.service_name is None and self.service_version is None) or any(
            self.service_name in (None, name) and self.service_version in (None, version)
            for name, version in services
        )


def position_of(problem: Problem) -> Position:
    """Sorts open before resolved, then by severity, then by size, then the latest to begin first.

    Size is the number of digits in `messages`, since the count itself changes between two pages.
    A problem of a whole queue counts no messages, and comes first because it affects them all.
    Risks follow the incidents of their status, by code, then by deadline and queue.
    """
    rank = _STATUSES.index(problem.status) * 10
    if problem.kind == "risk":
        rank = (rank + len(_SEVERITIES)) * 10**12 + _RISK_CODES.index(problem.code)
        return rank, f"{problem.deadline or ''} {problem.queue[:MAX_QUEUE_NAME]} {problem.id}", problem.team
    rank += _SEVERITIES.index(problem.severity)
    rank = rank * 10 + (max(1, 10 - len(str(problem.messages))) if problem.messages else 0)
    began_s = int(datetime.fromisoformat(problem.first_seen).timestamp())
    return rank * 10**11 - began_s, problem.id, problem.team
