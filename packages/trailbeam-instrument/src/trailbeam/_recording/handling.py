"""`handling` and `tag`, with which a consumer records its own work on a message."""

import time
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any

from trailbeam._guard import guarded, warn_once
from trailbeam._model.process import Interval
from trailbeam._model.records import MessageRecord, SpanAttributes, Tags, tag_attributes
from trailbeam._model.text import MAX_NAME
from trailbeam._recording import current
from trailbeam._recording.work import (
    Work,
    current_call,
    current_work,
    error_location,
    is_suspension,
    work_context,
)
from trailbeam._sqs.queues import Queue

if TYPE_CHECKING:
    from trailbeam._recording.recorder import Recorder

SKIPPED: SpanAttributes = {"trailbeam.handling_state": "skipped"}
# For a task that is ended by a process or thread which did not run it.
START_UNKNOWN: SpanAttributes = {"trailbeam.handling_started_unix_nano": None}

# amazon-sqs-extended-client gives the program the payload's S3 bucket and key, and then the real handle.
_EXTENDED_HANDLE_START, _EXTENDED_PREFIX_END = "-..s3BucketName..-", "-..s3Key..-"


class handling:
    """Records when work on `message` began and how it ended. Use it in `with` or `async with`.

    `message` is a boto3 message dictionary, a resource or kombu Message, or a Lambda record. A dictionary
    does not name its queue, so pass `queue`, a URL or ARN, if another process received it.
    """

    def __init__(self, message: object, *, queue: str | None = None) -> None:
        self._message = message
        self._queue = queue
        self._blocks: list[Block | None] = []

    def __enter__(self) -> None:
        self._blocks.append(open_block(self._message, self._queue))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if block := self._blocks.pop():
            location = None
            try:
                if error is not None:
                    location = error_location(error)
            finally:
                block.end(kind, location)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)


def tag(**tags: object) -> None:
    """Adds business keys to the message being handled and to the trace: strings, numbers, UUIDs, or lists."""
    _tag(tags)


class Block(Work):
    """The work on one delivery: a `handling` block, or a Celery or Dramatiq task.

    If its queue is unknown it records nothing, but messages sent inside it still name it as their parent.
    """

    message_id: str
    handle: str

    def __init__(
        self,
        recorder: "Recorder",
        message_id: str,
        handle: str,
        queue: Queue | None,
        attributes: SpanAttributes | None = None,
    ) -> None:
        super().__init__(recorder.process(), message_id, recorder.invocation_id())
        self._recorder = recorder
        self.handle = handle
        self._queue = queue
        self._attributes = attributes or {}
        self._start_record: MessageRecord | None = None
        self._record_start()
        recorder.handling[handle] = self
        if recorder.invocation:
            recorder.invocation.on_block_opened(self)
        self._token = work_context.set(self)

    def on_tagged(self) -> None:
        # A worker that is killed sends no outcome, so its tags must not wait for one.
        self._record_start()

    def kind_and_name(self) -> tuple[str, object]:
        task = self._attributes.get("trailbeam.task_name")
        if task:
            return "task", task
        return "handling", f"handling {self._queue.name}"[:MAX_NAME] if self._queue else "handling"

    def deliveries(self) -> list[tuple[str, str, Queue]]:
        return [(self.message_id, self.handle, self._queue)] if self._queue else []

    @guarded
    def end(self, error: type[BaseException] | None, extra: SpanAttributes | None = None) -> None:
        """Records the outcome, which is a failure if `error` is given. `extra` adds to its attributes."""
        self.error, self.ended = error, True
        try:
            # A suspended durable function enters the block again when it resumes.
            if error is None or not is_suspension(error):
                self._record_outcome(error, extra)
        except BaseException:
            if self._queue:
                self._recorder.count_loss("interrupted", self._queue, self.started_ns)
            raise
        finally:
            self._recorder.handling.pop(self.handle, None)
            # A generator can end its block in another context than it began in.
            with suppress(ValueError):
                work_context.reset(self._token)
            self.close(error)

    def _record_outcome(self, error: type[BaseException] | None, extra: SpanAttributes | None) -> None:
        process = self._recorder.process()
        # A child that was forked inside the block exits through it, which is not the parent's outcome.
        if process is not self.process and error is SystemExit:
            return
        attributes: SpanAttributes = {
            "trailbeam.outcome": "error" if error else "success",
            "error.type": error.__name__ if error else None,
            "trailbeam.handling_started_unix_nano": self.started_ns,
        }
        self._record("outcome", process.instant(), attributes | extra if extra else attributes)

    def _record_start(self) -> None:
        self._start_record = self._record("handling", Interval(self.started_ns, self.started_ns), {})

    def _record(self, kind: str, interval: Interval, attributes: SpanAttributes) -> MessageRecord | None:
        if self._queue is None:
            return None
        attributes = (
            attributes
            | self._attributes
            | tag_attributes(self.tags)
            | {"faas.invocation_id": self.invocation_id}
        )
        record = MessageRecord(
            kind,
            "process",
            self._queue,
            interval,
            self.parent,
            attributes,
            [self.message_id],
            handles=[self.handle],
        )
        self._recorder.add(record)
        if self._start_record:
            self._start_record.withdrawn = True
        return record


