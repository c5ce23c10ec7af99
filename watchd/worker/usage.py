"""Gives the engine the tokens that the adapters' usage followers find. A slow read holds up nothing else."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

import psutil
import structlog

from watchd.adapter import Adapter
from watchd.adapter.usage_follower import UsageFollower
from watchd.events import Event
from watchd.orders import Evidence
from watchd.privacy.redactor import Redactor
from watchd.worker.actions import SendResult

log = structlog.get_logger()

_SEARCH_S = 0.5
_SEARCH_SHARE = 0.02  # of a core, on a host with many processes


class UsageReader:
    def __init__(self, adapters: Mapping[str, Adapter], send: SendResult) -> None:
        found = ((adapter, getattr(adapter, "_usage_follower", None)) for adapter in adapters.values())
        self._followers = {adapter: it for adapter, it in found if isinstance(it, UsageFollower)}
        self._send, self._lock = send, asyncio.Lock()
        self._reading: asyncio.Future[dict[Adapter, list[Event]]] | None = None
        self._own_run: tuple[str, float] | None = None
        self._next_search = 0.0

    def search_descendants(self, run: str, since: float) -> None:
        """From now on, also for the agents of that run that send no hooks."""
        self._own_run, self._next_search = (run, since), time.monotonic() + _SEARCH_S

    async def look(self, hasher: Redactor, wait_s: float) -> None:
        """Sends all that has been written so far. What takes longer than that to read goes with a later look."""
        async with self._lock:
            if self._reading and not await self._send_when_read(self._reading, hasher, wait_s):
                return
            if self._own_run or any(self._followers.values()):
                self._reading = asyncio.get_running_loop().run_in_executor(None, self._read, time.time())
                await self._send_when_read(self._reading, hasher, wait_s)

    async def _send_when_read(
        self, reading: asyncio.Future[dict[Adapter, list[Event]]], hasher: Redactor, wait_s: float
    ) -> bool:
        await asyncio.wait([reading], timeout=wait_s)
        if not reading.done():
            return False
        for adapter, events in reading.result().items():
            for event in events:
                hasher.clean(event)
            await self._send(Evidence(adapter.sender(local=True), events))
        self._reading = None  # not if sending has failed, so that it is tried again
        return True

    def _read(self, now: float) -> dict[Adapter, list[Event]]:
        found, descendants = {}, self._descendants()
        for adapter, follower in self._followers.items():
            try:
                for process in descendants:
                    assert self._own_run
                    follower.note_process(process, *self._own_run, now)
                if events := follower.read(now):
                    found[adapter] = events
            except Exception:  # one faulty adapter must not hide the others from watchd
                log.warning("usage_unread", source=adapter.name, exc_info=True)
        return found

    def _descendants(self) -> list[psutil.Process]:
        """Empty until the next search is due."""
        found, began = [], time.thread_time()
        if self._own_run and time.monotonic() >= self._next_search:
            with contextlib.suppress(psutil.Error, OSError):
                found = psutil.Process().children(recursive=True)
            self._next_search = time.monotonic() + max(_SEARCH_S, (time.thread_time() - began) / _SEARCH_SHARE)
        return found
