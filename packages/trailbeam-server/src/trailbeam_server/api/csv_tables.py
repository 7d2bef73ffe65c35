"""`format=csv`: the columns of each list, and cells that a spreadsheet will not run as formulas.

Scripts may read columns by position, so a new one goes last.
"""

import csv
import io
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import to_builtins
from starlette.responses import Response

from trailbeam_server.timeline.model.text import printable
from trailbeam_server.timeline.rules.work import WORST_FIRST

Json = dict[str, Any]

CSV_TYPE = "text/csv"
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the full-width forms count in East Asian locales


def cell(value: object) -> str:
    """Returns a cell's text, with an apostrophe before anything that a spreadsheet would run."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value)
    # Where the list separator is a semicolon, quotes in mid-line are ignored and each part is a cell.
    parts = printable(value).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)


class CsvTable(NamedTuple):
    items: str  # the field of the JSON answer that holds the rows
    columns: tuple[str, ...]
    flatten: Callable[[Json], Json] = dict  # the values of the columns that are not plain fields of an item
    grouped: "CsvTable | None" = None  # takes its place for an answer that has `by`

    def response(self, answer: object) -> Response:
        if self.grouped and getattr(answer, "by", None):
            return self.grouped.response(answer)
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(self.columns)
        for item in map(to_builtins, getattr(answer, self.items)):
            row = item | self.flatten(item)
            writer.writerow([cell(row.get(column)) for column in self.columns])
        match = getattr(answer, "match", None)
        codes = {each.code for each in getattr(answer, "caveats", ())}
        if self.items == "values" and not getattr(answer, "exact", True):
            codes.add("not_all_examined")
        if getattr(answer, "counted_from", None) or getattr(answer, "uncounted", 0):
            codes.add("partial")
        if getattr(answer, "approximate", False):
            codes.add("approximate")
        headers = {
            "Next-Cursor": getattr(answer, "next_cursor", None),
            "Caveats": ",".join(sorted(codes)),
            "Match": match and ("exact" if match.exact else "looser" if match.found else "none"),
        }
        return Response(
            text.getvalue(), 200, {name: value for name, value in headers.items() if value}, CSV_TYPE
        )


def _tags(item: Json) -> str:
    return ", ".join(f"{tag['key']}={tag['value']}" for tag in item["tags"])


def _flat_summary(summary: Json) -> Json:
    services = dict.fromkeys(consumer["service_name"] or "" for consumer in summary["consumers"])
    return {
        "finding_codes": " ".join(summary["finding_codes"]),
        "reasons": " ".join(summary.get("reasons", ())),
        "tags": _tags(summary),
        "consumers": ", ".join(services),
    }


def _message_table(*own_columns: str) -> CsvTable:
    columns = (
        *(
            "message_id",
            "team",
            "state",
            "stuck_reason",
            "source_queue",
            "current_queue",
            "region",
            "account",
        ),
        *("in_dead_letter_queue", "deliveries", "successful_deliveries", "first_seen", "last_seen"),
        *("finding_codes", "tags", "consumers", *own_columns, "work_status", "continued_as", "problem_id"),
        "probable_dead_letter_queue",
    )
    return CsvTable("messages", columns, _flat_summary)


_PERCENTILES = {
    f"{timing}_{rank}": (timing, rank)
    for timing in ("wait", "handling")
    for rank in ("p50_ms", "p95_ms", "p99_ms")
}


_AWS_FIELDS = "visible", "in_flight", "delayed", "as_of", "stale"


def _flat_queue(report: Json) -> Json:
    oldest = report["oldest"] or {}
    timings = {column: report[timing][rank] for column, (timing, rank) in _PERCENTILES.items()}
    aws = {f"aws_{name}": report["aws"][name] for name in _AWS_FIELDS if report["aws"]}
    return (
        timings | aws | {"oldest_age_s": oldest.get("age_s"), "oldest_message_id": oldest.get("message_id")}
    )


def _flat_trace(trace: Json) -> Json:
    return {**trace["coverage"], "services": ", ".join(trace["services"]), "tags": _tags(trace)}


def _flat_problem(problem: Json) -> Json:
    versions = [
        f"{' '.join(filter(None, [each['service_name'], each['service_version']]))} "
        f"({each['failed']} of {each['deliveries']})"
        for each in problem["versions"]
    ]
    return {
        **{status: problem["by_work_status"].get(status, 0) for status in WORST_FIRST},
        "dead_letter_queues": " ".join(problem["dead_letter_queues"]),
        "versions": ", ".join(versions),
    }


PROBLEMS = CsvTable(
    "problems",
    (
        *("id", "team", "kind", "severity", "status", "code", "error_type", "error_location", "queue"),
        *("region", "account", "dead_letter_queues", "title", "next_step", "first_seen", "last_seen"),
        *("messages", *WORST_FIRST, "succeeded_twice", "blocked", "exact", "versions", "as_of", "deadline"),
        *("aws_messages", "redriven", "succeeded_dead_letters"),
    ),
    _flat_problem,
)
MESSAGES = _message_table()
DUPLICATES = _message_table("reasons")._replace(
    grouped=CsvTable(
        "values",
        (
            *("key", "value", "team", "queue", "region", "account"),
            *("messages", "exact", "first_seen", "last_seen", "message_ids"),
        ),
        lambda item: {"message_ids": " ".join(item["message_ids"])},
    )
)
STUCK = _message_table("age_s", "age_across_clocks")
QUEUES = CsvTable(
    "queues",
    (
        *(
            "name",
            "region",
            "account",
            "team",
            "sent",
            "received",
            "deleted",
            "redelivered",
            "succeeded_twice",
        ),
        *("dead_lettered", "stuck", "possibly_processed_twice", "failed_sends", "failed_polls", "lost_spans"),
        *("oldest_age_s", "oldest_message_id", *_PERCENTILES, "last_polled"),
        *("health", "health_reason", "failed", "lost", "lost_exact"),
        *(*(f"aws_{name}" for name in _AWS_FIELDS), "aws_only", "needs_sdk"),
    ),
    _flat_queue,
)
TRACES = CsvTable(
    "traces",
    (
        *(
            "trace_id",
            "team",
            "start",
            "service",
            "name",
            "operation",
            "environment",
            "duration_ms",
            "status",
        ),
        *("root_status", "http_method", "http_status_code", "span_count", "error_count", "step_count"),
        *("services", "tags", "completeness", "records_lost", "records_shed", "missing_parents", "truncated"),
    ),
    _flat_trace,
)
OPERATIONS = CsvTable(
    "operations",
    (
        *(
            "team",
            "service_name",
            "operation",
            "trace_count",
            "error_count",
            "error_rate",
            "p50_ms",
            "p95_ms",
        ),
        "last_seen",
    ),
)
