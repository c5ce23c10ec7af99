"""Puts the routes together, and serves them."""

import signal
import socket
from collections.abc import Awaitable, Callable

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.config.load import Config
from watchd.daemon.engine import RefusedError
from watchd.daemon.service import Daemon
from watchd.errors import BadInputError, UnavailableError
from watchd.web.access import Access
from watchd.web.api import api_routes
from watchd.web.approval_page import approval_page
from watchd.web.intake import HttpIntake


async def _as_json(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, UnavailableError):
        return JSONResponse({"error": str(error)}, 503, {"Retry-After": "2"})
    return JSONResponse({"error": str(error)}, error.status if isinstance(error, RefusedError) else 400)


def _for_senders(route: Route, access: Access) -> Route:
    handle: Callable[[Request], Awaitable[Response]] = route.endpoint

    async def endpoint(request: Request) -> Response:
        access.sender(request)
        return await handle(request)

    return Route(route.path, endpoint, methods=route.methods)


def build_app(daemon: Daemon) -> Starlette:
    access, intake = Access(daemon.config.settings, daemon.key), HttpIntake(daemon)

    async def health(request: Request) -> Response:
        ready = daemon.writer.trouble is None or request.url.path == "/healthz"
        return JSONResponse({"status": "ok" if ready else "cannot commit"}, 200 if ready else 503)

    routes = [_for_senders(route, access) for adapter in daemon.adapters.values() for route in adapter.routes(intake)]
    routes += [*api_routes(daemon.writer, access), approval_page(daemon.writer, access)]
    routes += [Route("/healthz", health), Route("/readyz", health)]
    errors = (HTTPException, RefusedError, UnavailableError, BadInputError, ClientDisconnect)
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys(errors, _as_json), lifespan=lambda _: daemon.running(intake)
    )


def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT."""
    settings = config.settings
    daemon = Daemon(config)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise BadInputError(
            f"cannot listen on {settings.listen}: {error.strerror}. Change `listen`, or free it"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = uvicorn.Config(
        build_app(daemon),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        lifespan="on",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(options)
    # uvicorn raises the signal again after it has stopped, which would make a clean stop look like a kill.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run([listener])
