"""Serves one run's hooks and events from a thread of `watchd run`, on a port and with a token of their own."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import structlog

from watchd.adapter import Adapter, Endpoint, Event
from watchd.config.load import Config
from watchd.config.service import Auth
from watchd.errors import UnavailableError
from watchd.privacy.scrub import scrub
from watchd.web import listener
from watchd.web.connections import Server
from watchd.web.intake import Host, HttpIntake
from watchd.wire import RunStatus
from watchd.wrapper.account import say
from watchd.wrapper.agent_search import AgentSearch
from watchd.wrapper.job import Job

_IN_REQUEST_S = 0.3  # `watchd run` waits a second for an answer
_BEFORE_EXIT_S = 5


def own_engine(job: Job, config: Config, folder: Path) -> contextlib.AbstractContextManager[Endpoint]:
    async def start(config: Config) -> Host:
        from watchd.wrapper.own_engine import OwnEngine

        return OwnEngine(config, folder)

    return _hosting(job, config, start)


def worker(job: Job, config: Config, folder: Path, daemon: Endpoint) -> contextlib.AbstractContextManager[Endpoint]:
    """Entering it raises `LinkError` if the daemon does not take the worker."""

    async def start(config: Config) -> Host:
        from watchd.link.service import LinkedWorker
        from watchd.store.journal import Journal

        linked = LinkedWorker(config, Journal(folder / "worker.db"), daemon.url, daemon.token or "", single_run=True)
        await linked.greet()
        return linked

    return _hosting(job, config, start)


@contextlib.contextmanager
def _hosting(job: Job, config: Config, start: Callable[[Config], Awaitable[Host]]) -> Iterator[Endpoint]:
    structlog.configure(processors=[_say_fault])
    started: Future[tuple[Server, Host, asyncio.AbstractEventLoop]] = Future()
    with listener.bind("127.0.0.1", 0) as socket:
        endpoint = Endpoint(f"http://127.0.0.1:{socket.getsockname()[1]}", token := secrets.token_hex(16))

        async def serve() -> None:
            try:
                host = await start(_at(config, endpoint))
                host.worker.actions.env = {"WATCHD_TOKEN": token}  # a retry reports here, and a check does not
                host.status = _with_latest_usage(host, host.status)  # type: ignore[method-assign]
                intake = HttpIntake(host)
                intake.accept = _as_the_job_is(job, host)
                server = Server(listener.build(host, intake))
            except Exception as error:  # it is raised in the main thread
                started.set_exception(error)
            else:
                started.set_result((server, host, asyncio.get_running_loop()))
                await server.serve([socket])

        thread = threading.Thread(target=asyncio.run, args=[serve()], name="watchd", daemon=True)
        thread.start()
        server, host, loop = started.result()
        try:
            with AgentSearch(job, host.worker.sources.usage.followers).running():
                yield endpoint
            with contextlib.suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(_read_usage(host, _BEFORE_EXIT_S), loop).result(_BEFORE_EXIT_S)
        finally:
            server.should_exit = True
            thread.join()


async def _read_usage(host: Host, wait_s: float) -> None:
    with contextlib.suppress(UnavailableError):
        await host.worker.sources.usage.look(host.worker.hasher, wait_s)


def _with_latest_usage(host: Host, status: Callable[[str], Awaitable[RunStatus | None]]) -> Callable[..., Any]:
    async def latest(run: str) -> RunStatus | None:
        await _read_usage(host, _IN_REQUEST_S)
        return await status(run)

    return latest


def _as_the_job_is(job: Job, host: Host) -> Callable[..., Any]:
    """The agent can send any event. None may change what is checked, or make an older file look like its work."""
    workdir, ended = str(Path.cwd()), False

    def counts(event: Event) -> bool:
        nonlocal ended
        if event.run != job.run or event.kind == "heartbeat":
            return True
        event.task, event.at = job.task, event.at and max(event.at, job.began_at)
        if event.kind == "start":
            event.workdir, event.labels = workdir, (event.labels or {}) | job.labels
        if (event.id or "").startswith(job.mark):
            ended |= event.kind == "end"
            return True
        return not ended or event.retry_of == job.run  # what the command left running must not reopen the run

    async def pinned(adapter: Adapter, events: Sequence[Event], **how: Any) -> int:
        kept = list(filter(counts, events))
        if any(event.kind == "end" for event in kept):  # so that the turn's result has all of its cost
            await _read_usage(host, _IN_REQUEST_S)
        return await host.worker.accept(adapter, kept, **how)

    return pinned


def _at(config: Config, endpoint: Endpoint) -> Config:
    keys = {"listen": endpoint.url.removeprefix("http://"), "auth": Auth(ingest_token=endpoint.token)}
    return replace(config, settings=config.settings.model_copy(update=keys))


def _say_fault(_: object, level: str, line: Mapping[str, Any]) -> NoReturn:
    """Standard output is the command's, and standard error has room only for faults. A traceback could hold secrets."""
    if level == "error":
        say(scrub(f"{line['event']}: {line.get('why') or line.get('error') or 'this is a fault in watchd'}"))
    raise structlog.DropEvent
