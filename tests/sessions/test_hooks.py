"""Hooks and command lines that no recording has, written by a model from the recorded ones."""

import json
import os
import shlex
import subprocess

import pytest

from tests.hooks import hook_of
from tests.tasks import OUT, RECOVER, recovery
from watchd.adapter import RunFacts
from watchd.adapter import hook_adapter as shared
from watchd.adapter.wrapping import unless_nested
from watchd.events import NO_RESUME

NATIVE = "/opt/codex/vendor/bin/codex"
NODE = ["/usr/bin/node", "--max-old-space-size=9", "/usr/bin/gemini"]


@pytest.fixture
def send(timeline, monkeypatch):
    """Sends a hook from a process with that command line, and returns the hook and its events."""
    t = timeline("match: {}\noutcome: [{file: /report.md}]")

    def call(runtime, command, name, task=None, **fields):
        monkeypatch.setattr(shared, "command_line", lambda _: command)
        hook = hook_of({"session_id": "r1", "hook_event_name": name} | fields, pid=2**30, local=True, task=task)
        t.adapters[runtime]._identify(hook)
        events = t.adapters[runtime]._translate(hook)
        events[0].born = 1.0
        t.ingest(events, runtime)
        return hook, events

    call.t = t
    return call


@pytest.mark.parametrize(
    ("runtime", "command", "interactive", "has_pid"),
    [
        ("codex", [NATIVE, "exec", "Fix it"], False, True),
        ("codex", ["codex-x86_64-unknown-linux-musl", "-m", "o9", "e", "Fix it"], False, True),
        ("codex", [NATIVE, "-p", "exec", "--no-daemon"], True, True),
        ("codex", [NATIVE, "resume", "1234", "review"], True, True),
        ("codex", [NATIVE, "app-server", "--listen", "unix://", "--managed-daemon"], True, False),
        ("codex", [NATIVE, "exec", "-C", "api-server"], False, True),
        ("codex", ["/usr/bin/tmux"], True, False),
        ("gemini", [*NODE, "--prompt=Fix it"], False, True),
        ("gemini", [*NODE, "-i", "Fix it"], True, True),
        ("gemini", NODE, True, True),
        ("gemini", ["python", "gemini-report.py"], True, False),
    ],
)
def test_the_command_line_says_whether_a_person_is_there_and_whether_the_process_is_the_runs(
    send, runtime, command, interactive, has_pid
):
    start = send(runtime, command, "SessionStart")[1][0]
    assert (start.interactive, start.pid is not None) == (interactive, has_pid)


def test_the_task_of_the_window_that_started_codexs_server_is_not_every_windows(send):
    _, events = send("codex", [NATIVE, "app-server"], "UserPromptSubmit", task="first", prompt="Hello")
    assert {event.task for event in events} == {None}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("codex exec --json -s read-only -C /x Hi", "codex exec -s read-only resume -- r1"),
        ("codex exec -c sandbox_mode=read-only resume r1 Hi", "codex exec -c sandbox_mode=read-only resume -- r1"),
        ("codex exec -c developer_instructions=Hi", "a setting given with -c may be private"),
        ("codex exec --brand-new Hi", "it had the flag --brand-new"),
        ("codex exec '- Hi, a secret'", "it had an argument that begins with a dash"),
        ("codex Hi", "it is an interactive session"),
        ("gemini --allowed-tools a Hi -p Hi -s", "gemini --allowed-tools a -s --resume=r1 --prompt"),
        ("gemini --yolo=false -p Hi", "gemini --yolo=false --resume=r1 --prompt"),
    ],
)
def test_a_resume_has_the_permissions_of_the_run_or_a_reason_why_there_is_none(send, command, expected):
    runtime = command.split()[0]
    start = send(runtime, shlex.split(command), "SessionStart")[1][0]
    run = RunFacts(id="r1", route=start.route, interactive=start.interactive, stopped=True)
    resume = send.t.adapters[runtime].resume_command(run, "Go on.", 1)
    assert " ".join(resume) == f"{expected} [watchd] Go on." if resume else start.route[NO_RESUME].startswith(expected)
    assert "Hi" not in json.dumps(start.route)


