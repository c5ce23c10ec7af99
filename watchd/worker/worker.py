"""The worker of one host. It hears from the engine only through orders, and answers only with results."""

import asyncio
import time
from collections.abc import Sequence

from watchd.adapter import Adapter
from watchd.config.load import Config
from watchd.errors import TooManyRunsError
from watchd.events import MAX_RUNS, Event
from watchd.orders import Evidence, Message, MessageRequest, ProbeOrder
from watchd.system.httpclient import Http
from watchd.system.processes import is_this_host
from watchd.worker.actions import ActionRunner, SendResult
from watchd.worker.probes.command_queue import CommandQueue
from watchd.worker.probes.dispatch import Prober
from watchd.worker.sources import SourceReader, admit


class Worker:
    def __init__(self, config: Config, key: bytes, send: SendResult, http: Http) -> None:
        self._config, self._key, self._send, self.hasher = config, key, send, config.hasher(key)
        self.adapters = config.adapters(self.hasher)
        self.sources, self.actions = SourceReader(self.adapters, send), ActionRunner(config, self.adapters, send, http)
        self.commands = CommandQueue(send)
        self._prober = Prober(http, self.commands, self.adapters)

    def reconfigure(self, config: Config) -> None:
        self._config, self.actions.config, self.hasher = config, config, config.hasher(self._key)

    async def probe(self, order: ProbeOrder) -> None:
        await self._send(await self._prober.probe(order, self._config))

    async def accept(
        self, adapter: Adapter, events: Sequence[Event], *, local: bool, skipped: int = 0, followed: bool = False
    ) -> int:
        local = local and all(map(is_this_host, {event.host for event in events if event.host is not None}))
        admit(events, self.hasher, local=local)
        new, refused = await self._send(Evidence(adapter.sender(local=local, followed=followed), list(events), skipped))
        if refused and not followed:  # a source would try again for ever, with the open runs' events queued behind
            raise TooManyRunsError(MAX_RUNS, refused)
        return int(new)

    async def collect(self, runs: Sequence[str], *, wait_s: float) -> tuple[list[Message], bool]:
        deadline = time.monotonic() + wait_s
        while True:
            messages, hold = await self._send(MessageRequest(list(runs)))
            if messages or not hold or time.monotonic() >= deadline:
                return messages, hold
            await asyncio.sleep(0.05)
