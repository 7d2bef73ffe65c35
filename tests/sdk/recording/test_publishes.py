import copy
import json
import os
from contextlib import nullcontext

import pytest
from botocore import xform_name
from botocore.exceptions import ClientError, ParamValidationError
from opentelemetry.instrumentation.utils import suppress_instrumentation

import trailbeam
from tests.sdk.fixtures import ORDERS, scripted_client, send
from tests.support.cases import FOLDER, expand, shared_cases
from tests.support.collector import http_answer
from tests.support.processes import eventually
from tests.support.runtime_api import sqs_event

FIELDS = json.loads((FOLDER / "publishes.json").read_text())["fields"]
TOPIC = "arn:aws:sns:eu-west-1:123456789012:orders"
ACCEPTED = 200, "<R><PublishResult><MessageId>p-1</MessageId></PublishResult></R>"
EVENT = {"Source": "shop", "DetailType": "placed", "Detail": "{}"}


def summary(span):
    tags = {
        key.removeprefix("trailbeam.tag."): value for key, value in span.attributes.items() if ".tag." in key
    }
    found = {name: span[attribute] for name, attribute in FIELDS.items()} | {"tags": tags}
    return {name: value for name, value in found.items() if value}


@pytest.mark.parametrize("case", shared_cases("publishes"))
def test_each_entry_becomes_a_span_and_the_request_stays_the_same(collector, case):
    case = expand(case)
    service, method = "events" if case["operation"] == "PutEvents" else "sns", xform_name(case["operation"])
    client, requests = scripted_client(service, *case["replies"])
    plain, plain_requests = scripted_client(service, case["replies"][-1])
    params = copy.deepcopy(case["input"])
    for each in (plain, client):
        with pytest.raises(ClientError) if case.get("raises") else nullcontext():
            getattr(each, method)(**params)
        trailbeam.instrument(**{name: case.get(name) for name in ("tags", "hash_key", "queues")})
    assert trailbeam.flush(60)

    assert list(map(summary, collector.spans("publish"))) == case["spans"]
    assert {span.scope for span in collector.spans("publish")} <= {"trailbeam.publish"}
    assert params == case["input"]
    assert requests[0].body == plain_requests[0].body
    assert requests[0].headers.keys() == plain_requests[0].headers.keys()


def test_other_services_with_the_same_operation_names_are_not_recorded(recorded):
    iot, _ = scripted_client("iot-data", (200, "{}"))
    iot.publish(topic="orders")
    personalize, _ = scripted_client("personalize-events", (200, "{}"))
    personalize.put_events(trackingId="t", sessionId="s", eventList=[{"eventType": "x", "sentAt": 0}])

    assert recorded("publish") == []


@pytest.mark.parametrize(
    ("service", "method", "params", "spans"),
    [
        ("sns", "publish", {"TopicArn": TOPIC, "Message": {"order": "o-1"}}, 1),
        ("sns", "publish", {"TopicArn": None, "Message": "x"}, 0),
        ("sns", "publish_batch", {"TopicArn": TOPIC, "PublishBatchRequestEntries": ["x", {}]}, 1),
        ("sns", "publish_batch", {"TopicArn": TOPIC}, 0),
        ("events", "put_events", {"Entries": [{"Detail": {}, "EventBusName": 1, "Source": {1}}, None]}, 1),
        ("events", "put_events", {"Entries": EVENT}, 0),
    ],
)
def test_a_call_that_botocore_refuses_is_an_error(collector, service, method, params, spans):
    trailbeam.instrument(tags="order=body.order", hash_key="secret")
    client, _ = scripted_client(service, ACCEPTED)
    with pytest.raises(ParamValidationError):
        getattr(client, method)(**params)
    assert trailbeam.flush(60)

    results = [(span["trailbeam.result"], span["error.type"]) for span in collector.spans("publish")]
    assert results == [("error", "ParamValidationError")] * spans


def test_an_interrupted_publish_may_have_reached_sns(recorded):
    sns, _ = scripted_client("sns", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        sns.publish(TopicArn=TOPIC, Message="x")

    assert [span["trailbeam.result"] for span in recorded("publish")] == ["unknown"]


def test_a_publish_names_the_message_being_handled_and_takes_its_place_in_the_ticks(recorded):
    sns, _ = scripted_client("sns", ACCEPTED)
    with trailbeam.handling({"MessageId": "m", "ReceiptHandle": "h"}, queue=ORDERS):
        sns.publish(TopicArn=TOPIC, Message="x")
        send()

    (publish,), (sent,) = recorded("publish"), recorded("send")
    assert publish["trailbeam.parent_message_id"] == "m"
    assert publish["trailbeam.order.scope"] == sent["trailbeam.order.scope"]
    assert publish["trailbeam.order.returned"] < sent["trailbeam.order.issued"]


def test_a_function_delivers_its_publishes_before_it_replies(collector):
    events, _ = scripted_client("events", (200, '{"Entries": [{"EventId": "e-1"}]}'))
    context = type("Context", (), {"aws_request_id": "request-1"})
    trailbeam.aws_lambda.wrap(lambda *_: events.put_events(Entries=[EVENT]))(sqs_event("m"), context)

    (span,) = collector.spans("publish")
    assert (span["faas.invocation_id"], span["trailbeam.parent_message_id"]) == ("request-1", "m")


def test_nothing_is_recorded_while_suppressed_or_after_uninstrument(collector):
    trailbeam.instrument()
    sns, _ = scripted_client("sns", ACCEPTED)
    sns.publish(TopicArn=TOPIC, Message="recorded")
    with suppress_instrumentation():
        sns.publish(TopicArn=TOPIC, Message="x")
    trailbeam.uninstrument()
    sns.publish(TopicArn=TOPIC, Message="x")

    assert trailbeam.flush(60)
    assert len(collector.spans("publish")) == 1


def test_lost_publishes_are_reported_under_no_queue(collector, recorded):
    collector.answer = http_answer(400)
    sns, _ = scripted_client("sns", ACCEPTED)
    sns.publish(TopicArn=TOPIC, Message="x")
    sns.publish(TopicArn=TOPIC, Message="x")
    assert not trailbeam.flush(60)
    collector.recover()
    trailbeam.flush(60)

    (loss,) = collector.spans("loss")
    assert loss["messaging.destination.name"] is None
    assert [loss[f"trailbeam.lost.{name}"] for name in ("cause", "spans", "publishes")] == ["refused", 0, 2]


def test_entries_that_join_the_callers_list_during_the_call_are_not_recorded(recorded):
    events, _ = scripted_client("events", (200, '{"Entries": [{"EventId": "e-1"}]}'))
    pending = [EVENT]
    events.meta.events.register("after-call", lambda **_: pending.append(EVENT))
    events.put_events(Entries=pending)

    assert [(span["messaging.message.id"], span["trailbeam.result"]) for span in recorded("publish")] == [
        ("e-1", "ok")
    ]


def test_published_messages_take_no_room_in_the_buffer(collector):
    trailbeam.instrument(hash_key="secret", buffer_mb=0.3)
    collector.hang()
    sns, _ = scripted_client("sns", ACCEPTED)
    sns.publish(TopicArn=TOPIC, Message="x")
    eventually(collector.exports)
    for _ in range(30):
        sns.publish(TopicArn=TOPIC, Message=os.urandom(8000).hex())
    collector.recover()

    assert trailbeam.flush(60)
    assert len({span["trailbeam.body_fingerprint"] for span in collector.spans("publish")}) == 31
