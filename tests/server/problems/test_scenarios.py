"""Incidents as someone on call meets them, and the problems that they should give."""

from msgspec.structs import replace

from tests.support.problems import delivery, message, problems_at, task, with_dlq
from tests.support.steps import (
    at,
    change_visibility,
    delete,
    handling,
    lambda_receive,
    outcome,
    receive,
    send,
)
from tests.support.stores import listed, put, status, swept, timeline_in, uneventful
from trailbeam_server.store import Periods, Policy
from trailbeam_server.timeline.model.queue_facts import EventSourceMapping
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import SECOND, iso

DAY = 86_400


def test_twenty_of_twenty_celery_tasks_raise(store):
    put(store, *(step for n in range(20) for step in task(f"m-{n}", n, "KeyError")))
    [problem] = problems_at(store, 30)
    assert (problem.code, problem.error_type) == ("handler_failed", "KeyError")
    assert (problem.severity, problem.status, problem.by_work_status) == ("critical", "open", {"lost": 20})
    assert problem.title == "KeyError: 20 messages lost since 02:13 UTC, all on worker"
    assert "Delete only after the work has succeeded" in problem.next_step
    assert [problems_at(store, now)[0].status for now in (DAY, DAY + 30)] == ["open", "resolved"]


def test_a_task_that_a_retry_cured_is_not_lost(store):
    put(store, *task("first", 0, "OSError"), *task("second", 10, task_id="first", parent="first"))
    [problem] = problems_at(store, 30)
    assert (problem.severity, problem.by_work_status) == ("info", {"done": 1})
    assert problems_at(store, 303)[0].status == "resolved"


def test_a_celery_task_that_used_up_its_retries_is_lost_once_with_its_real_error(store):
    put(store, *task("first", 0, "Retry"), *task("second", 10, "Retry", "first", "first"))
    assert [each.display.cause for each in problems_at(store, 15)] == ["Task retry"]
    put(store, *task("third", 20, "KeyError", "first", "second"))
    assert [(each.error_type, each.by_work_status) for each in problems_at(store, 30)] == [
        ("KeyError", {"lost": 1})
    ]


def test_a_bad_release_with_four_bugs_gives_four_problems(store):
    bugs = [
        ("KeyError", "billing:charge:42", 120),
        ("KeyError", "billing:refund:7", 80),
        ("ValueError", "billing.tax:Rates.of:19", 50),
        ("TimeoutError", "billing:charge:51", 20),
    ]
    with_dlq(store)
    steps = [step for n in range(30) for step in message(f"old-{n}", n - 900, None, version="1.9.0")]
    for n in range(300):
        steps += message(f"ok-{n}", n, None, version="2.0.0", tags=(("customer", f"c{n % 10}"),))
    for index, (error, where, number) in enumerate(bugs):
        for n in range(number):
            tags = (("customer", "c7" if index == 0 and n % 4 else f"c{n % 10}"),)
            steps += message(f"{index}-{n}", 60 + n, *[error] * 3, where=where, version="2.0.0", tags=tags)
    put(store, *steps)
    found = sorted(problems_at(store, 900), key=lambda problem: -problem.messages)
    assert [(each.error_type, each.error_location, each.messages) for each in found] == bugs
    for problem in found:
        assert (problem.severity, problem.dead_letter_queues) == ("critical", ["orders-dlq"])
        assert (problem.first_seen, problem.last_seen) == (iso(at(61.1)), iso(at(120.1 + problem.messages)))
        assert [(each.service_version, each.failed) for each in problem.versions] == [
            ("2.0.0", 3 * problem.messages)
        ]
    assert found[0].title == (
        "KeyError in billing.charge: 120 messages probably dead-lettered since 02:14 UTC, "
        "all on billing 2.0.0"
    )
    assert "after billing 2.0.0 was first seen" in found[0].next_step
    with store.read(["default"], now=at(900)) as reader:
        details = [reader.problem_detail(problem) for problem in found]
    assert [[tag.value for tag in each.tags if tag.over_represented] for each in details] == [
        ["c7"],
        [],
        [],
        [],
    ]
    assert {each.problem_id for each in details[0].examples} == {found[0].id}


