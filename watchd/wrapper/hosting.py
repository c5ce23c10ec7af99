"""Serves one run's hooks and events from a thread of `watchd run`, on a port and with a token of their own."""

import asyncio
import contextlib
import logging
import secrets
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import structlog

from watchd.adapter import Endpoint
from watchd.config.load import Config
from watchd.config.service import Auth
from watchd.web import listener
from watchd.web.connections import Server
from watchd.web.intake import Host, HttpIntake


def own_engine(config: Config, folder: Path) -> contextlib.AbstractContextManager[Endpoint]:
    async def start(config: Config) -> Host:
        from watchd.wrapper.own_engine import OwnEngine

        return OwnEngine(config, folder)

    return _hosting(config, start)


def worker(config: Config, folder: Path, url: str, token: str) -> contextlib.AbstractContextManager[Endpoint]:
    """Entering it raises `LinkError` if the daemon does not take the worker."""

    async def start(config: Config) -> Host:
        from watchd.link.service import LinkedWorker
        from watchd.store.journal import Journal

        linked = LinkedWorker(config, Journal(folder / "worker.db"), url, token, single_run=True)
        await linked.greet()
        return linked

    return _hosting(config, start)


@contextlib.contextmanager
def _hosting(config: Config, start: Callable[[Config], Awaitable[Host]]) -> Iterator[Endpoint]:
    # Standard output is the command's, and standard error has room only for faults.
    errors_only = structlog.make_filtering_bound_logger(logging.ERROR)
    structlog.configure(wrapper_class=errors_only, logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    started: Future[Server] = Future()
    with listener.bind("127.0.0.1", 0) as socket:
        endpoint = Endpoint(f"http://127.0.0.1:{socket.getsockname()[1]}", secrets.token_hex(16))

        async def serve() -> None:
            try:
                host = await start(_at(config, endpoint))
                server = Server(listener.build(host, HttpIntake(host)))
            except Exception as error:  # it is raised in the main thread
                started.set_exception(error)
            else:
                started.set_result(server)
                await server.serve([socket])

        thread = threading.Thread(target=asyncio.run, args=[serve()], name="watchd", daemon=True)
        thread.start()
        server = started.result()
        try:
            yield endpoint
        finally:
            server.should_exit = True
            thread.join()


def _at(config: Config, endpoint: Endpoint) -> Config:
    """What an action starts reports to the same place."""
    keys = {"listen": endpoint.url.removeprefix("http://"), "auth": Auth(ingest_token=endpoint.token)}
    token = {"WATCHD_TOKEN": endpoint.token or "", "WATCHD_URL": endpoint.url}
    tasks = {name: task.but(env=task.env | token) for name, task in config.catalog.tasks.items()}
    return replace(config.with_tasks(tasks), settings=config.settings.model_copy(update=keys))
