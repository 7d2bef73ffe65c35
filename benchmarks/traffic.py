"""OTLP requests as a busy fleet would send them: 512 spans each, random IDs, the SDK's attributes.

The fleet has a hash key of its own, so sends and receives carry body fingerprints.

Spans are joined from encoded pieces, because building millions with the protobuf classes takes longer
than storing them.
"""

import random
import struct
import uuid
from collections.abc import Iterator
from functools import cache

SPANS_PER_REQUEST = 512
MESSAGES_PER_SECOND = 25
QUEUES = [f"orders-{region}" for region in ("north", "south", "east", "west")] + ["mail", "billing"]
MS = 1_000_000


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


def field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(payload)) + payload


def attribute(key: str, value: str | int, number: int = 9) -> bytes:
    encoded = field(1, value.encode()) if isinstance(value, str) else b"\x18" + varint(value % 2**64)
    return field(number, field(1, key.encode()) + field(2, encoded))


@cache
def _shared(kind: str, queue: str, client: str, scope: str) -> bytes:
    operation = {"send": "send", "receive": "receive", "outcome": "process"}.get(kind, "settle")
    values = {
        "trailbeam.schema_version": 3,
        "trailbeam.kind": kind,
        "messaging.system": "aws.sns" if kind == "publish" else "aws_sqs",
        "messaging.operation.type": operation,
        "messaging.operation.name": kind,
        "messaging.destination.name": queue,
        "messaging.client.id": client,
        "cloud.region": "eu-west-1",
        "cloud.account.id": "123456789012",
        "trailbeam.order.scope": scope,
        "trailbeam.key_id": "5c1e07aa",
        "trailbeam.clock_offset.min_ms": -40,
        "trailbeam.clock_offset.max_ms": 25,
    }
    if kind in ("receive", "delete"):
        values["trailbeam.batch_size"] = 10
    if kind in ("send", "delete"):
        values["trailbeam.result"] = "ok"
    return field(5, f"{kind} {queue}".encode()) + b"".join(attribute(*pair) for pair in values.items())


class Process:
    def __init__(self, rng: random.Random, service: str) -> None:
        self.rng, self.service, self.ticks = rng, service, 0
        self.client = f"ip-10-0-{rng.randrange(256)}-{rng.randrange(256)}:{rng.randrange(99_999)}"
        self.scope = str(uuid.UUID(bytes=rng.randbytes(16), version=4))

    def call(self, kind: str, queue: str, start: int, each: list[bytes]) -> list[bytes]:
        """Returns one SQS call's spans. `each` has the encoded attributes of each message in the call."""
        self.ticks += 2
        shared = (
            struct.pack("<BQBQ", 0x39, start, 0x41, start + 4 * MS + self.rng.randrange(MS))
            + _shared(kind, queue, self.client, self.scope)
            + attribute("trailbeam.order.issued", self.ticks - 1)
            + attribute("trailbeam.order.returned", self.ticks)
        )
        random_bytes = self.rng.randbytes
        return [
            field(2, b"\x0a\x10" + random_bytes(16) + b"\x12\x08" + random_bytes(8) + shared + own)
            for own in each
        ]

    def request(self, spans: list[bytes], scope: str = "trailbeam") -> bytes:
        resource = attribute("service.name", self.service, 1) + attribute("service.version", "1.4.2", 1)
        return field(1, field(1, resource) + field(2, field(1, field(1, scope.encode())) + b"".join(spans)))


