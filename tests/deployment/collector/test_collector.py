"""deploy/collector.yaml in a real OpenTelemetry Collector, between the SDK and a server that is away."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import trailbeam
from tests.durability.servers import Server, stored_steps
from tests.sdk.fixtures import no_swallowed_fault, send  # noqa: F401
from tests.support.commands import run
from tests.support.processes import eventually, free_port, running

ROOT = Path(__file__).parents[3]


class Deployment:
    def __init__(self, server, folder):
        self.server, self._folder, self.port = server, folder, free_port()
        self.log = folder / "collector.log"
        self._token = run("token", "create", "--role", "ingest", "--db", server.db).out.split()[0]

    @contextmanager
    def collector(self):
        """Runs the file as it is shipped, but for its port and folder."""
        command = [
            ROOT / ".tools/collector/otelcol",
            f"--config={ROOT / 'deploy/collector.yaml'}",
            f"--set=receivers::otlp/trailbeam::protocols::http::endpoint=127.0.0.1:{self.port}",
            f"--set=extensions::file_storage/trailbeam::directory={self._folder / 'queue'}",
            "--set=service::telemetry::metrics::level=none",
        ]
        env = os.environ | {"TRAILBEAM_SERVER": self.server.url, "TRAILBEAM_TOKEN": self._token}
        with self.log.open("a") as log, running(command, self.port, env=env, stderr=log) as process:
            yield process

    def await_stored(self, message_ids):
        wanted = {(message_id, "send") for message_id in message_ids}
        eventually(lambda: stored_steps(self.server.db) >= wanted, timeout=120)
        assert stored_steps(self.server.db) == wanted


@pytest.fixture
def deployment(tmp_path):
    with Server(tmp_path / "store.db") as server:
        deployment = Deployment(server, tmp_path)
        trailbeam.instrument(endpoint=f"http://127.0.0.1:{deployment.port}")
        yield deployment


def send_and_flush(count):
    sent = send(count)
    assert trailbeam.flush(60)
    return sent


def test_every_span_is_stored_once_after_the_server_was_away(deployment):
    deployment.server.start()
    with deployment.collector():
        sent = send_and_flush(50)
        deployment.await_stored(sent)
        deployment.server.end(signal.SIGKILL)
        for _ in range(30):
            sent += send_and_flush(20)
        eventually(lambda: "Will retry" in deployment.log.read_text())
        deployment.server.start()
        deployment.await_stored(sent)
    assert "deprecated" not in deployment.log.read_text().lower()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_spans_outlive_a_collector_that_ends_while_the_server_is_away(deployment, ending):
    with deployment.collector() as process:
        sent = [message_id for _ in range(30) for message_id in send_and_flush(5)]
        eventually(lambda: "Will retry" in deployment.log.read_text())
        process.send_signal(ending)
        process.wait()
    deployment.server.start()
    with deployment.collector():
        deployment.await_stored(sent)
