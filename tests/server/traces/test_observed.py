"""Stock spans on a message's timeline, and what they change in lists, queue reports and problems."""

import random

import pytest

from tests.support.problems import ago, delivery, message, problems_at
from tests.support.steps import at, receive, send
from tests.support.stock import decoded, java, put_stock
from tests.support.stores import listed, listed_ids, put, rows_of, status, swept, timeline_in, uneventful
from tests.support.traces import ask, post_spans, trace_id
from trailbeam_server.ingest.batch import Batch
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.request import batch_of
from trailbeam_server.store import open_store, schema
from trailbeam_server.store.maintenance.copying import copy_store
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.view import timeline_of

PLACE = {"region": "eu-west-1", "account": "123456789012"}
LATER = 1000


def reading(store, seconds=LATER):
    return store.read(["default"], now=at(seconds))


def reports(store, seconds=LATER):
    with reading(store, seconds) as reader:
        return reader.queues(at(-60), at(seconds)).queues


def kinds(timeline):
    return [event.type for event in timeline.events]


@pytest.mark.parametrize("stock_first", [False, True])
def test_a_processed_message_is_neither_stuck_nor_never_received(store, stock_first):
    writes = [
        lambda: put(store, send(0, message_id="m", **PLACE)),
        lambda: put_stock(store, java("process", "m", 1)),
    ]
    for write in reversed(writes) if stock_first else writes:
        write()

    timeline = timeline_in(store, "m", at(LATER))
    assert kinds(timeline) == ["sent", "observed"]
    event = timeline.events[1]
    assert (event.service_name, event.status, event.group, event.after) == ("billing", "unset", None, [])
    assert (timeline.order.edges, [group.events for group in timeline.groups]) == ([], [["e1"]])
    assert (timeline.state, timeline.deliveries, timeline.work_status) == ("not_deleted", 0, "unknown")
    assert (timeline.findings, timeline.stuck_reason, timeline.display.label) == ([], None, "Processed")
    assert timeline.answer == (
        "Processed on orders by billing, according to stock OpenTelemetry spans; "
        "the last span shows no error, and such spans cannot show a delete."
    )
    with reading(store) as reader:
        assert listed_ids(reader) == listed_ids(reader, service_name="billing") == ["m"]
        assert listed_ids(reader, older_than=0) == listed_ids(reader, finding="never_received") == []
        assert (reader.totals().spans, reader.totals().messages) == ({"send": 1}, 1)
    [queue] = reports(store)
    assert (queue.region, queue.stuck, queue.oldest, queue.received, queue.health) == (
        "eu-west-1",
        0,
        None,
        0,
        "ok",
    )
    assert [(each.service_name, each.observed, each.process_spans) for each in queue.consumers] == [
        ("billing", True, 1)
    ]
    assert problems_at(store, 20 * 86_400) == []


@pytest.mark.sqlite
def test_a_receive_span_alone_is_not_processing(store):
    put(store, send(0, message_id="m"))
    put_stock(store, java("receive", "m", 1))
    timeline = timeline_in(store, "m", at(LATER))
    assert (timeline.stuck_reason, timeline.work_status, timeline.findings) == ("unobserved", "unknown", [])
    assert timeline.answer.endswith("nothing shows that it was processed.")
    assert [(each.stuck, each.health) for each in reports(store)] == [(1, "unknown")]


@pytest.mark.sqlite
def test_a_message_that_was_not_sampled_says_so_and_no_consumer_has_stopped(store):
    put(store, send(0, message_id="seen"), send(5, message_id="unseen"))
    put_stock(store, java("process", "seen", 1))
    [finding] = timeline_in(store, "unseen", at(LATER)).findings
    assert (finding.code, finding.next_step) == (
        "never_received",
        "Check the sampler of billing, and whether the work was done.",
    )
    with reading(store, 86_400) as reader:
        assert reader.problems().problems == []


@pytest.mark.sqlite
def test_a_stock_consumer_that_still_works_keeps_a_retired_one_from_counting_as_stopped(store):
    put(store, *uneventful("old"), status("polls", 0, 30, polls=3, service_name="worker"))
    put(store, send(100, message_id="unseen"))
    with reading(store) as reader:
        assert [each.code for each in reader.problems().problems] == ["consumer_stopped"]
    put_stock(store, java("process", "seen", LATER - 10))
    with reading(store) as reader:
        assert reader.problems().problems == []


def test_failures_are_a_possible_problem(store):
    put(store, *(send(0, message_id=f"m{n}") for n in range(20)))
    put_stock(
        store, *(java("process", f"m{n}", 1, error="SQLException" if n < 5 else None) for n in range(20))
    )
    put_stock(store, java("process", "m0", 31))

    timeline = timeline_in(store, "m1", at(60))
    [finding] = timeline.findings
    assert (finding.code, finding.certainty, finding.events) == ("handler_failed", "possible", ["e2"])
    assert "4242" not in repr(timeline)
    [problem] = problems_at(store, 60)
    assert (problem.id, problem.error_type, problem.severity) == (
        timeline.problem_id,
        "SQLException",
        "warning",
    )
    assert (problem.possible, problem.by_work_status) == (5, {"failing": 4, "unknown": 1})
    assert "4 messages possibly failing" in problem.title
    assert [(each.service_name, each.deliveries, each.failed) for each in problem.versions] == [
        ("billing", 21, 5)
    ]
    assert [(each.health, each.stuck) for each in reports(store, 60)] == [("trouble", 0)]

    [problem] = problems_at(store, LATER)
    assert (problem.status, problem.last_seen_failing) == ("resolved", 4)
    [queue] = reports(store)
    assert (queue.health, queue.health_reason[:40]) == ("unknown", "The last stock span of 4 messages failed")


