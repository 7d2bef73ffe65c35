"""Records when a server was accepting spans. Spans from any other time may be missing."""

import logging
import secrets
import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.model.times import SECOND

from .database import Database, Transaction
from .errors import UnavailableError
from .schema import team_outages, uptime
from .writer import transact

BEAT_S = 5
MAX_RUNS = 200

log = logging.getLogger(__name__)

_RUNS = select(uptime.c.started, uptime.c.until).order_by(uptime.c.until.desc()).limit(bindparam("limit"))
_OF_TEAMS = (
    select(team_outages.c.started, team_outages.c.until)
    .where(team_outages.c.team.in_(bindparam("teams", expanding=True)))
    .order_by(team_outages.c.started.desc())
    .limit(bindparam("limit"))
)


class WriteFailure(NamedTuple):
    cause: str
    time: int


class Uptime:
    """Extends this server's row in `uptime` every few seconds. After a failed write it starts a new row."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._run_id, self._started = secrets.randbits(63), 0
        self._beat_at = self._refused_at = 0
        self._recovering = False
        self._team_outages: dict[str, tuple[int, int]] = {}  # the start and end of each team's latest
        self.failure: WriteFailure | None = None  # set while the store takes no writes
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="trailbeam-uptime", daemon=True)

    def start(self) -> None:
        self._started = time.time_ns()
        self.beat()
        self._thread.start()

    def wrote(self) -> None:
        self.failure = None

    def failed(self, cause: str) -> None:
        """Notes that the store took no write, which is an outage for every team."""
        self._refused_at = time.time_ns()
        self.failure = WriteFailure(cause, self._refused_at)

    def refused(self, team: str) -> None:
        """Notes that one team's spans were refused, while other teams' were taken."""
        now = time.time_ns()
        started, until = self._team_outages.get(team, (0, 0))
        continues = now - until < 2 * BEAT_S * SECOND
        self._team_outages[team] = started if continues else self._beat_at or now, now

    def close(self) -> None:
        if self._thread.is_alive():
            self._stop.set()
            self._thread.join()
            self.beat()

    def _run(self) -> None:
        while not self._stop.wait(BEAT_S):
            self.beat()

    def beat(self) -> None:
        refused = self._refused_at > self._started
        if refused:
            self._started = self._refused_at
            # Continuing refusals reuse one row, so that they cannot push earlier outages past MAX_RUNS.
            if not self._recovering:
                self._run_id = secrets.randbits(63)
        self._recovering = refused
        now = time.time_ns()
        of_teams = [
            (team, *each) for team, each in self._team_outages.copy().items() if each[1] >= self._beat_at
        ]

        def write(tx: Transaction) -> None:
            tx.upsert(uptime, [(self._run_id, self._started, now)])
            tx.upsert(team_outages, of_teams)

        try:
            transact(self._database, write)
        except UnavailableError as error:
            log.warning("not taking spans: %s", error)
            self.failed(str(error))
            return
        self._beat_at = now
        # A nearly full disk may take this small write, and still refuse spans.
        if not refused:
            self.wrote()


def outages(
    connection: Connection, now: int, teams: Collection[str] = (), max_runs: int | None = MAX_RUNS
) -> list[tuple[int, int]]:
    """Returns the start and end of each outage of the server, or for one of these teams, oldest first.

    After a crash the start is up to 5 s early.
    """
    gaps, covered, limit = [], None, {"limit": max_runs or 2**31 - 1}
    for started, until in sorted(connection.execute(_RUNS, limit).all()):
        if covered is not None and started > covered:
            gaps.append((covered, started))
        covered = max(until, covered or 0)
    if covered is not None and now - covered > 6 * BEAT_S * SECOND:
        gaps.append((covered, now))
    of_teams = connection.execute(_OF_TEAMS, {"teams": list(teams), **limit}) if teams else ()
    return sorted({*gaps, *((start, end) for start, end in of_teams)})
