"""Redrives: a dead letter's work, sent to a queue again under a new message ID.

SQS does not say which new message is whose copy. A copy needs a body or a tag that matches one dead letter
alone, and also a move task or a recorded receive of that dead letter.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.queue_facts import QueueFacts
from ..model.step import Queue
from ..model.times import SECOND
from .bodies import if_few, linked_ids
from .conditions import stored_status_of
from .context import ReadContext
from .digest import Digest
from .links import body_link, tag_link

MAX_TASK_TIME = 36 * 3600 * SECOND
MAX_TAGS_TRIED = 5
# How long after its last step in the dead-letter queue a message can be sent again.
MAX_RESEND_DELAY = 3600 * SECOND
# A tag is weaker evidence than a body, since one order can have several messages.
MAX_RESEND_DELAY_BY_TAG = 60 * SECOND
# Hosts measure their clocks against SQS's to about a second.
_CLOCK_ERROR = 2 * SECOND
_SAME_TASK_WITHIN = 60 * SECOND

Tag = tuple[str, str]


class Redrive(NamedTuple):
    original_id: str
    copy_id: str
    copy: Digest
    task_started: int | None  # None if a program sent it again
    tag: Tag | None  # None if their bodies are equal


class MovePeriod(NamedTuple):
    """When a move task may have been moving messages."""

    start: int
    end: int
    destination: str | None = None  # None for each message's source queue


def move_periods(dlq: QueueFacts) -> list[MovePeriod]:
    """Returns the move tasks that `trailbeam sync` has read, and any others that an SDK saw being started.

    One that failed or was cancelled before it moved anything is left out.
    """
    read, periods = dlq.aws.move_tasks if dlq.aws else (), []
    for seen in read:
        task, latest_end = seen.value, seen.value.started + MAX_TASK_TIME
        end = min(seen.ended + _CLOCK_ERROR, latest_end) if seen.ended else latest_end
        if task.moved or task.status not in ("FAILED", "CANCELLED"):
            periods.append(MovePeriod(task.started, end, task.destination))
    return periods + [
        MovePeriod(start, start + MAX_TASK_TIME)
        for start, _ in dlq.redrives
        if not any(abs(start - each.value.started) < _SAME_TASK_WITHIN for each in read)
    ]


def consumer_also_sends(dlq: Queue, source: Queue, context: ReadContext) -> bool:
    """Whether some service both receives from the dead-letter queue and sends to its source."""
    senders = {each.service_name for each in context.facts(source).clients if each.role == "producer"}
    return any(each.service_name in senders for each in context.facts(dlq).consumers)


def copy_of(message_id: str, digest: Digest, context: ReadContext) -> Redrive | None:
    """Returns the redrive that copied this dead letter. Returns None if none did, or it is ambiguous."""
    if not (digest.fingerprints or digest.tags):
        return None
    if not (digest.in_dead_letter_queue or _tasks_after(digest, context)):
        return None
    key = "copy", message_id
    if key not in context.cache:
        context.cache[key] = _find_copy(message_id, digest, context)
    found: Redrive | None = context.cache[key]
    return found


def moved_by_task(digest: Digest, context: ReadContext) -> bool:
    """Whether the copy that a move task made of this dead letter is recorded, so that it has left."""
    if not (digest.fingerprints or digest.tags) or not _tasks_after(digest, context):
        return False
    message_id = digest.by_queue[digest.current_queue].last.receive.message_id or ""
    found = copy_of(message_id, digest, context)
    return found is not None and found.task_started is not None


def original_of(message_id: str, digest: Digest, context: ReadContext) -> Redrive | None:
    """Returns the redrive that made this message, if it is a dead letter's copy."""
    for _, alike in _alike(digest, context, by_tag=True):
        for id_, other in alike.items():
            found = copy_of(id_, other, context) if id_ != message_id else None
            if found and found.copy_id == message_id:
                return found
    return None


def _find_copy(message_id: str, digest: Digest, context: ReadContext) -> Redrive | None:
    source, tasks = digest.queue(digest.source_queue), _tasks_after(digest, context)
    by_tag = bool(tasks) or consumer_also_sends(digest.queue(digest.current_queue), source, context)
    names = {source.name, *(task.destination for task in tasks)}
    for tag, alike in _alike(digest, context, by_tag):
        here = {
            id_: other
            for id_, other in alike.items()
            if other.source_queue in names and other.queue(other.source_queue).location == source.location
        }
        # If bodies match, tags are not tried, even if the match is ambiguous.
        if len(here) > 1:
            return _redrives_among(here, tag, context).get(message_id)
    return None


