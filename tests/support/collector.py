"""An OTLP receiver on loopback that can also be down, hang, refuse requests or answer nonsense."""

import gzip
import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.processes import eventually


@dataclass
class Span:
    """`span["trailbeam.kind"]` reads an attribute, and gives None for one that is absent."""

    scope: str
    name: str
    trace_id: str
    span_id: str
    parent_span_id: str
    start: int
    end: int
    attributes: dict
    resource: dict

    def __getitem__(self, key):
        return self.attributes.get(key)


def plain(value):
    kind = value.WhichOneof("value")
    return (
        [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )


def decode(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = {pair.key: plain(pair.value) for pair in group.resource.attributes}
        for scoped in group.scope_spans:
            for span in scoped.spans:
                attributes = {pair.key: plain(pair.value) for pair in span.attributes}
                assert len(attributes) == len(span.attributes), "an attribute is repeated"
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                times = span.start_time_unix_nano, span.end_time_unix_nano
                yield Span(scoped.scope.name, span.name, *ids, *times, attributes, resource)


def http_answer(status, body=b"", **headers):
    lines = [f"HTTP/1.1 {status} Answer", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Collector:
    """Use it in a `with` block, and aim the SDK at `url`.

    - `stop()` and `start()` take it down and bring it back on the same port.
    - `hang()` leaves exports unanswered until `recover()`.
    - `answer` holds raw bytes to send in place of accepting, such as `http_answer(503, Retry_After=1)`.
    - `product` is what /api/health claims to be, and `token` the token that exports and probes need.
    - Given an SSLContext as `tls`, it speaks HTTPS.
    """

    def __init__(self, tls=None):
        self._tls = tls
        self.answer = None
        self.product = "trailbeam"
        self.token = None
        self.keeps_probes = True
        self.requests = []
        self.bodies = []
        self.port = 0
        self._spans = []
        self._decoded = 0
        self._reading = threading.Lock()
        self._awake = threading.Event()
        self._awake.set()
        self._connections = set()
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self._server.collector = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in list(self._connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            self._awake.set()

    def hang(self):
        self._awake.clear()

    def wake(self):
        """Ends a hang, and leaves `answer` as it is."""
        self._awake.set()

    def recover(self):
        self.answer = None
        self.wake()

    def spans(self, kind=None):
        """Returns the accepted spans of one `trailbeam.kind`, or all message spans, in order of arrival."""
        with self._reading:
            for body in self.bodies[self._decoded :]:
                self._spans += decode(body)
                self._decoded += 1
        if kind is None:
            return [span for span in self._spans if span.scope == "trailbeam"]
        return [span for span in self._spans if span["trailbeam.kind"] == kind]

    def wait_for(self, kind, count=1):
        eventually(lambda: len(self.spans(kind)) >= count)
        return self.spans(kind)

    def exports(self):
        return [request for request in self.requests if request.method == "POST"]


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    at: float


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.collector = self.server.collector
        self.collector._connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.collector._connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def note(self, body=b""):
        self.collector.requests.append(
            Request(self.command, self.path, dict(self.headers), body, time.monotonic())
        )

    def authorised(self):
        return (
            self.collector.token is None or self.headers["Authorization"] == f"Bearer {self.collector.token}"
        )

    def do_GET(self):
        self.note()
        if self.path == "/api/health":
            self.wfile.write(http_answer(200, json.dumps({"product": self.collector.product}).encode()))
        elif not self.authorised():
            self.wfile.write(http_answer(401))
        else:
            paths = [f"/api/probes/{span.span_id}" for span in self.collector.spans("probe")]
            self.wfile.write(http_answer(200 if self.collector.keeps_probes and self.path in paths else 404))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        answer = self.collector.answer
        self.note(body)
        self.collector._awake.wait()
        if answer is not None:
            self.close_connection = True
        elif self.path != "/v1/traces":
            answer = http_answer(404)
        elif not self.authorised():
            answer = http_answer(401)
        else:
            self.collector.bodies.append(body)
            answer = http_answer(200, Content_Type="application/x-protobuf")
        self.wfile.write(answer)
