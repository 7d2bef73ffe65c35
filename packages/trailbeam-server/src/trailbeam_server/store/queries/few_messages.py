"""Applies the stuck rules in Python to filter keys that have only a few undeleted messages.

SQL needs a query for each queue's rules, which for thousands of nearly empty queues would take seconds.
"""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import select

from trailbeam_server.timeline.rules.conditions import StuckColumns
from trailbeam_server.timeline.rules.stuck import Rule, first_rule

from ..messages.per_key_scans import count_undeleted
from ..schema import messages
from .many_keys import MessageRow
from .snapshot import Snapshot
from .stuck_sql import HAS_FILTER_KEY, UNDELETED, RuleCount, RuleGroup

# With fewer keys than this, a query for each queue is as quick.
MIN_KEYS = 8
MAX_MESSAGES_PER_KEY = 10

_ROWS = select(messages).where(HAS_FILTER_KEY, UNDELETED)
_stuck_columns = itemgetter(*map(messages.c.keys().index, StuckColumns._fields))


class Judged(NamedTuple):
    row: MessageRow
    rule: Rule


def read_few(snapshot: Snapshot, team: str, ids: Sequence[int]) -> dict[int, list[MessageRow]]:
    """Returns the undeleted messages of those keys that have few or none."""
    if len(ids) < MIN_KEYS:
        return {}
    sizes = count_undeleted(snapshot.connection, team, ids, MAX_MESSAGES_PER_KEY + 1)
    found: dict[int, list[MessageRow]] = {id_: [] for id_ in ids if sizes.get(id_, 0) <= MAX_MESSAGES_PER_KEY}
    if wanted := [id_ for id_ in found if id_ in sizes]:
        for row in snapshot.connection.execute(_ROWS, {"ids": wanted}).all():
            found[row.filter_key_id].append(row)
    return found


def judge(
    group: RuleGroup, few: Mapping[int, list[MessageRow]], first_seen_by: int
) -> tuple[list[RuleCount], list[Judged]] | None:
    """Returns a count and a rule for each of the group's messages, or None if the group needs SQL."""
    needs_ids = any(each.column == "message_id" for each in group.rules[0].when)
    if needs_ids or not all(id_ in few for id_ in group.key_ids):
        return None
    counts, judged = [], []
    for id_ in group.key_ids:
        for row in few[id_]:
            columns = StuckColumns._make(_stuck_columns(row))
            rule = first_rule(group.rules, columns)
            counts.append(
                RuleCount(id_, rule, 1, int(columns.first_seen <= first_seen_by), columns.first_seen)
            )
            judged.append(Judged(row, rule))
    return counts, judged
