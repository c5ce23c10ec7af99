"""Targets: what agents and their runtimes send and write."""

import contextlib
import json
import sqlite3

from watchd.adapters.claude_code.status import Host

from tests.fuzz import seeds
from tests.fuzz.mutate import NUMBERS, TEXTS, as_json, as_lines, damage, junk, mutate
from tests.fuzz.scene import NEIGHBOUR, command, running, scan
from tests.openclaw import home
from tests.sessions import playback as sessions


async def native(random, folder):
    async with running(folder) as scene:
        for number in range(5):
            events = [event | {"run": f"r{number}"} for event in seeds.some(random, seeds.EVENTS)]
            for event in mutate(random, events):
                await scene.post("/v1/events?wait=0", damage(random, as_json(random, event), 0.05))
        path = folder / "logs/agent.ndjson"
        path.write_bytes(b"\n".join([as_json(random, NEIGHBOUR)] * 2).replace(b"\n", b"\n" + _events(random)) + b"\n")
        await scene.look("native", 0)
        assert (await scene.ask("GET", "/v1/runs/neighbour")).json()["totals"]["cost_usd"] == 2
    runs = map(json.loads, command("scan", "--json", path).stdout.splitlines())
    assert next(runs)["totals"]["cost_usd"] == 2
    scan(random, path)


def _events(random):
    return as_lines(random, mutate(random, seeds.some(random, seeds.EVENTS)))


async def otlp(random, folder):
    signals, requests = zip(*seeds.otlp_requests(random), strict=True)
    requests = mutate(random, list(requests))
    async with running(folder) as scene:
        for number, (signal, request) in enumerate(zip(signals, requests, strict=False)):
            if random.random() < 0.5 and (body := seeds.as_protobuf(signal, request)):
                (folder / f"logs/{number}-{signal}.pb").write_bytes(body := damage(random, body, 0.5))
                await scene.post(f"/v1/{signal}", body, content_type="application/x-protobuf")
            else:
                await scene.post(f"/v1/{signal}", damage(random, as_json(random, request), 0.05))
    (folder / "logs/all.jsonl").write_bytes(as_lines(random, requests))
    scan(random, folder / "logs")


async def graph_tool_call(random, folder):
    name, files = f"graph_tool_call-{random.choice(['error', 'working'])}/trace", seeds.otel_files()
    async with running(folder) as scene:
        for number in range(3):
            trace = mutate(random, json.loads(files[f"{name}.json"]) | {"trace_id": f"t{number}"})
            (folder / f"logs/{number}.json").write_bytes(body := damage(random, as_json(random, trace), 0.05))
            await scene.post("/v1/graph-tool-call/traces", body)
        for request in mutate(random, list(map(json.loads, files[f"{name}.otlp.jsonl"].splitlines()))):
            await scene.post("/v1/traces", as_json(random, request))
    scan(random, folder / "logs")


async def claude_hooks(random, folder):
    headers = {"x_watchd_host": "elsewhere", "x_watchd_pid": "42", "x_watchd_entrypoint": "cli"}
    for name in random.sample(["host", "pid", "entrypoint", "task", "retry_of", "wrapping"], 2):
        headers[f"x_watchd_{name}"] = random.choice(["0", "9" * 300, "²", "whole:", "part:\x7f", "é"]).encode()
    async with running(folder) as scene:
        for hook in mutate(random, [row["hook"] for row in seeds.claude_rows(random, "hook")[:15]]):
            await scene.post("/v1/claude-code/hooks", damage(random, as_json(random, hook), 0.05), **headers)


class _EverythingLives(Host):
    """The pids in a capture must not be looked up on this machine."""

    def lives(self, pid, born):
        return True

    def launch(self, pid):
        return [], {}


