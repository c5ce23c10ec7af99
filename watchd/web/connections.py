"""Bounds the open connections, so that slow clients cannot take the files that probes and other senders need."""

import asyncio
import logging
import math
import resource
import signal
import socket
import time
from collections.abc import Callable
from typing import Any

import structlog
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = structlog.get_logger()

_BACKLOG = 2048
_ACCEPTED_AT_ONCE = 16
_WARN_EVERY_S = 60


def _bounded(limit: int) -> type[asyncio.Protocol]:
    """Past the limit, the connection that has kept watchd waiting for longest is dropped."""
    by_age: dict[Any, None] = {}
    warned_at = -math.inf

    class Bounded(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            nonlocal warned_at
            super().connection_made(transport)
            by_age[self] = None
            if len(by_age) > limit:
                del by_age[slowest := next(each for each in by_age if each.awaits_client)]
                slowest.transport.abort()
                if time.monotonic() - warned_at >= _WARN_EVERY_S:
                    warned_at = time.monotonic()
                    log.warning("too_many_connections", limit=limit, fix="raise the limit of open files")

        def on_response_complete(self) -> None:
            if self in by_age:
                by_age[self] = by_age.pop(self)
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            by_age.pop(self, None)
            super().connection_lost(exc)

        @property
        def awaits_client(self) -> bool:
            return not self.cycle or self.cycle.more_body or self.cycle.response_complete or self.flow.write_paused

    return Bounded


def _is_news(record: logging.LogRecord) -> bool:
    """uvicorn says how many requests a stop has cut short, and then gives a traceback for each."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


class Server(uvicorn.Server):
    def __init__(self, app: Any, before_stop: Callable[[], None] = lambda: None) -> None:
        options: dict[str, Any] = {"log_config": None, "access_log": False, "proxy_headers": False, "ws": "none"}
        options |= {"lifespan": "on", "timeout_graceful_shutdown": 2}
        self._before_stop = before_stop
        protocol = _bounded(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        super().__init__(uvicorn.Config(app, http=protocol, backlog=_ACCEPTED_AT_ONCE, **options))
        logging.getLogger("uvicorn.error").addFilter(_is_news)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # asyncio accepts a whole backlog before any of it is counted, so only the kernel is told of the real one.
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_BACKLOG)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._before_stop()
        await super().shutdown(sockets)

    def stop_on_signals(self) -> None:
        """uvicorn raises the signal again after it has stopped, which would make a clean stop look like a kill."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.handle_exit)
