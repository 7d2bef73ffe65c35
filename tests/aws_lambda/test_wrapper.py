from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import SimpleNamespace

import pytest

import trailbeam
from tests.sdk.fixtures import hashed, send
from tests.support.cases import shared_cases
from tests.support.processes import eventually
from tests.support.runtime_api import sqs_event, sqs_record
from trailbeam.aws_lambda import wrap

Failure = namedtuple("Failure", "itemIdentifier")

DELETED = ["success", "success"]
RETRIED = ["invalid_response", "invalid_response"]
PARTLY = ["item_failure", "success"]
IGNORED = ["item_failure_ignored", "success"]


def context(*times_left_ms):
    """Returns a Lambda context whose remaining time is each of these in turn, and then stays the last."""
    times = list(times_left_ms or [60_000])
    return SimpleNamespace(
        aws_request_id="request-1",
        get_remaining_time_in_millis=lambda: times.pop(0) if len(times) > 1 else times[0],
    )


def outcomes_of(recorded, reply, event):
    """Returns the outcomes with ReportBatchItemFailures and then without it, and the one fault they share."""
    assert wrap(lambda *_: reply)(event, context()) is reply
    assert wrap(report_batch_item_failures=False)(lambda *_: reply)(event, context()) is reply

    outcomes = recorded("outcome")
    assert "secret" not in str(outcomes)
    (fault,) = {
        (span["trailbeam.response_fault_code"], span["trailbeam.response_fault"]) for span in outcomes
    }
    return [span["trailbeam.outcome"] for span in outcomes], *fault


def test_outcomes_say_whether_the_reply_has_a_list_of_failures(recorded):
    for reply in (None, {"statusCode": 200}, {"batchItemFailures": []}, {"batchItemFailures": [{}]}):
        wrap(lambda *_, reply=reply: reply)(sqs_event("a"), context())

    flags = [span["trailbeam.has_failure_list"] for span in recorded("outcome")]
    assert flags == [None, None, True, True]


@pytest.mark.parametrize("case", shared_cases("lambda_replies"))
def test_outcomes_follow_lambdas_rules(recorded, case):
    event = sqs_event("a", "b")

    assert outcomes_of(recorded, case["reply"], event["Records"] if case["source"] == "pipe" else event) == (
        case["outcomes"] + case["outcomes_without_setting"],
        case["fault_code"],
        case["fault"],
    )


@pytest.mark.parametrize(
    ("reply", "outcomes", "code", "fault"),
    [
        ({"statusCode": 500, "total": Decimal("1.5"), "raw": b"ok"}, DELETED + DELETED, None, None),
        ({"batchItemFailures": (Failure("a"),)}, PARTLY + IGNORED, None, None),
        (b'{"batchItemFailures": [{"itemIdentifier": "a"}]}', PARTLY + IGNORED, None, None),
        (b"secret", RETRIED + DELETED, "not_json", "the reply is not valid JSON"),
        ({"a set": {1}}, RETRIED + RETRIED, "not_serializable", "the reply cannot be written as JSON"),
    ],
)
def test_a_reply_is_read_as_pythons_runtime_would_write_it(recorded, reply, outcomes, code, fault):
    assert outcomes_of(recorded, reply, sqs_event("a", "b")) == (outcomes, code, fault)


def test_a_receive_has_no_start_and_an_outcome_is_an_instant(recorded):
    event = sqs_event("a", "b", count=4, DeadLetterQueueSourceArn="arn:aws:sqs:eu-west-1:123456789012:source")
    wrap(lambda event, _: event["Records"].pop()["attributes"].clear())(event, context(9000))

    receive, outcome = recorded("receive")[1], recorded("outcome")[1]
    assert (receive.start, outcome.start) == (receive.end, outcome.end)
    assert receive["trailbeam.order.issued"] is None
    tick = receive["trailbeam.order.returned"] + 1
    assert outcome["trailbeam.order.issued"] == outcome["trailbeam.order.returned"] == tick
    shared = {
        "messaging.message.id": "b",
        "trailbeam.handle_hash": hashed("handle-of-b-4"),
        "trailbeam.via": "lambda",
        "faas.invocation_id": "request-1",
        "messaging.destination.name": "orders",
        "cloud.region": "eu-west-1",
    }
    own = {"time_left_ms": 9000, "receive_count": 4, "batch_size": 2, "dlq_source_queue": "source"}
    assert outcome.attributes.items() >= shared.items()
    assert receive.attributes.items() >= (shared | {f"trailbeam.{key}": own[key] for key in own}).items()