@guarded
def open_block(message: object, address: str | None) -> Block | None:
    """Starts a `handling` block. Returns None if recording is off or `message` is not a message."""
    recorder = current.recorder
    if recorder is None:
        return None
    recorder.process()
    message_id, handle, own_address, region = _identify(message)
    if not isinstance(handle, str):
        warn_once(
            "handling() takes one boto3 message, resource Message or Lambda record; nothing is recorded"
        )
        return None
    if handle.startswith(_EXTENDED_HANDLE_START):
        handle = handle.rpartition(_EXTENDED_PREFIX_END)[2]
    (known_id,), queue = recorder.handle_cache.message_ids([handle]), recorder.handle_cache.queue(handle)
    message_id, address = message_id or known_id, own_address or address
    if queue:
        recorder.handle_cache.mark_handled(handle, queue)
    elif address:
        queue = recorder.queue(address, region)
    elif not recorder.settings.queues.leaves_any_out():
        warn_once("handling() does not know the queue of a message that was received elsewhere; pass queue=")
        recorder.count_loss("unknown_queue", None, time.time_ns())
    if not message_id:
        warn_once("handling() got a message without its ID; nothing is recorded")
        return None
    block = Block(recorder, message_id, handle, queue)
    block.message = message
    return block


def _identify(message: Any) -> tuple[str | None, object, str | None, str | None]:
    """Returns the message's ID, receipt handle, queue address and region, with None for any that it lacks."""
    if isinstance(message, Mapping):
        message_id = message.get("MessageId") or message.get("messageId")
        handle = message.get("ReceiptHandle") or message.get("receiptHandle")
        return message_id, handle, message.get("eventSourceARN"), None
    if "sqs_message" in (delivery := getattr(message, "delivery_info", None) or {}):
        return *_identify(delivery["sqs_message"])[:2], delivery["sqs_queue"], None
    if hasattr(message, "queue_url") and hasattr(message, "meta"):
        # Reading `message_id` from a resource that was built by hand would try to load it.
        message_id = (message.meta.data or {}).get("MessageId")
        return message_id, message.receipt_handle, message.queue_url, message.meta.client.meta.region_name
    return None, None, None, None


@guarded
def _tag(tags: dict[str, object]) -> None:
    recorder, work = current.recorder, current_work()
    if recorder is None:
        return
    attempt = current_call.get()
    if attempt and not attempt.takes_children():
        attempt = None
    if attempt is None and (work is None or work.message_id is None):
        warn_once(
            "tag() does not know which message to tag; call it inside `with trailbeam.handling(message)`"
        )

    def add(target: Tags) -> None:
        for key, value in tags.items():
            recorder.tagger.add(target, key, value if isinstance(value, list | tuple | set) else [value])

    if work:
        add(work.tags)
        work.on_tagged()
    # A block and its attempt in the call tree share one dictionary of tags.
    if work and work.call and work.call.takes_children():
        work.call.tag(add)
    elif attempt:
        attempt.tag(add)
