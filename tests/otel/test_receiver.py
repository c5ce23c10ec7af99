"""The protocol, against one real daemon."""

import asyncio
import gzip
import socket
import subprocess
import sys

import grpc
import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from starlette.applications import Starlette
from watchd.adapters.otel import Otel, OtelSettings, over_grpc, receiver

from tests.live import Live, eventually, free_port
from tests.otel.otlp import chat, tool, traces
from watchd.errors import UnavailableError
from watchd.privacy.redactor import Redactor
from watchd.web.intake import read_body

JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
SERVICES = {"traces": "trace.v1.Trace", "metrics": "metrics.v1.Metrics", "logs": "logs.v1.Logs"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    address = f"127.0.0.1:{free_port()}"
    config = f"auth: {{ingest_token: in-token, operators: {{me: op-token}}}}\nsources: {{otel: {{grpc: '{address}'}}}}"
    daemon = Live(tmp_path_factory.mktemp("daemon"), config, token="op-token")
    try:
        daemon.start().grpc = address
        eventually(lambda: "grpc_listening" in daemon.log.read_text())
        yield daemon
    finally:
        daemon.close()
    assert daemon.process.returncode == 0
    assert "Traceback" not in daemon.log.read_text() and "CANARY" not in daemon.log.read_text()


def export(address, body, signal="traces", token="in-token"):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)], grpc.Compression.Gzip) as channel:
        method = channel.unary_unary(f"/opentelemetry.proto.collector.{SERVICES[signal]}Service/Export")
        try:
            return method(body, metadata=[("authorization", f"Bearer {token}")], timeout=30, wait_for_ready=True)
        except grpc.RpcError as error:
            return error.code()


@pytest.mark.parametrize("signal", SERVICES)
def test_an_empty_request_succeeds_in_its_own_encoding(daemon, signal):
    for headers, body in ((JSON, b"{}"), (PROTOBUF, b"")):
        reply = daemon.http.post(f"/v1/{signal}", content=body, headers=headers)
        assert (reply.status_code, reply.headers["content-type"], reply.content) == (200, headers["content-type"], body)
    assert export(daemon.grpc, b"", signal) == b""


@pytest.mark.parametrize("name", ["vercel-working", "pydantic-tagged"])
def test_gzip_and_chunks_and_both_transports_give_one_count(daemon, captures, name):
    capture, before = captures(name), {each["run"] for each in daemon.http.get("/v1/runs").json()["runs"]}
    for _, signal, body, protobuf in capture.requests:
        packed, headers = gzip.compress(body), (PROTOBUF if protobuf else JSON) | {"content-encoding": "gzip"}
        assert daemon.http.post(f"/v1/{signal}", content=iter([packed[:9], packed[9:]]), headers=headers).is_success
        assert not protobuf or export(daemon.grpc, body, signal) == b""
    (view,) = (each for each in daemon.http.get("/v1/runs").json()["runs"] if each["run"] not in before)
    assert {key: view["totals"][key] for key in capture.truth} == capture.truth


def test_partial_success_says_how_much_was_rejected_and_the_log_has_no_content(daemon, cli):
    request = traces(
        tool(1, {"CANARY": {"intValue": "CANARY"}}), chat(2, spanId="CANARY"), resource={"watchd.run.id": "p"}
    )
    partial = daemon.http.post("/v1/traces", json=request).json()["partialSuccess"]
    assert partial == {"rejectedSpans": "1", "errorMessage": "malformed: 1 records rejected, 1 attributes ignored"}
    assert daemon.view("p")["totals"]["tool_calls"] == 1
    assert "otlp_malformed" in daemon.log.read_text()
    assert "records from otel" in cli("status", "-c", daemon.config).stdout
    body = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}, {}]}]}]).SerializeToString()
    for answer in (export(daemon.grpc, body), daemon.http.post("/v1/traces", content=body, headers=PROTOBUF).content):
        assert ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans == 2


def test_what_cannot_be_decoded_is_refused_for_good(daemon):
    for body in (b"{CANARY", b"[]", b'{"resourceSpans": 1}', b"[" * 100_000):
        reply = daemon.http.post("/v1/traces", content=body, headers=JSON)
        assert (reply.status_code, reply.json()["code"]) == (400, 3)
    reply = daemon.http.post("/v1/logs", content=b"\x0a\xff", headers=PROTOBUF)
    assert (reply.status_code, reply.headers["content-type"]) == (400, PROTOBUF["content-type"])
    assert reply.content.startswith(b"\x08\x03\x12") and b"not an OTLP/protobuf logs request" in reply.content
    assert daemon.http.post("/v1/traces", content=b"{}", headers={"content-type": "text/plain"}).status_code == 415
    assert export(daemon.grpc, b"\x0a\xff") == grpc.StatusCode.INVALID_ARGUMENT


