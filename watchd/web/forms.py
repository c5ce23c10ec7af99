"""What the forms on the pages do, and signing in."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine import controls
from watchd.engine.engine import Engine
from watchd.units import parse_duration
from watchd.web.access import Access
from watchd.web.approval_page import approval_page
from watchd.web.rendering import page, read_form
from watchd.web.sessions import Sessions, Visitor, check_form

_LONGEST_SILENCE_S = 366 * 86400


def _back(form: dict[str, str]) -> Response:
    """To the page that the form was on, and never to another site."""
    path = form.get("back", "")
    return RedirectResponse(path if path.startswith(("/?", "/runs/", "/report")) else "/", 303)


def here(request: Request) -> str:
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


def for_visitors(
    sessions: Sessions, handle: Callable[[Request, Visitor], Awaitable[Response]]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        if visitor := sessions.visitor(request):
            return await handle(request, visitor)
        return page("signin.html", 401, back=here(request), wrong=False)

    return endpoint


class Forms:
    def __init__(self, daemon: Daemon, access: Access, sessions: Sessions) -> None:
        self._daemon, self._access, self._sessions = daemon, access, sessions

    def routes(self) -> list[Route]:
        return [
            Route("/do/{action}", for_visitors(self._sessions, self._do), methods=["POST"]),
            Route("/signin", self._sign_in, methods=["POST"]),
            approval_page(self._daemon.queue, self._access),
        ]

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
