import pytest
from msgspec.structs import replace

from tests.support.aws import PLACE, synced, topic_arn
from tests.support.journeys import (
    TOPIC,
    copy,
    enveloped,
    journey_in,
    order,
    polled,
    published,
    shape,
    subscribed,
)
from tests.support.steps import at, body
from tests.support.stock import java, put_stock
from tests.support.stores import put, status
from trailbeam_server.timeline.model.aws_facts import Pipe, Rule, Subscription
from trailbeam_server.timeline.model.step import Queue

POLICY = '{"country": ["DE"]}'


def missing(store, id_="sns", now=1000):
    [node] = [each for each in journey_in(store, id_, now).nodes if each.type == "missing"]
    return node


def problems(store, now=1000):
    with store.read(["default"], now=at(now)) as reader:
        return [each for each in reader.problems().problems if each.code == "publish_not_delivered"]


def waiting(store, queue="shipping"):
    with store.read(["default"], now=at(1000)) as reader:
        [report] = reader.queues(at(0), at(1000), queue).queues
        return report.waiting_publishes


def never_arrived(store, before=0, poll=200, after=300, long=True, queue="shipping", **subscription):
    """Stores all the evidence that a publish at 100 never arrived. None leaves a part out."""
    put(store, published(100, "sns", **order(1), **body("a")), *enveloped("sns", 100, "billing"))
    put(store, polled(poll, queue, long))
    for time in (before, after):
        if time is not None:
            subscribed(store, time, queue, **subscription)


@pytest.mark.parametrize("raw", [False, True])
def test_a_copy_that_never_arrived_is_lost_and_a_problem_for_a_day(store, raw):
    never_arrived(store, raw=raw)
    journey = journey_in(store, order_id="o-1")
    assert shape(journey)[1:] == [
        (1, "billing", "envelope", "done"),
        (1, "shipping", "never_arrived", "lost"),
    ]
    assert journey.answer == f"Published to topic {TOPIC}: never arrived in shipping; done on billing."
    put(store, published(150, "next", **body("b")), published(400, "too recent to tell", **body("c")))
    [problem] = problems(store)
    assert (problem.id, problem.severity, problem.status) == (missing(store).problem_id, "critical", "open")
    assert f"2 publishes to {TOPIC} never arrived" in problem.title
    assert "KMS key" in problem.next_step
    assert [each.status for each in problems(store, now=90_000)] == ["resolved"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("lacking", "says"),
    [
        ({"before": None}, "first saw this subscription after"),
        ({"after": None}, "has not seen the subscription since"),
        ({"long": False}, "No long poll"),
        ({"raw": None}, "could not read"),
    ],
)
def test_without_any_part_of_the_evidence_a_copy_is_not_lost(store, lacking, says):
    never_arrived(store, **lacking)
    node = missing(store)
    assert (node.reason_code, node.work_status, problems(store)) == ("no_copy", "unknown", [])
    assert says in node.reason


@pytest.mark.sqlite
def test_a_copy_that_a_stock_consumer_may_have_taken_is_not_lost(store):
    never_arrived(store)
    put_stock(store, java("process", "another message", 20, "shipping", service="labels"))
    node = missing(store)
    assert (node.reason_code, node.work_status, problems(store)) == ("not_observable", "unknown", [])
    assert "consumed by labels" in node.reason


def on_shipping(kind, time, **fields):
    return [replace(status(kind, time, **fields), queue=Queue("shipping", **PLACE))]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("records", "says"),
    [
        ([published(150, "next"), *enveloped("next", 150, "shipping")], "later publish has arrived"),
        (enveloped("unrecorded publish", 150, "shipping"), "later publish has arrived"),
        (on_shipping("loss", 120, lost_spans=1), "dropped records"),
        (on_shipping("purge", 120), "was purged"),
        (
            on_shipping("polls", 90, polls=1, client_id="c", consumer_state="running", arrived=at(90)),
            "clean exit",
        ),
        (copy("from an old SDK", 100, "shipping"), "Upgrade the SDK"),
        (copy("delivered late", 180, "shipping"), "could not be recognised"),
    ],
)
def test_a_copy_is_not_lost_if_something_else_explains_it(store, records, says):
    never_arrived(store)
    put(store, *records)
    node = missing(store)
    assert (node.work_status, problems(store)) == ("unknown", [])
    assert says in node.reason


