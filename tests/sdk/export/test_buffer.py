import json
import os
import tracemalloc
from collections import Counter

import pytest

import trailbeam
from tests.sdk.fixtures import ORDERS, scripted_sqs, send
from tests.support.collector import http_answer
from tests.support.processes import eventually
from tests.support.runtime_api import sqs_event
from trailbeam._recording import current


def large_tags():
    return [os.urandom(500).hex() for _ in range(32)]


def tag_from_the_body(sqs):
    sqs.send_message(QueueUrl=ORDERS, MessageBody=json.dumps(large_tags()))


def tag_a_block(sqs):
    with trailbeam.handling({"MessageId": "m", "ReceiptHandle": "h"}, queue=ORDERS):
        trailbeam.tag(key=large_tags())


def tag_a_step(sqs):
    trailbeam.step(trailbeam.tag)(key=large_tags())


@pytest.mark.parametrize("record", [tag_from_the_body, tag_a_block, tag_a_step])
def test_tags_count_towards_the_memory_limit(collector, record):
    trailbeam.instrument(tags="key=body[*]", buffer_mb=1)
    collector.hang()
    sqs = scripted_sqs({"MessageId": "m"})
    record(sqs)
    eventually(collector.exports)
    tracemalloc.start()
    try:
        for _ in range(200):
            record(sqs)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        collector.recover()

    assert kept < 1_500_000


def test_after_a_hang_has_filled_the_buffer_batches_take_only_part_of_it_again(collector):
    trailbeam.instrument(tags="key=body[*]", buffer_mb=6)
    collector.hang()
    sqs = scripted_sqs({"MessageId": "m"})
    tag_from_the_body(sqs)
    eventually(collector.exports)
    buffer, sends = current.recorder.exporter.buffer, 1
    for _ in range(2):
        lost = buffer.spans_lost
        while buffer.spans_lost == lost:
            tag_from_the_body(sqs)
            sends += 1
        collector.answer = http_answer(503)
        collector.wake()
        wait_for_two_more_requests(collector)

    assert 1_500_000 < sum(batch.size for batch in buffer.batches) < 3_000_000
    collector.recover()
    trailbeam.flush(60)
    assert len(collector.spans("send")) == sends - 2
    assert lost_by_queue(collector).total() == 2


def wait_for_two_more_requests(collector):
    """Returns once the exporter has had its turn to pack, which comes between two requests."""
    before = len(collector.exports())
    eventually(lambda: len(collector.exports()) >= before + 2)


def test_a_lambda_batch_with_large_tags_leaves_in_requests_of_a_usual_size(collector):
    trailbeam.instrument(tags="key=body[*]")
    ids = [f"m{number}" for number in range(100)]
    trailbeam.aws_lambda.wrap(lambda *_: None)(sqs_event(*ids, body=json.dumps(large_tags())), None)
    assert trailbeam.flush(60)

    assert [span["messaging.message.id"] for span in collector.spans("receive")] == ids
    assert max(map(len, collector.bodies)) < 1_100_000


def lost_by_queue(collector):
    lost = Counter()
    for loss in collector.spans("loss"):
        lost[loss["messaging.destination.name"], loss["cloud.account.id"]] += loss["trailbeam.lost.spans"]
    return lost


def test_each_queue_gets_its_own_loss_record(collector, recorded):
    collector.answer = http_answer(400)
    sqs = scripted_sqs({"MessageId": "m"})
    for url in ["https://sqs/1/orders", "https://sqs/1/mail", "https://sqs/2/orders", "https://sqs/1/mail"]:
        sqs.send_message(QueueUrl=url, MessageBody="x")
    assert not trailbeam.flush(60)
    collector.recover()
    trailbeam.flush(60)

    assert lost_by_queue(collector) == {("orders", "1"): 1, ("mail", "1"): 2, ("orders", "2"): 1}


def test_losses_on_more_than_a_hundred_queues_are_still_counted(collector):
    trailbeam.instrument(buffer_mb=0.0001)
    collector.hang()
    send()
    eventually(collector.exports)
    sqs = scripted_sqs({"MessageId": "m"})
    for number in range(120):
        sqs.send_message(QueueUrl=f"q{number}", MessageBody="x")
    collector.recover()
    trailbeam.flush(60)

    assert lost_by_queue(collector) == {(f"q{number}", None): 1 for number in range(100)} | {(None, None): 20}
