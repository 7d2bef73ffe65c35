"""`trailbeam traces get`: how the trace ended and where it failed, then its tree, messages and logs."""

from trailbeam_server.cli.client import Json
from trailbeam_server.cli.commands.trace_fetching import FetchedTrace
from trailbeam_server.timeline.model.times import duration

from ..summaries import tags_of
from ..text import Console, count
from .tree import Tree, clipped

MAX_CAUSES = 5
MAX_MESSAGES = 10


def describe_recording(trace: Json) -> str:
    recording = trace["display"]["recording"]
    sentences = [f"{recording['label']}.", recording["meaning"], *trace["display"].get("gaps", ())]
    if lost := trace["coverage"]["service_loss_24h"]:
        sentences.append(f"In the last day {trace['service']} reported {count(lost, 'lost record')}.")
    return " ".join(sentences)


def _print_heading(console: Console, trace: Json) -> None:
    console.paragraph(f"{trace['name']} in {trace['service']} {trace['display']['ending']}.", "bold")
    console.line()
    steps = f" ({count(trace['step_count'], 'step')})" if trace["step_count"] else ""
    doubtful = trace["display"]["recording"]["tone"] != "plain"
    for label, text, style in (
        ("Trace", trace["trace_id"], ""),
        ("Began", trace["start"], ""),
        ("Spans", f"{trace['span_count']:,}{steps} in {', '.join(trace['services'])}", ""),
        ("Tags", " ".join(tags_of(trace)), ""),
        ("Recording", describe_recording(trace), "finding" if doubtful else ""),
    ):
        if text:
            console.paragraph(text, style, [(f"  {label:11}", "dim")], " " * 13)


def _innermost_open(spans: list[Json]) -> list[Json]:
    innermost: list[Json] = []
    open_depth = -1  # the depth of the latest open span, while the walk is inside it
    for span in spans:
        if span["depth"] <= open_depth:
            open_depth = -1
        if span.get("in_flight"):
            innermost[len(innermost) - (open_depth >= 0) :] = [span]
            open_depth = span["depth"]
    return innermost


def _print_causes(console: Console, fetched: FetchedTrace) -> None:
    failures = []
    for group in fetched.origins:
        error = ": ".join(filter(None, [group["error_type"], clipped(group["message"] or "")]))
        times = f" ({group['count']:,} times)" if group["count"] > 1 else ""
        failures.append(
            f"{group['span_name']} in {group['service']}{times}" + (f": {error}" if error else "")
        )
    still_open = [
        f"{span['name']} in {span['service']} had run for {duration(span['duration_ns'])} when last reported"
        for span in _innermost_open(fetched.trace["spans"])
    ]
    for label, style, causes in (("FAILED", "bad", failures), ("OPEN", "doubt", still_open)):
        if causes:
            console.line()
        for cause in causes[:MAX_CAUSES]:
            console.paragraph(cause, lead=[(f"{label:8}", style)], hang=" " * 8)
        if causes[MAX_CAUSES:]:
            console.line(" " * 8, ("and more: --errors --all lists them", "dim"))


def _print_messages(console: Console, fetched: FetchedTrace) -> None:
    messages = fetched.trace["messages"]
    shown = messages if fetched.everything else messages[:MAX_MESSAGES]
    rows = [
        [each["message_id"], each["queue"] or "", "" if each["stored"] else "not stored"] for each in shown
    ]
    console.line()
    console.line(("Messages", "bold"), ("  open one with: trailbeam show MESSAGE_ID", "dim"))
    console.table([["MESSAGE ID", "QUEUE", ""], *rows], indent="  ")
    if len(shown) < len(messages):
        console.line((f"  and {len(messages) - len(shown):,} more (--all lists them)", "dim"))
    if fetched.trace["messages_truncated"]:
        console.line(("  The trace touched more messages than the server lists.", "dim"))


def _print_logs(console: Console, fetched: FetchedTrace) -> None:
    console.line()
    console.line(("Logs", "bold"))
    for log in fetched.logs:
        at = duration(int(log["time_unix_nano"]) - int(fetched.trace["start_unix_nano"]))
        body = log["body"] if fetched.full else clipped(log["body"])
        console.paragraph(
            f"{log['severity']} {log['service']}: {body}", lead=[(f"{at:>8}  ", "dim")], hang=" " * 12
        )
    if (more := fetched.trace["log_count"] - len(fetched.logs)) > 0:
        console.line((f"  and {more:,} more (--all lists them)", "dim"))


def _print_hints(console: Console, fetched: FetchedTrace) -> None:
    slots = [
        slot
        for step in fetched.steps.values()
        for attempt in step["attempts"]
        for slot in attempt.get("slots", {}).values()
    ]
    hints = []
    if not fetched.shown:
        hints.append("No span matches.")
    elif len(fetched.shown) < len(fetched.trace["spans"]) and not fetched.everything:
        hints.append("--all folds nothing; --match and --errors choose spans.")
    if slots and all(slot["state"] == "not_captured" for slot in slots):
        hints.append("No values were captured: see capture=True on @trailbeam.step.")
    elif slots and not fetched.full:
        hints.append("Values are previews: --full gives them whole.")
    if omitted := sum(step.get("attempts_omitted", 0) for step in fetched.steps.values()):
        hints.append(f"The values of {omitted:,} earlier attempts are left out.")
    if hints:
        console.line()
        console.paragraph(" ".join(hints), "dim")


def print_trace(console: Console, fetched: FetchedTrace) -> None:
    _print_heading(console, fetched.trace)
    _print_causes(console, fetched)
    console.line()
    Tree(console, fetched).print()
    if fetched.trace["messages"]:
        _print_messages(console, fetched)
    if fetched.logs:
        _print_logs(console, fetched)
    _print_hints(console, fetched)
