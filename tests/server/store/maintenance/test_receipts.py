"""`--retain-receipts`, and what a search says about erased messages."""

import random
from pathlib import Path
from uuid import UUID

import pytest

from tests.support.commands import run
from tests.support.journeys import enveloped, journey_in, order, published, shape
from tests.support.problems import message
from tests.support.server import serving
from tests.support.steps import at, send
from tests.support.stores import put, rows_of, swept, uneventful
from tests.support.traces import ask
from trailbeam_server.cli.admin.periods import periods_of, receipt_period
from trailbeam_server.cli.client import Client
from trailbeam_server.cli.mcp.tools import Tools
from trailbeam_server.store import Policy, back_up, open_store, schema
from trailbeam_server.store.receipts.rows import packed_id, store_receipts, unpacked_id
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import iso

ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
DAY = 86_400
TABLES = schema.receipts, schema.receipt_links, schema.receipt_queues
POLICY = Policy(healthy=periods_of("1h mail=2h"), receipts=receipt_period("30d"))
PHRASE = "went through once; details erased"


@pytest.fixture
def api(store):
    with serving(store) as client:
        yield client


@pytest.fixture
def erased(store):
    put(store, *uneventful(ID, **order("A7", customer="ada")))
    put(store, published(0, "p", **order("B8")), *enveloped("p", 0, "billing", **order("B8")))
    swept(store, POLICY, at(DAY))
    assert rows_of(store, schema.messages) == {"messages": []}


@pytest.mark.usefixtures("erased")
def test_search_timeline_and_journey_say_that_it_went_through(api):
    for typed in (ID, f"'{ID.upper()}'", "o-A7", "Order ID: “O-a7”", "customer=ada"):
        page = ask(api, "messages", q=typed)
        [receipt] = page["match"]["receipts"]
        assert (page["messages"], receipt["message_id"], receipt["queue"]) == ([], ID, "orders")
        assert page["match"]["message"].endswith(f"Message {ID} on orders {PHRASE}.")
        assert ask(api, "journey", q=typed)["answer"] == f"1 message on orders {PHRASE}."
    times = [receipt[name] for name in ("first_seen", "received", "last_seen")]
    assert times == [iso(at(time)) for time in (0.01, 1.01, 2.01)]
    assert not ask(api, "messages", q="order_id=ada")["match"]["found"]
    timeline = ask(api, f"messages/{ID}")
    assert (timeline["answer"], timeline["work_status"], timeline["events"]) == (f"It {PHRASE}.", "done", [])
    for command in ("show", "find", "journey"):
        assert PHRASE in " ".join(run(command, ID, "--endpoint", api.url).out.split())
    with Client(api.url, None, None) as client:
        assert PHRASE in str(Tools(client, None).execute("/api/messages", {"q": "o-A7"}, "", 0, {}))


@pytest.mark.usefixtures("erased")
def test_a_copy_has_its_place_in_the_journey_from_any_start(store):
    for journey in (
        journey_in(store, "p"),
        journey_in(store, "p@billing"),
        journey_in(store, order_id="o-B8"),
    ):
        assert shape(journey) == [(0, "order-events", None, "done"), (1, "billing", "envelope", "done")]
    assert journey_in(store, ID, teams=["other"]) is None


def test_a_journey_goes_on_through_an_erased_message_and_admits_where_it_cannot(store):
    put(store, *uneventful("first"), *uneventful("second", 10, queue="mail", parent_message_id="first"))
    put(store, *message("third", 20, "KeyError", queue="audit", parent_message_id="second"))
    swept(store, POLICY, at(DAY))
    assert [node.id for node in journey_in(store, "third").nodes] == ["first", "second", "third"]
    alone = journey_in(store, "first")
    assert (alone.work_status, "can no longer be followed" in alone.nodes[0].reason) == ("unknown", True)


def test_a_miss_says_what_retention_has_erased(api, store):
    put(store, *uneventful(ID), *uneventful("mailed", 5, queue="mail"), send(9, message_id="stuck"))
    assert "erased" not in str(ask(api, "messages", q="nothing")["match"]["advice"])
    swept(store, Policy(periods_of("10d"), POLICY.healthy), at(11 * DAY))
    sentence = (
        f"Retention has erased messages after 10 d, up to {iso(at(9.01))}; healthy messages after 60 min, "
        f"up to {iso(at(2.01))}; healthy messages on mail after 2 h, up to {iso(at(7.01))}"
    )
    assert ask(api, "messages", q=ID)["match"]["advice"][0] == f"{sentence}."
    assert api.get(f"/api/messages/{ID}").json()["erased"] == f"{sentence}."
    assert "erased" not in api.get(f"/api/traces/{'a' * 32}").text
    for path in (f"/api/messages/{ID}", f"/api/journey?q={ID}"):
        assert sentence in api.get(path).json()["error"]
    for command in ("show", "find", "journey"):
        done = run(command, ID, "--endpoint", api.url)
        assert "Retention has erased messages after 10 d" in " ".join((done.out + done.err).split()), command
    with Client(api.url, None, None) as client:
        assert sentence in str(Tools(client, None).execute("/api/messages", {"q": ID}, "", 0, {}))
    assert not any(rows_of(store, *TABLES).values())


