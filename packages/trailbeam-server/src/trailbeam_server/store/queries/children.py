"""Finds out, for many messages at once, which of them can have been retried under another ID."""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.rules.links import children_link

from ..database import KEYS, rows_for
from ..packing import id_of
from ..schema import links

_WITH_LINKS = (
    select(links.c.link_id).where(links.c.team == bindparam("team"), links.c.link_id.in_(KEYS)).distinct()
)


def with_children(connection: Connection, team: str, message_ids: Iterable[str]) -> set[str]:
    """Returns those of the messages during whose handling another message was sent."""
    by_link = {id_of(children_link(message_id)): message_id for message_id in message_ids}
    return {by_link[link_id] for (link_id,) in rows_for(connection, _WITH_LINKS, sorted(by_link), team=team)}
