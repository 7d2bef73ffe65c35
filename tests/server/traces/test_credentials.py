import json

import pytest

from tests.support.traces import Tree, in_protobuf, key_values, log, request_of, span, span_id, trace_id
from trailbeam_server.ingest.json import JSON
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of, logs_of
from trailbeam_server.ingest.traces.credentials import redact_attributes, redact_text

URL = "postgresql://shop:hunter2@db:5432/orders"


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        (URL, "postgresql://[redacted]@db:5432/orders"),
        ("redis://:hun@ter2@cache/0", "redis://[redacted]@cache/0"),
        ("amqp://shop:hun/ter#2@broker", "amqp://[redacted]@broker"),
        ("https://ghp_hunter2@example.com/a.git", "https://[redacted]@example.com/a.git"),
        ("/pay?api_key=hunter2&page=2", "/pay?api_key=[redacted]&page=2"),
        ("X-Amz-Signature=hunter2&sig=hunter2", "X-Amz-Signature=[redacted]&sig=[redacted]"),
        ("Server=db;Password=hunter2;Pooling=true", "Server=db;Password=[redacted];Pooling=true"),
        ("Authorization: Basic hunter2\nHost: a", "Authorization: [redacted]\nHost: a"),
        ("Cookie: a=hunter2; b=hunter2", "Cookie: [redacted]"),
        ("{'Authorization': 'Digest a, hunter2', 'n': 1}", "{'Authorization': '[redacted]', 'n': 1}"),
        ('{"accessToken":"hun\\"ter2","n":1}', '{"accessToken":"[redacted]","n":1}'),
        (
            '"{\\"password\\": \\"hun ter2\\", \\"n\\": 1}"',
            '"{\\"password\\": \\"[redacted]\\", \\"n\\": 1}"',
        ),
        ('{"cookie":["a=hunter2"]}', '{"cookie":["[redacted]"]}'),
        ("[(b'cookie', b'a=hunter2')]", "[(b'cookie', b'[redacted]')]"),
        ("ALTER ROLE shop PASSWORD 'hun''ter2' LOGIN", "ALTER ROLE shop PASSWORD '[redacted]' LOGIN"),
        ("CREATE USER shop IDENTIFIED BY 'hunter2'", "CREATE USER shop IDENTIFIED BY '[redacted]'"),
        ("<password>hunter2</password>", "<password>[redacted]</password>"),
        ("sync --password hunter2 --all", "sync --password [redacted] --all"),
        ("refused Bearer hunter2hunter2.", "refused Bearer [redacted]"),
        ("bad eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln here", "bad [redacted] here"),
        (f"The handle AQEB{'x' * 60} is invalid", "The handle [redacted] is invalid"),
        ("-----BEGIN PRIVATE KEY-----\nhunter2\n-----END", "[redacted]-----END"),
    ],
)
def test_credential_in_text_is_redacted(text, stored):
    assert redact_text(text) == stored
    assert redact_text(stored) == stored


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/users/ada@example.com?page=2",
        "SELECT id FROM users WHERE password = $1 AND token = ? AND secret = %(secret)s",
        "the token has expired, and bearer authentication failed",
        "max_tokens=5&bypass=1&key=orders/1",
        "at shop::auth::login",
    ],
)
def test_other_text_is_kept(text):
    assert redact_text(text) == text


def test_attribute_is_redacted_by_the_end_of_its_name():
    kept = {
        "gen_ai.usage.input_tokens": 12,
        "aws.secretsmanager.secret.arn": "arn:aws:secretsmanager:eu-west-1:1:x",
        "session.id": "s-1",
        "has_password": True,
        "trailbeam.tag.token": "t-1",
    }
    secret = {
        "http.request.header.authorization": ["Basic hunter2"],
        "http.request.header.x-api-key": "hunter2",
        "db.password": 1234,
        "process.command_args": ["sync", "--token", "hunter2", "--all"],
    }
    assert redact_attributes(kept | secret) == kept | {
        "http.request.header.authorization": ["[redacted]"],
        "http.request.header.x-api-key": "[redacted]",
        "db.password": "[redacted]",
        "process.command_args": ["sync", "--token", "[redacted]", "--all"],
    }


def test_no_part_of_a_span_or_log_keeps_a_credential():
    attributes = {"url.full": URL, "headers": {"Authorization": "hunter2"}, "rows": [{"password": "hunter2"}]}
    record = span("t", f"GET {URL}", error=URL, attributes=attributes, resource={"db": URL})
    record.wire["events"] = [{"name": URL, "attributes": key_values(attributes)}]
    record.wire["links"] = [
        {"traceId": trace_id("u"), "spanId": span_id("u"), "attributes": key_values(attributes)}
    ]
    spans = request_of([record, Tree("t").call(1, "pay", attributes=attributes)])
    lines = [log("t", body, attributes=key_values(attributes)) for body in (URL, attributes)]
    logs = request_of(lines, "Logs")
    for decode, request in ((batch_of, spans), (logs_of, logs)):
        for body, encoding in ((json.dumps(request).encode(), JSON), (in_protobuf(request), PROTOBUF)):
            batch = decode(body, encoding, True)
            assert len(batch.arrivals + batch.logs) == 2
            assert "@db:5432/orders" in repr(batch)
            assert "hunter2" not in repr(batch)
