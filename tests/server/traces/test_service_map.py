from tests.support.otlp import post
from tests.support.steps import T0, at, outcome, receive, send
from tests.support.stores import uneventful
from tests.support.traces import BASE, ask, listed, post_spans, span, span_id, trace_id
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store.traces import ranges, scan
from trailbeam_server.timeline.model.aws_facts import Subscription
from trailbeam_server.timeline.model.aws_readings import Reading, SyncReport
from trailbeam_server.timeline.model.publish import Publish

NOW = (BASE - T0) / 10**9
ORDERS = "queue:aws_sqs:orders"
TOPIC, TOPIC_ARN = "queue:aws.sns:placed", "arn:aws:sns:eu-west-1:1:placed"


def links(answer):
    return {
        (call["source"], call["target"]): (call["count"], call["error_count"]) for call in answer["calls"]
    }


def test_a_queue_joins_producer_and_consumer_by_message_records_alone(api):
    post(
        api.url,
        [
            *uneventful("fine", NOW),
            *uneventful("last week", NOW - 7 * 86_400),
            send(NOW),
            send(NOW, message_id=None, result="error"),
            receive(NOW + 1, "a", 1),
            outcome(NOW + 2, "a", "error"),
            receive(NOW + 60, "b", 2, queue="dlq", dlq_source_queue="orders", service_name="triage"),
        ],
    )
    answer = ask(api, "service-map")
    assert links(answer) == {
        ("service:shop", ORDERS): (3, 1),
        (ORDERS, "service:worker"): (2, 1),
        (ORDERS, "queue:aws_sqs:dlq"): (1, 0),
        ("queue:aws_sqs:dlq", "service:triage"): (1, 0),
    }
    assert [service["name"] for service in answer["services"]] == ["shop", "worker", "triage"]
    assert links(ask(api, "service-map", service_name="triage"))["service:shop", ORDERS] == (1, 0)
    cut = ask(api, "service-map", service_limit=2, call_limit=1)
    assert (list(links(cut)), cut["services_truncated"], cut["calls_truncated"]) == (
        [("service:shop", ORDERS)],
        True,
        True,
    )
    assert [queue["name"] for queue in cut["queues"]] == ["orders"]


def test_calls_come_from_spans_and_a_send_that_both_recorded_counts_once(api):
    kafka = {"messaging.system": "kafka", "messaging.destination": "mail"}
    sqs = {"messaging.system": "aws.sqs", "messaging.destination": "https://sqs.example/1/orders"}
    post_spans(
        api,
        span("t", "checkout", kind="server"),
        span("t", "charge", parent="checkout", service="billing", error="declined"),
        span("t", "publish", parent="checkout", kind="producer", attributes=kafka),
        span("t", "consume", parent="publish", kind="consumer", service="mailer", attributes=kafka),
        span("t", "send", parent="checkout", kind="producer", attributes=sqs),
        span("u", "refund"),
        span("u", "credit", parent="refund", service="billing"),
    )
    inside = {"trace_id": bytes.fromhex(trace_id("t")), "parent_span_id": bytes.fromhex(span_id("send"))}
    post(api.url, [send(NOW, **inside), receive(NOW + 1, "a", 1), *uneventful("other", NOW, queue="other")])
    answer = ask(api, "service-map", operation="checkout")
    assert links(answer) == {
        ("service:shop", "service:billing"): (1, 1),
        ("service:shop", "queue:kafka:mail"): (1, 0),
        ("queue:kafka:mail", "service:mailer"): (1, 0),
        ("service:shop", ORDERS): (1, 0),
        (ORDERS, "service:worker"): (1, 0),
    }
    opened = {
        call["target"]: listed(api, **call["filters"])
        for call in ask(api, "service-map")["calls"]
        if call["filters"]
    }
    assert {target: len(traces) for target, traces in opened.items()} == {
        "service:billing": 2,
        "queue:kafka:mail": 1,
        "service:mailer": 1,
    }


def test_a_move_that_sqs_did_not_report_is_drawn_once_as_on_the_timeline(api):
    dead = [receive(NOW + 60 * n, f"h{n}", n, queue="dlq") for n in (2, 3)]
    post(api.url, [send(NOW), receive(NOW + 1, "a", 1), *dead])
    assert links(ask(api, "service-map"))[ORDERS, "queue:aws_sqs:dlq"] == (1, 0)


def test_queues_of_one_name_in_two_accounts_are_two_nodes(api):
    post(api.url, [*uneventful("a", NOW, account="1"), *uneventful("b", NOW, account="2")])
    assert [queue["account"] for queue in ask(api, "service-map")["queues"]] == ["1", "2"]


