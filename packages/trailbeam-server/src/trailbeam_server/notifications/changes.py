"""Decides which changes of problems to announce, and when. It does no I/O."""

from collections.abc import Callable, Iterator
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from trailbeam_server.problems.answers import Problem
from trailbeam_server.problems.outbox import Announced, Change, Event, Level, Notification, Outbox
from trailbeam_server.problems.query import Problems
from trailbeam_server.problems.wording import STATUSES
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, LATEST, SECOND, iso

# How long a problem must stay better before that counts. Only its first resolution is announced at once.
STABLE_AFTER = 3600 * SECOND
# How long a resolved problem is remembered, so that its return counts as flapping.
REMEMBER_FOR = DAY
# More notifications than this within the window become one summary.
MAX_PER_WINDOW = 3
WINDOW = 15 * SECOND
MAX_IN_SUMMARY = 100

_RANKS: dict[Level, int] = {"resolved": 0, "info": 1, "warning": 2, "critical": 3}
_GONE = "No record shows it any more."
_EXPIRED = "Its deadline has passed, so the messages may have expired."

# Takes a problem as in the API's answer. Returns why it may not be over, or "".
Doubt = Callable[[dict[str, Any]], str]


def with_changes(outbox: Outbox, found: Problems, doubt_about: Doubt) -> Outbox:
    """Adds what has changed since the receiver was last told. Returns the same object if nothing has."""
    # Another server has already seen a later state.
    if found.as_of < outbox.as_of:
        return outbox
    now = found.as_of
    watched = {each.id: each for each in found.problems if each.kind == "incident" or each.severity != "info"}
    announced = {
        id_: each
        for id_, each in outbox.announced.items()
        if each.level != "resolved" or each.since > now - REMEMBER_FOR
    }
    changes = []
    for id_, problem in watched.items():
        before = announced.get(id_)
        if problem.status == "ignored":
            announced.setdefault(id_, Announced("resolved", now))
            continue
        for level in _levels(problem, before, max(outbox.started, now - REMEMBER_FOR)):
            after, event = _compare(announced.get(id_), level, now)
            if after and event:
                as_json = msgspec.json.encode(problem)
                resolved = event == "resolved"
                doubt = doubt_about(msgspec.json.decode(as_json)) if resolved else ""
                changes.append(Change(event, id_, as_json, doubt))
                after = replace(after, problem=b"" if resolved else as_json)
            if after:
                announced[id_] = after
    # A queue's own problems vanish when they end, as do erased ones. An inexact evaluation may miss others.
    for id_ in sorted(announced.keys() - watched.keys()):
        before = announced[id_]
        if not found.exact and before.problem and _may_be_missed(msgspec.json.decode(before.problem), found):
            continue
        after, event = _compare(before, "resolved", now)
        announced[id_] = after or before
        if event:
            last_known = msgspec.json.decode(before.problem) | {"status": "resolved"}
            last_known["display"]["status"] = STATUSES["resolved"]
            # The last title gives the figures of a problem that is still going on.
            last_known["title"] = last_known["display"]["cause"]
            passed = (last_known.get("deadline") or iso(LATEST)) <= iso(now)
            doubt = f"{_EXPIRED if passed else _GONE} {doubt_about(last_known)}".strip()
            changes.append(Change(event, id_, msgspec.json.encode(last_known), doubt, is_listed=False))
    if announced == outbox.announced:
        return outbox
    waiting = (*outbox.waiting, *changes)
    more = outbox.more + len(waiting[MAX_IN_SUMMARY:])
    return replace(outbox, as_of=now, announced=announced, waiting=waiting[:MAX_IN_SUMMARY], more=more)


def _may_be_missed(problem: dict[str, Any], found: Problems) -> bool:
    queue = Queue(problem["queue"], problem["region"] or "", problem["account"] or "")
    if problem["code"] == "consumer_stopped":
        return (problem["team"], queue) in found.unexamined_quiet
    return bool(problem["messages"]) and (problem["team"], queue) in found.unexamined


def _levels(problem: Problem, before: Announced | None, watched_since: int) -> Iterator[Level]:
    """Yields the problem's level, and first its severity if it came and went unseen, as in an outage."""
    if problem.status == "open" or (before is None and problem.first_seen > iso(watched_since)):
        yield problem.severity
    if problem.status == "resolved":
        yield "resolved"


def _compare(before: Announced | None, level: Level, now: int) -> tuple[Announced | None, Event | None]:
    """Returns what the receiver should believe now, and the event that tells it, if one is due."""
    known = before.level if before else "resolved"
    if _RANKS[level] > max(_RANKS[known], _RANKS["info"]):
        flapping = before is not None and (before.flapping or known == "resolved")
        return Announced(level, now, flapping=flapping), "opened" if known == "resolved" else "worsened"
    if before is None:
        return None, None
    if _RANKS[level] >= _RANKS[known]:
        return replace(before, better_since=None), None
    better_since = before.better_since or now
    is_stable = now - better_since >= STABLE_AFTER
    if level == "resolved" and (is_stable or not before.flapping):
        return Announced(level, now), "resolved"
    if is_stable:
        return replace(before, level=level, since=now, better_since=None), None
    return replace(before, better_since=better_since), None


def with_next_notification(outbox: Outbox, now: int) -> Outbox:
    """Moves one change, or a summary of them all, to `sending`, unless too many were sent just now."""
    recent = tuple(time for time in outbox.recently_sent if time > now - WINDOW)
    room = MAX_PER_WINDOW - len(recent)
    if outbox.sending or not outbox.waiting or room <= 0:
        return outbox
    taken = len(outbox.waiting) if len(outbox.waiting) > MAX_PER_WINDOW else 1
    return replace(
        outbox,
        sending=Notification(uuid4().hex, outbox.waiting[:taken], outbox.more),
        waiting=outbox.waiting[taken:],
        more=0,
        next_try=0,
        failures=0,
        recently_sent=recent + (now,) * min(taken, room),
    )
