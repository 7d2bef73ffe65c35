"""Prints a timeline's events, in the words that the server gives them."""

from collections.abc import Iterator

from trailbeam_server.timeline.model.event_ids import event_number
from trailbeam_server.timeline.response.labels import UNKNOWN_ORDER

from ..client import Json
from .text import Console, Piece, count, label_piece

MAX_EARLIER_STEPS = 3
TIME_WIDTH = 15


def _boxes(timeline: Json) -> dict[str, int]:
    """Map event IDs to the concurrent group that they are drawn in, with the inferences among its steps."""
    ids = [event["id"] for event in timeline["events"]]
    position = {event_id: at for at, event_id in enumerate(ids)}
    return {
        event_id: group["id"]
        for group in timeline["groups"]
        if group["concurrent"]
        for event_id in ids[position[group["events"][0]] : position[group["events"][-1]] + 1]
    }


def step_number(event_id: str) -> str:
    """Return the number that notices and the screen give an event: 7 for `e7`."""
    return f"{event_number(event_id):,}"


class _Steps:
    def __init__(self, console: Console, timeline: Json, everything: bool) -> None:
        self._console = console
        self._everything = everything
        self._id_width = len(step_number(timeline["events"][-1]["id"])) + 1
        self._day = timeline["first_seen"][:10]
        self._box: int | None = None
        self._last_context = ""

    @property
    def _edge(self) -> str:
        return "  " if self._box is None else "| "

    def enter(self, box: int | None) -> None:
        """Close the current box of unknown order and open the given one, if they differ."""
        if box == self._box:
            return
        if self._box is not None:
            self._console.line(("+".ljust(self._console.width - 1, "-"), "doubt"))
        if box is not None:
            title = f"+- {UNKNOWN_ORDER.label}. {UNKNOWN_ORDER.meaning} "
            self._console.line((title.ljust(self._console.width - 1, "-"), "doubt"))
        self._box, self._last_context = box, ""

    def event(self, event: Json) -> None:
        display = event["display"]
        if event["time"] is None:
            self._headline(event["id"], (display["basis"], "inferred"), (display["label"], "inferred"))
            self._detail(event["reason"], "dim")
            return
        if (day := event["time"][:10]) != self._day:
            self._day = day
            self._console.line((self._edge, "doubt"), (f"on {day}:", "bold"))
        label, style = label_piece(display)
        details = f" ({', '.join(display['details'])})" if "details" in display else ""
        self._headline(event["id"], (event["time"][11:23], ""), (label + details, style))
        self._context(event)
        earlier = event["after"] if self._everything else event["after"][:MAX_EARLIER_STEPS]
        for after in earlier:
            why = f". {after['why']}" if self._everything else ""
            self._detail(
                f"after {step_number(after['event'])}: {after['display']['label']}{why}", "dim", hang="  "
            )
        if others := len(event["after"]) - len(earlier) + event.get("after_omitted", 0):
            self._detail(f"and after {count(others, 'other step')}", "dim")

    def fold(self, fold: Json) -> None:
        self._last_context = ""
        first, last = step_number(fold["from"]), step_number(fold["to"])
        text = f"{first} to {last} folded: {', '.join(fold['contents'])}; --all shows them"
        lead = [(self._edge, "doubt"), ("...".ljust(self._id_width + 2), "")]
        self._console.paragraph(text, "inferred", lead, self._margin)

    def _context(self, step: Json) -> None:
        """Print the step's delivery and process if they changed, and always in a box of unknown order."""
        delivery = f"delivery {step['delivery']:,}" if "delivery" in step else ""
        actor = step["display"].get("actor")
        context = ", ".join(filter(None, [delivery, actor and f"by {actor}"]))
        if context != self._last_context or self._box is not None or self._everything:
            self._detail(context, "")
        self._last_context = context

    @property
    def _margin(self) -> str:
        return self._edge + " " * (self._id_width + 2)

    def _headline(self, event_id: str, when: Piece, what: Piece) -> None:
        lead = [
            (self._edge, "doubt"),
            (f"{step_number(event_id)}.".ljust(self._id_width + 2), "dim"),
            (when[0].ljust(TIME_WIDTH), when[1]),
        ]
        self._console.paragraph(*what, lead, self._margin + " " * TIME_WIDTH)

    def _detail(self, text: str, style: str, hang: str = "") -> None:
        if text:
            lead = [(self._edge, "doubt"), (" " * (self._id_width + 2 + TIME_WIDTH), "")]
            self._console.paragraph(text, style, lead, self._margin + " " * TIME_WIDTH + hang)


def _rows(timeline: Json, everything: bool) -> Iterator[Json]:
    """Yield the events in order, with each fold or omitted run in place of the events that it covers."""
    folds = {} if everything else {fold["from"]: fold for fold in timeline["folds"]}
    omitted = {} if everything else {event_number(run["to"]): run for run in timeline["omitted_events"]}
    events = iter(timeline["events"])
    for event in events:
        if run := omitted.get(event_number(event["id"]) - 1):
            yield run
        fold = folds.get(event["id"])
        yield fold or event
        if fold:
            next(each for each in events if each["id"] == fold["to"])


def print_steps(console: Console, timeline: Json, everything: bool) -> None:
    if not timeline["events"]:
        console.line(("Timeline", "bold"), ("  no SQS call or outcome is recorded", "dim"))
        return
    console.line(
        ("Timeline", "bold"), (f"  {timeline['first_seen'][:10]}, UTC by each host's own clock", "dim")
    )
    steps, boxes = _Steps(console, timeline, everything), _boxes(timeline)
    for row in _rows(timeline, everything):
        if "id" in row:
            steps.enter(boxes.get(row["id"]))
            steps.event(row)
        else:
            box = boxes.get(row["from"])
            steps.enter(box if box == boxes.get(row["to"]) else None)
            steps.fold(row)
    steps.enter(None)
