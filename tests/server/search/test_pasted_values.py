"""One rule finds a value however it was pasted."""

from urllib.parse import quote

import pytest

from tests.support.server import serving
from tests.support.steps import publish, receive, send
from tests.support.stores import put, uneventful
from tests.support.traces import Tree, ask, every_page, post_spans
from trailbeam_server.search.matching import Question
from trailbeam_server.store import open_store
from trailbeam_server.store.packing import MAX_INLINE_STEPS
from trailbeam_server.store.queries import search_index
from trailbeam_server.timeline.model.folding import folded
from trailbeam_server.timeline.model.hashed_tags import hashed_tag

ORDER = "5fea7756-0ea4-451a-a703-a558b933e274"
PUBLISH = "0b0a3c1e-91f2-5c4d-8e77-2f6d1a9c0de1"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
OWN_TRACE = "aa" * 16
TAGS = {
    "upper": ("sku", "AB-1"),
    "lower": ("sku", "ab-1"),
    "hash-sign": ("ticket", "#77"),
    "equals": ("token", "a=b"),
    "german": ("street", "Hauptstraße 1"),
    "number": ("invoice", "1042000"),
    "only-punctuation": ("mark", "--"),
    "hashed": ("customer", hashed_tag("c-9", "server key")),
    "mixed-case-hash": ("customer", hashed_tag("McKay", "server key")),
    "foreign-hash": ("customer", hashed_tag("c-5", "sdk key")),
}


@pytest.fixture(scope="module")
def api(engine, tmp_path_factory):
    inside = {"trace_id": bytes.fromhex(TRACE), "parent_span_id": b"12345678"}
    with (
        engine.location(tmp_path_factory.mktemp("search")) as location,
        open_store(location) as store,
        serving(store, hash_key="server key") as client,
    ):
        put(
            store,
            send(0, message_id=ORDER, tags=(("order_id", "o-1042"),), **inside),
            receive(1, "h", 1, message_id=ORDER, trace_id=bytes.fromhex(OWN_TRACE)),
            *(step for id_, tag in TAGS.items() for step in uneventful(id_, tags=(tag,))),
            *uneventful("m/7?"),
            publish(0, PUBLISH),
            *(receive(n, f"c{n}", 1, message_id=f"copy-{n}", sns_message_id=PUBLISH) for n in (1, 2, 3)),
            publish(0, None, result="error", error_type="NotFound", tags=(("refund_id", "R-8"),)),
        )
        post_spans(client, Tree("t").call(1, "job.run", 0, 1, tags={"job_id": "J-3"}))
        yield client


def found(api, typed, name="q", **more):
    answer = ask(api, "messages", **{name: typed}, **more)
    return sorted(each["message_id"] for each in answer["messages"]), answer["match"]


def test_a_tag_is_found_in_every_form_and_only_the_recorded_one_is_exact(api):
    for typed in ("o-1042", " o-1042\n", "order_id=o-1042"):
        ids, match = found(api, typed)
        assert (ids, match["exact"], match["message"]) == ([ORDER], True, None), typed
    for typed in (
        *("O-1042", "ORDER_ID=o-1042", "“o-1042”", '"order_id=o-1042"', '"order_id": "o-1042"', "#o-1042"),
        *("o-1042,", "o-10\u200b42", "\ufeffo-1042\u00a0", "\u202ao-1042\u202c", "order_id = o-1042"),
        *(
            "o\u20131042",
            "o\u20111042",
            "\uff4f-\uff11042",
            "«o-1042»",
            "(o-1042).",
            "`o-1042`",
            "**o-1042**",
        ),
        *('{"order_id":"o-1042"}', r"\"order_id\":\"o-1042\",", "'orderId' => 'o-1042'", "Order ID: O-1042"),
        *("order_id\to-1042", '="o-1042"', "order_id%3Do-1042", "http://tb:4318/search?q=%22o-1042%22"),
        *("Order #o-1042", "order o-1042."),
        "https://tb.example/messages?tag_key=order_id&tag_value=o-1042",
    ):
        for name in ("q", "tag_value"):
            ids, match = found(api, typed, name)
            assert (ids, match["exact"]) == ([ORDER], False), typed
            assert match["message"].endswith("This is a looser match: order_id=o-1042."), typed


def test_a_message_is_found_by_its_id_its_url_and_its_trace(api):
    for typed in (ORDER, TRACE):
        ids, match = found(api, typed)
        assert (ids, match["exact"]) == ([ORDER], True)
    for typed in (
        *(ORDER.upper(), f"MessageId: {ORDER}", f'"MessageId": "{ORDER}",', f"<{api.url}/messages/{ORDER}>"),
        *(f"{api.url}/messages/{ORDER}?finding=x#e2", f"ERROR worker failed on {ORDER} after 3 tries"),
        *(
            f"trace_id={TRACE}",
            f"00-{TRACE}-00f067aa0ba902b7-01",
            f"Root=1-{TRACE[:8]}-{TRACE[8:]};Sampled=1",
        ),
        f"https://apm.example/trace/{TRACE.upper()}?x=1",
    ):
        assert found(api, typed)[0] == [ORDER], typed
    assert found(api, f"{api.url}/messages/{quote('m/7?', safe='')}")[0] == ["m/7?"]
    assert ask(api, f"messages/{quote(f'MessageId: {ORDER}')}")["message_id"] == ORDER


