"""What links a message to its origin: the IDs in its envelope, and the fingerprint of its body."""

import hashlib
import json

import pytest

import trailbeam
from tests.sdk.fixtures import ORDERS, hashed, scripted_sqs
from tests.support.cases import expand, shared_cases
from tests.support.runtime_api import sqs_record
from trailbeam._sqs.aws_envelopes import HEAD_CHARS, TAIL_CHARS, cut_excerpts

FINGERPRINT = "trailbeam.body_fingerprint"
ENVELOPE = "trailbeam.envelope."


def invoke(*records):
    trailbeam.aws_lambda.wrap(lambda *_: None)({"Records": list(records)}, None)


def test_receives_carry_the_ids_of_a_real_envelope_and_of_nothing_else(recorded):
    cases = [expand(case.values[0]) for case in shared_cases("envelopes")]
    messages = [{"MessageId": case["name"], "ReceiptHandle": "h", "Body": case["body"]} for case in cases]
    scripted_sqs({"Messages": messages}).receive_message(QueueUrl=ORDERS)
    invoke(*(sqs_record(case["name"], case["body"]) for case in cases))

    found = [
        (
            span["messaging.message.id"],
            {key.removeprefix(ENVELOPE): value for key, value in span.attributes.items() if ENVELOPE in key},
        )
        for span in recorded("receive")
    ]
    assert found == [(case["name"], case["ids"]) for case in cases] * 2


@pytest.mark.parametrize("first_key", ["Type", "version", "Message"])
def test_only_a_bounded_part_of_a_large_body_is_kept(first_key):
    (excerpt,) = cut_excerpts([{"Body": json.dumps({first_key: "x" * 1_000_000})}], "Body")

    assert len(excerpt) <= HEAD_CHARS + 1 + TAIL_CHARS


@pytest.mark.parametrize("key", [None, "secret"])
def test_bodies_are_fingerprinted_only_under_the_users_own_key(collector, sqs, queue_url, key):
    trailbeam.instrument(hash_key=key)
    sqs.send_message(QueueUrl=queue_url, MessageBody="é")
    sqs.send_message(QueueUrl=queue_url, MessageBody="é", DelaySeconds=0)
    sqs.send_message_batch(QueueUrl=queue_url, Entries=[{"Id": "0", "MessageBody": "é"}])
    sqs.receive_message(QueueUrl=queue_url, MaxNumberOfMessages=3)
    md5 = hashlib.md5("é".encode()).hexdigest()
    invoke(sqs_record("m") | {"md5OfBody": md5})
    assert trailbeam.flush(60)

    spans = collector.spans("send") + collector.spans("receive")
    assert [span[FINGERPRINT] for span in spans] == [key and hashed(md5, key)] * 7
    assert collector.spans("outcome")[0][FINGERPRINT] is None
    assert md5.encode() not in b"".join(collector.bodies)


@pytest.mark.parametrize("fields", [{"md5OfBody": "{{{md5_of_body}}}"}, {"md5OfBody": 1, "body": {"a": 1}}])
def test_a_test_event_with_no_real_md5_is_recorded_without_a_fingerprint(collector, fields):
    trailbeam.instrument(hash_key="secret")
    invoke(sqs_record("m") | fields)

    assert [span[FINGERPRINT] for span in collector.wait_for("receive")] == [None]


def test_a_send_that_outlasts_the_users_key_has_no_fingerprint(collector):
    trailbeam.instrument(hash_key="secret")

    def answer():
        trailbeam.instrument(hash_key="trailbeam")
        return {"MessageId": "m", "MD5OfMessageBody": "0" * 32}

    scripted_sqs(answer).send_message(QueueUrl=ORDERS, MessageBody="x")

    assert [span[FINGERPRINT] for span in collector.wait_for("send")] == [None]
