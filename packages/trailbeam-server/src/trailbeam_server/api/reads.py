"""Runs the API's reads and sends their answers, so that no caller can hold up the others."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trailbeam_server.store import LargeReadError, ReadControl

from .connections import abort_connection
from .endpoint import Caller
from .errors import ApiError
from .executor import BoundedExecutor
from .memory_budget import MemoryBudget
from .service import Timeouts

# A read that needs more memory than this starts again in the one thread for large reads.
MAX_SMALL_READ_BYTES = 8 * 2**20
# The total size of answers that clients have not yet taken.
MAX_UNSENT_BYTES = 96 * 2**20
MAX_UNSENT_BYTES_PER_CALLER = 64 * 2**20
CHUNK_BYTES = 64 * 1024
MAX_WAITING = 200
_CANCEL_AGAIN_S = 0.1


class Reads:
    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self.searches = BoundedExecutor("search", threads=4, max_waiting=MAX_WAITING)
        self._lookups = BoundedExecutor("lookup", threads=3, max_waiting=MAX_WAITING)
        self._large = BoundedExecutor("large", threads=1, max_waiting=MAX_WAITING)
        self._unsent = MemoryBudget(MAX_UNSENT_BYTES, MAX_UNSENT_BYTES_PER_CALLER, timeouts.slow_transfer_s)

    async def answer(
        self, request: Request, caller: Caller, respond: Callable[[Caller], Response], lookup: bool
    ) -> ASGIApp:
        """Runs `respond` in a thread, and stops it if the client hangs up."""
        control = ReadControl()

        def read(deadline_s: float, max_bytes: float) -> Response:
            control.start(deadline_s, max_bytes)
            return respond(replace(caller, control=control))

        watching = asyncio.create_task(_cancel_on_hang_up(request, control))
        executor = self._lookups if lookup else self.searches
        try:
            response = None
            with suppress(LargeReadError):
                small = partial(read, self._timeouts.read_s, MAX_SMALL_READ_BYTES)
                response = await executor.run(small, caller.teams)
            if response is None:
                # A look-up's work has a bound, and a deadline would only throw it away on a busy machine.
                large = partial(read, math.inf if lookup else self._timeouts.large_read_s, math.inf)
                response = await self._large.run(large, caller.teams)
        finally:
            watching.cancel()
        return response if len(response.body) <= CHUNK_BYTES else partial(self._send, caller, response)

    async def _send(self, caller: Caller, response: Response, scope: Scope, _: Receive, send: Send) -> None:
        """Sends an answer only as fast as the client takes it. Sent whole, it would be copied twice."""
        body = response.body
        with self._unsent.reservation(caller.teams, partial(abort_connection, scope)) as reservation:
            if not self._unsent.grow(reservation, min(len(body), MAX_UNSENT_BYTES_PER_CALLER)):
                raise ApiError(503, "the server is still sending other large answers; try again")
            await send({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
            for start in range(0, len(body), CHUNK_BYTES):
                chunk, more = body[start : start + CHUNK_BYTES], start + CHUNK_BYTES < len(body)
                await send({"type": "http.response.body", "body": chunk, "more_body": more})

    def close(self) -> None:
        for executor in (self.searches, self._lookups, self._large):
            executor.close()


async def _cancel_on_hang_up(request: Request, control: ReadControl) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    # PostgreSQL ignores a cancellation that arrives just before its statement.
    while await asyncio.to_thread(control.cancel):
        await asyncio.sleep(_CANCEL_AGAIN_S)
