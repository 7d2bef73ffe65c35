import pytest
from msgspec import structs

from tests.support.commands import run
from tests.support.histories import history
from tests.support.steps import at, delete, send
from tests.support.stores import put, rows_of, status, swept, uneventful
from trailbeam_server.store import schema
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.timeline.model.times import SECOND


def rebuild(location):
    done = run("rebuild", "--db", location)
    assert done.status == 0, done.err
    return done.out


def change(store, *statements):
    store.write(lambda connection: [connection.execute(statement) for statement in statements])


def answers(store):
    """Sets are packed in no fixed order, so bodies are compared by what they give."""
    found = rows_of(store, schema.links, schema.handles, schema.long_steps, schema.long_deliveries)
    found["messages"] = [
        row._asdict() | {"body": None} for row in rows_of(store, schema.messages)["messages"]
    ]
    for team in ("default", "other"):
        with store.read([team], now=at(9000)) as reader:
            context = reader.context(team)
            digests = context.lookup.digests([row["message_id"] for row in found["messages"]])
            reports = [reader.queues(at(-99), at(until)) for until in (9000, 500_000, 5_000_000)]
            found[team] = reader.totals(), reports, context.queues, context.gaps, digests
    return found


@pytest.mark.parametrize("seed", range(2))
def test_wrong_derived_rows_are_put_right(store, location, seed):
    for number in range(100):
        steps = history(seed * 1000 + number, f"m-{number}", 70 if number < 2 else None)
        tagged = [structs.replace(step, tags=(("order", str(number % 7)),)) for step in steps]
        put(store, *tagged, team="other" if number % 5 == 4 else "default")
    put(store, delete(0, "waits", message_id=None), send(0, message_id=None, result="error"))
    put(store, status("polls", 0, 30, polls=9), status("loss", 9, lost_spans=1), status("purge", 400))
    before = answers(store)
    change(
        store,
        schema.messages.update().values(filter_key_id=0, due=5, first_seen=1),
        schema.links.update().values(time=-schema.links.c.time),
        schema.buckets.delete().where(schema.buckets.c.width_s == 60),
        schema.long_deliveries.delete(),
        schema.totals.update().values(body=b"\x80"),
    )
    assert rebuild(location).startswith(f"Rebuilt {len(before['messages'])} messages from ")
    assert answers(store) == before


def test_the_counts_of_erased_messages_survive(store, location):
    steps = uneventful("erased")
    put(store, *steps, send(1, message_id="kept"), *uneventful("recent", 7000))
    swept(store, Policy(healthy=Periods(3600 * SECOND)), at(7200))
    before = answers(store)
    change(store, schema.buckets.delete().where(schema.buckets.c.start_s > at(3600) // SECOND))
    assert rebuild(location) == "Rebuilt 2 messages from 4 spans.\n"
    assert put(store, *steps).inserted == 0
    assert answers(store) == before
