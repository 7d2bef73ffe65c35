import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest

from examples.demo import EXAMPLES, history
from examples.demo.stage import LIVE_QUEUE
from tests.examples.day import check_the_day
from tests.examples.shop import check_the_shop
from tests.support.processes import eventually, listens
from tests.support.traces import ask
from trailbeam_server.timeline.model.times import iso

ROOT = Path(__file__).parents[2]
DEMO = [sys.executable, "-m", "examples.demo", "--port"]
NOT_STORIES = {"sandbox.py", "lambda_poller.py", "live_traffic.py"}
NEEDS_NODE = {"node_consumer.py"}


def demo(tmp_path):
    """Runs the demo with user settings that would break it if it did not ignore them."""
    theirs = {"AWS_PROFILE": "production", "TRAILBEAM_DISABLED": "1", "TRAILBEAM_TOKEN": "theirs"}
    env = os.environ | theirs | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*DEMO, "0"], cwd=ROOT, env=env, **pipes)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def printed_until(process, words):
    printed = ""
    while words not in printed and (line := process.stdout.readline()):
        printed += line
        assert not line.startswith("demo:"), printed
    assert words in printed, printed
    return printed


def first_call_tree(api, order_id):
    """Returns the steps of the order's first delivery with their values, by function name."""
    [message] = ask(api, "messages", tag_value=order_id)["messages"]
    [tree] = ask(api, f"messages/{message['message_id']}")["delivery_details"][0]["call_trees"]
    trace = f"traces/{tree['trace_id']}"
    return {
        step["name"].removeprefix("__main__."): step | ask(api, f"{trace}/values", path=step["path"])
        for step in ask(api, f"{trace}/steps")["steps"]
    }


def check_the_examples(api):
    for example in EXAMPLES:
        messages = ask(api, "messages", tag_value=example.order_id)["messages"]
        codes = [code for message in messages for code in message["finding_codes"]]
        assert messages, example.name
        assert example.finding in codes if example.finding else codes == [], (example.name, codes)
    [dead_letters] = ask(api, "queues", queue="shipments-dlq")["queues"]
    assert dead_letters["aws"]["unread"] == []
    lookup = first_call_tree(api, "o-1063")["find_address"]
    assert lookup["attempt_grouping"] == "observed_retry"
    assert [attempt["error_class"] for attempt in lookup["attempts"]] == ["KeyError", "KeyError"]
    assert [json.loads(value["value"]) for value in lookup["values"] if value["slot"] == "input"] == [
        {"order_id": "o-1063", "api_key": "[redacted]"}
    ] * 2
    assert {name: step["attempts"][0]["status"] for name, step in first_call_tree(api, "o-1116").items()} == {
        "handling fraud-checks": "in_flight",
        "score_order": "in_flight",
        "load_history": "ok",
        "run_model": "in_flight",
    }


def check_that_it_stays_live(api, since):
    def live_queue():
        [queue] = ask(api, "queues", queue=LIVE_QUEUE)["queues"]
        return queue

    before = live_queue()
    eventually(lambda: live_queue()["deleted"] > before["deleted"])
    eventually(lambda: live_queue()["aws"]["as_of"] > since)
    health = ask(api, "health")
    assert (health["ingest"]["rejected"], health["losses"]) == (0, [])


def test_the_demo_shows_its_day_and_each_example_and_leaves_nothing_behind(tmp_path):
    """This is one long test, so that parallel pytest workers do not each start a demo."""
    with demo(tmp_path) as process:
        try:
            summary = printed_until(process, "Ctrl-C")
            printed = summary + printed_until(process, "traces list")
            played = iso(time.time_ns())
            url = re.search(r"serving at (\S+)", summary)[1]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as api:
                check_the_day(api, summary)
                check_the_examples(api)
                check_the_shop(api)
                check_that_it_stays_live(api, played)
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert len(printed.splitlines()) <= 35
    assert len(children) >= 5
    assert not any(map(is_alive, children))
    assert not listens(httpx.URL(url).port)
    assert list(tmp_path.iterdir()) == []


def test_the_day_is_the_same_each_time_and_ends_in_the_past():
    now = 1_800_000_000 * 10**9
    one, other = history.generate(now).world, history.generate(now).world
    assert one.records == other.records
    assert now - 60 * 10**9 < one.now < now


def test_stopping_the_demo_while_it_starts_ends_its_programs_workers_too(tmp_path):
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
