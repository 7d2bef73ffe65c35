"""`trailbeam serve`. It validates every flag and binds the port before it opens the store."""

import ctypes
import errno
import gc
import logging
import os
import platform
import re
import signal
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
import uvicorn

from trailbeam_server import param_types
from trailbeam_server.api import screen
from trailbeam_server.api.access import is_loopback
from trailbeam_server.api.log_limit import limit_repeats
from trailbeam_server.api.server import create_server
from trailbeam_server.api.service import Service
from trailbeam_server.ingest.limits import MAX_COUNT
from trailbeam_server.notifications.notifier import notifying
from trailbeam_server.notifications.receivers import parse_public_url, parse_receivers
from trailbeam_server.store import Policy, retaining, rolling_up
from trailbeam_server.store.tokens import valid_tokens
from trailbeam_server.timeline.rules.context import Settings

from .periods import one_period, periods_of, receipt_period, unambiguous_periods_of
from .stores import DEFAULT_DB, Db, opened

T = TypeVar("T")

DEFAULT_PORT = 4318
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def _flag(name: str, metavar: str, meaning: str) -> Any:
    variable = "TRAILBEAM_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=meaning)


def serve(
    host: Annotated[str, _flag("host", "ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[str, _flag("port", "PORT", "For ingest, the API and the screen.")] = str(DEFAULT_PORT),
    db: Db = DEFAULT_DB,
    stuck_after: Annotated[
        str, _flag("stuck-after", "SECONDS", "The age at which an undeleted message is stuck.")
    ] = "300",
    lambda_timeout: Annotated[
        str | None,
        _flag("lambda-timeout", "SECONDS", "How long an invocation may last. Unset: as recorded, or 900."),
    ] = None,
    max_receive_count: Annotated[
        list[str] | None, _flag("max-receive-count", "QUEUE=N", "A queue's receive limit. May be repeated.")
    ] = None,
    retain: Annotated[
        list[str] | None,
        _flag("retain", "[QUEUE=]PERIOD", "Erase what is older, such as 30d or orders=7d. May be repeated."),
    ] = None,
    retain_healthy: Annotated[
        list[str] | None,
        _flag("retain-healthy", "[QUEUE=]PERIOD", "Erase uneventful messages sooner, and keep their counts."),
    ] = None,
    retain_receipts: Annotated[
        str | None,
        _flag("retain-receipts", "PERIOD", "Keep the ID, queue, times and tags of erased healthy messages."),
    ] = None,
    retain_values: Annotated[
        str | None, _flag("retain-values", "PERIOD", "Erase captured values sooner than their steps.")
    ] = None,
    keep_traces: Annotated[
        bool, _flag("keep-traces", "", "Also store the spans and logs of any OpenTelemetry SDK.")
    ] = False,
    trace_url: Annotated[
        str | None, _flag("trace-url", "TEMPLATE", "Links each step to your APM: a URL with {trace_id}.")
    ] = None,
    notify: Annotated[
        list[str] | None,
        _flag("notify", "[TEAM=]URL", "Announce problems to this webhook or Apprise URL. May be repeated."),
    ] = None,
    public_url: Annotated[
        str | None, _flag("public-url", "URL", "This server's address, for links in notifications.")
    ] = None,
    tls_cert: Annotated[Path | None, _flag("tls-cert", "FILE", "Serve HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, _flag("tls-key", "FILE", "Its key, if in a file of its own.")] = None,
) -> None:
    """Receive spans, and serve the API and the screen."""
    settings = Settings(
        stuck_after_s=_parse_flag("--stuck-after", param_types.AGE.parse, stuck_after),
        lambda_timeout_s=None
        if lambda_timeout is None
        else _parse_flag("--lambda-timeout", param_types.LAMBDA_TIMEOUT.parse, lambda_timeout),
        max_receive_counts=_parse_flag(
            "--max-receive-count", _receive_limits, " ".join(max_receive_count or ())
        ),
    )
    policy = Policy(
        _parse_flag("--retain", unambiguous_periods_of, " ".join(retain or ())),
        _parse_flag("--retain-healthy", periods_of, " ".join(retain_healthy or ())),
        _parse_flag("--retain-values", one_period, retain_values or ""),
        _parse_flag("--retain-receipts", receipt_period, retain_receipts or ""),
    )
    template = _parse_flag("--trace-url", screen.trace_url, trace_url) if trace_url else None
    receivers = _parse_flag("--notify", parse_receivers, " ".join(notify or ()))
    link_base = _parse_flag("--public-url", parse_public_url, public_url) if public_url else None
    _check_tls(tls_cert, tls_key)
    _share_freed_memory()
    with _bind(host.strip(), _parse_flag("--port", param_types.integer(0, 65_535).parse, port)) as listener:
        address = listener.getsockname()[0]
        exposed = not is_loopback(address)
        no_tokens = f"listening on {address} needs a token; first run `trailbeam token create`"
        with opened(db, create=not exposed, advice=no_tokens if exposed else None) as store:
            if exposed and not valid_tokens(store).grants:
                raise typer.TyperException(no_tokens)
            service = Service(
                store, settings, os.environ.get("TRAILBEAM_HASH_KEY") or None, exposed, template, keep_traces
            )
            server = create_server(service, tls_cert, tls_key)
            store.keep_uptime()
            with (
                retaining(store, policy, settings),
                rolling_up(store),
                notifying(store, settings, receivers, link_base),
            ):
                _run(server, listener, "https" if tls_cert else "http")


def _parse_flag(flag: str, parse: Callable[[str], T], typed: str) -> T:
    """Parses a flag's value, or ends the command with status 2 and a message that names the flag."""
    try:
        return parse(typed.strip())
    except ValueError as error:
        failure = typer.TyperException(f"{flag} must be {error}")
        failure.exit_code = 2
        raise failure from None


def _receive_limits(typed: str) -> dict[str, int]:
    limits = {}
    for pair in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", typed)):
        queue, _, limit = pair.partition("=")
        try:
            limits[param_types.queue(queue).name] = param_types.integer(1, MAX_COUNT).parse(limit)
        except ValueError:
            raise ValueError(f"QUEUE=N with N at least 1, such as orders=3, not {pair!r}") from None
    return limits


def _check_tls(cert: Path | None, key: Path | None) -> None:
    if cert is None:
        if key is not None:
            raise typer.TyperException("--tls-key needs --tls-cert")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise typer.TyperException(
            "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
        ) from None
    except OSError as error:
        raise typer.TyperException(f"cannot read --tls-cert or --tls-key: {error.strerror}") from None


def _share_freed_memory() -> None:
    """Makes glibc reuse freed memory, or give it back.

    It would keep a heap for each thread, and after the first large answer put buffers of up to 32 MiB there.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 2**20), (_M_TRIM_THRESHOLD, 8 * 2**20)):
            ctypes.CDLL(None).mallopt(option, value)


def _bind(host: str, port: int) -> socket.socket:
    """Returns a socket that is bound, but not yet listening."""
    try:
        # IPv4 sorts first, and is where the SDK looks by default.
        family, kind, protocol, _, address = min(
            socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        )
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError):
        raise typer.TyperException(f"--host {host!r} is not an address of this machine") from None
    try:
        # On Windows this option would let two servers share a port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            suspect = " (an OpenTelemetry Collector, or another Trailbeam?)" if port == DEFAULT_PORT else ""
            raise typer.TyperException(f"port {port} is in use{suspect}; pass another --port") from None
        raise typer.TyperException(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _run(server: uvicorn.Server, listener: socket.socket, scheme: str) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    limit_repeats()
    # After shutting down, uvicorn raises the signal again. The default action would leave the store unclosed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    # Keeps the garbage collector from scanning every imported object again and again.
    gc.freeze()
    # A commit or a page keeps thousands of objects alive, which the default of 700 would scan many times.
    gc.set_threshold(50_000)
    listener.listen(server.config.backlog)
    address, port = listener.getsockname()[:2]
    print(f"Trailbeam is at {scheme}://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
    server.run([listener])