async def claude_home(random, folder):
    rows = seeds.claude_rows(random, "transcript")
    for name in dict.fromkeys(row["transcript"] for row in rows):
        lines = mutate(random, [row["line"] for row in rows if row["transcript"] == name])
        path = folder / "claude/projects/p" / (random.choice(["", "", "", "\udcff", "a:b", "\x1b"]) + name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_lines(random, lines))
    (folder / "claude/sessions").mkdir()
    async with running(folder) as scene:
        scene.daemon.worker.adapters["claude_code"]._source._host = _EverythingLives()
        for status in mutate(random, [row["content"] for row in seeds.claude_rows(random, "status")[:4]]):
            path = folder / "claude/sessions" / random.choice(["1.json", "1.json", "\udcff.json"])
            path.write_bytes(damage(random, as_json(random, status), 0.05))
            await scene.look("claude_code", rows[-1]["t"])
    scan(random, folder / "claude")


async def codex_and_gemini(random, folder):
    name = random.choice(sessions.names())
    runtime = name.partition("/")[0]
    rows = sessions.load(name, folder / runtime)[1]
    for file in dict.fromkeys(row["file"] for row in rows if "file" in row):
        (path := folder / runtime / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_lines(random, mutate(random, [row["line"] for row in rows if row.get("file") == file])))
    async with running(folder) as scene:
        for hook in mutate(random, [row["hook"] for row in rows if "hook" in row][:15]):
            await scene.post(f"/v1/{runtime}/hooks", damage(random, as_json(random, hook), 0.05))
            await scene.look(runtime, rows[-1]["t"])
        await scene.look(runtime, rows[-1]["t"] + 100)
    scan(random, folder / runtime)


async def openclaw(random, folder):
    snapshots = {"/".join(name.split("/")[:2]) for name in home.captures() if name.count("/") > 1}
    capture, _, when = random.choice(sorted(snapshots)).partition("/")
    claw = home.unpack(f"{capture}/{when}", folder / "claw")
    (folder / "logs").mkdir()
    (folder / "logs/openclaw.log").write_text(home.captures().get(f"{capture}/gateway.log", ""))
    for path in sorted([*claw.rglob("*.*"), folder / "logs/openclaw.log"]):
        if path.suffix == ".sqlite":
            _mutate_tables(random, path)
        elif path.suffix == ".json" and random.random() < 0.5:
            path.write_bytes(as_json(random, mutate(random, json.loads(path.read_text()))))
        elif path.suffix in (".jsonl", ".log"):
            path.write_bytes(as_lines(random, mutate(random, list(map(json.loads, path.read_bytes().splitlines())))))
    async with running(folder) as scene:
        for later in (1, 100):
            await scene.look("openclaw", float(home.truth(capture)["timeline"][-1].split()[0]) + later)
    scan(random, claw)


def _mutate_tables(random, path):
    """SQLite keeps any value in any column, unless the schema refuses it."""
    with home.connect(path) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")]
        filled = [name for name in names if db.execute(f"SELECT 1 FROM {name}").fetchone()]
        if "transcript_events" in filled:
            rows = db.execute("SELECT event_json, rowid FROM transcript_events WHERE event_json NOT NULL").fetchall()
            for line, (_, row) in zip(mutate(random, [json.loads(text) for text, _ in rows]), rows, strict=False):
                with contextlib.suppress(sqlite3.Error):
                    text = as_json(random, line).decode()
                    db.execute("UPDATE transcript_events SET event_json = ? WHERE rowid = ?", (text, row))
        for table in filled:
            found = db.execute(f"SELECT * FROM {table}")
            for column, value in zip([each[0] for each in found.description], found.fetchall()[0], strict=True):
                if random.random() < 0.04:
                    new = random.choice([junk(random, value), junk(random, value), b"\xff", *TEXTS[2:4], NUMBERS[8]])
                    with contextlib.suppress(sqlite3.Error, OverflowError, UnicodeError):
                        db.execute(f'UPDATE {table} SET "{column}" = ?', (new,))
