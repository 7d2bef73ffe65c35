"""Task retries: the same piece of work, sent again under a new message ID."""

from .context import ReadContext
from .delivery_checks import postponed, same_process
from .digest import Digest
from .links import TASK_ID_TAGS, tag_link

# Only this many of a task's latest messages are read.
MAX_RETRIES = 1000


def task_id(digest: Digest) -> tuple[str, str] | None:
    """Returns the tag, as (key, value), that identifies the message's Celery or Dramatiq task."""
    return min((tag for tag in digest.tags if tag[0] in TASK_ID_TAGS), default=None)


def framework_of(digest: Digest) -> str | None:
    """Returns "Celery" or "Dramatiq", if the tags show which one sent the message."""
    return TASK_ID_TAGS[tag[0]] if (tag := task_id(digest)) else None


def retries_of(message_id: str, digest: Digest, context: ReadContext) -> dict[str, list[tuple[str, Digest]]]:
    """Maps each message of this task to its direct retries, oldest first.

    A retry has the same task ID and was sent while its parent was being handled. A follow-up task
    has another ID, and a task that is merely sent twice has no parent.
    """
    tag = task_id(digest)
    if tag is None:
        return {}
    ids = [id_ for _, id_ in context.lookup.linked(tag_link(tag[1]), MAX_RETRIES) if id_ != message_id]
    others, latest = context.lookup.digests(ids), digest.latest
    retries: dict[str, list[tuple[str, Digest]]] = {}
    for id_, other in sorted(others.items(), key=lambda item: (item[1].first_seen, item[0])):
        if tag in other.tags and other.sends and other.sends[0].result == "ok":
            parent = other.sends[0].parent_message_id
            # Dramatiq sends the copy of a postponed message outside any `handling` block.
            if not parent and latest and postponed(latest) and same_process(latest.receive, other.sends[0]):
                parent = message_id if other.first_seen > latest.receive.end else None
            if parent:
                retries.setdefault(parent, []).append((id_, other))
    return retries


def may_be_retry(digest: Digest) -> bool:
    """Whether it is a task that was sent while a message was handled. Only that message can tell more."""
    return bool(digest.sends and digest.sends[0].parent_message_id) and task_id(digest) is not None


def is_dead_letter_copy(digest: Digest) -> bool:
    """Whether a Dramatiq worker gave up on a task and itself sent this copy to its dead-letter queue."""
    return digest.source_queue.endswith("_dlq") and framework_of(digest) == "Dramatiq"
