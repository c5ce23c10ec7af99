"""An approval's page."""

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchd.engine import controls, queries
from watchd.engine.queue import JobQueue
from watchd.errors import RefusedError
from watchd.web.access import Access
from watchd.web.rendering import page, read_form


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
