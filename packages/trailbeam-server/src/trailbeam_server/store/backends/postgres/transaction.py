"""Bulk writes and look-ups in the forms that PostgreSQL runs fastest: COPY, and array parameters."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, cast

import psycopg
from sqlalchemy import (
    BinaryExpression,
    BindParameter,
    Column,
    Connection,
    PrimaryKeyConstraint,
    Table,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators, visitors
from sqlalchemy.sql.compiler import DDLCompiler

from trailbeam_server.store.database import ConflictError, Rows
from trailbeam_server.store.schema import distribution_column

from ...database import AnyRow, AnySelect
from . import citus
from .arrays import Array, type_of

_MAX_PARAMETERS = 65_535

# Every write takes this advisory lock in shared mode. A migration, rebuild or copy takes it exclusively.
_STORE_LOCK = f"{int.from_bytes(b'Trlb')}, hashtext(current_schema())"
TAKE_SHARED_LOCK = f"SELECT pg_advisory_xact_lock_shared({_STORE_LOCK})"
_TAKE_EXCLUSIVE_LOCK = (
    "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;"
    f" SELECT pg_advisory_xact_lock({_STORE_LOCK})"
)


class PostgresTransaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)

    def exclude_others(self) -> None:
        self.connection.exec_driver_sql(_TAKE_EXCLUSIVE_LOCK)

    def distribute_tables(self) -> None:
        citus.distribute(self.connection)

    def insert(self, table: Table, rows: Rows) -> None:
        if _distributed_by(self.connection, table) is not None:
            # No COPY here: Citus reports any worker's COPY error as an internal one, even a duplicate key.
            if self.try_insert(table, rows):
                raise ConflictError
        elif rows:
            statement = f'COPY "{table.name}" ({_names(table.c)}) FROM STDIN (FORMAT BINARY)'
            with self._driver.cursor() as cursor, cursor.copy(statement) as copy:
                copy.set_types([type_of(column) for column in table.c])
                for row in rows:
                    copy.write_row(row)

    def try_insert(self, table: Table, rows: Rows) -> Rows:
        cursors = self._insert(table, rows, f"DO NOTHING RETURNING {_names(table.primary_key)}")
        if sum(cursor.rowcount for cursor in cursors) == len(rows):
            return []
        inserted, indexes = {key for cursor in cursors for key in cursor.fetchall()}, _key_indexes(table)
        return [row for row in rows if tuple(row[at] for at in indexes) not in inserted]

    def insert_missing(self, table: Table, rows: Rows) -> None:
        self._insert(table, rows, "DO NOTHING")

    def upsert(self, table: Table, rows: Rows) -> None:
        key = itemgetter(*_key_indexes(table))
        # One statement may not change a row twice.
        self._insert(table, list({key(row): row for row in rows}.values()), _upsert_clause(table))

    def _insert(self, table: Table, rows: Rows, conflict: str) -> list[psycopg.Cursor[Any]]:
        if not rows:
            return []
        into = f'INSERT INTO "{table.name}" ({_names(table.c)})'
        if _distributed_by(self.connection, table) is None:
            statement = f"{into} SELECT * FROM {_unnest(table.c)} ON CONFLICT {conflict}"
            return [self._driver.execute(statement, _arrays(table.c, rows))]
        # Citus runs INSERT ... VALUES one shard at a time, so every server locks in the same order.
        # For INSERT ... SELECT it would open a connection to each shard.
        cursors: list[psycopg.Cursor[Any]] = []
        placeholders = _placeholders(len(table.c))
        for start in range(0, len(rows), len(placeholders)):
            some = rows[start : start + len(placeholders)]
            statement = f"{into} VALUES {','.join(placeholders[: len(some)])} ON CONFLICT {conflict}"
            cursors.append(psycopg.RawCursor(self._driver).execute(statement, [*chain(*some)]))
        return cursors

    def delete(self, table: Table, keys: Rows) -> None:
        if not keys:
            return
        key, column = table.primary_key, _distributed_by(self.connection, table)
        statement = f'DELETE FROM "{table.name}" WHERE ({_names(key)}) IN (SELECT * FROM {_unnest(key)})'
        if column is None:
            self._driver.execute(statement, _arrays(key, keys))
            return
        at = key.columns.keys().index(column.name)
        statement += f' AND "{column.name}" = ANY(%b::{type_of(column)}[])'
        for indexes in citus.by_shard(self.connection, column, [each[at] for each in keys]):
            arrays = _arrays(key, [keys[index] for index in indexes])
            self._driver.execute(statement, [*arrays, arrays[at]])


def _distributed_by(connection: Connection, table: Table) -> Column[Any] | None:
    """Returns the table's distribution column, or None if it is not distributed or Citus is absent."""
    return distribution_column(table) if citus.present(connection) else None


