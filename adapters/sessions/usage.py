"""What the usage followers of Codex CLI and Gemini CLI share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from watchd.adapter.usage_follower import LineReader, UsageFollower

if TYPE_CHECKING:
    from . import SessionAdapter


class SessionUsage(UsageFollower):
    def __init__(self, adapter: SessionAdapter) -> None:
        super().__init__(adapter.program, adapter.hasher)
        self._adapter = adapter

    def _reader(self, path: Path, session: str) -> LineReader:
        return self._adapter.reader(self._adapter, path).read
