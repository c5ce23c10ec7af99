"""OpenClaw: transcripts for steps and cost, its tables and log for waits, its own command for nudges."""

import contextlib
import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from watchd.adapter import Adapter, BadInputError, Batch, Endpoint, Event, Intake, Message, Model, Redactor, RunFacts
from watchd.adapter.jsonlines import MALFORMED
from watchd.adapter.toolkit import ALIAS, Command, ConfigPath, HttpUrl

from . import history
from .gateway import Gateway
from .ledger import read_ledger
from .source import OpenClawSource
from .storage import Agent, UnreadableError, agent_folders

_DEFAULT_PORT = 18789


def _default_home() -> Path:
    return Path(os.environ.get("OPENCLAW_STATE_DIR") or "~/.openclaw").expanduser().resolve()


class OpenClawSettings(Model):
    home: ConfigPath = Field(default_factory=_default_home)
    gateway: HttpUrl | None = None
    log: ConfigPath = Path("/tmp/openclaw")
    command: Command = Field(default_factory=lambda: ["openclaw"])
    env: dict[str, str] = Field(default_factory=dict)

    @field_validator("gateway")
    @classmethod
    def _with_a_valid_port(cls, url: str | None) -> str | None:
        _ = url and urlsplit(url).port  # raises ValueError
        return url


class OpenClaw(Adapter):
    Settings = OpenClawSettings

    def __init__(self, name: str, settings: Model | None, hasher: Redactor) -> None:
        super().__init__(name, settings, hasher)
        self._listed = settings if isinstance(settings, OpenClawSettings) else None
        self._settings = chosen = self._listed or OpenClawSettings()
        self.gateway = Gateway(chosen.home, chosen.gateway, chosen.command, chosen.env)
        self._source = OpenClawSource(chosen.home, chosen.log, self.gateway, hasher)

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        return self._source.poll(cursors, now)

    async def listen(self, intake: Intake) -> None:
        await self.gateway.watch()

    async def diagnose(self, now: float) -> list[str]:
        return [*await super().diagnose(now), *await self.gateway.diagnose()]

    def route(self, run: RunFacts, kind: str) -> Literal["reply", "push"] | None:
        # A session is addressed by its own id, which an alias does not give back.
        if not (self._listed and run.route.get("agent")) or run.runtime_down or run.id.startswith(ALIAS):
            return None
        # A message waits behind a running turn, and would arrive only when it is of no more use.
        return None if kind == "nudge" and (not run.stopped or run.id in self.gateway.busy) else "push"

    async def push(self, route: Mapping[str, str], message: Message) -> None:
        await self.gateway.send(route["agent"], message)

    def scan(self, path: Path, skipped: Counter[str]) -> Iterable[Event] | None:
        return history.scan(path, self.hasher, skipped)

    def connect(self, endpoint: Endpoint, home: Path | None) -> Iterator[str]:
        """OpenClaw needs no change. Connecting works out the settings that watchd needs, and tries them."""
        home, settings = home or self._settings.home, self._settings
        if not any((home / name).exists() for name in ("openclaw.json", "agents", "state")):
            raise BadInputError(f"{home} is not an OpenClaw home: run OpenClaw once, or give --home")
        try:
            sessions = sum(len(Agent(folder, 0).sessions(time.time())) for folder in agent_folders(home))
            jobs = read_ledger(home, time.time())
        except UnreadableError as error:
            raise BadInputError(f"{home} cannot be read: {error}. watchd must run as OpenClaw's user") from None
        noun = "session" if sessions == 1 else "sessions"
        yield f"{home} can be read, and holds {sessions} {noun}. Nothing in it was changed."
        if names := sorted(name for job, name in jobs.job_names.items() if job not in jobs.built_in_jobs):
            yield f"Cron jobs, for `match: {{labels: {{job: NAME}}}}`: {', '.join(names)}"
        log = _setting(home, "logging", "file")
        has_log = not log or "log" in settings.model_fields_set
        if self._listed and settings.home == home.resolve() and settings.gateway and has_log:
            yield "watchd's config lists it already."
        else:
            gateway = f"http://127.0.0.1:{_setting(home, 'gateway', 'port') or _DEFAULT_PORT}"
            keys = {"home": str(home), "gateway": gateway} | ({"log": log} if log else {})
            yield "Put this in watchd's config, and restart watchd:\n\nsources:\n  openclaw:"
            yield from (f"    {key}: {json.dumps(value)}" for key, value in keys.items())
        if not shutil.which(program := settings.command[0]):
            yield f"\n`{program}` was not found, and nudges need it: set `command` under `sources.openclaw`."

    def disconnect(self, home: Path | None) -> Iterator[str]:
        yield "watchd changed nothing in OpenClaw. Remove `openclaw` from `sources` in watchd's config."


def _setting(home: Path, section: str, key: str) -> Any:
    """None also for a config that uses JSON5's extras."""
    with contextlib.suppress(OSError, *MALFORMED):
        return json.loads((home / "openclaw.json").read_bytes())[section][key]
    return None
