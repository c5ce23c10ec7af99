"""Every adapter's captures in one shape, lists of kinds and JSON values, and the way from there back to real input."""

import base64
import json
import sqlite3
import tarfile
from contextlib import closing
from functools import partial
from pathlib import Path

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.claude_code import playback
from tests.openclaw import home as claw
from tests.otel import otlp
from tests.otel.conftest import ARCHIVE
from tests.sessions import playback as sessions

SIGNALS = {"resourceSpans": "traces", "resourceMetrics": "metrics", "resourceLogs": "logs"}
_REQUESTS = {
    "traces": ExportTraceServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "logs": ExportLogsServiceRequest,
}


def native():
    common = {"run": "5eed0000-0000-4000-8000-000000000000", "task": "job", "at": 1798216000, "retry_of": "r0"}
    events = [
        {"kind": "start", "workdir": "/srv/job", "pid": 1, "host": "elsewhere", "labels": {"team": "docs"}},
        {"kind": "turn"},
        {"kind": "heartbeat"},
        {"kind": "tool_start", "call": "c1", "name": "search", "args": {"q": "x"}},
        {"kind": "tool", "call": "c1", "name": "search", "args": {"q": "x"}, "result": "y", "ok": True},
        {"kind": "usage", "model": "m", "input_tokens": 1, "output_tokens": 1, "cost_usd": 0.1},
        {"kind": "progress", "value": 1},
        {"kind": "resume"},
        {"kind": "claim"},
        {"kind": "end", "status": "error", "reason": "exit 1"},
        {"kind": "wait", "reason": "a review", "dependency": "approval", "owner": "docs", "due": "1h"},
    ]
    return [[(each["kind"], common | each | {"id": str(number)}) for number, each in enumerate(events)]]


def _claude(make):
    names = sorted(path.name.split(".")[0] for path in (Path(playback.__file__).parent / "captures").iterdir())
    return sorted(([each for row in playback.load(name)[1] if (each := make(row))] for name in names), key=len)


def claude_hooks():
    """With the headers that the shim adds."""
    headers = {"pid": "1", "host": "elsewhere", "entrypoint": "cli", "task": "job", "retry-of": "r0", "wrapping": ""}

    def record(row):
        return "hook" in row and (row["hook"]["hook_event_name"], {"body": row["hook"], "headers": headers})

    wrapped = [[(f"wrapped {kind}", {"body": each["body"], "headers": {"wrapping": "whole:5eed0000"}})
               for kind, each in _claude(record)[-1][:4]]]  # fmt: skip
    return _claude(record) + wrapped


def claude_logs():
    def record(row):
        if "logs_base64" in row:
            return "logs", _from_protobuf("logs", base64.b64decode(row["logs_base64"]))
        return "logs" in row and ("logs", row["logs"])

    return _claude(record)


def claude_home():
    def record(row):
        if row.get("content"):
            return "status", {"@file": f"sessions/{row['status']}", "json": row["content"]}
        return "line" in row and (
            row["line"]["type"],
            {"@file": f"projects/p/{row['transcript']}", "line": row["line"]},
        )

    return _claude(record)


def _sessions(runtime, make):
    recordings = ([each for row in sessions.load(name)[1] if (each := make(row))] for name in sessions.names(runtime))
    return sorted(filter(None, recordings), key=len)


def _session_hook(row):
    return "hook" in row and (row["hook"]["hook_event_name"], {"body": row["hook"], "headers": {"task": "job"}})


def _session_line(row):
    if "file" not in row:
        return None
    payload = row["line"].get("payload", {})
    kind = [each.get("type") for each in (row["line"], payload, payload.get("item", {}))]
    return str(kind), {"@file": row["file"].removesuffix("l") + "l", "line": row["line"]}


codex_hooks, gemini_hooks = (partial(_sessions, runtime, _session_hook) for runtime in ("codex", "gemini"))
codex_home, gemini_home = (partial(_sessions, runtime, _session_line) for runtime in ("codex", "gemini"))


def _recode_ids(node, recode):
    if isinstance(node, list):
        return [_recode_ids(each, recode) for each in node]
    if not isinstance(node, dict):
        return node
    ids = ("traceId", "spanId", "parentSpanId")
    return {key: recode(value) if key in ids else _recode_ids(value, recode) for key, value in node.items()}


def _from_protobuf(signal, body):
    request = json_format.MessageToDict(_REQUESTS[signal].FromString(body), use_integers_for_enums=True)
    return _recode_ids(request, lambda text: base64.b64decode(text).hex())


