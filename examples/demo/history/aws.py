"""Simulated queues and a topic. They record each call as an SDK would, and can be read as `sync` would."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from trailbeam_server.timeline.model.aws_facts import Depth, MoveTask, Subscription
from trailbeam_server.timeline.model.aws_readings import Attributes, Reading
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import MILLISECOND, SECOND

from .world import Activity, Process, Span, World, labelled

# The emulator has another account, so the real `sync` does not take these queues for deleted.
REGION, ACCOUNT = "us-east-1", "000000000000"
DAY_S = 86_400
MAX_RECEIVE_COUNT = 3
CALL_S = 0.012
LONG_POLL_S = 20
# An SDK reports every 30 s, which would be most of the day's records.
POLL_REPORT_S = 600

Fields = dict[str, Any]


@dataclass(frozen=True)
class Order:
    id: str
    country: str
    fingerprint: bytes  # of the body of its messages

    @property
    def tags(self) -> tuple[tuple[str, str], ...]:
        return ("country", self.country), ("order_id", self.id)


@dataclass
class Message:
    id: str
    order: Order
    sent: int
    envelope: Fields
    receive_count: int = 0
    first_received: int = 0
    deleted: bool = False


def _recorded_by(world: World, process: Process, parent: Span | None) -> Fields:
    """Returns the fields of a record that ends now."""
    return {
        "trace_id": parent.trace_id if parent else world.rng.randbytes(16),
        "span_id": world.rng.randbytes(8),
        "parent_span_id": parent.span_id if parent else None,
        "end": world.now,
        "region": REGION,
        "account": ACCOUNT,
        "service_name": process.service,
        "service_version": process.version,
        "client_id": process.client_id,
        "key_id": "5eed5eed",
        "scope": process.scope,
        "returned": next(process.ticks),
        "clock_offset_min_ms": -20,
        "clock_offset_max_ms": 20,
    }


def _call(
    world: World, process: Process, parent: Span | None, effect: Callable[[], Fields]
) -> Generator[float, None, Fields]:
    """Makes a call that has its effect halfway. Returns the fields of its record, with the effect's."""
    began = {"start": world.now, "issued": next(process.ticks)}
    yield world.about(CALL_S / 2)
    fields = effect()
    yield world.about(CALL_S / 2)
    return began | fields | _recorded_by(world, process, parent)


