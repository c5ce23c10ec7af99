"""The OTLP/HTTP receiver for logs. Each record is offered to the adapters that read logs."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import Adapter, Intake

from .logs import LogReader, from_json, from_protobuf

_PROTOBUF = "application/x-protobuf"


class Otel(Adapter):
    def routes(self, intake: Intake) -> list[Route]:
        readers = [adapter for adapter in intake.adapters.values() if isinstance(adapter, LogReader)]

        async def post_logs(request: Request) -> Response:
            protobuf = request.headers.get("content-type", "").startswith(_PROTOBUF)
            records = list((from_protobuf if protobuf else from_json)(await intake.read_body(request)))
            for reader in readers:
                events = [event for record in records if record for event in reader.read_log(record)]
                await intake.accept(reader, events, local=intake.is_local(request))
            if rejected := records.count(None):
                await intake.accept(self, [], local=False, skipped=rejected)
                partial = {"rejectedLogRecords": str(rejected), "errorMessage": "malformed log records"}
                return JSONResponse({"partialSuccess": partial})
            return Response(b"", media_type=_PROTOBUF) if protobuf else JSONResponse({})

        return [Route("/v1/logs", post_logs, methods=["POST"])]
