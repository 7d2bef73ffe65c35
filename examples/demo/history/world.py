"""A simulated clock, and the OTLP spans of what happens on it."""

import heapq
import itertools
import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from trailbeam_server.ingest.export import Json, export_of, key_values
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.model.times import SECOND

LABEL = "generated"
SPAN_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
SPANS_PER_REQUEST = 2000

# Something that goes on over time. It yields the seconds for which it waits.
Activity = Iterator[float]


def labelled(name: str) -> str:
    return f"{LABEL}-{name}"


class Process:
    def __init__(self, world: "World", service: str, version: str) -> None:
        self.service, self.version = labelled(service), version
        self.client_id, self.scope = f"host-{world.rng.randbytes(3).hex()}", world.new_id()
        self.ticks = itertools.count(1)
        self.receives = 0  # since it last reported its polls


class Span(NamedTuple):
    trace_id: bytes
    span_id: bytes
    start: int
    attributes: Json


class World:
    """Runs activities side by side. `now` is in nanoseconds."""

    def __init__(self, start: int, seed: int) -> None:
        self.start = self.now = start
        self.rng = random.Random(seed)
        self.records: list[Step | Publish] = []
        self._spans: list[tuple[Process, str, Json]] = []
        self._waiting: list[tuple[int, int, Activity]] = []
        self._turns = itertools.count()

    @property
    def hour(self) -> float:
        return (self.now - self.start) / SECOND / 3600

    def new_id(self) -> str:
        return str(uuid.UUID(bytes=self.rng.randbytes(16), version=4))

    def about(self, seconds: float) -> float:
        """Returns a duration with this median, and a long tail."""
        return seconds * self.rng.lognormvariate(0, 0.35)

    def begin(self, activity: Activity, after_s: float = 0) -> None:
        heapq.heappush(self._waiting, (self.now + round(after_s * SECOND), next(self._turns), activity))

    def run(self) -> None:
        while self._waiting:
            self.now, _, activity = heapq.heappop(self._waiting)
            if (seconds := next(activity, None)) is not None:
                self.begin(activity, seconds)

    @contextmanager
    def span(
        self,
        process: Process,
        name: str,
        kind: str,
        parent: Span | None,
        attributes: Json,
        scope: str = LABEL,
    ) -> Iterator[Span]:
        """Records a span of a trace. It has failed if it ends with the attribute `error.type`."""
        trace_id = parent.trace_id if parent else self.rng.randbytes(16)
        span = Span(trace_id, self.rng.randbytes(8), self.now, attributes)
        yield span
        fields = {
            "traceId": trace_id.hex(),
            "spanId": span.span_id.hex(),
            "parentSpanId": parent.span_id.hex() if parent else "",
            "name": name,
            "kind": SPAN_KINDS[kind],
            "startTimeUnixNano": str(span.start),
            "endTimeUnixNano": str(self.now),
            "attributes": key_values(attributes),
            "status": {"code": 2} if attributes.get("error.type") else {},
        }
        self._spans.append((process, scope, fields))

    def requests(self) -> Iterator[Json]:
        """Yields all that was recorded, as OTLP requests."""
        for at in range(0, len(self.records), SPANS_PER_REQUEST):
            yield {"resourceSpans": export_of(self.records[at : at + SPANS_PER_REQUEST]).resource_spans}
        for at in range(0, len(self._spans), SPANS_PER_REQUEST):
            grouped = defaultdict(list)
            for process, scope, fields in self._spans[at : at + SPANS_PER_REQUEST]:
                grouped[process, scope].append(fields)
            yield {"resourceSpans": [_resource_spans(*source, spans) for source, spans in grouped.items()]}


def _resource_spans(process: Process, scope: str, spans: list[Json]) -> Json:
    resource = {
        "service.name": process.service,
        "service.version": process.version,
        "deployment.environment.name": LABEL,
    }
    return {
        "resource": {"attributes": key_values(resource)},
        "scopeSpans": [{"scope": {"name": scope}, "spans": spans}],
    }
