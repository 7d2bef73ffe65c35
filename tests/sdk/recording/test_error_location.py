"""Where a handler raised: the innermost frame in the program's own code."""

import gc
import importlib
import sys
import weakref

import pytest
import tenacity

import trailbeam
from tests.support.runtime_api import sqs_record
from trailbeam_lambda import wrap

LIBRARY = "import json\ndef parse(text):\n    return json.loads(text)\n"
PAYMENTS = """import paylib
class Card:
    def charge(self):
        return [paylib.parse(text) for text in ["card 4242"]]
"""
WORKER = """import trailbeam
from billing_app.payments import Card
def work(message):
    with trailbeam.handling(message):
        Card().charge()
def handler(event, context):
    Card().charge()
"""


@pytest.fixture(
    params=[("app", "venv/site-packages"), ("venv/site-packages", "venv/site-packages"), ("task", "task")],
    ids=["in its own folder", "installed", "bundled for Lambda"],
)
def worker(request, tmp_path, monkeypatch):
    program, libraries = (tmp_path / each for each in request.param)
    for path, text in {
        libraries / "paylib/__init__.py": LIBRARY,
        libraries / "Pay_Lib-1.0.dist-info/RECORD": "paylib/__init__.py,,\n",
        program / "billing_app/payments.py": PAYMENTS,
        program / "billing_app/worker.py": WORKER,
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(program)
    monkeypatch.syspath_prepend(libraries)
    yield importlib.import_module("billing_app.worker")
    for name in [name for name in sys.modules if name.startswith(("paylib", "billing_app"))]:
        del sys.modules[name]


def locations(recorded):
    return [span["trailbeam.error.location"] for span in recorded("outcome")]


def test_a_block_and_a_lambda_handler_name_the_programs_own_frame(worker, recorded):
    with pytest.raises(ValueError, match="Expecting"):
        worker.work(sqs_record("a"))
    with pytest.raises(ValueError, match="Expecting"):
        wrap(worker.handler)({"Records": [sqs_record("b")]}, None)
    assert locations(recorded) == ["billing_app.payments:Card.charge:4"] * 2


def test_retries_that_gave_up_are_located_in_the_function_that_failed(recorded):
    @tenacity.retry(stop=tenacity.stop_after_attempt(2))
    def charge():
        raise KeyError

    with pytest.raises(tenacity.RetryError), trailbeam.handling(sqs_record("a")):
        charge()
    assert locations(recorded)[0].split(":")[1].endswith(".charge")


def test_a_group_is_located_by_its_first_member_and_a_success_not_at_all(recorded):
    def fail():
        raise KeyError

    with pytest.raises(KeyError) as member:
        fail()
    with pytest.raises(ExceptionGroup), trailbeam.handling(sqs_record("a")):
        raise ExceptionGroup("tasks", [member.value])
    with trailbeam.handling(sqs_record("b")):
        pass
    failed, succeeded = locations(recorded)
    assert (failed.endswith(f".fail:{fail.__code__.co_firstlineno + 1}"), succeeded) == (True, None)


def test_no_frame_is_kept_alive_and_no_method_of_the_exception_matters(recorded):
    class Odd(Exception):
        __bool__ = __str__ = None

    def fail(local):
        raise Odd

    gc.disable()
    try:
        kept = weakref.ref(value := Odd())
        try:
            with trailbeam.handling(sqs_record("a")):
                fail(value)
        except Odd:
            del value
        assert kept() is None
    finally:
        gc.enable()
    assert ".fail:" in locations(recorded)[0]
