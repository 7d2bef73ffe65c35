"""Stores facts as `trailbeam sync` would post them. Times are seconds, as in `steps.py`.

    synced(store, 10, "orders", depth=3, dead_letter_queue="orders-dlq", max_receive_count=3)
    synced(store, 20, "orders-dlq", depth=0, move_tasks=[MoveTask("COMPLETED", at(15), moved=3)])
    post_readings(api, reading(ago(5), subscriptions=[Subscription(topic_arn("orders"), raw=True)]))

Steps must name the same region and account, so build them with `**PLACE`.
"""

import msgspec

from tests.support.steps import at
from trailbeam_server.timeline.model.aws_facts import Depth
from trailbeam_server.timeline.model.aws_readings import Attributes, Reading, SyncReport, note_reading
from trailbeam_server.timeline.model.queue_facts import QueueFacts

REGION, ACCOUNT = "us-east-1", "123456789012"
PLACE = {"region": REGION, "account": ACCOUNT}
DEFAULTS = {"visibility_timeout_s": 30, "retention_s": 4 * 86_400, "delay_s": 0}


def topic_arn(name):
    return f"arn:aws:sns:{REGION}:{ACCOUNT}:{name}"


def reading(time, name="orders", depth=0, **fields):
    """A reading of the attributes, and of any other facts given. `depth=None` leaves the attributes out.

    `depth` is the number visible, or a `Depth`. Settings that are not given have SQS's defaults.
    """
    settings = {key: fields.pop(key) for key in Attributes.__struct_fields__ if key in fields}
    if depth is not None:
        depth = Depth(depth) if isinstance(depth, int) else depth
        fields["attributes"] = Attributes(depth, **DEFAULTS | settings)
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    return Reading(name, time=at(time), **PLACE | fields)


def synced(store, time, name="orders", depth=0, team="default", interval_s=60, **fields):
    report = SyncReport((reading(time, name, depth, **fields),), interval_s=interval_s)
    store.record_sync(team, report, now=at(time))


def post_readings(api, *readings, listing=None, interval_s=60, headers=None):
    """Posts to a server, which moves a time in the future back to its own."""
    report = msgspec.to_builtins(SyncReport(readings, listing, interval_s))
    return api.post("/v1/sync", json=report, headers=headers).raise_for_status()


def facts_after(*readings, facts=None):
    """Returns a queue's facts after these readings, for tests that have no store."""
    facts = facts or QueueFacts()
    for each in readings:
        note_reading(facts, each, 60, each.time)
    return facts
