"""Publishes in ingest, queries and maintenance."""

import json
import re
from pathlib import Path

import pytest
from sqlalchemy import event

from tests.support.commands import run
from tests.support.journeys import copy, enveloped, journey_in, order, polled, published, shape, subscribed
from tests.support.otlp import as_json, as_protobuf, spans_in
from tests.support.steps import at, body, offset, receive
from tests.support.stores import put, rows_of, swept
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.journeys.walk import Start
from trailbeam_server.store import Periods, Policy, back_up, open_store, schema
from trailbeam_server.timeline.model.times import SECOND

TABLES = schema.publishes, schema.publish_links
HOUR = Periods(3600 * SECOND)


def test_both_encodings_carry_every_field():
    ticks = {"scope": "s", "issued": 1, "returned": 2, "parent_span_id": b"p" * 8, "invocation_id": "i"}
    call = {"attempts": 2, "batch_size": 3, "group_id": "g", "parent_message_id": "m", "service_version": "1"}
    publishes = [
        published(0, "sns", **ticks | call | offset(-1, 1) | order(1) | body("a")),
        published(0, None, "default", system="aws.eventbridge", result="error", error_type="InternalFailure"),
    ]
    step = receive(0, "h", 1, sns_message_id="sns", topic_arn="arn", event_id="event")
    for batch in (
        batch_of(as_protobuf([*publishes, step]), PROTOBUF),
        batch_of(json.dumps(as_json([*publishes, step])).encode(), JSON),
    ):
        assert (batch.publishes, batch.steps) == (publishes, [step])


@pytest.mark.parametrize("key", ["messaging.system", "messaging.destination.name", "messaging.message.id"])
def test_a_publish_that_lacks_a_required_attribute_is_rejected_alone(key):
    request = as_json([published(0, "bad"), published(0, "good")])
    span = spans_in(request)[0]
    span["attributes"] = [each for each in span["attributes"] if each["key"] != key]
    batch = batch_of(json.dumps(request).encode(), JSON)
    assert ([each.id for each in batch.publishes], batch.causes[0].split()[0]) == (["good"], key)


def test_retention_erases_old_publishes_with_their_links(store):
    put(store, published(7000, "new", **order(2)))
    kept = rows_of(store, *TABLES)
    put(
        store,
        published(0, "old", **order(1), **body("a")),
        published(1, "old"),
        published(0, None, result="error"),
    )
    assert swept(store, Policy(HOUR), at(7200)) == 3
    assert rows_of(store, *TABLES) == kept


def test_a_copy_that_was_erased_is_not_taken_for_one_that_never_arrived(store):
    put(store, published(100, "sns", **body("a")), *enveloped("sns", 100, "billing"))
    put(store, *copy("raw", 100, "mail", **body("a")))
    for queue in ("billing", "mail"):
        put(store, polled(200, queue))
        for time in (0, 300):
            subscribed(store, time, queue, raw=queue == "mail")
    swept(store, Policy(healthy=HOUR), at(7200))
    store.rebuild()
    journey = journey_in(store, "sns", now=7200)
    assert journey.answer.endswith(": went through once on billing and mail; details erased.")
    assert shape(journey)[1:] == [(1, "mail", "body", "done"), (1, "billing", "envelope", "done")]
    assert not any(node.has_timeline for node in journey.nodes)
    with store.read(["default"], now=at(7200)) as reader:
        assert reader.problems().problems == []


def test_forget_leaves_nothing_of_a_tags_publishes_and_keeps_a_retry_out(store, location):
    secret = "Qz8xKv3Jw7Yp1Lm5"
    put(store, published(0, "his", **order(2)), published(0, "other key", **order(3, author="ada")))
    kept, hers = rows_of(store, *TABLES), published(0, "hers", **order(secret, customer="ada"), **body("a"))
    put(
        store, hers, published(1, "hers"), published(0, None, result="error", **order(secret, customer="ada"))
    )
    done = run("forget", "--db", location, "--tag", "customer=ada")
    assert done.out == "Erased 0 messages (0 spans) and 2 publishes with customer=ada.\n"
    assert put(store, hers) == (0, 1)
    assert rows_of(store, *TABLES) == kept
    if not location.startswith("postgres"):
        assert not any(secret.encode() in path.read_bytes() for path in Path(location).parent.iterdir())


def test_rebuild_derives_the_same_links(store):
    put(store, published(0, "sns", parent_message_id="m", **order(1), **body("a")), *enveloped("sns", 0, "q"))
    before = rows_of(store, *TABLES, schema.links)
    store.write(lambda connection: connection.execute(schema.publish_links.delete()))
    store.rebuild()
    assert rows_of(store, *TABLES, schema.links) == before


@pytest.mark.sqlite
def test_a_backup_tells_the_same_journey(store, location, tmp_path):
    put(store, published(0, "sns", **order(1)), *enveloped("sns", 0, "billing"))
    back_up(Path(location), tmp_path / "backup.db")
    with open_store(str(tmp_path / "backup.db")) as restored:
        assert journey_in(restored, order_id="o-1") == journey_in(store, order_id="o-1")


@pytest.mark.sqlite
def test_every_query_about_publishes_reads_a_range_of_an_index(store):
    put(store, *(published(n, f"p{n}", **order(n), **body(str(n))) for n in range(30)))
    put(store, *enveloped("p0", 0, "billing"), *copy("raw", 1, "mail", **body("1")), polled(50, "mail"))
    for time in (-1, 60):
        subscribed(store, time, "mail", raw=True)
    statements = {}
    with store.read(["default"], now=at(100)) as reader:
        connection = reader.connection

        @event.listens_for(connection, "before_cursor_execute")
        def note(_, cursor, statement, parameters, *more):
            statements.setdefault(statement, parameters)

        assert reader.journey(Start(tag_values=["o-29"])).work_status == "lost"
        assert reader.queues(at(0), at(100), "billing").queues[0].waiting_publishes == 29
        reads = [
            line
            for statement, parameters in list(statements.items())
            for *_, line in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
            if re.match(r"(SCAN|SEARCH) (publishes|publish_links|links|messages)\b", line)
        ]
    assert {line.split()[1] for line in reads} == {"publishes", "publish_links", "links", "messages"}
    # Only the question whether a team has any publish goes by the team alone, and it stops at one row.
    loose = [
        line for line in reads if not re.search(r"(link_id|publish_id|message_id|filter_key_id)=\?", line)
    ]
    assert loose == ["SEARCH publishes USING COVERING INDEX publishes_by_time (team=?)"]
