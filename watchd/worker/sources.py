"""Looks at this host's processes and at the listed sources, and gives the engine what it finds."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Any

import structlog

from watchd.adapter import Adapter, Batch, Intake
from watchd.events import Event
from watchd.orders import Evidence, LookDelayed, LookOrder, LookResult
from watchd.privacy.redactor import Redactor
from watchd.privacy.scrub import printable
from watchd.runs.downtime import LONGEST_GAP_S
from watchd.system import processes
from watchd.system.branch import branch_of
from watchd.system.timeouts import timeout
from watchd.units import span
from watchd.worker.actions import SendResult
from watchd.worker.usage import UsageReader

log = structlog.get_logger()

_POLL_S = 30
_USAGE_S = 0.1


def admit(events: Iterable[Event], hasher: Redactor, *, local: bool) -> None:
    """What happens to every event on its way in: its text is scrubbed, and what it says of this host is looked up."""
    for event in events:
        hasher.clean(event)
        if event.workdir:
            resolve = os.path.realpath if local and event.workdir.startswith("/") else os.path.normpath
            event.workdir = printable(resolve(event.workdir))
        if local and event.kind in ("start", "worktree") and not event.branch:
            branch = branch_of(event.workdir) if event.workdir and event.workdir.startswith("/") else None
            event.branch = branch and hasher.name(branch)
        if local and event.kind == "start":
            event.host = event.host or socket.gethostname()
            if event.pid and event.born is None:
                event.born = processes.born(event.pid)
                named_at = event.at or event.written_by
                if event.born and named_at and processes.is_born_after(event.born, named_at):
                    event.pid = event.born = None  # a stranger has the pid now


def evidence_of(adapter: Adapter, batch: Batch) -> Evidence:
    return Evidence(adapter.sender(local=True, followed=True), batch.events, batch.skipped, batch.cursors, batch.errors)


class SourceReader:
    def __init__(self, adapters: Mapping[str, Adapter], send: SendResult) -> None:
        self._adapters, self._send = adapters, send
        self.usage = UsageReader(adapters, send)
        self.cursors: dict[str, dict[str, Any]] = {}
        self._listen_errors: dict[str, dict[str, str]] = {}
        self._overdue: dict[str, asyncio.Future[Batch]] = {}

    async def report(self, adapter: Adapter, error: str | None) -> None:
        self._listen_errors[adapter.name] = {"": error} if error else {}

    async def listen(self, adapter: Adapter, intake: Intake) -> None:
        try:
            await adapter.listen(intake)
        except Exception as error:  # one faulty adapter must not hide the others from watchd
            log.exception("listener_failed", source=adapter.name)
            await self.report(adapter, f"its adapter failed with {type(error).__name__}")

    async def look(self, order: LookOrder, hasher: Redactor) -> None:
        """Processes first, then sources: whatever a process wrote before it left is read before its absence counts."""
        self.cursors = order.cursors or self.cursors
        states = [(run, pid, processes.state_of(pid, born)) for run, pid, born in order.processes]
        await self.usage.look(hasher, _USAGE_S)
        sources = {name: evidence_of(self._adapters[name], await self._poll(name, hasher)) for name in self.cursors}
        if sources or states:
            await self._send(LookResult(list(sources.values()), states))
        for name, evidence in sources.items():
            self.cursors[name].update(evidence.cursors)
            for key in [key for key, value in evidence.cursors.items() if value is None]:
                del self.cursors[name][key]

    async def _poll(self, source: str, hasher: Redactor) -> Batch:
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
            reading = asyncio.get_running_loop().run_in_executor(None, poll, self.cursors[source], time.time())
            with contextlib.suppress(TimeoutError):
                async with timeout(_POLL_S):
                    await asyncio.wait([reading], timeout=LONGEST_GAP_S)
                    while not reading.done():  # every source and process waits for it, so none is seen
                        await self._send(LookDelayed())
                        await asyncio.wait([reading], timeout=0.25)
            if reading.done():
                return reading.result()
            self._overdue[source] = reading
        batch = self._overdue.pop(source).result() if self._overdue[source].done() else Batch()
        batch.errors[""] = f"it has not answered for {span(_POLL_S)}"  # what comes late is out of date, too
        return batch
