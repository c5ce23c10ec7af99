"""A daemon or worker that starts on a full disk answers 503, and goes on starting when there is room."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import structlog
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from watchd.config.service import Service
from watchd.daemon.systemd import Systemd
from watchd.errors import StoreError
from watchd.store.sqlite import FULL
from watchd.web import listener
from watchd.web.connections import Server

T = TypeVar("T")
log = structlog.get_logger()

_RETRY_S = 1
_REFUSAL = f"watchd cannot start: its database {FULL}"  # it names no path, as anyone may ask


def open_when_there_is_room(open_store: Callable[[], T], settings: Service) -> T:
    """Exits with status 0 if it is told to stop meanwhile."""
    try:
        return open_store()
    except StoreError as error:
        if error.fault != FULL:
            raise
        log.error("waiting_for_room", why=(why := str(error)))
    systemd, outcome = Systemd(), list[T | Exception]()

    async def keep_trying() -> None:
        systemd.ready(why)  # or systemd would end it, and a restart makes no room
        while not outcome:
            await asyncio.sleep(_RETRY_S)
            systemd.feed_watchdog()
            try:
                outcome.append(open_store())
            except Exception as error:
                if not (isinstance(error, StoreError) and error.fault == FULL):
                    outcome.append(error)
        server.should_exit = True

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        trying = asyncio.create_task(keep_trying())
        yield
        trying.cancel()

    server = Server(Starlette(routes=[Route("/{path:path}", _refuse, methods=["GET", "POST"])], lifespan=lifespan))
    server.stop_on_signals()
    signal.signal(signal.SIGHUP, lambda *_: log.error("reload_refused", why=_REFUSAL))
    with listener.bind_configured(settings) as socket:
        server.run([socket])
    for number in (signal.SIGTERM, signal.SIGINT):  # they would go to the server that has stopped
        signal.signal(number, signal.SIG_DFL)
    if not outcome:
        raise SystemExit(0)
    if isinstance(opened := outcome[0], Exception):
        raise opened
    return opened


async def _refuse(request: Request) -> Response:
    if request.url.path == "/healthz":
        return JSONResponse({"status": "ok"})
    if request.url.path == "/metrics":
        return PlainTextResponse("# TYPE watchd_ready gauge\nwatchd_ready 0.0\n")
    return JSONResponse({"status": "not judging", "error": _REFUSAL}, 503, {"Retry-After": "2"})
