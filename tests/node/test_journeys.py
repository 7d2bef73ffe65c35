"""One order, published through moto in one language and handled in the other, as the real server tells it."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import boto3
import botocore.loaders
import botocore.session
import pytest

import trailbeam
from tests.node.programs import run_module
from tests.support.commands import run
from tests.support.server import serving
from trailbeam_server.store import open_store

ACCOUNT = "123456789012"
SETTINGS = {"TRAILBEAM_HASH_KEY": "secret", "TRAILBEAM_TAGS": "order_id=body.order"}
SUBSCRIPTIONS = {
    "billing": {},
    "shipping": {"RawMessageDelivery": "true"},
    "gifts": {"FilterPolicy": '{"kind": ["gift"]}'},
    "archive": {},  # nothing consumes it
    "mail": {},  # its consumer stops before the publish
    "locked": {},  # SNS may not send to it
}
RULES = {"ledger": "billed", "refunds": "refunded"}
POLLED = ["billing", "shipping", "gifts", "ledger", "refunds", "locked"]

NODE_CLIENTS = """
import { EventBridge } from "@aws-sdk/client-eventbridge";
import { SNS } from "@aws-sdk/client-sns";
const [sns, events] = [SNS, EventBridge].map((Client) => new Client({ endpoint: process.env.SQS_URL }));
const event = (DetailType, order) => ({
  Entries: [{ EventBusName: "shop", Source: "shop", DetailType, Detail: JSON.stringify({ order }) }],
});
trailbeam.instrument();
"""
NODE_PUBLISHER = """
await sqs.receiveMessage({ QueueUrl: given.urls.mail });
report((await sns.publish({ TopicArn: given.topic, Message: '{"order": "o-1"}' })).MessageId);
await sns.publish({ TopicArn: `${given.topic}-typo`, Message: '{"order": "o-2"}' }).catch(() => {});
await events.putEvents(event("viewed", "o-3"));
"""
NODE_CONSUMER = """
for (const name of given.polled) {
  const QueueUrl = given.urls[name];
  const WaitTimeSeconds = name === "locked" ? 1 : 0;
  const { Messages = [] } = await sqs.receiveMessage({ QueueUrl, WaitTimeSeconds });
  for (const message of Messages) {
    await trailbeam.handling(message, async () => {
      if (name === "billing") await events.putEvents(event("billed", "o-1"));
      await sqs.deleteMessage({ QueueUrl, ReceiptHandle: message.ReceiptHandle });
    });
  }
}
"""


def event(detail_type, order):
    entry = {"EventBusName": "shop", "Source": "shop", "DetailType": detail_type}
    return {"Entries": [entry | {"Detail": json.dumps({"order": order})}]}


@contextmanager
def recording(service):
    trailbeam.instrument(service_name=service)
    try:
        yield
    finally:
        trailbeam.uninstrument()


def publish_in_python(aws):
    with recording("shop"):
        aws.sqs.receive_message(QueueUrl=aws.urls["mail"])
        published = aws.sns.publish(TopicArn=aws.topic, Message='{"order": "o-1"}')
        with pytest.raises(aws.sns.exceptions.NotFoundException):
            aws.sns.publish(TopicArn=f"{aws.topic}-typo", Message='{"order": "o-2"}')
        aws.events.put_events(**event("viewed", "o-3"))
    return published["MessageId"]


def consume_in_python(aws):
    with recording("worker"):
        for name in POLLED:
            url = aws.urls[name]
            reply = aws.sqs.receive_message(QueueUrl=url, WaitTimeSeconds=1 if name == "locked" else 0)
            for message in reply.get("Messages", []):
                with trailbeam.handling(message):
                    if name == "billing":
                        aws.events.put_events(**event("billed", "o-1"))
                    aws.sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])


def run_in_node(aws, source, service):
    given = {"urls": aws.urls, "topic": aws.topic, "polled": POLLED}
    return run_module(NODE_CLIENTS + source, aws.url, given, OTEL_SERVICE_NAME=service)


def publish_in_node(aws):
    return run_in_node(aws, NODE_PUBLISHER, "shop")[0]


def consume_in_node(aws):
    run_in_node(aws, NODE_CONSUMER, "worker")


def create_shop(url, region):
    sqs, sns, events = (boto3.client(name, region, endpoint_url=url) for name in ("sqs", "sns", "events"))
    urls = {name: sqs.create_queue(QueueName=name)["QueueUrl"] for name in [*SUBSCRIPTIONS, *RULES]}
    arns = {name: f"arn:aws:sqs:{region}:{ACCOUNT}:{name}" for name in urls}
    topic = sns.create_topic(Name="orders")["TopicArn"]
    for name, attributes in SUBSCRIPTIONS.items():
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arns[name], Attributes=attributes)
    events.create_event_bus(Name="shop")
    for name, detail_type in RULES.items():
        events.put_rule(
            Name=name, EventBusName="shop", EventPattern=json.dumps({"detail-type": [detail_type]})
        )
        events.put_targets(Rule=name, EventBusName="shop", Targets=[{"Id": "1", "Arn": arns[name]}])
    return SimpleNamespace(url=url, sqs=sqs, sns=sns, events=events, urls=urls, topic=topic)


def sync():
    done = run("sync")
    assert done.status == 0, done.err


# Each has a region of its own in moto, so that `sync` finds no other test's queues.
@pytest.fixture(
    scope="module",
    params=[
        (publish_in_python, consume_in_node, "ca-central-1"),
        (publish_in_node, consume_in_python, "sa-east-1"),
    ],
    ids=["python to node", "node to python"],
)
def shop(request, moto_url, tmp_path_factory):
    publish, consume, region = request.param
    aws, models = create_shop(moto_url, region), botocore.loaders.create_loader()
    with open_store(str(tmp_path_factory.mktemp("journeys") / "store.db")) as store, serving(store) as api:

        def journey(**query):
            return api.get("/api/journey", params=query).raise_for_status().json()

        with pytest.MonkeyPatch.context() as patch:
            places = {
                "TRAILBEAM_ENDPOINT": api.url,
                "AWS_ENDPOINT_URL": moto_url,
                "AWS_DEFAULT_REGION": region,
            }
            for name, value in (SETTINGS | places).items():
                patch.setenv(name, value)
            # Each `sync` would otherwise load botocore's service models again.
            patch.setattr(botocore.session, "create_loader", lambda _: models)
            sync()
            publish_id = publish(aws)
            # moto enforces no queue policy, so the copy that SNS could not deliver is removed unrecorded.
            aws.sqs.purge_queue(QueueUrl=aws.urls["locked"])
            consume(aws)
            before_second_sync = journey(id=publish_id)
            sync()
        yield SimpleNamespace(
            api=api, journey=journey, publish_id=publish_id, before_second_sync=before_second_sync
        )
        assert api.get("/api/health").json()["ingest"]["rejected"] == 0


def by_destination(journey):
    nodes = {node["destination"]: node for node in journey["nodes"]}
    assert len(nodes) == len(journey["nodes"])
    return nodes


def test_each_copy_hangs_under_its_publish_by_the_best_link(shop):
    nodes = by_destination(shop.journey(tag_value="o-1"))
    names = {node["id"]: name for name, node in nodes.items()}

    assert {
        name: (node["type"], names.get(node["parent"]), node["link"], node["certainty"])
        for name, node in nodes.items()
        if node["type"] != "missing"
    } == {
        "orders": ("publish", None, None, None),
        "billing": ("message", "orders", "envelope", "proven"),
        "shipping": ("message", "orders", "body", "possible"),
        "shop": ("publish", "billing", "sent_while_handling", "proven"),
        "ledger": ("message", "shop", "envelope", "proven"),
    }
    assert nodes["orders"]["id"] == shop.publish_id
    assert {nodes[name]["work_status"] for name in ("billing", "shipping", "ledger")} == {"done"}


def test_each_queue_without_a_copy_says_why(shop):
    journey = shop.journey(tag_key="order_id", tag_value="o-1")
    missing = {name: node for name, node in by_destination(journey).items() if node["type"] == "missing"}

    assert {name: (node["reason_code"], node["work_status"]) for name, node in missing.items()} == {
        "archive": ("not_observable", "unknown"),
        "gifts": ("probably_filtered", "unknown"),
        "refunds": ("probably_filtered", "unknown"),
        "mail": ("probably_waiting", "pending"),
        "locked": ("never_arrived", "lost"),
    }
    assert json.loads(missing["gifts"]["filter_policy"]) == {"kind": ["gift"]}
    assert journey["work_status"] == "lost"


def test_a_copy_is_not_called_lost_until_sync_has_seen_the_subscription_again(shop):
    locked = by_destination(shop.before_second_sync)["locked"]

    assert (locked["reason_code"], locked["work_status"]) == ("no_copy", "unknown")


def test_a_copy_that_never_arrived_is_a_problem(shop):
    problems = shop.api.get("/api/problems").json()["problems"]

    assert [each["queue"] for each in problems if each["code"] == "publish_not_delivered"] == ["locked"]


def test_every_id_in_a_journey_finds_the_same_one(shop):
    nodes = shop.journey(tag_value="o-1")["nodes"]

    for start in (node["id"] for node in nodes if node["type"] != "missing"):
        assert [node["id"] for node in shop.journey(id=start)["nodes"]] == [node["id"] for node in nodes]


def test_a_publish_that_raised_is_found_by_its_tag(shop):
    journey = shop.journey(tag_value="o-2")

    (node,) = journey["nodes"]
    assert (node["destination"], node["error_type"], journey["work_status"]) == (
        "orders-typo",
        "NotFound",
        "lost",
    )


def test_an_event_that_matched_no_rule_is_found_by_its_tag(shop):
    journey = shop.journey(tag_value="o-3")

    assert {name: node["reason_code"] for name, node in by_destination(journey).items()} == {
        "shop": None,
        "ledger": "probably_filtered",
        "refunds": "probably_filtered",
    }
    assert journey["work_status"] == "unknown"
