"""Fixtures and builders that the tests of the SDK and of the Lambda wrapper share."""

import hashlib
import hmac
import json
import os
import subprocess
import sys
import textwrap
import uuid
from xml.sax.saxutils import escape

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config

import trailbeam
from tests.support.collector import Collector

ORDERS = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"


@pytest.fixture(autouse=True)
def no_swallowed_fault(caplog):
    yield
    trailbeam.uninstrument()
    assert [
        record.message for record in caplog.get_records("call") if "internal fault" in record.message
    ] == []


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("TRAILBEAM_ENDPOINT", collector.url)
        yield collector
        trailbeam.uninstrument()


@pytest.fixture
def recorded(collector):
    """Turns recording on, and gives a function that flushes and returns the spans of a kind."""
    trailbeam.instrument()

    def spans(kind=None):
        assert trailbeam.flush(60)
        return collector.spans(kind)

    return spans


@pytest.fixture
def sqs(moto_url):
    client = boto3.client("sqs", endpoint_url=moto_url)
    yield client
    client.close()


@pytest.fixture
def make_queue(sqs):
    def make(suffix="", **attributes):
        if suffix == ".fifo":
            attributes |= {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
        return sqs.create_queue(QueueName=f"q{uuid.uuid4().hex}{suffix}", Attributes=attributes)["QueueUrl"]

    return make


@pytest.fixture
def queue_url(make_queue):
    return make_queue()


def hashed(text, key="trailbeam"):
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()[:32]


def receive_one(sqs, queue_url, body="{}", **options):
    sqs.send_message(QueueUrl=queue_url, MessageBody=body)
    return sqs.receive_message(QueueUrl=queue_url, **options)["Messages"][0]


class _Body(bytes):
    def stream(self):
        yield bytes(self)


def _as_xml(name, value):
    if isinstance(value, list):
        return "".join(_as_xml(name.removesuffix("s"), item) for item in value)
    if name == "Attributes":
        return _as_xml(name, [{"Name": key, "Value": text} for key, text in value.items()])
    inner = "".join(_as_xml(*pair) for pair in value.items()) if isinstance(value, dict) else escape(value)
    return f"<{name}>{inner}</{name}>"


def _spelt_for(request, status, reply):
    """Before 1.34.90, botocore mostly speaks SQS's older protocol, whose answers are XML."""
    if "X-Amz-Target" in request.headers:
        return json.dumps(reply)
    action = request.body.split("&")[0].removeprefix("Action=")
    return _as_xml(
        "Response", {f"{action}Result": reply} if status == 200 else {"Error": {"Code": reply["__type"]}}
    )


def scripted_sqs(*answers, attempts=1, headers=None):
    """A client whose HTTP requests get `answers` in turn, for what moto cannot do. The last one repeats.

    An answer is a reply, a status with a reply, an exception, or a function that returns one of these.
    """
    answers = list(answers)

    def answer(request, **_):
        chosen = answers.pop(0) if len(answers) > 1 else answers[0]
        chosen = chosen() if callable(chosen) else chosen
        if isinstance(chosen, BaseException):
            raise chosen
        status, reply = chosen if isinstance(chosen, tuple) else (200, chosen)
        return AWSResponse(
            request.url, status, headers or {}, _Body(_spelt_for(request, status, reply).encode())
        )

    config = Config(retries={"mode": "standard", "total_max_attempts": attempts})
    client = boto3.client("sqs", endpoint_url="http://sqs.invalid", config=config)
    client.meta.events.register("before-send.sqs", answer)
    return client


def scripted_client(service, *replies):
    """Returns a client whose requests get each status and body in turn, and the list of those requests."""
    requests = []

    def answer(request, **_):
        requests.append(request)
        reply = replies[(len(requests) - 1) % len(replies)]
        if isinstance(reply, BaseException):
            raise reply
        return AWSResponse(request.url, reply[0], {}, _Body(reply[1].encode("latin-1")))

    config = Config(retries={"mode": "standard", "total_max_attempts": len(replies)})
    client = boto3.client(service, "eu-west-1", endpoint_url="http://aws.invalid", config=config)
    client.meta.events.register("before-send", answer)
    return client, requests


def send(count=1, **options):
    client = scripted_sqs(lambda: {"MessageId": str(uuid.uuid4())})
    return [
        client.send_message(QueueUrl=ORDERS, MessageBody="x", **options)["MessageId"] for _ in range(count)
    ]


PRELUDE = """
import os, sys, threading, time, boto3, trailbeam
sqs = boto3.client("sqs", endpoint_url=sys.argv[1])
def send(body="x"):
    return sqs.send_message(QueueUrl=sys.argv[2], MessageBody=body)["MessageId"]
"""


def start_program(folder, source, *arguments, first="", **environment):
    path = folder / "program.py"
    path.write_text(first + PRELUDE + textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, path, *arguments], env=os.environ | environment, **pipes)
