"""A journey of 500 nodes, read from the two stores that `benchmarks.server` has filled."""

import random
import uuid
from collections.abc import Iterator
from itertools import islice

from trailbeam_server.journeys.answers import MAX_NODES

from .servers import Server, Verdicts, p95, seconds
from .traffic import MS, QUEUES, SPANS_PER_REQUEST, Process, Traffic, attribute

SPANS_PER_PUBLISH = 30
READS = 30
TOPIC = "order-events"
ENVELOPED, RAW = QUEUES[:3], QUEUES[3]
PATH = "/api/journey?tag_key=order_id&tag_value=o-1042"


def compare_journeys(verdicts: Verdicts, stores: list[tuple[Server, Traffic]]) -> int:
    """Adds other publishes in proportion to each store's size, and the journey.

    Returns how many publishes it added to the last store.
    """
    for server, traffic in stores:
        others = server.spans() // SPANS_PER_PUBLISH
        server.ingest([*_other_publishes(traffic, others), *_journey(traffic.now - 60_000 * MS)])
        answer = server.json(PATH)
        if (len(answer["nodes"]), answer["work_status"]) != (MAX_NODES, "done"):
            raise RuntimeError(f"the journey has {len(answer['nodes'])} nodes: {answer['answer']}")
    pairs = [[seconds(server.get, PATH) for server, _ in stores] for _ in range(READS)]
    few, many = (p95(times) for times in zip(*pairs, strict=True))
    detail = f"p95 {few * 1e3:.0f} and {many * 1e3:.0f} ms"
    verdicts.at_most(f"journey of {MAX_NODES} nodes, large store / small", many / few, 2, detail)
    return others


def _new_id(rng: random.Random) -> str:
    return str(uuid.UUID(bytes=rng.randbytes(16), version=4))


def _publish(shop: Process, time: int, publish_id: str, order: str, body: bytes) -> bytes:
    own = attribute("messaging.message.id", publish_id) + attribute("trailbeam.tag.order_id", order)
    [span] = shop.call("publish", TOPIC, time, [own + body])
    return span


def _body(rng: random.Random) -> bytes:
    return attribute("trailbeam.body_fingerprint", rng.randbytes(16).hex())


def _other_publishes(traffic: Traffic, count: int) -> Iterator[bytes]:
    shop = Process(rng := random.Random(1), "shop")
    apart = (traffic.now - traffic.start) // count
    spans = (
        _publish(shop, traffic.start + n * apart, _new_id(rng), f"other-{n}", _body(rng))
        for n in range(count)
    )
    while some := list(islice(spans, SPANS_PER_REQUEST)):
        yield shop.request(some, "trailbeam.publish")


def _journey(start: int) -> Iterator[bytes]:
    """Yields an order's 100 publishes, each with three enveloped copies and a raw one."""
    rng = random.Random(2)
    shop, worker = Process(rng, "shop"), Process(rng, "subscriber")
    for number in range(MAX_NODES // 5):
        time, publish_id, body = start + number * 100 * MS, _new_id(rng), _body(rng)
        yield shop.request([_publish(shop, time, publish_id, "o-1042", body)], "trailbeam.publish")
        spans = []
        for queue in (*ENVELOPED, RAW):
            delivery = attribute("messaging.message.id", _new_id(rng))
            delivery += attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
            own = attribute("trailbeam.receive_count", 1) + attribute(
                "trailbeam.sent_timestamp_ms", time // MS + 9
            )
            own += (
                body
                if queue == RAW
                else _body(rng) + attribute("trailbeam.envelope.sns_message_id", publish_id)
            )
            spans += worker.call("receive", queue, time + 20 * MS, [delivery + own])
            spans += worker.call("delete", queue, time + 40 * MS, [delivery])
        yield worker.request(spans)
