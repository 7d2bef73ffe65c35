"""The default engine: one file in WAL mode, with one writer and read-only readers."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Engine, QueuePool, Table, create_engine, event, exc
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from ..database import MAX_READERS, READ_DEADLINE_S, AnyRow, AnySelect, Rows, Transaction
from ..errors import LockedError, NoStoreError, StoreError, UnavailableError
from ..migrations import prepare
from ..read_control import ReadControl
from ..revisions import RevisionCache

APPLICATION_ID = int.from_bytes(b"Trlb")
LOCK_WAIT_S = 2
# The first version that takes 32,766 parameters in a statement, and not 999.
MIN_VERSION = 3, 32
_PAGES_PER_SHRINK = 512
_CHECKPOINT_TRIES = 30
_KEYS_PER_QUERY = 5000

_LOCKED = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL}
_TRANSIENT_ERRORS = {
    sqlite3.SQLITE_FULL: "the store's disk is full",
    sqlite3.SQLITE_IOERR: "the store's disk is full or failing",
    sqlite3.SQLITE_CANTOPEN: "the store's files cannot be opened",
    sqlite3.SQLITE_READONLY: "the store cannot be written to",
    sqlite3.SQLITE_NOMEM: "the store ran out of memory",
    sqlite3.SQLITE_INTERRUPT: f"the query took over {READ_DEADLINE_S} s; narrow it",
}
_WRITER_PRAGMAS = (
    "synchronous = FULL",
    "cache_size = -65536",
    # Random keys touch the same index pages again and again; a rare checkpoint copies each once.
    "wal_autocheckpoint = 20000",
    "journal_size_limit = 134217728",
)

# sqlite3 looks for an adapter for each bytes or None parameter, and is slow to find none. These do nothing.
sqlite3.register_adapter(bytes, bytes.__bytes__)
sqlite3.register_adapter(type(None), {None: None}.__getitem__)


class SqliteTransaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def exclude_others(self) -> None:
        """Does nothing, because SQLite has only one writer."""

    def distribute_tables(self) -> None:
        """Does nothing, because SQLite has no workers."""

    def insert(self, table: Table, rows: Rows) -> None:
        self._insert(table, rows, "")

    def try_insert(self, table: Table, rows: Rows) -> Rows:
        self.insert(table, rows)
        return []

    def insert_missing(self, table: Table, rows: Rows) -> None:
        self._insert(table, rows, "ON CONFLICT DO NOTHING")

    def upsert(self, table: Table, rows: Rows) -> None:
        self._insert(table, rows, _upsert_clause(table))

    def delete(self, table: Table, keys: Rows) -> None:
        self._in_bulk(keys, lambda size: _delete_statement(table, size))

    def _insert(self, table: Table, rows: Rows, conflict: str) -> None:
        self._in_bulk(rows, lambda size: _insert_statement(table, size, conflict))

    def _in_bulk(self, rows: Rows, statement: Callable[[int], str]) -> None:
        # sqlite3 releases the GIL for each statement, and is slow to get it back from busy readers,
        # so one statement takes many rows. Sizes are powers of two, to keep few statements prepared.
        driver, start = _driver(self.connection), 0
        while left := len(rows) - start:
            size = min(256, 1 << (left.bit_length() - 1))
            driver.execute(statement(size), [*chain(*rows[start : start + size])])
            start += size


@cache
def _insert_statement(table: Table, rows: int, conflict: str) -> str:
    row = f"({','.join('?' * len(table.columns))})"
    # OR FAIL avoids a statement journal, which is not needed since any error rolls back the transaction.
    return f"INSERT OR FAIL INTO {table.name} VALUES {','.join([row] * rows)} {conflict}"


@cache
def _delete_statement(table: Table, rows: int) -> str:
    # With `(a, b) IN (VALUES ...)`, SQLite would search by the first column alone.
    match = " AND ".join(f'"{column.name}" = ?' for column in table.primary_key)
    return f"DELETE FROM {table.name} WHERE {' OR '.join([match] * rows)}"


@cache
def _upsert_clause(table: Table) -> str:
    changes = [f'"{column.name}" = excluded."{column.name}"' for column in table.c if not column.primary_key]
    # SQLite before 3.35 needs the key to be named.
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    return f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"


@lru_cache(maxsize=256)
def _compiled(query: AnySelect) -> SQLCompiler:
    return query.compile(dialect=sqlite.dialect())


def _look_up(
    connection: Connection, query: AnySelect, keys: Sequence[object], values: dict[str, object]
) -> Iterator[AnyRow]:
    """Implements `database.rows_for`. SQLAlchemy would spend longer on each key than SQLite does."""
    if not keys:
        return
    one_key = _compiled(query).construct_expanded_state({**values, "keys": keys[:1]})
    at = list(one_key.positiontup or ()).index(one_key.parameter_expansion["keys"][0])
    parts, others = one_key.statement.split("?"), one_key.positional_parameters
    head, tail = "?".join(parts[: at + 1]), "?".join(parts[at + 1 :])
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        statement = head + ",".join("?" * len(some)) + tail
        yield from connection.exec_driver_sql(statement, (*others[:at], *some, *others[at + 1 :])).all()


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _statement_deadline(connection: Connection) -> Callable[[], bool]:
    """Returns a function that says whether the connection's latest statement has run for too long."""
    began = time.monotonic()

    @event.listens_for(connection, "before_cursor_execute")
    def restart(*_: object) -> None:
        nonlocal began
        began = time.monotonic()

    return lambda: time.monotonic() > began + READ_DEADLINE_S


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turns lock timeouts and transient SQLite errors into the store's own exceptions."""
    try:
        yield
    except (sqlite3.Error, exc.DBAPIError) as error:
        code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF
        if code in _LOCKED:
            raise LockedError("the store is locked by another program") from error
        if code in _TRANSIENT_ERRORS:
            raise UnavailableError(_TRANSIENT_ERRORS[code]) from error
        raise
    except exc.TimeoutError as error:
        raise UnavailableError("the store is busy") from error


