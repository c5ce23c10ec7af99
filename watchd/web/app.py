"""Puts the daemon's routes together, and serves them."""

import threading

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from watchd.config.load import Config
from watchd.daemon.service import Daemon
from watchd.web import listener
from watchd.web.api import api_routes
from watchd.web.connections import Server
from watchd.web.forms import Forms
from watchd.web.intake import HttpIntake
from watchd.web.metrics import metrics_route
from watchd.web.no_room import open_when_there_is_room
from watchd.web.pages import Pages
from watchd.web.rendering import page, prepare_first_page
from watchd.web.report import report_route
from watchd.web.sessions import Sessions
from watchd.web.task_metrics import task_metrics_route
from watchd.web.worker_routes import WorkerRoutes


class _Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser asks whether its copy still holds, or an upgrade would leave it with the old script."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def build_app(daemon: Daemon) -> Starlette:
    intake = HttpIntake(daemon)
    access = intake.access
    sessions = Sessions(access, daemon)
    routes = [
        *WorkerRoutes(daemon, access, intake.bodies).routes(),
        *api_routes(daemon, access),
        report_route(daemon, access),
        metrics_route(daemon),
        task_metrics_route(daemon, access),
        *Pages(daemon, sessions).routes(),
        *Forms(daemon, access, sessions).routes(),
        Mount("/static", _Static(packages=[("watchd.web", "static")])),
    ]
    return listener.build(daemon, intake, routes, lambda status, problem: page("problem.html", status, problem=problem))


def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT."""
    daemon = open_when_there_is_room(lambda: Daemon(config), config.settings)
    socket = listener.bind_configured(config.settings)
    server = Server(build_app(daemon), before_stop=daemon.polls.wake_all)
    server.stop_on_signals()
    threading.Thread(target=prepare_first_page, name="templates").start()
    server.run([socket])
