"""Accepts connections, and closes those whose clients keep the server waiting.

asyncio and uvicorn would accept until no file descriptor is left, and wait for a first request for ever.
"""

import asyncio
import logging
import math
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext
from typing import Any

import h11
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from .service import Timeouts

MAX_CONNECTIONS = 2000
# For the store, the screen's files, notifications, and connections that are closing.
RESERVED_DESCRIPTORS = 128
_ACCEPT_RETRY_S = 0.05
_HTTP2_PREFACE = b"PRI * HTTP/2.0"

log = logging.getLogger("trailbeam.server")


def max_connections() -> int:
    """Returns how many connections this process has file descriptors for."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(limit // 2, limit - RESERVED_DESCRIPTORS))


def abort_connection(scope: Scope) -> None:
    """Closes a request's connection at once, and discards whatever is still to be sent."""
    scope["state"]["connection"].abort()


class Connection(H11Protocol):
    """uvicorn's HTTP connection, which also knows how long it may go on waiting for its client."""

    def __init__(
        self,
        sock: socket.socket,
        timeouts: Timeouts,
        on_close: Callable[["Connection"], None],
        **uvicorn: Any,
    ) -> None:
        super().__init__(**uvicorn)
        self.app_state = {**self.app_state, "connection": self}
        self.sock, self._timeouts, self._on_close = sock, timeouts, on_close
        self.waiting_since = time.monotonic()
        self._kept_alive = False  # it was answered, and has sent nothing since
        self._write_blocked = False

    @property
    def _in_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def close_at(self) -> float:
        """When to stop waiting for the client. It is infinite while the client waits for the server."""
        if self._write_blocked or (self._in_request and self.conn.their_state is h11.SEND_BODY):
            return self.waiting_since + self._timeouts.transfer_s
        if self._in_request:
            return math.inf
        return self.waiting_since + (
            self._timeouts.keep_alive_s if self._kept_alive else self._timeouts.idle_s
        )

    def abort(self) -> None:
        # Unlike the transport's own methods, this also works during a TLS handshake.
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)
        self._on_close(self)

    def data_received(self, data: bytes) -> None:
        if self.cycle is None and data.startswith(_HTTP2_PREFACE):
            log.warning(
                "a client spoke HTTP/2, probably OTLP over gRPC, which Trailbeam does not take; set "
                "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the Collector's otlp_http exporter"
            )
            self.abort()
            return
        # Only the first byte of a request's headers counts, so sending them slowly gains no time.
        if self._kept_alive or self._in_request:
            self.waiting_since, self._kept_alive = time.monotonic(), False
        super().data_received(data)

    def on_response_complete(self) -> None:
        self.waiting_since, self._kept_alive = time.monotonic(), True
        super().on_response_complete()

    def pause_writing(self) -> None:
        self.waiting_since, self._write_blocked = time.monotonic(), True
        super().pause_writing()

    def resume_writing(self) -> None:
        self.waiting_since, self._write_blocked = time.monotonic(), False
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close(self)
        super().connection_lost(exc)


class Connections:
    """The open connections of one server. `uvicorn` holds the arguments of its protocol class."""

    def __init__(self, timeouts: Timeouts, tls: SSLContext | None, **uvicorn: Any) -> None:
        self._timeouts, self._tls, self._uvicorn = timeouts, tls, uvicorn
        self._max_open = max_connections()
        self._open: set[Connection] = set()
        self._starting: set[asyncio.Task[None]] = set()

    async def accept(self, listener: socket.socket) -> None:
        """Accepts connections until it is cancelled."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                sock, _ = await loop.sock_accept(listener)
            except ConnectionError:
                continue
            except OSError as error:
                log.warning("cannot accept a connection: %s", error.strerror)
                self._close_idlest()
                await asyncio.sleep(_ACCEPT_RETRY_S)
                continue
            connection = Connection(sock, self._timeouts, self._open.discard, **self._uvicorn)
            self._open.add(connection)
            task = loop.create_task(self._start(connection))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)
            # `sock_accept` does not yield while connections are waiting.
            await asyncio.sleep(0)
            while len(self._open) > self._max_open and not self._close_idlest():
                await asyncio.sleep(_ACCEPT_RETRY_S)

    async def close_overdue(self) -> None:
        """Closes each connection whose time is up, until it is cancelled."""
        while True:
            await asyncio.sleep(self._timeouts.idle_s / 10)
            now = time.monotonic()
            for connection in [each for each in self._open if each.close_at <= now]:
                connection.abort()

    async def _start(self, connection: Connection) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection, connection.sock, ssl=self._tls
            )
        except OSError:
            connection.sock.close()
            self._open.discard(connection)

    def _close_idlest(self) -> bool:
        """Closes the connection that is nearest to its timeout. Returns False if every one is in use."""
        # A connection that has only just opened may not have had the time to send its request.
        settled = time.monotonic() - self._timeouts.idle_s / 10
        candidates = (each for each in self._open if each.waiting_since < settled)
        idlest = min(candidates, key=lambda each: each.close_at, default=None)
        if idlest is None or idlest.close_at == math.inf:
            return False
        log.warning("%d connections are open, which is the limit; closing idle ones early", self._max_open)
        idlest.abort()
        return True
