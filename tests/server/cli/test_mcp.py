import json
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client as McpClient
from mcp import StdioServerParameters

from tests.support import otlp
from tests.support.fragments import fragments
from tests.support.problems import ago, with_dlq
from tests.support.problems import message as handled
from tests.support.processes import free_port, trailbeam_server
from tests.support.server import serving
from tests.support.steps import delete, outcome, receive, send
from tests.support.stores import put
from tests.support.traces import post_spans, span, trace_id
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.cli.client import Client
from trailbeam_server.cli.mcp.protocol import server_of
from trailbeam_server.cli.mcp.tools import Tools
from trailbeam_server.cli.mcp.truncate import MAX_REPLY_BYTES, size_of, truncated


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def _text(self, tool, arguments, is_error=False):
        reply = self._portal.call(self._client.call_tool, tool, arguments)
        [content] = reply.content
        assert reply.is_error == is_error, content.text
        assert len(content.text.encode()) <= MAX_REPLY_BYTES
        return content.text

    def search(self, query):
        return json.loads(self._text("search", {"query": query}))

    def execute(self, endpoint, parameters=None, **more):
        return json.loads(self._text("execute", {"endpoint": endpoint, "parameters": parameters, **more}))

    def refusal(self, endpoint, parameters=None, **more):
        return self._text("execute", {"endpoint": endpoint, "parameters": parameters, **more}, is_error=True)


