"""The tag values whose work succeeded in several messages on one queue."""

from typing import NamedTuple

from msgspec import Struct

from trailbeam_server.timeline.findings.phrases import counted, listed
from trailbeam_server.timeline.model.times import iso

from .query import Cursor


class RepeatedWork(Struct, kw_only=True):
    """One value of a tag, such as an order's ID, and the messages in which its work succeeded."""

    key: str
    value: str
    team: str
    queue: str
    region: str | None
    account: str | None
    messages: int
    exact: bool  # false if the value is on too many messages to read, so that `messages` is a lower bound
    message_ids: list[str]  # latest first
    first_seen: str
    last_seen: str


class RepeatedWorkPage(NamedTuple):
    """Each value is listed once for each queue, at the place of its latest message that fits the filters."""

    values: list[RepeatedWork]
    next_cursor: Cursor | None
    examined: int  # messages that have the tag and whose work succeeded
    undecided: int  # values that are on too many messages to read, with no repeat among those that were read


def unknown_key_answer(key: str, known: list[str]) -> str:
    others = f" The recorded tags are {listed(known)}." if known else " No message has any tag."
    return f"No message has the tag {key}, so nothing was examined.{others}"


def answer_about(key: str, values: int, examined: int, undecided: int, reached: int | None = None) -> str:
    """Says how many values were found, and what was examined. `reached` is where a page stopped early."""
    if examined:
        text = (
            f"{counted(values, 'value') if values else 'No value'} of {key} succeeded in several messages "
            f"on one queue, among the {counted(examined, 'successful message')} examined."
        )
    else:
        text = f"Found no successful message that has the tag {key} and fits the filters."
    if reached:
        text += f" Messages last seen before {iso(reached)} are not examined yet."
    if undecided:
        text += f" {counted(undecided, 'value')} had too many messages to check them all."
    return text
