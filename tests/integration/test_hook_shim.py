"""The installed hook command, with real curl and a real daemon."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

CONFIG = """
auth: {ingest_token: ingest-token, operators: {oncall: operator-token}}
tasks:
  größe:
    mode: recover
    outcome: [{command: [sh, -c, "sleep 2; exit 1"]}]
    recovery: {false_success: {nudge: 'Say "no" to 100% of $HOME\\n'}}
"""


@pytest.fixture
def hook(live, tmp_path):
    daemon = live(CONFIG, token="operator-token")
    home = tmp_path / "it's a home"
    assert daemon.cli("connect", "claude-code", "--home", home).returncode == 0
    command = json.loads((home / "settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]

    def call(name, entrypoint="sdk-cli", **fields):
        payload = json.dumps({"session_id": "s1", "hook_event_name": name, "cwd": "/"} | fields)
        env = daemon.env | {"WATCHD_TASK": "größe", "CLAUDE_CODE_ENTRYPOINT": entrypoint}
        result = subprocess.run(command, shell=True, input=payload, env=env, capture_output=True, text=True, timeout=30)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    call.daemon, call.home = daemon, home
    return call


@pytest.mark.parametrize("release", [None, "0.1.0"])
def test_a_stop_is_held_through_a_slow_check_and_gets_the_nudge_as_it_was_written(hook, release):
    if release:
        (hook.home / "watchd/hook.sh").write_text(Path(__file__).with_name(f"hook-{release}.sh").read_text())
    assert hook("UserPromptSubmit", prompt="Hello") == ""
    answer = json.loads(hook("Stop"))["hookSpecificOutput"]
    assert answer == {"hookEventName": "Stop", "additionalContext": '[watchd] Say "no" to 100% of $HOME\\n'}
    assert hook("Stop", stop_hook_active=True) == ""


def test_a_permission_prompt_gets_no_answer(hook):
    assert hook("PermissionRequest", "cli", tool_name="Bash") == ""
    assert hook.daemon.view("s1")["state"] == "waiting"


def test_an_unknown_or_misshapen_hook_is_skipped_and_counted(hook):
    assert hook("SomethingNew") == hook("PostToolBatch", tool_calls=5) == ""
    assert hook.daemon.http.get("/v1/status").json()["skipped"] == {"claude_code": 2}


@pytest.mark.parametrize("fault", ["down", "hung", "wrong token", "script missing"])
def test_whatever_is_broken_the_hook_is_silent_and_exits_0(hook, fault):
    if fault in ("down", "hung"):
        hook.daemon.process.send_signal(signal.SIGKILL if fault == "down" else signal.SIGSTOP)
    elif fault == "wrong token":
        hook.daemon.cli("connect", "claude-code", "--home", hook.home, "--token", "wrong")
    else:
        (hook.home / "watchd/hook.sh").unlink()
    assert hook("Stop") == ""
