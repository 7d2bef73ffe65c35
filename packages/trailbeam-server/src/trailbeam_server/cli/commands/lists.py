"""`trailbeam find`, `stuck` and `duplicates`."""

import shlex
from collections import Counter, defaultdict
from typing import Annotated

import typer

from trailbeam_server.lists.repeated_work import answer_about
from trailbeam_server.timeline.response.labels import STUCK_GROUPS, STUCK_REASONS, stuck_filters

from .. import options
from ..client import DEFAULT_ENDPOINT, MAX_PAGE, Client, CsvRows, Json, Refusal
from ..filter_options import with_filters
from ..render.caveats import print_caveats
from ..render.formats import check_one_format, print_csv, print_json
from ..render.journeys import print_journey
from ..render.namesakes import Placed, distinct_names, placed
from ..render.summaries import print_summaries
from ..render.text import Console, ago, count, remark, seconds
from ..searching import print_match, tag_hashes

MAX_COUNTED = 5000
MAX_IDS = 4
MAX_LOST = 100
MAX_CALM = 50
MAX_TROUBLED = 5
NONE_IN_THE_RECORDS = "Found none, but that is no all-clear."
MORE = "There may be more: raise --limit, or pass --all."


def _print_list(answer: Json, as_json: bool, nothing: str) -> None:
    if as_json:
        print_json(answer)
        return
    console, match = Console(), answer["match"]
    print_match(console, match)
    if answer["messages"]:
        print_summaries(console, answer["messages"])
    elif not match or match["found"]:
        console.paragraph(NONE_IN_THE_RECORDS if answer["caveats"] else nothing)
    print_caveats(console, answer["caveats"])
    if answer["more"]:
        remark(MORE)


def print_csv_list(table: CsvRows) -> None:
    print_csv(table)
    if table.more:
        remark(MORE)


@with_filters("messages")
def find(
    value: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="A tag's value, KEY=VALUE, any ID, or a page's URL."),
    ] = None,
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
    """Find messages by tag, queue or finding, latest first."""
    check_one_format(as_json, as_csv)
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty; leave it out to list every message", param_hint="VALUE")
    for option in ("tag_value", "q"):
        if value and option in filters:
            raise typer.BadParameter(f"pass it or --{option.replace('_', '-')}, not both", param_hint="VALUE")
    asked = {"q": value} | filters | tag_hashes(value or filters.get("tag_value") or filters.get("q"))
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv:
            print_csv_list(client.csv_listing("/api/messages", asked, most))
            return
        answer = client.messages("/api/messages", asked, most)
        if value and not as_json and answer["match"]["found"] and filters.keys() <= {"tag_key"}:
            _print_found(client, answer, asked)
        else:
            _print_list(answer, as_json, "No message matches.")


def _print_found(client: Client, answer: Json, asked: Json) -> None:
    """Prints a search's messages, and what their list cannot show: a publish, or a copy that is missing."""
    try:
        journey = None if answer["more"] else client.get("/api/journey", asked)
    except Refusal as refusal:
        if refusal.status not in (400, 404):
            raise
        journey = None
    console, match, typed = Console(), answer["match"], shlex.quote(asked["q"].strip())
    if journey and not answer["messages"]:
        print_match(console, match)
        print_journey(console, journey, everything=False)
        return
    traces = f"get {match['trace_id']}" if match["trace_stored"] else f"list {typed}"
    _print_list(answer, False, f"No message has it. For its traces: trailbeam traces {traces}")
    if journey and any(node["type"] in ("publish", "missing") for node in journey["nodes"]):
        console.line()
        console.paragraph(journey["answer"], "bold")
        console.paragraph(f"For the whole tree: trailbeam journey {typed}", "dim")


