"""Tells apart queues that have one name, in different regions or accounts."""

from collections import Counter
from collections.abc import Iterable

from ..client import Json

Placed = tuple[str, str]  # a name, and its region and account


def placed(name: str, item: Json) -> Placed:
    return name, ", ".join(filter(None, [item["region"], item["account"]])) or "region and account unknown"


def distinct_names(queues: Iterable[Placed]) -> dict[Placed, str]:
    """Returns each queue's name, with its region and account if another of them has that name."""
    unique = set(queues)
    uses = Counter(name for name, _ in unique)
    return {(name, place): f"{name} ({place})" if uses[name] > 1 else name for name, place in unique}
