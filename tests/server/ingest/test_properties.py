"""Whatever arrives, ingest reads it exactly or says why not; and whatever it keeps can be read."""

import json
import random
import time
import uuid
from contextlib import suppress
from functools import partial
from typing import get_args

import pytest
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.otlp import as_json, as_protobuf, post
from tests.support.server import serving
from tests.support.steps import T0, send
from trailbeam_server.ingest.decoder import MAX_REMEMBERED
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.limits import MAX_COUNT, MAX_SECONDS, MalformedError
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import open_store
from trailbeam_server.timeline.model.status import Status, StatusKind
from trailbeam_server.timeline.model.step import Kind, Operation, Outcome, Queue, Result, Step
from trailbeam_server.timeline.model.times import LATEST, MILLISECOND

TEXTS = ["a", "orders", "q.fifo", "é\N{GRINNING FACE}", "<b>'\"\\%_{}\n\x1b[31m", " ", "x" * 125, "ü" * 256]
TIMES = [1, 999, T0, T0 + 1, T0 + 10**12, LATEST]
COUNTS = [0, 1, 2, 127, 128, MAX_COUNT]
SECONDS = [0, 30, MAX_SECONDS]
OPTIONAL = {
    **dict.fromkeys(["key_id", "service_name", "service_version", "client_id", "region", "account"], TEXTS),
    **dict.fromkeys(["error_type", "invocation_id", "group_id", "dlq_source_queue"], TEXTS),
    **dict.fromkeys(["parent_message_id", "response_fault", "response_fault_code", "task_name"], TEXTS),
    **dict.fromkeys(["batch_size", "batch_index", "attempts"], COUNTS),
    **dict.fromkeys(["visibility_timeout_s", "delay_s", "countdown_s"], SECONDS),
    **dict.fromkeys(
        ["sent_timestamp_ms", "first_receive_timestamp_ms"], (0, T0 // 10**6, LATEST // MILLISECOND)
    ),
    "receive_count": COUNTS[1:],
    "result": get_args(Result),
    "outcome": get_args(Outcome),
    "handling_started": [0, *TIMES],
    "time_left_ms": [0, MAX_SECONDS * 1000],
    "sequence_number": ["0", "18889999999999999999", "9" * 64],
    "parent_span_id": [b"p" * 8],
    "body_fingerprint": [bytes(16), b"f" * 16],
    "expects_outcome": [True],
    "via_lambda": [True],
    "follows_failure": [True],
    "handling_state": ["skipped", "open"],
    "erased": ["deleted", "not_deleted"],
    "tags": [(("k", ""),), (("a", "1"), ("a", "2"), ("ü" * 64, "ü" * 1024))],
}


def extreme_step(chance, message_id):
    """A valid step whose values lie at the edges of what is allowed, in any combination."""
    kind = chance.choice(get_args(Kind))
    fields = {name: chance.choice(values) for name, values in OPTIONAL.items() if chance.random() < 0.4}
    start, end = sorted(chance.choices(TIMES, k=2))
    if chance.random() < 0.2 or (kind == "receive" and "via_lambda" in fields):
        start = None
    if kind == "observed":
        fields["operation"] = chance.choice(get_args(Operation))
    elif kind != "send":
        fields["handle"] = uuid.uuid5(uuid.NAMESPACE_OID, f"{message_id} {chance.randrange(3)}").bytes
    if kind == "outcome":
        fields.setdefault("outcome", "success")
    if chance.random() < 0.7:
        issued, returned = sorted(chance.choices([0, 1, 2, 300, 2**63 - 1], k=2))
        fields |= {"scope": "s", "issued": chance.choice([issued, None]), "returned": returned}
    elif chance.random() < 0.5:
        fields["schema_version"] = 2
    if chance.random() < 0.4:
        offsets = sorted(chance.choices([-LATEST // MILLISECOND, -990, 0, 10, LATEST // MILLISECOND], k=2))
        fields["clock_offset_min_ms"], fields["clock_offset_max_ms"] = offsets
    ids = chance.randbytes(16), chance.randbytes(8)
    return Step(kind, chance.choice(TEXTS[:4]), *ids, end, start, message_id, **fields)


def extreme_status(chance):
    ids, times = (chance.randbytes(16), chance.randbytes(8)), sorted(chance.choices(TIMES, k=2))
    counts = {name: chance.choice(COUNTS) for name in ("polls", "empty_polls", "failed_polls", "lost_spans")}
    liveness = {
        "client_id": chance.choice(TEXTS),
        "consumer_state": chance.choice([None, "running", "stopped"]),
        "last_empty_long_poll": chance.choice([None, *TIMES]),
    }
    queue = Queue(chance.choice(TEXTS[:4]))
    return Status(chance.choice(get_args(StatusKind)), *ids, *times, queue, **counts, **liveness)


def test_export_and_ingest_give_back_the_same_steps():
    chance = random.Random(1)
    steps = [extreme_step(chance, chance.choice(TEXTS)) for _ in range(600)]
    assert set(batch_of(as_protobuf(steps), PROTOBUF).steps) == set(steps)
    assert set(batch_of(json.dumps(as_json(steps)).encode(), JSON).steps) == set(steps)
    statuses = [extreme_status(chance) for _ in range(60)]
    assert batch_of(as_protobuf(statuses), PROTOBUF).statuses == statuses
    assert batch_of(json.dumps(as_json(statuses)).encode(), JSON).statuses == statuses


@pytest.mark.parametrize(("low", "high"), [(None, 0), (-10, None), (10, 0)])
def test_a_clock_offset_needs_two_bounds_in_order(low, high):
    batch = batch_of(as_protobuf([send(0, clock_offset_min_ms=low, clock_offset_max_ms=high)]), PROTOBUF)
    assert (batch.rejected, batch.causes[0].split()[0]) == (1, "trailbeam.clock_offset")


def damaged(body, chance):
    body = bytearray(body)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(body))
        body[at : at + chance.choice([1, 1, 1, 1, 0, 5])] = chance.randbytes(chance.choice([1, 1, 1, 1, 0]))
    return bytes(body)


def test_damaged_protobuf_is_read_as_the_stock_parser_reads_it():
    chance, compared = random.Random(2), 0
    body = as_protobuf([extreme_step(chance, "m") for _ in range(3)])
    for _ in range(10_000):
        bent = damaged(body, chance)
        try:
            request = ExportTraceServiceRequest.FromString(bent)
        except DecodeError:
            with suppress(MalformedError):
                batch_of(bent, PROTOBUF)
            continue
        request.DiscardUnknownFields()
        with suppress(MalformedError):  # protobuf's long-abandoned groups
            assert batch_of(bent, PROTOBUF) == batch_of(request.SerializeToString(), PROTOBUF)
            compared += 1
    assert compared > 500


def test_damaged_json_is_refused_or_accounted_for():
    chance, read = random.Random(3), 0
    body = json.dumps(as_json([extreme_step(chance, "m") for _ in range(3)])).encode()
    for _ in range(6000):
        with suppress(MalformedError):
            batch = batch_of(damaged(body, chance), JSON)
            assert bool(batch.rejected) == bool(batch.causes)
            read += len(batch.steps) + batch.rejected + batch.ignored == 3
    assert read > 500


def test_memory_of_attributes_is_bounded():
    body = as_protobuf([send(0, message_id="00000")])
    for number in range(MAX_REMEMBERED + 10):
        assert batch_of(body.replace(b"00000", b"%05d" % number), PROTOBUF).steps
    assert len(PROTOBUF.message) <= MAX_REMEMBERED


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_is_accepted_breaks_a_read(tmp_path, seed):
    chance = random.Random(seed)
    messages = [f"m-{number}" for number in range(80)]
    records = [extreme_step(chance, message) for message in messages for _ in range(chance.choice([1, 3, 9]))]
    records += [extreme_step(chance, "m-0") for _ in range(250)]
    records += [extreme_status(chance) for _ in range(seed * 15)]
    chance.shuffle(records)
    with open_store(str(tmp_path / "db")) as store, serving(store) as api:
        for start in range(0, len(records), 100):
            post(api.url, records[start : start + 100])
        # All reads are of one moment. Seconds later, a Lambda's time may be up and its problem another one.
        store.read = partial(store.read, now=time.time_ns())
        paths = [f"/api/messages/{message}" for message in messages] + ["/metrics", "/api/health"]
        paths += [f"/api/{name}" for name in ("messages", "duplicates", "stuck?older_than_s=0", "queues")]
        problems = api.get("/api/problems?status=open,resolved").raise_for_status().json()["problems"]
        paths += ["/api/caveats", *(f"/api/problems/{problem['id']}" for problem in problems)]
        paths += [f"/api/queues?{days}" for days in ("from=0&to=1970-02-01", "from=2025-11-12&to=2025-11-14")]
        paths += ["/api/queues?from=2199-12-31&to=2200-01-01", "/api/stuck?stuck_reason=held,gone,failing"]
        assert [path for path in paths if api.get(path).status_code != 200] == []
