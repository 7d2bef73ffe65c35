"""A trace's outline: all that lists and statistics read, computed when its spans arrive."""

from typing import Literal, NamedTuple

from msgspec import msgpack

from trailbeam_server.timeline.model.times import SECOND

from .answers import Completeness, EndStatus
from .flows import Flows
from .span import Database, Http, Messaging, Record, Span, Tags

# An unfinished trace is abandoned after this silence. An SDK reports an open attempt three times as often.
ABANDONED_AFTER = 60 * SECOND
MAX_TAGS = 64
SPAN_ID_BYTES = 8


class Signature(NamedTuple):
    """The attributes by which statistics group and filter spans. Equal signatures are counted together."""

    service: str
    environment: str | None
    entry_name: str | None  # of a server or consumer span
    failed: bool
    http: Http | None
    database: Database | None
    messaging: Messaging | None
    statement: str | None  # of a database span


class Shape(Record, frozen=True):
    """The facts that most filters test. Many traces share one shape, so a search tests it only once."""

    service: str
    operation: str | None
    root_status: EndStatus | None
    failed: bool
    ends_as: Literal["complete", "abandoned"]  # its completeness if no more records arrive
    services: tuple[str, ...]
    environments: tuple[str, ...]
    namespaces: tuple[str, ...]
    tag_keys: tuple[str, ...]
    signatures: tuple[Signature, ...]
    links: tuple[tuple[str, str, bool], ...]  # source, target, failed. A link may have both outcomes


# For each signature of the shape: its spans' start offsets from the start of the trace, and their durations.
Samples = list[tuple[list[int], list[int]]]


class Head(Record, frozen=True):
    """The fields of a trace's summary that are not in its shape or in a column of their own."""

    name: str
    instance_id: str | None
    environment: str | None
    sdk_version: str | None
    format_version: int | None
    http: Http | None
    tags: Tags
    span_count: int
    error_count: int
    step_count: int
    missing_parents: int
    shed: int  # calls that an SDK dropped to make room
    lost: int  # calls that an SDK could not deliver
    unaccounted: int  # calls that have not arrived, and that no SDK has reported dropping
    truncated: bool
    message_ids: tuple[str, ...]  # the messages that its calls handled
    span_ids: tuple[bytes, ...]  # for each signature, its spans' IDs in the order of their samples


class Outline(NamedTuple):
    start: int
    end: int
    duration: int | None
    root_name: str | None
    awaits_more: bool
    shape: Shape
    samples: Samples
    flows: Flows
    head: Head


def completeness_of(shape: Shape, silent_at: int | None, now: int) -> Completeness:
    return "running" if silent_at is not None and now < silent_at else shape.ends_as


def by_start(span: Span) -> tuple[int, int, bytes]:
    """Returns the sort key of a span: its start, then its call number and ID to break ties."""
    return span.start, span.call.number if span.call else 0, span.span_id


decode_head = msgpack.Decoder(Head).decode
decode_samples = msgpack.Decoder(Samples).decode
