import pytest

from tests.support.steps import at, delete, handling, lambda_receive, offset, receive, send
from trailbeam_server.timeline.ordering.edge_sets import edge_sets_of, intervals_of
from trailbeam_server.timeline.ordering.order import MAX_REDUCED_EDGES, NEAREST, order_of

FIRST_RECEIVE = {"sent_timestamp_ms": 5_000, "first_receive_timestamp_ms": 5_040}


def groups(order):
    return [[order.steps[position] for position in group] for group in order.groups]


def test_a_call_that_starts_just_as_another_ends_is_concurrent_with_it():
    sent, received = send(0, 1), receive(1, "a", 1, 2)
    assert groups(order_of([received, sent])) == [[sent, received]]


def test_the_clock_puts_nothing_before_a_lambda_receive():
    assert order_of([send(0), lambda_receive(60, "a", 1)]).edges() == []


@pytest.mark.parametrize(("scope", "edges"), [("one", [(0, 1)]), ("another", [])])
def test_ticks_prove_order_only_within_their_process(scope, edges):
    received = receive(0, "a", 1, 1, scope="one", issued=1, returned=2)
    deleted = delete(1, "a", 1, scope=scope, issued=3, returned=4)
    assert order_of([deleted, received]).edges() == edges


def test_sqs_timestamps_put_the_send_before_a_long_poll_that_returned_first():
    sent, received = send(5, 6), receive(0, "a", 1, 5.5, **FIRST_RECEIVE)
    order = order_of([received, sent])
    assert groups(order) == [[sent], [received]]
    assert order.sources(0, 1) == ["sqs_timestamps"]


def test_sqs_timestamps_order_only_the_first_of_deduplicated_sends():
    first, again, received = send(1), send(2), receive(0, "a", 1, 3, **FIRST_RECEIVE)
    order = order_of([first, again, received])
    assert groups(order) == [[first], [again, received]]
    assert order.edges_by_source["sqs_timestamps"] == 1


def test_sqs_timestamps_order_neither_of_two_racing_sends():
    assert order_of([send(1, 2), send(1, 2), receive(0, "a", 1, 3, **FIRST_RECEIVE)]).edges() == []


