import pytest

from tests.support.steps import send
from tests.support.stores import put
from trailbeam_server.timeline.model.step import Queue


@pytest.mark.sqlite
def test_a_queue_and_tag_keys_with_the_same_names_keep_their_types(store):
    put(store, send(0, queue="a", region="b", account="c", tags=(("a", "1"), ("b", "1"), ("c", "1"))))
    with store.read(["default"]) as reader:
        [key] = reader.keys("default").by_id.values()
    assert (type(key.source), type(key.tag_keys), key.source) == (Queue, tuple, key.tag_keys)