@pytest.mark.sqlite
def test_stock_failures_explain_a_dead_letter(store):
    put(store, send(0, message_id="m"), receive(90, "h", 3, message_id="m", queue="orders-dlq"))
    put_stock(store, *(java("process", "m", time, error="SQLException") for time in (1, 31)))
    [problem] = problems_at(store, LATER)
    assert (problem.error_type, problem.by_work_status) == ("SQLException", {"dead_lettered": 1})


@pytest.mark.sqlite
def test_a_stock_consumer_can_take_over_from_one_with_the_sdk(store):
    put(store, *message("m", 0, "KeyError"))
    put_stock(store, java("process", "m", 40, service="ledger"))
    timeline = timeline_in(store, "m", at(LATER))
    assert (kinds(timeline), timeline.stuck_reason) == (["sent", "received", "outcome", "observed"], None)
    put(store, *delivery("m", 80, 3, "KeyError"))
    assert timeline_in(store, "m", at(LATER)).stuck_reason == "failing"


@pytest.mark.parametrize("stock_first", [False, True])
def test_where_a_process_has_both_its_own_spans_win(store, new_location, stock_first):
    own = message("m", 0, "KeyError", **PLACE)
    stock = [
        java("publish", "m", -0.495, service="shop"),
        java("receive", "m", 0.5),
        java("process", "m", 1.02, error="KeyError", attributes={"cloud.region": "us-west-2"}),
    ]
    writes = [lambda: put(store, *own), lambda: put_stock(store, *stock)]
    for write in reversed(writes) if stock_first else writes:
        write()
    assert kinds(timeline_in(store, "m", at(LATER))) == ["sent", "received", "outcome"]
    with open_store(new_location()) as alone:
        put(alone, *own)
        assert reports(store) == reports(alone)
        assert problems_at(store, LATER) == problems_at(alone, LATER)


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("resource", "shown"),
    [
        ({"service.version": "0.9"}, True),
        ({"host.name": "elsewhere", "process.pid": 1}, True),
        ({"host.name": "pod-a", "process.pid": 1, "service.version": "1.0"}, False),
    ],
)
def test_another_release_or_host_of_the_service_is_another_process(store, resource, shown):
    put(store, *message("m", 0, "KeyError", client_id="pod-a-17-0a1b2c"))
    put_stock(store, java("process", "m", 40, resource=resource))
    assert ("observed" in kinds(timeline_in(store, "m", at(LATER)))) == shown


@pytest.mark.sqlite
def test_a_span_without_a_region_counts_on_the_only_queue_of_that_name(store):
    put(store, send(0, message_id="other", **PLACE))
    put_stock(store, java("process", "from-sns", 1, error="SQLException"))
    [queue] = reports(store, 60)
    assert [(each.service_name, each.failed_process_spans) for each in queue.consumers] == [("billing", 1)]


def test_a_message_that_only_stock_spans_know_and_its_traces_find_each_other(api):
    post_spans(
        api, java("publish", "m", ago(9), trace="a", service="shop"), java("process", "m", ago(5), trace="b")
    )
    events = ask(api, "messages/m")["events"]
    assert [(each["span"]["trace_id"], each["span"]["trace_stored"]) for each in events] == [
        (trace_id("a"), True),
        (trace_id("b"), True),
    ]
    assert [each["message_id"] for each in ask(api, f"traces/{trace_id('b')}")["messages"]] == ["m"]
    assert [each["trace_id"] for each in ask(api, "traces", q="m")["traces"]] == [
        trace_id("b"),
        trace_id("a"),
    ]
    [queue] = ask(api, "queues")["queues"]
    assert [each["service_name"] for each in queue["producers"] + queue["consumers"]] == ["shop", "billing"]
    assert ask(api, "stuck", older_than_s=0)["messages"] == []
    for typed in ("m", trace_id("b")):
        assert [each["message_id"] for each in ask(api, "messages", q=typed)["messages"]] == ["m"]
    assert ask(api, "problems", service_name="billing")["records_match"]
    assert ask(api, "health")["ingest"]["inserted"] == 2


def test_another_team_does_not_process_the_message(store):
    put(store, send(0, message_id="m"))
    put_stock(store, java("process", "m", 1), team="other")
    assert timeline_in(store, "m", at(LATER)).finding_codes == ["never_received"]


