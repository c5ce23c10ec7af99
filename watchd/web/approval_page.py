"""The page behind the link in an approval's notice. Opening it decides nothing: mail scanners open links too."""

from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from watchd.core.units import clock_time, dollars, parse_time, span
from watchd.daemon import operations
from watchd.daemon.engine import RefusedError
from watchd.daemon.writer import Writer
from watchd.web.access import Access
from watchd.web.intake import read_body

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex",
}
_TEMPLATES = Environment(loader=PackageLoader("watchd.web"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters.update(when=lambda text: clock_time(parse_time(text)), dollars=dollars, span=span)


def _page(status: int, **values: Any) -> Response:
    blank = {"approval": None, "problem": None}
    return HTMLResponse(_TEMPLATES.get_template("approval.html").render(blank | values), status, _HEADERS)


def approval_page(writer: Writer, access: Access) -> Route:
    async def endpoint(request: Request) -> Response:
        name, posted = request.path_params["id"], request.method == "POST"
        form = dict(parse_qsl((await read_body(request, 4096)).decode(errors="replace"))) if posted else {}
        token = form.get("token") or request.query_params.get("token", "")
        status, problem = 200, None
        try:
            by = access.approver(token, name)
        except HTTPException as error:
            return _page(403, problem=f"This link is not valid: {error.detail}.")
        try:
            if posted and form.get("decision") not in ("approve", "deny"):
                raise RefusedError(400, "choose Approve or Deny")
            if posted:
                await writer.do(partial(operations.decide, name=name, approve=form["decision"] == "approve", by=by))
        except RefusedError as error:
            status, problem = error.status, f"Nothing was changed: {error}."
        shown = await writer.do(partial(operations.show_approval, name=name))
        return _page(status, problem=problem, token=token, **shown)

    return Route("/approvals/{id}", endpoint, methods=["GET", "POST"])
