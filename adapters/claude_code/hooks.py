"""Turns a hook's payload into events, and a message into a hook's answer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from watchd.adapter import Event, Message, Redactor
from watchd.adapter.jsonlines import text_field

from .launch import resume_route
from .records import MARK, PRINT_MODE, PROMPT, PROVIDER, QUESTION_TOOL, Record, is_interactive

SUBSCRIBED = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Notification",
    "Stop",
    "StopFailure",
    "SessionEnd",
)
# Only these ever get an answer. PermissionRequest is not among them: watchd never answers a prompt.
ANSWERED = ("PostToolUse", "PostToolUseFailure", "Stop")


@dataclass(frozen=True)
class Caller:
    """What the shim adds to a payload, from the environment that Claude Code gives to hooks."""

    pid: int | None = None
    host: str | None = None
    entrypoint: str | None = None
    task: str | None = None
    retry_of: str | None = None
    wrapping: str | None = None
    began: float | None = None  # when the process did, if it is on this host


def events_of(payload: Mapping[str, Any], caller: Caller, hasher: Redactor, *, known: bool = False) -> list[Event]:
    """`known`: an earlier hook from the same process has been committed, so its description would be dropped."""
    name = payload["hook_event_name"]
    record = Record(payload["session_id"], task=caller.task, retry_of=caller.retry_of)
    translate = _tool_events if "Tool" in name else _session_events
    events = list(translate(record, name, payload, caller, hasher))
    events += _worktree_events(record, name, payload)
    if known:
        return events
    first = name == "SessionStart"
    # A program may take over a `claude -p` session, and be gone before the source sees its status file.
    route = {} if caller.entrypoint in (None, PRINT_MODE) else resume_route(caller.entrypoint)
    # Hooks may be installed in mid-session, so any of them can be the first news of a run. Its files are then
    # as fresh as its process.
    start = replace(record, at=None if first else caller.began).start(
        None if first else f"hooks:{caller.pid}",
        workdir=text_field(payload.get("cwd")),
        pid=caller.pid,
        host=caller.host,
        interactive=is_interactive(caller.entrypoint),
        route=route | {"hooks": "yes"},
    )
    return [start, *events]


def _worktree_events(record: Record, name: str, payload: Mapping[str, Any]) -> Iterator[Event]:
    """A later hook's `cwd` would not do, as it also follows a shell's `cd`."""
    tool = payload.get("tool_name") if name == "PostToolUse" and not payload.get("agent_id") else None
    if name == "SessionStart" and payload.get("source") != "compact" and _repository_of(payload.get("cwd")):
        yield record.event("worktree", workdir=payload["cwd"])
    elif tool == "EnterWorktree":
        yield record.event("worktree", workdir=text_field(payload["tool_response"]["worktreePath"]))
    elif tool == "ExitWorktree":
        yield record.event("worktree", workdir=outside_of(payload["tool_response"]))


def outside_of(worktree: Mapping[str, Any]) -> str | None:
    """Where a run works once it has left. None sends it back to its first directory.

    That may be the worktree itself, as with `claude --worktree`, so the top of the repository is named outright.
    """
    top = _repository_of(worktree.get("worktreePath"))
    return top if top == worktree.get("originalCwd") else None


def _repository_of(directory: object) -> str | None:
    """None unless it is one of Claude Code's worktrees."""
    path = PurePath(text_field(directory) or "")
    return str(path.parents[2]) if path.parts[-3:-1] == (".claude", "worktrees") else None


def _prompt_key(payload: Mapping[str, Any]) -> str:
    """One for each agent and tool, as another's result does not answer this prompt. A batch ends all of its agent's."""
    return f"{PROMPT}hook/{payload.get('agent_id', '')}/{payload.get('tool_name', '')}"


def _tool_events(record: Record, name: str, payload: Mapping[str, Any], _: Caller, hasher: Redactor) -> Iterator[Event]:
    if name == "PreToolUse":
        yield record.resume(PROVIDER)
    else:
        yield record.resume(_prompt_key(payload))
    # A call that was refused ends in no hook but the batch's.
    for tool in payload["tool_calls"] if name == "PostToolBatch" else [payload]:
        call, tool_name = text_field(tool.get("tool_use_id")), text_field(tool.get("tool_name"))
        step = {"call": call, "name": tool_name, "args": tool_args(tool.get("tool_input"), hasher)}
        if name == "PreToolUse":
            yield record.event("tool_start", call, **step)
        else:
            result = hasher.result(tool.get("error" if name == "PostToolUseFailure" else "tool_response"))
            yield record.event("tool", call, **step, result=result, ok=name == "PostToolUse")


def tool_args(tool_input: object, hasher: Redactor) -> str | None:
    """A shell call's description is the model's own words, which change while the command stays the same."""
    if isinstance(tool_input, dict) and "command" in tool_input:
        tool_input = {key: value for key, value in tool_input.items() if key != "description"}
    return hasher.args(tool_input)


def _session_events(
    record: Record, name: str, payload: Mapping[str, Any], caller: Caller, _: Redactor
) -> Iterator[Event]:
    notification = payload.get("notification_type")
    if name == "UserPromptSubmit":
        yield from record.prompt(str(payload.get("prompt")), text_field(payload.get("prompt_id")))
    elif name == "PermissionRequest" and caller.entrypoint != PRINT_MODE:  # `claude -p` refuses at once
        tool = text_field(payload.get("tool_name"))
        yield record.wait(_prompt_key(payload), "input" if tool == QUESTION_TOOL else "approval", tool)
    elif name == "Stop":
        if payload.get("stop_hook_active"):
            yield record.event("nudge_seen")
        tasks = payload.get("background_tasks") or []
        yield from record.stop(background=any(task.get("status") in ("running", "pending") for task in tasks))
    elif name == "StopFailure":
        yield from record.failure(text_field(payload.get("error")) or "unknown")
    elif name == "SessionEnd":
        yield record.event("exit", pid=caller.pid)
    elif notification == "idle_prompt" or (name == "SessionStart" and payload.get("source") != "compact"):
        yield record.event("idle")


def answer(hook: str, message: Message) -> dict[str, Any] | None:
    text = f"{MARK} {message.text}"
    if message.kind == "nudge" or (message.kind == "interrupt" and hook == "Stop"):
        return {"hookSpecificOutput": {"hookEventName": hook, "additionalContext": text}}
    return None if hook == "Stop" else {"continue": False, "stopReason": text}
