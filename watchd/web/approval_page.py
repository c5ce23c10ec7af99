"""An approval's page. It follows the action to its result, and shows the run to someone who holds only the link."""

from contextlib import suppress
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.engine import actions, form_jobs, queries
from watchd.engine.engine import Engine
from watchd.privacy.redactor import approval_token
from watchd.views import path_segment, signal_values
from watchd.web.access import Access
from watchd.web.addresses import go_to, here, sign_in_page
from watchd.web.rendering import page, read_form
from watchd.web.sessions import Sessions, Visitor, is_foreign


def _read(engine: Engine, name: str) -> dict[str, Any]:
    approval = queries.find_approval(engine, name)
    view = actions.view_of(engine, approval, queries.run_of(engine, approval))
    run = queries.show_run(engine, approval.run)
    return {
        "approval": view,
        "recovered": view["why_void"] == actions.RECOVERED,
        "run": run,
        "signals": signal_values(run["window"], run["totals"]),
        "trail": [line for each in run["incidents"] if each["id"] == approval.incident for line in each["trail"]],
    }


def approval_page(daemon: Daemon, access: Access, sessions: Sessions) -> Route:
    """Opening it decides nothing: mail scanners open links too."""

    async def with_a_link(request: Request, token: str) -> tuple[Visitor | None, str | None]:
        """Also the name of the operator, if it is one: by the token, or else by the session."""
        try:
            by = access.approver(token, request.path_params["id"])
        except HTTPException as error:
            raise HTTPException(403, f"this link is not valid: {error.detail}") from None
        visitor = None
        with suppress(HTTPException):  # without `auth`, the link is all that works from another host
            visitor = await sessions.visitor(request)
        sent_by_another_site = request.method == "POST" and is_foreign(request)
        if visitor and visitor.signed_in and visitor.is_operator and not sent_by_another_site:
            by = by or visitor.name
        return visitor, by

    async def endpoint(request: Request) -> Response:
        name, posted = request.path_params["id"], request.method == "POST"
        form = await read_form(request) if posted else {}
        token = form.get("token") or request.query_params.get("token", "")
        if token or posted:
            visitor, by = await with_a_link(request, token)
        elif (visitor := await sessions.visitor(request)) is None:
            return sign_in_page(here(request))
        if not posted:
            found = await daemon.queue.read(partial(_read, name=name))
            return page("approval.html", visitor=visitor, here=here(request), token=token, live=True, **found)
        if form.get("decision") not in ("approve", "deny"):
            raise HTTPException(400, "choose Approve or Deny")
        job = partial(form_jobs.decide, name=name, approve=form["decision"] == "approve", by=by)
        # With the approval's own token, so that an operator's never gets into an address.
        address = f"/approvals/{path_segment(name)}?token={approval_token(daemon.key, name)}"
        return go_to(address, await daemon.queue.do(job))

    return Route("/approvals/{id}", endpoint, methods=["GET", "POST"])
