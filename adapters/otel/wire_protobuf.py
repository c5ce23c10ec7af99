"""Decodes and answers OTLP/protobuf. Import it only when a request needs it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from watchd.adapter import BadInputError

from .partial_decode import refuse_crowded, salvage
from .records import Beat, Export, Signal, Span, SpanEvent, seconds


def decode(signal: Signal, body: bytes) -> Export:
    export, (message, read) = Export(), _SIGNALS[signal]
    refuse_crowded(message.DESCRIPTOR, body)
    try:
        request = message.FromString(body)
    except DecodeError:
        try:
            salvage(request := message(), memoryview(body), export)
        except DecodeError:
            raise BadInputError(f"the body is not an OTLP/protobuf {signal} request") from None
    read(request, export)
    return export


def response(rejected: int, message: str) -> bytes:
    """The responses of the three signals differ only in their fields' names."""
    partial_success = ExportTracePartialSuccess(rejected_spans=rejected, error_message=message) if message else None
    return ExportTraceServiceResponse(partial_success=partial_success).SerializeToString()


def status(code: int, message: str) -> bytes:
    """A `google.rpc.Status`, which has the same two fields as a partial success."""
    return ExportTracePartialSuccess(rejected_spans=code, error_message=message).SerializeToString()


def _spans(request: Any, export: Export) -> None:
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                export.add_span(
                    Span(
                        span.trace_id.hex(),
                        span.span_id.hex(),
                        span.parent_span_id.hex(),
                        span.flags,
                        span.start_time_unix_nano / 1e9,
                        span.end_time_unix_nano / 1e9,
                        span.status.code == 2,
                        scope,
                        resource,
                        _attributes(span.attributes),
                        partial(_events, span),
                    )
                )


def _metrics(request: Any, export: Export) -> None:
    for group in request.resource_metrics:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_metrics:
            for metric in scoped.metrics:
                points = getattr(metric, kind).data_points if (kind := metric.WhichOneof("data")) else ()
                at = seconds(points[0].time_unix_nano) if points else None
                export.add_beat(Beat(scoped.scope.name, resource, at))


def _logs(request: Any, export: Export) -> None:
    for group in request.resource_logs:
        resource = _attributes(group.resource.attributes)
        for record in (record for scoped in group.scope_logs for record in scoped.log_records):
            at, attributes = record.time_unix_nano or record.observed_time_unix_nano, _attributes(record.attributes)
            export.add_log(at, record.trace_id.hex(), record.body.string_value or None, resource | attributes)


_SIGNALS: dict[Signal, Any] = {
    "traces": (ExportTraceServiceRequest, _spans),
    "metrics": (ExportMetricsServiceRequest, _metrics),
    "logs": (ExportLogsServiceRequest, _logs),
}


def _events(span: Any) -> list[SpanEvent]:
    return [(event.name, _attributes(event.attributes)) for event in span.events]


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    # Most values are text or counts, and asking for those outright is faster than asking for the type.
    return {pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs}


def _value(value: Any) -> object:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind in ("string_value", "int_value", "double_value", "bool_value") else None
