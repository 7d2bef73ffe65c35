"""What the program's threads hand to the exporter: plain values, not yet hashed or encoded."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from trailbeam._model.otel_context import Parent
from trailbeam._model.process import Interval
from trailbeam._model.text import MAX_NAME, storable
from trailbeam._sqs.queues import Queue

# Span attributes, by their names on the wire. One whose value is None is not sent.
SpanAttributes = dict[str, str | int | bool | list[str] | None]
# Each tag's key and its values.
Tags = dict[str, list[str]]

# Roughly the memory that a record keeps for each message, apart from tags. An outcome needs less, because
# it shares its strings with the receive.
RECEIVED_MESSAGE_BYTES = 1100
_MESSAGE_BYTES = {"receive": RECEIVED_MESSAGE_BYTES, "outcome": 200}
_OTHER_BYTES = 600
_MD5_BYTES = 90
_TAG_PREFIX = "trailbeam.tag."
_TAG_KEY_BYTES = 200


@dataclass(slots=True)
class MessageRecord:
    """One call or one outcome, which becomes a span for each of its messages.

    The messages are held in parallel lists, because an object for each would cost the caller more than
    everything else together, mostly in garbage collection.
    """

    kind: str
    operation: str
    queue: Queue
    interval: Interval
    parent: Parent | None
    attributes: SpanAttributes
    message_ids: Sequence[str | None]
    # The HTTP Date header of AWS's response.
    date_header: str | None = None
    handles: Sequence[str] | None = None
    system_attributes: Sequence[Mapping[str, Any] | None] | None = None
    own_attributes: Sequence[SpanAttributes | None] | None = None
    # The MD5 of each body, from which the exporter makes its fingerprint.
    body_md5s: Sequence[object] | None = None
    # An excerpt of each received body that may be an envelope of SNS or EventBridge.
    envelopes: Sequence[str | None] | None = None
    # Set on a `handling` record once its outcome is recorded, after which there is no need to send it.
    withdrawn: bool = False

    def split(self) -> Iterator["MessageRecord"]:
        """Yields a record for each message."""
        for index in range(len(self.message_ids)):
            one = slice(index, index + 1)
            yield replace(
                self,
                message_ids=self.message_ids[one],
                handles=self.handles and self.handles[one],
                system_attributes=self.system_attributes and self.system_attributes[one],
                own_attributes=self.own_attributes and self.own_attributes[one],
                body_md5s=self.body_md5s and self.body_md5s[one],
                envelopes=self.envelopes and self.envelopes[one],
            )


class Poll(NamedTuple):
    """A poll to count. A ReceiveMessage that returned messages needs none: its own record is counted."""

    queue: Queue
    interval: Interval
    empty: bool
    error_type: str | None = None
    is_long: bool = False
    date_header: str | None = None


class StatusRecord(NamedTuple):
    """A record about a queue or a process, such as a purge or a loss."""

    kind: str
    queue: Queue | None
    interval: Interval
    attributes: SpanAttributes
    date_header: str | None = None


Record = MessageRecord | Poll | StatusRecord


def size_of(record: Record) -> int:
    """Estimates the bytes of memory that a record keeps."""
    if not isinstance(record, MessageRecord):
        return _OTHER_BYTES
    size = _OTHER_BYTES + len(record.message_ids) * _MESSAGE_BYTES.get(record.kind, _OTHER_BYTES)
    if record.envelopes:
        size += sum(map(str.__sizeof__, filter(None, record.envelopes)))
    if record.body_md5s:
        size += len(record.body_md5s) * _MD5_BYTES
    for key in record.attributes:
        if key.startswith(_TAG_PREFIX):
            size += size_of_tag(record.attributes[key])
    if record.own_attributes:
        for own in filter(None, record.own_attributes):
            for key in own:
                if key.startswith(_TAG_PREFIX):
                    size += size_of_tag(own[key])
    return size


def size_of_tag(values: object) -> int:
    """Estimates the bytes of memory that a tag keeps, given its value or its list of values."""
    return _TAG_KEY_BYTES + sum(map(sys.getsizeof, values if isinstance(values, list) else [values]))


def task_attributes(name: object) -> SpanAttributes:
    return {"trailbeam.task_name": storable(name)[:MAX_NAME]} if isinstance(name, str) else {}


def tag_attributes(tags: Tags) -> SpanAttributes:
    return {
        _TAG_PREFIX + storable(key): values[0] if len(values) == 1 else values for key, values in tags.items()
    }
