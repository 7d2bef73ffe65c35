"""`trailbeam sync` against moto, and a stub for what moto lacks."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest

from tests.server.sync.conftest import ACCOUNT, OTHER_REGION, REGION, SECRET, arn
from tests.support.aws_stub import DENIED, THROTTLED, UNSUPPORTED, Failure
from tests.support.commands import run
from tests.support.processes import free_port
from tests.support.stores import rows_of
from trailbeam_server.cli.sync import command, poster

ALL = ["audit.fifo", "mail", "orders", "orders-dlq"]


def url(name):
    return f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{name}"


def actions(aws):
    return [call.action for call in aws.calls]


def failure(done):
    assert (done.status != 0, done.out) == (True, "")
    [line] = done.err.splitlines()
    return line


def test_it_reads_settings_counts_and_what_is_connected(aws, sync, rows):
    task = {"Status": "RUNNING", "StartedTimestamp": 1_700_000_000_000, "DestinationArn": arn("mail")}
    aws.answers["sqs:ListMessageMoveTasks"] = {"Results": [task | {"ApproximateNumberOfMessagesMoved": 7}]}
    assert sync() == (
        0,
        f"{REGION}, account {ACCOUNT}: 4 queues, 1 dead-letter queue, 1 Lambda mapping, 1 pipe, "
        "2 SNS subscriptions, 2 EventBridge rules\n",
        "",
    )
    audit, mail, orders, dead = rows().values()
    assert orders["settings"] == {
        "visibility_timeout_s": 45,
        "retention_s": 345_600,
        "delay_s": 0,
        "max_receive_count": 3,
        "dead_letter_queue": "orders-dlq",
        "has_dead_letter_queue": True,
        "mappings": [
            {"function": "bill", "reports_item_failures": False, "batch_size": 5, "function_timeout_s": 120}
        ],
    }
    assert [mail["aws"][name] for name in ("visible", "in_flight", "delayed", "stale")] == [2, 1, 1, False]
    topic, rule = {"topic_arn": arn("shop", "sns")}, {"bus": "shop", "name": "paid", "enabled": False}
    rule |= {"pattern": '{"source": ["pay"]}'}
    assert orders["aws"]["subscriptions"] == [topic | {"raw": True}]
    assert mail["aws"]["subscriptions"] == [topic | {"filter_policy": '{"a": ["b"]}'}]
    assert (orders["aws"]["rules"], mail["aws"]["rules"]) == ([rule], [rule | {"loses_envelope": True}])
    assert audit["aws"]["pipes"] == [{"name": "archive", "filtered": True}]
    [moving] = dead["aws"]["move_tasks"]
    assert (moving["started"][:19], moving["moved"], moving["destination"]) == (
        "2023-11-14T22:13:20",
        7,
        "mail",
    )
    assert [row["name"] for row in rows().values() if row["needs_sdk"]] == ["mail", "orders"]


def test_the_policy_holds_exactly_the_calls_made_and_they_change_nothing(aws, sync, moto_url, api):
    session = boto3.Session()
    sqs, sns, functions = (session.client(name, endpoint_url=moto_url) for name in ("sqs", "sns", "lambda"))

    def account():
        """Returns each queue's attributes, which count its messages, and the mappings and subscriptions."""
        urls = sqs.list_queues()["QueueUrls"]
        return (
            [sqs.get_queue_attributes(QueueUrl=each, AttributeNames=["All"])["Attributes"] for each in urls],
            functions.list_event_source_mappings()["EventSourceMappings"],
            sns.list_subscriptions()["Subscriptions"],
        )

    [statement] = json.loads(run("sync", "--print-policy").out)["Statement"]
    assert aws.calls == []
    before = account()
    assert sync("--region", REGION, "--region", OTHER_REGION, "--queues", "!mail").status == 0
    assert set(actions(aws)) == set(statement["Action"])
    assert all(re.fullmatch(r"\w+:(List|Get|Describe)\w+", action) for action in statement["Action"])
    assert account() == before
    stored = b"".join(cell for row in rows_of(api.store)["queues"] for cell in row if isinstance(cell, bytes))
    assert (b"bill" in stored, SECRET.encode() in stored) == (True, False)


