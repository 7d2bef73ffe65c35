"""The PostgreSQL engine, with or without Citus. Several servers can share one database."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, event, exc, inspect

from trailbeam_server.store.database import MAX_READERS, READ_DEADLINE_S, ConflictError
from trailbeam_server.store.errors import (
    LockedError,
    NoStoreError,
    OutdatedError,
    StoreError,
    UnavailableError,
)
from trailbeam_server.store.migrations import is_current, prepare, version
from trailbeam_server.store.read_control import ReadControl
from trailbeam_server.store.revisions import RevisionCache
from trailbeam_server.store.schema import distribution_column, metadata

from . import citus
from .arrays import Array, ArrayDumper
from .transaction import TAKE_SHARED_LOCK, PostgresTransaction, look_up
from .url import UNREADABLE_URL

LOCK_WAIT_S = 10
WRITE_DEADLINE_S = 60

log = logging.getLogger(__name__)

# A database that vanishes without closing its connections is noticed within half a minute.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SETTINGS = {
    # Every query has its index, and tables outgrow their statistics within seconds.
    "enable_seqscan": "off",
    "jit": "off",
    # A server that hangs must not keep row locks that the others are waiting for.
    "idle_in_transaction_session_timeout": f"{WRITE_DEADLINE_S}s",
}
_WRITER_SETTINGS = {
    "transaction_isolation": "read committed",
    "lock_timeout": f"{LOCK_WAIT_S}s",
    "statement_timeout": f"{WRITE_DEADLINE_S}s",
}
_READER_SETTINGS = {
    "transaction_isolation": "repeatable read",
    "transaction_read_only": "on",
    "statement_timeout": f"{READ_DEADLINE_S}s",
    # A bitmap scan never marks the index entries of replaced rows as dead, and so reads them every time.
    "enable_bitmapscan": "off",
}
# These replace only the given value, so that a stricter commit, or a name from the URL, stands.
_REPLACED_SETTINGS = {"synchronous_commit": ("off", "on"), "application_name": ("", "trailbeam")}

# SQLSTATE codes, or their two-character classes.
_CONFLICTS = "23505", "40001", "40P01"
_UNREACHABLE = "the database cannot be reached"
_TRANSIENT_ERRORS = {
    "08": _UNREACHABLE,
    "25006": "the database is read-only",
    "25P03": _UNREACHABLE,
    "53100": "the database's disk is full",
    "53": "the database is out of memory or connections",
    "57014": "the database took too long; if this was a search, narrow it",
    "57": _UNREACHABLE,
    "58": "a disk or a worker of the database is failing",
    # Citus reports this when a worker dies during a statement.
    "XX000": "the database failed",
}


class Postgres:
    def __init__(self, url: str, create: bool) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise StoreError(UNREADABLE_URL) from None
        self._parameters: dict[str, Any] = {**_CONNECTION_DEFAULTS, **given, "client_encoding": "utf8"}
        self.name = f"the database {given.get('dbname', '')}".strip()
        self._last_logged_cause = ""
        # Ingest, retention, uptime and queue settings each write from a thread of their own.
        self._writers = self._engine(4, _WRITER_SETTINGS, citus.WRITER_SETTINGS)
        self._readers = self._engine(MAX_READERS, _READER_SETTINGS, {})
        self._readers.update_execution_options(revision_cache=RevisionCache())
        try:
            self._prepare(create)
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error | exc.DBAPIError):
                raise StoreError(f"cannot open {self.name}: {_cause(error)}") from None
            raise

    def _engine(self, size: int, settings: Mapping[str, str], on_citus: Mapping[str, str]) -> Engine:
        engine = create_engine(
            "postgresql+psycopg://",
            # No prepared statements: a plan made while a table was small would stay in use as it grew.
            creator=lambda: psycopg.connect(**self._parameters, prepare_threshold=None),
            pool_size=size,
            max_overflow=0,
            pool_use_lifo=True,
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
            execution_options={"look_up": look_up},
        )

        @event.listens_for(engine, "connect")
        def note_settings(connection: psycopg.Connection[Any], record: Any) -> None:
            connection.adapters.register_dumper(Array, ArrayDumper)
            [(record.info["citus"],)] = connection.execute(citus.INSTALLED)
            connection.commit()
            wanted = {**settings, **_SETTINGS, **(on_citus if record.info["citus"] else {})}
            statements = [f"SET LOCAL {name} = '{value}'" for name, value in wanted.items()]
            statements += [
                f"SELECT set_config('{name}', '{new}', true) WHERE current_setting('{name}') = '{old}'"
                for name, (old, new) in _REPLACED_SETTINGS.items()
            ]
            record.info["settings"] = "; ".join(statements)

        return engine

    def _prepare(self, create: bool) -> None:
        with self._writers.connect() as connection:
            _begin(connection)
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
            if encoding != "UTF8":
                raise StoreError(f"{self.name} is in {encoding}; create one with ENCODING 'UTF8'")
            present = inspect(connection).get_table_names()
            if not present and not create:
                raise NoStoreError(f"there is no store in {self.name}; pass another --db")
            current = version.name in present and is_current(connection)
            # Skip the exclusive lock if there is nothing to change, so that running servers need not wait.
            if current and not citus.undistributed(connection):
                return
            connection.rollback()
            _begin(connection)
            prepare(PostgresTransaction(connection), self.name)
            if not present:
                _vacuum_often(connection)
            citus.distribute(connection)
            connection.commit()

    @contextmanager
    def writing(self) -> Iterator[PostgresTransaction]:
        with self._translate_errors(), self._writers.connect() as connection:
            _begin(connection, TAKE_SHARED_LOCK)
            if not is_current(connection):
                raise OutdatedError("a newer Trailbeam has migrated the store; upgrade this server")
            yield PostgresTransaction(connection)
            connection.commit()

    @contextmanager
    def reading(self, control: ReadControl | None = None) -> Iterator[Connection]:
        with self._translate_errors(), self._readers.connect() as connection:
            _begin(connection)
            driver = connection.connection.driver_connection
            with control.watching(connection, partial(_cancel, driver)) if control else nullcontext():
                yield connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turns conflicts and transient database errors into the store's own exceptions."""
        try:
            yield
        except (psycopg.Error, exc.DBAPIError) as error:
            original: Any = getattr(error, "orig", error)
            # A broken or refused connection has no SQLSTATE.
            state = original.sqlstate or ("08" if isinstance(original, psycopg.OperationalError) else "")
            if state in _CONFLICTS:
                raise ConflictError from None
            if state == "55P03":
                raise LockedError("the store is locked by another program") from None
            if not (message := _TRANSIENT_ERRORS.get(state) or _TRANSIENT_ERRORS.get(state[:2])):
                raise
            # The cause may name a host or user, so it goes only to the log, and only when it changes.
            if (cause := _cause(error)) != self._last_logged_cause:
                self._last_logged_cause = cause
                log.warning("%s: %s", message, cause)
            raise UnavailableError(message) from None
        except exc.TimeoutError as error:
            raise UnavailableError("the store is busy") from error

    def shrink(self) -> bool:
        """Does nothing, because autovacuum makes the space of erased rows reusable."""
        return False

    def scrub(self) -> None:
        """Vacuums every table. That is all a client can do: the WAL and backups keep their copies."""
        with self._translate_errors(), self._writers.connect() as connection:
            connection = connection.execution_options(isolation_level="AUTOCOMMIT")
            for name in metadata.tables:
                # ANALYZE too, because the planner's statistics contain samples of erased rows.
                connection.exec_driver_sql(f'VACUUM (ANALYZE) "{name}"')

    def close(self) -> None:
        self._readers.dispose()
        self._writers.dispose()


def _begin(connection: Connection, *statements: str) -> None:
    """Starts a transaction with our settings, and runs the statements in the same round trip.

    Nothing is set for the session, which a pooler such as PgBouncer lends to other programs.
    """
    connection.exec_driver_sql("; ".join([connection.info["settings"], *statements]))


def _cancel(driver: Any) -> None:
    """Asks the database to stop a connection's statement. If that fails, `statement_timeout` stops it."""
    with suppress(psycopg.Error):
        driver.cancel_safe(timeout=5)


def _vacuum_often(connection: Connection) -> None:
    """Makes autovacuum run sooner. Each step replaces its message's row, and dead rows slow down lists."""
    for table in metadata.sorted_tables:
        if distribution_column(table) is not None:
            connection.exec_driver_sql(
                f'ALTER TABLE "{table.name}" SET (autovacuum_vacuum_scale_factor = 0.05)'
            )


def _cause(error: Exception) -> str:
    return " ".join(str(getattr(error, "orig", error)).partition("\n")[0].split())
