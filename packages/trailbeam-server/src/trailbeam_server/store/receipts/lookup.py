"""Reads one team's receipts."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from trailbeam_server.search.answers import Match
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.rules.links import tag_link

from ..packing import id_of
from ..queries.snapshot import StoredMessageLookup
from ..schema import receipt_links, receipt_queues
from .rows import packed_id, read_receipts, unpacked_id

MAX_SCANNED = 5000

_ANY = select(receipt_queues.c.queue_id).where(receipt_queues.c.team == bindparam("team")).limit(1)
_LINKED = (
    select(receipt_links.c.packed_id)
    .where(receipt_links.c.team == bindparam("team"), receipt_links.c.link_id == bindparam("link_id"))
    .order_by(receipt_links.c.time.desc())
    .limit(bindparam("limit"))
)


class FoundReceipts(NamedTuple):
    latest: list[Receipt]
    came_back: list[str]  # messages that have steps again, and so are not among those
    complete: bool  # false if too many have the value under other keys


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

    def matching(self, match: Match, limit: int) -> FoundReceipts:
        found, complete = {each.message_id: each for each in self.by_id(match.message_ids)}, True
        for value in match.tag_values:
            # Links do not tell keys apart, so the latest may all be of another key.
            for size in (limit, MAX_SCANNED):
                ids = self.linked(tag_link(value), size)
                tagged = [each for each in self.by_id(ids) if _has_tag(each, match.tag_key, value)][:limit]
                if len(ids) < size or len(tagged) == limit:
                    break
            else:
                complete = False
            found |= {each.message_id: each for each in tagged}
        back = StoredMessageLookup(self._connection, self._team).digests(list(found))
        return FoundReceipts([each for id_, each in found.items() if id_ not in back], list(back), complete)


def _has_tag(receipt: Receipt, key: str | None, value: str) -> bool:
    return any(own_value == value and key in (None, own_key) for own_key, own_value in receipt.tags)
