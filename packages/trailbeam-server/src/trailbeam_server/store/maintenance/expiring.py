"""Finds a team's messages that are past their retention period, and erases them in small transactions."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import bindparam, or_, select

from trailbeam_server.timeline.model.arrival import kept_from

from ..database import Database, Transaction
from ..messages.per_key_scans import with_older
from ..messages.stored_keys import load_filter_keys
from ..schema import messages
from ..writer import transact
from .erasing import (
    MAX_ROWS,
    MAX_STEPS,
    EraseCandidate,
    erase_candidate,
    erase_messages,
    steps_in,
)
from .fifo_retention import needed_by_group
from .passes import Pass, Passes
from .periods import Policy

_seen, _id = messages.c.last_seen, messages.c.message_id
_EXPIRED = (
    select(messages.c.team, _id, _seen, *messages.c["arrived_s", "due", "step_count", "body"])
    .where(messages.c.filter_key_id == bindparam("filter_key_id"), _seen < bindparam("cutoff"))
    .where(_seen >= bindparam("seen"), or_(_seen > bindparam("seen"), _id > bindparam("id")))
    .order_by(_seen, _id)
    .limit(bindparam("limit"))
)


class _Range(NamedTuple):
    """The messages of one filter key that are still to be checked.

    It only advances, so none is read twice.
    """

    filter_key_id: int
    pass_: Pass
    seen: int
    id: str = ""


def expire_messages(database: Database, policy: Policy, passes: Passes, team: str, now: int) -> Iterator[int]:
    """Yields the number of spans that each transaction erased."""
    by_period, ranges = defaultdict(list), []
    with database.reading() as connection:
        for filter_key_id, key in load_filter_keys(connection, team).items():
            if period := policy.of(key):
                by_period[period].append(filter_key_id)
        begun = {period: passes.begin((messages, team, period), now - period) for period in by_period}
        for period, pass_ in begun.items():
            for filter_key_id in with_older(connection, team, by_period[period], pass_.cutoff):
                ranges.append(_Range(filter_key_id, pass_, pass_.since))
    while ranges:
        spans, ranges = transact(database, partial(_erase_some, team=team, ranges=ranges, now=now))
        yield spans
    for period, pass_ in begun.items():
        passes.end((messages, team, period), pass_)


def _erase_some(tx: Transaction, team: str, ranges: list[_Range], now: int) -> tuple[int, list[_Range]]:
    """Erases one transaction of messages, taking from each range in turn.

    Returns the spans erased and the ranges left. It reads inside the transaction, because beside a busy
    writer this thread would hardly ever get the GIL.
    """
    connection, queued, room = tx.connection, deque(ranges), MAX_STEPS
    chosen: list[EraseCandidate] = []
    sources: dict[str, _Range] = {}
    while queued and room > 0:
        filter_key_id, pass_, seen, id_ = left = queued.popleft()
        values = {"filter_key_id": filter_key_id, "cutoff": pass_.cutoff, "seen": seen, "id": id_}
        rows = connection.execute(_EXPIRED, {**values, "limit": MAX_ROWS}).all()
        for row in rows:
            _, id_, seen, arrived_s, due, step_count, _ = row
            if pass_.takes(kept_from(seen, arrived_s)):
                chosen.append(erase_candidate(id_, due is None, steps_in(connection, row)))
                sources[id_] = left
                room -= step_count
            else:
                room -= 1
            if room <= 0:
                break
        if room <= 0 or len(rows) == MAX_ROWS:
            queued.append(left._replace(seen=seen, id=id_))
    kept = needed_by_group(connection, team, chosen)
    for id_ in kept:
        sources[id_].pass_.examined += 1
    erased = erase_messages(tx, team, [each for each in chosen if each.message_id not in kept], now)
    return sum(len(each.steps) for each in erased), list(queued)
