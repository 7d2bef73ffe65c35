"""An account in moto, in regions that no other test uses, and `trailbeam sync` run against it."""

import io
import json
import zipfile
from types import SimpleNamespace

import boto3
import botocore.endpoint
import botocore.loaders
import botocore.session
import pytest

from tests.support.aws_stub import aws_stub
from tests.support.commands import run
from tests.support.server import serving
from trailbeam_server.store import open_store

REGION, OTHER_REGION, ACCOUNT = "ap-south-1", "eu-north-1", "123456789012"
SECRET = "hunter2-in-the-environment"


def arn(name, service="sqs"):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{name}"


def create_account(url):
    session = boto3.Session(region_name=REGION)
    sqs, sns, events, pipes, functions, iam = (
        session.client(name, endpoint_url=url) for name in ("sqs", "sns", "events", "pipes", "lambda", "iam")
    )
    dead = sqs.create_queue(QueueName="orders-dlq")["QueueUrl"]
    policy = json.dumps({"deadLetterTargetArn": arn("orders-dlq"), "maxReceiveCount": "3"})
    sqs.create_queue(QueueName="orders", Attributes={"VisibilityTimeout": "45", "RedrivePolicy": policy})
    mail = sqs.create_queue(QueueName="mail")["QueueUrl"]
    sqs.create_queue(QueueName="audit.fifo", Attributes={"FifoQueue": "true"})
    for queue, delay in ((dead, 0), (dead, 0), (mail, 0), (mail, 0), (mail, 0), (mail, 900)):
        sqs.send_message(QueueUrl=queue, MessageBody="x", DelaySeconds=delay)
    sqs.receive_message(QueueUrl=mail, VisibilityTimeout=40_000)

    role = iam.create_role(RoleName="sync-tests", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
    with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
        archive.writestr("app.py", "")
    functions.create_function(
        FunctionName="bill",
        Runtime="python3.12",
        Role=role,
        Handler="app.run",
        Timeout=120,
        Code={"ZipFile": code.getvalue()},
        Environment={"Variables": {"PASSWORD": SECRET}},
    )
    functions.create_event_source_mapping(EventSourceArn=arn("orders"), FunctionName="bill", BatchSize=5)
    pipes.create_pipe(
        Name="archive",
        Source=arn("audit.fifo"),
        Target=arn("function:bill", "lambda"),
        RoleArn=role,
        SourceParameters={"FilterCriteria": {"Filters": [{"Pattern": "{}"}]}},
        TargetParameters={"InputTemplate": SECRET},
    )

    topic = sns.create_topic(Name="shop")["TopicArn"]
    sns.subscribe(
        TopicArn=topic, Protocol="sqs", Endpoint=arn("orders"), Attributes={"RawMessageDelivery": "true"}
    )
    sns.subscribe(
        TopicArn=topic, Protocol="sqs", Endpoint=arn("mail"), Attributes={"FilterPolicy": '{"a": ["b"]}'}
    )
    sns.subscribe(TopicArn=topic, Protocol="email", Endpoint="someone@example.invalid")
    abroad = session.client("sns", OTHER_REGION, endpoint_url=url)
    abroad.subscribe(
        TopicArn=abroad.create_topic(Name="far")["TopicArn"], Protocol="sqs", Endpoint=arn("orders")
    )

    events.create_event_bus(Name="shop")
    events.put_rule(Name="paid", EventBusName="shop", EventPattern='{"source": ["pay"]}', State="DISABLED")
    targets = [{"Id": "1", "Arn": arn("orders")}, {"Id": "2", "Arn": arn("mail"), "InputPath": "$.detail"}]
    events.put_targets(Rule="paid", EventBusName="shop", Targets=targets)


@pytest.fixture(scope="session")
def stub_with_account(moto_url):
    create_account(moto_url)
    with aws_stub(moto_url) as stub:
        yield stub


@pytest.fixture(scope="session")
def models():
    """botocore's service models. Each session would otherwise load them again, which takes most of a test."""
    return botocore.loaders.create_loader()


@pytest.fixture
def aws(stub_with_account, models, monkeypatch):
    """The stub. Its `waits` are those of botocore's back-off, which take no time."""
    stub = stub_with_account
    stub.calls, stub.waits, stub.answers = [], [], {"sqs:ListMessageMoveTasks": {}}
    monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    monkeypatch.setattr(botocore.endpoint, "time", SimpleNamespace(sleep=stub.waits.append))
    monkeypatch.setattr(botocore.session, "create_loader", lambda _: models)
    return stub


@pytest.fixture
def api(tmp_path, monkeypatch):
    with open_store(str(tmp_path / "store.db")) as store, serving(store) as client:
        client.store = store
        monkeypatch.setenv("TRAILBEAM_ENDPOINT", client.url)
        yield client


@pytest.fixture
def sync(aws, api):
    return lambda *flags: run("sync", *flags)


@pytest.fixture
def rows(api):
    return lambda: {row["name"]: row for row in api.get("/api/queues").json()["queues"]}
