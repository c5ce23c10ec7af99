"""Puts the routes together, and serves them."""

import signal
import socket
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from watchd.config.load import Config
from watchd.daemon.service import Daemon
from watchd.errors import BadInputError, RefusedError, UnavailableError
from watchd.web.access import Access
from watchd.web.api import api_routes
from watchd.web.connections import Server
from watchd.web.intake import HttpIntake
from watchd.web.metrics import health_routes
from watchd.web.pages import Pages, approval_page
from watchd.web.rendering import page
from watchd.web.sessions import Sessions


async def _refuse(request: Request, error: Exception) -> Response:
    status, message, headers = error.status if isinstance(error, RefusedError) else 400, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, UnavailableError):
        status, headers = 503, {"Retry-After": "2"}
    if request.scope["path"].startswith("/v1/"):
        return JSONResponse({"error": message}, status, headers)
    return page("problem.html", status, problem=message)


def _for_senders(route: Route, access: Access) -> Route:
    handle: Callable[[Request], Awaitable[Response]] = route.endpoint

    async def endpoint(request: Request) -> Response:
        access.sender(request)
        return await handle(request)

    return Route(route.path, endpoint, methods=route.methods)


def build_app(daemon: Daemon) -> Starlette:
    access, intake = Access(lambda: daemon.config.settings, daemon.key), HttpIntake(daemon)
    routes = [
        *(_for_senders(route, access) for adapter in intake.adapters.values() for route in adapter.routes(intake)),
        *api_routes(daemon, access),
        *health_routes(daemon),
        *Pages(daemon, Sessions(access, daemon.key)).routes(),
        approval_page(daemon.queue, access),
        Mount("/static", StaticFiles(packages=[("watchd.web", "static")])),
    ]
    errors = (HTTPException, RefusedError, UnavailableError, BadInputError, ClientDisconnect)
    handlers = dict.fromkeys(errors, _refuse)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=lambda _: daemon.running(intake))


def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT."""
    settings = config.settings
    daemon = Daemon(config)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        fault = f"cannot listen on {settings.listen}: {error.strerror}"
        raise BadInputError(f"{fault}. Change `listen`, or free it") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = build_app(daemon)
    server = Server(
        app, log_config=None, access_log=False, proxy_headers=False, lifespan="on", timeout_graceful_shutdown=2
    )
    # uvicorn raises the signal again after it has stopped, which would make a clean stop look like a kill.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run([listener])
