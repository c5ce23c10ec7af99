"""Which files `watchd scan` reads together."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from watchd.adapter import jsonlines

from ..sessions.reader import first_value
from .session import parent_of


class Recordings:
    """A subagent's file lies among the others, and only its header names its session."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._sessions: set[str] = set()
        self._subagents: dict[str, list[Path]] = {}

    def files_to_scan(self, path: Path) -> list[Path] | None:
        header = first_value(path)
        if header.get("type") != "session_meta":
            return [path] if path.name.startswith("rollout-") and ".jsonl" in path.suffixes else None
        session, parent = ids_in(header)
        if self._folder != path.parent:
            self._index(path.parent)
        return [] if parent in self._sessions else [path, *self._subagents.get(session or "", [])]

    def _index(self, folder: Path) -> None:
        self._folder, self._sessions, self._subagents = folder, set(), defaultdict(list)
        for path in sorted(folder.glob("rollout-*.jsonl")):
            try:
                session, parent = ids_in(first_value(path))
            except OSError:
                continue  # the scan says so when it comes to that file
            if parent:
                self._subagents[parent].append(path)
            elif session:
                self._sessions.add(session)


def ids_in(header: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """The file's own, and that of the session whose subagent it is."""
    try:
        return str(header["payload"]["id"]), parent_of(header["payload"])
    except jsonlines.MALFORMED:
        return None, None
