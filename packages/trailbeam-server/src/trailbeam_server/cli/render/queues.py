"""The table of queues, and one queue in full."""

from collections import Counter

from ..client import Json
from .text import Console, Piece, ago, count, label_piece, seconds

FIGURES = {
    "sent": "SENT",
    "received": "RECV",
    "deleted": "DELETED",
    "redelivered": "AGAIN",
    "succeeded_twice": "TWICE",
    "dead_lettered": "DLQ",
    "stuck": "STUCK",
}
LEGEND = (
    "RECV: received. AGAIN: redelivered. TWICE: succeeded twice. DLQ: moved, or probably. "
    "STUCK and OLDEST are as of now."
)
AWS_LEGEND = "IN SQS: AWS's approximate count."
AWS_COUNTS = {"visible": "VISIBLE", "in_flight": "IN FLIGHT", "delayed": "DELAYED"}
TROUBLE_FIGURES = ("possibly_processed_twice", "failed_sends", "failed_polls", "lost_spans")


def _location(report: Json) -> str:
    return ", ".join(filter(None, [report["region"], report["account"], report["team"]]))


def _troubles(report: Json) -> list[str]:
    troubles = [
        f"{figure.replace('_', ' ')}: {report[figure]:,}" for figure in TROUBLE_FIGURES if report[figure]
    ]
    for consumer in report["failing_consumers"]:
        name, error = consumer["service_name"] or "an unnamed service", consumer["error_type"] or "an error"
        troubles.insert(0, f"polls by {name} fail with {error}, last {ago(consumer['last_failed'])}")
    for group in report["blocked_groups"]:
        holder = f", held by {group['held_by']}" if group["held_by"] else ""
        amount = ("" if group["waiting_exact"] else "at least ") + count(group["waiting"], "message")
        troubles.append(f"{amount} blocked behind {group['blocker']}{holder}")
    if not report["blocked_groups_exact"]:
        troubles.insert(0, f"at least {count(len(report['blocked_groups']), 'FIFO group')} blocked")
    for group in report["dead_letters"]:
        amount = ("probably " if group["probable"] else "") + count(group["messages"], "dead letter")
        troubles.append(
            f"{amount} from {group['source_queue']}: {report['display']['causes'][group['cause']]}"
        )
    return troubles


def _health(report: Json) -> Piece:
    _, style = label_piece(report["display"]["health"])
    # The row of a queue that only AWS knows already says why its health is unknown.
    is_evident = report["health"] == "ok" or (report["aws_only"] and report["health"] == "unknown")
    return "" if is_evident else report["health_reason"], style


def _aws_count(report: Json, *names: str) -> str:
    aws = report["aws"]
    if not (aws and aws["as_of"]):
        return "-"
    return f"{sum(aws[name] for name in names):,}" + (" (old)" if aws["stale"] else "")


def _aws_cells(report: Json) -> list[str]:
    kind = "dead-letter queue" if report["is_dead_letter_queue"] else ""
    counts = (_aws_count(report, name) for name in AWS_COUNTS)
    return [*counts, "needs the SDK" if report["needs_sdk"] else kind]


def _recorded_cells(report: Json) -> list[str]:
    figures = [f"{report[figure]:,}" for figure in FIGURES]
    figures[-1] += "" if report["stuck_counts"]["exact"] else "+"
    return [*figures, seconds(report["oldest"]["age_s"]) if report["oldest"] else "-"]


def _failures(report: Json) -> Piece:
    failed = count(report["failed"], "failed delivery", "failed deliveries") if report["failed"] else ""
    lost = count(report["lost"], "message") + " lost" if report["lost"] or not report["lost_exact"] else ""
    return ", ".join(filter(None, [failed, lost if report["lost_exact"] else f"at least {lost}"])), "finding"


def _print_table(console: Console, reports: list[Json], queues_by_name: Counter[str]) -> None:
    """Prints queues that all have records, or all have none."""
    aws_only = reports[0]["aws_only"]
    with_total = not aws_only and any(report["aws"] for report in reports)
    headings = [*AWS_COUNTS.values(), ""] if aws_only else [*FIGURES.values(), "OLDEST"]
    rows, notes = [["QUEUE", "HEALTH", *headings, *(["IN SQS"] if with_total else [])]], []
    for report in reports:
        cells = _aws_cells(report) if aws_only else _recorded_cells(report)
        total = [_aws_count(report, *AWS_COUNTS)] if with_total else []
        rows.append([report["name"], report["health"], *cells, *total])
        troubles = _troubles(report)
        if len(troubles) > 3:
            troubles[2:] = [f"and {len(troubles) - 2} more"]
        place = _location(report) if queues_by_name[report["name"]] > 1 else ""
        notes.append(
            [
                (place, "dim"),
                _health(report),
                ("deleted from AWS" if report["aws"] and report["aws"]["deleted_at"] else "", "dim"),
                _failures(report),
                *((trouble, "finding") for trouble in troubles),
            ]
        )
    console.table(rows, right=range(2, len(rows[0]) - aws_only), notes=notes)


