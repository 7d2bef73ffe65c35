"""Reads one team's receipts."""

from collections.abc import Collection
from functools import cached_property

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.search.answers import Match
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.rules.links import tag_link

from ..packing import id_of
from ..queries.snapshot import StoredMessageLookup
from ..schema import receipt_links, receipt_queues
from .rows import packed_id, read_receipts, unpacked_id

_ANY = select(receipt_queues.c.queue_id).where(receipt_queues.c.team == bindparam("team")).limit(1)
_LINKED = (
    select(receipt_links.c.packed_id)
    .where(receipt_links.c.team == bindparam("team"), receipt_links.c.link_id == bindparam("link_id"))
    .order_by(receipt_links.c.time.desc())
    .limit(bindparam("limit"))
)


class StoredReceipts:
    """Implements `journeys.records.ReceiptLookup`."""

    def __init__(self, connection: Connection, team: str) -> None:
        self._connection, self._team = connection, team

    @cached_property
    def _exist(self) -> bool:
        return self._connection.scalar(_ANY, {"team": self._team}) is not None

    def by_id(self, ids: Collection[str]) -> list[Receipt]:
        return read_receipts(self._connection, self._team, map(packed_id, ids)) if ids and self._exist else []

    def linked(self, link: str, limit: int) -> list[str]:
        values = {"team": self._team, "link_id": id_of(link), "limit": limit}
        return list(map(unpacked_id, self._connection.scalars(_LINKED, values))) if self._exist else []

    def matching(self, match: Match, limit: int) -> list[Receipt]:
        """Returns the latest receipts that a search found, but none whose message has come back."""
        tagged = self.by_id(
            {id_ for value in match.tag_values for id_ in self.linked(tag_link(value), limit)}
        )
        found = {
            each.message_id: each
            for each in tagged
            if any(value in match.tag_values and match.tag_key in (None, key) for key, value in each.tags)
        }
        found |= {each.message_id: each for each in self.by_id(match.message_ids)}
        back = StoredMessageLookup(self._connection, self._team).digests(list(found))
        return [each for id_, each in found.items() if id_ not in back]
