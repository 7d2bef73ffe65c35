"""Works out what must be erased with a message.

Nearly all messages are plain: sent, received once, and finished without a failure. Those get no digest,
which would take a third of the time that erasing them does.
"""

from collections.abc import Collection

from msgspec import Struct

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.digest import MAX_FINGERPRINTS, MAX_TAGS, Digest
from trailbeam_server.timeline.rules.links import body_link, digest_links, step_links, tag_link
from trailbeam_server.timeline.rules.observed import is_left_to_stock_spans


class EraseCandidate(Struct, gc=False):
    """A message as it was when it was chosen for erasing."""

    message_id: str
    deleted: bool
    steps: list[Step]
    handles: list[bytes]  # of its receives
    links: list[tuple[str, int]]
    # These four are as in its digest.
    first_seen: int
    last_seen: int
    fingerprints: Collection[bytes]
    tags: Collection[tuple[str, str]]
    digest: Digest | None  # None if it is plain

    @property
    def sent(self) -> bool:
        """Whether its send is recorded."""
        return self.digest is None or bool(self.digest.sends)


def erase_candidate(message_id: str, deleted: bool, steps: list[Step]) -> EraseCandidate:
    return (deleted and plain_candidate(message_id, steps)) or digested_candidate(message_id, deleted, steps)


def digested_candidate(message_id: str, deleted: bool, steps: list[Step]) -> EraseCandidate:
    digest = digest_of(steps)
    received = [step.handle for step in steps if step.kind == "receive" and step.handle is not None]
    links = [*digest_links(digest), *(link for step in steps for link in step_links(step))]
    deleted = deleted and not (received and is_left_to_stock_spans(digest))
    times = digest.first_seen, digest.last_seen
    return EraseCandidate(
        message_id, deleted, steps, received, links, *times, digest.fingerprints, digest.tags, digest
    )


def plain_candidate(message_id: str, steps: list[Step]) -> EraseCandidate | None:
    """Returns what `digested_candidate` would for a deleted message, or None if it is not plain."""
    queue, send, handle, received, last_seen = steps[0].queue, None, None, False, 0
    links: list[tuple[str, int]] = []
    fingerprints: tuple[bytes, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()
    for step in steps:
        kind = step.kind
        if step.queue != queue or step.handling_state == "skipped" or step.dlq_source_queue:
            return None
        if kind == "send" and send is None:
            send = step
        elif handle is not None and step.handle != handle:
            return None
        elif kind == "receive" and step.receive_count == 1 and not (received or step.countdown_s):
            handle, received = step.handle, True
        elif kind == "delete" or kind == "handling" or (step.outcome == "success" and not step.error_type):
            handle = step.handle
        else:
            return None
        if (time := step.time) > last_seen:
            last_seen = time
        if (fingerprint := step.body_fingerprint) and fingerprint not in fingerprints:
            fingerprints += (fingerprint,)
        if step.tags and step.tags != tags:
            tags = tuple({*tags, *step.tags})
        links += step_links(step)
    if send is None or handle is None or not received or queue.endswith(".fifo"):
        return None
    if len(tags) > MAX_TAGS or len(fingerprints) > MAX_FINGERPRINTS:
        return None
    first_seen = send.time
    for fingerprint in fingerprints:
        links.append((body_link(fingerprint), first_seen))
    if tags:
        links += {(tag_link(value), last_seen) for _, value in tags}
    return EraseCandidate(
        message_id, True, steps, [handle], links, first_seen, last_seen, fingerprints, tags, None
    )
