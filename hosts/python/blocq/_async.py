"""Session.run_async() and State.run_async(). Only they import asyncio."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from numpy.typing import ArrayLike, NDArray

from blocq._core import RunOptions


async def run_async(
    run: Callable[..., list[NDArray[Any]]],
    output_names: Sequence[str] | None,
    input_feed: Mapping[str, ArrayLike],
    out: Mapping[str, Any] | None,
) -> list[NDArray[Any]]:
    options = RunOptions()
    # Unlike asyncio's futures, this one can be cancelled only until the call has begun.
    begun: Future[None] = Future()

    def run_unless_cancelled() -> list[NDArray[Any]]:
        return run(output_names, input_feed, options, out) if begun.set_running_or_notify_cancel() else []

    call = asyncio.get_running_loop().run_in_executor(None, run_unless_cancelled)
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        options.terminate = True
        # A call uses the caller's arrays until it has ended, so wait for that however often we are cancelled.
        while not begun.cancel() and not call.done():
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.shield(call)
        raise
