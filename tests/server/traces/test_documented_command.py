"""The commands at the top of docs/traces.md, run as written, but on a free port."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.processes import free_port, running
from tests.support.traces import ask

DOCUMENT = Path(__file__).parents[3] / "docs/traces.md"
# It handles one message with stock instrumentation alone, and a second with Trailbeam's SDK as well.
APP = """
import os, boto3, trailbeam
from opentelemetry import metrics

metrics.get_meter("app").create_counter("orders").add(1)
for name in ("stock-only", "both"):
    sqs = boto3.client("sqs")
    queue = sqs.create_queue(QueueName=f"documented-{name}")["QueueUrl"]
    print(sqs.send_message(QueueUrl=queue, MessageBody="order")["MessageId"])
    for message in sqs.receive_message(QueueUrl=queue)["Messages"]:
        sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
    trailbeam.instrument(endpoint=os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory, moto_url):
    """Yields a client of the server, and the ended program."""
    folder, port = tmp_path_factory.mktemp("documented"), free_port()
    serve, program = re.search("```sh\n(.*?)```", DOCUMENT.read_text(), re.DOTALL)[1].splitlines()
    (folder / "app.py").write_text(APP)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "TRAILBEAM_PORT": str(port), "AWS_ENDPOINT_URL": moto_url}
    with running(shlex.split(serve), port, cwd=folder, env=env):
        command = program.replace(":4318", f":{port}")
        ended = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as api:
            yield api, ended


def test_it_stores_traces_and_nothing_is_refused(ran):
    api, ended = ran
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ask(api, "traces", messaging_system="aws_sqs")["traces"]
    assert api.post("/v1/metrics", json={"resourceMetrics": []}).json() == {}


def test_stock_spans_show_on_a_timeline_unless_the_sdk_recorded_the_same(ran):
    api, ended = ran
    stock_only, both = (ask(api, f"messages/{id_}") for id_ in ended.stdout.split())
    assert {each["operation"] for each in stock_only["events"]} == {"send", "receive", "process"}
    assert stock_only["display"]["label"] == "Processed"
    assert [each["type"] for each in both["events"]] == ["sent", "received", "deleted"]
    [queue] = ask(api, "queues", queue="documented-both")["queues"]
    assert [each["observed"] for each in queue["producers"] + queue["consumers"]] == [False, False]
