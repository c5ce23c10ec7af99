"""Sequences that no recording has, written by a model from the recorded payloads."""

import json
import os

from tests.hooks import claude_events
from tests.tasks import OUT, RECOVER, RETRY, recovery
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
