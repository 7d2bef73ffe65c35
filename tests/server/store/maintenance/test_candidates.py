"""The short cut for plain messages erases exactly what their digests would."""

import random

from msgspec import structs

from tests.support.histories import history
from trailbeam_server.store.maintenance.candidates import digested_candidate, plain_candidate

CHANGES = [
    {"tags": (("order_id", "7"), ("invoice", "7"))},
    {"tags": (("celery_task_id", "t"), ("order_id", "7"))},
    {"tags": tuple((f"k{n}", str(n)) for n in range(101))},
    *({"body_fingerprint": bytes([n]) * 16} for n in range(4)),
    {"queue": "elsewhere"},
    {"countdown_s": 60},
    {"handling_state": "skipped"},
    {"task_name": "charge", "error_type": "Ignore"},
    {"dlq_source_queue": "source"},
    {"parent_message_id": "parent", "parent_span_id": b"12345678"},
    {"invocation_id": "i", "sns_message_id": "p"},
    {"handle": b"another" * 2},
    {"clock_offset_min_ms": 5000, "clock_offset_max_ms": 6000},
]


def comparable(candidate):
    fields = structs.asdict(candidate) | {"digest": None, "sent": candidate.sent}
    return fields | {name: sorted(fields[name]) for name in ("links", "tags", "fingerprints")}


def test_a_plain_message_gives_what_its_digest_gives():
    plain = 0
    for seed in range(8000):
        rng, steps = random.Random(seed), history(seed, deliveries=1)
        shared = {"group_id": "g", "tags": (("celery_task_id", "t"),) * (seed % 4 > 0)}
        steps = [structs.replace(step, **shared) for step in steps]
        for change in rng.sample(CHANGES, rng.randrange(4)):
            for index in rng.sample(range(len(steps)), rng.choice([1, len(steps)])):
                steps[index] = structs.replace(steps[index], **change)
        if quick := plain_candidate("m", steps):
            plain += 1
            full = digested_candidate("m", True, steps)
            assert comparable(quick) == comparable(full), seed
            digest = full.digest
            assert not any((digest.unsent, digest.unjoined_settles, digest.failure_times)), seed
            assert not digest.in_dead_letter_queue, seed
    assert plain > 400