@pytest.mark.parametrize(
    ("queue", "start", "measured", "edges"),
    [
        ("q.fifo", 4.9, {}, 1),
        ("q.fifo", 5, {}, 1),
        ("q.fifo", 5.1, {}, 0),
        ("q.fifo", -54.5, offset(-60.5, -59.6), 0),
        ("q.fifo", -55.1, offset(-60.5, -59.6), 1),
        ("standard", 5.1, {}, 1),
    ],
)
def test_a_fifo_send_that_started_after_the_sent_timestamp_may_be_a_repeat(queue, start, measured, edges):
    stamps = {"sent_timestamp_ms": at(5) // 10**6, "first_receive_timestamp_ms": at(5.04) // 10**6}
    order = order_of([send(start, 6, queue=queue, **measured), receive(0, "a", 1, 7, queue=queue, **stamps)])
    assert order.edges_by_source["sqs_timestamps"] == edges


def test_a_consumer_a_minute_behind_leaves_a_healthy_message_in_order():
    behind = offset(-60.4, -59.4)
    steps = [
        send(0, **offset(-0.5, 0.5)),
        receive(-59, "a", 1, **FIRST_RECEIVE, **behind),
        delete(-58.9, "a", **behind),
    ]
    order = order_of(steps)
    assert (groups(order), order.conflicts) == ([[step] for step in steps], [])


@pytest.mark.parametrize(
    ("first", "gap", "second", "ordered"),
    [
        (offset(-0.9, 0.1), 0.001, offset(0.1, 1.1), True),  # the bounds overlap
        (offset(-0.9, 0.1), 2.01, offset(0.11, 1.11), False),
        (offset(-0.9, 0.1), 2.011, offset(0.11, 1.11), True),
        (offset(59, 60), 0.001, offset(-0.5, 0.5), True),  # skew only hides some of this gap
        (offset(59, 60), -1, offset(-0.5, 0.5), False),  # an offset never adds an edge
        (offset(-61, -60), 0.001, offset(-60.5, -59.5), True),  # both are wrong alike
        (offset(-61, -60), 0.001, {}, True),
        ({}, 0.001, offset(60, 61), True),
    ],
)
def test_a_clock_edge_is_withheld_only_if_measured_skew_could_explain_it(first, gap, second, ordered):
    order = order_of([delete(0, "a", 1, **first), delete(1 + gap, "a", client_id="worker-2", **second)])
    assert order.edges_by_source["clock"] == ordered


def test_a_lambda_receive_takes_the_offset_that_its_process_measured_later():
    sent = send(0, **offset(-0.5, 0.5))
    received = lambda_receive(-59, "a", 1, **FIRST_RECEIVE)
    order = order_of([sent, received, delete(-58, "a", **offset(-60.4, -59.4))])
    assert (order.steps[:2], order.conflicts) == ([sent, received], [])
    assert order.clock_offset(1) == (-60_400, -59_400)


def test_a_later_call_narrows_the_wide_bounds_of_a_long_poll():
    order = order_of([receive(0, "a", 1, 20, **offset(-16, 5.5)), delete(21, "a", **offset(4.8, 5.8))])
    assert order.clock_offset(0) == order.clock_offset(1) == (4800, 5500)


def test_a_clock_that_was_set_back_counts_as_two_clocks():
    received = receive(60, "a", 1, scope="one", issued=1, returned=2, **offset(59.5, 60.5))
    deleted = delete(1, "a", scope="one", issued=3, returned=4, **offset(-0.5, 0.5))
    order = order_of([deleted, received])
    assert (groups(order), order.conflicts) == ([[received], [deleted]], [])


def test_thousands_of_different_skews_do_not_make_the_graph_quadratic():
    size = 2048
    steps = [delete(10 * n, "a", client_id=str(n), **offset(2 * n, 2 * n + 1)) for n in range(size)]
    sets = edge_sets_of(map(intervals_of(steps), range(len(steps))))
    assert sum(count for it in sets for count, _ in it.later) == size * (size - 1) // 2
    assert sum(len(it.earlier) + len(it.later) for it in sets) <= 12 * size


def test_contradictory_edges_become_conflicts_and_the_others_stay():
    sent, second, first = send(0), receive(10, "b", 2), receive(20, "a", 1)
    order = order_of([sent, first, second])
    assert groups(order) == [[sent], [second, first]]
    assert [(edge, order.sources(*edge)) for edge in order.conflicts] == [
        ((1, 2), ["clock"]),
        ((2, 1), ["receive_count"]),
    ]


def test_a_span_that_ends_before_it_starts_does_not_conflict_with_itself():
    order = order_of([send(5, 4)])
    assert (order.conflicts, order.edges_by_source["clock"]) == ([], 0)


def test_a_handling_record_is_not_a_step():
    received = receive(0, "a", 1)
    assert order_of([received, handling(1, "a")]).steps == [received]


def test_a_poison_message_is_one_exact_chain():
    size = 12_000
    order = order_of(receive(count, str(count), count) for count in range(1, size + 1))
    assert order.edges() == [(position, position + 1) for position in range(size - 1)]
    assert len(order.groups) == size
    assert order.edges_by_source["clock"] == order.edges_by_source["receive_count"] == size * (size - 1) // 2


def test_clocks_that_contradict_every_receive_count_make_one_group():
    order = order_of(receive(-count, str(count), count) for count in range(1, 3001))
    assert (order.groups, order.edges(), len(order.conflicts)) == ([range(3000)], [], 200)


def test_a_step_after_thousands_of_concurrent_ones_lists_them_all():
    order = order_of([*(delete(0, "a", 1) for _ in range(3000)), delete(2, "a")])
    assert order.after[-1] == list(range(3000))


def test_two_large_concurrent_groups_list_only_the_nearest_edges_and_count_the_rest():
    size = 510
    assert size * size > MAX_REDUCED_EDGES
    order = order_of(delete(start, "a") for start in (0, 1) for _ in range(size))
    assert order.groups == [range(size), range(size, 2 * size)]
    assert order.edges_by_source["clock"] == size * size
    assert order.after[size:] == [list(range(size - NEAREST, size))] * size
    assert order.after_omitted[size:] == [size - NEAREST] * size
