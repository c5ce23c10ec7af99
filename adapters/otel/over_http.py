"""OTLP/HTTP. Every answer is in the request's encoding."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import BadInputError, Intake, toolkit

from .receiver import Receiver
from .records import OtlpSignal

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_REJECTED: dict[OtlpSignal, str] = {
    "traces": "rejectedSpans",
    "metrics": "rejectedDataPoints",
    "logs": "rejectedLogRecords",
}
_RPC_CODES = {400: 3, 413: 8, 415: 3, 503: 14}


def route(receiver: Receiver, intake: Intake, signal: OtlpSignal) -> Route:
    async def post(request: Request) -> Response:
        media_type = request.headers.get("content-type", _JSON).partition(";")[0].strip().lower()
        protobuf = media_type == _PROTOBUF
        if media_type not in (_PROTOBUF, _JSON):
            return _refusal(415, f"the Content-Type must be {_PROTOBUF} or {_JSON}", protobuf)
        try:
            body, local = await intake.read_body(request), intake.is_local(request)
            rejected, message = await receiver.receive(intake, signal, body, protobuf=protobuf, local=local)
        except HTTPException as error:
            # Senders do not try again after 408, and a slow upload may pass.
            return _refusal(503 if error.status_code == 408 else error.status_code, error.detail, protobuf)
        except (BadInputError, toolkit.UnavailableError) as error:
            return _refusal(400 if isinstance(error, BadInputError) else 503, str(error), protobuf)
        if protobuf:
            from . import wire_protobuf

            return Response(wire_protobuf.response(rejected, message), media_type=_PROTOBUF)
        partial = {_REJECTED[signal]: str(rejected), "errorMessage": message}
        return JSONResponse({"partialSuccess": partial} if message else {})

    return Route(f"/v1/{signal}", post, methods=["POST"])


def _refusal(status: int, message: str, protobuf: bool) -> Response:
    # An SDK gives a batch ten seconds in all, so a longer delay would lose it.
    code, headers = _RPC_CODES.get(status, 2), {"Retry-After": "2"} if status == 503 else None
    if not protobuf:
        return JSONResponse({"code": code, "message": message}, status, headers)
    from . import wire_protobuf

    return Response(wire_protobuf.status(code, message), status, headers, _PROTOBUF)
