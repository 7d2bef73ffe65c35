import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.otlp import post
from tests.support.server import serving
from tests.support.steps import T0
from tests.support.stores import rows_of, status
from tests.support.traces import BASE, Tree, ask, every_page, listed, post_spans, span, span_id, trace_id
from trailbeam_server.store import open_store
from trailbeam_server.store.schema import trace_links, trace_parts
from trailbeam_server.store.traces import rows


@pytest.fixture
def silence(monkeypatch):
    """A function that makes unfinished traces count as abandoned as soon as they are stored."""
    return lambda period=0: monkeypatch.setattr(rows, "ABANDONED_AFTER", period)


def steps(api, tree, **parameters):
    return ask(api, f"traces/{tree.id}/steps", **parameters)


def charge_with_retries(tree):
    retry = {"depth": 1, "parent_name": "shop.handle"}
    return [
        tree.open(1, "shop.handle", 0, 1, tags={"customer": "c-1"}),
        tree.open(1, "shop.handle", 0, 2, totals={"calls": 2}),
        tree.open(2, "shop.charge", 1, 1.5, **retry),
        tree.call(
            2, "shop.charge", 1, 2, error="Timeout", slots={"input": "[7]", "error": '"slow"'}, **retry
        ),
        tree.call(
            2, "shop.charge", 3, 5, attempt=2, grouping="observed_retry", slots={"output": ""}, **retry
        ),
        tree.call(3, "shop.post", 3.5, 4, parent=2, depth=2, under=tree.name_of(2, 2)),
        tree.call(1, "shop.handle", 0, 6, tags={"order": "o-1"}, totals={"calls": 3}),
    ]


def test_a_retried_call_is_one_step_with_its_attempts(api):
    tree = Tree("t")
    post_spans(api, *charge_with_retries(tree))
    answer = steps(api, tree)
    root, charge, post_ = answer.pop("steps")
    assert {key: answer[key] for key in ("service", "team", "sdk_version", "format_version")} == {
        "service": "worker",
        "team": "default",
        "sdk_version": "1.2",
        "format_version": 1,
    }
    assert (answer["root_status"], answer["completeness"], answer["step_count"]) == ("ok", "complete", 3)
    assert answer["tags"] == [{"key": "customer", "value": "c-1"}, {"key": "order", "value": "o-1"}]
    assert (root["parent_path"], root["attempt_grouping"]) == (None, "single")
    assert (charge["parent_path"], charge["parent_name"], charge["depth"]) == (root["path"], "shop.handle", 1)
    assert (charge["attempt_grouping"], charge["duration_us"]) == ("observed_retry", 3_000_000)
    failed, succeeded = charge["attempts"]
    assert (failed["status"], failed["error_class"], succeeded["status"]) == ("error", "Timeout", "ok")
    assert failed["started_us"] == BASE // 1000 + 1_000_000
    states = {name: slot["state"] for name, slot in failed["slots"].items()}
    assert states == {"input": "stored", "error": "stored", "logs": "not_captured"}
    assert (post_["parent_name"], post_["parent_attempt"]) == ("shop.charge", 2)
    groupings = [each.get("attempt_grouping") for each in ask(api, f"traces/{tree.id}")["spans"]]
    assert groupings == [None, "observed_retry", "observed_retry", None]


def test_records_in_any_order_and_repeated_give_the_same_trace(api, store):
    tree = Tree("t")
    post_spans(api, *charge_with_retries(tree))
    expected = api.get(f"/api/traces/{tree.id}/steps").text
    links = len(rows_of(store, trace_links)["trace_links"])
    for seed in range(4):
        other = Tree("t")
        records = charge_with_retries(other) * 2
        random.Random(seed).shuffle(records)
        for record in records:
            record.wire["traceId"] = trace_id(seed)
            post_spans(api, record)
        assert (
            api.get(f"/api/traces/{trace_id(seed)}/steps").text.replace(trace_id(seed), tree.id) == expected
        )
    assert len(rows_of(store, trace_links)["trace_links"]) == 5 * links


