"""Permission prompts on a laptop whose hooks report straight to a daemon on another host."""

from tests.hooks import claude_events

CALL = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "call"}


def hook(t, name, *, local=False, **payload):
    events = claude_events(t, {"session_id": "r1", "hook_event_name": name} | payload, "cli", task="job", host="laptop")
    t.ingest(events, "claude_code", local=local)


def ask(t, **how):
    hook(t, "UserPromptSubmit", prompt="Build it.", **how)
    hook(t, "PreToolUse", **CALL, **how)
    hook(t, "PermissionRequest", **CALL, **how)
    t.wait("20s")
    assert t.state() == "waiting"


def test_a_dismissed_prompt_pages_nobody(timeline):
    ask(t := timeline())
    hook(t, "Interrupt")
    t.wait("11m")
    assert (t.state(), t.told()) == ("ended", [])


def test_an_approved_command_has_time_to_end(timeline):
    ask(t := timeline())
    t.wait("5m")
    hook(t, "PostToolUse", **CALL, tool_response="ok")
    assert (t.state(), t.told()) == ("working", [])


def test_a_prompt_that_stays_open_is_reported_with_the_doubt(timeline):
    ask(t := timeline())
    t.wait("10m")
    assert t.told() == ["run.waiting"] and "may have been answered" in t.notices()[0]["text"]


def test_a_tasks_own_notify_after_holds(timeline):
    ask(t := timeline("notify_after: 10s"))
    assert t.told() == ["run.waiting"]


def test_a_prompt_on_a_watched_host_is_reported_after_a_minute(timeline):
    ask(t := timeline(), local=True)
    t.wait("41s")
    assert t.told() == ["run.waiting"] and "may have been answered" not in t.notices()[0]["text"]
