"""`trailbeam stuck`: the urgent messages one by one, and the others as counts for each queue."""

from collections import Counter, defaultdict

import typer

from trailbeam_server.timeline.response.labels import STUCK_GROUPS, STUCK_REASONS, stuck_filters

from .. import options
from ..client import DEFAULT_ENDPOINT, Client, Json
from ..filter_options import with_filters
from ..render.caveats import print_caveats
from ..render.formats import check_one_format
from ..render.lists import MORE, print_csv_list, print_list
from ..render.namesakes import Placed, distinct_names, placed
from ..render.summaries import print_summaries
from ..render.text import Console, count, remark, seconds

MAX_COUNTED = 5000
MAX_LOST = 100
MAX_LESS_URGENT = 50
MAX_TROUBLED = 5


def _less_urgent_by_counts(reports: list[Json]) -> list[tuple[Placed, Counter[str], bool]]:
    """Return each queue, its less urgent messages by label, and whether those counts are exact."""
    lines = []
    for report in reports:
        counts = {
            each["label"]: each["messages"]
            for each in report["display"]["stuck"]
            if not each["needs_attention"]
        }
        lines.append((placed(report["name"], report), Counter(counts), report["stuck_counts"]["exact"]))
    return lines


def _less_urgent_by_listing(client: Client, filters: Json) -> list[tuple[Placed, Counter[str], bool]]:
    """Return the same by listing the messages, because a queue's report cannot apply filters."""
    answer = client.messages("/api/stuck", filters | stuck_filters(needs_attention=False), MAX_COUNTED)
    by_queue: dict[Placed, Counter[str]] = defaultdict(Counter)
    for summary in answer["messages"]:
        by_queue[placed(summary["current_queue"], summary)][STUCK_REASONS[summary["stuck_reason"]].label] += 1
    return [(name, counts, not answer["more"]) for name, counts in sorted(by_queue.items())]


def _print_lost(client: Client, console: Console, filters: Json) -> None:
    """Mention recent lost work. Its messages have left SQS, so "nothing is stuck" would hide it."""
    answer = client.messages("/api/messages", filters | {"work_status": "lost", "from": "24h"}, MAX_LOST)
    if messages := answer["messages"]:
        amount = ("at least " if answer["more"] else "") + count(len(messages), "message")
        advice = f": {amount} in the last 24 hours; see `trailbeam find --work-status lost`"
        console.paragraph(advice, lead=[("Work lost", "bad")])
        console.line()


def _print_trouble(console: Console, reports: list[Json]) -> None:
    """Name the queues in trouble. Behind a stopped consumer, every message is merely waiting."""
    troubled = [report for report in reports if report["health"] == "trouble"]
    names = distinct_names(placed(report["name"], report) for report in reports)
    for report in troubled[:MAX_TROUBLED]:
        name = names[placed(report["name"], report)]
        console.paragraph(report["health_reason"], lead=[(f"{name}: ", "bad")], hang="  ")
    if more := len(troubled[MAX_TROUBLED:]):
        console.paragraph(f"And {count(more, 'more queue')} in trouble; see `trailbeam queues`.")
    if troubled:
        console.line()


def _print_triage(client: Client, filters: Json, limit: int | None) -> None:
    queue = filters.get("queue")
    reports = client.queues({"queue": queue, "series": "false"})["queues"]
    urgent = {
        group.label: client.messages("/api/stuck", filters | group.filters, limit)
        for group in STUCK_GROUPS.values()
        if group.needs_attention
    }
    caveats = urgent["Failing"]["caveats"]
    for unknown in (each for each in caveats if each["code"] == "unknown_queue"):
        # "Nothing is stuck" would be a dangerous answer to a typing mistake.
        nearest = unknown["nearest"]
        guess = "" if nearest in (None, unknown["queue"]) else f" (did you mean {nearest}?)"
        raise typer.TyperException(
            f"nothing is recorded for the queue {queue or unknown['queue']!r}{guess}; "
            "`trailbeam queues` lists them"
        )
    narrowed = bool(filters.keys() - {"queue"})
    lines = _less_urgent_by_listing(client, filters) if narrowed else _less_urgent_by_counts(reports)
    names = distinct_names(queue for queue, _, _ in lines)
    lines = [line for line in lines if line[1]]
    if unlisted := len(lines[MAX_LESS_URGENT:]):
        lines = sorted(lines, key=lambda line: -line[1].total())[:MAX_LESS_URGENT]
    rows = [
        [
            names[its_queue],
            ("" if whole else "at least ")
            + ", ".join(f"{n:,} {why.lower()}" for why, n in counts.most_common()),
        ]
        for its_queue, counts, whole in lines
    ]
    console = Console()
    if not narrowed:
        _print_lost(client, console, filters)
        _print_trouble(console, reports)
    age = f"older than {seconds(urgent['Failing']['older_than_s'])}"
    for title, answer in urgent.items():
        if messages := answer["messages"]:
            amount = ("the oldest " if answer["more"] else "") + count(len(messages), "message")
            console.line((title, "bad"), f": {amount}")
            print_summaries(console, messages)
            console.line()
    if not any(answer["messages"] for answer in urgent.values()):
        verdict = "is failing, dead-lettered or overdue" if rows else "is stuck"
        if caveats:
            console.paragraph(f"The records show no message {age} that {verdict}, but that is no all-clear.")
        else:
            console.paragraph(f"No message {age} {verdict}.")
        if not rows:
            print_caveats(console, caveats)
            return
        console.line()
    if rows:
        console.line(("Less urgent", "bold"), ": list them with --reason")
        console.table([["QUEUE", "MESSAGES"], *rows])
        if unlisted:
            console.paragraph(f"And on {count(unlisted, 'more queue')}; see `trailbeam queues`.")
        console.line()
    young = "" if "older_than_s" in filters else ", and dead letters of any age"
    console.paragraph(f"These are the messages {age}{young}; --older-than changes that.", "dim")
    print_caveats(console, caveats)
    if any(answer["more"] for answer in urgent.values()):
        remark(MORE)


@with_filters("stuck")
def stuck(
    *,
    filters: Json,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """List messages that are not deleted, the urgent ones first."""
    check_one_format(as_json, as_csv)
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv:
            print_csv_list(client.csv_listing("/api/stuck", filters, most))
        # The overview sets these two filters itself, for each of its sections.
        elif as_json or filters.keys() & {"stuck_reason", "visibility_expired"}:
            answer = client.messages("/api/stuck", filters, most)
            nothing = f"No message older than {seconds(answer['older_than_s'])} is stuck for that reason."
            print_list(answer, as_json, nothing)
        else:
            _print_triage(client, filters, most)
