"""Reads request bodies, with limits on their size and on the time that they take."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import msgspec
from starlette.requests import Request

from .errors import JSON_TYPE, ApiError, media_type
from .service import Timeouts

T = TypeVar("T")


async def read_body(
    request: Request, max_bytes: int, too_large: str, reserve: Callable[[int], None] = lambda size: None
) -> bytes:
    """Returns the body. `reserve` is called with the size of each chunk, and may raise to refuse it."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise ApiError(413, too_large)
    timeouts: Timeouts = request.app.state.timeouts
    loop = asyncio.get_running_loop()
    chunks, size, deadline = [], 0, loop.time() + timeouts.transfer_s
    try:
        async with asyncio.timeout(timeouts.idle_s) as timeout:
            async for chunk in request.stream():
                size += len(chunk)
                if size > max_bytes:
                    raise ApiError(413, too_large)
                reserve(len(chunk))
                chunks.append(chunk)
                timeout.reschedule(min(deadline, loop.time() + timeouts.idle_s))
        return b"".join(chunks)
    except TimeoutError:
        cause = f"the body paused for {timeouts.idle_s:g} s, or took over {timeouts.transfer_s:g} s"
        raise ApiError(408, cause, {"Connection": "close"}) from None
    finally:
        # An error's traceback would keep them after their reservation has ended.
        chunks.clear()


async def read_json(
    request: Request, shape: type[T], max_bytes: int, reserve: Callable[[int], None] = lambda size: None
) -> T:
    # A form on another site cannot send this type.
    if media_type(request) != JSON_TYPE:
        raise ApiError(415, f"Content-Type must be {JSON_TYPE}")
    body = await read_body(request, max_bytes, f"the body is over {max_bytes // 1024} KiB", reserve)
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ApiError(400, f"the body is not as documented: {error}") from None
