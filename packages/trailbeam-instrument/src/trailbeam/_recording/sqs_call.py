"""Turns one SQS call's parameters and response into a record. Every client library's hook uses this.

A hook calls `begin`, and passes a receive's parameters through `add_required_attributes`.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from trailbeam._guard import guarded
from trailbeam._model.otel_context import current_context, is_suppressed
from trailbeam._model.process import Interval
from trailbeam._model.records import Poll, SpanAttributes, StatusRecord, tag_attributes
from trailbeam._recording import current
from trailbeam._recording.aws_call import AwsCall, message_groups, well_formed
from trailbeam._recording.tags import Tagger
from trailbeam._recording.work import current_call, current_parent
from trailbeam._sqs.attributes import (
    Params,
    add_required_attributes,
    hide_message_attributes,
    take_system_attributes,
)
from trailbeam._sqs.aws_envelopes import cut_excerpts

KINDS = {
    "SendMessage": "send",
    "SendMessageBatch": "send",
    "ReceiveMessage": "receive",
    "DeleteMessage": "delete",
    "DeleteMessageBatch": "delete",
    "ChangeMessageVisibility": "change_visibility",
    "ChangeMessageVisibilityBatch": "change_visibility",
    "PurgeQueue": "purge",
    "StartMessageMoveTask": "redrive",
}

# The parameters of a send that are recorded.
_SEND_OPTIONS = frozenset(["DelaySeconds", "MessageGroupId"])
_MIN_LONG_POLL_NS = 10**9

_message_id = itemgetter("MessageId")
_handle = itemgetter("ReceiptHandle")


@guarded
def begin(operation: str, params: Params, region: str | None) -> "SqsCall | None":
    """Starts recording a call. Returns None if the call is not to be recorded."""
    recorder = current.recorder
    address = params.get("QueueUrl") or params.get("SourceArn")
    if recorder is None or operation not in KINDS or not isinstance(address, str):
        return None
    queue = recorder.queue(address, region)
    context = current_context()
    if queue is None or (context and is_suppressed(context)):
        return None
    parent = current_parent() if context or current_call.get() else None
    return SqsCall(recorder, KINDS[operation], operation, queue, params, parent)


class SqsCall(AwsCall):
    # A hook sets this if it can read more span attributes from its library's message bodies.
    describe: Callable[[Tagger, object], SpanAttributes] | None = None
    # For a hook that sets `take_record`: the messages that were received, or the entries that were sent.
    messages: Sequence[Params] = ()

    @guarded
    def add_required_attributes(self, params: Params) -> None:
        """Adds the attributes that Trailbeam needs to `params`, which must be the hook's own copy."""
        self._asked, self._sent = params.copy(), params
        add_required_attributes(params, self._recorder.tagger.attribute_names)

    def _record_answer(self, interval: Interval, response: Params) -> None:
        recorder = self._recorder
        if (
            self._operation == "SendMessage"
            and not (self.describe or recorder.tagger.rules)
            and _SEND_OPTIONS.isdisjoint(self._asked)
        ):
            # The most common call, and the one whose cost no other message shares.
            self.attributes["trailbeam.result"] = "ok"
            record = self._new_record(interval, (response.get("MessageId"),))
            if recorder.hasher.has_own_key:
                record.body_md5s = (response.get("MD5OfMessageBody"),)
            (self.take_record or recorder.add)(record)
        elif self.kind == "receive":
            self._record_receive(interval, response.get("Messages"))
        elif self.kind in ("purge", "redrive"):
            recorder.add(StatusRecord(self.kind, self._queue, interval, {}, self.date_header))
        elif self._operation.endswith("Batch"):
            self._record_batch(interval, response)
        else:
            self.attributes["trailbeam.result"] = "ok"
            self._record_requests(interval, [self._asked], [response])

    def _record_failure(self, interval: Interval, error_type: str, refused: bool) -> None:
        if self.kind == "receive":
            self._recorder.add(Poll(self._queue, interval, False, error_type, date_header=self.date_header))
        elif self.kind not in ("purge", "redrive"):
            self.attributes |= self._failure(error_type, refused)
            entries = self._asked.get("Entries") if self._operation.endswith("Batch") else [self._asked]
            requests = [
                request
                for request in well_formed(entries)
                if self.kind == "send" or isinstance(request.get("ReceiptHandle"), str)
            ]
            self._record_requests(interval, requests, [{}] * len(requests))

    def _count_as_lost(self, response: Params) -> None:
        spans = len(response.get("Messages") or self._asked.get("Entries") or [response])
        self._recorder.count_loss("interrupted", self._queue, self._start_ns, spans)

    def _record_receive(self, interval: Interval, messages: list[Params] | None) -> None:
        recorder, tags = self._recorder, None
        if not messages:
            recorder.add(
                Poll(self._queue, interval, True, None, self._was_long_poll(interval), self.date_header)
            )
            return
        self.messages = messages
        system = take_system_attributes(messages, self._asked)
        if recorder.tagger.rules or self.describe:
            try:
                tags = [self._tags(message.get("Body"), message) for message in messages]
            finally:
                hide_message_attributes(messages, self._asked, self._sent)
        message_ids, handles = list(map(_message_id, messages)), list(map(_handle, messages))
        recorder.handle_cache.remember(handles, message_ids, self._queue)
        if "VisibilityTimeout" in self._asked:
            self.attributes["trailbeam.visibility_timeout_s"] = _seconds(self._asked["VisibilityTimeout"])
        if len(messages) > 1:
            self.attributes["trailbeam.batch_size"] = len(messages)
        record = self._new_record(interval, message_ids)
        record.handles, record.system_attributes, record.own_attributes = handles, system, tags
        record.envelopes = cut_excerpts(messages, "Body")
        if recorder.hasher.has_own_key:
            record.body_md5s = [message.get("MD5OfBody") for message in messages]
        (self.take_record or recorder.add)(record)

    def _was_long_poll(self, interval: Interval) -> bool:
        wait_s = self._asked.get("WaitTimeSeconds")
        if wait_s is not None:
            return bool(_seconds(wait_s))
        # The queue's own ReceiveMessageWaitTimeSeconds applies, and only the time taken shows it.
        return self._attempts <= 1 and interval.end_ns - interval.start_ns >= _MIN_LONG_POLL_NS

    def _record_batch(self, interval: Interval, response: Params) -> None:
        requests, successful = self._asked["Entries"], response.get("Successful", ())
        if self.kind != "send" and len(successful) == len(requests):
            self.attributes["trailbeam.result"] = "ok"
            self._record_requests(interval, requests, ())
            return
        self._record_requests(interval, requests, *self._match_batch(requests, response))

    def _record_requests(
        self,
        interval: Interval,
        requests: list[Params],
        answers: Sequence[Params],
        own: list[SpanAttributes] | None = None,
    ) -> None:
        if not requests:
            return
        if self.kind == "send":
            self._record_sends(interval, requests, answers, own)
            return
        handles, handling = list(map(_handle, requests)), self._recorder.handling
        cache = self._recorder.handle_cache
        any_skipped = self._queue in cache.queues_with_blocks and any(map(cache.was_never_handled, handles))
        if self.kind == "change_visibility" or handling or any_skipped:
            own = own or [{} for _ in requests]
            for request, attributes in zip(requests, own, strict=True):
                if self.kind == "change_visibility":
                    attributes["trailbeam.visibility_timeout_s"] = _seconds(request.get("VisibilityTimeout"))
                elif _handle(request) in handling:
                    attributes["trailbeam.expects_outcome"] = True
                elif any_skipped and cache.was_never_handled(_handle(request)):
                    attributes["trailbeam.handling_state"] = "skipped"
        if len(handles) > 1:
            self.attributes["trailbeam.batch_size"] = len(handles)
        record = self._new_record(interval, cache.message_ids(handles))
        record.handles, record.own_attributes = handles, own
        (self.take_record or self._recorder.add)(record)

    def _record_sends(
        self,
        interval: Interval,
        requests: list[Params],
        answers: Sequence[Params],
        own: list[SpanAttributes] | None,
    ) -> None:
        self.messages, recorder = requests, self._recorder
        has_tags = recorder.tagger.rules or self.describe
        for index, request in enumerate(requests):
            # Most sends need no attributes of their own, so those are made only on demand.
            if has_tags or "DelaySeconds" in request:
                own = own or [{} for _ in requests]
                if has_tags:
                    own[index] |= self._tags(request.get("MessageBody"), request)
                if "DelaySeconds" in request:
                    own[index]["trailbeam.delay_s"] = _seconds(request["DelaySeconds"])
        record = self._new_record(interval, [answer.get("MessageId") for answer in answers])
        record.own_attributes, record.system_attributes = own, message_groups(requests, answers)
        if recorder.hasher.has_own_key:
            record.body_md5s = [answer.get("MD5OfMessageBody") for answer in answers]
        (self.take_record or recorder.add)(record)

    def _tags(self, body: object, message: Params) -> SpanAttributes:
        tagger = self._recorder.tagger
        attributes = (
            tag_attributes(tagger.read(body, message.get("MessageAttributes"))) if tagger.rules else {}
        )
        return attributes | self.describe(tagger, body) if self.describe else attributes


def _seconds(value: Any) -> int | None:
    return int(value) if isinstance(value, int) and 0 <= value <= 10**9 else None