def test_a_codex_turn_that_ends_before_its_subagents_claims_once_the_last_has_stopped(send):
    def hook(name, **fields):
        send("codex", [NATIVE, "exec"], name, **fields)
        send.t.wait("2s")
        return send.t.state()

    hook("UserPromptSubmit", prompt="Hi")
    for agent in "ab":
        hook("SubagentStart", agent_id=agent)
    assert [hook("Stop"), hook("SubagentStop", agent_id="a")] == ["waiting"] * 2
    assert hook("SubagentStop", agent_id="b") == "false_success"


def test_a_subagent_that_stops_first_claims_nothing(send):
    for name in ("SubagentStart", "SubagentStop", "SubagentStop"):
        assert "claim" not in [event.kind for event in send("codex", [NATIVE, "exec"], name, agent_id="a")[1]]


@pytest.mark.parametrize(
    ("runtime", "name", "fields"),
    [
        ("codex", "PreToolUse", {"tool_name": "request_user_input"}),
        ("gemini", "Notification", {"notification_type": "ToolPermission", "details": {"type": "ask_user"}}),
    ],
)
def test_a_question_waits_for_input_until_its_answer(send, runtime, name, fields):
    send(runtime, [runtime], name, **fields)
    assert send.t.view()["window"]["dependency"]["kind"] == "input"
    send(runtime, [runtime], "PostToolUse" if runtime == "codex" else "AfterTool", tool_name="request_user_input")
    assert send.t.view()["window"]["dependency"] is None


def test_gemini_is_given_no_message_where_it_would_drop_it(send):
    def takes(response):
        return send.t.adapters["gemini"].takes_answer(send("gemini", NODE, "AfterTool", tool_response=response)[0])

    assert takes({"llmContent": "Exit Code: 1\nProcess Group PGID: 7"})
    assert not takes({"llmContent": "No such file.", "error": {"message": "File not found"}})


def test_a_gemini_prompt_that_holds_a_nudge_is_no_new_turn(send):
    _, events = send("gemini", NODE, "BeforeAgent", prompt="Run the tests.\n[watchd] Not done yet.")
    assert [event.kind for event in events] == ["start", "nudge_seen", "resume"]


def test_a_stop_that_a_slow_daemon_hears_late_still_follows_the_step_before_it(send):
    send("codex", [NATIVE, "exec"], "PostToolUse", tool_name="Bash")
    late = hook_of({"session_id": "r1", "hook_event_name": "Stop"}, arguments=["exec"], at=send.t.now - 1.5)
    send.t.ingest(send.t.adapters["codex"]._translate(late), "codex")
    assert send.t.view()["window"]["claimed"]


def test_a_headless_gemini_on_another_host_has_one_turn_however_often_a_hook_keeps_it_going(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success="{nudge: Go on.}"))
    for name in ["BeforeAgent", "AfterAgent"] * 4:
        payload = {"session_id": "r1", "hook_event_name": name, "prompt": "Run the tests."}
        t.ingest(t.adapters["gemini"]._translate(hook_of(payload, sent_pid=7, host="ci", task="job")), "gemini")
        t.wait("5s", do=t.collect)
    assert t.nudges == ["Go on."]


@pytest.mark.parametrize(("outer", "expected"), [("Fix it", "whole:r1"), ("Another job", "part:r1")])
def test_an_agent_that_another_has_started_is_only_a_part_of_the_run(tmp_path, outer, expected):
    (script := tmp_path / "codex").write_text(
        'if [ "$INNER" ]; then echo $$; read _; else INNER=1 sh "$0" "Fix it"; :; fi'
    )
    pipes, env = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, os.environ | {"WATCHD_CODEX_RUN": "whole:r1"}
    with subprocess.Popen(["sh", script, outer], env=env, **pipes) as launcher:
        assert unless_nested("whole:r1", int(launcher.stdout.readline()), "codex") == expected
