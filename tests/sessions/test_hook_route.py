"""When the route looks at the process that sent a hook."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import httpx
from starlette.applications import Starlette

from watchd.adapter import hook_adapter


def test_steps_go_by_the_last_look_and_a_new_process_with_the_same_pid_does_not(timeline, monkeypatch):
    commands = [["codex", "exec", "-s", "danger-full-access"], ["codex", "exec", "-s", "read-only"]]
    monkeypatch.setattr(hook_adapter, "command_line", lambda _: commands.pop(0))
    accept, collect = AsyncMock(), AsyncMock(return_value=([], False))
    intake = SimpleNamespace(read_body=lambda it: it.body(), is_local=lambda _: True, accept=accept, collect=collect)
    (route,) = timeline("match: {}").adapters["codex"].routes(intake)

    async def send(*names):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(Starlette(routes=[route]))) as client:
            for name in names:
                payload = {"session_id": "r1", "hook_event_name": name, "tool_name": "Bash", "tool_use_id": "1"}
                reply = await client.post(f"http://watchd{route.path}", json=payload, headers={"x-watchd-agent": "7"})
                assert reply.is_success

    asyncio.run(send("SessionStart", "PreToolUse", "PostToolUse", "SessionStart", "PreToolUse"))
    starts = [event for call in accept.call_args_list for event in call.args[1] if event.kind == "start"]
    assert [(start.pid, "read-only" in str(start.route)) for start in starts] == [(7, False), (7, False), (7, True)]
