"""`forget` finds every trace, value and log that a tagged record led to, even once that record is erased."""

import pytest
from msgspec.structs import replace

from tests.support.journeys import copy, published
from tests.support.steps import at, body, delete, handle_hash, lambda_receive, outcome, publish, send
from tests.support.stores import backdate, put, rolled_up, rows_of, swept, uneventful
from tests.support.traces import Tree, ask, log, post_logs, post_spans, span_id, trace_id
from trailbeam_server.cli.admin.periods import periods_of
from trailbeam_server.store import Policy, schema
from trailbeam_server.store.maintenance.retention import Retention
from trailbeam_server.timeline.model.hashed_tags import hashed_tag, key_id_of
from trailbeam_server.traces import span_set

TABLES = [table for name, table in schema.metadata.tables.items() if name.startswith("trace")]
HERS = {"tags": (("customer_id", "4711"),)}
INSIDE = {"trace_id": bytes.fromhex(trace_id("t")), "parent_span_id": bytes.fromhex(span_id("step"))}
# Messages are dated a year before traces, so these erase no trace.
HEALTHY, EVERYTHING = Policy(healthy=periods_of("1s")), Policy(periods_of("1s"))


def lambda_batch():
    return [
        step
        for id_, tags in (("m-1", HERS), ("m-2", {"tags": (("customer_id", "8"),)}))
        for step in (
            lambda_receive(1, id_, 1, message_id=id_, batch_size=2, **tags),
            outcome(2, id_, message_id=id_, via_lambda=True),
        )
    ]


RECORDS = {
    "failed send": lambda: [send(0, message_id=None, result="error", **HERS | INSIDE)],
    "failed publish": lambda: [replace(publish(0, None, result="error", **HERS), **INSIDE)],
    "Lambda batch": lambda_batch,
    "send whose receive was lost": lambda: [send(0, **HERS)],
    "delete whose receive was lost": lambda: [delete(0, "m-1", message_id=None, **HERS)],
    "publish with an untagged copy": lambda: [
        published(0, "p", **HERS),
        *copy("m-1", 0, "billing", sns_message_id="p"),
    ],
    "publish with an untagged raw copy": lambda: [
        published(0, "p", **HERS | body("a")),
        *copy("m-1", 0, "billing", **body("a")),
    ],
    "message with an untagged copy": lambda: [
        send(0, message_id="original", **HERS | body("a")),
        *copy("m-1", 9, "orders", **body("a")),
    ],
}


def post_trace(api, name="t", handled="m-1"):
    tree = Tree(name)
    post_spans(
        api,
        tree.call(1, "charge", slots={"input": f"Ada in {name}"}, handles={handled: handle_hash(handled)}),
    )
    post_logs(api, log(name, f"Ada in {name}"))
    return tree


def forget(store):
    return store.forget("customer_id", ("4711",), [], dry_run=False)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("trailbeam_server.store.maintenance.forgetting._PAUSE_S", 0)


@pytest.mark.parametrize(
    "policy", [Policy(), HEALTHY, EVERYTHING], ids=["kept", "healthy erased", "all erased"]
)
def test_a_tags_traces_go_however_the_tag_led_to_them(api, store, policy):
    post_trace(api, "another's", "m-9")
    backdate(store)
    others = rows_of(store, *TABLES)
    for name, records in RECORDS.items():
        post_trace(api)
        put(store, *records())
        swept(store, policy, at(100))
        store.rebuild()
        assert "Ada in t" in str(ask(api, "functions/examples", name="charge", include="values"))
        forget(store)
        assert rows_of(store, *TABLES) == others, name
        swept(store, EVERYTHING, at(100))
        store.write(lambda connection: connection.execute(schema.tombstones.delete()))


def test_a_tagged_send_that_comes_after_its_message_was_erased_still_leads_to_the_traces(api, store):
    post_trace(api)
    put(store, *uneventful("m-1")[1:])
    swept(store, HEALTHY, at(100))
    assert put(store, send(0, **HERS)).duplicates == 1
    forget(store)
    rolled_up(store)
    assert not any(rows_of(store, *TABLES).values())


@pytest.mark.parametrize("erase", ["forget", "expire"])
def test_logs_whose_trace_never_arrived_go_and_take_their_tags_along(api, store, erase):
    post_logs(api, log("t", "Ada"))
    put(store, *uneventful("m-1", **HERS | INSIDE))
    swept(store, HEALTHY, at(100))
    assert rows_of(store, schema.trace_tags)["trace_tags"]
    if erase == "forget":
        forget(store)
    else:
        Retention(store.database, EVERYTHING).sweep(2**62)
    rolled_up(store)
    assert not any(rows_of(store, *TABLES).values())


def test_a_tag_on_a_span_that_a_full_trace_dropped_still_leads_to_that_trace(api, store, monkeypatch):
    monkeypatch.setattr(span_set, "MAX_SPANS", 1)
    post_spans(api, post_trace(api).call(2, "inner", tags={"customer_id": "4711"}))
    forget(store)
    rolled_up(store)
    assert not any(rows_of(store, *TABLES).values())


def test_a_hash_under_another_key_is_reported_after_its_message_was_erased(api, store):
    post_trace(api)
    tags = (("customer_id", hashed_tag("4711", "secret")),)
    put(store, *uneventful("m-1", tags=tags, key_id=key_id_of("secret")))
    swept(store, HEALTHY, at(100))
    assert forget(store).key_ids == {key_id_of("secret")}


def test_an_equal_body_does_not_cost_another_customer_their_trace(api, store):
    post_trace(api)
    put(store, send(0, message_id="hers", **HERS | body("ping")))
    put(store, *uneventful("m-1", tags=(("customer_id", "8"),), **body("ping")))
    assert forget(store).traces == set()
