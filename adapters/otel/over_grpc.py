"""OTLP/gRPC. Import it only when the config asks for it."""

import asyncio
from typing import Any
from urllib.parse import unquote

import grpc
import structlog

from watchd.adapter import Adapter, BadInputError, Intake, jsonlines, toolkit

from . import wire_protobuf
from .receiver import Receiver
from .records import OtlpSignal

log = structlog.get_logger()

_SERVICES: dict[OtlpSignal, str] = {
    "traces": "trace.v1.TraceService",
    "metrics": "metrics.v1.MetricsService",
    "logs": "logs.v1.LogsService",
}
# With port reuse, a second daemon would silently get a share of the spans.
_OPTIONS = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", jsonlines.MAX_SIZE)]
_RETRY_S = 5


async def serve(address: str, adapter: Adapter, receiver: Receiver, intake: Intake) -> None:
    async def complain(why: str) -> None:
        log.error("grpc_not_listening", address=address, why=why)
        await intake.report(adapter, why)

    if intake.takes_token("") is None and not toolkit.is_loopback(address.rpartition(":")[0].strip("[]")):
        return await complain(f"gRPC will not listen on {address}, off loopback, until the config has `auth`")
    server = grpc.aio.server(handlers=[_service(signal, receiver, intake) for signal in _SERVICES], options=_OPTIONS)
    try:
        while not _bind(server, address):
            await complain(f"gRPC cannot listen on {address}: change `sources.otel.grpc`, or free it")
            await asyncio.sleep(_RETRY_S)
        await server.start()
        await intake.report(adapter, None)
        log.info("grpc_listening", address=address)
        await asyncio.Future()
    finally:
        await server.stop(1)


def _bind(server: grpc.aio.Server, address: str) -> bool:
    try:
        return bool(server.add_insecure_port(address))
    except RuntimeError:
        return False


def _service(signal: OtlpSignal, receiver: Receiver, intake: Intake) -> Any:
    async def export(body: bytes, context: Any) -> bytes:
        scheme, _, token = dict(context.invocation_metadata()).get("authorization", "").partition(" ")
        if intake.takes_token(token.strip() if scheme.lower() == "bearer" else "") is False:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "send the ingest token in `authorization: Bearer`")
        try:
            local = toolkit.is_loopback(unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]"))
            answer = await receiver.receive(intake, signal, body, protobuf=True, local=local)
        except BadInputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except toolkit.UnavailableError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        return wire_protobuf.response(*answer)

    methods: dict[str, Any] = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    return grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{_SERVICES[signal]}", methods)