def test_an_id_given_as_a_tags_value_is_only_a_looser_match(api):
    ids, match = found(api, ORDER, "tag_value")
    assert (ids, match["exact"]) == ([ORDER], False)


def test_the_trace_id_that_an_sdk_made_up_finds_only_a_recent_message(api, monkeypatch):
    assert found(api, OWN_TRACE)[0] == [ORDER]
    monkeypatch.setattr(search_index, "MAX_SCANNED", 1)
    ids, match = found(api, OWN_TRACE)
    assert (ids, match["found"]) == ([], False)
    assert "outside any trace" in match["advice"][0]


def test_a_publishs_id_lists_its_copies_page_by_page(api):
    pages = every_page(api, "messages", "messages", q=f"MessageId={PUBLISH.upper()}", limit=1)
    assert [each["message_id"] for each in pages] == ["copy-3", "copy-2", "copy-1"]


def test_tags_of_publishes_and_traces_are_found_loosely_too(api):
    assert found(api, "REFUND_ID: r-8")[1]["tag_values"] == ["R-8"]
    answer = ask(api, "traces", tag_value='"jobId": "j-3"')
    assert ([each["name"] for each in answer["traces"]], answer["match"]["exact"]) == (["job.run"], False)


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("AB-1", ["upper"]),
        ("“ab-1”", ["lower"]),
        ("Ab-1", ["lower", "upper"]),
        ("77", ["hash-sign"]),
        ("a=b", ["equals"]),
        ("TOKEN=A=B", ["equals"]),
        ("HAUPTSTRASSE  1", ["german"]),
        ("1,042,000.00", ["number"]),
        ("--", ["only-punctuation"]),
        ("++", []),
        ("o-104", []),
        ("o1042", []),
        ("%00", []),
        ("=", []),
        ("c-9", ["hashed"]),
        ("Customer: “C-9”,", ["hashed"]),
        ("'McKay'", ["mixed-case-hash"]),
        ("mckay", []),
    ],
)
def test_the_nearest_spelling_wins(api, typed, ids):
    assert found(api, typed)[0] == ids


def test_a_caller_can_supply_the_hash_under_a_key_that_the_server_lacks(api):
    assert found(api, "C-5")[0] == []
    ids, match = found(api, "C-5", tag_hash=f"{hashed_tag('c-5', 'sdk key')}=c-5")
    assert (ids, match["message"][-13:]) == (["foreign-hash"], "customer=c-5.")


def test_a_value_under_another_key_is_not_taken_but_is_named(api):
    for ids, match in (found(api, "invoice=o-1042"), found(api, "o-1042", "tag_value", tag_key="invoice")):
        assert (ids, match["found"]) == ([], False)
        assert "another key: order_id=o-1042" in match["advice"][0]


def test_a_miss_says_what_was_searched_and_what_to_try(api):
    _, match = found(api, "o-9\u200b")
    assert match["message"].startswith(r"No tag, message ID, publish ID or trace ID matches “o-9\u200b”")
    assert "Messages are tagged with customer, invoice" in match["advice"][0]
    assert "does not show that it was never sent" in match["advice"][-1]


def test_csv_says_in_a_header_how_well_it_matched(api):
    answers = [api.get("/api/messages", params={"q": q, "format": "csv"}) for q in ("o-1042", "O-1042", "x")]
    assert [each.headers["match"] for each in answers] == ["exact", "looser", "none"]


def test_forget_erases_only_the_exact_spelling(store):
    for n, value in enumerate(("o-1", "O-1", "#o-1")):
        tags = (("order_id", value),)
        put(store, *uneventful(value, tags=tags), publish(0, f"p-{n}", tags=tags))
    with serving(store) as api:
        post_spans(
            api, *(Tree(value).call(1, value, 0, 1, tags={"order_id": value}) for value in ("o-1", "O-1"))
        )
        store.forget("order_id", ["o-1"], [], False)
        assert found(api, "o-1")[0] == ["#o-1", "O-1"]
        assert [each["name"] for each in ask(api, "traces")["traces"]] == ["O-1"]


def test_folding_is_pinned_because_stored_links_depend_on_it():
    values = ["  #O-1, ", "A  b", "Straße\u200b", "\uff21\u2013\uff11", "«É»", "?!", "\U00010400", "\u1e9e"]
    assert list(map(folded, values)) == ["o-1", "a b", "strasse", "a-1", "é", "?!", "\U00010428", "\u1e9e"]


def test_a_made_up_trace_id_finds_a_message_with_many_steps(store):
    steps = [receive(n, f"h{n}", n, message_id="long") for n in range(1, MAX_INLINE_STEPS + 2)]
    put(store, *steps)
    with store.read(["default"]) as reader:
        assert reader.search(Question(steps[3].trace_id.hex())).message_ids == ["long"]
        assert not reader.search(Question(OWN_TRACE)).found
