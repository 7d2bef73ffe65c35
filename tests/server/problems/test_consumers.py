"""Problems of a queue's consumers: failing polls, a stopped consumer and a growing backlog."""

import random

import pytest
from msgspec.structs import replace

from tests.support.problems import message, with_dlq
from tests.support.steps import at, change_visibility, delete, lambda_receive, outcome, receive, send
from tests.support.stores import put, status
from trailbeam_server.problems.query import ProblemQuery
from trailbeam_server.store.schema import uptime
from trailbeam_server.timeline.model.activity import MINUTE, Activity
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Queue

HOUR, DAY = 3600, 86_400


def polls(start, end, queue="orders", version="1", process=None, **fields):
    fields = {"polls": max(1, (end - start) // 20), "service_name": "worker"} | fields
    return status("polls", start, end, queue, service_version=version, client_id=process, **fields)


def failing(start, end, error="AccessDenied", **fields):
    return polls(start, end, polls=3, failed_polls=3, error_type=error, **fields)


def heartbeat(time, state="running"):
    return polls(time - 30, time, process="worker-1", polls=0, consumer_state=state)


def handled(id_, sent, received, **fields):
    stamps = {"sent_timestamp_ms": at(sent) // 10**6, "first_receive_timestamp_ms": at(received) // 10**6}
    return [
        send(sent, message_id=id_, **fields),
        receive(received, id_, 1, message_id=id_, **stamps, **fields),
        delete(received + 0.1, id_, message_id=id_, **fields),
    ]


def found(store, now):
    with store.read(["default"], now=at(now)) as reader:
        return [each for each in reader.problems().problems if not each.messages]


def codes(store, now):
    return [(each.code, each.severity) for each in found(store, now)]


def health(store, now):
    with store.read(["default"], now=at(now)) as reader:
        [queue] = reader.queues(at(now - 60), at(now), "orders").queues
    return queue.health, queue.health_reason


def server_ran(store, *periods):
    rows = [{"run_id": n, "started": at(start), "until": at(end)} for n, (start, end) in enumerate(periods)]
    store.write(lambda connection: connection.execute(uptime.insert(), rows))


def test_a_dead_consumer_is_a_problem_after_one_period_and_until_it_polls_again(store):
    put(store, polls(-2 * DAY, 0), send(10), send(200, message_id="m-2"))
    assert codes(store, 305) == []
    assert health(store, 305)[1].endswith("It holds messages, and was last polled 5.1 min ago.")
    [problem] = found(store, 320)
    assert (problem.code, problem.severity) == ("consumer_stopped", "critical")
    assert problem.title == (
        "Consumer stopped: worker 1 last polled at 02:13 UTC; 2 messages wait, the oldest sent 5.2 min ago"
    )
    assert ProblemQuery(service_version="1").matches(problem)
    assert health(store, 320) == ("trouble", problem.title + ".")
    put(store, polls(900, 930))
    assert codes(store, 940) == []


def test_of_too_many_abandoned_queues_the_fullest_are_examined_and_the_rest_are_not_ok(store, monkeypatch):
    monkeypatch.setattr("trailbeam_server.store.problems.queue_level.MAX_QUIET_EXAMINED", 1)
    put(store, polls(-100, 0), send(10), polls(-100, 0, "reply"))
    put(store, *(send(10, message_id=f"reply {n}", queue="reply") for n in range(2)))
    with store.read(["default"], now=at(1000)) as reader:
        assert not reader.problems().exact
    assert ([each.queue for each in found(store, 1000)], health(store, 1000)[0]) == (["reply"], "unknown")


def test_with_less_than_a_day_of_history_a_stopped_consumer_is_only_a_warning(store):
    put(store, polls(-HOUR, 0), send(10))
    assert codes(store, 400) == [("consumer_stopped", "warning")]


def test_an_hourly_consumer_has_stopped_only_after_twice_its_longest_pause(store):
    put(store, *(polls(-n * HOUR - 20, -n * HOUR) for n in range(30)), send(10))
    assert codes(store, 1.9 * HOUR) == []
    assert "its consumers have paused for up to 60 min before" in health(store, 1.9 * HOUR)[1]
    assert codes(store, 2.1 * HOUR) == [("consumer_stopped", "critical")]


def test_the_longest_pause_is_of_the_last_seven_days_in_any_order_of_arrival():
    minutes = [0, 600, *range(601, 12_000, 3)]
    shuffled = random.Random(0).sample(minutes, len(minutes))
    in_order, mixed = (
        Activity().including((at(n * 60), at(n * 60)) for n in each) for each in (minutes, shuffled)
    )
    assert (mixed, in_order.longest_pause()) == (in_order, 3 * MINUTE)
    assert len(in_order.bits) < 1300


@pytest.mark.parametrize(("waited", "stopped_after"), [(1, 300), (2 * HOUR, 4 * HOUR)])
def test_lambda_has_paused_only_while_a_message_waited(store, waited, stopped_after):
    for time in (-30 * HOUR, -10 * HOUR, 0):
        fields = {"message_id": f"m{time}", "service_name": "worker"}
        put(
            store, lambda_receive(time, f"h{time}", 1, sent_timestamp_ms=at(time - waited) // 10**6, **fields)
        )
        put(store, outcome(time + 1, f"h{time}", via_lambda=True, **fields))
    put(store, send(10))
    assert codes(store, stopped_after) == []
    [problem] = found(store, stopped_after + 150)
    assert problem.title.startswith("Consumer stopped: worker was last invoked at 02:13 UTC; 1 message waits")


def test_a_batching_window_lengthens_the_period(store):
    mappings = (EventSourceMapping("worker", True, batching_window_s=600),)
    store.set_queue_settings("default", {Queue("orders"): {"mappings": mappings}})
    put(store, lambda_receive(0, "a", 1), outcome(1, "a", via_lambda=True), send(10, message_id="m-2"))
    assert (codes(store, 600), codes(store, 620)) == ([], [("consumer_stopped", "warning")])


@pytest.mark.parametrize(
    "records",
    [
        pytest.param(handled("a", -5, -4), id="idle"),
        pytest.param([send(3500)], id="scaling up from zero"),
        pytest.param([send(2800, delay_s=900)], id="delayed"),
        pytest.param([send(10), status("purge", 20)], id="purged"),
        pytest.param([send(-20), polls(-10, 0, last_empty_long_poll=at(-10))], id="an empty poll since"),
        pytest.param([send(-900), *handled("a", -5, -4)], id="overtaken"),
        pytest.param(
            [send(10), status("loss", 5, 3500, lost_spans=9, service_name="worker")], id="lost records"
        ),
        pytest.param(
            [send(10), receive(0, "j", 1, message_id="job", visibility_timeout_s=2 * HOUR)], id="a long job"
        ),
        pytest.param(
            [
                send(10),
                receive(0, "j", 1, message_id="job"),
                change_visibility(3500, "j", 60, message_id="job"),
            ],
            id="a job that extends its timeout",
        ),
        pytest.param(
            [send(10), receive(0, "j", 1, message_id="job"), heartbeat(3590)],
            id="a job under an unknown timeout",
        ),
        pytest.param(
            [
                send(10),
                receive(0, "j", 1, message_id="job", expects_outcome=True),
                delete(1, "j", message_id="job"),
                heartbeat(3590),
            ],
            id="a task that was deleted first",
        ),
        pytest.param([receive(0, "a", 1)], id="a job under an unknown timeout, with no heartbeats"),
    ],
)
def test_an_hour_without_polls_is_no_problem_if_the_records_explain_it(store, records):
    put(store, polls(-2 * DAY, 0), *records)
    assert codes(store, HOUR) == []


def test_the_message_that_a_killed_process_held_is_no_open_work(store):
    held = receive(0, "j", 1, message_id="job", visibility_timeout_s=2 * HOUR, service_version="1")
    put(store, polls(-2 * DAY, 0), held, heartbeat(0), send(10))
    [problem] = found(store, 400)
    assert problem.next_step == "No process of worker 1 reports any more. Start it again."


@pytest.mark.parametrize("timeout_s", [30, None])
def test_a_consumer_that_died_holding_every_message_has_stopped(store, timeout_s):
    held = [receive(0, id_, 1, message_id=id_, visibility_timeout_s=timeout_s) for id_ in "abc"]
    put(store, polls(-2 * DAY, 0), *held, heartbeat(0))
    assert codes(store, 320) == []
    [problem] = found(store, 400)
    assert (problem.code, "3 messages wait" in problem.title) == ("consumer_stopped", True)


def test_a_live_process_that_holds_a_message_past_its_timeout_has_stopped(store):
    held = receive(0, "j", 1, message_id="job", visibility_timeout_s=60)
    put(store, polls(-2 * DAY, 0), held, heartbeat(390), send(10))
    [problem] = found(store, 400)
    assert "still reports but does not poll" in problem.next_step


def test_a_failed_message_that_nobody_retries_is_waiting_too(store):
    with_dlq(store)
    put(store, polls(-2 * DAY, 0), *message("a", -5, "KeyError"))
    assert codes(store, 400) == [("consumer_stopped", "critical")]


def test_a_message_behind_one_in_flight_in_its_fifo_group_is_not_waiting_for_a_consumer(store):
    fifo = {"queue": "orders.fifo", "group_id": "g"}
    backing_off = [outcome(1, "a", "error", **fifo), change_visibility(2, "a", HOUR, **fifo)]
    put(store, send(-1, **fifo), receive(0, "a", 1, **fifo), *backing_off, send(5, message_id="b", **fifo))
    assert codes(store, 900) == []
    put(store, send(6, message_id="c", queue="orders.fifo", group_id="other"))
    assert codes(store, 900) == [("consumer_stopped", "warning")]


def test_an_outage_of_the_server_is_no_silence_and_no_pause_of_the_consumers(store):
    put(store, polls(-2 * DAY, 0), send(5))
    server_ran(store, (-3 * DAY, 10), (HOUR, 9 * HOUR))
    assert codes(store, HOUR + 400) == []
    put(store, polls(HOUR, 2 * HOUR), send(2 * HOUR + 10, message_id="m-2"))
    assert codes(store, 2 * HOUR + 400) == [("consumer_stopped", "critical")]


def test_polls_whose_records_were_lost_are_no_pause_of_the_consumers(store):
    loss = status("loss", 0, HOUR, service_name="worker", lost_spans=120)
    put(store, polls(-2 * DAY, 0), loss, polls(HOUR, 2 * HOUR), send(2 * HOUR + 10))
    assert codes(store, 2 * HOUR + 400) == [("consumer_stopped", "critical")]


def test_a_restart_of_the_server_does_not_hide_a_consumer_that_had_stopped(store):
    put(store, polls(-2 * DAY, 0), send(5))
    server_ran(store, (-3 * DAY, 1000), (1010, HOUR))
    assert codes(store, 1020) == [("consumer_stopped", "critical")]


def test_failing_polls_are_the_cause_and_are_critical_once_a_message_waits(store):
    put(store, polls(-2 * DAY, 0), failing(200, 230, version="2"))
    [problem] = found(store, 240)
    assert (problem.code, problem.error_type, problem.severity) == (
        "polls_failing",
        "AccessDenied",
        "warning",
    )
    assert problem.next_step == "Allow sqs:ReceiveMessage on orders to the role of worker 2."
    assert [ProblemQuery(service_version=each).matches(problem) for each in "12"] == [False, True]
    assert codes(store, HOUR) == []
    put(store, send(235))
    assert codes(store, 240) == codes(store, HOUR) == [("polls_failing", "critical")]
    put(store, polls(HOUR, HOUR + 30, version="2"))
    assert codes(store, HOUR + 40) == []


def test_a_brief_network_fault_is_no_problem_even_after_a_long_pause(store):
    put(store, polls(-HOUR - 30, -HOUR), failing(0, 30, "EndpointConnectionError"))
    assert codes(store, 35) == []
    put(store, failing(30, 60, "EndpointConnectionError"))
    assert codes(store, 65) == [("polls_failing", "warning")]


def overloaded(minutes, every_s=10, takes_s=15):
    """One consumer that keeps up for half an hour, until messages come faster than it handles them."""
    records = [step for n in range(90) for step in handled(f"calm-{n}", n * 20 - 1800, n * 20 - 1799.9)]
    for n in range(minutes * 60 // every_s):
        steps = handled(f"m-{n}", n * every_s, n * takes_s + 0.1)
        records += steps if n * takes_s < minutes * 60 else steps[:1]
    return [polls(-2 * DAY, minutes * 60), *records]


@pytest.mark.parametrize("minutes", [17, 45, 150])
def test_a_slow_consumer_has_a_growing_backlog_for_as_long_as_it_grows(store, minutes):
    put(store, *overloaded(minutes))
    [problem] = found(store, minutes * 60)
    assert (problem.code, problem.severity) == ("backlog_growing", "critical")
    assert problem.title.endswith("while worker and worker 1 kept polling")
    assert codes(store, minutes * 60 + 400) == [("consumer_stopped", "critical")]


def test_a_backlog_is_seen_to_grow_without_a_recorded_producer(store):
    put(store, *(each for each in overloaded(30) if each.kind != "send"))
    assert codes(store, 1800) == [("backlog_growing", "critical")]


@pytest.mark.parametrize("with_sends", [True, False])
def test_a_burst_that_is_being_drained_is_no_growing_backlog(store, with_sends):
    records = overloaded(0)[1:] + [step for n in range(200) for step in handled(f"m-{n}", 0, n * 10 + 0.1)]
    put(store, polls(-2 * DAY, 2000), *(each for each in records if with_sends or each.kind != "send"))
    assert [now for now in range(300, 2000, 100) if codes(store, now)] == []


def test_a_long_but_steady_wait_is_no_growing_backlog(store):
    steps = [step for n in range(200) for step in handled(f"m-{n}", n * 20, n * 20 + 900)]
    put(store, polls(-2 * DAY, 4900), *(replace(each, delay_s=900) for each in steps))
    assert [now for now in range(1000, 4000, 300) if codes(store, now)] == []


def test_a_queue_whose_consumer_gave_up_after_failed_polls_is_not_ok(store):
    put(store, failing(0, 90))
    assert health(store, 990) == (
        "unknown",
        "Its latest polls failed with AccessDenied, 15 min ago, and none has succeeded since.",
    )
