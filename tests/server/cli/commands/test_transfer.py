import io
import json
import sys

import pytest

from tests.support import otlp
from tests.support.processes import trailbeam_server
from tests.support.steps import delete, outcome, receive, send


def test_exported_messages_tell_the_same_story_on_another_server(trailbeam, record, tmp_path):
    short = record(send(0, tags=(("order_id", "ö-1"),)), receive(1, "a", 1), outcome(2, "a"), delete(3, "a"))
    long = record(*[receive(n, f"h{n}", n) for n in range(1, 701)])
    left_behind = record(send(0))
    file = tmp_path / "ticket.json"
    assert trailbeam("export", f" {short} ", long, short, "-o", file).err == f"Wrote 2 messages to {file}\n"
    with trailbeam_server(tmp_path / "other.db") as other:
        for _ in range(2):
            assert trailbeam("import", file, "--endpoint", other).out == "Imported 704 spans.\n"
        for message in (short, long):
            here, there = (
                trailbeam("show", message, "--json", *flags) for flags in ([], ["--endpoint", other])
            )
            assert here.json["events"] == there.json["events"]
        assert "no spans" in trailbeam("show", left_behind, "--endpoint", other).failure


def test_any_number_of_ids_can_be_piped_to_export(trailbeam, record, queue, server_url, monkeypatch):
    ids = [f"{queue}-{n}" for n in range(230)]
    otlp.post(server_url, [record.moved(send(0), message_id) for message_id in ids])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\r\n".join([*ids, ""]).encode())))
    assert len(otlp.spans_in(trailbeam("export", "-").json)) == 230


def test_only_its_owner_can_read_an_exported_file(trailbeam, record, tmp_path):
    (earlier := tmp_path / "earlier.json").touch()
    earlier.chmod(0o644)
    for file in (tmp_path / "new.json", earlier):
        trailbeam("export", record(send(0)), "-o", file)
        assert file.stat().st_mode & 0o777 == 0o600


def test_an_unknown_id_leaves_the_output_file_alone(trailbeam, record, tmp_path):
    file = tmp_path / "ticket.json"
    file.write_text("earlier")
    assert (
        "no spans for message ID 'nope'" in trailbeam("export", record(send(0)), "nope", "-o", file).failure
    )
    assert file.read_text() == "earlier"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_reads_one_request_a_line_in_any_json_encoding(trailbeam, record, queue, tmp_path, encoding):
    lines = [
        json.dumps(otlp.as_json([record.moved(send(n), f"{queue}-é{n}")]), ensure_ascii=False) for n in (0, 1)
    ]
    (tmp_path / "spans.json").write_text("\r\n".join(lines), encoding)
    assert trailbeam("import", tmp_path / "spans.json").out == "Imported 2 spans.\n"
    assert trailbeam("find", "-q", queue, "--json").ids == [f"{queue}-é1", f"{queue}-é0"]


def test_a_rejected_span_fails_the_import_and_the_rest_are_kept(trailbeam, record, queue, tmp_path):
    request = otlp.as_json([record.moved(send(n), f"{queue}-{n}") for n in (0, 1)])
    otlp.spans_in(request)[1]["attributes"] = []
    (tmp_path / "spans.json").write_text(json.dumps(request))
    assert trailbeam("import", tmp_path / "spans.json").failure.startswith("imported 1 of 2 spans: ")
    assert trailbeam("find", "-q", queue, "--json").ids == [f"{queue}-0"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"message_id": "m", "events": []}', "is not OTLP JSON"),
        (
            '{"resourceSpans": [{"scopeSpans": [{"scope": {"name": "flask"}, "spans": [{}]}]}]}',
            "no Trailbeam spans",
        ),
    ],
)
def test_a_file_of_something_else_is_refused(trailbeam, tmp_path, content, cause):
    (tmp_path / "other.json").write_text(content)
    assert cause in trailbeam("import", tmp_path / "other.json").failure
