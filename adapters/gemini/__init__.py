"""Gemini CLI: hooks for turns, prompts and nudges; session files for steps and tokens."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from watchd.adapter import Event, Hook, Launch
from watchd.adapter.flags import refusal
from watchd.adapter.hook import Meaning
from watchd.adapter.installation import Installation
from watchd.adapter.records import MARK
from watchd.adapter.wrapping import APART, HOOKS_VARIABLE, mark_of, variable_for

from ..sessions import Running, SessionAdapter
from . import one_run, results
from .launch import FLAGS, is_interactive
from .one_run import HOME
from .session import API_ERROR, GeminiSession, files_to_scan, holds_nudge, last_message
from .usage import GeminiUsage

_MOMENTS_S = 60


class _GeminiInstallation(Installation):
    allows_comments = True

    def switched_off_by(self, settings: Mapping[str, Any]) -> str | None:
        config = settings.get("hooksConfig")
        return "hooksConfig.enabled" if isinstance(config, dict) and config.get("enabled") is False else None


class Gemini(SessionAdapter):
    title = "Gemini CLI"
    program = "gemini"
    settings_file = "~/.gemini/settings.json"
    hooks = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "tool_start",
        "Notification": "permission",
        "AfterTool": "tool",
        "AfterAgent": "stop",
        "SessionEnd": "end",
    }
    fields = {"result": "tool_response.llmContent", "error": "tool_response.error.message"}
    answers = {
        "stop": {"decision": "block", "reason": "{text}"},
        "tool": {"hookSpecificOutput": {"hookEventName": "{hook}", "additionalContext": "{text}"}},
        "halt": {"continue": False, "stopReason": "{text}"},
    }
    variables = {"sandbox": "SANDBOX"}
    reader = GeminiSession
    usage = GeminiUsage
    files = ("tmp/*/chats/session-*.jsonl", "tmp/*/chats/*/*.jsonl")
    _installation = _GeminiInstallation

    def meaning(self, hook: Hook) -> Meaning:
        meaning, result = super().meaning(hook), self._field(hook, "result")
        if meaning == "permission" and hook.payload.get("notification_type") != "ToolPermission":
            return "other"
        if meaning == "tool" and results.was_cancelled(result):
            return "interrupt"
        if meaning == "tool" and (_tool_error(hook) or results.has_failed(result)):
            return "tool_failed"
        return "failure" if meaning == "stop" and self._follows_api_error(hook) else meaning

    def _follows_api_error(self, hook: Hook) -> bool:
        """An interactive session ends such a turn like any other."""
        if not self.is_interactive(hook) and hook.arguments is not None:
            return False
        if hook.from_file is not None:
            return hook.from_file.startswith(API_ERROR)
        return hook.payload.get("prompt_response") == "[no response text]"

    def _file_reader(self, hook: Hook) -> tuple[Path, Callable[[], str]] | None:
        if self.hooks.get(hook.name) not in ("prompt", "stop") or not self._is_followed(hook):
            return None
        return (path := Path(hook.payload["transcript_path"])), lambda: _last_notice(path)

    def is_interactive(self, hook: Hook) -> bool:
        if hook.arguments is None:
            return super().is_interactive(hook)
        return is_interactive(hook.arguments, hook.pid)

    def clean_result(self, result: object) -> object:
        return results.steady(result)

    def takes_answer(self, hook: Hook) -> bool:
        """Gemini drops a message beside a tool's own error."""
        return super().takes_answer(hook) and not _tool_error(hook)

    def events(self, hook: Hook) -> Iterator[Event]:
        for event in super().events(hook):
            if event.kind == "turn":
                yield from self._prompt(hook)
                continue
            if event.kind == "wait":
                asks = (hook.payload.get("details") or {}).get("type") == "ask_user"
                event.dependency = "input" if asks else "approval"
            elif event.kind == "end" and event.status == "error":
                event.reason = "API error"
            if not (event.kind == "tool_start" and self._is_followed(hook)):  # only the file has an id for the call
                yield event

    def _prompt(self, hook: Hook) -> Iterator[Event]:
        """Any hook that keeps the agent going does so by a prompt. As a new turn, it would refill watchd's attempts."""
        record = self._record(hook.session)
        if holds_nudge(hook.payload["prompt"]):
            yield from record.prompt(MARK, None)
        elif not (hook.from_file or "").startswith("Agent execution blocked"):
            has_one_turn = hook.sent_pid and not self.is_interactive(hook)
            yield from record.prompt("", f"{hook.host}:{hook.sent_pid}" if has_one_turn else None)

    def entry(self, command: str, timeout_s: int) -> dict[str, Any]:
        # In GitHub Actions, Gemini passes a hook only the variables that its entry names.
        names = ("WATCHD_TASK", "WATCHD_RETRY_OF", HOOKS_VARIABLE, variable_for(self.program))
        env = {name: f"${{{name}:-}}" for name in names}
        return {"hooks": [{"type": "command", "command": command, "timeout": timeout_s * 1000, "env": env}]}

    def _identify(self, hook: Hook) -> None:
        super()._identify(hook)
        # Older releases leave those as they are written.
        sent = hook.task, hook.retry_of, hook.wrapping
        hook.task, hook.retry_of, hook.wrapping = (None if str(it).startswith("${WATCHD_") else it for it in sent)
        if hook.local and hook.wrapping and isinstance(path := hook.payload.get("transcript_path"), str):
            hook.payload = {**hook.payload, "transcript_path": one_run.users_path(path)}

    def load_hooks(self, launch: Launch, hooks: dict[str, list[Any]]) -> bool:
        """Not for a script, whose changes to Gemini's settings would be lost."""
        if launch.program != self.program:
            return False
        settings = self._installed().read()
        if not one_run.is_trusted(launch, self.home, settings):
            launch.notes.append(
                f"{self.title} does not trust this folder, and works only in one that it trusts."
                " Trust it in `gemini`, or add --skip-trust to the command."
            )
        one_run.make_home(launch, hooks, self.home, settings)
        return True

    def _obstacles(self, launch: Launch) -> Iterable[str]:
        return one_run.obstacles(launch, self._installed().read())

    def _describe_unhooked(self, path: Path, start: Event, running: Running, now: float) -> Hook | None:
        """Its file does not say whether a person is there. Any Gemini in that directory may be the session's."""
        found, marks = [], set()
        for process, arguments in running:
            with contextlib.suppress(psutil.Error):
                if start.workdir in (None, process.cwd()):
                    found.append(is_interactive(arguments, process.pid))
                    marks.add(mark_of(process.environ().get(variable_for(self.program))))
        # A person's session does not end within moments of its first prompt.
        start.interactive = start.interactive or (any(found) if found else now - (start.at or now) > _MOMENTS_S)
        return Hook(name="", session=start.run, payload={}, wrapping=APART) if marks == {APART} else None

    def _flags_route(self, hook: Hook) -> dict[str, str]:
        if "sandbox" in hook.variables:
            return refusal("it ran in a sandbox, which its environment may have chosen")
        return FLAGS.route(hook.arguments or [])

    def _resume_arguments(self, session: str, text: str, flags: list[str]) -> list[str]:
        return [*flags, f"--resume={session}", "--prompt", text]

    def resume_environment(self) -> Mapping[str, str]:
        return {} if self.home.parent == Path.home() else {HOME: str(self.home.parent)}

    @classmethod
    def default_home(cls) -> Path:
        return Path(os.environ.get(HOME) or "~", ".gemini").expanduser().absolute()

    def _files_to_scan(self, path: Path) -> list[Path] | None:
        return files_to_scan(path)


def _last_notice(path: Path) -> str:
    """The error or warning that Gemini has just shown, if any."""
    message = last_message(path)
    return str(message.get("content")) if message.get("type") in ("error", "warning") else ""


def _tool_error(hook: Hook) -> bool:
    response = hook.payload.get("tool_response")
    return isinstance(response, dict) and bool(response.get("error"))
