"""Builds OTLP/JSON requests, and feeds requests to a timeline as the receiver does."""

import itertools
import json

from watchd.adapters.otel.receiver import decode

from tests.timeline import START

TRACE, ROOT = "a" * 32, "f" * 16
JUNK = [None, True, -1, 1e400, 10**30, "", "\ud800", "[" * 2000, [], [[]], {}, {"x": {}}]
_ids = itertools.count(1)


def pairs(attributes):
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return [
        {"key": key, "value": value if isinstance(value, dict) else {kinds[type(value)]: value}}
        for key, value in (attributes or {}).items()
    ]


def span(operation, at, attributes=None, *, trace=TRACE, parent=ROOT, took=0.5, **fields):
    """It ends `at` seconds after the timeline's start."""
    return {
        "traceId": trace,
        "spanId": f"{next(_ids):016x}",
        "parentSpanId": parent,
        "startTimeUnixNano": str(int((START + at - took) * 1e9)),
        "endTimeUnixNano": str(int((START + at) * 1e9)),
        "attributes": pairs(({"gen_ai.operation.name": operation} if operation else {}) | (attributes or {})),
    } | fields


def chat(at, attributes=None, **fields):
    return span("chat", at, {"gen_ai.usage.input_tokens": 100} | (attributes or {}), **fields)


def tool(at, attributes=None, **fields):
    return span("execute_tool", at, {"gen_ai.tool.name": "search"} | (attributes or {}), **fields)


def root(at, attributes=None, operation="invoke_agent", **fields):
    return span(operation, at, attributes, **{"parent": ""} | fields)


def traces(*spans, resource=None, scope="gen_ai"):
    """The default scope is one that shows pauses, so its clean root is a plain claim."""
    scoped = {"scope": {"name": scope}, "spans": list(spans)}
    return {"resourceSpans": [{"resource": {"attributes": pairs(resource)}, "scopeSpans": [scoped]}]}


def metrics(at, resource):
    metric = {"name": "calls", "sum": {"dataPoints": [{"timeUnixNano": str(int((START + at) * 1e9))}]}}
    return {"resourceMetrics": [{"resource": {"attributes": pairs(resource)}, "scopeMetrics": [{"metrics": [metric]}]}]}


def logs(at, attributes, resource=None, trace=TRACE):
    record = {"timeUnixNano": str(int((START + at) * 1e9)), "traceId": trace, "attributes": pairs(attributes)}
    return {"resourceLogs": [{"resource": {"attributes": pairs(resource)}, "scopeLogs": [{"logRecords": [record]}]}]}


def signal_of(request):
    return {"resourceSpans": "traces", "resourceMetrics": "metrics", "resourceLogs": "logs"}[next(iter(request))]


def variants(value):
    """The value with each of its parts in turn replaced by each kind of junk."""
    yield from JUNK
    if isinstance(value, dict):
        yield from (value | {key: each} for key in value for each in variants(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:n], each, *value[n + 1 :]] for n in range(len(value)) for each in variants(value[n]))


class Sender:
    def __init__(self, timeline):
        self.timeline, self.runs = timeline, []

    def translate(self, export):
        adapters = self.timeline.adapters
        return adapters["otel"].receiver(adapters).translate(export)

    def decode(self, signal, body, protobuf=False):
        return decode(signal, body, protobuf=protobuf)

    def post(self, *request):
        return self.take(self.decode(*request))

    def take(self, export):
        for adapter, events in self.translate(export).items():
            self.timeline.ingest(events, adapter.name)
            self.runs = list(dict.fromkeys([*self.runs, *(event.run for event in events)]))
        return export

    def read(self, request):
        return self.decode(signal_of(request), json.dumps(request).encode())

    def send(self, request):
        return self.post(signal_of(request), json.dumps(request).encode())

    def play(self, requests, times=1):
        for at, *request in requests:
            self.timeline.wait(at - self.timeline.now)
            for _ in range(times):
                self.post(*request)

    def totals(self, *keys):
        views = [self.timeline.view(run) for run in self.runs]
        return {key: sum(view["totals"][key] or 0 for view in views) for key in keys}

    def states(self):
        return [self.timeline.state(run) for run in self.runs]

    def ever(self, key="state"):
        """Every state, or every alert, that any run has had."""
        found = [entry[key] for run in self.runs for entry in self.timeline.view(run)["history"]]
        return set(found) if key == "state" else {each for alerts in found for each in alerts}
