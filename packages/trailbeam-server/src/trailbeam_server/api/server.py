"""The HTTP server around the application."""

import asyncio
import socket
from asyncio import sslproto
from pathlib import Path

import uvicorn

from .app import create_app
from .connections import Connections
from .service import Service, Timeouts

DRAIN_S = 20
MAX_HEAD_BYTES = 64 * 1024
# asyncio gives every TLS connection a buffer of 256 KiB, even one that has sent nothing.
TLS_BUFFER_BYTES = 32 * 1024


class _Server(uvicorn.Server):
    """A uvicorn server that leaves accepting to `Connections`."""

    def __init__(self, config: uvicorn.Config, timeouts: Timeouts) -> None:
        super().__init__(config)
        self._timeouts = timeouts

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets
        [listener] = sockets
        listener.listen(self.config.backlog)
        await super().startup([])
        connections = Connections(
            self._timeouts, self.config.ssl, config=self.config, server_state=self.server_state, app_state={}
        )
        self._accepting = asyncio.create_task(connections.accept(listener))
        self._closing_overdue = asyncio.create_task(connections.close_overdue())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        await super().shutdown(sockets)
        self._closing_overdue.cancel()


def create_server(
    service: Service, tls_cert: Path | None = None, tls_key: Path | None = None
) -> uvicorn.Server:
    """Returns a server to run on one bound socket."""
    config = uvicorn.Config(
        create_app(service),
        loop="asyncio",
        # httptools would buffer headers without end, and before any token is checked.
        http="h11",
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        ws="none",
        log_config=None,
        access_log=False,  # a query may hold a customer's tag
        server_header=False,
        timeout_keep_alive=service.timeouts.keep_alive_s,
        timeout_graceful_shutdown=DRAIN_S,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
    )
    config.load()
    if tls_cert:
        sslproto.SSLProtocol.max_size = TLS_BUFFER_BYTES
    return _Server(config, service.timeouts)
