"""Builds a notification's JSON, and the text in it that a chat shows."""

import re
from collections import Counter
from typing import Any

import msgspec

from trailbeam_server.problems.outbox import Change, Notification
from trailbeam_server.store.tokens import DEFAULT_TEAM
from trailbeam_server.timeline.model.text import printable

MAX_LINES = 10
MAX_LINE = 600

# Chats differ in how they escape markup and mentions, so these characters give way to ones that look alike.
_LOOK_ALIKES = str.maketrans(
    "<>@&*~`|[]\\#", "\u2039\u203a\uff20\uff06\u2217\u223c\u02cb\u2223\uff3b\uff3d\u2216\uff03"
)
_ENDS_EMPHASIS = re.compile(r"_(?=_*(?:\W|$))")
_STARTS_LINK_OR_EMOJI = re.compile(r":(?=//|[\w+-]+:)")


def payload_of(notification: Notification, public_url: str | None) -> dict[str, Any]:
    changes = notification.changes
    problems = [msgspec.json.decode(change.problem) for change in changes]
    lines = [_line(change, problem, public_url) for change, problem in zip(changes, problems, strict=True)]
    if len(changes) == 1:
        return {"event": changes[0].event, "text": lines[0], "problem": problems[0]}
    counts = [f"{number} {event}" for event, number in Counter(each.event for each in changes).items()]
    counts += [f"{notification.more:,} more changes"] if notification.more else []
    text = [f"Problems: {', '.join(counts)}.", *lines[:MAX_LINES]]
    if rest := len(lines[MAX_LINES:]) + notification.more:
        text.append(f"And {rest:,} more: {public_url + '/' if public_url else 'trailbeam problems'}")
    latest = {problem["id"]: problem for problem in problems}
    return {"event": "summary", "text": "\n".join(text), "problems": list(latest.values())}


def _line(change: Change, problem: dict[str, Any], public_url: str | None) -> str:
    state = change.event.capitalize()
    if change.event != "resolved":
        state += f" ({'risk' if problem['kind'] == 'risk' else problem['severity']})"
    place = [problem["region"], problem["team"] != DEFAULT_TEAM and f"team {problem['team']}"]
    queue = ", ".join(filter(None, [problem["queue"], *place]))
    recorded = as_plain_text(f"{queue}: {problem['title']}")
    link = _link(change, problem, public_url)
    return " ".join(filter(None, [f"{state} on {recorded}.", change.doubt, link]))


def _link(change: Change, problem: dict[str, Any], public_url: str | None) -> str:
    if change.is_listed:
        id_ = problem["id"]
        return f"{public_url}/problems/{id_}" if public_url else f"See: trailbeam problems {id_}"
    return f"{public_url}/problems" if public_url else "See: trailbeam problems"


def as_plain_text(recorded: str) -> str:
    """Returns one line that a chat cannot take for a mention, markup or a link's label."""
    text = printable(recorded)[:MAX_LINE].translate(_LOOK_ALIKES)
    return _STARTS_LINK_OR_EMOJI.sub("\u2236", _ENDS_EMPHASIS.sub("\uff3f", text))
