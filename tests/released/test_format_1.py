"""A store written in format 1, by commit 8f45d24, is whole when it is opened, rebuilt or copied.

Answers may gain fields, and their wording and findings may improve. What was recorded may not change.
"""

import json
import re

import pytest
from msgspec.structs import replace
from sqlalchemy import create_engine, insert, inspect

from tests.released.stores import ANSWERS, NOW, TOKENS, bearer, clock_at, restore, served
from tests.support.commands import run
from tests.support.otlp import post, spans_in
from tests.support.steps import T0, delete, receive, send
from tests.support.traces import ask, every_page, log, post_logs, post_spans, span
from trailbeam_server.store import open_store
from trailbeam_server.store.schema import trace_logs, trace_parts
from trailbeam_server.store.traces.rows import packed
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.traces.span import Database, Detail, Log, Origin, Span, pack

TRACE = re.compile(r"/api/traces/\w{32}")
MESSAGES = "/api/messages?limit=1000"
QUEUES = "/api/queues?from=12h&series=false"
SUMMARY_FACTS = [
    *("message_id", "team", "state", "tags", "source_queue", "current_queue", "region", "account"),
    *("in_dead_letter_queue", "send_observed", "deliveries", "successful_deliveries", "consumers"),
    *("first_seen", "first_seen_clock", "last_seen"),
]
QUEUE_FACTS = [
    *("sent", "received", "deleted", "redelivered", "failed_sends"),
    *("polls", "empty_polls", "failed_polls", "lost_spans", "settings", "producers", "consumers"),
]


@pytest.fixture(scope="module", autouse=True)
def stopped_clock():
    with clock_at():
        yield


@pytest.fixture(scope="module")
def api(engine, tmp_path_factory):
    with (
        engine.location(tmp_path_factory.mktemp("released")) as location,
        served(restore(location)) as client,
    ):
        yield client


def get(api, path):
    response = api.get(path)
    assert response.status_code == 200, (path, response.text)
    return response.json()


def answer_pairs(api, pattern):
    """Returns (path, the release's answer, today's answer) for each recorded path that matches."""
    paths = [path for path in ANSWERS if re.fullmatch(pattern, path)]
    assert paths
    return [(path, ANSWERS[path], get(api, path)) for path in paths]


