import random

import pytest
from msgspec.structs import replace

from tests.support.aws import PLACE, synced
from tests.support.journeys import TOPIC, copy, enveloped, journey_in, order, published, shape, subscribed
from tests.support.problems import message
from tests.support.steps import at, body, receive, send
from tests.support.stock import java, put_stock
from tests.support.stores import put, status
from trailbeam_server.journeys.answers import MAX_NODES
from trailbeam_server.journeys.origin import origin_of
from trailbeam_server.timeline.model.aws_facts import MoveTask, Rule

REFUSED = {"result": "error", "error_type": "NotFound"}


def sent(id_, time, queue, **on_send):
    return [send(time, message_id=id_, queue=queue, **PLACE | on_send), *copy(id_, time, queue)]


def test_one_tree_is_found_from_its_tag_and_from_every_id_in_any_order_of_arrival(store):
    records = [
        published(0, "sns", **order(1)),
        *enveloped("sns", 0, "billing"),
        *copy("raw", 0.1, "mail", error="KeyError", **order(1)),
        published(1.05, "event", "default", system="aws.eventbridge", parent_message_id="sns@billing"),
        *copy("ledger", 2, "ledger", event_id="event"),
        *sent("pdf", 3.05, "invoices", parent_message_id="ledger"),
    ]
    for record in random.Random(1).sample(records, len(records)):
        put(store, record)
    journeys = [journey_in(store, id_, now=10) for id_ in ("sns", "raw", "event", "ledger", "pdf")]
    for journey in (*journeys, journey_in(store, now=10, order_id="o-1")):
        assert shape(journey) == [
            (0, TOPIC, None, "failing"),
            (1, "billing", "envelope", "done"),
            (2, "default", "sent_while_handling", "done"),
            (3, "ledger", "envelope", "done"),
            (4, "invoices", "sent_while_handling", "done"),
            (1, "mail", "tag", "failing"),
        ]
        assert (journey.work_status, journey.answer) == (
            "failing",
            f"Published to topic {TOPIC}: failing with KeyError on mail; "
            "done on billing, invoices and ledger.",
        )
    assert [node.certainty for node in journey.nodes] == [None, *["proven"] * 4, "possible"]
    assert journey_in(store, "other") is journey_in(store, customer="o-1") is None


def test_a_span_counts_once_and_a_repeated_fifo_publish_is_one_node(store):
    first = published(0, "sns", "orders.fifo")
    assert put(store, first, first, published(5, "sns", "orders.fifo")) == (2, 1)
    assert put(store, first) == (0, 1)
    [node] = journey_in(store, "sns").nodes
    assert "published twice" in node.reason


@pytest.mark.sqlite
def test_a_released_sdks_tags_link_copies_whose_publish_is_not_recorded(store):
    for queue in ("billing", "mail"):
        put(store, *copy(queue, 0, queue, tags=(("sns_message_id", "sns"),)))
    put(store, *enveloped("alone", 0, "billing"))
    journey = journey_in(store, "sns")
    assert shape(journey) == [
        (0, "", None, "done"),
        *[(1, q, "envelope", "done") for q in ("billing", "mail")],
    ]
    assert "not recorded" in journey.nodes[0].reason
    assert shape(journey_in(store, "alone")) == [(0, "billing", None, "done")]


def test_a_raw_copy_is_linked_by_its_body_unless_that_is_ambiguous(store):
    put(store, published(0, "a", **body("a")), *copy("raw", 0, "mail", **body("a")))
    put(store, *copy("next day", 86_400, "mail", **body("a")))
    assert shape(journey_in(store, "raw")) == [(0, TOPIC, None, "done"), (1, "mail", "body", "done")]
    for time in (100, 101):
        put(store, published(time, f"b{time}", **body("b")))
    put(store, *copy("either", 101, "mail", **body("b")))
    journey = journey_in(store, "b101")
    assert shape(journey) == [(0, TOPIC, None, "unknown"), (1, "mail", "not_observable", "unknown")]
    assert "others have the same body" in journey.nodes[1].reason


