"""Finds the messages that have an equal body, by its fingerprint."""

from collections import Counter
from collections.abc import Iterable

from .context import ReadContext
from .digest import Digest
from .links import body_link

# A body that more messages than this have, such as a heartbeat's, identifies no piece of work.
MAX_EQUAL_BODIES = 50
MAX_EQUAL_BODIES_ON_A_QUEUE = 10


def equal_bodies(fingerprints: Iterable[bytes], context: ReadContext) -> dict[str, Digest] | None:
    """Returns the messages with any of these fingerprints by ID, oldest first.

    Returns None if there are too many for an equal body to link anything.
    """
    ids: set[str] = set()
    for fingerprint in fingerprints:
        ids.update(id_ for _, id_ in context.lookup.linked(body_link(fingerprint), MAX_EQUAL_BODIES + 1))
    if len(ids) > MAX_EQUAL_BODIES:
        return None
    found = context.lookup.digests(sorted(ids))
    per_queue = Counter(digest.queue(digest.source_queue) for digest in found.values())
    if max(per_queue.values(), default=0) > MAX_EQUAL_BODIES_ON_A_QUEUE:
        return None
    return dict(sorted(found.items(), key=lambda item: item[1].first_seen))
