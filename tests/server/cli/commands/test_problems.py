import json

import pytest

from tests.support.aws import synced
from tests.support.commands import run
from tests.support.problems import ago, lost, message, with_dlq
from tests.support.processes import free_port
from tests.support.server import serving
from tests.support.steps import send
from tests.support.stores import put, status

pytestmark = pytest.mark.sqlite


@pytest.fixture(autouse=True)
def _served(store, monkeypatch):
    """Release 1.0 is sound, with one failure that a retry cured. Release 2.0 loses work."""
    put(store, *message("fine", ago(100), None), *message("cured", ago(100), "Timeout", None))
    put(store, *lost("m-1", ago(50), where="pay:charge:4", version="2.0", tags=(("customer", "c-1"),)))
    with serving(store) as api:
        monkeypatch.setenv("TRAILBEAM_ENDPOINT", api.url)
        monkeypatch.setenv("COLUMNS", "120")
        yield


def worst_id():
    return json.loads(run("problems", "--json").out)["problems"][0]["id"]


def test_the_list_leads_to_one_problem_and_so_does_its_message():
    first, second, third, *_ = run("problems").out.splitlines()
    assert first.startswith("CRITICAL KeyError in pay.charge: 1 message lost since")
    assert (second.split()[:2], third.split()[:2]) == ([worst_id(), "orders"], ["INFO", "Timeout:"])
    shown = " ".join(run("problems", worst_id()).out.split())
    for expected in ("pay:charge:4", "billing 2.0 1 1", "customer=c-1", f"find --problem {worst_id()}"):
        assert expected in shown
    assert f"trailbeam problems {worst_id()}" in run("show", "m-1").out
    assert "trailbeam problems" not in run("show", "fine").out
    assert len(run("problems", "--csv", "--severity", "critical").out.splitlines()) == 2
    assert run("problems", "-q", "order").out.startswith("Cannot tell")


def test_check_fails_for_the_bad_release_until_its_problem_is_ignored():
    assert run("check", "--service-version", "1.0", "--risks").status == 0
    failed = run("check", "--service-version", "2.0")
    assert (failed.status, "KeyError" in failed.out, "Timeout" in failed.out) == (1, True, False)
    problem = worst_id()
    assert "ignored until" in run("problems", problem, "--ignore", "2h").out
    assert run("check").status == 0
    assert run("problems", problem, "--unignore", "--team", "default").status == 0
    assert run("check", "--json").status == 1


def test_check_cannot_tell_for_what_is_not_recorded_or_on_any_error(store):
    put(store, send(ago(400), queue="unread", message_id="waits"))
    put(
        store,
        status("polls", ago(990), ago(900), "denied", polls=3, failed_polls=3, error_type="AccessDenied"),
    )
    for flags in (
        ["-q", "order"],
        ["-q", "unread"],
        ["-q", "denied"],
        ["--service-version", "2.0.0"],
        ["--service", "biling"],
        ["--region", "eu-west-9"],
        ["--since", "whenever"],
        ["--endpoint", f"http://127.0.0.1:{free_port()}"],
    ):
        assert run("check", *flags).status == 3, flags


def test_check_cannot_tell_beside_lost_records_that_could_hide_an_incident(store):
    sound = "check", "-q", "orders", "--service-version", "1.0"
    put(store, *message("early", ago(3 * 86_400), None))
    put(
        store,
        status("loss", ago(2 * 86_400), lost_spans=3),
        status("loss", ago(60), queue="mail", lost_spans=3),
    )
    assert run(*sound).status == 0
    put(store, status("loss", ago(2 * 3600), lost_spans=5))
    unsure = run(*sound)
    assert (unsure.status, "lost 5 records" in unsure.out, "No incident" in unsure.out) == (3, True, False)
    assert run(*sound, "--since", "30m").status == 0
    assert run("check").status == 1


def test_check_fails_for_what_is_worse_than_the_severity_asked_for():
    assert run("check", "--severity", "warning").status == 1


