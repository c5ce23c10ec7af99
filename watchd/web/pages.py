"""The status page, a run's page, the report, an approval's page, signing in, and the forms on them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine import controls, queries
from watchd.engine.engine import Engine
from watchd.engine.queue import JobQueue
from watchd.errors import BadInputError, RefusedError
from watchd.units import parse_duration, parse_time, timestamp
from watchd.views import path_segment, signal_values
from watchd.web import charts
from watchd.web.access import Access
from watchd.web.rendering import page, read_form
from watchd.web.report import PARAMETERS, read_report
from watchd.web.sessions import Sessions, Visitor, check_form

_LONGEST_SILENCE_S = 366 * 86400


def _back(form: dict[str, str]) -> Response:
    """To the page that the form was on, and never to another site."""
    path = form.get("back", "")
    return RedirectResponse(path if path.startswith(("/?", "/runs/", "/report")) else "/", 303)


def _here(request: Request) -> str:
    query = request.scope["query_string"].decode(errors="replace")
    return f"{request.scope['raw_path'].decode(errors='replace')}{query and '?'}{query}"


def _job(action: str, form: dict[str, str], visitor: Visitor) -> Callable[[Engine], Any]:
    by = visitor.name
    if action in ("approve", "deny"):
        if not visitor.signed_in:  # any process on this host can open the page, the agent included
            raise HTTPException(403, "deciding takes a token: use the link in the notice, or `watchd approve`")
        return partial(controls.decide, name=form["id"], approve=action == "approve", by=by)
    if action in ("pause", "unpause"):
        return partial(controls.pause, on=action == "pause", reason=None, by=by)
    if action == "silence":
        kind, _, name = form["what"].partition(":")
        task, run = (name, None) if kind == "task" else (None, name)
        until = time.time() + min(parse_duration(form["duration"]), _LONGEST_SILENCE_S)
        return partial(controls.add_silence, task=task, run=run, until=until, reason=form["reason"], by=by)
    if action == "unsilence":
        return partial(controls.remove_silence, name=form["id"])
    if action == "close":
        return partial(controls.close_run, name=form["id"], by=by)
    raise HTTPException(404)


class Pages:
    def __init__(self, daemon: Daemon, sessions: Sessions) -> None:
        self._daemon, self._sessions = daemon, sessions

    def routes(self) -> list[Route]:
        return [
            Route("/", self._for_visitors(self._overview)),
            Route("/runs/{run:path}", self._for_visitors(self._run)),
            Route("/report", self._for_visitors(self._report)),
            Route("/do/{action}", self._for_visitors(self._do), methods=["POST"]),
            Route("/signin", self._sign_in, methods=["POST"]),
        ]

    def _for_visitors(
        self, handle: Callable[[Request, Visitor], Awaitable[Response]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if visitor := self._sessions.visitor(request):
                return await handle(request, visitor)
            return page("signin.html", 401, back=_here(request), wrong=False)

        return endpoint

    async def _overview(self, request: Request, visitor: Visitor) -> Response:
        filters = {name: request.query_params.get(name, "").strip() for name in ("state", "task", "q")}
        asked = request.query_params.get("page", "")[:9]
        number = max(1, int(asked)) if asked.isdecimal() else 1
        state, task, search = filters["state"], filters["task"], filters["q"].lower()
        found = await self._daemon.queue.read(
            partial(queries.overview, state=state, task=task, search=search, page=number)
        )
        found["status"]["reload_error"] = self._daemon.reload_error
        return page("overview.html", visitor=visitor, here=_here(request), filters=filters, **found)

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
            here=_here(request),
            run=run,
            status=status,
            signals=signal_values(run["window"], run["totals"]),
            timeline=charts.timeline(run["history"], end),
            plot=charts.progress_plot(curve, parse_time(run["started_at"]), end),
        )

    async def _report(self, request: Request, visitor: Visitor) -> Response:
        asked, config = {name: request.query_params.get(name, "") for name in PARAMETERS}, self._daemon.config
        shown = {"visitor": visitor, "here": _here(request), "asked": asked, "tasks": list(config.catalog.tasks)}
        try:
            report = await read_report(self._daemon, request)
        except BadInputError as error:  # beside the form, where it can be put right
            return page("report.html", 400, **shown, report=None, problem=str(error))
        shown |= {"report": report, "charts": charts.by_day(report["days"])}
        shown["runs_since"] = timestamp(time.time() - config.settings.retention)  # an older one may have no page
        return await asyncio.to_thread(page, "report.html", **shown)  # it may have a thousand days

    async def _do(self, request: Request, visitor: Visitor) -> Response:
        form, action = await read_form(request), request.path_params["action"]
        check_form(request, form, visitor)
        if action == "signout":
            self._sessions.sign_out(response := _back({}))
            return response
        try:
            job = _job(action, form, visitor)
        except KeyError as error:
            raise HTTPException(400, f"the form needs its {error.args[0]}") from None
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        await self._daemon.queue.do(job)
        return _back(form)

    async def _sign_in(self, request: Request) -> Response:
        form = await read_form(request)
        check_form(request, form, None)
        response, secure = _back(form), request.headers.get("origin", "").startswith("https://")
        if self._sessions.sign_in(form.get("token", "").strip(), response, secure=secure):
            return response
        return page("signin.html", 401, back=form.get("back", ""), wrong=True)


def approval_page(queue: JobQueue, access: Access) -> Route:
    """Behind the link in a notice. Opening it decides nothing: mail scanners open links too."""

    async def endpoint(request: Request) -> Response:
        name, posted = request.path_params["id"], request.method == "POST"
        form = await read_form(request) if posted else {}
        token = form.get("token") or request.query_params.get("token", "")
        status, problem = 200, None
        try:
            by = access.approver(token, name)
        except HTTPException as error:
            raise HTTPException(403, f"this link is not valid: {error.detail}") from None
        try:
            if posted and form.get("decision") not in ("approve", "deny"):
                raise RefusedError(400, "choose Approve or Deny")
            if posted:
                await queue.do(partial(controls.decide, name=name, approve=form["decision"] == "approve", by=by))
        except RefusedError as error:
            status, problem = error.status, f"Nothing was changed: {error}."
        shown = await queue.read(partial(queries.show_approval, name=name))
        return page("approval.html", status, problem=problem, token=token, **shown)

    return Route("/approvals/{id}", endpoint, methods=["GET", "POST"])
