"""Posts readings to the server, and keeps the server's time."""

import time
from collections.abc import Iterable

import typer
from msgspec import json

from trailbeam_server.timeline.model.aws_readings import Listing, Reading, SyncReport

from ..client import Client, Refusal

# Each post is one transaction, for which ingest has to wait.
MAX_READINGS_PER_POST = 250
MAX_BYTES_PER_POST = 2**20


class Poster:
    """Creating one makes an empty post, so that no call to AWS is made while the server is down."""

    def __init__(self, client: Client, interval_s: int) -> None:
        self._client, self._interval_s = client, interval_s
        self._offset = self._post(SyncReport()) - time.monotonic_ns()

    def now(self) -> int:
        """Returns the server's time, or a moment before it. This machine's own date may be wrong."""
        return time.monotonic_ns() + self._offset

    def post_readings(self, readings: Iterable[Reading]) -> None:
        """Posts the readings in batches, as they come."""
        batch: list[Reading] = []
        size = 0
        for reading in readings:
            batch.append(reading)
            size += len(json.encode(reading))
            if len(batch) == MAX_READINGS_PER_POST or size >= MAX_BYTES_PER_POST:
                self._post(SyncReport(tuple(batch), interval_s=self._interval_s))
                batch, size = [], 0
        if batch:
            self._post(SyncReport(tuple(batch), interval_s=self._interval_s))

    def post_listing(self, listing: Listing) -> None:
        self._post(SyncReport(listing=listing))

    def _post(self, report: SyncReport) -> int:
        try:
            now = self._client.post("/v1/sync", json.encode(report)).get("now")
        except Refusal as refusal:
            if refusal.status not in (404, 405):
                raise
            now = None
        if not isinstance(now, int):
            raise typer.TyperException("the server is too old for `trailbeam sync`; upgrade it")
        return now
