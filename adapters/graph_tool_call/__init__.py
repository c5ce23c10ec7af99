"""graph-tool-call: the trace that it writes when a request is over, as a file or as an OTLP export."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from watchd.adapter import Adapter, BadInputError, Endpoint, Event, Intake, Model, Redactor, jsonlines, toolkit

from ..otel import variables
from ..otel.records import Span
from .trace import Assembler, TraceReading, is_envelope

log = structlog.get_logger()

_ROUTE = "/v1/graph-tool-call/traces"


class GraphToolCall(Adapter):
    scope = "graph-tool-call"

    def __init__(self, name: str, settings: Model | None, hasher: Redactor) -> None:
        super().__init__(name, settings, hasher)
        self._assembler = Assembler()

    def routes(self, intake: Intake) -> list[Route]:
        async def post(request: Request) -> Response:
            reading = await toolkit.large.parse(await intake.read_body(request), self._read)
            if reading.skipped:
                log.warning("trace_malformed", source=self.name, records=reading.skipped)
            new = await intake.accept(self, reading.events, local=intake.is_local(request), skipped=reading.skipped)
            return JSONResponse({"accepted": new, "run": reading.events[0].run})

        return [Route(_ROUTE, post, methods=["POST"])]

    def read_spans(self, spans: Iterable[Span]) -> Iterator[Event]:
        for span in sorted(spans, key=is_envelope):
            if is_envelope(span):
                yield from TraceReading(self._assembler.trace(span), self.hasher, span.resource).events
            else:
                self._assembler.add_stage(span)

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        if path.is_dir():
            return None
        with jsonlines.open_text(path) as file:
            head = file.read(4096)
            if not all(f'"{key}"' in head for key in ("schema_version", "graph_tool_call_version")):
                return None
            try:
                reading = self._read(head + file.read(jsonlines.MAX_SIZE))
            except BadInputError as error:
                raise BadInputError(f"{path}: {error}") from None
        skipped["malformed graph-tool-call records"] += reading.skipped
        return reading.events

    def connect(self, endpoint: Endpoint, home: Path | None) -> Iterator[str]:
        yield from variables.shell_lines(endpoint)
        yield "# Then export each trace: OpenTelemetryTraceExporter().export(trace.finish())"
        yield f"# Or, with no OpenTelemetry SDK, POST each trace.json to {endpoint.url}{_ROUTE}"

    def disconnect(self, home: Path | None) -> Iterator[str]:
        return variables.undoing_lines()

    def _read(self, text: str | bytes) -> TraceReading:
        try:
            return TraceReading(jsonlines.loads(text), self.hasher)
        except jsonlines.BadJsonError as error:
            raise BadInputError(f"the trace cannot be read: {error}") from None
        except RecursionError:
            raise BadInputError(f"the trace cannot be read: {jsonlines.TOO_DEEP}") from None
