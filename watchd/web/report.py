"""`GET /v1/report`, and what it shares with the report page."""

import difflib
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
_CHECK_TASK = "check_task"


async def read_report(daemon: Daemon, request: Request) -> dict[str, Any]:
    if request.query_params.keys() - {*PARAMETERS, _CHECK_TASK}:
        raise BadInputError(f"a report takes only these parameters: {', '.join(PARAMETERS)}, {_CHECK_TASK}")
    since, until, timezone, task = map(request.query_params.get, PARAMETERS)
    if (check := request.query_params.get(_CHECK_TASK, "false")) not in ("true", "false"):
        raise BadInputError(f"{_CHECK_TASK}: write true or false")
    if task and check == "true":
        await _refuse_unknown(daemon, task)
    return await daemon.reports.read(parse_period(since, until, timezone, time.time()), task or None)


async def _refuse_unknown(daemon: Daemon, task: str) -> None:
    names = list(daemon.config.catalog.tasks)
    if task not in names and task not in (names := names + await daemon.reports.task_names()):
        hint = "".join(f" Did you mean `{name}`?" for name in difflib.get_close_matches(task.lower(), names, 1))
        raise BadInputError(f"The task `{task}` is neither in the config nor in the results.{hint}")


def report_route(daemon: Daemon, access: Access) -> Route:
    async def endpoint(request: Request) -> Response:
        access.reader(request)
        return JSONResponse(await read_report(daemon, request))

    return Route("/v1/report", endpoint)