@pytest.mark.sqlite
def test_a_copy_that_a_pipe_or_a_blocked_fifo_group_may_hide_is_not_lost(store):
    never_arrived(store, after=None, queue="shipping.fifo")
    subscribed(store, 300, "shipping.fifo", depth=2)
    assert missing(store, now=310).reason_code == "probably_waiting"
    subscribed(store, 360, "shipping.fifo")
    assert missing(store).reason_code == "never_arrived"
    synced(store, 370, "shipping.fifo", pipes=[Pipe("to-step-functions")])
    assert "pipe" in missing(store).reason


@pytest.mark.sqlite
def test_a_queue_without_a_recorded_consumer_says_what_to_turn_on_before_its_filter(store):
    put(store, published(100, "sns"))
    subscribed(store, 0, "shipping", filter_policy=POLICY)
    node = missing(store)
    assert (node.reason_code, "Turn on Trailbeam" in node.reason) == ("not_observable", True)


@pytest.mark.sqlite
def test_a_raw_copy_needs_fingerprints_under_one_key(store):
    never_arrived(store, raw=True)
    put(store, published(101, "built-in key", key_id="default"))
    assert "no fingerprint" in journey_in(store, "built-in key").nodes[-1].reason
    put(store, *copy("other key", 100, "shipping", key_id="ffffffff", **body("a, under another key")))
    assert (missing(store).reason_code, problems(store)) == ("not_observable", [])


@pytest.mark.sqlite
def test_a_filtered_branch_shows_its_policy_and_is_left_aside(store):
    never_arrived(store, filter_policy=POLICY)
    node, journey = missing(store), journey_in(store, "sns")
    assert (node.reason_code, node.work_status, node.filter_policy) == (
        "probably_filtered",
        "unknown",
        POLICY,
    )
    assert [(tag.key, tag.value) for tag in node.tags] == [("order_id", "o-1")]
    assert (journey.work_status, problems(store), waiting(store)) == ("done", [], 0)
    assert journey.answer.endswith("done on billing; probably filtered out for shipping.")


@pytest.mark.sqlite
def test_a_publish_is_judged_by_the_subscriptions_of_its_time(store):
    never_arrived(store, after=150, filter_policy=POLICY)
    subscribed(store, 300, "shipping")
    subscribed(store, 600, "newcomer")
    synced(store, 0, "left", subscriptions=[Subscription(topic_arn(TOPIC))])
    synced(store, 50, "left", subscriptions=[])
    assert (missing(store).destination, missing(store).reason_code) == ("shipping", "probably_filtered")


@pytest.mark.sqlite
def test_an_event_that_matched_no_rule_shows_the_patterns(store):
    put(
        store, published(100, "event", "default", system="aws.eventbridge", account=""), polled(200, "ledger")
    )
    assert "matched no rule" in journey_in(store, "event").nodes[0].reason
    rules = [Rule("default", "paid", POLICY), Rule("default", "off", "{}", False), Rule("other", "all", "{}")]
    synced(store, 300, "ledger", rules=rules)
    assert (missing(store, "event").filter_policy, journey_in(store, "event").work_status) == (
        POLICY,
        "unknown",
    )
    synced(store, 50, "reshaped", rules=[Rule("default", "ids", "{}", loses_envelope=True)])
    put(store, polled(200, "reshaped"))
    assert shape(journey_in(store, "event"))[2] == (1, "reshaped", "not_observable", "unknown")


