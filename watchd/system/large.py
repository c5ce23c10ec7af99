"""Where a large request is parsed: in one thread, so that any number of them take one share of the interpreter."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

BYTES = 128 * 1024  # a body of this size holds the event loop for about as long as a slice holds the engine
_SWITCH_S = 0.0001
_THREAD = ThreadPoolExecutor(1, "large")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_THREAD.submit(_giving_way, work))


async def parse(body: bytes, read: Callable[[bytes], T]) -> T:
    """A small one at once, as it must not wait behind a large one."""
    return await in_thread(lambda: read(body)) if len(body) > BYTES else read(body)


def _giving_way(work: Callable[[], T]) -> T:
    """A hook needs the interpreter back after each of a hundred system calls, and would wait 5 ms each time."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_S)
    try:
        return work()
    finally:
        sys.setswitchinterval(usual)
