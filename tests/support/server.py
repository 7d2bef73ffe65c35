"""Runs the real application on a thread of this process, which starts far faster than `trailbeam serve`."""

import socket
import threading
from contextlib import contextmanager

import httpx

from tests.support.processes import eventually
from trailbeam_server.api.server import create_server
from trailbeam_server.api.service import Service


@contextmanager
def serving(store, tls_cert=None, **service):
    """Yields an `httpx.Client` for the server. Its `url` attribute is the server's address."""
    server = create_server(Service(store, **service), tls_cert)
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"{'https' if tls_cert else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.url = url
                yield client
        finally:
            server.should_exit = True
            thread.join()
