"""Sequences that no recording has, written by a model from the recorded payloads."""

import json
import os

import pytest

from tests.hooks import claude_events, hook_of
from tests.tasks import OUT, RECOVER, RETRY, recovery
from watchd.adapter import Message
from watchd.units import timestamp


def hook(t, name, **fields):
    payload = {"session_id": "r1", "hook_event_name": name} | fields
    t.ingest(claude_events(t, payload, "cli", pid=42), "claude_code")


def test_an_idle_chat_with_a_dev_server_pages_nobody(timeline):
    t = timeline("match: {runtime: claude_code}\nwait_due: 2m")
    hook(t, "UserPromptSubmit", prompt="start the dev server")
    hook(t, "Stop", background_tasks=[{"id": "b", "type": "shell", "status": "running"}])
    t.wait("3m")
    assert t.told() == []


def test_a_parallel_tools_result_does_not_end_a_permission_prompt(timeline):
    t = timeline("match: {runtime: claude_code}")
    hook(t, "UserPromptSubmit", prompt="go")
    hook(t, "PreToolUse", tool_name="Grep", tool_use_id="a", tool_input={})
    hook(t, "PreToolUse", tool_name="WebFetch", tool_use_id="b", tool_input={})
    hook(t, "PermissionRequest", tool_name="WebFetch", tool_input={})
    hook(t, "PostToolUse", tool_name="Grep", tool_use_id="a", tool_input={})
    t.wait("2m")
    assert t.state() == "waiting"


def wrapped_hook(t, name, **fields):
    payload = {"session_id": "s1", "hook_event_name": name} | fields
    t.ingest(claude_events(t, payload, "sdk-cli", pid=42, wrapping="whole:r1"), "claude_code")


def test_a_usage_limit_under_watchd_run_is_not_retried(timeline):
    t = timeline(RECOVER + OUT + recovery(failed=RETRY))
    t.send("start", pid=42)
    wrapped_hook(t, "UserPromptSubmit", prompt="go")
    wrapped_hook(t, "StopFailure", error="rate_limit")
    assert t.state() == "waiting"
    wrapped_hook(t, "SessionEnd")
    t.send("end", status="error")  # `claude -p` exits 1
    t.wait("5s")
    assert (t.state(), t.verbs()) == ("waiting", [])


def test_opening_an_old_claude_session_does_not_get_it_nudged(timeline, tmp_path):
    task = RECOVER + OUT + "match: {interactive: true}\n" + recovery(false_success="{nudge: hello}")
    t = timeline(task, "sources: {claude_code: {home: claude}}")
    home, old = tmp_path / "claude", {"timestamp": timestamp(t.now - 30 * 86400), "entrypoint": "cli"}
    (home / "projects/p").mkdir(parents=True)
    (home / "sessions").mkdir()
    done = {"id": "m", "content": [], "stop_reason": "end_turn"}
    rows = [{"type": "user", "message": {"content": "hi"}}, {"type": "assistant", "message": done}]
    (home / "projects/p/s1.jsonl").write_text("".join(json.dumps(row | old) + "\n" for row in rows))
    status = {"pid": os.getpid(), "sessionId": "s1", "entrypoint": "cli", "status": "idle"}
    status |= {"messagingSocketPath": str(tmp_path / "unused"), "startedAt": int(t.now * 1000)}
    (home / f"sessions/{os.getpid()}.json").write_text(json.dumps(status))
    adapter = t.adapters["claude_code"]
    t.look(adapter, adapter.poll({}, t.now))
    t.wait("5s")
    assert (t.verbs(), t.told()) == ([], [])


def wakeup(t, seconds, **keys):
    return [{"id": "c1", "recurring": False, "prompt": "Look again", "next_fire_at": (t.now + seconds) * 1000} | keys]


def stop(t, **fields):
    payload = {"session_id": "r1", "hook_event_name": "Stop"} | fields
    t.ingest(claude_events(t, payload, "cli", pid=42, at=t.now), "claude_code")


@pytest.mark.parametrize(("interactive", "later"), [(", interactive: true", "uncertain"), ("", "ended")])
def test_a_wakeup_that_never_comes_is_overdue_unless_it_is_a_chats(timeline, interactive, later):
    t = timeline(OUT + f"match: {{runtime: claude_code{interactive}}}\nwait_due: 1m")
    hook(t, "UserPromptSubmit", prompt="go")
    stop(t, session_crons=wakeup(t, 120))
    t.wait("6m")
    assert t.state() == "waiting"
    t.wait("2m")
    assert (t.state(), bool(t.told())) == (later, later == "uncertain")


def test_a_recurring_job_does_not_hide_a_false_done(timeline):
    t = timeline(OUT + "match: {interactive: true}")
    hook(t, "UserPromptSubmit", prompt="go")
    stop(t, session_crons=wakeup(t, 120, recurring=True))
    assert t.state() == "false_success"


def test_a_persons_prompt_before_the_wakeup_is_a_new_turn(timeline):
    t = timeline("match: {runtime: claude_code}")
    hook(t, "UserPromptSubmit", prompt="go")
    stop(t, session_crons=wakeup(t, 10**8))
    hook(t, "UserPromptSubmit", prompt="something else")
    assert t.open_runs["r1"].turn.number == 2


@pytest.mark.parametrize(
    ("entrypoint", "state"),
    [("remote_trigger", "false_success"), ("mcp", "false_success"), ("claude-vscode", "ended"), ("new-app", "ended")],
)
def test_only_a_run_that_nobody_attends_claims_by_stopping(timeline, entrypoint, state):
    t = timeline(OUT + "match: {runtime: claude_code}")
    t.ingest(claude_events(t, {"session_id": "r1", "hook_event_name": "Stop"}, entrypoint), "claude_code")
    assert t.state() == state


def test_calls_that_were_cancelled_are_closed_and_are_no_loop(timeline):
    t = timeline("match: {runtime: claude_code}")
    cancelled = "<tool_use_error>Cancelled: parallel tool call Bash(make) errored</tool_use_error>"
    calls = [{"tool_name": "Read", "tool_use_id": f"t{n}", "tool_input": {"n": n % 8}} for n in range(16)]
    for call in calls:
        hook(t, "PreToolUse", **call)
    hook(t, "PostToolBatch", tool_calls=[call | {"tool_response": cancelled} for call in calls])
    assert (t.view()["alerts"], t.open_runs["r1"].timers.tools) == ([], {})


@pytest.mark.parametrize("answered", [True, False])
def test_a_continued_stop_shows_that_a_nudge_arrived_only_if_watchd_gave_one(timeline, answered):
    t, payload = timeline(""), {"session_id": "r1", "hook_event_name": "Stop", "stop_hook_active": True}
    if answered:
        t.adapters["claude_code"]._answer(hook_of(payload), Message("r1", "nudge", "Go on."), at_stop=True)
    assert ("nudge_seen" in [event.kind for event in claude_events(t, payload)]) == answered
