"""A generated day of history. It reaches the server as any records do, through OTLP and `sync`'s endpoint."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from msgspec import json
from msgspec.structs import replace

from trailbeam_server.timeline.model.aws_readings import Reading, SyncReport
from trailbeam_server.timeline.model.times import SECOND

from .aws import DAY_S
from .story import Shop
from .world import LABEL, World

__all__ = ["LABEL", "READING_INTERVAL_S", "Shop", "generate", "post", "post_depths"]

SEED = 1
READING_INTERVAL_S = 60


def generate(now: int | None = None) -> Shop:
    """Returns a day that ends just before `now`. Only its dates differ from one run to the next."""
    world = World((now or time.time_ns()) - (DAY_S + 10) * SECOND, SEED)
    shop = Shop(world)
    world.run()
    return shop


def post(api: httpx.Client, shop: Shop) -> None:
    # The server stores one request while it decodes another.
    with ThreadPoolExecutor(2) as pool:
        try:
            list(
                pool.map(lambda body: _post(api, "/v1/traces", body), map(json.encode, shop.world.requests()))
            )
        finally:
            pool.shutdown(cancel_futures=True)
    _post_readings(api, shop.readings)
    post_depths(api, shop)


def post_depths(api: httpx.Client, shop: Shop) -> None:
    """Reports the queues as the day left them. Call it every `READING_INTERVAL_S`, or they go stale."""
    _post_readings(api, [replace(reading, time=time.time_ns()) for reading in shop.read_queues()])


def _post_readings(api: httpx.Client, readings: list[Reading]) -> None:
    _post(api, "/v1/sync", json.encode(SyncReport(tuple(readings), interval_s=READING_INTERVAL_S)))


def _post(api: httpx.Client, path: str, body: bytes) -> None:
    api.post(path, content=body, headers={"Content-Type": "application/json"}).raise_for_status()
