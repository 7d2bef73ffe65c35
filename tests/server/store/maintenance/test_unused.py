"""Filter keys and queues are kept in memory between reads, and erased once nothing needs them."""

import time

from tests.support.steps import receive, send
from tests.support.stores import listed_ids, put, rows_of, swept, uneventful
from trailbeam_server.cli.admin.periods import periods_of
from trailbeam_server.store import open_store, schema
from trailbeam_server.store.maintenance import unused
from trailbeam_server.store.maintenance.periods import Policy
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND


def later(seconds):
    return time.time_ns() + seconds * SECOND


def known(store):
    with store.read(["default"]) as reader:
        return [queue.name for queue in reader.context("default").known_queues], sorted(listed_ids(reader))


def key_count(store):
    return len(rows_of(store, schema.filter_keys)["filter_keys"])


def test_keys_that_no_message_has_are_erased_even_without_retention(store):
    first, *rest = uneventful("a")
    for step in (first, *rest):
        put(store, step)
    assert (key_count(store), known(store)) == (3, (["orders"], ["a"]))
    swept(store, Policy(), later(60))
    assert (key_count(store), known(store)) == (1, (["orders"], ["a"]))
    put(store, send(5, message_id="b"))
    assert known(store) == (["orders"], ["a", "b"])


def test_a_key_that_comes_into_use_during_a_sweep_stays(store, monkeypatch):
    put(store, send(0, message_id="a"))
    put(store, receive(1, "a", 1, message_id="a"))
    transact = unused.transact

    def after_a_send(*arguments):
        put(store, send(5, message_id="b"))
        return transact(*arguments)

    monkeypatch.setattr(unused, "transact", after_a_send)
    swept(store, Policy(), later(60))
    assert known(store) == (["orders"], ["a", "b"])


def test_an_emptied_queue_goes_on_every_server_unless_it_has_settings_or_messages(new_location):
    location = new_location()
    with open_store(location) as store, open_store(location) as other:
        for name in ("temporary", "imported", "kept"):
            put(store, *uneventful(name, queue=name))
        store.set_queue_settings("default", {Queue("imported"): {"delay_s": 5}})
        assert known(other)[0] == ["imported", "kept", "temporary"]

        policy = Policy(periods_of("1h,kept=3650d"))
        swept(store, policy, later(60))
        assert known(other) == (["imported", "kept", "temporary"], ["kept"])
        swept(store, policy, later(3700))
        assert known(other) == known(store) == (["imported", "kept"], ["kept"])

        put(store, send(0, message_id="again", queue="temporary"))
        assert known(other) == (["imported", "kept", "temporary"], ["again", "kept"])
