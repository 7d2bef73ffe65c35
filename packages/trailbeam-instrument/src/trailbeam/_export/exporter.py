"""The background thread that sends batches. The program waits for it only in a flush, up to a deadline."""

import functools
import os
import queue
import threading
import time
from contextlib import suppress
from math import inf

from trailbeam._export.batcher import Batcher
from trailbeam._export.buffer import Buffer, ExportBatch
from trailbeam._export.http import ExportResult, ServerClient
from trailbeam._export.idle import MAX_DELAY_S, IdleDetector
from trailbeam._export.limits import MAX_FINISH_S, NO_PROGRESS_TIMEOUT_S, SPANS_PER_BATCH
from trailbeam._guard import guarded, warn_once
from trailbeam._model.hashing import Hasher
from trailbeam._model.otel_context import suppress_in_this_thread
from trailbeam._model.process import Process
from trailbeam._settings import Settings
from trailbeam._sqs.queues import Queue

FIRST_RETRY_S = 0.1
MAX_RETRY_S = 5


class _Flush:
    """A thread's request to be told when everything recorded so far has been sent."""

    def __init__(self, final: bool, attempts: float) -> None:
        self.final = final
        self.attempts_left = attempts
        self.done = self.gave_up = False
        # An Event would not do: an exception in the waiting thread can leave its inner lock held.
        self.wakeup = threading.Lock()
        self.wakeup.acquire()
        # It is done when the exporter's count of finished batches reaches this.
        self.batches = 0
        # `batches` is not known until the backlog's count of calls taken reaches this.
        self.calls: int | None = None

    def end(self, *, gave_up: bool = False) -> None:
        """Wakes the waiting thread. Only the exporter's thread calls it."""
        if not self.done:
            self.gave_up, self.done = gave_up, True
            self.wakeup.release()