def test_a_release_that_fails_60_percent_stands_apart_from_one_that_fails_1(store):
    for version, failures in (("1.5.0", 60), ("1.4.0", 1)):
        where = f"billing:charge:{failures}"
        for n in range(100):
            error = "KeyError" if n < failures else None
            put(store, *message(f"{version}-{n}", n / 2, error, where=error and where, version=version))
    put(store, *(step for n in range(400) for step in message(f"x-{n}", 5, None, version="1.3.0")))
    [problem] = problems_at(store, 60)
    assert [(each.service_version, each.deliveries, each.failed) for each in problem.versions] == [
        ("1.5.0", 100, 60),
        ("1.4.0", 100, 1),
        ("1.3.0", 400, 0),
    ]
    assert problem.severity == "warning"
    assert problem.title.endswith("mostly on billing 1.5.0")
    assert problem.next_step.startswith("On billing 1.5.0, 60% of deliveries failed in this way")


def test_looking_into_and_draining_the_dead_letter_queue_keeps_cause_and_times(store):
    def seen(problem):
        return problem.id, problem.first_seen, problem.last_seen, problem.versions

    with_dlq(store)
    put(store, *message("raised", 0, "KeyError", "KeyError", "KeyError"))
    put(store, *(receive(30 * n, f"silent/{n}", n + 1, message_id="silent") for n in range(3)))
    before = problems_at(store, 900)
    assert {problem.code for problem in before} == {"handler_failed", "dead_lettered"}
    for id_ in ("raised", "silent"):
        put(store, receive(1000, id_, 6, message_id=id_, queue="orders-dlq", dlq_source_queue="orders"))
    assert list(map(seen, problems_at(store, 1001))) == list(map(seen, before))
    put(store, *(delete(1002, id_, message_id=id_, queue="orders-dlq") for id_ in ("raised", "silent")))
    after = problems_at(store, 1003)
    assert list(map(seen, after)) == list(map(seen, before))
    assert [(each.status, each.by_work_status) for each in after] == [("resolved", {"discarded": 1})] * 2


def test_dead_letters_whose_source_has_no_sdk_have_an_unknown_cause(store):
    put(store, receive(0, "h", 4, queue="orders-dlq", dlq_source_queue="orders"))
    [problem] = problems_at(store, 5)
    assert (problem.code, problem.queue, problem.dead_letter_queues) == (
        "dead_lettered",
        "orders",
        ["orders-dlq"],
    )
    assert problem.title == "Dead-lettered, cause unknown: 1 message dead-lettered since 02:13 UTC"


def test_a_message_that_keeps_failing_becomes_a_warning(store):
    put(store, *message("twice", 0, "KeyError", "KeyError"), *message("once", 0, "OSError"))
    severities = [{each.error_type: each.severity for each in problems_at(store, now)} for now in (60, 400)]
    assert severities == [{"KeyError": "info", "OSError": "info"}, {"KeyError": "warning", "OSError": "info"}]


def test_old_harm_does_not_make_a_recurrence_critical(store):
    put(store, *task("old", 0, "KeyError"), *message("new", 3 * DAY, "KeyError", None))
    [problem] = problems_at(store, 3 * DAY + 60)
    assert (problem.status, problem.severity) == ("open", "info")


def test_a_handler_that_vanished_is_a_problem_once_it_is_overdue(store):
    with_dlq(store, limit=1)
    put(store, receive(0, "h", 1, service_version="3"), handling(0.1, "h"))
    assert problems_at(store, 20) == []
    [problem] = problems_at(store, 400)
    assert (problem.code, problem.by_work_status) == ("handler_vanished", {"dead_lettered": 1})
    assert (problem.versions[0].service_version, problem.versions[0].failed) == ("3", 1)
    assert timeline_in(store, "m-1", at(400)).problem_id == problem.id


def test_a_deleted_task_with_no_outcome_is_no_problem_while_its_worker_lives(store):
    alive = {"polls": 1, "client_id": "worker-1", "consumer_state": "running", "arrived": at(1800)}
    put(store, *task("long", 0)[:3], status("polls", 1770, 1800, **alive))
    assert problems_at(store, 1810) == []
    [problem] = problems_at(store, 2000)
    assert (problem.code, problem.by_work_status) == ("handler_vanished", {"unknown": 1})


def test_an_ignored_failure_report_is_the_cause_unless_the_handler_raised(store):
    store.set_queue_settings("default", {Queue("orders"): {"mappings": (EventSourceMapping("f", False),)}})
    for id_, error in (("listed", None), ("raised", "KeyError")):
        reply = outcome(1, id_, "item_failure", message_id=id_, via_lambda=True, error_type=error)
        put(store, lambda_receive(0, id_, 1, message_id=id_), reply)
    found = problems_at(store, 5)
    assert {each.code for each in found} == {"failure_report_ignored", "handler_failed"}
    assert all(each.severity == "critical" and "ReportBatchItemFailures" in each.next_step for each in found)


