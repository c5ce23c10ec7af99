"""OpenClaw: transcripts for steps and cost, its tables and log for waits, its own command for nudges."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from watchd.adapter import Adapter, Batch, Endpoint, Event, Intake, Message, Model, Redactor, RunFacts
from watchd.adapter.toolkit import ALIAS

from . import connect, history
from .gateway import Gateway
from .settings import OpenClawSettings
from .source import OpenClawSource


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
        return connect.connect(home or self._settings.home, self._listed)

    def disconnect(self, home: Path | None) -> Iterator[str]:
        yield "watchd changed nothing in OpenClaw. Remove `openclaw` from `sources` in watchd's config."