@pytest.mark.parametrize("error", [ValueError("secret"), SystemExit(1)])
def test_an_exception_fails_the_whole_batch_and_passes_through(recorded, error):
    def handler(event, context):
        raise error

    with pytest.raises(type(error)) as raised:
        wrap(handler)(sqs_event("a", "b"), context())

    assert raised.value is error
    outcomes = [(span["trailbeam.outcome"], span["error.type"]) for span in recorded("outcome")]
    assert outcomes == [("error", type(error).__name__)] * 2


def test_returning_with_no_time_left_is_a_timeout(recorded):
    wrap(lambda *_: None)(sqs_event("a"), context(3000, 0))
    assert [span["trailbeam.outcome"] for span in recorded("outcome")] == ["timeout"]


@pytest.mark.parametrize(
    "event",
    [
        None,
        "text",
        [1],
        {"DurableExecutionArn": "a", "CheckpointToken": "t"},
        {"Records": 3},
        {"Records": [None, {"eventSource": "aws:s3"}]},
    ],
)
def test_other_events_pass_through_but_their_sends_are_recorded(recorded, event):
    assert wrap(lambda event, _: send() and event)(event, context()) is event
    (span,) = recorded()
    assert (span["faas.invocation_id"], span["trailbeam.parent_message_id"]) == ("request-1", None)


def test_a_send_names_its_parent_only_when_that_is_certain(recorded):
    def with_block(event, _):
        with trailbeam.handling(event["Records"][1]):
            send()

    def in_thread(*_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(send).result()

    wrap(lambda *_: send())(sqs_event("a"), context())
    wrap(lambda *_: send())(sqs_event("a", "b"), context())
    wrap(with_block)(sqs_event("a", "b"), context())
    wrap(in_thread)(sqs_event("a", "b"), context())
    send()

    assert [
        (span["trailbeam.parent_message_id"], span["faas.invocation_id"]) for span in recorded("send")
    ] == [
        ("a", "request-1"),
        (None, "request-1"),
        ("b", "request-1"),
        (None, "request-1"),
        (None, None),
    ]


def test_tags_come_from_the_record_and_by_hand(collector):
    handler = wrap(lambda event, context: trailbeam.tag(invoice=7))
    trailbeam.instrument(tags="order=body.id,tenant=attributes.tenant")
    record = sqs_record("a", '{"id": "o-1"}') | {"messageAttributes": {"tenant": {"stringValue": "acme"}}}
    handler(event={"Records": [record]}, context=None)

    (receive,), (outcome,) = collector.wait_for("receive"), collector.wait_for("outcome")
    assert (receive["trailbeam.tag.order"], receive["trailbeam.tag.tenant"]) == ("o-1", "acme")
    assert outcome["trailbeam.tag.invoice"] == "7"


def test_settings_given_inside_the_handler_do_not_lose_its_outcome(recorded):
    wrap(lambda *_: trailbeam.instrument(service_name="late"))(sqs_event("a"), context())
    assert [span["trailbeam.kind"] for span in recorded()] == ["receive", "outcome"]


def test_wrapping_twice_records_once(recorded):
    wrap(wrap(lambda *_: None))(sqs_event("a"), context())
    assert [span["trailbeam.kind"] for span in recorded()] == ["receive", "outcome"]


def test_a_hanging_server_is_waited_for_once_and_gets_everything_later(collector, recorded):
    handler = wrap(lambda *_: None)
    collector.hang()
    for number in range(300):
        handler(sqs_event(str(number)), context())
    collector.recover()

    # Waiting each time would have taken this test far past its time limit.
    assert len({span.span_id for span in recorded("outcome")}) == 300


def test_a_whole_largest_batch_fits_the_buffer_while_the_exporter_is_stuck(collector, recorded):
    collector.hang()
    send()
    eventually(collector.exports)
    wrap(lambda *_: None)(sqs_event(*map(str, range(10_000))), context(100))
    collector.recover()

    assert trailbeam.flush(60)
