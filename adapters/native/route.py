"""POST /v1/events."""

import contextlib

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import Adapter, BadInputError, Event, Intake, Message, jsonlines
from watchd.adapter.toolkit import OWN_CAP, STOPPABLE, WRAPPED, UnavailableError, large

from .schema import MAX_EVENTS, BadEventError, to_event

_LONGEST_HOLD_S = 60


def nudge_json(message: Message) -> dict[str, object]:
    return {"run": message.run, "text": message.text} | ({"interrupt": True} if message.kind == "interrupt" else {})


def events_route(adapter: Adapter, intake: Intake) -> Route:
    async def post(request: Request) -> Response:
        events = await large.parse(await intake.read_body(request), lambda body: _read(body, adapter))
        if isinstance(events, Response):
            return events
        wait_s, route = _wait_s(request, events), _route(request)
        for event in (each for each in events if route and (each.kind == "start" or WRAPPED in route)):
            event.route = (event.route or {}) | route
        accepted = await intake.accept(adapter, events, local=intake.is_local(request))
        runs = [] if request.query_params.get("nudges") == "false" else list(dict.fromkeys(each.run for each in events))
        messages: list[Message] = []
        hold = False
        with contextlib.suppress(UnavailableError):  # a refusal would have the stored events sent again
            messages, hold = await intake.collect(runs, wait_s=wait_s) if runs else ([], False)
        reply = {"accepted": accepted, "nudges": [nudge_json(each) for each in messages if each.kind != "halt"]}
        reply |= {"stop": stop} if (stop := [each.run for each in messages if each.kind == "halt"]) else {}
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


def _route(request: Request) -> dict[str, str]:
    """What the sender says of how its runs can be stopped. An event's fields may be the sender's own."""
    asked = request.query_params
    route = {STOPPABLE: "yes"} if asked.get("stoppable") == "true" else {}
    if "wrapped" in asked:
        route[WRAPPED] = "agent" if asked["wrapped"] == "agent" else "command"
        if "cap_usd" in asked:
            route[OWN_CAP] = str(_number(asked["cap_usd"], "cap_usd: give a number of dollars"))
    return route


def _number(text: str, complaint: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise BadInputError(complaint)
    return float(text)


def _wait_s(request: Request, events: list[Event]) -> float:
    asked = request.query_params.get("wait")
    if asked is None:
        return _LONGEST_HOLD_S if any(event.kind == "claim" for event in events) else 0
    return _number(asked, "wait: give a number of seconds")
