import random
import signal
import socket
import time

from tests.durability.servers import Requests, stored_steps, under_load
from tests.support.processes import eventually, listens


def test_every_acknowledged_span_is_there_once_after_many_kills(server, pytestconfig):
    rng, kills = random.Random(5), pytestconfig.getoption("kills")
    with under_load(server, Requests(20)) as load:
        for _ in range(kills):
            server.start()
            load.await_more(2)
            time.sleep(rng.uniform(0, 0.03))
            assert server.end(signal.SIGKILL) == -signal.SIGKILL
    assert load.statuses == {200}
    acknowledged = load.steps()
    assert acknowledged <= stored_steps(server.db)
    print(f"{kills:,} kills: each of {len(acknowledged):,} acknowledged spans is stored once")


def test_sigterm_under_load_stores_exactly_what_it_acknowledged_and_leaves_one_file(server):
    server.start()
    with under_load(server, Requests(100), retry=False) as load:
        load.await_more(8)
        assert server.end(signal.SIGTERM) == 0
    assert list(server.db.parent.iterdir()) == [server.db]
    assert load.steps() == stored_steps(server.db)


def test_sigterm_waits_for_a_request_that_is_still_arriving(server):
    requests = Requests(5)
    body = requests.body(0)
    server.start()
    with socket.create_connection(("127.0.0.1", server.port), 60) as sender, sender.makefile("rb") as answer:
        head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"
        sender.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b" 100 " in answer.readline()
        server.signal(signal.SIGTERM)
        eventually(lambda: not listens(server.port))
        sender.sendall(body)
        assert b"HTTP/1.1 200 " in answer.read()
    assert server.wait() == 0
    assert stored_steps(server.db) == requests.steps(0)
