"""The quick way must give exactly what reading each span on its own gives."""

import random
from collections import Counter

import pytest

from tests.support.otlp import as_protobuf
from tests.support.steps import delete, lambda_receive, outcome, publish, receive, send
from trailbeam_server.ingest.attributes import UNUSED
from trailbeam_server.ingest.limits import RejectedError
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.protobuf_fast_path import MIN_ALIKE, records_alike
from trailbeam_server.ingest.records import publish_of, step_of

RESOURCE = {UNUSED: None}


def ticks(n):
    return {"message_id": f"m-{n}", "scope": "s", "issued": 2 * n, "returned": 2 * n + 1}


SORTS = {
    "send": lambda n: send(n, parent_span_id=n.to_bytes(8), sequence_number=str(n), **ticks(n)),
    "fingerprints": lambda n: send(n, body_fingerprint=n.to_bytes(16)),
    "receive": lambda n: receive(n, str(n), 1 + n % 9, sent_timestamp_ms=10**12 + n, **ticks(n)),
    "lambda": lambda n: lambda_receive(n, str(n), 1, time_left_ms=n, tags=(("tenant", "a"),)),
    "batch": lambda n: lambda_receive(
        n, str(n), 1, batch_index=n % 25, clock_offset_min_ms=-990, clock_offset_max_ms=0
    ),
    "tagged": lambda n: send(n, tags=(("order", f"o-{n}"), ("order-of", f"{9999 - n}"))),
    "tag arrays": lambda n: send(n, tags=(("a", "1"), ("a", "2"), ("b", "3"))),
    "envelopes": lambda n: receive(n, str(n), 1, sns_message_id=f"s-{n}", topic_arn="a", event_id=f"e-{n}"),
    "publish": lambda n: publish(n, f"s-{n}", tags=(("order", f"o-{n}"),), body_fingerprint=n.to_bytes(16)),
    "version 2": lambda n: delete(n, str(n), schema_version=2, **ticks(n)),
    "outcomes of one length": lambda n: outcome(n, str(n), "success" if n % 2 else "timeout"),
}


def decoder_of(sort):
    return publish_of if sort == "publish" else step_of


def spans_of(sort, count):
    [scope] = PROTOBUF.scopes(as_protobuf([SORTS[sort](1000 + n) for n in range(count)]))
    return [bytes(span) for span in scope.spans]


def one_by_one(sort, spans):
    def read(span):
        try:
            return decoder_of(sort)(span, RESOURCE, PROTOBUF)
        except RejectedError as error:
            return str(error)

    return Counter(map(read, spans))


@pytest.mark.parametrize("sort", SORTS)
def test_spans_that_are_alike_take_the_quick_way(sort):
    spans = spans_of(sort, 4 * MIN_ALIKE)
    steps, left = records_alike(spans, RESOURCE, decoder_of(sort))
    assert (Counter(steps), left) == (one_by_one(sort, spans), [])


@pytest.mark.parametrize("sort", SORTS)
def test_no_change_to_any_byte_is_read_differently(sort):
    chance, spans = random.Random(1), spans_of(sort, 2 * MIN_ALIKE + 2)
    sound = one_by_one(sort, spans)
    for index in (0, 5):
        others = sound - one_by_one(sort, [spans[index]])
        for at, byte in enumerate(spans[index]):
            for change in (b"\0", bytes([byte ^ 0x80]), chance.choice([b"\xff", b"\x7f", b"1", bytes(8)])):
                bent = spans[index][:at] + change + spans[index][at + len(change) :]
                steps, left = records_alike(
                    [*spans[:index], bent, *spans[index + 1 :]], RESOURCE, decoder_of(sort)
                )
                read = Counter(steps) + one_by_one(sort, [bent] if bent in left else [])
                read += Counter(decoder_of(sort)(span, RESOURCE, PROTOBUF) for span in left if span != bent)
                assert read == others + one_by_one(sort, [bent]), (index, at, change)