def assert_kept(then, now, where):
    """Asserts that `now` equals `then`, apart from fields that objects have gained."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            assert key in now, f"{where} has lost {key}"
            assert_kept(value, now[key], f"{where} {key}")
    elif isinstance(then, list) and isinstance(now, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{where} {index}")
    else:
        assert now == then, where


def pick(record, keys):
    return {key: record[key] for key in keys}


def steps_by_span(timeline):
    """Returns each recorded step without the fields that say where it is displayed, and why."""
    return {
        event["span"]["span_id"]: pick(event, event.keys() - {"id", "group", "after"})
        for event in timeline["events"]
        if "span" in event
    }


def edges_by_span(timeline):
    spans = {event["id"]: event["span"]["span_id"] for event in timeline["events"] if "span" in event}
    return {(spans[edge["from"]], spans[edge["to"]]) for edge in timeline["order"]["edges"]}


def exported_spans(export):
    return {
        each["spanId"]: each | {"attributes": {pair["key"]: pair["value"] for pair in each["attributes"]}}
        for each in spans_in(export)
    }


def queues_by_name(report):
    return {(queue["team"], queue["name"]): queue for queue in report["queues"]}


def test_every_message_span_is_there(api):
    assert_kept(ANSWERS["/api/health"]["store"], get(api, "/api/health")["store"], "totals")
    for path, then, now in answer_pairs(api, r"/api/export.*"):
        assert exported_spans(now).keys() == exported_spans(then).keys(), path
        assert_kept(exported_spans(then), exported_spans(now), path)


@pytest.mark.citus
def test_a_store_that_the_release_spread_over_citus_is_whole(location):
    with served(restore(location, distributed=True)) as api:
        test_every_message_span_is_there(api)
        test_traces_keep_their_spans_calls_values_and_logs(api)


def test_timelines_keep_their_facts(api):
    for path, then, now in answer_pairs(api, r"/api/messages/.*"):
        assert_kept(pick(then, SUMMARY_FACTS), now, path)
        assert steps_by_span(now).keys() == steps_by_span(then).keys(), path
        assert_kept(steps_by_span(then), steps_by_span(now), path)
        # The other team's messages have wrong clocks and repeated sends, whose ordering rules may improve.
        if then["team"] == "shop":
            assert edges_by_span(now) == edges_by_span(then), path


def test_released_wrappers_faults_are_still_understood(api):
    for path, then, now in answer_pairs(api, r"/api/messages/(python|node)-.*"):
        code = "invalid_batch_response"
        assert (code in now["finding_codes"]) == (code in then["finding_codes"]), path


def test_traces_keep_their_spans_calls_values_and_logs(api):
    for path, then, now in answer_pairs(api, r"/api/(traces|insights|service-map).*"):
        if path.startswith("/api/insights/queues"):
            # Python's spelling of SQS now counts with the other languages'.
            then = json.loads(json.dumps(then).replace('"aws.sqs"', '"aws_sqs"'))
        assert_kept(then, now, path)


def test_queues_keep_their_settings_and_counts(api):
    then, now = queues_by_name(ANSWERS[QUEUES]), queues_by_name(get(api, QUEUES))
    assert now.keys() == then.keys()
    for key, queue in then.items():
        # This queue's records are dated a year ahead, and how to read such records may improve.
        facts = ["sent"] if queue["name"] == "skewed" else [*QUEUE_FACTS, "last_polled", "last_purged"]
        assert_kept(pick(queue, facts), now[key], key)


def test_erased_messages_stay_erased_and_counted(api):
    for message_id in ("expired-0", "expired-4", "forgotten"):
        assert api.get(f"/api/messages/{message_id}").status_code == 404
    queues = queues_by_name(get(api, QUEUES))
    assert (queues["billing", "statements"]["sent"], queues["billing", "statements-eu"]["sent"]) == (6, 1)


def test_status_records_are_there(api):
    def losses(health):
        return {loss["service_name"]: loss for loss in health["losses"] if loss["service_name"] != "skewed"}

    assert_kept(losses(ANSWERS["/api/health"]), losses(get(api, "/api/health")), "losses")
    [(path, then, now)] = answer_pairs(api, r"/api/probes/.*")
    assert_kept(then, now, path)
    assert "gone_without_delete" in ask(api, "messages/purged")["finding_codes"]
    assert "move task was started" in str(ask(api, "messages/redriven")["findings"])
    assert "records_lost" in [notice["code"] for notice in ask(api, "messages/near-loss")["notices"]]


def test_its_troubled_messages_are_in_problems(api):
    problems = get(api, "/api/problems?status=open,resolved")["problems"]
    assert {"handler_failed", "sends_failing"} <= {problem["code"] for problem in problems}
    for problem in problems:
        assert len(get(api, f"{MESSAGES}&problem={problem['id']}")["messages"]) == problem["messages"]


def test_a_refused_send_is_found_by_its_tag(api):
    [found] = ask(api, "messages", tag_value="i-refused")["messages"]
    assert (found["source_queue"], found["finding_codes"]) == ("refusing", ["send_refused"])


def test_records_dated_in_the_future_act_no_later_than_the_upgrade(location):
    restore(location)
    with served(location) as api, clock_at(NOW + 3600 * 10**9):
        later = send((NOW - T0) / 1e9 + 60, message_id="later", queue="skewed", span_id=b"sentlate")
        post(api.url, [later], TOKENS["ingest_billing"])
        assert ask(api, "messages/before-future-purge")["stuck_reason"] == "gone"
        timeline = ask(api, "messages/later")
        assert timeline["stuck_reason"] != "gone"
        assert "records_lost" not in [notice["code"] for notice in timeline["notices"]]


def test_tokens_keep_their_roles_and_teams(api):
    def status(token, path):
        return api.get(path, headers=bearer(token)).status_code

    assert get(api, "/api/health")["teams"] == ["billing", "shop"]
    assert status("read_shop", "/api/messages/python-ignored") == 200
    assert status("read_shop", "/api/messages/long") == 404
    assert status("ingest_shop", "/api/messages") == 403
    assert status("revoked", "/api/messages") == 401


def test_lists_agree_with_timelines(api):
    summaries = every_page(api, "messages", "messages", limit=50)
    timelines = {each["message_id"]: ask(api, f"messages/{each['message_id']}") for each in summaries}
    assert list(timelines) == [each["message_id"] for each in ANSWERS[MESSAGES]["messages"]]
    for summary in summaries:
        shared = summary.keys() & timelines[summary["message_id"]].keys()
        assert shared >= {*SUMMARY_FACTS, "finding_codes", "stuck_reason"}
        assert pick(summary, shared) == pick(timelines[summary["message_id"]], shared)

    filters = {
        "state": lambda timeline: [timeline["state"]],
        "finding": lambda timeline: timeline["finding_codes"],
        "work_status": lambda timeline: [timeline["work_status"]],
        "stuck_reason": lambda timeline: list(filter(None, [timeline["stuck_reason"]])),
        "tag_value": lambda timeline: [tag["value"] for tag in timeline["tags"]],
    }
    for name, values_of in filters.items():
        for value in {value for timeline in timelines.values() for value in values_of(timeline)}:
            listed = every_page(api, "messages", "messages", **{name: value})
            expected = {id_ for id_, timeline in timelines.items() if value in values_of(timeline)}
            assert {
                each["message_id"] for each in listed if not each["message_id"].startswith("unsent-")
            } == expected, (name, value)


def test_new_spans_join_the_old_ones(location):
    def at(message_id, seconds):
        """Returns a time for the step builders: this long after the message's last recorded step."""
        steps = steps_by_span(ANSWERS[f"/api/messages/{message_id}"]).values()
        return (max(int(step["end_unix_nano"]) for step in steps) - T0) / 1e9 + seconds

    def ids(number):
        return {"trace_id": b"new trace".ljust(16), "span_id": b"new %4d" % number}

    long, late = {"message_id": "long", "queue": "poison"}, {"message_id": "awaits-receive", "queue": "late"}
    records = [
        receive(at("long", 10), "long-41", 41, **long, **ids(1)),
        delete(at("long", 11), "long-41", **long, **ids(2)),
        receive(at("awaits-receive", 1), "unjoined", 1, **late, **ids(3)),
        send(at("long", 12), message_id="new", queue="poison", **ids(4)),
        send(at("kept", -141), message_id="expired-0", queue="statements", **ids(5)),
    ]
    with served(restore(location)) as api:
        post(api.url, records, TOKENS["ingest_billing"])
        assert pick(ask(api, "messages/long"), ["state", "deliveries"]) == {
            "state": "deleted",
            "deliveries": 41,
        }
        assert ask(api, "messages/awaits-receive")["state"] == "deleted"
        assert ask(api, "messages/new")["team"] == "billing"
        assert api.get("/api/messages/expired-0").status_code == 404
        queues = queues_by_name(get(api, QUEUES))
        assert (queues["billing", "poison"]["sent"], queues["billing", "statements"]["sent"]) == (2, 6)


