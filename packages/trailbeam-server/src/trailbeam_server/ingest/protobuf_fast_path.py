"""Decodes many similar protobuf spans at once.

One process's spans of one kind have the same bytes except for IDs, times and ticks. So the first is decoded
in full, and from the others only those parts are cut out and checked, one field at a time. This never
rejects a span: anything unusual is left for `step_of` or `publish_of`.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, repeat
from operator import gt, not_
from struct import Struct
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import asdict

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import LATEST

from .attributes import MESSAGE, TAG_PREFIX, tag_value
from .decoder import Encoded, MessageDecoder, Readings
from .limits import RejectedError
from .protobuf import PROTOBUF, bare_value, varints
from .records import Fields

MIN_ALIKE = 12  # below this, finding the byte ranges costs more than it saves
MAX_TRIES = 4  # for each length of span

# Fields that may differ between similar spans. Of their values, `step_of` compares only the ticks.
_VARYING = (
    *("message_id", "parent_message_id", "handle", "group_id", "sequence_number", "invocation_id"),
    *("issued", "returned", "receive_count", "batch_size", "batch_index"),
    *("sent_timestamp_ms", "first_receive_timestamp_ms", "time_left_ms", "handling_started"),
    *("body_fingerprint", "sns_message_id", "event_id"),
)
_ATTRIBUTES = {field: (key.encode(), check) for key, (field, check) in MESSAGE.items() if field in _VARYING}

Column = Sequence[Any]
Record = TypeVar("Record", Step, Publish)


class _ByteRange(NamedTuple):
    at: int
    size: int
    field: str
    read: Callable[[str, Column], Column]  # raises ValueError if any value is unusual


def records_alike(
    spans: Iterable[Encoded], resource: Fields, record_of: Callable[[Encoded, Fields, MessageDecoder], Record]
) -> tuple[list[Record], list[Encoded]]:
    """Returns the records that the fast path decoded, and the spans that it left."""
    by_length: dict[int, list[Encoded]] = {}
    for span in spans:
        by_length.setdefault(len(span), []).append(span)
    records: list[Record] = []
    left: list[Encoded] = []
    for group in by_length.values():
        for _ in range(MAX_TRIES):
            if len(group) < MIN_ALIKE:
                break
            try:
                read, group = _like_the_first(group, record_of(bytes(group[0]), resource, PROTOBUF))
            except (RejectedError, ValueError):
                break
            records += read
        left += group
    return records, left


def _like_the_first(group: list[Encoded], record: Record) -> tuple[list[Record], list[Encoded]]:
    """Decodes the spans with the layout of the first, which gave `record`. Also returns the other spans."""
    first = bytes(group[0])
    fields = asdict(record)
    ranges = _varying_ranges(first, PROTOBUF.message if isinstance(record, Step) else PROTOBUF.publish)
    same, varying = _unpackers(ranges, len(first))
    alike = list(map(same.unpack(first).__eq__, map(same.unpack, group)))
    if sum(alike) < MIN_ALIKE:
        raise ValueError
    cut = zip(*map(varying.unpack, compress(group, alike)), strict=True)
    columns = {field: read(field, raw) for (_, _, field, read), raw in zip(ranges, cut, strict=True)}
    for earlier, later in (("start", "end"), ("issued", "returned")):
        if any(map(gt, columns.get(earlier, ()), columns.get(later, ()))):
            raise ValueError
    if tags := [columns[key] for key in sorted(columns) if key.startswith(TAG_PREFIX)]:
        columns["tags"] = list(zip(*tags, strict=True))
    # A field that `step_of` dropped from the first, such as a Lambda receive's start, is dropped from all.
    arguments = [
        columns[field] if field in columns and value is not None else repeat(value)
        for field, value in fields.items()
    ]
    return list(map(type(record), *arguments)), list(compress(group, map(not_, alike)))


def _varying_ranges(span: bytes, readings: Readings) -> list[_ByteRange]:
    """Returns the byte ranges of a span that may differ in similar spans."""

    def locate(around: bytes, size: int, field: str, read: Callable[[str, Column], Column]) -> _ByteRange:
        at = span.index(around)
        if at != span.rindex(around):
            raise ValueError
        return _ByteRange(at + len(around) - size, size, field, read)

    trace_id, span_id, parent, start, end, attributes = PROTOBUF.span(span)
    ranges = [
        locate(tag + value, len(value), field, read)
        for tag, value, field, read in (
            (b"\x0a\x10", trace_id, "trace_id", _ids),
            (b"\x12\x08", span_id, "span_id", _ids),
            (b"\x22\x08", parent, "parent_span_id", _ids),
            (b"\x39", start.to_bytes(8, "little") if start else b"", "start", _times),
            (b"\x41", end.to_bytes(8, "little"), "end", _times),
        )
        if value
    ]
    for field, encoded in {readings[each][0]: each for each in attributes}.items():
        if field in _VARYING and (bare := bare_value(encoded, _ATTRIBUTES[field][0])):
            is_text, size = bare
            ranges.append(locate(encoded, size, field, _texts if is_text else _integers))
        elif field in _VARYING:
            raise ValueError
    tags = [(pairs, each) for each in attributes for field, pairs in [readings[each]] if field == "tags"]
    sizes = {
        TAG_PREFIX + key: (each, bare[1])
        for pairs, each in tags
        for key, _ in pairs[:1]
        if (bare := bare_value(each, (TAG_PREFIX + key).encode()))
    }
    # Tag values may vary only if each key has one value, because the sorted order then stays the same.
    if len(sizes) == len(tags):
        ranges += [locate(each, size, key, _tags) for key, (each, size) in sizes.items()]
    return sorted(ranges, key=lambda part: part.at)


def _unpackers(ranges: list[_ByteRange], length: int) -> tuple[Struct, Struct]:
    """Returns two unpackers: one for the bytes that must be the same, and one for those that vary."""
    same, varying, at = "<", "<", 0
    for part in ranges:
        if part.at < at:
            raise ValueError
        same += f"{part.at - at}s{part.size}x"
        varying += f"{part.at - at}x" + ("Q" if part.read is _times else f"{part.size}s")
        at = part.at + part.size
    return Struct(f"{same}{length - at}s"), Struct(f"{varying}{length - at}x")


def _ids(_: str, column: Column) -> Column:
    if bytes(len(column[0])) in column:
        raise ValueError
    return column


def _times(_: str, column: Column) -> Column:
    if min(column) == 0 or max(column) > LATEST:
        raise ValueError
    return column


def _texts(field: str, column: Column) -> Column:
    return list(map(_ATTRIBUTES[field][1], map(bytes.decode, column)))


def _tags(key: str, column: Column) -> Column:
    return list(zip(repeat(key.removeprefix(TAG_PREFIX)), map(tag_value, map(bytes.decode, column))))


def _integers(field: str, column: Column) -> Column:
    numbers, check = varints(column), _ATTRIBUTES[field][1]
    check(min(numbers))
    check(max(numbers))
    return numbers
