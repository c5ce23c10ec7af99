"""Empties the outbox into one channel. Each channel has its own sender, so a dead one delays no other."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import structlog

from watchd.config.channels import Channel, channel_warnings
from watchd.config.load import Config
from watchd.engine.queue import JobQueue
from watchd.notify.backlog import Attempt, next_attempt
from watchd.notify.channels import send
from watchd.notify.errors import UndeliveredError
from watchd.notify.links import with_links
from watchd.privacy.scrub import scrub
from watchd.system.httpclient import Http

log = structlog.get_logger()

_LONGEST_SLEEP_S = 60  # quiet hours end by the wall clock, which may step, or go on while the host sleeps


@dataclass
class _ChannelSender:
    owner: str
    position: int
    channel: Channel
    config: Config
    key: bytes
    queue: JobQueue
    http: Http
    news: asyncio.Event = field(default_factory=asyncio.Event)
    at_rest: asyncio.Lock = field(default_factory=asyncio.Lock)  # held from a send until it is recorded

    async def run(self) -> None:
        ask = partial(next_attempt, owner=self.owner, position=self.position)
        answer = await self.queue.insist(ask)
        while True:
            if isinstance(answer, Attempt):
                async with self.at_rest:
                    failure = await self._deliver(answer)
                    self.news.clear()
                    # One job, as under load each waits for a commit that it shares with evidence.
                    answer = await self.queue.insist(partial(ask, sent=answer, failure=failure))
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.news.wait(), answer and min(answer, _LONGEST_SLEEP_S))
                self.news.clear()
                answer = await self.queue.insist(ask)

    async def _deliver(self, attempt: Attempt) -> UndeliveredError | None:
        try:
            notice = with_links(attempt.notice, self.key, self.config.settings)
            await send(self.channel, notice, self.http, attempt.reached)
        except Exception as error:  # whatever a channel's library raises, the next notice must still go
            failure = error if isinstance(error, UndeliveredError) else UndeliveredError(type(error).__name__)
            why = scrub(str(failure), self.config.secrets)
            log.warning("notice_failed", owner=self.owner, channel=self.position, type=attempt.notice.type, why=why)
            return failure
        return None


class Deliveries:
    def __init__(self, key: bytes, queue: JobQueue, http: Http) -> None:
        self._key, self._queue, self._http = key, queue, http
        self._running: list[tuple[_ChannelSender, asyncio.Task[None]]] = []

    def start(self, config: Config) -> None:
        for why in channel_warnings(config.settings.owners):
            log.warning("channel_misconfigured", why=why)
        for owner, channels in config.settings.owners.items():
            for position, channel in enumerate(channels):
                sender = _ChannelSender(owner, position, channel, config, self._key, self._queue, self._http)
                self._running.append((sender, asyncio.create_task(sender.run())))

    def wake(self, owners: Collection[str]) -> None:
        for sender, _ in self._running:
            if sender.owner in owners:
                sender.news.set()

    async def stop(self) -> None:
        running, self._running = self._running, []
        try:
            with contextlib.suppress(TimeoutError):  # a notice in flight would otherwise be sent again
                await asyncio.wait_for(asyncio.gather(*(sender.at_rest.acquire() for sender, _ in running)), 2)
        finally:
            for _, task in running:
                task.cancel()
        await asyncio.gather(*(task for _, task in running), return_exceptions=True)
