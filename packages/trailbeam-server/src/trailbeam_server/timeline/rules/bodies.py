"""Finds the messages that have an equal body, by its fingerprint."""

from collections import Counter
from collections.abc import Collection, Iterable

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
    return if_few(linked_ids(map(body_link, fingerprints), context), context)


def linked_ids(links: Iterable[str], context: ReadContext) -> set[str]:
    """Returns the IDs of the messages with any of these links, or enough to show that they are many."""
    return {id_ for link in links for _, id_ in context.lookup.linked(link, MAX_EQUAL_BODIES + 1)}


def if_few(ids: Collection[str], context: ReadContext) -> dict[str, Digest] | None:
    """Returns these messages by ID, oldest first, or None if they are too many to be one piece of work."""
    if len(ids) > MAX_EQUAL_BODIES:
        return None
    found = context.lookup.digests(sorted(ids))
    per_queue = Counter(digest.queue(digest.source_queue) for digest in found.values())
    if max(per_queue.values(), default=0) > MAX_EQUAL_BODIES_ON_A_QUEUE:
        return None
    return dict(sorted(found.items(), key=lambda item: item[1].first_seen))
