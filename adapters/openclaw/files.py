"""Reading files that another program is writing: lines that grow, and SQLite databases."""

import contextlib
import math
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from watchd.adapter.jsonlines import finished_lines

T = TypeVar("T")

# What a record of an unexpected shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_TAIL_BYTES = 256
_SETTLED_S = 2
_REFRESH_S = 60


class UnreadableError(Exception):
    """The message names the file and the cause, and holds none of its content."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableError(f"{path.name}: {error.strerror}") from None
    except sqlite3.Error as error:
        unknown = "unknown schema, " * str(error).startswith("no such")
        raise UnreadableError(f"{path.name}: {unknown}{str(error).partition(' with text')[0]}") from None
    except MALFORMED:
        raise UnreadableError(f"{path.name}: unknown format") from None


@contextlib.contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """Read-only, and one snapshot. Keep it short: a reader holds up the writer's checkpoints."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    with reading(path), contextlib.closing(sqlite3.connect(address, uri=True, timeout=2)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        db.execute("BEGIN")
        yield db


def tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")}


def with_journal(path: Path) -> list[Path]:
    return [path, path.with_name(f"{path.name}-wal")]


def seconds(milliseconds: float | None) -> float:
    return float(milliseconds or 0) / 1000


class Cached(Generic[T]):
    """A reading that is taken again when one of its files changes, and once a minute."""

    def __init__(self, paths: list[Path], read: Callable[[], T]) -> None:
        self._paths, self._read = paths, read
        self._stamps: list[tuple[float, int] | None] = []
        self._until = -math.inf

    def get(self, now: float) -> T:
        stamps = [_stamp(path) for path in self._paths]
        if stamps != self._stamps or now >= self._until:
            # File times are coarse, so a file that has just changed can change again and look the same.
            settled = all(stamp is None or abs(time.time() - stamp[0]) > _SETTLED_S for stamp in stamps)
            self._value = self._read()
            self._stamps, self._until = stamps, now + _REFRESH_S if settled else now
        return self._value


def _stamp(path: Path) -> tuple[float, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime, status.st_size


class Lines:
    """The whole lines of a file after `position`, which moves as they are taken.

    A position is an offset and a checksum of the bytes before it. If they no longer fit, the file was cut or
    replaced: `restarted` is set, and it is read from its start.
    """

    def __init__(self, path: Path, position: list[int] | None) -> None:
        self._path = path
        self.restarted = position is None or position != self._position(position[0])
        self._offset = 0 if position is None or self.restarted else position[0]

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in finished_lines(file):
                self._offset += len(line)
                yield line

    @property
    def position(self) -> list[int]:
        return self._position(self._offset)

    def _position(self, offset: int) -> list[int]:
        with self._path.open("rb") as file:
            start = file.seek(max(0, offset - _TAIL_BYTES))
            return [offset, zlib.crc32(file.read(offset - start))]
