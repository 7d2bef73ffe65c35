"""Reads one team's publishes. Every query reads a bounded range of one index."""

from collections.abc import Collection
from functools import cached_property

from sqlalchemy import bindparam, func, select

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import LATEST

from ..database import rows_for
from ..packing import id_of
from ..queries.snapshot import Snapshot
from ..schema import horizons, messages, publish_links
from .recording import ANY_PUBLISH, PUBLISHES_BY_ID, decode_publish

_link = publish_links.c
_IN_PERIOD = (
    select(_link.time, _link.publish_id)
    .where(_link.team == bindparam("team"), _link.link_id == bindparam("link_id"))
    .where(_link.time.between(bindparam("since"), bindparam("until")))
    .limit(bindparam("limit"))
)
_OLDEST = _IN_PERIOD.order_by(_link.time, _link.publish_id)
_LATEST = _IN_PERIOD.order_by(_link.time.desc(), _link.publish_id.desc())
_COUNT = select(func.count(_OLDEST.subquery().c.publish_id.distinct()))
_HORIZON = select(horizons.c.time).where(horizons.c.team == bindparam("team"))
_OF_KEY = (
    select(messages.c.last_seen, messages.c.message_id)
    .where(messages.c.filter_key_id == bindparam("key_id"), messages.c.last_seen >= bindparam("since"))
    .limit(bindparam("limit"))
)
_FIRST_OF_KEY = _OF_KEY.order_by(messages.c.last_seen)
_LAST_OF_KEY = _OF_KEY.order_by(messages.c.last_seen.desc())


class StoredPublishes:
    """Implements `journeys.records.PublishLookup`."""

    def __init__(self, snapshot: Snapshot, team: str) -> None:
        self._snapshot, self._connection, self._team = snapshot, snapshot.connection, team

    @cached_property
    def exist(self) -> bool:
        """Whether the team has any publish. If not, the other queries are skipped."""
        return self._connection.scalar(ANY_PUBLISH, {"team": self._team}) is not None

    def by_id(self, ids: Collection[str]) -> dict[str, list[Publish]]:
        found: dict[str, list[Publish]] = {}
        rows = rows_for(self._connection, PUBLISHES_BY_ID, sorted(ids), team=self._team) if self.exist else ()
        for row in sorted(rows, key=lambda row: (row.time, row.span)):
            found.setdefault(row.publish_id, []).append(decode_publish(row.body))
        return found

    def linked(
        self, link: str, limit: int, since: int = 0, until: int = LATEST, oldest_first: bool = False
    ) -> list[tuple[int, str]]:
        if not self.exist:
            return []
        rows = self._connection.execute(
            _OLDEST if oldest_first else _LATEST, self._of(link, limit, since, until)
        )
        return [(time, publish_id) for time, publish_id in rows.all()]

    def count_linked(self, link: str, since: int, limit: int) -> int:
        return self._connection.scalar(_COUNT, self._of(link, limit, since, LATEST)) or 0

    def _of(self, link: str, limit: int, since: int, until: int) -> dict[str, object]:
        return {"team": self._team, "link_id": id_of(link), "limit": limit, "since": since, "until": until}

    def arrivals(self, queue: Queue, since: int, limit: int, latest: bool = False) -> list[str]:
        found: list[tuple[int, str]] = []
        for key_id in self._keys_without_send(queue):
            values = {"key_id": key_id, "since": since, "limit": limit}
            rows = self._connection.execute(_LAST_OF_KEY if latest else _FIRST_OF_KEY, values)
            found += [(time, message_id) for time, message_id in rows.all()]
        return [message_id for _, message_id in sorted(found, reverse=latest)[:limit]]

    def _keys_without_send(self, queue: Queue) -> list[int]:
        return [
            id_
            for id_, key in self._snapshot.keys(self._team).naming([("queue", queue.name)]).items()
            if key.source == queue
            and {"sent", "failed_sends"}.isdisjoint(figure for _, figure in key.counted)
        ]

    @cached_property
    def erased_until(self) -> int:
        return self._connection.scalar(_HORIZON, {"team": self._team}) or 0
