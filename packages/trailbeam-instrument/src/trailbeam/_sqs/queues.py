"""Parses queue URLs and ARNs, and the TRAILBEAM_QUEUES filter."""

import functools
import re
from fnmatch import fnmatchcase
from typing import NamedTuple


class Queue(NamedTuple):
    """A queue or, in the record of a publish, a topic or an event bus."""

    name: str
    region: str | None
    account: str | None


@functools.lru_cache(maxsize=1024)
def parse_queue(address: str, region: str | None = None) -> Queue:
    """Parses an ARN, a URL or a name. The client's `region` wins over a URL's, as it does in botocore."""
    address = address.strip()
    if address.startswith("arn:") and address.count(":") == 5:
        *_, region, account, name = address.split(":")
        return Queue(name.removeprefix("event-bus/"), region, account)
    if region is None and (host := re.search(r"\bsqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.", address)):
        region = host[1]
    *before, name = address.rstrip("/").split("/")
    return Queue(name, region, before[-1] if before and before[-1].isdigit() else None)


class QueueFilter(NamedTuple):
    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()

    @classmethod
    def parse(cls, patterns: list[str]) -> "QueueFilter":
        return cls(
            wanted=tuple(parse_queue(text).name for text in patterns if not text.startswith("!")),
            unwanted=tuple(parse_queue(text[1:]).name for text in patterns if text.startswith("!")),
        )

    def admits(self, name: str) -> bool:
        if any(fnmatchcase(name, pattern) for pattern in self.unwanted):
            return False
        return not self.wanted or any(fnmatchcase(name, pattern) for pattern in self.wanted)

    def leaves_any_out(self) -> bool:
        return bool(self.wanted or self.unwanted)
