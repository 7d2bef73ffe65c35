"""Replaces an AWS account for the examples, with helpers for queues, orders and worker processes.

It uses the emulator at EMULATOR_URL, or else starts one that lasts as long as the example.
"""

import json
import logging
import multiprocessing
import os
import sys
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

# Hides your own AWS profiles and keys, so that even an edited example cannot reach your account.
for name in [name for name in os.environ if name.startswith("AWS_") and "_LAMBDA_" not in name]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="example",
    AWS_SECRET_ACCESS_KEY="example",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
)

processes = multiprocessing.get_context("spawn")


def name_service(service):
    """Sets the service, as `name@version`, for this process and those that it starts later."""
    name, _, version = service.partition("@")
    os.environ.update(OTEL_SERVICE_NAME=name, OTEL_RESOURCE_ATTRIBUTES=f"service.version={version}")


if multiprocessing.current_process().name == "MainProcess":
    name_service("checkout@4.12.0")


def emulator_url():
    if not os.environ.get("EMULATOR_URL"):
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        os.environ["EMULATOR_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    url = os.environ["EMULATOR_URL"]
    try:
        host = urlsplit(url).hostname
        if host == "localhost" or ip_address(host).is_loopback:
            return url
    except ValueError:
        pass
    sys.exit(f"EMULATOR_URL must be on this machine, such as http://127.0.0.1:5000, not {url}")


def sqs():
    """In your own program this is `boto3.client("sqs")`."""
    return boto3.client("sqs", endpoint_url=emulator_url(), config=Config(proxies={}))


def sns():
    return boto3.client("sns", endpoint_url=emulator_url(), config=Config(proxies={}))


def subscribe(topic, queue, filter_policy=None):
    found = sqs().get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])
    attributes = {"FilterPolicy": json.dumps(filter_policy)} if filter_policy else {}
    sns().subscribe(
        TopicArn=topic, Protocol="sqs", Endpoint=found["Attributes"]["QueueArn"], Attributes=attributes
    )


def create_queue(name, dead_letter_queue=None, max_receive_count=3, **attributes):
    client = sqs()
    if dead_letter_queue:
        found = client.get_queue_attributes(QueueUrl=dead_letter_queue, AttributeNames=["QueueArn"])
        policy = {
            "deadLetterTargetArn": found["Attributes"]["QueueArn"],
            "maxReceiveCount": max_receive_count,
        }
        attributes["RedrivePolicy"] = json.dumps(policy)
    attributes = {key: str(value) for key, value in attributes.items()}
    return client.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]


def send_orders(queue, *order_ids, **options):
    client = sqs()
    for order_id in order_ids:
        sent = client.send_message(QueueUrl=queue, MessageBody=json.dumps({"order_id": order_id}), **options)
        print(f"Sent order {order_id}. See what became of it: trailbeam show {sent['MessageId']}", flush=True)


def start(service, job, *arguments):
    """Runs `job` in a process of its own, as the service `name@version`."""
    name_service(service)
    process = processes.Process(target=job, args=arguments)
    process.start()
    return process


def wait(*started):
    for process in started:
        process.join()
    if any(process.exitcode for process in started):
        sys.exit("a worker failed")


def run(service, job, *arguments):
    wait(start(service, job, *arguments))


def deny(client, operation):
    """Makes an operation fail as it does when a role lacks permission. The emulator checks no permissions."""
    refusal = {"Error": {"Code": "AccessDenied", "Message": f"not authorized to perform sqs:{operation}"}}
    answer = SimpleNamespace(status_code=403), refusal
    client.meta.events.register(f"before-call.sqs.{operation}", lambda **_: answer)
