"""Starts the shop in shop/ and sends it orders.

One order has a slow payment, and is then out of stock. Another is never shipped, because of a filter policy.
"""

import os
import signal
import socket
import tempfile

import httpx
import sandbox
import uvicorn
from opentelemetry.instrumentation.starlette import StarletteInstrumentor
from shop import api, database, payments, subscribers, telemetry, worker

import trailbeam

USUAL = ("mug", "kettle", "teapot")
COUNTRIES = ("DE", "FR", "NL")


def serve(app, listener):
    StarletteInstrumentor.instrument_app(app)
    # Once it has stopped, uvicorn raises the signal again, which would lose the last spans.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def serve_payments(listener):
    telemetry.instrument()
    serve(payments.create_app(), listener)


def serve_api(listener, queue, topic, payments_url):
    telemetry.instrument()
    serve(api.create_app(sandbox.sqs(), queue, sandbox.sns(), topic, payments_url), listener)


def work(queue):
    telemetry.instrument()
    worker.drain(sandbox.sqs(), queue)


def follow_up(queues):
    trailbeam.instrument(tags={"order_id": "body.order_id"})
    for queue in queues:
        subscribers.drain(sandbox.sqs(), queue)


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def send_customers(url):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as shop:
        for number in range(2025, 2045):
            order = {"order_id": f"o-{number}", "sku": USUAL[number % 3], "units": 1 + number % 4}
            order["country"] = "CH" if number == 2037 else COUNTRIES[number % 3]
            if number == 2042:
                order |= {"sku": "samovar", "units": 12}
            shop.get("/products").raise_for_status()
            shop.post("/orders", json=order | {"card": "unreachable" if number % 9 == 2 else "good"})
            if number % 2:
                shop.get(f"/orders/{order['order_id']}")
    print("All orders are placed. Next, try: trailbeam traces list --min-duration 1s", flush=True)


def main(folder):
    os.environ["SHOP_DB"] = os.path.join(folder, "shop.db")
    queue = sandbox.create_queue("shop-orders")
    topic = sandbox.sns().create_topic(Name="shop-order-paid")["TopicArn"]
    subscribed = {name: sandbox.create_queue(name) for name in subscribers.FILTER_POLICIES}
    for name, policy in subscribers.FILTER_POLICIES.items():
        sandbox.subscribe(topic, subscribed[name], policy)
    database.create_tables()
    front, back = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0))
    servers = [
        sandbox.start("shop-payments@2.3.0", serve_payments, back),
        sandbox.start("shop-api@1.8.2", serve_api, front, queue, topic, url_of(back)),
    ]
    try:
        send_customers(url_of(front))
    finally:
        for server in servers:
            server.terminate()
    office = sandbox.start("shop-office@1.1.0", follow_up, list(subscribed.values()))
    sandbox.run("shop-worker@1.8.2", work, queue)
    sandbox.wait(office, *servers)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
