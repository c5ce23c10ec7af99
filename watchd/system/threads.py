"""Threads for calls that may never return, as on a dead mount.

Such a call cannot be stopped, so three things keep it from doing harm. No call waits for a free thread. Calls with
the same key run one at a time, so a repeated call hangs only once. And nothing waits for these threads at exit.
"""

import asyncio
import contextlib
import errno
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from watchd.system.timeouts import timeout

T = TypeVar("T")

_IDLE_S = 10  # a thread ends when it has had no work for that long
_idle: dict[SimpleQueue[Callable[[], None]], bool] = {}


class HungError(OSError):
    def __init__(self, path: object = None) -> None:
        super().__init__(errno.EIO, "it does not answer", path and str(path))


class Call(Future[Any]):
    """It cannot be cancelled."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self._began = time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began

    def run(self, work: Callable[[], Any]) -> None:
        try:
            self.set_result(work())
        except BaseException as error:  # it is raised in those who wait
            self.set_exception(error)


_calls: dict[Hashable, Call] = {}
os.register_at_fork(after_in_child=_idle.clear)  # a copy of this process has none of its threads


def start(work: Callable[[], T]) -> Future[T]:
    """Without a limit, for a caller that begins no second call while the first is running."""
    _hand_over(started := Call(), work)
    return started


async def call(key: Hashable, work: Callable[[], T], seconds: float) -> T:
    """Raises `HungError` if it takes that long, or an earlier call with the key has."""
    while True:
        running, is_own = _start_unless_running(key, work)
        if (left_s := seconds if is_own else seconds - running.age_s) > 0:
            with contextlib.suppress(Exception):  # the work's own error is raised below
                async with timeout(left_s):
                    await asyncio.wrap_future(running)
        if not running.done():
            raise HungError
        if is_own:
            result: T = running.result()
            return result


def call_blocking(key: Hashable, work: Callable[[], T], seconds: float) -> T:
    """As `call`, for a thread that has other work to go on with."""
    while True:
        running, is_own = _start_unless_running(key, work)
        if not wait([running], max(0, seconds - running.age_s)).done:
            raise HungError
        if is_own:
            result: T = running.result()
            return result


def _start_unless_running(key: Hashable, work: Callable[[], Any]) -> tuple[Call, bool]:
    def work_and_make_way() -> Any:
        try:
            return work()
        finally:
            del _calls[key]

    if is_own := (running := _calls.setdefault(key, own := Call())) is own:
        try:
            _hand_over(own, work_and_make_way)
        except RuntimeError as error:  # the system has no thread to give
            del _calls[key]
            own.set_exception(error)
    return running, is_own


def _hand_over(to_run: Call, work: Callable[[], Any]) -> None:
    try:
        inbox, _ = _idle.popitem()  # the latest, so that those of a burst can end
    except KeyError:
        threading.Thread(target=_serve, args=[inbox := SimpleQueue()], name="paths", daemon=True).start()
    inbox.put(partial(to_run.run, work))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_S)()
        except Empty:
            if _idle.pop(inbox, False):  # else it was chosen just now, and its work is on the way
                return
        else:
            _idle[inbox] = True
