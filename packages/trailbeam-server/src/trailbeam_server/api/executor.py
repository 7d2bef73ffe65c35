"""Runs blocking work in threads, so that the event loop stays free."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .errors import ApiError

T = TypeVar("T")


class BoundedExecutor:
    """A thread pool that answers 503 when too many jobs of one owner, such as a team, wait.

    Each kind of work has its own, so that one kind cannot starve another. An owner may use all threads but
    one, and owners take turns.
    """

    def __init__(self, name: str, threads: int, max_waiting: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"trailbeam-{name}")
        # With one thread, a second job is already queued, so that the thread never waits for the event loop.
        share = threads - 1 or 2
        self._max_jobs = share + max_waiting
        self._jobs: Counter[Hashable] = Counter()
        self._turns: defaultdict[Hashable, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(share))

    async def run(self, work: Callable[[], T], owner: Hashable = None) -> T:
        if self._jobs[owner] == self._max_jobs:
            raise ApiError(503, "the server is busy; try again")
        self._jobs[owner] += 1
        try:
            async with self._turns[owner]:
                return await asyncio.wrap_future(self._threads.submit(work))
        finally:
            self._jobs[owner] -= 1

    def close(self) -> None:
        self._threads.shutdown()
