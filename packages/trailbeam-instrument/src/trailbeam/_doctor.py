"""Sends a probe the way the SDK sends records, reads it back, and says what to fix."""

import time
from collections.abc import Iterator
from typing import Literal

from trailbeam._export.http import NoResponse, ServerClient
from trailbeam._export.otlp import Encoder
from trailbeam._export.resource import UNKNOWN_SERVICE, complete_resource
from trailbeam._model.hashing import Hasher
from trailbeam._model.process import Process
from trailbeam._model.records import StatusRecord
from trailbeam._settings import NEW_KEY_COMMAND, Options, SettingError, Settings, is_disabled, read_settings

Line = tuple[Literal["ok", "note", "FIX"], str]


def examine(options: Options, wait_s: float) -> Iterator[Line]:
    """Yields the lines of the doctor's report."""
    if is_disabled(options):
        yield "FIX", "TRAILBEAM_DISABLED is set, so nothing is recorded; unset it"
        return
    try:
        settings = read_settings(options)
    except SettingError as error:
        yield "FIX", str(error)
        return
    yield from _examine_settings(settings)
    server = ServerClient(settings)
    try:
        yield from _examine_server(settings, server, wait_s)
    except NoResponse as cause:
        yield "FIX", f"{server.endpoint} does not answer ({cause}); {_remedy(str(cause))}"
    finally:
        server.close()


def _remedy(cause: str) -> str:
    if "SSL" in cause:
        return "check that it speaks TLS, and name a private certificate authority in SSL_CERT_FILE"
    if "gaierror" in cause:
        return "check the host name in TRAILBEAM_ENDPOINT"
    return "start `trailbeam serve`, or check TRAILBEAM_ENDPOINT and the firewall"


def _examine_settings(settings: Settings) -> Iterator[Line]:
    for fault in settings.faults:
        yield "FIX", fault
    if (service := complete_resource(settings.resource)["service.name"]) == UNKNOWN_SERVICE:
        yield (
            "note",
            "this service has no name unless its own OpenTelemetry resource gives one; set OTEL_SERVICE_NAME",
        )
    else:
        yield "ok", f"the service is named {service!r}"
    if (key_id := Hasher(settings.hash_key).key_id) == "default":
        yield (
            "note",
            (
                "hashes use the built-in key; set the same TRAILBEAM_HASH_KEY in every service, "
                f"and make one with: {NEW_KEY_COMMAND}"
            ),
        )
    else:
        yield "ok", f"the hash key has the ID {key_id}; every service on a queue must show the same"
    if settings.queues.leaves_any_out():
        patterns = ", ".join([*settings.queues.wanted, *(f"!{name}" for name in settings.queues.unwanted)])
        yield "note", f"TRAILBEAM_QUEUES records only the queues, topics and buses that match {patterns}"


def _examine_server(settings: Settings, server: ServerClient, wait_s: float) -> Iterator[Line]:
    is_trailbeam = server.is_trailbeam()
    if is_trailbeam:
        yield "ok", f"{server.endpoint} answers as Trailbeam"
    elif settings.endpoint_is_default:
        yield (
            "FIX",
            f"something else listens at {server.endpoint}, so nothing is sent; set TRAILBEAM_ENDPOINT",
        )
        return
    process, hasher = Process(), Hasher(settings.hash_key)
    encoder = Encoder(process, hasher)
    span_id = encoder.add_status(
        StatusRecord("probe", None, process.instant(), {"trailbeam.key_id": hasher.key_id})
    )
    result = server.export(encoder.take_body(complete_resource(settings.resource)))
    if result.status != "accepted":
        yield "FIX", f"{server.endpoint} did not take the probe: {result.reason}"
    elif result.rejected_spans:
        yield "FIX", "the server rejected the probe; run the same version of the server and the SDK"
    elif is_trailbeam:
        yield _read_back(server, f"/api/probes/{span_id}", wait_s)
    else:
        yield (
            "FIX",
            f"{server.endpoint} took the probe but is not Trailbeam. If it is your Collector, all is well "
            f"when the server behind it has /api/probes/{span_id}; if not, correct TRAILBEAM_ENDPOINT",
        )


def _read_back(server: ServerClient, path: str, wait_s: float) -> Line:
    deadline = time.monotonic() + wait_s
    while (status := server.get(path).status) == 404 and time.monotonic() < deadline:
        time.sleep(0.2)
    if status == 200:
        return "ok", "the probe was sent and read back"
    if status in (401, 403):
        return "FIX", f"the probe was taken, but reading it back gave HTTP {status}; check TRAILBEAM_TOKEN"
    return (
        "FIX",
        f"the probe was taken, but {path} gives HTTP {status}; check any proxy in front of the server",
    )
