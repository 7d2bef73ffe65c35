"""What the hooks share while recording is on. Every message record reaches the buffer through here."""

import functools
import threading
import time
from collections.abc import Callable

from trailbeam._export.exporter import Exporter
from trailbeam._export.limits import MAX_FINISH_S
from trailbeam._export.losses import Loss
from trailbeam._guard import guarded
from trailbeam._locks import call_locked
from trailbeam._model.hashing import Hasher
from trailbeam._model.process import Process
from trailbeam._model.records import Record
from trailbeam._recording.tags import Tagger
from trailbeam._recording.work import Work, current_work
from trailbeam._recording.worker_exit import call_when_worker_ends
from trailbeam._settings import Settings
from trailbeam._sqs.handle_cache import HandleCache
from trailbeam._sqs.queues import Queue, parse_queue


class Recorder:
    def __init__(self, settings: Settings, process: Callable[[], Process]) -> None:
        # Returns the current Process. Calling it also notices a fork that skipped Python's hooks.
        self.process = process
        self.handle_cache = HandleCache()
        # The open `handling` blocks, by receipt handle, because another thread may delete the message.
        self.handling: dict[str, Work] = {}
        # The running Lambda invocation, for threads that the handler starts, which do not inherit context.
        self.invocation: Work | None = None
        self.exporter: Exporter | None = None
        self._starting = threading.RLock()
        self._exiting = False
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Applies new settings. Calls, blocks and invocations that are under way are still recorded."""
        previous = call_locked(self._starting, self._apply, settings)
        if previous:
            # This process may still hold messages, so `stopped` must not be the server's last word on it.
            if queues := {queue for queue in previous.close() if settings.queues.admits(queue.name)}:
                self.start_exporter().take_over(queues)
            # A call that hangs adds no record to start the exporter, and must still be reported.
            if (calls := self.process().calls) and calls.open:
                self.start_exporter()

    def _apply(self, settings: Settings) -> Exporter | None:
        """Switches to `settings`, and returns the exporter that was using the old ones."""
        self.settings: Settings = settings
        self.hasher: Hasher = Hasher(settings.hash_key)
        self.tagger: Tagger = Tagger(settings.tags, self.hasher)
        self.queue: Callable[[str, str | None], Queue | None] = functools.lru_cache(maxsize=1024)(self._queue)
        previous, self.exporter = self.exporter, None
        return previous

    def _queue(self, address: str, region: str | None) -> Queue | None:
        """Returns the queue, topic or bus at a URL or ARN, or None if it is not to be recorded."""
        queue = parse_queue(address, region)
        return queue if queue.name and self.settings.queues.admits(queue.name) else None

    def invocation_id(self) -> str | None:
        work = current_work() or self.invocation
        return work.invocation_id if work else None

    def add(self, record: Record) -> None:
        (self.exporter or self.start_exporter()).buffer.add(record)
        if self._exiting:
            self.finish_if_exiting()

    def count_loss(
        self, cause: str, queue: Queue | None, start_ns: int, spans: int = 1, publishes: int = 0
    ) -> None:
        self.start_exporter().buffer.count_loss(
            cause, Loss(start_ns, max(start_ns, time.time_ns()), queue, spans, publishes=publishes)
        )

    def finish_if_exiting(self) -> None:
        # Nothing else would send a record made by an exit hook that runs after ours.
        if self._exiting and threading.current_thread() is threading.main_thread():
            self.finish()

    def start_exporter(self) -> Exporter:
        """Returns the exporter. The first record starts it, so a parent that only forks has no thread."""
        created: list[Exporter] = []
        try:
            exporter = call_locked(self._starting, self._get_or_create_exporter, created)
            if created:
                call_when_worker_ends(self.finish)
                exporter.start()
        except BaseException:
            # Out of threads for now, or interrupted by a signal; the next record tries again.
            if created and not created[0].has_a_thread():
                self.exporter = None
            raise
        return exporter

    def _get_or_create_exporter(self, created: list[Exporter]) -> Exporter:
        if self.exporter is None:
            created.append(Exporter(self.settings, self.process(), self.hasher))
            self.exporter = created[0]
        return self.exporter

    def forget_other_process(self) -> None:
        """Drops the exporter that a fork or a snapshot copied. The original process sends those records."""
        if self.exporter:
            self.exporter.abandon()
        self.exporter, self._starting = None, threading.RLock()

    def close(self) -> None:
        self.process()
        if self.exporter:
            self.exporter.close()

    @guarded
    def finish(self, timeout: float = MAX_FINISH_S) -> None:
        """Sends the remaining records, because the process is about to end."""
        self.process()
        if self.exporter:
            self.exporter.finish(timeout)

    def exit(self) -> None:
        self._exiting = True
        self.finish()
