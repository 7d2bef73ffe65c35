"""A store written by one release must be readable by the next.

After a change to a table or a packed struct, add a revision to `store/migrations/versions`, raise `FORMAT`,
and pin the new format with `python -m tests.server.store.test_format`.
A format that has not been released is just pinned again.
"""

import shutil
from pathlib import Path

import pytest
from msgspec import inspect
from sqlalchemy import select
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from tests.support.stores import listed_ids, put, rows_of, uneventful
from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.outbox import Outbox
from trailbeam_server.store import StoreError, migrations, schema
from trailbeam_server.store.messages.copy_clues import CopyClues
from trailbeam_server.store.messages.tombstones import Tombstone
from trailbeam_server.store.packing import unpack_steps
from trailbeam_server.store.receipts.rows import StoredReceipt
from trailbeam_server.store.traces.kept_tags import KeptTag
from trailbeam_server.timeline.findings import RULES_REVISION
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.queue_facts import QueueFacts
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.traces.flows import Flows
from trailbeam_server.traces.outline import Head, Shape
from trailbeam_server.traces.rollups import Rollup
from trailbeam_server.traces.span import Detail, Log, Span

PINNED = Path(__file__).parent / "formats" / f"{migrations.FORMAT}.txt"
# What the `body` columns hold. Whatever these contain is pinned with them.
PACKED = (
    CopyClues,
    Digest,
    Publish,
    FilterKey,
    Status,
    QueueFacts,
    Tombstone,
    Span,
    Detail,
    Log,
    Shape,
    Head,
    Flows,
    Rollup,
    Outbox,
    StoredReceipt,
    KeptTag,
)


def spelt(kind, records):
    if isinstance(kind, inspect.StructType | inspect.NamedTupleType):
        name = kind.cls.__name__
        if name not in records:
            records[name] = []
            records[name] = [f"by position: {getattr(kind, 'array_like', True)}"] + [
                f"{field.encode_name}: {spelt(field.type, records)}"
                + ("" if field.default is inspect.NODEFAULT else f" = {field.default!r}")
                for field in kind.fields
            ]
        return name
    if isinstance(kind, inspect.LiteralType):
        return " | ".join(map(repr, kind.values))
    parts = [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    parts += [getattr(kind, name) for name in ("item_type", "key_type", "value_type") if hasattr(kind, name)]
    inner = ", ".join(spelt(part, records) for part in parts)
    return type(kind).__name__.removesuffix("Type") + (f"[{inner}]" if inner else "")


def described():
    lines, records = [], {}
    for table in sorted(schema.metadata.tables.values(), key=lambda table: table.name):
        indexes = sorted(table.indexes, key=lambda index: index.name)
        for statement in (CreateTable(table), *map(CreateIndex, indexes)):
            lines += str(statement.compile(dialect=sqlite.dialect())).splitlines()
    for packed in PACKED:
        spelt(inspect.type_info(packed), records)
    for name, fields in sorted(records.items()):
        lines += [name, *(f"\t{field}" for field in fields)]
    return "".join(f"{line.rstrip()}\n" for line in lines if line.strip())


def test_tables_and_packed_structs_are_those_of_the_format():
    assert described() == PINNED.read_text(), __doc__


def test_a_stored_body_still_decodes():
    """Bodies refer to the compression dictionary, which the pinned description does not cover."""
    [step] = unpack_steps(
        bytes.fromhex(
            "63000000fb0491dc0032a473656e64a66f7264657273c41074010033c4087301004401c0c0c063008fc0c0c0a0a0c0c0c06b000b50c0c0c2c0c0"
        )
    )
    assert step == Step("send", "orders", b"t" * 16, b"s" * 8, 1, key_id="default")


def test_every_format_has_its_revision():
    versions = Path(migrations.__file__).parent / "versions"
    assert {path.stem for path in versions.glob("format_*.py")} == {
        f"format_{number}" for number in range(1, migrations.FORMAT + 1)
    }


def migrate(store, folder, body):
    """Opens the store as a release would whose next revision has this body."""
    scripts = shutil.copytree(Path(migrations.__file__).parent, folder / "scripts")
    following = migrations.FORMAT + 1
    head = f"from alembic import op\nrevision, down_revision = '{following}', '{migrations.FORMAT}'\n"
    (scripts / "versions" / f"format_{following}.py").write_text(head + body)
    with store.database.writing() as tx:
        migrations.prepare(tx, "the store", scripts, following)


def format_of(store):
    with store.database.reading() as connection:
        return int(connection.scalar(select(migrations.version)))


def test_an_older_store_is_migrated_and_rebuilt_and_then_refused_by_its_old_release(store, tmp_path):
    put(store, *uneventful("m-1"))
    migrate(
        store, tmp_path, "rebuilds = True\ndef upgrade(): op.execute('UPDATE messages SET filter_key_id = 0')"
    )
    assert format_of(store) == migrations.FORMAT + 1
    with store.read(["default"]) as reader:
        assert listed_ids(reader) == ["m-1"]
    with pytest.raises(StoreError, match="newer Trailbeam"), store.database.writing() as tx:
        migrations.prepare(tx, "the store")


def test_a_migration_that_fails_changes_nothing(store, tmp_path):
    put(store, *uneventful("m-1"))
    before = rows_of(store)
    with pytest.raises(ZeroDivisionError):
        migrate(store, tmp_path, "def upgrade(): op.drop_table('messages'); 1 / 0")
    assert (format_of(store), rows_of(store)) == (migrations.FORMAT, before)


def test_newer_rules_rebuild_a_store_once_and_the_older_release_then_refuses_it(store):
    def open_with_newer_rules():
        with store.database.writing() as tx:
            tx.connection.execute(schema.messages.update().values(filter_key_id=0))
            migrations.prepare(tx, "the store", rules_revision=RULES_REVISION + 1)
            rebuilt = tx.connection.scalar(select(schema.messages.c.filter_key_id)) != 0
            tx.connection.execute(schema.messages.update().values(filter_key_id=0))
            migrations.prepare(tx, "the store", rules_revision=RULES_REVISION + 1)
            return rebuilt, tx.connection.scalar(select(schema.messages.c.filter_key_id)) != 0

    put(store, *uneventful("m-1"))
    assert open_with_newer_rules() == (True, False)
    with pytest.raises(StoreError, match="newer Trailbeam"), store.database.writing() as tx:
        migrations.prepare(tx, "the store")


if __name__ == "__main__":
    PINNED.write_text(described())
