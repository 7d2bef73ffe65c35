"""Checks that the server makes of the generated day what the demo's summary says, and nothing else."""

import re

from tests.support.traces import ask

ACCOUNT = "000000000000"


def check_the_day(api, summary):
    assert "All that is named generated-* is made up" in summary
    check_its_problems(api, summary)
    check_its_queues(api)
    check_its_traces(api)
    check_that_redriven_messages_are_not_stuck(api)


def check_its_problems(api, summary):
    def linked_from(pattern):
        line = re.search(rf"{pattern}\n +\S+/problems/(\w+)\n", summary)
        return ask(api, f"problems/{line.groups()[-1]}"), *line.groups()[:-1]

    release, version, redrive = linked_from(r"billing (\S+)\. (\d+ redriven: \d+ done, \d+ dead again)")
    assert release["title"].endswith(f"mostly on generated-billing {version}; {redrive}")
    assert release["next_step"].startswith(f"On generated-billing {version}, ")
    assert release["aws_messages"] == release["by_work_status"]["dead_lettered"]
    assert release["failed_call_tree"]
    emails, lost = linked_from(r"lost (\d+) emails")
    assert emails["by_work_status"] == {"lost": int(lost)}
    packing, twice = linked_from(r"(\d+) orders were packed twice")
    assert packing["succeeded_twice"] == packing["messages"] == int(twice)
    [risk] = linked_from("A risk: .*")
    assert risk["code"] == "dlq_retention_too_short"

    found = ask(api, "problems", account=ACCOUNT, status="open,resolved")
    assert (found["exact"], found["caveats"]) == (True, [])
    assert [(each["code"], each["status"]) for each in found["problems"]] == [
        ("handler_failed", "open"),
        ("failure_report_ignored", "open"),
        ("mapping_ignores_failures", "open"),
        ("dlq_retention_too_short", "open"),
        ("visibility_timeout_too_short", "resolved"),
    ]
    on_home = ask(api, "problems", kind="incident")["problems"]
    assert {each["id"] for each in on_home[:2]} == {release["id"], emails["id"]}


def check_its_queues(api):
    report = ask(api, "queues", account=ACCOUNT, from_="24h")
    queues = {each["name"].removeprefix("generated-"): each for each in report["queues"]}
    assert report["caveats"] == []
    assert {name: each["health"] for name, each in queues.items()} == {
        **dict.fromkeys(["payments", "payments-dlq", "emails"], "trouble"),
        **dict.fromkeys(["emails-dlq", "packing", "packing-dlq"], "ok"),
    }
    assert [note for each in queues.values() for note in each["display"]["aws_notes"]] == []
    for name in ("payments", "emails", "packing"):
        clients = queues[name]["producers"] + queues[name]["consumers"]
        assert all(each["service_name"].startswith("generated-") for each in clients)
        bars = sorted(point["received"] for point in queues[name]["series"] if point["received"])
        assert len(bars) > 0.9 * len(queues[name]["series"]) > 20
        assert bars[-len(bars) // 10] > 3 * bars[len(bars) // 10], "the day has no rhythm"
    [last_hour] = ask(api, "queues", queue="generated-payments")["queues"]
    assert sum(point["sent"] > 0 for point in last_hour["series"]) > 40


def check_that_redriven_messages_are_not_stuck(api):
    totals = ask(api, "queue-totals", account=ACCOUNT)
    assert totals["stuck_counts"]["by_reason"]["gone"] > 50
    assert totals["less_urgent"] == 0
    assert ask(api, "queues", account=ACCOUNT, show="less_urgent")["queues"] == []
    [payments] = ask(api, "queues", queue="generated-payments")["queues"]
    assert [group["label"] for group in payments["display"]["stuck"]] == ["Dead-lettered"]


def check_its_traces(api):
    hours = [{"from_": f"{ago + 1}h", "to": f"{ago}h"} for ago in range(1, 24, 4)]
    assert all(ask(api, "traces", environment="generated", **hour)["total"] > 20 for hour in hours)
    for view in ("databases", "http", "queues"):
        assert len(ask(api, f"insights/{view}", environment="generated")["rows"]) >= 3, view
    calls = {(call["source"], call["target"]) for call in ask(api, "service-map")["calls"]}
    assert calls >= {
        ("service:generated-web", "service:generated-stock"),
        ("queue:aws_sqs:generated-payments", "service:generated-billing"),
        ("queue:aws.sns:generated-order-paid", "queue:aws_sqs:generated-emails"),
    }
