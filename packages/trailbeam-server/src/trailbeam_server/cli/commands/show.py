"""`trailbeam show`: the answer, the findings, then the recorded steps."""

import shlex
from typing import Annotated

import typer

from .. import options
from ..client import DEFAULT_ENDPOINT, Client, Json, Refusal
from ..render.formats import print_json
from ..render.steps import print_steps, step_number
from ..render.summaries import deliveries_of, status_of, tags_of
from ..render.text import TONES, Console

MAX_EVIDENCE = 12
MAX_RELATED = 5
MAX_TRACES = 8


def _print_heading(console: Console, timeline: Json) -> None:
    route = " -> ".join(dict.fromkeys([timeline["source_queue"], timeline["current_queue"]]))
    place = ", ".join(filter(None, [timeline["region"], timeline["account"]]))
    status = status_of(timeline)
    # Stock spans show no deliveries, so "0 deliveries" would mislead.
    if timeline["deliveries"] or not any(event["type"] == "observed" for event in timeline["events"]):
        status += f"; {deliveries_of(timeline)}"
    has_journey = not timeline["send_observed"] or any(
        each["reason"] != "same_invocation" for each in timeline["related"]
    )
    console.paragraph(timeline["answer"], "bold")
    console.line()
    for label, text, style in (
        ("Message", timeline["message_id"], ""),
        ("Queue", f"{route} ({place})" if place else route, ""),
        ("Origin", timeline["origin"] and timeline["origin"]["text"], ""),
        ("Status", status, TONES[timeline["display"]["tone"]]),
        ("Problem", timeline["problem_id"] and f"trailbeam problems {timeline['problem_id']}", ""),
        ("Journey", has_journey and f"trailbeam journey {shlex.quote(timeline['message_id'])}", ""),
        ("Tags", " ".join(tags_of(timeline)), ""),
    ):
        if text:
            console.paragraph(text, style, lead=[(f"  {label:9}", "dim")], hang=" " * 11)


def _print_finding(console: Console, finding: Json) -> None:
    certainty, steps = finding["certainty"], [step_number(each) for each in finding["events"]]
    if len(steps) > MAX_EVIDENCE:
        steps = [*steps[: MAX_EVIDENCE - 1], "...", steps[-1]]
    console.line()
    lead = [(f"{certainty.upper():9}", "bad" if certainty == "proven" else "doubt")]
    console.paragraph(f"{finding['title']} ({finding['code']})", "bold", lead, hang=" " * 9)
    evidence = f" Evidence: step{'s' * (len(steps) > 1)} {', '.join(steps)}." if steps else ""
    console.paragraph(finding["message"] + evidence, hang="  ")
    console.paragraph(finding["next_step"], lead=[("  Next: ", "good")], hang=" " * 8)


def _print_related(console: Console, related: list[Json], everything: bool) -> None:
    shown = related if everything else related[:MAX_RELATED]
    console.line()
    console.line(("Related messages", "bold"))
    rows = [[each["message_id"], each["queue"] or "", each["display"]["label"]] for each in shown]
    notes = [[(f"{each['detail']} ({each['certainty']})", "dim")] for each in shown]
    console.table([["MESSAGE ID", "QUEUE", "STATUS"], *rows], notes=notes, indent="  ")
    if len(shown) < len(related):
        console.line((f"  and {len(related) - len(shown):,} more (--all lists them)", "dim"))


def _trace_rows(timeline: Json) -> list[list[str]]:
    """Return a table row for each stored trace of the send or of a delivery, in the timeline's order."""
    trees = {each["number"]: each["call_trees"] for each in timeline["delivery_details"]}
    traces: dict[tuple[str, str], str] = {}
    for event in timeline["events"]:
        if span := event.get("span"):
            number = event.get("delivery")
            of = f"delivery {number}" if number else "the send" if event["type"] == "sent" else event["id"]
            for tree in trees.pop(number, ()):
                traces[of, tree["trace_id"]] = "call tree"
            if span.get("trace_stored"):
                traces.setdefault((of, span["trace_id"]), "")
    return [[*key, what] for key, what in traces.items()]


def _print_traces(console: Console, rows: list[list[str]], everything: bool) -> None:
    if len(rows) > MAX_TRACES and not everything:
        kept = MAX_TRACES // 2
        rows[kept:-kept] = [["...", f"{len(rows) - 2 * kept:,} more (--all lists them)", ""]]
    console.line()
    console.line(("Traces", "bold"), ("  open one with: trailbeam traces get TRACE_ID", "dim"))
    console.table([["OF", "TRACE ID", ""], *rows], indent="  ")


def print_timeline(console: Console, timeline: Json, everything: bool) -> None:
    _print_heading(console, timeline)
    for finding in timeline["findings"]:
        _print_finding(console, finding)
    if not timeline["details_erased"]:
        console.line()
        print_steps(console, timeline, everything)
    if traces := _trace_rows(timeline):
        _print_traces(console, traces, everything)
    if timeline["related"]:
        _print_related(console, timeline["related"], everything)
    if timeline["notices"]:
        console.line()
    for notice in timeline["notices"]:
        console.paragraph(notice["message"], lead=[("Note: ", "doubt")], hang=" " * 6)


def show(
    message_id: Annotated[str, typer.Argument(metavar="MESSAGE_ID", help="SQS's MessageId.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Fold nothing, and give the times and counts behind each order.")
    ] = False,
    lambda_timeout: Annotated[
        str | None,
        typer.Option("--lambda-timeout", metavar="DURATION", help="How long an invocation may run."),
    ] = None,
    as_json: options.AsJson = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Say what happened to one message, and why."""
    if not message_id.strip():
        raise typer.BadParameter("it is empty", param_hint="MESSAGE_ID")
    with Client(endpoint, token, team) as client:
        try:
            fetch = client.whole_timeline if everything else client.timeline
            timeline = fetch(message_id, {"lambda_timeout_s": lambda_timeout})
        except Refusal as refusal:
            if refusal.status == 404:
                refusal.message += (
                    f"; if it is a tag's value: trailbeam find {shlex.quote(message_id.strip())}"
                )
            raise
    if as_json:
        print_json(timeline)
    else:
        print_timeline(Console(), timeline, everything)
