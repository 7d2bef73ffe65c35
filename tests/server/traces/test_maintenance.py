import time
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.otlp import post
from tests.support.steps import handle_hash, receive, send
from tests.support.stores import rolled_up, rows_of, swept
from tests.support.traces import (
    Tree,
    ask,
    every_page,
    listed,
    log,
    nanos,
    post_logs,
    post_spans,
    span,
    span_id,
    trace_id,
)
from trailbeam_server.store import schema
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.store.maintenance.retention import Retention
from trailbeam_server.timeline.model.hashed_tags import BUILT_IN_HASH_KEY, hashed_tag
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND

TABLES = [table for name, table in schema.metadata.tables.items() if name.startswith("trace")]


def post_tree(api, name, start=0, **more):
    tree = Tree(name, start)
    post_spans(api, tree.call(2, "inner", 1, slots={"input": f"secret of {name}"}))
    post_spans(api, tree.call(1, "outer", 0, 3, **more))
    post_logs(api, log(name, f"line of {name}", start))
    return tree


def test_values_expire_before_their_steps_and_then_nothing_is_left(api, store):
    old = post_tree(api, "old", tags={"k": "v"}, handles={"m-1": handle_hash("a")})
    post_tree(api, "new", 150)
    post_spans(api, span("long", "batch", 0, 200))
    post_logs(api, log("never came", "alone"))
    policy = Policy(Periods(200 * SECOND), values=50 * SECOND)

    assert swept(store, policy, nanos(160)) == 0
    post_tree(api, "old", tags={"k": "v"})
    [value] = ask(api, f"traces/{old.id}/values", path=old.path(2), slot="input")["values"]
    assert value == {"path": old.path(2), "slot": "input", "attempt": 1, "state": "expired"}
    assert "secret" not in api.get(f"/api/traces/{old.id}/steps").text
    assert "secret" in api.get(f"/api/traces/{trace_id('new')}/steps").text

    assert swept(store, policy, nanos(210)) == 2
    assert listed(api) == [trace_id("new"), trace_id("long")]
    assert swept(store, policy, nanos(500)) == 3
    rolled_up(store)
    assert not any(rows_of(store, *TABLES).values())


def test_values_outlast_their_period_neither_in_an_endless_trace_nor_by_a_fast_clock(api, store):
    endless = post_tree(api, "endless")
    post_spans(api, endless.open(3, "loop", 0, 10**6))
    post_tree(api, "ahead", 10**6)
    Retention(store.database, Policy(Periods(200 * SECOND))).sweep(time.time_ns() + 201 * SECOND)
    assert (len(listed(api)), rows_of(store, schema.trace_values)) == (2, {"trace_values": []})


def test_the_logs_of_a_moved_span_are_shown_and_forgotten_with_its_new_trace(api, store, location):
    tree = Tree("t")
    placed = {"trailbeam.call.inside": f"{tree.id}-{span_id(tree.name_of(1))}"}
    post_logs(api, log("sent", "early", 1, span="GET"), log("sent", "another's", 2, span="downstream"))
    post_spans(api, tree.call(1, "f", tags={"customer": "7"}), span("sent", "GET", attributes=placed))
    post_logs(api, log("t", "own", 2), log("sent", "late", 3, span="GET"))
    for limit in 1, 2, 100:
        lines = every_page(api, f"traces/{tree.id}/logs", "logs", limit=limit)
        assert [line["body"] for line in lines] == ["early", "own", "late"]
    assert ask(api, f"traces/{tree.id}")["log_count"] == 3
    assert run("forget", "--tag", "customer=7", "--db", location).status == 0
    [left] = rows_of(store, schema.trace_logs)["trace_logs"]
    assert left.span_id.hex() == span_id("downstream")


def test_a_period_for_one_queue_erases_no_trace(api, store):
    post_tree(api, "t")
    swept(store, Policy(Periods(queues={Queue("orders"): SECOND})), nanos(999))
    assert len(listed(api)) == 1


def test_forget_erases_tagged_traces_and_those_that_touched_a_tagged_message(api, store, location):
    post_tree(api, "kept", tags={"customer": "8", "order": "7"})
    before = rows_of(store, *TABLES)
    post_tree(api, "plain", tags={"customer": "7"})
    post_tree(api, "hashed", tags={"customer": hashed_tag("7", BUILT_IN_HASH_KEY)})
    crowded = post_tree(api, "crowded", tags={"a": [str(n) for n in range(64)]})
    post_spans(api, crowded.call(3, "late", tags={"customer": 7}))
    post_tree(api, "handler", handles={"m-1": handle_hash("a")})
    sender = post_tree(api, "sender")
    inside = {
        "trace_id": bytes.fromhex(sender.id),
        "parent_span_id": bytes.fromhex(span_id(sender.name_of(2))),
    }
    post(api.url, [send(0, tags=(("customer", "7"),), **inside), receive(1, "a", 1)])

    assert "and 5 traces" in run("forget", "--tag", "customer=7", "--dry-run", "--db", location).out
    assert len(listed(api)) == 6
    done = run("forget", "--tag", "customer=7", "--db", location)
    assert (done.status, "and 5 traces" in done.out) == (0, True), done.err
    assert rows_of(store, *TABLES) == before
    if Path(location).is_file():
        content = Path(location).read_bytes()
        assert (b"secret of kept" in content, b"of plain" in content) == (True, False)


def test_rebuild_derives_the_same_rows_again(api, store, location):
    post_tree(api, "t", tags={"k": "v"}, handles={"m-1": handle_hash("a")})
    before = rows_of(store, *TABLES)
    store.write(lambda connection: connection.execute(schema.trace_links.delete()))
    store.write(lambda connection: connection.execute(schema.traces.update().values(shape=b"", duration=0)))
    assert run("rebuild", "--db", location).status == 0
    assert rows_of(store, *TABLES) == before


@pytest.mark.parametrize("typed", ["6m", "orders=1d", "7"])
def test_an_ambiguous_period_for_values_is_refused(typed, tmp_path):
    done = run("serve", "--retain-values", typed, "--port", "0", "--db", tmp_path / "store.db")
    assert (done.status, "--retain-values must be" in done.err) == (2, True)
