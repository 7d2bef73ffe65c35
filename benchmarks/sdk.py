"""The SDK's cost beside OpenTelemetry's botocore instrumentation: `python -m benchmarks.sdk`.

HTTP to AWS is stubbed. Both export over HTTP to a sink in another process. Times are CPU times, the
variants take turns call by call, and each figure is the median over the rounds.
"""

import argparse
import functools
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from email.utils import formatdate
from pathlib import Path
from statistics import median

import boto3
import psutil
from botocore.awsrequest import AWSResponse
from botocore.client import BaseClient

import trailbeam
from tests.support.collector import Collector, http_answer
from tests.support.runtime_api import sqs_event
from trailbeam._export.http import TIMEOUT_S

QUEUE = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"
TOPIC = "arn:aws:sns:us-east-1:123456789012:orders"
BODY = '{"order": "o-1"}'
# One full batch of OpenTelemetry's exporter.
CALLS = 512
MESSAGES_PER_CALL = {"send": 1, "receive 10": 10, "delete 10": 10}

COLD_START = """
import time, botocore.client
began = time.process_time()
{}
print(time.process_time() - began)
"""
COLD_OPENTELEMETRY = """
import opentelemetry.sdk.trace.export, opentelemetry.exporter.otlp.proto.http.trace_exporter
"""
COLD_TRAILBEAM = f"""
import trailbeam
trailbeam.aws_lambda.wrap(lambda event, context: None)({sqs_event("m")!r}, None)
"""


class Body(bytes):
    def stream(self):
        yield bytes(self)


