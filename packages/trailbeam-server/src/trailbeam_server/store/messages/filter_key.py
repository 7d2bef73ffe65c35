"""Works out the filter key of a message."""

from functools import lru_cache
from typing import Any

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import Trouble
from trailbeam_server.timeline.model.times import LATEST, SECOND
from trailbeam_server.timeline.response.queue_counts import cause_of
from trailbeam_server.timeline.response.summary import duplicate_reasons
from trailbeam_server.timeline.rules.conditions import StoredStatus
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.retries import may_be_retry
from trailbeam_server.timeline.rules.state import State, recorded_state
from trailbeam_server.timeline.rules.timeouts import timeout_needed_s
from trailbeam_server.timeline.rules.work import recorded_work

from ..packing import id_of

# A bound on how long a message lived lets a search of a past range skip messages last seen much later.
LIFESPANS = (60 * SECOND, 3600 * SECOND, LATEST)
_NO_TAGS: frozenset[str] = frozenset()


def filter_key_of(
    team: str,
    digest: Digest,
    stored_status: StoredStatus,
    first_seen: int,
    counts: list[tuple[str, str, int]],
    candidates: frozenset[str],
    trouble: Trouble | None,
) -> tuple[int, FilterKey]:
    """Returns the ID of a message's filter key, and the key."""
    source, current = digest.source_queue, digest.current_queue
    lived = digest.last_seen - min(first_seen, digest.earliest[0])
    return _cached_key(
        team,
        tuple(digest.queues.items()),
        source,
        current,
        frozenset(digest.services),
        frozenset([key for key, _ in digest.tags]) if digest.tags else _NO_TAGS,
        stored_status,
        recorded_state(digest),
        candidates,
        tuple(duplicate_reasons(digest)),
        tuple([(queue, figure) for queue, figure, _ in counts if " " not in figure]),
        None
        if stored_status in ("closed", "unreceived", "unmatched") and source == current
        else cause_of(digest),
        LIFESPANS[(lived > LIFESPANS[0]) + (lived > LIFESPANS[1])],
        recorded_work(digest),
        timeout_needed_s(digest) if candidates else 0,
        trouble and trouble.for_key(),
        may_be_retry(digest) if digest.tags else False,
        bool(digest.fingerprints),
    )


@lru_cache(maxsize=16_384)
def _cached_key(
    team: str,
    locations: tuple[tuple[str, tuple[str, str]], ...],
    source: str,
    current: str,
    services: frozenset[str],
    tag_keys: frozenset[str],
    stored_status: StoredStatus,
    state: State,
    candidates: frozenset[str],
    *rest: Any,
) -> tuple[int, FilterKey]:
    """Builds a key. It is cached, so that sorting and hashing are not repeated for each message."""
    queue = Digest(queues=dict(locations)).queue
    key = FilterKey(
        team,
        tuple(queue(name) for name, _ in sorted(locations)),
        queue(source),
        queue(current),
        tuple(sorted(services)),
        tuple(sorted(tag_keys)),
        stored_status,
        state,
        tuple(sorted(candidates)),
        *rest,
    )
    return id_of(key), key
