"""Decides how a statistic is counted: exactly, from roll-ups, or for only the newest part of its range."""

from typing import Any

from msgspec.structs import replace

from trailbeam_server.store import Extra, Reader, Scan
from trailbeam_server.timeline.model.times import DAY, iso
from trailbeam_server.traces.rollups import Statistic, can_answer
from trailbeam_server.traces.search import Search
from trailbeam_server.traces.tally import BUCKET, Tallies

_APPROXIMATE = (
    "These figures are approximate, since the range holds too many traces or spans to read one by one. "
    "They cover all of it, in whole minutes, and percentiles are within 1%."
)
_TOO_MANY = "The range holds too many traces or spans to read one by one, so only the newest are counted."
_ADVICE = " To count them all, filter by no more than time, service and environment."
_NOT_ROLLED_UP = (
    "These figures are approximate, and only the newest traces are counted, "
    "because the server is still summing up the older ones. Try again in a few minutes."
)


class CountedRange:
    """The range of one statistic. Counting may widen it to whole minutes, or cut off its start."""

    def __init__(self, reader: Reader, search: Search) -> None:
        self._reader, self._search = reader, search
        # Rounded to microseconds, because each row's filters repeat the range as ISO 8601 text.
        self.until = (
            (max(reader.now, search.since or 0) if search.until is None else search.until) // 1000 * 1000
        )
        self.asked_since = (max(0, self.until - DAY) if search.since is None else search.since) // 1000 * 1000
        self.since = self.asked_since
        self.approximate, self.uncounted = False, 0

    @property
    def search(self) -> Search:
        return replace(self._search, since=self.since, until=self.until)

    def scan(self, extra: Extra = None, samples: bool = False, lead: int = 0) -> Scan:
        """The scan starts `lead` earlier than the range, to find traces with later spans inside it."""
        return self._reader.scan_traces(replace(self.search, since=max(0, self.since - lead)), extra, samples)

    def cut_to(self, complete_from: int | None, lead: int = 0) -> None:
        """Leaves out of the range what a finished scan did not reach."""
        if complete_from is not None:
            self.since = min(complete_from + lead, self.until)

    def has_too_many(self) -> bool:
        return self._reader.has_too_many_traces(range(self.since, self.until))

    def tally(self, statistic: Statistic) -> Tallies:
        broad = can_answer(self._search)
        if not (broad and self.has_too_many()):
            scan = self.scan("flows" if statistic.is_map else None, statistic.reads_samples).thorough()
            tallies = statistic.tally(scan, self.search)
            if not (broad and scan.stopped_at):
                self.cut_to(scan.complete_from)
                return tallies
        return self.rolled_up(statistic)

    def rolled_up(self, statistic: Statistic) -> Tallies:
        self.since = self.asked_since = self.asked_since // BUCKET * BUCKET
        self.until, self.approximate = -(-self.until // BUCKET) * BUCKET, True
        tallies, self.uncounted, complete_from = self._reader.rolled_up(statistic, self.search)
        self.since = complete_from or self.since
        return tallies

    def fields(self, noun: str | None) -> dict[str, Any]:
        """Returns the fields of `Counted`. `noun` is what the rows count, or None if it has no roll-ups."""
        cut, notes = self.since > self.asked_since, []
        if self.approximate:
            notes.append(_NOT_ROLLED_UP if cut else _APPROXIMATE)
        elif cut:
            notes.append(_TOO_MANY + _ADVICE if noun else _TOO_MANY)
        if self.uncounted:
            notes.append(
                f"There were too many names to keep, so up to {self.uncounted:,} {noun} are left out. "
                "Rare names may be missing, or counted too low."
            )
        return {
            "from_": iso(self.asked_since),
            "to": iso(self.until),
            "counted_from": iso(self.since) if cut else None,
            "approximate": self.approximate,
            "uncounted": self.uncounted,
            "notes": notes,
        }
