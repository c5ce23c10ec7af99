"""`GET /v1/report`, and what it shares with the report page."""

import time
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.daemon.service import Daemon
from watchd.errors import BadInputError
from watchd.reports.period import parse_period
from watchd.web.access import Access

PARAMETERS = ("since", "until", "timezone", "task")


async def read_report(daemon: Daemon, request: Request) -> dict[str, Any]:
    if request.query_params.keys() - PARAMETERS:
        raise BadInputError(f"a report takes only these parameters: {', '.join(PARAMETERS)}")
    since, until, timezone, task = map(request.query_params.get, PARAMETERS)
    return await daemon.reports.read(parse_period(since, until, timezone, time.time()), task or None)


def report_route(daemon: Daemon, access: Access) -> Route:
    async def endpoint(request: Request) -> Response:
        access.reader(request)
        return JSONResponse(await read_report(daemon, request))

    return Route("/v1/report", endpoint)
