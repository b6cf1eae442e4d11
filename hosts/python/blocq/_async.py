"""Session.run_async() and State.run_async(). Only they import asyncio."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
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
    call = asyncio.get_running_loop().run_in_executor(None, run, output_names, input_feed, options, out)
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        options.terminate = True
        # Until the call has ended it uses the caller's arrays, so the caller must not go on yet.
        with suppress(Exception):
            await call
        raise
