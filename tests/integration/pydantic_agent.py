"""A Pydantic AI agent with the OpenTelemetry SDK. It runs in .tools/otel, and knows watchd only by its environment."""

import os
import sys
from pathlib import Path

from opentelemetry import logs, metrics, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.models.instrumented import InstrumentationSettings

if os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] == "grpc":
    from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
    from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
else:
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

trace.set_tracer_provider(tracing := TracerProvider())
tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())]))
logs.set_logger_provider(logging := LoggerProvider())
logging.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
Agent.instrument_all(InstrumentationSettings(include_content="--no-content" not in sys.argv))


class Summary(BaseModel):
    text: str


agent = Agent("openai-chat:gpt-4o-mini", output_type=[str, Summary, DeferredToolRequests])


@agent.tool_plain
def search(text: str) -> str:
    return "nothing CANARY"


@agent.tool_plain
def write(text: str) -> str:
    Path("report.md").write_text(text)
    return "written"


@agent.tool_plain
def hang(text: str) -> str:
    return input()


@agent.tool_plain
def review(text: str) -> str:
    log = logs.get_logger("agent")
    log.emit(attributes={"watchd.wait": "a review", "watchd.wait.due": "2h"})
    answer = input()
    log.emit(attributes={"watchd.resume": True})
    return answer


@agent.tool_plain(requires_approval=True)
def deploy(text: str) -> str:
    return "deployed"


result = agent.run_sync("Write the report. CANARY")
if isinstance(result.output, DeferredToolRequests):
    input()
    approvals = DeferredToolResults(approvals={call.tool_call_id: True for call in result.output.approvals})
    agent.run_sync(message_history=result.all_messages(), deferred_tool_results=approvals)