@pytest.mark.sqlite
def test_an_export_carries_observed_events(api):
    post_spans(api, java("process", "m", ago(5), error="SQLException"))
    exported = api.get("/api/export", params={"message_id": "m"}).content
    [step] = batch_of(exported, JSON).steps
    assert (step.kind, step.operation, step.result, step.error_type) == (
        "observed",
        "process",
        "error",
        "SQLException",
    )


@pytest.mark.postgres
def test_a_copy_carries_observed_events(location, tmp_path):
    with open_store(source := str(tmp_path / "source.db")) as store:
        put_stock(store, java("process", "m", 1, error="SQLException"))
        before = timeline_in(store, "m", at(LATER)), reports(store)
    copy_store(source, location, lambda *_: None)
    with open_store(location) as store:
        assert (timeline_in(store, "m", at(LATER)), reports(store)) == before


def test_forget_erases_the_message_and_its_traces_and_a_late_span_does_not_bring_it_back(store):
    put(store, send(0, message_id="a", tags=(("order", "o-1"),)))
    put_stock(
        store, java("process", "a", 1), java("process", "b", 1, attributes={"trailbeam.tag.order": "o-1"})
    )
    forgotten = store.forget("order", ("o-1",), [], dry_run=False)
    assert (forgotten.messages, len(forgotten.traces)) == (2, 2)
    put_stock(store, java("process", "a", 30))
    assert rows_of(store, schema.messages, schema.links) == {"messages": [], "links": []}


def test_retention_erases_observed_steps_but_does_not_take_them_for_healthy(store):
    put_stock(store, java("process", "m", 1))
    swept(store, Policy(healthy=Periods(SECOND)), at(LATER))
    assert len(rows_of(store, schema.messages)["messages"]) == 1
    swept(store, Policy(Periods(SECOND)), at(LATER))
    assert not any(rows_of(store, schema.messages, schema.links, schema.traces).values())


def test_any_mix_in_any_order_gives_one_digest_and_lists_agree_with_timelines(store):
    chance, everything = random.Random(17), []
    for number in range(60):
        id_, queue = f"m{number}", chance.choice(["orders", "orders.fifo"])
        errors = chance.choices(["KeyError", None], k=chance.randrange(4))
        own = message(id_, 0, *errors, queue=queue, group_id="g", **PLACE)
        spans = [
            java(
                chance.choice(["publish", "receive", "process", "process", "settle"]),
                id_,
                chance.uniform(0, 150),
                chance.choice([queue, queue, "dlq", "aws:sqs"]),
                error=chance.choice([None, "A", "B"]),
                service=chance.choice(["billing", "ledger"]),
            )
            for _ in range(70 if number % 40 == 0 else chance.randint(1, 3))
        ]
        steps = [step for step in own if chance.random() < 0.7] + decoded(*spans).observed
        assert digest_of(steps) == digest_of(chance.sample(steps, len(steps)))
        everything += steps
    chance.shuffle(everything)
    for start in range(0, len(everything), 100):
        store.submit("default", Batch(everything[start : start + 100])).result()

    for seconds in (160, LATER, 20 * 86_400):
        problems_at(store, seconds)
        with reading(store, seconds) as reader:
            summaries, stuck = listed(reader), listed_ids(reader, older_than=0)
            assert sorted(stuck) == sorted(each.message_id for each in summaries if each.stuck_reason)
            for each in summaries:
                steps = reader.steps("default", each.message_id)
                timeline = timeline_of(each.message_id, steps, reader.context("default"))
                assert (timeline.work_status, timeline.finding_codes) == (
                    each.work_status,
                    each.finding_codes,
                )
    before = summaries, rows_of(store, schema.links)["links"], reports(store)
    store.rebuild()
    with reading(store, 20 * 86_400) as reader:
        assert (listed(reader), rows_of(store, schema.links)["links"], reports(store)) == before


@pytest.mark.sqlite
def test_a_journey_by_a_stock_spans_tag_has_the_message(api):
    post_spans(api, java("process", "m", ago(5), attributes={"trailbeam.tag.order_id": "o-1"}))
    for start in ({"tag_value": "o-1"}, {"id": "m"}):
        [node] = ask(api, "journey", **start)["nodes"]
        assert (node["id"], node["work_status"]) == ("m", "unknown")


@pytest.mark.sqlite
@pytest.mark.parametrize("error", [None, "IOException"])
@pytest.mark.parametrize("deliveries", [[], delivery("m", 1, 1, "KeyError"), delivery("m", 1, 1, None)[:1]])
def test_a_message_processed_on_another_queue_counts_as_probably_dead_lettered(store, deliveries, error):
    put(store, send(0, message_id="m"), *deliveries)
    put_stock(store, java("process", "m", 90, "orders-dlq", error=error, service="drain"))
    timeline = timeline_in(store, "m", at(100))
    assert (timeline.display.label, timeline.work_status) == ("Probably dead-lettered", "unknown")
    assert [each.certainty for each in timeline.findings if each.code == "dead_lettered"] == ["possible"]
    [queue] = [each for each in reports(store, 100) if each.name == "orders"]
    assert (queue.dead_lettered, queue.probably_dead_lettered) == (1, 1)
    [problem] = problems_at(store, 100)
    assert (problem.id, problem.messages) == (timeline.problem_id, 1)
