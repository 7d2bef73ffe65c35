"""Sends an order every two seconds, and handles it, until you stop it."""

import itertools
import json
import random
import time

import sandbox

import trailbeam

trailbeam.instrument(tags={"order_id": "body.order_id"})


def work(queue):
    sqs = sandbox.sqs()
    while True:
        for message in sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=20).get("Messages", []):
            with trailbeam.handling(message):
                time.sleep(random.uniform(0.05, 0.3))
            sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])


if __name__ == "__main__":
    queue = sandbox.create_queue("live-orders")
    sqs = sandbox.sqs()
    worker = sandbox.start("fulfilment@3.2.0", work, queue)
    try:
        for number in itertools.count(1):
            time.sleep(2)
            sqs.send_message(QueueUrl=queue, MessageBody=json.dumps({"order_id": f"live-{number}"}))
    finally:
        worker.terminate()
