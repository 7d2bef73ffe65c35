"""Times are integer nanoseconds since 1970. These functions format them for people."""

from datetime import datetime, timedelta

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
DAY = 86_400 * SECOND
# Ingest refuses later times, so that a time plus any duration still fits a signed 64-bit column.
LATEST = 7_258_118_400 * SECOND  # 2200-01-01

# A record whose time differs from its arrival by more than this has a wrong date, or was delayed.
MAX_CLOCK_SKEW = 300 * SECOND

_EPOCH = datetime(1970, 1, 1)


def without_skew(time: int, min_offset_ms: int, max_offset_ms: int) -> int:
    """Moves a host's time toward SQS's clock, by the least offset that the measured bounds allow."""
    offset_ms = max(0, min_offset_ms) + min(0, max_offset_ms)
    return min(max(1, time - offset_ms * MILLISECOND), LATEST)


def iso(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time // 1000)).isoformat(timespec="microseconds") + "Z"


def duration(nanoseconds: int) -> str:
    """Formats a duration, such as `40 ms`, `1.5 s` or `12 min`."""
    for unit, size, least in (("d", 86_400, 2), ("h", 3_600, 2), ("min", 60, 2), ("s", 1, 1)):
        if abs(nanoseconds) >= least * size * SECOND:
            return f"{round(nanoseconds / (size * SECOND), 1):g} {unit}"
    for unit, size in (("ms", MILLISECOND), ("µs", 1000)):
        if abs(nanoseconds) >= size:
            return f"{round(nanoseconds / size, 1):g} {unit}"
    return f"{nanoseconds} ns" if nanoseconds else "0 s"
