import csv
import io
import json
import re
import sys

import pytest

from tests.support.steps import delete, outcome, receive, send
from trailbeam_server.cli.commands.aws_settings import ImportedSettings

PLACE = "arn:aws:sqs:eu-west-1:123456789012"
SETTINGS = {
    "visibility_timeout_s": 45,
    "retention_s": 345_600,
    "delay_s": 0,
    "max_receive_count": 5,
    "dead_letter_queue": "graveyard",
    "has_dead_letter_queue": True,
}


def attributes(queue, **changes):
    policy = {"deadLetterTargetArn": f"{PLACE}:graveyard", "maxReceiveCount": 5}
    printed = {
        "QueueArn": f"{PLACE}:{queue}",
        "CreatedTimestamp": "1700000000",
        "VisibilityTimeout": "45",
        "MessageRetentionPeriod": "345600",
        "DelaySeconds": "0",
        "RedrivePolicy": json.dumps(policy),
    }
    return {"Attributes": {name: value for name, value in (printed | changes).items() if value is not None}}


def mapping(source, function, **more):
    arn = f"arn:aws:lambda:eu-west-1:123456789012:function:{function}"
    return {"EventSourceArn": source, "FunctionArn": arn, "State": "Enabled", "BatchSize": 10} | more


@pytest.fixture
def load(trailbeam, tmp_path):
    def run(content, *flags):
        file = tmp_path / "saved.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return trailbeam("queues", "import", file, *flags)

    return run


@pytest.fixture
def settings(trailbeam, queue):
    def read():
        reports = trailbeam("queues", "-q", queue, "--json").json["queues"]
        return {
            name: value
            for report in reports
            for name, value in report["settings"].items()
            if value is not None
        }

    return read


def test_queues_gives_each_one_line_and_a_chosen_one_in_full(trailbeam, record, queue):
    record(send(0), receive(1, "a", 1), delete(3, "a"))
    failure = outcome(2, "a", "error", error_type="KeyError")
    dead = record(send(0), receive(1, "a", 1), failure, receive(50, "b", 2, queue="orders-dlq"))
    shown = trailbeam("queues").prose
    assert re.search(rf"{queue} \w+ 2 2 1 0 0 1 0 -", shown)
    assert re.search(rf"{queue}-dlq \w+ 0 1 0 0 0 0 1 30 min", shown)
    assert f"1 dead letter from {queue}: KeyError" in shown
    assert "Producers shop, last sent 30 min ago" in trailbeam("queues", "-q", queue).prose
    [row] = csv.DictReader(io.StringIO(trailbeam("queues", "-q", f"{queue}-dlq", "--csv").out))
    assert (row["received"], row["oldest_message_id"]) == ("1", dead)
    assert trailbeam("queues", "-q", queue, "--since", "5m", "--json").json["queues"][0]["sent"] == 0


def test_queues_of_one_name_in_two_regions_are_told_apart(trailbeam, record, queue):
    record(send(0))
    record(send(0), region="us-east-2")
    table = trailbeam("queues", "-q", queue).out.partition("Messages from")[0]
    assert "eu-west-1" in table
    assert "us-east-2" in table


SAVED = {
    "by a Unix shell": lambda printed: json.dumps(printed, indent=4).encode(),
    "by Windows PowerShell": lambda printed: (
        json.dumps(printed, indent=4).replace("\n", "\r\n").encode("utf-16")
    ),
    "by Notepad": lambda printed: json.dumps(printed).encode("utf-8-sig"),
    "with --query Attributes": lambda printed: printed["Attributes"],
    "by jq --slurp": lambda printed: [attributes("other"), printed],
    "by a loop": lambda printed: b"\n".join(
        json.dumps(each).encode("utf-8-sig") for each in (attributes("other"), printed)
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_attributes_are_read_however_they_were_saved(load, settings, queue, how):
    loaded = load(SAVED[how](attributes(queue)))
    times = "Visibility timeout 45 s; Retention 4 d; Delay 0 s"
    assert f"{queue}: {times}; Maximum receives 5; Dead-letter queue graveyard" in loaded.prose
    assert settings() == SETTINGS


def test_attributes_can_be_piped_in(trailbeam, settings, queue, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(attributes(queue)).encode())))
    assert trailbeam("queues", "import").status == 0
    assert settings() == SETTINGS


def test_a_receive_limit_in_quotes_is_read(load, settings, queue):
    policy = json.dumps({"deadLetterTargetArn": f"{PLACE}:graveyard", "maxReceiveCount": "5"})
    load(attributes(queue, RedrivePolicy=policy))
    assert settings() == SETTINGS


