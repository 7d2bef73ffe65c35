"""Each queue's deliveries, failures and sends by release, which are kept among its counts over time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from msgspec import json

from trailbeam_server.timeline.findings import Release
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.delivery import Delivery, empty_delivery, steps_by_handle
from trailbeam_server.timeline.rules.delivery_checks import skipped_task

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


@lru_cache(maxsize=4096)
def figure_name(figure: VersionFigure, service_name: str | None, service_version: str | None) -> str:
    return f"{figure} {json.encode([service_name, service_version]).decode()}"


@lru_cache(maxsize=4096)
def _release_in(name: str) -> Release:
    service_name, service_version = json.decode(name.partition(" ")[2])
    return service_name, service_version


def of_releases(counts: Mapping[str, int]) -> dict[str, int]:
    """Picks out the few counts that are by release. Most others are the bins of durations."""
    return {name: counts[name] for name in counts if name[-1] == "]"}


def total_of(counts: Mapping[str, int], figure: VersionFigure) -> int:
    prefix = f"{figure} "
    return sum([counts[name] for name in counts if name[-1] == "]" and name.startswith(prefix)])


def by_version(counts: Mapping[str, int], figure: VersionFigure) -> Counter[Release]:
    """Picks one figure out of a queue's counts, for each service name and version."""
    prefix = f"{figure} "
    return Counter({_release_in(name): number for name, number in counts.items() if name.startswith(prefix)})


def failure_changes(stored: Mapping[bytes, Delivery], steps: Iterable[Step]) -> Iterator[tuple[Step, int]]:
    """Yields how new steps change the number of failed deliveries, as (the delivery's receive, 1 or -1).

    A failure is counted at the time of its receive, so that no period has more failures than deliveries.
    """
    for handle, new_steps in steps_by_handle(steps).items():
        before = stored.get(handle) or empty_delivery(handle)
        for delivery, change in ((before, -1), (before.joined_by(new_steps), 1)):
            if delivery.receives and delivery.failed and not skipped_task(delivery):
                yield delivery.receive, change
