"""Turns a template into a page. Whatever agents wrote is escaped, and a page loads nothing from elsewhere."""

import time
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from watchd.privacy.scrub import printable
from watchd.reports import wording
from watchd.runs.names import name_and_id
from watchd.units import clock_time, dollars, parse_time, span
from watchd.views import BY_ATTENTION, cost_in_brief, path_segment, where_it_runs, whereabouts, workers_in_brief
from watchd.web.intake import read_body

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_TEMPLATES = Environment(
    loader=PackageLoader("watchd.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.globals.update(STATES=BY_ATTENTION, wording=wording)
_TEMPLATES.filters.update(
    when=lambda text: clock_time(parse_time(text)),
    ago=lambda text: span(time.time() - parse_time(text)),
    cost_in_brief=cost_in_brief,
    dollars=dollars,
    span=span,
    name_and_id=name_and_id,
    where_it_runs=where_it_runs,
    whereabouts=whereabouts,
    workers_in_brief=workers_in_brief,
    link=lambda run: f"/runs/{path_segment(run)}",
)


def page(template: str, status_code: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(template).render({"visitor": None} | values), status_code, _HEADERS)


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, 16384)).decode(errors="replace")))
