import pytest

from tests.support.steps import at, delete, lambda_receive, offset, outcome, receive, send
from tests.support.timelines import notices, timeline
from trailbeam_server.timeline.model.status import Gap
from trailbeam_server.timeline.model.step import Queue

HEALTHY = send(0), receive(10, "a", 1), delete(20, "a")


def test_a_healthy_message_has_no_notice():
    assert notices(timeline(*HEALTHY)) == {}


def test_a_consumer_with_the_built_in_key_cannot_match_a_janitor_with_its_own():
    found = notices(timeline(send(0), receive(1, "a", 1, key_id="default"), delete(2, "other")))
    assert list(found) == ["default_key", "key_mismatch", "unmatched_handle"]
    assert "0a1b2c3d, default" in found["key_mismatch"]
    assert "of step 3." in found["unmatched_handle"]


def test_an_outcome_alone_lacks_its_receive_and_its_send():
    assert list(notices(timeline(outcome(1, "a")))) == ["unmatched_handle", "send_not_observed"]


@pytest.mark.parametrize(
    ("rest", "limit", "now", "noticed"),
    [
        ([], 3, 302, True),
        ([], 3, 301, False),
        ([], 4, 999, False),
        ([delete(3, "a")], 3, 999, False),
        ([receive(50, "b", 4, queue="dlq")], 3, 999, False),
    ],
)
def test_a_quiet_message_with_no_receives_left_has_probably_moved(rest, limit, now, noticed):
    limits = {"orders": limit, "dlq": 1}
    answer = timeline(send(0), receive(1, "a", 3, 2), *rest, now=now, max_receive_counts=limits)
    assert ("dlq_move_not_seen" in notices(answer)) is noticed
    assert not (noticed and answer["in_dead_letter_queue"])


def test_a_receive_before_its_send_names_both_processes_and_the_skew():
    received = receive(1, "a", 1, 2, sent_timestamp_ms=1, first_receive_timestamp_ms=2)
    found = notices(timeline(send(9), received))
    assert list(found) == ["order_conflict", "clock_skew"]
    assert "worker (worker-1) is at least 7 s behind that of shop (shop-1)" in found["clock_skew"]


def test_a_delete_before_its_receive_shows_skew_without_any_conflict():
    found = notices(timeline(send(0), receive(50, "a", 1), delete(19, "a", 20, client_id="worker-2")))
    assert list(found) == ["clock_skew"]
    assert "worker (worker-2) is at least 30 s behind that of worker (worker-1)" in found["clock_skew"]


def test_a_clock_that_was_set_back_is_reported_as_one_clock():
    found = notices(timeline(send(0), receive(50, "a", 1), delete(19, "a", 20)))
    assert "worker (worker-1) went back by at least 30 s" in found["clock_skew"]


def test_measured_skew_is_given_for_both_processes_and_makes_no_conflict():
    stamps = {"sent_timestamp_ms": 1, "first_receive_timestamp_ms": 2}
    received = receive(-59, "a", 1, **stamps, **offset(-60.4, -59.4))
    found = notices(timeline(send(0, **offset(-0.7, 0.3)), received))
    assert list(found) == ["clock_skew"]
    assert "worker (worker-1) was 59.4 s to 60.4 s behind at step 2" in found["clock_skew"]
    assert "shop (shop-1) was right to within 700 ms at step 1" in found["clock_skew"]


def test_clocks_that_agree_with_each_other_but_not_with_sqs_are_noticed():
    found = notices(timeline(send(0, **offset(4, 5)), receive(1, "a", 1, **offset(4.5, 5.5))))
    assert "worker (worker-1) was 4.5 s to 5.5 s ahead" in found["clock_skew"]


def test_offsets_that_overlap_near_zero_give_no_notice():
    assert notices(timeline(send(0, **offset(-0.9, 0.1)), receive(1, "a", 1, **offset(0.05, 1)))) == {}


def test_a_fifo_send_after_the_receive_may_be_a_deduplicated_one():
    assert notices(timeline(send(9, queue="q.fifo"), receive(1, "a", 1, queue="q.fifo"))) == {}


def test_a_timeline_whose_edges_are_abridged_says_so():
    answer = timeline(send(0), receive(1, "a", 1), *(delete(at_, "a") for at_ in (2, 3) for _ in range(510)))
    assert list(notices(answer)) == ["order_abridged"]
    assert answer["events"][-1]["after_omitted"] == 505


@pytest.mark.parametrize("cause", ["records_lost", "server_down"])
@pytest.mark.parametrize(
    ("steps", "noticed"),
    [
        (HEALTHY, False),
        ([send(0), lambda_receive(10, "a", 1), outcome(20, "a", via_lambda=True)], False),
        ([send(0), receive(10, "a", 1)], True),
        ([send(0)], True),
        ([send(30)], False),
        ([send(0), receive(30, "b", 2), delete(31, "b")], True),
        ([send(0), receive(10, "a", 1), receive(40, "b", 2), delete(41, "b")], True),
        ([send(0), receive(10, "a", 1, expects_outcome=True), delete(11, "a")], True),
        ([receive(30, "a", 1, sent_timestamp_ms=at(15) // 10**6), delete(31, "a")], True),
        ([receive(30, "a", 1, sent_timestamp_ms=at(25) // 10**6), delete(31, "a")], False),
    ],
)
def test_a_gap_is_noticed_only_if_a_step_could_be_missing_from_that_period(cause, steps, noticed):
    assert (cause in notices(timeline(*steps, gaps=[Gap(at(14), at(16), cause)]))) is noticed


def test_records_lost_on_another_queue_are_not_noticed():
    assert notices(timeline(send(0), gaps=[Gap(at(14), at(16), "records_lost", Queue("mail"))])) == {}
