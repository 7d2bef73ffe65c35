"""Messages are found by an equal body, unless too many have it."""

import pytest

from tests.support.message_lookup import MemoryMessageLookup
from tests.support.steps import at, body, receive, send
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES, MAX_EQUAL_BODIES_ON_A_QUEUE, equal_bodies
from trailbeam_server.timeline.rules.context import ReadContext


def with_body(text, messages):
    return equal_bodies(body(text).values(), ReadContext(at(1000), MemoryMessageLookup(messages)))


def test_sends_and_receives_with_an_equal_body_are_found_oldest_first():
    messages = {
        "later": [send(5, **body("a"))],
        "only received": [receive(1, "h", 1, **body("a"))],
        "two keys": [send(2, **body("a under another key")), receive(3, "h", 1, **body("a"))],
        "other": [send(0, **body("b"))],
    }
    assert list(with_body("a", messages)) == ["only received", "two keys", "later"]


@pytest.mark.parametrize(("most", "queues"), [(MAX_EQUAL_BODIES_ON_A_QUEUE, 1), (MAX_EQUAL_BODIES, 100)])
def test_many_equal_bodies_link_nothing(most, queues):
    def heartbeats(count):
        return {f"m-{n}": [send(n, queue=f"q-{n % queues}", **body("ping"))] for n in range(count)}

    assert len(with_body("ping", heartbeats(most))) == most
    assert with_body("ping", heartbeats(most + 1)) is None
