"""Clients that keep the server waiting."""

import select
import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from tests.support.processes import eventually
from tests.support.server import serving
from tests.support.tls import write_certificate
from trailbeam_server.api import connections, reads
from trailbeam_server.api.endpoint import Endpoint
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.api.parameters import Parameters
from trailbeam_server.api.service import Timeouts

pytestmark = pytest.mark.sqlite

HEALTH = b"GET /api/health HTTP/1.1\r\nHost: localhost\r\n\r\n"
UPLOAD = (
    b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 999\r\n\r\n"
)
LARGE = 24 * 2**20


def connect(api, sent=b""):
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def read_to_the_end(connection):
    chunks = []
    with suppress(ConnectionError):
        while chunk := connection.recv(2**20):
            chunks.append(chunk)
    return b"".join(chunks)


def dribble_until_closed(connection):
    """Sends a byte every 20 ms, and returns what the server said before it closed the connection."""
    said = b""
    with suppress(ConnectionError):
        for _ in range(900):
            if select.select([connection], [], [], 0.02)[0]:
                if not (chunk := connection.recv(1000)):
                    break
                said += chunk
            connection.sendall(b" ")
        else:
            pytest.fail("the connection is still open")
    return said


def ask_for_health(connection):
    connection.sendall(HEALTH)
    answer = b""
    while not answer.endswith(b"}"):
        chunk = connection.recv(10_000)
        assert chunk
        answer += chunk
    assert answer.startswith(b"HTTP/1.1 200")


def test_silent_and_dribbling_clients_are_closed_while_keep_alive_goes_on(store):
    with (
        serving(store, timeouts=Timeouts(idle_s=0.3, transfer_s=0.6)) as api,
        connect(api) as kept_alive,
    ):
        ask_for_health(kept_alive)
        with connect(api) as silent, connect(api, UPLOAD % b"/v1/traces") as stalled:
            assert read_to_the_end(silent) == b""
            assert read_to_the_end(stalled).startswith(b"HTTP/1.1 408")
        for sent, answer in (
            (b"GET / HTTP/1.1\r\nCookie: ", b""),
            (HEALTH + b"GET / HTTP/1.1\r\nCookie: ", b"HTTP/1.1 200"),
            (UPLOAD % b"/session", b"HTTP/1.1 408"),
            (UPLOAD % b"/nowhere", b"HTTP/1.1 404"),
        ):
            with connect(api, sent) as dribbling:
                assert dribble_until_closed(dribbling)[:12] == answer
        ask_for_health(kept_alive)


def test_tls_clients_that_stall_before_during_or_after_the_handshake_are_closed(store, tmp_path):
    write_certificate(pem := tmp_path / "server.pem")
    trust, hello = ssl.create_default_context(cafile=pem), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        trust.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
    with (
        serving(store, tls_cert=pem, timeouts=Timeouts(idle_s=1)) as api,
        trust.wrap_socket(connect(api), server_hostname="localhost") as kept_alive,
    ):
        ask_for_health(kept_alive)
        with (
            connect(api) as silent,
            connect(api, hello.read()) as greeted,
            trust.wrap_socket(connect(api), server_hostname="localhost") as shaken,
        ):
            for connection in (silent, greeted, shaken):
                # asyncio's own limit on a handshake is 60 s.
                connection.settimeout(30)
            assert [bool(read_to_the_end(each)) for each in (silent, greeted, shaken)] == [False, True, False]
        ask_for_health(kept_alive)


def test_at_the_limit_silent_connections_make_room_before_those_kept_alive(store, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4)
    with serving(store, timeouts=Timeouts(idle_s=5)) as api, ExitStack() as stack:
        silent = [stack.enter_context(connect(api)) for _ in range(3)]
        ask_for_health(kept_alive := stack.enter_context(connect(api)))
        ask_for_health(stack.enter_context(connect(api)))
        assert len(select.select(silent, [], [], 60)[0]) == 1
        ask_for_health(kept_alive)


@pytest.fixture
def large_answer(monkeypatch):
    def large(caller, params: Parameters) -> str:
        return "x" * LARGE

    endpoints = [*ENDPOINTS, Endpoint("/large", large, media_type="text/plain")]
    monkeypatch.setattr("trailbeam_server.api.app.ENDPOINTS", endpoints)
    return b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_client_that_never_reads_its_answer_is_closed(store, large_answer, monkeypatch):
    monkeypatch.setattr(reads, "MAX_UNSENT_BYTES_PER_CALLER", LARGE)
    timeouts = Timeouts(idle_s=1, transfer_s=0.5, slow_transfer_s=60)
    with serving(store, timeouts=timeouts) as api, connect(api, large_answer) as unread:
        assert unread.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: api.get("/large").status_code == 200)
        assert len(read_to_the_end(unread)) < LARGE


def test_unread_answer_gives_way_when_its_memory_is_needed(store, large_answer, monkeypatch):
    monkeypatch.setattr(reads, "MAX_UNSENT_BYTES", LARGE)
    with serving(store, timeouts=Timeouts(slow_transfer_s=0)) as api, connect(api, large_answer) as unread:
        assert unread.recv(12) == b"HTTP/1.1 200"
        assert len(api.get("/large").content) == LARGE
        assert len(read_to_the_end(unread)) < LARGE