class Sqlite:
    def __init__(self, path: Path, create: bool) -> None:
        if sqlite3.sqlite_version_info < MIN_VERSION:
            raise StoreError(
                f"Python has SQLite {sqlite3.sqlite_version}, and Trailbeam needs 3.32 or later; "
                "upgrade it, or pass a postgresql:// URL as --db"
            )
        self.path = path
        try:
            fresh = is_fresh(path, create)
        except OSError as error:
            raise StoreError(f"cannot open the store {path}: {error.strerror}") from error
        self._writer = self._engine("rw", 1, _WRITER_PRAGMAS)
        # The pool alone would let a busy thread take the writer again and again, ahead of one that waits.
        self._writer_lock = threading.Lock()
        self._readers = self._engine("ro", MAX_READERS, ("cache_size = -8192",))
        self._readers.update_execution_options(revision_cache=RevisionCache())
        try:
            self._prepare(fresh)
        except BaseException:
            self.close()
            raise

    def _prepare(self, fresh: bool) -> None:
        try:
            with _translate_errors(), self._writer.connect() as connection:
                if fresh:
                    connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
                else:
                    connection.exec_driver_sql("BEGIN")
                prepare(SqliteTransaction(connection), str(self.path))
                connection.commit()
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except UnavailableError as error:
            raise StoreError(f"cannot open {self.path}: {error}") from error
        except (sqlite3.Error, exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(f"{self.path} is damaged ({cause}); restore it from a backup") from error

    def _engine(self, mode: str, size: int, pragmas: tuple[str, ...]) -> Engine:
        uri = f"{self.path.resolve().as_uri()}?mode={mode}"

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                uri,
                timeout=LOCK_WAIT_S,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=512,
            )
            try:
                for pragma in pragmas:
                    connection.execute(f"PRAGMA {pragma}")
            except BaseException:
                connection.close()
                raise
            return connection

        return create_engine(
            "sqlite://",
            creator=connect,
            poolclass=QueuePool,
            pool_size=size,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
            execution_options={"look_up": _look_up},
        )

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self._writer_lock, _translate_errors(), self._writer.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield SqliteTransaction(connection)
            connection.commit()

    @contextmanager
    def reading(self, control: ReadControl | None = None) -> Iterator[Connection]:
        with (
            _translate_errors(),
            self._readers.connect() as connection,
            control.watching(connection) if control else nullcontext(),
        ):
            must_stop = control.must_stop if control else _statement_deadline(connection)
            _driver(connection).set_progress_handler(must_stop, 500_000)
            connection.exec_driver_sql("BEGIN")
            yield connection

    def shrink(self) -> bool:
        """Returns a few free pages to the file system. The result says whether to call it again."""
        with self._writer_lock, _translate_errors(), self._writer.connect() as connection:
            driver = _driver(connection)
            names = "freelist_count", "page_count", "page_size"
            free, pages, size = (driver.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
            # New rows fill free pages, so a store of steady size has nothing to give back.
            if free <= pages // 20:
                # The file is truncated only at a checkpoint, which an idle server would never reach.
                if self.path.stat().st_size > pages * size:
                    driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                return False
            driver.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
            return True

    def scrub(self) -> None:
        """Rewrites the file and empties the WAL, so that neither holds a byte of erased rows."""
        with self._writer_lock, _translate_errors(), self._writer.connect() as connection:
            driver = _driver(connection)
            # `secure_delete` would miss the copies that a row leaves behind when its page is split.
            driver.execute("VACUUM")
            for _ in range(_CHECKPOINT_TRIES):
                if not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return
                time.sleep(0.2)
            raise UnavailableError("a long read, such as a backup, still uses the store's old pages")

    def close(self) -> None:
        # The writer goes last, because the last connection folds the WAL back into the file.
        self._readers.dispose()
        self._writer.dispose()


def is_fresh(path: Path, create: bool) -> bool:
    """Whether the store is new, in which case it creates the empty file. Raises for a foreign file.

    It reads only the header, because merely opening another program's database can change it.
    """
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        if not create:
            raise NoStoreError(f"there is no store at {path}; pass --db")
        # The store holds business keys, so other users of the machine must not read it.
        path.touch(0o600)
        # An empty file that was made beforehand has whatever mode its maker gave it.
        with suppress(PermissionError):
            path.chmod(path.stat().st_mode & 0o770)
        return True
    with path.open("rb") as file:
        header = file.read(72)
    if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:]) != APPLICATION_ID:
        raise StoreError(f"{path} is not a Trailbeam store; pass another --db")
    return False
