"""An OpenClaw home made from captures, followed by the real adapter on a timeline.

captures.tar.xz holds recordings of OpenClaw 2026.3.24, 2026.7.35 and 2026.9.6 against a scripted model. In each,
`mid` and `end` mirror the home at one moment, with its databases as SQL, and truth.json says what really happened.
Those of subagents have a `mid` and an `end` for each of three sessions. They and those of heartbeats have their long
texts cut, and only the tables that watchd reads.
"""

import contextlib
import functools
import json
import os
import sqlite3
import subprocess
import tarfile
from datetime import UTC, datetime
from pathlib import Path

from watchd.engine import queries

AGENT_DB, STATE_DB = "agents/main/agent/openclaw-agent.sqlite", "state/openclaw.sqlite"
SOURCES = "sources: {openclaw: {home: claw, log: logs}}"
TASK = """
match: {runtime: openclaw}
window: 30s
notify_after: 10s
startup: 0s
mode: recover
outcome: [{file: report.md}]
recovery: {false_success: {nudge: "Not done."}, stuck: {nudge: "Try another way."}}
"""


@functools.cache
def captures():
    with tarfile.open(Path(__file__).with_name("captures.tar.xz")) as archive:
        return {member.name: archive.extractfile(member).read().decode() for member in archive}


def truth(capture):
    return json.loads(captures()[f"{capture}/truth.json"])


def moment(capture, what):
    return next(float(line.split()[0]) for line in truth(capture)["timeline"] if line.endswith(what))


def files(snapshot):
    return {name[len(snapshot) + 1 :]: text for name, text in captures().items() if name.startswith(f"{snapshot}/")}


def connect(path):
    db = sqlite3.connect(path, isolation_level=None)
    # OpenClaw's schema uses a function that older SQLite lacks.
    db.create_function("octet_length", 1, lambda text: text and len(text.encode()), deterministic=True)
    db.execute("PRAGMA synchronous = OFF")
    return contextlib.closing(db)


def unpack(snapshot, home, at=None):
    for name, text in files(snapshot).items():
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sql":
            path.with_suffix(".sqlite").unlink(missing_ok=True)
            with connect(path.with_suffix(".sqlite")) as db:
                db.executescript(f"BEGIN; {text} COMMIT;")
        else:
            path.write_text(text)
            os.utime(path, at and (at, at))
    return home


def make_certificate(home):
    """As the gateway makes one for itself, and where."""
    (folder := home / "gateway/tls").mkdir(parents=True)
    certificate, key = folder / "gateway-cert.pem", folder / "gateway-key.pem"
    options = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=openclaw-gateway", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", *options], check=True, capture_output=True)
    return certificate, key


class Home:
    """watchd takes its first look at an empty home, when the capture's gateway has just started."""

    def __init__(self, make_timeline, capture, task=TASK):
        self.capture, self.skipped = capture, 0
        self.t = make_timeline(task, SOURCES, start=moment(capture, "gateway ready"))
        self.path, self.log = self.t.folder / "claw", self.t.folder / "logs/openclaw-2026-12-25.log"
        self.path.mkdir()
        self.log.parent.mkdir()
        self.gateway_up = True

    @property
    def adapter(self):
        return self.t.adapters["openclaw"]

    def poll(self):
        self.adapter.gateway.up = self.gateway_up
        cursors = self.t.do(lambda engine: engine.store.key_values.read("cursors.openclaw"))
        return self.adapter.poll(cursors, self.t.now)

    def look(self):
        batch = self.poll()
        self.skipped += batch.skipped
        self.t.look(self.adapter, batch)
        return batch

    def put(self, snapshot):
        """Moves the clock to the snapshot, and the home and the log with it."""
        self.t.now = max(self.t.now, moment(self.capture, f"snapshot {snapshot}"))
        unpack(f"{self.capture}/{snapshot}", self.path, self.t.now)
        lines = captures().get(f"{self.capture}/gateway.log", "").splitlines(keepends=True)
        written = (each for each in lines if datetime.fromisoformat(json.loads(each)["time"]).timestamp() < self.t.now)
        self.write(self.log, "".join(written))

    def show(self, snapshot):
        self.look()
        self.put(snapshot)
        self.wait(5)
        return self

    def wait(self, seconds):
        """In the longest steps that the engine does not take for a suspension."""
        for elapsed in range(0, seconds, 2):
            if elapsed % 6 == 0:
                self.look()
            self.t.now += 0.99
            self.t.wait(1)

    def write(self, path, text, mode="w"):
        with path.open(mode) as file:
            file.write(text)
        os.utime(path, (self.t.now, self.t.now))

    def sql(self, name, statement, *values):
        with connect(self.path / name) as db:
            return db.execute(statement, values).fetchall()

    def append(self, *messages):
        """Adds rows, dated now, to the only transcript in the database. Text is stored as it is."""
        for message in messages:
            self.t.now += 0.01
            ((session, seq),) = self.sql(AGENT_DB, "SELECT session_id, max(seq) + 1 FROM transcript_events")
            at = datetime.fromtimestamp(self.t.now, UTC).isoformat()
            row = {"type": "message", "id": f"row-{seq}", "timestamp": at, "message": message}
            self.sql(
                AGENT_DB,
                "INSERT INTO transcript_events (session_id, seq, event_json, created_at) VALUES (?, ?, ?, 0)",
                *(session, seq, message if isinstance(message, str) else json.dumps(row)),
            )
        self.sql(AGENT_DB, "UPDATE session_windows SET transcript_updated_at = ?", int(self.t.now * 1000))

    def set_status(self, status):
        ended = None if status == "running" else int(self.t.now * 1000) + 1
        self.sql(AGENT_DB, "UPDATE session_windows SET status = ?, ended_at = ?", status, ended)

    def runs(self):
        return self.t.read(queries.list_runs, limit=100)["runs"]

    def run(self):
        (run,) = (each for each in self.runs() if not each["run"].endswith(":chores"))
        return self.t.view(run["run"])

    def labelled(self, **labels):
        runs = (self.t.read(queries.find_run, each["run"]) for each in self.runs())
        (run,) = (each for each in runs if labels.items() <= each.identity.labels.items())
        return self.t.view(run.id)

    def states(self):
        return self.t.states(self.run()["run"])


def user(text, source=None):
    provenance = {"provenance": {"kind": "internal_system", "sourceTool": source}} if source else {}
    return {"role": "user", "content": text} | provenance


def says(text, cost=0.01):
    usage = {"input": 100, "output": 10, "cost": {"total": cost}}
    return {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop", "usage": usage}


def calls(call, name="exec", **arguments):
    block = {"type": "toolCall", "id": call, "name": name, "arguments": arguments}
    return says("") | {"content": [block], "stopReason": "toolUse"}


def result(call, text, **details):
    return {"role": "toolResult", "toolCallId": call, "content": [{"type": "text", "text": text}], "details": details}
