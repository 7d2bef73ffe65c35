"""The interface that a database engine implements.

Queries are written in SQLAlchemy Core. Bulk writes go straight to the driver, for speed.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import ColumnElement, Connection, Executable, Row, Select, Table, bindparam, select

from .read_control import ReadControl

# Whole rows, or whole primary keys, with values in the order of the table's columns.
Rows = Sequence[tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

# The parameter that `rows_for` fills, as in `column.in_(KEYS)`.
KEYS: Any = bindparam("keys", expanding=True)

READ_DEADLINE_S = 20
# One for each thread that reads: the API's eight, tokens, notifications and retention.
MAX_READERS = 11


class ConflictError(Exception):
    """Another server wrote the same rows first. The transaction should be run again."""


class Transaction(Protocol):
    """A write transaction.

    Select a row `FOR UPDATE` before changing it, and insert it if it was not found.
    """

    @property
    def connection(self) -> Connection: ...

    def exclude_others(self) -> None:
        """Waits for the other writers, and locks them out until this transaction ends."""

    def distribute_tables(self) -> None:
        """Spreads any table that is not yet over the database's workers, if it has any."""

    def insert(self, table: Table, rows: Rows) -> None: ...

    def try_insert(self, table: Table, rows: Rows) -> Rows:
        """Inserts rows, and returns those that another server inserted first.

        `insert` would raise instead.
        """

    def insert_missing(self, table: Table, rows: Rows) -> None: ...

    def upsert(self, table: Table, rows: Rows) -> None: ...

    def delete(self, table: Table, keys: Rows) -> None: ...


class Database(Protocol):
    """An engine. `writing` and `reading` raise `UnavailableError` for a full disk, a lock or a deadline."""

    def writing(self) -> AbstractContextManager[Transaction]:
        """Opens a transaction, which is on disk once the block ends."""

    def reading(self, control: ReadControl | None = None) -> AbstractContextManager[Connection]:
        """Opens a read-only connection that sees one snapshot."""

    def shrink(self) -> bool:
        """Returns a little unused space to the disk, and says whether there is more."""

    def scrub(self) -> None:
        """Removes every byte of deleted rows from the database's files. Writes may be refused meanwhile."""

    def close(self) -> None: ...


def locking(key: Any, *others: ColumnElement[Any]) -> AnySelect:
    """Builds a query for `rows_for` that locks a team's rows. Locking in key order prevents deadlocks."""
    chosen = key.table.c.team == bindparam("team"), key.in_(KEYS)
    return select(key, *others).where(*chosen).order_by(key).with_for_update()


def rows_for(
    connection: Connection, query: Executable, keys: Sequence[object], **values: object
) -> Iterator[AnyRow]:
    """Runs a query that has the parameter `KEYS`, however many keys there are.

    On Citus, a distributed table can be selected `FOR UPDATE` only by values of its distribution column.
    """
    look_up = connection.get_execution_options()["look_up"]
    yield from look_up(connection, query, keys, values)
