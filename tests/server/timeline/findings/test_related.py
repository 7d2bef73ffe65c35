from tests.server.timeline.findings.cases import timeline_for
from tests.support.steps import MESSAGE, lambda_receive, receive, send


def reasons(timeline):
    return [(it.message_id, it.reason, it.certainty) for it in timeline.related]


def test_a_retry_relates_to_its_parent_and_its_child_once_each():
    task = (("celery_task_id", "t-1"),)
    others = {"first": [send(0, tags=task)], "third": [send(9, tags=task, parent_message_id=MESSAGE)]}
    assert reasons(timeline_for(send(5, tags=task, parent_message_id="first"), others=others)) == [
        ("first", "sent_while_handling", "proven"),
        ("third", "sent_while_handling", "proven"),
    ]


def test_a_parent_with_no_records_is_still_named():
    (parent,) = timeline_for(send(0, parent_message_id="unseen")).related
    assert (parent.message_id, parent.state) == ("unseen", None)


def test_each_reason_is_told_apart():
    sns, order = ("sns_message_id", "s-1"), ("order_id", "7")
    others = {
        "batched": [lambda_receive(0, "b1", 1, invocation_id="i-1")],
        "fanned": [receive(0, "f1", 1, tags=(order, sns), queue="mail")],
        "tagged": [send(0, tags=(order,))],
        "same value, other key": [send(0, tags=(("shelf", "7"),))],
    }
    timeline = timeline_for(lambda_receive(0, "h1", 1, invocation_id="i-1", tags=(order, sns)), others=others)
    assert reasons(timeline) == [
        ("batched", "same_invocation", "proven"),
        ("fanned", "same_sns_message", "proven"),
        ("tagged", "shares_tag", "possible"),
    ]


def test_a_common_tag_is_bounded_and_does_not_crowd_out_a_rare_one():
    account, order = ("account", "acme"), ("order_id", "o-1")
    others = {f"n-{n}": [send(n, tags=(account,))] for n in range(100)} | {
        "redriven": [send(-5, tags=(order,))]
    }
    related = timeline_for(send(0, tags=(account, order)), others=others).related
    assert (len(related), related[0].message_id) == (20, "redriven")


def test_another_order_from_the_same_country_is_not_related():
    country, order = ("country", "DE"), ("order_id", "o-1")
    others = {f"n-{n}": [send(n, tags=(country, ("order_id", f"x-{n}")))] for n in range(30)}
    others["its email"] = [send(1, tags=(country, ("event", "paid"), order))]
    timeline = timeline_for(send(0, tags=(country, ("event", "placed"), order)), others=others)
    assert reasons(timeline) == [("its email", "shares_tag", "possible")]
