"""What retention has erased, so that a search that finds nothing can say so."""

from typing import Literal, NamedTuple

from .times import duration, iso

Erased = Literal["healthy messages", "messages", "publishes", "traces", "receipts"]


class Erasure(NamedTuple):
    what: Erased
    period: int
    queue: str  # empty unless the period is that queue's own
    until: int  # the time of the latest record that was erased

    def describe(self) -> str:
        where = f" on {self.queue}" if self.queue else ""
        return f"{self.what}{where} after {duration(self.period)}, up to {iso(self.until)}"
