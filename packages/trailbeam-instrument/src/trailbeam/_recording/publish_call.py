"""Turns a publish to an SNS topic or an EventBridge bus into records. It never changes a request."""

import json
from collections.abc import Sequence

from trailbeam._guard import guarded
from trailbeam._model.hashing import MAX_FINGERPRINTED_BYTES
from trailbeam._model.otel_context import current_context, is_suppressed
from trailbeam._model.process import Interval
from trailbeam._model.records import SpanAttributes, tag_attributes
from trailbeam._recording import current
from trailbeam._recording.aws_call import AwsCall, message_groups, well_formed
from trailbeam._recording.work import current_call, current_parent
from trailbeam._sqs.attributes import Params
from trailbeam._sqs.queues import Queue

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
        default_bus = Queue("default", None if params.get("EndpointId") else region, None)
        return _EventBridgeCall(recorder, "publish", operation, default_bus, params, parent)
    address = params.get("TopicArn") or params.get("TargetArn")
    # A text to a phone number has no ARN, and a mobile endpoint's ARN has a path.
    if isinstance(address, str) and "/" not in address and (topic := recorder.queue(address, region)):
        return _SnsCall(recorder, "publish", operation, topic, params, parent)
    return None


class _SnsCall(AwsCall):
    def _entries(self) -> list[Params]:
        if self._operation == "Publish":
            return [self._asked]
        return well_formed(self._asked.get("PublishBatchRequestEntries"))

    def _record_answer(self, interval: Interval, response: Params) -> None:
        entries = self._entries()
        if self._operation == "Publish":
            self._record(interval, entries, [response], [{"trailbeam.result": "ok"}])
        else:
            self._record(interval, entries, *self._match_batch(entries, response))

    def _record_failure(self, interval: Interval, error_type: str, refused: bool) -> None:
        entries = self._entries()
        self._record(
            interval, entries, [{}] * len(entries), [self._failure(error_type, refused) for _ in entries]
        )

    def _count_as_lost(self, response: Params) -> None:
        self._recorder.count_loss("interrupted", None, self._start_ns, 0, len(self._entries()))

    def _record(
        self, interval: Interval, entries: list[Params], answers: Sequence[Params], own: list[SpanAttributes]
    ) -> None:
        if not entries:
            return
        recorder = self._recorder
        if len(entries) > 1:
            self.attributes["trailbeam.batch_size"] = len(entries)
        record = self._new_record(interval, [answer.get("MessageId") for answer in answers])
        record.own_attributes, record.system_attributes = own, message_groups(entries, answers)
        if recorder.tagger.rules or recorder.hasher.has_own_key:
            bodies = list(map(_body_for_sqs, entries))
            if recorder.tagger.rules:
                for entry, body, attributes in zip(entries, bodies, own, strict=True):
                    attributes |= tag_attributes(recorder.tagger.read(body, entry.get("MessageAttributes")))
            if recorder.hasher.has_own_key:
                record.published_bodies = list(map(_to_fingerprint, bodies, own))
        recorder.add(record)


def _body_for_sqs(entry: Params) -> object:
    """Returns the message that a subscribed queue gets. With MessageStructure, each protocol has its own."""
    message = entry.get("Message")
    if entry.get("MessageStructure") != "json" or not isinstance(message, str):
        return message
    try:
        by_protocol = json.loads(message)
        # SNS ignores a protocol whose message is not a string.
        return by_protocol["sqs" if isinstance(by_protocol.get("sqs"), str) else "default"]
    except (ValueError, KeyError, AttributeError, RecursionError):
        # SNS refuses this publish, and its tags are how someone will find it.
        return message


def _to_fingerprint(body: object, result: SpanAttributes) -> str | None:
    """Returns the body if it is small enough to keep for the exporter, and a queue may have a copy."""
    if (
        isinstance(body, str)
        and len(body) <= MAX_FINGERPRINTED_BYTES
        and result["trailbeam.result"] != "error"
    ):
        return body
    return None


class _EventBridgeCall(AwsCall):
    """Its own destination is the default bus. Each entry may name another, so each bus gets a record."""

    def _record_answer(self, interval: Interval, response: Params) -> None:
        entries, answers = well_formed(self._asked.get("Entries")), response.get("Entries", ())
        # Answers are matched by position, which says nothing if some are missing.
        if len(answers) != len(entries):
            answers = [{}] * len(entries)
        self._record(
            interval, entries, [each.get("EventId") for each in answers], list(map(self._result, answers))
        )

    def _result(self, answer: Params) -> SpanAttributes:
        if answer.get("EventId"):
            return {"trailbeam.result": "ok"}
        code = answer.get("ErrorCode")
        # After InternalFailure or InternalException, EventBridge may still have acted.
        return self._failure(code, refused=isinstance(code, str) and not code.startswith("Internal"))

    def _record_failure(self, interval: Interval, error_type: str, refused: bool) -> None:
        entries = well_formed(self._asked.get("Entries"))
        self._record(
            interval, entries, [None] * len(entries), [self._failure(error_type, refused) for _ in entries]
        )

    def _count_as_lost(self, response: Params) -> None:
        entries = well_formed(self._asked.get("Entries"))
        self._recorder.count_loss("interrupted", None, self._start_ns, 0, len(entries))

    def _record(
        self,
        interval: Interval,
        entries: list[Params],
        event_ids: list[str | None],
        own: list[SpanAttributes],
    ) -> None:
        recorder = self._recorder
        if len(entries) > 1:
            self.attributes["trailbeam.batch_size"] = len(entries)
        by_bus: dict[Queue, tuple[list[str | None], list[SpanAttributes]]] = {}
        for index, entry in enumerate(entries):
            address = entry.get("EventBusName")
            name = address if address and isinstance(address, str) else self._queue.name
            if bus := recorder.queue(name, self._queue.region):
                if recorder.tagger.rules:
                    own[index] |= tag_attributes(recorder.tagger.read(_as_event(entry), None))
                ids, attributes = by_bus.setdefault(bus, ([], []))
                ids.append(event_ids[index])
                attributes.append(own[index])
        for bus, (ids, attributes) in by_bus.items():
            record = self._new_record(interval, ids)
            record.queue, record.own_attributes = bus, attributes
            recorder.add(record)


def _as_event(entry: Params) -> str:
    """Returns an entry as a queue gets it, so that a tag's path finds the same value at both ends."""
    kind, source, detail = (
        value if isinstance(value := entry.get(key), str) else None
        for key in ("DetailType", "Source", "Detail")
    )
    return f'{{"detail-type":{json.dumps(kind)},"source":{json.dumps(source)},"detail":{detail or "null"}}}'
