"""Several servers on one database."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
from msgspec import structs

from tests.support.commands import run
from tests.support.histories import history
from tests.support.otlp import as_protobuf
from tests.support.postgres import execute
from tests.support.processes import eventually, trailbeam_server
from tests.support.steps import at, delete, receive, send
from tests.support.stores import backdate, listed, put, rows_of, uneventful
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store import migrations, open_store, schema
from trailbeam_server.store.backends.postgres.transaction import PostgresTransaction
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.store.maintenance.retention import Retention
from trailbeam_server.store.messages.recording import Recording
from trailbeam_server.store.writer import transact


def together(*works):
    start = threading.Barrier(len(works))
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(lambda work: (start.wait(), work())[1], works))


def answers(store):
    with store.read(["default"], now=at(9000)) as reader:
        return listed(reader), reader.totals(), reader.queues(at(-99), at(9000))


def answers_alone(tmp_path, steps):
    """Returns the answers of a SQLite store that got all the records in one request."""
    with open_store(str(tmp_path / "alone.db")) as store:
        put(store, *steps)
        return answers(store)


def await_waiting(location, table):
    """Waits until a write to the table is blocked, on a lock or on a Citus worker."""
    waiting = "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND wait_event > '' AND query ~ %s"
    eventually(lambda: execute(location, waiting, f'"{table}"'))


def test_two_servers_that_race_for_each_message_end_as_one_would(location, tmp_path):
    rng, rounds = random.Random(7), []
    for number in range(20):
        ids = [f"m-{number}-{each}" for each in range(20)]
        receives = [receive(1, id_, 1, message_id=id_) for id_ in ids]
        deletes = [delete(2, id_, message_id=rng.choice([id_, None])) for id_ in ids]
        rounds.append([receives, deletes[::-1], [send(0, message_id=id_) for id_ in ids], receives[::2]])
    steps = [step for number in range(20) for step in history(number, f"h-{number}", None if number else 70)]
    rng.shuffle(steps)
    rounds += [[steps[part::16] for part in range(first, first + 4)] for first in range(0, 16, 4)]
    with ExitStack() as stack:
        client = stack.enter_context(
            httpx.Client(headers={"Content-Type": "application/x-protobuf"}, timeout=60)
        )
        urls = together(*[lambda: stack.enter_context(trailbeam_server(location))] * 2)

        def poster(url, records):
            body = as_protobuf(records)
            return lambda: client.post(f"{url}/v1/traces", content=body).status_code

        for parts in rounds:
            assert together(*map(poster, urls * 2, parts)) == [200] * 4
    with open_store(location) as store:
        everything = [step for parts in rounds for part in parts for step in part]
        assert answers(store) == answers_alone(tmp_path, everything)


def test_a_delete_waits_for_the_receive_that_another_server_is_storing(store, location):
    with open_store(location) as other:
        with store.database.writing() as tx:
            Recording(tx, "default").record([receive(1, "h", 1)], [])
            stored = other.submit("default", Batch([delete(2, "h", message_id=None)]))
            await_waiting(location, "handles")
        assert stored.result() == (1, 0)
    summaries, totals, _ = answers(store)
    assert ([each.state for each in summaries], totals.unjoined_settles) == (["deleted"], 0)


def test_losing_the_race_for_a_new_message_costs_only_that_message(store, location, tmp_path):
    fifo = {"queue": "jobs.fifo", "group_id": "g", "tags": (("order", "1"),)}
    sent, received, deleted = uneventful("raced", **fifo)
    late = [sent, structs.replace(sent), deleted, *uneventful("other", 5, **fifo)]
    tries = []

    def record(tx):
        tries.append(Recording(tx, "default"))
        tries[-1].record(late, [])

    with ThreadPoolExecutor(1) as pool:
        with store.database.writing() as tx:
            Recording(tx, "default").record([received, deleted], [])
            done = pool.submit(transact, store.database, record)
            await_waiting(location, "messages")
        done.result()
    assert [recording.repeats for recording in tries] == [[sent, deleted]]
    with open_store(str(tmp_path / "alone.db")) as alone:
        put(alone, *late, received)
        assert (answers(store), rows_of(store, schema.links)) == (
            answers(alone),
            rows_of(alone, schema.links),
        )


def test_the_loser_of_a_deadlock_runs_again(store):
    both_hold_one, tries = threading.Barrier(2), []

    def write(first, second):
        def work(tx):
            tries.append(first)
            tx.upsert(schema.tombstones, [("default", first, 0, b"")])
            if tries.count(first) == 1:
                both_hold_one.wait()
            tx.upsert(schema.tombstones, [("default", second, 0, b"")])

        return lambda: transact(store.database, work)

    together(write(1, 2), write(2, 1))
    assert len(tries) > 2


def test_servers_that_start_together_make_one_store(location):
    def start(number):
        with open_store(location) as store:
            return put(store, *uneventful(f"m-{number}")).inserted

    assert together(*(lambda number=number: start(number) for number in range(4))) == [3] * 4
    assert execute(location, "SELECT count(*) FROM trailbeam_format") == [(1,)]


def test_servers_that_start_together_migrate_once(store, location, tmp_path):
    put(store, *uneventful("m-1"))
    before, following = answers(store), migrations.FORMAT + 1
    scripts = shutil.copytree(Path(migrations.__file__).parent, tmp_path / "scripts")
    (scripts / "versions" / f"format_{following}.py").write_text(
        f"revision, down_revision, rebuilds = '{following}', '{migrations.FORMAT}', True\n"
        "from alembic import op\n"
        "def upgrade(): op.execute('CREATE TABLE only_once ()')"
    )
    with store.database.writing() as tx:
        engine = tx.connection.engine

    def migrate():
        with engine.begin() as connection:
            migrations.prepare(PostgresTransaction(connection), "the store", scripts, following)

    together(migrate, migrate, migrate)
    assert execute(location, "SELECT version_num FROM trailbeam_format") == [(str(following),)]
    assert answers(store) == before


def test_servers_that_sweep_together_erase_each_span_once(store, location):
    tags = (("order", "1"),)
    put(store, *(step for number in range(2500) for step in uneventful(f"m-{number}", tags=tags)))
    backdate(store)
    policy = Policy(Periods(1))
    with open_store(location) as other:
        *erased, _ = together(
            *(lambda each=each: Retention(each.database, policy).sweep(at(100)) for each in (store, other)),
            lambda: [put(other, *uneventful(f"new-{number}", 200, tags=tags)) for number in range(10)],
        )
    assert sum(erased) == 7500
    assert structs.astuple(answers(store)[1]) == ({"delete": 10, "receive": 10, "send": 10}, 10, 0)


def test_a_rebuild_beside_ingest_loses_no_count(store, location, tmp_path):
    steps = [step for number in range(30) for step in uneventful(f"m-{number}")]
    put(store, *steps[::3])
    rest = [step for number, step in enumerate(steps) if number % 3]
    _, statuses = together(
        lambda: [put(store, *rest[start : start + 3]) for start in range(0, len(rest), 3)],
        lambda: [run("rebuild", "--db", location).status for _ in range(3)],
    )
    assert statuses == [0] * 3
    assert answers(store) == answers_alone(tmp_path, steps)
