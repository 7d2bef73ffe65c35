"""Creates a store's tables, or upgrades those of an older release.

A store carries two numbers. Its format is its Alembic revision, which each migration raises by one.
Its rules revision says which findings its derived rows were built for.
"""

from pathlib import Path

from sqlalchemy import Column, Connection, Integer, MetaData, String, Table, inspect, select, text

from trailbeam_server.timeline.findings import RULES_REVISION

from ..database import Transaction
from ..errors import StoreError
from ..maintenance.rebuilding import rebuild
from ..schema import metadata

FORMAT = 2

version = Table(
    "trailbeam_format",
    MetaData(),
    Column("version_num", String(32), primary_key=True),
    Column("rules_revision", Integer, nullable=False, server_default="1"),
)
# Names no column, because other formats have other columns.
_VERSIONS = select(text("*")).select_from(version)


def is_current(connection: Connection) -> bool:
    """Whether the store has this release's format and rules revision."""
    return [tuple(row) for row in connection.execute(_VERSIONS)] == [(str(FORMAT), RULES_REVISION)]


def prepare(
    tx: Transaction,
    name: str,
    scripts: Path = Path(__file__).parent,
    latest: int = FORMAT,
    rules_revision: int = RULES_REVISION,
) -> None:
    """Creates the tables, or brings them up to this release, inside the caller's transaction."""
    tx.exclude_others()
    connection = tx.connection
    present = set(inspect(connection).get_table_names())
    if version.name not in present:
        if present:
            raise StoreError(f"{name} is not a Trailbeam store; pass another --db")
        metadata.create_all(connection)
        version.create(connection)
        connection.execute(version.insert().values(version_num=str(latest), rules_revision=rules_revision))
        return
    found = connection.scalar(select(version.c.version_num))
    if found not in map(str, range(1, latest + 1)):
        raise StoreError(
            f"{name} is from a newer Trailbeam (format {found}, not {latest}); upgrade Trailbeam"
        )
    needs_rebuild = found != str(latest) and _migrate(tx, scripts)
    built_with = connection.execute(select(version.c.rules_revision)).scalar_one()
    if built_with > rules_revision:
        raise StoreError(
            f"{name} is from a newer Trailbeam (rules revision {built_with}, not {rules_revision}); "
            "upgrade Trailbeam"
        )
    # Today's code can read only today's tables, placed as it expects, so the rebuild comes last.
    if needs_rebuild or built_with < rules_revision:
        tx.distribute_tables()
        rebuild(tx)
        connection.execute(version.update().values(rules_revision=rules_revision))


def _migrate(tx: Transaction, scripts: Path) -> bool:
    """Runs the migrations that are due, and returns whether any of them says `rebuilds = True`."""
    # Imported here because Alembic takes longer to load than the rest of the server's start.
    from alembic import command, config, script

    settings = config.Config(attributes={"connection": tx.connection, "version_table": version.name})
    settings.set_main_option("script_location", str(scripts).replace("%", "%%"))
    found = tx.connection.scalar(select(version.c.version_num))
    due = list(script.ScriptDirectory.from_config(settings).iterate_revisions("head", found))
    command.upgrade(settings, "head")
    return any(getattr(revision.module, "rebuilds", False) for revision in due)
