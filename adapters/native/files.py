"""Files of native events: those that are followed, wherever rotation puts them, and those that `watchd scan` reads.

A cursor is a file's position, with its latest `path` and the time at which it was last read, `read_at`.
"""

import contextlib
import glob
import json
import os
import re
import socket
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from watchd.adapter import BadInputError, Batch, Event, Redactor, jsonlines
from watchd.adapter.tail import Position, Tail, continues, is_unchanged, starts_alike

from .schema import MAX_EVENTS, BadEventError, read_events, to_event

_PER_LOOK = 32 * 1024 * 1024
_LINGER_S = 300  # a writer may go on with a file after it was renamed
_GONE, _MISSED_S = "gone", 7 * 86400  # a file may come back with its mount, and must not be read twice
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_KEYS = re.compile(r'"(run|kind)"\s*:', re.IGNORECASE)
_OUTER = re.compile(r'^(?: {1,4}|\t)".*', re.MULTILINE)
_SHOWN = 10


def _relatives(path: Path, inode: int) -> Iterator[Path]:
    """Where rotation may have put the file's content: the same inode first, then names like its own."""
    files = [each for each in path.parent.iterdir() if each.is_file()] if path.parent.is_dir() else []
    yield from (each for each in files if each.stat().st_ino == inode)
    alike = (each for each in files if each.name.startswith(path.name.split(".")[0]) and each.suffix not in _COMPRESSED)
    yield from sorted(alike, key=lambda each: (each == path, -each.stat().st_mtime))


def _locate(cursor: Position) -> Path | None:
    path, inode = Path(cursor["path"]), cursor["inode"]
    if path.is_file() and (is_unchanged(path, cursor) or (path.stat().st_ino == inode and continues(path, cursor))):
        return path
    return next((each for each in _relatives(path, inode) if continues(each, cursor)), None)