def test_a_busy_queue_gives_lower_bounds_and_leaves_a_quiet_one_exact(api, monkeypatch):
    monkeypatch.setattr(ranges, "MAX_MAPPED_MESSAGES", 10)
    busy = [step for n in range(30) for step in uneventful(f"m{n}", NOW + n)]
    post(api.url, [*busy, *uneventful("quiet", NOW - 600, queue="quiet")])
    sends = [call for call in ask(api, "service-map")["calls"] if call["kind"] == "send"]
    assert [(call["count"], call["count_exact"]) for call in sends] == [(9, False), (1, True)]
    post_spans(api, span(1, "job"))
    monkeypatch.setattr(scan, "MAX_TRACES", 0)
    assert "only some of the messages" in ask(api, "service-map")["notes"][1]


def publish(id_, destination="placed", system="aws.sns", **fields):
    ids = bytes.fromhex(trace_id(id_)), bytes.fromhex(span_id(id_))
    return Publish(system, destination, *ids, at(NOW), **{"message_id": id_, "service_name": "shop"} | fields)


def copy(id_, queue, **fields):
    return receive(NOW + 1, id_, 1, message_id=id_, queue=queue, **fields)


def test_topics_and_buses_lead_to_the_queues_that_their_copies_reached(api, store):
    rare, common = b"r" * 16, b"c" * 16
    publishes = [
        publish("p1", body_fingerprint=rare),
        publish("p2", message_id=None, result="error"),
        *(publish(id_, body_fingerprint=common) for id_ in ("p3", "p4")),
        *(publish(id_, "default", "aws.eventbridge") for id_ in ("e1", "e2")),
    ]
    copies = [
        copy("a", "orders", sns_message_id="p1", topic_arn=TOPIC_ARN),
        copy("b", "raw", body_fingerprint=rare),
        copy("c", "heartbeats", body_fingerprint=common),
        copy("d", "audit", event_id="e1"),
        copy("e", "mail", event_id="e2", sns_message_id="relayed", topic_arn=TOPIC_ARN),
        copy("f", "uploads", event_id="from-s3"),
    ]
    store.submit("default", Batch(copies, publishes=publishes)).result()
    store.submit("other", Batch(publishes=[publish("p9", "secret")])).result()
    subscribed = Reading("idle", "eu-west-1", "1", at(NOW), subscriptions=(Subscription(TOPIC_ARN),))
    store.record_sync("default", SyncReport((subscribed,)), at(NOW))

    answer, bus = ask(api, "service-map"), "queue:aws.eventbridge:default"
    assert {each["name"]: each["kind"] for each in answer["queues"] if each["kind"] != "queue"} == {
        "placed": "topic",
        "default": "bus",
    }
    assert (links(answer)["service:shop", TOPIC], links(answer)["service:shop", bus]) == ((4, 1), (2, 0))
    assert {
        (each["source"], each["target"].rpartition(":")[2], each["evidence"], each["count"])
        for each in answer["calls"]
        if each["kind"] == "subscription"
    } == {
        (TOPIC, "orders", "messages", 1),
        (TOPIC, "raw", "bodies", 1),
        (TOPIC, "mail", "messages", 1),
        (TOPIC, "idle", "aws", 0),
        (bus, "audit", "messages", 1),
        (bus, "placed", "messages", 1),
    }


def test_stock_spans_of_every_language_meet_at_one_topic_and_one_queue(api):
    url = "https://sqs.eu-west-1.amazonaws.com/1/orders"
    python = {"messaging.system": "aws.sqs", "messaging.destination": "orders"}
    java = {"messaging.system": "aws_sqs", "messaging.destination.name": "orders"}
    spans = [
        ("Sns.Publish", "client", None, "java", {"rpc.service": "Sns", "aws.sns.topic.arn": TOPIC_ARN}),
        ("orders process", "consumer", "Sns.Publish", "billing", java),
        (
            "placed send",
            "producer",
            None,
            "python",
            {"messaging.system": "aws.sns", "messaging.destination.name": TOPIC_ARN},
        ),
        ("orders send", "producer", None, "python", python),
        ("SQS.SendMessage", "client", "orders send", "python", python),
        ("SQS.ReceiveMessage", "client", None, "go", {"messaging.system": "aws_sqs", "server.address": url}),
        (
            "send orders",
            "producer",
            None,
            "newest",
            {"messaging.system.name": "aws.sqs", "messaging.destination.name": "orders"},
        ),
    ]
    post_spans(
        api,
        *(
            span("t", name, kind=kind, parent=parent, service=service, attributes=attributes)
            for name, kind, parent, service, attributes in spans
        ),
    )
    assert links(ask(api, "service-map")) == dict.fromkeys(
        [
            ("service:java", TOPIC),
            ("service:python", TOPIC),
            (TOPIC, ORDERS),
            ("service:python", ORDERS),
            ("service:newest", ORDERS),
            (ORDERS, "service:billing"),
            (ORDERS, "service:go"),
        ],
        (1, 0),
    )
    rows = ask(api, "insights/queues")["rows"]
    assert {(row["messaging_system"], row["messaging_destination"]) for row in rows} == {
        ("aws_sqs", "orders"),
        ("aws.sns", TOPIC_ARN),
    }
    assert {"go", "newest"} < {row["service_name"] for row in rows}
    assert listed(api, messaging_system="aws.sqs") == [trace_id("t")]
