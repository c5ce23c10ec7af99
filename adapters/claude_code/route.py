"""The route that the hook shim posts to."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import psutil
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import Adapter, BadInputError, Intake, Message, jsonlines, toolkit

from ..bounded import Recent
from . import hooks
from .connect import ROUTE
from .launch import rewrap, run_of

_POLL_S = 0.3  # well inside the shim's time limit
_HALT_S = 1
SESSIONS = 10_000
_LONGEST_HEADER = 1024  # bytes: room for any run's id. Some are remembered for each session
_DESCRIBED_S = 3600  # less than any `retention`, after which the run may be gone


def hook_route(adapter: Adapter, intake: Intake, wrappings: Recent[str, str] | None) -> Route:
    # Every hook describes its session, and only the first description is kept. Making one takes a look at the process.
    described: Recent[tuple[str, int | None, str | None], float] = Recent(SESSIONS)

    async def post(request: Request) -> Response:
        payload, caller = _payload(await intake.read_body(request)), _caller(request)
        if "watchd_hold" in payload:
            return await reply(str(payload["watchd_hold"]), "Stop", caller)
        local, name, session = intake.is_local(request), payload["hook_event_name"], payload["session_id"]
        who = session, caller.pid, caller.wrapping
        known = name != "SessionStart" and time.time() < (described.get(who) or 0)
        if local and caller.pid and not known:
            with contextlib.suppress(psutil.Error):
                caller = replace(caller, began=psutil.Process(caller.pid).create_time())
        try:
            events = hooks.events_of(payload, caller, adapter.hasher, known=known) if name in hooks.SUBSCRIBED else None
        except (LookupError, TypeError, AttributeError, RecursionError):
            events = None
        if caller.wrapping and local and wrappings is not None:
            wrappings.put(session, caller.wrapping)
        rewrapped = rewrap(events or [], {session: caller.wrapping} if caller.wrapping else {})
        await intake.accept(adapter, rewrapped, local=local, skipped=int(events is None))
        if events and not known and name != "SessionStart":
            described.put(who, time.time() + _DESCRIBED_S)
        answered = events is not None and name in hooks.ANSWERED
        return await reply(run_of(session, caller.wrapping), name, caller) if answered else Response()

    async def reply(run: str, hook: str, caller: hooks.Caller) -> Response:
        # Only the shim can ask again, and it alone sends a host. A plain HTTP hook is held in its one request.
        wait_s = 0 if hook != "Stop" else _POLL_S if caller.host else 60
        messages, hold = await intake.collect([run], wait_s=wait_s)
        if messages and (answer := hooks.answer(hook, messages[0])):
            then = BackgroundTask(send_after_halt, messages[0], caller.pid) if messages[0].kind == "interrupt" else None
            return JSONResponse(answer, background=then if "continue" in answer else None)
        return JSONResponse({"watchd_hold": run}) if hold and hook == "Stop" else Response()

    async def send_after_halt(message: Message, pid: int | None) -> None:
        await asyncio.sleep(_HALT_S)
        with contextlib.suppress(OSError):  # the incident then shows a message that was never seen
            await adapter.push({"inbox": str(pid)}, message)

    return Route(ROUTE, post, methods=["POST"])


def _payload(body: bytes) -> Mapping[str, Any]:
    try:
        payload = jsonlines.loads(body)
    except jsonlines.BadJsonError as error:
        raise BadInputError(f"a hook's payload is one JSON object: {error}") from None
    if not isinstance(payload, dict):
        raise BadInputError("a hook's payload is one JSON object")
    for field in () if "watchd_hold" in payload else ("session_id", "hook_event_name"):
        value = payload.get(field)
        if not (isinstance(value, str) and 0 < len(value) <= toolkit.MAX_ID_LENGTH and value.isprintable()):
            raise BadInputError(f"{field}: a hook's payload needs a short name here")
    return payload


def _caller(request: Request) -> hooks.Caller:
    sent = dict(reversed(request.headers.raw))  # of two with one name, the first counts

    def header(name: bytes) -> str | None:
        return sent.get(b"x-watchd-" + name, b"")[:_LONGEST_HEADER].decode(errors="replace") or None

    digits = header(b"pid") or ""
    pid = int(digits) if digits.isdecimal() and len(digits) < 10 else None
    host, entrypoint, task = header(b"host"), header(b"entrypoint"), header(b"task")
    return hooks.Caller(pid, host, entrypoint, task, header(b"retry-of"), header(b"wrapping"))