@pytest.mark.postgres
def test_servers_that_take_the_same_trace_at_once_lose_and_repeat_nothing(api, location):
    tree = Tree("t")
    records = [tree.call(number, "work", slots={"input": "1"}) for number in range(1, 41)]

    def send_all(client, order):
        for record in order:
            post_spans(client, record)

    with open_store(location) as second, serving(second) as other, ThreadPoolExecutor() as pool:
        list(pool.map(send_all, (api, other), (records, records[:10] + records[:9:-1])))
        inserted = sum(ask(client, "health")["ingest"]["inserted"] for client in (api, other))
    assert (inserted, steps(api, tree)["step_count"], len(steps(api, tree)["steps"])) == (40, 40, 40)


def test_a_repeated_request_counts_as_duplicates(api):
    records = charge_with_retries(Tree("t"))
    post_spans(api, *records)
    post_spans(api, *records)
    counts = ask(api, "health")["ingest"]
    assert (counts["inserted"], counts["duplicates"]) == (7, 7)


def test_a_killed_process_shows_where_it_stood_and_a_late_record_revives_it(api, silence):
    tree = Tree("t")
    silence()
    post_spans(api, tree.open(1, "handle", 0, 2), tree.open(2, "resize", 1, 2))
    answer = steps(api, tree)
    assert answer["completeness"] == "abandoned"
    assert "root_status" not in answer
    assert "duration_us" not in answer["steps"][1]
    [attempt] = answer["steps"][1]["attempts"]
    assert (attempt["status"], attempt.keys() & {"slots", "duration_us"}) == ("in_flight", set())
    assert listed(api, completeness="abandoned") == [tree.id]
    values = ask(api, f"traces/{tree.id}/values", path=tree.path(2))
    assert (values["values"], values["unknown_paths"]) == ([], [])

    silence(600 * 10**9)
    post_spans(api, tree.open(1, "handle", 0, 22))
    assert (listed(api, completeness="running"), listed(api, completeness="abandoned")) == ([tree.id], [])
    post_spans(api, tree.call(2, "resize", 1, 30), tree.call(1, "handle", 0, 31, error="Boom"))
    answer = steps(api, tree)
    assert (answer["completeness"], answer["root_status"]) == ("complete", "error")


def test_a_root_that_succeeds_at_its_second_attempt_is_ok(api):
    tree = Tree("t")
    post_spans(
        api, tree.call(1, "sync", 0, 1, error="Busy", grouping="declared"), tree.open(1, "sync", 2, attempt=2)
    )
    answer = steps(api, tree)
    assert ("root_status" in answer, answer["steps"][0]["duration_us"]) == (False, 1_000_000)
    post_spans(api, tree.call(1, "sync", 2, 3, attempt=2))
    answer = steps(api, tree)
    assert (answer["root_status"], answer["status"], answer["duration_ms"]) == ("ok", "error", 3000)


def test_calls_that_never_arrive_count_as_lost_only_once_the_trace_is_silent(api, silence):
    waiting, silent = Tree("waiting"), Tree("silent")
    post_spans(api, waiting.call(1, "root", totals={"calls": 6, "shed": 2, "lost": 1}))
    silence()
    post_spans(api, silent.call(1, "root", totals={"calls": 6, "shed": 2, "lost": 1}))
    now = (BASE - T0) / 10**9
    post(
        api.url,
        [status("loss", now, lost_calls=4, lost_spans=1, service_name=name) for name in ("worker", "b")],
    )
    found = [
        (answer["completeness"], answer["coverage"]) for answer in (steps(api, waiting), steps(api, silent))
    ]
    same = {"records_shed": 2, "truncated": False, "service_loss_24h": 5, "missing_parents": 0}
    assert found == [("running", same | {"records_lost": 1}), ("complete", same | {"records_lost": 3})]


