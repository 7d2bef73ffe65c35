"""Endpoints that say whether records are arriving."""

from importlib.metadata import version
from typing import Annotated, Literal

from msgspec import UNSET, Struct, UnsetType

from trailbeam_server.param_types import SPAN_ID
from trailbeam_server.store import Reader
from trailbeam_server.store.reports import Loss, Outage, Totals
from trailbeam_server.timeline.model.times import DAY, iso
from trailbeam_server.timeline.rules.context import DEFAULT_LAMBDA_TIMEOUT_S

from .endpoint import Caller, Endpoint
from .errors import ApiError
from .parameters import Parameters
from .service import IngestCounts

VERSION = version("trailbeam-server")
RECENT = DAY


class Config(Struct):
    stuck_after_s: float
    lambda_timeout_s: float
    max_receive_counts: dict[str, int]


class WriteFailure(Struct):
    cause: str
    last_at: str
    message: str  # for people


class Health(Struct):
    """A caller who has not signed in gets only the first four fields.

    `status` says only that the server answers. `write_failure` is set while its store takes no spans.
    """

    status: Literal["ok"]
    product: Literal["trailbeam"]
    version: str
    sign_in_required: bool
    signed_in: bool | UnsetType = UNSET  # false on a server without tokens
    teams: list[str] | UnsetType = UNSET
    write_failure: WriteFailure | UnsetType | None = UNSET
    ingest: IngestCounts | UnsetType = UNSET
    store: Totals | UnsetType = UNSET
    config: Config | UnsetType = UNSET
    losses: list[Loss] | UnsetType = UNSET
    outages: list[Outage] | UnsetType = UNSET


class OneProbe(Parameters, kw_only=True, frozen=True):
    span_id: Annotated[bytes, SPAN_ID, "The span ID of the probe."]


class Probe(Struct):
    span_id: str
    time: str
    service_name: str | None
    client_id: str | None
    key_id: str | None


def health(caller: Caller, params: Parameters) -> Health:
    """Counts of the spans received, rejected and stored, with the losses and outages of the last 24 hours."""
    settings = caller.service.settings
    timeout_s = settings.lambda_timeout_s or DEFAULT_LAMBDA_TIMEOUT_S
    with caller.read() as reader:
        return Health(
            status="ok",
            product="trailbeam",
            version=VERSION,
            sign_in_required=False,
            signed_in=caller.has_token,
            teams=list(caller.teams),
            write_failure=_write_failure(caller),
            ingest=caller.service.ingest.counts(caller.teams),
            store=reader.totals(),
            config=Config(settings.stuck_after_s, timeout_s, _receive_limits(caller, reader)),
            losses=reader.losses(reader.now - RECENT),
            outages=reader.outages(reader.now - RECENT),
        )


def _write_failure(caller: Caller) -> WriteFailure | None:
    if (failure := caller.service.store.write_failure) is None:
        return None
    message = (
        f"This server is refusing new records, because {failure.cause}. What it shows may be out of date."
    )
    return WriteFailure(failure.cause, iso(failure.time), message)


def _receive_limits(caller: Caller, reader: Reader) -> dict[str, int]:
    """Returns `--max-receive-count`, without the queues that may be another team's."""
    limits = dict(caller.service.settings.max_receive_counts)
    if not (limits and caller.has_token and reader.has_other_teams()):
        return limits
    contexts = [reader.context(team) for team in caller.teams]
    return {
        name: limit for name, limit in limits.items() if any(each.known_by_name(name) for each in contexts)
    }


def probe(caller: Caller, params: OneProbe) -> Probe:
    """A probe that `python -m trailbeam doctor` sent. An ingest token may read it."""
    with caller.read() as reader:
        found = reader.probe(params.span_id)
    if found is None:
        raise ApiError(404, f"no probe with span ID '{params.span_id.hex()}'")
    return Probe(found.span_id.hex(), iso(found.end), found.service_name, found.client_id, found.key_id)


ENDPOINTS = [
    Endpoint(
        "/api/health",
        health,
        public=lambda: Health("ok", "trailbeam", VERSION, sign_in_required=True),
        lookup=True,
    ),
    Endpoint("/api/probes/{span_id}", probe, roles=("read", "ingest"), lookup=True),
]