def test_work_done_twice_is_a_warning(store):
    slow = receive(0, "a", 1, visibility_timeout_s=5), delete(9, "a")
    put(store, *slow, receive(6, "b", 2, client_id="worker-2"), delete(7, "b", client_id="worker-2"))
    [problem] = problems_at(store, 20)
    assert (problem.code, problem.severity) == ("visibility_timeout_too_short", "warning")
    assert "1 message deleted (1 succeeded twice)" in problem.title


def test_refused_sends_are_a_problem_of_the_producer(store):
    refused = {"message_id": None, "result": "error", "error_type": "AccessDenied", "service_version": "7"}
    put(store, *(send(n, **refused) for n in range(3)), send(4, service_version="7"))
    [problem] = problems_at(store, 10)
    assert (problem.code, problem.error_type, problem.severity) == (
        "sends_failing",
        "AccessDenied",
        "warning",
    )
    assert [(each.service_name, each.deliveries, each.failed) for each in problem.versions] == [
        ("shop", 4, 3)
    ]


def test_expired_work_is_open_for_a_day_from_when_it_expired(store):
    store.set_queue_settings("default", {Queue("orders"): {"retention_s": 4 * DAY}})
    put(store, status("polls", -60, -30, polls=1), send(0), send(2 * DAY, message_id="waiting"))
    assert problems_at(store, 3 * DAY) == []
    [problem] = problems_at(store, 4 * DAY + 60)
    assert (problem.code, problem.severity, problem.status) == ("gone_without_delete", "critical", "open")
    assert problems_at(store, 5 * DAY + 60)[0].status == "resolved"


def test_a_blocked_group_is_the_impact_of_the_message_that_blocks_it(store):
    fifo = {"queue": "orders.fifo", "group_id": "g"}
    put(store, *message("poison", 0, "KeyError", "KeyError", **fifo))
    put(store, *(send(5 + n, message_id=f"behind-{n}", **fifo) for n in range(4)))
    [early], [late] = problems_at(store, 60), problems_at(store, 400)
    assert (early.severity, late.severity, late.messages, late.blocked) == ("info", "critical", 1, 4)


def test_an_uneventful_queue_has_no_problem(store):
    handed_back = receive(0, "a", 1, message_id="deploy"), change_visibility(1, "a", 0, message_id="deploy")
    put(store, *uneventful("plain"), *handed_back, *delivery("deploy", 2, 2))
    put(store, *delivery("abandoned-poll", 2, 2), send(3, message_id="waiting"))
    put(store, receive(0, "long", 1, message_id="long"), handling(0.1, "long", message_id="long"))
    put(store, receive(0, "job", 1, message_id="job", visibility_timeout_s=7200))
    put(store, handling(0.1, "job", message_id="job"))
    assert problems_at(store, 3600) == []
    with store.read(["default"], now=at(3600)) as reader:
        assert {each.problem_id for each in listed(reader)} == {None}


def test_an_id_depends_on_the_queue_and_function_but_not_the_line(store):
    put(store, *message("a", 0, "KeyError", where="pay:charge:1"))
    put(store, *message("b", 9, "KeyError", where="pay:charge:2"))
    put(
        store,
        *(replace(step, region="eu-west-1") for step in message("c", 0, "KeyError", where="pay:charge:1")),
    )
    here, there = sorted(problems_at(store, 20), key=lambda problem: problem.region or "")
    assert (here.messages, here.error_location, there.messages) == (2, "pay:charge:2", 1)
    # Users keep IDs in links and ignore lists, so this value holds for every release.
    assert here.id == "11e96d73c2019936"


def test_forgotten_and_expired_messages_leave_their_problem(store):
    for n in range(3):
        put(store, *message(f"m-{n}", n * DAY, "KeyError", None, tags=(("user", str(n)),)))
    store.forget("user", ("2",), [], dry_run=False)
    [problem] = problems_at(store, 3 * DAY)
    assert (problem.messages, problem.last_seen) == (2, iso(at(DAY + 1.1)))
    swept(store, Policy(Periods(default=int(2.5 * DAY) * SECOND)), at(3 * DAY))
    [problem] = problems_at(store, 3 * DAY)
    assert (problem.messages, problem.first_seen) == (1, iso(at(DAY + 1.1)))


def test_retention_of_healthy_messages_does_not_make_a_retried_task_look_lost(store):
    dramatiq = {"task_id": "t", "tag": "dramatiq_message_id"}
    put(store, *task("first", 0, "OSError", **dramatiq), *task("second", 10, parent="first", **dramatiq))
    swept(store, Policy(healthy=Periods(default=60 * SECOND)), at(3600))
    assert [each.by_work_status for each in problems_at(store, 3600)] == [{"done": 1}]
