"""Nothing goes before it has been stored for its period, and what must stay is not read at every sweep."""

import time

import pytest
from sqlalchemy import event, select

from tests.support.server import serving
from tests.support.steps import at, delete, publish
from tests.support.stores import backdate, put, rows_of, status, uneventful
from tests.support.traces import Tree, log, post_logs, post_spans
from trailbeam_server.store import Periods, Policy, schema
from trailbeam_server.store.maintenance.retention import Retention
from trailbeam_server.timeline.model.times import SECOND

MINUTE = 60 * SECOND
DATED = [table for table in schema.metadata.sorted_tables if "arrived_s" in table.c]
RECORDS = [
    *(schema.messages, schema.handles, schema.publishes, schema.status_records),
    *(schema.traces, schema.trace_values, schema.trace_logs, schema.buckets),
]


@pytest.fixture
def api(store):
    with serving(store, keep_traces=True) as client:
        yield client


def one_of_each(api, store):
    put(store, *uneventful("m-1"), delete(0, "waits", message_id=None), publish(0, "p"), status("polls", 0))
    post_spans(api, Tree("t").call(1, "f", slots={"input": "1"}))
    post_logs(api, log("t", "line"), log("never came", "alone"))


def arrivals(store):
    with store.database.reading() as connection:
        return {each.name: connection.scalars(select(each.c.arrived_s)).all() for each in DATED}


def test_a_late_record_stays_for_its_period_from_when_it_arrived(api, store):
    began = time.time_ns()
    one_of_each(api, store)
    before = rows_of(store, *RECORDS)
    retention = Retention(store.database, Policy(Periods(10 * MINUTE), Periods(9 * MINUTE), 9 * MINUTE))
    retention.sweep(began + 9 * MINUTE)
    assert all(before.values())
    assert rows_of(store, *RECORDS) == before
    retention.sweep(time.time_ns() + 10 * MINUTE + 2 * SECOND)
    assert not any(rows_of(store, *RECORDS).values())


def test_a_late_log_keeps_its_trace_and_a_repeat_keeps_its_publish(api, store):
    one_of_each(api, store)
    backdate(store)
    began = time.time_ns()
    post_logs(api, log("t", "late"))
    put(store, publish(1, "p"))
    Retention(store.database, Policy(Periods(MINUTE))).sweep(began + MINUTE)
    left = {name: len(rows) for name, rows in rows_of(store, *RECORDS).items() if rows}
    assert left == {"traces": 1, "trace_logs": 1, "publishes": 2}


@pytest.mark.parametrize("arrived_s", [None, 5])
def test_rebuild_keeps_times_of_arrival_and_gives_none_to_released_records(api, store, arrived_s):
    one_of_each(api, store)
    store.write(lambda db: [db.execute(each.update().values(arrived_s=arrived_s)) for each in DATED])
    before = arrivals(store)
    store.rebuild()
    assert arrivals(store) == before


def test_messages_that_must_stay_are_read_again_only_after_a_long_wait(store):
    for number in range(100):
        group = {"queue": "jobs.fifo", "group_id": str(number)}
        put(store, *uneventful(f"stuck {number}", **group)[:2], *uneventful(f"next {number}", 10, **group))
    backdate(store)
    retention, statements = Retention(store.database, Policy(healthy=Periods(MINUTE))), []
    with store.database.writing() as tx:
        event.listen(tx.connection.engine, "before_cursor_execute", lambda *args: statements.append(args[2]))

    def examines(seconds):
        statements.clear()
        retention.sweep(at(seconds))
        return any("FROM links" in each for each in statements)

    assert [examines(seconds) for seconds in (100, 105, 109, 110, 115)] == [True, False, False, True, False]
    put(store, *uneventful("due meanwhile", 55))
    backdate(store)
    assert retention.sweep(at(119)) == 3
    put(store, *(delete(3, f"stuck {number}", message_id=None, queue="jobs.fifo") for number in range(100)))
    backdate(store)
    assert retention.sweep(at(120)) == 600