def test_paging_a_growing_trace_gives_no_step_twice_and_the_count_shows_what_was_missed(api):
    tree = Tree("t")
    post_spans(api, *(tree.call(number, "work") for number in (3, 4, 5)))
    first = steps(api, tree, limit=2)
    post_spans(api, *(tree.call(number, "work") for number in (1, 2, 6)))
    second = steps(api, tree, limit=2, cursor=first["next_cursor"])
    assert [step["path"] for step in first["steps"] + second["steps"]] == [tree.path(n) for n in (3, 4, 5, 6)]
    assert (first["step_count"], second["step_count"], second["next_cursor"]) == (3, 6, None)
    mixed = {"cursor": first["next_cursor"], "steps_sort": "duration_desc"}
    assert api.get(f"/api/traces/{tree.id}/steps", params=mixed).status_code == 400


def test_by_duration_an_unfinished_step_comes_after_one_that_took_no_time(api):
    tree = Tree("t")
    post_spans(api, tree.open(1, "open"), tree.call(2, "instant", 1, 1), tree.call(3, "slow", 1, 9))
    found = every_page(api, f"traces/{tree.id}/steps", "steps", steps_sort="duration_desc", limit=1)
    assert [(step["name"], step.get("duration_us")) for step in found] == [
        ("slow", 8_000_000),
        ("instant", 0),
        ("open", None),
    ]


def test_a_trace_keeps_ten_thousand_steps_and_says_that_it_was_cut(api):
    tree, second = Tree("t", inside="request"), Tree("t", start=1, inside="request")
    post_spans(api, tree.open(1, "root"), *(tree.call(n, "work", parent=n - 1) for n in range(2, 10_001)))
    assert steps(api, tree, limit=1)["coverage"]["truncated"] is False
    post_spans(api, second.call(1, "one too many"), tree.call(1, "root"))
    answer = ask(api, f"traces/{tree.id}")
    assert (answer["step_count"], answer["coverage"]["truncated"], answer["root_status"]) == (
        10_000,
        True,
        "ok",
    )
    assert [each["depth"] for each in answer["spans"]] == list(range(10_000))


def test_a_long_run_does_not_pile_up_its_reports(api, store):
    tree = Tree("t")
    for beat in range(1, 21):
        post_spans(api, tree.open(1, "main", 0, 20 * beat, tags={f"beat{beat}": "x"}))
    answer = steps(api, tree)
    assert answer["steps"][0]["attempts"][0]["last_reported_us"] == BASE // 1000 + 400_000_000
    assert (len(answer["tags"]), len(rows_of(store, trace_parts)["trace_parts"])) == (20, 4)


def test_values_say_why_they_are_missing_and_steps_hold_only_previews(api):
    tree, long = Tree("t"), "é" * 8192
    cut = {"input": long, "input.encoding": "text", "input.truncated": True, "input.bytes": 10**6}
    post_spans(
        api,
        tree.call(1, "a", slots=cut | {"output": "", "logs.state": "redacted"}),
        tree.call(2, "b", slots={"input": long + "!"}, attributes={"trailbeam.call.slots": "sampled_out"}),
    )
    answer = ask(api, f"traces/{tree.id}/values", path=[tree.path(1), tree.path(2), "nope", tree.path(1)])
    assert [(each["slot"], each["state"], each.get("value")) for each in answer["values"]] == [
        ("input", "stored", long),
        ("output", "stored", ""),
        ("logs", "redacted", None),
        ("input", "too_large", None),
        ("output", "sampled_out", None),
        ("logs", "sampled_out", None),
    ]
    assert answer["unknown_paths"] == ["nope"]
    [value] = ask(api, f"traces/{tree.id}/values", path=tree.path(1), slot="input")["values"]
    assert (value["encoding"], value["bytes_count"], value["truncated"]) == ("text", 10**6, True)
    assert steps(api, tree)["steps"][0]["attempts"][0]["slots"]["input"]["preview"] == "é" * 119 + "…"
    assert "é" not in api.get(f"/api/traces/{tree.id}").text
    paths = {"path": [str(n) for n in range(9)]}
    assert api.get(f"/api/traces/{tree.id}/values", params=paths).status_code == 400
    assert len(ask(api, f"traces/{tree.id}/values", path=paths["path"][:8] * 2)["unknown_paths"]) == 8


