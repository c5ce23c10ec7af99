"""Claude Code: hooks for steps and nudges, status files for waits, transcripts as the fallback, OTLP for dollars."""

import asyncio
import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from starlette.routing import Route

from watchd.adapter import Adapter, Batch, Endpoint, Event, Intake, Message, Model, Redactor, RunFacts, toolkit

from ..bounded import Recent
from ..otel.records import LogRecord
from . import connect, launch, transcript
from .records import MARK, telemetry_events
from .route import SESSIONS, hook_route
from .source import ClaudeSource
from .status import Host, read_status, status_files


def _default_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


class ClaudeSettings(Model):
    home: toolkit.ConfigPath = Field(default_factory=_default_home)
    command: toolkit.Command = Field(default_factory=lambda: ["claude"])


class ClaudeCode(Adapter):
    Settings = ClaudeSettings

    def __init__(self, name: str, settings: Model | None, hasher: Redactor, host: Host | None = None) -> None:
        super().__init__(name, settings, hasher)
        self._settings = settings if isinstance(settings, ClaudeSettings) else None
        self._host = host or Host()
        self._wrappings: Recent[str, str] = Recent(SESSIONS)
        self._source = self._settings and ClaudeSource(self._settings.home, hasher, self._host, self._wrappings)

    def routes(self, intake: Intake) -> list[Route]:
        return [hook_route(self, intake, self._wrappings if self._source else None)]

    def read_log(self, record: LogRecord) -> Iterable[Event]:
        return telemetry_events(record)

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        return self._source.poll(cursors, now) if self._source else Batch()

    def route(self, run: RunFacts, kind: str) -> Literal["reply", "push"] | None:
        hooks, inbox = "hooks" in run.route, "inbox" in run.route and self._settings is not None
        at_prompt = run.interactive and (run.idle or run.ended)
        if kind == "halt":
            return "reply" if hooks else None
        if at_prompt:
            return "push" if inbox else None
        if run.ended:
            return None
        if kind == "interrupt" and not run.stopped:  # stopping `claude -p` would end it before the message
            return "reply" if hooks and inbox and run.interactive else None
        if hooks:
            return "reply"
        return "push" if inbox and (run.interactive or not run.stopped) else None

    async def push(self, route: Mapping[str, str], message: Message) -> None:
        status = self._settings and read_status(self._settings.home / "sessions" / f"{route['inbox']}.json")
        # After /clear the same socket belongs to another session.
        if not status or status.session_id != message.run or not status.messaging_socket_path:
            raise OSError("the session is no longer open")
        _, writer = await asyncio.open_unix_connection(status.messaging_socket_path)
        line = {"type": "user", "message": {"role": "user", "content": f"{MARK} {message.text}"}}
        with contextlib.closing(writer):
            writer.write(json.dumps(line).encode() + b"\n")
            await writer.drain()

    def resume_command(self, run: RunFacts, text: str, budget_usd: float) -> list[str] | None:
        if self._settings is None or run.interactive:
            return None
        arguments = launch.resume_arguments(run.id, run.route, f"{MARK} {text}", budget_usd, run.cost_usd)
        return arguments and [*self._settings.command, *arguments]

    def is_live(self, run: str) -> bool:
        host = self._host
        statuses = (read_status(path) for path in status_files(self._home(None)))
        open_in = (status for status in statuses if status and status.session_id == run)
        return any(not host.shares_pids(each) or host.lives(each.pid, host.birth(each)) for each in open_in)

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        return transcript.scan(path, self.hasher, skipped)

    def environment(self, endpoint: Endpoint, run: str, task: str | None, environ: Mapping[str, str]) -> dict[str, str]:
        return {launch.VARIABLE: launch.wrapping(run, environ)}

    def connect(self, endpoint: Endpoint, home: Path | None) -> Iterator[str]:
        yield from connect.connect(self._home(home), endpoint)
        if self._settings is None:
            yield "Add `sources: {claude_code: {}}` to watchd's config, so that it also sees Esc and answers."

    def disconnect(self, home: Path | None) -> Iterator[str]:
        return connect.disconnect(self._home(home))

    def _home(self, given: Path | None) -> Path:
        return given or (self._settings.home if self._settings else _default_home())
