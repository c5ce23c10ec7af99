"""How `watchd run` gives agents their hooks. The integration tests try the same with the real programs."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from watchd.adapters.claude_code import launch as claude_launch
from watchd.adapters.codex import launch as codex_launch
from watchd.adapters.codex import trust

from tests.live import Receiver
from watchd.adapter import Endpoint, HookAdapter, Launch, Redactor, adapter_classes, launching
from watchd.adapter.flags import stored_flags

ENDPOINT, DAEMON = Endpoint("http://127.0.0.1:1", "secret-token"), Endpoint("http://127.0.0.1:2", "other-token")
RUNTIMES = {"claude": "claude_code", "codex": "codex", "gemini": "gemini"}
each_program = pytest.mark.parametrize("program", RUNTIMES)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    Path.home().mkdir()

    def call(*command, env=None, endpoint=ENDPOINT, run="r1", **options):
        options = {"folder": Path(tempfile.mkdtemp(" it's", dir=tmp_path)), "apart": True} | options
        launch = Launch(list(command), os.environ | (env or {}), endpoint, run, None, **options)
        launching.prepare(launch)
        return launch

    return call


def write(path, content):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def connect(program, endpoint):
    adapter = adapter_classes()[RUNTIMES[program]](RUNTIMES[program], None, Redactor(b""))
    adapter.command = ["true"]
    list(adapter.connect(endpoint, None))
    return adapter._installed()


def hooks_of(launch):
    if launch.program == "codex":
        [flag] = [word for word in launch.command if word.startswith("--config=hooks=")]
        return tomllib.loads(flag.removeprefix("--config="))["hooks"]
    if launch.program == "gemini":
        return json.loads(Path(launch.env["GEMINI_CLI_HOME"], ".gemini/settings.json").read_text())["hooks"]
    return json.loads(Path(launch.env["CLAUDE_CODE_PLUGIN_DIRS"].split(":")[-1], "hooks/hooks.json").read_text())[
        "hooks"
    ]


def stop_hook(launch):
    return hooks_of(launch)["AfterAgent" if launch.program == "gemini" else "Stop"][-1]["hooks"][0]


@each_program
def test_the_stop_hook_outlasts_the_hold_and_no_command_line_has_the_token(prepare, program):
    launch = prepare(f"/opt/bin/{program}", "exec", hold_s=1800)
    assert stop_hook(launch)["timeout"] > 1800 * (1000 if program == "gemini" else 1)
    assert ENDPOINT.token not in f"{launch.command} {hooks_of(launch)}"
    assert (launch.notes, launch.command[0]) == ([], f"/opt/bin/{program}")


@each_program
def test_without_a_folder_the_command_is_as_given(prepare, program):
    launch = prepare(program, "-p", "Hi", folder=None, apart=False)
    assert (launch.command, launch.env[f"WATCHD_{program.upper()}_RUN"]) == ([program, "-p", "Hi"], "whole:r1")


@each_program
def test_of_nested_runs_only_the_innermost_with_hooks_is_told(prepare, program):
    receiver = Receiver()
    outer = prepare(program, "exec", endpoint=(endpoint := Endpoint(receiver.url, "outer")))
    inner = prepare(program, "exec", env=outer.env, endpoint=Endpoint(f"{receiver.url}/inner", "inner"), run="a:b")
    plain = prepare(program, env=outer.env, endpoint=endpoint, run="plain", folder=None, apart=False)
    elsewhere = prepare(program, env=outer.env, folder=None, apart=False)
    for launch in (outer, inner, plain, elsewhere):
        for hook in (stop_hook(outer), stop_hook(inner)):
            subprocess.run(hook["command"], shell=True, input=b"{}", env=launch.env, check=True)
    receiver.close()
    sent = [(headers["authorization"], headers["x-watchd-wrapping"]) for _, headers, _ in receiver.requests]
    assert sent == [("Bearer outer", "whole:r1"), ("Bearer inner", "whole:a:b"), ("Bearer outer", "whole:plain")]
    variable = f"WATCHD_{program.upper()}_RUN"
    assert (plain.env[variable], elsewhere.env[variable]) == ("apart:whole:plain", "whole:r1")
    assert inner.env["OTEL_EXPORTER_OTLP_ENDPOINT"] == f"{receiver.url}/inner"


@each_program
def test_the_daemons_own_run_gets_hooks_only_where_those_of_connect_will_not_do(prepare, program):
    def mark(**options):
        launch = prepare(program, "exec", endpoint=DAEMON, apart=False, **options)
        return launch.env[f"WATCHD_{program.upper()}_RUN"].removesuffix("whole:r1"), launch.folder.joinpath(
            RUNTIMES[program]
        ).exists()

    assert mark() == ("hooked:", True)
    connect(program, ENDPOINT)
    assert mark() == ("hooked:", True)
    installed = connect(program, DAEMON)
    if program == "codex":
        assert mark() == ("hooked:", True)
        hooks = {event: its[0]["hooks"][0] for event, its in installed.read()["hooks"].items()}
        state = {trust.key_of(str(installed.path), it, 0): trust.hash_of(it, hook) for it, hook in hooks.items()}
        write("~/.codex/config.toml", "".join(f'hooks.state."{k}".trusted_hash = "{v}"\n' for k, v in state.items()))
    assert mark() == ("", False)
    assert mark(hold_s=600) == ("hooked:", True)


@pytest.mark.parametrize("mark", ["apart:", "hooked:"])
def test_the_daemon_drops_a_hook_with_a_mark(live, mark):
    daemon = live()
    for session, wrapping in (("s1", f"{mark}whole:r1"), ("s2", "whole:r2")):
        payload = {"session_id": session, "hook_event_name": "SessionStart"}
        assert daemon.http.post("/v1/codex/hooks", json=payload, headers={"x-watchd-wrapping": wrapping}).is_success
    assert [each["run"] for each in daemon.http.get("/v1/runs").json()["runs"]] == ["r2"]


def test_a_resume_keeps_the_users_flags_and_none_of_the_runs(prepare):
    flags = ["--plugin-dir", "mine", "--model", "m"]
    route = claude_launch.resume_route("sdk-cli", prepare("claude", "-p", "Hi", *flags).command[1:])
    assert stored_flags(route) == flags
    route = codex_launch.resume_route(prepare("codex", "exec", "-c", "model=m", "Hi").command[1:])
    assert stored_flags(route) == ["-c", "model=m"]


@pytest.mark.parametrize("form", [["-c", "{}"], ["--config", "{}"], ["--config={}"], ["-c{}"]])
def test_codex_keeps_a_hook_of_the_command_line_in_its_place_and_untrusted(prepare, form):
    theirs = [word.format('hooks.Stop=[{hooks=[{type="command",command="mine"}]}]') for word in form]
    launch = prepare("codex", "-c", "model=m", "exec", *theirs, "--", "-c")
    assert launch.command[:-3] + launch.command[-2:] == ["codex", "-c", "model=m", "exec", *theirs, "--", "-c"]
    hooks = hooks_of(launch)
    assert hooks["Stop"][0]["hooks"][0]["command"] == "mine"
    assert [key[-8:] for key in hooks["state"] if ":stop:" in key] == ["stop:1:0"]


@pytest.mark.parametrize(
    ("arguments", "alone"),
    [([], True), (["Fix it"], True), (["resume"], True), (["exec", "Fix it"], False), (["login"], False)],
)
def test_a_codex_window_does_not_use_the_shared_server(prepare, arguments, alone):
    assert ("--no-daemon" in prepare("codex", *arguments).command) == alone


def test_geminis_home_has_all_of_the_users_and_its_sessions_outlast_the_run(prepare):
    write("~/.gemini/settings.json", settings := '// mine\n{"hooks": {"AfterAgent": [{"hooks": []}]}}')
    write("~/.gemini/oauth_creds.json", "login")
    write("~/.env", "A=1")
    launch = prepare("gemini")
    home = Path(launch.env["GEMINI_CLI_HOME"])
    assert [(home / name).read_text() for name in (".env", ".gemini/oauth_creds.json")] == ["A=1", "login"]
    assert (home / ".gemini/tmp").resolve(strict=True) == Path.home() / ".gemini/tmp"
    assert (len(hooks_of(launch)["AfterAgent"]), (Path.home() / ".gemini/settings.json").read_text()) == (2, settings)


def test_claudes_telemetry_goes_to_the_run_unless_the_user_has_their_own(prepare):
    def telemetry(*flags, **options):
        given = [it[11:] for it in prepare("claude", *flags, **options).command if it.startswith("--settings=/")]
        return given and json.loads(Path(given[0]).read_text())["env"]["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"]

    assert telemetry() == telemetry(env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:7318"}) != []
    assert telemetry(env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:3"}) == telemetry("--settings=a.json") == []
    connect("claude", DAEMON)
    assert telemetry() == f"{ENDPOINT.url}/v1/logs"


@pytest.mark.parametrize(
    ("command", "files", "env", "words"),
    [
        ("claude", {}, {"PATH": "/nowhere"}, "needs curl"),
        ("claude --bare", {}, {}, "--bare switches hooks off"),
        ("claude", {".claude/settings.json": {"disableAllHooks": True}}, {}, "disableAllHooks"),
        ("codex exec", {"~/.codex/config.toml": "features.hooks = false"}, {}, "switched off"),
        ("codex exec --disable hooks", {}, {}, "switched off"),
        ("codex exec --cloud", {}, {}, "another server"),
        ("codex exec -c hooks=5", {}, {}, "could not be used"),
        ("gemini", {"~/.gemini/settings.json": {"hooksConfig": {"enabled": False}}}, {}, "hooksConfig.enabled"),
        ("gemini", {"~/.gemini/settings.json": "{"}, {}, "not valid JSON"),
        ("gemini -s", {}, {}, "sandbox"),
        ("gemini", {".gemini/settings.json": {"tools": {"sandbox": "docker"}}}, {}, "sandbox"),
        ("gemini", {}, {"GEMINI_CLI_TRUST_WORKSPACE": ""}, "does not trust this folder"),
        ("timeout 60 /bin/codex exec", {}, {}, "does not begin with `codex`"),
    ],
)
def test_what_stands_in_the_way_of_a_nudge_gets_one_note(prepare, command, files, env, words):
    for path, content in files.items():
        write(path, content)
    [note] = prepare(*command.split(), env=env).notes
    assert words in note
    assert prepare("make", env=env).notes == []


def test_a_runtime_that_takes_no_hooks_for_one_run_gets_a_note(prepare, monkeypatch):
    class Robot(HookAdapter):
        title, program, settings_file, hooks = "Robot", "robot", "~/.robot/hooks.json", {"turnEnded": "stop"}

    monkeypatch.setattr(launching, "adapter_classes", lambda: {"robot": Robot})
    launch = prepare("robot", "go")
    assert (launch.command, launch.notes) == (
        ["robot", "go"],
        ["Robot gets no nudge, as it takes no hooks for one run."],
    )


def test_preparing_and_routing_import_nothing_heavy(tmp_path):
    script = """
import pathlib, sys, types
from watchd.adapter import Endpoint, Launch, Redactor, adapter_classes, launching
launching.prepare(Launch(["true"], {}, Endpoint("http://127.0.0.1:1", None), "r1", None, pathlib.Path.cwd()))
adapters = {name: each(name, None, Redactor(b"")) for name, each in adapter_classes().items()}
for each in adapters.values():
    each.routes(types.SimpleNamespace(adapters=adapters))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert not {"google.protobuf", "grpc", "genai_prices", "json5", "httpx", "aiomqtt", "sqlalchemy"} & set(loaded)
