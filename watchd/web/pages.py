"""The status page, a run's page, and the report."""

import asyncio
import time
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine import queries
from watchd.engine.engine import Engine
from watchd.errors import BadInputError
from watchd.units import parse_time, timestamp
from watchd.views import path_segment, signal_values
from watchd.web import charts
from watchd.web.forms import for_visitors, here
from watchd.web.rendering import page
from watchd.web.report import PARAMETERS, read_report
from watchd.web.sessions import Sessions, Visitor


class Pages:
    def __init__(self, daemon: Daemon, sessions: Sessions) -> None:
        self._daemon, self._sessions = daemon, sessions

    def routes(self) -> list[Route]:
        return [
            Route("/", for_visitors(self._sessions, self._overview)),
            Route("/runs/{run:path}", for_visitors(self._sessions, self._run)),
            Route("/report", for_visitors(self._sessions, self._report)),
        ]

    async def _overview(self, request: Request, visitor: Visitor) -> Response:
        filters = {name: request.query_params.get(name, "").strip() for name in ("state", "task", "q")}
        asked = request.query_params.get("page", "")[:9]
        number = max(1, int(asked)) if asked.isdecimal() else 1
        state, task, search = filters["state"], filters["task"], filters["q"].lower()
        found = await self._daemon.queue.read(
            partial(queries.overview, state=state, task=task, search=search, page=number)
        )
        found["status"]["reload_error"] = self._daemon.reload_error
        return page("overview.html", visitor=visitor, here=here(request), filters=filters, **found)

    async def _run(self, request: Request, visitor: Visitor) -> Response:
        name = request.path_params["run"]

        def job(engine: Engine) -> tuple[dict[str, Any], dict[str, Any], list[tuple[float, float, float]]]:
            run = queries.find_run(engine, name, prefix=True)
            return queries.show_run(engine, run.id), queries.status(engine), list(run.cost.chart.points)

        run, status, curve = await self._daemon.queue.read(job)
        if run["run"] != name:  # the page updates itself, and a prefix may not stay unique
            return RedirectResponse(f"/runs/{path_segment(run['run'])}", 303)
        over = run["closed"] or run["state"] in ("complete", "ended")
        end = max(parse_time(run["updated_at"]), parse_time(run["state_since"])) if over else time.time()
        return page(
            "run.html",
            visitor=visitor,
            here=here(request),
            run=run,
            status=status,
            signals=signal_values(run["window"], run["totals"]),
            timeline=charts.timeline(run["history"], end),
            plot=charts.progress_plot(curve, parse_time(run["started_at"]), end),
        )

    async def _report(self, request: Request, visitor: Visitor) -> Response:
        asked, config = {name: request.query_params.get(name, "") for name in PARAMETERS}, self._daemon.config
        shown = {"visitor": visitor, "here": here(request), "asked": asked, "tasks": list(config.catalog.tasks)}
        try:
            report = await read_report(self._daemon, request)
        except BadInputError as error:  # beside the form, where it can be put right
            return page("report.html", 400, **shown, report=None, problem=str(error))
        shown |= {"report": report, "charts": charts.by_day(report["days"])}
        shown["runs_since"] = timestamp(time.time() - config.settings.retention)  # an older one may have no page
        return await asyncio.to_thread(page, "report.html", **shown)  # it may have a thousand days
