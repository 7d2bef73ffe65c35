"""Traces and operations as tables."""

from trailbeam_server.cli.client import Json
from trailbeam_server.cli.render.lists import MORE

from ..summaries import few_tags_of
from ..text import Console, Piece, ago, count, milliseconds, remark


def _notes(trace: Json) -> list[Piece]:
    facts = [f"{trace['name']} in {trace['service']}", " ".join(few_tags_of(trace))]
    if code := trace.get("http_status_code"):
        facts.insert(1, f"HTTP {code}")
    if matched := trace.get("matched_span"):
        facts.insert(
            0, f"{milliseconds(matched['duration_ms'])} for {matched['name']} in {matched['service']}"
        )
    failed = f", {trace['error_count']:,} failed" if trace["error_count"] else ""
    facts.append(count(trace["span_count"], "span") + failed)
    return [("; ".join(filter(None, facts)), "dim"), (" ".join(trace["display"].get("gaps", ())), "finding")]


def print_traces(answer: Json, by_tag: bool) -> None:
    traces = answer["traces"]
    if traces:
        rows = [
            [
                each["trace_id"],
                each["display"]["label"],
                milliseconds(each.get("duration_ms")),
                ago(each["start"]),
            ]
            for each in traces
        ]
        Console().table(
            [["TRACE ID", "STATUS", "TOOK", "BEGAN"], *rows], {2, 3}, [_notes(each) for each in traces]
        )
    else:
        nothing = "No trace matches."
        if by_tag:
            nothing += " A trace has only the tags of trailbeam.tag(); `trailbeam find` searches messages."
        if not answer["keep_traces"]:
            ignored = count(answer["ignored_spans"], "other span")
            nothing += f" This server keeps only call trees, and has ignored {ignored}."
            nothing += " `trailbeam serve --keep-traces` stores them."
        Console().paragraph(nothing)
    if answer["more"]:
        remark(MORE)
    remark_on_order(answer)


def remark_on_order(answer: Json) -> None:
    if since := answer.get("counted_from"):
        remark(f"The range holds too many traces to sort, so these are the slowest since {since[:19]}Z.")


def _errors(row: Json) -> str:
    if not row["error_count"]:
        return "0"
    # Rounding must not make a few errors none, nor most of them all.
    percent = 100 * row["error_rate"]
    share = "<1" if percent < 1 else ">99" if 99 < percent < 100 else f"{percent:.0f}"
    return f"{row['error_count']:,} ({share}%)"


def print_operations(answer: Json) -> None:
    operations, console = answer["operations"], Console()
    period = _period(answer)
    if operations:
        teams = len({row["team"] for row in operations}) > 1
        rows = [
            [
                f"{row['trace_count']:,}",
                _errors(row),
                milliseconds(row["p50_ms"]),
                milliseconds(row["p95_ms"]),
                ago(row["last_seen"]).removesuffix(" ago"),
                f"{row['operation']} ({row['team'] + '/' if teams else ''}{row['service_name']})",
            ]
            for row in operations
        ]
        console.table([["TRACES", "ERRORS", "P50", "P95", "LAST", "OPERATION (SERVICE)"], *rows], range(5))
        console.line()
        console.paragraph(f"Traces that began {period}.", "dim")
    else:
        console.paragraph(f"No trace matches {period}; --since changes that.")
    remark_on_operations(answer)


def _period(answer: Json) -> str:
    return f"from {(answer['counted_from'] or answer['from'])[:19]}Z to {answer['to'][:19]}Z"


def remark_on_operations(answer: Json) -> None:
    """Says what the figures leave out."""
    operations, period = answer["operations"], _period(answer)
    for note in answer["notes"]:
        remark(note)
    if answer["counted_from"]:
        remark(f"These figures are {period}.")
    if answer["high_cardinality_truncated"]:
        remark(
            f"These are {len(operations)} of {answer['operation_count']:,} operations; a filter narrows them."
        )
    if rootless := answer["traces_without_root"]:
        remark(f"Not counted: {count(rootless, 'trace')} without a root span.")
