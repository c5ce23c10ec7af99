"""Time limits that stand still while watchd is suspended."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_STEP_S = 0.5


@asynccontextmanager
async def timeout(seconds: float) -> AsyncIterator[None]:
    """`asyncio.timeout` would run out on waking, before the answer that came meanwhile has been read."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count(left: float, since: float) -> None:
        nonlocal timer
        now = loop.time()
        left -= now - since if now - since < 2 * _STEP_S else 0  # a step that took longer was slept through
        if left > 0:
            timer = loop.call_later(min(left, _STEP_S), count, left, now)
        else:
            limit.reschedule(now)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(min(seconds, _STEP_S), count, seconds, loop.time())
        try:
            yield
        finally:
            timer.cancel()
