"""Copies a SQLite store to PostgreSQL, from one snapshot and in one transaction."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, Table, Text, cast, func, select

from ..backends.postgres.url import postgres_url
from ..backends.sqlite import Sqlite
from ..database import Transaction
from ..errors import StoreError
from ..read_control import ReadControl
from ..schema import filter_keys, metadata, totals, trace_rollups, uptime
from ..store import open_database
from ..writer import transact

_ROWS_AT_ONCE = 10_000

# The last copy: which store it was of, and what it left in each table.
receipt = Table(
    "trailbeam_copy", MetaData(), Column("origin", Text), Column("name", Text), Column("content", Text)
)

# Takes the rows copied so far, and the rows in all.
Progress = Callable[[int, int], None]


def copy_store(source: str, target: str, progress: Progress) -> dict[str, int]:
    """Returns the number of rows in each table.

    It replaces an earlier copy of this source, and nothing else.
    """
    if postgres_url(source) or not postgres_url(target):
        raise StoreError("copy goes from a SQLite file to PostgreSQL: trailbeam copy FILE postgresql://...")
    path = Path(source).expanduser()
    with (
        closing(Sqlite(path, create=False)) as origin,
        closing(open_database(target, create=True)) as database,
        origin.reading(ReadControl()) as reading,
    ):
        counts = {table.name: _count(reading, table) for table in metadata.sorted_tables}
        transact(database, lambda tx: _copy(reading, _origins(reading, path), counts, tx, progress))
    return counts


def _origins(source: Connection, path: Path) -> list[str]:
    """Returns values that identify this store: the random IDs of its servers' runs, and then its path."""
    runs = source.scalars(select(uptime.c.run_id).order_by(uptime.c.until.desc()))
    return [*map(str, runs), str(path.resolve())]


def _copy(
    source: Connection, origins: list[str], counts: dict[str, int], tx: Transaction, progress: Progress
) -> None:
    target, tables = tx.connection, metadata.sorted_tables
    tx.exclude_others()
    receipt.create(target, checkfirst=True)
    _check_replaceable(target, origins)
    for table in (*tables, receipt):
        target.exec_driver_sql(f'TRUNCATE "{table.name}"')
    done, total = 0, sum(counts.values())
    for table in tables:
        for rows in source.execute(select(table)).partitions(_ROWS_AT_ONCE):
            tx.insert(table, [tuple(row) for row in rows])
            progress(done := done + len(rows), total)
        if (arrived := _count(target, table)) != counts[table.name]:
            raise StoreError(
                f"{table.name} has {counts[table.name]:,} rows, but {arrived:,} arrived; nothing was changed"
            )
        target.exec_driver_sql(f'ANALYZE "{table.name}"')
    tx.insert(receipt, [(origins[0], name, content) for name, content in _contents(target).items()])


def _check_replaceable(target: Connection, origins: list[str]) -> None:
    if not (held := _contents(target)):
        return
    last = target.execute(select(receipt)).all()
    if not last:
        cause = f"has records of its own ({', '.join(held)})"
    elif last[0].origin not in origins:
        cause = "holds a copy of another store"
    elif held != {row.name: row.content for row in last}:
        cause = "has been written to since the last copy"
    else:
        return
    raise StoreError(f"the target {cause}, and was left as it is; copy into an empty database")


def _count(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0


def _contents(target: Connection) -> dict[str, str]:
    """Returns a checksum of each table that has rows.

    It leaves out the tables that a server changes merely by running.
    """
    contents = {}
    for table in metadata.sorted_tables:
        hashed = func.hashtextextended(cast(func.row(*table.c), Text), 0)
        if (
            table not in (uptime, filter_keys, totals, trace_rollups)
            and (checksum := target.scalar(select(func.sum(hashed)))) is not None
        ):
            contents[table.name] = str(checksum)
    return contents
