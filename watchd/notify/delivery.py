"""Empties the outbox into one channel. Each channel has its own sender, so a dead one delays no other."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlencode

import structlog

from watchd.config.channels import Channel
from watchd.config.load import Config
from watchd.config.service import Service
from watchd.engine.engine import Engine
from watchd.engine.queue import JobQueue
from watchd.notify.channels import send
from watchd.notify.errors import UndeliveredError
from watchd.privacy.redactor import approval_token
from watchd.privacy.scrub import scrub
from watchd.recovery.response import Notice
from watchd.store.notices import Delivery
from watchd.system.httpclient import Http
from watchd.views import path_segment

log = structlog.get_logger()

BACK_OFF_S = (1, 2, 5, 10, 30, 60, 300, 900, 1800, *[3600] * 23)


def _page_of(notice: Notice) -> str | None:
    data = notice.data
    if notice.type == "report":
        return f"/report?{urlencode({name: data[name] for name in ('since', 'until', 'timezone')}, safe=':/')}"
    return f"/runs/{path_segment(data['run'])}" if data.get("run") and notice.type != "approval.requested" else None


def with_links(notice: Notice, key: bytes, service: Service) -> Notice:
    """Links, and an approval's token, join a notice only here, on the way out."""
    data = notice.data
    if path := _page_of(notice):
        # Without `auth`, pages open only on watchd's own host.
        url = f"{service.link_url if service.auth else service.local_url}{path}"
        data = data | {"url": url, "text": f"{data['text']}\n{url}"}
    if notice.type == "approval.requested":
        name = data["approval"]["id"]
        token = approval_token(key, name)
        url = f"{service.link_url}/approvals/{name}?token={token}"
        text = f"{data['text']}\nApprove or deny: {url}\nOr run: watchd approve {name}"
        data = data | {"approval": data["approval"] | {"token": token, "url": url}, "text": text}
    return replace(notice, data=data)


def note_failure(engine: Engine, delivery: Delivery, error: UndeliveredError) -> None:
    given_up = error.final or error.gone or delivery.tries >= len(BACK_OFF_S)
    due = None if given_up else engine.now + max(BACK_OFF_S[delivery.tries], error.retry_after or 0)
    engine.store.notices.failed(delivery, scrub(str(error), engine.config.secrets, limit=200), due)


def next_delivery(
    engine: Engine, owner: str, position: int, sent: Delivery | None = None, failure: UndeliveredError | None = None
) -> tuple[Delivery | None, float | None]:
    """Records how the last delivery went, and returns the next with the seconds until it is due."""
    notices = engine.store.notices
    if sent and failure:
        note_failure(engine, sent, failure)
    elif sent:
        notices.delivered(sent)
    delivery = notices.next_delivery(owner, position) if engine.cluster.delivers_to(owner) else None
    return delivery, max(0, delivery.due - engine.now) if delivery else None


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
        ask = partial(next_delivery, owner=self.owner, position=self.position)
        delivery, pause = await self.queue.insist(ask)
        while True:
            if delivery and not pause:
                async with self.at_rest:
                    failure = await self._deliver(delivery)
                    self.news.clear()
                    # One job, as under load each waits for a commit that it shares with evidence.
                    delivery, pause = await self.queue.insist(partial(ask, sent=delivery, failure=failure))
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.news.wait(), pause)
                self.news.clear()
                delivery, pause = await self.queue.insist(ask)

    async def _deliver(self, delivery: Delivery) -> UndeliveredError | None:
        try:
            await send(self.channel, with_links(delivery.notice, self.key, self.config.settings), self.http)
        except Exception as error:  # whatever a channel's library raises, the next notice must still go
            failure = error if isinstance(error, UndeliveredError) else UndeliveredError(type(error).__name__)
            why = scrub(str(failure), self.config.secrets)
            log.warning("notice_failed", owner=self.owner, channel=self.position, type=delivery.notice.type, why=why)
            return failure
        return None


class Deliveries:
    def __init__(self, key: bytes, queue: JobQueue, http: Http) -> None:
        self._key, self._queue, self._http = key, queue, http
        self._running: list[tuple[_ChannelSender, asyncio.Task[None]]] = []

    def start(self, config: Config) -> None:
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
