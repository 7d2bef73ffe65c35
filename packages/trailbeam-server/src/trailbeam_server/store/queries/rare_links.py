"""Looks up many links at once, leaving out those that are too common to identify a piece of work."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from sqlalchemy import Connection, Table, bindparam, func, select

from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES

from ..database import KEYS, AnySelect, rows_for
from ..packing import id_of


@cache
def _queries(table: Table) -> tuple[AnySelect, AnySelect]:
    team, link_id, time, record_id = table.c
    within = (
        team == bindparam("team"),
        link_id.in_(KEYS),
        time.between(bindparam("since"), bindparam("until")),
    )
    rare = select(link_id).where(*within).group_by(link_id).having(func.count() <= MAX_EQUAL_BODIES)
    return rare, select(link_id, time, record_id).where(*within)


def rarely_linked(
    connection: Connection, table: Table, team: str, links: Iterable[str], since: int = 0, until: int = LATEST
) -> defaultdict[str, list[tuple[int, str]]]:
    """Returns the time and ID of the messages or publishes in this period, for each link that few have."""
    by_id, (rare, linked) = {id_of(link): link for link in links}, _queries(table)
    values = {"team": team, "since": since, "until": until}
    ids = sorted(link_id for (link_id,) in rows_for(connection, rare, sorted(by_id), **values))
    found = defaultdict(list)
    for link_id, time, record_id in rows_for(connection, linked, ids, **values):
        found[by_id[link_id]].append((time, record_id))
    return found
