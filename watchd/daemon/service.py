"""Wires the daemon together, and keeps its schedule."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from datetime import UTC
from functools import partial
from typing import Any

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from watchd.adapter import Adapter, Batch, Intake, Message
from watchd.config.load import Config
from watchd.core.events import Event
from watchd.core.hashing import Hasher
from watchd.daemon import evidence
from watchd.daemon.admission import admit, names_this_host
from watchd.daemon.courier import Courier
from watchd.daemon.engine import Effects, Engine, ProbeOrder
from watchd.daemon.performer import Performer
from watchd.daemon.prober import probe
from watchd.daemon.writer import Writer
from watchd.errors import UnavailableError
from watchd.httpclient import Http
from watchd.probes import processes
from watchd.store.database import Store

log = structlog.get_logger()

_TICK_S = 0.5
_LOOK_S = 1
_PROBES_PER_TASK = 4  # of each kind, so that one task's slow checks delay no other task


class Daemon:
    def __init__(self, config: Config) -> None:
        self.config, self._store = config, Store(config.settings.database)
        self.key = self._store.key
        self.adapters = config.adapters(Hasher(self.key))
        self.writer = Writer(Engine(config, self._store, self.adapters), time.time, self._perform)
        self._http = Http()
        self._performer = Performer(config, self.adapters, self.writer, self._http)
        self._couriers = [
            Courier(owner, position, channel, config, self.key, self.writer, self._http, time.time)
            for owner, channels in config.settings.owners.items()
            for position, channel in enumerate(channels)
        ]
        self._cursors: dict[str, dict[str, Any]] = {}
        self._listen_errors: dict[str, dict[str, str]] = {}
        self._probe_slots: dict[tuple[str | None, str], asyncio.Semaphore] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def running(self, intake: Intake) -> AsyncIterator[None]:
        await self._look()  # what happened while watchd was away comes before any verdict
        for courier in self._couriers:
            self._spawn(courier.run())
        for name in self.config.sources:
            self._spawn(self._listen(self.adapters[name], intake))
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        scheduler.add_job(self._tick, "interval", seconds=_TICK_S)
        scheduler.add_job(self._look, "interval", seconds=_LOOK_S)
        scheduler.start()
        log.info("started", url=self.config.settings.local_url, tasks=len(self.config.catalog.tasks))
        try:
            yield
        finally:
            scheduler.shutdown(wait=False)
            await self._stop()

    async def accept(
        self, adapter: Adapter, events: Sequence[Event], *, local: bool, skipped: int = 0, followed: bool = False
    ) -> int:
        local = local and names_this_host(events)
        admit(events, self.config.secrets, local=local)

        def job(engine: Engine) -> int:
            engine.skipped[adapter.name] += skipped
            return evidence.ingest(engine, events, adapter.sender(local=local, followed=followed))

        return await self.writer.do(job)

    async def report(self, adapter: Adapter, error: str | None) -> None:
        self._listen_errors[adapter.name] = {"": error} if error else {}

    async def collect(self, runs: Sequence[str], *, wait_s: float) -> tuple[list[Message], bool]:
        deadline = time.monotonic() + wait_s
        while True:
            messages, hold = await self.writer.do(partial(evidence.collect, names=runs))
            if messages or not hold or time.monotonic() >= deadline:
                return messages, hold
            await asyncio.sleep(0.05)

    def _perform(self, effects: Effects) -> None:
        for event, facts in effects.lines:
            log.info(event, **facts)
        for order in effects.orders:
            self._performer.take(order)
        for probe_order in effects.probes:
            self._spawn(self._probe(probe_order))
        for courier in self._couriers:
            if courier.owner in effects.owners:
                courier.news.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, adapter: Adapter, intake: Intake) -> None:
        try:
            await adapter.listen(intake)
        except Exception as error:  # as for `poll`
            log.exception("listener_failed", source=adapter.name)
            await self.report(adapter, f"its adapter failed with {type(error).__name__}")

    async def _probe(self, order: ProbeOrder) -> None:
        async with self._probe_slots.setdefault((order.task_name, order.probe), asyncio.Semaphore(_PROBES_PER_TASK)):
            result = await probe(order, self.config, self._http)
        await self.writer.insist(partial(evidence.take_probe, order=order, result=result))

    async def _tick(self) -> None:
        with contextlib.suppress(UnavailableError, asyncio.CancelledError):
            await self.writer.do(Engine.tick)

    async def _look(self) -> None:
        """Processes first, then sources: whatever a process wrote before it left is read before its absence counts."""
        with contextlib.suppress(UnavailableError, asyncio.CancelledError):
            watched = await self.writer.do(evidence.watched_processes)
            states = {(run, pid): processes.state_of(pid, born) for run, pid, born in watched}
            batches = {name: await self._poll(name) for name in self.config.sources}

            def job(engine: Engine) -> None:
                for name, batch in batches.items():
                    evidence.take_batch(engine, self.adapters[name], batch)
                evidence.take_processes(engine, states)

            await self.writer.do(job)
            for name, batch in batches.items():
                self._cursors[name].update(batch.cursors)
                for key in [key for key, value in batch.cursors.items() if value is None]:
                    del self._cursors[name][key]

    async def _poll(self, source: str) -> Batch:
        if source not in self._cursors:
            self._cursors[source] = await self.writer.do(lambda engine: engine.store.facts.read(f"cursors.{source}"))
        try:
            batch = await asyncio.to_thread(self.adapters[source].poll, self._cursors[source], time.time())
        except Exception as error:  # one faulty adapter must not blind watchd to the others
            return Batch(errors={"": f"its adapter failed with {type(error).__name__}"})
        admit(batch.events, self.config.secrets, local=True)
        batch.errors |= self._listen_errors.get(source, {})
        return batch

    async def _stop(self) -> None:
        await self._performer.close()
        with contextlib.suppress(TimeoutError):  # a notice in flight would otherwise be sent again after the restart
            await asyncio.wait_for(asyncio.gather(*(courier.at_rest.acquire() for courier in self._couriers)), 2)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with contextlib.suppress(UnavailableError):
            await self.writer.do(Engine.note_alive)
        await self.writer.close()
        await self._http.close()
        self._store.close()
        log.info("stopped")
