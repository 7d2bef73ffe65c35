import re

import pytest
from sqlalchemy import event

from tests.support.histories import history
from tests.support.postgres import execute
from tests.support.steps import at
from tests.support.stores import put, rows_of, timeline_in, uneventful
from trailbeam_server.store import open_store, schema

pytestmark = pytest.mark.citus

DISTRIBUTED = {
    table.name for table in schema.metadata.sorted_tables if schema.distribution_column(table) is not None
}


def workers_by_table(location):
    query = "SELECT table_name::text, count(DISTINCT nodeport || nodename) FROM citus_shards"
    return dict(execute(location, f"{query} WHERE pg_table_is_visible(table_name) GROUP BY 1"))


def test_the_large_tables_are_spread_over_the_workers(store, location):
    workers = workers_by_table(location)
    assert workers.keys() == DISTRIBUTED
    assert min(workers.values()) > 1
    groups = dict(execute(location, "SELECT logicalrelid::text, colocationid FROM pg_dist_partition"))
    assert groups["messages"] == groups["long_steps"] == groups["long_deliveries"] != groups["handles"]


def test_a_store_from_before_citus_is_distributed_when_it_is_next_opened(store, location):
    put(store, *uneventful("m-1"))
    before = rows_of(store)
    execute(location, "SELECT undistribute_table('messages')")
    open_store(location).close()
    assert (workers_by_table(location).keys(), rows_of(store)) == (DISTRIBUTED, before)


@pytest.mark.parametrize("steps", [uneventful("m-1"), history(1, "m-1", 70)], ids=["short", "long"])
def test_a_timeline_reads_its_message_from_one_shard(store, steps):
    put(store, *steps)
    asked = []
    with store.database.reading() as connection:
        readers = connection.engine

    def note(_, __, statement, values, *___):
        if not statement.startswith("SET "):
            asked.append((statement, values))

    event.listen(readers, "before_cursor_execute", note)
    assert timeline_in(store, "m-1", at(9000)).events
    with store.read(["default", "other"]) as reader:
        assert reader.teams_with("m-1") == ["default"]
    event.remove(readers, "before_cursor_execute", note)
    with store.database.reading() as connection:
        plans = [
            "\n".join(connection.exec_driver_sql(f"EXPLAIN {sql}", values).scalars()) for sql, values in asked
        ]
    assert {count for plan in plans for count in re.findall(r"Task Count: (\d+)", plan)} == {"1"}
    own = [plan for plan in plans if re.search(r" on (messages|long_steps)_\d+", plan)]
    assert len({node for plan in own for node in re.findall(r"Node: (.*)", plan)}) == 1