def _alike(
    digest: Digest, context: ReadContext, by_tag: bool
) -> Iterator[tuple[Tag | None, dict[str, Digest]]]:
    """Yields the messages that share its body, then those that share its rarest tag, if they are few."""
    ids = linked_ids(map(body_link, digest.fingerprints), context)
    if len(ids) > 1 and (found := if_few(ids, context)):
        yield None, found
    if by_tag and digest.tags:
        tagged = {tag: linked_ids([tag_link(tag[1])], context) for tag in tags_tried(digest)}
        tag = min(tagged, key=lambda each: len(tagged[each]))
        if len(tagged[tag]) > 1 and (found := if_few(tagged[tag], context)):
            yield tag, {id_: each for id_, each in found.items() if tag in each.tags and _agree(digest, each)}


def _agree(one: Digest, other: Digest) -> bool:
    """Whether `other` was sent, and every tag that both have has the same values."""
    keys = {key for key, _ in one.tags} & {key for key, _ in other.tags}
    return not other.unsent and not any(key in keys for key, _ in one.tags ^ other.tags)


def _redrives_among(alike: dict[str, Digest], tag: Tag | None, context: ReadContext) -> dict[str, Redrive]:
    """Pairs dead letters with their copies among messages that look alike, which come oldest first."""
    redrives: dict[str, Redrive] = {}
    waiting: list[str] = []  # the dead letters so far that have no copy
    ambiguous: set[str] = set()
    recurs = False  # whether this body has also been sent for some other reason
    for id_, digest in alike.items():
        made = {
            each: _as_copy(each, alike[each], id_, digest, tag, context) for each in (*waiting, *redrives)
        }
        found = made[waiting[0]] if len(waiting) == 1 else None
        if found and (tag or not recurs or _sent_by_its_receiver(alike[found.original_id], digest)):
            redrives[waiting.pop()] = found
        else:
            ambiguous.update(each for each, redrive in made.items() if redrive)
            recurs |= _dead_letter_queue(digest, context) is None
        if _dead_letter_queue(digest, context):
            waiting.append(id_)
    return {id_: each for id_, each in redrives.items() if id_ not in ambiguous}


def _as_copy(
    dead_id: str, dead: Digest, later_id: str, later: Digest, tag: Tag | None, context: ReadContext
) -> Redrive | None:
    """Returns how the later message can be the dead letter's copy, if it can."""
    sent = later.first_seen
    if sent <= last_tried(dead):
        return None
    same_body = tag is None or not (dead.fingerprints and later.fingerprints)
    # SQS itself sends a task's copy, unchanged, and the original cannot be received afterwards.
    if same_body and not later.sends and _last_received(dead) < sent + _CLOCK_ERROR:
        for start, end, destination in reversed(_tasks_after(dead, context)):
            if start - _CLOCK_ERROR <= sent <= end and later.source_queue == (
                destination or dead.source_queue
            ):
                return Redrive(dead_id, later_id, later, start, tag)
    if not dead.in_dead_letter_queue or later.source_queue != dead.source_queue:
        return None
    if tag and not _sent_by_its_receiver(dead, later):
        return None
    received = dead.by_queue[dead.current_queue].first.receive.time
    delay = MAX_RESEND_DELAY_BY_TAG if tag else MAX_RESEND_DELAY
    if received - _CLOCK_ERROR <= sent <= dead.last_seen + delay:
        return Redrive(dead_id, later_id, later, None, tag)
    return None


def _sent_by_its_receiver(dead: Digest, later: Digest) -> bool:
    """Whether the process that received the dead letter in the dead-letter queue sent the later message."""
    if not (dead.in_dead_letter_queue and later.sends and later.sends[0].client_id):
        return False
    there, send = dead.by_queue[dead.current_queue], later.sends[0]
    return any(
        (each.receive.client_id, each.receive.service_name) == (send.client_id, send.service_name)
        for each in (there.first, there.last)
    )


def _dead_letter_queue(digest: Digest, context: ReadContext) -> Queue | None:
    """Returns the dead-letter queue that it was received in, or that its receive count sends it to."""
    latest, queue = digest.latest, digest.queue(digest.current_queue)
    if digest.in_dead_letter_queue:
        return queue
    limit = context.receive_limit(queue) if latest else None
    if latest and limit and (latest.receive.receive_count or 0) >= limit and not _is_closed(digest):
        return context.dead_letter_queue(queue)
    return None


def _tasks_after(digest: Digest, context: ReadContext) -> list[MovePeriod]:
    """Returns the move tasks that can have moved this message."""
    dlq = _dead_letter_queue(digest, context)
    periods = move_periods(context.facts(dlq)) if dlq else []
    if not periods or _is_closed(digest):
        return []
    return [each for each in periods if each.start > last_tried(digest)]


def last_tried(digest: Digest) -> int:
    """Returns when a dead letter was last seen on its source queue. No copy of it can be older."""
    on_source = digest.by_queue.get(digest.source_queue)
    return on_source.last.receive.time if on_source else digest.first_seen


def tags_tried(digest: Digest) -> list[Tag]:
    return sorted(digest.tags)[:MAX_TAGS_TRIED]


def _last_received(digest: Digest) -> int:
    return digest.by_queue[digest.current_queue].last.receive.time


def _is_closed(digest: Digest) -> bool:
    return stored_status_of(digest)[0] == "closed"
