import os
import pty
import re
import subprocess
import sys

import httpx
import pytest

from tests.support.fragments import fragments
from tests.support.steps import change_visibility, delete, lambda_receive, outcome, receive, send

HOSTILE = "[bold red]x[/] \x1b]0;owned\x07\x1b[2J\x9b1m\u202e\r\nPROVEN"


def test_answer_and_findings_come_before_the_steps(trailbeam, record):
    message = record(send(0), receive(1, "a", 1), outcome(2, "a", "error", error_type="KeyError"))
    timeline = trailbeam("show", message, "--json").json
    shown = trailbeam("show", message)
    [finding] = timeline["findings"]
    assert shown.prose.startswith(timeline["answer"][:40])
    parts = ["PROVEN Handler failed (handler_failed)", finding["message"], finding["next_step"], "Timeline"]
    places = [shown.prose.index(part) for part in [*parts, "Handler raised: KeyError"]]
    assert places == sorted(places)
    assert "Evidence: step 3." in shown.prose
    assert max(map(len, shown.out.splitlines())) <= 80


def test_each_step_gives_the_fact_that_orders_it(trailbeam, record):
    stamps = {"sent_timestamp_ms": 1000, "first_receive_timestamp_ms": 1250}
    message = record(
        send(0),
        receive(1, "a", 1, **stamps),
        receive(40, "b", 2, scope="w", issued=6, returned=7),
        outcome(41, "b", scope="w", issued=8, returned=8),
        delete(43, "b"),
    )
    shown = trailbeam("show", message).prose
    assert "after 1: SQS's timestamps, 250 ms apart" in shown
    assert "3. Inferred Visibility timeout expired" in shown
    assert "after 2: SQS's receive count, 1 then 2" in shown
    assert "after 4: same process, tick 7 then 8" in shown
    assert "after 5: same process, 2 s apart by its clock" in shown
    assert "Order unknown" not in shown


def test_an_order_that_rests_on_two_clocks_is_not_called_proof(trailbeam, record):
    shown = trailbeam("show", record(send(0), receive(2.01, "a", 1))).prose
    assert "after 1: only by two hosts' clocks, 2 s apart, which is not proof" in shown


def test_a_message_with_only_one_or_two_of_its_spans_is_shown_and_listed(trailbeam, record, queue):
    messages = [record(*steps) for steps in fragments(2).values()]
    for message in messages:
        assert message in trailbeam("show", message).out
    listed = trailbeam("find", "-q", queue).out + trailbeam("find", "-q", f"{queue}-dlq").out
    assert [message for message in messages if message not in listed] == []
    assert trailbeam("stuck", "-q", queue).status == trailbeam("queues", "-q", queue).status == 0


def test_an_outcome_without_a_value_is_shown_as_such(trailbeam, record):
    message = record(receive(1, "a", 1), outcome(2, "a", None))
    assert "Handler ended, with no outcome recorded" in trailbeam("show", message).prose


def test_steps_of_unknown_order_are_boxed(trailbeam, record):
    message = record(
        send(0), receive(1, "a", 1), change_visibility(2, "a", 60, end=4), outcome(3, "a"), delete(5, "a")
    )
    lines = trailbeam("show", message).out.splitlines()
    top, bottom = [number for number, line in enumerate(lines) if line.startswith("+-")]
    assert "Order unknown" in lines[top]
    assert all(line.startswith("| ") for line in lines[top + 1 : bottom])
    assert re.findall(r"^\| (\d)\.", "\n".join(lines), re.MULTILINE) == ["3", "4"]


@pytest.mark.parametrize(
    ("result", "said"),
    [("error", "Delete failed: Boom"), ("unknown", "Delete got no answer, so SQS may have acted: Boom")],
)
def test_a_delete_that_was_not_accepted_is_not_called_deleted(trailbeam, record, result, said):
    message = record(receive(1, "a", 1), delete(2, "a", result=result, error_type="Boom"))
    assert re.search(rf"2\. [\d:.]+ {re.escape(said)}", trailbeam("show", message).prose)


