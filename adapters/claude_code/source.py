"""Follows a Claude Code home: its status files, and the transcripts that grow."""

import contextlib
import copy
import time
from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import structlog

from watchd.adapter import Batch, Event, Redactor, jsonlines
from watchd.adapter.backlog import CURSORS, Backlog, Share
from watchd.adapter.bounded import Recent
from watchd.adapter.tail import Tail, is_unchanged
from watchd.adapter.wrapping import APART, mark_of, rewrap, run_of, storable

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
        self._walked_at = self._next_walk = 0.0
        self._backlog, self._is_failing = Backlog[str](), False
        self._problems: dict[str, str] = {}

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        # History from before watchd's first look is left to `watchd scan`, unless its session goes on.
        since = min(cursors.get("since", now), now)
        batch = Batch(cursors={} if since == cursors.get("since") else {"since": since})
        of_statuses, backlog = Batch(), self._backlog
        try:
            self._home.stat()
            statuses = StatusFiles(self._home, self._host, self._hasher, cursors, of_statuses)
            found = {session: self._extent_of(session, cursors) for session in sorted(statuses.sessions)}
            # An unreadable file is tried at every look, so that its error does not come and go between walks.
            if walks := not self._walked_at <= now < self._next_walk or (self._is_failing and not backlog.more):
                found |= self._walk(cursors, since, now, batch, statuses.sessions)
        except OSError as error:
            return Batch(errors={"": f"{error.filename}: {error.strerror}"})
        for name, problem in statuses.problems.items() - self._problems.items():
            log.warning("status_file_unreadable", source="claude_code", file=name, problem=problem)
        self._problems = statuses.problems
        backlog.add(found, urgent=statuses.sessions)
        cut = backlog.look(
            lambda it, share: self._read(it, share, cursors, batch, now if it in statuses.busy else None)
        )
        self._is_failing = bool(batch.errors) or (self._is_failing and (backlog.more or not walks))
        # What a status file says, above all that its process has left, waits for the rest of the transcript.
        behind = set(map(self._hasher.name, statuses.sessions - backlog.read_whole))
        for key, cursor in of_statuses.cursors.items():
            if not behind.isdisjoint(sessions := {each["session"] for each in (cursor, cursors.get(key)) if each}):
                behind |= sessions
            else:
                batch.cursors[key] = cursor
        changes, exits = (
            [event for event in events if self._hasher.name(event.run) not in behind]
            for events in (statuses.changes, statuses.exits)
        )
        dated = sorted([*changes, *batch.events], key=lambda event: event.at or now)
        batch.events = self._rewrap([*dated, *exits], statuses.wrappings, cursors, batch)
        if cut:
            key = self._wrapping_key(cut)
            batch.unfinished = {run_of(cut, batch.cursors.get(key, cursors.get(key)))}
        batch.more = backlog.more
        return batch

    def _wrapping_key(self, session: str) -> str:
        """Among the transcript's cursors, so that it goes with them."""
        return f"{_CURSOR}{self._hasher.name(session)}:wrapping"

    def _rewrap(
        self, events: list[Event], seen: dict[str, str], cursors: Mapping[str, Any], batch: Batch
    ) -> list[Event]:
        wrappings = {}
        for session in {event.run for event in events}:
            key = self._wrapping_key(session)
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

    def _transcript(self, session: str) -> Path | None:
        name, folder = f"{session}.jsonl", self._folders.get(session)
        if not (folder and (folder / name).exists()):  # the files move when the agent enters or leaves a worktree
            folder = next((each for each in self._projects() if (each / name).exists()), None)
        if folder:
            self._folders[session] = folder
        return folder and folder / name

    def _extent_of(self, session: str, cursors: Mapping[str, Any]) -> tuple[int, int]:
        with contextlib.suppress(FileNotFoundError):
            if path := self._transcript(session):
                return path.stat().st_size, cursors.get(self._key(path), {}).get("offset", 0)
        return 0, 0

    def _walk(
        self, cursors: Mapping[str, Any], since: float, now: float, batch: Batch, live: set[str]
    ) -> dict[str, tuple[int, int]]:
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
                    changed.append((status.st_mtime, path.stem, status.st_size, cursor["offset"] if cursor else 0))
        present = set(map(self._hasher.name, present | live))
        gone = (key for key in cursors if key.startswith(_CURSOR) and key.split(":")[1] not in present)
        batch.cursors |= dict.fromkeys(islice(gone, CURSORS))
        pause_s = min((time.thread_time() - began) / _IDLE_SHARE, _LONGEST_WALK_PAUSE_S)
        self._walked_at, self._next_walk = now, now + pause_s
        return {session: (size, offset) for _, session, size, offset in sorted(changed)}

    def _key(self, path: Path) -> str:
        return f"{_CURSOR}{self._hasher.name(session_of(path))}:{self._hasher.name(path.stem)}"

    def _read(
        self, session: str, share: Share, cursors: Mapping[str, Any], batch: Batch, busy_at: float | None
    ) -> None:
        try:
            if (transcript := self._transcript(session)) is None:
                return
            for path in [transcript, *subagent_files(transcript)]:
                self._read_file(path, share, cursors, batch, busy_at)
                if share.is_cut:  # a walk looks at the session's own transcript alone
                    if cursor := batch.cursors.get(key := self._key(transcript), cursors.get(key)):
                        batch.cursors[key] = cursor | {"size": -1, "stamp": ""}
                    return
        except OSError as error:
            batch.errors[session] = f"its transcript: {error.strerror}"

    def _read_file(
        self, path: Path, share: Share, cursors: Mapping[str, Any], batch: Batch, busy_at: float | None
    ) -> None:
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
                share.count(cursor is None)  # an empty file costs a cursor, too
                for line in share.take(tail.lines()):
                    batch.events += transcript.read(line)
                if not share.is_cut:
                    batch.events += transcript.turn.at_end_of_file(busy_at)
                position = tail.position(is_cut=share.is_cut)
                batch.cursors[key] = position | {"size": tail.status.st_size, "memory": asdict(memory)}
            batch.skipped += transcript.skipped.total()
            jsonlines.log_skipped("claude_code", transcript.skipped, session=self._hasher.name(session))
        except FileNotFoundError:
            return
        except OSError as error:
            batch.errors[session] = f"its transcript: {error.strerror}"


def _may_have_news(cursor: Mapping[str, Any], size: int) -> bool:
    """While subagents work, only their own files grow."""
    return bool(size != cursor["size"] or any(cursor["memory"].get(key) for key in ("background", "tools")))
