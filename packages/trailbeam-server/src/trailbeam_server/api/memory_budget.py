"""Shares a fixed amount of memory among the uploads, or the answers, of all teams."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Reservation:
    """The memory of one request."""

    owner: Hashable
    # Closes its connection. Set it to None once the request no longer waits for its client.
    abort: Callable[[], None] | None
    size: int = 0
    dropped: bool = False
    began: float = field(default_factory=time.monotonic)


class MemoryBudget:
    """Grants memory to requests, up to a total and a share for each owner.

    When it is short, it drops transfers that are slow, or whose owner holds more than the one asking.
    So a client that stalls can hold memory only while nobody else needs it.
    """

    def __init__(self, max_bytes: int, max_bytes_per_owner: int, slow_after_s: float) -> None:
        self._max_bytes, self._max_bytes_per_owner = max_bytes, max_bytes_per_owner
        self._slow_after_s = slow_after_s
        self._reservations: set[Reservation] = set()
        self._held: Counter[Hashable] = Counter()

    @contextmanager
    def reservation(self, owner: Hashable, abort: Callable[[], None]) -> Iterator[Reservation]:
        reservation = Reservation(owner, abort)
        self._reservations.add(reservation)
        try:
            yield reservation
        finally:
            self._release(reservation)

    def grow(self, reservation: Reservation, size: int) -> bool:
        """Reserves more bytes. Returns False if there is no room, and none can be made."""
        if reservation.dropped:
            return False
        owner = reservation.owner
        while (over_share := self._held[owner] + size > self._max_bytes_per_owner) or (
            self._held.total() + size > self._max_bytes
        ):
            if not self._drop_one(reservation, size, own_only=over_share):
                return False
        reservation.size += size
        self._held[owner] += size
        return True

    def _drop_one(self, asking: Reservation, size: int, own_only: bool) -> bool:
        slow = time.monotonic() - self._slow_after_s
        is_slow = asking.abort is not None and asking.size > 0 and asking.began <= slow

        def must_yield(other: Reservation) -> bool:
            if other.owner == asking.owner:
                # Two slow uploads that dropped each other would never finish.
                return other.began <= slow and not is_slow
            greedier = self._held[other.owner] > self._held[asking.owner] + size
            return not own_only and (other.began <= slow or greedier)

        others = (each for each in self._reservations - {asking} if each.abort and each.size)
        largest = max(filter(must_yield, others), key=lambda each: each.size, default=None)
        if largest is None or largest.abort is None:
            return False
        largest.dropped = True
        self._release(largest)
        largest.abort()
        return True

    def _release(self, reservation: Reservation) -> None:
        self._reservations.discard(reservation)
        self._held[reservation.owner] -= reservation.size
        reservation.size = 0
