"""Decision traces as OpenTelemetry spans, in OTLP/JSON: one for each verdict, and a child for each stage."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from watchd.units import parse_time
from watchd.verdicts.trace import SCHEMA, Trace

_INTERNAL = 1


def otlp_request(traces: Sequence[Trace]) -> dict[str, Any]:
    spans = [span for number, trace in enumerate(traces) for span in _spans(trace, number)]
    scope = {"name": "watchd.decisions", "version": str(SCHEMA)}
    resource = {"attributes": _attributes({"service.name": "watchd"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}]}


def _spans(trace: Trace, number: int) -> Iterator[dict[str, Any]]:
    run, start = trace.window.run, round(parse_time(trace.at) * 1000) * 10**6

    def span(name: str, first: int, last: int) -> dict[str, Any]:
        ids = {"traceId": _id(run, 32), "spanId": _id(f"{run} {trace.at} {number} {name}", 16)}
        return ids | {"name": name, "kind": _INTERNAL, "startTimeUnixNano": str(first), "endTimeUnixNano": str(last)}

    facts = {"run": run, "state": trace.state, "reasons": trace.reasons, "alerts": trace.alerts}
    facts |= {"summary": trace.summary, "rules_tried": [rule.reason for rule in trace.rules]}
    facts |= {f"version.{name}": version for name, version in asdict(trace.versions).items()}
    for name, signal in trace.window.signals.items():
        facts |= {f"signal.{name}.{key}": value for key, value in asdict(signal).items() if value is not None}
    stages = {name: round(ms * 10**6) for name, ms in trace.stage_ms.items()}
    root = span("watchd.verdict", start, start + sum(stages.values()))
    yield root | {"attributes": _attributes({f"watchd.verdict.{key}": value for key, value in facts.items()})}
    for name, nanoseconds in stages.items():
        yield span(f"watchd.{name}", start, start + nanoseconds) | {"parentSpanId": root["spanId"]}
        start += nanoseconds


def _id(name: str, digits: int) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:digits]


def _attributes(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in values.items()]


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(each) for each in value]}}
    return {"stringValue": value} if isinstance(value, str) else {"doubleValue": value}
