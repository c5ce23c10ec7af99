"""OpenClaw's home, gateway, log and sessions are found where its variables and its config put them."""

import asyncio
import json
import os
import shutil
import socket
import ssl
import threading
from pathlib import Path

import pytest
import yaml
from watchd.adapters.openclaw import config
from watchd.adapters.openclaw.gateway import Gateway

from tests.openclaw.home import AGENT_DB, TASK, make_certificate, unpack


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def advice(cli):
    return yaml.safe_load(cli("connect", "openclaw").output.split("\n\n")[1])["sources"]["openclaw"]


@pytest.mark.parametrize(
    "files",
    [
        {"openclaw.json": "// mine\n{gateway: {port: 19001, tls: {enabled: true},}, logging: {file: '~/claw.log'}}"},
        {
            "openclaw.json": "{gateway: {$include: ['parts/a.json5', 'parts/b.json5']}, $include: 'parts/log.json5'}",
            "parts/a.json5": "{port: 1, tls: {enabled: true}}",
            "parts/b.json5": "{$include: 'a.json5', port: 19001, tls: {autoGenerate: true}}",
            "parts/log.json5": "{logging: {file: '${HOME}/claw.log'}}",
        },
    ],
)
def test_connect_reads_json5_with_includes(cli, user, files):
    write(home := user / ".openclaw", files)
    assert advice(cli) == {"home": str(home), "gateway": "https://127.0.0.1:19001", "log": str(user / "claw.log")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\ntoken: CANARY}", "openclaw.json: not valid JSON5, at line 2"),
        ("{$include: 'gone.json5'}", "gone.json5: No such file"),
        ("{$include: 'openclaw.json'}", "nested too deeply"),
        ("{$include: 7}", "openclaw.json: unknown format"),
    ],
)
def test_connect_guesses_no_gateway_from_a_config_that_it_cannot_read(cli, user, text, cause):
    write(user, {".openclaw/openclaw.json": text})
    refused = cli("connect", "openclaw")
    assert (refused.exit_code, cause in refused.output) == (2, True)
    assert "18789" not in refused.output and "CANARY" not in refused.output


@pytest.mark.parametrize(
    ("variables", "home", "port"),
    [
        ({}, ".openclaw", 1001),
        ({"OPENCLAW_HOME": "~/svc"}, "svc/.openclaw", 1002),
        ({"OPENCLAW_PROFILE": "work"}, ".openclaw-work", 1003),
        ({"OPENCLAW_PROFILE": "default"}, ".openclaw", 1001),
        ({"OPENCLAW_CONFIG_PATH": "~/other.json5"}, ".openclaw", 1004),
        ({"OPENCLAW_STATE_DIR": "~/svc/.openclaw", "OPENCLAW_GATEWAY_PORT": "1005"}, "svc/.openclaw", 1005),
    ],
)
def test_connect_follows_openclaws_variables_and_passes_them_on(cli, user, monkeypatch, variables, home, port):
    names = [".openclaw/openclaw.json", "svc/.openclaw/openclaw.json", ".openclaw-work/openclaw.json", "other.json5"]
    write(user, {name: f"{{gateway: {{port: {1001 + number}}}}}" for number, name in enumerate(names)})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = advice(cli)
    assert (found["home"], found["gateway"]) == (str(user / home), f"http://127.0.0.1:{port}")
    assert found.get("env", {}) == ({} if "OPENCLAW_STATE_DIR" in variables else variables)


def test_connect_says_when_a_profiles_port_is_unknown_or_a_listed_one_is_out_of_date(cli, user):
    write(user, {".openclaw-work/openclaw.json": "{}", ".openclaw/openclaw.json": "{gateway: {port: 1001}}"})
    assert "has no `gateway.port`" in cli("connect", "openclaw", "--home", user / ".openclaw-work").output
    write(user, {"c.yaml": "{version: 1, sources: {openclaw: {gateway: 'http://127.0.0.1:18789'}}}"})
    assert "config says http://127.0.0.1:1001" in cli("connect", "openclaw", "-c", user / "c.yaml").output


@pytest.mark.parametrize("place", ["openclaw", f"openclaw-{os.getuid()}", "named"])
def test_retries_are_found_in_the_log_that_openclaw_chose(home, tmp_path, monkeypatch, place):
    monkeypatch.setattr(config, "LOG_FOLDER", tmp_path / "openclaw")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    claw = home("provider-errors")
    claw.t.restart(TASK, "sources: {openclaw: {home: claw, env: {TMPDIR: '${TMPDIR}'}}}")
    claw.log = tmp_path / place / "openclaw-work-2026-12-25.log"
    claw.log.parent.mkdir()
    if place == "named":
        write(claw.path, {"openclaw.json": json.dumps({"logging": {"file": str(claw.log)}})})
    assert [run["state"] for run in claw.show("mid").runs()] == ["waiting"] * 2


def test_a_log_folder_of_another_user_is_not_read(tmp_path, monkeypatch):
    theirs = Path("/usr")
    monkeypatch.setattr(config, "LOG_FOLDER", theirs)
    if os.getuid() == theirs.stat().st_uid:
        os.chown(tmp_path, 12345, -1)
    assert theirs not in config.OpenClawConfig(tmp_path, {}).logs()


@pytest.mark.parametrize(
    ("capture", "store", "old", "new"),
    [
        ("false-done", "agents/{agentId}/sessions/sessions.json", AGENT_DB, AGENT_DB),
        ("false-done", "{agentId}/sessions.json", AGENT_DB, "main/openclaw-agent.sqlite"),
        ("false-done", "all.json", AGENT_DB, "all.sqlite"),
        ("false-done", "all.json", AGENT_DB, "all.main.sqlite"),
        ("v2026.3.24-silent-tool", "{agentId}/sessions.json", "agents/main/sessions", "main"),
        ("v2026.3.24-silent-tool", "sessions.json", "agents/main/sessions/sessions.json", "sessions.json"),
    ],
)
def test_sessions_are_read_from_a_store_outside_the_home(home, cli, tmp_path, capture, store, old, new):
    claw = home(capture)
    claw.look()
    claw.put("end")
    (tmp_path / "store" / new).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(claw.path / old, tmp_path / "store" / new)
    write(claw.path, {"openclaw.json": json.dumps({"session": {"store": str(tmp_path / "store" / store)}})})
    claw.wait(5)
    assert claw.labelled(agent="main", session="job")["state"] == "false_success"
    assert json.loads(cli("scan", "--json", claw.path).stdout)["run"] == claw.run()["run"]
    write(claw.path, {"openclaw.json": "{ half written"})
    assert claw.look().errors == {}
    assert "not valid JSON5" in " ".join(asyncio.run(claw.adapter.diagnose(claw.t.now)))


def test_a_scan_of_a_home_with_no_sessions_finds_no_runs(cli, tmp_path):
    (unpack("working/end", tmp_path / "claw") / AGENT_DB).write_text("")
    assert cli("scan", tmp_path / "claw").exit_code == 2


def test_a_gateway_with_a_self_signed_certificate_is_up_until_it_stops(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(tmp_path))
    context.num_tickets = 0  # the client does not stay for them
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        url = f"https://127.0.0.1:{server.getsockname()[1]}"
        gateway = Gateway(config.OpenClawConfig(tmp_path, {}), url, ["true"], {})
        (thread := threading.Thread(target=lambda: server.accept()[0].close(), daemon=True)).start()
        assert asyncio.run(gateway.diagnose()) == []
        thread.join()
    assert "does not answer" in asyncio.run(gateway.diagnose())[0]
