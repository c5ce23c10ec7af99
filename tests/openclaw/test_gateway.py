"""The gateway's health, the calls that deliver a message, and the commands `connect` and `scan`."""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from watchd.adapters.openclaw.config import OpenClawConfig
from watchd.adapters.openclaw.gateway import Gateway

from tests.openclaw.home import AGENT_DB, STATE_DB, TASK, says, unpack, user
from watchd.adapter import Message
from watchd.events import Event
from watchd.system.httpclient import Http

# Stands in for `openclaw`: notes each call, and gives the reply that it was told to.
PROGRAM = """
import json, os, sys
with open("calls", "a") as calls:
    print(json.dumps([sys.argv[3], json.loads(sys.argv[5]), os.environ["OPENCLAW_STATE_DIR"]]), file=calls)
print(os.environ["REPLY"] or sys.exit(1))
"""
KEY = "agent:main:job"
MESSAGE = ["agent", {"sessionKey": KEY, "message": "[watchd] Go on.", "idempotencyKey": "watchd-i1"}]
ABORT = ["sessions.abort", {"key": KEY, "runId": "run-loop-job"}]


def with_program(claw, reply='{"status": "aborted"}', task=TASK):
    source = {"home": "claw", "log": "logs", "command": [sys.executable, "-Sc", PROGRAM], "env": {"REPLY": reply}}
    claw.t.restart(task, f"sources: {json.dumps({'openclaw': source})}")
    return claw


def push(claw, kind, run=None):
    asyncio.run(claw.adapter.push({"agent": "main"}, Message(run or claw.run()["run"], kind, "Go on.", "i1")))


def calls_made(claw):
    path = claw.path / "calls"
    made = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    assert all(home == str(claw.path) for *_, home in made)
    return [call[:2] for call in made]


@pytest.mark.parametrize(
    ("when", "kind", "expected"),
    [
        ("end", "nudge", [MESSAGE]),
        ("mid", "interrupt", [ABORT, MESSAGE]),
        ("end", "interrupt", [MESSAGE]),
        ("mid", "halt", [["sessions.abort", {"key": KEY, "runId": "watchd-i1"}]]),
    ],
)
def test_a_message_becomes_these_calls(home, when, kind, expected):
    push(claw := with_program(home("loop")).show(when), kind)
    assert calls_made(claw) == expected


@pytest.mark.parametrize("reply", ['{"status": "no-active-run"}', "not JSON", ""])
def test_no_message_follows_an_abort_that_did_not_stop_the_turn(home, reply):
    claw = with_program(home("loop"), reply).show("mid")
    with pytest.raises(OSError, match=r"did not stop|exited with 1"):
        push(claw, "interrupt")
    assert calls_made(claw) == [ABORT]


@pytest.mark.parametrize(
    ("database", "change", "why"),
    [
        (AGENT_DB, "UPDATE session_nodes SET current_session_id = 'another'", "replaced or deleted"),
        (STATE_DB, "DELETE FROM audit_events", "no audit record"),
    ],
)
def test_nothing_is_sent_unless_the_session_and_its_turn_are_certain(home, database, change, why):
    claw = with_program(home("loop")).show("mid")
    claw.sql(database, change)
    with pytest.raises(OSError, match=why):
        push(claw, "interrupt")
    assert calls_made(claw) == []


def test_a_cron_firing_is_addressed_by_its_own_key_and_id_until_its_job_fires_again(home):
    claw = with_program(home("cron"), task="match: {labels: {job: blocked}}").show("end")
    (run,) = (each["run"] for each in claw.runs() if each["task"])
    push(claw, "nudge", run)
    claw.sql(AGENT_DB, "UPDATE session_nodes SET current_session_id = 'next'")
    with pytest.raises(OSError, match="replaced"):
        push(claw, "nudge", run)
    ((_, sent),) = calls_made(claw)
    assert sent["sessionKey"].endswith(f":run:{run}") and sent["sessionId"] == run