def test_check_passes_once_the_dead_letters_that_nobody_polls_are_ignored(store):
    with_dlq(store, "mail", limit=1)
    put(store, *message("dead", ago(400), "KeyError", queue="mail"))
    [problem] = json.loads(run("problems", "-q", "mail-dlq", "--kind", "incident", "--json").out)["problems"]
    run("problems", problem["id"], "--ignore", "forever")
    assert run("check", "-q", "mail-dlq").status == 0


@pytest.mark.parametrize(
    ("ended_ago", "lost_by", "exit_status"),
    [(600, "0.9", 0), (120, "0.9", 3), (80, "0.9", 3), (600, "1.0", 3)],
)
def test_check_of_a_release_passes_over_a_gap_from_before_it_ran(store, ended_ago, lost_by, exit_status):
    loss = {"lost_spans": 5, "service_name": "billing", "service_version": lost_by}
    put(store, status("loss", ago(ended_ago), **loss))
    for flags in ([], ["-q", "orders"]):
        assert run("check", "--service-version", "1.0", *flags).status == exit_status


def test_check_of_a_release_passes_over_a_gap_that_the_one_before_outlived_or_on_another_queue(store):
    put(store, status("loss", ago(120), lost_spans=5), status("loss", ago(20), queue="mail", lost_spans=5))
    assert run("check", "--service-version", "1.0").status == 3
    put(store, *message("earlier", ago(115), None, version="0.9"))
    assert run("check", "--service-version", "1.0").status == 0


def test_flags_that_would_make_a_check_pass_whatever_happened_are_refused():
    for flags in (["--service-version", ""], ["--status", "resolved"], ["--severity", "info"]):
        assert run("check", *flags).status == 2, flags
    assert run("problems", "--ignore", "2h").status == 2
    assert run("problems", worst_id(), "--ignore", "0").status == 2


def test_check_fails_for_a_risk_only_when_asked_and_until_it_is_ignored(store):
    put(store, *message("mailed", ago(100), None, queue="mail"))
    with_dlq(store, "mail", limit=1)
    assert run("check", "-q", "mail").status == 0
    for flags in (["-q", "mail"], ["--service-version", "1.0"]):
        failed = run("check", *flags, "--risks")
        assert (failed.status, "Set maxReceiveCount to 5" in failed.out) == (1, True)
    assert run("check", "--kind", "risk").status == 2
    [risk] = json.loads(run("problems", "--kind", "risk", "--json").out)["problems"]
    assert "maxReceiveCount: 1" in run("problems", risk["id"], "--ignore", "forever").out
    assert run("check", "-q", "mail", "--risks").status == 0


def test_one_risk_on_many_queues_is_summed_up_below_the_incidents(store):
    for number in range(30):
        with_dlq(store, f"q-{number:02}", limit=1)
    listed = run("problems").out
    assert listed.index("KeyError") < listed.index("Timeout") < listed.index("RISK")
    for out in (listed, run("check", "--risks").out):
        assert out.count("RISK") == 5
        assert "And on 25 more queues: trailbeam problems --code receive_limit_too_low --all" in out
    assert run("problems", "--code", "receive_limit_too_low", "--all").out.count("RISK") == 30


def test_a_risk_from_settings_alone_does_not_show_that_there_is_no_incident(store):
    with_dlq(store, "quiet", limit=1)
    assert run("problems", "-q", "quiet").out.startswith("Cannot tell whether there is an incident")
    assert [run("check", "-q", "quiet", *flags).status for flags in ([], ["--risks"])] == [3, 1]


def test_a_plain_check_passes_over_queues_that_only_sync_knows_and_says_so(store):
    run("problems", worst_id(), "--ignore", "forever")
    synced(store, ago(5), "no-sdk")
    passed = run("check")
    assert (passed.status, "leaves out 1 queue" in passed.out) == (0, True)
    assert run("check", "-q", "no-sdk").status == 3
    synced(store, ago(900), "stopped", dead_letter_queue="stopped-dlq", max_receive_count=3)
    synced(store, ago(900), "stopped-dlq", depth=4)
    unsure = run("check")
    assert (unsure.status, "AWS counted 4 messages" in " ".join(unsure.out.split())) == (3, True)