@contextmanager
def connected(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(McpClient(server)) as client:
        yield Agent(portal, client)


@contextmanager
def agent_of(url, token=None, team=None):
    with Client(url, token, team) as client, connected(server_of(Tools(client, team))) as agent:
        yield agent


@pytest.fixture(scope="module")
def agent(server_url):
    with agent_of(server_url) as agent:
        yield agent


def test_a_client_over_stdio_gets_from_a_business_key_to_a_finding(server_url, record, queue):
    tags = (("order_id", f"o-{queue}"),)
    record(send(0, tags=tags), receive(1, "a", 1), delete(2, "a", result="error", error_type="AccessDenied"))
    command = {"command": sys.executable, "args": ["-m", "trailbeam_server", "mcp"]}
    with connected(StdioServerParameters(**command, env={"TRAILBEAM_ENDPOINT": server_url})) as agent:
        assert {tool.name: tool.annotations.read_only_hint for tool in agent.tools()} == {
            "search": True,
            "execute": True,
        }
        finder = agent.search("find messages by tag")["matches"][0]
        assert "tag_value" in finder["parameters"]
        [message] = agent.execute(finder["endpoint"], {"tag_value": f"o-{queue}"})["result"]["messages"]
        explainer = agent.search("what happened to this message?")["matches"][0]
        reply = agent.execute(explainer["endpoint"], {"id": message["message_id"]})
    assert "delete_failed" in [finding["code"] for finding in reply["result"]["findings"]]
    assert "left_out" not in reply


def test_a_pasted_value_finds_its_journey_and_the_agent_learns_that_it_is_looser(agent, record, queue):
    message_id = record(send(0), tags=(("order_id", queue),))
    result = agent.execute("journey", {"q": f'"order_id": "{queue.upper()}",'})["result"]
    assert [node["id"] for node in result["nodes"]] == [message_id]
    assert (result["match"]["exact"], "looser match" in result["match"]["message"]) == (False, True)
    assert "does not show that it was never sent" in agent.refusal("journey", {"q": f"{queue}-x"})


@pytest.mark.sqlite
def test_a_client_gets_from_an_alarm_to_the_bugs_their_release_and_their_counts_in_two_calls(store):
    bugs = {
        ("KeyError", "billing:charge:42"): 120,
        ("KeyError", "billing:refund:7"): 80,
        ("TypeError", "billing:tax:13"): 50,
        ("TimeoutError", "bank:call:99"): 20,
    }
    with_dlq(store, "pay")
    steps = [step for n in range(40) for step in handled(f"fine-{n}", ago(290), None, queue="pay")]
    for (error, where), number in bugs.items():
        for n in range(number):
            steps += handled(f"{where}-{n}", ago(280), *[error] * 3, where=where, version="2.0", queue="pay")
    put(store, *steps)
    command = {"command": sys.executable, "args": ["-m", "trailbeam_server", "mcp"]}
    with (
        serving(store) as api,
        connected(StdioServerParameters(**command, env={"TRAILBEAM_ENDPOINT": api.url})) as agent,
    ):
        best = agent.search("the pay-dlq alarm fired")["matches"][0]
        assert "dead-letter queue" in best["parameters"]["queue"]
        reply = agent.execute(best["endpoint"], {"queue": "pay-dlq"})
    found = reply["result"]["problems"]
    counts = {(each["error_type"], each["error_location"]): each["by_work_status"] for each in found}
    assert counts == {bug: {"dead_lettered": number} for bug, number in bugs.items()}
    assert {one["service_version"] for each in found for one in each["versions"] if one["failed"]} == {"2.0"}
    assert (set(reply), size_of(reply) < 6000) == ({"result"}, True)


@pytest.mark.parametrize(
    ("query", "endpoint"),
    [
        ("order ID", "messages"),
        ("slow database queries", "database_insights"),
        ("which messages are stuck", "stuck"),
        ("captured arguments", "trace_values"),
        ("dead letters of a queue", "queues"),
        ("/api/traces/{id}/logs", "trace_logs"),
    ],
)
def test_search_finds_the_endpoint_for_a_question(agent, query, endpoint):
    assert endpoint in [match["endpoint"] for match in agent.search(query)["matches"]]


def test_every_read_endpoint_is_offered_and_answers(agent, api, record, queue):
    assert set(agent.search("")["other_endpoints"]) == {row.name for row in ENDPOINTS}
    message = record(send(0), receive(1, "a", 1), outcome(2, "a", "error"))
    ids = {"timeline": message, "problem": api.get(f"/api/messages/{message}").json()["problem_id"]}
    post_spans(api, span(queue, "GET /"))
    for row in ENDPOINTS:
        [match] = agent.search(row.name)["matches"]
        known = {"id": ids.get(row.name, trace_id(queue)), "message_id": [message]}
        required = {
            name: known.get(name, "0" * 16)
            for name, said in match["parameters"].items()
            if "(required" in said
        }
        required |= {"id": message} if row.name == "journey" else {}
        if row.name == "probe":
            assert "probe" in agent.refusal(row.name, required)
        else:
            assert agent.execute(row.name, required)["result"]


@pytest.mark.parametrize(
    ("endpoint", "parameters", "more", "cause"),
    [
        ("ingest", {}, {}, "there is no endpoint 'ingest'"),
        ("/v1/queues", {}, {}, "there is no endpoint"),
        ("sign_out", {}, {}, "there is no endpoint"),
        ("timeline", {"id": "../../session"}, {}, "no spans for message ID '../../session'"),
        ("timeline", {"id": "."}, {}, "no spans for message ID '.'"),
        ("timeline", {"id": " "}, {}, "id is required"),
        ("messages", {"tag_vaule": "o-1"}, {}, "did you mean tag_value?"),
        ("messages", {"queue": ["a", "b"]}, {}, "queue takes one value"),
        ("stuck", {"older_than_s": "soon"}, {}, "older_than_s must be"),
        ("health", {}, {"part": "/nothing"}, "has no part 'nothing'; it has status"),
        ("health", {}, {"where": {"status": "ok"}}, "where needs a part that is a list"),
    ],
)
def test_anything_else_is_refused_with_its_cause(agent, endpoint, parameters, more, cause):
    assert cause in agent.refusal(endpoint, parameters, **more)


def test_a_message_with_only_one_of_its_spans_has_an_answer(agent, record):
    for steps in fragments(1).values():
        assert agent.execute("timeline", {"id": record(*steps)})["result"]["answer"]


AGE = re.compile(r" for [\d.]+ (s|min)")


def test_a_timeline_of_12000_steps_keeps_its_answer_and_findings(agent, api, record):
    steps = [
        step
        for n in range(1, 6001)
        for step in (receive(n / 4, str(n), n), outcome(n / 4 + 0.1, str(n), "error"))
    ]
    asked = {"id": record(*steps)}
    whole, reply = api.get(f"/api/messages/{asked['id']}").json(), agent.execute("timeline", asked)
    result, notes = reply["result"], {note["part"]: note for note in reply["left_out"]}
    # The answer says how long ago the queue was last polled, which grows between the two reads.
    assert AGE.sub("", result["answer"]) == AGE.sub("", whole["answer"])
    assert whole["findings"]
    for kept, finding in zip(result["findings"], whole["findings"], strict=True):
        assert kept | {"events": []} == finding | {"events": []}
        assert {*finding["events"][:1]} <= {event["id"] for event in result["events"]}
    assert notes["/events"]["items"] == len(whole["events"]) >= 12_000
    step = whole["events"][6999]
    for each in (step, *step["after"]):
        del each["display"]
    step["span"]["trace_id"] = None  # it was made outside any trace
    assert agent.execute("timeline", asked, part="/events", where={"id": "e7000"})["result"] == [step]
    assert not {"display", "folds"} & result.keys()


def test_a_trace_of_10000_spans_keeps_its_failure_and_the_rest_can_be_read(agent, large_trace):
    reply = agent.execute("trace", {"id": large_trace})
    assert reply["result"]["span_count"] == 10_000
    assert {"load.file", "load.parse"} <= {each["name"] for each in reply["result"]["spans"]}
    [note] = reply["left_out"]
    assert (note["part"], note["items"], "5000" in note["kept"]) == ("/spans", 10_000, True)
    later = agent.execute("trace", {"id": large_trace}, part="/spans", offset=9000)
    assert later["result"][0]["name"] == "load.row_9001"
    assert later["left_out"][0]["next_offset"] == 9000 + len(later["result"])


def test_a_page_that_is_too_long_is_shortened_without_skipping_an_item(agent, record, queue):
    heavy = tuple((f"key_{n}", "語" * 1000) for n in range(30))
    sent = [record(send(n, tags=heavy if n == 2 else (("note", "x" * 1000),))) for n in range(25)]
    seen, cursor = [], ""
    while cursor is not None:
        reply = agent.execute("messages", {"queue": queue, "limit": 1000, "cursor": cursor})
        seen += [message["message_id"] for message in reply["result"]["messages"]]
        cursor = reply["result"]["next_cursor"]
        assert ("more" in reply) == (cursor is not None)
    assert seen == sent[::-1]


def read_back(answer, part=""):
    """Reads all of a part by following each `left_out` note, as a model would."""
    offset, whole = 0, None
    while offset is not None:
        reply = truncated(answer, part, offset, {})
        assert size_of(reply) <= MAX_REPLY_BYTES
        piece, notes = reply["result"], reply.get("left_out", [])
        for step in {note["part"][len(part) :].split("/")[1] for note in notes if note["part"] != part}:
            key = (
                int(step) - offset if isinstance(piece, list) else step.replace("~1", "/").replace("~0", "~")
            )
            piece[key] = read_back(answer, f"{part}/{step}")
        whole = piece if whole is None else whole | piece if isinstance(piece, dict) else whole + piece
        offset = next((note["next_offset"] for note in notes if note["part"] == part), None)
    return whole


TEXTS = st.builds(str.__mul__, st.text('a"\x01語', max_size=3), st.sampled_from([1, 50, 9000]))
ANSWERS = st.recursive(
    TEXTS | st.none() | st.integers(0, 10**18),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text("k/~", max_size=2).map("k".__add__), inner, max_size=3)
        | st.builds(lambda text: [text[:90]] * 700, TEXTS)
        | st.builds(lambda text: {f"key {n}": text[:300] for n in range(200)}, TEXTS)
    ),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(ANSWERS)
