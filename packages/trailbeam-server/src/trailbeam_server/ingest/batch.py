"""The decoded records of one ingest request."""

from collections.abc import Sequence

from msgspec import Struct

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.traces.span import IncomingSpan, Log

MAX_CAUSES = 5


class Batch(Struct):
    steps: list[Step] = []
    statuses: list[Status] = []
    ignored: int = 0
    rejected: int = 0
    causes: list[str] = []  # why spans were rejected: the first few distinct reasons
    arrivals: list[IncomingSpan] = []
    logs: list[Log] = []
    publishes: list[Publish] = []
    observed: list[Step] = []  # read from `arrivals`, so not counted as records of their own
    receipts: list[Receipt] = []

    @property
    def kept(self) -> tuple[Sequence[object], ...]:
        return self.steps, self.statuses, self.arrivals, self.logs, self.publishes, self.receipts

    def reject(self, count: int, error: Exception) -> None:
        self.rejected += count
        if count and len(self.causes) < MAX_CAUSES and str(error) not in self.causes:
            self.causes.append(str(error))
