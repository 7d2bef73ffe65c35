"""Checks what the demo shows of run_shop.py."""

import json

from tests.support.traces import ask

SUBSCRIBED = "shop-receipts", "shop-shipping"


def check_the_shop(api):
    walk_from_the_slow_request_to_the_failed_query_and_back(api)
    look_at_each_page(api)
    find_the_branch_that_a_filter_policy_dropped(api)


def find_the_branch_that_a_filter_policy_dropped(api):
    def missing(order):
        return [node for node in ask(api, "journey", tag_value=order)["nodes"] if node["type"] == "missing"]

    [node] = missing("o-2037")
    assert (node["destination"], node["reason_code"]) == ("shop-shipping", "probably_filtered")
    assert json.loads(node["filter_policy"]) == {"country": ["DE", "FR", "NL"]}
    assert {"key": "country", "value": "CH"} in node["tags"]
    assert missing("o-2035") == []


def walk_from_the_slow_request_to_the_failed_query_and_back(api):
    slow = ask(api, "traces", operation="POST /orders", min_duration="1.2s")["traces"]
    # On a loaded machine other requests are slow too.
    [found] = [trace for trace in slow if {"key": "order_id", "value": "o-2042"} in trace["tags"]]
    request = ask(api, f"traces/{found['trace_id']}")
    [charge] = [span for span in request["spans"] if span["name"] == "POST /charges"]
    assert (charge["service"], charge["duration_ns"] >= 1.2e9) == ("shop-payments", True)
    assert "for fraud" in ask(api, f"traces/{found['trace_id']}/logs")["logs"][0]["body"]

    [message] = request["messages"]
    timeline = ask(api, f"messages/{message['message_id']}")
    deliveries = timeline["delivery_details"]
    assert [delivery["successful"] for delivery in deliveries] == [False, False, True]

    for delivery in deliveries[:2]:
        [tree] = delivery["call_trees"]
        address = f"traces/{tree['trace_id']}"
        trace = ask(api, address)
        spans = {span["span_id"]: span for span in trace["spans"]}
        [origin] = [group for group in ask(api, f"{address}/errors")["groups"] if group["origin"]]
        query = spans[origin["span_ids"][0]]
        assert query["attributes"]["db.query.text"].startswith("UPDATE stock SET units = units - ?")
        assert "CHECK constraint failed" in origin["message"]
        caller = spans[query["parent_span_id"]]
        [value] = ask(api, f"{address}/values", path=caller["step_path"], slot="input")["values"]
        assert json.loads(value["value"]) == {"sku": "samovar", "units": 12}
        assert [each["message_id"] for each in trace["messages"]] == [message["message_id"]]

    sent = timeline["events"][0]["span"]
    assert (sent["trace_id"], sent["trace_stored"]) == (request["trace_id"], True)


def look_at_each_page(api):
    operations = {row["operation"]: row for row in ask(api, "traces/operations")["operations"]}
    assert (operations["POST /orders"]["trace_count"], operations["POST /orders"]["error_count"]) == (20, 2)
    for view in ("databases", "http", "queues"):
        rows = [
            row for row in ask(api, f"insights/{view}")["rows"] if row["service_name"].startswith("shop-")
        ]
        assert len(rows) >= 3, view
        assert any(row["error_count"] for row in rows), view
    calls = {(call["source"], call["target"]) for call in ask(api, "service-map")["calls"]}
    assert {call for call in calls if any(":shop-" in node for node in call)} == {
        ("service:shop-api", "service:shop-payments"),
        ("service:shop-api", "queue:aws_sqs:shop-orders"),
        ("queue:aws_sqs:shop-orders", "service:shop-worker"),
        ("service:shop-api", "queue:aws.sns:shop-order-paid"),
        *(("queue:aws.sns:shop-order-paid", f"queue:aws_sqs:{name}") for name in SUBSCRIBED),
        *((f"queue:aws_sqs:{name}", "service:shop-office") for name in SUBSCRIBED),
    }
