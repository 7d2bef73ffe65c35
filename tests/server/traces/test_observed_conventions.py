"""Which messages a stock span names, in each language's conventions."""

import pytest

from tests.support.stock import decoded, java, stock_span
from tests.support.traces import in_protobuf, request_of
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of

URL = "https://sqs.eu-west-1.amazonaws.com/123456789012/orders"
ARN = "arn:aws:sqs:eu-west-1:123456789012:orders"
PLACED, UNPLACED = ("orders", "eu-west-1", "123456789012"), ("orders", "", "")
ID = {"messaging.message.id": "m"}
NEW = {"messaging.system": "aws_sqs", "messaging.destination.name": "orders"}
OLD = {"messaging.system": "aws.sqs", "messaging.destination": "orders", "messaging.url": URL}

CASES = {
    "java send": ("orders publish", "producer", NEW | ID | {"aws.sqs.queue.url": URL}, [], "send", PLACED),
    "java process": (
        "orders process",
        "consumer",
        NEW | ID | {"rpc.method": "ReceiveMessage", "url.full": "https://sqs.eu-west-1.amazonaws.com/"},
        [],
        "process",
        UNPLACED,
    ),
    "java new receive": (
        "receive orders",
        "client",
        NEW | {"messaging.operation.type": "receive"},
        [ID],
        "receive",
        UNPLACED,
    ),
    "java lambda": (
        "aws:sqs process",
        "consumer",
        {"messaging.system": "aws_sqs"},
        [ID | {"messaging.destination.name": ARN}],
        "process",
        PLACED,
    ),
    "java lambda, no queue": (
        "aws:sqs process",
        "consumer",
        NEW | ID | {"messaging.destination.name": "aws:sqs"},
        [],
        "process",
        ("an unknown queue", "", ""),
    ),
    "go, with an ID added": (
        "SQS.SendMessage",
        "client",
        ID | {"messaging.system": "aws_sqs", "server.address": URL},
        [],
        "send",
        PLACED,
    ),
    "dotnet send": ("SQS.SendMessage", "client", NEW | ID | {"aws.sqs.queue.url": URL}, [], "send", PLACED),
    "js receive": ("orders receive", "consumer", NEW | {"url.full": URL}, [ID], "receive", PLACED),
    "js lambda": ("process orders", "consumer", NEW | {"aws.sqs.queue.url": URL}, [ID], "process", PLACED),
    "botocore receive": ("SQS.ReceiveMessage", "client", OLD | ID, [], "receive", PLACED),
    "botocore batch": ("SQS.SendMessageBatch", "client", OLD | ID, [], "send", PLACED),
    "boto3sqs process": ("orders process", "consumer", OLD | ID, [{}], "process", PLACED),
    "ruby, with an ID added": (
        "SQS.ReceiveMessage.orders.Receive",
        "consumer",
        OLD | ID,
        [],
        "receive",
        PLACED,
    ),
    "newest": (
        "process orders",
        "consumer",
        ID | {"messaging.system.name": "aws.sqs", "messaging.destination.name": URL},
        [],
        "process",
        PLACED,
    ),
    "settle": (
        "delete orders",
        "client",
        NEW | ID | {"messaging.operation.type": "settle"},
        [],
        "other",
        UNPLACED,
    ),
}


@pytest.mark.parametrize(
    ("name", "kind", "attributes", "links", "operation", "queue"), CASES.values(), ids=CASES
)
def test_each_convention_gives_the_operation_and_the_queue(name, kind, attributes, links, operation, queue):
    [step] = decoded(stock_span(name, 0, attributes, kind, links=links)).observed
    assert (step.message_id, step.operation, (step.queue, step.region, step.account)) == (
        "m",
        operation,
        queue,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        NEW,
        ID,
        ID | {"messaging.system": "kafka"},
        ID | {"messaging.system": "aws.sns"},
        *(NEW | {"messaging.message.id": bad} for bad in (7, " ", ["m"], "m\0", "m" * 300)),
    ],
)
def test_a_span_that_names_no_sqs_message_is_only_kept_in_its_trace(attributes):
    batch = decoded(stock_span("orders process", 0, attributes))
    assert (batch.observed, len(batch.arrivals), batch.rejected) == ([], 1, 0)


def test_a_batch_span_is_observed_once_for_each_message_and_gives_none_its_tags():
    links = [{"messaging.message.id": each} for each in "aba"]
    span = stock_span("process orders", 0, NEW | {"trailbeam.tag.order": "o-1"}, links=links, error="Boom")
    steps = decoded(span).observed
    assert [(each.message_id, each.batch_size, each.error_type, each.tags) for each in steps] == [
        ("a", 2, "Boom", ()),
        ("b", 2, "Boom", ()),
    ]


def test_nothing_is_observed_without_keep_traces():
    batch = batch_of(in_protobuf(request_of([java("process", "m", 0)])), PROTOBUF)
    assert (batch.observed, batch.ignored) == ([], 1)
