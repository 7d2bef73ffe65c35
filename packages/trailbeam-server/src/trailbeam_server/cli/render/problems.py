"""Problems in a list, and one problem in full."""

from ..client import Json
from .caveats import print_caveats
from .summaries import print_summaries
from .text import TONES, Console, ago, count, label_piece

MAX_TAGS = 8
MAX_EXAMPLES = 5


def _route(problem: Json) -> str:
    # The problem of a dead-letter queue with several sources is that queue's own.
    targets = [name for name in problem["dead_letter_queues"] if name != problem["queue"]]
    route = " -> ".join(filter(None, [problem["queue"], ", ".join(targets)]))
    place = ", ".join(filter(None, [problem["region"], problem["account"]]))
    return f"{route} ({place})" if place else route


def print_problems(console: Console, problems: list[Json]) -> None:
    for problem in problems:
        severity, style = label_piece(problem["display"]["severity"])
        console.paragraph(problem["title"], lead=[(f"{severity.upper():9}", style)], hang=" " * 9)
        facts = [
            problem["id"],
            _route(problem),
            f"{problem['status']}, last seen {ago(problem['last_seen'])}",
        ]
        console.paragraph("  ".join(facts), "dim", hang=" " * 9)


def print_risks(console: Console, risks: list[Json], counts: Json, per_code: int | None = None) -> None:
    """Prints each risk with its next step, and says how many of each code in `counts` are left out."""
    by_code: dict[str, list[Json]] = {}
    for risk in risks:
        by_code.setdefault(risk["code"], []).append(risk)
    for code, alike in by_code.items():
        for risk in (shown := alike[:per_code]):
            badge, style = label_piece(risk["display"]["severity"])
            console.paragraph(risk["title"], lead=[(f"{badge.upper():9}", style)], hang=" " * 9)
            console.paragraph(risk["next_step"], hang=" " * 9)
            console.paragraph(f"{risk['id']}  {_route(risk)}  {risk['status']}", "dim", hang=" " * 9)
        if (rest := counts.get(code, 0) - len(shown)) > 0:
            more = f"And on {count(rest, 'more queue')}: trailbeam problems --code {code} --all"
            console.paragraph(more, "bold", hang=" " * 9)


def print_problem(console: Console, problem: Json) -> None:
    display = problem["display"]
    console.paragraph(problem["title"], "bold")
    console.line()
    until = f" until {problem['ignored_until']}" if problem["ignored_until"] else ""
    status = f"{display['severity']['label']}, {problem['status']}{until}. {display['reason']}"
    seen = ("Seen", f"first {ago(problem['first_seen'])}, last {ago(problem['last_seen'])}", "")
    figures = [("", f"{each['label']}: {each['value']}", "") for each in display["figures"]]
    for label, text, style in (
        ("Problem", f"{problem['id']} ({problem['code']})", ""),
        ("Queue", _route(problem), ""),
        ("Status", status, TONES[display["severity"]["tone"]]),
        *(figures if problem["kind"] == "risk" else [seen]),
        ("Redrive", display["redriven"], ""),
        ("Count", display["aws"], ""),
        ("Next", problem["next_step"], ""),
    ):
        if text:
            console.paragraph(text, style, lead=[(f"  {label:9}", "dim")], hang=" " * 11)
    if problem["kind"] == "incident" and (versions := problem["versions"]):
        rows = [
            [
                each["service_name"] or "-",
                each["service_version"] or "-",
                f"{each['deliveries']:,}",
                f"{each['failed']:,}",
            ]
            for each in versions
        ]
        attempts = "SENDS" if problem["code"] == "sends_failing" else "DELIVERIES"
        console.line()
        console.table([["SERVICE", "VERSION", attempts, "FAILED"], *rows], right={2, 3})
    if tags := problem["tags"][:MAX_TAGS]:
        console.line()
        console.table([["TAG", "IN PROBLEM", "ON QUEUE", ""], *map(_tag_row, tags)], right={1, 2})
    if problem["succeeded_examples"]:
        console.line()
        console.paragraph(
            "Dead letters that have already succeeded, and would run twice if redriven:", "bold"
        )
        print_summaries(console, problem["succeeded_examples"][:MAX_EXAMPLES])
        options = f"--problem {problem['id']} --work-status dead_lettered --succeeded"
        console.paragraph(f"All of them: trailbeam find {options}", "dim")
    if problem["examples"]:
        console.line()
        print_summaries(console, problem["examples"][:MAX_EXAMPLES])
        console.line()
        console.paragraph(f"All its messages: trailbeam find --problem {problem['id']}", "dim")
    if tree := problem["failed_call_tree"]:
        console.paragraph(f"A failed call tree: trailbeam traces get {tree['trace_id']}", "dim")
    print_caveats(console, problem["caveats"])


def _tag_row(tag: Json) -> list[str]:
    on_queue = "-" if tag["queue_share"] is None else f"{tag['queue_share']:.0%}"
    note = "far more common here" if tag["over_represented"] else ""
    return [f"{tag['key']}={tag['value']}", f"{tag['share']:.0%}", on_queue, note]
