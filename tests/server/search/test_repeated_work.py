"""`/api/duplicates?by=KEY` lists the values whose work succeeded in several messages on one queue."""

import csv
import io

import pytest

from tests.support.server import serving
from tests.support.steps import outcome, receive, send
from tests.support.stores import put, uneventful
from tests.support.traces import ask, every_page
from trailbeam_server.store import open_store
from trailbeam_server.store.queries import repeated_work


def order(value, **fields):
    return {"tags": (("order_id", value), ("tenant", "acme")), **fields}


@pytest.fixture(scope="module")
def api(engine, tmp_path_factory):
    with (
        engine.location(tmp_path_factory.mktemp("repeated")) as location,
        open_store(location) as store,
        serving(store) as client,
    ):
        put(
            store,
            *uneventful("first", 0, **order("twice")),
            *(step for n in range(20) for step in uneventful(f"m{n}", 10 + n, **order(f"once-{n}"))),
            *uneventful("second", 100, **order("twice")),
            *(step for n in range(3) for step in uneventful(f"t{n}", 15.5 + 5 * n, **order("=thrice"))),
            *uneventful("billed", **order("fanned-out")),
            *uneventful("mailed", **order("fanned-out", queue="mail")),
            *uneventful("retry", 9, **order("failed-first")),
            send(0, message_id="failed", **order("failed-first")),
            receive(1, "f", 1, message_id="failed"),
            outcome(2, "f", "error", message_id="failed"),
            *uneventful("as-invoice", tags=(("invoice_id", "once-1"), ("order_id", "other"))),
            *uneventful("other-case", **order("ONCE-2")),
        )
        yield client


def test_only_values_that_succeeded_twice_on_one_queue_are_listed(api):
    answer = ask(api, "duplicates", by="Order ID")
    assert [(each["value"], each["queue"], each["message_ids"]) for each in answer["values"]] == [
        ("twice", "orders", ["second", "first"]),
        ("=thrice", "orders", ["t2", "t1", "t0"]),
    ]
    assert (answer["by"], answer["exact"], answer["next_cursor"]) == ("order_id", True, None)
    assert answer["answer"].endswith("on one queue, among the 30 successful messages examined.")
    assert ask(api, "duplicates", by="order_id", queue="mail")["values"] == []


@pytest.mark.parametrize("limit", [1, 100])
def test_a_page_reads_a_bounded_number_and_the_pages_list_each_value_once(api, monkeypatch, limit):
    monkeypatch.setattr(repeated_work, "MAX_READ", 4)
    monkeypatch.setattr(repeated_work, "_BATCH", 4)
    first = ask(api, "duplicates", by="order_id", limit=limit)
    assert first["examined"] <= 4
    assert first["values"][0]["message_ids"] == ["second", "first"]
    assert "are not examined yet" in first["answer"]
    values = every_page(api, "duplicates", "values", by="order_id", limit=limit)
    assert [each["value"] for each in values] == ["twice", "=thrice"]


def test_a_value_on_too_many_messages_is_counted_as_a_lower_bound_or_left_undecided(api, monkeypatch):
    monkeypatch.setattr(repeated_work, "MAX_PER_VALUE", 5)
    answer = ask(api, "duplicates", by="tenant")
    assert [(each["queue"], each["exact"]) for each in answer["values"]] == [("orders", False)]
    assert (answer["exact"], answer["undecided"]) == (False, 1)
    assert "too many messages to check them all" in answer["answer"]


def test_an_unknown_key_is_no_all_clear(api):
    assert ask(api, "duplicates", by="Order")["by"] == "order_id"
    answer = ask(api, "duplicates", by="basket")
    assert answer["exact"] is False
    assert answer["answer"].endswith("The recorded tags are invoice_id, order_id and tenant.")


def test_csv_has_a_row_for_each_value(api):
    rows = csv.DictReader(io.StringIO(api.get("/api/duplicates?by=order_id&format=csv").text))
    assert [(row["value"], row["messages"], row["message_ids"]) for row in rows] == [
        ("twice", "2", "second first"),
        ("'=thrice", "3", "t2 t1 t0"),
    ]
