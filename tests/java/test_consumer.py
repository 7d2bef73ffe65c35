"""A real Java consumer under the OpenTelemetry agent. `make test-java` builds it."""

import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from tests.support.server import serving
from tests.support.traces import ask

TARGET = Path(__file__).parent / "target"
JAVA = [
    "java",
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),  # these shorten its start
    f"-javaagent:{TARGET}/dependency/opentelemetry-javaagent.jar",
    *("-cp", f"{TARGET}{os.pathsep}{TARGET}/dependency/*", "Consumer"),
]
# These would ask each cloud's metadata address about the host.
NO_CLOUD_DETECTORS = {
    f"OTEL_RESOURCE_PROVIDERS_{cloud}_ENABLED": "false" for cloud in ("AWS", "AZURE", "GCP")
}
PRODUCER = """
import sys, boto3, trailbeam
trailbeam.instrument()
sqs = boto3.client("sqs", endpoint_url=sys.argv[1])
for body in ("good", "bad"):
    print(sqs.send_message(QueueUrl=sys.argv[2], MessageBody=body)["MessageId"])
"""


def run(command, **variables):
    ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=150)
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "conventions", [{}, {"OTEL_SEMCONV_STABILITY_PREVIEW": "messaging"}], ids=["default", "new"]
)
def test_a_java_consumer_shows_on_the_timeline(store, moto_url, conventions):
    sqs, prefix = boto3.client("sqs", endpoint_url=moto_url), "new" if conventions else "default"
    orders, invoices = (
        sqs.create_queue(QueueName=f"{prefix}-{name}")["QueueUrl"] for name in ("orders", "invoices")
    )
    with serving(store, keep_traces=True) as api:
        sent = run(
            [sys.executable, "-c", PRODUCER, moto_url, orders], TRAILBEAM_ENDPOINT=api.url
        ).stdout.split()
        java = run(
            [*JAVA, moto_url, orders, invoices],
            OTEL_SERVICE_NAME="billing",
            OTEL_EXPORTER_OTLP_ENDPOINT=api.url,
            AWS_REGION="us-east-1",
            **NO_CLOUD_DETECTORS,
            **conventions,
        )
        assert "Failed to export" not in java.stderr

        # The agent's spans are alike for the order that it deleted and the one that it left.
        assert len(sent) == 2
        for message_id in sent:
            timeline = ask(api, f"messages/{message_id}")
            send, seen = timeline["events"]
            assert (send["type"], seen["type"], seen["operation"]) == ("sent", "observed", "process")
            assert (seen["service_name"], seen["status"]) == ("billing", "unset")
            assert (timeline["work_status"], timeline["findings"]) == ("unknown", [])
            trace = ask(api, f"traces/{seen['span']['trace_id']}")
            assert message_id in [each["message_id"] for each in trace["messages"]]
        assert ask(api, "stuck", older_than_s=0)["messages"] == []

        [problem] = ask(api, "problems", severity="info")["problems"]
        assert (problem["error_type"], problem["possible"]) == ("java.lang.IllegalStateException", 1)
        [invoice] = ask(api, "messages", problem=problem["id"])["messages"]
        events = ask(api, f"messages/{invoice['message_id']}")["events"]
        assert [(each["operation"], each["status"]) for each in events] == [
            ("send", "unset"),
            ("process", "error"),
        ]

        queues = ask(api, "queues")["queues"]
        assert [(each["name"], [one["service_name"] for one in each["consumers"]]) for each in queues] == [
            (f"{prefix}-invoices", ["billing"]),
            (f"{prefix}-orders", ["billing"]),
        ]
        assert ask(api, "health")["ingest"]["rejected"] == 0
