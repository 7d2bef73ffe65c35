"""Parses the `--retain` flags. A mistake here erases data, so anything ambiguous is refused."""

import re

from trailbeam_server import param_types
from trailbeam_server.store import Periods
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import LATEST, SECOND

_ENTRY = re.compile(r"(?:([^\s=]+) *= *)?(forever|(?:[0-9.]+ *[a-z]+ *?)+?)(?: +|$)", re.IGNORECASE)
_PERIOD = param_types.seconds(1, 1_000_000_000).parse


def periods_of(typed: str) -> Periods:
    """Parses entries such as `30d orders=7d`. A `ValueError` completes the sentence "FLAG must be ..."."""
    given: dict[Queue | None, int | None] = {}
    for queue, period in _entries(typed):
        key = param_types.queue(queue) if queue else None
        value = None if period.lower() == "forever" else _nanoseconds(period)
        if given.setdefault(key, value) != value:
            raise ValueError(f"given one period for {key.name if key else 'all queues'}, not two")
    return Periods(given.get(None), {queue: period for queue, period in given.items() if queue})


def unambiguous_periods_of(typed: str) -> Periods:
    """Like `periods_of`, but refuses `6m`, which could mean minutes or months."""
    for _, period in _entries(typed):
        if re.fullmatch("[0-9.]+ *m", period, re.IGNORECASE):
            raise ValueError(f"unambiguous: {period!r} may be minutes or months; write, say, 6min or 180d")
    return periods_of(typed)


def one_period(typed: str) -> int | None:
    periods = unambiguous_periods_of(typed)
    if periods.queues:
        raise ValueError("one period, such as 7d, without a queue")
    return periods.default


def receipt_period(typed: str) -> int | None:
    """Returns None if no period is given, and for `forever` one that never runs out."""
    return (one_period(typed) or LATEST) if _entries(typed) else None


def _entries(typed: str) -> list[tuple[str | None, str]]:
    """Splits the text into (queue, period) pairs. A period may contain a space, as `30 days` does."""
    left, entries = " ".join(re.split(r"[\s,;]+", typed)).strip(), []
    while left:
        if not (entry := _ENTRY.match(left)):
            raise _malformed(left)
        entries.append((entry[1], entry[2].strip()))
        left = left[entry.end() :]
    return entries


def _nanoseconds(period: str) -> int:
    try:
        return int(_PERIOD(period) * SECOND)
    except ValueError:
        raise _malformed(period) from None


def _malformed(typed: str) -> ValueError:
    return ValueError(f"a period with its unit, such as 90min, 12h, 30d, orders=7d or forever, not {typed!r}")