def test_the_limit_is_64_mib_after_decompression(daemon):
    large = ExportTraceServiceRequest(resource_spans=[{"schema_url": "x" * (8 << 20)}]).SerializeToString()
    assert daemon.http.post("/v1/traces", content=large, headers=PROTOBUF).status_code == 200
    assert export(daemon.grpc, large) == b""
    too_large, headers = bytes((64 << 20) + 1), PROTOBUF | {"content-encoding": "gzip"}
    assert daemon.http.post("/v1/traces", content=gzip.compress(too_large, 1), headers=headers).status_code == 413
    assert export(daemon.grpc, too_large) == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_both_transports_need_the_token(daemon):
    assert daemon.http.post("/v1/traces", json={}, headers={"authorization": "Bearer no"}).status_code == 401
    assert {export(daemon.grpc, b"", token=token) for token in ("", "no")} == {grpc.StatusCode.UNAUTHENTICATED}


def test_a_trace_file_can_be_posted_and_explained(daemon, captures, cli):
    body = (captures("graph_tool_call-error").folder / "trace.json").read_bytes()
    assert daemon.http.post("/v1/graph-tool-call/traces", content=body[:500]).status_code == 400
    run = daemon.http.post("/v1/graph-tool-call/traces", content=body).json()["run"]
    shown = cli("explain", run, "-c", daemon.config).stdout
    for text in ("is failed", "its plan was aborted", "retrieval", "91.5 ms", "retrieval.seed_match", "plan.aborted"):
        assert text in shown


class Stalled:
    """A daemon without `auth` whose commits wait, and then fail."""

    def __init__(self, grpc=None):
        self.otel = Otel("otel", OtelSettings(grpc=grpc), Redactor(b""))
        self.adapters, self.read_body, self.reports = {"otel": self.otel}, read_body, asyncio.Queue()
        self.entered, self.released = asyncio.Event(), asyncio.Event()

    def is_local(self, _):
        return True

    def takes_token(self, _):
        return None

    async def report(self, _, error):
        self.reports.put_nowait(error)

    async def accept(self, *_, **__):
        self.entered.set()
        await self.released.wait()
        raise UnavailableError("watchd cannot commit")


def test_a_backlog_or_a_failed_commit_asks_the_sender_to_try_again(monkeypatch, captures):
    body = captures("openai_agents-working").requests[0][2]
    monkeypatch.setattr(receiver, "MAX_PENDING", len(body))

    async def scene():
        intake = Stalled(address := f"127.0.0.1:{free_port()}")
        listening = asyncio.create_task(intake.otel.listen(intake))
        transport = httpx.ASGITransport(Starlette(routes=intake.otel.routes(intake)))
        async with httpx.AsyncClient(transport=transport, base_url="http://watchd", headers=PROTOBUF) as client:
            held = asyncio.create_task(client.post("/v1/traces", content=body))
            await intake.entered.wait()
            replies = [await client.post("/v1/traces", content=body)]
            assert await asyncio.to_thread(export, address, body) == grpc.StatusCode.UNAVAILABLE
            intake.released.set()
            replies += [await held, await client.post("/v1/traces", content=body)]
        listening.cancel()
        await asyncio.wait([listening])
        assert [(each.status_code, each.headers["retry-after"]) for each in replies] == [(503, "2")] * 3
        assert [b"overloaded" in each.content for each in replies] == [True, False, False]

    asyncio.run(scene())


def test_grpc_stays_on_loopback_without_auth(monkeypatch):
    monkeypatch.setattr(grpc.aio, "server", lambda **_: pytest.fail("it made a server"))

    async def scene():
        intake = Stalled("0.0.0.0:7317")
        await intake.otel.listen(intake)
        assert "until the config has `auth`" in intake.reports.get_nowait()

    asyncio.run(scene())


def test_grpc_reports_a_port_in_use_and_takes_it_once_it_is_free(monkeypatch):
    monkeypatch.setattr(over_grpc, "_RETRY_S", 0.01)

    async def scene():
        with socket.create_server(("127.0.0.1", 0)) as taken:
            intake = Stalled(f"127.0.0.1:{taken.getsockname()[1]}")
            listening = asyncio.create_task(intake.otel.listen(intake))
            assert "cannot listen" in await intake.reports.get()
        while await asyncio.wait_for(intake.reports.get(), 30):
            pass
        listening.cancel()
        await asyncio.wait([listening])

    asyncio.run(scene())


def test_loading_the_adapters_imports_none_of_the_heavy_libraries():
    code = "import sys, watchd.adapter as a; a.adapter_classes(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"grpc", "google.protobuf", "genai_prices"}.isdisjoint(loaded)
