"""Claude Code: hooks for steps and nudges, status files for waits, transcripts as the fallback, OTLP for dollars."""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from watchd.adapter import (
    BadInputError,
    Batch,
    Endpoint,
    Event,
    Hook,
    Intake,
    Launch,
    Message,
    Model,
    Redactor,
    RunFacts,
    toolkit,
)
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS
from watchd.adapter.records import MARK

from ..otel.records import LogRecord
from . import history, one_run
from .connect import ClaudeInstallation
from .hooks import ClaudeHooks, is_structured_answer
from .launch import resume_arguments
from .records import is_bypassed, permissions_route, telemetry_events
from .settings import inbox_rule, layers
from .source import ClaudeSource
from .status import Host, read_status, status_files
from .usage import ClaudeUsage
from .version import unknown_events

if TYPE_CHECKING:
    from starlette.routing import Route

_HALT_S = 1


class ClaudeCode(ClaudeHooks):
    scans_apart = True

    def __init__(self, name: str, settings: Model | None, hasher: Redactor, host: Host | None = None) -> None:
        super().__init__(name, settings, hasher)
        self._host = host or Host()
        self._wrappings: Recent[str, str] = Recent(SESSIONS)
        self._source = ClaudeSource(self.home, hasher, self._host, self._wrappings) if self._listed else None
        self._usage_follower = ClaudeUsage(self.program, hasher)

    def routes(self, intake: Intake) -> list[Route]:
        from .route import ClaudeRoute  # Starlette is slow to import

        return [ClaudeRoute(self, intake).route]

    def events(self, hook: Hook) -> Iterator[Event]:
        if hook.wrapping and hook.local and self._source:
            self._wrappings.put(hook.session, hook.wrapping)
        if not self._listed:
            self._usage_follower.note_hook(hook, self.meaning(hook))
        return super().events(hook)

    def _route_changes(self, hook: Hook) -> dict[str, str]:
        route = super()._route_changes(hook)
        return route | {"inbox_rule": hook.from_file} if "inbox" in route and hook.from_file is not None else route

    def _file_reader(self, hook: Hook) -> tuple[Path, Callable[[], str]] | None:
        """`watchd run` has no source to say whether the inbox is open."""
        if self._listed or not (hook.wrapping and is_structured_answer(hook)):
            return None
        project = Path(directory) if (directory := self._text(hook, "directory")) else None
        return project or self.home, lambda: inbox_rule(self.home, project)

    def _ignore_session(self, hook: Hook) -> None:
        if hook.wrapping and self._source:
            self._wrappings.put(hook.session, hook.wrapping)

    def load_hooks(self, launch: Launch, hooks: dict[str, list[Any]]) -> bool:
        one_run.load_plugin(launch, hooks)
        return True

    def _join(self, launch: Launch, inherited: str) -> str:
        mark = super()._join(launch, inherited)
        if mark and launch.folder:
            with contextlib.suppress(BadInputError, OSError):  # Claude Code ignores settings that are damaged
                one_run.redirect_telemetry(launch, cast(ClaudeInstallation, self._installed()))
        return mark

    def _obstacles(self, launch: Launch) -> Iterable[str]:
        return one_run.obstacles(launch, self.home)

    def _is_served(self, launch: Launch) -> bool:
        return super()._is_served(launch) and one_run.reads_user_settings(launch)

    def read_log(self, record: LogRecord) -> Iterable[Event]:
        return telemetry_events(record)

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        return self._source.poll(cursors, now) if self._source else Batch()

    def route(self, run: RunFacts, kind: str) -> Literal["reply", "push"] | None:
        # A session that bypasses permissions would hold the message, and open a dialog that nobody answers.
        rule = run.route.get("inbox_rule") or ("hold" if run.route.get("bypassed") else "accept")
        known = self._listed or (run.stopped and run.route.get("structured") and "inbox_rule" in run.route)
        hooks, inbox = "hooks" in run.route, "inbox" in run.route and known and rule == "accept"
        at_prompt = run.interactive and (run.idle or run.ended)
        if kind == "halt":
            return "reply" if hooks else None
        if at_prompt:
            return "push" if inbox else None
        if run.ended:
            return None
        if kind == "interrupt" and not run.stopped:  # stopping `claude -p` would end it before the message
            return "reply" if hooks and inbox and run.interactive else None
        if hooks:  # after a structured answer, the hook only holds the agent, and the inbox carries the message
            return None if run.stopped and run.route.get("structured") and not inbox else "reply"
        return "push" if inbox and (run.interactive or not run.stopped) else None

    async def _after_answer(self, hook: Hook, message: Message) -> None:
        if message.kind == "interrupt":
            await asyncio.sleep(_HALT_S)
            with contextlib.suppress(OSError):  # the incident then shows a message that was never seen
                await self.push({"inbox": str(hook.pid)}, message)

    async def push(self, route: Mapping[str, str], message: Message) -> None:
        path = self.home / "sessions" / f"{route['inbox']}.json"
        status = await toolkit.paths.call(path, lambda: read_status(path))
        # After /clear the same socket belongs to another session.
        if not status or status.session_id != message.run or not status.messaging_socket_path:
            raise OSError("the session is no longer open")
        inbox = status.messaging_socket_path
        _, writer = await asyncio.open_unix_connection(sock=await toolkit.paths.call(inbox, lambda: _connect(inbox)))
        line = {"type": "user", "message": {"role": "user", "content": f"{MARK} {message.text}"}}
        with contextlib.closing(writer):
            writer.write(json.dumps(line).encode() + b"\n")
            await writer.drain()

    def resume_command(self, run: RunFacts, text: str, budget_usd: float) -> list[str] | None:
        if not self._listed or run.interactive:
            return None
        arguments = resume_arguments(run.id, run.route, f"{MARK} {text}", budget_usd, run.cost_usd)
        return arguments and [*self.command, *arguments]

    def is_live(self, run: str) -> bool:
        host = self._host
        statuses = (read_status(path) for path in status_files(self.home))
        open_in = (status for status in statuses if status and status.session_id == run)
        return any(not host.shares_pids(each) or host.lives(each.pid, host.birth(each)) for each in open_in)

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        return history.scan(path, self.hasher, skipped)

    def _edit_settings(self, settings: dict[str, Any]) -> Iterable[str]:
        unknown = unknown_events(self.command)
        hooks = {
            name: self._installed().others(its) if name in unknown else its for name, its in settings["hooks"].items()
        }
        settings["hooks"] = {name: its for name, its in hooks.items() if its}
        note = f"This version has no hook for {', '.join(unknown)}. Run this command again once you have updated it."
        return [note] if unknown else []

    def _hook_problems(self, project: Path | None) -> Iterator[str]:
        yield from super()._hook_problems(project)
        subscribed = self._installed().events()
        if unknown := [name for name in unknown_events(self.command) if name in subscribed]:
            yield f"this version runs no hooks, as it does not know {unknown[0]}. Run `watchd connect claude-code`"

    def _route_without_hooks(self, project: Path | None) -> dict[str, str]:
        permissions = (settings.get("permissions") for _, settings in layers(self.home, project))
        mode = next((it["defaultMode"] for it in permissions if isinstance(it, dict) and "defaultMode" in it), None)
        inbox = {"inbox": "any", "inbox_rule": inbox_rule(self.home, project)}
        return inbox | permissions_route(bypassed=bool(is_bypassed(mode)))

    async def diagnose(self, now: float) -> list[str]:
        found: dict[str, str] = {}
        with contextlib.suppress(OSError):  # the look at the source says so
            for path in status_files(self.home):
                read_status(path, found)
        lost = "so prompts and the inbox are not seen. Update watchd"
        return [
            *await super().diagnose(now),
            *(f"the status file {name}: {why}, {lost}" for name, why in found.items()),
        ]

    def connect(self, endpoint: Endpoint, home: Path | None) -> Iterator[str]:
        yield from super().connect(endpoint, home)
        if not self._listed:
            yield "Add `sources: {claude_code: {}}` to watchd's config, so that it also sees Esc and answers."


def _connect(path: str) -> socket.socket:
    """asyncio would look the path up on the event loop."""
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(path)
        on_failure.pop_all()
    return connection