@with_filters("duplicates")
def duplicates(
    *,
    by: Annotated[
        str | None,
        typer.Option(
            "--by", metavar="KEY", help="List this tag's values that succeeded in several messages."
        ),
    ] = None,
    filters: Json,
    limit: options.Limit = 100,
    no_limit: options.NoLimit = False,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """List messages that were delivered more than once, or with --by, work that was done twice."""
    check_one_format(as_json, as_csv)
    if by is not None and not by.strip():
        raise typer.BadParameter("it is empty; give a tag's key, such as order_id", param_hint="--by")
    asked = filters | {"by": by} | tag_hashes(filters.get("tag_value"))
    most = None if no_limit else limit
    with Client(endpoint, token, team) as client:
        if as_csv and by and most:
            print_csv_list(client.csv_page("/api/duplicates", asked | {"limit": min(most, MAX_PAGE)})[0])
        elif as_csv:
            print_csv_list(client.csv_listing("/api/duplicates", asked, most))
        elif by:
            _print_repeated_work(_repeated_work(client, asked, most), as_json)
        else:
            _print_list(client.messages("/api/duplicates", asked, most), as_json, "No duplicates found.")


def _repeated_work(client: Client, asked: Json, limit: int | None) -> Json:
    """Reads one page, or with no limit every page. A page examines a fixed number of messages."""
    asked = asked | {"limit": min(limit or MAX_PAGE, MAX_PAGE)}
    answer = client.get("/api/duplicates", asked)
    while limit is None and answer["next_cursor"]:
        page = client.get("/api/duplicates", asked | {"cursor": answer["next_cursor"]})
        sums = {name: answer[name] + page[name] for name in ("values", "examined", "undecided")}
        answer = page | sums | {"exact": answer["exact"] and page["exact"]}
        found = len({each["value"] for each in answer["values"]})
        answer["answer"] = answer_about(answer["by"], found, answer["examined"], answer["undecided"])
    return answer | {"more": answer["next_cursor"] is not None}


def _print_repeated_work(answer: Json, as_json: bool) -> None:
    if as_json:
        print_json(answer)
        return
    console, values = Console(), answer["values"]
    print_match(console, answer["match"])
    console.paragraph(answer["answer"], "bold")
    if values:
        names = distinct_names(placed(each["queue"], each) for each in values)
        rows = [
            [
                each["value"],
                names[placed(each["queue"], each)],
                f"{each['messages']:,}{'+' * (not each['exact'])}",
                ago(each["last_seen"]),
            ]
            for each in values
        ]
        notes = [[(" ".join(each["message_ids"][:MAX_IDS]), "dim")] for each in values]
        console.line()
        console.table([["VALUE", "QUEUE", "MESSAGES", "LAST SEEN"], *rows], {2, 3}, notes)
    print_caveats(console, answer["caveats"])
    if answer["more"]:
        remark("Pass --all to examine every message.")


def _calm_by_counts(reports: list[Json]) -> list[tuple[Placed, Counter[str], bool]]:
    """Return each queue, its less urgent messages by label, and whether those counts are exact."""
    lines = []
    for report in reports:
        calm = {
            each["label"]: each["messages"]
            for each in report["display"]["stuck"]
            if not each["needs_attention"]
        }
        lines.append((placed(report["name"], report), Counter(calm), report["stuck_counts"]["exact"]))
    return lines


def _calm_by_listing(client: Client, filters: Json) -> list[tuple[Placed, Counter[str], bool]]:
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
        guess = f" (did you mean {unknown['nearest']}?)" * (
            unknown["nearest"] not in (None, unknown["queue"])
        )
        raise typer.TyperException(
            f"nothing is recorded for the queue {queue or unknown['queue']!r}{guess}; "
            "`trailbeam queues` lists them"
        )
    narrowed = bool(filters.keys() - {"queue"})
    lines = _calm_by_listing(client, filters) if narrowed else _calm_by_counts(reports)
    names = distinct_names(queue for queue, _, _ in lines)
    lines = [line for line in lines if line[1]]
    if unlisted := len(lines[MAX_CALM:]):
        lines = sorted(lines, key=lambda line: -line[1].total())[:MAX_CALM]
    rows = [
        [
            names[its_queue],
            ("" if whole else "at least ")
            + ", ".join(f"{n:,} {why.lower()}" for why, n in calm.most_common()),
        ]
        for its_queue, calm, whole in lines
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
            _print_list(answer, as_json, nothing)
        else:
            _print_triage(client, filters, most)
