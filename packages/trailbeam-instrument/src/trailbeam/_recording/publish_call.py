"""Turns a publish to an SNS topic or an EventBridge bus into records. It never changes a request."""

import json
from collections.abc import Sequence
from json.encoder import encode_basestring

from trailbeam._guard import guarded
from trailbeam._model.hashing import md5_of_published
from trailbeam._model.otel_context import Parent, current_context, is_suppressed
from trailbeam._model.process import Interval
from trailbeam._model.records import SpanAttributes, tag_attributes
from trailbeam._recording import current
from trailbeam._recording.aws_call import AwsCall, message_groups, well_formed
from trailbeam._recording.recorder import Recorder
from trailbeam._recording.work import current_call, current_parent
from trailbeam._sqs.attributes import Params
from trailbeam._sqs.queues import Queue, parse_queue

# Each operation's service in botocore. Other services, such as iot-data and eventbridgev2, reuse the names.
SERVICES = {"Publish": "sns", "PublishBatch": "sns", "PutEvents": "events"}


@guarded
def begin(operation: str, params: Params, region: str | None) -> AwsCall | None:
    """Starts recording a call. Returns None if the call is not to be recorded."""
    recorder, context = current.recorder, current_context()
    if recorder is None or (context and is_suppressed(context)):
        return None
    parent = current_parent() if context or current_call.get() else None
    if operation == "PutEvents":
        # A global endpoint passes events to either of two regions.
        default_bus = parse_queue("default", None if params.get("EndpointId") else region)
        return _EventBridgeCall(recorder, operation, default_bus, params, parent)
    address = params.get("TopicArn") or params.get("TargetArn")
    # A text to a phone number has no ARN, and a mobile endpoint's ARN has a path.
    if isinstance(address, str) and "/" not in address and (topic := recorder.queue(address, region)):
        return _SnsCall(recorder, operation, topic, params, parent)
    return None


class _PublishCall(AwsCall):
    def __init__(
        self, recorder: Recorder, operation: str, destination: Queue, params: Params, parent: Parent | None
    ) -> None:
        super().__init__(recorder, "publish", operation, destination, params, parent)
        key = "Entries" if operation == "PutEvents" else "PublishBatchRequestEntries"
        # A copy, since another task or thread may change the caller's list while the call is under way.
        self._entries = [params] if operation == "Publish" else well_formed(params.get(key))

    def _record_failure(self, interval: Interval, error_type: str, refused: bool) -> None:
        if entries := self._entries:
            results = [self._failure(error_type, refused) for _ in entries]
            self._record(interval, entries, [{}] * len(entries), results)

    def _count_as_lost(self, response: Params) -> None:
        self._recorder.count_loss("interrupted", None, self._start_ns, 0, len(self._entries))

    def _record(
        self, interval: Interval, entries: list[Params], answers: Sequence[Params], own: list[SpanAttributes]
    ) -> None:
        """Records the entries, given AWS's answer to each and the attributes of its result."""
        raise NotImplementedError


class _SnsCall(_PublishCall):
    def _record_answer(self, interval: Interval, response: Params) -> None:
        if self._operation == "PublishBatch":
            self._record(interval, self._entries, *self._match_batch(self._entries, response))
            return
        # The most common call, which needs no attributes for each entry.
        self.attributes["trailbeam.result"] = "ok"
        record = self._new_record(interval, (response.get("MessageId"),))
        if "MessageGroupId" in self._asked:
            record.system_attributes = message_groups([self._asked], [response])
        if self._recorder.tagger.rules or self._recorder.hasher.has_own_key:
            record.body_md5s = (self._read_message(self._asked, self.attributes),)
        self._recorder.add(record)

    def _record(
        self, interval: Interval, entries: list[Params], answers: Sequence[Params], own: list[SpanAttributes]
    ) -> None:
        if len(entries) > 1:
            self.attributes["trailbeam.batch_size"] = len(entries)
        record = self._new_record(interval, [answer.get("MessageId") for answer in answers])
        record.own_attributes, record.system_attributes = own, message_groups(entries, answers)
        if self._recorder.tagger.rules or self._recorder.hasher.has_own_key:
            record.body_md5s = list(map(self._read_message, entries, own))
        self._recorder.add(record)

    def _read_message(self, entry: Params, attributes: SpanAttributes) -> str | None:
        """Adds an entry's tags to `attributes`, and returns its MD5 if it is to be fingerprinted."""
        recorder, body = self._recorder, entry.get("Message")
        if entry.get("MessageStructure") == "json" and isinstance(body, str):
            body = _message_for_sqs(body)
        if recorder.tagger.rules:
            attributes |= tag_attributes(recorder.tagger.read(body, entry.get("MessageAttributes")))
        # No queue has a copy of a message that SNS refused.
        if not recorder.hasher.has_own_key or attributes["trailbeam.result"] == "error":
            return None
        return md5_of_published(body)


