"""Starts and stops the demo's processes: the server, the emulator and the examples."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock

import httpx

from .catalog import FOLDER, Example

STUCK_AFTER_S = 3
TIMEOUT_S = 120
TRAILBEAM = [sys.executable, "-m", "trailbeam_server"]
LIVE_QUEUE = "live-orders"


class DemoError(Exception):
    pass


def free_port(port: int = 0) -> int:
    """Returns `port` if nothing listens on it, or any free port for 0."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        cause = os.strerror(error.errno).lower()
        raise DemoError(f"cannot use port {port} ({cause}); choose another: make demo PORT=4400") from None


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise DemoError(f"gave up waiting for {what}")
        time.sleep(0.05)


class Stage:
    """Runs processes with the environment `env`, and stops them all when it is closed."""

    def __init__(self, folder: Path, port: int, emulator_port: int) -> None:
        self.folder = folder
        self.url = f"http://127.0.0.1:{port}"
        self.emulator_url = f"http://127.0.0.1:{emulator_port}"
        user_settings = ("AWS_", "OTEL_", "TRAILBEAM_")
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith(user_settings)
        } | {
            "TRAILBEAM_ENDPOINT": self.url,
            "EMULATOR_URL": self.emulator_url,
            "AWS_ACCESS_KEY_ID": "example",
            "AWS_SECRET_ACCESS_KEY": "example",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "TRAILBEAM_HASH_KEY": "demo",
            "no_proxy": "127.0.0.1",
        }
        self.api = httpx.Client(base_url=self.url, trust_env=False, timeout=TIMEOUT_S)
        self._running: list[subprocess.Popen[bytes]] = []
        self._closed = False
        self._lock = Lock()

    def start(self, name: str, command: Sequence[object], **env: str) -> subprocess.Popen[bytes]:
        """Starts a process in its own session, so Ctrl-C does not reach it and `close` ends its children."""
        with self._lock, self._log(name).open("wb") as log:
            if self._closed:
                raise DemoError("the demo has ended")
            process = subprocess.Popen(
                [str(word) for word in command],
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            self._running.append(process)
        return process

    def await_listening(self, name: str, process: subprocess.Popen[bytes], port: int) -> None:
        def listens() -> bool:
            if process.poll() is not None:
                raise self._failure(name)
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(f"{name} to listen on port {port}", listens)

    def run(self, name: str, command: Sequence[object], **env: str) -> None:
        """Runs a program to its end."""
        process = self.start(name, command, **env)
        wait_for(f"{name} to finish", lambda: process.poll() is not None)
        if process.returncode:
            raise self._failure(name)
        with self._lock:
            self._running.remove(process)

    def play(self, examples: Sequence[Example]) -> None:
        """Runs the examples side by side, and returns once each one's finding can be read."""
        # Their timeouts are a second or two, so they must not starve each other of CPU.
        pool = ThreadPoolExecutor(2 * (os.cpu_count() or 1))
        try:
            list(pool.map(lambda example: self.run(example.name, example.command), examples))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self.run("sync", [*TRAILBEAM, "sync"], AWS_ENDPOINT_URL=self.emulator_url)
        for example in examples:
            self._await_finding(example)

    def start_live_traffic(self) -> None:
        self.start("live_traffic", [sys.executable, FOLDER / "live_traffic.py"])

    def keep_syncing(self) -> None:
        self.start("sync", [*TRAILBEAM, "sync", "--every", "30s"], AWS_ENDPOINT_URL=self.emulator_url)

    def message_id(self, example: Example) -> str:
        return self._summary(example)["message_id"]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            running = list(self._running)
        self.api.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in running:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, number)
            for process in running:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
            running = [process for process in running if process.returncode is None]

    def _summary(self, example: Example) -> dict:
        found = self.api.get("/api/messages", params={"tag_value": example.order_id}).raise_for_status()
        if not (messages := found.json()["messages"]):
            raise DemoError(f"{example.script} recorded no message for order {example.order_id}")
        return next((each for each in messages if example.finding in each["finding_codes"]), messages[0])

    def _await_finding(self, example: Example) -> None:
        """Waits for an example's finding, since some appear only after --stuck-after has passed."""
        deadline = time.monotonic() + STUCK_AFTER_S + 1
        while example.finding not in (None, *self._summary(example)["finding_codes"]):
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _failure(self, name: str) -> DemoError:
        return DemoError(f"{name} failed: {self._log(name).read_text(errors='replace')[-4000:].strip()}")


@contextmanager
def open_stage(port: int = 0, server_flags: Sequence[str] = ()) -> Iterator[Stage]:
    """Starts an emulator, and a server with an empty store on `port` (0 picks a free one)."""
    port, emulator_port = free_port(port), free_port()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trailbeam-demo-")))
        stage = Stage(folder, port, emulator_port)
        stack.callback(stage.close)
        flags = ["--port", port, "--db", folder / "demo.db", "--stuck-after", STUCK_AFTER_S, *server_flags]
        # This bounds the store, however long the live traffic runs.
        flags += ["--retain-healthy", f"{LIVE_QUEUE}=6h"]
        server = stage.start("the server", [*TRAILBEAM, "serve", "--keep-traces", *flags])
        moto = [sys.executable, FOLDER / "demo" / "emulator.py", "-H", "127.0.0.1", "-p", emulator_port]
        emulator = stage.start("the emulator", moto)
        stage.await_listening("the server", server, port)
        stage.await_listening("the emulator", emulator, emulator_port)
        yield stage
