"""Follows a Claude Code home: its status files, and the transcripts that grow."""

import copy
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import structlog

from watchd.adapter import Batch, Event, Redactor, jsonlines
from watchd.adapter.bounded import Recent
from watchd.adapter.tail import Tail, is_unchanged
from watchd.adapter.wrapping import APART, mark_of, rewrap, storable

from .history import session_of, subagent_files, transcript_of
from .records import WAITS
from .status import Host, StatusFiles
from .transcript import ClaudeMemory

log = structlog.get_logger()

_CURSOR = "transcript:"
_IDLE_SHARE = 0.002  # of a core, for walking all transcripts; those of live sessions are read at every look
_LONGEST_WALK_PAUSE_S = 60


class ClaudeSource:
    def __init__(self, home: Path, hasher: Redactor, host: Host, wrappings: Recent[str, str]) -> None:
        """`wrappings` is filled by the hooks, which also see sessions that are too short for a look."""
        self._home, self._hasher, self._host, self._wrappings = home, hasher, host, wrappings
        self._folders: dict[str, Path] = {}  # each session's project folder
        self._next_walk = 0.0
        self._problems: dict[str, str] = {}

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        # History from before watchd's first look is left to `watchd scan`, unless its session goes on.
        since = cursors.get("since", now)
        batch = Batch(cursors={} if "since" in cursors else {"since": since})
        try:
            self._home.stat()
            statuses = StatusFiles(self._home, self._host, self._hasher, cursors, batch)
            files = {path: None for session in sorted(statuses.sessions) for path in self._files_of(session)}
            if now >= self._next_walk:
                files |= dict.fromkeys(self._walk(cursors, since, now, batch, statuses.sessions))
        except OSError as error:
            return Batch(errors={"": f"{error.filename}: {error.strerror}"})
        for name, problem in statuses.problems.items() - self._problems.items():
            log.warning("status_file_unreadable", source="claude_code", file=name, problem=problem)
        self._problems = statuses.problems
        for path in files:
            self._read(path, cursors, batch, now if session_of(path) in statuses.busy else None)
        # An unreadable file is tried at every look, so that its error does not come and go between walks.
        self._next_walk = 0 if batch.errors else self._next_walk
        dated = sorted([*statuses.changes, *batch.events], key=lambda event: event.at or now)
        batch.events = self._rewrap([*dated, *statuses.exits], statuses.wrappings, cursors, batch)
        return batch

    def _rewrap(
        self, events: list[Event], seen: dict[str, str], cursors: Mapping[str, Any], batch: Batch
    ) -> list[Event]:
        wrappings = {}
        for session in {event.run for event in events}:
            # Among the transcript's cursors, so that it goes with them.
            key = f"{_CURSOR}{self._hasher.name(session)}:wrapping"
            wrapping = seen.get(session) or self._wrappings.pop(session) or cursors.get(key)
            if seen.get(session) == "" and mark_of(wrapping) == APART:  # it has been resumed without `watchd run`
                batch.cursors[key] = None
            elif wrapping:
                wrappings[session] = batch.cursors[key] = storable(wrapping, self._hasher)
        return rewrap(events, wrappings, WAITS)

    def _projects(self) -> list[Path]:
        try:
            return [path for path in (self._home / "projects").iterdir() if path.is_dir()]
        except FileNotFoundError:
            return []

    def _files_of(self, session: str) -> Iterator[Path]:
        name, folder = f"{session}.jsonl", self._folders.get(session)
        if not (folder and (folder / name).exists()):  # the files move when the agent enters or leaves a worktree
            folder = next((each for each in self._projects() if (each / name).exists()), None)
        if folder:
            self._folders[session] = folder
            yield folder / name
            yield from subagent_files(folder / name)

    def _walk(self, cursors: Mapping[str, Any], since: float, now: float, batch: Batch, live: set[str]) -> list[Path]:
        began, changed, present = time.thread_time(), [], set()
        self._folders.clear()
        for project in self._projects():
            for path in (each for each in project.iterdir() if each.suffix == ".jsonl"):
                try:
                    status = path.stat()
                except FileNotFoundError:
                    continue
                present.add(path.stem)
                cursor = cursors.get(self._key(path))
                if _may_have_news(cursor, status.st_size) if cursor else status.st_mtime >= since:
                    self._folders[path.stem] = project
                    changed.append((status.st_mtime, path.stem))
        present = set(map(self._hasher.name, present | live))
        batch.cursors |= {key: None for key in cursors if key.startswith(_CURSOR) and key.split(":")[1] not in present}
        self._next_walk = now + min((time.thread_time() - began) / _IDLE_SHARE, _LONGEST_WALK_PAUSE_S)
        return [path for _, session in sorted(changed) for path in self._files_of(session)]

    def _key(self, path: Path) -> str:
        return f"{_CURSOR}{self._hasher.name(session_of(path))}:{self._hasher.name(path.stem)}"

    def _read(self, path: Path, cursors: Mapping[str, Any], batch: Batch, busy_at: float | None) -> None:
        key, session = self._key(path), session_of(path)
        cursor = cursors.get(key)
        try:
            if cursor and is_unchanged(path, cursor) and cursor["memory"].get("reply") != "last":
                return
            with path.open("rb") as file:
                tail = Tail(file, cursor)
                # A file that was replaced or cut is read again from its start; the ids drop what was counted.
                stored = cursor["memory"] if cursor and not tail.restarted else {}
                memory = ClaudeMemory(**copy.deepcopy(stored))  # the cursor must not change before the commit
                transcript = transcript_of(path, session, self._hasher, memory)
                for line in tail.lines():
                    batch.events += transcript.read(line)
                batch.events += transcript.turn.at_end_of_file(busy_at)
                batch.cursors[key] = tail.position() | {"size": tail.status.st_size, "memory": asdict(memory)}
            batch.skipped += transcript.skipped.total()
            jsonlines.log_skipped("claude_code", transcript.skipped, session=self._hasher.name(session))
        except FileNotFoundError:
            return
        except OSError as error:
            batch.errors[session] = f"its transcript: {error.strerror}"


def _may_have_news(cursor: Mapping[str, Any], size: int) -> bool:
    """While subagents work, only their own files grow."""
    return bool(size != cursor["size"] or any(cursor["memory"].get(key) for key in ("background", "tools")))