@pytest.mark.sqlite
def test_sync_tells_apart_two_topics_that_got_the_same_body(store):
    put(store, published(0, "a", **body("a")), published(0, "b", "audit", **body("a")))
    put(store, *copy("raw", 0, "mail", **body("a")))
    assert len(journey_in(store, "raw").nodes) == 1
    subscribed(store, 10, "mail", raw=True)
    assert [node.id for node in journey_in(store, "raw").nodes] == ["a", "raw"]


@pytest.mark.sqlite
def test_heartbeats_link_nothing(store):
    for hour in range(12):
        time = hour * 3600
        put(store, published(time, f"p{hour}", **body("ping")), *copy(f"m{hour}", time, "q", **body("ping")))
    assert len(journey_in(store, "m11", now=50_000).nodes) == 1


@pytest.mark.sqlite
def test_the_twin_of_a_retried_send_is_its_child(store):
    put(store, *sent("m", 0, "orders", attempts=2, **body("a")), *copy("twin", 0, "orders", **body("a")))
    put(store, *sent("once", 0, "orders", **body("b")), *copy("no twin", 0, "orders", **body("b")))
    assert shape(journey_in(store, "m")) == [(0, "orders", None, "done"), (1, "orders", "body", "done")]
    assert len(journey_in(store, "once").nodes) == 1


@pytest.mark.sqlite
def test_a_tag_links_one_order_across_queues_but_not_a_tenants_orders(store):
    for number in (1, 2):
        tags = order(number, tenant="acme")
        put(store, *sent(f"a{number}", number, "orders", **tags), *sent(f"b{number}", 9, "mail", **tags))
        put(store, *sent(f"c{number}", number, "reports", tags=(("tenant", "zed"),)))
    assert shape(journey_in(store, "a1")) == [(0, "orders", None, "done"), (1, "mail", "tag", "done")]
    assert len(journey_in(store, "c1").nodes) == 1
    assert (
        journey_in(store, tenant="zed").answer == "2 separate sends or publishes match: done on reports (2)."
    )


def failed_send(time, id_=None, **fields):
    return send(time, message_id=id_, queue=TOPIC, **PLACE | fields)


@pytest.mark.parametrize("kind", ["publish", "refused_send"])
def test_a_refusal_is_lost_until_the_same_destination_accepts_the_same_tags(store, kind):
    def call(time, id_=None, **fields):
        return published(time, id_, **fields) if kind == "publish" else failed_send(time, id_, **fields)

    put(store, call(10, **REFUSED, **order(1)), *sent("elsewhere", 11, "other", **order(1)))
    put(store, call(10, **REFUSED, **order(2)), call(0, "before", **order(2)))
    journey = journey_in(store, order_id="o-1")
    assert (journey.work_status, journey.nodes[0].type, journey.nodes[0].error_type) == (
        "lost",
        kind,
        "NotFound",
    )
    assert journey_in(store, order_id="o-2").work_status == "lost"
    put(store, call(20, "again", **order(1)))
    put(store, *(enveloped("again", 20, "billing") if kind == "publish" else copy("again", 20, TOPIC)))
    journey = journey_in(store, journey.nodes[0].id)
    assert {node.work_status for node in journey.nodes} == {journey.work_status} == {"done"}


@pytest.mark.sqlite
def test_a_refusal_without_tags_and_a_call_without_an_answer_are_unknown(store):
    untagged = published(0, None, **REFUSED)
    put(store, untagged, published(0, None, result="unknown", error_type="ReadTimeoutError", **order(1)))
    assert journey_in(store, untagged.id).work_status == "unknown"
    assert journey_in(store, order_id="o-1").work_status == "unknown"


@pytest.mark.sqlite
@pytest.mark.parametrize("envelope", [{"sns_message_id": "first attempt"}, {}])
def test_a_refusal_after_an_attempt_that_got_through_is_not_lost(store, envelope):
    put(store, published(0, None, attempts=2, **REFUSED, **order(1)))
    put(store, *copy("m", 0, "billing", **envelope, **order(1)))
    assert journey_in(store, order_id="o-1").work_status == "done"


