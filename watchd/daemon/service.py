"""Wires the daemon together, and keeps its schedule."""

import asyncio
import contextlib
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from datetime import UTC
from functools import partial
from typing import Any

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from watchd.adapter import Intake
from watchd.cluster.postgres import Postgres
from watchd.cluster.single import Single
from watchd.config.load import Config, reload_config
from watchd.daemon.polls import Polls
from watchd.daemon.report_reader import ReportReader
from watchd.daemon.systemd import Systemd
from watchd.engine import controls, ingest, report_schedules
from watchd.engine.engine import Effects, Engine
from watchd.engine.queue import JobQueue
from watchd.engine.run_status import status_of
from watchd.errors import BadInputError, UnavailableError
from watchd.notify.delivery import Deliveries
from watchd.orders import Evidence, LookResult, MessageRequest, ProbeOrder, Result
from watchd.privacy.scrub import mask
from watchd.store.database import Store
from watchd.system.background import Background
from watchd.system.httpclient import Http, NoReplyError
from watchd.wire import RunStatus
from watchd.worker.worker import Worker

log = structlog.get_logger()

_TICK_S = 0.5
_LOOK_S = 1
_STALLED_S = 10
_SWEEP_S = 60
_REPORTS_S = 5


class Daemon:
    def __init__(self, config: Config) -> None:
        settings = config.settings
        self.config, self._store = config, Store(settings.database, settings.node, settings.lease)
        self.key, self._http, self._systemd = self._store.key, Http(), Systemd()
        self.worker = Worker(config, self.key, self._take, self._http)
        self.cluster = Postgres(settings.node, settings.lease) if settings.is_shared else Single()
        self._engine = Engine(config, self._store, self.worker.adapters, self.cluster)
        self.queue = JobQueue(self._engine, time.time, self._perform)
        self._deliveries = Deliveries(self.key, self.queue, self._http)
        self.polls, self.reports = Polls(), ReportReader(settings.database)
        self.reload_error: str | None = None
        self.steps: Counter[tuple[str, str]] = Counter()  # of incidents, by stage and reason code
        self.evaluated_at = time.time()
        self._background = Background()
        self._reloading = asyncio.Lock()
        self._pinged_at = 0.0

    @property
    def is_ready(self) -> bool:
        return self.queue.trouble is None and time.time() - self.evaluated_at < _STALLED_S

    @property
    def trouble(self) -> str | None:
        return None if self.is_ready else self.queue.trouble or "a commit is overdue"

    @contextlib.asynccontextmanager
    async def running(self, intake: Intake) -> AsyncIterator[None]:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, lambda: self._background.start(self._reload()))
        self.worker.commands.adopt(await self.queue.read(ingest.left_running))
        await self._look()  # what happened while watchd was away comes before any verdict
        await self._tick()
        self._deliveries.start(self.config)
        self._background.start(self._sweep())
        self._background.start(self._send_reports())
        for name in self.config.sources:
            self._background.start(self.worker.sources.listen(self.worker.adapters[name], intake))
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
            scheduler.pause()
            await asyncio.sleep(0)  # a job that is cancelled before it has begun is logged as an error
            scheduler.shutdown(wait=False)
            await self._stop()

    @property
    def nodes(self) -> Sequence[str]:
        return self.cluster.nodes

    async def status(self, run: str) -> RunStatus | None:
        return await self.queue.do(partial(status_of, given_id=run))

    async def _take(self, result: Result) -> Any:
        """Evidence is sent again if it is refused. The result of an order would be lost."""
        do = self.queue.do if isinstance(result, Evidence | LookResult | MessageRequest) else self.queue.insist
        return await do(partial(ingest.take, result=result))

    def _perform(self, effects: Effects) -> None:
        for event, facts in effects.lines:
            log.info(event, **facts)
            if "code" in facts:
                self.steps[event, facts["code"]] += 1
        if self.config is not self._engine.config:  # reloaded, and these orders are of the new config
            self.config = self._engine.config
            self.worker.reconfigure(self.config)
        for order in effects.orders:
            if isinstance(order, ProbeOrder):
                self._background.start(self.worker.probe(order))
            else:
                self.worker.actions.take(order)
        self._deliveries.wake(effects.owners)
        self.polls.wake(effects.workers)

    async def _sweep(self) -> None:
        while True:
            if not await self.queue.insist(controls.sweep):
                await asyncio.sleep(_SWEEP_S)

    async def _send_reports(self) -> None:
        config = None
        while True:
            with contextlib.suppress(UnavailableError):  # a report stays due until its notice is committed
                if (current := self.config) is not config:
                    await self.queue.do(report_schedules.forget_removed)
                    config = current
                for due in await self.queue.do(report_schedules.due_reports) if current.settings.reports else ():
                    report = await self.reports.read(due.period)
                    await self.queue.do(partial(report_schedules.send_report, due=due, report=report))
            await asyncio.sleep(_REPORTS_S)

    async def _tick(self) -> None:
        with contextlib.suppress(UnavailableError, asyncio.CancelledError):
            await self.queue.do(Engine.tick)
            self.evaluated_at, heartbeat = time.time(), self.config.settings.heartbeat
            if heartbeat and self.evaluated_at - self._pinged_at >= heartbeat.every:
                self._pinged_at = self.evaluated_at
                self._background.start(self._ping(heartbeat.url))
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
            order = await self.queue.read(partial(ingest.look_order, with_cursors=not self.worker.sources.cursors))
            await self.worker.sources.look(order, self.worker.hasher)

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
                self.reload_error = None
                self._deliveries.start(config)
                log.info("reloaded", tasks=len(config.catalog.tasks))
            self._say_ready()

    def _say_ready(self) -> None:
        serving = f"Serving {self.config.settings.local_url}"
        self._systemd.ready(f"Kept the old config: {self.reload_error}" if self.reload_error else serving)

    async def _stop(self) -> None:
        await self.worker.actions.close()
        await self._background.cancel()
        await self.worker.commands.close()
        await self._deliveries.stop()
        with contextlib.suppress(UnavailableError):
            await self.queue.do(self.cluster.leave)
        self.reports.close()
        await self.queue.close()
        await self._http.close()
        self._store.close()
        log.info("stopped")
