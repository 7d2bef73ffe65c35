import json
import random
import tracemalloc

import pytest

from tests.support.commands import run
from tests.support.server import serving
from tests.support.steps import handle_hash
from tests.support.stores import rows_of
from tests.support.traces import Tree, ask, post_spans, request_of, span, trace_id
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import open_store, schema
from trailbeam_server.store.traces import recording, rows
from trailbeam_server.store.traces.erasing import erase_traces, rebuild_traces
from trailbeam_server.store.traces.growing import MIN_CACHED_SPANS, UNMERGED_PARTS
from trailbeam_server.store.writer import transact


def begin(api, **more):
    tree = Tree("t")
    post_spans(api, tree.open(1, "main", **more))
    post_spans(api, *(tree.call(n, "work") for n in range(2, MIN_CACHED_SPANS + 1)))
    return tree


def step_count(api, tree):
    return ask(api, "traces", trace_id=tree.id)["traces"][0]["step_count"]


def test_adding_to_a_long_trace_reads_none_of_its_spans_and_keeps_its_parts_few(api, store):
    tree = begin(api)
    spoilt = schema.trace_parts.update().values(body=b"unreadable")
    store.write(lambda connection: connection.execute(spoilt))
    for number in range(MIN_CACHED_SPANS + 1, MIN_CACHED_SPANS + 17):
        post_spans(api, tree.call(number, "work"))
    parts = rows_of(store, schema.trace_parts)["trace_parts"]
    assert (step_count(api, tree), parts[0].body) == (MIN_CACHED_SPANS + 16, b"unreadable")
    assert len(parts) == UNMERGED_PARTS + 4


def tangle(chance):
    """Builds more spans for `begin`'s trace: reports, retries, missing parents, cycles and services."""
    tree, words = Tree("t", -1, inside="s0"), [f"s{n}" for n in range(8)]
    for word in words[:-1]:
        yield span(
            "t",
            word,
            chance.randint(-5, 5),
            parent=chance.choice([None, *words, tree.name_of(2)]),
            kind=chance.choice(["server", "client"]),
            service=chance.choice("abc"),
            error=chance.choice([None, "no"]),
            attributes={"db.system": chance.choice([None, "redis"]), "trailbeam.tag.k": word}
            | {"server.address": chance.choice("xy")},
        )
    for number, attempt in (1, 1), (1, 2), (2, 1), (3, 1), (5, 1):
        same = {"attempt": attempt, "parent": max(1, number - 1), "depth": number - 1}
        same |= {"under": chance.choice([None, *words]), "handles": {"m": handle_hash("a")}}
        yield tree.open(number, "f", attempt, 9, totals={"calls": 7}, **same)
        yield tree.call(number, "f", attempt, 4, error=chance.choice([None, "E"]), totals={"shed": 1}, **same)


@pytest.mark.parametrize("seed", range(2))
def test_a_long_trace_that_two_servers_grow_has_the_rows_that_a_rebuild_gives(api, store, location, seed):
    chance = random.Random(seed)
    records = list(tangle(chance))
    chance.shuffle(records)
    begin(api)
    with open_store(location) as other_store, serving(other_store, keep_traces=True) as other:
        for number, record in enumerate(records + records[:2]):
            post_spans(chance.choice([api, other]), record)
            if number % 3 == 0:
                grown = rows_of(store, schema.traces, schema.trace_links)
                transact(store.database, lambda tx: rebuild_traces(tx, "default"))
                assert rows_of(store, schema.traces, schema.trace_links) == grown
    answer = ask(api, f"traces/{Tree('t').id}")
    assert answer["span_count"] == len(answer["spans"]) == MIN_CACHED_SPANS + 12


def test_a_forgotten_trace_does_not_come_back_from_the_servers_memory(api, location):
    tree = begin(api, tags={"customer": "7"})
    assert run("forget", "--tag", "customer=7", "--db", location).status == 0
    post_spans(api, tree.call(2, "work"))
    post_spans(api, tree.call(3, "work"))
    answer = ask(api, f"traces/{tree.id}")
    assert (answer["step_count"], len(answer["spans"]), answer["tags"]) == (2, 2, [])


def test_spans_whose_commit_failed_are_not_duplicates_when_they_come_again(api, store):
    tree = begin(api)
    late = tree.call(MIN_CACHED_SPANS + 1, "work", slots={"input": "1"})
    obstacle = {"team": "default", "time": 0, "previews": b"", "body": b""}
    ids = {"trace_id": bytes.fromhex(tree.id), "span_id": bytes.fromhex(late.wire["spanId"])}
    store.write(lambda connection: connection.execute(schema.trace_values.insert(), obstacle | ids))
    batch = batch_of(json.dumps(request_of([late])).encode(), JSON)
    assert store.submit("default", batch).exception() is not None
    store.write(lambda connection: connection.execute(schema.trace_values.delete()))
    assert store.submit("default", batch).result() == (1, 0)
    assert len(ask(api, f"traces/{tree.id}")["spans"]) == MIN_CACHED_SPANS + 1


@pytest.mark.sqlite
def test_adding_to_rebuilding_and_erasing_many_long_traces_holds_few_at_once(store, monkeypatch):
    monkeypatch.setattr(rows, "_BYTES_PER_FETCH", 1)
    monkeypatch.setattr(recording, "MAX_CACHE_BYTES", 0)
    names, size = [str(n) for n in range(20)], 100_000

    def submit(word, **more):
        request = request_of(span(name, word, **more) for name in names)
        return store.submit("default", batch_of(json.dumps(request).encode(), JSON, True)).result()

    submit("large", attributes={"text": random.Random(1).randbytes(size // 2).hex()})
    ids = [bytes.fromhex(trace_id(name)) for name in names]
    for work in (
        lambda: submit("small"),
        lambda: transact(store.database, lambda tx: rebuild_traces(tx, "default")),
        lambda: transact(store.database, lambda tx: erase_traces(tx, "default", ids)),
    ):
        tracemalloc.start()
        try:
            done, peak = work(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < len(names) * size * 0.75
    assert done == dict.fromkeys(ids, 2)
