"""Follows files of native events, wherever rotation puts them.

A cursor is a file's position, with its latest `path` and the time at which it was last read, `read_at`. Where one JSON
value holds more events than a look takes, `rest` says where the lines up to the position begin, and how many of their
events were taken.
"""

import contextlib
import glob
import json
import os
import socket
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from watchd.adapter import Batch, Event, Redactor, jsonlines
from watchd.adapter.backlog import CURSORS, LINES, Backlog, Share
from watchd.adapter.tail import Position, Tail, is_unchanged

from .files import matching
from .rotation import Locator, is_fresh_copy, stem_of
from .schema import MAX_EVENTS, read_events

_LONGEST_VALUE = 32 * 1024 * 1024  # over several lines
_LINGER_S = 300  # a writer may go on with a file after it was renamed
_GONE, _MISSED_S = "gone", 7 * 86400  # a file may come back with its mount, and must not be read twice
_Family = tuple[Path, str]  # a file and its rotated copies, which are read oldest first


def _lost_folders(patterns: Sequence[Path], followed: Sequence[Path], errors: dict[str, str]) -> list[Path]:
    """Those above a pattern's wildcards that cannot be listed. `glob` would take them for empty."""
    lost = []
    for pattern in patterns:
        folder = next(each for each in pattern.parents if not glob.has_magic(str(each)))
        try:
            os.scandir(folder).close() if glob.has_magic(str(pattern)) else folder.stat()
        except OSError as error:
            # One that nothing was read from may be yet to come.
            if not isinstance(error, FileNotFoundError) or any(path.is_relative_to(folder) for path in followed):
                errors[""] = f"{folder}: {error.strerror}"
                lost.append(folder)
    return lost


