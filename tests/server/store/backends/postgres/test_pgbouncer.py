"""A store behind PgBouncer in transaction mode, whose one session is shared with other programs."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import run
from tests.support.postgres import execute
from tests.support.processes import eventually, free_port, running
from tests.support.steps import send
from tests.support.stores import listed_ids, put, uneventful
from trailbeam_server.store import ReadControl, UnavailableError, open_store

SESSION = "SELECT name, setting FROM pg_settings"
CONFIGURATION = """
[databases]
pooled = host=127.0.0.1 port={postgres} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""


@pytest.fixture
def pooled_url(own_cluster):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "the tests need PgBouncer; `make test` installs it"
    port, configuration = free_port(), own_cluster.folder / "pgbouncer.ini"
    configuration.write_text(CONFIGURATION.format(postgres=own_cluster.port, port=port))
    execute(own_cluster.url, "CREATE DATABASE pooled")
    with running([program, "--quiet", configuration], port, **own_cluster.as_owner):
        yield f"postgresql://postgres@127.0.0.1:{port}/pooled"
    execute(own_cluster.url, "DROP DATABASE pooled WITH (FORCE)")


def test_reads_and_writes_take_turns_on_one_session(pooled_url):
    def write_and_read(number):
        put(store, *uneventful(f"m-{number}"))
        with store.read(["default"]) as reader:
            return f"m-{number}" in listed_ids(reader)

    with open_store(pooled_url) as store, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write_and_read, range(20))) == [True] * 20


def test_other_programs_on_the_pool_keep_their_settings(pooled_url, tmp_path):
    before = execute(pooled_url, SESSION)
    with open_store(str(tmp_path / "store.db")) as source:
        put(source, send(0, message_id="hers", tags=(("customer", "4711"),)), *uneventful("his"))
    for command in (
        ["copy", tmp_path / "store.db", pooled_url],
        ["forget", "--tag", "customer=4711", "--db", pooled_url],
        ["rebuild", "--db", pooled_url],
    ):
        done = run(*command)
        assert (done.status, execute(pooled_url, SESSION)) == (0, before), done.err
    with open_store(pooled_url) as store:
        with store.read(["default"]) as reader:
            assert listed_ids(reader) == ["his"]
        assert execute(pooled_url, SESSION) == before


def test_our_settings_hold_although_another_program_changed_the_session(pooled_url):
    names = "transaction_isolation", "transaction_read_only", "statement_timeout", "synchronous_commit"
    with open_store(pooled_url) as store:
        execute(pooled_url, "SET default_transaction_isolation = serializable; SET statement_timeout = '1h'")
        with store.read(["default"]) as reader:
            settings = [reader.connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]
    assert settings == ["repeatable read", "on", "20s", "on"]


def test_cancelled_read_gives_the_session_back(pooled_url, own_cluster):
    sleeping, control = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'", ReadControl()

    def read():
        with store.read(["default"], control=control) as reader:
            reader.connection.exec_driver_sql("SET LOCAL statement_timeout = 0; SELECT pg_sleep(60)")

    with open_store(pooled_url) as store, ThreadPoolExecutor(1) as threads:
        reading = threads.submit(read)
        eventually(lambda: execute(own_cluster.url, sleeping))
        control.cancel()
        with pytest.raises(UnavailableError, match="cancelled"):
            reading.result(timeout=30)
        put(store, send(0))
        with store.read(["default"]) as reader:
            assert listed_ids(reader) == ["m-1"]