def to_protobuf(signal, request):
    """None if what was planted has no place in protobuf."""
    try:
        recoded = _recode_ids(request, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
        return json_format.ParseDict(recoded, _REQUESTS[signal](), ignore_unknown_fields=True).SerializeToString()
    except (ValueError, json_format.ParseError):
        return None


def _otel_files():
    with tarfile.open(ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def otel():
    """A request's kind names its framework, and whether it shows a failure, which is read from other fields."""
    recordings = {}
    for path, body in _otel_files().items():
        capture, _, name = path.partition("/")
        if name[0].isdigit() and not capture.endswith(("loop", "widelimit")):  # these only repeat their fields
            signal = name[3:].partition(".")[0]
            request = _from_protobuf(signal, body) if name.endswith(".pb") else json.loads(body)
            kind = f"{capture.partition('-')[0]} {capture.endswith('error')}" if signal == "traces" else signal
            recordings.setdefault(capture, []).append((kind, request))
    return [*sorted(recordings.values(), key=lambda each: len(str(each))), _declarations()]


def _declarations():
    wait = {"watchd.wait": "a review", "watchd.wait.dependency": "input", "watchd.wait.owner": "docs"}
    facts = wait | {"watchd.wait.due": "1h", "watchd.progress": 1, "watchd.resume": True, "watchd.claim": True}
    run = {"watchd.run.id": "5eed0000", "watchd.task": "job", "watchd.retry_of": "r0"}
    resource = run | {"host.name": "elsewhere", "process.pid": 1, "service.name": "agent"}
    spans = otlp.chat(1, facts | run), otlp.root(2)
    requests = otlp.traces(*spans, resource=resource), otlp.logs(3, facts | run), otlp.metrics(4, resource)
    return [("declared", request) for request in requests]


def graph_tool_call():
    return [[(path, json.loads(body))] for path, body in _otel_files().items() if path.endswith("trace.json")]


def openclaw():
    snapshots = {"/".join(name.split("/")[:2]) for name in claw.captures() if name.count("/") > 1}
    return sorted((list(_openclaw_records(each)) for each in sorted(snapshots)), key=len)


def _openclaw_records(snapshot):
    for name, text in claw.files(snapshot).items():
        if name.endswith(".sql"):
            yield from _rows(f"{name}ite", text)
        elif name.endswith(".json"):
            yield Path(name).name, {"@file": name, "json": _unkeyed(json.loads(text))}
        elif "trajectory" not in name:  # watchd opens no file of this name
            yield from ((_role(line), {"@file": name, "line": line}) for line in map(json.loads, text.splitlines()))
    for line in claw.captures().get(f"{snapshot.partition('/')[0]}/gateway.log", "").splitlines():
        if "embedded_run_agent_end" in line or "same-model retry" in line:
            yield "log", {"@file": "logs/openclaw.log", "line": json.loads(line)}


def _unkeyed(content):
    """The index is keyed by session key, which must be a field like any other."""
    is_index = all(key.startswith("agent:") for key in content)
    return [{"session_key": key, "entry": entry} for key, entry in content.items()] if is_index else content


def _role(line):
    message = line.get("message") if isinstance(line, dict) else None
    return f"{message['role']} {message.get('stopReason')}" if isinstance(message, dict) else "row"


def _rows(file, dump):
    with claw.connect(":memory:") as db:
        db.executescript(dump)
        db.row_factory = sqlite3.Row
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"):
            rows = db.execute(f"SELECT * FROM {table}")
            yield "table", {"@file": file, "@table": table, "@columns": " ".join(each[0] for each in rows.description)}
            for row in rows:
                cells = {name: _cell(row[name]) for name in row.keys() if isinstance(row[name], str | int | float)}  # noqa: SIM118
                yield f"{table} {_role(cells.get('event_json'))}", {"@file": file, "@table": table, "row": cells}


def _cell(value):
    try:
        return json.loads(value) if value.startswith("{") else value
    except (AttributeError, ValueError):
        return value


def write_home(home, records):
    lines, tables = {}, {}
    for _, record in records:
        path = home / record["@file"]
        if "@table" in record:
            columns, rows = tables.setdefault(path, {}).setdefault(record["@table"], ([], []))
            columns += record.get("@columns", "").split()
            rows += [record["row"]] if "row" in record else []
        elif "line" in record:
            lines.setdefault(path, []).append(record["line"])
        elif isinstance(content := record["json"], list):
            lines[path] = [{each["session_key"]: each["entry"] for each in content}]
        else:
            lines[path] = [content]
    for path in [*lines, *tables]:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, each in lines.items():
        path.write_text("".join(json.dumps(line) + "\n" for line in each))
    for path, each in tables.items():
        _write_database(path, each)


def _write_database(path, tables):
    """Without OpenClaw's constraints, which would refuse some of what is planted."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN")
        for table, (columns, rows) in tables.items():
            db.execute(f"CREATE TABLE {table} ({', '.join(map(json.dumps, columns))})")
            values = [[json.dumps(v) if isinstance(v, dict) else v for v in map(row.get, columns)] for row in rows]
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)


def stages(variant):
    """The home just after the first planted record was written, and at its end."""

    def grows(record):
        return "line" in record or "json" in record or ("row" in record and record["@table"] == "transcript_events")

    early = [each for index, each in enumerate(variant.records) if index <= variant.first or not grows(each[1])]
    return [early, variant.records] if len(early) < len(variant.records) else [early]
