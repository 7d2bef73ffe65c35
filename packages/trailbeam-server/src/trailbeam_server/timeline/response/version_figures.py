"""Names a queue's counts by release, such as `failed ["billing","1.4"]`, and reads those names back."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from msgspec import json

from ..findings import Release

VersionFigure = Literal[
    "deliveries",
    "failed",
    "sends",
    "observed_send",
    "observed_receive",
    "observed_process",
    "observed_other",
    "observed_failed",
]
_NAME_END = "]"


@lru_cache(maxsize=4096)
def figure_name(figure: VersionFigure, service_name: str | None, service_version: str | None) -> str:
    return f"{figure} {json.encode([service_name, service_version]).decode()}"


@lru_cache(maxsize=4096)
def _release_in(name: str) -> Release:
    service_name, service_version = json.decode(name.partition(" ")[2])
    return service_name, service_version


def is_figure(name: str, figure: VersionFigure) -> bool:
    """Whether a stored name is that of this figure, for any release."""
    return name.startswith(f"{figure} ")


def of_releases(counts: Mapping[str, int]) -> dict[str, int]:
    """Picks out the few counts that are by release. Most others are the bins of durations."""
    return {name: counts[name] for name in counts if name[-1] == _NAME_END}


def total_of(counts: Mapping[str, int], figure: VersionFigure) -> int:
    prefix = f"{figure} "
    return sum([counts[name] for name in counts if name[-1] == _NAME_END and name.startswith(prefix)])


def by_version(counts: Mapping[str, int], figure: VersionFigure) -> Counter[Release]:
    """Picks one figure out of a queue's counts, for each service name and version."""
    prefix = f"{figure} "
    return Counter({_release_in(name): number for name, number in counts.items() if name.startswith(prefix)})
