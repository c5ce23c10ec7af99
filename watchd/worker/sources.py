"""Looks at this host's processes and at the listed sources, and gives the engine what it finds."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import Any

import structlog

from watchd.adapter import Adapter, Batch, Intake
from watchd.config.load import Config
from watchd.engine import ingest
from watchd.engine.engine import LONGEST_GAP_S, Engine
from watchd.engine.queue import JobQueue
from watchd.privacy.hashing import Redactor
from watchd.system import processes
from watchd.system.timeouts import timeout
from watchd.units import span
from watchd.worker.intake import admit

log = structlog.get_logger()

_POLL_S = 30


def _processes_here(engine: Engine) -> list[tuple[str, int, float | None]]:
    return [each for each in ingest.watched_processes(engine) if engine.sees(each[0])]


class SourceReader:
    def __init__(self, adapters: Mapping[str, Adapter], queue: JobQueue) -> None:
        self._adapters, self._queue = adapters, queue
        self._cursors: dict[str, dict[str, Any]] = {}
        self._listen_errors: dict[str, dict[str, str]] = {}
        self._overdue: dict[str, asyncio.Future[Batch]] = {}

    async def report(self, adapter: Adapter, error: str | None) -> None:
        self._listen_errors[adapter.name] = {"": error} if error else {}

    async def listen(self, adapter: Adapter, intake: Intake) -> None:
        try:
            await adapter.listen(intake)
        except Exception as error:  # one faulty adapter must not blind watchd to the others
            log.exception("listener_failed", source=adapter.name)
            await self.report(adapter, f"its adapter failed with {type(error).__name__}")

    async def look(self, config: Config, hasher: Redactor) -> None:
        """Processes first, then sources: whatever a process wrote before it left is read before its absence counts."""
        watched = await self._queue.do(_processes_here)
        states = {(run, pid): processes.state_of(pid, born) for run, pid, born in watched}
        batches = {name: await self._poll(name, hasher) for name in config.sources}

        def job(engine: Engine) -> None:
            for name, batch in batches.items():
                ingest.take_batch(engine, self._adapters[name], batch)
            ingest.take_processes(engine, states)

        await self._queue.do(job)
        for name, batch in batches.items():
            self._cursors[name].update(batch.cursors)
            for key in [key for key, value in batch.cursors.items() if value is None]:
                del self._cursors[name][key]

    async def _poll(self, source: str, hasher: Redactor) -> Batch:
        if source not in self._cursors:
            self._cursors[source] = await self._queue.do(
                lambda engine: engine.store.key_values.read(f"cursors.{source}")
            )
        try:
            batch = await self._read(source)
        except Exception as error:  # as for `listen`
            return Batch(errors={"": f"its adapter failed with {type(error).__name__}"})
        admit(batch.events, hasher, local=True)
        batch.errors |= self._listen_errors.get(source, {})
        return batch

    async def _read(self, source: str) -> Batch:
        """A read that hangs, as on a dead mount, cannot be stopped. No other is begun until it has returned."""
        if source not in self._overdue:
            poll = self._adapters[source].poll
            reading = asyncio.get_running_loop().run_in_executor(None, poll, self._cursors[source], time.time())
            with contextlib.suppress(TimeoutError):
                async with timeout(_POLL_S):
                    await asyncio.wait([reading], timeout=LONGEST_GAP_S)
                    while not reading.done():  # every source and process waits for it, so none is seen
                        await self._queue.insist(lambda engine: engine.record_downtime(engine.now - 1))
                        await asyncio.wait([reading], timeout=0.25)
            if reading.done():
                return reading.result()
            self._overdue[source] = reading
        batch = self._overdue.pop(source).result() if self._overdue[source].done() else Batch()
        batch.errors[""] = f"it has not answered for {span(_POLL_S)}"  # what comes late is out of date, too
        return batch
