"""A shop's day, which ends a little after its busiest hour. Four things go wrong in it.

- A release of billing has no tax rates for three countries. The next has two of them, and the dead letters
  are then redriven.
- The mailer, on Lambda, lists its failures in a reply that its mapping does not read.
- For a while the stock service is slow, so packing outlasts the visibility timeout.
- The payments' dead-letter queue keeps messages for less time than its source.
"""

import itertools
import json
import math
from contextlib import AbstractContextManager

from trailbeam_server.ingest.export import Json
from trailbeam_server.timeline.model.aws_readings import Reading
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping

from .aws import DAY_S, Delivery, Message, Order, Queue, Topic
from .world import Activity, Process, Span, World, labelled

# Times are hours since the day began.
BUSIEST, BAD_RELEASE, FIX, REDRIVE = 22.5, 17.5, 20.5, 21
SLOW_STOCK = 23.2, 23.5
ORDERS_PER_HOUR = 60
COUNTRIES = {"DE": 31, "FR": 21, "NL": 14, "GB": 22, "CH": 10.8, "NO": 1.2}
GOOD_VERSION, BAD_VERSION, FIXED_VERSION = "2.3.1", "2.4.0", "2.4.1"
NO_TAX_RATE = {GOOD_VERSION: (), BAD_VERSION: ("GB", "CH", "NO"), FIXED_VERSION: ("NO",)}
MAILER_TIMEOUT_S = 10