@pytest.mark.sqlite
def test_a_common_tag_does_not_show_that_a_refusal_was_sent_again(store):
    tenant = {"tags": (("tenant", "acme"),)}
    refused = published(0, None, **REFUSED, **tenant)
    put(store, refused, *(published(1 + n, f"p{n}", **tenant) for n in range(60)))
    [node] = journey_in(store, refused.id).nodes
    assert (node.work_status, "too common" in node.reason) == ("lost", True)


def test_a_journey_that_is_cut_keeps_what_was_asked_for_and_is_not_called_done(store):
    children = [s for n in range(MAX_NODES) for s in sent(f"c{n}", 2 + n, "parts", parent_message_id="root")]
    put(store, *message("root", 0, None), *children[:-4])
    whole = journey_in(store, "root")
    assert (len(whole.nodes), whole.truncated, whole.work_status) == (MAX_NODES, False, "done")
    put(store, *children[-4:])
    cut = journey_in(store, f"c{MAX_NODES - 1}")
    assert (len(cut.nodes), cut.truncated, cut.work_status) == (MAX_NODES, True, "unknown")
    assert [node.id for node in cut.nodes if node.matched] == [f"c{MAX_NODES - 1}"]


@pytest.mark.sqlite
def test_messages_that_name_each_other_as_parent_make_a_tree(store):
    put(store, *sent("a", 0, "q", parent_message_id="b"), *sent("b", 0, "q", parent_message_id="a"))
    assert [(node.id, node.parent) for node in journey_in(store, "a").nodes] == [("b", None), ("a", "b")]


def test_no_link_crosses_teams(store):
    put(store, published(0, "sns", **order(1)))
    put(store, *enveloped("other", 0, "billing", **order(1)), *enveloped("sns", 0, "mail"), team="green")
    assert shape(journey_in(store, order_id="o-1")) == [(0, TOPIC, None, "unknown")]
    both = journey_in(store, order_id="o-1", teams=["default", "green"])
    assert [(node.team, node.parent) for node in both.nodes] == [("default", None), ("green", None)]


def test_lost_records_and_lost_publishes_of_its_services_are_caveats(store):
    put(store, published(0, "sns"), *enveloped("sns", 0, "billing"))
    put(store, status("loss", 0, queue="other", service_name="other", lost_spans=1))
    put(store, status("loss", 0, queue=None, service_name="other", lost_publishes=1))
    put(store, status("loss", 500, queue="billing", service_name="billing", lost_spans=1))
    assert journey_in(store, "sns").caveats == []
    put(store, status("loss", 1, queue=None, service_name="billing", lost_publishes=2))
    put(store, status("loss", 1, queue="billing", service_name="billing", lost_spans=1))
    journey = journey_in(store, "sns")
    assert [each.message.split(" at ")[0] for each in journey.caveats] == [
        "billing lost 1 record",
        "billing lost the records of 2 publishes",
    ]
    assert (journey.display.tone, journey.answer.endswith("some records may be missing.")) == ("warn", True)


