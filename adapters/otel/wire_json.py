"""Decodes OTLP/JSON. Protobuf's own JSON parser is ten times slower, and reads the hex ids as base64."""

from collections.abc import Callable
from functools import partial
from typing import Any

from watchd.adapter import BadInputError, jsonlines

from .records import Attributes, Beat, Export, OtlpSignal, Span, SpanEvent, seconds

LAYOUT: dict[OtlpSignal, tuple[str, str, str]] = {
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "metrics": ("resourceMetrics", "scopeMetrics", "metrics"),
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
}


def decode(signal: OtlpSignal, body: bytes) -> Export:
    try:
        return read(signal, jsonlines.loads(body or "{}"))
    except jsonlines.BadJsonError as error:
        raise BadInputError(f"the body is not an OTLP/JSON {signal} request: {error}") from None
    except jsonlines.MALFORMED:
        raise BadInputError(f"the body is not an OTLP/JSON {signal} request") from None


def read(signal: OtlpSignal, request: Any) -> Export:
    export, (resources, scopes, records) = Export(), LAYOUT[signal]

    def each(holder: Any, key: str, take: Callable[[Any], None]) -> None:
        for item in _list(holder, key):
            try:
                take(item)
            except jsonlines.MALFORMED:
                export.reject()

    def take_resource(group: Any) -> None:
        each(group, scopes, partial(take_scope, _attributes(export, group.get("resource") or {})))

    def take_scope(resource: Attributes, group: Any) -> None:
        scope = str((group.get("scope") or {}).get("name") or "")
        each(group, records, partial(_READERS[signal], export, resource, scope))

    each(request, resources, take_resource)
    return export


def _span(export: Export, resource: Attributes, scope: str, span: Any) -> None:
    def events() -> list[SpanEvent]:
        listed = span["events"] if isinstance(span.get("events"), list) else []
        return [(str(each.get("name")), _attributes(export, each)) for each in listed if isinstance(each, dict)]

    export.add_span(
        Span(
            _id(span["traceId"]),
            _id(span["spanId"]),
            _id(span.get("parentSpanId") or ""),
            int(span.get("flags") or 0),
            int(span.get("startTimeUnixNano") or 0) / 1e9,
            int(span["endTimeUnixNano"]) / 1e9,
            (span.get("status") or {}).get("code") in (2, "2", "STATUS_CODE_ERROR"),
            scope,
            resource,
            _attributes(export, span),
            events,
        )
    )


def _metric(export: Export, resource: Attributes, scope: str, metric: Any) -> None:
    points = [point for data in metric.values() if isinstance(data, dict) for point in _list(data, "dataPoints")[:1]]
    export.add_beat(Beat(scope, resource, seconds(int(points[0].get("timeUnixNano") or 0)) if points else None))


def _log(export: Export, resource: Attributes, _: str, record: Any) -> None:
    at = int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0)
    body = record.get("body")
    text = body.get("stringValue") if isinstance(body, dict) else None
    export.add_log(at, _id(record.get("traceId") or ""), text, {**resource, **_attributes(export, record)})


_READERS = {"traces": _span, "metrics": _metric, "logs": _log}


def _list(holder: Any, key: str) -> list[Any]:
    items = holder.get(key) or []
    if not isinstance(items, list):
        raise TypeError
    return items


def _id(text: str) -> str:
    return bytes.fromhex(text).hex()


def _attributes(export: Export, holder: Any) -> dict[str, Any]:
    attributes, pairs = {}, holder.get("attributes") or []
    for pair in pairs if isinstance(pairs, list) else [pairs]:
        try:
            attributes[str(pair["key"])] = _value(pair.get("value") or {})
        except jsonlines.MALFORMED:
            export.ignored += 1
    return attributes


def _value(value: Any) -> object:
    for kind, content in value.items():
        if kind in ("stringValue", "boolValue"):
            if not isinstance(content, str | bool):
                raise TypeError
            return content
        if kind in ("intValue", "doubleValue"):
            return int(content) if kind == "intValue" and not isinstance(content, float) else float(content)
        if kind == "arrayValue":
            return [_value(each) for each in _list(content, "values")]
        if kind == "kvlistValue":
            return {str(pair["key"]): _value(pair.get("value") or {}) for pair in _list(content, "values")}
    return None
