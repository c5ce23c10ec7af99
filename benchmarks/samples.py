"""Synthetic spans, hooks and transcripts, the same in every run of the benchmarks but for their dates."""

import json
import random
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from watchd.units import timestamp

BATCH, RUNS = 512, 200
_TOOLS = ("Read", "Grep", "Bash", "Edit")
_FIELDS = {str: "string_value", int: "int_value", float: "double_value"}
_SOURCE = "".join(path.read_text() for path in sorted(Path(json.__file__).parent.glob("*.py")))
_RESULT_SIZES = (60, 60, 200, 200, 500, 1000, 2000, 4000, 8000, 16000)


def span_batches(count: int, *, runs: int = RUNS, seed: int = 0) -> list[bytes]:
    """Model and tool spans of 15 attributes, from runs that take turns."""
    rng, batches = random.Random(seed), []
    traces = [random.Random(run).randbytes(16) for run in range(runs)]
    for first in range(0, count * BATCH, BATCH):
        export = ExportTraceServiceRequest()
        group = export.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = "bench"
        spans = group.scope_spans.add().spans
        for number in range(first, first + BATCH):
            (step, run), now = divmod(number, runs), time.time_ns()
            span = spans.add(trace_id=traces[run], span_id=rng.randbytes(8), parent_span_id=b"the root")
            span.name, span.start_time_unix_nano, span.end_time_unix_nano = "step", now - 10**9, now
            span.status.code = 2 if rng.random() < 0.02 else 0
            for key, value in _attributes(rng, run, tool=step % 2 == 1).items():
                setattr(span.attributes.add(key=key).value, _FIELDS[type(value)], value)
        batches.append(export.SerializeToString())
    return batches


def _attributes(rng: random.Random, run: int, *, tool: bool) -> dict[str, Any]:
    own: dict[str, Any] = {
        "operation.name": "execute_tool" if tool else "chat",
        "conversation.id": f"run-{run}",
        "agent.id": f"coder-{run % 7}",
        "agent.name": "coder",
        "provider.name": "anthropic",
        "request.model": "claude-sonnet-4-5",
    }
    if tool:
        own |= {"tool.name": rng.choice(_TOOLS), "tool.type": "function", "tool.description": "Acts on the checkout."}
        own |= {"tool.call.id": rng.randbytes(15).hex(), "tool.call.result": rng.randbytes(32).hex()}
        own |= {"tool.call.arguments": json.dumps({"path": f"lib/part{rng.randrange(999)}.py"}), "tool.version": 1}
    else:
        own |= {"request.max_tokens": 8192, "request.temperature": 0.5, "response.id": rng.randbytes(14).hex()}
        own |= {"response.model": "claude-sonnet-4-5-20250929", "usage.input_tokens": rng.randrange(3000, 50000)}
        own |= {"usage.output_tokens": rng.randrange(1, 999), "usage.cache_read.input_tokens": rng.randrange(3000)}
    return {f"gen_ai.{key}": value for key, value in own.items()} | {"server.address": "llm.test", "server.port": 443}


def _output(rng: random.Random, size: int) -> str:
    start = rng.randrange(len(_SOURCE) - size)
    return _SOURCE[start : start + size]


def hook(session: str, number: int) -> bytes:
    """A finished tool call, of about 600 bytes."""
    payload = {
        "session_id": session,
        "transcript_path": f"/srv/agent/.claude/projects/-srv-repo/{session}.jsonl",
        "cwd": "/srv/repo",
        "hook_event_name": "PostToolUse",
        "tool_name": "Read",
        "tool_use_id": f"toolu_{number:024}",
        "tool_input": {"file_path": f"/srv/repo/part{number}.py"},
        "tool_response": {"type": "text", "content": _output(random.Random(number), 250)},
    }
    return json.dumps(payload).encode()


def write_transcripts(home: Path, count: int, *, steps: int) -> None:
    for number in range(count):
        rng = random.Random(number)
        session, folder = str(uuid.UUID(int=rng.getrandbits(128))), home / "projects" / f"-srv-repo{number % 50}"
        folder.mkdir(parents=True, exist_ok=True)
        common = {"isSidechain": False, "userType": "external", "entrypoint": "cli", "cwd": "/srv/repo"}
        common |= {"sessionId": session, "version": "2.1.358", "gitBranch": "main", "parentUuid": None}
        with (folder / f"{session}.jsonl").open("w") as file:
            for line, row in enumerate(_rows(rng, steps)):
                own = {"uuid": str(uuid.UUID(int=rng.getrandbits(128))), "timestamp": timestamp(1.7e9 + 3 * line)}
                print(json.dumps(common | row | own, separators=(",", ":")), file=file)
                common["parentUuid"] = own["uuid"]


def _rows(rng: random.Random, steps: int) -> Iterator[dict[str, Any]]:
    """Each step is a remark, a call and its result, which Claude Code writes twice in one line."""
    for step in range(steps):
        name, output = rng.randbytes(12).hex(), _output(rng, rng.choice(_RESULT_SIZES))
        if step % 25 == 0:
            yield {"type": "user", "promptId": name, "message": {"role": "user", "content": "Fix the next test."}}
        usage = {"input_tokens": 9, "cache_creation_input_tokens": 400, "cache_read_input_tokens": 30000}
        usage |= {"output_tokens": 200, "service_tier": "standard"}
        message = {"id": f"msg_{name}", "role": "assistant", "model": "claude-sonnet-4-5", "stop_reason": "tool_use"}
        call = {"type": "tool_use", "id": f"toolu_{name}", "name": rng.choice(_TOOLS), "input": {"path": name}}
        for block in ({"type": "text", "text": _output(rng, 300)}, call):
            whole = message | {"content": [block], "usage": usage}
            yield {"type": "assistant", "requestId": f"req_{name}", "message": whole}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        yield {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": {"stdout": output}}
