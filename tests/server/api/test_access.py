import json
import re

import pytest

from tests.support.otlp import as_json, post
from tests.support.server import serving
from tests.support.steps import at, delete, receive, send
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.cli import main
from trailbeam_server.store.tokens import create_token
from trailbeam_server.timeline.model.status import Status

READS = [re.sub("{.*}", "ab" * 8, row.path) for row in ENDPOINTS if row.path != "/api/health"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def token_command(store, location, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as exit_:
            main(["token", *words, "--db", location])
        out, err = capsys.readouterr()
        return exit_.value.code, out.strip(), err

    return run


def test_first_token_locks_a_running_server_and_revoking_it_does_not_open_it(api, token_command, tmp_path):
    assert api.get("/api/messages").status_code == 200

    _, token, _ = token_command("create", "--role", "read", "--name", "on call")
    assert api.get("/api/messages").status_code == 401
    assert api.get("/api/messages", headers=bearer(token)).status_code == 200
    assert not any(token[3:].encode() in file.read_bytes() for file in tmp_path.iterdir())
    _, listing, _ = token_command("list")
    assert "on call" in listing
    assert token[3:15] not in listing

    assert token_command("revoke", listing.splitlines()[1].split()[0].upper())[0] == 0
    assert api.get("/api/messages", headers=bearer(token)).status_code == 401
    assert api.get("/api/messages").status_code == 401


def test_token_is_revoked_by_its_name_or_by_itself(store, token_command):
    first, _ = (create_token(store, "read", ["a"], "twin") for _ in range(2))
    assert "several tokens have that name" in token_command("revoke", "twin")[2]
    assert token_command("revoke", first)[0] == token_command("revoke", "twin")[0] == 0
    assert all(grant["revoked"] for grant in json.loads(token_command("list", "--json")[1])["tokens"])
    status, _, error = token_command("revoke", "tb_mistyped")
    assert (status, error) == (1, "trailbeam: no such token; take its ID from `trailbeam token list`\n")


@pytest.mark.parametrize("teams", ["a,b", "a b", ""])
def test_ingest_token_needs_one_well_named_team(token_command, teams):
    status, token, error = token_command("create", "--role", "ingest", "--team", teams)
    assert (status, token) == (2, "")
    assert "--team" in error


def test_every_route_needs_the_right_token(store, api):
    reading, ingesting = (create_token(store, role, ["default"]) for role in ("read", "ingest"))
    for path in READS:
        for headers in ({}, bearer("tb_guess"), {"Authorization": f"Basic {reading}"}):
            response = api.get(path, headers=headers)
            assert (response.status_code, "tb_" in response.text) == (401, False)
            assert response.headers["www-authenticate"].startswith("Bearer")
        assert api.get(path, headers=bearer(ingesting)).status_code == (404 if "probes" in path else 403)
    for path, body in (("/v1/traces", as_json([send(0)])), ("/v1/queues", {"queues": []}), ("/v1/sync", {})):
        senders = ({}, bearer(reading), bearer(ingesting))
        assert [api.post(path, json=body, headers=each).status_code for each in senders] == [401, 403, 200]


def test_health_tells_a_stranger_only_what_it_is(store, api):
    for headers in ({}, bearer("tb_guess"), bearer(create_token(store, "ingest", ["a"]))):
        health = api.get("/api/health", headers=headers).json()
        assert health.pop("version")
        assert health == {"status": "ok", "product": "trailbeam", "sign_in_required": True}


def test_nothing_crosses_teams(store, api):
    to_red, to_blue = (create_token(store, "ingest", [team]) for team in ("red", "blue"))
    blue, both = (bearer(create_token(store, "read", teams)) for teams in (["blue"], ["red", "blue"]))
    secret = {"queue": "red-queue", "service_name": "red-service", "tags": (("k", "v"),)}
    probe = Status("probe", b"t" * 16, b"\xab" * 8, at(0), at(0))
    post(api.url, [send(0, message_id="red-only", **secret), receive(1, "h", 1, **secret), probe], to_red)
    api.post("/v1/traces", json=as_json([receive(0, "h", 0)]), headers=bearer(to_red))
    post(api.url, [send(0, tags=(("k", "v"),)), delete(2, "h", message_id=None)], to_blue)

    for path in [
        *READS,
        "/api/health",
        "/api/messages/m-1",
        "/api/export?message_id=m-1",
        "/api/journey?tag_value=v",
    ]:
        assert not re.search(r"\bred\b", api.get(path, headers=blue).text), path
    health = api.get("/api/health", headers=blue).json()
    assert health["store"]["messages"] == health["store"]["unjoined_settles"] == 1
    assert (health["ingest"]["requests"], health["ingest"]["recent_rejections"]) == (1, [])
    hidden = api.get("/api/messages/red-only", headers=blue)
    assert (hidden.status_code, hidden.json()) == (404, {"error": "no spans for message ID 'red-only'"})
    assert api.get("/api/messages?team=red", headers=blue).status_code == 404
    probes = [api.get("/api/probes/" + "ab" * 8, headers=bearer(token)) for token in (to_red, to_blue)]
    assert [response.status_code for response in probes] == [200, 404]

    assert api.get("/api/messages/red-only", headers=both).json()["team"] == "red"
    assert api.get("/api/messages/m-1", headers=both).json() == {
        "error": "message ID 'm-1' is in teams blue, red; pass team"
    }
    assert api.get("/api/messages/m-1?team=Blue", headers=both).json()["deliveries"] == 0


def test_screen_signs_in_and_out(store, api):
    reading, ingesting = (create_token(store, role, ["a"]) for role in ("read", "ingest"))
    assert [api.post("/session", json={"token": each}).status_code for each in ("x", ingesting)] == [401, 403]
    assert api.post("/session", data={"token": reading}).status_code == 415

    response = api.post("/session", json={"token": f" {reading}\n"})
    assert response.json() == {"teams": ["a"]}
    assert {"httponly", "samesite=strict"} <= set(response.headers["set-cookie"].lower().split("; "))
    assert api.get("/api/health").json()["signed_in"] is True
    assert api.post("/v1/traces", json={}).status_code == 401

    api.delete("/session")
    assert api.get("/api/messages").status_code == 401


def test_server_beyond_loopback_stays_shut_even_with_no_token_in_its_store(store):
    with serving(store, exposed=True) as api:
        assert api.get("/api/messages").status_code == 401


def test_foreign_host_is_refused_until_there_are_tokens(api, token_command):
    def status(host, **headers):
        return api.get("/api/messages", headers={"Host": host, **headers}).status_code

    assert {
        status(host) for host in ("localhost", "LOCALHOST:4318", "127.0.0.1:9", "[::1]:4318", "[::1]")
    } == {200}
    assert {
        status(host) for host in ("site.example", "localhost.site.example", "127.0.0.1.example:80", "")
    } == {403}
    assert api.post("/v1/traces", json={}, headers={"Host": "site.example"}).status_code == 403
    assert status("site.example", **bearer(token_command("create", "--role", "read")[1])) == 200


def test_other_origins_can_neither_read_nor_write(api):
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ):
        for method, path in (("GET", "/api/messages"), ("OPTIONS", "/v1/traces"), ("POST", "/v1/traces")):
            response = api.request(method, path, json={}, headers=headers)
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
    followed_link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert api.post("/v1/traces", json={}, headers=followed_link).status_code == 403
    for headers in ({"Origin": api.url}, {"Sec-Fetch-Site": "same-origin"}, followed_link):
        assert api.get("/api/messages", headers=headers).status_code == 200
