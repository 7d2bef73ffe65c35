"""Opens a store, and is the entry point for reading and writing it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import Connection

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.problems.outbox import Outbox
from trailbeam_server.timeline.model.aws_readings import SyncReport
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.context import Settings

from .aws_readings import store_report
from .backends.postgres.url import postgres_url
from .backends.sqlite import Sqlite
from .database import Database, Transaction
from .errors import StoreError
from .maintenance.forgetting import Forgetting, Forgotten, retry_if_locked, teams_in
from .maintenance.rebuilding import Rebuilt, rebuild
from .messages.counters import Counters
from .problems import ignoring, outboxes
from .problems.evaluation import RecentEvaluations
from .queries.queue_overview import RecentOverviews
from .read_control import ReadControl
from .reader import Reader
from .uptime import Uptime, WriteFailure
from .writer import Stored, Writer, transact

T = TypeVar("T")


class Store:
    """An open store. Threads may share it. Every method except `submit` blocks."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._uptime = Uptime(database)
        self._writer = Writer(database, self._uptime)
        self._evaluations, self._overviews = RecentEvaluations(), RecentOverviews()

    def keep_uptime(self) -> None:
        """Records, from now until `close`, that this server is accepting spans."""
        self._uptime.start()

    def note_refusal(self, team: str) -> None:
        """Records an outage for this team, because its spans were refused before they reached the store."""
        self._uptime.refused(team)

    @property
    def write_failure(self) -> WriteFailure | None:
        """Why the store takes no spans from this server, or None if it does."""
        return self._uptime.failure

    def expecting(self) -> AbstractContextManager[None]:
        """Wraps the reading of a batch and its `submit`, so that batches on their way share a commit."""
        return self._writer.expecting()

    def submit(self, team: str, batch: Batch) -> Future[Stored]:
        """Queues a batch for writing. The future is done once its records are on disk."""
        return self._writer.submit(team, batch)

    def yield_to_ingest(self, records: int, max_wait_s: float) -> None:
        """Makes background work wait while ingest stores this many records."""
        self._writer.yield_to_ingest(records, max_wait_s)

    def write(self, work: Callable[[Connection], T]) -> T:
        return transact(self.database, lambda tx: work(tx.connection))

    def set_queue_settings(self, team: str, changes: Mapping[Queue, Mapping[str, Any]]) -> None:
        def work(tx: Transaction) -> None:
            counters = Counters(team)
            counters.settings = {queue: dict(fields) for queue, fields in changes.items()}
            counters.write(tx)

        transact(self.database, work)

    def record_sync(self, team: str, report: SyncReport, now: int) -> None:
        """Stores what `trailbeam sync` has read. A time after `now` counts as `now`."""
        transact(self.database, lambda tx: store_report(tx, team, report, now))

    def ignore_problem(self, team: str, problem_id: str, until: int | None) -> None:
        """Ignores a problem until this time, or with None for good."""
        transact(self.database, lambda tx: ignoring.ignore(tx, team, problem_id, until))

    def stop_ignoring(self, team: str, problem_id: str) -> None:
        transact(self.database, lambda tx: ignoring.stop_ignoring(tx, team, problem_id))

    def outbox(self, team: str, receiver_id: str) -> tuple[int, Outbox | None]:
        """Returns the version and the contents of a receiver's outbox."""
        with self.database.reading() as connection:
            return outboxes.read_outbox(connection, team, receiver_id)

    def replace_outbox(self, team: str, receiver_id: str, version: int, outbox: Outbox) -> bool:
        """Saves a receiver's outbox. Returns False if it has changed since `version` was read."""
        return transact(
            self.database, lambda tx: outboxes.replace_outbox(tx, team, receiver_id, version, outbox)
        )

    def teams(self) -> Sequence[str]:
        """Returns every team that has records."""
        return teams_in(self.database)

    def forget(self, key: str, values: tuple[str, ...], teams: Sequence[str], dry_run: bool) -> Forgotten:
        """Erases the messages and traces that have this tag with any of these values. No teams means all."""
        return Forgetting(self.database, key, values, dry_run).run(teams)

    def scrub(self) -> None:
        """Rewrites the database's files, so that they keep no byte of an erased row."""
        retry_if_locked(self.database.scrub)

    def rebuild(self) -> Rebuilt:
        """Derives lists, links and counts again from the stored records."""
        return retry_if_locked(lambda: transact(self.database, rebuild))

    @contextmanager
    def read(
        self,
        teams: Sequence[str],
        settings: Settings | None = None,
        now: int | None = None,
        control: ReadControl | None = None,
    ) -> Iterator[Reader]:
        # An evaluation for one time says nothing about a time that the caller chooses.
        recent = (self._evaluations, self._overviews) if now is None else (None, None)
        now = time.time_ns() if now is None else now
        with self.database.reading(control) as connection:
            yield Reader(connection, sorted(teams), settings or Settings(), now, *recent)

    def close(self) -> None:
        self._writer.close()
        self._uptime.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(location: str, create: bool = True) -> Store:
    return Store(open_database(location, create))


def open_database(location: str, create: bool) -> Database:
    if (url := postgres_url(location)) is None:
        return Sqlite(Path(location).expanduser(), create)
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise StoreError(
            "PostgreSQL needs psycopg; install trailbeam-server with its extra [postgres]"
        ) from None
    from .backends.postgres.engine import Postgres

    return Postgres(url, create)