def test_a_span_and_a_log_join_an_old_trace(location):
    path = next(filter(TRACE.fullmatch, ANSWERS))
    then = ANSWERS[path]
    root, time = then["spans"][0], then["start_unix_nano"]
    child, line = span("any", "late child"), log("any", "late line")
    child.wire |= {"traceId": then["trace_id"], "parentSpanId": root["span_id"]}
    child.wire |= {"startTimeUnixNano": time, "endTimeUnixNano": time}
    line.wire |= {"traceId": then["trace_id"], "timeUnixNano": time}
    with served(restore(location)) as api:
        post_spans(api, child, headers=bearer("ingest_shop"))
        post_logs(api, line, headers=bearer("ingest_shop"))
        assert get(api, path)["span_count"] == then["span_count"] + 1
        assert get(api, f"{path}/logs")["total"] == ANSWERS[f"{path}/logs?limit=200"]["total"] + 1


def test_credentials_that_the_release_stored_are_redacted_by_the_upgrade(location):
    url, text = "postgres://app:hunter2@db/orders", "Authorization: Bearer hunter2"
    attributes = {"db.system": "postgresql", "db.connection_string": url, "cookie": "hunter2"}
    detail = Detail(attributes, [(0, "retry", {"url": url})], [(b"l" * 16, b"l" * 8, "", {"url": url})], text)
    origin, path = Origin("shop", resource=pack({"db": url})), next(filter(TRACE.fullmatch, ANSWERS))
    trace_id, start = bytes.fromhex(ANSWERS[path]["trace_id"]), int(ANSWERS[path]["start_unix_nano"])
    old = Span(b"s" * 8, None, url, "client", "error", start, start, origin, pack(detail))
    old = replace(old, database=Database("postgresql", url))
    line = Log(trace_id, None, start, start, "shop", "", "INFO", 9, text, pack(attributes))
    team, address = ANSWERS[path]["team"], restore(location).replace("://", "+psycopg://")
    engine = create_engine(address if "://" in address else f"sqlite:///{address}")
    with engine.begin() as connection:
        connection.execute(insert(trace_parts).values((team, trace_id, 99, start, packed([old]))))
        row = {"team": team, "trace_id": trace_id, "time": start, "log_id": 1, "body": pack(line)}
        connection.execute(insert(trace_logs).values(row))
    engine.dispose()
    with served(location) as api:
        for each in (
            path,
            f"{path}/errors",
            f"{path}/logs",
            f"/api/insights/databases?from={iso(start - 10**9)}",
        ):
            answer = api.get(each).text
            assert ("[redacted]" in answer, "hunter2" in answer) == (True, False), each


