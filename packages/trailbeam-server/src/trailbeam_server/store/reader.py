"""The store's read interface."""

from collections import Counter
from collections.abc import Collection, Iterator

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.journeys.answers import Journey
from trailbeam_server.journeys.reading import Records
from trailbeam_server.journeys.walk import Start
from trailbeam_server.lists.filters import may_be_in_problem
from trailbeam_server.lists.query import Cursor, MessageQuery, Page
from trailbeam_server.lists.repeated_work import RepeatedWorkPage
from trailbeam_server.problems.answers import Problem, ProblemDetail
from trailbeam_server.problems.query import ProblemQuery, Problems
from trailbeam_server.search.answers import Match
from trailbeam_server.search.matching import Question, match
from trailbeam_server.timeline.model.erasure import Erased
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.caveats import Caveat, each_outage_once
from trailbeam_server.timeline.rules.context import Settings
from trailbeam_server.timeline.rules.delivery import Delivery
from trailbeam_server.traces.rollups import Statistic
from trailbeam_server.traces.search import Search, TraceRow

from .database import rows_for
from .messages.counters import UNPLACED_LOSSES, decode_counts
from .messages.long_messages import MAX_READ_STEPS, latest_deliveries, read_steps
from .problems.detail import detail_of
from .problems.evaluation import RecentEvaluations, read_problems
from .publishes.journeys import read_journey, records_of
from .publishes.lookup import StoredPublishes
from .queries.caveats import find_caveats
from .queries.erasures import describe_erasures
from .queries.lists import list_messages
from .queries.queue_overview import RecentOverviews
from .queries.queue_pages import QueuePages
from .queries.repeated_work import repeated_work
from .queries.search_index import SearchIndex
from .queries.snapshot import LOSSES, MESSAGES_BY_ID, Snapshot, decode_status
from .receipts.lookup import StoredReceipts
from .reports import Loss, Outage, QueueFilter, QueuePaging, QueuesReport, QueueTotals, Totals
from .schema import messages, status_records, tokens, totals
from .traces import ranges, rollups
from .traces.reader import TeamTraces
from .traces.scan import Extra, Scan

_TEAMS_WITH = select(messages.c.team).where(
    messages.c.team.in_(bindparam("teams", expanding=True)), messages.c.message_id == bindparam("id")
)
_STEP_COUNT = select(messages.c.step_count).where(
    messages.c.team == bindparam("team"), messages.c.message_id == bindparam("id")
)


