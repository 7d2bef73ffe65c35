"""A message in a list, in a few lines."""

from ..client import Json
from .namesakes import distinct_names, placed
from .text import Console, Piece, ago, count, seconds

MAX_TAGS = 4


def tags_of(summary: Json) -> list[str]:
    return [f"{tag['key']}={tag['value']}" for tag in summary["tags"]]


def deliveries_of(summary: Json) -> str:
    deliveries = count(summary["deliveries"], "delivery", "deliveries")
    successes = summary["successful_deliveries"]
    return f"{deliveries}, {successes:,} successful" if successes > 1 else deliveries


def few_tags_of(summary: Json) -> list[str]:
    tags = tags_of(summary)
    return tags if len(tags) <= MAX_TAGS else [*tags[: MAX_TAGS - 1], f"+{len(tags) - MAX_TAGS + 1} tags"]


def status_of(summary: Json) -> str:
    """Return the message's status in words, with the message that continues its work, if there is one."""
    display = summary["display"]
    note = f"as {summary['continued_as']}" if summary["continued_as"] else display.get("detail")
    return f"{display['label']}, {note}" if note else str(display["label"])


def _notes(summary: Json) -> list[Piece]:
    facts = [" ".join(few_tags_of(summary)), status_of(summary), deliveries_of(summary)]
    style = "bad" if summary["needs_attention"] else "dim"
    return [("; ".join(filter(None, facts)), style), (", ".join(summary["finding_codes"]), "finding")]


def print_summaries(console: Console, summaries: list[Json]) -> None:
    aged = "age_s" in summaries[0]
    queues = [placed(each["probable_dead_letter_queue"] or each["current_queue"], each) for each in summaries]
    names = distinct_names(queues)
    rows = [
        [
            each["message_id"],
            names[queue],
            seconds(each["age_s"]) if aged else ago(each["last_seen"]),
        ]
        for each, queue in zip(summaries, queues, strict=True)
    ]
    heading = ["MESSAGE ID", "QUEUE", "AGE" if aged else "LAST SEEN"]
    console.table([heading, *rows], right={2}, notes=[_notes(summary) for summary in summaries])