def test_any_answer_fits_and_its_notes_lead_to_all_of_it(answer):
    assert read_back(answer) == answer


def test_a_key_too_long_for_any_reply_is_noted_and_passed():
    reply = truncated({"k" * 50_000: 1, "next": 2}, "", 0, {})
    assert reply["left_out"] == [{"part": "", "keys": 2, "next_offset": 1, "key_too_long": 0}]


def test_an_agent_is_told_of_a_missing_server_and_keeps_to_its_token_and_team(trailbeam, tmp_path):
    def create(role, *teams):
        flags = [word for team in teams for word in ("--team", team)]
        return trailbeam("token", "create", "--db", tmp_path / "teams.db", "--role", role, *flags).out.strip()

    writers, reader = (
        {team: create("ingest", team) for team in ("red", "blue")},
        create("read", "red", "blue"),
    )
    with agent_of(f"127.0.0.1:{free_port()}") as agent:
        assert "start `trailbeam serve`" in agent.refusal("health")
    with trailbeam_server(tmp_path / "teams.db") as url:
        for team, token in writers.items():
            otlp.post(url, [send(0, message_id=f"m-{team}")], token)
        with agent_of(url) as agent:
            assert "TRAILBEAM_TOKEN" in agent.refusal("messages")
        with agent_of(url, reader, "red") as agent:
            [message] = agent.execute("messages", {"team": None})["result"]["messages"]
            assert message["message_id"] == "m-red"
            assert "only the team red" in agent.refusal("messages", {"team": "blue"})


def test_without_the_mcp_package_one_line_says_what_to_install():
    program = "import sys; sys.modules['mcp'] = None; from trailbeam_server.cli import main; main(['mcp'])"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, line.endswith("pip install 'mcp>=2'")) == (1, "", True)


def test_a_timeline_gives_only_the_trace_ids_that_find_their_message(agent, record, queue):
    inside = {"trace_id": bytes.fromhex(trace_id(queue)), "parent_span_id": b"12345678"}
    record(send(0, **inside), receive(1, "a", 1))
    [message] = agent.execute("messages", {"q": trace_id(queue)})["result"]["messages"]
    events = agent.execute("timeline", {"id": message["message_id"]})["result"]["events"]
    assert [event["span"]["trace_id"] for event in events if "span" in event] == [trace_id(queue), None]
