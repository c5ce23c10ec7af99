"""Follows NDJSON files through rotation, truncation and restarts.

A cursor belongs to content, not to a name: it goes with whichever file holds the bytes that it has read.
"""

import contextlib
import glob
import hashlib
import json
import os
import socket
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from watchd.adapter import Batch, Redactor, jsonlines

from .lenient import read_events
from .schema import MAX_EVENTS

_SAMPLE = 1024
_PER_LOOK = 32 * 1024 * 1024
_LINGER_S = 300  # a writer may go on with a file after it was renamed
_GONE, _MISSED_S = "gone", 7 * 86400  # a file may come back with its mount, and must not be read twice
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class _FileCursor:
    path: str
    inode: int
    offset: int = 0
    head: str = ""  # hashes of the first and the last bytes read
    tail: str = ""
    stamp: str = ""  # size and time at the last look
    read_at: float = 0


def _hash(path: Path, start: int, end: int) -> str:
    with path.open("rb") as file:
        file.seek(start)
        return hashlib.sha256(file.read(end - start)).hexdigest()[:16]


def _starts_alike(path: Path, cursor: _FileCursor) -> bool:
    return _hash(path, 0, min(cursor.offset, _SAMPLE)) == cursor.head


def _continues(path: Path, cursor: _FileCursor) -> bool:
    if not cursor.offset:
        return path.stat().st_ino == cursor.inode
    return _starts_alike(path, cursor) and _hash(path, max(0, cursor.offset - _SAMPLE), cursor.offset) == cursor.tail


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def _relatives(path: Path, inode: int) -> Iterator[Path]:
    """Where rotation may have put the file's content: the same inode first, then names like its own."""
    files = [each for each in path.parent.iterdir() if each.is_file()] if path.parent.is_dir() else []
    yield from (each for each in files if each.stat().st_ino == inode)
    alike = (each for each in files if each.name.startswith(path.name.split(".")[0]) and each.suffix not in _COMPRESSED)
    yield from sorted(alike, key=lambda each: (each == path, -each.stat().st_mtime))


def _locate(cursor: _FileCursor) -> Path | None:
    path = Path(cursor.path)
    if (
        path.is_file()
        and path.stat().st_ino == cursor.inode
        and (_stamp(path) == cursor.stamp or _continues(path, cursor))
    ):
        return path
    return next((each for each in _relatives(path, cursor.inode) if _continues(each, cursor)), None)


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


def _miss(key: str, cursor: _FileCursor, now: float, batch: Batch) -> None:
    if cursor.stamp != _GONE:
        batch.cursors[key] = asdict(replace(cursor, stamp=_GONE, read_at=now))
    elif now - cursor.read_at > _MISSED_S:
        batch.cursors[key] = None


def poll(patterns: Sequence[Path], stored: Mapping[str, Any], hasher: Redactor, now: float) -> Batch:
    batch = Batch()
    lost = _lost_folders(patterns, [Path(fields["path"]) for fields in stored.values()], batch)
    taken: dict[Path, _FileCursor] = {}

    def follow(key: str, cursor: _FileCursor, *, new: bool) -> None:
        absent = Path(cursor.path) not in listed
        path = Path(cursor.path) if new else None if absent and cursor.stamp == _GONE else _locate(cursor)
        if path is None and absent:
            _miss(key, cursor, now, batch)
            return
        if path is None or path in taken:
            batch.cursors[key] = None
            return
        taken[path] = moved = _read(path, cursor, hasher, now, batch)
        if path not in listed and now - moved.read_at > _LINGER_S:
            batch.cursors[key] = None
        elif new or moved != cursor:
            batch.cursors[key] = asdict(moved)

    try:
        listed = matching([each for each in patterns if not any(map(each.is_relative_to, lost))])
        # Older content first, so that a rotated file's last lines come before the new file's first.
        for key, fields in sorted(stored.items(), key=lambda item: item[1]["read_at"]):
            if not any(map(Path(fields["path"]).is_relative_to, lost)):  # else it is kept, for the folder's return
                follow(key, _FileCursor(**fields), new=False)
        for path in [each for each in listed if each not in taken and not _is_fresh_copy(each, taken)]:
            follow(uuid.uuid4().hex, _FileCursor(str(path), path.stat().st_ino, read_at=now), new=True)
    except FileNotFoundError:
        pass  # caught in mid-rotation; the next look goes on from the cursors so far
    except OSError as error:
        batch.errors[""] = f"{error.filename}: {error.strerror}"
    return batch


def _is_fresh_copy(path: Path, taken: Mapping[Path, _FileCursor]) -> bool:
    """copytruncate has copied a followed file, and has yet to truncate it."""
    originals = (cursor for other, cursor in taken.items() if path.name.startswith(other.name) and cursor.offset)
    return any(_starts_alike(path, cursor) for cursor in originals)


def _read(path: Path, cursor: _FileCursor, hasher: Redactor, now: float, batch: Batch) -> _FileCursor:
    stamp = _stamp(path)
    if stamp == cursor.stamp:
        return replace(cursor, path=str(path))
    with path.open("rb") as file:
        if any(start := file.read(4)) and not json.detect_encoding(start).startswith("utf-8"):  # lines are cut as bytes
            batch.errors[f"file {path.name}"] = f"{path.name} is not in UTF-8, as a followed file must be"
            return replace(cursor, path=str(path))
        file.seek(cursor.offset)
        whole_lines, full = _take_lines(file)
    offset = cursor.offset + len(whole_lines)
    head, tail = _hash(path, 0, min(offset, _SAMPLE)), _hash(path, max(0, offset - _SAMPLE), offset)
    moved = _FileCursor(str(path), path.stat().st_ino, offset, head, tail, "" if full else stamp, now)
    # A writer that does not append leaves a hole of zeros when its file is truncated.
    events, skipped = read_events(whole_lines.replace(b"\0", b""), hasher, path.name)
    for event in events:
        if event.host not in (None, socket.gethostname()):  # a log that was shipped from elsewhere
            event.pid = event.workdir = None
    batch.events += events
    batch.skipped += skipped
    return moved


def _take_lines(file: BinaryIO) -> tuple[bytes, bool]:
    """One look's share of the whole lines, and whether more may be waiting."""
    start, taken = file.tell(), bytearray()
    for count, line in enumerate(jsonlines.finished_lines(file), 1):
        taken += line
        if count >= MAX_EVENTS or len(taken) >= _PER_LOOK:
            return bytes(taken), True
    # Editors leave the last line without its end. An object that has closed cannot grow.
    file.seek(start + len(taken))
    last = file.readline(jsonlines.MAX_SIZE)
    with contextlib.suppress(jsonlines.BadJsonError):
        if last.rstrip() in (b"}", b"]") or isinstance(jsonlines.loads(last), dict | list):
            taken += last
    return bytes(taken), False