def _arrays(columns: Iterable[Column[Any]], rows: Iterable[tuple[Any, ...]]) -> list[Array]:
    return [Array(*pair) for pair in zip(columns, zip(*rows, strict=True), strict=True)]


def _key_indexes(table: Table) -> list[int]:
    return [at for at, column in enumerate(table.c) if column.primary_key]


def _names(columns: Iterable[Column[Any]]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


def _unnest(columns: Iterable[Column[Any]]) -> str:
    return f"unnest({', '.join(f'%b::{type_of(column)}[]' for column in columns)})"


@cache
def _placeholders(width: int) -> list[str]:
    """Returns `($1,$2)`, `($3,$4)` and so on, for as many rows as one statement can take."""
    starts = range(1, _MAX_PARAMETERS - width + 2, width)
    return [f"({','.join(f'${start + at}' for at in range(width))})" for start in starts]


@cache
def _upsert_clause(table: Table) -> str:
    changes = [f'"{column.name}" = excluded."{column.name}"' for column in table.c if not column.primary_key]
    return f"({_names(table.primary_key)}) DO UPDATE SET {', '.join(changes)}"


@compiles(PrimaryKeyConstraint, "postgresql")
def _primary_key(key: PrimaryKeyConstraint, compiler: DDLCompiler, **options: Any) -> str:
    """Puts the distribution column first in a primary key.

    With the team first, the planner would look up many keys by scanning a whole team that it has no
    statistics for.
    """
    first = distribution_column(key.table)
    if first is None:
        return str(compiler.visit_primary_key_constraint(key, **options))
    return f"PRIMARY KEY ({_names(sorted(key, key=lambda column: column is not first))})"


def look_up(
    connection: Connection, query: AnySelect, keys: Sequence[object], values: dict[str, object]
) -> Iterator[AnyRow]:
    """Implements `database.rows_for`, passing the keys as one array."""
    query, column = _with_array(query)
    batches = [keys] if keys else []
    if (
        query._for_update_arg is not None
        and len(keys) > 1
        and column is _distributed_by(connection, column.table)
    ):
        batches = [[keys[index] for index in indexes] for indexes in citus.by_shard(connection, column, keys)]
    for batch in batches:
        yield from connection.execute(query, {"keys": Array(column, batch), **values}).all()


@lru_cache(maxsize=256)
def _with_array(query: AnySelect) -> tuple[AnySelect, Column[Any]]:
    """Rewrites a query's `IN :keys` as `= ANY(:keys)`. Returns it, and the column that it compares."""
    columns = []

    def replace(element: Any, **_: Any) -> Any:
        listed = isinstance(element, BinaryExpression) and element.operator is operators.in_op
        if not (listed and isinstance(element.right, BindParameter) and element.right.key == "keys"):
            return None
        columns.append(element.left)
        return element.left == text(f"ANY(CAST(:keys AS {type_of(element.left)}[]))")

    return cast(AnySelect, visitors.replacement_traverse(query, {}, replace)), columns[0]
