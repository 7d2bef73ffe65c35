"""A digest: what lists need to know about a message, at a size that does not grow with its deliveries.

`findings.digests` builds it. The result is the same in whatever order the steps arrive.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ..model.observed import UNKNOWN_QUEUE, Observed, including
from ..model.step import Kind, Queue, Step, by_end
from ..model.times import LATEST, MILLISECOND
from .delivery import Delivery, by_handle, delivery_rank, ends

MAX_CONSUMERS = 1000
MAX_TAGS = 100
MAX_RECENT = 8
MAX_ERROR_TYPES = 20
MAX_FINGERPRINTS = 3


class QueueDeliveries(Struct, array_like=True, gc=False):
    """The deliveries of a message on one queue."""

    first: Delivery
    last: Delivery
    deliveries: int
    successes: int
    symptoms: dict[str, int]  # how many of the deliveries show each
    second_success: int = 0  # when the work was first done twice; 0 with fewer than two successes


class Digest(Struct, array_like=True, gc=False):
    sends: list[Step] = []  # condensed and sorted
    by_queue: dict[str, QueueDeliveries] = {}  # by queue name
    spans: dict[str, int] = {}  # by kind
    unjoined_settles: int = 0  # deletes and visibility changes whose receive is not recorded
    earliest: tuple[int, str] = (LATEST, "")  # the earliest end, and its queue
    last_seen: int = 0  # the latest `Step.time`
    sent_timestamp_ms: int | None = None
    queues: dict[str, tuple[str, str]] = {}  # name to region and account
    dlq_sources: dict[str, str] = {}  # queue to the source that a receive there named
    services: set[str] = set()
    consumers: set[tuple[str, str]] = set()  # client ID and service; empty where unknown
    tags: set[tuple[str, str]] = set()
    refused: tuple[Kind, ...] = ()  # the kinds of call that SQS refused at least once, sorted
    latest_end: int = 0  # as recorded, even if that is in the future
    # The latest few of each, sorted. Receives are kept from the second on, so healthy messages have none.
    recent_deletes: tuple[Step, ...] = ()
    recent_receives: tuple[Step, ...] = ()
    first_fifo_success: Step | None = None  # of a `handling` block or task, on any delivery
    # The times of the first and last failed outcome, by queue and error type.
    failure_times: dict[tuple[str, str], tuple[int, int]] = {}
    fingerprints: tuple[bytes, ...] = ()  # of its body, sorted: one for each hash key that its processes use
    # Stock spans. They are not among `spans`, and place a queue only while no SDK has recorded a step on it.
    observed: tuple[Observed, ...] = ()
    observed_queues: tuple[str, ...] = ()

    def note(self, steps: Iterable[Step]) -> None:
        """Updates the fields that do not depend on which delivery a step belongs to."""
        spans, queues = self.spans, self.queues
        for step in steps:
            kind, queue, end = step.kind, step.queue, step.end
            if end > self.latest_end:
                self.latest_end = end
            if (time := step.time) > self.last_seen:
                self.last_seen = time
            if step.service_name:
                self.services.add(step.service_name)
            if step.tags:
                self.tags.update(step.tags)
            if kind == "observed":
                self._note_observed(step)
                continue
            if self.observed_queues:
                self._drop_observed_queue(queue)
            spans[kind] = spans.get(kind, 0) + 1
            if end <= self.earliest[0] and (end, queue) < self.earliest:
                self.earliest = end, queue
            place = step.region, step.account
            if queue not in queues or place > queues[queue]:
                queues[queue] = place
            if (fingerprint := step.body_fingerprint) and fingerprint not in self.fingerprints:
                self.fingerprints = tuple(sorted((*self.fingerprints, fingerprint))[:MAX_FINGERPRINTS])
            if step.result == "error" and kind not in self.refused:
                self.refused = tuple(sorted({*self.refused, kind}))
            if kind == "send":
                self.sends.append(step)
            elif kind == "delete":
                self.recent_deletes = (
                    _most_recent(self.recent_deletes, step) if self.recent_deletes else (step,)
                )
            elif kind == "outcome":
                if step.outcome != "success" and step.outcome is not None:
                    self._note_failure(step)
                if queue.endswith(".fifo"):
                    self._note_fifo_outcome(step)
            elif kind == "receive":
                if (step.receive_count or 0) > 1:
                    self.recent_receives = _most_recent(self.recent_receives, step)
                self.consumers.add((step.client_id or "", step.service_name or ""))
                sent = step.sent_timestamp_ms
                if sent is not None and (self.sent_timestamp_ms is None or sent < self.sent_timestamp_ms):
                    self.sent_timestamp_ms = sent
                if source := step.dlq_source_queue:
                    self.dlq_sources[queue] = min(source, self.dlq_sources.get(queue, source))
        if len(self.sends) > 1:
            self.sends = ends(sorted(self.sends, key=by_end))
        if len(self.consumers) > MAX_CONSUMERS:
            self.consumers = set(sorted(self.consumers)[:MAX_CONSUMERS])
        if len(self.tags) > MAX_TAGS:
            self.tags = set(sorted(self.tags)[:MAX_TAGS])

    def _note_observed(self, step: Step) -> None:
        self.observed, name = including(self.observed, step), step.queue
        if name in self.observed_queues:
            self.queues[name] = max(self.queues[name], (step.region, step.account))
        elif name not in self.queues and not (name == UNKNOWN_QUEUE and self.queues):
            self._drop_observed_queue(name)
            self.queues[name] = step.region, step.account
            self.observed_queues = tuple(sorted((*self.observed_queues, name)))

    def _drop_observed_queue(self, name: str) -> None:
        """Removes what stock spans said of this queue, and `UNKNOWN_QUEUE`, since a better step follows."""
        for each in {name, UNKNOWN_QUEUE}.intersection(self.observed_queues):
            del self.queues[each]
        self.observed_queues = tuple(each for each in self.observed_queues if each in self.queues)

    def _note_failure(self, outcome: Step) -> None:
        times, key, time = self.failure_times, (outcome.queue, outcome.error_type or ""), outcome.time
        first, last = times.get(key, (time, time))
        times[key] = min(first, time), max(last, time)
        if len(times) > MAX_ERROR_TYPES:
            del times[max(times)]

    def _note_fifo_outcome(self, outcome: Step) -> None:
        if outcome.outcome == "success" and outcome.handling_started is not None:
            self.first_fifo_success = min(outcome, self.first_fifo_success or outcome, key=_by_sqs_clock)

    @property
    def source_queue(self) -> str:
        if self.sends:
            return self.sends[0].queue
        if not self.spans and self.observed:
            steps = (each.first for each in self.observed)
            return min(steps, key=lambda s: (s.queue not in self.queues, s.operation != "send", s.end)).queue
        if not self.by_queue:
            return self.earliest[1]
        if len(self.by_queue) == 1 and not self.dlq_sources:
            return next(iter(self.by_queue))
        queues = sorted(self.by_queue, key=lambda queue: delivery_rank(self.by_queue[queue].first))
        return next((self.dlq_sources[queue] for queue in queues if queue in self.dlq_sources), queues[0])

    @property
    def route(self) -> list[str]:
        """The queues on which it was delivered, in delivery order. Any but the source is a DLQ."""
        if len(self.by_queue) < 2:
            return list(self.by_queue)
        source = self.source_queue
        return sorted(
            self.by_queue, key=lambda queue: (queue != source, delivery_rank(self.by_queue[queue].first))
        )

    @property
    def latest(self) -> Delivery | None:
        by_queue = self.by_queue
        if len(by_queue) > 1:
            return by_queue[self.route[-1]].last
        for on_queue in by_queue.values():
            return on_queue.last
        return None

    @property
    def current_queue(self) -> str:
        if len(self.by_queue) > 1:
            return self.route[-1]
        for name in self.by_queue:
            return name
        return self.source_queue

    @property
    def in_dead_letter_queue(self) -> bool:
        return self.current_queue != self.source_queue

    @property
    def deliveries(self) -> int:
        total = 0
        for on_queue in self.by_queue.values():
            total += on_queue.deliveries
        return total

    @property
    def successful_deliveries(self) -> int:
        """Counts successes on the source queue. Draining a dead-letter queue is not doing the work."""
        on_queue = self.by_queue.get(self.source_queue)
        return on_queue.successes if on_queue else 0

    @property
    def only_sent(self) -> bool:
        """Whether every step is a send. Any other step shows that it was received."""
        if self.observed and any(each.last.operation != "send" for each in self.observed):
            return False
        return bool(self.sends) and len(self.spans) == 1

    @property
    def unsent(self) -> bool:
        """Whether this is a failed send, which got no message ID from SQS."""
        return len(self.sends) == 1 and self.sends[0].message_id is None and len(self.spans) == 1

    @property
    def certainly_unsent(self) -> bool:
        """Whether SQS refused the only attempt. After a retry, an earlier attempt may have reached it."""
        return self.unsent and self.sends[0].result == "error" and (self.sends[0].attempts or 1) == 1

    @property
    def first_seen_by_sqs(self) -> bool:
        return not self.sends and self.sent_timestamp_ms is not None

    @property
    def first_seen(self) -> int:
        """`recorded_first_seen`, corrected as `Step.time` is."""
        if self.sends:
            return self.sends[0].time
        recorded = self.recorded_first_seen
        return min(recorded, self.last_seen) if self.latest_end > self.last_seen else recorded

    @property
    def recorded_first_seen(self) -> int:
        if self.sends:
            return self.sends[0].end
        if self.sent_timestamp_ms is not None:
            return self.sent_timestamp_ms * MILLISECOND
        return min([self.earliest[0], *(each.first.end for each in self.observed)])

    def count_of(self, symptom: str) -> int:
        """Counts the deliveries that show the symptom, on every queue."""
        return sum([on_queue.symptoms.get(symptom, 0) for on_queue in self.by_queue.values()])

    def queue(self, name: str) -> Queue:
        """Adds the region and account, which a source queue shares with its dead-letter queue."""
        return Queue(name, *(self.queues.get(name) or max(self.queues.values())))


def _by_sqs_clock(step: Step) -> tuple[int, bytes, bytes]:
    # A long poll leaves the lower bound wide, but the upper one is always within about a second.
    return step.end - (step.clock_offset_max_ms or 0) * MILLISECOND, step.trace_id, step.span_id


def _most_recent(steps: tuple[Step, ...], step: Step) -> tuple[Step, ...]:
    if steps and step.end > steps[-1].end:
        return (*steps[1 - MAX_RECENT :], step)
    return tuple(sorted((*steps, step), key=by_end)[-MAX_RECENT:])


def numbered_deliveries(steps: Sequence[Step], digest: Digest) -> list[Delivery]:
    """Returns every delivery with all its steps. Delivery number n is at index n - 1."""
    place = {queue: index for index, queue in enumerate(digest.route)}
    received = [delivery for delivery in by_handle(steps).values() if delivery.receives]
    return sorted(received, key=lambda delivery: (place[delivery.receive.queue], delivery_rank(delivery)))
