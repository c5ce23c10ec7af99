"""What the forms on the pages do, and signing in. Each form is answered with a redirect, so a reload sends nothing."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine import form_jobs, queries, task_queries
from watchd.engine.engine import Engine
from watchd.privacy.scrub import is_plain
from watchd.units import parse_duration
from watchd.views import page_of, path_segment, running_action
from watchd.web.access import Access
from watchd.web.addresses import go_to, here, local, sign_in_page, with_answer
from watchd.web.approval_page import approval_page
from watchd.web.rendering import page, read_form
from watchd.web.sessions import Sessions, Visitor, check_form, mark_as_sent, need_operator

_LONGEST_SILENCE_S = 366 * 86400
_LOG_PAGE = 50
_DECISIONS = ("approve", "deny")


def for_visitors(
    sessions: Sessions, handle: Callable[[Request, Visitor], Awaitable[Response]]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        if visitor := await sessions.visitor(request):
            return await handle(request, visitor)
        return sign_in_page(here(request))

    return endpoint


def _number(text: str | None) -> int | None:
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise HTTPException(400, "a number in that request has been changed: reload the page, and try again")
    return None if text is None else int(text)


def _job(action: str, form: dict[str, str], visitor: Visitor) -> Callable[[Engine], str | None]:
    by, seen, reason = visitor.name, _number(form.get("seen")), form.get("reason", "").strip()
    if action in _DECISIONS:
        if not visitor.signed_in:  # any process on this host can open the page, the agent included
            raise HTTPException(403, "deciding takes a token: use the link in the notice, or `watchd approve`")
        return partial(form_jobs.decide, name=form["id"], approve=action == "approve", by=by)
    if action == "ack":
        return partial(form_jobs.acknowledge, name=form["id"], by=by)
    if action in ("pause", "unpause"):
        return partial(form_jobs.pause, on=action == "pause", reason=reason or None, by=by, seen=seen)
    if action == "silence":
        kind, _, name = form["what"].partition(":")
        task, run = (name, None) if kind == "task" else (None, name)
        seconds = min(parse_duration(form["duration"]), _LONGEST_SILENCE_S)
        if not reason:
            raise HTTPException(400, "a silence needs a reason")
        return partial(form_jobs.silence, task=task, run=run, seconds=seconds, reason=reason, by=by, seen=seen)
    if action == "unsilence":
        return partial(form_jobs.unsilence, name=form["id"], by=by)
    if action == "close":
        turn, stop = _number(form.get("turn")), form.get("stop")
        return partial(form_jobs.close, name=form["id"], turn=turn, stop=stop, by=by, seen=seen)
    if action == "reopen":
        return partial(form_jobs.reopen, name=form["id"], by=by, seen=seen)
    raise HTTPException(404)


def _next_page(action: str, form: dict[str, str]) -> str:
    deciding = action in _DECISIONS and "id" in form
    return f"/approvals/{path_segment(form['id'])}" if deciding else form.get("back", "")


class Forms:
    def __init__(self, daemon: Daemon, access: Access, sessions: Sessions) -> None:
        self._daemon, self._access, self._sessions = daemon, access, sessions

    def routes(self) -> list[Route]:
        return [
            Route("/controls", for_visitors(self._sessions, self._controls)),
            Route("/controls/close", for_visitors(self._sessions, self._confirm_close)),
            Route("/do/{action}", self._do, methods=["GET", "POST"]),
            Route("/signin", self._sign_in, methods=["GET", "POST"]),
            approval_page(self._daemon, self._access, self._sessions),
        ]

    async def _do(self, request: Request) -> Response:
        action, visitor = request.path_params["action"], await self._sessions.visitor(request)
        if request.method != "POST":  # a refused form leaves this address in the bar
            if visitor:
                need_operator(visitor)
            return go_to("/")
        form = await read_form(request)
        if visitor is None and action == "signout":
            return go_to("/")
        if visitor is None:
            code = {"approve": "not_approved", "deny": "not_denied"}.get(action, "signed_out")
            return sign_in_page(with_answer(_next_page(action, form), code))
        check_form(request, form, visitor)
        if action == "signout":
            await self._sessions.sign_out(request, response := go_to("/"))
            return response
        try:
            job = _job(action, form, visitor)
        except KeyError as error:
            raise HTTPException(400, f"the form needs its {error.args[0]}") from None
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        if (unchanged := await self._daemon.queue.do(job)) == "action_running":
            return mark_as_sent(go_to(f"/controls/close?{urlencode({'run': form['id']})}"))
        return mark_as_sent(go_to(_next_page(action, form), unchanged))

    async def _sign_in(self, request: Request) -> Response:
        form = await read_form(request) if request.method == "POST" else {}
        back = form.get("back") or request.query_params.get("back", "")
        response = RedirectResponse(local(back), 303)
        if request.method != "POST":
            return response  # which asks for the token, if it must
        check_form(request, form, None)
        if self._sessions.sign_in(request, form.get("token", "").strip(), response):
            return response
        return sign_in_page(back, wrong=True)

    async def _controls(self, request: Request, visitor: Visitor) -> Response:
        need_operator(visitor)
        only = {name: request.query_params.get(name, "") for name in ("run", "task")}
        before = _number(request.query_params.get("before"))
        if not all(map(is_plain, filter(None, only.values()))):
            raise HTTPException(404, "there is no such run or task")

        def job(engine: Engine) -> dict[str, object]:
            log = engine.store.operator_log.latest(**only, before=before, limit=_LOG_PAGE + 1)
            shown = {"log": log[:_LOG_PAGE], "older": log[_LOG_PAGE - 1]["seq"] if log[_LOG_PAGE:] else None}
            tasks = sorted(task_queries.definitions(engine))
            return shown | {"status": queries.status_without_approvals(engine), "tasks": tasks}

        found = await self._daemon.queue.read(job)
        return page("controls_page.html", visitor=visitor, here=here(request), only=only, **found)

    async def _confirm_close(self, request: Request, visitor: Visitor) -> Response:
        need_operator(visitor)
        name = request.query_params.get("run", "")
        run = await self._daemon.queue.read(lambda engine: queries.view_of(engine, queries.find_run(engine, name)))
        back = page_of("runs", run["run"])  # where its forms lead
        if run["closed"]:
            return go_to(back, "already_closed")
        return page("close.html", visitor=visitor, here=back, run=run, running=running_action(run))
