"""`trailbeam serve`, as a command and as a process."""

import gzip
import json
import os
import resource
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
import pytest

from tests.support.otlp import as_json, post
from tests.support.processes import eventually, listens
from tests.support.steps import send
from tests.support.tls import write_certificate
from trailbeam_server.cli import main
from trailbeam_server.ingest.limits import MAX_BYTES
from trailbeam_server.store import open_store
from trailbeam_server.store.tokens import create_token, digest_of, revoke_token


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    """Runs the command, which must fail with one line and leave every file as it was."""
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
        with pytest.raises(SystemExit) as exit_:
            main(["serve", "--port", "0", *map(str, flags)])
        [line] = capsys.readouterr().err.splitlines()
        assert exit_.value.code != 0
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
        return line

    return run


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--port 70000", "--port must be between 0 and 65535"),
        ("--stuck-after soon", "--stuck-after must be between 0 and 1000000000 seconds"),
        ("--lambda-timeout 0", "--lambda-timeout must be between 1 and 86400"),
        ("--max-receive-count orders", "--max-receive-count must be QUEUE=N"),
        ("--max-receive-count orders=0", "not 'orders=0'"),
        ("--colour", "--colour"),
        ("--host a..b", "--host 'a..b' is not an address"),
        ("--host 0.0.0.0", "listening on 0.0.0.0 needs a token"),
        ("--tls-key key.pem", "--tls-key needs --tls-cert"),
        ("--tls-cert none.pem", "cannot read --tls-cert"),
        (f"--tls-cert {os.devnull}", "must be a PEM certificate"),
        ("--db no/such/folder.db", "cannot open the store"),
    ],
)
def test_bad_flag(refusal, flags, cause):
    assert cause in refusal(*flags.split())


def test_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal("--port", port) == f"trailbeam: port {port} is in use; pass another --port"


def test_file_that_is_not_a_store(refusal, tmp_path):
    (tmp_path / "trailbeam.db").write_text("my notes")
    assert "not a Trailbeam store" in refusal()


def test_store_from_a_newer_version(refusal, tmp_path):
    open_store(str(tmp_path / "trailbeam.db")).close()
    with closing(sqlite3.connect(tmp_path / "trailbeam.db", isolation_level=None)) as store:
        store.execute("UPDATE trailbeam_format SET version_num = '999'")
    assert "newer" in refusal()


def test_revoked_tokens_do_not_allow_listening_beyond_loopback(tmp_path, capsys):
    db = str(tmp_path / "db")
    with open_store(db) as store:
        revoke_token(store, digest_of(create_token(store, "read", ["a"])))
    with pytest.raises(SystemExit):
        main(["serve", "--port", "0", "--host", "0.0.0.0", "--db", db])
    assert "needs a token" in capsys.readouterr().err


@contextmanager
def process_serving(folder, descriptors=None, **variables):
    environment = os.environ | {f"TRAILBEAM_{name.upper()}": str(value) for name, value in variables.items()}
    command = [sys.executable, "-m", "trailbeam_server", "serve", "--port", "0"]
    if descriptors:
        command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *command]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **options) as process:
        try:
            greeting = process.stdout.readline()
            assert greeting.startswith("Trailbeam is at"), greeting + process.stdout.read()
            yield process, greeting.split()[-1]
        finally:
            process.kill()


