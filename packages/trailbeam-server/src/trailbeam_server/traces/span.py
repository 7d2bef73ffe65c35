"""The stored records of a trace. Fields are stored by position, so add new ones last, with a default."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct, msgpack

SpanKind = Literal["internal", "server", "client", "producer", "consumer"]
SpanStatus = Literal["unset", "ok", "error"]
CallKind = Literal["step", "handling", "invocation", "task"]
Grouping = Literal["single", "declared", "observed_retry"]
SlotName = Literal["input", "output", "error", "logs"]
SlotState = Literal["stored", "expired", "redacted", "too_large", "not_captured", "sampled_out", "dropped"]
Encoding = Literal["json", "text", "base64"]

MAX_CALLS = 10_000
NO_SERVICE = "unknown_service"
Tags = tuple[tuple[str, str], ...]


class Record(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pass


class Origin(Record, frozen=True):
    """The resource and the scope that a span came from."""

    service: str
    environment: str | None = None
    namespace: str | None = None
    instance_id: str | None = None
    scope: str = ""
    scope_version: str = ""
    resource: bytes = b"\x80"  # its attributes, packed


class Http(NamedTuple):
    route: str | None  # None unless this span served the request
    method: str
    status_code: int | None
    raw_url: bool


class Database(NamedTuple):
    system: str
    operation: str


class Messaging(NamedTuple):
    system: str
    destination: str
    operation: str


class Slot(NamedTuple):
    """Describes one captured value of an attempt. The value itself is stored separately."""

    state: SlotState
    encoding: Encoding | None = None
    bytes_count: int | None = None
    truncated: bool | None = None


class Totals(NamedTuple):
    """The counts that an SDK has reported so far for one call tree."""

    calls: int = 0
    shed: int = 0
    lost: int = 0
    truncated: int = 0


class Call(Record, frozen=True):
    """The extra fields of a span that records one attempt of a function call."""

    tree: str
    number: int
    parent: int | None = None
    parent_name: str | None = None
    depth: int = 0
    attempt: int = 1
    slots: dict[SlotName, Slot] = {}
    error_class: str | None = None
    open: bool = False
    grouping: Grouping = "single"
    kind: CallKind = "step"
    totals: Totals = Totals()
    deliveries: tuple[tuple[str, bytes | None], ...] = ()  # message ID and receipt handle hash
    queue: str | None = None
    format: int = 1

    @property
    def path(self) -> str:
        return path_of(self.tree, self.number)


def path_of(tree: str, number: int) -> str:
    """Returns a call's ID in the API. It depends on no other record, so later arrivals never change it."""
    return f"{tree}-{number:05}"


class Detail(Record, frozen=True):
    attributes: dict[str, Any] = {}
    events: list[tuple[int, str, dict[str, Any]]] = []  # time, name, attributes
    links: list[tuple[bytes, bytes, str, dict[str, Any]]] = []  # trace ID, span ID, state, attributes
    status_message: str = ""
    trace_state: str = ""


class Span(Record, frozen=True):
    """One span. The report of an open attempt already has the ID of its final span, which replaces it."""

    span_id: bytes
    parent_id: bytes | None
    name: str
    kind: SpanKind
    status: SpanStatus
    start: int
    end: int
    origin: Origin
    detail: bytes  # a packed `Detail`, which is unpacked only to show this one trace
    http: Http | None = None
    database: Database | None = None
    messaging: Messaging | None = None
    tags: Tags = ()
    call: Call | None = None
    sent_in: bytes | None = None  # its original trace ID, if it was moved. Its logs still have that ID

    @property
    def open(self) -> bool:
        return self.call is not None and self.call.open

    @property
    def size(self) -> int:
        size = 200 + len(self.detail) + len(self.origin.resource)
        if self.call and self.call.deliveries:
            size += sum(100 + len(message_id) for message_id, _ in self.call.deliveries)
        return size


class IncomingSpan(Record, frozen=True):
    """A span on its way into the store. Captured values are separate, because they can expire sooner."""

    trace_id: bytes
    span: Span
    values: dict[SlotName, str] | None = None


class Log(Record, frozen=True):
    trace_id: bytes
    span_id: bytes | None
    time: int
    observed: int
    service: str
    scope: str
    severity: str
    severity_number: int
    body: str
    attributes: bytes  # packed
    occurrence: int = 0  # distinguishes identical records in one request


pack = msgpack.Encoder().encode
unpack_attributes = msgpack.Decoder(dict[str, Any]).decode
unpack_detail = msgpack.Decoder(Detail).decode
