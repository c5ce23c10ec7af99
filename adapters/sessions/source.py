"""Follows the session files under a runtime's home."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from watchd.adapter import Batch, Event, Hook, jsonlines, toolkit
from watchd.adapter.backlog import CURSORS, Backlog, Share
from watchd.adapter.bounded import Recent
from watchd.adapter.hook import SESSIONS
from watchd.adapter.tail import Tail, is_unchanged
from watchd.adapter.wrapping import rewrap, run_of, storable

from .reader import Hooked, SessionReader

if TYPE_CHECKING:
    from . import Running, SessionAdapter

_FILE, _WRAPPING = "file:", "wrapping:"
_IDLE_SHARE = 0.002  # of a core, for walking all files; those in use are read at every look
_LONGEST_WALK_PAUSE_S = 60
_IN_USE_S = 3600
_SILENCE_S = 5  # a tool call is written within moments of the reply that makes it
_EXIT_REPEATED_S = 5  # in case a look is not committed


class SessionSource:
    def __init__(self, adapter: SessionAdapter) -> None:
        self._adapter, self._hasher = adapter, adapter.hasher
        self._hooked: Recent[str, Hooked] = Recent(SESSIONS)
        self._exits: Recent[str, Event] = Recent(SESSIONS)
        self._exits_told: dict[str | None, float] = {}
        self._in_use: dict[Path, float] = {}
        self._unreadable: set[Path] = set()
        self._is_readable, self._walked_at, self._next_walk = False, 0.0, 0.0
        self._backlog, self._due_exits = Backlog[Path](), list[Event]()
        self._errors: dict[str, str] = {}  # of the latest listing
        self._running: Running | None = None  # found once in a look, however many sessions are new

    @cached_property
    def _home(self) -> Path:
        return toolkit.paths.resolve_setting(self._adapter.home)

    def follows(self, path: Path) -> bool:
        """No I/O, as hooks ask."""
        if not self._is_readable or path.suffix != ".jsonl":
            return False
        home = next((each for each in (self._home, self._adapter.home) if path.is_relative_to(each)), None)
        return home is not None and self._home / path.relative_to(home) not in self._unreadable

    def note_hook(self, hook: Hook, *, ended: bool, reports_exit: bool) -> None:
        session, at = self._hasher.name(hook.session), hook.at or hook.received_at
        hooked = self._hooked.get(session) or Hooked(at)
        hooked.until, hooked.wrapping = at if ended else None, hook.wrapping
        self._hooked.put(session, hooked)
        if ended and reports_exit:
            event = self._adapter._record(session).event("exit", f"{hook.pid}:{at}", pid=hook.pid)
            self._exits.put(session, event, group="all")
        if ended or Path(str(hook.payload.get("transcript_path"))) not in self._in_use:
            self._next_walk = 0

    def poll(self, cursors: Mapping[str, Any], now: float) -> Batch:
        # History from before watchd's first look is left to `watchd scan`, unless its session goes on.
        since = min(cursors.get("since", now), now)
        batch = Batch(cursors={} if since == cursors.get("since") else {"since": since})
        if self._backlog.begins_listing(now):
            self._list(cursors, since, now, batch)
        batch.errors |= self._errors
        self._running = None
        cut = self._backlog.look(lambda path, share: self._read(path, share, cursors, now, batch))
        batch.more = self._backlog.more
        events = sorted(batch.events, key=lambda event: event.at or now)
        events += () if batch.more else self._take_exits(now)
        wrappings = {run: self._wrapping(run, cursors, batch) for run in {event.run for event in events}}
        batch.events = rewrap(events, wrappings, self._adapter._waits)
        if cut and (cursor := batch.cursors.get(self._key(cut))) and (session := cursor["memory"]["session"]):
            batch.unfinished = {run_of(session, self._wrapping(session, cursors, batch))}
        return batch

    def _list(self, cursors: Mapping[str, Any], since: float, now: float, batch: Batch) -> None:
        self._due_exits = self._exits.of("all")  # before the files, which then hold all that led up to them
        self._errors = {}
        try:
            if not self._walked_at <= now < self._next_walk:
                self._walk(cursors, since, now, batch)
        except OSError as error:
            self._errors, self._next_walk = {"": f"{error.filename}: {error.strerror}"}, 0
        self._is_readable = not self._errors
        self._backlog.add({path: self._extent_of(path, cursors) for path in list(self._in_use)})

    def _extent_of(self, path: Path, cursors: Mapping[str, Any]) -> tuple[int, int]:
        try:
            return path.stat().st_size, cursors.get(self._key(path), {}).get("offset", 0)
        except OSError:  # reading it says why
            return 0, 0

    def _take_exits(self, now: float) -> Iterator[Event]:
        told, self._exits_told = self._exits_told, {}
        for event in self._due_exits:
            self._exits_told[event.id] = first = told.get(event.id, now)
            if now - first > _EXIT_REPEATED_S and self._exits.get(event.run) is event:
                self._exits.pop(event.run)
            yield event

    def _wrapping(self, session: str, cursors: Mapping[str, Any], batch: Batch) -> str | None:
        """Stored, as the lines that follow a restart belong to the same run."""
        key, hooked = _WRAPPING + session, self._hooked.get(session)
        if hooked and (wrapping := hooked.wrapping and storable(hooked.wrapping, self._hasher)) != cursors.get(key):
            batch.cursors[key] = wrapping
        found: str | None = batch.cursors.get(key, cursors.get(key))
        return found

    def _walk(self, cursors: Mapping[str, Any], since: float, now: float, batch: Batch) -> None:
        self._next_walk = planned = now + _LONGEST_WALK_PAUSE_S  # a hook may ask for another meanwhile
        self._walked_at = now
        began, kept, in_use = time.thread_time(), {"since"}, {}
        for path in self._files():
            try:
                status = path.stat()
            except OSError:  # gone, or a link that leads nowhere
                continue
            kept.add(key := self._key(path))
            if cursor := cursors.get(key):
                kept.add(f"{_WRAPPING}{cursor['memory']['session']}")
            unread = status.st_size != cursor["size"] if cursor else status.st_mtime >= since
            if unread or (cursor and (now - status.st_mtime < _IN_USE_S or cursor["memory"]["replied_at"])):
                in_use[path] = status.st_mtime
        self._in_use = dict(sorted(in_use.items(), key=lambda pair: pair[1]))
        batch.cursors |= dict.fromkeys(islice((key for key in cursors if key not in kept), CURSORS))
        if self._next_walk == planned:
            self._next_walk = min(planned, now + (time.thread_time() - began) / _IDLE_SHARE)

    def _files(self) -> Iterator[Path]:
        """A pattern would pass over a folder that may not be read, without a word."""
        self._home.stat()
        for pattern in self._adapter.files:
            if (top := self._home / pattern.partition("/")[0]).exists():
                os.scandir(top).close()
            yield from self._home.glob(pattern)

    def _key(self, path: Path) -> str:
        return _FILE + self._hasher.exact(str(path.relative_to(self._home)))

    def _read(self, path: Path, share: Share, cursors: Mapping[str, Any], now: float, batch: Batch) -> None:
        key = self._key(path)
        cursor = cursors.get(key)
        try:
            if is_unchanged(path, cursor) and cursor and not cursor["memory"]["replied_at"]:
                return
            with path.open("rb") as file:
                tail = Tail(file, cursor)
                # A file that was replaced or cut is read again from its start; the ids drop what was counted.
                reader = self._adapter.reader(self._adapter, path, None if tail.restarted else (cursor or {})["memory"])
                share.count(cursor is None)  # an empty file costs a cursor, too
                events = list(self._events(reader, tail, share, now))
                position = tail.position(is_cut=share.is_cut)
        except FileNotFoundError:
            return
        except OSError as error:
            self._unreadable.add(path)
            batch.errors[(cursor and cursor["memory"]["session"]) or path.name] = f"its session file: {error.strerror}"
            return
        lost = not reader.memory.session and tail.offset > 0
        (self._unreadable.add if lost else self._unreadable.discard)(path)
        batch.events += self._described(events, reader, now, batch)
        size = -1 if share.is_cut else tail.status.st_size
        batch.cursors[key] = position | {"size": size, "memory": asdict(reader.memory)}
        batch.skipped += reader.skipped.total()
        jsonlines.log_skipped(self._adapter.name, reader.skipped, file=self._hasher.text(path.name))

    def _events(self, reader: SessionReader[Any], tail: Tail, share: Share, now: float) -> Iterator[Event]:
        for line in share.take(tail.lines()):
            reader.hooked = self._hooked.get(reader.memory.session or "")
            yield from reader.read(line)
        if now - tail.status.st_mtime > _SILENCE_S and not share.is_cut:
            reader.hooked = self._hooked.get(reader.memory.session or "")
            yield from reader.end_at_reply()

    def _described(self, events: list[Event], reader: SessionReader[Any], now: float, batch: Batch) -> list[Event]:
        """Where no hook has told who runs a new session, this host's processes may."""
        start = events[0] if events and events[0].kind == "start" else None
        if start is None or reader.hooked:
            return events
        if self._running is None:
            self._running = list(self._adapter._processes())
        if not (hook := self._adapter._describe_unhooked(reader.path, start, self._running, now)):
            return events
        start.pid, start.route = hook.pid, self._adapter._resume_route(hook)
        start.task, start.retry_of = hook.task, hook.retry_of
        if hook.wrapping:
            batch.cursors[_WRAPPING + start.run] = storable(hook.wrapping, self._hasher)
        return events