@pytest.mark.parametrize(
    ("action", "answer", "cause", "queue", "fact"),
    [
        ("sqs:GetQueueAttributes", DENIED, "denied", "orders", "attributes"),
        ("sqs:ListMessageMoveTasks", UNSUPPORTED, "unsupported", "orders-dlq", "move_tasks"),
        ("lambda:ListEventSourceMappings", Failure("Busy", 429), "throttled", "orders", "mappings"),
        ("pipes:ListPipes", Failure("InternalException", 500), "failed", "audit.fifo", "pipes"),
        ("sns:ListSubscriptions", Failure("AuthorizationError", 403), "denied", "mail", "subscriptions"),
        ("sns:GetSubscriptionAttributes", Failure("Throttling"), "throttled", "mail", "subscriptions"),
        ("events:ListTargetsByRule", Failure("AccessDeniedException"), "denied", "mail", "rules"),
    ],
)  # fmt: skip
def test_a_call_that_fails_is_named_and_removes_nothing(aws, sync, rows, action, answer, cause, queue, fact):
    def known():
        changing = {"as_of": None, "unread": None}
        return [(row["settings"], row["aws"] | changing) for row in rows().values()]

    sync()
    before = known()
    aws.answers[action] = answer
    done = sync()
    [warning] = done.err.splitlines()
    assert (done.status, action in warning, cause in warning) == (0, True, True)
    assert rows()[queue]["aws"]["unread"] == [{"fact": fact, "action": action, "cause": cause}]
    assert known() == before


def test_a_denied_detail_leaves_the_rest_of_its_mapping_pipe_or_subscription(aws, sync, rows):
    details = "lambda:GetFunctionConfiguration", "pipes:DescribePipe", "sns:GetSubscriptionAttributes"
    aws.answers |= dict.fromkeys(details, DENIED)
    assert sync().err.count("--print-policy") == 3
    audit, mail, orders, _ = rows().values()
    assert orders["settings"]["mappings"] == [
        {"function": "bill", "reports_item_failures": False, "batch_size": 5}
    ]
    assert audit["aws"]["pipes"] == [{"name": "archive", "filtered": None}]
    assert mail["aws"]["subscriptions"] == [{"topic_arn": arn("shop", "sns"), "raw": None}]


def test_it_pages_with_progress_and_backs_off_when_throttled(aws, sync, rows, monkeypatch):
    monkeypatch.setattr("trailbeam_server.cli.sync.round.PROGRESS_EVERY", 20)
    monkeypatch.setattr(poster, "MAX_READINGS_PER_POST", 16)
    names, throttled = [f"q{number:02}" for number in range(50)], iter([THROTTLED] * 4)

    def page(call):
        first = int(call.parameters.get("NextToken", 0))
        more = {"NextToken": str(first + 20)} if first < 40 and "MaxResults" in call.parameters else {}
        return {"QueueUrls": [url(name) for name in names[first : first + 20]]} | more

    def mappings(call):
        name = call.parameters.get("Marker", "q00")
        listed = {
            "EventSourceArn": arn(name),
            "FunctionArn": arn("function:gone", "lambda"),
            "KMSKeyArn": "key",
        }
        return {"EventSourceMappings": [listed]} | ({"NextMarker": "q49"} if name == "q00" else {})

    aws.answers |= {"sqs:ListQueues": page, "lambda:ListEventSourceMappings": mappings}
    aws.answers["sqs:GetQueueAttributes"] = lambda call: (
        (call.parameters["QueueUrl"] == url("q07") and next(throttled, None))
        or {"Attributes": {"VisibilityTimeout": "9"}}
    )
    assert sync().err.splitlines() == [f"{REGION}: read {done} of 50 queues" for done in (20, 40)]
    found = rows()
    assert {name: row["settings"]["visibility_timeout_s"] for name, row in found.items()} == dict.fromkeys(
        names, 9
    )
    assert found["q49"]["settings"]["mappings"] == [
        {"function": "gone", "reports_item_failures": False, "filtered": True}
    ]
    assert found["q49"]["aws"]["visible"] is None
    assert (len(aws.waits), min(aws.waits) > 0) == (4, True)

    aws.calls, aws.answers["sqs:GetQueueAttributes"] = [], THROTTLED
    assert "sqs:GetQueueAttributes is throttled (ThrottlingException) for 50 calls" in sync().err
    assert actions(aws).count("sqs:GetQueueAttributes") <= 60


def test_a_queue_is_removed_only_after_a_complete_listing_that_covers_it(aws, sync, rows):
    sync()
    first_page = {"QueueUrls": [url("mail")], "NextToken": "more"}
    aws.answers["sqs:ListQueues"] = lambda call: DENIED if "NextToken" in call.parameters else first_page
    assert "sqs:ListQueues is denied" in failure(sync())
    aws.answers["sqs:ListQueues"] = {}
    assert f"{OTHER_REGION} has no queues" in sync("--region", OTHER_REGION).err
    sync("--queues", f"arn:aws:sqs:{REGION}:999999999999:mail")
    assert list(rows()) == ALL
    sync("--queues", "orders*,!*-dlq")
    assert list(rows()) == ["audit.fifo", "mail", "orders-dlq"]
    sync()
    assert rows() == {}


def test_a_queue_that_is_deleted_while_it_is_read_is_no_error(aws, sync, rows):
    aws.answers["sqs:ListQueues"] = {"QueueUrls": [url("mail"), url("just-deleted")]}
    assert (sync().err, list(rows())) == ("", ["mail"])


