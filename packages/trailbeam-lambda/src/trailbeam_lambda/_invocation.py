"""One invocation: a receive for each SQS record as it arrives, and an outcome for each when it ends."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from trailbeam._lambda_api import (
    NO_PROGRESS_TIMEOUT_S,
    SPANS_PER_BATCH,
    Interval,
    MessageRecord,
    Poll,
    Queue,
    SpanAttributes,
    Work,
    cut_excerpts,
    error_location,
    guarded,
    tag_attributes,
    work_context,
)
from trailbeam_lambda._events import sqs_records
from trailbeam_lambda._replies import BatchResult, read_reply

if TYPE_CHECKING:
    from trailbeam._lambda_api import Recorder

# How long to wait for a server that keeps accepting. A batch of 10,000 needs this much.
MAX_FLUSH_S = 3
# A connection that was kept through a freeze may be dead, so the first failure is retried.
MAX_FLUSH_ATTEMPTS = 2
# The time that a flush leaves for the runtime to send the reply.
REPLY_MARGIN_S = 0.25
# After a flush times out, invocations do not wait for this long, unless the server answers again.
FLUSH_BACKOFF_S = 60


class _Delivery(NamedTuple):
    message_id: str
    handle: str
    system_attributes: dict[str, Any] | None = None
    span_attributes: SpanAttributes | None = None
    body_md5: object = None
    envelope: str | None = None


class Invocation(Work):
    is_durable = False

    def __init__(self, recorder: "Recorder", event: object, context: object, handler: object) -> None:
        arrival = recorder.process().arrival()
        request_id = getattr(context, "aws_request_id", None)
        super().__init__(recorder.process(), None, request_id if isinstance(request_id, str) else None)
        self._recorder = recorder
        self._context = context
        self._handler = handler
        self._from_pipe = isinstance(event, list)
        self._message_ids: set[str] = set()
        # Copied out of the event, which the handler may change.
        self._received: dict[Queue, list[_Delivery]] = {}
        # The `handling` blocks that were opened for this batch's records.
        self._blocks: list[Work] = []
        self._record_receives(event, arrival)
        recorder.invocation = self
        self._token = work_context.set(self)

    def returned(self, reply: object, *, reports_failures: bool) -> None:
        self._end(guarded(self.result_of_reply)(reply, reports_failures) if self._received else None, None)

    def raised(self, error: BaseException) -> None:
        location = error_location(error, self._handler) if self._received else None
        self._end(guarded(self.result_of_error)(error), type(error), location)

    def result_of_reply(self, reply: object, reports_failures: bool) -> BatchResult | None:
        """Returns what becomes of the batch after this reply, or None if that is not decided yet."""
        return BatchResult("timeout") if self._time_left_ms() == 0 else self.read(reply, reports_failures)

    def result_of_error(self, error: BaseException) -> BatchResult | None:
        """Returns what becomes of the batch after this exception, or None if that is not decided yet."""
        return BatchResult("error", error_type=type(error).__name__)

    def read(self, reply: object, reports_failures: bool) -> BatchResult:
        return read_reply(
            reply, self._message_ids, reports_failures=reports_failures, from_pipe=self._from_pipe
        )

    def on_block_opened(self, block: Work) -> None:
        if block.message_id in self._message_ids:
            self._blocks.append(block)

    def kind_and_name(self) -> tuple[str, object]:
        return "invocation", self._handler

    def deliveries(self) -> list[tuple[str, str, Queue]]:
        return [
            (each.message_id, each.handle, queue) for queue, batch in self._received.items() for each in batch
        ]

    @guarded
    def _record_receives(self, event: object, arrival: Interval) -> None:
        time_left_ms = None if self.is_durable else self._time_left_ms()
        recorder, records = self._recorder, sqs_records(event)
        envelopes = cut_excerpts(records, "body")
        for index, record in enumerate(records):
            message_id, handle = record["messageId"], record["receiptHandle"]
            self._message_ids.add(message_id)
            if queue := recorder.queue(record["eventSourceARN"], None):
                attributes: SpanAttributes = {"trailbeam.batch_index": index} if len(records) > 1 else {}
                if recorder.tagger.rules:
                    tags = recorder.tagger.read(record.get("body"), record.get("messageAttributes"))
                    attributes |= tag_attributes(tags)
                system = record.get("attributes")
                system = dict(system) if isinstance(system, Mapping) else None
                md5 = record.get("md5OfBody") if recorder.hasher.has_own_key else None
                envelope = envelopes[index] if envelopes else None
                delivery = _Delivery(message_id, handle, system, attributes, md5, envelope)
                self._received.setdefault(queue, []).append(delivery)
        if len(records) == 1:
            self.message_id, self.message = records[0]["messageId"], records[0]
        shared: SpanAttributes = {
            "trailbeam.time_left_ms": time_left_ms,
            "trailbeam.batch_size": len(records) if len(records) > 1 else None,
        }
        for queue, received in self._received.items():
            message_ids, handles, *_ = zip(*received, strict=True)
            recorder.handle_cache.remember(handles, message_ids, queue)
            recorder.add(Poll(queue, arrival, empty=False))
            self._record("receive", "receive", queue, arrival, shared, received)
        # A timeout kills the process without notice, so the receives are sent while the handler runs.
        if recorder.exporter:
            recorder.exporter.wake()

    @guarded
    def _end(
        self,
        result: BatchResult | None,
        error: type[BaseException] | None,
        location: SpanAttributes | None = None,
    ) -> None:
        self._recorder.invocation = None
        self.close(error)
        # A signal handler's exception can end an invocation a second time. `reset` then raises RuntimeError.
        with suppress(ValueError, RuntimeError):
            work_context.reset(self._token)
        if result and self._received:
            self._record_outcomes(result, location or {})
        self._blocks = []

    def _record_outcomes(self, result: BatchResult, location: SpanAttributes) -> None:
        instant = self._recorder.process().instant()
        states = self._handling_states(replied=result.outcome != "error")
        shared = tag_attributes(self.tags if self.message_id else {}) | {
            "trailbeam.response_fault": result.fault.text if result.fault else None,
            "trailbeam.response_fault_code": result.fault.code if result.fault else None,
            "trailbeam.has_failure_list": result.has_list or None,
            "error.type": result.error_type,
            **location,
        }
        for queue, received in self._received.items():
            followers = set(_followers_of_failures(queue, received, result, states))
            by_outcome: dict[str, list[_Delivery]] = {}
            for message_id, handle, *_ in received:
                own: SpanAttributes | None = None
                if message_id in states or message_id in followers:
                    own = {
                        "trailbeam.handling_state": states.get(message_id),
                        "trailbeam.follows_failure": message_id in followers or None,
                    }
                ended = _Delivery(message_id, handle, None, own)
                by_outcome.setdefault(result.outcome_of(message_id), []).append(ended)
            for outcome, batch in by_outcome.items():
                attributes = shared | {"trailbeam.outcome": outcome}
                self._record("outcome", "process", queue, instant, attributes, batch)

    def _handling_states(self, *, replied: bool) -> dict[str | None, str]:
        """Returns `skipped` or `open`, by message ID, for each record whose block did not run to its end."""
        blocks = self._blocks.copy()
        states: dict[str | None, str] = {}
        # A durable function's replay does not run the blocks inside steps that have already finished.
        if blocks and not self.is_durable:
            states |= dict.fromkeys(self._message_ids - {block.message_id for block in blocks}, "skipped")
        if replied:
            states |= {block.message_id: "open" for block in blocks if not block.ended}
        return states

    def _record(
        self,
        kind: str,
        operation: str,
        queue: Queue,
        interval: Interval,
        attributes: SpanAttributes,
        batch: list[_Delivery],
    ) -> None:
        attributes = attributes | {"trailbeam.via": "lambda", "faas.invocation_id": self.invocation_id}
        for start in range(0, len(batch), SPANS_PER_BATCH):
            ids, handles, system, own, md5s, envelopes = zip(
                *batch[start : start + SPANS_PER_BATCH], strict=True
            )
            record = MessageRecord(kind, operation, queue, interval, self.parent, attributes, ids)
            record.handles, record.system_attributes, record.own_attributes = handles, system, own
            record.body_md5s, record.envelopes = md5s if any(md5s) else None, envelopes
            self._recorder.add(record)

    @guarded
    def flush(self) -> None:
        """Waits for the records to be delivered, because Lambda freezes the process after the reply."""
        exporter = self._recorder.exporter
        if exporter is None:
            return
        time_left_ms = self._time_left_ms()
        spare_s = MAX_FLUSH_S if time_left_ms is None else time_left_ms / 1000 - REPLY_MARGIN_S
        if spare_s <= 0 or exporter.timed_out_within(FLUSH_BACKOFF_S):
            exporter.wake()
        else:
            exporter.flush(
                min(spare_s, MAX_FLUSH_S),
                no_progress_timeout=NO_PROGRESS_TIMEOUT_S,
                attempts=MAX_FLUSH_ATTEMPTS,
            )

    def _time_left_ms(self) -> int | None:
        """Returns the invocation's remaining time, or None under a fake context in a user's own tests."""
        remaining = getattr(self._context, "get_remaining_time_in_millis", None)
        time_left = remaining() if callable(remaining) else None
        return max(0, int(time_left)) if isinstance(time_left, int | float) else None


def _followers_of_failures(
    queue: Queue, batch: list[_Delivery], result: BatchResult, states: Mapping[str | None, str]
) -> Iterator[str]:
    """Yields the IDs that the reply should have listed too, because they come after one that it listed.

    These are the records that were never handled, and those in the failed record's FIFO message group.
    """
    if not result.listed or result.outcome != "success":
        return
    failed_groups: set[object] = set()
    for message_id, _, system, *_ in batch:
        # Standard queues have groups too, for fairness, but those keep no order.
        group = system.get("MessageGroupId") if system and queue.name.endswith(".fifo") else None
        if message_id in result.listed:
            failed_groups.add(group)
        elif failed_groups and (states.get(message_id) == "skipped" or (group and group in failed_groups)):
            yield message_id