def test_a_session_under_an_alias_has_no_route_and_spends_no_attempt(home):
    t, run = with_program(home("loop")).t, "chat-one@example.com"
    t.ingest([Event(run=run, kind="start", route={"agent": "main"}), Event(run=run, kind="claim")], "openclaw")
    assert (t.verbs(), t.trail("decision", run)) == ([], ["no_route"])


def test_watchds_own_abort_does_not_end_the_run(home, monkeypatch):
    task = TASK.replace('{nudge: "Try another way."}', '{interrupt: "Go on."}')
    claw = with_program(home("loop"), task=task).show("mid")
    monkeypatch.setattr("watchd.adapters.openclaw.gateway.time", SimpleNamespace(time=lambda: claw.t.now))
    claw.t.outcome = "pass"
    claw.wait(40)
    claw.t.decide()
    push(claw, "interrupt")
    claw.set_status("killed")
    claw.wait(10)
    claw.append(user("[watchd] Go on."), says("Done."))
    claw.set_status("done")
    claw.wait(5)
    assert [each for each in claw.states() if each != "working"] == ["stuck", "complete"]
    assert (claw.t.verbs(), claw.t.told()[-1]) == (["push"], "incident.resolved")


class Health(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.bodies.pop(0))

    def log_message(self, *_):
        pass


def test_the_gateway_is_down_after_three_answers_that_are_not_its_own(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Health)
    server.bodies = [b'{"ok": true, "status": "live"}', b"<html>", b"[]", b'{"ok": false}', b'{"ok": true}']
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    gateway = Gateway(OpenClawConfig(tmp_path, {}), f"http://127.0.0.1:{server.server_port}", ["unused"], {})

    async def check():
        http, seen = Http(), []
        for gateway.wanted in [False] + [True] * 5:
            await gateway.check(http)
            seen.append(gateway.up)
        await http.close()
        return seen

    assert asyncio.run(check()) == [None, True, None, None, False, True]
    server.shutdown()
    server.server_close()


def test_connect_prints_settings_that_are_valid(cli, tmp_path):
    home = unpack("cron/end", tmp_path / "claw")
    (home / "openclaw.json").write_text('{"gateway": {"port": 19001}, "logging": {"file": "claw.log"}}')
    output = cli("connect", "openclaw", "--home", home).output
    assert "3 sessions" in output and "blocked, http500, working" in output and ":19001" in output
    (tmp_path / "watchd.yaml").write_text("version: 1\n" + output.split("\n\n")[1])
    assert "lists it already" in cli("connect", "openclaw", "-c", "watchd.yaml").output


def test_connect_refuses_a_folder_that_is_not_a_home(cli, tmp_path):
    refused = cli("connect", "openclaw", "--home", tmp_path)
    assert refused.exit_code == 2 and "not an OpenClaw home" in refused.output


@pytest.mark.parametrize(
    ("snapshot", "pattern", "state", "alerts"),
    [
        ("loop/mid", AGENT_DB, "working", ["repeating"]),
        ("approval/mid", "agents", "waiting", []),
        ("v2026.3.24-silent-tool/end", "agents/main/sessions/*.jsonl", "ended", []),
    ],
)
def test_scan_takes_a_part_of_a_home(cli, tmp_path, snapshot, pattern, state, alerts):
    run = json.loads(cli("scan", "--json", *unpack(snapshot, tmp_path / "claw").glob(pattern)).stdout)
    *_, last = (entry for entry in run["history"] if entry["reasons"] != ["recording_stops"])
    assert (last["state"], run["alerts"]) == (state, alerts)


def test_scan_names_a_database_that_it_cannot_read(cli, tmp_path):
    (unpack("working/end", tmp_path / "claw") / AGENT_DB).write_text("nonsense" * 99)
    scanned = cli("scan", tmp_path / "claw")
    assert scanned.exit_code == 2 and "openclaw-agent.sqlite: file is not a database" in scanned.stderr
