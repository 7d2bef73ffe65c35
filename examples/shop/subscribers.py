"""Two consumers of the topic that announces each paid order. Only one takes orders from every country."""

import json

import trailbeam

FILTER_POLICIES = {"shop-receipts": None, "shop-shipping": {"country": ["DE", "FR", "NL"]}}


def drain(sqs, queue):
    while batch := sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages"):
        for message in batch:
            with trailbeam.handling(message):
                # SNS wraps what was published in an envelope.
                json.loads(json.loads(message["Body"])["Message"])
        entries = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(batch)]
        sqs.delete_message_batch(QueueUrl=queue, Entries=entries)