@dataclass
class Queue:
    world: World
    name: str
    consumer: Callable[["Delivery"], Activity] | None = None
    visibility_timeout_s: int = 30
    retention_s: int = 4 * DAY_S
    dead_letter_queue: "Queue | None" = None
    mappings: tuple[EventSourceMapping, ...] = ()
    subscriptions: tuple[Subscription, ...] = ()
    move_tasks: tuple[MoveTask, ...] = ()
    messages: dict[str, Message] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = labelled(self.name)
        self.source: Queue | None = None
        if self.dead_letter_queue:
            self.dead_letter_queue.source = self

    def send(self, process: Process, order: Order, parent: Span) -> Activity:
        call = yield from _call(self.world, process, parent, lambda: {"message_id": self.add(order).id})
        body = {"tags": order.tags, "body_fingerprint": order.fingerprint}
        self.world.records.append(Step("send", self.name, **call, **body))

    def add(self, order: Order, **envelope: str) -> Message:
        message = Message(self.world.new_id(), order, self.world.now, envelope)
        self.messages[message.id] = message
        self.world.begin(self._deliver(message), self.world.about(0.03))
        return message

    def redrive(self) -> Generator[float, None, list[Message]]:
        """Moves these dead letters back to their source, under new IDs. Returns the copies."""
        started, copies = self.world.now, []
        for message in list(self.messages.values()):
            yield 1
            copies.append(self.source.add(self.messages.pop(message.id).order))
        self.move_tasks += (MoveTask("COMPLETED", started, len(copies), len(copies)),)
        return copies

    def poll(self, process: Process, hours: float) -> Activity:
        """Reports a consumer's polls. With no `consumer_state`, the reports promise no further one."""
        for _ in range(round(hours * 3600 / POLL_REPORT_S)):
            report = {
                "trailbeam.schema_version": 3,
                "trailbeam.kind": "polls",
                "messaging.client.id": process.client_id,
                "messaging.destination.name": self.name,
                "cloud.region": REGION,
                "cloud.account.id": ACCOUNT,
            }
            with self.world.span(process, "polls", "internal", None, report, "trailbeam.status"):
                yield POLL_REPORT_S
                empty = max(0, POLL_REPORT_S // LONG_POLL_S - process.receives // 2)
                report |= {"trailbeam.polls": empty + process.receives, "trailbeam.empty_polls": empty}
                process.receives = 0

    def reading(self) -> Reading:
        in_flight = sum(message.receive_count > 0 for message in self.messages.values() if self.consumer)
        depth = Depth(len(self.messages) - in_flight, in_flight)
        attributes = Attributes(depth, self.visibility_timeout_s, self.retention_s, delay_s=0)
        if dlq := self.dead_letter_queue:
            attributes = replace(attributes, max_receive_count=MAX_RECEIVE_COUNT, dead_letter_queue=dlq.name)
        return Reading(
            *(self.name, REGION, ACCOUNT, self.world.now, attributes),
            dead_letter_sources=(self.source.name,) if self.source else (),
            move_tasks=self.move_tasks if self.source else None,
            mappings=self.mappings,
            subscriptions=self.subscriptions,
            pipes=(),
            rules=(),
        )

    def _deliver(self, message: Message) -> Activity:
        for _ in range(MAX_RECEIVE_COUNT):
            self.world.begin(self.consumer(Delivery(self, message)))
            # In short waits, so that the day does not outlast its last order by a whole timeout.
            visible = self.world.now + round((self.visibility_timeout_s + self.world.about(0.2)) * SECOND)
            while self.world.now < visible:
                yield min(5, (visible - self.world.now) / SECOND)
                if message.deleted:
                    return
        self.dead_letter_queue.messages[message.id] = self.messages.pop(message.id)


class Delivery:
    def __init__(self, queue: Queue, message: Message) -> None:
        self.queue, self.message, self._world = queue, message, queue.world
        self.handle = self._world.rng.randbytes(16)

    def receive(self, process: Process) -> Activity:
        call = yield from _call(self._world, process, None, self._take)
        process.receives += 1
        self._record("receive", **call, expects_outcome=True)

    def invoke(self, function: Process, timeout_s: int) -> Generator[float, None, Fields]:
        """Has Lambda receive the message. Returns the fields that mark the invocation's records."""
        taken, invocation = self._take(), {"via_lambda": True, "invocation_id": self._world.new_id()}
        yield self._world.about(CALL_S)
        timing = _recorded_by(self._world, function, None)
        self._record("receive", **taken, **timing, **invocation, time_left_ms=timeout_s * 1000, batch_index=0)
        return invocation

    def report(self, process: Process, outcome: str, began: int, parent: Span | None, **more: Any) -> None:
        timing = _recorded_by(self._world, process, parent)
        timing |= {"start": timing["end"], "issued": timing["returned"]}
        self._record("outcome", outcome=outcome, handling_started=began, **timing, **more)

    def delete(self, process: Process, parent: Span) -> Activity:
        call = yield from _call(self._world, process, parent, self.remove)
        self._record("delete", **call, expects_outcome=True)

    def remove(self) -> Fields:
        self.message.deleted = True
        self.queue.messages.pop(self.message.id, None)
        return {}

    def _take(self) -> Fields:
        message = self.message
        message.receive_count += 1
        message.first_received = message.first_received or self._world.now
        return {
            "receive_count": message.receive_count,
            "sent_timestamp_ms": message.sent // MILLISECOND,
            "first_receive_timestamp_ms": message.first_received // MILLISECOND,
            "tags": message.order.tags,
            **(message.envelope or {"body_fingerprint": message.order.fingerprint}),
        }

    def _record(self, kind: str, **fields: Any) -> None:
        step = Step(kind, self.queue.name, message_id=self.message.id, handle=self.handle, **fields)
        self._world.records.append(step)


class Topic:
    def __init__(self, world: World, name: str, *subscribers: Queue) -> None:
        self.name, self._world, self._subscribers = labelled(name), world, subscribers
        self._arn = f"arn:aws:sns:{REGION}:{ACCOUNT}:{self.name}"
        for queue in subscribers:
            queue.subscriptions += (Subscription(self._arn),)

    def publish(self, process: Process, handled: Message, parent: Span) -> Activity:
        order = handled.order

        def fan_out() -> Fields:
            message_id = self._world.new_id()
            for queue in self._subscribers:
                queue.add(order, sns_message_id=message_id, topic_arn=self._arn)
            return {"message_id": message_id}

        call = yield from _call(self._world, process, parent, fan_out)
        self._world.records.append(
            Publish("aws.sns", self.name, tags=order.tags, parent_message_id=handled.id, **call)
        )
