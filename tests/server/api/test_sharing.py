"""What one team does to the server must not reach another."""

import gzip
import itertools
import select
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from tests.support.otlp import as_json, post
from tests.support.processes import eventually
from tests.support.server import serving
from tests.support.steps import send
from tests.support.stores import put
from trailbeam_server.api import ingest_routes
from trailbeam_server.api.endpoint import Endpoint
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.api.memory_budget import MemoryBudget
from trailbeam_server.api.parameters import Parameters
from trailbeam_server.api.service import Timeouts
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store import UnavailableError
from trailbeam_server.store.backends import sqlite
from trailbeam_server.store.tokens import create_token
from trailbeam_server.store.writer import MAX_WAITING
from trailbeam_server.timeline.rules.context import Settings

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def started(api, request_line, token, rest=b"\r\n"):
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=60)
    head = f"{request_line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    connection.sendall(head.encode() + rest)
    return connection


@pytest.fixture
def slow_reads(monkeypatch, location):
    """Adds the endpoint /slow, whose query never ends. Returns the threads that are running it."""
    running = set()

    def slow(caller, params: Parameters) -> str:
        running.add(threading.current_thread())
        try:
            with caller.read() as reader:
                reader.connection.exec_driver_sql("SELECT pg_sleep(99)" if "://" in location else ENDLESS)
        finally:
            running.remove(threading.current_thread())

    monkeypatch.setattr("trailbeam_server.api.app.ENDPOINTS", [*ENDPOINTS, Endpoint("/slow", slow)])
    return running


def test_slow_reads_hold_up_no_timeline_and_no_other_team_and_stop_with_their_clients(store, slow_reads):
    shop, bank = (create_token(store, "read", [team]) for team in ("shop", "bank"))
    put(store, send(0), team="shop")
    with serving(store, timeouts=Timeouts(read_s=99)) as api:
        with ExitStack() as clients:
            for _ in range(8):
                clients.enter_context(started(api, "GET /slow", shop))
            eventually(lambda: len(slow_reads) == 3)
            for path, token in (("/api/health", shop), ("/api/messages/m-1", shop), ("/api/stuck", bank)):
                assert api.get(path, headers=bearer(token), timeout=15).status_code == 200
        eventually(lambda: not slow_reads, timeout=15)
        assert len(api.get("/api/messages", headers=bearer(shop), timeout=15).json()["messages"]) == 1


@pytest.mark.sqlite
def test_read_that_takes_too_long_is_stopped(store, slow_reads):
    with serving(store, timeouts=Timeouts(read_s=0.1)) as api:
        response = api.get("/slow")
    assert (response.status_code, response.json()) == (503, {"error": "the query took over 0.1 s; narrow it"})


