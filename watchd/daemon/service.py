"""Wires the daemon together, and keeps its schedule."""

import asyncio
import contextlib
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Sequence
from datetime import UTC
from functools import partial
from typing import Any

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from watchd.adapter import Adapter, Intake, Message
from watchd.cluster.postgres import NodeEngine
from watchd.config.load import Config, reload_config
from watchd.daemon.systemd import Systemd
from watchd.engine import ingest
from watchd.engine.effects import Effects, ProbeOrder
from watchd.engine.engine import Engine
from watchd.engine.queue import JobQueue
from watchd.engine.replies import collect
from watchd.engine.retention import keep_sweeping
from watchd.errors import BadInputError, TooManyRunsError, UnavailableError
from watchd.events import MAX_RUNS, Event
from watchd.notify.delivery import Deliveries
from watchd.privacy.scrub import mask
from watchd.store.database import Store
from watchd.system.httpclient import Http, NoReplyError
from watchd.worker.actions import ActionRunner
from watchd.worker.intake import admit, names_this_host, with_room
from watchd.worker.probes.dispatch import probe
from watchd.worker.sources import SourceReader

log = structlog.get_logger()

_TICK_S = 0.5
_LOOK_S = 1
_STALLED_S = 10
_PROBES_PER_TASK = 16  # of each kind, so that one task's slow checks delay no other task


class Daemon:
    def __init__(self, config: Config) -> None:
        settings = config.settings
        self.config, self._store = config, Store(settings.database, settings.node, settings.lease)
        self.key = self._store.key
        self._hasher = config.hasher(self.key)
        self.adapters = config.adapters(self._hasher)
        self._engine = (NodeEngine if settings.is_shared else Engine)(config, self._store, self.adapters)
        self.queue = JobQueue(self._engine, time.time, self._perform)
        self.source_reader = SourceReader(self.adapters, self.queue)
        self.reload_error: str | None = None
        self.steps: Counter[tuple[str, str]] = Counter()  # of incidents, by stage and reason code
        self.evaluated_at = time.time()
        self._http, self._systemd = Http(), Systemd()
        self._actions = ActionRunner(config, self.adapters, self.queue, self._http)
        self._deliveries = Deliveries(self.key, self.queue, self._http)
        self._probe_slots: dict[tuple[str | None, str], asyncio.Semaphore] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._reloading = asyncio.Lock()
        self._pinged_at = 0.0

    @property
    def is_ready(self) -> bool:
        return self.queue.trouble is None and time.time() - self.evaluated_at < _STALLED_S

    def nodes(self) -> Sequence[str]:
        return self._engine.nodes

    @contextlib.asynccontextmanager
    async def running(self, intake: Intake) -> AsyncIterator[None]:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, lambda: self._spawn(self._reload()))
        await self._look()  # what happened while watchd was away comes before any verdict
        await self._tick()
        self._deliveries.start(self.config)
        self._spawn(keep_sweeping(self.queue))
        for name in self.config.sources:
            self._spawn(self.source_reader.listen(self.adapters[name], intake))
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        scheduler.add_job(self._tick, "interval", seconds=_TICK_S)
        scheduler.add_job(self._look, "interval", seconds=_LOOK_S)
        scheduler.start()
        log.info("started", url=self.config.settings.local_url, tasks=len(self.config.catalog.tasks))
        self._say_ready()
        try:
            yield
        finally:
            self._systemd.notify("STOPPING=1")
            scheduler.shutdown(wait=False)
            await self._stop()

    async def accept(
        self, adapter: Adapter, events: Sequence[Event], *, local: bool, skipped: int = 0, followed: bool = False
    ) -> int:
        local = local and names_this_host(events)
        admit(events, self._hasher, local=local)

        def job(engine: Engine) -> tuple[int, int]:
            taken = with_room(events, engine.open.runs)
            engine.skipped[adapter.name] += skipped + (refused := len(events) - len(taken))
            return ingest.ingest(engine, taken, adapter.sender(local=local, followed=followed)), refused

        new, refused = await self.queue.do(job)
        if refused and not followed:  # a source would try again for ever, with the open runs' events queued behind
            raise TooManyRunsError(MAX_RUNS, refused)
        return new

    async def collect(self, runs: Sequence[str], *, wait_s: float) -> tuple[list[Message], bool]:
        deadline = time.monotonic() + wait_s
        while True:
            messages, hold = await self.queue.do(partial(collect, names=runs))
            if messages or not hold or time.monotonic() >= deadline:
                return messages, hold
            await asyncio.sleep(0.05)

    def _perform(self, effects: Effects) -> None:
        for event, facts in effects.lines:
            log.info(event, **facts)
            if "code" in facts:
                self.steps[event, facts["code"]] += 1
        for order in effects.orders:
            self._actions.take(order, effects.act_by)
        for probe_order in effects.probes:
            self._spawn(self._probe(probe_order))
        self._deliveries.wake(effects.owners)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _probe(self, order: ProbeOrder) -> None:
        async with self._probe_slots.setdefault((order.task_name, order.probe), asyncio.Semaphore(_PROBES_PER_TASK)):
            result = await probe(order, self.config, self._http)
        await self.queue.insist(partial(ingest.take_probe, order=order, result=result))

    async def _tick(self) -> None:
        with contextlib.suppress(UnavailableError, asyncio.CancelledError):
            await self.queue.do(Engine.tick)
            self.evaluated_at, heartbeat = time.time(), self.config.settings.heartbeat
            if heartbeat and self.evaluated_at - self._pinged_at >= heartbeat.every:
                self._pinged_at = self.evaluated_at
                self._spawn(self._ping(heartbeat.url))
        # Also when the commit failed: a restart cures a frozen engine, but not a full disk.
        self._systemd.feed_watchdog()

    async def _ping(self, url: str) -> None:
        try:
            reply = await self._http.request("GET", url, seconds=10)
            why = None if reply.ok else f"HTTP {reply.status}"
        except NoReplyError as error:
            why = str(error)
        if why:
            log.warning("heartbeat_failed", why=why)

    async def _look(self) -> None:
        with contextlib.suppress(UnavailableError, asyncio.CancelledError):
            await self.source_reader.look(self.config, self._hasher)

    async def _reload(self) -> None:
        async with self._reloading:
            self._systemd.reloading()
            try:
                config = await asyncio.to_thread(reload_config, self.config)
            except BadInputError as error:
                self.reload_error = mask(str(error), self.config.secrets)
                log.error("reload_refused", why=self.reload_error)
            else:
                await self._deliveries.stop()
                await self.queue.insist(lambda engine: engine.reconfigure(config))
                self.config = self._actions.config = config
                self._hasher, self.reload_error = config.hasher(self.key), None
                self._deliveries.start(config)
                log.info("reloaded", tasks=len(config.catalog.tasks))
            self._say_ready()

    def _say_ready(self) -> None:
        serving = f"Serving {self.config.settings.local_url}"
        self._systemd.ready(f"Kept the old config: {self.reload_error}" if self.reload_error else serving)

    async def _stop(self) -> None:
        await self._actions.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._deliveries.stop()
        with contextlib.suppress(UnavailableError):
            await self.queue.do(lambda engine: engine.leave())
        await self.queue.close()
        await self._http.close()
        self._store.close()
        log.info("stopped")
