import threading

import pytest

from tests.support.steps import MESSAGE, at, change_visibility, delete, receive, send
from tests.support.stores import listed, listed_ids, put, status
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.store import UnavailableError, open_store, writer
from trailbeam_server.store.reports import Totals
from trailbeam_server.store.writer import MAX_WAITING


def totals(store, team="default"):
    with store.read([team]) as reader:
        return reader.totals()


def test_a_repeated_span_is_a_duplicate_and_changes_nothing(store):
    records = [
        send(0),
        delete(2, "lost", message_id=None),
        send(3, message_id=None, result="error"),
        status("polls", 0, 30, polls=3),
    ]
    assert put(store, *records) == (4, 0)
    before = totals(store)
    assert put(store, *records) == (0, 4)
    assert totals(store) == before == Totals({"delete": 1, "send": 2}, 1, 1)


@pytest.mark.parametrize("named", [True, False])
def test_a_delete_is_unjoined_until_its_receive_arrives(store, named):
    deleted = delete(2, "h", message_id=MESSAGE if named else None)
    put(store, deleted)
    assert totals(store).unjoined_settles == 1
    assert put(store, receive(1, "h", 1)) == (1, 0)
    assert put(store, deleted) == (0, 1)
    assert totals(store) == Totals({"delete": 1, "receive": 1}, 1, 0)
    with store.read(["default"]) as reader:
        assert [summary.state for summary in listed(reader)] == ["deleted"]


def test_teams_share_no_message_handle_or_count(store):
    put(store, receive(1, "h", 1), team="red")
    put(store, send(0), delete(2, "h", message_id=None), team="blue")
    assert totals(store, "red") == Totals({"receive": 1}, 1, 0)
    assert totals(store, "blue") == Totals({"delete": 1, "send": 1}, 1, 1)
    with store.read(["red"]) as reader:
        assert reader.teams_with(MESSAGE) == ["red"]
        assert [(summary.team, summary.state) for summary in listed(reader)] == [("red", "not_deleted")]
    with store.read(["red", "blue"]) as reader:
        assert [summary.team for summary in listed(reader, page_size=1)] == ["red", "blue"]


def test_records_survive_reopening(new_location):
    location, steps = new_location(), [send(0), receive(1, "h", 1)]
    with open_store(location) as store:
        put(store, *steps)
    with open_store(location, create=False) as store, store.read(["default"]) as reader:
        assert reader.steps("default", MESSAGE) == steps


def test_thousands_of_heartbeats_keep_the_last_timeout_and_every_step(store):
    beats = [change_visibility(2 + n, "h", 5000 - n) for n in range(3000)]
    put(store, receive(1, "h", 1), *beats[:-3])
    for beat in beats[:-4:-1]:
        put(store, beat)
    for now, expired in ((5001, False), (5003, True)):
        with store.read(["default"], now=at(now)) as reader:
            assert [summary.visibility_expired for summary in listed(reader)] == [expired]
            assert len(reader.steps("default", MESSAGE)) == 3001


def test_requests_from_many_threads_are_each_counted_for_their_sender(store):
    answers = {}

    def work(thread):
        steps = [send(n, message_id=f"{thread}-{n}") for n in range(thread + 1)]
        answers[thread] = put(store, *steps), put(store, *steps)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == {n: ((n + 1, 0), (0, n + 1)) for n in range(16)}


def test_a_request_that_cannot_be_stored_does_not_cost_its_neighbours(store):
    impossible = Batch([send(0, message_id="bad", delay_s=2**62)])
    with store.database.writing():
        futures = [store.submit("default", Batch([send(n, message_id=f"m-{n}")])) for n in range(3)]
        failing = store.submit("default", impossible)
    assert [future.result() for future in futures] == [(1, 0)] * 3
    assert failing.exception() is not None
    with store.read(["default"]) as reader:
        assert listed_ids(reader) == ["m-2", "m-1", "m-0"]


def test_overload_is_refused_and_what_was_accepted_is_stored(store):
    release, futures = threading.Event(), []
    blocker = threading.Thread(target=store.write, args=(lambda _: release.wait(),))
    blocker.start()
    batch = Batch([send(0)] * (MAX_WAITING // 2))
    with pytest.raises(UnavailableError, match="overloaded"):  # noqa: PT012
        for _ in range(10_000):
            futures.append(store.submit("default", batch))
    release.set()
    blocker.join()
    assert sum(future.result().inserted for future in futures) == 1


@pytest.mark.sqlite
def test_a_commit_waits_for_a_request_that_is_on_its_way(store, monkeypatch):
    monkeypatch.setattr(writer, "MAX_LINGER_S", 600)
    with store.expecting():
        first = store.submit("default", Batch([send(0)]))
        with pytest.raises(TimeoutError):
            first.result(0.1)
        second = store.submit("default", Batch([receive(1, "h", 1)]))
    assert first.result(60) == second.result(60) == (1, 0)


@pytest.mark.sqlite
def test_a_request_that_never_arrives_does_not_stop_commits(store):
    with store.expecting():
        assert store.submit("default", Batch([send(0)])).result(60) == (1, 0)