def test_only_a_full_listing_without_a_policy_clears_the_old_one(load, settings, queue):
    load(attributes(queue))
    load({"Attributes": {"QueueArn": f"{PLACE}:{queue}", "VisibilityTimeout": "90"}})
    assert settings() == SETTINGS | {"visibility_timeout_s": 90}
    load(attributes(queue, RedrivePolicy=None))
    assert settings() == {
        "visibility_timeout_s": 45,
        "retention_s": 345_600,
        "delay_s": 0,
        "has_dead_letter_queue": False,
    }


def test_attributes_without_an_arn_need_the_queue_in_full(load, settings, queue):
    printed = attributes(queue, QueueArn=None)
    assert "no QueueArn says which queue" in load(printed).failure
    assert "give the ARN" in load(printed, "--queue", queue).failure
    load(printed, "--queue", f"https://sqs.eu-west-1.amazonaws.com/123456789012/{queue}")
    assert settings() == SETTINGS


def test_mappings_join_the_attributes_and_other_sources_are_counted(load, settings, queue):
    load(attributes(queue))
    mappings = [
        mapping(f"{PLACE}:{queue}", "bill:live", FunctionResponseTypes=["ReportBatchItemFailures"]),
        mapping(
            f"{PLACE}:{queue}", "audit", State=" disabled", FilterCriteria={"Filters": [{"Pattern": "{}"}]}
        ),
        mapping("arn:aws:kinesis:eu-west-1:123456789012:stream/clicks", "count"),
    ]
    assert "Skipped 1 mapping not from SQS." in load({"EventSourceMappings": mappings}).prose
    assert settings() == SETTINGS | {
        "mappings": [
            {"function": "bill:live", "reports_item_failures": True, "batch_size": 10},
            {
                "function": "audit",
                "reports_item_failures": False,
                "enabled": False,
                "filtered": True,
                "batch_size": 10,
            },
        ]
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ATTRIBUTES\t30\t345600", "--output json"),
        (b'{"Attributes": {"Queue', "is not JSON"),
        (b"\xe9\xe9\xe9", "is not UTF-8"),
        (b"[" * 100_000, "is not JSON"),
        (b'{"QueueUrls": []}', "neither a queue's settings nor mappings"),
        (
            json.dumps(attributes("q", VisibilityTimeout="soon")).encode(),
            "VisibilityTimeout must be a whole number, not 'soon', for the queue q",
        ),
        (json.dumps(attributes("q", RedrivePolicy="{")).encode(), "cannot read RedrivePolicy"),
        (json.dumps(mapping(f"{PLACE}:q", "bill", State="Off")).encode(), "'Off' is not a State"),
    ],
    ids=["text", "cut short", "latin-1", "deep", "another command", "bad number", "bad policy", "bad state"],
)
def test_one_bad_value_names_its_cause_and_imports_nothing(load, settings, queue, content, cause):
    assert cause in load(json.dumps(attributes(queue)).encode() + content).failure
    assert settings() == {}


def test_an_encrypted_filter_counts_as_a_filter(load, settings, queue):
    load(mapping(f"{PLACE}:{queue}", "bill", FilterCriteria=None, KMSKeyArn="arn:aws:kms:eu-west-1:1:key/k"))
    assert settings()["mappings"][0]["filtered"]


@pytest.mark.parametrize("token", ["NextMarker", "NextToken"])
def test_a_listing_of_mappings_that_lacks_its_last_page_is_imported_with_a_warning(
    load, settings, queue, token
):
    first = {"EventSourceMappings": [mapping(f"{PLACE}:{queue}", "bill")], token: "more"}
    assert "listing of mappings is truncated" in load(first).err
    assert len(settings()["mappings"]) == 1
    assert load([first, {"EventSourceMappings": []}]).err == ""


def test_exactly_as_many_queues_as_an_unpaged_listing_holds_get_a_warning():
    imported = ImportedSettings()
    imported.read("saved", [attributes(f"q{number}") for number in range(1000)])
    assert ["--page-size 1000" in warning for warning in imported.warnings()] == [True]
    imported.read("saved", attributes("one-more"))
    assert list(imported.warnings()) == []


def test_an_empty_or_missing_file_is_named(load, trailbeam):
    assert "saved.json is empty" in load(b" \n").failure
    assert trailbeam("queues", "import", "nowhere.json").failure.startswith("cannot read nowhere.json")
