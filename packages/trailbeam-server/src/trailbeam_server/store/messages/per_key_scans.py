"""Reads the first few messages for each of many filter keys, from its own range of an index.

SQLite finds that plan by itself. PostgreSQL needs a lateral join.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Connection, Select, bindparam, exists, func, literal, select, true

from ..database import KEYS, rows_for
from ..schema import filter_keys, messages

_WITH_OLDER = select(filter_keys.c.filter_key_id).where(
    filter_keys.c.team == bindparam("team"),
    filter_keys.c.filter_key_id.in_(KEYS),
    exists().where(
        messages.c.filter_key_id == filter_keys.c.filter_key_id, messages.c.last_seen < bindparam("cutoff")
    ),
)

_UNDELETED = select(messages.c.filter_key_id).where(messages.c.due.is_not(None))
_FIRST_UNDELETED = (
    _UNDELETED.where(messages.c.filter_key_id == filter_keys.c.filter_key_id)
    .correlate(filter_keys)
    .limit(bindparam("most"))
    .subquery()
)
_COUNT_UNDELETED = select(
    filter_keys.c.filter_key_id, select(func.count()).select_from(_FIRST_UNDELETED).scalar_subquery()
).where(
    filter_keys.c.team == bindparam("team"),
    filter_keys.c.filter_key_id.in_(KEYS),
)


@contextmanager
def _limits_within_shards(connection: Connection) -> Iterator[None]:
    """Lets each Citus shard apply a subquery's LIMIT to its own rows. The outer query must limit again."""
    if connection.info.get("citus"):
        connection.exec_driver_sql("SET LOCAL citus.subquery_pushdown = on")
    yield
    if connection.info.get("citus"):
        connection.exec_driver_sql("SET LOCAL citus.subquery_pushdown = off")


def _of_each(query: Select[Any], ids: Sequence[int], size: int) -> Select[Any]:
    each = func.unnest(literal(list(ids), ARRAY(BigInteger))).table_valued("id").render_derived()
    first = query.where(messages.c.filter_key_id == each.c.id).limit(size).lateral()
    return select(first).select_from(each.join(first, true()))


def nth_time(
    connection: Connection, times: Select[int], ids: Sequence[int], n: int, oldest_first: bool
) -> int | None:
    """Returns the nth of these sorted times among the messages with these keys. For PostgreSQL only."""
    query = _of_each(times, ids, n)
    [time] = query.selected_columns
    with _limits_within_shards(connection):
        found: int | None = connection.scalar(
            query.order_by(time if oldest_first else time.desc()).offset(n - 1).limit(1)
        )
    return found


def count_undeleted(connection: Connection, team: str, ids: Sequence[int], most: int) -> dict[int, int]:
    """Counts the undeleted messages of each key that has any. It may stop once a count reaches `most`."""
    if connection.dialect.name == "sqlite":
        rows = rows_for(connection, _COUNT_UNDELETED, ids, team=team, most=most)
        return {id_: number for id_, number in rows if number}
    first = _of_each(_UNDELETED, ids, most)
    query = first.add_columns(func.count()).group_by(*first.selected_columns).limit(len(ids))
    with _limits_within_shards(connection):
        return {row[0]: row[1] for row in connection.execute(query)}


def with_older(connection: Connection, team: str, ids: Sequence[int], cutoff: int) -> list[int]:
    """Returns those of the keys that have a message last seen before the cutoff."""
    if connection.dialect.name == "sqlite":
        return [id_ for (id_,) in rows_for(connection, _WITH_OLDER, ids, team=team, cutoff=cutoff)]
    older = (
        select(messages.c.filter_key_id).where(messages.c.last_seen < cutoff).order_by(messages.c.last_seen)
    )
    with _limits_within_shards(connection):
        found = list(connection.scalars(_of_each(older, ids, 1).distinct().limit(len(ids))))
    # Servers that sweep at once then mostly erase different messages.
    return random.sample(found, len(found))
