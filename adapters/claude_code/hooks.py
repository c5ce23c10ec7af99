"""Claude Code's hooks, where they differ from those of other runtimes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from watchd.adapter import Event, Hook, HookAdapter
from watchd.adapter.hook import command_line
from watchd.adapter.jsonlines import text_field
from watchd.adapter.records import Record

from .connect import ClaudeInstallation
from .launch import resume_route
from .records import PRINT_MODE, QUESTION_TOOL, TITLE, WAITS, is_interactive, prompt_events

_CONTEXT = {"hookSpecificOutput": {"hookEventName": "{hook}", "additionalContext": "{text}"}}


class ClaudeHooks(HookAdapter):
    title = TITLE
    program = "claude"
    settings_file = "~/.claude/settings.json"
    home_variable = "CLAUDE_CONFIG_DIR"
    hooks = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "tool_start",
        "PermissionRequest": "permission",
        "PostToolUse": "tool",
        "PostToolUseFailure": "tool_failed",
        "PostToolBatch": "other",
        "Notification": "other",
        "Stop": "stop",
        "StopFailure": "failure",
        "SessionEnd": "end",
    }
    fields = {"turn": "prompt_id"}
    answers = {"stop": _CONTEXT, "tool": _CONTEXT, "halt": {"continue": False, "stopReason": "{text}"}}
    variables = {"pid": "CLAUDE_PID", "entrypoint": "CLAUDE_CODE_ENTRYPOINT"}
    _installation = ClaudeInstallation

    def is_interactive(self, hook: Hook) -> bool:
        return is_interactive(hook.variables.get("entrypoint"))

    def events(self, hook: Hook) -> Iterator[Event]:
        record, payload = self._record(hook.session), hook.payload
        if hook.name == "UserPromptSubmit":
            yield from prompt_events(record, str(payload.get("prompt")), self._text(hook, "turn"))
        elif hook.name == "PermissionRequest":
            if hook.variables.get("entrypoint") != PRINT_MODE:  # `claude -p` refuses at once
                tool = self._text(hook, "tool")
                yield record.wait(self._prompt_key(hook), "input" if tool == QUESTION_TOOL else "approval", tool)
        elif hook.name == "PostToolBatch":
            yield record.resume(self._prompt_key(hook))
            for call in payload["tool_calls"]:  # one that was refused ends in no hook but this
                yield from self._steps(replace(hook, name="PostToolUseFailure", payload={**payload, **call}))
        elif hook.name == "Stop":
            if payload.get("stop_hook_active"):
                yield record.event("nudge_seen")
            tasks = payload.get("background_tasks") or []
            yield from record.stop(background=any(task.get("status") in ("running", "pending") for task in tasks))
        elif payload.get("notification_type") == "idle_prompt":
            yield record.event("idle")
        else:
            yield from super().events(hook)
        yield from _worktree_events(record, hook.name, payload)

    def _identify(self, hook: Hook) -> None:
        """Claude Code names its own process."""
        hook.arguments = command_line(hook.pid)[1:] or None if hook.local else None

    def _resume_route(self, hook: Hook) -> dict[str, str]:
        # A program may take over a `claude -p` session, and be gone before the source sees its status file.
        entrypoint = hook.variables.get("entrypoint")
        unknown = entrypoint is None or (entrypoint == PRINT_MODE and hook.arguments is None)
        return {} if unknown else resume_route(entrypoint, hook.arguments)

    def _prompt_key(self, hook: Hook) -> str:
        """One for each tool too, as calls run side by side. A batch ends all of its agent's."""
        return f"{WAITS.prompt}hook/{hook.payload.get('agent_id', '')}/{hook.payload.get('tool_name', '')}"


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
