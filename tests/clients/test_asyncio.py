"""Cancellation and concurrent tasks under aiobotocore and aioboto3. test_scenarios.py covers the rest."""

import subprocess

import pytest

from tests.clients.bench import PROGRAMS, side_program
from tests.support.collector import Collector


@pytest.fixture(scope="module", params=["aiobotocore", "aioboto3"])
def recorded(request, bench):
    with Collector() as collector:
        done = subprocess.run(
            [side_program(request.param), PROGRAMS / "tasks.py", bench.new_queue(), bench.new_queue()],
            env=bench.environment(TRAILBEAM_ENDPOINT=collector.url),
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stdout, done.stderr) == (0, "poll cancelled\nsend cancelled\n", "")
    return collector


def test_a_cancelled_long_poll_is_counted_and_makes_no_receive(recorded):
    (failed,) = [span for span in recorded.spans("polls") if span["trailbeam.failed_polls"]]

    assert (failed["trailbeam.polls"], failed["error.type"]) == (1, "CancelledError")
    queue = "messaging.destination.name"
    assert failed[queue] not in {span[queue] for span in recorded.spans("receive")}


def test_a_cancelled_send_may_have_reached_sqs(recorded):
    (send,) = [span for span in recorded.spans("send") if not span["messaging.message.id"]]

    assert (send["trailbeam.result"], send["error.type"]) == ("unknown", "CancelledError")


def test_publishes_are_recorded_and_a_cancelled_one_may_have_reached_sns(recorded):
    accepted, cancelled = recorded.spans("publish")

    assert (accepted["trailbeam.result"], accepted["trailbeam.tag.order_id"]) == ("ok", "o-1")
    assert (cancelled["trailbeam.result"], cancelled["error.type"]) == ("unknown", "CancelledError")


def test_responses_measure_the_clock_offset(recorded):
    (receive, *_) = recorded.spans("receive")

    assert receive["trailbeam.clock_offset.min_ms"] <= 0 <= receive["trailbeam.clock_offset.max_ms"]


def test_concurrent_tasks_keep_their_own_messages(recorded):
    children = [span for span in recorded.spans("send") if span["trailbeam.parent_message_id"]]

    assert len(children) == 5
    assert all(span["trailbeam.tag.order_id"] == span["trailbeam.parent_message_id"] for span in children)
    assert not any(span["trailbeam.attempts"] for span in recorded.spans())
