import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from examples.demo import EXAMPLES
from tests.support.processes import eventually, listens

ROOT = Path(__file__).parents[2]
DEMO = [sys.executable, "-m", "examples.demo", "--port"]
NOT_STORIES = {"sandbox.py", "lambda_poller.py", "describe_queues.py"}
NEEDS_NODE = {"node_consumer.py"}


def demo(tmp_path):
    """Runs the demo with user settings that would break it if it did not ignore them."""
    theirs = {"AWS_PROFILE": "production", "TRAILBEAM_DISABLED": "1", "TRAILBEAM_TOKEN": "theirs"}
    env = os.environ | theirs | {"TMPDIR": str(tmp_path), "COLUMNS": "80"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*DEMO, "0"], cwd=ROOT, env=env, **pipes)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def first_call_tree(url, order_id):
    """Returns the steps of the order's first delivery with their values, by function name."""
    with httpx.Client(base_url=url, timeout=60) as api:
        [message] = api.get("/api/messages", params={"tag_value": order_id}).json()["messages"]
        [tree] = api.get(f"/api/messages/{message['message_id']}").json()["delivery_details"][0]["call_trees"]
        trace = f"/api/traces/{tree['trace_id']}"
        return {
            step["name"].removeprefix("__main__."): step
            | api.get(f"{trace}/values", params={"path": step["path"]}).json()
            for step in api.get(f"{trace}/steps").json()["steps"]
        }


def test_the_demo_shows_each_finding_serves_and_leaves_nothing_behind(tmp_path):
    with demo(tmp_path) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            assert "Ctrl-C" in printed, printed
            url = re.search(r"serving at (\S+)", printed)[1]
            assert httpx.get(f"{url}/api/health").json()["ingest"]["rejected"] == 0
            children = psutil.Process(process.pid).children(recursive=True)
            poisoned, killed = first_call_tree(url, "o-1063"), first_call_tree(url, "o-1116")
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    _, *sections = re.split(r"^.*: examples/(\S+) .*$", printed, flags=re.MULTILINE)
    shown = dict(zip(sections[::2], sections[1::2], strict=True))
    for example in EXAMPLES:
        timeline = shown[example.script]
        codes = re.findall(r"^(?:PROVEN|POSSIBLE) .*\((\w+)\)$", timeline, re.MULTILINE)
        assert f"order_id={example.order_id}" in timeline
        assert example.finding in codes if example.finding else codes == [], timeline
    assert "No copy on shop-shipping: Probably filtered out" in shown["run_shop.py"]
    lookup = poisoned["find_address"]
    assert lookup["attempt_grouping"] == "observed_retry"
    assert [attempt["error_class"] for attempt in lookup["attempts"]] == ["KeyError", "KeyError"]
    assert [json.loads(value["value"]) for value in lookup["values"] if value["slot"] == "input"] == [
        {"order_id": "o-1063", "api_key": "[redacted]"}
    ] * 2
    assert {name: step["attempts"][0]["status"] for name, step in killed.items()} == {
        "handling fraud-checks": "in_flight",
        "score_order": "in_flight",
        "load_history": "ok",
        "run_model": "in_flight",
    }
    assert len(children) >= 2
    assert not any(map(is_alive, children))
    assert not listens(httpx.URL(url).port)
    assert list(tmp_path.iterdir()) == []


def test_stopping_the_demo_during_its_examples_ends_their_workers_too(tmp_path):
    with demo(tmp_path) as process:
        try:
            parent = psutil.Process(process.pid)
            eventually(lambda: len(parent.children(recursive=True)) > len(parent.children()) + 1)
            children = parent.children(recursive=True)
        finally:
            process.terminate()
        assert "Traceback" not in process.stdout.read()
    eventually(lambda: not any(map(is_alive, children)), timeout=10)


def test_a_busy_port_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([*DEMO, str(port)], cwd=ROOT, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert line.startswith(
        f"demo: cannot use port {port} (address already in use); choose another: make demo PORT="
    )
    assert (done.returncode, done.stdout) == (1, "")


def test_every_example_is_in_the_demo():
    scripts = {path.name for path in (ROOT / "examples").glob("*.py")}
    assert scripts - NOT_STORIES - NEEDS_NODE <= {example.script for example in EXAMPLES}


@pytest.mark.parametrize("port", ["http", "70000"])
def test_an_invalid_port_gets_one_line(port):
    done = subprocess.run([*DEMO, port], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr == f"demo: the port must be a number up to 65535, not {port!r}\n"
