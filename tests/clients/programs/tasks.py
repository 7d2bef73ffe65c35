"""Cancels calls while they are in flight, and handles messages concurrently."""

import asyncio
import json
import os
import sys

from aiobotocore.session import get_session

import trailbeam


async def forward(sqs, url, message):
    async with trailbeam.handling(message):
        await sqs.send_message(QueueUrl=url, MessageBody=json.dumps({"order": message["MessageId"]}))


async def main(idle, busy):
    place = {"endpoint_url": os.environ["SQS_URL"], "region_name": os.environ["AWS_REGION"]}
    async with get_session().create_client("sqs", **place) as sqs:
        trailbeam.instrument()
        await asyncio.gather(*(sqs.send_message(QueueUrl=busy, MessageBody="x") for _ in range(5)))
        reply = await sqs.receive_message(QueueUrl=busy, MaxNumberOfMessages=10)
        await asyncio.gather(*(forward(sqs, busy, message) for message in reply["Messages"]))

        poll = asyncio.create_task(sqs.receive_message(QueueUrl=idle, WaitTimeSeconds=20))
        await asyncio.wait([poll], timeout=0.2)
        poll.cancel()
        await asyncio.wait([poll])
        print("poll", "cancelled" if poll.cancelled() else "finished")

        send = asyncio.create_task(sqs.send_message(QueueUrl=busy, MessageBody="x"))
        sqs.meta.events.register("before-send.sqs", lambda **_: send.cancel() and None)
        await asyncio.wait([send])
        print("send", "cancelled" if send.cancelled() else "finished")
    async with get_session().create_client("sns", **place) as sns:
        topic = (await sns.create_topic(Name="asyncio"))["TopicArn"]
        await sns.publish(TopicArn=topic, Message=json.dumps({"order": "o-1"}))
        publish = asyncio.create_task(sns.publish(TopicArn=topic, Message="x"))
        sns.meta.events.register("before-send.sns", lambda **_: publish.cancel() and None)
        await asyncio.wait([publish])
    assert trailbeam.flush(60)


asyncio.run(main(*sys.argv[1:]))
