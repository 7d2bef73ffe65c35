"""Small builders of steps. Times are seconds after `T0`; a handle is any short name."""

import hashlib
import itertools

from msgspec.structs import replace

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Step

T0 = 1_763_000_000 * 10**9
MESSAGE = "m-1"

_ids = itertools.count(1)


def at(seconds):
    return T0 + round(seconds * 10**9)


def offset(least, most):
    """The fields of a step whose clock was measured to be this many seconds ahead of SQS's."""
    return {"clock_offset_min_ms": round(least * 1000), "clock_offset_max_ms": round(most * 1000)}


def handle_hash(name):
    return hashlib.sha256(name.encode()).digest()[:16]


def body(text):
    """The field of a send or receive whose message has this body."""
    return {"body_fingerprint": handle_hash(text)}


def step(kind, start, end=None, handle=None, **fields):
    """A call lasts 10 ms unless `end` is given."""
    number = next(_ids)
    defaults = {
        "kind": kind,
        "queue": "orders",
        "message_id": MESSAGE,
        "trace_id": number.to_bytes(16),
        "span_id": number.to_bytes(8),
        "start": at(start),
        "end": at(start + 0.01 if end is None else end),
        "service_name": "shop" if kind == "send" else "worker",
        "client_id": "shop-1" if kind == "send" else "worker-1",
    }
    if handle is not None:
        defaults |= {"handle": handle_hash(handle), "key_id": "0a1b2c3d"}
    return Step(**defaults | fields)


def send(start, end=None, **fields):
    return step("send", start, end, **fields)


def publish(start, message_id, destination="order-events", system="aws.sns", **fields):
    number = next(_ids)
    defaults = {"service_name": "shop", "client_id": "shop-1", "key_id": "0a1b2c3d"}
    ids, end = (number.to_bytes(16), number.to_bytes(8)), at(start + 0.01)
    return Publish(system, destination, *ids, end, at(start), message_id, **defaults | fields)


def receive(start, handle, count, end=None, **fields):
    return step("receive", start, end, handle, receive_count=count, **fields)


def lambda_receive(time, handle, count, **fields):
    return replace(receive(time, handle, count, time, via_lambda=True, **fields), start=None)


def delete(start, handle, end=None, **fields):
    return step("delete", start, end, handle, **fields)


def change_visibility(start, handle, timeout_s, end=None, **fields):
    return step("change_visibility", start, end, handle, visibility_timeout_s=timeout_s, **fields)


def outcome(time, handle, what="success", **fields):
    return step("outcome", time, time, handle, outcome=what, **fields)


def handling(time, handle, **fields):
    return step("handling", time, time, handle, **fields)
