import gzip
import json
import socket
import sqlite3
import zlib
from contextlib import closing

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.otlp import as_json, as_protobuf, post
from tests.support.processes import eventually
from tests.support.server import serving
from tests.support.steps import receive, send
from trailbeam_server.api.server import MAX_HEAD_BYTES
from trailbeam_server.api.service import Timeouts
from trailbeam_server.ingest.limits import MAX_BYTES

PROTOBUF = {"content-type": "application/x-protobuf"}
JSON = {"content-type": "application/json; charset=utf-8"}


def test_stock_exporter_is_a_sender(api):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    for compression in Compression:
        exporter = OTLPSpanExporter(f"{api.url}/v1/traces", compression=compression)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    attributes = {
        "trailbeam.schema_version": 3,
        "trailbeam.kind": "send",
        "messaging.destination.name": "orders",
        "messaging.message.id": "m-1",
        "trailbeam.tag.order": ["o-1", "o-2"],
    }
    provider.get_tracer("trailbeam").start_span("send", attributes=attributes).end()
    provider.get_tracer("flask").start_span("GET /").end()
    provider.shutdown()

    timeline = api.get("/api/messages/m-1").json()
    assert timeline["events"][0]["producer"]["service_name"] == "shop"
    assert [tag["value"] for tag in timeline["tags"]] == ["o-1", "o-2"]
    counts, senders = api.get("/api/health").json()["ingest"], len(Compression)
    assert (counts["inserted"], counts["duplicates"], counts["ignored"]) == (1, senders - 1, senders)


def test_json_may_be_gzipped_and_chunked(api):
    body = gzip.compress(json.dumps(as_json([send(0)])).encode())
    response = api.post(
        "/v1/traces", content=iter([body[:9], body[9:]]), headers=JSON | {"content-encoding": "GZIP"}
    )
    assert (response.status_code, response.json()) == (200, {})
    assert api.get("/api/messages/m-1").status_code == 200


def test_empty_request_succeeds_in_its_own_encoding(api):
    assert api.post("/v1/traces", headers=PROTOBUF).content == b""
    assert api.post("/v1/traces", json={}).content == b"{}"


def test_rejection_is_told_to_the_sender_and_kept_for_health(api):
    steps = [send(0), receive(1, "h", 0)]
    cause = "trailbeam.receive_count must be an integer from 1 to 1000000000"

    answer = api.post("/v1/traces", content=as_protobuf(steps), headers=PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(answer.content).partial_success
    assert (answer.status_code, partial.rejected_spans, partial.error_message) == (200, 1, cause)
    answer = api.post("/v1/traces", json=as_json(steps))
    assert answer.json() == {"partialSuccess": {"rejectedSpans": "1", "errorMessage": cause}}

    health = api.get("/api/health").json()
    assert health["store"]["spans"] == {"send": 1}
    assert health["ingest"]["rejected"] == 2
    assert [each["cause"] for each in health["ingest"]["recent_rejections"]] == [cause]


def test_refusals_are_otlp_statuses(api):
    cases = [
        (PROTOBUF, b"\x0a\x7f cut short", 400, "not an OTLP"),
        (PROTOBUF | {"content-encoding": "gzip"}, gzip.compress(b"")[:-1], 400, "not valid gzip"),
        (PROTOBUF | {"content-encoding": "deflate"}, zlib.compress(b"")[:-1], 400, "not valid deflate"),
        (PROTOBUF | {"content-encoding": "zstd"}, b"", 415, "gzip or deflate"),
        (JSON, b"{", 400, "not an OTLP"),
        (JSON, b'{"resourceSpans": 1}', 400, "$.resourceSpans"),
        (JSON, b'{"x":' + b"[" * 100_000, 400, "nested too deeply"),
        ({"content-type": "text/plain"}, b"{}", 415, "Content-Type must be"),
    ]
    for headers, body, status, cause in cases:
        response = api.post("/v1/traces", content=body, headers=headers)
        in_protobuf = headers["content-type"] == PROTOBUF["content-type"]
        message = Status.FromString(response.content).message if in_protobuf else response.json()["message"]
        assert response.status_code == status
        assert cause in message
    assert api.get("/v1/traces").json() == {"message": "/v1/traces does not take GET"}
    assert api.get("/api/health").json()["ingest"]["refused"] == len(cases)


def started_upload(api, announced, sent):
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=60)
    head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {announced}\r\n\r\n".encode() + b" " * sent)
    return connection


def test_oversized_request_is_refused_before_its_body_is_sent(api):
    with started_upload(api, MAX_BYTES + 1, 0) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_endless_headers_are_cut_off(api):
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /api/health HTTP/1.1\r\nCookie: ".ljust(MAX_HEAD_BYTES + 1, b"x"))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.fixture
def patient_api(store):
    with serving(store, timeouts=Timeouts(idle_s=60, slow_transfer_s=60)) as client:
        yield client


def test_overload_pushes_back_and_passes(patient_api):
    api = patient_api

    def second_large_request():
        body = gzip.compress(b"{}".ljust(MAX_BYTES), 1)
        return api.post("/v1/traces", content=body, headers=JSON | {"content-encoding": "gzip"})

    with started_upload(api, MAX_BYTES, MAX_BYTES - 1):
        refused = second_large_request()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        post(api.url, [send(0)])
    eventually(lambda: second_large_request().status_code == 200)


@pytest.mark.sqlite
def test_overload_is_kept_as_an_outage(patient_api, store, monkeypatch):
    monkeypatch.setattr("trailbeam_server.store.uptime.BEAT_S", 0.5)
    api = patient_api
    store.keep_uptime()
    body = gzip.compress(b"{}".ljust(MAX_BYTES), 1)
    with started_upload(api, MAX_BYTES, MAX_BYTES - 1):
        assert api.post(
            "/v1/traces", content=body, headers=JSON | {"content-encoding": "gzip"}
        ).is_server_error
    eventually(lambda: api.get("/api/health").json()["outages"])


@pytest.mark.sqlite
def test_locked_store_asks_for_a_retry_while_reads_go_on(api, location):
    with closing(sqlite3.connect(location, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        refused = api.post("/v1/traces", json=as_json([send(0)]))
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert api.get("/api/messages").json()["messages"] == []
    post(api.url, [send(0)])


def test_queue_settings_change_only_what_is_named(api):
    def change(**settings):
        assert api.post("/v1/queues", json={"queues": [{"name": "orders", "settings": settings}]}).json() == {
            "updated": 1
        }

    change(visibility_timeout_s=60, delay_s=5)
    change(delay_s=None, mappings=[{"function": "ship", "reports_item_failures": False}])
    [queue] = api.get("/api/queues").json()["queues"]
    assert queue["settings"] == {
        "visibility_timeout_s": 60,
        "mappings": [{"function": "ship", "reports_item_failures": False}],
    }


@pytest.mark.parametrize("settings", [{"visibility_timeout_s": 10**30}, {"visibility": 3}, {"delay_s": "5"}])
def test_bad_queue_setting_changes_no_queue(api, settings):
    queues = [{"name": "good", "settings": {"delay_s": 1}}, {"name": "bad", "settings": settings}]
    response = api.post("/v1/queues", json={"queues": queues})
    assert response.status_code == 400
    assert "$.queues[1].settings" in response.json()["error"]
    assert api.get("/api/queues").json()["queues"] == []