class Shop:
    def __init__(self, world: World) -> None:
        self.world = world
        self.orders = 0
        self.redriven: list[Message] = []
        self.lost_emails = self.packed_twice = 0
        self.readings: list[Reading] = []

        self._web, self._stock = Process(world, "web", "8.2.0"), Process(world, "stock", "3.0.4")
        self._mailer = Process(world, "mailer", "1.6.0")
        packers = [Process(world, "packer", "5.1.0") for _ in range(4)]
        self._packers = itertools.cycle(packers)
        self._biller: Process

        def with_dlq(name: str, dlq_days: int = 14, **settings: object) -> Queue:
            dlq = Queue(world, f"{name}-dlq", retention_s=dlq_days * DAY_S)
            return Queue(world, name, dead_letter_queue=dlq, **settings)

        mapping = EventSourceMapping(
            self._mailer.service, reports_item_failures=False, function_timeout_s=MAILER_TIMEOUT_S
        )
        self.payments = with_dlq("payments", dlq_days=4, consumer=self._bill, retention_s=7 * DAY_S)
        self.emails = with_dlq("emails", consumer=self._mail, visibility_timeout_s=60, mappings=(mapping,))
        self.packing = with_dlq("packing", consumer=self._pack)
        self._paid = Topic(world, "order-paid", self.emails, self.packing)
        polling = [self.packing.poll(packer, 24) for packer in packers]
        for activity in (self._releases(), self._customers(), self._redrive(), self._sync(), *polling):
            world.begin(activity)

    def read_queues(self) -> list[Reading]:
        sources = self.payments, self.emails, self.packing
        return [queue.reading() for source in sources for queue in (source, source.dead_letter_queue)]

    def _sync(self) -> Activity:
        while self.world.hour < 23.5:
            self.readings += self.read_queues()
            yield 1800

    def _releases(self) -> Activity:
        for version, until in (GOOD_VERSION, BAD_RELEASE), (BAD_VERSION, FIX), (FIXED_VERSION, 24):
            self._biller = Process(self.world, "billing", version)
            yield from self.payments.poll(self._biller, until - self.world.hour)

    def _redrive(self) -> Activity:
        yield REDRIVE * 3600 + 60
        self.redriven = yield from self.payments.dead_letter_queue.redrive()
        self.readings += self.read_queues()

    def _customers(self) -> Activity:
        world = self.world
        while True:
            rhythm = 1 + 0.8 * math.cos((world.hour - BUSIEST) / 24 * math.tau)
            pause_s = world.rng.gammavariate(3, 1200 / (ORDERS_PER_HOUR * rhythm))
            if world.hour + pause_s / 3600 >= 24:
                return
            yield pause_s
            world.begin(self._visit())

    def _visit(self) -> Activity:
        world, web = self.world, self._web
        with self._serving(web, "GET", "/catalog", None) as request:
            yield from self._query(web, request, "SELECT sku, name, price FROM products WHERE listed", 0.009)
        self.orders += 1
        [country] = world.rng.choices(list(COUNTRIES), list(COUNTRIES.values()))
        order = Order(labelled(str(10_000 + self.orders)), country, world.rng.randbytes(16))
        with self._serving(web, "POST", "/checkout", None) as request:
            request.attributes["trailbeam.tag.order_id"] = order.id
            yield from self._ask_stock(web, request, "/reservations", 0.02)
            yield from self._query(web, request, "INSERT INTO orders VALUES ($1, $2, $3)", 0.004)
            with self._messaging(web, "send", self.payments, request) as sending:
                yield from self.payments.send(web, order, sending)

    def _bill(self, delivery: Delivery) -> Activity:
        biller, order = self._biller, delivery.message.order
        error = "KeyError" if order.country in NO_TAX_RATE[biller.version] else None
        yield from delivery.receive(biller)
        with self._messaging(biller, "process", self.payments, None) as work:
            work.attributes.update({"error.type": error, "trailbeam.tag.order_id": order.id})
            yield from self._look_up_tax(biller, delivery, work, error)
            if error:
                where = {"error_type": error, "error_location": "tax:rate_for:41"}
                delivery.report(biller, "error", work.start, work, **where)
                return
            yield from self._query(biller, work, "UPDATE orders SET paid = true WHERE id = $1", 0.15)
            yield from self._paid.publish(biller, delivery.message, work)
            delivery.report(biller, "success", work.start, work)
            yield from delivery.delete(biller, work)

    def _look_up_tax(self, biller: Process, delivery: Delivery, work: Span, error: str | None) -> Activity:
        """Records a call tree: the `handling` block, and a step with captured values."""
        world, country = self.world, delivery.message.order.country
        block = {
            "trailbeam.call.number": 1,
            "trailbeam.call.kind": "handling",
            "trailbeam.tree.calls": 2,
            "messaging.message.id": delivery.message.id,
            "messaging.destination.name": delivery.queue.name,
            "trailbeam.handle_hash": delivery.handle,
        }
        step = {
            "trailbeam.call.number": 2,
            "trailbeam.call.parent": 1,
            "trailbeam.call.depth": 1,
            "trailbeam.slot.input": json.dumps({"country": country}),
            "trailbeam.slot.output": None if error else "0.2",
        }
        name = f"handling {delivery.queue.name}"
        with world.span(biller, name, "internal", work, block, "trailbeam.calls") as root:
            for call in (block, step):
                call |= {"trailbeam.call.tree": f"{root.start:016x}{root.span_id.hex()}", "error.type": error}
            with world.span(biller, "tax.rate_for", "internal", root, step, "trailbeam.calls"):
                yield world.about(0.003)

    def _mail(self, delivery: Delivery) -> Activity:
        invocation = yield from delivery.invoke(self._mailer, MAILER_TIMEOUT_S)
        began, fails = self.world.now, self.world.rng.random() < 0.012
        yield self.world.about(0.25)
        self.lost_emails += fails
        outcome = "item_failure" if fails else "success"
        delivery.report(self._mailer, outcome, began, None, has_failure_list=True, **invocation)
        delivery.remove()

    def _pack(self, delivery: Delivery) -> Activity:
        world, packer = self.world, next(self._packers)
        yield from delivery.receive(packer)
        is_first = delivery.message.receive_count == 1
        is_slow = is_first and SLOW_STOCK[0] < world.hour < SLOW_STOCK[1] and world.rng.random() < 0.5
        self.packed_twice += not is_first
        with self._messaging(packer, "process", self.packing, None) as work:
            seconds = world.rng.uniform(36, 48) if is_slow else world.about(0.6)
            yield from self._ask_stock(packer, work, "/picks", seconds)
            delivery.report(packer, "success", work.start, work)
            yield from delivery.delete(packer, work)

    def _ask_stock(self, caller: Process, parent: Span, route: str, seconds: float) -> Activity:
        attributes = {
            "http.request.method": "POST",
            "http.response.status_code": 200,
            "server.address": self._stock.service,
        }
        with self.world.span(caller, "POST", "client", parent, attributes) as call:
            yield self.world.about(0.001)
            with self._serving(self._stock, "POST", route, call):
                yield seconds
            yield self.world.about(0.001)

    def _query(self, process: Process, parent: Span, sql: str, seconds: float) -> Activity:
        operation = sql.partition(" ")[0]
        attributes = {"db.system.name": "postgresql", "db.operation.name": operation, "db.query.text": sql}
        with self.world.span(process, operation, "client", parent, attributes):
            yield self.world.about(seconds)

    def _serving(
        self, process: Process, method: str, route: str, parent: Span | None
    ) -> AbstractContextManager[Span]:
        attributes = {"http.request.method": method, "http.route": route, "http.response.status_code": 200}
        return self.world.span(process, f"{method} {route}", "server", parent, attributes)

    def _messaging(
        self, process: Process, operation: str, queue: Queue, parent: Span | None
    ) -> AbstractContextManager[Span]:
        attributes: Json = {
            "messaging.system": "aws_sqs",
            "messaging.destination.name": queue.name,
            "messaging.operation.type": operation,
        }
        kind = "producer" if operation == "send" else "consumer"
        return self.world.span(process, f"{operation} {queue.name}", kind, parent, attributes)