class Traffic:
    """Each message is sent by one process, then received and deleted in batches of ten by another.

    Of every 100, one is never received, one fails and stays, and one is received twice. A send and its
    receive never share a request. Message times advance from `start` at `MESSAGES_PER_SECOND`.
    """

    def __init__(self, seed: int, start: int) -> None:
        self.rng, self.start, self.now = random.Random(seed), start, start
        self.processes = {
            queue: (Process(self.rng, f"{queue}-api"), Process(self.rng, f"{queue}-worker"))
            for queue in QUEUES
        }
        self.sample: list[str] = []  # some of the message IDs
        self._requests = self._generate()

    def requests(self, count: int) -> list[bytes]:
        return [next(self._requests) for _ in range(count)]

    def _generate(self) -> Iterator[bytes]:
        waiting: dict[Process, list[bytes]] = {}
        while True:
            queue = self.rng.choice(QUEUES)
            producer, consumer = self.processes[queue]
            for _ in range(52):
                sends, work = self._ten_messages(queue, producer, consumer)
                waiting.setdefault(producer, []).extend(sends)
                waiting.setdefault(consumer, []).extend(work)
            for process in (producer, consumer):
                spans = waiting[process]
                while len(spans) >= SPANS_PER_REQUEST:
                    yield process.request(spans[:SPANS_PER_REQUEST])
                    del spans[:SPANS_PER_REQUEST]

    def _ten_messages(
        self, queue: str, producer: Process, consumer: Process
    ) -> tuple[list[bytes], list[bytes]]:
        rng, sends, receives, deletes, others = self.rng, [], [], [], []
        received_at = self.now + 10_000 * MS // MESSAGES_PER_SECOND + rng.randrange(200 * MS)
        for _ in range(10):
            self.now += 1000 * MS // MESSAGES_PER_SECOND
            message_id, fate = str(uuid.UUID(bytes=rng.randbytes(16), version=4)), rng.randrange(100)
            id_attribute = attribute("messaging.message.id", message_id)
            body = attribute("trailbeam.body_fingerprint", rng.randbytes(16).hex())
            sends += producer.call("send", queue, self.now - 5 * MS, [id_attribute + body])
            if rng.randrange(200) == 0:
                self.sample.append(message_id)
            if fate == 0:
                continue
            stamps = body + attribute("trailbeam.sent_timestamp_ms", self.now // MS - 2)
            stamps += attribute("trailbeam.first_receive_timestamp_ms", received_at // MS + 2)
            delivery = id_attribute + attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
            receives.append(delivery + stamps + attribute("trailbeam.receive_count", 1))
            if fate == 1:
                failed = attribute("trailbeam.outcome", "error") + attribute("error.type", "KeyError")
                others.append(("outcome", 90, delivery + failed))
            elif fate == 2:
                delivery = id_attribute + attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
                others.append(
                    ("receive", 30_000, delivery + stamps + attribute("trailbeam.receive_count", 2))
                )
                others.append(("delete", 30_050, delivery))
            else:
                deletes.append(delivery)
        work = consumer.call("receive", queue, received_at, receives)
        work += consumer.call("delete", queue, received_at + 20 * MS + rng.randrange(60 * MS), deletes)
        for kind, after_ms, own in others:
            work += consumer.call(kind, queue, received_at + after_ms * MS, [own])
        return sends, work


def start_for(spans: int, end: int) -> int:
    """Returns the time at which traffic must start for this many spans to end at about `end`."""
    return end - spans * 1000 * MS // (3 * MESSAGES_PER_SECOND)


def poison(seed: int, start: int, steps: int) -> tuple[str, list[bytes]]:
    """Returns a poison message's ID, and one request for each of its receives and failed outcomes."""
    rng = random.Random(seed)
    consumer, message_id, requests = Process(rng, "poisoned"), f"poison-{seed}", []
    for number in range(steps // 2):
        delivery = attribute("messaging.message.id", message_id)
        delivery += attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
        time = start + number * 1000 * MS
        for kind, at, own in (
            ("receive", time, attribute("trailbeam.receive_count", number + 1)),
            ("outcome", time + 50 * MS, attribute("trailbeam.outcome", "error")),
        ):
            requests.append(consumer.request(consumer.call(kind, "mail", at, [delivery + own])))
    return message_id, requests


def failed_tasks(count: int, end: int) -> Iterator[bytes]:
    """Yields requests for Celery tasks that were each deleted and then raised the same error.

    One task is sent as a retry. That makes the problem costly to count, as any of them may then have one.
    """
    rng = random.Random(count)
    worker, spans = Process(rng, "tasks"), []
    error = attribute("trailbeam.outcome", "error") + attribute("error.type", "ValueError")
    error += attribute("trailbeam.error.location", "tasks:charge:42")
    retry = attribute("messaging.message.id", "retry") + attribute("trailbeam.parent_message_id", "earlier")
    retry += attribute("trailbeam.tag.celery_task_id", "earlier")
    yield worker.request(worker.call("send", "tasks", end, [retry]))
    for number in range(count):
        delivery = attribute("messaging.message.id", str(uuid.UUID(bytes=rng.randbytes(16), version=4)))
        delivery += attribute("trailbeam.handle_hash", rng.randbytes(16).hex())
        first = attribute("trailbeam.receive_count", 1) + attribute(
            "trailbeam.tag.celery_task_id", str(number)
        )
        time = end - (count - number) * 40 * MS
        for kind, after_ms, own in (("receive", 0, first), ("delete", 10, b""), ("outcome", 20, error)):
            spans += worker.call(kind, "tasks", time + after_ms * MS, [delivery + own])
        if len(spans) > SPANS_PER_REQUEST - 3 or number == count - 1:
            yield worker.request(spans)
            spans = []
