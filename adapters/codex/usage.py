"""The files of the sessions that `watchd run` has started."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from watchd.adapter import toolkit
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS

from ..sessions import SessionAdapter
from ..sessions.reader import first_value
from ..sessions.usage import SessionUsage
from .launch import is_headless
from .recordings import ids_in

_ZONES_S = 14 * 3600  # Codex names its folders by its own local date


class CodexUsage(SessionUsage):
    def __init__(self, adapter: SessionAdapter) -> None:
        super().__init__(adapter)
        self._owners: Recent[str, str] = Recent(SESSIONS)  # by a file's name

    def _subagent_files(self, path: Path, session: str, now: float) -> Iterator[Path]:
        """They are in the folder of the day on which they began, and their names sort after their session's."""
        top = path.parent.parent.parent.parent
        for day in {time.strftime("%Y/%m/%d", time.gmtime(now + shift)) for shift in (-_ZONES_S, 0, _ZONES_S)}:
            with contextlib.suppress(FileNotFoundError):
                later = (name for name in os.listdir(top / day) if name > path.name)  # noqa: PTH208
                yield from (top / day / name for name in later if self._owner(top / day, name) == session)

    def _sessions_of(self, process: psutil.Process, now: float) -> Iterator[tuple[str, Path]]:
        """Codex keeps its own file open, and reads others as it starts. Its shared server has every window's open."""
        if not self._adapter._is_shared_server(process.cmdline()):
            for path in toolkit.processes.appended_files(process):
                if session := self._owner(path.parent, path.name):
                    yield session, path

    def _must_have_a_session(self, process: psutil.Process, arguments: list[str]) -> bool:
        return is_headless(arguments) and not {"-h", "--help", "help"} & set(arguments)

    def _owner(self, folder: Path, name: str) -> str | None:
        """The session that the file's tokens count for."""
        if name.startswith("rollout-") and name.endswith(".jsonl") and not self._owners.get(name):
            with contextlib.suppress(OSError):
                own, parent = ids_in(first_value(folder / name))
                self._owners.put(name, parent or own or "")
        return self._owners.get(name)
