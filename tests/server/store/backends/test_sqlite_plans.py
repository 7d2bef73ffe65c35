import sqlite3
from contextlib import closing

import pytest

from trailbeam_server.store import open_store, schema
from trailbeam_server.store.backends.sqlite import _delete_statement


@pytest.mark.parametrize("rows", [1, 2, 16, 256])
def test_a_bulk_delete_finds_each_row_by_its_whole_key(tmp_path, rows):
    open_store(str(tmp_path / "store.db")).close()
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        for table in (
            schema.messages,
            schema.handles,
            schema.links,
            schema.tombstones,
            schema.buckets,
            schema.publishes,
            schema.publish_links,
            schema.receipts,
            schema.receipt_links,
        ):
            key = [f"{column.name}=?" for column in table.primary_key]
            plan = connection.execute(
                f"EXPLAIN QUERY PLAN {_delete_statement(table, rows)}", [0] * rows * len(key)
            )
            reads = {line.rpartition(" (")[2] for *_, line in plan if table.name in line}
            assert reads == {f"{' AND '.join(key)})"}