@pytest.mark.sqlite
def test_a_redriven_copy_follows_its_dead_letter_and_decides_the_status(store):
    put(store, published(0, "sns"), *enveloped("sns", 0, "billing", error="KeyError", **body("a")))
    in_dlq = {"message_id": "sns@billing", "queue": "billing-dlq", "dlq_source_queue": "billing"}
    put(store, receive(60, "dlq", 2, **in_dlq, **PLACE))
    assert journey_in(store, "sns").work_status == "dead_lettered"
    synced(store, 200, "billing-dlq", move_tasks=[MoveTask("COMPLETED", at(100), moved=1)])
    put(store, *copy("again", 101, "billing", sns_message_id="sns", **body("a")))
    journey = journey_in(store, "sns")
    assert shape(journey)[1:] == [(1, "billing", "envelope", "done"), (2, "billing", "body", "done")]
    assert journey.answer == f"Published to topic {TOPIC}: done on billing."


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("again", "mail_sent", "parent"),
    [
        ({"system": "aws.eventbridge"}, 1.5, "sns"),
        ({}, 0.1, "sns"),
        ({}, 1.5, None),
    ],
)
def test_a_raw_copy_without_a_fingerprint_is_found_though_a_handler_publishes_the_order_again(
    store, again, mail_sent, parent
):
    received, *rest = enveloped("sns", 0, "billing", **order(1))
    put(store, published(0, "sns", **order(1)), *rest)
    put(store, replace(received, first_receive_timestamp_ms=at(1) // 10**6))
    put(store, published(1.05, "paid", "payments", parent_message_id="sns@billing", **again, **order(1)))
    put(store, *copy("raw", mail_sent, "mail", **order(1)), published(900, "next", **order(2)))
    assert getattr(origin_in(store, "raw"), "id", None) == parent
    assert ("mail" in [node.destination for node in journey_in(store, "next").nodes]) == bool(parent)


@pytest.mark.sqlite
def test_a_message_without_an_envelope_is_from_the_bus_whose_rule_reshapes_events(store):
    put(store, published(0, "sns", **order(1)), *copy("m", 1, "ledger", **order(1)))
    put(store, published(1, "event", "default", system="aws.eventbridge", **order(1)))
    rule = Rule("default", "ids", "{}", loses_envelope=True)
    synced(store, 10, "ledger", rules=[rule], subscriptions=[])
    assert origin_in(store, "m").id == "event"


def origin_in(store, message_id):
    with store.read(["default"], now=at(1000)) as reader:
        return origin_of(message_id, reader.records("default"))


@pytest.mark.sqlite
def test_a_publish_with_more_copies_than_fit_is_not_called_done(store):
    put(store, published(0, "sns"), *(s for n in range(MAX_NODES) for s in enveloped("sns", 0, f"q{n}")))
    journey = journey_in(store, "sns")
    assert (journey.truncated, journey.nodes[0].work_status) == (True, "unknown")


@pytest.mark.sqlite
def test_a_publish_that_another_team_consumes_has_a_node_in_each(store):
    put(store, published(0, "sns", **order(1)))
    put(store, *(s for queue in ("a", "b") for s in enveloped("sns", 0, queue, **order(1))), team="green")
    journey = journey_in(store, order_id="o-1", teams=["default", "green"])
    assert [(node.id, node.parent) for node in journey.nodes] == [
        ("sns", None),
        ("green/sns", None),
        ("sns@a", "green/sns"),
        ("sns@b", "green/sns"),
    ]
    assert journey.answer.startswith("Recorded separately by the teams default and green: ")


@pytest.mark.sqlite
@pytest.mark.parametrize(("error", "work_status"), [(None, "done"), ("KeyError", "failing")])
def test_a_copy_that_another_team_recorded_is_not_missing_for_a_reader_of_both(store, error, work_status):
    subscribed(store, 0, "billing")
    put(store, published(100, "sns", **order(1)))
    put(store, *enveloped("sns", 100, "billing", error=error, **order(1)), team="green")
    journey = journey_in(store, order_id="o-1", now=110, teams=["default", "green"])
    publish, _ = journey.nodes
    assert (journey.work_status, publish.work_status) == (work_status, work_status)
    assert publish.reason == "It reached billing (team green)."
    alone = journey_in(store, order_id="o-1", now=110)
    assert shape(alone)[1:] == [(1, "billing", "not_observable", "unknown")]


@pytest.mark.sqlite
def test_a_message_that_a_stock_producer_sent_is_no_copy_of_a_publish(store):
    put(store, published(0, "sns", **order(1)), *copy("m", 1, "orders", **order(1)))
    assert origin_in(store, "m").id == "sns"
    put_stock(store, java("publish", "m", 0.5))
    assert origin_in(store, "m") is None


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("error", "moved", "now", "outcome"),
    [
        (None, False, 10, "processed, with no outcome recorded, on"),
        ("IOException", False, 10, "possibly failing with IOException on"),
        ("IOException", False, 100_000, "last seen failing with IOException on"),
        ("IOException", True, 10, "probably dead-lettered with IOException from"),
    ],
)
def test_a_journey_says_what_a_stock_span_shows_and_no_more(store, error, moved, now, outcome):
    put(store, send(0, message_id="m"))
    put_stock(store, java("process", "m", 1, error=error), *[java("process", "m", 5, "orders-dlq")] * moved)
    journey = journey_in(store, "m", now)
    assert (journey.answer, journey.nodes[0].error_type) == (f"1 message: {outcome} orders.", error)
