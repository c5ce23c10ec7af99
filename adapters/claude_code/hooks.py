"""Claude Code's hooks, where they differ from those of other runtimes."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from watchd.adapter import Event, Hook, HookAdapter, Model, Redactor
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS, command_line
from watchd.adapter.jsonlines import text_field
from watchd.adapter.records import MARK, Record
from watchd.adapter.wrapping import run_of

from . import records
from .connect import ClaudeInstallation
from .launch import arguments_in, resume_route
from .records import PRINT_MODE, QUESTION_TOOL, TITLE, WAITS, is_interactive, prompt_events

_KEPT = 64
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
        "Interrupt": "interrupt",
        "SessionEnd": "end",
    }
    fields = {"turn": "prompt_id"}
    answers = {"stop": _CONTEXT, "tool": _CONTEXT, "halt": {"continue": False, "stopReason": "{text}"}}
    variables = {"pid": "CLAUDE_PID", "entrypoint": "CLAUDE_CODE_ENTRYPOINT"}
    _installation = ClaudeInstallation

    def __init__(self, name: str, settings: Model | None, hasher: Redactor) -> None:
        super().__init__(name, settings, hasher)
        # For each session, what a payload does not say
        self._wakeups: Recent[str, dict[str, float | None]] = Recent(SESSIONS)  # each hashed prompt with its time
        self._bypassed: Recent[str, bool] = Recent(SESSIONS)
        self.structured: Recent[str, str] = Recent(SESSIONS)  # by run, a session whose last step was its answer

    def is_interactive(self, hook: Hook) -> bool:
        return is_interactive(hook.variables.get("entrypoint"))

    def takes_answer(self, hook: Hook) -> bool:
        return super().takes_answer(hook) and not is_structured_answer(hook)

    def events(self, hook: Hook) -> Iterator[Event]:
        record, payload, main = self._record(hook.session), hook.payload, not hook.payload.get("agent_id")
        if hook.name == "UserPromptSubmit":
            yield from self._prompt(record, hook)
        elif hook.name == "PreToolUse":  # another Stop hook may have ended a pause
            yield record.resume(WAITS.stopped if main else WAITS.provider)
            yield from self._steps(hook)
        elif hook.name == "PermissionRequest":
            yield from self._permission(record, hook)
        elif hook.name == "PostToolBatch":
            yield record.resume(self._prompt_key(hook))
            for call in payload["tool_calls"]:  # one that was refused ends in no hook but this
                yield from self._steps(replace(hook, name="PostToolUseFailure", payload={**payload, **call}))
        elif hook.name == "Stop":
            yield from self._stop(record, hook)
        elif hook.name == "Interrupt":  # also an SDK program's, which then goes on with another turn
            yield record.event("end", status="cancelled")
        elif payload.get("notification_type") == "idle_prompt":
            yield record.event("idle")
        else:
            yield from super().events(hook)
        if main and (route := self._route_changes(hook)):
            yield record.event("start", route=route)
        yield from _worktree_events(record, hook.name, payload)

    def _prompt(self, record: Record, hook: Hook) -> Iterator[Event]:
        """A one-off wake-up goes on with the turn that scheduled it."""
        text, now = str(hook.payload.get("prompt")), hook.at or time.time()
        wakeups = self._wakeups.pop(hook.session) or {}
        self._nudged.pop(run_of(hook.session, hook.wrapping))
        on_time = any(at and at <= now < at + records.WAKE_SLACK_S for at in wakeups.values())
        due, source = on_time or self._hash(text) in wakeups, hook.payload.get("source")
        if source == "loop_wakeup" or (due and source != "user" and not text.startswith(MARK)):
            yield record.resume(WAITS.stopped)
        else:
            yield from prompt_events(record, text, self._text(hook, "turn"))

    def _permission(self, record: Record, hook: Hook) -> Iterator[Event]:
        if hook.variables.get("entrypoint") not in records.NOBODY_TO_ASK:
            tool = self._text(hook, "tool")
            yield record.wait(self._prompt_key(hook), "input" if tool == QUESTION_TOOL else "approval", tool)

    def _stop(self, record: Record, hook: Hook) -> Iterator[Event]:
        yield from self._proof_of_nudge(hook)
        one_offs = _one_offs(hook.payload)[:_KEPT]
        wakeups = {self._hash(each.get("prompt")): records.time_of(each.get("next_fire_at")) for each in one_offs}
        self._wakeups.put(hook.session, wakeups)
        if is_paused(hook.payload):
            times = [records.time_of(each.get("next_fire_at")) for each in one_offs]
            yield from records.pause_events(record, times, hook.at or time.time())
        else:
            yield from record.stop()

    def _hash(self, prompt: object) -> str:
        return self.hasher.exact(str(prompt)[:500])  # a Stop hook has only the beginning of a long one

    def _route_changes(self, hook: Hook) -> dict[str, str]:
        """Each prompt says it all again, as this adapter's memory and the run's may have parted."""
        run, prompt, route = run_of(hook.session, hook.wrapping), hook.name == "UserPromptSubmit", {}
        if is_structured_answer(hook):
            self.structured.put(run, hook.session)
            # The run may be over before the source has seen its status file.
            route = {"structured": "yes"} | ({"inbox": str(hook.pid)} if hook.arguments else {})
        elif (prompt or hook.name == "PreToolUse") and (self.structured.pop(run) or prompt):
            route = {"structured": ""}
        bypassed = records.is_bypassed(hook.payload.get("permission_mode"))
        if bypassed is not None and (prompt or bypassed != self._bypassed.get(hook.session)):
            route |= records.permissions_route(bypassed=self._bypassed.put(hook.session, bypassed))
        return route

    def _steps(self, hook: Hook) -> Iterator[Event]:
        result = self._field(hook, "error") or self._field(hook, "result")
        return (records.unless_cancelled(step, result) for step in super()._steps(hook))

    def _identify(self, hook: Hook) -> None:
        """Claude Code names its own process."""
        hook.arguments = arguments_in(command_line(hook.pid)) if hook.local else None

    def _resume_route(self, hook: Hook) -> dict[str, str]:
        # A program may take over a `claude -p` session, and be gone before the source sees its status file.
        entrypoint = hook.variables.get("entrypoint")
        unknown = entrypoint is None or (entrypoint == PRINT_MODE and hook.arguments is None)
        return {} if unknown else resume_route(entrypoint, hook.arguments)

    def _prompt_key(self, hook: Hook) -> str:
        """One for each tool too, as calls run side by side. A batch ends all of its agent's."""
        return f"{WAITS.prompt}hook/{hook.payload.get('agent_id', '')}/{hook.payload.get('tool_name', '')}"


def is_structured_answer(hook: Hook) -> bool:
    return hook.name == "PostToolUse" and hook.payload.get("tool_name") == records.ANSWER_TOOL


def is_paused(stop: Mapping[str, Any]) -> bool:
    tasks = stop.get("background_tasks") or []
    return bool(_one_offs(stop)) or any(task.get("status") in ("running", "pending") for task in tasks)


def _one_offs(stop: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A recurring job has no end to wait for. Each of its firings is a turn."""
    return [each for each in stop.get("session_crons") or [] if not each.get("recurring")]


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