def test_a_subscription_from_another_region_outlasts_a_sync_that_does_not_read_there(sync, rows):
    sync("--region", f"{REGION},{OTHER_REGION}")
    sync()
    topics = {each["topic_arn"].rpartition(":")[2] for each in rows()["orders"]["aws"]["subscriptions"]}
    assert topics == {"shop", "far"}


def test_values_are_read_as_people_paste_them(sync, rows, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert sync("--queues", f' "{url("mail")}/", {arn("orders-dlq")},').err == ""
    assert {name: row["is_dead_letter_queue"] for name, row in rows().items()} == {
        "mail": False,
        "orders-dlq": True,
    }
    assert sync(
        "--region", f" {REGION.upper()} ", "--queues", "orders", "--queues", "Mail"
    ).err.splitlines() == [
        "trailbeam: --queues: Mail selects no queue; did you mean mail?",
        "trailbeam: --queues leaves out dead-letter queues: orders-dlq",
    ]
    monkeypatch.setenv("AWS_REGION", REGION)
    assert "4 queues" in sync().out


def test_a_redrive_policy_that_names_a_missing_queue_is_reported_and_that_queue_is_not_ok(aws, sync, rows):
    aws.answers["sqs:ListQueues"] = {"QueueUrls": [url("orders")]}
    assert (
        sync().err == "trailbeam: redrive policies name queues that AWS does not list: orders -> orders-dlq\n"
    )
    assert (rows()["orders-dlq"]["health"], rows()["orders-dlq"]["aws_only"]) == ("unknown", True)


def test_readings_take_the_servers_time_whatever_this_machines_date(sync, rows, monkeypatch):
    monkeypatch.setattr(poster, "time", SimpleNamespace(monotonic_ns=lambda: time.monotonic_ns() - 10**18))
    before = datetime.now(UTC)
    sync()
    assert before < datetime.fromisoformat(rows()["mail"]["aws"]["as_of"]) < datetime.now(UTC)


@pytest.mark.parametrize(
    ("flags", "variables", "answer", "cause"),
    [
        ([], {"AWS_ACCESS_KEY_ID": None}, None, "no AWS credentials were found"),
        ([], {"AWS_SECRET_ACCESS_KEY": None}, None, "missing: AWS_SECRET_ACCESS_KEY"),
        ([], {"AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00:00Z"}, None, "expired"),
        ([], {}, Failure("ExpiredToken", 403), "credentials have expired"),
        ([], {}, Failure("InvalidClientTokenId", 403), f"the account has enabled {REGION}"),
        ([], {}, Failure("SignatureDoesNotMatch", 403, "Signature expired: 2020"), "clock is wrong"),
        (["--profile", "prod"], {}, None, "profile (prod) could not be found"),
        ([], {"AWS_DEFAULT_REGION": None}, None, "no AWS region is configured"),
        (["--region", "Ireland"], {}, None, "'Ireland' is not an AWS region"),
        (["--region", "eu-wset-1"], {"AWS_ENDPOINT_URL": "{closed}"}, None, "did you mean eu-west-1?"),
        (["--region", "eu-wset-1"], {}, Failure("InternalError", 500), "did you mean eu-west-1?"),
        ([], {"AWS_ENDPOINT_URL": "{closed}"}, None, "no answer from http://127.0.0.1"),
        ([], {"TRAILBEAM_ENDPOINT": "{closed}"}, None, "start `trailbeam serve`"),
        (["--every", "often"], {}, None, "written like 90, 90s, 15m or 2h"),
        (["--queues", "arn:aws:sns:eu-west-1:1:topic"], {}, None, "is not a queue's name, URL or ARN"),
    ],
)  # fmt: skip
def test_what_stops_it_gets_one_line(aws, sync, monkeypatch, flags, variables, answer, cause):
    aws.answers["sqs:ListQueues"] = answer
    for name, value in variables.items():
        if value is None:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, value.format(closed=f"http://127.0.0.1:{free_port()}"))
    assert cause in failure(sync(*flags))


def test_with_every_it_keeps_trying_takes_up_new_credentials_and_prints_only_changes(aws, sync, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 2:
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", "renewed")
        if len(waits) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(command, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: 0))
    done = sync("--every", "1m")
    assert (done.status, waits, actions(aws).count("sqs:ListQueues")) == (130, [60] * 4, 2)
    assert (done.err.count("no AWS credentials"), done.out.count("4 queues")) == (1, 1)


def test_the_systemd_unit_runs_the_command_with_flags_that_it_has():
    unit = (Path(__file__).parents[3] / "deploy/trailbeam-sync.service").read_text()
    [arguments] = re.findall(r"^ExecStart=\S+/trailbeam (.+) \$SYNC_FLAGS$", unit, re.MULTILINE)
    assert run(*arguments.split(), "--print-policy").status == 0
