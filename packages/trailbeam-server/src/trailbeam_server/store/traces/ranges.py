"""Time-range queries for statistics: long traces that began earlier, and the messages for the service map."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from sqlalchemy import func, select

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.timeline.rules.links import trace_link
from trailbeam_server.traces.outline import decode_head
from trailbeam_server.traces.search import TraceRow

from ..database import KEYS, rows_for
from ..messages.long_messages import MAX_READ_STEPS, read_steps
from ..packing import id_of
from ..publishes.recording import decode_publish
from ..queries.many_keys import keys_seen_since
from ..queries.snapshot import MESSAGES_BY_ID, Snapshot
from ..schema import links, messages, publishes, traces
from .rows import TEAM
from .scan import BYTES_PER_WORK, decode_shape, listing, newest

# A backlog makes every trace that waits in it a long one.
MAX_LONG_TRACE_WORK = 200_000
MAX_MAPPED_MESSAGES = 20_000
MAX_MAPPED_PUBLISHES = 20_000

# A message's team, its steps, and whether every message with its filter key was read.
MappedMessage = tuple[str, Sequence[Step], bool]

_LINKED = select(links.c.message_id).where(links.c.team == TEAM, links.c.link_id.in_(KEYS))


class LongTraces:
    """Iterates over the long traces that began before one time and lasted until another, with their samples.

    Those that lasted longest come first. If it runs out of work, the traces that are left all ended before
    `complete_from`. Otherwise that stays None.
    """

    def __init__(self, snapshot: Snapshot, began_before: int, lasted_until: int) -> None:
        c = traces.c
        query = select(c.long_until, c.trace_id, c.shape, *listing(None, samples=True).selected_columns)
        query = query.where(c.long_until >= lasted_until, c.first_seen + 0 < began_before)
        self._rows = [
            newest(snapshot.connection, query.where(c.team == team), 2**63 - 1, c.long_until, c.trace_id)
            for team in snapshot.teams
        ]
        self.complete_from: int | None = None

    def __iter__(self) -> Iterator[TraceRow]:
        work = 0
        for ended, _, shape, *fields in heapq.merge(*self._rows, key=itemgetter(0), reverse=True):
            if work >= MAX_LONG_TRACE_WORK:
                self.complete_from = (ended // 1000 + 1) * 1000
                return
            trace = TraceRow._make((*fields, decode_shape(shape)))
            work += 1 + (len(shape) + len(trace.samples)) // BYTES_PER_WORK
            yield trace


def messages_within(snapshot: Snapshot, period: range, service: str | None) -> Iterator[MappedMessage]:
    """Yields the messages that were active in a period, up to `MAX_MAPPED_MESSAGES`.

    Rare filter keys are read first, so that a busy queue cannot crowd a quiet one off the map.
    """
    connection, c = snapshot.connection, messages.c
    groups = []
    for filter_key_id, key in keys_seen_since(snapshot, period.start).items():
        if service in (None, *key.services):
            latest = min(period.stop + key.lifespan, LATEST)
            active = c.filter_key_id == filter_key_id, c.last_seen.between(period.start, latest)
            some = select(c.last_seen).where(*active).limit(MAX_MAPPED_MESSAGES + 1).subquery()
            if count := connection.scalar(select(func.count()).select_from(some)):
                groups.append(
                    (count, filter_key_id, select(messages).where(*active).order_by(c.last_seen.desc()))
                )
    left = MAX_MAPPED_MESSAGES
    for done, (count, _, query) in enumerate(sorted(groups)):
        share = min(count, max(1, left // (len(groups) - done)))
        left -= share
        for row in connection.execute(query.limit(share)).all():
            yield row.team, read_steps(connection, row), share == count and row.step_count <= MAX_READ_STEPS


def publishes_within(snapshot: Snapshot, team: str, period: range) -> tuple[list[Publish], bool]:
    """Returns the latest publishes of a period, and whether they are all of them."""
    c = publishes.c
    query = select(c.body).where(c.team == team, c.time >= period.start, c.time < period.stop)
    bodies = snapshot.connection.scalars(query.order_by(c.time.desc()).limit(MAX_MAPPED_PUBLISHES + 1)).all()
    return list(map(decode_publish, bodies[:MAX_MAPPED_PUBLISHES])), len(bodies) <= MAX_MAPPED_PUBLISHES


def messages_touched(snapshot: Snapshot, found: Iterable[TraceRow]) -> Iterator[MappedMessage]:
    """Yields the messages that these traces sent, received or handled. Each `extra` must hold a `Head`."""
    connection, some = snapshot.connection, list(islice(found, MAX_MAPPED_MESSAGES + 1))
    for team in snapshot.teams:
        own = [trace for trace in some if trace.team == team]
        ids = {id_ for trace in own for id_ in decode_head(trace.extra).message_ids}
        link_ids = [id_of(trace_link(trace.trace_id)) for trace in own]
        ids |= {row.message_id for row in rows_for(connection, _LINKED, link_ids, team=team)}
        exact = max(len(some), len(ids)) <= MAX_MAPPED_MESSAGES
        for row in rows_for(connection, MESSAGES_BY_ID, sorted(ids)[:MAX_MAPPED_MESSAGES], team=team):
            yield team, read_steps(connection, row), exact and row.step_count <= MAX_READ_STEPS
