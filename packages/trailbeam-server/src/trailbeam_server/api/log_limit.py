"""Keeps clients from filling the log, by writing each kind of line about them once a minute."""

import logging
import math
from collections import Counter

INTERVAL_S = 60
LOGGERS = "trailbeam.server", "uvicorn.error", "asyncio"
_MAX_KINDS = 1000


class RepeatFilter(logging.Filter):
    """Drops the repeats of a line. The next one that is written says how many were dropped."""

    def __init__(self) -> None:
        super().__init__()
        self._written_at: dict[object, float] = {}
        self._dropped: Counter[object] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        kind = str(record.msg).partition("\n")[0], record.exc_info and record.exc_info[0]
        if record.created < self._written_at.get(kind, -math.inf) + INTERVAL_S:
            self._dropped[kind] += 1
            return False
        if dropped := self._dropped.pop(kind, 0):
            record.msg = f"{record.msg} ({dropped:,} more like this since it was last logged)"
        if len(self._written_at) >= _MAX_KINDS:
            self._written_at.clear()
            self._dropped.clear()
        self._written_at[kind] = record.created
        return True


def limit_repeats() -> None:
    for name in LOGGERS:
        logging.getLogger(name).addFilter(RepeatFilter())