@pytest.mark.sqlite
def test_read_that_no_request_made_has_a_deadline_for_each_statement(store, monkeypatch):
    counting = ENDLESS.replace("FROM n)", "FROM n LIMIT 99999)")
    # Each look at this clock takes a second.
    monkeypatch.setattr(sqlite, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    with store.read(["default"]) as reader:
        assert {reader.connection.exec_driver_sql(counting).scalar() for _ in range(10)} == {99999}
    with pytest.raises(UnavailableError, match="took over 20 s"), store.read(["default"]) as reader:
        reader.connection.exec_driver_sql(ENDLESS)


@pytest.mark.sqlite
def test_stalled_uploads_cost_only_their_own_team(store, monkeypatch):
    monkeypatch.setattr(ingest_routes, "MAX_PENDING_BYTES_PER_TEAM", 48_000)
    monkeypatch.setattr(ingest_routes, "MAX_PENDING_BYTES", 64_000)
    monkeypatch.setattr("trailbeam_server.store.uptime.BEAT_S", 0.5)
    shop, bank = (create_token(store, "ingest", [team]) for team in ("shop", "bank"))
    reader = bearer(create_token(store, "read", ["shop", "bank"]))
    upload = b"Content-Type: application/json\r\nContent-Length: 30000\r\n\r\n" + b" " * 24_000
    store.keep_uptime()

    def status_of(token, size):
        headers = bearer(token) | {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return api.post("/v1/traces", content=gzip.compress(b"{}".ljust(size)), headers=headers).status_code

    def outages_of(team):
        return api.get("/api/health", params={"team": team}, headers=reader).json()["outages"]

    with (
        serving(store, timeouts=Timeouts(idle_s=60, slow_transfer_s=60)) as api,
        started(api, "POST /v1/traces", shop, upload),
        started(api, "POST /v1/traces", shop, upload),
    ):
        eventually(lambda: status_of(shop, 100) == 503)
        post(api.url, [send(0)], bank)
        assert status_of(bank, 30_000) == 200
        eventually(lambda: outages_of("shop"))
        assert outages_of("bank") == []
        assert api.get("/api/messages/m-1", headers=reader).json()["stuck_reason"] != "unobserved"
        caveats = api.get("/api/caveats", headers=reader).json()["caveats"]
        assert {each["team"] for each in caveats} == {"shop"}


@pytest.mark.sqlite
@pytest.mark.parametrize("path", ["/v1/sync", "/v1/queues"])
def test_stalled_settings_count_against_their_teams_memory(store, monkeypatch, path):
    monkeypatch.setattr(ingest_routes, "MAX_PENDING_BYTES_PER_TEAM", 1000)
    shop = create_token(store, "ingest", ["shop"])
    upload = b"Content-Type: application/json\r\nContent-Length: 2000\r\n\r\n" + b" " * 800
    with (
        serving(store, timeouts=Timeouts(idle_s=60, slow_transfer_s=60)) as api,
        started(api, f"POST {path}", shop, upload) as first,
        started(api, f"POST {path}", shop, upload) as second,
    ):
        [refused] = select.select([first, second], [], [], 30)[0]
        assert refused.recv(12) == b"HTTP/1.1 503"


def test_slow_upload_gives_way_to_a_new_one_of_its_own_team_but_not_to_another_slow_one():
    budget, aborted = MemoryBudget(100, 60, slow_after_s=30), []
    with ExitStack() as stack:
        first, second, new = (
            stack.enter_context(budget.reservation("shop", lambda name=name: aborted.append(name)))
            for name in ("first", "second", "new")
        )
        assert budget.grow(first, 40)
        assert budget.grow(second, 20)
        assert not budget.grow(new, 10)
        first.began = second.began = new.began - 60
        assert not budget.grow(second, 10)
        assert budget.grow(new, 10)
        assert (aborted, budget.grow(first, 1)) == (["first"], False)
    with budget.reservation("shop", aborted.clear) as later:
        assert budget.grow(later, 60)


@pytest.mark.sqlite
def test_full_write_queue_refuses_only_the_team_that_filled_it(store):
    flood = Batch([send(0)] * (MAX_WAITING // 2))
    with store.database.writing():
        with pytest.raises(UnavailableError, match="overloaded"):
            [store.submit("shop", flood) for _ in range(4)]
        waiting = [store.submit("bank", Batch([send(n)])) for n in range(2)]
    assert [each.result().inserted for each in waiting] == [1, 1]


@pytest.mark.sqlite
def test_health_names_only_the_callers_queues_once_there_is_another_team(store):
    shop = bearer(create_token(store, "read", ["shop"]))
    put(store, send(0), team="shop")
    with serving(store, settings=Settings(max_receive_counts={"orders": 3, "payroll": 5})) as api:

        def limits():
            return api.get("/api/health", headers=shop).json()["config"]["max_receive_counts"]

        assert limits() == {"orders": 3, "payroll": 5}
        create_token(store, "ingest", ["bank"])
        assert limits() == {"orders": 3}


@pytest.mark.sqlite
def test_health_and_metrics_say_why_the_store_refuses_writes(monkeypatch, request, location):
    monkeypatch.setattr("trailbeam_server.store.backends.sqlite.LOCK_WAIT_S", 0)
    api, refusing = request.getfixturevalue("api"), 'trailbeam_store_refusing_writes{team="default"} '
    with closing(sqlite3.connect(location, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert api.post("/v1/traces", json=as_json([send(0)])).status_code == 503
        health = api.get("/api/health").json()
        assert health["write_failure"]["cause"] == "the store is locked by another program"
        assert f"{refusing}1" in api.get("/metrics").text
    post(api.url, [send(0)])
    assert api.get("/api/health").json()["write_failure"] is None
    assert f"{refusing}0" in api.get("/metrics").text