@pytest.mark.usefixtures("erased")
def test_receipts_have_their_own_period(api, store):
    swept(store, Policy(periods_of("1d"), receipts=POLICY.receipts), at(30 * DAY))
    assert len(rows_of(store)["receipts"]) == 2
    swept(store, POLICY, at(32 * DAY))
    assert not any(rows_of(store, *TABLES).values())
    assert "receipts after 30 d" in ask(api, "messages", q=ID)["match"]["advice"][0]


@pytest.mark.usefixtures("erased")
def test_a_message_that_comes_back_is_no_longer_said_to_have_gone_through_once(api, store, location):
    put(store, *message(ID, 0, "KeyError", "KeyError")[3:])
    assert ask(api, f"messages/{ID}")["details_erased"] is False
    page = ask(api, "messages", q="o-A7")
    assert ([each["message_id"] for each in page["messages"]], page["match"]["receipts"]) == ([ID], [])
    assert (
        ask(api, "messages", q="order_id=o-A7")["match"]["message"] == f"Came back after being erased: {ID}."
    )
    done = run("forget", "--db", location, "--tag", "customer=ada")
    assert done.out == "Erased 1 message (2 spans) and 1 receipt with customer=ada.\n"
    assert (api.get(f"/api/messages/{ID}").status_code, len(rows_of(store)["receipt_links"])) == (404, 1)
    if not location.startswith("postgres"):
        assert not any(b"o-A7" in path.read_bytes() for path in Path(location).parent.iterdir())


def test_a_receipt_goes_with_later_steps_that_contradict_it_and_outlasts_a_repeat(store):
    policy = Policy(periods_of("1d"), receipts=POLICY.receipts)
    put(store, *(step for id_ in ("failed", "twice", "repeat", "late send") for step in uneventful(id_)))
    swept(store, policy, at(2 * DAY))
    store.write(lambda connection: connection.execute(schema.tombstones.delete()))
    put(store, *message("failed", 0, "KeyError", "KeyError")[3:], *uneventful("twice", 50)[1:])
    put(store, *uneventful("repeat"), uneventful("late send")[0])
    swept(store, policy, at(2 * DAY))
    left = rows_of(store, schema.messages, schema.receipts)
    assert (left["messages"], {row.packed_id for row in left["receipts"]}) == ([], {b"repeat", b"late send"})


def test_a_receipt_is_found_behind_later_ones_with_its_value_under_another_key(api, store, monkeypatch):
    monkeypatch.setattr("trailbeam_server.api.searching.MAX_RECEIPTS", 1)
    put(store, *uneventful(ID, tags=(("order_id", "7"),)))
    put(store, *(step for n in range(5) for step in uneventful(f"m-{n}", 9, tags=(("shop", "7"),))))
    swept(store, POLICY, at(DAY))
    assert ask(api, "messages", q="order_id=7")["match"]["message"] == f"Message {ID} on orders {PHRASE}."
    monkeypatch.setattr("trailbeam_server.store.receipts.lookup.MAX_SCANNED", 4)
    assert ask(api, "messages", q="order_id=7")["match"]["message"].startswith("Too many erased messages")


@pytest.mark.usefixtures("erased")
def test_export_import_rebuild_and_backup_keep_receipts(api, store, location, new_location, tmp_path):
    def answers(client):
        return [ask(client, path, q=q) for path in ("messages", "journey") for q in (ID, "O-b8")]

    before, file = answers(api), tmp_path / "export.json"
    store.write(lambda connection: connection.execute(schema.receipt_links.delete()))
    store.rebuild()
    assert answers(api) == before
    assert run("export", ID, "p@billing", "-o", file, "--endpoint", api.url).status == 0
    with open_store(new_location()) as other, serving(other) as client:
        for _ in range(2):
            assert run("import", file, "--endpoint", client.url).out == "Imported 3 spans.\n"
        assert (answers(client), ask(client, "health")["ingest"]["duplicates"]) == (before, 3)
    if not location.startswith("postgres"):
        back_up(Path(location), tmp_path / "backup.db")
        with open_store(str(tmp_path / "backup.db")) as restored:
            assert rows_of(restored, *TABLES) == rows_of(store, *TABLES)


def test_a_receipt_without_tags_takes_at_most_150_bytes_on_sqlite(tmp_path):
    rng, queue, size = random.Random(0), Queue("orders-" * 10, "eu-west-1", "123456789012"), 500

    def new_id():
        return str(UUID(bytes=rng.randbytes(16)))

    with open_store(str(tmp_path / "store.db")) as store, store.database.writing() as tx:
        before = tx.connection.exec_driver_sql("PRAGMA page_count").scalar()
        for time in range(10):
            times = at(time), at(time + 60), at(time + 120)
            some = [
                Receipt(new_id(), queue, *times, True, False, True, 1, new_id(), "envelope")
                for _ in range(size)
            ]
            store_receipts(tx, "default", dict.fromkeys(some, times[2]), times[2])
        pages = tx.connection.exec_driver_sql("PRAGMA page_count").scalar() - before
    assert 50 < pages * 4096 / (10 * size) <= 150


@pytest.mark.parametrize("id_", [ID, ID.upper(), "m-1", "sixteen letters!", "é" * 8, "x" * 15, "x" * 17])
def test_any_id_is_unpacked_as_it_was(id_):
    assert unpacked_id(packed_id(id_)) == id_


def test_forever_keeps_receipts_and_no_period_makes_none():
    assert (receipt_period(""), receipt_period("forever") > 100 * 365 * DAY * 10**9) == (None, True)
