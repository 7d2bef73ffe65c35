"""Turns the buffer's records into batches for export. It runs on the exporter's thread."""

from collections.abc import Mapping, Sequence

from trailbeam._export.buffer import CALLS_PREFIX, Buffer, CallSource, ExportBatch
from trailbeam._export.clock_offset import ClockOffset
from trailbeam._export.limits import BYTES_PER_BATCH, SPANS_PER_BATCH
from trailbeam._export.losses import Loss, losses_of
from trailbeam._export.otlp import Encoder, offset_attributes
from trailbeam._export.polls import PollCounter
from trailbeam._export.resource import complete_resource
from trailbeam._guard import guarded, warn_once
from trailbeam._model.hashing import Hasher
from trailbeam._model.process import Process
from trailbeam._model.records import RECEIVED_MESSAGE_BYTES, MessageRecord, Poll, StatusRecord
from trailbeam._sqs.queues import Queue


class Batcher:
    def __init__(self, buffer: Buffer, resource: Mapping[str, str], process: Process, hasher: Hasher) -> None:
        self._buffer = buffer
        self._encoder = Encoder(process, hasher)
        self._resource, self._process, self._hasher = resource, process, hasher
        self._polls = PollCounter()
        self._clock_offset = ClockOffset()
        # The message records in the batch that is being filled.
        self._encoded: list[MessageRecord] = []
        # Whether the latest final `pack` said `stopped`, and whether that has since been taken back.
        self._said_stopped = self._resumed = False
        self._inherited_queues: list[set[Queue]] = []

    def stopped_queues(self) -> set[Queue]:
        return self._polls.stopped.copy()

    def take_over(self, queues: set[Queue]) -> None:
        """Has the next `pack` say `running` on these queues. Any thread may call it."""
        self._inherited_queues.append(queues)

    def was_stopped_too_soon(self) -> bool:
        """Whether the program has gone on calling SQS since `stopped`. Any thread may call it."""
        return (self._said_stopped and self._has_unpacked_work()) or self._resumed

    def _has_unpacked_work(self) -> bool:
        """Whether a delete or visibility change is under way, or a record is not yet in a batch."""
        # In this order, because a call's record reaches the buffer before the call counts as answered.
        return bool(self._process.unanswered_calls or self._buffer.records)

    def has_a_full_batch(self) -> bool:
        enough = min(SPANS_PER_BATCH * RECEIVED_MESSAGE_BYTES, self._buffer.limit // 4)
        return self._buffer.record_bytes >= enough and self._buffer.has_room_for_batches()

    def pack(self, *, for_flush: bool, final: bool, with_losses: bool) -> None:
        """Turns the records that the buffer holds now into batches. Later ones wait for the next call.

        Unless a flush waits for all of them, it stops when the buffer has no room for more batches.
        """
        buffer = self._buffer
        if self._said_stopped and self._has_unpacked_work():
            self._resumed, self._said_stopped = True, False
            self._polls.resume(self._polls.stopped)
        while self._inherited_queues:
            self._polls.resume(self._inherited_queues.pop())
        for record, size in buffer.take_records():
            if isinstance(record.date_header, str):
                self._clock_offset.measure(record.interval, record.date_header)
            if isinstance(record, MessageRecord):
                self._add_messages(record, size)
            elif isinstance(record, Poll):
                self._add_statuses(self._polls.count(record))
            else:
                # The server compares a purge's time with other hosts' records.
                offset = offset_attributes(self._clock_offset.bounds_ms)
                self._add_statuses([record._replace(attributes=record.attributes | offset)])
            if buffer.batches and not for_flush and not buffer.has_room_for_batches():
                # No report is added, since the server would take it to mean that it has all earlier records.
                self._close_batch()
                return
        losses = buffer.take_losses() if with_losses else []
        self._add_statuses([loss.record(cause) for cause, loss in losses])
        if final:
            # `stopped` tells the server that it has everything, and a delete under way may never be recorded.
            self._said_stopped, self._resumed = not self._has_unpacked_work(), False
            self._add_statuses(self._polls.take_all(stopped=self._said_stopped))
        else:
            self._add_statuses(self._polls.take_due())
        self._close_batch(losses)
        if any(cause == CALLS_PREFIX + "buffer_full" for cause, _ in losses):
            warn_once(
                "the buffer is full, so values and steps are dropped and counted; see TRAILBEAM_BUFFER_MB"
            )

    def report_open_calls(self) -> None:
        calls: CallSource | None = self._process.calls
        if calls:
            calls.report_open(self._buffer)

    def pack_calls(self) -> None:
        calls: CallSource | None = self._process.calls
        if calls:
            calls.pack(self._buffer, complete_resource(self._resource), self._hasher)

    def _add_messages(self, record: MessageRecord, size: int) -> None:
        if record.withdrawn:
            return
        if record.operation == "ReceiveMessage":
            self._add_statuses(self._polls.count(Poll(record.queue, record.interval, empty=False)))
        encoder = self._encoder
        for part in record.split() if size > BYTES_PER_BATCH else (record,):
            if not self._encode_messages(part):
                self._buffer.count_loss("not_encodable", *losses_of([part]))
            if encoder.span_count >= SPANS_PER_BATCH or encoder.byte_count >= BYTES_PER_BATCH:
                self._close_batch()

    @guarded
    def _encode_messages(self, record: MessageRecord) -> bool:
        self._encoder.add_messages(record, self._clock_offset.bounds_ms)
        self._encoded.append(record)
        return True

    def _add_statuses(self, records: list[StatusRecord]) -> None:
        for record in records:
            self._encode_status(record)

    @guarded
    def _encode_status(self, record: StatusRecord) -> None:
        self._encoder.add_status(record)

    def _close_batch(self, reports: Sequence[tuple[str, Loss]] = ()) -> None:
        if self._encoder.span_count:
            body = self._encoder.take_body(complete_resource(self._resource))
            self._buffer.add_batch(ExportBatch(body, losses_of(self._encoded), reports))
        self._encoded = []
