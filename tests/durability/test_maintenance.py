"""Retention and the maintenance commands, while a server runs in another process."""

import signal

from tests.durability.servers import Requests, stored_steps, under_load
from tests.support.commands import run
from tests.support.otlp import post
from tests.support.processes import eventually, trailbeam_server
from tests.support.steps import send
from tests.support.stores import backdate, put, uneventful
from trailbeam_server.store import open_store


def test_backup_forget_and_rebuild_cost_a_busy_server_no_span(server, tmp_path):
    server.start()
    post(server.url, [send(0, message_id="hers", tags=(("customer", "Qz8xKv3Jw7Yp1Lm5"),))])
    with under_load(server, Requests(10), senders=2) as load:
        load.await_more(10)
        acknowledged = load.steps()
        for command in (
            ["backup", tmp_path / "copy"],
            ["forget", "--tag", "customer=Qz8xKv3Jw7Yp1Lm5"],
            ["rebuild"],
        ):
            done = run(*command, "--db", server.db)
            assert done.status == 0, done.err
            load.await_more(3)
    assert not [path for path in tmp_path.glob("store.db*") if b"Qz8xKv3Jw7Yp1Lm5" in path.read_bytes()]
    assert load.statuses <= {200, 503}
    server.end(signal.SIGTERM)
    assert stored_steps(server.db) == load.steps()
    assert stored_steps(tmp_path / "copy") >= acknowledged | {("hers", "send")}


def test_a_server_takes_its_periods_from_flags_and_variables(tmp_path, monkeypatch):
    db = tmp_path / "store.db"
    with open_store(str(db)) as store:
        put(store, *uneventful("healthy"), send(0, message_id="stuck"), *uneventful("audited", queue="audit"))
        put(store, send(0, message_id="mail", queue="mail"))
        backdate(store)
    monkeypatch.setenv("TRAILBEAM_RETAIN_HEALTHY", "1 hour, audit=forever")
    with trailbeam_server(db, "--retain", "mail=7d"):
        eventually(lambda: {message_id for message_id, _ in stored_steps(db)} == {"stuck", "audited"})


def test_a_bad_period_stops_the_server_before_it_touches_the_store(tmp_path):
    done = run("serve", "--db", tmp_path / "store.db", "--port", "0", "--retain", "30")
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert "--retain must be a period with its unit" in done.err
