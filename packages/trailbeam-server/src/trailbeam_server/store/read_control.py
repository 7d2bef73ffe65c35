"""Stops a read that nobody waits for, that takes too long, or that needs more memory than it was given."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, event

from .errors import UnavailableError


class LargeReadError(Exception):
    """A read needs more memory than it was given. It should be run again when no other large read runs."""


class ReadControl:
    """The limits on the reads of one request. `cancel` may be called from any thread."""

    def __init__(self) -> None:
        self._cancelled = False
        self._deadline_s = self._deadline = self._bytes_left = math.inf
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def start(self, deadline_s: float, max_bytes: float = math.inf) -> None:
        self._deadline_s, self._deadline = deadline_s, time.monotonic() + deadline_s
        self._bytes_left = max_bytes
        self.check()

    def cancel(self) -> bool:
        """Makes the read raise `UnavailableError`. Returns whether a statement may still be running."""
        self._cancelled = True
        with self._lock:
            if self._interrupt:
                self._interrupt()
            return self._interrupt is not None

    def must_stop(self) -> bool:
        return self._cancelled or time.monotonic() > self._deadline

    def reserve(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise LargeReadError

    @contextmanager
    def watching(self, connection: Connection, interrupt: Callable[[], None] | None = None) -> Iterator[None]:
        """Applies the limits to a connection's statements. `interrupt` stops one that is running."""
        connection.execution_options(read_control=self)
        event.listen(connection, "before_cursor_execute", self.check)
        self._interrupt = interrupt
        try:
            yield
        except Exception:
            self.check()
            raise
        finally:
            # The connection's next user must not be interrupted.
            with self._lock:
                self._interrupt = None

    def check(self, *_: object) -> None:
        """Raises `UnavailableError` if the read must stop. Long work between statements should call it."""
        if self._cancelled:
            raise UnavailableError("the read was cancelled")
        if self.must_stop():
            raise UnavailableError(f"the query took over {self._deadline_s:g} s; narrow it")


def reserve_memory(connection: Connection, size: int) -> None:
    """Declares that a read is about to take this many bytes. Raises `LargeReadError` if it may not."""
    if control := connection.get_execution_options().get("read_control"):
        control.reserve(size)
