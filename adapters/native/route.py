"""POST /v1/events."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import Adapter, BadInputError, Event, Intake, Message, jsonlines

from .schema import MAX_EVENTS, BadEventError, to_event

_LARGE = 256 * 1024
_LONGEST_HOLD_S = 60


def nudge_json(message: Message) -> dict[str, object]:
    return {"run": message.run, "text": message.text} | ({"interrupt": True} if message.kind == "interrupt" else {})


def events_route(adapter: Adapter, intake: Intake) -> Route:
    async def post(request: Request) -> Response:
        body = await intake.read_body(request)
        # A large one in a thread, so that it does not hold up a hook that an agent is waiting on.
        events = await asyncio.to_thread(_read, body, adapter) if len(body) > _LARGE else _read(body, adapter)
        if isinstance(events, Response):
            return events
        wait_s = _wait_s(request, events)
        accepted = await intake.accept(adapter, events, local=intake.is_local(request))
        runs = [] if request.query_params.get("nudges") == "false" else list(dict.fromkeys(each.run for each in events))
        messages, hold = await intake.collect(runs, wait_s=wait_s) if runs else ([], False)
        reply = {"accepted": accepted, "nudges": [nudge_json(each) for each in messages]}
        return JSONResponse(reply | ({"hold": True} if hold and "wait" in request.query_params else {}))

    return Route("/v1/events", post, methods=["POST"])


def _read(body: bytes, adapter: Adapter) -> list[Event] | Response:
    """All of the events, or the refusal."""
    events: list[Event] = []
    position = line = 0
    try:
        for position, (line, data) in enumerate(jsonlines.values(jsonlines.text_of(body)), 1):  # noqa: B007
            if position > MAX_EVENTS:
                return JSONResponse({"error": f"more than the limit of {MAX_EVENTS:,} events in one request"}, 413)
            events.append(to_event(data, adapter.hasher))
    except jsonlines.BadJsonError as error:
        return JSONResponse({"error": str(error), "position": position + 1, "field": None}, 400)
    except BadEventError as error:
        message = f"event {position} (line {line}): {error}"
        return JSONResponse({"error": message, "position": position, "field": error.field}, 400)
    return events


def _wait_s(request: Request, events: list[Event]) -> float:
    asked = request.query_params.get("wait")
    if asked is None:
        return _LONGEST_HOLD_S if any(event.kind == "claim" for event in events) else 0
    if not asked.replace(".", "", 1).isdecimal():
        raise BadInputError("wait: give a number of seconds")
    return float(asked)