def test_variables_configure_a_tls_server_that_logs_no_secret(tmp_path):
    write_certificate(pem := tmp_path / "server.pem")
    with open_store(str(tmp_path / "other.db")) as store:
        token = create_token(store, "read", ["a"])
    variables = {
        "db": "other.db",
        "stuck_after": "2m",
        "lambda_timeout": 30,
        "max_receive_count": "orders = 3, arn:aws:sqs:eu-west-1:1:mail=5",
        "tls_cert": pem,
        "hash_key": "the-hash-key",
    }
    with process_serving(tmp_path, **variables) as (process, url):
        trust = ssl.create_default_context(cafile=pem)
        with httpx.Client(base_url=url.replace("127.0.0.1", "localhost"), verify=trust, timeout=60) as api:
            assert "Secure" in api.post("/session", json={"token": token}).headers["set-cookie"]
            assert api.get("/api/health").json()["config"] == {
                "stuck_after_s": 120,
                "lambda_timeout_s": 30,
                "max_receive_counts": {"orders": 3, "mail": 5},
            }
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_sigterm_finishes_the_request_under_way(tmp_path):
    body = json.dumps(as_json([send(0)])).encode()
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with process_serving(tmp_path) as (process, url):
        port = httpx.URL(url).port
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert connection.recv(1000).startswith(b"HTTP/1.1 100")
            process.terminate()
            eventually(lambda: not listens(port))
            connection.sendall(body)
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert process.wait() == 0
    assert [file.name for file in tmp_path.iterdir()] == ["trailbeam.db"]
    with open_store(str(tmp_path / "trailbeam.db")) as store, store.read(["default"]) as reader:
        assert reader.totals().spans == {"send": 1}


def test_more_clients_than_file_descriptors_stop_no_ingest_and_are_logged_once(tmp_path):
    with process_serving(tmp_path, descriptors=100) as (process, url), ExitStack() as stack:
        address = "127.0.0.1", httpx.URL(url).port
        for sent in [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"?\r\n\r\n"] * 5 + [b""] * 110:
            stack.enter_context(socket.create_connection(address)).sendall(sent)
        post(url, [send(0)])
        assert httpx.get(f"{url}/api/messages/m-1", timeout=60).status_code == 200
        process.terminate()
        grpc, invalid, full = process.stdout.read().splitlines()
    assert "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf" in grpc
    assert "Invalid HTTP request" in invalid
    assert "50 connections are open" in full


def test_old_sqlite_is_named(refusal, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "Trailbeam needs 3.32 or later" in refusal()


def field(number, content):
    size, varint = len(content), b""
    while size > 127:
        size, varint = size >> 7, varint + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([size]) + content


def in_our_scope(spans):
    return field(1, field(2, field(1, field(1, b"trailbeam")) + spans))


def test_limits_hold_under_a_memory_cap(tmp_path):
    """Each body is a few kilobytes on the wire, and would take gigabytes if it were simply parsed."""
    room = MAX_BYTES - 200
    spans = b'{"resourceSpans":[{"scopeSpans":[{"scope":{"name":"trailbeam"},"spans":[%b{}]}]}]}'
    cases = [
        ("x-protobuf", lambda: gzip.compress(bytes(2**24), 1) * 128, 413, "over 32 MiB"),
        (
            "x-protobuf",
            lambda: gzip.compress(in_our_scope(b"\x12\x00" * (room // 2)), 1),
            413,
            "over 250,000",
        ),
        (
            "x-protobuf",
            lambda: gzip.compress(in_our_scope(field(2, b"\x4a\x00" * (room // 2))), 1),
            200,
            "1 MiB",
        ),
        ("json", lambda: gzip.compress(spans % (b"0," * (room // 2)), 1), 413, "commas"),
        ("json", lambda: gzip.compress(spans % (b"0," * 1_999_000), 1), 413, "over 250,000"),
        ("json", lambda: gzip.compress(spans % (b"[" * room), 1), 400, "nested too deeply"),
    ]
    with process_serving(tmp_path) as (process, url), httpx.Client(base_url=url, timeout=60) as api:
        api.post("/v1/traces", json=as_json([send(0)]))
        cap = psutil.Process(process.pid).memory_info().data + 250 * 2**20
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
        for encoding, body, status, cause in cases:
            headers = {"content-type": f"application/{encoding}", "content-encoding": "gzip"}
            response = api.post("/v1/traces", content=body(), headers=headers)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        endless = (bytes(2**20) for _ in range(400))
        assert (
            api.post("/v1/traces", content=endless, headers={"content-type": "application/json"}).status_code
            == 413
        )
        post(url, [send(1)])
