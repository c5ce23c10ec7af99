"""The real Pydantic AI and OpenTelemetry SDK against a scripted model, watched by a real daemon."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.integration.chat_model import USAGE, ChatModel
from tests.live import WATCHD, eventually, free_port

pytestmark = pytest.mark.isolated
both = pytest.mark.parametrize("protocol", ["http", "grpc"])

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".tools/otel/bin/python"
CONFIG = """
auth: {{ingest_token: "in=token", operators: {{oncall: operator-token}}}}
sources: {{otel: {{grpc: "127.0.0.1:{port}"}}}}
tasks:
  report: {{owner: ops, workdir: FOLDER, outcome: [{{file: report.md}}], {keys}}}
"""
GRAPH_TOOL_CALL = """
from graph_tool_call import observability as o
from graph_tool_call.plan import Plan, PlanRunner, PlanStep
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import set_tracer_provider

set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
trace = o.TraceRecorder("request", attributes={"watchd.run.id": "plan", "watchd.task": "report"})
plan = Plan("p", "divide", [PlanStep("one", "divide", {"by": 1}), PlanStep("two", "divide", {"by": 0})])
with trace.start_span(o.STAGE_RUNNER) as span:
    o.record_runner_events(span, list(PlanRunner(lambda tool, args: 1 / args["by"]).run_stream(plan)))
o.OpenTelemetryTraceExporter().export(trace.finish())
"""


class Scene:
    def __init__(self, live, script, protocol, keys):
        self.model, self.agent, port = ChatModel(script), None, free_port()
        self.daemon = live(CONFIG.format(port=port, keys=keys), token="operator-token")
        words = shlex.split(self.daemon.cli("connect", "otel").stdout, comments=True)
        self.env = dict(word.split("=", 1) for word in words if word != "export") | {
            "HOME": str(self.daemon.folder / "home"),
            "OPENAI_BASE_URL": self.model.url,
            "OPENAI_API_KEY": "none",
            "OTEL_RESOURCE_ATTRIBUTES": "watchd.task=report",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }
        if protocol == "grpc":
            self.env |= {
                "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            }

    def start(self, *arguments, under=()):
        command = [*under, PYTHON, "-I", HERE / "pydantic_agent.py", *arguments]
        self.agent = subprocess.Popen(command, env=self.env, cwd=self.daemon.folder, stdin=subprocess.PIPE)
        return eventually(self.runs, 120)[0]

    def runs(self):
        return [view["run"] for view in self.daemon.http.get("/v1/runs").json()["runs"]]

    def finish(self):
        self.agent.communicate(b"yes\n", 120)
        assert self.agent.returncode == 0


@pytest.fixture
def scene(live):
    made = []

    def make(script, protocol="http", keys=""):
        made.append(Scene(live, script, protocol, keys))
        return made[-1]

    yield make
    for each in made:
        if each.agent:
            each.agent.kill()
            each.agent.wait()
        each.model.shutdown()
        each.model.server_close()
        assert not any(b"CANARY" in path.read_bytes() for path in each.daemon.folder.glob("watchd.*"))


@both
def test_an_approval_is_a_wait_and_the_work_before_it_still_counts(scene, protocol):
    scene = scene(["write", "deploy"], protocol)
    run = scene.start()
    assert scene.daemon.until("waiting", run)["window"]["dependency"]["kind"] == "approval"
    scene.finish()
    view = scene.daemon.until("complete", run)
    assert scene.runs() == [run] and "false_success" not in {entry["state"] for entry in view["history"]}
    totals = view["totals"]
    assert (totals["model_calls"], totals["tool_calls"]) == (scene.model.calls, 2)
    assert totals["input_tokens"] == scene.model.calls * USAGE["prompt_tokens"]
    assert totals["cost_usd"] > 0 and not totals["cost_estimated"]


@both
def test_a_loop_is_repeating_and_a_kill_stops_the_heartbeat(scene, protocol):
    scene = scene(["search"] * 8 + ["hang"], protocol, "heartbeat: 5s, startup: 0s")
    run = scene.start()
    scene.daemon.notice("alert.repeating")
    scene.agent.kill()
    assert scene.daemon.until("unreachable", run)["window"]["down_reason"] == "heartbeat_missed"


@both
def test_a_declared_wait_shows_while_its_tool_is_open_and_a_false_done_is_caught(scene, protocol):
    scene = scene(["review"], protocol)
    scene.env["OTEL_RESOURCE_ATTRIBUTES"] += ",watchd.run.id=r1"
    scene.start()
    assert scene.daemon.until("waiting")["window"]["dependency"]["reason"] == "a review"
    scene.finish()
    assert "report.md does not exist" in scene.daemon.notice("run.false_success")["summary"]


def test_structured_output_without_content_is_not_taken_for_a_pause(scene):
    scene = scene(["write", "final_result"])
    run = scene.start("--no-content")
    scene.finish()
    scene.daemon.until("complete", run)
    assert scene.model.calls == 2


def test_under_watchd_run_the_sdk_reports_to_that_run_and_only_the_exit_claims(scene):
    scene = scene(["write"])
    scene.env = {key: value for key, value in scene.env.items() if "OTLP" not in key}
    scene.env["OTEL_RESOURCE_ATTRIBUTES"] = "service.name=writer"
    wrapper = [*WATCHD, "run", "-c", scene.daemon.config, "--task", "report", "--run", "report@06:00", "--"]
    run = scene.start(under=[*wrapper, "/bin/sh", "-c", '"$@" && echo over >over && read answer', "sh"])
    eventually((scene.daemon.folder / "over").exists, 120)
    view = scene.daemon.view(run)
    assert (view["state"], view["task"], view["totals"]["model_calls"]) == ("working", "report", 2)
    scene.finish()
    scene.daemon.until("complete", run)
    assert scene.runs() == ["report@06:00"]


def test_graph_tool_call_exports_an_aborted_plan_as_a_failure(scene):
    scene = scene([])
    del scene.env["OTEL_RESOURCE_ATTRIBUTES"]
    subprocess.run([PYTHON, "-I", "-c", GRAPH_TOOL_CALL], env=scene.env, cwd=scene.daemon.folder, check=True)
    view = scene.daemon.until("failed", "plan")
    assert (view["runtime"], view["task"], view["totals"]["tool_calls"]) == ("graph_tool_call", "report", 2)
    assert view["stages"][0]["reasons"] == ["step.failed", "plan.aborted"]
