"""Performs committed orders, once each, and reports how they ended. It decides nothing."""

import asyncio
import json
import os
import signal
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import structlog

from watchd.adapter import Adapter, Message
from watchd.adapter.hook_adapter import is_shared_server
from watchd.config.load import Config
from watchd.orders import CAP, SIGNALS, ActionEnded, ActionOrder, ActionStarted, ActionStatus, Result
from watchd.privacy.scrub import scrub
from watchd.system import processes
from watchd.system.commands import CannotRunError, Child
from watchd.system.httpclient import Http, NoReplyError
from watchd.tasks.values import variables

log = structlog.get_logger()

SendResult = Callable[[Result], Awaitable[Any]]  # returns the engine's answer, once the result is committed
ActionEnd = tuple[ActionStatus, str | None]

_BACKSTOP_S = 2  # the engine orders the stop; this holds the limit even if the database is failing
_TOO_LATE: ActionEnd = ("not_started", "it came too late to be safe")


def _is_late(order: ActionOrder) -> bool:
    return order.act_by is not None and time.time() > order.act_by


class ActionRunner:
    def __init__(self, config: Config, adapters: Mapping[str, Adapter], send: SendResult, http: Http) -> None:
        self.config, self._adapters, self._send, self._http = config, adapters, send, http
        self._stops: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._closing = False
        self.env: dict[str, str] = {}  # for every command

    def take(self, order: ActionOrder) -> None:
        if order.verb == "halt":
            self._keep(self._halt(order))
        elif order.verb in SIGNALS:
            self._keep(asyncio.to_thread(self._signal, order))
        elif order.verb != "stop":
            self._stops[order.incident] = stop = asyncio.Event()
            self._keep(self._perform(order, stop))
        elif order.incident in self._stops:
            self._stops[order.incident].set()

    async def close(self) -> None:
        """A stopped daemon could hold nothing to its limits, so it stops what it started."""
        self._closing = True
        for stop in self._stops.values():
            stop.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=5)

    def _keep(self, work: Awaitable[Any]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _perform(self, order: ActionOrder, stop: asyncio.Event) -> None:
        if self._closing:
            ending: ActionEnd = ("not_started", "watchd was stopping")
        elif order.verb == "adopt":
            ending = await self._adopt(order, stop)
        elif _is_late(order):
            ending = _TOO_LATE
        elif order.target and processes.state_of(*order.target) == "gone":  # its id may be a stranger's by now
            ending = ("not_started", "the run's process has ended")
        elif order.verb == "push":
            ending = await self._push(order, stop)
        else:
            ending = await (self._request(order, stop) if order.work.request else self._command(order, stop))
        self._stops.pop(order.incident, None)
        result, detail = ending
        detail = detail and scrub(detail, self.config.private_for(order.work.directory))
        if result != "sent":
            await self._send(ActionEnded(order.run, order.incident, order.verb, result, detail))

    async def _until_stopped(self, work: Awaitable[Any], order: ActionOrder, stop: asyncio.Event) -> Any:
        """The work's result, or None if it must be stopped first."""
        working, stopping = asyncio.ensure_future(work), asyncio.create_task(stop.wait())
        seconds = order.limit_s + _BACKSTOP_S
        await asyncio.wait([working, stopping], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        return None if working.cancel() else working.result()

    async def _command(self, order: ActionOrder, stop: asyncio.Event) -> ActionEnd:
        work = order.work
        if order.kind == "resume" and await asyncio.to_thread(self._adapters[order.runtime].is_live, order.given_id):
            return "not_started", "another process has the run open"
        if work.directory and await asyncio.to_thread(work.directory.resolve) != work.directory:
            return "not_started", "its working directory has become a link"
        if _is_late(order):  # the looks above may have taken long
            return _TOO_LATE
        command = work.undo if order.verb == "undo" else work.command
        env = (variables(order.ref.values) if order.ref else {}) | work.env | self.env
        env |= {"WATCHD_URL": self.config.settings.local_url, "WATCHD_INCIDENT": order.incident}
        if order.kind == "resume":
            env = {**self._adapters[order.runtime].resume_environment(), **env}
        try:
            child = await Child.start(command or [], work.directory or self.config.folder, env)
        except CannotRunError as error:
            return "not_started", str(error)
        born = processes.born(child.pid)
        self._keep(self._send(ActionStarted(order.run, order.incident, child.pid, born)))
        status = await self._until_stopped(child.wait(), order, stop)
        if status is None and processes.state_of(child.pid, born) == "gone":  # it ended while watchd was suspended
            status = await child.wait()
        if status is None:
            await processes.end_group(child.pid)
            return "stopped", "watchd was stopping" if self._closing else None
        return "failed" if status else "done", f"exit {status}"  # never its output, which may be a model's reply

    async def _adopt(self, order: ActionOrder, stop: asyncio.Event) -> ActionEnd:
        async def gone(pid: int) -> bool:
            while processes.state_of(pid, order.born) != "gone":  # noqa: ASYNC110 (it is no longer our child)
                await asyncio.sleep(0.2)
            return True

        if order.pid and not await self._until_stopped(gone(order.pid), order, stop):
            if processes.state_of(order.pid, order.born) != "gone":
                await processes.end_group(order.pid)
            return "unknown", "watchd restarted while it ran, and then stopped it"
        return "unknown", "watchd restarted while it ran"

    async def _request(self, order: ActionOrder, stop: asyncio.Event) -> ActionEnd:
        request = order.work.request
        assert request
        body = None if request.body is None else json.dumps(request.body).encode()
        headers = {"idempotency-key": order.incident} | ({"content-type": "application/json"} if body else {})
        headers |= {name.lower(): value for name, value in request.headers.items()}
        sending = self._http.request(request.method, request.url, seconds=order.limit_s + 1, headers=headers, body=body)
        try:
            reply = await self._until_stopped(sending, order, stop)
        except NoReplyError as error:
            return "not_started" if error.never_sent else "unknown", str(error)
        if reply is None:
            return "stopped", "no reply came, so the request may or may not have taken effect"
        return "done" if reply.ok else "failed", f"HTTP {reply.status}"

    def _signal(self, order: ActionOrder) -> None:
        """The engine sees from the process whether it worked, so a failure is only logged."""
        if order.target and not _is_late(order) and processes.state_of(*order.target) != "gone":
            number = signal.SIGTERM if order.verb == "terminate" else signal.SIGKILL
            pid = order.target[0]
            found = processes.family_of(pid, lambda it: it.pid in order.spared or is_shared_server(it))
            family = sorted(found, key=lambda it: it.pid != pid)  # a script would go on if its child died first
            # Nor may watchd end itself, or what it runs under.
            if os.getpid() in (each.pid for each in family) or not processes.signal_all(family, number):
                log.warning("signal_failed", run=order.run, pid=pid)

    async def _halt(self, order: ActionOrder) -> None:
        """The engine does not wait for it, so a failure is only logged."""
        try:
            if _is_late(order):
                raise OSError(_TOO_LATE[1])
            incident = "" if order.ref and order.ref.cause == CAP else order.incident
            await self._adapters[order.runtime].push(order.route, Message(order.given_id, "halt", "", incident))
        except OSError as error:
            log.warning("halt_failed", run=order.run, why=scrub(error.strerror or str(error), self.config.secrets))

    async def _push(self, order: ActionOrder, stop: asyncio.Event) -> ActionEnd:
        kind: Any = "nudge" if order.kind == "nudge" else "interrupt"
        message = Message(order.given_id, kind, order.work.text, order.incident)
        try:
            await self._until_stopped(self._adapters[order.runtime].push(order.route, message), order, stop)
        except OSError as error:
            return "failed", error.strerror or str(error)
        return "sent", None
