"""Links: the names under which the store indexes a message, so that others can find it.

A link comes with a time, by which look-ups sort.
"""

from collections.abc import Iterator

from ..model.publish import Publish, Topic
from ..model.step import Queue, Step
from ..model.times import MILLISECOND
from .delivery_checks import failure, postponed, raised_invocation
from .digest import Digest
from .state import recorded_state

# The built-in tag that holds a task's ID, and the framework that it belongs to.
TASK_ID_TAGS = {"celery_task_id": "Celery", "dramatiq_message_id": "Dramatiq"}


class TagLink(str):
    """The link of a tag's value. The store keeps it next to those of the value's other spellings."""

    __slots__ = ()

    @property
    def value(self) -> str:
        return self.removeprefix("tag ")


def tag_link(value: str) -> str:
    return TagLink(f"tag {value}")


def body_link(fingerprint: bytes) -> str:
    """The messages that have one body, by when they were first seen."""
    return f"body {fingerprint.hex()}"


def invocation_link(invocation_id: str) -> str:
    return f"invocation {invocation_id}"


def trace_link(trace_id: bytes) -> str:
    """The messages with a step inside one of the application's traces. Its time is always 0."""
    return f"trace {trace_id.hex()}"


def children_link(message_id: str) -> str:
    return f"parent {message_id}"


def envelope_link(publish_id: str) -> str:
    """The messages whose envelope has this SNS or EventBridge ID. Its time is always 0."""
    return f"envelope {publish_id}"


def topic_link(topic: Topic) -> str:
    """The publishes that a topic or bus accepted."""
    return f"{topic.kind} {topic.region}/{topic.account}/{topic.name}"


def waiting_link(queue: Queue, group_id: str) -> str:
    """The messages of a FIFO group that have not been received, by when they were sent."""
    return f"waiting {queue.region}/{queue.account}/{queue.name} {group_id}"


def taken_link(queue: Queue, group_id: str) -> str:
    """The messages of a FIFO group that have been received, by when that first happened."""
    return f"taken {queue.region}/{queue.account}/{queue.name} {group_id}"


def lingering_link(queue: Queue) -> str:
    """The undeleted messages of a FIFO queue that came back or had their visibility timeout changed."""
    return f"lingering {queue.region}/{queue.account}/{queue.name}"


def returned_link(queue: Queue, group_id: str) -> str:
    """The undeleted messages of a FIFO group that have come back, by when they were first received."""
    return f"returned {queue.region}/{queue.account}/{queue.name} {group_id}"


def failure_link(queue: Queue) -> str:
    """The messages that failed on this queue, by when they first and last did."""
    return f"failed {queue.region}/{queue.account}/{queue.name}"


def needs_link(link: str) -> str:
    """The troubled messages and failed publishes whose status can rest on the messages that have `link`.

    Retention keeps those messages for as long as it keeps these. Its time is always 0.
    """
    return f"needs {link}"


def task_link(task_id: str) -> str:
    """Stands for the messages of one Celery or Dramatiq task. It is stored only within `needs_link`."""
    return f"task {task_id}"


def first_received(receive: Step) -> int:
    """Returns when the message was first received. SQS's own time is used, since consumers' clocks differ."""
    first_ms = receive.first_receive_timestamp_ms
    return receive.time if first_ms is None else first_ms * MILLISECOND


def fifo_group(digest: Digest) -> tuple[Queue, str] | None:
    """Returns its FIFO queue and group ID. Standard queues take a group ID too, but keep no order by it."""
    name = digest.source_queue
    if not name.endswith(".fifo"):
        return None
    on_queue = digest.by_queue.get(name)
    steps = [*digest.sends, on_queue.first.receive] if on_queue else digest.sends
    return next(((digest.queue(name), step.group_id) for step in steps if step.group_id), None)


def step_links(step: Step) -> list[tuple[str, int]]:
    """Returns the links that a step adds to its message. They never change."""
    links = [(trace_link(step.trace_id), 0)] if step.in_trace else []
    if step.parent_message_id and step.kind == "send":
        links.append((children_link(step.parent_message_id), step.end))
    elif step.via_lambda and step.invocation_id and step.kind == "receive":
        links.append((invocation_link(step.invocation_id), step.end))
    if step.sns_message_id:
        links.append((envelope_link(step.sns_message_id), 0))
    if step.event_id:
        links.append((envelope_link(step.event_id), 0))
    return links


def publish_links(publish: Publish) -> list[str]:
    """Returns the links of a publish. They are kept apart from those of messages, and have its time."""
    links = [tag_link(value) for _, value in publish.tags]
    if publish.result == "ok":
        links.append(topic_link(publish.topic))
    else:
        links += [needs_link(link) for link in links]
    if publish.body_fingerprint:
        links.append(body_link(publish.body_fingerprint))
    if publish.parent_message_id:
        links.append(children_link(publish.parent_message_id))
    if publish.parent_span_id:
        links.append(trace_link(publish.trace_id))
    return links


def digest_links(digest: Digest) -> set[tuple[str, int]]:
    """Returns the links that change with the message. Lists rely on a tag's time being `last_seen`."""
    links = {(tag_link(value), digest.last_seen) for _, value in digest.tags} if digest.tags else set()
    for fingerprint in digest.fingerprints:
        links.add((body_link(fingerprint), digest.first_seen))
    if group := fifo_group(digest):
        if on_queue := digest.by_queue.get(group[0].name):
            links.add((taken_link(*group), first_received(on_queue.first.receive)))
            last = on_queue.last
            if (on_queue.deliveries > 1 or last.changes) and not (
                last.accepted_delete or digest.in_dead_letter_queue
            ):
                reply = last.lambda_outcome
                if reply is None or reply.outcome != "success":
                    links.add((lingering_link(group[0]), digest.last_seen))
            if on_queue.deliveries > 1 and recorded_state(digest) in ("processing", "not_deleted"):
                links.add((returned_link(*group), first_received(on_queue.first.receive)))
        elif digest.only_sent and not digest.unsent:
            links.add((waiting_link(*group), digest.first_seen))
    for name, on_queue in digest.by_queue.items():
        if on_queue.symptoms:
            failures = failure(on_queue.first), failure(on_queue.last)
            links |= {(failure_link(digest.queue(name)), step.time) for step in failures if step}
        receive = on_queue.last.receives[0]
        if (
            on_queue.symptoms
            or receive.receive_count != 1
            or receive.countdown_s
            or name != digest.source_queue
        ):
            links |= {(needs_link(link), 0) for link in _rests_on(digest)}
    if digest.tags and digest.unsent:
        links |= {(needs_link(tag_link(value)), 0) for _, value in digest.tags}
    return links


def _rests_on(digest: Digest) -> Iterator[str]:
    """Yields the links of any message that may be this one's copy, its retry, or proof of its batch."""
    latest = digest.by_queue[digest.current_queue].last
    came_back = latest.failed or latest.receive.receive_count != 1
    if digest.in_dead_letter_queue or (came_back and recorded_state(digest) in ("processing", "not_deleted")):
        yield from map(body_link, digest.fingerprints)
        yield from (tag_link(value) for _, value in digest.tags)
    if digest.count_of("handler_failed") or digest.count_of("task_skipped") or postponed(latest):
        yield from (task_link(value) for key, value in digest.tags if key in TASK_ID_TAGS)
    for on_queue in digest.by_queue.values():
        for each in (on_queue.first, on_queue.last):
            if raised_invocation(each) and each.receive.invocation_id and not each.receive.batch_size:
                yield invocation_link(each.receive.invocation_id)