class FileSource:
    def __init__(self, patterns: Sequence[Path], hasher: Redactor) -> None:
        self._patterns, self._hasher = patterns, hasher
        self._backlog = Backlog[_Family]()
        # From the latest listing: the files with news, by cursor and with their inodes, and what went wrong.
        self._changed: dict[_Family, dict[str, tuple[Path, int]]] = {}
        self._errors: dict[str, str] = {}
        self._rests: dict[str, tuple[str, list[Event]]] = {}  # by cursor, so that a long value is parsed once

    def poll(self, stored: Mapping[str, Any], now: float) -> Batch:
        batch = Batch()
        if self._backlog.begins_listing(now):
            self._changed, self._errors = {}, {}
            extents: dict[_Family, tuple[int, int]] = {}
            try:
                self._list(stored, now, batch, extents)
            except FileNotFoundError:
                pass  # caught in mid-rotation; the next look goes on from the cursors so far
            except OSError as error:
                self._errors[""] = f"{error.filename}: {error.strerror}"
            self._backlog.add(extents)
            self._rests = {key: rest for key, rest in self._rests.items() if "rest" in stored.get(key, ())}
        self._backlog.look(lambda family, share: self._read_family(family, share, stored, now, batch))
        batch.errors, batch.more = self._errors | batch.errors, self._backlog.more
        return batch

    def _list(
        self, stored: Mapping[str, Any], now: float, batch: Batch, extents: dict[_Family, tuple[int, int]]
    ) -> None:
        def note_news(key: str, path: Path, offset: int) -> None:
            status, family = path.stat(), (path.parent, stem_of(path))
            self._changed.setdefault(family, {})[key] = path, status.st_ino
            size, read = extents.get(family, (0, 0))
            extents[family] = size + status.st_size, read + offset

        paths = {key: Path(cursor["path"]) for key, cursor in stored.items()}
        lost = _lost_folders(self._patterns, list(paths.values()), self._errors)
        listed = matching([each for each in self._patterns if not any(map(each.is_relative_to, lost))])
        locator, taken, by_name = Locator(), set[Path](), dict[str, list[Position]]()
        # Older content first, so that a rotated file's last lines come before the new file's first.
        for key, cursor in sorted(stored.items(), key=lambda item: item[1]["read_at"]):
            if any(map(paths[key].is_relative_to, lost)):
                continue  # it is kept, for the folder's return
            absent = paths[key] not in listed
            path = None if absent and cursor["stamp"] == _GONE else locator.locate(paths[key], cursor)
            if path is None and absent:
                _miss(key, cursor, now, batch)
            elif path is None or path in taken:
                batch.cursors[key] = None
            else:
                taken.add(path)
                by_name.setdefault(path.name, []).append(cursor)
                if path != paths[key]:
                    batch.cursors[key] = {**cursor, "path": str(path)}
                if not is_unchanged(path, cursor):
                    note_news(key, path, cursor["offset"])
                elif path not in listed and now - cursor["read_at"] > _LINGER_S:
                    batch.cursors[key] = None
        for path in listed:
            if path not in taken and not is_fresh_copy(path, by_name):
                note_news(uuid.uuid4().hex, path, 0)

    def _read_family(self, family: _Family, share: Share, stored: Mapping[str, Any], now: float, batch: Batch) -> None:
        first, files = len(batch.events), self._changed.get(family, {})
        for key, (path, inode) in list(files.items()):
            unread = {"inode": inode, "offset": 0, "stamp": "", "read_at": now}
            cursor = {**stored.get(key, unread), "path": str(path)}
            try:
                moved = cursor if is_unchanged(path, cursor) else self._read(key, cursor, inode, share, now, batch)
            except FileNotFoundError:
                moved = None
            except OSError as error:
                self._errors[""], moved = f"{error.filename}: {error.strerror}", None
            if moved is None:
                return  # it was rotated just now, and the next listing finds where to
            share.count(key not in stored)  # an empty file costs a cursor, too
            if moved != stored.get(key):
                batch.cursors[key] = moved
            else:
                del files[key]
            if share.is_cut or (share.is_spent and key != next(reversed(files), key)):
                share.is_cut, batch.unfinished = True, {event.run for event in batch.events[first:]}
                return

    def _read(self, key: str, cursor: Position, inode: int, share: Share, now: float, batch: Batch) -> Position | None:
        path, rest = Path(cursor["path"]), cursor.get("rest")
        with path.open("rb") as file:
            if any(start := file.read(4)) and not json.detect_encoding(start).startswith("utf-8"):  # lines are bytes
                batch.errors[f"file {path.name}"] = f"{path.name} is not in UTF-8, as a followed file must be"
                return cursor
            if (tail := Tail(file, cursor)).restarted or tail.status.st_ino != inode:
                return None
            begin, taken = rest or (tail.offset, 0)
            if rest and (kept := self._rests.get(key)) and kept[0] == f"{begin} {tail.offset}":
                events = kept[1]
            else:
                file.seek(begin)
                lines = file.read(tail.offset - begin) if rest else _take_lines(file, tail, share)
                events = self._events_in(lines, path, tail.status.st_mtime, Batch() if rest else batch)
            end = len(events) if len(events) - taken <= 2 * LINES else taken + LINES
            share.is_cut |= bool(rest) or end < len(events)
            moved = {name: value for name, value in cursor.items() if name != "rest"}
            moved |= tail.position(is_cut=share.is_cut) | {"read_at": now}
        self._rests.pop(key, None)
        if end < len(events):
            moved["rest"], self._rests[key] = [begin, end], (f"{begin} {tail.offset}", events)
        share.count(max(0, end - taken - share.lines))
        batch.events += events[taken:end]
        return moved

    def _events_in(self, lines: bytes, path: Path, changed_at: float, batch: Batch) -> list[Event]:
        # A writer that does not append leaves a hole of zeros when its file is truncated.
        events, skipped = read_events(lines.replace(b"\0", b""), self._hasher, path.name)
        for event in events:
            if event.host not in (None, socket.gethostname()):  # a log that was shipped from elsewhere
                event.pid = event.workdir = None
            if event.pid:
                event.written_by = changed_at
        batch.skipped += skipped
        return events


def _miss(key: str, cursor: Position, now: float, batch: Batch) -> None:
    if len(batch.cursors) >= CURSORS:
        return  # a later look misses it too
    if cursor["stamp"] != _GONE:
        batch.cursors[key] = {**cursor, "stamp": _GONE, "read_at": now}
    elif now - cursor["read_at"] > _MISSED_S:
        batch.cursors[key] = None


def _take_lines(file: BinaryIO, tail: Tail, share: Share) -> bytes:
    """One look's share of the whole lines. An event may take several, so they are cut only between two events."""
    taken, previous = bytearray(), b""
    for count, line in enumerate(tail.lines()):
        between = share.is_spent and line.startswith((b"{", b"[")) and previous.rstrip().endswith((b"}", b"]"))
        if between or count >= MAX_EVENTS or len(taken) >= _LONGEST_VALUE:
            tail.offset, share.is_cut = tail.offset - len(line), True
            return bytes(taken)
        share.count(1, len(line))
        taken += line
        previous = line
    # Editors leave the last line without its end. An object that has closed cannot grow.
    file.seek(tail.offset)
    last = file.readline(jsonlines.MAX_SIZE)
    with contextlib.suppress(jsonlines.BadJsonError):
        if last.rstrip() in (b"}", b"]") or isinstance(jsonlines.loads(last), dict | list):
            taken += last
            tail.offset += len(last)
    return bytes(taken)