def new_message():
    message = {
        "MessageId": str(uuid.uuid4()),
        "ReceiptHandle": os.urandom(206).hex(),
        "Body": BODY,
        "MD5OfBody": os.urandom(16).hex(),
    }
    now = str(time.time_ns() // 1_000_000)
    system = {"ApproximateReceiveCount": "1", "SentTimestamp": now, "ApproximateFirstReceiveTimestamp": now}
    return message | {"Attributes": system | {"SenderId": "AIDAEXAMPLE"}}


@functools.lru_cache(maxsize=1)
def response_headers(now):
    return {"Date": formatdate(now, usegmt=True)}


def new_client(service="sqs"):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client(service, "us-east-1", endpoint_url="http://aws.invalid", **keys)


def in_sns_envelope(message):
    envelope = {"Type": "Notification", "MessageId": str(uuid.uuid4()), "TopicArn": TOPIC, "Message": BODY}
    return message | {"Body": json.dumps(envelope | {"Signature": os.urandom(350).hex()}, indent=2)}


def stubbed_client(service, replies):
    client = new_client(service)
    # Each client has a class of its own, which keeps this hook when botocore gets another.
    type(client)._make_api_call = vars(BaseClient)["_make_api_call"]
    for operation, reply in replies.items():
        body = Body((reply if isinstance(reply, str) else json.dumps(reply)).encode())
        client.meta.events.register(
            f"before-send.*.{operation}",
            lambda body=body, **_: AWSResponse("", 200, response_headers(int(time.time())), body),
        )
    return client


def stubbed_calls(messages):
    entries = [
        {"Id": str(n), "ReceiptHandle": message["ReceiptHandle"]} for n, message in enumerate(messages)
    ]
    replies = {
        "SendMessage": {"MessageId": messages[0]["MessageId"], "MD5OfMessageBody": messages[0]["MD5OfBody"]},
        "ReceiveMessage": {"Messages": messages},
        "DeleteMessageBatch": {"Successful": [{"Id": entry["Id"]} for entry in entries]},
    }
    sqs = stubbed_client("sqs", replies)
    subscribed = stubbed_client("sqs", {"ReceiveMessage": {"Messages": list(map(in_sns_envelope, messages))}})
    published = f"<R><PublishResult><MessageId>{uuid.uuid4()}</MessageId></PublishResult></R>"
    sns = stubbed_client("sns", {"Publish": published})
    events = stubbed_client("events", {"PutEvents": {"Entries": [{"EventId": str(uuid.uuid4())}]}})
    return {
        "send": lambda: sqs.send_message(QueueUrl=QUEUE, MessageBody=BODY),
        "Publish": lambda: sns.publish(TopicArn=TOPIC, Message=BODY),
        "PutEvents": lambda: events.put_events(
            Entries=[{"Source": "shop", "DetailType": "paid", "Detail": BODY}]
        ),
        "receive 10 from SNS": lambda: subscribed.receive_message(QueueUrl=QUEUE, MaxNumberOfMessages=10),
        "receive 10": lambda: sqs.receive_message(QueueUrl=QUEUE, MaxNumberOfMessages=10),
        "delete 10": lambda: sqs.delete_message_batch(QueueUrl=QUEUE, Entries=entries),
    }


class Variant:
    """A client that keeps the hook that is now in botocore, and the threads that were started for it."""

    claimed = frozenset([threading.main_thread()])

    def __init__(self, messages, flush=lambda: True):
        self.calls, self.flush = stubbed_calls(messages), flush
        self.calls["send"]()
        self.threads = set(threading.enumerate()) - Variant.claimed
        Variant.claimed |= self.threads

    def background_ns(self):
        return sum(time.clock_gettime_ns(time.pthread_getcpuclockid(thread.ident)) for thread in self.threads)


def play_round(variants, operation, shuffler):
    """Returns each variant's mean µs per call, in the caller and in all threads.

    The variants take turns call by call, so that other load on the machine affects them equally.
    """
    caller = dict.fromkeys(variants, 0)
    background = {name: -variant.background_ns() for name, variant in variants.items()}
    for _ in range(CALLS):
        for name in shuffler.sample(list(variants), len(variants)):
            call, began = variants[name].calls[operation], time.thread_time_ns()
            call()
            caller[name] += time.thread_time_ns() - began
    for name, variant in variants.items():
        began = time.thread_time_ns()
        assert variant.flush()
        background[name] += time.thread_time_ns() - began + variant.background_ns()
    return {
        name: (caller[name] / CALLS / 1000, (caller[name] + background[name]) / CALLS / 1000)
        for name in variants
    }


def measure_calls(endpoint, rounds):
    """Returns the added µs for each call, as {variant: {operation: (in the caller, in the whole process)}}.

    The receive asks for no attributes, so only Trailbeam's replies hold them, and it pays for their parsing.
    """
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.botocore import BotocoreInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    plain, messages = vars(BaseClient)["_make_api_call"], [new_message() for _ in range(10)]
    unasked = [{key: message[key] for key in message if key != "Attributes"} for message in messages]
    variants = {"bare": Variant(unasked)}
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    BotocoreInstrumentor().instrument(tracer_provider=provider)
    variants["opentelemetry"] = Variant(unasked, provider.force_flush)
    BaseClient._make_api_call = plain
    trailbeam.instrument(endpoint=endpoint)
    variants["trailbeam"] = Variant(messages, trailbeam.flush)

    added, shuffler = {name: {} for name in variants}, random.Random(1)
    for operation in [*MESSAGES_PER_CALL, "receive 10 from SNS"]:
        _warm_up, *turns = [play_round(variants, operation, shuffler) for _ in range(rounds + 1)]
        for name in variants:
            added[name][operation] = [
                median(turn[name][n] - turn["bare"][n] for turn in turns) for n in (0, 1)
            ]
    return added


def measure_publishes(endpoint, rounds, settings):
    """Returns the µs that a send and each kind of publish add to the caller's median call."""
    messages = [new_message()]
    bare = stubbed_calls(messages)
    trailbeam.instrument(endpoint=endpoint, **settings)
    recorded, shuffler = stubbed_calls(messages), random.Random(1)
    names = "send", "Publish", "PutEvents"
    times = {side[name]: [] for name in names for side in (bare, recorded)}
    for _ in range(rounds):
        for _ in range(CALLS):
            for call in shuffler.sample(list(times), len(times)):
                began = time.thread_time_ns()
                call()
                times[call].append((time.thread_time_ns() - began) / 1000)
        assert trailbeam.flush()
    return {name: median(times[recorded[name]]) - median(times[bare[name]]) for name in names}


def with_large_tags():
    return new_message() | {"Body": json.dumps([os.urandom(500).hex() for _ in range(32)])}


def measure_memory(endpoint, messages, hanging, make_message=new_message, tags=None):
    """Returns the most MB of resident memory added in each quarter of the receives, with no deletes.

    If the server is hanging, each quarter outlasts a request's timeout, after which the exporter packs what
    has gathered.
    """
    sqs, answer = new_client(), AWSResponse("", 200, {}, None)
    sqs.meta.events.register(
        "before-call.sqs", lambda **_: (answer, {"Messages": [make_message() for _ in range(10)]})
    )
    sqs.receive_message(QueueUrl=QUEUE)
    process, growth = psutil.Process(), []
    before = process.memory_info().rss
    trailbeam.instrument(endpoint=endpoint, tags=tags)
    for _ in range(4):
        peak, calls, until = 0, 0, time.monotonic() + (TIMEOUT_S + 1 if hanging else 0)
        while calls < messages // 40 or time.monotonic() < until:
            if calls >= messages // 40:
                time.sleep(0.1)
            sqs.receive_message(QueueUrl=QUEUE)
            peak, calls = max(peak, process.memory_info().rss), calls + 1
        growth.append((peak - before) / 1e6)
    return growth


def measure_cold_start(environment, rounds):
    def run(source):
        command = [sys.executable, "-c", COLD_START.format(source)]
        return 1000 * float(subprocess.check_output(command, env=environment))

    _warm_up, *turns = [(run(COLD_TRAILBEAM), run(COLD_OPENTELEMETRY)) for _ in range(rounds + 1)]
    return [median(times) for times in zip(*turns, strict=True)]


def in_new_process(measure, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def report(what, ours, theirs, unit, target):
    met = ours / theirs <= target
    figures = f"{ours:6.1f} {unit} against {theirs:6.1f} {unit}  ratio {ours / theirs:.2f}"
    print(f"{what:<42}{figures}  target {target:.2f}  {'met' if met else 'MISSED'}", flush=True)


def report_calls(sink, options):
    added = in_new_process(measure_calls, sink.url, options.rounds)
    ours, theirs = added["trailbeam"], added["opentelemetry"]
    for operation in ours:
        report(f"added to the caller, {operation}", ours[operation][0], theirs[operation][0], "µs", 0.25)
    totals = [
        sum(side[name][1] / count for name, count in MESSAGES_PER_CALL.items()) for side in (ours, theirs)
    ]
    report("all CPU added per message", *totals, "µs", 0.25)


def report_publishes(sink, options):
    for note, settings in [("", {}), (", with a key and a tag", {"hash_key": "k", "tags": "id=body.order"})]:
        added = in_new_process(measure_publishes, sink.url, options.rounds, settings)
        for name in ("Publish", "PutEvents"):
            report(f"{name} to send{note}", added[name], added["send"], "µs", 1.5)


def report_cold_start(sink, options):
    """Measures with bytecode, as pip and `make layer` ship it, and without, as some other tools do."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TRAILBEAM_ENDPOINT": sink.url, "PYTHONPYCACHEPREFIX": cache}
        times = measure_cold_start(environment | {"PYTHONDONTWRITEBYTECODE": ""}, options.rounds)
        report("cold start and first invocation", *times, "ms", 0.4)
        for libraries in (sysconfig.get_path("purelib"), Path(__file__).resolve().parents[1] / "packages"):
            shutil.rmtree(f"{cache}{libraries}")
        times = measure_cold_start(environment | {"PYTHONDONTWRITEBYTECODE": "1"}, options.rounds)
        report("the same, with no bytecode in the zip", *times, "ms", 0.4)


def report_growth(state, growth):
    quarters = ", ".join(f"{megabytes:.1f}" for megabytes in growth)
    print(f"  server {state:<15}{quarters} MB  target 30  {'met' if max(growth) < 30 else 'MISSED'}")


def report_memory(sink, options):
    print(f"most memory added in each quarter of {options.receives:,} receives that are never deleted")
    for state, answer in [("up", None), ("answering 503", http_answer(503)), ("hanging", None)]:
        sink.answer = answer
        if state == "hanging":
            sink.hang()
        report_growth(state, in_new_process(measure_memory, sink.url, options.receives, state == "hanging"))
    print("the same for 11,000 receives, each with 32 tag values of 1 kB")
    growth = in_new_process(measure_memory, sink.url, 11_000, True, with_large_tags, "key=body[*]")
    report_growth("hanging", growth)
    sink.recover()


def main():
    parts = {
        "calls": report_calls,
        "publishes": report_publishes,
        "cold-start": report_cold_start,
        "memory": report_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--receives", type=int, default=1_000_000)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("AWS_", "OTEL_", "TRAILBEAM_"))]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with Collector() as sink:
        sink.requests = sink.bodies = deque(maxlen=0)
        for name in [options.only] if options.only else parts:
            parts[name](sink, options)


if __name__ == "__main__":
    main()
