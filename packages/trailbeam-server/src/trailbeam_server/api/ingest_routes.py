"""The POST routes, which store spans, logs and queue settings."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.ingest.decoder import MessageDecoder
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.limits import MAX_BYTES, MalformedError, TooLargeError, too_many_bytes
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import COMPRESSIONS, batch_of, inflate, logs_of
from trailbeam_server.store import UnavailableError
from trailbeam_server.timeline.model.aws_readings import SyncReport

from .access import Authorizer
from .bodies import read_body, read_json
from .connections import abort_connection
from .errors import JSON_TYPE, PROTOBUF_TYPE, ApiError, json_response, media_type
from .executor import BoundedExecutor
from .memory_budget import MemoryBudget, Reservation
from .queues import QueueChanges, Synced, Updated
from .service import Service

ENCODINGS = {PROTOBUF_TYPE: PROTOBUF, JSON_TYPE: JSON}
# The total size of requests that are not yet committed. A team's share fits the largest request beside its
# usual traffic, and leaves room for the other teams.
MAX_PENDING_BYTES = MAX_BYTES * 2
MAX_PENDING_BYTES_PER_TEAM = MAX_BYTES * 3 // 2
MAX_SETTINGS_BYTES = 2**20
MAX_SYNC_BYTES = 4 * 2**20

_Decode = Callable[[bytes, MessageDecoder, bool], Batch]


class IngestRoutes:
    def __init__(self, service: Service, authorizer: Authorizer) -> None:
        self._service, self._authorizer = service, authorizer
        # Decoding holds the GIL, so a second thread would add memory and no speed.
        self._decoding = BoundedExecutor("decode", threads=1, max_waiting=2_000)
        self._settings = BoundedExecutor("settings", threads=1, max_waiting=8)
        self._pending = MemoryBudget(
            MAX_PENDING_BYTES, MAX_PENDING_BYTES_PER_TEAM, service.timeouts.slow_transfer_s
        )

    async def traces(self, request: Request) -> Response:
        return _answer(await self._store(request, batch_of), media_type(request), "rejectedSpans")

    async def logs(self, request: Request) -> Response:
        return _answer(await self._store(request, logs_of), media_type(request), "rejectedLogRecords")

    async def metrics(self, request: Request) -> Response:
        """Discards OTLP metrics. Stock agents send them unasked, and would log a refusal every minute."""
        await self._authorizer.caller(request, "ingest")
        size = 0
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_BYTES:
                raise too_many_bytes()
        return _answer(Batch(), media_type(request), "rejectedDataPoints")

    async def _store(self, request: Request, decode: _Decode) -> Batch:
        [team] = (await self._authorizer.caller(request, "ingest")).teams
        try:
            with self._pending.reservation(team, partial(abort_connection, request.scope)) as reservation:
                with self._service.store.expecting():
                    batch = await self._read_batch(request, decode, reservation)
                    committed = self._service.store.submit(team, batch)
                stored = await asyncio.wrap_future(committed)
        except (ApiError, MalformedError, TooLargeError, UnavailableError) as error:
            self._service.ingest.refused(team, str(error))
            if isinstance(error, ApiError) and error.status == 503:
                self._service.store.note_refusal(team)
            raise
        self._service.ingest.accepted(team, batch, stored.inserted, stored.duplicates)
        return batch

    async def queues(self, request: Request) -> Response:
        [team] = (await self._authorizer.caller(request, "ingest")).teams
        with self._uploading(request, team) as reserve:
            changes = (await read_json(request, QueueChanges, MAX_SETTINGS_BYTES, reserve)).by_queue()
        await self._settings.run(lambda: self._service.store.set_queue_settings(team, changes), team)
        return json_response(Updated(len(changes)))

    async def sync(self, request: Request) -> Response:
        [team] = (await self._authorizer.caller(request, "ingest")).teams
        with self._uploading(request, team) as reserve:
            report = await read_json(request, SyncReport, MAX_SYNC_BYTES, reserve)
        if report.readings or report.listing:
            await self._settings.run(
                lambda: self._service.store.record_sync(team, report, time.time_ns()), team
            )
        return json_response(Synced(time.time_ns()))

    @contextmanager
    def _uploading(self, request: Request, team: str) -> Iterator[Callable[[int], None]]:
        """Yields a function that counts a body against the team's share, while the client sends it."""
        with self._pending.reservation(team, partial(abort_connection, request.scope)) as reservation:
            yield partial(self._reserve, reservation)

    async def _read_batch(self, request: Request, decode: _Decode, reservation: Reservation) -> Batch:
        encoding = ENCODINGS.get(media_type(request))
        if encoding is None:
            raise ApiError(415, f"Content-Type must be {' or '.join(ENCODINGS)}")
        compression = request.headers.get("content-encoding", "").strip().lower()
        if compression not in ("", "identity", *COMPRESSIONS):
            raise ApiError(415, f"Content-Encoding must be {' or '.join(COMPRESSIONS)}, or absent")
        try:
            body = await read_body(
                request, MAX_BYTES, str(too_many_bytes()), partial(self._reserve, reservation)
            )
        except ClientDisconnect:
            if not reservation.dropped:
                raise
        if reservation.dropped:
            raise ApiError(503, "an unfinished upload was dropped, because other requests needed its memory")
        reservation.abort, team = None, reservation.owner
        if compression in COMPRESSIONS:
            packed = len(body)
            body = await self._decoding.run(lambda: inflate(body, compression), team)
            self._reserve(reservation, len(body) - packed)
        return await self._decoding.run(lambda: decode(body, encoding, self._service.keep_traces), team)

    def _reserve(self, reservation: Reservation, size: int) -> None:
        if not self._pending.grow(reservation, size):
            raise ApiError(503, "the server has more records than it can store at once; try again")

    def close(self) -> None:
        self._decoding.close()
        self._settings.close()


def _answer(batch: Batch, content_type: str, count_field: str) -> Response:
    """Builds OTLP's response. In protobuf, the ones for spans and for logs have the same encoding."""
    causes = "; ".join(batch.causes)
    if content_type == JSON_TYPE:
        partial = {"partialSuccess": {count_field: str(batch.rejected), "errorMessage": causes}}
        return json_response(partial if batch.rejected else {})
    answer = ExportTraceServiceResponse()
    if batch.rejected:
        answer.partial_success.rejected_spans = batch.rejected
        answer.partial_success.error_message = causes
    return Response(answer.SerializeToString(), media_type=PROTOBUF_TYPE)
