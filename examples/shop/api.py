"""The shop's HTTP API. It charges the card, stores the order, queues it for the worker and announces it."""

import json
import logging

import httpx
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import Route

import trailbeam

from .database import query

log = logging.getLogger(__name__)


def first_or_404(rows):
    if not rows:
        raise HTTPException(404)
    return rows[0]


@trailbeam.step
def place_order(shop, order_id, sku, units, card, country):
    trailbeam.tag(order_id=order_id)
    [price] = first_or_404(query("SELECT price FROM stock WHERE sku = ?", sku))
    if shop.payments.post("/charges", json={"card": card, "amount": price * units}).is_error:
        log.error("Order %s was not paid for", order_id)
        raise HTTPException(502, "the payment failed")
    query("INSERT INTO orders VALUES (?, ?, ?, 'paid')", order_id, sku, units)
    body = json.dumps({"order_id": order_id, "sku": sku, "units": units})
    shop.sqs.send_message(QueueUrl=shop.queue, MessageBody=body)
    attributes = {"country": {"DataType": "String", "StringValue": country}}
    shop.sns.publish(TopicArn=shop.topic, Message=body, MessageAttributes=attributes)
    log.info("Order %s is paid for and queued", order_id)


async def post_order(request):
    await run_in_threadpool(place_order, request.app.state, **await request.json())
    return JSONResponse({"state": "paid"}, 201)


def get_order(request):
    sql = "SELECT state FROM orders WHERE order_id = ?"
    [state] = first_or_404(query(sql, request.path_params["order_id"]))
    return JSONResponse({"state": state})


def get_products(request):
    return JSONResponse(dict(query("SELECT sku, price FROM stock")))


def create_app(sqs, queue, sns, topic, payments_url):
    app = Starlette(
        routes=[
            Route("/orders", post_order, methods=["POST"]),
            Route("/orders/{order_id}", get_order),
            Route("/products", get_products),
        ]
    )
    app.state.sqs, app.state.queue = sqs, queue
    app.state.sns, app.state.topic = sns, topic
    app.state.payments = httpx.Client(base_url=payments_url, timeout=60, trust_env=False)
    return app