class Exporter:
    def __init__(self, settings: Settings, process: Process, hasher: Hasher) -> None:
        # SimpleQueue.put is safe in a signal handler, where Event.set can deadlock.
        # True asks for an export now, and False only for a look at the buffer.
        self._inbox: queue.SimpleQueue[_Flush | bool] = queue.SimpleQueue()
        self.buffer = Buffer(settings.buffer_bytes, functools.partial(self._inbox.put, False))
        self._settings = settings
        self._batcher = Batcher(self.buffer, settings.resource, process, hasher)
        self._idle = IdleDetector(self.buffer)
        self._server = ServerClient(settings)
        self._flushes: list[_Flush] = []
        self._stopped = self._gave_up_on_exit = False
        self._batches_finished = 0
        self._spans_lost_at_last_flush = 0
        self._failures = 0
        # These times are by `time.monotonic`.
        self._timed_out_at: float | None = None
        self._failed_at = self._retry_at = self._retry_after_until = 0.0
        self._report_losses_at = self._report_open_calls_at = 0.0
        self._progress_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="trailbeam-exporter", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def has_a_thread(self) -> bool:
        """Whether the thread exists. Unlike `is_alive`, it is true even before the thread first runs."""
        return self._thread in threading.enumerate()

    def wake(self) -> None:
        """Starts an export now, without waiting for it."""
        self._inbox.put(True)

    def abandon(self) -> None:
        """Stops an exporter that was copied from another process. gevent and SnapStart copy its thread."""
        self._stopped = True

    def flush(self, timeout: float, *, no_progress_timeout: float = inf, attempts: float = inf) -> bool:
        """Waits for the records so far, and returns whether the server accepted all since the last flush.

        It gives up after `timeout` seconds, after `no_progress_timeout` seconds in which no batch was
        accepted, or after that many failed `attempts`.
        """
        if self._stopped:
            return self.buffer.pending_spans() == 0
        if not self._wait_for(_Flush(False, attempts), time.monotonic() + timeout, no_progress_timeout):
            return False
        lost_before, self._spans_lost_at_last_flush = self._spans_lost_at_last_flush, self.buffer.spans_lost
        return self.buffer.spans_lost == lost_before

    def timed_out_within(self, seconds: float) -> bool:
        """Whether a flush gave up that recently, and the server has not answered promptly since."""
        timed_out_at = self._timed_out_at
        return timed_out_at is not None and time.monotonic() - timed_out_at < seconds

    def finish(self, timeout: float = MAX_FINISH_S) -> None:
        """Sends what is left, and then tells the server that this process has stopped.

        Several exit hooks may call it, but it waits for a dead server only once.
        """
        if self._stopped or self._gave_up_on_exit:
            return
        deadline = time.monotonic() + timeout
        # Two rounds, so that the final one can report any records that the server refused in the first.
        for final in (False, True):
            if not self._wait_for(_Flush(final, inf), deadline, NO_PROGRESS_TIMEOUT_S):
                if missing := self.buffer.pending_spans():
                    self._gave_up_on_exit = True
                    warn_once(f"stopped with {missing} records that {self._server.endpoint} had not accepted")
                return
        # Other threads have worked on since `stopped`, and their last records will be lost. So take it back.
        if self._batcher.was_stopped_too_soon():
            self._wait_for(_Flush(False, inf), deadline, NO_PROGRESS_TIMEOUT_S)

    def close(self) -> set[Queue]:
        """Finishes for good, and returns the queues on which it said `stopped`."""
        self.finish()
        self._stopped = True
        self.wake()
        return self._batcher.stopped_queues()

    def take_over(self, queues: set[Queue]) -> None:
        """Continues the reports on the queues of an exporter that this one replaces."""
        self._batcher.take_over(queues)
        self.wake()

    def _wait_for(self, flush: _Flush, deadline: float, no_progress_timeout: float) -> bool:
        began = time.monotonic()
        self._inbox.put(flush)
        while not flush.done:
            left = min(deadline, max(began, self._progress_at) + no_progress_timeout) - time.monotonic()
            if left <= 0:
                flush.gave_up = flush.done = True
            else:
                flush.wakeup.acquire(timeout=min(left, 60))
        if flush.gave_up:
            self._timed_out_at = time.monotonic()
        return not flush.gave_up

    def _run(self) -> None:
        has_more: bool | None = False
        while not self._stopped:
            # Under gevent the program's signal handlers can run, and raise, in this greenlet.
            with suppress(Exception):
                new_flushes = self._sleep(0 if has_more else FIRST_RETRY_S if self._flushes else MAX_DELAY_S)
                has_more = False
                if not self._stopped:
                    has_more = self._export(new_flushes)
        self._server.close()

    def _sleep(self, timeout: float) -> list[_Flush]:
        """Waits `timeout` seconds, or until woken or the program goes idle. Returns the new flushes."""
        deadline, requests = time.monotonic() + timeout, list[_Flush | bool]()
        while not any(requests):
            left = min(deadline - time.monotonic(), self._idle.seconds_until_next_check())
            if left <= 0:
                break
            with suppress(queue.Empty):
                requests = [self._inbox.get(timeout=left)]
        while not self._inbox.empty():
            requests.append(self._inbox.get_nowait())
        self._idle.records_taken()
        return [request for request in requests if isinstance(request, _Flush)]

    @guarded
    def _export(self, new_flushes: list[_Flush]) -> bool:
        """Makes batches and sends at most one. Returns whether another can follow at once."""
        batches = self.buffer.batches
        # While earlier batches wait, records gather: full batches compress better and catch up sooner.
        if new_flushes or not batches or self._batcher.has_a_full_batch():
            with_losses = bool(new_flushes) or time.monotonic() >= self._report_losses_at
            final = any(flush.final for flush in new_flushes)
            self._batcher.pack(for_flush=bool(new_flushes), final=final, with_losses=with_losses)
            if not self._failures:
                self._progress_at = time.monotonic()
        self._flushes = [flush for flush in self._flushes + new_flushes if not flush.done]
        self._pack_calls(new_flushes)
        sent = bool(batches) and self._may_send() and self._send(batches[0])
        for flush in self._flushes:
            if flush.calls is None and self._batches_finished >= flush.batches:
                flush.end()
        return sent and bool(batches or self._is_behind_on_calls())

    def _pack_calls(self, new_flushes: list[_Flush]) -> None:
        batches, now = self.buffer.batches, time.monotonic()
        if new_flushes or now >= self._report_open_calls_at:
            self._report_open_calls_at = now + MAX_DELAY_S / 2
            self._batcher.report_open_calls()
        calls = self.buffer.calls
        for flush in new_flushes:
            flush.calls = calls.gone + len(calls.waiting) if calls else 0
        # Message records go first. While batches wait, calls stay unencoded, so that they can be dropped.
        if calls and calls.waiting and len(batches) <= 1 and not (batches and batches[0].on_calls_refused):
            self._batcher.pack_calls()
        for flush in self._flushes:
            if flush.calls is not None and (calls is None or calls.gone >= flush.calls):
                flush.calls, flush.batches = None, self._batches_finished + len(batches)

    def _is_behind_on_calls(self) -> bool:
        calls = self.buffer.calls
        return calls is not None and len(calls.waiting) >= (1 if self._flushes else SPANS_PER_BATCH)

    def _may_send(self) -> bool:
        # A waiting flush shortens our own back-off, but never the server's Retry-After.
        due = min(self._retry_at, self._failed_at + FIRST_RETRY_S) if self._flushes else self._retry_at
        return time.monotonic() >= max(due, self._retry_after_until) and not self._stopped

    def _send(self, batch: ExportBatch) -> bool:
        """Sends a batch. Returns False if it has to be sent again."""
        suppress_in_this_thread()
        began = time.monotonic()
        result = self._server.export(batch.body)
        now = time.monotonic()
        if result.status == "accepted" and now - began < NO_PROGRESS_TIMEOUT_S:
            self._timed_out_at = None
        if result.status == "retry":
            self._back_off(result, now)
            return False
        self._count_losses(batch, result, now)
        self.buffer.remove_first_batch()
        self._batches_finished += 1
        self._failures, self._retry_at, self._progress_at = 0, 0, now
        return True

    def _back_off(self, result: ExportResult, now: float) -> None:
        delay = min(FIRST_RETRY_S * 2 ** min(self._failures, 10), MAX_RETRY_S)
        self._failures += 1
        self._failed_at = now
        for flush in self._flushes:
            flush.attempts_left -= 1
            if flush.attempts_left == 0:
                flush.end(gave_up=True)
        # The jitter does not come from `random`, which would change a seeded program's numbers.
        self._retry_at = now + delay * (0.5 + os.urandom(1)[0] / 512)
        self._retry_after_until = now + result.retry_after_s
        if self._settings.endpoint_is_default and not result.retry_after_s:
            warn_once(f"no Trailbeam server at {self._server.endpoint}; start one or set TRAILBEAM_ENDPOINT")
        else:
            warn_once(f"records wait for {self._server.endpoint}: {result.reason}")

    def _count_losses(self, batch: ExportBatch, result: ExportResult, now: float) -> None:
        if result.status == "refused":
            warn_once(f"records for {self._server.endpoint} are dropped and counted: {result.reason}")
            self._report_losses_at = now + MAX_RETRY_S
            for cause, loss in batch.reports:
                self.buffer.queue_loss_report(cause, loss)
            self.buffer.count_loss("refused", *batch.contents)
            if batch.on_calls_refused:
                batch.on_calls_refused()
            return
        self._report_losses_at = 0
        if result.rejected_spans and batch.contents:
            warn_once(f"{self._server.endpoint} rejected some records; its /api/health counts them")
            # OTLP does not say which spans, so any queue in the batch may have lost them.
            losses = [loss.at_most(result.rejected_spans) for loss in batch.contents]
            self.buffer.count_loss("rejected", *losses)