class Reader(Snapshot):
    """Answers queries about some teams' records, as of one moment."""

    def __init__(
        self,
        connection: Connection,
        teams: list[str],
        settings: Settings,
        now: int,
        recent: RecentEvaluations | None = None,
        overviews: RecentOverviews | None = None,
    ) -> None:
        super().__init__(connection, teams, settings, now)
        self._recent, self._overviews = recent, overviews
        self._problems: Problems | None = None

    def teams_with(self, message_id: str) -> list[str]:
        """Returns the teams that have a message with this ID."""
        return sorted(self.connection.scalars(_TEAMS_WITH, {"teams": self.teams, "id": message_id}))

    def has_other_teams(self) -> bool:
        """Whether any token, even a revoked one, is for a team that this reader cannot see."""
        granted = self.connection.scalars(select(tokens.c.teams).distinct()).all()
        return any(team not in self.teams for teams in granted for team in teams.split(","))

    def step_count(self, team: str, message_id: str) -> int:
        return self.connection.scalar(_STEP_COUNT, {"team": team, "id": message_id}) or 0

    def steps(self, team: str, message_id: str, part: range = range(MAX_READ_STEPS)) -> list[Step]:
        """Returns a message's steps, or a part of them, in no meaningful order. An unknown one has none."""
        for row in rows_for(self.connection, MESSAGES_BY_ID, [message_id], team=team):
            return read_steps(self.connection, row, part)
        return []

    def latest_deliveries(self, team: str, message_id: str, route: list[str]) -> list[Delivery]:
        """Returns the last few deliveries of a message that is too long for `steps`."""
        return latest_deliveries(self.connection, team, message_id, route)

    def search(self, question: Question) -> Match:
        """Returns what is recorded under a pasted value."""
        return match(question, SearchIndex(self))

    def messages(self, query: MessageQuery, limit: int, cursor: Cursor | None = None) -> Page:
        return list_messages(self, query, limit, cursor)

    def repeated_work(
        self, key: str, query: MessageQuery, limit: int, cursor: Cursor | None = None
    ) -> RepeatedWorkPage:
        """Returns the values of a tag whose work succeeded in several messages on one queue."""
        return repeated_work(self, key, query, limit, cursor)

    def tag_keys(self) -> list[str]:
        return sorted(SearchIndex(self).tag_keys())

    def journey(self, start: Start) -> Journey | None:
        """Returns the journey of the records that match, or None if none does."""
        return read_journey(self, start)

    def records(self, team: str) -> Records:
        """Returns the team's messages and publishes, as the `journeys` package reads them."""
        return records_of(self, team)

    def publishes(self, team: str) -> StoredPublishes:
        return StoredPublishes(self, team)

    def receipts(self, team: str) -> StoredReceipts:
        return StoredReceipts(self.connection, team)

    def erased(self, only: Erased | None = None) -> str | None:
        """Returns a sentence on what has been erased, if anything has."""
        return describe_erasures(self.connection, self.teams, only)

    def queues(
        self,
        since: int,
        until: int,
        name: str | None = None,
        region: str | None = None,
        account: str | None = None,
        series: bool = True,
    ) -> QueuesReport:
        return self.queue_page(QueueFilter(name, region, account), since, until, QueuePaging(), series)

    def queue_page(
        self, wanted: QueueFilter, since: int, until: int, paging: QueuePaging, series: bool
    ) -> QueuesReport:
        return QueuePages(self, self.problems, self._overviews, wanted, since, until).page(paging, series)

    def queue_totals(self, wanted: QueueFilter, since: int, until: int) -> QueueTotals:
        return QueuePages(self, self.problems, self._overviews, wanted, since, until).totals()

    def caveats(
        self,
        names: Collection[str] = (),
        region: str | None = None,
        account: str | None = None,
        since: int | None = None,
        until: int | None = None,
        release: tuple[str | None, str | None] = (None, None),
    ) -> list[Caveat]:
        """Returns the reasons to doubt an answer about the named queues, or with no names about any."""
        return each_outage_once(find_caveats(self, names, region, account, since, until, release))

    def problems(self, fresh: bool = False) -> Problems:
        """Returns every problem, of any status. Unless `fresh`, a large store's may be up to 30 s old."""
        if fresh or self._problems is None:
            self._problems = read_problems(self, self._recent, fresh)
        return self._problems

    def queues_of_problem(self, problem_id: str) -> set[Queue]:
        """Returns the source queue of a problem's messages, or nothing if it has none."""
        keys = self.keys_passing(("problem", problem_id), lambda key: may_be_in_problem(key, problem_id))
        return {key.source for key in keys.values()}

    def has_records(self, query: ProblemQuery) -> bool:
        """Whether any recorded queue, service and version fits the filters of the problem list."""
        for context in map(self.context, self.teams):
            queues = context.queues
            if name := query.queue:
                near = (*context.known_by_name(name), *context.sources_by_name(name))
                queues = {
                    each: context.facts(each)
                    for queue in near
                    for each in (queue, *context.aliases_of(queue))
                }
            if query.matches_records(queues):
                return True
        return False

    def problem_detail(self, problem: Problem) -> ProblemDetail:
        return detail_of(Snapshot(self.connection, [problem.team], self.settings, self.now), problem)

    def traces(self, team: str) -> TeamTraces:
        """Returns the reader for single traces of one team."""
        return TeamTraces(self, team)

    def scan_traces(
        self,
        search: Search,
        extra: Extra = None,
        samples: bool = False,
        after: tuple[int, bytes, str] | None = None,
    ) -> Scan:
        """Returns the traces that match, newest first. They are read as the caller iterates."""
        return Scan(self.connection, self.teams, search, self.now, extra, samples, after)

    def has_too_many_traces(self, period: range) -> bool:
        return rollups.has_too_many(self.connection, self.teams, period)

    def rolled_up(self, statistic: Statistic, search: Search) -> rollups.RolledUp:
        return rollups.read_rollups(self.connection, self.teams, statistic, search, self.now)

    def long_traces(self, began_before: int, lasted_until: int) -> ranges.LongTraces:
        return ranges.LongTraces(self, began_before, lasted_until)

    def messages_within(self, period: range, service: str | None) -> Iterator[ranges.MappedMessage]:
        return ranges.messages_within(self, period, service)

    def publishes_within(self, team: str, period: range) -> tuple[list[Publish], bool]:
        return ranges.publishes_within(self, team, period)

    def messages_touched(self, traces: Iterator[TraceRow]) -> Iterator[ranges.MappedMessage]:
        return ranges.messages_touched(self, traces)

    def totals(self) -> Totals:
        counts: Counter[str] = Counter()
        for body in self.connection.scalars(select(totals.c.body).where(totals.c.team.in_(self.teams))):
            counts.update(decode_counts(body))
        number, unjoined = counts.pop("messages", 0), counts.pop("unjoined_settles", 0)
        counts.pop("observed", None)  # they are spans of traces
        spans = {kind: n for kind, n in sorted(counts.items()) if not kind.startswith(UNPLACED_LOSSES)}
        return Totals(spans, number, unjoined)

    def losses(self, since: int) -> list[Loss]:
        """Returns what the SDKs reported losing, by service, latest first."""
        found: dict[str | None, Loss] = {}
        for team in self.teams:
            for body in self.connection.scalars(LOSSES, {"team": team, "since": since}):
                report = decode_status(body)
                loss = found.setdefault(report.service_name, Loss(report.service_name, 0, 0, 0, 0, ""))
                loss.spans += report.lost_spans
                loss.calls += report.lost_calls
                loss.values += report.lost_values
                loss.publishes += report.lost_publishes
                loss.last_at = max(loss.last_at, iso(report.period[1]))
        return sorted(found.values(), key=lambda loss: loss.last_at, reverse=True)

    def outages(self, since: int) -> list[Outage]:
        return [Outage(iso(start), iso(end)) for start, end in self.downtime if end >= since]

    def probe(self, span_id: bytes) -> Status | None:
        query = select(status_records.c.body).where(
            status_records.c.team.in_(self.teams),
            status_records.c.span.between(span_id, span_id + b"\xff" * 16),
            status_records.c.kind == "probe",
        )
        return next(
            (
                found
                for found in map(decode_status, self.connection.scalars(query))
                if found.span_id == span_id
            ),
            None,
        )