def _message_for_sqs(messages: str) -> object:
    """Returns what a subscribed queue gets of a publish that has a message for each protocol."""
    try:
        by_protocol = json.loads(messages)
        # SNS ignores a protocol whose message is not a string.
        return by_protocol["sqs" if isinstance(by_protocol.get("sqs"), str) else "default"]
    except (ValueError, KeyError, AttributeError, RecursionError):
        # SNS refuses this publish, and its tags are how someone will find it.
        return messages


class _EventBridgeCall(_PublishCall):
    """Its own destination is the default bus. Each entry may name another, so each bus gets a record."""

    def _record_answer(self, interval: Interval, response: Params) -> None:
        entries, answers = self._entries, response.get("Entries", ())
        if len(entries) == len(answers) == 1 and (event_id := answers[0].get("EventId")):
            # The most common call, which needs no attributes for each entry.
            self.attributes["trailbeam.result"] = "ok"
            if bus := self._read_event(entries[0], self.attributes):
                self._queue = bus
                self._recorder.add(self._new_record(interval, (event_id,)))
            return
        # Answers are matched by position, which says nothing if some are missing.
        if len(answers) != len(entries):
            answers = [{}] * len(entries)
        self._record(interval, entries, answers, list(map(self._result, answers)))

    def _result(self, answer: Params) -> SpanAttributes:
        if answer.get("EventId"):
            return {"trailbeam.result": "ok"}
        code = answer.get("ErrorCode")
        # After InternalFailure or InternalException, EventBridge may still have acted.
        return self._failure(code, refused=isinstance(code, str) and not code.startswith("Internal"))

    def _record(
        self, interval: Interval, entries: list[Params], answers: Sequence[Params], own: list[SpanAttributes]
    ) -> None:
        if len(entries) > 1:
            self.attributes["trailbeam.batch_size"] = len(entries)
        by_bus: dict[Queue, list[int]] = {}
        for index, entry in enumerate(entries):
            if bus := self._read_event(entry, own[index]):
                by_bus.setdefault(bus, []).append(index)
        for bus, indexes in by_bus.items():
            record = self._new_record(interval, [answers[index].get("EventId") for index in indexes])
            record.queue, record.own_attributes = bus, [own[index] for index in indexes]
            self._recorder.add(record)

    def _read_event(self, entry: Params, attributes: SpanAttributes) -> Queue | None:
        """Adds an entry's tags to `attributes`, and returns its bus, or None if that is not recorded."""
        recorder, name = self._recorder, entry.get("EventBusName")
        bus = recorder.queue(name if name and isinstance(name, str) else self._queue.name, self._queue.region)
        if bus and recorder.tagger.rules:
            attributes |= tag_attributes(recorder.tagger.read(_as_event(entry), None))
        return bus


def _as_event(entry: Params) -> str:
    """Returns an entry as a queue gets it, so that a tag's path finds the same value at both ends."""
    detail_type, source, detail = entry.get("DetailType"), entry.get("Source"), entry.get("Detail")
    return (
        f'{{"detail-type":{encode_basestring(detail_type) if isinstance(detail_type, str) else "null"},'
        f'"source":{encode_basestring(source) if isinstance(source, str) else "null"},'
        f'"detail":{detail if detail and isinstance(detail, str) else "null"}}}'
    )