def print_queue_tables(console: Console, answer: Json) -> None:
    reports = answer["queues"]
    queues_by_name = Counter(report["name"] for report in reports)
    if recorded := [report for report in reports if not report["aws_only"]]:
        _print_table(console, recorded, queues_by_name)
        console.line()
        period = " to ".join(answer[end][:16].replace("T", " ") for end in ("from", "to"))
        aws_legend = f" {AWS_LEGEND}" if any(report["aws"] for report in recorded) else ""
        console.paragraph(f"Messages from {period} UTC. {LEGEND}{aws_legend}", "dim")
    if unrecorded := [report for report in reports if report["aws_only"]]:
        if recorded:
            console.line()
        _print_table(console, unrecorded, queues_by_name)
        console.line()
        console.paragraph(
            "No SDK records these queues, so Trailbeam has only their settings and any counts from AWS.",
            "dim",
        )
    doubted = [report for report in reports if report["aws"] and not report["aws"]["deleted_at"]]
    if old := [
        report["aws"]["as_of"] for report in doubted if report["aws"]["as_of"] and report["aws"]["stale"]
    ]:
        console.paragraph(
            f"Counts marked old were read {ago(max(old))} or earlier, and nothing is concluded from them. "
            "Keep `trailbeam sync --every 60s` running.",
            "doubt",
        )
    if unread := sorted({each["action"] for report in doubted for each in report["aws"]["unread"]}):
        console.paragraph(f"`trailbeam sync` got no full answer to {', '.join(unread)}.", "doubt")


def _as_consumer(client: Json) -> str:
    notes = ""
    if deliveries := client.get("deliveries"):
        notes += f", first seen {ago(client['first_seen'])}: {count(deliveries, 'delivery', 'deliveries')}"
        notes += f", {client['failed']:,} failed"
    if spans := client.get("process_spans"):
        notes += f"; {count(spans, 'process span')}, {client['failed_process_spans']:,} failed"
    if client.get("last_error_at"):
        notes += f"; a poll failed {ago(client['last_error_at'])} with {client['last_error'] or 'an error'}"
    return notes


def _clients(clients: list[Json], verb: str) -> list[str]:
    return [
        " ".join(filter(None, [client["service_name"] or "(unnamed)", client["service_version"]]))
        + f", last {'seen in a stock span' if client['observed'] else verb} {ago(client['last_seen'])}"
        + _as_consumer(client)
        for client in clients
    ] or [f"none has {verb} successfully, as far as the records show"]


def _timing(timing: Json) -> list[str]:
    if not timing["count"]:
        return []
    ranks = ", ".join(f"{rank} {seconds(timing[f'{rank}_ms'] / 1000)}" for rank in ("p50", "p95", "p99"))
    return [f"{ranks} ({count(timing['count'], 'message')})"]


def _aws_counts(aws: Json | None) -> list[str]:
    if not (aws and aws["as_of"]):
        return []
    counts = ", ".join(f"{aws[name]:,} {heading.lower()}" for name, heading in AWS_COUNTS.items())
    return [f"{counts}, read {ago(aws['as_of'])}"]


def print_queue_details(console: Console, report: Json) -> None:
    oldest, display = report["oldest"], report["display"]
    settings = [f"{setting['name']}: {setting['value']}" for setting in display["settings"]]
    console.line()
    console.line((report["name"], "bold"), (f"  {_location(report)}", "dim"))
    for label, texts in {
        "Health": [report["health_reason"]] if not _health(report)[0] else [],
        "In SQS": [*_aws_counts(report["aws"]), *display["aws_notes"]],
        "Waiting": display["waiting_publishes"],
        "Stuck": [f"{group['messages']:,} {group['label'].lower()}" for group in display["stuck"]],
        "Oldest": [f"{oldest['message_id']}, {seconds(oldest['age_s'])} old"] if oldest else [],
        "Trouble": _troubles(report),
        "Wait": _timing(report["wait"]),
        "Handling": _timing(report["handling"]),
        "Producers": _clients(report["producers"], "sent"),
        "Consumers": _clients(report["consumers"], "polled"),
        "Polls": [f"{report['polls']:,}, {report['empty_polls']:,} of them empty"] if report["polls"] else [],
        "Purged": [ago(report["last_purged"])] if report["last_purged"] else [],
        "Settings": settings or ["unknown; run `trailbeam sync`"],
    }.items():
        for number, text in enumerate(texts):
            console.paragraph(text, lead=[(f"  {'' if number else label:11}", "dim")], hang=" " * 13)