def test_spans_sent_again_change_nothing(location):
    with served(restore(location)) as api:
        for message_id, team in (("long", "billing"), ("m-3", "billing"), ("node-misspelt_key", "shop")):
            export = ANSWERS[f"/api/export?message_id={message_id}"]
            assert api.post("/v1/traces", json=export, headers=bearer(f"ingest_{team}")).json() == {}
        health = get(api, "/api/health")
        assert health["ingest"]["inserted"] == 0
        assert_kept(ANSWERS["/api/health"]["store"], health["store"], "totals")


def test_the_migrated_tables_are_those_of_a_new_store(new_location):
    def tables(location):
        with open_store(location) as store, store.database.reading() as connection:
            found = inspect(connection)
            return {
                name: (
                    [(each["name"], str(each["type"]), each["nullable"]) for each in found.get_columns(name)],
                    sorted((each["name"], each["column_names"]) for each in found.get_indexes(name)),
                )
                for name in found.get_table_names()
            }

    assert tables(restore(new_location())) == tables(new_location())


def test_a_rebuild_keeps_every_count(location):
    assert run("rebuild", "--db", restore(location)).status == 0
    with served(location) as api:
        test_every_message_span_is_there(api)
        test_queues_keep_their_settings_and_counts(api)


@pytest.mark.sqlite
def test_a_store_that_is_first_opened_years_later_is_whole(location):
    with clock_at(NOW + 3 * 365 * 86_400 * 10**9), served(restore(location)) as api:
        test_every_message_span_is_there(api)
        test_lists_agree_with_timelines(api)


@pytest.mark.postgres
def test_a_copy_to_the_other_engine_is_whole(location, tmp_path):
    assert run("copy", restore(str(tmp_path / "released.db")), location).status == 0
    with served(location) as api:
        test_every_message_span_is_there(api)
        test_queues_keep_their_settings_and_counts(api)
        test_traces_keep_their_spans_calls_values_and_logs(api)
        test_status_records_are_there(api)
        test_tokens_keep_their_roles_and_teams(api)


def test_a_tag_in_a_released_store_is_found_by_a_looser_spelling(api):
    tags = [tag for each in ANSWERS[MESSAGES]["messages"] for tag in each["tags"]]
    value = next(tag["value"] for tag in tags if tag["value"].startswith("o-"))
    exact, loose = (ask(api, "messages", q=typed) for typed in (value, f"#{value.upper()},"))
    assert exact["messages"]
    assert (loose["messages"], loose["match"]["exact"]) == (exact["messages"], False)
