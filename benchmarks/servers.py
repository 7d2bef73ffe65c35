"""Helpers that the server benchmarks share: a real server to load, timing, and reporting against targets."""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.processes import free_port, running

SENDERS = 4


class Server:
    def __init__(self, port: int, pid: int) -> None:
        self.port, self.process = port, psutil.Process(pid)

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600))

    def ingest(self, requests: list[bytes], senders: int = SENDERS) -> None:
        """Sends the requests, and returns once every span is acknowledged, durable and queryable."""
        waiting = iter(requests)

        def send(_: int) -> None:
            with self.connect() as connection:
                for body in waiting:
                    connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
                    response = connection.getresponse()
                    answer = response.read()
                    if response.status != 200 or _rejected_spans(answer):
                        raise RuntimeError(f"ingest answered {response.status}: {answer!r}")

        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(send, range(senders)))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Suspends the server, so that its background work neither slows the baseline nor runs untimed."""
        self.process.suspend()
        try:
            yield
        finally:
            self.process.resume()

    def get(self, path: str) -> bytes:
        with self.connect() as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}: {answer!r}")
        return answer

    def json(self, path: str) -> Any:
        return json.loads(self.get(path))

    def spans(self) -> int:
        return sum(self.json("/api/health")["store"]["spans"].values())

    def peak_mb(self) -> float:
        """Returns the server's peak resident memory. Works only on Linux."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def _rejected_spans(answer: bytes) -> int:
    return ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans


@contextmanager
def serving(db: object, *flags: str) -> Iterator[Server]:
    port = free_port()
    command = [sys.executable, "-m", "trailbeam_server", "serve", "--port", port, "--db", db, *flags]
    with running(command, port, stdout=subprocess.DEVNULL) as process:
        yield Server(port, process.pid)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def p95(times: Iterable[float]) -> float:
    ordered = sorted(times)
    return ordered[int(0.95 * (len(ordered) - 1))]


class Verdicts:
    """Prints each figure against its target, and remembers the misses."""

    def __init__(self) -> None:
        self.missed: list[str] = []

    def at_most(self, name: str, figure: float, target: float, detail: str = "") -> None:
        self._show(name, figure, f"at most {target:g}", figure <= target, detail)

    def at_least(self, name: str, figure: float, target: float, detail: str = "") -> None:
        self._show(name, figure, f"at least {target:g}", figure >= target, detail)

    def _show(self, name: str, figure: float, target: str, met: bool, detail: str) -> None:
        print(f"{name:52} {figure:7.2f}  {target:13} {'ok    ' if met else 'MISSED'} {detail}", flush=True)
        if not met:
            self.missed.append(name)