def test_a_thousand_deliveries_fold_but_the_move_and_the_ends_stay(trailbeam, record):
    steps = [send(0), receive(1500, "dead", 1001, queue="orders-dlq")]
    for n in range(1, 1001):
        steps += [receive(n, f"h{n}", n), outcome(n + 0.5, f"h{n}", "error", error_type="KeyError")]
    message = record(*steps)
    shown = trailbeam("show", message)
    assert len(shown.out.splitlines()) < 90
    assert "996 deliveries, 996 outcomes, 996 inferred events, 996 failed (996 KeyError)" in shown.prose
    for kept in (
        "delivery 1, by",
        "delivery 1,000, by",
        "Moved to the dead-letter queue",
        "delivery 1,001, by",
    ):
        assert kept in shown.prose
    everything = trailbeam("show", message, "--all").out
    assert everything.count(" Received from ") == 1001
    assert "folded" not in everything


def test_heartbeats_fold_but_a_failed_one_stays(trailbeam, record):
    beats = [change_visibility(2 + n, "a", 30) for n in range(500) if n != 250]
    failed = change_visibility(252, "a", 30, result="error", error_type="Throttled")
    shown = trailbeam("show", record(receive(1, "a", 1), *beats, failed, delete(600, "a"))).prose
    assert shown.count("Visibility timeout set to 30 s") == 2
    assert re.findall(r"folded: (\d+) visibility changes", shown) == ["249", "248"]
    assert "Visibility change failed: Throttled" in shown


def test_messages_of_one_invocation_are_listed_as_related(trailbeam, record):
    first, second = [
        record(
            lambda_receive(1, "a", 1, batch_size=2), outcome(2, "a", via_lambda=True), invocation_id="i-77"
        )
        for _ in range(2)
    ]
    shown = trailbeam("show", first).prose
    assert second in shown.partition("Related messages")[2]
    for said in (
        "through Lambda (batch of 2)",
        "Lambda handler reported no failure",
        "Inferred Deleted by Lambda",
    ):
        assert said in shown


@pytest.mark.parametrize("message_id", ["a/b?c=d#e f", "..", "ünï%2F"])
def test_any_id_is_found_with_spaces_around_it(trailbeam, record, message_id):
    record(send(0), message_id=message_id)
    assert trailbeam("show", message_id, "--json").json["message_id"] == message_id
    assert trailbeam("show", f"  {message_id}\n", "--json").json["message_id"] == message_id


def test_an_unknown_id_points_to_find(trailbeam):
    assert trailbeam("show", "o 17").failure == (
        "no spans for message ID 'o 17'; if it is a tag's value: trailbeam find 'o 17'"
    )


def test_json_is_the_answer_of_the_api(trailbeam, record, server_url):
    message = record(send(0), receive(1, "a", 1), delete(2, "a"))
    assert (
        trailbeam("show", message, "--json").json == httpx.get(f"{server_url}/api/messages/{message}").json()
    )


def test_recorded_text_stays_text_in_every_command(trailbeam, record, queue):
    texts = {"service_name": HOSTILE, "client_id": HOSTILE, "tags": (("note", HOSTILE),)}
    steps = send(0), receive(1, "a", 1), receive(2, "b", 2), outcome(3, "b", "error", error_type=HOSTILE)
    message = record(*steps, message_id=f"m{HOSTILE}", **texts)
    lists = [[name, "-q", queue] for name in ("find", "stuck", "duplicates", "queues")]
    for command in [["show", message], ["show", message, "--all"], *lists]:
        shown = trailbeam(*command)
        assert r"[bold red]x[/] \x1b]0;owned\x07\x1b[2J\x9b1m\u202e\r\nPROVEN" in shown.prose
        for output in (shown, trailbeam(*command, "--json"), trailbeam(*command, "--csv")):
            assert (output.out + output.err).replace("\n", "").isprintable()
    assert trailbeam("show", f"no{HOSTILE}").failure.isprintable()


@pytest.mark.parametrize(("setting", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_declines(record, server_url, setting, coloured):
    command = [sys.executable, "-m", "trailbeam_server", "show", record(send(0)), "--endpoint", server_url]
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(command, stdout=terminal, env=env | setting, check=True)
        assert (b"\x1b[1m" in screen.read(4096)) == coloured