def test_earlier_publishes_show_a_queue_whose_consumer_stopped_long_ago(store):
    put(store, *(published(number, f"p{number}") for number in range(200)))
    put(store, *(step for n in range(21, 120) for step in enveloped(f"p{n}", n, "shipping")))
    assert shape(journey_in(store, "p199"))[1:] == [(1, "shipping", "probably_waiting", "pending")]
    assert len(journey_in(store, "p10").nodes) == 1
    assert waiting(store) == 80
    put(store, polled(300, "shipping"))
    assert (missing(store, "p199").reason_code, waiting(store), problems(store)) == ("no_copy", 0, [])


def test_a_copy_waits_in_a_backlog_until_consumers_have_passed_it(store):
    never_arrived(store, long=False, after=None)
    subscribed(store, 990, "shipping", depth=40)
    assert (missing(store).reason_code, waiting(store)) == ("probably_waiting", 1)
    put(store, *copy("sent much later", 900, "shipping", **body("z")))
    assert (missing(store).reason_code, waiting(store)) == ("no_copy", 0)


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("time", "depth", "policy", "stopped"),
    [(100, 1, None, True), (900, 1, None, False), (100, 0, None, False), (100, 1, POLICY, False)],
)
def test_a_publish_that_has_waited_a_period_shows_a_stopped_consumer(store, time, depth, policy, stopped):
    put(store, polled(0, "shipping"), published(time, "sns"))
    subscribed(store, 990, "shipping", depth, filter_policy=policy)
    with store.read(["default"], now=at(1000)) as reader:
        assert ("consumer_stopped" in [each.code for each in reader.problems().problems]) == stopped


@pytest.mark.sqlite
def test_an_empty_poll_moments_after_the_publish_needs_aws_to_agree(store):
    never_arrived(store, poll=100.2, after=None)
    subscribed(store, 300, "shipping", depth=1)
    assert (missing(store).work_status, problems(store)) == ("unknown", [])
    subscribed(store, 360, "shipping")
    assert missing(store).reason_code == "never_arrived"


def event(time, id_, *queues, **on_receive):
    copies = (
        step for each in queues for step in copy(f"{id_}@{each}", time, each, event_id=id_, **on_receive)
    )
    return [published(time, id_, "default", system="aws.eventbridge"), *copies]


@pytest.mark.sqlite
def test_a_filter_does_not_make_a_journey_done_while_the_queues_consumer_is_down(store):
    put(store, *event(0, "first", "ledger", "shipping"), *event(100, "second", "ledger"))
    assert journey_in(store, "second", now=110).work_status == "done"
    journey = journey_in(store, "second")
    assert (journey.work_status, journey.nodes[0].work_status) == ("unknown", "unknown")
    assert journey.answer.endswith("filtered out or waiting in shipping; done on ledger.")
    put(store, polled(900, "shipping"))
    assert journey_in(store, "second").work_status == "done"


@pytest.mark.sqlite
@pytest.mark.parametrize(("depth", "work_status"), [(3, "unknown"), (0, "done")])
def test_a_filter_does_not_make_a_journey_done_while_aws_counts_a_backlog(store, depth, work_status):
    never_arrived(store, poll=50, after=None, filter_policy=POLICY)
    subscribed(store, 990, "shipping", depth, filter_policy=POLICY)
    assert journey_in(store, "sns").work_status == work_status


@pytest.mark.parametrize("source", ["topic", "bus"])
def test_without_sync_a_queue_is_not_ok_while_publishes_may_wait_for_a_silent_consumer(store, source):
    def publish(time, id_, *queues):
        copies = [step for each in queues for step in enveloped(id_, time, each)]
        return event(time, id_, *queues) if source == "bus" else [published(time, id_), *copies]

    def health(now):
        with store.read(["default"], now=at(now)) as reader:
            [report] = reader.queues(at(0), at(now)).queues
            return report.health, report.health_reason

    put(store, *publish(0, "first", "shipping"))
    assert health(1000)[0] == "ok"
    put(store, *publish(100, "second"))
    assert health(110)[0] == "ok"
    assert (health(1000)[0], f"publishes to {source} " in health(1000)[1]) == ("unknown", True)
    put(store, polled(200, "shipping"))
    assert health(1000)[0] == "ok"
