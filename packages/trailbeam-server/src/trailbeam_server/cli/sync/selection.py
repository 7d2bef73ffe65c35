"""Reads `--region` and `--queues`, as people type or paste them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

import typer

from trailbeam_server import param_types
from trailbeam_server.timeline.model.aws_readings import MAX_PATTERNS
from trailbeam_server.timeline.model.step import Queue

_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-[0-9]+")
_PATTERN = re.compile(r"[\w.*?\[\]!-]{1,256}", re.ASCII)


def _words(values: Sequence[str]) -> list[str]:
    words = (word.strip("\"'") for value in values for word in re.split(r"[\s,]+", value))
    return list(dict.fromkeys(filter(None, words)))


def region_of(typed: str, source: str = "--region") -> str:
    region = typed.strip().lower().replace("_", "-")
    if not _REGION.fullmatch(region):
        raise typer.BadParameter(f"{typed!r} is not an AWS region, such as eu-west-1", param_hint=source)
    return region


def regions_of(values: Sequence[str]) -> list[str]:
    return [region_of(word) for word in _words(values)]


def _pattern(word: str) -> Queue:
    """Returns a pattern as a queue's name, with the region and account of a pasted URL or ARN."""
    try:
        name, region, account = param_types.queue(word)
    except ValueError:
        name = region = account = ""
    if not _PATTERN.fullmatch(name):
        message = f"{word!r} is not a queue's name, URL or ARN, or a pattern such as 'orders-*'"
        raise typer.BadParameter(message, param_hint="--queues")
    return Queue(name, *("" if part == "*" else part.lower() for part in (region, account)))


def matches(pattern: Queue, queue: Queue) -> bool:
    return fnmatchcase(queue.name, pattern.name) and pattern._replace(name=queue.name).may_be(queue)


class Selection(NamedTuple):
    """The queues to read. As in the SDK, a pattern that starts with `!` leaves queues out."""

    wanted: tuple[Queue, ...]
    unwanted: tuple[Queue, ...]

    @classmethod
    def parse(cls, values: Sequence[str]) -> Self:
        words = _words(values)
        if len(words) > MAX_PATTERNS:
            raise typer.BadParameter(f"give at most {MAX_PATTERNS:,} patterns", param_hint="--queues")
        wanted = tuple(_pattern(word) for word in words if not word.startswith("!"))
        unwanted = tuple(_pattern(word[1:]) for word in words if word.startswith("!"))
        return cls(wanted or (Queue("*"),), unwanted)

    def admits(self, queue: Queue) -> bool:
        wanted, unwanted = (any(matches(each, queue) for each in patterns) for patterns in self)
        return wanted and not unwanted

    def patterns_in(self, region: str, account: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the wanted and the unwanted patterns that apply in one region and account."""
        wanted, unwanted = (
            tuple(each.name for each in patterns if each.may_be(Queue(each.name, region, account)))
            for patterns in self
        )
        return wanted, unwanted
