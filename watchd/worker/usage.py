"""Gives the engine the tokens that the adapters' usage followers find. A slow read holds up nothing else."""

import asyncio
import time
from collections.abc import Mapping

import structlog

from watchd import slices
from watchd.adapter import Adapter
from watchd.adapter.usage_follower import UsageFollower
from watchd.events import Event
from watchd.orders import Evidence
from watchd.privacy.redactor import Redactor
from watchd.system import threads
from watchd.worker.actions import SendResult

log = structlog.get_logger()


class UsageReader:
    def __init__(self, adapters: Mapping[str, Adapter], send: SendResult) -> None:
        found = ((adapter, getattr(adapter, "_usage_follower", None)) for adapter in adapters.values())
        self._followers = {adapter: it for adapter, it in found if isinstance(it, UsageFollower)}
        self._send, self._lock = send, asyncio.Lock()
        self._reading: asyncio.Future[dict[Adapter, list[Event]]] | None = None

    @property
    def followers(self) -> list[UsageFollower]:
        return list(self._followers.values())

    async def look(self, hasher: Redactor, wait_s: float) -> None:
        """Sends all that has been written so far. What takes longer than that to read goes with a later look."""
        async with self._lock:
            if self._reading and not await self._send_when_read(self._reading, hasher, wait_s):
                return
            if any(self._followers.values()):
                self._reading = asyncio.wrap_future(threads.start(lambda: self._read(time.time())))
                await self._send_when_read(self._reading, hasher, wait_s)

    async def _send_when_read(
        self, reading: asyncio.Future[dict[Adapter, list[Event]]], hasher: Redactor, wait_s: float
    ) -> bool:
        await asyncio.wait([reading], timeout=wait_s)
        if not reading.done():
            return False
        for adapter, found in reading.result().items():
            for events in slices.cut(found):  # each has an id, so one that is sent again counts once
                for event in events:
                    hasher.clean(event)
                await self._send(Evidence(adapter.sender(local=True), events))
        self._reading = None  # not if sending has failed, so that it is tried again
        return True

    def _read(self, now: float) -> dict[Adapter, list[Event]]:
        found = {}
        for adapter, follower in self._followers.items():
            try:
                if events := follower.read(now):
                    found[adapter] = events
            except Exception:  # one faulty adapter must not hide the others from watchd
                log.warning("usage_unread", source=adapter.name, exc_info=True)
        return found
