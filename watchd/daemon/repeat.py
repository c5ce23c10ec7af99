"""The daemon's recurring work. The monotonic clock times it, so setting the date neither delays nor repeats it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

import structlog

from watchd.errors import UnavailableError

log = structlog.get_logger()


async def every(seconds: float, work: Callable[[], Awaitable[object]], *, at_once: bool = False) -> None:
    """From the start of one turn to the start of the next. A turn that fails is followed by the next as usual."""
    pause_s = 0 if at_once else seconds
    while True:
        await asyncio.sleep(pause_s)
        began = time.monotonic()
        try:
            with contextlib.suppress(UnavailableError):  # the queue has logged why
                await work()
        except Exception:
            log.exception("internal_error")
        pause_s = max(0, began + seconds - time.monotonic())