def matching(patterns: Sequence[Path]) -> dict[Path, None]:
    found = (Path(name) for pattern in patterns for name in sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    return dict.fromkeys(path for path in found if path.is_file() and path.suffix not in _COMPRESSED)


def _lost_folders(patterns: Sequence[Path], followed: Sequence[Path], batch: Batch) -> list[Path]:
    """Those above a pattern's wildcards that cannot be listed. `glob` would take them for empty."""
    lost = []
    for pattern in patterns:
        folder = next(each for each in pattern.parents if not glob.has_magic(str(each)))
        try:
            os.scandir(folder).close() if glob.has_magic(str(pattern)) else folder.stat()
        except OSError as error:
            # One that nothing was read from may be yet to come.
            if not isinstance(error, FileNotFoundError) or any(path.is_relative_to(folder) for path in followed):
                batch.errors[""] = f"{folder}: {error.strerror}"
                lost.append(folder)
    return lost


def _miss(key: str, cursor: Position, now: float, batch: Batch) -> None:
    if cursor["stamp"] != _GONE:
        batch.cursors[key] = {**cursor, "stamp": _GONE, "read_at": now}
    elif now - cursor["read_at"] > _MISSED_S:
        batch.cursors[key] = None


def poll(patterns: Sequence[Path], stored: Mapping[str, Any], hasher: Redactor, now: float) -> Batch:
    batch = Batch()
    lost = _lost_folders(patterns, [Path(cursor["path"]) for cursor in stored.values()], batch)
    taken: dict[Path, Position] = {}

    def follow(key: str, cursor: Position, *, new: bool) -> None:
        absent = Path(cursor["path"]) not in listed
        path = Path(cursor["path"]) if new else None if absent and cursor["stamp"] == _GONE else _locate(cursor)
        if path is None and absent:
            _miss(key, cursor, now, batch)
            return
        if path is None or path in taken:
            batch.cursors[key] = None
            return
        taken[path] = moved = _read(path, cursor, hasher, now, batch)
        if path not in listed and now - moved["read_at"] > _LINGER_S:
            batch.cursors[key] = None
        elif new or moved != cursor:
            batch.cursors[key] = moved

    try:
        listed = matching([each for each in patterns if not any(map(each.is_relative_to, lost))])
        # Older content first, so that a rotated file's last lines come before the new file's first.
        for key, cursor in sorted(stored.items(), key=lambda item: item[1]["read_at"]):
            if not any(map(Path(cursor["path"]).is_relative_to, lost)):  # else it is kept, for the folder's return
                follow(key, cursor, new=False)
        for path in [each for each in listed if each not in taken and not _is_fresh_copy(each, taken)]:
            unread = {"path": str(path), "inode": path.stat().st_ino, "offset": 0, "stamp": "", "read_at": now}
            follow(uuid.uuid4().hex, unread, new=True)
    except FileNotFoundError:
        pass  # caught in mid-rotation; the next look goes on from the cursors so far
    except OSError as error:
        batch.errors[""] = f"{error.filename}: {error.strerror}"
    return batch


def _is_fresh_copy(path: Path, taken: Mapping[Path, Position]) -> bool:
    """copytruncate has copied a followed file, and has yet to truncate it."""
    originals = (cursor for other, cursor in taken.items() if path.name.startswith(other.name) and cursor["offset"])
    return any(starts_alike(path, cursor) for cursor in originals)


def _read(path: Path, cursor: Position, hasher: Redactor, now: float, batch: Batch) -> Position:
    cursor = {**cursor, "path": str(path)}
    if is_unchanged(path, cursor):
        return cursor
    with path.open("rb") as file:
        if any(start := file.read(4)) and not json.detect_encoding(start).startswith("utf-8"):  # lines are cut as bytes
            batch.errors[f"file {path.name}"] = f"{path.name} is not in UTF-8, as a followed file must be"
            return cursor
        if (tail := Tail(file, cursor)).restarted:
            return cursor  # it was rotated just now, and the next look finds where to
        whole_lines, full = _take_lines(file, tail)
        changed_at = os.fstat(file.fileno()).st_mtime
        moved = cursor | tail.position() | {"read_at": now} | ({"stamp": ""} if full else {})
    # A writer that does not append leaves a hole of zeros when its file is truncated.
    events, skipped = read_events(whole_lines.replace(b"\0", b""), hasher, path.name)
    for event in events:
        if event.host not in (None, socket.gethostname()):  # a log that was shipped from elsewhere
            event.pid = event.workdir = None
        if event.pid:
            event.written_by = changed_at
    batch.events += events
    batch.skipped += skipped
    return moved


def _take_lines(file: BinaryIO, tail: Tail) -> tuple[bytes, bool]:
    """One look's share of the whole lines, and whether more may be waiting."""
    taken = bytearray()
    for count, line in enumerate(tail.lines(), 1):
        taken += line
        if count >= MAX_EVENTS or len(taken) >= _PER_LOOK:
            return bytes(taken), True
    # Editors leave the last line without its end. An object that has closed cannot grow.
    file.seek(tail.offset)
    last = file.readline(jsonlines.MAX_SIZE)
    with contextlib.suppress(jsonlines.BadJsonError):
        if last.rstrip() in (b"}", b"]") or isinstance(jsonlines.loads(last), dict | list):
            taken += last
            tail.offset += len(last)
    return bytes(taken), False


def scan(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterable[Event] | None:
    if path.is_dir():
        return None
    with jsonlines.open_text(path) as file:
        head = file.read(65536).lstrip()
    first_line = head.partition("\n")[0].strip()
    whole = first_line.startswith("[") or first_line == "{"  # one JSON document, not one event a line
    # A pretty-printed object is an event only if the keys are its own, at the first level.
    samples = (
        re.split(r"\n\s*", head)[:20] if not whole else [head] if first_line != "{" else ["".join(_OUTER.findall(head))]
    )
    native = any({key.lower() for key in _KEYS.findall(sample)} == {"run", "kind"} for sample in samples)
    return _recorded_events(path, hasher, skipped) if native else None


def _recorded_events(path: Path, hasher: Redactor, skipped: Counter[str]) -> Iterator[Event]:
    """Yields every good event, and then raises for the bad ones."""
    problems: list[str] = []
    count = 0

    def note(problem: object) -> None:
        nonlocal count
        if (count := count + 1) <= _SHOWN:
            problems.append(f"{path}: {problem}")

    with jsonlines.open_text(path) as file:
        for position, (line, data) in enumerate(jsonlines.values(file, note), 1):
            try:
                event = to_event(data, hasher)
                skipped["the timing of events with no `at`"] += event.at is None
                yield event
            except BadEventError as error:
                note(f"line {line}: {error}" if line >= position else f"event {position}: {error}")
    if count > _SHOWN:
        problems.append(f"{path}: and {count - _SHOWN} more")
    if problems:
        raise BadInputError("\n".join(problems))