def test_related_traces_share_both_key_and_value_within_the_window(api):
    tags = {"order": "7", "customer": "c"}
    own, both, old, bare = Tree("own"), Tree("both", 5), Tree("old", -2 * 86_400), Tree("bare")
    post_spans(
        api, *(tree.call(1, "f", tags=tags) for tree in (own, both, old, Tree("ancient", -8 * 86_400)))
    )
    post_spans(api, bare.call(1, "f"), Tree("other key").call(1, "f", tags={"invoice": "7"}))
    answer = ask(api, f"traces/{own.id}/related")
    [item] = answer["items"]
    assert (item["trace_id"], item["relation"], len(item["shared_tags"])) == (both.id, "shares_tag", 2)
    wide = ask(api, f"traces/{own.id}/related", window="30d")
    assert ([item["trace_id"] for item in wide["items"]], wide["window_s"]) == ([both.id, old.id], 7 * 86_400)
    assert ask(api, f"traces/{own.id}/related", window="7d", limit=1)["truncated"] is True
    narrow = ask(api, f"traces/{both.id}/related", window="1s")
    assert (narrow["items"], narrow["searched_tag_keys"]) == ([], ["customer", "order"])
    assert ask(api, f"traces/{bare.id}/related")["searched_tag_keys"] == []


def test_related_traces_are_those_nearest_to_an_old_trace_on_either_side(api):
    trees = {apart: Tree(apart, apart - 9 * 86_400) for apart in (0, -50, -40, -30, -2, 1, 3, 20, 30, 40, 50)}
    post_spans(api, *(tree.call(1, "f", tags={"customer": "c"}) for tree in trees.values()))
    answer = ask(api, f"traces/{trees[0].id}/related", limit=3)
    assert [item["trace_id"] for item in answer["items"]] == [trees[apart].id for apart in (1, -2, 3)]
    assert answer["truncated"]


def test_examples_keep_an_old_failure_beside_recent_successes(api):
    post_spans(api, Tree("bad").call(1, "shop.pay", error="Declined", slots={"input": "[-1]"}))
    post_spans(
        api, *(Tree(n, n).call(1, "shop.pay") for n in range(1, 6)), Tree("busy", 9).open(1, "shop.pay")
    )
    examples = ask(api, "functions/examples", name="shop.pay", limit=2, include="values")["examples"]
    assert [(each["trace_id"], each["status"]) for each in examples] == [
        (trace_id(5), "ok"),
        (trace_id(4), "ok"),
        (trace_id("bad"), "error"),
    ]
    assert examples[2]["values"][0]["value"] == "[-1]"
    [failure] = ask(api, "functions/examples", name="shop.pay", status="error")["examples"]
    assert "values" not in failure
    assert ask(api, "functions/examples", name="shop.other")["examples"] == []


def test_a_call_tree_sits_inside_a_request_and_other_spans_inside_its_steps(api):
    tree = Tree("t", 1, inside="GET /")
    placed = {"trailbeam.call.inside": f"{tree.id}-{span_id(tree.name_of(1))}"}
    post_spans(
        api,
        span("t", "GET /", 0, 9, kind="server"),
        tree.open(1, "view"),
        span("elsewhere", "SELECT", 2, attributes=placed),
        tree.call(2, "render", 3, under="a span that is not exported"),
    )
    answer = ask(api, f"traces/{tree.id}")
    shown = [(each["name"], each["depth"]) for each in answer["spans"]]
    assert shown == [("GET /", 0), ("view", 1), ("SELECT", 2), ("render", 2)]
    assert [(link["trace_id"], link["stored"]) for link in answer["spans"][2]["links"]] == [
        (trace_id("elsewhere"), False)
    ]
    assert (answer["completeness"], answer["coverage"]["missing_parents"]) == ("running", 0)
